//! Held rows by key and time, and state by key, both of which can go back to how they were when a
//! step began.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Chain, Timeline, Transactional, unnamed};
use crate::column::{Buf, Column, Frame, NO_ROW, Scalar};
use crate::error::{Result, error};

pub struct KeyedRows {
    held: Timeline,
    chains: Vec<Chain>,
    /// For each key, where its last search ended.
    cursors: Vec<u32>,
    /// Rows that are in no chain, and go at the next collection.
    gone: Vec<bool>,
    collect_at: usize,
    /// The number of rows when the step began, and the rows that it has removed.
    committed: usize,
    removed: Vec<u32>,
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
    pub fn key(&self, row: u32) -> u32 {
        self.held.keys[row as usize]
    }

    /// The null time for `NO_ROW`.
    #[inline]
    pub fn time(&self, row: u32) -> i64 {
        self.held.times.get(row as usize).copied().unwrap_or(i64::MIN)
    }

    pub fn live(&self) -> impl Iterator<Item = u32> {
        (0..self.gone.len() as u32).filter(|&row| !self.gone[row as usize])
    }

    pub fn byte_size(&self) -> usize {
        self.held.byte_size()
    }

    /// Stores rows and gives their numbers. Searches see a row only once it is
    /// [`admit`](Self::admit)ted.
    pub fn store(
        &mut self,
        rows: Frame,
        keys: Vec<u32>,
        times: Buf<i64>,
    ) -> Result<std::ops::Range<u32>> {
        self.make_room(keys.iter().copied().max().map_or(0, |key| key as usize + 1));
        let first = self.held.len() as u32;
        self.held.append(rows, keys, times)?;
        self.held.make_links();
        self.gone.resize(self.held.len(), true);
        Ok(first..self.held.len() as u32)
    }

    fn make_room(&mut self, keys: usize) {
        self.chains.resize(self.chains.len().max(keys), Chain::default());
        self.cursors.resize(self.chains.len(), NO_ROW);
    }

    #[inline]
    pub fn admit(&mut self, row: u32) {
        self.gone[row as usize] = false;
        let chain = &mut self.chains[self.held.keys[row as usize] as usize];
        self.held.link(chain, row);
    }

    /// Admits a row that is known to be no earlier than the rest of its key.
    #[inline]
    pub fn admit_latest(&mut self, row: u32) {
        self.gone[row as usize] = false;
        let chain = &mut self.chains[self.held.keys[row as usize] as usize];
        self.held.link_after(chain, chain.last, row);
    }

    pub fn remove(&mut self, row: u32) {
        let key = self.key(row) as usize;
        self.held.unlink(&mut self.chains[key], row);
        (self.gone[row as usize], self.cursors[key]) = (true, NO_ROW);
        self.removed.push(row);
    }

    /// A key's earliest row, or `NO_ROW`.
    #[inline]
    pub fn first(&self, key: u32) -> u32 {
        self.chains.get(key as usize).map_or(NO_ROW, |chain| chain.first)
    }

    /// A key's latest row, or `NO_ROW`.
    #[inline]
    pub fn last(&self, key: u32) -> u32 {
        self.chains.get(key as usize).map_or(NO_ROW, |chain| chain.last)
    }

    pub fn of(&self, key: u32) -> impl Iterator<Item = u32> {
        self.held.walk(self.first(key))
    }

    /// A key's last row that is not after `time`, or `NO_ROW`.
    #[inline]
    pub fn as_of(&mut self, key: u32, time: i64) -> u32 {
        let Some(&chain) = self.chains.get(key as usize) else { return NO_ROW };
        let from =
            if self.time(chain.last) <= time { chain.last } else { self.cursors[key as usize] };
        self.cursors[key as usize] = self.held.seek(chain, from, time);
        self.cursors[key as usize]
    }

    /// The time of a key's first row after `time`.
    pub fn next_time(&mut self, key: u32, time: i64) -> Option<i64> {
        let row = match self.as_of(key, time) {
            NO_ROW => self.first(key),
            before => self.held.next(before),
        };
        (row != NO_ROW).then(|| self.time(row))
    }

    /// Adds to `found`, in time order, the last `most` of a key's rows with times from `first` to
    /// `last`.
    #[inline]
    pub fn between(
        &mut self,
        key: u32,
        (first, last): (i64, i64),
        most: usize,
        found: &mut Vec<u32>,
    ) -> std::ops::Range<usize> {
        let (start, mut row) = (found.len(), self.as_of(key, last));
        while row != NO_ROW && self.held.time(row) >= first && found.len() - start < most {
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
    pub fn retain(&mut self, mut keep: impl FnMut(&KeyedRows, u32) -> bool) {
        let kept: Vec<u32> = self.live().filter(|&row| keep(self, row)).collect();
        self.held = self.held.take(&kept);
        self.rechain();
    }

    /// Keeps only each key's latest row, once that is worth doing.
    pub fn keep_latest(&mut self) {
        if self.is_crowded() {
            self.retain(|rows, row| rows.last(rows.key(row)) == row);
        }
    }

    /// Gives the rows of old key `i` the key `ids[i]`, and drops them if that is `NO_ROW`.
    pub fn renumber(&mut self, ids: &[u32]) {
        self.retain(|rows, row| ids[rows.key(row) as usize] != NO_ROW);
        self.held.keys = self.held.keys.iter().map(|&key| ids[key as usize]).collect();
        (self.chains, self.cursors) = Default::default();
        self.rechain();
    }

    fn rechain(&mut self) {
        self.make_room(self.held.keys.iter().copied().max().map_or(0, |key| key as usize + 1));
        self.held.link_all(&mut self.chains, |key| key as usize);
        self.cursors.fill(NO_ROW);
        (self.gone, self.committed) = (vec![false; self.held.len()], self.held.len());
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
    undo: Vec<(u32, T)>,
    changed: Vec<bool>,
}

impl Transactional for KeyedRows {
    fn commit(&mut self) {
        self.removed.clear();
        self.committed = self.held.len();
    }

    fn rollback(&mut self) {
        self.removed.iter().for_each(|&row| self.gone[row as usize] = false);
        self.gone.truncate(self.committed);
        self.retain(|_, _| true);
        self.commit();
    }
}

impl<T> Transactional for PerKey<T> {
    fn commit(&mut self) {
        for (key, _) in self.undo.drain(..) {
            self.changed[key as usize] = false;
        }
    }

    fn rollback(&mut self) {
        for (key, before) in self.undo.drain(..) {
            self.changed[key as usize] = false;
            self.states[key as usize] = before;
        }
    }
}

impl<T: Copy + Default + Serialize + DeserializeOwned> PerKey<T> {
    #[inline]
    pub fn get(&self, key: u32) -> T {
        self.states.get(key as usize).copied().unwrap_or_default()
    }

    #[inline(always)]
    pub fn get_mut(&mut self, key: u32) -> &mut T {
        if self.changed.get(key as usize) != Some(&true) {
            self.remember(key);
        }
        &mut self.states[key as usize]
    }

    #[cold]
    fn remember(&mut self, key: u32) {
        self.states.resize(self.states.len().max(key as usize + 1), T::default());
        self.changed.resize(self.states.len(), false);
        self.changed[key as usize] = true;
        self.undo.push((key, self.states[key as usize]));
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, T)> {
        (0..).zip(self.states.iter().copied())
    }

    pub fn changed_keys(&self) -> Vec<u32> {
        self.undo.iter().map(|change| change.0).collect()
    }

    /// Only the given keys, numbered by their place there.
    pub fn retaining(&self, keys: &[u32]) -> PerKey<T> {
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
        unpack(saved).map(|states| self.states = states)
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
pub struct Due(BinaryHeap<Reverse<(i64, u32)>>);

impl Due {
    pub fn add(&mut self, at: i64, key: u32) {
        self.0.push(Reverse((at, key)));
    }

    pub fn first(&self) -> Option<i64> {
        self.0.peek().map(|entry| entry.0.0)
    }

    /// Takes the earliest entry if it is at or before `limit`.
    #[inline]
    pub fn take(&mut self, limit: i64) -> Option<(i64, u32)> {
        self.first().filter(|&at| at <= limit).and_then(|_| self.0.pop()).map(|entry| entry.0)
    }
}

impl FromIterator<(i64, u32)> for Due {
    fn from_iter<I: IntoIterator<Item = (i64, u32)>>(entries: I) -> Due {
        Due(entries.into_iter().map(Reverse).collect())
    }
}
