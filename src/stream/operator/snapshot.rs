//! Snapshots: an engine's state as a few tables in one checksummed file, so that a restart can
//! resume from it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::fingerprint::{Fingerprints, fingerprints};
use super::{Engine, Step};
use crate::column::{Column, Frame};
use crate::error::{Result, bail, error};
use crate::function::Call;
use crate::io::checksummed::{self, Format};
use crate::io::disk;
use crate::stream::{Streams, delivery};
use crate::value::Value;

const FORMAT: Format = Format { magic: *b"VQSN", version: 2, name: "engine snapshot" };

/// Arguments that may differ between the engine that saved a snapshot and the one that loads it.
const INCIDENTAL: [&str; 3] = ["snapshotDir", "snapshotIntervalInMsgCount", "garbageSize"];

/// How far an engine has come through its inputs. Rows that come without an id are counted.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct MessageIds {
    /// The id of the last message, whichever input took it.
    pub last: i64,
    pub by_input: [i64; 2],
    /// Some message came with an id, which has a meaning only for its own input.
    pub are_given: bool,
}

impl MessageIds {
    pub const NONE: MessageIds = MessageIds::all(-1);

    const fn all(id: i64) -> MessageIds {
        MessageIds { last: id, by_input: [id; 2], are_given: false }
    }

    fn advance(&mut self, input: usize, rows: usize, given: Option<i64>) {
        for id in [&mut self.last, &mut self.by_input[input]] {
            *id = given.unwrap_or(id.saturating_add(rows as i64));
        }
        self.are_given |= given.is_some();
    }
}

/// One engine's snapshot file, and how far the engine has come since it was written.
pub struct Snapshots {
    path: PathBuf,
    /// Everything about the engine that gives its state a meaning.
    definition: String,
    fingerprints: Fingerprints,
    interval: usize,
    unsaved_rows: usize,
    /// What the engine has taken in, and what of that is saved.
    messages: MessageIds,
    saved_messages: MessageIds,
    /// Rows were lost to a failed handler, and a later snapshot would pass over them.
    is_stopped: bool,
}

impl Snapshots {
    pub fn new(
        call: &mut Call,
        name: &str,
        kind: &str,
        inputs: &[Frame],
    ) -> Result<Option<Snapshots>> {
        let interval = call.get("snapshotIntervalInMsgCount", Call::positive)?;
        let (folder, interval) = match (call.get("snapshotDir", Call::string)?, interval) {
            (None, None) => return Ok(None),
            (Some(folder), Some(interval)) => (crate::io::resolve(call.host, &folder)?, interval),
            _ => bail!("snapshotDir and snapshotIntervalInMsgCount must be given together"),
        };
        if !folder.is_dir() {
            bail!("snapshotDir: the folder {} does not exist", folder.display());
        }
        let mut definition = vec![kind.to_owned()];
        for input in inputs {
            definition
                .extend(input.columns().iter().map(|column| column.column_type().to_string()));
        }
        for (parameter, value) in call.builtin.parameters().iter().zip(call.args.iter()).skip(1) {
            if !INCIDENTAL.contains(&parameter.name)
                && !value.is_void()
                && !matches!(value, Value::Table(_) | Value::Function(_))
            {
                definition.push(format!("{}={value}", parameter.name));
            }
        }
        let tables = call.args.iter().filter_map(|arg| match arg {
            Value::Table(table) => Some(table.schema()),
            _ => None,
        });
        let columns: Vec<String> = tables.flat_map(|table| table.names().to_vec()).collect();
        let path = folder.join(format!("{name}.snapshot"));
        Ok(Some(Snapshots {
            path,
            definition: definition.join(" "),
            fingerprints: fingerprints(call.host, call.args, &columns),
            interval,
            unsaved_rows: 0,
            messages: MessageIds::NONE,
            saved_messages: MessageIds::NONE,
            is_stopped: false,
        }))
    }

    pub fn saved_messages(&self) -> MessageIds {
        self.saved_messages
    }

    pub fn load(&mut self, engine: &mut dyn Engine, step: &mut Step) -> Result<()> {
        if !self.path.exists() {
            // Saving now refuses, at creation, an engine whose state cannot be saved.
            return engine.save().map(drop);
        }
        let mut state = checksummed::read_frames(&self.path, &FORMAT)?;
        let in_file = |error: crate::error::Error| {
            error.context(format!("the snapshot {} cannot be used", self.path.display()))
        };
        let header = state.pop().unwrap_or_default();
        let field = |name: &str| header.column(name).map(|column| column.get(0)).map_err(&in_file);
        if field("definition")?.as_str() != Some(&self.definition) {
            return Err(in_file(crate::error::Error::new(
                "it was made by an engine with other metrics or arguments",
            )));
        }
        // Version 1 has no fingerprints.
        if let Ok(saved) = field("fingerprints") {
            self.check_fingerprints(saved.as_str().unwrap_or_default()).map_err(in_file)?;
        }
        let messages = match field("messages") {
            Ok(saved) => serde_json::from_str(saved.as_str().unwrap_or_default())
                .map_err(|cause| in_file(error!("{cause}")))?,
            // Version 1 has one id for both sides of a join.
            Err(_) => MessageIds::all(field("message")?.as_i64().unwrap_or(-1)),
        };
        engine.restore(step, state).map_err(in_file)?;
        (self.messages, self.saved_messages) = (messages, messages);
        Ok(())
    }

    fn check_fingerprints(&self, saved: &str) -> Result<()> {
        let saved: Fingerprints = serde_json::from_str(saved).map_err(|cause| error!("{cause}"))?;
        let mut all = self.fingerprints.keys().chain(saved.keys());
        // What both have is the likelier cause than what that has brought in or left out.
        let differs = |what: &&String| self.fingerprints.get(*what) != saved.get(*what);
        let edited =
            saved.keys().filter(|what| self.fingerprints.contains_key(*what)).find(differs);
        match edited.or_else(|| all.find(differs)) {
            Some(what) => Err(error!("{what} has changed since it was made")
                .with_help(Some("undo the change, or delete the file to start afresh".into()))),
            None => Ok(()),
        }
    }

    /// Counts the rows of a step, and saves when enough have come. The rows are in the engine and
    /// its output by now, so a failure to save is reported and is not the append's.
    #[inline]
    pub fn advance(
        &mut self,
        engine: &mut dyn Engine,
        step: &mut Step,
        input: usize,
        message: Option<i64>,
    ) {
        self.messages.advance(input, step.received, message);
        self.unsaved_rows += step.received;
        if delivery::is_past_failure() && !std::mem::replace(&mut self.is_stopped, true) {
            step.host.warn(&format!(
                "the snapshot {} is no longer updated, so that it stays before the rows that failed",
                self.path.display()
            ));
        }
        if self.unsaved_rows >= self.interval && !self.is_stopped {
            // The rows that it has taken in and written must be on disk before it is.
            match Streams::of(step.host).flush_tables().and_then(|()| self.save(engine)) {
                Ok(()) => (self.unsaved_rows, self.saved_messages) = (0, self.messages),
                Err(error) => step.host.report(&error),
            }
        }
    }

    fn save(&self, engine: &mut dyn Engine) -> Result<()> {
        let mut state = engine.save()?;
        let header = [
            ("definition", Column::from_strings([&self.definition])?),
            ("messages", Column::from_strings([serde_json::json!(self.messages).to_string()])?),
            (
                "fingerprints",
                Column::from_strings([serde_json::json!(self.fingerprints).to_string()])?,
            ),
        ];
        state.push(Frame::from_pairs(header)?);
        keep_old(&self.path);
        checksummed::write_frames(&self.path, &FORMAT, &state)
    }
}

/// A link, not a rename, so that there is a snapshot under the main name at every moment.
fn keep_old(path: &Path) {
    let old = path.with_extension("old");
    disk::remove_file(&old).ok();
    disk::hard_link(path, &old).ok();
}
