//! The as-of join: each left row meets the last right row of its key that is not later.

use std::ops::Range;
use std::sync::OnceLock;

use ahash::AHashMap;
use parking_lot::Mutex;
use rayon::prelude::*;

use super::rule::{Rule, distance};
use crate::column::{NO_ROW, PARALLEL_ROWS, gather, prefetch, vectorised};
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

vectorised! {
    /// Without an early exit the comparison vectorises.
    fn ascends(times: &[i64]) -> bool {
        let mut falls = 0;
        for (earlier, later) in times.iter().zip(times.get(1..).unwrap_or_default()) {
            falls |= i64::from(earlier > later);
        }
        falls == 0
    }
}

pub fn is_ascending(times: &[i64]) -> bool {
    if times.len() < PARALLEL_ROWS {
        return ascends(times);
    }
    let starts = (0..times.len()).into_par_iter().step_by(PARALLEL_ROWS / 4);
    starts.all(|start| ascends(&times[start..times.len().min(start + PARALLEL_ROWS / 4 + 1)]))
}

/// For each left row, its right row or `NO_ROW`. Keys are below `key_count`, or `NO_ROW` on the
/// left. Any order will do.
pub fn matches(left: Timeline, right: Timeline, key_count: usize, rule: Rule) -> Vec<u32> {
    Searches::default().matches(left, right, key_count, rule, |ours, theirs| {
        distance(left.times[ours], right.times[theirs])
    })
}

/// What the searches of one right side keep for those that follow.
#[derive(Default)]
pub struct Searches {
    is_ascending: OnceLock<bool>,
    ordered: OnceLock<Ordered>,
    /// Sweeps that later left rows can go on with, and how many have been started.
    sweeps: Mutex<(Vec<Sweep>, usize)>,
}

impl Searches {
    /// The matches of two sides that are each in time order. `None` once so many sweeps have had to
    /// start from the beginning that ordering the right side costs less.
    fn swept(&self, left: Timeline, right: Timeline, key_count: usize) -> Option<Vec<u32>> {
        let is_behind = |sweep: &Sweep| right.times[..sweep.passed].last() <= left.times.first();
        let resumed = {
            let (idle, started) = &mut *self.sweeps.lock();
            let resumed =
                idle.iter().rposition(is_behind).filter(|_| left.times.len() < PARALLEL_ROWS);
            *started += usize::from(resumed.is_none());
            if resumed.is_none() && *started > 2 + rayon::current_num_threads() {
                return None;
            }
            resumed.map(|position| idle.swap_remove(position))
        };
        if left.times.len() >= PARALLEL_ROWS {
            return Some(sweep(left, right, key_count));
        }
        let mut sweep = resumed.unwrap_or_default();
        sweep.advance(left, left.times.len(), right, key_count);
        let matches = std::mem::take(&mut sweep.matches);
        self.sweeps.lock().0.push(sweep);
        Some(matches)
    }

    /// As [`matches`], with the `distance` between a left row and a right row.
    pub fn matches<D: Copy + PartialOrd + Sync>(
        &self,
        left: Timeline,
        right: Timeline,
        key_count: usize,
        rule: Rule<D>,
        distance: impl Fn(usize, usize) -> Option<D> + Sync,
    ) -> Vec<u32> {
        if rule.takes_current_row()
            && is_ascending(left.times)
            && *self.is_ascending.get_or_init(|| is_ascending(right.times))
            && let Some(mut matches) = self.swept(left, right, key_count)
        {
            for (row, found) in matches.iter_mut().enumerate().filter(|_| rule.tolerance.is_some())
            {
                if *found != NO_ROW && !rule.tolerates(distance(row, *found as usize)) {
                    *found = NO_ROW;
                }
            }
            return matches;
        }
        let ordered = self.ordered.get_or_init(|| Ordered::new(right, key_count));
        if !is_shuffled(left) {
            return ordered.search(left, key_count, rule, distance);
        }
        // Each search would miss the cache many times, which sorting the left rows avoids.
        let known = |&key: &u32| if (key as usize) < key_count { key } else { NO_ROW };
        let keys: Vec<u32> = left.keys.iter().map(known).collect();
        let Ordered { members, times } = Ordered::new(Timeline { keys: &keys, ..left }, key_count);
        let sorted = Timeline { keys: &gather(&keys, &members.rows, NO_ROW), times: &times };
        let distance = |place: usize, other: usize| distance(members.rows[place] as usize, other);
        let mut matches = vec![NO_ROW; keys.len()];
        for (&row, found) in
            members.rows.iter().zip(ordered.search(sorted, key_count, rule, distance))
        {
            matches[row as usize] = found;
        }
        matches
    }
}

/// Whether a long table's times often fall within a key, going by some of its rows.
fn is_shuffled(rows: Timeline) -> bool {
    const SAMPLE: usize = 4096;
    if rows.keys.len() < PARALLEL_ROWS {
        return false;
    }
    let sample = rows.slice(rows.keys.len() / 2..rows.keys.len() / 2 + SAMPLE);
    let mut latest = AHashMap::new();
    let falls = |&(&key, &time): &(&u32, &i64)| latest.insert(key, time) > Some(time);
    sample.keys.iter().zip(sample.times).filter(falls).count() > SAMPLE / 32
}

/// How many of the ascending times are not after `time`, given a guess that is likely to be a
/// little too low.
#[inline]
pub fn count_up_to(times: &[i64], time: i64, guess: usize) -> usize {
    const NEAR: usize = 32;
    let near = times[guess..].iter().take(NEAR).take_while(|&&own| own <= time).count();
    if near == NEAR || guess > 0 && times[guess - 1] > time {
        return times.partition_point(|&own| own <= time);
    }
    guess + near
}

/// Rows sorted by key and then by time, for searching.
pub struct Ordered {
    pub members: Members,
    /// The time of each of `members.rows`.
    pub times: Vec<i64>,
}

impl Ordered {
    pub fn new(rows: Timeline, key_count: usize) -> Ordered {
        let (mut members, mut times) = Members::with_values(rows.keys, key_count, rows.times);
        if !members.ranges().all(|range| times[range].is_sorted()) {
            members.sort_by(rows.times);
            times = gather(rows.times, &members.rows, 0);
        }
        Ordered { members, times }
    }

    /// The row that each left row matches.
    fn search<D: Copy + PartialOrd + Sync>(
        &self,
        left: Timeline,
        key_count: usize,
        rule: Rule<D>,
        distance: impl Fn(usize, usize) -> Option<D> + Sync,
    ) -> Vec<u32> {
        let mut matches = vec![NO_ROW; left.keys.len()];
        let size = matches
            .len()
            .div_ceil(rayon::current_num_threads())
            .max(PARALLEL_ROWS / 4)
            .max(key_count);
        let search = |(part, matches): (usize, &mut [u32])| {
            // For each key, where its last search ended. Its next row is usually a little later.
            let mut cursors = vec![0_u32; key_count];
            for (row, found) in (part * size..).zip(matches) {
                let (key, time) = (left.keys[row], left.times[row]);
                let (range, Some(cursor)) =
                    (self.members.range(key), cursors.get_mut(key as usize))
                else {
                    continue;
                };
                let (times, rows) = (&self.times[range.clone()], &self.members.rows[range]);
                let around = |time: Option<i64>| {
                    let count = time.map_or(0, |time| count_up_to(times, time, *cursor as usize));
                    *cursor = count as u32;
                    prefetch(times, count + 12);
                    prefetch(rows, count + 16);
                    [count.wrapping_sub(1), count].map(|place| rows.get(place).copied())
                };
                let distance = |other: u32| distance(row, other as usize);
                *found = rule.choose(time, around, distance).unwrap_or(NO_ROW);
            }
        };
        if matches.len() <= size {
            search((0, &mut matches));
        } else {
            matches.par_chunks_mut(size).enumerate().for_each(search);
        }
        matches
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

/// A join of two sides that are each in time order over all keys, so that a right row costs one
/// store into a small table. Both sides may grow between calls.
#[derive(Debug, Default)]
pub struct Sweep {
    /// The right row, or `NO_ROW`, of each left row so far.
    pub matches: Vec<u32>,
    /// How many right rows have been passed.
    passed: usize,
    /// Each key's last row among those.
    last: Vec<u32>,
}

impl Sweep {
    /// Matches the left rows before `end`. No right row that is still to come may be at or before
    /// their times.
    #[inline]
    pub fn advance(&mut self, left: Timeline, end: usize, right: Timeline, key_count: usize) {
        self.last.resize(self.last.len().max(key_count), NO_ROW);
        let (last, mut next) = (&mut self.last[..], self.passed);
        let (left, right) =
            (left.slice(self.matches.len().min(end)..end), right.slice(0..right.times.len()));
        self.matches.reserve(left.keys.len());
        for (&key, &time) in left.keys.iter().zip(left.times) {
            while next < right.times.len() && right.times[next] <= time {
                last[right.keys[next] as usize] = next as u32;
                next += 1;
            }
            self.matches.push(last.get(key as usize).copied().unwrap_or(NO_ROW));
        }
        self.passed = next;
    }
}

/// As [`matches`], for two sides that are each in time order over all keys: a sweep in parts, one
/// for each thread.
pub fn sweep(left: Timeline, right: Timeline, key_count: usize) -> Vec<u32> {
    let is_small = left.times.len() + right.times.len() < PARALLEL_ROWS.max(4 * key_count);
    let size =
        left.times.len().div_ceil(if is_small { 1 } else { rayon::current_num_threads() }).max(1);
    let right_start = |left_row: usize| match left.times.get(left_row) {
        _ if left_row == 0 => 0,
        Some(&first) => right.times.partition_point(|&time| time <= first),
        None => 0,
    };
    let part = |start: usize| {
        let (left, right_end) =
            (left.slice(start..left.times.len().min(start + size)), right_start(start + size));
        let mut part = Sweep { passed: right_start(start), ..Sweep::default() };
        part.advance(left, left.times.len(), right, key_count);
        for row in part.passed..right_end {
            part.last[right.keys[row] as usize] = row as u32;
        }
        part
    };
    let starts: Vec<usize> = (0..left.times.len()).step_by(size).collect();
    let parts: Vec<Sweep> = if is_small {
        starts.into_iter().map(part).collect()
    } else {
        starts.into_par_iter().map(part).collect()
    };
    // A part starts with no rows known. What it left unmatched meets the last rows of the parts
    // before it.
    let join = |mut whole: Sweep, part: Sweep| {
        let found = part.matches.iter().zip(&left.keys[whole.matches.len()..]);
        let before = |key: u32| whole.last.get(key as usize).copied().unwrap_or(NO_ROW);
        whole
            .matches
            .extend(found.map(|(&row, &key)| if row == NO_ROW { before(key) } else { row }));
        for (known, row) in whole.last.iter_mut().zip(part.last) {
            if row != NO_ROW {
                *known = row;
            }
        }
        whole
    };
    parts.into_iter().reduce(join).unwrap_or_default().matches
}
