//! Summaries: fixed-size states that take in rows and merge with the summary of the rows that
//! follow.
//!
//! Merging is all that a sliding window needs (see `Stacked`), so nothing is ever subtracted: a
//! huge or infinite value leaves no trace once it has left the window.

use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use super::compute_type::{Amount, ComputeType, Row, State};
use super::lanes::{Lanewise, fields};
use super::moments::{null_if, root};

/// What a statistic keeps of some consecutive rows.
pub trait Summary: State + Lanewise {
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

    /// Pushes each row. A summary that can do so in a faster way overrides this.
    #[inline]
    fn push_all(&mut self, rows: &[Self::In]) {
        for row in rows {
            self.push(row);
        }
    }

    /// Pushes each row, and reports after each.
    #[inline]
    fn scan<O>(&mut self, rows: &[Self::In], results: &mut [O], report: impl Fn(&Self) -> O) {
        scan_by_pushing(self, rows, results, report);
    }

    fn of(rows: &[Self::In]) -> Self {
        let mut summary = Self::default();
        summary.push_all(rows);
        summary
    }
}

#[inline]
pub(super) fn scan_by_pushing<S: Summary, O>(
    summary: &mut S,
    rows: &[S::In],
    results: &mut [O],
    report: impl Fn(&S) -> O,
) {
    for (row, result) in rows.iter().zip(results) {
        summary.push(row);
        *result = report(summary);
    }
}

/// How many partial results a long run of rows is spread over, so that no step waits for the one
/// before it.
pub(super) const PARTIALS: usize = 8;

/// Fewer rows round in [`Summary::push_all`] just as they do one at a time.
pub const SPREAD_FROM: usize = 8 * PARTIALS;

/// The number of values that are not null.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Count<T>(pub i64, PhantomData<T>);

impl<T: ComputeType> Lanewise for Count<T> {
    fields!(0: i64);
}

impl<T: ComputeType> Summary for Count<T> {
    type In = T;
    const SKIPS_NULLS: bool = false;

    #[inline]
    fn add(&mut self, row: &T) {
        self.0 += i64::from(!row.is_null());
    }

    #[inline]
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
    #[inline]
    pub fn sum(&self) -> T {
        if self.seen { self.sum } else { T::null() }
    }
}

impl<T: Amount> Lanewise for ExactSum<T> {
    fields!(sum: T, seen: bool);
}

impl<T: Amount> Summary for ExactSum<T> {
    type In = T;

    #[inline]
    fn add(&mut self, row: &T) {
        self.sum = self.sum.plus(*row);
        self.seen = true;
    }

    #[inline]
    fn push_all(&mut self, rows: &[T]) {
        self.seen = self.seen || rows.iter().any(|row| !row.is_null());
        let term = |row: &T| if row.is_null() { T::default() } else { *row };
        self.sum = rows.iter().map(term).fold(self.sum, T::plus);
    }

    #[inline]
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

/// A count as a double. AVX2 cannot convert integers, but it can put one into the low bits of 2^52.
#[inline]
fn real_count(count: i64) -> f64 {
    const WHOLE: f64 = (1_u64 << 52) as f64;
    f64::from_bits(WHOLE.to_bits() | count as u64) - WHOLE
}

impl<const POWER: i32> Lanewise for Total<POWER> {
    fields!(rounded: f64, error: f64, count: i64);
}

/// Adds a term to a rounded sum, and what the rounding lost to its error.
#[inline]
fn add_compensated(rounded: &mut f64, error: &mut f64, term: f64) {
    let sum = *rounded + term;
    let taken = sum - *rounded;
    *error += (*rounded - (sum - taken)) + (term - taken);
    *rounded = sum;
}

impl<const POWER: i32> Total<POWER> {
    #[inline]
    fn term(value: f64) -> f64 {
        if POWER == 1 { value } else { value.powi(POWER) }
    }

    #[inline]
    fn accumulate(&mut self, term: f64) {
        add_compensated(&mut self.rounded, &mut self.error, term);
    }

    #[inline]
    pub fn sum(&self) -> f64 {
        let error = if self.rounded.is_finite() { self.error } else { 0.0 };
        null_if(self.count == 0, self.rounded + error)
    }

    #[inline]
    pub fn mean(&self) -> f64 {
        null_if(self.count == 0, self.sum() / real_count(self.count))
    }

    /// A sum of decimals is a whole number of their steps, of which `unit` make one. Rounding to
    /// that undoes the errors of their conversion, and leaves one division.
    #[inline]
    pub fn mean_of_decimals(&self, unit: f64) -> f64 {
        null_if(self.count == 0, (self.sum() * unit).round() / (real_count(self.count) * unit))
    }

    pub fn root_mean(&self) -> f64 {
        root(self.mean())
    }
}

impl<const POWER: i32> Summary for Total<POWER> {
    type In = f64;

    #[inline]
    fn add(&mut self, row: &f64) {
        self.accumulate(Self::term(*row));
        self.count += 1;
    }

    fn push_all(&mut self, rows: &[f64]) {
        let (chunks, rest) =
            if rows.len() < SPREAD_FROM { (&[][..], rows) } else { rows.as_chunks::<PARTIALS>() };
        let (mut rounded, mut errors, mut counts) =
            ([0.0; PARTIALS], [0.0; PARTIALS], [0; PARTIALS]);
        for chunk in chunks {
            for (lane, row) in chunk.iter().enumerate() {
                let term = Self::term(if row.is_null() { 0.0 } else { *row });
                add_compensated(&mut rounded[lane], &mut errors[lane], term);
                counts[lane] += i64::from(!row.is_null());
            }
        }
        if !chunks.is_empty() {
            for lane in 0..PARTIALS {
                self.merge(&Self {
                    rounded: rounded[lane],
                    error: errors[lane],
                    count: counts[lane],
                });
            }
        }
        for row in rest {
            self.push(row);
        }
    }

    #[inline]
    fn merge(&mut self, later: &Self) {
        self.accumulate(later.rounded);
        self.error += later.error;
        self.count += later.count;
    }
}

/// The product of the values that are not null.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Product<T>(Option<T>);

impl<T: Amount> Product<T> {
    pub fn product(&self) -> T {
        self.0.unwrap_or_else(T::null)
    }
}

impl<T: Amount> Lanewise for Product<T> {}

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

/// The first row, or with `LAST` the last. With `VALID`, nulls do not count. Snapshots hold it
/// twice, as both ends.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(bound = "", from = "Option<(T, T)>", into = "Option<(T, T)>")]
pub struct EndRow<T: ComputeType, const LAST: bool, const VALID: bool>(Option<T>);

impl<T: ComputeType, const LAST: bool, const VALID: bool> EndRow<T, LAST, VALID> {
    pub fn value(&self) -> T {
        self.0.clone().unwrap_or_else(T::null)
    }
}

impl<T: ComputeType, const LAST: bool, const VALID: bool> From<Option<(T, T)>>
    for EndRow<T, LAST, VALID>
{
    fn from(ends: Option<(T, T)>) -> Self {
        EndRow(ends.map(|(first, last)| if LAST { last } else { first }))
    }
}

impl<T: ComputeType, const LAST: bool, const VALID: bool> From<EndRow<T, LAST, VALID>>
    for Option<(T, T)>
{
    fn from(end: EndRow<T, LAST, VALID>) -> Self {
        end.0.map(|row| (row.clone(), row))
    }
}

impl<T: ComputeType, const LAST: bool, const VALID: bool> Lanewise for EndRow<T, LAST, VALID> {}

impl<T: ComputeType, const LAST: bool, const VALID: bool> Summary for EndRow<T, LAST, VALID> {
    type In = T;
    const SKIPS_NULLS: bool = VALID;

    #[inline]
    fn add(&mut self, row: &T) {
        match &mut self.0 {
            Some(_) if !LAST => {}
            Some(end) if std::mem::needs_drop::<T>() => end.clone_from(row),
            end => *end = Some(row.clone()),
        }
    }

    fn merge(&mut self, later: &Self) {
        if let Some(end) = &later.0 {
            self.add(end);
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

impl Lanewise for Truths {}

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

impl<T: Amount> Lanewise for Streaks<T> {}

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

impl Lanewise for Drawdown {}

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

#[cfg(test)]
mod tests {
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::super::extremes::Extreme;
    use super::*;

    fn assert_batches_equal_rows<S: Summary<In = f64>>(report: fn(&S) -> f64) {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
        let odd = [f64::null(), f64::null(), f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
        let text = |values: &[f64]| format!("{values:?}");
        for odd_share in [0.0, 0.01, 0.5, 1.0].repeat(50) {
            let len = random.random_range(1..200);
            let value = |_| {
                let plain = f64::from(random.random_range(1..999)) / 8.0;
                if random.random_bool(odd_share) {
                    *odd.choose(&mut random).unwrap()
                } else {
                    plain
                }
            };
            let rows: Vec<f64> = (0..len).map(value).collect();
            let (mut expected, mut scanned) = (vec![0.0; len], vec![0.0; len]);
            scan_by_pushing(&mut S::default(), &rows, &mut expected, report);
            let (mut whole, mut running, cut) =
                (S::default(), S::default(), random.random_range(0..len));
            for part in [0..cut, cut..len] {
                whole.push_all(&rows[part.clone()]);
                running.scan(&rows[part.clone()], &mut scanned[part], report);
            }
            assert_eq!(text(&scanned), text(&expected));
            assert_eq!(text(&[report(&whole)]), text(&expected[len - 1..]));
        }
    }

    #[test]
    fn batches_give_what_single_rows_give() {
        assert_batches_equal_rows(Extreme::<f64, true>::value);
        assert_batches_equal_rows(Extreme::<f64, false>::value);
        assert_batches_equal_rows(Total::<1>::mean);
        assert_batches_equal_rows(Total::<2>::sum);
    }
}
