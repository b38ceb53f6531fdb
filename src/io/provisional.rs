//! Rows that a pipeline has stored since its last checkpoint. A restart makes them again, so it
//! first takes them out of their logs, where a note tells them from the rows of anyone else.

use std::cell::Cell;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{database, failure, stream_log};
use crate::error::Result;
use crate::function::Host;

thread_local! {
    static IS_REPEATABLE: Cell<bool> = const { Cell::new(false) };
}

/// Whether a restart from the last checkpoint would do again what this thread is doing.
#[inline]
pub fn is_repeatable() -> bool {
    IS_REPEATABLE.get()
}

/// Sets [`is_repeatable`] until it is dropped.
#[must_use]
pub struct Repeatable(bool);

impl Repeatable {
    #[inline]
    pub fn set(is_repeatable: bool) -> Repeatable {
        Repeatable(IS_REPEATABLE.replace(is_repeatable))
    }
}

impl Drop for Repeatable {
    #[inline]
    fn drop(&mut self) {
        IS_REPEATABLE.set(self.0);
    }
}

/// What stored tables need of whoever takes the checkpoints.
pub trait Checkpointer: Send + Sync {
    /// The id of the last checkpoint.
    fn id(&self) -> u64;

    /// Records that provisional rows are about to go to a table, and gives the id to note on them.
    fn enlist(&self, output: Output) -> Result<u64>;

    /// Takes a checkpoint, or says why none can be taken now.
    fn take_now(&self) -> Result<()>;

    /// Stops deliveries, takes a checkpoint if one is wanted and can be had, and runs `next` before
    /// anything more is delivered.
    fn take_and(&self, is_wanted: &dyn Fn() -> bool, next: &mut dyn FnMut());

    /// Has the next checkpoint come early.
    fn hurry(&self);
}

/// The folder of a table that may have provisional rows.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Output {
    Stream(PathBuf),
    Table(PathBuf),
}

impl Output {
    /// With a path from the home folder if it lies there, so that the home can be moved.
    pub fn within(mut self, home: &Path) -> Output {
        let (Output::Stream(folder) | Output::Table(folder)) = &mut self;
        if let Ok(inside) = folder.strip_prefix(home) {
            *folder = inside.to_owned();
        }
        self
    }

    pub fn folder(&self, home: &Path) -> PathBuf {
        let (Output::Stream(folder) | Output::Table(folder)) = self;
        home.join(folder)
    }

    /// Takes out the rows that were written after a checkpoint, before anything opens the table.
    pub fn roll_back(&self, host: &mut dyn Host, checkpoint: u64) -> Result<()> {
        let folder = self.folder(&host.runtime().home.folder());
        let is_kept = |record: &[u8]| Note::of(record).after != Some(checkpoint);
        match self {
            _ if !folder.exists() => Ok(()),
            Output::Stream(_) => stream_log::retain(&folder, &is_kept),
            Output::Table(_) => database::retain(host, &folder, &is_kept),
        }
    }
}

/// Where the rows of a log's record came from. It follows the end of their Arrow stream, so a
/// reader that knows nothing of it passes over it.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Note {
    /// A pipeline wrote them, after this checkpoint.
    pub after: Option<u64>,
    /// For each append from outside a pipeline, its number in the order of arrival at all tables
    /// and its first row in the record. Both are stored less those of the append before.
    pub arrivals: Vec<(u64, u64)>,
}

/// An Arrow stream ends in zeros, so no record without a note ends in this.
const MARK: &[u8; 4] = b"NOTE";

impl Note {
    pub fn add_to(&self, record: &mut Vec<u8>, path: &Path) -> Result<()> {
        if self.after.is_none() && self.arrivals.is_empty() {
            return Ok(());
        }
        let mut stored = Note { after: self.after, arrivals: self.arrivals.clone() };
        for (own, before) in stored.arrivals.iter_mut().skip(1).zip(&self.arrivals) {
            *own = (own.0.wrapping_sub(before.0), own.1.wrapping_sub(before.1));
        }
        let bytes = postcard::to_stdvec(&stored).map_err(failure("write to", path))?;
        record.extend(&bytes);
        record.extend((bytes.len() as u64).to_le_bytes());
        record.extend(MARK);
        Ok(())
    }

    /// A record's note, which is empty if it has none.
    pub fn of(record: &[u8]) -> Note {
        let read = || {
            let (rest, len) = record.strip_suffix(MARK)?.split_last_chunk()?;
            let start = rest.len().checked_sub(u64::from_le_bytes(*len) as usize)?;
            postcard::from_bytes::<Note>(&rest[start..]).ok()
        };
        let (mut note, mut before) = (read().unwrap_or_default(), (0_u64, 0_u64));
        for own in &mut note.arrivals {
            before = (own.0.wrapping_add(before.0), own.1.wrapping_add(before.1));
            *own = before;
        }
        note
    }
}
