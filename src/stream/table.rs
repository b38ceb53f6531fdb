//! A stream table: a log of rows, and the subscriptions that read it by offset.

mod log;
mod persistence;

use std::sync::Arc;

use parking_lot::Mutex;

use self::log::Log;
use super::Streams;
use super::duplicates::Duplicates;
use super::port::Row;
use super::retention::Purge;
use super::subscription::Subscription;
use crate::column::{Column, Frame, Scalar};
use crate::error::{Result, bail};
use crate::function::Host;
use crate::value::{Change, TableProvider, Value};

/// Rows for a subscriber.
pub(super) struct Message {
    pub rows: Frame,
    /// More are waiting.
    pub has_more: bool,
    /// A restart from the last checkpoint would deliver them again.
    pub is_repeatable: bool,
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
    /// The stream table that is shared under a name, given what is.
    pub fn of_shared(name: &str, shared: &Value) -> Result<Arc<StreamTable>> {
        match shared {
            Value::Table(table) if let Some(stream) = table.store() => Ok(stream),
            _ => {
                bail!("'{name}' is shared, but it is not a stream table: make it with streamTable")
            }
        }
    }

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
        let log = Log::new(frame, duplicates);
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
            log.append(rows)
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
        self.log.lock().add_columns(columns)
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
