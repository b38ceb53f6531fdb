//! Which of a stream table's rows are written to disk, and which stay in memory.

use std::sync::Weak;
use std::time::Duration;

use super::StreamTable;
use crate::column::ChunkedFrame;
use crate::error::Result;
use crate::io::stream_log::StreamLog;

/// An asynchronous table writes when this many rows are waiting, without waiting for the flusher.
const ASYNC_ROWS: usize = 1 << 14;

/// How a persisted stream table writes its rows, and how long they are kept.
#[derive(Debug, Clone, Copy)]
pub struct DiskOptions {
    pub is_async: bool,
    pub compress: bool,
    pub sync: bool,
    pub retention_minutes: u32,
}

/// The files of a persisted stream table, and the state of writing to them.
pub struct Disk {
    pub log: StreamLog,
    pub options: DiskOptions,
    /// What the flusher is given.
    pub table: Weak<StreamTable>,
    pub is_scheduled: bool,
    /// The flusher's last write failed, and that has been reported.
    pub is_failing: bool,
}

impl Disk {
    /// How many of the rows in memory, which start at the offset `first`, are not on disk.
    pub fn waiting(&self, rows: &ChunkedFrame, first: u64) -> usize {
        (first + rows.rows() as u64 - self.log.end) as usize
    }

    pub fn is_due(&self, rows: &ChunkedFrame, first: u64) -> bool {
        !self.options.is_async || self.waiting(rows, first) >= ASYNC_ROWS
    }

    pub fn write(&mut self, rows: &ChunkedFrame, first: u64) -> Result<()> {
        let (waiting, DiskOptions { compress, sync, retention_minutes, .. }) =
            (self.waiting(rows, first), self.options);
        if waiting > 0 {
            self.log.append(&rows.slice(rows.rows() - waiting..rows.rows())?, compress, sync)?;
            self.log.expire(Duration::from_secs(u64::from(retention_minutes) * 60));
        }
        Ok(())
    }
}

/// When old rows leave memory.
#[derive(Debug, Clone, Copy)]
pub enum Purge {
    /// At twice this many rows, all but this many go.
    Rows(usize),
    /// When the rows span `interval` ticks of a time column, all but the last `kept` ticks go.
    Time { column: usize, interval: i64, kept: i64 },
}

impl Purge {
    /// How many of the oldest rows should go now.
    pub fn excess(self, rows: &mut ChunkedFrame) -> Result<usize> {
        Ok(match self {
            Purge::Rows(size) if rows.rows() / 2 >= size => rows.rows() - size,
            Purge::Time { column, interval, kept } if rows.rows() > 0 => {
                let rows = rows.whole()?;
                let time =
                    |row: usize| rows.columns()[column].get(row).as_i64().unwrap_or(i64::MIN);
                let age = |row: usize| time(rows.rows() - 1).saturating_sub(time(row));
                if age(0) < interval {
                    0
                } else {
                    (0..rows.rows()).take_while(|&row| age(row) > kept).count()
                }
            }
            _ => 0,
        })
    }
}
