//! A table in memory that may also keep its rows in a log. An append adds a record, and any other
//! change replaces the log in one step.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::checksummed::Format;
use super::log::{self, Log};
use super::{Home, columnar, disk, failure, file_name};
use crate::column::{Column, Frame};
use crate::error::{Result, bail};
use crate::function::Host;
use crate::value::{Change, TableProvider, Turn};

/// The first record is the names of the columns that refuse nulls, as JSON. Each other is some rows
/// as Arrow IPC, and there is at least one.
const FORMAT: Format = Format { magic: *b"VQMV", version: 1, name: "MVCC table" };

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

struct State {
    rows: Frame,
    /// The columns that refuse nulls.
    required: Vec<String>,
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
        Ok(Place { file: folder.with_added_extension("tbl"), folder, home })
    }
}

impl State {
    /// With where the whole records end.
    fn read(path: &Path) -> Result<(State, u64)> {
        let (mut required, mut rows) = (None, None::<Frame>);
        let end = log::scan(path, &FORMAT, log::FIRST_RECORD, |_, record| {
            let more = || columnar::decode(record).map_err(failure("read", path));
            match (&required, &mut rows) {
                (None, _) => {
                    required = Some(serde_json::from_slice(record).map_err(failure("read", path))?)
                }
                (_, None) => rows = Some(more()?),
                (_, Some(rows)) => rows.append(&more()?)?,
            }
            Ok(ControlFlow::Continue(()))
        })?;
        let Some((required, rows)) = required.zip(rows) else {
            bail!("the {} {} is damaged or cut short", FORMAT.name, path.display())
        };
        Ok((State { rows, required, log: None, is_retired: false }, end))
    }

    fn write(&self, path: &Path, rows: &Frame) -> Result<Log> {
        let required = serde_json::to_vec(&self.required).map_err(failure("write", path))?;
        Log::create(path, &FORMAT, &[&required, &columnar::encode(rows)?])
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

impl MvccTable {
    /// With a folder and a name it is kept on disk, where no table may have that name yet.
    pub fn create(
        host: &dyn Host,
        rows: Frame,
        required: Vec<String>,
        stored: Option<(&Path, &str)>,
    ) -> Result<Arc<MvccTable>> {
        let mut state = State { rows, required, log: None, is_retired: false };
        state.check_nulls(&state.rows)?;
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
        state.log = Some(state.write(&place.file, &state.rows)?);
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
        state.check_nulls(&new)?;
        state.rows.reserve_for(&new)?;
        if let Some(log) = state.log.as_mut().filter(|_| new.rows() > 0) {
            log.append(&columnar::encode(&new)?, false)?;
        }
        state.rows.append(&new).map(|()| new.rows())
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
        if self.place.is_none() && state.required.is_empty() {
            return edit(&mut state.rows);
        }
        let mut rows = state.rows.clone();
        edit(&mut rows)?;
        state.check_nulls(&rows)?;
        if let Some(place) = &self.place {
            state.log = Some(state.write(&place.file, &rows)?);
        }
        state.rows = rows;
        Ok(())
    }

    fn add_columns(&self, _: &mut dyn Host, _: &Frame) -> Result<()> {
        bail!("addColumn cannot be used on an MVCC table")
    }
}
