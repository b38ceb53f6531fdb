//! Summaries of spread and of how two series move together.
//!
//! Powers are summed about the first value met. That value is one of the data, so cancellation
//! stays small, equal values have a variance of exactly zero, and adding a row needs no division.
//! All is inlined and has no branches, so that `lanes` can make vector instructions of it.

use serde::{Deserialize, Serialize};

use super::compute_type::{ComputeType, Row};
use super::lanes::{Lanewise, fields};
use super::summary::Summary;

/// The manual treats a smaller variance as none when it divides by one.
const LEAST_VARIANCE: f64 = 1e-12;

#[inline(always)]
pub fn null_if(condition: bool, value: f64) -> f64 {
    if condition { f64::null() } else { value }
}

/// `numerator / denominator`, or null when the denominator is zero.
#[inline(always)]
pub fn quotient(numerator: f64, denominator: f64) -> f64 {
    null_if((denominator == 0.0) | numerator.is_null(), numerator / denominator)
}

#[inline(always)]
pub fn root(value: f64) -> f64 {
    null_if(value.is_null(), value.sqrt())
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

    /// From its origin to that of another, or nothing if either has no rows.
    #[inline(always)]
    fn distance_to(&self, other: &Self) -> f64 {
        let has_none = (self.count == 0.0) | (other.count == 0.0);
        let distance = other.origin - self.origin;
        if has_none { 0.0 } else { distance }
    }

    /// The sum of the squared deviations from the mean, times the count. Reports divide by that
    /// only at the end, since divisions take most of their time.
    #[inline(always)]
    fn scaled_squares(&self) -> f64 {
        at_least_zero(self.count * self.sums[1] - self.sums[0] * self.sums[0])
    }

    #[inline(always)]
    fn variance_with(&self, freedom: f64) -> f64 {
        null_if(freedom <= 0.0, self.scaled_squares() / (self.count * freedom))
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
    /// The central moments, and whether there are fewer than `least` values or they do not differ.
    #[inline(always)]
    fn central(&self, least: f64) -> ([f64; 3], bool) {
        let (n, [_, m2, m3, m4]) = (self.count, self.shifted(-self.sums[0] / self.count));
        ([m2 / n, m3 / n, m4 / n], !((n >= least) & (m2 / n > 0.0)))
    }

    #[inline(always)]
    pub fn skew(&self, biased: bool) -> f64 {
        let (n, ([m2, m3, _], has_none)) =
            (self.count, self.central(if biased { 2.0 } else { 3.0 }));
        let skew = m3 / (m2 * m2.sqrt());
        let skew = if n == 2.0 { 0.0 } else { skew };
        null_if(has_none, if biased { skew } else { skew * (n * (n - 1.0)).sqrt() / (n - 2.0) })
    }

    #[inline(always)]
    pub fn kurtosis(&self, biased: bool) -> f64 {
        let (n, ([m2, _, m4], has_none)) =
            (self.count, self.central(if biased { 3.0 } else { 4.0 }));
        let kurtosis = m4 / (m2 * m2);
        let excess = ((n + 1.0) * kurtosis - 3.0 * (n - 1.0)) * (n - 1.0) / ((n - 2.0) * (n - 3.0));
        null_if(has_none, if biased { kurtosis } else { excess + 3.0 })
    }
}

impl Lanewise for Moments<false> {
    fields!(count: f64, origin: f64, sums[0]: f64, sums[1]: f64);
}

impl Lanewise for Moments<true> {
    fields!(count: f64, origin: f64, sums[0]: f64, sums[1]: f64, sums[2]: f64, sums[3]: f64);
}

impl<const HIGHER: bool> Summary for Moments<HIGHER>
where
    Self: Lanewise,
{
    type In = f64;

    #[inline(always)]
    fn add(&mut self, row: &f64) {
        self.origin.replace_if(self.count == 0.0, row);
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
        let more = later.shifted(self.distance_to(later));
        self.origin.replace_if(self.count == 0.0, &later.origin);
        self.count += later.count;
        self.sums[0] += more[0];
        self.sums[1] += more[1];
        if HIGHER {
            self.sums[2] += more[2];
            self.sums[3] += more[3];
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
        null_if(freedom <= 0.0, self.scaled_products() / (self.x.count * freedom))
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
        let correlation = (self.scaled_products() / (x * y).sqrt()).clamp(-1.0, 1.0);
        null_if((n < 2.0) | (x < least) | (y < least), correlation)
    }

    #[inline(always)]
    pub fn slope(&self) -> f64 {
        quotient(self.scaled_products(), self.x.scaled_squares())
    }

    #[inline(always)]
    pub fn intercept(&self) -> f64 {
        let (slope, (y, x)) = (self.slope(), self.means());
        null_if(slope.is_null(), y - slope * x)
    }

    #[inline(always)]
    pub fn mean_squared_error(&self) -> f64 {
        let slope = self.slope();
        let error = self.y.population_variance() - slope * self.population_covariance();
        null_if(slope.is_null(), at_least_zero(error))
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
        let (dy, dx) = (self.y.distance_to(&later.y), self.x.distance_to(&later.x));
        self.products +=
            later.products + dy * later.x.sums[0] + dx * (later.y.sums[0] + later.x.count * dy);
        self.y.merge(&later.y);
        self.x.merge(&later.x);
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
        let Comoments { y, x, products } = &self.line;
        let first_weight = x.origin + 1.0;
        let weights = first_weight * x.count + x.sums[0];
        null_if(x.count == 0.0, y.origin + (first_weight * y.sums[0] + products) / weights)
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
        let before = self.line.clone();
        self.line.add(&(*row, self.rows));
        self.line.choose(row.is_null(), &before);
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
        null_if(!self.seen, self.products)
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
