//! A small batch in the as-of join engine: one pass over its rows, and one state for each key.
//!
//! A right row that releases a left row is the first of its key to be later. So the left row's
//! partner is the right row before, and needs no search.

use std::ops::Range;

use super::release::Pair;
use super::{AsofJoin, Late, Mode};
use crate::column::{NULL_I64, prefetch};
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

const BLOCK: usize = 64;
/// How many rows ahead a key's state is asked for. With many keys it is seldom in the cache.
const AHEAD: usize = 16;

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
    #[inline]
    pub(super) fn take_left(&mut self, first: usize, late: &mut Late) {
        let (end, mut is_any_due) =
            (self.sides[LEFT].len(), self.mode != Mode::ByKey { delay: None });
        self.sides[LEFT].rows.prefetch_newest(0..end - first);
        for row in first..end {
            let left = &self.sides[LEFT].index;
            if let Some(ahead) = left.keys.get(row + AHEAD) {
                prefetch(&self.keys, ahead.index());
                prefetch(&self.latest_left, ahead.index());
            }
            let (key, time) = (left.keys[row], left.times[row]);
            let latest = self.latest_left.get_mut(key.index());
            if time < *latest {
                late.note(key, time, *latest);
            }
            *latest = time.max(*latest);
            is_any_due |= time < self.keys[key.index()].latest;
            self.chain(RowId::new(row));
        }
        if is_any_due {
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

    /// Notes the right rows from `first` on, and releases the left rows that they pass.
    #[inline]
    pub(super) fn take_right(&mut self, first: usize, late: &mut Late) {
        // Where no row waits in its own key's chain, the pass must leave the first key's alone.
        let first_waiting = self.keys[0].first_waiting;
        if !self.is_by_key() {
            self.keys[0].first_waiting = i64::MAX;
        }
        let [left, right] = &mut self.sides;
        // Fetching the values a few at a time hides the wait for them behind the pass.
        let mut rows = first..first;
        while rows.end < right.len() {
            rows = rows.end..right.len().min(rows.end + BLOCK);
            right.rows.prefetch_newest(rows.start - first..rows.end - first);
            let (pairs, block) = (&mut self.released.pairs, (first as u32, rows.clone()));
            pass(&mut self.keys, [&mut left.index, &mut right.index], block, pairs, late);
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

/// Makes each of some right rows its key's latest, and pairs the left rows that it passes with the
/// one before it. Their batch begins at `start`.
#[inline(always)]
fn pass(
    states: &mut [KeyState],
    [left, right]: [&mut Timeline; 2],
    (start, rows): (u32, Range<usize>),
    pairs: &mut Vec<Pair>,
    late: &mut Late,
) {
    let (keys, times) = (&right.keys[rows.start..], &right.times[rows.clone()]);
    for (index, (&key, &time)) in keys.iter().zip(times).enumerate() {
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
        while state.first_waiting < time {
            let rank = state.met_at - start - 1;
            pairs.push(Pair { left: state.waiting.first, right: state.last, rank });
            state.first_waiting = left.unlink_first(&mut state.waiting);
        }
        (state.latest, state.last) = (time, RowId::from(row));
    }
}
