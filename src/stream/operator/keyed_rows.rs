//! Held rows by key and time, and state by key, both of which can go back to how they were when a
//! step began.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Chain, KeyId, RowId, Timeline, Transactional, unnamed};
use crate::column::{Buf, Column, Frame, Scalar};
use crate::error::{Result, error};

/// An engine's held rows, searchable by key and time. A step's changes can be undone.
pub struct KeyedRows {
    held: Timeline,
    chains: Vec<Chain>,
    /// For each key, where its last search ended.
    cursors: Vec<RowId>,
    /// Rows that are in no chain, and go at the next collection.
    gone: Vec<bool>,
    collect_at: usize,
    /// The number of rows when the step began, and the rows that it has removed.
    committed: usize,
    removed: Vec<RowId>,
}

impl KeyedRows {
    pub fn new(schema: Frame) -> KeyedRows {
        let held = Timeline::new(schema);
        KeyedRows {
            held,
            chains: Vec::new(),
            cursors: Vec::new(),
            gone: Vec::new(),
            collect_at: 0,
            committed: 0,
            removed: Vec::new(),
        }
    }

    pub fn rows(&self) -> &Frame {
        &self.held.rows
    }

    #[inline]
    pub fn key(&self, row: RowId) -> KeyId {
        self.held.keys[row.index()]
    }

    /// The null time for `RowId::NONE`.
    #[inline]
    pub fn time(&self, row: RowId) -> i64 {
        self.held.times.get(row.index()).copied().unwrap_or(i64::MIN)
    }

    pub fn live(&self) -> impl Iterator<Item = RowId> {
        RowId::range(0..self.gone.len()).filter(|&row| !self.gone[row.index()])
    }

    pub fn byte_size(&self) -> usize {
        self.held.byte_size()
    }

    /// Stores rows and gives their numbers. Searches see a row only once it is
    /// [`admit`](Self::admit)ted.
    pub fn store(
        &mut self,
        rows: Frame,
        keys: Vec<KeyId>,
        times: Buf<i64>,
    ) -> Result<impl Iterator<Item = RowId> + Clone + use<>> {
        self.make_room(keys.iter().copied().max().map_or(0, |key| key.index() + 1));
        let first = self.held.len();
        self.held.append(rows, keys, times)?;
        self.held.make_links();
        self.gone.resize(self.held.len(), true);
        Ok(RowId::range(first..self.held.len()))
    }

    fn make_room(&mut self, keys: usize) {
        self.chains.resize(self.chains.len().max(keys), Chain::default());
        self.cursors.resize(self.chains.len(), RowId::NONE);
    }

    #[inline]
    pub fn admit(&mut self, row: RowId) {
        self.gone[row.index()] = false;
        let chain = &mut self.chains[self.held.keys[row.index()].index()];
        self.held.link(chain, row);
    }

    /// Admits a row that is known to be no earlier than the rest of its key.
    #[inline]
    pub fn admit_latest(&mut self, row: RowId) {
        self.gone[row.index()] = false;
        let chain = &mut self.chains[self.held.keys[row.index()].index()];
        self.held.link_after(chain, chain.last, row);
    }

    pub fn remove(&mut self, row: RowId) {
        let key = self.key(row).index();
        self.held.unlink(&mut self.chains[key], row);
        self.gone[row.index()] = true;
        self.cursors[key] = RowId::NONE;
        self.removed.push(row);
    }

    /// A key's earliest row, or `RowId::NONE`.
    #[inline]
    pub fn first(&self, key: KeyId) -> RowId {
        self.chains.get(key.index()).map_or(RowId::NONE, |chain| chain.first)
    }

    /// A key's latest row, or `RowId::NONE`.
    #[inline]
    pub fn last(&self, key: KeyId) -> RowId {
        self.chains.get(key.index()).map_or(RowId::NONE, |chain| chain.last)
    }

    pub fn of(&self, key: KeyId) -> impl Iterator<Item = RowId> {
        self.held.walk(self.first(key))
    }

    /// A key's last row that is not after `time`, or `RowId::NONE`.
    #[inline]
    pub fn as_of(&mut self, key: KeyId, time: i64) -> RowId {
        let Some(&chain) = self.chains.get(key.index()) else { return RowId::NONE };
        let from =
            if self.time(chain.last) <= time { chain.last } else { self.cursors[key.index()] };
        self.cursors[key.index()] = self.held.seek(chain, from, time);
        self.cursors[key.index()]
    }

    /// The time of a key's first row after `time`.
    pub fn next_time(&mut self, key: KeyId, time: i64) -> Option<i64> {
        let row = match self.as_of(key, time) {
            RowId::NONE => self.first(key),
            before => self.held.next(before),
        };
        (row != RowId::NONE).then(|| self.time(row))
    }

    /// Adds to `found`, in time order, the last `most` of a key's rows with times from `first` to
    /// `last`.
    #[inline]
    pub fn between(
        &mut self,
        key: KeyId,
        (first, last): (i64, i64),
        most: usize,
        found: &mut Vec<RowId>,
    ) -> std::ops::Range<usize> {
        let (start, mut row) = (found.len(), self.as_of(key, last));
        while row != RowId::NONE && self.held.time(row) >= first && found.len() - start < most {
            found.push(row);
            row = self.held.previous(row);
        }
        found[start..].reverse();
        start..found.len()
    }

    /// Whether enough rows have come since the last collection to pay for another.
    pub fn is_crowded(&self) -> bool {
        self.held.len() > self.collect_at
    }

    /// Frees the rows that fail the test, and numbers the rest afresh. Call it between steps.
    pub fn retain(&mut self, mut keep: impl FnMut(&KeyedRows, RowId) -> bool) {
        let kept: Vec<RowId> = self.live().filter(|&row| keep(self, row)).collect();
        self.held = self.held.take(&kept);
        self.rechain();
    }

    /// Keeps only each key's latest row, once that is worth doing.
    pub fn keep_latest(&mut self) {
        if self.is_crowded() {
            self.retain(|rows, row| rows.last(rows.key(row)) == row);
        }
    }

    /// Gives the rows of old key `i` the key `ids[i]`, and drops them if there is none.
    pub fn renumber(&mut self, ids: &[Option<KeyId>]) {
        self.retain(|rows, row| ids[rows.key(row).index()].is_some());
        self.held.keys = self.held.keys.iter().filter_map(|key| ids[key.index()]).collect();
        self.chains = Vec::new();
        self.cursors = Vec::new();
        self.rechain();
    }

    fn rechain(&mut self) {
        self.make_room(self.held.keys.iter().copied().max().map_or(0, |key| key.index() + 1));
        self.held.link_all(&mut self.chains, KeyId::index);
        self.cursors.fill(RowId::NONE);
        self.gone = vec![false; self.held.len()];
        self.committed = self.held.len();
        self.collect_at = 2 * self.held.len().max(self.chains.len()) + 1024;
    }

    pub fn save(&self) -> Result<Frame> {
        self.held.take(&self.live().collect::<Vec<_>>()).save()
    }

    pub fn restore(&mut self, saved: Frame) -> Result<()> {
        self.held.restore(saved)?;
        self.rechain();
        Ok(())
    }
}

/// A small state for each key.
#[derive(Default)]
pub struct PerKey<T> {
    states: Vec<T>,
    /// The keys that this step has changed, in order, with their states before it.
    undo: Vec<(KeyId, T)>,
    changed: Vec<bool>,
}

impl Transactional for KeyedRows {
    fn commit(&mut self) {
        self.removed.clear();
        self.committed = self.held.len();
    }

    fn rollback(&mut self) {
        for row in &self.removed {
            self.gone[row.index()] = false;
        }
        self.gone.truncate(self.committed);
        self.retain(|_, _| true);
        self.commit();
    }
}

impl<T> Transactional for PerKey<T> {
    fn commit(&mut self) {
        for (key, _) in self.undo.drain(..) {
            self.changed[key.index()] = false;
        }
    }

    fn rollback(&mut self) {
        for (key, before) in self.undo.drain(..) {
            self.changed[key.index()] = false;
            self.states[key.index()] = before;
        }
    }
}

impl<T: Copy + Default + Serialize + DeserializeOwned> PerKey<T> {
    #[inline]
    pub fn get(&self, key: KeyId) -> T {
        self.states.get(key.index()).copied().unwrap_or_default()
    }

    #[inline(always)]
    pub fn get_mut(&mut self, key: KeyId) -> &mut T {
        if self.changed.get(key.index()) != Some(&true) {
            self.remember(key);
        }
        &mut self.states[key.index()]
    }

    #[cold]
    fn remember(&mut self, key: KeyId) {
        self.states.resize(self.states.len().max(key.index() + 1), T::default());
        self.changed.resize(self.states.len(), false);
        self.changed[key.index()] = true;
        self.undo.push((key, self.states[key.index()]));
    }

    pub fn iter(&self) -> impl Iterator<Item = (KeyId, T)> {
        KeyId::range(0..self.states.len()).zip(self.states.iter().copied())
    }

    pub fn changed_keys(&self) -> Vec<KeyId> {
        self.undo.iter().map(|change| change.0).collect()
    }

    /// Only the given keys, numbered by their place there.
    pub fn retaining(&self, keys: &[KeyId]) -> PerKey<T> {
        PerKey {
            states: keys.iter().map(|&key| self.get(key)).collect(),
            undo: Vec::new(),
            changed: Vec::new(),
        }
    }

    pub fn save(&self) -> Result<Frame> {
        pack(&self.states)
    }

    pub fn restore(&mut self, saved: &Frame) -> Result<()> {
        self.states = unpack(saved)?;
        Ok(())
    }
}

/// Any plain state as a part of a snapshot.
pub fn pack(state: &impl Serialize) -> Result<Frame> {
    let bytes = postcard::to_allocvec(state).map_err(|cause| error!("{cause}"))?;
    unnamed(vec![Column::repeat(&Scalar::Blob(bytes.into()), 1)?])
}

pub fn unpack<T: DeserializeOwned>(saved: &Frame) -> Result<T> {
    let bytes = saved.columns().first().map(|column| column.get(0)).unwrap_or_default();
    postcard::from_bytes(bytes.as_bytes().unwrap_or_default())
        .map_err(|cause| error!("its state cannot be read: {cause}"))
}

/// Keys in order of when they next need attention. An entry may be out of date, so check the key's
/// state.
#[derive(Default)]
pub struct Due(BinaryHeap<Reverse<(i64, KeyId)>>);

impl Due {
    pub fn add(&mut self, at: i64, key: KeyId) {
        self.0.push(Reverse((at, key)));
    }

    pub fn first(&self) -> Option<i64> {
        self.0.peek().map(|entry| entry.0.0)
    }

    /// Takes the earliest entry if it is at or before `limit`.
    #[inline]
    pub fn take(&mut self, limit: i64) -> Option<(i64, KeyId)> {
        self.first().filter(|&at| at <= limit).and_then(|_| self.0.pop()).map(|entry| entry.0)
    }
}

impl FromIterator<(i64, KeyId)> for Due {
    fn from_iter<I: IntoIterator<Item = (i64, KeyId)>>(entries: I) -> Due {
        Due(entries.into_iter().map(Reverse).collect())
    }
}
