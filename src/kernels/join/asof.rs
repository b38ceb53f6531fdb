//! The as-of join: each left row meets the last right row of its key that is not later.

use std::ops::Range;

use rayon::prelude::*;

use crate::column::{NO_ROW, PARALLEL_ROWS};
use crate::kernels::groups::Members;

/// The keys and times of one table's rows.
#[derive(Debug, Clone, Copy)]
pub struct Timeline<'a> {
    pub keys: &'a [u32],
    pub times: &'a [i64],
}

impl Timeline<'_> {
    fn slice(&self, rows: Range<usize>) -> Self {
        Timeline { keys: &self.keys[rows.clone()], times: &self.times[rows] }
    }
}

pub fn is_ascending(times: &[i64]) -> bool {
    // Without an early exit the comparison vectorises.
    let ascends = |times: &[i64]| times.windows(2).fold(true, |sorted, pair| sorted & (pair[0] <= pair[1]));
    if times.len() < PARALLEL_ROWS {
        return ascends(times);
    }
    let starts = (0..times.len()).into_par_iter().step_by(PARALLEL_ROWS / 4);
    starts.all(|start| ascends(&times[start..times.len().min(start + PARALLEL_ROWS / 4 + 1)]))
}

/// For each left row, its right row or `NO_ROW`. Keys are below `key_count`, or `NO_ROW` on the left. Any order will do.
pub fn matches(left: Timeline, right: Timeline, key_count: usize) -> Vec<u32> {
    if is_ascending(left.times) && is_ascending(right.times) {
        return sweep(left, right, key_count).matches;
    }
    let ordered = Ordered::new(right, key_count);
    let search = |(&key, &time): (&u32, &i64)| {
        let rows = ordered.between(key, i64::MIN, time);
        if rows.is_empty() { NO_ROW } else { ordered.members.rows[rows.end - 1] }
    };
    left.keys.par_iter().zip(left.times).with_min_len(PARALLEL_ROWS / 4).map(search).collect()
}

/// Rows sorted by key and then by time, for searching.
pub struct Ordered {
    pub members: Members,
    /// The time of each of `members.rows`.
    pub times: Vec<i64>,
}

impl Ordered {
    pub fn new(rows: Timeline, key_count: usize) -> Ordered {
        let mut members = Members::new(rows.keys, key_count);
        let mut times = crate::column::gather(rows.times, &members.rows, 0);
        if !members.ranges().all(|range| times[range].is_sorted()) {
            members.sort_by(rows.times);
            times = crate::column::gather(rows.times, &members.rows, 0);
        }
        Ordered { members, times }
    }

    /// The positions of a key's rows with times from `first` to `last`, inclusive.
    #[inline]
    pub fn between(&self, key: u32, first: i64, last: i64) -> Range<usize> {
        let range = self.members.range(key);
        let times = &self.times[range.clone()];
        let start = if first == i64::MIN { 0 } else { times.partition_point(|&time| time < first) };
        range.start + start..range.start + times.partition_point(|&time| time <= last).max(start)
    }
}

pub struct Sweep {
    /// For each left row, its right row or `NO_ROW`.
    pub matches: Vec<u32>,
    /// For each key, its last right row or `NO_ROW`.
    pub last: Vec<u32>,
}

/// Joins two sides that are each in time order over all keys, so that a right row costs one store into a small table.
pub fn sweep(left: Timeline, right: Timeline, key_count: usize) -> Sweep {
    let mut matches = vec![NO_ROW; left.times.len()];
    let rows = left.times.len() + right.times.len();
    let parts =
        if rows < PARALLEL_ROWS.max(4 * key_count) || matches.is_empty() { 1 } else { rayon::current_num_threads() };
    if parts == 1 {
        let last = sweep_part(left, right, 0, key_count, &mut matches);
        return Sweep { matches, last };
    }
    // Each part starts with no rows known. What it leaves unmatched then meets the last rows of the parts before it.
    let size = matches.len().div_ceil(parts);
    let right_start = |left_row: usize| match left.times.get(left_row) {
        _ if left_row == 0 => 0,
        Some(&first) => right.times.partition_point(|&time| time <= first),
        None => right.times.len(),
    };
    let sweep_one = |(part, matches): (usize, &mut [u32])| {
        let (start, end) = (part * size, part * size + matches.len());
        let first_right = right_start(start);
        sweep_part(left.slice(start..end), right.slice(first_right..right_start(end)), first_right, key_count, matches)
    };
    let lasts: Vec<Vec<u32>> = matches.par_chunks_mut(size).enumerate().map(sweep_one).collect();
    let mut lasts = lasts.into_iter();
    let mut last = lasts.next().unwrap_or_default();
    for ((matches, keys), later) in matches.chunks_mut(size).zip(left.keys.chunks(size)).skip(1).zip(lasts) {
        for (found, &key) in matches.iter_mut().zip(keys).filter(|(found, _)| **found == NO_ROW) {
            *found = last.get(key as usize).copied().unwrap_or(NO_ROW);
        }
        last.iter_mut().zip(later).filter(|(_, row)| *row != NO_ROW).for_each(|(known, row)| *known = row);
    }
    Sweep { matches, last }
}

fn sweep_part(left: Timeline, right: Timeline, first_row: usize, key_count: usize, matches: &mut [u32]) -> Vec<u32> {
    const STEP: usize = 8;
    // The extra entry takes the stores of rows that are not due yet, so that a step has no branch on the data.
    let mut last = vec![NO_ROW; key_count + 1];
    let mut next = 0;
    for ((found, &key), &time) in matches.iter_mut().zip(left.keys).zip(left.times) {
        let mut due = STEP;
        while due == STEP
            && let (Some(times), Some(keys)) = (right.times.get(next..next + STEP), right.keys.get(next..next + STEP))
        {
            due = 0;
            for step in 0..STEP {
                let is_due = times[step] <= time;
                let entry = std::hint::select_unpredictable(is_due, keys[step] as usize, key_count);
                last[entry] = (first_row + next + step) as u32;
                due += usize::from(is_due);
            }
            next += due;
        }
        while due == STEP && right.times.get(next).is_some_and(|&right_time| right_time <= time) {
            last[right.keys[next] as usize] = (first_row + next) as u32;
            next += 1;
        }
        *found = last[..key_count].get(key as usize).copied().unwrap_or(NO_ROW);
    }
    (next..right.keys.len()).for_each(|row| last[right.keys[row] as usize] = (first_row + row) as u32);
    last.pop();
    last
}
