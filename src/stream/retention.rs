//! Which of a stream table's rows are written to disk, and which stay in memory.

use std::sync::{Arc, Weak};
use std::time::Duration;

use super::{Checkpoints, StreamTable};
use crate::column::ChunkedFrame;
use crate::error::Result;
use crate::io::provisional::{Checkpointer, Note, Output};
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
    /// The name that it is persisted under.
    pub name: String,
    pub checkpoints: Option<Arc<Checkpoints>>,
    /// Where the rows that are waiting came from.
    pub note: Note,
    /// The checkpoint after which a pipeline last wrote to the log.
    pub written_after: Option<u64>,
    /// The oldest row that a restart from the last checkpoint would read.
    pub needed: u64,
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
            // A restart looks for provisional rows only in the last file.
            if self.checkpoints.as_ref().is_none_or(|own| self.written_after != Some(own.id())) {
                self.log.close_if_full()?;
            }
            let waiting = rows.slice(rows.rows() - waiting..rows.rows())?;
            self.log.append(&waiting, &self.note, compress, sync)?;
            self.note.arrivals.clear();
            self.written_after = self.note.after.or(self.written_after);
            self.log.expire(Duration::from_secs(u64::from(retention_minutes) * 60), self.needed);
        }
        Ok(())
    }

    /// Notes where the next rows come from: a pipeline, or outside. No record has rows of both.
    #[inline]
    pub fn note_origin(&mut self, rows: &ChunkedFrame, first: u64, is_piped: bool) -> Result<()> {
        let Some(checkpoints) = &self.checkpoints else { return Ok(()) };
        let after = is_piped.then(|| checkpoints.id());
        let arrival = (!is_piped).then(|| checkpoints.next_arrival());
        if self.note.after != after {
            if is_piped {
                checkpoints.enlist(Output::Stream(self.log.folder.clone()))?;
            }
            self.write(rows, first)?;
            self.note = Note { after, arrivals: Vec::new() };
        }
        if let Some(number) = arrival {
            let row = self.waiting(rows, first) as u64;
            // The append before may have added nothing.
            self.note.arrivals.pop_if(|last| last.1 == row);
            self.note.arrivals.push((number, row));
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
