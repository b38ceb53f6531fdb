//! Tables in memory, plain or keyed.

use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, MutexGuard};

use super::keyed::{Keyed, Keying};
use super::{Change, TableProvider, Turn, Value};
use crate::column::{ChunkedFrame, Column, Frame, NO_ROW, Scalar, Type};
use crate::error::{Result, bail};
use crate::function::Host;

/// Some rows of a keyed table.
pub enum KeyedRows<'a> {
    /// By their numbers in a frame that was read during this change.
    At(&'a [u32]),
    WithKeys(&'a [Column]),
}

#[derive(Clone)]
struct State {
    /// A keyed table's may still have deleted rows among them.
    rows: ChunkedFrame,
    keyed: Option<Keyed>,
}

impl State {
    /// All rows, with no deleted ones left.
    #[inline]
    fn whole(&mut self) -> Result<&mut Frame> {
        let frame = self.rows.whole()?;
        if let Some(keyed) = &mut self.keyed {
            keyed.close_gaps(frame);
        }
        Ok(frame)
    }

    fn with_keys(&mut self) -> Result<(&mut Frame, &mut Keyed)> {
        let Some(keyed) = &mut self.keyed else { bail!("the table has no key") };
        Ok((self.rows.whole()?, keyed))
    }
}

/// A table whose rows are in memory.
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
        State { rows: frame.into(), keyed: None }.into()
    }

    /// Of the given rows with one key, the last stays, in the place of the first.
    pub fn keyed(rows: &Frame, keying: Keying) -> Result<MemoryTable> {
        let mut frame = rows.schema();
        let mut keyed = Keyed::new(&frame, keying)?;
        keyed.upsert(&mut frame, rows, false)?;
        Ok(State { rows: frame.into(), keyed: Some(keyed) }.into())
    }

    /// The same table, which is written only with this turn.
    pub fn with_turn(self, turn: Turn) -> MemoryTable {
        MemoryTable { turn: turn.into(), ..self }
    }

    pub fn keying(&self) -> Option<Keying> {
        self.state.lock().keyed.as_ref().map(|keyed| keyed.keying.clone())
    }

    /// The rows that have some keys, in the table's order or `as_listed`. An indexed table also
    /// takes the first key column alone, for rows in its own order. `None` if the index cannot find
    /// such columns, or if they are to come from a frame that was read when it had other keys.
    pub fn look_up(
        &self,
        keys: &[Column],
        as_listed: bool,
        read: Option<&Frame>,
    ) -> Result<Option<Frame>> {
        let State { rows, keyed: Some(keyed) } = &mut *self.state.lock() else { return Ok(None) };
        let frame = rows.whole()?;
        let Keying { columns, is_indexed, .. } = &keyed.keying;
        let stored = |key: &Column| if key.ty() == Type::Symbol { Type::String } else { key.ty() };
        let fits = |(key, &own): (&Column, &usize)| {
            key.is_flat() && stored(key) == stored(&frame.columns()[own])
        };
        let is_current = |read: &Frame| {
            let is_same = |&key: &usize| {
                read.columns().get(key).is_some_and(|own| own.is_same_view(&frame.columns()[key]))
            };
            keyed.deleted() == 0 && columns.iter().all(is_same)
        };
        let is_whole = keys.len() == columns.len();
        let mut rows = match keys {
            _ if !keys.iter().zip(columns).all(fits) || !read.is_none_or(is_current) => {
                return Ok(None);
            }
            _ if is_whole => keyed.find(keys)?,
            [first] if *is_indexed => keyed.find_by_first(frame, first)?,
            _ => return Ok(None),
        };
        rows.retain(|&row| row != NO_ROW);
        if !as_listed || !is_whole {
            rows.sort_unstable();
            rows.dedup();
        }
        Ok(Some(read.unwrap_or(frame).take(&rows)))
    }

    /// Appends to a keyed table, except that a null keeps the value that is there.
    pub fn upsert_ignoring_null(&self, host: &mut dyn Host, columns: Vec<Column>) -> Result<usize> {
        let mut state = self.lock_to_append(host)?;
        let (frame, keyed) = state.with_keys()?;
        keyed.upsert(frame, &frame.conform(columns)?, true)
    }

    /// Edits a keyed table in place. `edit` is given the numbers of `rows`. It may write to their
    /// other columns and add columns, and must move no row and change no key.
    pub fn update(
        &self,
        _: &Change,
        rows: KeyedRows,
        edit: &mut dyn FnMut(&mut Frame, &[u32]) -> Result<()>,
    ) -> Result<()> {
        let mut state = self.state.lock();
        let (frame, keyed) = state.with_keys()?;
        match rows {
            KeyedRows::At(rows) => edit(frame, rows),
            KeyedRows::WithKeys(keys) => edit(frame, &keyed.find(keys)?),
        }
    }

    /// Deletes the rows of a keyed table that have some keys.
    pub fn delete(&self, _: &Change, keys: &[Column]) -> Result<()> {
        let mut state = self.state.lock();
        let (frame, keyed) = state.with_keys()?;
        keyed.delete(frame, keys)
    }

    /// Locks the table for an append, which is one step and so needs the turn only if a statement
    /// has it.
    #[inline(always)]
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

impl TableProvider for MemoryTable {
    fn kind(&self) -> &'static str {
        self.state
            .lock()
            .keyed
            .as_ref()
            .map_or("IN-MEMORY", |keyed| if keyed.keying.is_indexed { "INDEXED" } else { "KEYED" })
    }

    fn schema(&self) -> Frame {
        self.state.lock().rows.shape().schema()
    }

    fn read(&self) -> Result<Frame> {
        Ok(self.state.lock().whole()?.clone())
    }

    fn column_alone(&self, name: &str) -> Option<Column> {
        let mut state = self.state.lock();
        let frame = state.whole().ok()?;
        Some(frame.columns()[frame.position(name)?].clone())
    }

    fn cell(&self, column: &str, row: usize) -> Option<Scalar> {
        let mut state = self.state.lock();
        let frame = state.whole().ok()?;
        let column = &frame.columns()[frame.position(column)?];
        column.is_flat().then(|| column.get(row))
    }

    fn rows(&self) -> Result<usize> {
        let State { rows, keyed } = &*self.state.lock();
        Ok(rows.rows() - keyed.as_ref().map_or(0, Keyed::deleted))
    }

    fn append(&self, host: &mut dyn Host, columns: Vec<Column>) -> Result<usize> {
        let State { rows, keyed } = &mut *self.lock_to_append(host)?;
        let new = rows.shape().conform(columns)?;
        let added = new.rows();
        match keyed {
            Some(keyed) => keyed.upsert(rows.whole()?, &new, false),
            None => rows.append_for_reading(new).map(|()| added),
        }
    }

    fn append_row(&self, host: &mut dyn Host, row: &mut [Scalar]) -> Result<usize> {
        if let State { rows, keyed } = &mut *self.lock_to_append(host)?
            && rows.shape().columns().iter().all(Column::is_flat)
        {
            return match keyed {
                Some(keyed) => keyed.upsert_row(rows.whole()?, row),
                None => rows.whole()?.push_row(row).map(|()| 1),
            };
        }
        self.append(host, Value::row_to_columns(row, &self.schema())?)
    }

    fn turn(&self) -> Option<Turn> {
        Some(self.turn.get_or_init(Turn::default).clone())
    }

    fn edit(&self, _: &Change, change: &mut dyn FnMut(&mut Frame) -> Result<()>) -> Result<()> {
        let mut state = self.state.lock();
        if state.keyed.is_none() {
            return change(state.whole()?);
        }
        let (frame, keyed) = state.with_keys()?;
        keyed.close_gaps(frame);
        let mut changed = frame.clone();
        change(&mut changed)?;
        *keyed = keyed.after_edit(frame, &changed)?;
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
