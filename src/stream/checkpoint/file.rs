//! The checkpoint on disk: a log that each checkpoint replaces in one step. Whatever joins the
//! pipeline before the next is added to its end.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::column::Frame;
use crate::error::{Result, bail};
use crate::io::checksummed::{self, Format};
use crate::io::failure;
use crate::io::log::{self, Log};
use crate::io::provisional::Output;
use crate::stream::operator::{EnginePlace, Identity};

const FORMAT: Format = Format { magic: *b"VQCP", version: 1, name: "checkpoint" };

/// The record that completes a checkpoint.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Head {
    /// Greater than that of any checkpoint before it, and noted on the rows written after it.
    pub id: u64,
    /// A pipeline had written to stream tables in memory, whose rows a restart does not bring back.
    pub omits_rows: bool,
}

/// Who is to make an engine or a subscription again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Maker {
    /// The script that is run, or a server's initial one.
    Script,
    Client,
    /// The script has ended it. It resumes if it is made again, but nothing waits for that.
    Nobody,
}

/// Where a subscription stands in its table.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SubscriptionPlace {
    pub table: String,
    pub offset: u64,
    /// When it first subscribed, in the order of arrival, and the end of the table then.
    pub since: u64,
    pub end_then: u64,
}

/// How far an engine or a subscription has come.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Place {
    Engine(EnginePlace),
    Subscription(SubscriptionPlace),
}

/// An engine or a subscription. Its record also holds an engine's state, or the rows that a
/// subscription has yet to take from a table in memory.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Entry {
    /// As messages have it, such as `engine 'bars'`.
    pub name: String,
    pub identity: Identity,
    pub maker: Maker,
    /// Rows from this number on, in the order of arrival, wait until it has been made again. It is
    /// zero unless it joined after the checkpoint.
    pub barrier: u64,
    pub place: Place,
}

/// The part of a record that is JSON.
#[derive(Debug, Serialize, Deserialize)]
pub enum Record {
    Head(Head),
    Output(Output),
    Entry(Entry),
}

impl Record {
    fn encode(&self, frames: &[Frame], path: &Path) -> Result<Vec<u8>> {
        let json = serde_json::to_vec(self).map_err(failure("write", path))?;
        let mut body = [&(json.len() as u64).to_le_bytes()[..], &json].concat();
        checksummed::encode_frames(frames, &mut body).map(|()| body)
    }

    fn decode(body: &[u8], path: &Path) -> Result<(Record, Vec<Frame>)> {
        let parts = body
            .split_first_chunk()
            .and_then(|(len, rest)| rest.split_at_checked(u64::from_le_bytes(*len) as usize));
        let Some((json, frames)) = parts else {
            bail!("the checkpoint {} is damaged", path.display())
        };
        let record = serde_json::from_slice(json).map_err(failure("read", path))?;
        Ok((record, checksummed::decode_frames(path, &FORMAT, frames)?))
    }
}

/// What a checkpoint holds.
pub struct Contents {
    pub head: Head,
    pub outputs: Vec<Output>,
    pub entries: Vec<(Entry, Vec<Frame>)>,
}

/// The checkpoint's file, open for additions.
pub struct File {
    path: PathBuf,
    log: Log,
}

impl File {
    pub fn open(path: &Path) -> Result<(File, Contents)> {
        let (mut head, mut outputs) = (None, Vec::new());
        let mut entries: Vec<(Entry, Vec<Frame>)> = Vec::new();
        let end = log::scan(path, &FORMAT, log::FIRST_RECORD, |_, body| {
            match Record::decode(body, path)? {
                (Record::Head(own), _) => head = Some(own),
                (Record::Output(output), _) => outputs.push(output),
                (Record::Entry(entry), frames) => {
                    entries.retain(|(earlier, _)| earlier.name != entry.name);
                    entries.push((entry, frames));
                }
            }
            Ok(ControlFlow::Continue(()))
        })?;
        // It is written last, so a file that has it is not cut short.
        let Some(head) = head else {
            bail!("the checkpoint {} is damaged: it is cut short", path.display())
        };
        let file = File { path: path.to_owned(), log: Log::resume(path, end)? };
        Ok((file, Contents { head, outputs, entries }))
    }

    /// Replaces any checkpoint at `path`, or fails and leaves it.
    pub fn create(path: &Path, contents: &Contents) -> Result<File> {
        let mut bodies = Vec::new();
        for output in &contents.outputs {
            bodies.push(Record::Output(output.clone()).encode(&[], path)?);
        }
        for (entry, frames) in &contents.entries {
            let body = Record::Entry(entry.clone()).encode(frames, path);
            bodies.push(body.map_err(|cause| cause.context(&entry.name))?);
        }
        bodies.push(Record::Head(contents.head).encode(&[], path)?);
        let bodies: Vec<&[u8]> = bodies.iter().map(Vec::as_slice).collect();
        Ok(File { path: path.to_owned(), log: Log::create(path, &FORMAT, &bodies)? })
    }

    pub fn add(&mut self, record: &Record, frames: &[Frame]) -> Result<()> {
        self.log.append(&record.encode(frames, &self.path)?, true)
    }

    /// Windows cannot replace a file that is open.
    pub fn close(&mut self) {
        self.log.close();
    }
}
