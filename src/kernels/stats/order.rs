//! Statistics of the order of values: quantiles, ranks and record runs.

use std::collections::VecDeque;
use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use super::accumulator::{Accumulator, Retractable, Sliding};
use super::compute_type::{ComputeType, Row};
use super::direct;
use super::sorted::SortedList;

/// What to report when a quantile falls between two values.
#[derive(Clone, Copy)]
pub enum Interpolation {
    Linear,
    Lower,
    Higher,
    Nearest,
    Midpoint,
}

/// The value that some fraction of the values lie below.
#[derive(Clone, Copy)]
pub struct Quantile {
    pub fraction: f64,
    pub interpolation: Interpolation,
}

impl Quantile {
    pub const MEDIAN: Self = Self { fraction: 0.5, interpolation: Interpolation::Midpoint };

    /// The quantile of `count` values, of which `ranked` gives the one with a given rank.
    #[inline(always)]
    pub fn pick(self, count: usize, mut ranked: impl FnMut(usize) -> f64) -> f64 {
        if count == 0 {
            return f64::null();
        }
        let position = self.fraction * (count - 1) as f64;
        // A product such as 0.07 * 100 must count as the whole number it stands for.
        let position =
            if (position - position.round()).abs() < 1e-9 { position.round() } else { position };
        let (rank, part) = (position as usize, position.fract());
        let lower = ranked(rank);
        match self.interpolation {
            _ if part == 0.0 => lower,
            Interpolation::Lower => lower,
            Interpolation::Nearest if part <= 0.5 => lower,
            Interpolation::Higher | Interpolation::Nearest => ranked(rank + 1),
            Interpolation::Midpoint => lower.midpoint(ranked(rank + 1)),
            Interpolation::Linear => lower + (ranked(rank + 1) - lower) * part,
        }
    }

    /// The quantile of unsorted values, in linear time.
    pub fn of(self, values: &[f64]) -> f64 {
        let mut values = valid(values);
        self.pick(values.len(), |rank| *values.select_nth_unstable_by(rank, f64::order).1)
    }

    /// The quantile of ascending values without nulls.
    pub fn of_sorted(self, values: &[f64]) -> f64 {
        self.pick(values.len(), |rank| values[rank])
    }
}

pub fn valid<T: Row>(values: &[T]) -> Vec<T> {
    values.iter().filter(|value| !value.is_null()).cloned().collect()
}

impl Accumulator for Quantile {
    type In = f64;
    type Out = f64;
    type State = SortedList<f64>;

    fn add(&self, state: &mut Self::State, row: &f64) {
        if !row.is_null() {
            state.insert(*row, f64::order);
        }
    }

    fn report(&self, state: &mut Self::State) -> f64 {
        self.pick(state.len(), |rank| state.get(rank).map_or(f64::null(), |value| *value))
    }
}

impl Sliding for Quantile {
    fn remove(&self, state: &mut Self::State, rows: &VecDeque<f64>) {
        if !rows[0].is_null() {
            state.remove(|value| value.order(&rows[0]).is_lt());
        }
    }

    fn directly(&self, rows: &[f64], length: usize) -> Option<Vec<f64>> {
        direct::suits(rows, length).then(|| direct::quantiles(rows, length, *self))
    }
}

impl Retractable for Quantile {
    /// The value that is added, if any.
    type Overwritten = Option<f64>;

    fn overwritten(&self, _: &Self::State, row: &f64) -> Option<f64> {
        (!row.is_null()).then_some(*row)
    }

    fn retract(&self, state: &mut Self::State, added: Option<f64>) {
        take_out(state, added);
    }

    fn held(&self, state: &Self::State) -> usize {
        state.len()
    }
}

fn take_out<T: ComputeType>(values: &mut SortedList<T>, added: Option<T>) {
    if let Some(added) = added {
        values.remove(|value| value.order(&added).is_lt());
    }
}

/// The mean distance from the mean, or the median distance from the median.
pub fn absolute_deviation(values: &[f64], about_median: bool) -> f64 {
    let centre_of = |values: &[f64]| match values.len() {
        count if count == 0 || about_median => Quantile::MEDIAN.of(values),
        count => values.iter().sum::<f64>() / count as f64,
    };
    let mut values = valid(values);
    let centre = centre_of(&values);
    for value in &mut values {
        *value = (*value - centre).abs();
    }
    centre_of(&values)
}

/// The most frequent value; among equals, the least.
pub fn mode<T: ComputeType>(values: &[T]) -> T {
    let mut values = valid(values);
    values.sort_unstable_by(T::order);
    values
        .chunk_by(|a, b| a == b)
        .rev()
        .max_by_key(|run| run.len())
        .map_or_else(T::null, |run| run[0].clone())
}

/// Which of the ranks that equal values share each of them gets.
#[derive(Clone, Copy, PartialEq)]
pub enum Ties {
    Min,
    Max,
    Average,
    First,
    /// Equal values count once, so ranks have no gaps.
    Dense,
}

/// The range that ranks are given in.
#[derive(Clone, Copy, PartialEq)]
pub enum RankScale {
    FromZero,
    /// From 1/n to 1.
    Fraction,
    /// From 0 to 1.
    MinMax,
}

/// The options of the rank functions.
#[derive(Clone, Copy)]
pub struct Ranking {
    pub ascending: bool,
    pub ignore_nulls: bool,
    pub ties: Ties,
    pub scale: RankScale,
}

impl Ranking {
    pub fn is_whole(self) -> bool {
        self.scale == RankScale::FromZero && self.ties != Ties::Average
    }

    /// The rank of the `nth` of `tied` equal values that follow `before` others.
    #[inline]
    pub fn rank(self, before: f64, tied: f64, nth: f64) -> f64 {
        before
            + match self.ties {
                Ties::Min | Ties::Dense => 0.0,
                Ties::Max => tied - 1.0,
                Ties::Average => (tied - 1.0) / 2.0,
                Ties::First => nth,
            }
    }

    #[inline]
    pub fn scaled(self, rank: f64, total: f64) -> f64 {
        match self.scale {
            RankScale::FromZero => rank,
            RankScale::Fraction => (rank + 1.0) / total,
            RankScale::MinMax if total == 1.0 => 1.0,
            RankScale::MinMax => rank / (total - 1.0),
        }
    }

    /// The scaled rank of the last of `tied` equal values, which are above `below` of `total`.
    #[inline]
    pub(super) fn of_newest(self, below: f64, tied: f64, total: f64) -> f64 {
        let before = if self.ascending { below } else { total - below - tied };
        self.scaled(self.rank(before, tied, tied - 1.0), total)
    }
}

/// The rank of the newest row. Dense ranks are for growing frames only.
#[derive(Clone)]
pub struct NewestRank<T>(pub Ranking, pub PhantomData<T>);

fn has<T: ComputeType>(values: &SortedList<T>, value: &T) -> bool {
    values
        .get(values.count_while(|other| other.order(value).is_lt()))
        .is_some_and(|other| other.order(value).is_eq())
}

impl<T: ComputeType> NewestRank<T> {
    fn counts(&self, values: &SortedList<T>, row: &T) -> bool {
        !(self.0.ignore_nulls && row.is_null() || self.0.ties == Ties::Dense && has(values, row))
    }
}

impl<T: ComputeType> Retractable for NewestRank<T> {
    type Overwritten = Option<T>;

    fn overwritten(&self, (values, _): &Self::State, row: &T) -> Option<T> {
        self.counts(values, row).then(|| row.clone())
    }

    fn retract(&self, (values, _): &mut Self::State, added: Option<T>) {
        take_out(values, added);
    }

    fn held(&self, (values, _): &Self::State) -> usize {
        values.len()
    }
}

impl<T: ComputeType> Accumulator for NewestRank<T> {
    type In = T;
    type Out = f64;
    type State = (SortedList<T>, T);

    fn add(&self, (values, newest): &mut Self::State, row: &T) {
        newest.clone_from(row);
        if self.counts(values, row) {
            values.insert(row.clone(), T::order);
        }
    }

    fn report(&self, (values, newest): &mut Self::State) -> f64 {
        if self.0.ignore_nulls && newest.is_null() {
            return f64::null();
        }
        let below = values.count_while(|other| other.order(newest).is_lt());
        let up_to = values.count_while(|other| other.order(newest).is_le());
        self.0.of_newest(below as f64, (up_to - below) as f64, values.len() as f64)
    }
}

impl<T: ComputeType> Sliding for NewestRank<T> {
    fn remove(&self, (values, _): &mut Self::State, rows: &VecDeque<T>) {
        if !(self.0.ignore_nulls && rows[0].is_null()) {
            values.remove(|value| value.order(&rows[0]).is_lt());
        }
    }

    fn directly(&self, rows: &[T], length: usize) -> Option<Vec<f64>> {
        direct::suits(rows, length).then(|| direct::ranks(rows, length, self.0))
    }
}

/// The number of different values.
#[derive(Clone)]
pub struct DistinctCount<T> {
    pub ignore_nulls: bool,
    pub values: PhantomData<T>,
}

impl<T: ComputeType> DistinctCount<T> {
    fn is_new(&self, values: &SortedList<T>, row: &T) -> bool {
        !(self.ignore_nulls && row.is_null() || has(values, row))
    }
}

impl<T: ComputeType> Retractable for DistinctCount<T> {
    type Overwritten = Option<T>;

    fn overwritten(&self, values: &Self::State, row: &T) -> Option<T> {
        self.is_new(values, row).then(|| row.clone())
    }

    fn retract(&self, values: &mut Self::State, added: Option<T>) {
        take_out(values, added);
    }

    fn held(&self, values: &Self::State) -> usize {
        values.len()
    }
}

impl<T: ComputeType> Accumulator for DistinctCount<T> {
    type In = T;
    type Out = i64;
    type State = SortedList<T>;

    fn add(&self, values: &mut Self::State, row: &T) {
        if self.is_new(values, row) {
            values.insert(row.clone(), T::order);
        }
    }

    fn report(&self, values: &mut Self::State) -> i64 {
        values.len() as i64
    }
}

/// For how many rows the newest value has been strictly the highest, or the lowest. Null is the
/// lowest value.
#[derive(Clone)]
pub struct RecordRun<T> {
    pub highest: bool,
    pub values: PhantomData<T>,
}

/// The state of [`RecordRun`].
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Records<T> {
    /// The values that no later one has beaten, with their row numbers.
    unbeaten: VecDeque<(T, i64)>,
    start: i64,
    end: i64,
    valid: i64,
}

impl<T: ComputeType> RecordRun<T> {
    fn beats(&self, row: &T, old: &T) -> bool {
        if self.highest { old < row } else { old > row }
    }
}

impl<T: ComputeType> Retractable for RecordRun<T> {
    /// The values that the row beats, newest first.
    type Overwritten = Vec<(T, i64)>;

    fn overwritten(&self, state: &Records<T>, row: &T) -> Self::Overwritten {
        state.unbeaten.iter().rev().take_while(|(old, _)| self.beats(row, old)).cloned().collect()
    }

    fn retract(&self, state: &mut Records<T>, beaten: Self::Overwritten) {
        let newest = state.unbeaten.pop_back();
        state.unbeaten.extend(beaten.into_iter().rev());
        state.end -= 1;
        state.valid -= i64::from(newest.is_some_and(|(row, _)| !row.is_null()));
    }

    fn held(&self, state: &Records<T>) -> usize {
        state.unbeaten.len()
    }
}

impl<T: ComputeType> Accumulator for RecordRun<T> {
    type In = T;
    type Out = i64;
    type State = Records<T>;

    fn add(&self, state: &mut Records<T>, row: &T) {
        while state.unbeaten.pop_back_if(|(old, _)| self.beats(row, old)).is_some() {}
        state.unbeaten.push_back((row.clone(), state.end));
        state.end += 1;
        state.valid += i64::from(!row.is_null());
    }

    fn report(&self, state: &mut Records<T>) -> i64 {
        let since = state.unbeaten.iter().rev().nth(1).map_or(state.start, |(_, row)| row + 1);
        if state.valid == 0 { i64::null() } else { state.end - 1 - since }
    }
}

impl<T: ComputeType> Sliding for RecordRun<T> {
    fn remove(&self, state: &mut Records<T>, rows: &VecDeque<T>) {
        state.unbeaten.pop_front_if(|(_, row)| *row == state.start);
        state.start += 1;
        state.valid -= i64::from(!rows[0].is_null());
    }
}
