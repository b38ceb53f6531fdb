//! Summaries: fixed-size states that take in rows and merge with the summary of the rows that
//! follow.
//!
//! Merging is all that a sliding window needs (see `Stacked`), so nothing is ever subtracted: a
//! huge or infinite value leaves no trace once it has left the window.

use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use super::compute_type::{Amount, ComputeType, Row, State};

pub trait Summary: State {
    type In: Row;
    /// Whether rows with a null are withheld from `add`.
    const SKIPS_NULLS: bool = true;

    fn add(&mut self, row: &Self::In);
    fn merge(&mut self, later: &Self);

    #[inline]
    fn push(&mut self, row: &Self::In) {
        if !(Self::SKIPS_NULLS && row.is_null()) {
            self.add(row);
        }
    }

    fn of(rows: &[Self::In]) -> Self {
        let mut summary = Self::default();
        rows.iter().for_each(|row| summary.push(row));
        summary
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Count<T>(pub i64, PhantomData<T>);

impl<T: ComputeType> Summary for Count<T> {
    type In = T;
    const SKIPS_NULLS: bool = false;

    #[inline]
    fn add(&mut self, row: &T) {
        self.0 += i64::from(!row.is_null());
    }

    fn merge(&mut self, later: &Self) {
        self.0 += later.0;
    }
}

/// An exact sum of integers or scaled decimals.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ExactSum<T> {
    sum: T,
    seen: bool,
}

impl<T: Amount> ExactSum<T> {
    pub fn sum(&self) -> T {
        if self.seen { self.sum } else { T::null() }
    }
}

impl<T: Amount> Summary for ExactSum<T> {
    type In = T;

    #[inline]
    fn add(&mut self, row: &T) {
        self.sum = self.sum.plus(*row);
        self.seen = true;
    }

    fn merge(&mut self, later: &Self) {
        self.sum = self.sum.plus(later.sum);
        self.seen |= later.seen;
    }
}

/// A sum of `POWER`th powers that carries its rounding error along.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Total<const POWER: i32 = 1> {
    rounded: f64,
    error: f64,
    count: i64,
}

impl<const POWER: i32> Total<POWER> {
    #[inline]
    fn accumulate(&mut self, term: f64) {
        let sum = self.rounded + term;
        let taken = sum - self.rounded;
        self.error += (self.rounded - (sum - taken)) + (term - taken);
        self.rounded = sum;
    }

    pub fn sum(&self) -> f64 {
        match self.count {
            0 => f64::null(),
            _ if self.rounded.is_finite() => self.rounded + self.error,
            _ => self.rounded,
        }
    }

    pub fn mean(&self) -> f64 {
        if self.count == 0 { f64::null() } else { self.sum() / self.count as f64 }
    }

    pub fn root_mean(&self) -> f64 {
        if self.count == 0 { f64::null() } else { self.mean().sqrt() }
    }
}

impl<const POWER: i32> Summary for Total<POWER> {
    type In = f64;

    #[inline]
    fn add(&mut self, row: &f64) {
        self.accumulate(if POWER == 1 { *row } else { row.powi(POWER) });
        self.count += 1;
    }

    #[inline]
    fn merge(&mut self, later: &Self) {
        self.accumulate(later.rounded);
        self.error += later.error;
        self.count += later.count;
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Product<T>(Option<T>);

impl<T: Amount> Product<T> {
    pub fn product(&self) -> T {
        self.0.unwrap_or_else(T::null)
    }
}

impl<T: Amount> Summary for Product<T> {
    type In = T;

    fn add(&mut self, row: &T) {
        self.0 = Some(self.0.map_or(*row, |product| product.times(*row)));
    }

    fn merge(&mut self, later: &Self) {
        if let Some(product) = &later.0 {
            self.add(product);
        }
    }
}

#[inline]
fn beats<T: ComputeType, const MAX: bool>(challenger: &T, holder: &T) -> bool {
    if MAX { challenger > holder } else { challenger < holder }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Extreme<T, const MAX: bool>(pub T);

impl<T: ComputeType, const MAX: bool> Default for Extreme<T, MAX> {
    fn default() -> Self {
        Self(T::null())
    }
}

impl<T: ComputeType, const MAX: bool> Summary for Extreme<T, MAX> {
    type In = T;

    #[inline]
    fn add(&mut self, row: &T) {
        self.0.replace_if(beats::<T, MAX>(row, &self.0) | self.0.is_null(), row);
    }

    #[inline]
    fn merge(&mut self, later: &Self) {
        self.push(&later.0);
    }
}

/// Where the greatest or least value first and last occurs.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ExtremeAt<T, const MAX: bool> {
    rows: i64,
    best: Option<(T, i64, i64)>,
}

impl<T: ComputeType, const MAX: bool> ExtremeAt<T, MAX> {
    pub fn first(&self) -> i64 {
        self.best.as_ref().map_or(-1, |best| best.1)
    }

    pub fn last(&self) -> i64 {
        self.best.as_ref().map_or(-1, |best| best.2)
    }

    fn offer(&mut self, value: &T, first: i64, last: i64) {
        match &mut self.best {
            Some(best) if best.0 == *value => best.2 = self.rows + last,
            Some(best) if !beats::<T, MAX>(value, &best.0) => {}
            best => *best = Some((value.clone(), self.rows + first, self.rows + last)),
        }
    }
}

impl<T: ComputeType, const MAX: bool> Summary for ExtremeAt<T, MAX> {
    type In = T;
    const SKIPS_NULLS: bool = false;

    fn add(&mut self, row: &T) {
        if !row.is_null() {
            self.offer(row, 0, 0);
        }
        self.rows += 1;
    }

    fn merge(&mut self, later: &Self) {
        if let Some((value, first, last)) = &later.best {
            self.offer(value, *first, *last);
        }
        self.rows += later.rows;
    }
}

/// The first and last rows, or with `VALID` the first and last that are not null.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Ends<T, const VALID: bool>(Option<(T, T)>);

impl<T: ComputeType, const VALID: bool> Ends<T, VALID> {
    pub fn first(&self) -> T {
        self.0.as_ref().map_or_else(T::null, |ends| ends.0.clone())
    }

    pub fn last(&self) -> T {
        self.0.as_ref().map_or_else(T::null, |ends| ends.1.clone())
    }
}

impl<T: ComputeType, const VALID: bool> Summary for Ends<T, VALID> {
    type In = T;
    const SKIPS_NULLS: bool = VALID;

    #[inline]
    fn add(&mut self, row: &T) {
        match &mut self.0 {
            Some(ends) => ends.1.clone_from(row),
            ends => *ends = Some((row.clone(), row.clone())),
        }
    }

    fn merge(&mut self, later: &Self) {
        if let Some((first, last)) = &later.0 {
            self.add(first);
            self.add(last);
        }
    }
}

/// How many rows are true, false and null.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Truths {
    pub trues: i64,
    pub falses: i64,
    pub nulls: i64,
}

impl Summary for Truths {
    type In = i64;
    const SKIPS_NULLS: bool = false;

    fn add(&mut self, row: &i64) {
        self.nulls += i64::from(row.is_null());
        self.falses += i64::from(*row == 0);
        self.trues += i64::from(*row != 0 && !row.is_null());
    }

    fn merge(&mut self, later: &Self) {
        self.trues += later.trues;
        self.falses += later.falses;
        self.nulls += later.nulls;
    }
}

/// Sums of runs of positive values. Anything else, a null included, ends a run.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Streaks<T> {
    broken: bool,
    opening: T,
    pub current: T,
    pub best: T,
}

impl<T: Amount> Summary for Streaks<T> {
    type In = T;
    const SKIPS_NULLS: bool = false;

    fn add(&mut self, row: &T) {
        let positive = *row > T::default();
        let run = if positive { *row } else { T::default() };
        self.merge(&Self { broken: !positive, opening: run, current: run, best: run });
    }

    fn merge(&mut self, later: &Self) {
        let joined = self.current.plus(later.opening);
        for run in [joined, later.best] {
            if run > self.best {
                self.best = run;
            }
        }
        if !self.broken {
            self.opening = joined;
        }
        self.current = if later.broken { later.current } else { joined };
        self.broken |= later.broken;
    }
}

/// The worst fall from an earlier peak.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Drawdown {
    peak_and_trough: Option<(f64, f64)>,
    amount: f64,
    ratio: f64,
}

impl Drawdown {
    pub fn amount(&self) -> f64 {
        self.peak_and_trough.map_or(f64::null(), |_| self.amount)
    }

    pub fn ratio(&self) -> f64 {
        self.peak_and_trough.map_or(f64::null(), |_| self.ratio)
    }
}

impl Summary for Drawdown {
    type In = f64;

    fn add(&mut self, row: &f64) {
        self.merge(&Self { peak_and_trough: Some((*row, *row)), amount: 0.0, ratio: 0.0 });
    }

    fn merge(&mut self, later: &Self) {
        let Some((later_peak, later_trough)) = later.peak_and_trough else { return };
        let Some((peak, trough)) = self.peak_and_trough else { return self.clone_from(later) };
        let fall = peak - later_trough;
        self.amount = self.amount.max(later.amount).max(fall);
        self.ratio = self.ratio.max(later.ratio).max(if peak == 0.0 { 0.0 } else { fall / peak });
        self.peak_and_trough = Some((peak.max(later_peak), trough.min(later_trough)));
    }
}
