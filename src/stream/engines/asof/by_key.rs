//! A small batch in the as-of join engine: one pass over its rows, and one state for each key.
//!
//! A right row that releases a left row is the first of its key to be later. So the left row's
//! partner is the right row before, and needs no search.

use std::ops::Range;

use super::release::Pair;
use super::{AsofJoin, Late, Mode};
use crate::column::{NULL_I64, prefetch};
use crate::kernels::marks::Marks;
use crate::stream::operator::{Chain, KeyId, LEFT, RIGHT, RowId, Timeline};

/// All that a right row needs of its key, in half a cache line. It follows from the held rows.
#[derive(Clone, Copy)]
#[repr(align(32))]
pub struct KeyState {
    /// The greatest right time so far, and the last row that has it.
    pub latest: i64,
    last: RowId,
    /// One more than the key's first right row in the last batch that had any.
    met_at: u32,
    /// The time of the first waiting left row.
    first_waiting: i64,
    /// Where rows come out in order of arrival, those of all keys wait in the first key's chain.
    waiting: Chain,
}

impl KeyState {
    pub const NEW: KeyState = KeyState {
        latest: NULL_I64,
        last: RowId::NONE,
        met_at: 0,
        first_waiting: i64::MAX,
        waiting: Chain { first: RowId::NONE, last: RowId::NONE },
    };
}

/// How many rows ahead a key's state is asked for. With many keys it is seldom in the cache.
const AHEAD: usize = 32;

impl AsofJoin {
    #[inline]
    pub(super) fn chain_of(&self, key: KeyId) -> usize {
        if self.is_by_key() { key.index() } else { 0 }
    }

    /// Works out each key's right rows afresh.
    pub(super) fn index_right(&mut self) {
        for state in &mut self.keys {
            (state.latest, state.last, state.met_at) = (NULL_I64, RowId::NONE, 0);
        }
        let right = &self.sides[RIGHT].index;
        for ((&key, &time), row) in right.keys.iter().zip(right.times.iter()).zip(0..) {
            let state = &mut self.keys[key.index()];
            if time >= state.latest {
                (state.latest, state.last) = (time, RowId::from(row));
            }
        }
    }

    /// Chains the held left rows afresh. All of them must be waiting.
    pub(super) fn chain_left(&mut self) {
        for state in &mut self.keys {
            (state.first_waiting, state.waiting) = (i64::MAX, Chain::default());
        }
        let left = &self.sides[LEFT];
        let mut rows: Vec<RowId> = RowId::range(0..left.len()).collect();
        if !(left.is_ordered || left.keys_are_ordered && self.is_by_key()) {
            rows.sort_by_key(|&row| left.index.time(row));
        }
        self.sides[LEFT].index.make_links();
        for row in rows {
            self.chain(row);
        }
    }

    #[inline(always)]
    fn chain(&mut self, row: RowId) {
        let chain = self.chain_of(self.sides[LEFT].index.keys[row.index()]);
        let (state, left) = (&mut self.keys[chain], &mut self.sides[LEFT].index);
        left.link(&mut state.waiting, row);
        state.first_waiting = state.first_waiting.min(left.time(row));
    }

    pub(super) fn unchain(&mut self, row: RowId) {
        let chain = self.chain_of(self.sides[LEFT].index.keys[row.index()]);
        let (state, left) = (&mut self.keys[chain], &mut self.sides[LEFT].index);
        left.unlink(&mut state.waiting, row);
        state.first_waiting =
            left.times.get(state.waiting.first.index()).map_or(i64::MAX, |&time| time);
    }

    /// Chains the left rows from `first` on, and releases those that are due.
    #[inline(never)]
    pub(super) fn take_left(&mut self, first: usize, late: &mut Late) {
        let (is_by_key, left) = (self.is_by_key(), &mut self.sides[LEFT]);
        left.rows.prefetch_newest(0..left.len() - first);
        let latest = self.latest_left.change_some(KeyId::numbers(&left.index.keys[first..]));
        let is_any_due = wait(&mut self.keys, latest, &mut left.index, first, is_by_key, late);
        if is_any_due || self.mode != (Mode::ByKey { delay: None }) {
            self.release_due(LEFT, first);
        }
    }

    /// Releases the due rows of each key that has a row from `first` on.
    fn release_due(&mut self, side: usize, first: usize) {
        for row in first..self.sides[side].len() {
            let key = self.sides[side].index.keys[row];
            let (watermark, chain) = (self.watermark(key), self.chain_of(key));
            while self.keys[chain].first_waiting < watermark {
                let due = self.keys[chain].waiting.first;
                self.unchain(due);
                self.released.left.push(due);
            }
        }
        if !self.is_by_key() {
            self.released.left.sort_unstable();
        }
        self.find_partners();
    }

    pub(super) fn find_partners(&mut self) {
        if !self.released.left.is_empty() {
            let released = &mut self.released;
            self.matcher.find(
                &mut self.sides,
                self.keys.len(),
                self.rule,
                &released.left,
                &mut released.right,
            );
        }
    }

    /// Notes the last right row if it is in its key's order and releases nothing, as most do.
    #[inline]
    pub(super) fn take_quietly(&mut self, key: KeyId, time: i64) -> bool {
        let (is_by_key, state) = (self.is_by_key(), &mut self.keys[key.index()]);
        let is_quiet = is_by_key && (state.latest..=state.first_waiting).contains(&time);
        if is_quiet {
            (state.latest, state.last) = (time, RowId::new(self.sides[RIGHT].len() - 1));
        }
        is_quiet
    }

    /// Notes the right rows from `first` on, and releases the left rows that they pass.
    #[inline(never)]
    pub(super) fn take_right(&mut self, first: usize, late: &mut Late) {
        // Where no row waits in its own key's chain, the pass must leave the first key's alone.
        let first_waiting = self.keys[0].first_waiting;
        if !self.is_by_key() {
            self.keys[0].first_waiting = i64::MAX;
        }
        let [left, right] = &mut self.sides;
        // Fetching the values a few at a time hides the wait for them behind the pass.
        let (mut rows, mut before) = (first..first, [RowId::NONE; Marks::ROWS]);
        while rows.end < right.len() {
            rows = rows.end..right.len().min(rows.end + Marks::ROWS);
            right.rows.prefetch_newest(rows.start - first..rows.end - first);
            let passing =
                pass(&mut self.keys, &right.index, first, rows.clone(), &mut before, late);
            let passing = passing.into_iter().map(|index| (rows.start + index, before[index]));
            let (left, pairs) = (&mut left.index, &mut self.released.pairs);
            release(&mut self.keys, left, &right.index, first, passing, pairs);
        }
        if !self.is_by_key() {
            self.keys[0].first_waiting = first_waiting;
            return self.release_due(RIGHT, self.sides[RIGHT].len() - 1);
        }
        if self.released.pairs.is_empty() {
            return;
        }
        self.released.put_pairs_in_order(self.sides[RIGHT].len() - first);
        // A late row of the batch may be a better partner than the one that was noted.
        if late.rows > 0 || !self.rule.takes_current_row() {
            self.find_partners();
        }
    }
}

/// Chains the left rows from `first` on, and tells whether any is before its key's latest right
/// row.
#[inline(never)]
fn wait(
    states: &mut [KeyState],
    latest: &mut [i64],
    left: &mut Timeline,
    first: usize,
    is_by_key: bool,
    late: &mut Late,
) -> bool {
    let mut is_any_due = false;
    for row in RowId::range(first..left.len()) {
        if let Some(ahead) = left.keys.get(row.index() + AHEAD) {
            prefetch(states, ahead.index());
        }
        let (key, time) = (left.keys[row.index()], left.time(row));
        let before = latest[key.index()];
        latest[key.index()] = time.max(before);
        is_any_due |= time < states[key.index()].latest;
        let state = &mut states[if is_by_key { key.index() } else { 0 }];
        state.first_waiting = state.first_waiting.min(time);
        if time < before {
            late.note(key, time, before);
        }
        if is_by_key && time >= before {
            let last = state.waiting.last;
            left.link_after(&mut state.waiting, last, row);
        } else {
            left.link(&mut state.waiting, row);
        }
    }
    is_any_due
}

/// Makes each of some right rows its key's latest. Their batch begins at `start`. Notes the
/// row `before` each, and gives those that are later than a waiting row.
#[inline(never)]
fn pass(
    states: &mut [KeyState],
    right: &Timeline,
    start: usize,
    rows: Range<usize>,
    before: &mut [RowId; Marks::ROWS],
    late: &mut Late,
) -> Marks {
    let (keys, times) = (&right.keys[rows.start..], &right.times[rows.clone()]);
    let (start, mut passing) = (start as u32, Marks::default());
    for (index, ((&key, &time), before)) in keys.iter().zip(times).zip(before).enumerate() {
        if let Some(ahead) = keys.get(index + AHEAD) {
            prefetch(states, ahead.index());
        }
        let row = (rows.start + index) as u32;
        let state = &mut states[key.index()];
        state.met_at = std::hint::select_unpredictable(state.met_at > start, state.met_at, row + 1);
        if time < state.latest {
            late.note(key, time, state.latest);
            continue;
        }
        *before = state.last;
        passing.mark_if(index, state.first_waiting < time);
        (state.latest, state.last) = (time, RowId::from(row));
    }
    passing
}

/// Pairs the left rows that each of `passing` is later than with the row before it.
#[inline(never)]
fn release(
    states: &mut [KeyState],
    left: &mut Timeline,
    right: &Timeline,
    start: usize,
    passing: impl Iterator<Item = (usize, RowId)> + Clone,
    pairs: &mut Vec<Pair>,
) {
    for (row, _) in passing.clone() {
        left.prefetch(states[right.keys[row].index()].waiting.first);
    }
    for (row, before) in passing {
        let (state, time) = (&mut states[right.keys[row].index()], right.times[row]);
        let rank = state.met_at - start as u32 - 1;
        while state.first_waiting < time {
            pairs.push(Pair { left: state.waiting.first, right: before, rank });
            state.first_waiting = left.unlink_first(&mut state.waiting);
        }
    }
}
