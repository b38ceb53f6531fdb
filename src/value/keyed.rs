//! The index of a keyed table: finding, overwriting and deleting rows by their keys.
//!
//! Closing the gap that a row leaves would move every later row. So a deleted row stays in the
//! frame until the whole table is read, or until such rows outnumber the others.

use std::sync::Arc;

use ahash::AHashMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::column::{Column, Frame, NO_ROW, Scalar, gather};
use crate::error::{Result, bail};
use crate::kernels::compare::Comparison;
use crate::kernels::keys::KeyIndex;

/// The index is made anew when it has this many more deleted keys than the table has rows.
const SPARE_KEYS: usize = 1024;

/// What makes a table keyed: a row replaces the one with the same key.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Keying {
    pub columns: Vec<usize>,
    /// A time column, or a date and a time. With them, a row replaces only one that is not later.
    pub time: Vec<usize>,
    /// Whether rows are also found by the first key column alone, as in an indexed table.
    pub is_indexed: bool,
}

/// A keyed table apart from its frame. Copies of the table share it until one of them changes it.
#[derive(Clone)]
pub(super) struct Keyed {
    pub keying: Keying,
    index: Arc<Index>,
    /// Made by the first search that needs it.
    by_first: Option<Arc<ByFirst>>,
}

#[derive(Clone)]
struct Index {
    keys: KeyIndex,
    /// The row of each key, or `NO_ROW` once it is deleted.
    row_of: Vec<u32>,
    /// Whether each row is deleted. Rows past the end are not.
    is_deleted: Vec<bool>,
    deleted: usize,
}

/// The rows of each value of the first key column, among the first `rows` of the frame.
#[derive(Clone)]
struct ByFirst {
    values: KeyIndex,
    members: Vec<SmallVec<[u32; 4]>>,
    rows: usize,
}

impl Index {
    /// The index of key columns in which no key may repeat.
    fn of(columns: &[Column]) -> Result<Index> {
        if let Some(column) = columns.iter().find(|column| !column.is_flat()) {
            bail!("a column of type {} cannot be a key", column.column_type());
        }
        let rows = columns.first().map_or(0, Column::len);
        let mut keys = KeyIndex::like(columns).sized_for(rows);
        keys.insert(columns)?;
        if keys.count() < rows {
            bail!("this would give two rows of a keyed table the same key");
        }
        Ok(Index { keys, row_of: (0..rows as u32).collect(), is_deleted: Vec::new(), deleted: 0 })
    }

    #[inline]
    fn row(&self, id: u32) -> u32 {
        self.row_of.get(id as usize).copied().unwrap_or(NO_ROW)
    }

    fn has_row(&self, row: u32) -> bool {
        self.is_deleted.get(row as usize) != Some(&true)
    }
}

impl Keyed {
    /// The index of a frame in which no key may repeat.
    pub fn new(frame: &Frame, keying: Keying) -> Result<Keyed> {
        let index = Index::of(&frame.columns_at(&keying.columns))?.into();
        Ok(Keyed { keying, index, by_first: None })
    }

    /// How many rows of the frame are deleted.
    pub fn deleted(&self) -> usize {
        self.index.deleted
    }

    /// The row of each key, or `NO_ROW`. The columns must have the types of the table's keys.
    pub fn find(&self, keys: &[Column]) -> Result<Vec<u32>> {
        let mut rows = self.index.keys.find(keys)?;
        rows.iter_mut().for_each(|id| *id = self.index.row(*id));
        Ok(rows)
    }

    /// The rows that have one of some values in the first key column.
    pub fn find_by_first(&mut self, frame: &Frame, values: &Column) -> Result<Vec<u32>> {
        let column = &frame.columns()[self.keying.columns[0]];
        let by_first = Arc::make_mut(self.by_first.get_or_insert_with(|| {
            let values = KeyIndex::new([column.ty()]).sized_for(column.len());
            ByFirst { values, members: Vec::new(), rows: 0 }.into()
        }));
        let ids = by_first.values.insert(&[column.slice(by_first.rows..column.len())])?;
        by_first.members.resize(by_first.values.count(), SmallVec::new());
        for (id, row) in ids.into_iter().zip(by_first.rows as u32..) {
            by_first.members[id as usize].push(row);
        }
        by_first.rows = column.len();
        let mut ids = by_first.values.find(std::slice::from_ref(values))?;
        ids.sort_unstable();
        ids.dedup();
        let mut rows = Vec::new();
        for id in ids {
            if let Some(members) = by_first.members.get_mut(id as usize) {
                members.retain(|row| self.index.has_row(*row));
                rows.extend_from_slice(members);
            }
        }
        Ok(rows)
    }

    /// Writes rows of the frame's types as if one by one, and gives the number of new keys. With
    /// `ignore_null`, a null keeps the value that is there.
    pub fn upsert(&mut self, frame: &mut Frame, rows: &Frame, ignore_null: bool) -> Result<usize> {
        let (held, keys) = (frame.rows(), rows.columns_at(&self.keying.columns));
        let mut targets = self.find(&keys)?;
        if !targets.contains(&NO_ROW) {
            return self.overwrite(frame, rows, &targets, ignore_null).map(|()| 0);
        }
        let unknown: Vec<u32> =
            (0..rows.rows() as u32).filter(|&row| targets[row as usize] == NO_ROW).collect();
        let index = Arc::make_mut(&mut self.index);
        let ids =
            index.keys.insert(&keys.iter().map(|key| key.take(&unknown)).collect::<Vec<_>>())?;
        index.row_of.resize(index.keys.count(), NO_ROW);
        // The first row of a new key is appended, and any later one overwrites it.
        let mut added = Vec::new();
        for (&row, &id) in unknown.iter().zip(&ids) {
            match &mut index.row_of[id as usize] {
                new @ &mut NO_ROW => {
                    *new = (held + added.len()) as u32;
                    added.push(row);
                }
                known => targets[row as usize] = *known,
            }
        }
        let written = if added.len() == rows.rows() {
            frame.append(rows)
        } else {
            let appended = frame.append(&rows.take(&added));
            appended.and_then(|()| self.overwrite(frame, rows, &targets, ignore_null))
        };
        if written.is_err() {
            frame.truncate(held);
            let index = Arc::make_mut(&mut self.index);
            ids.iter().for_each(|&id| index.row_of[id as usize] = NO_ROW);
        }
        written.map(|()| added.len())
    }

    /// Writes each row over its target, unless that is `NO_ROW` or later.
    fn overwrite(
        &self,
        frame: &mut Frame,
        rows: &Frame,
        targets: &[u32],
        ignore_null: bool,
    ) -> Result<()> {
        let columns = rows.columns().iter().enumerate();
        let values = columns.filter(|(position, _)| !self.keying.columns.contains(position));
        if self.keying.time.is_empty() && !ignore_null && !targets.contains(&NO_ROW) {
            let writes: SmallVec<[_; 8]> = values.map(|(at, new)| (at, targets, new)).collect();
            return frame.put_all(&writes);
        }
        let accepted = self.accepted(frame, rows, targets, ignore_null);
        let chosen = |(position, column): (usize, &Column)| {
            let is_written = |row: &u32| !ignore_null || !column.is_null(*row as usize);
            let sources: Vec<u32> = accepted.iter().copied().filter(is_written).collect();
            (position, gather(targets, &sources, NO_ROW), column.take(&sources))
        };
        let writes: Vec<_> = values.map(chosen).collect();
        frame.put_all(&writes.iter().map(|(at, to, new)| (*at, &to[..], new)).collect::<Vec<_>>())
    }

    /// The rows that have a target, and are not earlier than what it holds when their turn comes.
    fn accepted(
        &self,
        frame: &Frame,
        rows: &Frame,
        targets: &[u32],
        ignore_null: bool,
    ) -> Vec<u32> {
        let time = |frame: &Frame, row: u32| {
            let part = |part: usize| {
                frame.columns()[*self.keying.time.get(part)?].get(row as usize).as_i64()
            };
            [part(0), part(1)]
        };
        let mut latest = AHashMap::new();
        let is_accepted = |&row: &u32| match targets[row as usize] {
            NO_ROW => false,
            _ if self.keying.time.is_empty() => true,
            target => {
                let held = latest.entry(target).or_insert_with(|| time(frame, target));
                let mut new = time(rows, row);
                if ignore_null {
                    new = [new[0].or(held[0]), new[1].or(held[1])];
                }
                *held = new.max(*held);
                *held == new
            }
        };
        (0..rows.rows() as u32).filter(is_accepted).collect()
    }

    /// As [`upsert`](Self::upsert), for one row of a table whose columns are flat.
    #[inline]
    pub fn upsert_row(&mut self, frame: &mut Frame, row: &mut [Scalar]) -> Result<usize> {
        frame.prepare_row(row)?;
        let Keying { columns, time, .. } = &self.keying;
        let target = self.index.row(self.index.keys.find_row(row, columns));
        if target == NO_ROW {
            return self.add_row(frame, row).map(|()| 1);
        }
        let target = target as usize;
        let held = time.iter().map(|&column| frame.columns()[column].get(target).as_i64());
        if time.is_empty() || time.iter().map(|&column| row[column].as_i64()).ge(held) {
            frame.set_row(target, row, columns)?;
        }
        Ok(0)
    }

    fn add_row(&mut self, frame: &mut Frame, row: &[Scalar]) -> Result<()> {
        let index = Arc::make_mut(&mut self.index);
        let id = index.keys.insert_row(row, &self.keying.columns)?;
        index.row_of.resize(index.keys.count(), NO_ROW);
        frame.push_row(row)?;
        index.row_of[id as usize] = frame.rows() as u32 - 1;
        Ok(())
    }

    /// Deletes the rows that have some keys.
    pub fn delete(&mut self, frame: &mut Frame, keys: &[Column]) -> Result<()> {
        let ids = self.index.keys.find(keys)?;
        let index = Arc::make_mut(&mut self.index);
        index.is_deleted.resize(frame.rows(), false);
        for id in ids {
            let row = index.row(id);
            if row != NO_ROW {
                (index.row_of[id as usize], index.is_deleted[row as usize]) = (NO_ROW, true);
                index.deleted += 1;
            }
        }
        let rows = frame.rows() - index.deleted;
        let has_spare_keys = index.row_of.len() > 2 * rows + SPARE_KEYS;
        if has_spare_keys || index.deleted > rows {
            self.close_gaps(frame);
        }
        if has_spare_keys {
            *self = Keyed::new(frame, self.keying.clone())?;
        }
        Ok(())
    }

    /// Takes the deleted rows out of the frame.
    pub fn close_gaps(&mut self, frame: &mut Frame) {
        if self.index.deleted == 0 {
            return;
        }
        let index = Arc::make_mut(&mut self.index);
        let kept: Vec<u32> = (0..frame.rows() as u32).filter(|&row| index.has_row(row)).collect();
        let mut moved_to = vec![NO_ROW; frame.rows()];
        kept.iter().zip(0..).for_each(|(&old, new)| moved_to[old as usize] = new);
        index.row_of = gather(&moved_to, &index.row_of, NO_ROW);
        (index.is_deleted, index.deleted, self.by_first) = (Vec::new(), 0, None);
        *frame = frame.take(&kept);
    }

    /// The index after an edit of a frame without gaps, which may have moved rows and columns.
    pub fn after_edit(&self, before: &Frame, after: &Frame) -> Result<Keyed> {
        let moved = |&position: &usize| match after.position(&before.names()[position]) {
            Some(moved) => Ok(moved),
            // A renamed column keeps its place.
            None if after.width() == before.width() => Ok(position),
            None => bail!("the key column '{}' cannot be dropped", before.names()[position]),
        };
        let keying = Keying {
            columns: self.keying.columns.iter().map(moved).collect::<Result<_>>()?,
            time: self.keying.time.iter().map(moved).collect::<Result<_>>()?,
            ..self.keying
        };
        let mut keys = self.keying.columns.iter().zip(&keying.columns);
        if keys.all(|(&old, &new)| is_same(&before.columns()[old], &after.columns()[new])) {
            return Ok(Keyed { keying, ..self.clone() });
        }
        Keyed::new(after, keying)
    }
}

fn is_same(a: &Column, b: &Column) -> bool {
    let is_all_true = |equal: Column| equal.values::<i8>().is_some_and(|equal| !equal.contains(&0));
    (a.column_type(), a.len()) == (b.column_type(), b.len())
        && Comparison::Eq.columns(a, b).is_ok_and(is_all_true)
}
