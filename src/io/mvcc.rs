//! A table in memory that may also keep its rows in a log. An append adds a record, and any other
//! change replaces the log in one step.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::checksummed::Format;
use super::log::{self, Log};
use super::{Home, columnar, disk, failure, file_name};
use crate::column::{Column, Frame};
use crate::error::{Result, bail};
use crate::function::Host;
use crate::value::{Change, TableProvider, Turn};

/// The first record is the [`Notes`] as JSON, or in version 1 just their `required`. Each other is
/// some rows as Arrow IPC, and there is at least one.
const FORMAT: Format = Format { magic: *b"VQMV", version: 2, name: "MVCC table" };
/// After every so many records, an append sees whether the log is worth writing anew.
const RECORDS_BETWEEN_CHECKS: usize = 256;

/// The tables that a node has open, by file, so that each has one writer.
#[derive(Default)]
pub struct OpenMvccTables(Mutex<BTreeMap<PathBuf, Weak<MvccTable>>>);

/// A table that all its handles share. Readers take snapshots, and so never wait for a statement.
pub struct MvccTable {
    state: Mutex<State>,
    place: Option<Place>,
    turn: Turn,
}

struct Place {
    file: PathBuf,
    /// It holds the writer's lock.
    folder: PathBuf,
    home: Arc<Home>,
}

/// What the table knows of its columns besides their types, by their present names.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Notes {
    /// The columns that refuse nulls.
    required: Vec<String>,
    comments: BTreeMap<String, String>,
}

struct State {
    rows: Frame,
    notes: Notes,
    /// How many records of rows the log has.
    records: usize,
    /// Open once this process is the writer.
    log: Option<Log>,
    /// Its file now belongs to another table.
    is_retired: bool,
}

impl Place {
    fn new(host: &dyn Host, path: &Path, name: &str) -> Result<Place> {
        if name.is_empty() {
            bail!("tableName cannot be empty");
        }
        let path = path.canonicalize().map_err(failure("find", path))?;
        let (folder, home) = (path.join(file_name(name)), host.runtime().home.clone());
        let file = folder.with_added_extension("tbl");
        home.check(&file).and_then(|()| home.check_folder(&folder))?;
        Ok(Place { file, folder, home })
    }
}

impl Notes {
    fn parse(record: &[u8]) -> serde_json::Result<Notes> {
        if record.starts_with(b"[") {
            return Ok(Notes { required: serde_json::from_slice(record)?, ..Notes::default() });
        }
        serde_json::from_slice(record)
    }

    /// The notes under the columns' new names. A column without one has been dropped.
    fn moved(&self, new_name: impl Fn(&str) -> Option<String>) -> Notes {
        let comment = |(name, text): (&String, &String)| Some((new_name(name)?, text.clone()));
        Notes {
            required: self.required.iter().filter_map(|name| new_name(name)).collect(),
            comments: self.comments.iter().filter_map(comment).collect(),
        }
    }

    fn check_nulls(&self, rows: &Frame) -> Result<()> {
        for name in &self.required {
            let column = rows.column(name)?;
            if (0..column.len()).any(|row| column.is_null(row)) {
                bail!("the column '{name}' does not allow nulls");
            }
        }
        Ok(())
    }
}

impl State {
    /// With where the whole records end.
    fn read(path: &Path) -> Result<(State, u64)> {
        let (mut notes, mut rows, mut records) = (None, None::<Frame>, 0);
        let end = log::scan(path, &FORMAT, log::FIRST_RECORD, |_, record| {
            let more = || columnar::decode(record).map_err(failure("read", path));
            records += usize::from(notes.is_some());
            match (&notes, &mut rows) {
                (None, _) => notes = Some(Notes::parse(record).map_err(failure("read", path))?),
                (_, None) => rows = Some(more()?),
                (_, Some(rows)) => rows.append(&more()?)?,
            }
            Ok(ControlFlow::Continue(()))
        })?;
        let Some((notes, rows)) = notes.zip(rows) else {
            bail!("the {} {} is damaged or cut short", FORMAT.name, path.display())
        };
        Ok((State { rows, notes, records, log: None, is_retired: false }, end))
    }
}

fn write(path: &Path, rows: &Frame, notes: &Notes) -> Result<Log> {
    let notes = serde_json::to_vec(notes).map_err(failure("write", path))?;
    Log::create(path, &FORMAT, &[&notes, &columnar::encode(rows)?])
}

impl MvccTable {
    /// With a folder and a name it is kept on disk, where no table may have that name yet.
    pub fn create(
        host: &dyn Host,
        rows: Frame,
        required: Vec<String>,
        stored: Option<(&Path, &str)>,
    ) -> Result<Arc<MvccTable>> {
        let notes = Notes { required, ..Notes::default() };
        notes.check_nulls(&rows)?;
        let mut state = State { rows, notes, records: 1, log: None, is_retired: false };
        let Some((path, name)) = stored else { return Ok(MvccTable::new(state, None)) };
        disk::create_folder(path)?;
        let (place, mut open) =
            (Place::new(host, path, name)?, host.runtime().mvcc_tables.0.lock());
        let refuse_taken = || {
            if place.file.exists() {
                bail!("{} already exists: open it with loadMvccTable", place.file.display());
            }
            Ok(())
        };
        refuse_taken()?;
        // A script may have deleted the files of a table that it still has a handle on.
        if let Some(old) = open.get(&place.file).and_then(Weak::upgrade) {
            old.state.lock().is_retired = true;
        }
        if !place.folder.exists() {
            place.home.release(&place.folder);
        }
        // Another process may make it before this one has its claim.
        place.home.claim(&place.folder).and_then(|()| refuse_taken())?;
        state.log = Some(write(&place.file, &state.rows, &state.notes)?);
        let (file, table) = (place.file.clone(), MvccTable::new(state, Some(place)));
        open.insert(file, Arc::downgrade(&table));
        Ok(table)
    }

    pub fn load(host: &dyn Host, path: &Path, name: &str) -> Result<Arc<MvccTable>> {
        let (place, mut open) =
            (Place::new(host, path, name)?, host.runtime().mvcc_tables.0.lock());
        if !place.file.exists() {
            bail!("there is no MVCC table '{name}' in {}", path.display());
        }
        if let Some(table) = open.get(&place.file).and_then(Weak::upgrade) {
            let mut state = table.state.lock();
            if state.log.is_none() && !table.turn.is_with_another_thread() {
                *state = State::read(&place.file)?.0;
            }
            return Ok(table.clone());
        }
        let file = place.file.clone();
        let table = MvccTable::new(State::read(&file)?.0, Some(place));
        open.retain(|_, table| table.strong_count() > 0);
        open.insert(file, Arc::downgrade(&table));
        Ok(table)
    }

    fn new(state: State, place: Option<Place>) -> Arc<MvccTable> {
        Arc::new(MvccTable { state: state.into(), place, turn: Turn::default() })
    }

    /// Each column's comment.
    pub fn comments(&self) -> Vec<String> {
        let state = self.state.lock();
        let comment = |name| state.notes.comments.get(name).cloned().unwrap_or_default();
        state.rows.names().iter().map(comment).collect()
    }

    /// Sets the comments of the columns at some positions.
    pub fn comment(&self, _: &Change, comments: Vec<(usize, String)>) -> Result<()> {
        let mut state = self.state.lock();
        let (rows, mut notes) = (state.rows.clone(), state.notes.clone());
        for (position, comment) in comments {
            notes.comments.insert(rows.names()[position].clone(), comment);
        }
        self.replace(&mut state, rows, notes)
    }

    fn replace(&self, state: &mut State, rows: Frame, notes: Notes) -> Result<()> {
        if let Some(place) = &self.place {
            state.log = Some(write(&place.file, &rows, &notes)?);
        }
        (state.rows, state.notes, state.records) = (rows, notes, 1);
        Ok(())
    }

    /// Each record repeats the schema. Once that is half of the log, the rows become one record.
    fn compact(&self, state: &mut State, appended: &Frame) -> Result<()> {
        let is_due = appended.rows() > 0 && state.records.is_multiple_of(RECORDS_BETWEEN_CHECKS);
        let Some(log) = state.log.as_ref().filter(|_| is_due) else { return Ok(()) };
        let repeated = state.records * columnar::encode(&appended.slice(0..1))?.len();
        if 2 * repeated as u64 > log.bytes() {
            self.replace(state, state.rows.clone(), state.notes.clone())?;
        }
        Ok(())
    }

    /// Keeps other processes out, and takes in what they have written.
    fn become_writer(&self, host: &mut dyn Host) -> Result<()> {
        let (Some(place), mut state) = (&self.place, self.state.lock()) else { return Ok(()) };
        if state.is_retired || !place.file.exists() {
            bail!("{} has been deleted", place.file.display());
        }
        if state.log.is_none() {
            place.home.claim(&place.folder)?;
            disk::remove_drafts(&place.file);
            let (found, end) = State::read(&place.file)?;
            log::warn_if_torn(host, &place.file, end);
            *state = State { log: Some(Log::resume(&place.file, end)?), ..found };
        }
        Ok(())
    }
}

impl TableProvider for MvccTable {
    fn kind(&self) -> &'static str {
        "MVCC"
    }

    fn schema(&self) -> Frame {
        self.state.lock().rows.schema()
    }

    fn read(&self) -> Result<Frame> {
        Ok(self.state.lock().rows.clone())
    }

    fn append(&self, host: &mut dyn Host, columns: Vec<Column>) -> Result<usize> {
        let _turn = Turn::take(host, [&self.turn])?;
        self.become_writer(host)?;
        let mut state = self.state.lock();
        let new = state.rows.conform(columns)?;
        state.notes.check_nulls(&new)?;
        state.rows.reserve_for(&new)?;
        if let Some(log) = state.log.as_mut().filter(|_| new.rows() > 0) {
            log.append(&columnar::encode(&new)?, false)?;
            state.records += 1;
        }
        state.rows.append(&new)?;
        if let Err(cause) = self.compact(&mut state, &new) {
            // The rows are safe in either file. The next write finds out which is there.
            state.log = None;
            drop(state);
            host.warn(&format!("the MVCC table's file was not compacted: {cause}"));
        }
        Ok(new.rows())
    }

    fn turn(&self) -> Option<Turn> {
        Some(self.turn.clone())
    }

    fn begin_change(&self, host: &mut dyn Host) -> Result<Change> {
        let change = self.turn.begin_change(host)?;
        self.become_writer(host).map(|()| change)
    }

    fn edit(&self, _: &Change, edit: &mut dyn FnMut(&mut Frame) -> Result<()>) -> Result<()> {
        let mut state = self.state.lock();
        let kept = |notes: &Notes, rows: &Frame| {
            notes.moved(|name| Some(rows.names()[rows.position(name)?].clone()))
        };
        if self.place.is_none() && state.notes.required.is_empty() {
            edit(&mut state.rows)?;
            state.notes = kept(&state.notes, &state.rows);
            return Ok(());
        }
        let mut rows = state.rows.clone();
        edit(&mut rows)?;
        let notes = kept(&state.notes, &rows);
        notes.check_nulls(&rows)?;
        self.replace(&mut state, rows, notes)
    }

    fn rename_columns(&self, _: &Change, names: &[String]) -> Result<()> {
        let mut state = self.state.lock();
        let rows = Frame::new(names.to_vec(), state.rows.columns().to_vec())?;
        let notes = state.notes.moved(|name| Some(names[state.rows.position(name)?].clone()));
        self.replace(&mut state, rows, notes)
    }

    fn add_columns(&self, _: &mut dyn Host, _: &Frame) -> Result<()> {
        bail!("columns cannot be added to an MVCC table")
    }
}
