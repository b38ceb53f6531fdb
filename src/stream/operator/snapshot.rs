//! Snapshots: an engine's state as a few tables in one checksummed file, so that a restart can
//! resume from it.

use std::path::{Path, PathBuf};

use super::fingerprint::{Fingerprints, fingerprints};
use super::{Engine, Step};
use crate::column::{Column, Frame};
use crate::error::{Result, bail, error};
use crate::function::Call;
use crate::io::checksummed::{self, Format};
use crate::io::disk;
use crate::value::Value;

const FORMAT: Format = Format { magic: *b"VQSN", version: 2, name: "engine snapshot" };

/// Arguments that may differ between the engine that saved a snapshot and the one that loads it.
const INCIDENTAL: [&str; 3] = ["snapshotDir", "snapshotIntervalInMsgCount", "garbageSize"];

/// One engine's snapshot file, and how far the engine has come since it was written.
pub struct Snapshots {
    path: PathBuf,
    /// Everything about the engine that gives its state a meaning.
    definition: String,
    fingerprints: Fingerprints,
    interval: usize,
    unsaved_rows: usize,
    /// The id of the last message taken in, and of the last one saved.
    message: i64,
    saved_message: i64,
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
            message: -1,
            saved_message: -1,
        }))
    }

    pub fn saved_message(&self) -> i64 {
        self.saved_message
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
        let message = field("message")?.as_i64().unwrap_or(-1);
        engine.restore(step, state).map_err(in_file)?;
        (self.message, self.saved_message) = (message, message);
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

    /// Counts rows that the engine has taken in, and saves when enough have come. The rows are in
    /// the engine and its output by now, so a failure to save is reported and is not the append's.
    pub fn advance(
        &mut self,
        engine: &mut dyn Engine,
        step: &mut Step,
        rows: usize,
        message: Option<i64>,
    ) {
        self.message = message.unwrap_or(self.message + rows as i64);
        self.unsaved_rows += rows;
        if self.unsaved_rows >= self.interval {
            match self.save(engine) {
                Ok(()) => (self.unsaved_rows, self.saved_message) = (0, self.message),
                Err(error) => step.host.report(&error),
            }
        }
    }

    fn save(&self, engine: &mut dyn Engine) -> Result<()> {
        let mut state = engine.save()?;
        let header = [
            ("definition", Column::from_strings([&self.definition])?),
            ("message", vec![self.message].into()),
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
