//! Summaries of spread and of how two series move together.
//!
//! Powers are summed about the first value met. That value is one of the data, so cancellation
//! stays small, equal values have a variance of exactly zero, and adding a row needs no division.
//! All is inlined, so that `lanes` can make vector instructions of it.

use serde::{Deserialize, Serialize};

use super::compute_type::{ComputeType, Row};
use super::lanes::{Lanes, Lanewise, fields};
use super::summary::Summary;

/// The manual treats a smaller variance as none when it divides by one.
const LEAST_VARIANCE: f64 = 1e-12;

/// `numerator / denominator`, or null when the denominator is zero.
#[inline(always)]
pub fn quotient(numerator: f64, denominator: f64) -> f64 {
    if denominator == 0.0 || numerator.is_null() { f64::null() } else { numerator / denominator }
}

#[inline(always)]
pub fn root(value: f64) -> f64 {
    if value.is_null() { value } else { value.sqrt() }
}

/// Rounding can leave a sum of squares just below zero. NaN is kept.
#[inline(always)]
fn at_least_zero(value: f64) -> f64 {
    if value < 0.0 { 0.0 } else { value }
}

/// Sums of the first two powers, and with `HIGHER` of the first four.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Moments<const HIGHER: bool> {
    count: f64,
    origin: f64,
    sums: [f64; 4],
}

impl<const HIGHER: bool> Moments<HIGHER> {
    /// The sums that would result if every value were greater by `d`.
    #[inline(always)]
    fn shifted(&self, d: f64) -> [f64; 4] {
        let (n, [s1, s2, s3, s4]) = (self.count, self.sums);
        let mut sums = [s1 + n * d, s2 + d * (2.0 * s1 + n * d), 0.0, 0.0];
        if HIGHER {
            sums[2] = s3 + d * (3.0 * s2 + d * (3.0 * s1 + n * d));
            sums[3] = s4 + d * (4.0 * s3 + d * (6.0 * s2 + d * (4.0 * s1 + n * d)));
        }
        sums
    }

    /// The sum of the squared deviations from the mean, times the count. Reports divide by that only
    /// at the end, since divisions take most of their time.
    #[inline(always)]
    fn scaled_squares(&self) -> f64 {
        at_least_zero(self.count * self.sums[1] - self.sums[0] * self.sums[0])
    }

    #[inline(always)]
    fn variance_with(&self, freedom: f64) -> f64 {
        if freedom <= 0.0 { f64::null() } else { self.scaled_squares() / (self.count * freedom) }
    }

    #[inline(always)]
    pub fn variance(&self) -> f64 {
        self.variance_with(self.count - 1.0)
    }

    #[inline(always)]
    pub fn population_variance(&self) -> f64 {
        self.variance_with(self.count)
    }

    #[inline(always)]
    pub fn standard_error(&self) -> f64 {
        root(quotient(self.variance(), self.count))
    }
}

impl Moments<true> {
    /// The central moments, if there are at least `least` values and they differ.
    #[inline(always)]
    fn central(&self, least: f64) -> Option<[f64; 4]> {
        let moments = self.shifted(-self.sums[0] / self.count).map(|sum| sum / self.count);
        (self.count >= least && moments[1] > 0.0).then_some(moments)
    }

    #[inline(always)]
    pub fn skew(&self, biased: bool) -> f64 {
        let n = self.count;
        self.central(if biased { 2.0 } else { 3.0 }).map_or(f64::null(), |[_, m2, m3, _]| {
            let skew = if n == 2.0 { 0.0 } else { m3 / (m2 * m2.sqrt()) };
            if biased { skew } else { skew * (n * (n - 1.0)).sqrt() / (n - 2.0) }
        })
    }

    #[inline(always)]
    pub fn kurtosis(&self, biased: bool) -> f64 {
        let n = self.count;
        self.central(if biased { 3.0 } else { 4.0 }).map_or(f64::null(), |[_, m2, _, m4]| {
            let kurtosis = m4 / (m2 * m2);
            let excess =
                ((n + 1.0) * kurtosis - 3.0 * (n - 1.0)) * (n - 1.0) / ((n - 2.0) * (n - 3.0));
            if biased { kurtosis } else { excess + 3.0 }
        })
    }
}

impl<const HIGHER: bool> Lanewise for Moments<HIGHER> {
    const WORDS: usize = if HIGHER { 6 } else { 4 };

    #[inline(always)]
    fn load(&mut self, words: &[Lanes], lane: usize) {
        (self.count, self.origin) = Lanewise::of_lane(words, lane);
        for power in 0..Self::WORDS - 2 {
            self.sums[power].load(&words[2 + power..], lane);
        }
    }

    #[inline(always)]
    fn store(&self, words: &mut [Lanes], lane: usize) {
        (self.count, self.origin).store(words, lane);
        for power in 0..Self::WORDS - 2 {
            self.sums[power].store(&mut words[2 + power..], lane);
        }
    }
}

impl<const HIGHER: bool> Summary for Moments<HIGHER> {
    type In = f64;

    #[inline(always)]
    fn add(&mut self, row: &f64) {
        if self.count == 0.0 {
            self.origin = *row;
        }
        let d = row - self.origin;
        self.count += 1.0;
        self.sums[0] += d;
        self.sums[1] += d * d;
        if HIGHER {
            self.sums[2] += d * d * d;
            self.sums[3] += d * d * d * d;
        }
    }

    #[inline(always)]
    fn merge(&mut self, later: &Self) {
        if self.count == 0.0 {
            self.clone_from(later);
        } else if later.count > 0.0 {
            let more = later.shifted(later.origin - self.origin);
            self.sums = std::array::from_fn(|power| self.sums[power] + more[power]);
            self.count += later.count;
        }
    }
}

/// Second moments of pairs `(y, x)`, in the order that `beta` takes them.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Comoments {
    y: Moments<false>,
    x: Moments<false>,
    products: f64,
}

impl Comoments {
    /// As [`Moments::scaled_squares`], for the products of the deviations.
    #[inline(always)]
    fn scaled_products(&self) -> f64 {
        self.x.count * self.products - self.x.sums[0] * self.y.sums[0]
    }

    #[inline(always)]
    fn covariance_with(&self, freedom: f64) -> f64 {
        if freedom <= 0.0 { f64::null() } else { self.scaled_products() / (self.x.count * freedom) }
    }

    #[inline(always)]
    fn means(&self) -> (f64, f64) {
        (
            self.y.origin + self.y.sums[0] / self.y.count,
            self.x.origin + self.x.sums[0] / self.x.count,
        )
    }

    #[inline(always)]
    pub fn covariance(&self) -> f64 {
        self.covariance_with(self.x.count - 1.0)
    }

    #[inline(always)]
    pub fn population_covariance(&self) -> f64 {
        self.covariance_with(self.x.count)
    }

    #[inline(always)]
    pub fn correlation(&self) -> f64 {
        let (n, x, y) = (self.x.count, self.x.scaled_squares(), self.y.scaled_squares());
        let least = LEAST_VARIANCE * n * (n - 1.0);
        if n < 2.0 || x < least || y < least {
            return f64::null();
        }
        (self.scaled_products() / (x * y).sqrt()).clamp(-1.0, 1.0)
    }

    #[inline(always)]
    pub fn slope(&self) -> f64 {
        quotient(self.scaled_products(), self.x.scaled_squares())
    }

    #[inline(always)]
    pub fn intercept(&self) -> f64 {
        let (slope, (y, x)) = (self.slope(), self.means());
        if slope.is_null() { slope } else { y - slope * x }
    }

    #[inline(always)]
    pub fn mean_squared_error(&self) -> f64 {
        let slope = self.slope();
        if slope.is_null() {
            return slope;
        }
        at_least_zero(self.y.population_variance() - slope * self.population_covariance())
    }
}

impl Lanewise for Comoments {
    fields!(y: Moments<false>, x: Moments<false>, products: f64);
}

impl Summary for Comoments {
    type In = (f64, f64);

    #[inline(always)]
    fn add(&mut self, (y, x): &(f64, f64)) {
        self.y.add(y);
        self.x.add(x);
        self.products += (y - self.y.origin) * (x - self.x.origin);
    }

    #[inline(always)]
    fn merge(&mut self, later: &Self) {
        if self.x.count == 0.0 {
            self.clone_from(later);
        } else if later.x.count > 0.0 {
            let (dy, dx) = (later.y.origin - self.y.origin, later.x.origin - self.x.origin);
            self.products +=
                later.products + dy * later.x.sums[0] + dx * (later.y.sums[0] + later.x.count * dy);
            self.y.merge(&later.y);
            self.x.merge(&later.x);
        }
    }
}

/// A series against its own row numbers.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Trend {
    rows: f64,
    pub line: Comoments,
}

impl Trend {
    /// The mean in which the rows weigh 1, 2, 3 and so on.
    #[inline(always)]
    pub fn weighted_mean(&self) -> f64 {
        let (covariance, (value, row)) = (self.line.population_covariance(), self.line.means());
        if covariance.is_null() { covariance } else { value + covariance / (row + 1.0) }
    }
}

impl Lanewise for Trend {
    fields!(rows: f64, line: Comoments);
}

impl Summary for Trend {
    type In = f64;
    const SKIPS_NULLS: bool = false;

    #[inline(always)]
    fn add(&mut self, row: &f64) {
        self.line.push(&(*row, self.rows));
        self.rows += 1.0;
    }

    #[inline(always)]
    fn merge(&mut self, later: &Self) {
        let mut line = later.line.clone();
        line.x.origin += self.rows;
        self.line.merge(&line);
        self.rows += later.rows;
    }
}

/// Values and their weights.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Weighted {
    products: f64,
    weights: f64,
    seen: bool,
}

impl Weighted {
    #[inline(always)]
    pub fn sum(&self) -> f64 {
        if self.seen { self.products } else { f64::null() }
    }

    #[inline(always)]
    pub fn mean(&self) -> f64 {
        quotient(self.products, self.weights)
    }
}

impl Lanewise for Weighted {
    fields!(products: f64, weights: f64, seen: bool);
}

impl Summary for Weighted {
    type In = (f64, f64);

    #[inline(always)]
    fn add(&mut self, (value, weight): &(f64, f64)) {
        self.merge(&Self { products: value * weight, weights: *weight, seen: true });
    }

    #[inline(always)]
    fn merge(&mut self, later: &Self) {
        self.products += later.products;
        self.weights += later.weights;
        self.seen |= later.seen;
    }
}

/// Two series as points in space.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Geometry {
    dot: f64,
    squared_lengths: (f64, f64),
    squared_distance: f64,
    seen: bool,
}

impl Geometry {
    pub fn euclidean(&self) -> f64 {
        if self.seen { self.squared_distance.sqrt() } else { f64::null() }
    }

    pub fn tanimoto(&self) -> f64 {
        quotient(self.squared_distance, self.squared_distance + self.dot)
    }

    pub fn cosine(&self) -> f64 {
        quotient(self.dot, (self.squared_lengths.0 * self.squared_lengths.1).sqrt())
    }
}

impl Lanewise for Geometry {}

impl Summary for Geometry {
    type In = (f64, f64);

    fn add(&mut self, (x, y): &(f64, f64)) {
        let squared_distance = (x - y) * (x - y);
        self.merge(&Self {
            dot: x * y,
            squared_lengths: (x * x, y * y),
            squared_distance,
            seen: true,
        });
    }

    fn merge(&mut self, later: &Self) {
        self.dot += later.dot;
        self.squared_lengths.0 += later.squared_lengths.0;
        self.squared_lengths.1 += later.squared_lengths.1;
        self.squared_distance += later.squared_distance;
        self.seen |= later.seen;
    }
}
