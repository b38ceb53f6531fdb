//! Tables in memory, plain or keyed.

use std::sync::{Arc, OnceLock};

use ahash::AHashMap;
use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;

use super::{Change, TableProvider, Turn, Value};
use crate::column::{Column, Frame, Scalar};
use crate::error::{Error, Result, bail};
use crate::function::Host;

/// What makes a table keyed: a row replaces the one with the same key.
#[derive(Debug, Clone)]
pub struct Keying {
    /// The table's kind, as `typestr` words it.
    pub kind: &'static str,
    pub columns: Vec<usize>,
    /// A time column, or a date and a time. With them, a row replaces only one that is not later.
    pub time: Vec<usize>,
}

type Key = SmallVec<[Scalar; 2]>;

#[derive(Clone)]
struct Keyed {
    keying: Keying,
    /// Shared with copies of the table until one of them adds a key.
    row_of: Arc<AHashMap<Key, u32>>,
}

#[derive(Clone)]
struct State {
    frame: Frame,
    keyed: Option<Keyed>,
}

/// A table whose rows are one frame in memory.
pub struct MemoryTable {
    state: Mutex<State>,
    /// Made when first needed, since most tables are the result of a query and never change.
    turn: OnceLock<Turn>,
}

impl From<State> for MemoryTable {
    fn from(state: State) -> MemoryTable {
        MemoryTable { state: Mutex::new(state), turn: OnceLock::new() }
    }
}

impl MemoryTable {
    pub fn new(frame: Frame) -> MemoryTable {
        State { frame, keyed: None }.into()
    }

    /// Of the given rows with one key, the last stays, in the place of the first.
    pub fn keyed(rows: &Frame, keying: Keying) -> Result<MemoryTable> {
        let mut keyed = Keyed { keying, row_of: Arc::default() };
        let mut frame = rows.schema();
        keyed.upsert(&mut frame, rows)?;
        Ok(State { frame, keyed: Some(keyed) }.into())
    }

    /// Locks the table for an append, which is one step and so needs the turn only if a statement
    /// has it.
    #[inline]
    fn lock_to_append(&self, host: &mut dyn Host) -> Result<MutexGuard<'_, State>> {
        let state = self.state.lock();
        let Some(turn) = self.turn.get().filter(|turn| turn.is_with_another_thread()) else {
            return Ok(state);
        };
        drop(state);
        let _turn = Turn::take(host, [turn])?;
        Ok(self.state.lock())
    }
}

impl Keyed {
    fn key(&self, frame: &Frame, row: usize) -> Key {
        self.keying.columns.iter().map(|&column| frame.columns()[column].get(row)).collect()
    }

    /// Gives the number of new keys.
    fn upsert(&mut self, frame: &mut Frame, rows: &Frame) -> Result<usize> {
        let held = frame.rows() as u32;
        let time = |frame: &Frame, row: u32| {
            self.keying
                .time
                .iter()
                .map(|&time| frame.columns()[time].get(row as usize).as_i64())
                .collect::<SmallVec<[_; 2]>>()
        };
        let mut new_keys: AHashMap<Key, u32> = AHashMap::new();
        // For each row of the table that changes, the incoming row that it ends up with.
        let mut source_of: AHashMap<u32, u32> = AHashMap::new();
        for row in 0..rows.rows() as u32 {
            let key = self.key(rows, row as usize);
            let next = held + new_keys.len() as u32;
            let target = self
                .row_of
                .get(&key)
                .copied()
                .unwrap_or_else(|| *new_keys.entry(key).or_insert(next));
            let current = match source_of.get(&target) {
                Some(&source) => time(rows, source),
                None => time(frame, target),
            };
            if time(rows, row) >= current {
                source_of.insert(target, row);
            }
        }
        let added: Vec<u32> =
            (held..).take(new_keys.len()).filter_map(|target| source_of.remove(&target)).collect();
        frame.append(&rows.take(&added))?;
        Arc::make_mut(&mut self.row_of).extend(new_keys);
        let (targets, sources): (Vec<u32>, Vec<u32>) = source_of.into_iter().unzip();
        for (position, column) in rows.columns().iter().enumerate() {
            if !targets.is_empty() && !self.keying.columns.contains(&position) {
                frame.put(position, &targets, &column.take(&sources))?;
            }
        }
        Ok(added.len())
    }

    /// As [`upsert`](Self::upsert), for one row of a table whose columns are flat.
    fn upsert_row(&mut self, frame: &mut Frame, row: &mut [Scalar]) -> Result<usize> {
        frame.conform_row(row)?;
        let Keying { columns, time, .. } = &self.keying;
        let key: Key = columns.iter().map(|&column| row[column].clone()).collect();
        let Some(target) = self.row_of.get(&key).map(|&target| target as usize) else {
            let target = frame.rows();
            frame.push_row(row)?;
            let key = self.key(frame, target);
            Arc::make_mut(&mut self.row_of).insert(key, target as u32);
            return Ok(1);
        };
        let held_time = time.iter().map(|&column| frame.columns()[column].get(target).as_i64());
        if time.iter().map(|&column| row[column].as_i64()).ge(held_time) {
            for (position, value) in row.iter().enumerate() {
                if !columns.contains(&position) {
                    frame.set(position, target, value)?;
                }
            }
        }
        Ok(0)
    }

    /// The index after an edit, which may have moved rows and columns.
    fn reindexed(&self, before: &Frame, after: &Frame) -> Result<Keyed> {
        let moved = |&position: &usize| match after.position(&before.names()[position]) {
            Some(moved) => Ok(moved),
            // A renamed column keeps its place.
            None if after.width() == before.width() => Ok(position),
            None => Err(Error::new(format!(
                "the key column '{}' cannot be dropped",
                before.names()[position]
            ))),
        };
        let columns = self.keying.columns.iter().map(moved).collect::<Result<_>>()?;
        let time = self.keying.time.iter().map(moved).collect::<Result<_>>()?;
        let mut keyed =
            Keyed { keying: Keying { columns, time, ..self.keying }, row_of: Arc::default() };
        keyed.row_of =
            Arc::new((0..after.rows()).map(|row| (keyed.key(after, row), row as u32)).collect());
        if keyed.row_of.len() < after.rows() {
            bail!("this would give two rows of a keyed table the same key");
        }
        Ok(keyed)
    }
}

impl TableProvider for MemoryTable {
    fn kind(&self) -> &'static str {
        self.state.lock().keyed.as_ref().map_or("IN-MEMORY", |keyed| keyed.keying.kind)
    }

    fn schema(&self) -> Frame {
        self.state.lock().frame.schema()
    }

    fn read(&self) -> Result<Frame> {
        Ok(self.state.lock().frame.clone())
    }

    fn column_alone(&self, name: &str) -> Option<Column> {
        let frame = &self.state.lock().frame;
        Some(frame.columns()[frame.position(name)?].clone())
    }

    fn cell(&self, column: &str, row: usize) -> Option<Scalar> {
        let frame = &self.state.lock().frame;
        let column = &frame.columns()[frame.position(column)?];
        column.is_flat().then(|| column.get(row))
    }

    fn rows(&self) -> Result<usize> {
        Ok(self.state.lock().frame.rows())
    }

    fn append(&self, host: &mut dyn Host, columns: Vec<Column>) -> Result<usize> {
        let State { frame, keyed } = &mut *self.lock_to_append(host)?;
        let rows = frame.conform(columns)?;
        match keyed {
            Some(keyed) => keyed.upsert(frame, &rows),
            None => Ok(frame.append(&rows).map(|()| rows.rows())?),
        }
    }

    fn append_row(&self, host: &mut dyn Host, row: &mut [Scalar]) -> Result<usize> {
        if let State { frame, keyed } = &mut *self.lock_to_append(host)?
            && frame.columns().iter().all(Column::is_flat)
        {
            return match keyed {
                Some(keyed) => keyed.upsert_row(frame, row),
                None => frame.push_row(row).map(|()| 1),
            };
        }
        self.append(host, Value::row_to_columns(row, &self.schema())?)
    }

    fn turn(&self) -> Option<Turn> {
        Some(self.turn.get_or_init(Turn::default).clone())
    }

    fn edit(&self, _: &Change, change: &mut dyn FnMut(&mut Frame) -> Result<()>) -> Result<()> {
        let State { frame, keyed } = &mut *self.state.lock();
        let Some(keyed) = keyed else { return change(frame) };
        let mut changed = frame.clone();
        change(&mut changed)?;
        *keyed = keyed.reindexed(frame, &changed)?;
        *frame = changed;
        Ok(())
    }

    fn keys(&self) -> Vec<usize> {
        self.state
            .lock()
            .keyed
            .as_ref()
            .map(|keyed| keyed.keying.columns.clone())
            .unwrap_or_default()
    }

    fn duplicate(&self) -> Option<Arc<dyn TableProvider>> {
        Some(Arc::new(MemoryTable::from(self.state.lock().clone())))
    }
}
