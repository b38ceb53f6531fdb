//! Summaries of the greatest or least value, and of where it is.

use serde::{Deserialize, Serialize};

use super::compute_type::ComputeType;
use super::lanes::{Lanewise, fields};
use super::summary::{PARTIALS, Summary, scan_by_pushing};

#[inline]
fn beats<T: ComputeType, const MAX: bool>(challenger: &T, holder: &T) -> bool {
    if MAX { challenger > holder } else { challenger < holder }
}

/// As [`beats`], where either may be null.
#[inline]
fn replaces<T: ComputeType, const MAX: bool>(challenger: &T, holder: &T) -> bool {
    !challenger.is_null() & (holder.is_null() | beats::<T, MAX>(challenger, holder))
}

/// The greatest value, or without `MAX` the least.
#[derive(Clone, Serialize, Deserialize)]
pub struct Extreme<T, const MAX: bool>(T);

impl<T: ComputeType, const MAX: bool> Extreme<T, MAX> {
    #[inline]
    pub fn value(&self) -> T {
        self.0.clone()
    }

    /// How many rows must be pushed one by one before there is a value to beat.
    fn rows_to_start(&self, rows: &[T]) -> usize {
        if std::mem::needs_drop::<T>() {
            rows.len()
        } else if self.0.is_null() {
            rows.iter().position(|row| !row.is_null()).map_or(rows.len(), |first| first + 1)
        } else {
            0
        }
    }

    /// The better of `holder` and `row`. A null stands for `start`, which `holder` has matched
    /// already, so only one comparison depends on the row before.
    #[inline]
    fn better(holder: T, row: T, start: T) -> T {
        let challenger = if row.is_null() { start } else { row };
        if beats::<T, MAX>(&challenger, &holder) { challenger } else { holder }
    }
}

impl<T: ComputeType, const MAX: bool> Default for Extreme<T, MAX> {
    fn default() -> Self {
        Self(T::null())
    }
}

impl<T: ComputeType, const MAX: bool> Lanewise for Extreme<T, MAX> {
    fields!(0: T);
}

impl<T: ComputeType, const MAX: bool> Summary for Extreme<T, MAX> {
    type In = T;

    #[inline]
    fn add(&mut self, row: &T) {
        self.0.replace_if(beats::<T, MAX>(row, &self.0) | self.0.is_null(), row);
    }

    fn push_all(&mut self, rows: &[T]) {
        let (first, later) = rows.split_at(self.rows_to_start(rows));
        let (chunks, rest) = if later.len() < 4 * PARTIALS {
            (&[][..], later)
        } else {
            later.as_chunks::<PARTIALS>()
        };
        for row in first {
            self.push(row);
        }
        if !chunks.is_empty() {
            let mut lanes: [T; PARTIALS] = std::array::from_fn(|_| self.value());
            for chunk in chunks {
                for (lane, row) in lanes.iter_mut().zip(chunk) {
                    *lane = Self::better(lane.clone(), row.clone(), self.value());
                }
            }
            for lane in &lanes {
                self.push(lane);
            }
        }
        let start = self.value();
        for row in rest {
            self.0 = Self::better(self.value(), row.clone(), start.clone());
        }
    }

    #[inline]
    fn scan<O>(&mut self, rows: &[T], results: &mut [O], report: impl Fn(&Self) -> O) {
        let first = self.rows_to_start(rows);
        scan_by_pushing(self, &rows[..first], results, &report);
        let start = self.value();
        for (row, result) in rows[first..].iter().zip(&mut results[first..]) {
            self.0 = Self::better(self.value(), row.clone(), start.clone());
            *result = report(self);
        }
    }

    #[inline]
    fn merge(&mut self, later: &Self) {
        self.0.replace_if(replaces::<T, MAX>(&later.0, &self.0), &later.0);
    }
}

/// How snapshots hold an [`ExtremeAt`]: the rows, and the value with its positions if there is one.
type SavedExtremeAt<T> = (i64, Option<(T, i64, i64)>);

/// Where the greatest or least value first and last occurs, or -1.
#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "", from = "SavedExtremeAt<T>", into = "SavedExtremeAt<T>")]
pub struct ExtremeAt<T: ComputeType, const MAX: bool> {
    rows: i64,
    best: T,
    first: i64,
    last: i64,
}

impl<T: ComputeType, const MAX: bool> ExtremeAt<T, MAX> {
    #[inline]
    pub fn first(&self) -> i64 {
        self.first
    }

    #[inline]
    pub fn last(&self) -> i64 {
        self.last
    }

    #[inline]
    fn offer(&mut self, value: &T, first: i64, last: i64) {
        let wins = replaces::<T, MAX>(value, &self.best);
        let ties = !value.is_null() & (*value == self.best);
        self.best.replace_if(wins, value);
        self.first.replace_if(wins, &(self.rows + first));
        self.last.replace_if(wins | ties, &(self.rows + last));
    }
}

impl<T: ComputeType, const MAX: bool> Default for ExtremeAt<T, MAX> {
    #[inline]
    fn default() -> Self {
        Self::from((0, None))
    }
}

impl<T: ComputeType, const MAX: bool> From<SavedExtremeAt<T>> for ExtremeAt<T, MAX> {
    #[inline]
    fn from((rows, best): SavedExtremeAt<T>) -> Self {
        let (best, first, last) = best.unwrap_or((T::null(), -1, -1));
        Self { rows, best, first, last }
    }
}

impl<T: ComputeType, const MAX: bool> From<ExtremeAt<T, MAX>> for SavedExtremeAt<T> {
    fn from(ExtremeAt { rows, best, first, last }: ExtremeAt<T, MAX>) -> Self {
        (rows, (!best.is_null()).then_some((best, first, last)))
    }
}

impl<T: ComputeType, const MAX: bool> Lanewise for ExtremeAt<T, MAX> {
    fields!(rows: i64, best: T, first: i64, last: i64);
}

impl<T: ComputeType, const MAX: bool> Summary for ExtremeAt<T, MAX> {
    type In = T;
    const SKIPS_NULLS: bool = false;

    #[inline]
    fn add(&mut self, row: &T) {
        self.offer(row, 0, 0);
        self.rows += 1;
    }

    /// Finds the value first, and then its places as the bits of a word.
    #[inline]
    fn push_all(&mut self, rows: &[T]) {
        for rows in rows.chunks(u64::BITS as usize) {
            let best = Extreme::<T, MAX>::of(rows).0;
            let places = rows.iter().rev().fold(0, |bits, row| bits << 1 | u64::from(*row == best));
            // NaN is equal to nothing.
            if let Some(last) = u64::checked_ilog2(places) {
                self.offer(&best, places.trailing_zeros().into(), last.into());
                self.rows += rows.len() as i64;
            } else {
                rows.iter().for_each(|row| self.add(row));
            }
        }
    }

    #[inline]
    fn merge(&mut self, later: &Self) {
        self.offer(&later.best, later.first, later.last);
        self.rows += later.rows;
    }
}
