//! A stream table: a log of rows, and the subscriptions that read it by offset.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Streams;
use super::retention::{Disk, DiskOptions, Purge};
use super::subscription::Subscription;
use crate::column::{ChunkedFrame, Column, Frame, Scalar};
use crate::error::{Result, bail};
use crate::function::Host;
use crate::io::stream_log::StreamLog;
use crate::kernels::keys::KeyIndex;
use crate::value::{Change, TableProvider, Value};

/// How a keyed stream table treats a row whose key it already has.
pub struct Duplicates {
    keys: Vec<usize>,
    /// Without a time column such a row is dropped. With one, it is kept if it is later than any
    /// before it.
    time: Vec<usize>,
    index: KeyIndex,
    /// For each key, the time of its latest row, or `None` if no row of it is in the table.
    latest: Vec<Option<[i64; 2]>>,
}

impl Duplicates {
    pub fn new(schema: &Frame, keys: Vec<usize>, time: Vec<usize>) -> Duplicates {
        Duplicates {
            index: KeyIndex::like(&schema.columns_at(&keys)),
            keys,
            time,
            latest: Vec::new(),
        }
    }

    /// Gives `write` the rows that are new, and remembers them if it succeeds.
    fn admit(&mut self, rows: &Frame, write: impl FnOnce(&Frame) -> Result<()>) -> Result<usize> {
        let ids = self.index.insert(&rows.columns_at(&self.keys))?;
        let times = self
            .time
            .iter()
            .map(|&time| rows.columns()[time].to_i64s())
            .collect::<Result<Vec<_>, _>>()?;
        self.latest.resize(self.index.count(), None);
        let (mut kept, mut undo) = (Vec::new(), Vec::new());
        for (row, &id) in ids.iter().enumerate() {
            let time = Some([0, 1].map(|part| times.get(part).map_or(0, |times| times[row])));
            if time > self.latest[id as usize] {
                undo.push((id, std::mem::replace(&mut self.latest[id as usize], time)));
                kept.push(row as u32);
            }
        }
        write(&rows.take(&kept)).inspect_err(|_| {
            undo.iter().rev().for_each(|&(id, time)| self.latest[id as usize] = time)
        })?;
        Ok(kept.len())
    }
}

/// About how many rows a subscriber that is catching up gets from disk in one message.
const CATCH_UP_ROWS: usize = 1 << 16;

struct Log {
    /// The rows in memory, and the offset of the first.
    rows: ChunkedFrame,
    first: u64,
    disk: Option<Disk>,
    purge: Option<Purge>,
    duplicates: Option<Duplicates>,
    filter_column: Option<usize>,
    subscriptions: Vec<Arc<Subscription>>,
}

impl Log {
    #[inline]
    fn end(&self) -> u64 {
        self.first + self.rows.rows() as u64
    }

    fn flush(&mut self) -> Result<()> {
        let Some(disk) = &mut self.disk else { return Ok(()) };
        disk.write(self.rows.whole()?, self.first)
    }

    /// Makes these the rows in memory. A keyed table knows only their keys.
    fn hold(&mut self, rows: Frame, first: u64) -> Result<()> {
        if let Some(old) = &mut self.duplicates {
            let mut new = Duplicates::new(&rows, old.keys.clone(), old.time.clone());
            new.admit(&rows, |_| Ok(()))?;
            *old = new;
        }
        self.rows = rows.into();
        self.first = first;
        Ok(())
    }

    /// Lets go of old rows, but of none that is still to be delivered.
    fn purge(&mut self, purge: Purge) -> Result<()> {
        let excess = purge.excess(self.rows.whole()?);
        let offsets =
            self.subscriptions.iter().filter_map(|own| own.offset().checked_sub(self.first));
        let gone = if excess > 0 { offsets.fold(excess as u64, u64::min) } else { 0 };
        if gone > 0 {
            self.flush()?;
            // Copied, since a slice would keep the old memory.
            let frame = self.rows.whole()?;
            let kept = frame.take(&(gone as u32..frame.rows() as u32).collect::<Vec<_>>());
            self.hold(kept, self.first + gone)?;
        }
        Ok(())
    }
}

/// Writes the rows that are due. If that fails, the last `added` are taken back.
#[inline]
fn write_or_undo(
    frame: &mut Frame,
    first: u64,
    disk: &mut Option<Disk>,
    added: usize,
) -> Result<()> {
    match disk {
        Some(disk) if disk.is_due(frame, first) => {
            disk.write(frame, first).inspect_err(|_| frame.truncate(frame.rows() - added))
        }
        _ => Ok(()),
    }
}

/// A table that is only appended to, and passes its rows on to subscribers.
pub struct StreamTable {
    log: Mutex<Log>,
    streams: Arc<Streams>,
}

impl StreamTable {
    pub fn new(
        host: &dyn Host,
        mut frame: Frame,
        mut duplicates: Option<Duplicates>,
    ) -> Result<StreamTable> {
        if let Some(duplicates) = duplicates.as_mut().filter(|_| frame.rows() > 0) {
            let rows = std::mem::take(&mut frame);
            duplicates.admit(&rows, |kept| {
                frame = kept.clone();
                Ok(())
            })?;
        }
        let log = Log {
            rows: frame.into(),
            first: 0,
            disk: None,
            purge: None,
            duplicates,
            filter_column: None,
            subscriptions: Vec::new(),
        };
        Ok(StreamTable { log: Mutex::new(log), streams: Streams::of(host) })
    }

    /// The offset that the next row will have.
    pub fn end(&self) -> u64 {
        self.log.lock().end()
    }

    /// The offset of the oldest row in memory.
    pub fn first_in_memory(&self) -> u64 {
        self.log.lock().first
    }

    /// The offset of the oldest row in memory or on disk.
    pub fn start(&self) -> u64 {
        let log = self.log.lock();
        log.disk.as_ref().map_or(log.first, |disk| disk.log.start())
    }

    /// The rows from an offset on, and whether there are more. Those in memory come all at once.
    pub(super) fn rows_from(&self, offset: u64) -> Result<(Frame, bool)> {
        let log = &mut *self.log.lock();
        match (offset.checked_sub(log.first), &log.disk) {
            (Some(row), _) => Ok((log.rows.tail(row as usize)?, false)),
            (None, Some(disk)) if offset >= disk.log.start() => {
                let rows = disk.log.read(offset, CATCH_UP_ROWS, &log.rows.shape().schema())?;
                let has_more = rows.rows() > 0 && offset + (rows.rows() as u64) < log.end();
                Ok((rows, has_more))
            }
            _ => bail!("the rows from offset {offset} are no longer kept"),
        }
    }

    /// Starts keeping the table on disk under a name, and loads the last `cached` rows that are
    /// there already.
    pub fn persist(
        self: &Arc<Self>,
        host: &mut dyn Host,
        name: &str,
        options: DiskOptions,
        cached: usize,
    ) -> Result<()> {
        let log = &mut *self.log.lock();
        let schema = log.rows.shape().schema();
        let stored = StreamLog::open(host, name, &schema)?;
        if log.first > 0 || stored.end > 0 && (log.end() > 0 || !log.subscriptions.is_empty()) {
            bail!(
                "the stream table must be empty and have no subscriptions, to take up the rows of \
                 '{name}' on disk"
            );
        }
        if stored.end > 0 {
            let first = stored.end.saturating_sub(cached as u64).max(stored.start());
            log.hold(stored.read(first, usize::MAX, &schema)?, first)?;
        }
        let mut disk = Disk {
            log: stored,
            options,
            table: Arc::downgrade(self),
            is_scheduled: false,
            is_failing: false,
        };
        disk.write(log.rows.whole()?, log.first).map(|()| log.disk = Some(disk))
    }

    pub fn stop_persisting(&self) -> Result<()> {
        let mut log = self.log.lock();
        log.flush().map(|()| log.disk = None)
    }

    /// Stops writing the table to disk and deletes what is there, or fails and does neither.
    pub fn delete_from_disk(&self) -> Result<()> {
        let mut log = self.log.lock();
        if let Some(disk) = &mut log.disk {
            disk.log.delete()?;
        }
        log.disk = None;
        Ok(())
    }

    /// Writes the rows that are waiting, and from now on each append before it returns.
    pub(super) fn stop_holding_back(&self) -> Result<()> {
        let mut log = self.log.lock();
        if let Some(disk) = &mut log.disk {
            disk.options.is_async = false;
        }
        log.flush()
    }

    /// Writes any rows that are waiting to go to disk.
    pub fn flush(&self) -> Result<()> {
        self.log.lock().flush()
    }

    /// Brings a persisted table's log up to date, and looks at it and at the offsets that are in
    /// memory.
    pub fn with_disk<T>(&self, look: impl FnOnce(&Disk, Range<u64>) -> T) -> Result<Option<T>> {
        let mut log = self.log.lock();
        log.flush().map(|()| log.disk.as_ref().map(|disk| look(disk, log.first..log.end())))
    }

    pub fn set_purge(&self, purge: Option<Purge>) {
        self.log.lock().purge = purge;
    }

    /// Sees to the disk and to memory once rows have been added. They are in the table, so a
    /// failure is not the append's.
    #[cold]
    fn tend(&self, host: &mut dyn Host, log: &mut Log) {
        if let Some(Err(error)) = log.purge.map(|purge| log.purge(purge)) {
            host.report(&error);
        }
        self.schedule_flush(host, log);
    }

    fn schedule_flush(&self, host: &mut dyn Host, log: &mut Log) {
        let end = log.end();
        if let Some(disk) =
            log.disk.as_mut().filter(|disk| !disk.is_scheduled && disk.log.end < end)
        {
            let scheduled = self.streams.flusher.schedule(host, disk.table.clone());
            disk.is_scheduled = scheduled.inspect_err(|error| host.report(error)).is_ok();
        }
    }

    /// A write that fails is tried again until it succeeds, and reported once.
    pub(super) fn flush_as_scheduled(&self, host: &mut dyn Host) {
        let mut log = self.log.lock();
        let flushed = log.flush();
        let Some(disk) = &mut log.disk else { return };
        let was_failing = std::mem::replace(&mut disk.is_failing, flushed.is_err());
        disk.is_scheduled = false;
        self.schedule_flush(host, &mut log);
        drop(log);
        if let (Err(error), false) = (flushed, was_failing) {
            host.report(&error);
        }
    }

    pub fn filter_column(&self) -> Option<usize> {
        self.log.lock().filter_column
    }

    pub fn set_filter_column(&self, position: usize) {
        self.log.lock().filter_column = Some(position);
    }

    pub(super) fn first_action(&self) -> Option<String> {
        self.log
            .lock()
            .subscriptions
            .first()
            .map(|subscription| subscription.options.action.clone())
    }

    pub(super) fn attach(
        &self,
        host: &mut dyn Host,
        subscription: Arc<Subscription>,
    ) -> Result<()> {
        self.publish(host, |log| {
            log.subscriptions.push(subscription);
            Ok(())
        })
    }

    pub(super) fn detach(&self, subscription: &Subscription) {
        self.log.lock().subscriptions.retain(|own| !std::ptr::eq(&**own, subscription));
    }

    /// Changes the log, tells its subscriptions, and delivers.
    fn publish<T>(
        &self,
        host: &mut dyn Host,
        change: impl FnOnce(&mut Log) -> Result<T>,
    ) -> Result<T> {
        self.streams.delivery.after(host, |host| {
            let mut log = self.log.lock();
            let result = change(&mut log)?;
            if log.disk.is_some() || log.purge.is_some() {
                self.tend(host, &mut log);
            }
            let end = log.end();
            log.subscriptions
                .iter()
                .for_each(|subscription| subscription.notice(host, &self.streams, end));
            Ok(result)
        })
    }
}

impl TableProvider for StreamTable {
    fn kind(&self) -> &'static str {
        "STREAMING"
    }

    fn schema(&self) -> Frame {
        self.log.lock().rows.shape().schema()
    }

    fn read(&self) -> Result<Frame> {
        Ok(self.log.lock().rows.whole()?.clone())
    }

    fn rows(&self) -> Result<usize> {
        Ok(self.log.lock().rows.rows())
    }

    fn append(&self, host: &mut dyn Host, columns: Vec<Column>) -> Result<usize> {
        self.publish(host, |Log { rows: held, first, disk, duplicates, .. }| {
            let rows = held.shape().conform(columns)?;
            if disk.is_none() && duplicates.is_none() {
                let added = rows.rows();
                return held.append(rows).map(|()| added);
            }
            let frame = held.whole()?;
            let mut write = |rows: &Frame| {
                frame.append(rows)?;
                write_or_undo(frame, *first, disk, rows.rows())
            };
            match duplicates {
                Some(duplicates) => duplicates.admit(&rows, write),
                None => write(&rows).map(|()| rows.rows()),
            }
        })
    }

    fn append_row(&self, host: &mut dyn Host, row: &mut [Scalar]) -> Result<usize> {
        let pushed = self.publish(host, |log| match log.duplicates {
            None if log.rows.shape().columns().iter().all(Column::is_flat) => {
                let frame = log.rows.whole()?;
                frame.push_row(row)?;
                write_or_undo(frame, log.first, &mut log.disk, 1).map(|()| true)
            }
            _ => Ok(false),
        })?;
        if pushed { Ok(1) } else { self.append(host, Value::row_to_columns(row, &self.schema())?) }
    }

    fn edit(&self, _: &Change, _edit: &mut dyn FnMut(&mut Frame) -> Result<()>) -> Result<()> {
        bail!("the rows of a stream table cannot be updated or deleted")
    }

    fn add_columns(&self, _host: &mut dyn Host, columns: &Frame) -> Result<()> {
        let mut log = self.log.lock();
        if log.disk.is_some() {
            crate::io::columnar::encode(columns)?;
        }
        log.rows = log.rows.whole()?.widened(columns)?.into();
        Ok(())
    }

    fn keys(&self) -> Vec<usize> {
        self.log
            .lock()
            .duplicates
            .as_ref()
            .map(|duplicates| duplicates.keys.clone())
            .unwrap_or_default()
    }
}
