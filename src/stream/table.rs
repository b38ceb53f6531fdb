//! A stream table: a log of rows, and the subscriptions that read it by offset.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Streams;
use super::duplicates::Duplicates;
use super::port::Row;
use super::retention::{Disk, DiskOptions, Purge};
use super::subscription::Subscription;
use crate::column::{ChunkedFrame, Column, Frame, Scalar, Type};
use crate::error::{Result, bail};
use crate::function::Host;
use crate::io::provisional::{self, Checkpointer};
use crate::io::stream_log::StreamLog;
use crate::value::{Change, TableProvider, Value};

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
    /// Every column holds scalars.
    is_flat: bool,
    /// The last column is filled in with the time of each append.
    has_timestamp: bool,
    /// With checkpoints, the offset from which all rows are a pipeline's, if the last ones are.
    piped_from: Option<u64>,
    /// Rows from disk of which a replay has taken only some, and the offset of the first.
    read_ahead: Option<(u64, Frame)>,
    subscriptions: Arc<[Arc<Subscription>]>,
}

/// Rows for a subscriber.
pub(super) struct Message {
    pub rows: Frame,
    /// More are waiting.
    pub has_more: bool,
    /// A restart from the last checkpoint would deliver them again.
    pub is_repeatable: bool,
}

impl Log {
    #[inline]
    fn end(&self) -> u64 {
        self.first + self.rows.rows() as u64
    }

    fn flush(&mut self) -> Result<()> {
        let Some(disk) = &mut self.disk else { return Ok(()) };
        disk.write(&self.rows, self.first)
    }

    #[inline]
    fn is_repeatable(&self, offset: u64) -> bool {
        self.disk.is_some() || self.piped_from.is_some_and(|from| from <= offset)
    }

    /// The end, for a subscription that a replay holds at `limit`. What the replay itself has made
    /// is not held back.
    #[inline]
    fn end_within(&self, limit: u64) -> u64 {
        if self.piped_from.is_some_and(|from| from <= limit) {
            self.end()
        } else {
            self.end().min(limit)
        }
    }

    /// Comes before each append.
    #[inline]
    fn note_origin(&mut self, streams: &Streams) -> Result<()> {
        let Some(checkpoints) = streams.checkpoints() else { return Ok(()) };
        let is_piped = provisional::is_repeatable();
        if let Some(disk) = &mut self.disk {
            disk.note_origin(&self.rows, self.first, is_piped)?;
        }
        if is_piped {
            checkpoints.note_output(self.disk.is_some());
        }
        self.piped_from = is_piped.then(|| self.piped_from.unwrap_or(self.end()));
        Ok(())
    }

    /// Some of the rows from an offset that has left memory, up to `end`.
    fn read_from_disk(&mut self, offset: u64, end: u64) -> Result<Frame> {
        let covers =
            |(first, rows): &(u64, Frame)| (*first..first + rows.rows() as u64).contains(&offset);
        let (first, rows) = match (self.read_ahead.take().filter(covers), &self.disk) {
            (Some(ahead), _) => ahead,
            (None, Some(disk)) if offset >= disk.log.start() => {
                (offset, disk.log.read(offset, CATCH_UP_ROWS, &self.rows.shape().schema())?)
            }
            _ => bail!("the rows from offset {offset} are no longer kept"),
        };
        let wanted = rows.slice((offset - first) as usize..rows.rows().min((end - first) as usize));
        self.read_ahead = (end < first + rows.rows() as u64).then_some((first, rows));
        Ok(wanted)
    }

    fn input_schema(&self) -> Frame {
        let schema = self.rows.shape().schema();
        if self.has_timestamp {
            return schema.project(&(0..schema.width() - 1).collect::<Vec<_>>());
        }
        schema
    }

    /// The present time, in the type of the last column.
    fn timestamp(&self, host: &dyn Host) -> Result<Scalar> {
        let ty = self.rows.shape().columns().last().map_or(Type::Timestamp, Column::ty);
        Scalar::Int(Type::NanoTimestamp, host.runtime().clock.local_nanos()).cast(ty)
    }

    fn conform(&self, host: &dyn Host, columns: Vec<Column>) -> Result<Frame> {
        if !self.has_timestamp {
            return self.rows.shape().conform(columns);
        }
        let given = self.input_schema().conform(columns).map_err(|cause| {
            cause.context("the table fills in its timestamp column, which an append must leave out")
        })?;
        let times = Column::repeat(&self.timestamp(host)?, given.rows())?;
        self.rows.shape().with_columns(given.into_columns().into_iter().chain([times]).collect())
    }

    /// Adds a row, and leaves it as the table has it, so that no subscriber converts it again.
    #[inline]
    fn push(&mut self, row: &mut [Scalar]) -> Result<()> {
        let frame = self.rows.whole()?;
        let position = frame.rows();
        frame.push_row(row)?;
        for (value, column) in row.iter_mut().zip(frame.columns()) {
            if matches!(value, Scalar::String(_)) && column.ty() == Type::Symbol
                || !column.ty().holds(value)
            {
                *value = column.get(position);
            }
        }
        write_or_undo(&mut self.rows, self.first, &mut self.disk, 1)
    }

    /// Makes these the rows in memory. A keyed table knows only their keys.
    fn hold(&mut self, rows: Frame, first: u64) -> Result<()> {
        if let Some(old) = &mut self.duplicates {
            *old = old.of_only(&rows)?;
        }
        self.rows = rows.into();
        self.first = first;
        Ok(())
    }

    /// Lets go of old rows, but of none that is still to be delivered.
    fn purge(&mut self, purge: Purge) -> Result<()> {
        let excess = purge.excess(&mut self.rows)?;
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
    rows: &mut ChunkedFrame,
    first: u64,
    disk: &mut Option<Disk>,
    added: usize,
) -> Result<()> {
    match disk {
        Some(disk) if disk.is_due(rows, first) => {
            disk.write(rows, first).inspect_err(|_| rows.undo(added))
        }
        _ => Ok(()),
    }
}

/// What a stream table holds, and how it keeps it.
#[derive(Clone, Copy)]
pub struct Usage {
    pub is_persisted: bool,
    pub is_purged: bool,
    pub columns: usize,
    /// Those in memory, and all that it has been given.
    pub rows: usize,
    pub total_rows: u64,
    pub bytes: usize,
}

/// A table that is only appended to, and passes its rows on to subscribers.
pub struct StreamTable {
    log: Mutex<Log>,
    pub(super) streams: Arc<Streams>,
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
            is_flat: frame.columns().iter().all(Column::is_flat),
            rows: frame.into(),
            first: 0,
            disk: None,
            purge: None,
            duplicates,
            filter_column: None,
            has_timestamp: false,
            piped_from: None,
            read_ahead: None,
            subscriptions: Arc::default(),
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

    /// The rows from an offset on, within a subscription's limit. Those in memory come all at once.
    pub(super) fn rows_from(&self, offset: u64, limit: u64) -> Result<Message> {
        let log = &mut *self.log.lock();
        let end = log.end_within(limit).max(offset);
        let rows = match offset.checked_sub(log.first) {
            Some(row) => log.rows.slice(row as usize..(end - log.first) as usize)?,
            None if offset == end => log.rows.shape().schema(),
            None => log.read_from_disk(offset, end)?,
        };
        let has_more = rows.rows() > 0 && offset + (rows.rows() as u64) < end;
        Ok(Message { rows, has_more, is_repeatable: log.is_repeatable(offset) })
    }

    /// Reads the row at an offset, if it is the last and holds only scalars, and tells whether it
    /// is repeatable.
    #[inline]
    pub(super) fn read_sole_row(&self, offset: u64, row: &mut Row) -> Option<bool> {
        let log = self.log.lock();
        let newest = log.rows.newest();
        if !log.is_flat || offset + 1 != log.end() || newest.rows() == 0 {
            return None;
        }
        row.extend(newest.columns().iter().map(|column| column.get(newest.rows() - 1)));
        Some(log.is_repeatable(offset))
    }

    pub fn is_persisted(&self) -> bool {
        self.log.lock().disk.is_some()
    }

    /// When each append from an offset on arrived, and where it ends.
    pub(super) fn arrivals(&self, from: u64) -> Result<Vec<(u64, u64)>> {
        self.with_disk(|disk, _| disk.log.arrivals(from))?.unwrap_or(Ok(Vec::new()))
    }

    /// Lets no file expire that has rows from the offset that `needed` gives for the table's name.
    pub(super) fn keep_from(&self, needed: impl FnOnce(&str) -> Option<u64>) {
        if let Some(disk) = &mut self.log.lock().disk {
            disk.needed = needed(&disk.name).unwrap_or(u64::MAX);
        }
    }

    pub(super) fn keep_from_at_most(&self, offset: u64) {
        if let Some(disk) = &mut self.log.lock().disk {
            disk.needed = disk.needed.min(offset);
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
            name: name.to_owned(),
            checkpoints: self.streams.checkpoints.get().cloned(),
            note: Default::default(),
            written_after: self.streams.checkpoints().map(Checkpointer::id),
            needed: if self.streams.checkpoints().is_some() { 0 } else { u64::MAX },
        };
        disk.write(&log.rows, log.first)?;
        log.disk = Some(disk);
        self.streams.persisted.lock().push(Arc::downgrade(self));
        Ok(())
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

    pub fn usage(&self) -> Usage {
        let log = self.log.lock();
        Usage {
            is_persisted: log.disk.is_some(),
            is_purged: log.purge.is_some(),
            columns: log.rows.shape().width(),
            rows: log.rows.rows(),
            total_rows: log.end(),
            bytes: log.rows.byte_size(),
        }
    }

    /// Lets go of the rows that have been delivered.
    pub fn forget_delivered(&self) -> Result<()> {
        self.log.lock().purge(Purge::Rows(0))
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

    /// From now on appends leave out the column of this name, which gets their time.
    pub fn set_timestamp_column(&self, name: &str) -> Result<()> {
        let mut log = self.log.lock();
        let schema = log.rows.shape();
        let position = schema.find(name)?;
        let column = &schema.columns()[position];
        if position + 1 < schema.width() || position == 0 {
            bail!("the timestamp column '{name}' must be the last, and not the only one");
        }
        if !column.is_flat() || !column.ty().is_temporal() {
            bail!("the timestamp column '{name}' must be temporal, not {}", column.column_type());
        }
        log.has_timestamp = true;
        Ok(())
    }

    pub fn has_timestamp_column(&self) -> bool {
        self.log.lock().has_timestamp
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
        self.publish(host, |_, log| {
            log.subscriptions = log.subscriptions.iter().cloned().chain([subscription]).collect();
            Ok(())
        })
    }

    pub(super) fn detach(&self, subscription: &Subscription) {
        let mut log = self.log.lock();
        let others = log.subscriptions.iter().filter(|own| !std::ptr::eq(&***own, subscription));
        log.subscriptions = others.cloned().collect();
    }

    /// Changes the log, tells its subscriptions, and delivers.
    fn publish<T>(
        &self,
        host: &mut dyn Host,
        change: impl FnOnce(&dyn Host, &mut Log) -> Result<T>,
    ) -> Result<T> {
        self.streams.delivery.after(host, |host| {
            let mut log = self.log.lock();
            let result = change(host, &mut log)?;
            self.announce(host, &mut log, 0);
            Ok(result)
        })
    }

    /// Follows a change of the log. The first `skipped` subscriptions are not told of it.
    #[inline]
    fn announce(&self, host: &mut dyn Host, log: &mut Log, skipped: usize) {
        if log.purge.is_some() || log.disk.as_ref().is_some_and(|disk| !disk.is_scheduled) {
            self.tend(host, log);
        }
        for subscription in &log.subscriptions[skipped..] {
            subscription.notice(host, &self.streams, log.end());
        }
    }

    /// Appends a row without making columns of it, or gives `false`. While nothing else is being
    /// delivered, the subscriptions that would head the queue are handed the row at once.
    #[inline]
    fn publish_row(&self, host: &mut dyn Host, row: &mut [Scalar]) -> Result<bool> {
        let mut log = self.log.lock();
        if !log.is_flat || log.duplicates.is_some() || log.has_timestamp {
            return Ok(false);
        }
        let offset = log.end();
        log.note_origin(&self.streams)?;
        log.push(row)?;
        let ready = log.subscriptions.iter().take_while(|own| own.awaits_row(offset)).count();
        let turn = if ready > 0 { self.streams.delivery.idle_turn() } else { None };
        let Some(_turn) = turn else {
            self.announce(host, &mut log, 0);
            return Ok(true);
        };
        self.announce(host, &mut log, ready);
        let (subscriptions, is_repeatable) = (log.subscriptions.clone(), log.is_repeatable(offset));
        drop(log);
        for subscription in &subscriptions[..ready] {
            subscription.deliver_row(row, offset, is_repeatable);
        }
        Ok(true)
    }
}

impl TableProvider for StreamTable {
    fn kind(&self) -> &'static str {
        "STREAMING"
    }

    fn schema(&self) -> Frame {
        self.log.lock().rows.shape().schema()
    }

    fn input_schema(&self) -> Frame {
        self.log.lock().input_schema()
    }

    fn read(&self) -> Result<Frame> {
        Ok(self.log.lock().rows.whole()?.clone())
    }

    fn rows(&self) -> Result<usize> {
        Ok(self.log.lock().rows.rows())
    }

    fn append(&self, host: &mut dyn Host, columns: Vec<Column>) -> Result<usize> {
        self.publish(host, |host, log| {
            let rows = log.conform(host, columns)?;
            log.note_origin(&self.streams)?;
            let Log { rows: held, first, disk, duplicates, .. } = log;
            let mut write = |rows: Frame| {
                let added = rows.rows();
                held.append(rows)?;
                write_or_undo(held, *first, disk, added).map(|()| added)
            };
            match duplicates {
                Some(duplicates) => duplicates.admit(&rows, |kept| write(kept.clone()).map(drop)),
                None => write(rows),
            }
        })
    }

    fn append_row(&self, host: &mut dyn Host, row: &mut [Scalar]) -> Result<usize> {
        if self.streams.delivery.after(host, |host| self.publish_row(host, row))? {
            return Ok(1);
        }
        self.append(host, Value::row_to_columns(row, &self.input_schema())?)
    }

    fn edit(&self, _: &Change, _edit: &mut dyn FnMut(&mut Frame) -> Result<()>) -> Result<()> {
        bail!("the rows of a stream table cannot be updated or deleted")
    }

    fn add_columns(&self, _host: &mut dyn Host, columns: &Frame) -> Result<()> {
        let mut log = self.log.lock();
        if log.has_timestamp {
            bail!("no column can be added after a stream table's timestamp column");
        }
        if log.disk.is_some() {
            crate::io::columnar::encode(columns)?;
        }
        log.rows = log.rows.whole()?.widened(columns)?.into();
        log.read_ahead = None;
        log.is_flat &= columns.columns().iter().all(Column::is_flat);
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
