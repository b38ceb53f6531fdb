//! A stream table: a log of rows, and the subscriptions that read it by offset.

use std::sync::Arc;

use parking_lot::Mutex;

use super::Streams;
use super::subscription::Subscription;
use crate::column::{Column, Frame, Scalar, bail};
use crate::kernels::keys::KeyIndex;
use crate::value::{Host, Result, Store, Value};

/// How a keyed stream table treats a row whose key it already has.
pub struct Duplicates {
    keys: Vec<usize>,
    /// Without a time column such a row is dropped. With one, it is kept if it is later than any before it.
    time: Vec<usize>,
    index: KeyIndex,
    /// For each key, the time of its latest row, or `None` if no row of it is in the table.
    latest: Vec<Option<[i64; 2]>>,
}

impl Duplicates {
    pub fn new(schema: &Frame, keys: Vec<usize>, time: Vec<usize>) -> Duplicates {
        Duplicates { index: KeyIndex::like(&schema.columns_at(&keys)), keys, time, latest: Vec::new() }
    }

    /// Gives `write` the rows that are new, and remembers them if it succeeds.
    fn admit(&mut self, rows: &Frame, write: impl FnOnce(&Frame) -> Result<()>) -> Result<usize> {
        let ids = self.index.insert(&rows.columns_at(&self.keys))?;
        let times = self.time.iter().map(|&time| rows.columns()[time].to_i64s()).collect::<Result<Vec<_>, _>>()?;
        self.latest.resize(self.index.count(), None);
        let (mut kept, mut undo) = (Vec::new(), Vec::new());
        for (row, &id) in ids.iter().enumerate() {
            let time = Some([0, 1].map(|part| times.get(part).map_or(0, |times| times[row])));
            if time > self.latest[id as usize] {
                undo.push((id, std::mem::replace(&mut self.latest[id as usize], time)));
                kept.push(row as u32);
            }
        }
        write(&rows.take(&kept))
            .inspect_err(|_| undo.iter().rev().for_each(|&(id, time)| self.latest[id as usize] = time))?;
        Ok(kept.len())
    }
}

struct Log {
    frame: Frame,
    duplicates: Option<Duplicates>,
    filter_column: Option<usize>,
    subscriptions: Vec<Arc<Subscription>>,
}

pub struct StreamTable {
    log: Mutex<Log>,
    streams: Arc<Streams>,
}

impl StreamTable {
    pub fn new(host: &dyn Host, mut frame: Frame, mut duplicates: Option<Duplicates>) -> Result<StreamTable> {
        if let Some(duplicates) = duplicates.as_mut().filter(|_| frame.rows() > 0) {
            let rows = std::mem::take(&mut frame);
            duplicates.admit(&rows, |kept| Ok(frame = kept.clone()))?;
        }
        let log = Log { frame, duplicates, filter_column: None, subscriptions: Vec::new() };
        Ok(StreamTable { log: Mutex::new(log), streams: Streams::of(host) })
    }

    /// The offset that the next row will have.
    pub fn end(&self) -> u64 {
        self.log.lock().frame.rows() as u64
    }

    /// The rows from an offset to the end.
    pub(super) fn rows_from(&self, offset: u64) -> Result<Frame> {
        let log = self.log.lock();
        Ok(log.frame.slice(offset as usize..log.frame.rows()))
    }

    pub fn filter_column(&self) -> Option<usize> {
        self.log.lock().filter_column
    }

    pub fn set_filter_column(&self, position: usize) {
        self.log.lock().filter_column = Some(position);
    }

    pub(super) fn first_action(&self) -> Option<String> {
        self.log.lock().subscriptions.first().map(|subscription| subscription.options.action.clone())
    }

    pub(super) fn attach(&self, host: &mut dyn Host, subscription: Arc<Subscription>) -> Result<()> {
        self.publish(host, |log| Ok(log.subscriptions.push(subscription)))
    }

    pub(super) fn detach(&self, subscription: &Subscription) {
        self.log.lock().subscriptions.retain(|own| !std::ptr::eq(&**own, subscription));
    }

    /// Changes the log, tells its subscriptions, and delivers.
    fn publish<T>(&self, host: &mut dyn Host, change: impl FnOnce(&mut Log) -> Result<T>) -> Result<T> {
        self.streams.delivery.after(host, |host| {
            let mut log = self.log.lock();
            let result = change(&mut log)?;
            let end = log.frame.rows() as u64;
            log.subscriptions.iter().for_each(|subscription| subscription.notice(host, &self.streams, end));
            Ok(result)
        })
    }
}

impl Store for StreamTable {
    fn kind(&self) -> &'static str {
        "STREAMING"
    }

    fn schema(&self) -> Frame {
        self.log.lock().frame.schema()
    }

    fn read(&self) -> Result<Frame> {
        Ok(self.log.lock().frame.clone())
    }

    fn rows(&self) -> Result<usize> {
        Ok(self.log.lock().frame.rows())
    }

    fn append(&self, host: &mut dyn Host, columns: Vec<Column>) -> Result<usize> {
        self.publish(host, |Log { frame, duplicates, .. }| {
            let rows = frame.conform(columns)?;
            let mut write = |rows: &Frame| Ok(frame.append(rows)?);
            match duplicates {
                Some(duplicates) => duplicates.admit(&rows, write),
                None => write(&rows).map(|()| rows.rows()),
            }
        })
    }

    fn append_row(&self, host: &mut dyn Host, row: &mut [Scalar]) -> Result<usize> {
        let pushed = self.publish(host, |log| match log.duplicates {
            None if log.frame.columns().iter().all(Column::is_flat) => Ok(log.frame.push_row(row).map(|()| true)?),
            _ => Ok(false),
        })?;
        if pushed { Ok(1) } else { self.append(host, Value::row_to_columns(row, &self.schema())?) }
    }

    fn edit(&self, _change: &mut dyn FnMut(&mut Frame) -> Result<()>) -> Result<()> {
        bail!("the rows of a stream table cannot be updated or deleted")
    }

    fn add_columns(&self, columns: &Frame) -> Result<()> {
        let frame = &mut self.log.lock().frame;
        *frame = frame.widened(columns)?;
        Ok(())
    }

    fn keys(&self) -> Vec<usize> {
        self.log.lock().duplicates.as_ref().map(|duplicates| duplicates.keys.clone()).unwrap_or_default()
    }
}
