//! Probability distributions, on CDFLIB's incomplete beta and gamma functions.

use std::f64::consts::{SQRT_2, TAU};

use cdflib::special::{beta_log, dinvnr, gamma_log, try_beta_inc, try_gamma_inc};

/// A distribution. With parameters out of range, its functions give NaN.
#[derive(Debug, Clone, Copy)]
pub enum Law {
    Beta { alpha: f64, beta: f64 },
    Binomial { trials: f64, p: f64 },
    F { top: f64, bottom: f64 },
    Gamma { shape: f64, scale: f64 },
    Logistic { mean: f64, scale: f64 },
    Normal { mean: f64, deviation: f64 },
    Poisson { mean: f64 },
    Student { degrees: f64 },
    Uniform { lower: f64, upper: f64 },
    Weibull { shape: f64, scale: f64 },
}

/// The chances of a value up to some point, and above it. Each has its own digits, so a tiny
/// p-value is not lost in a subtraction from 1.
type Tails = (f64, f64);

const UNDEFINED: Tails = (f64::NAN, f64::NAN);
/// The series need not end for larger shapes and degrees of freedom.
pub const MAX_SHAPE: f64 = 1e15;

fn is_shape(value: f64) -> bool {
    value > 0.0 && value <= 2.0 * MAX_SHAPE
}

/// The beta distribution at the point whose odds are `x` to `y`.
fn beta_tails(a: f64, b: f64, x: f64, y: f64) -> Tails {
    if !is_shape(a) || !is_shape(b) || (x / y).is_nan() {
        return UNDEFINED;
    }
    try_beta_inc(a, b, (1.0 + y / x).recip(), (1.0 + x / y).recip()).unwrap_or(UNDEFINED)
}

fn gamma_tails(shape: f64, x: f64) -> Tails {
    match x {
        _ if !is_shape(shape) => UNDEFINED,
        1e300.. => (1.0, 0.0),
        _ => try_gamma_inc(shape, x).unwrap_or(UNDEFINED),
    }
}

fn swapped((lower, upper): Tails) -> Tails {
    (upper, lower)
}

/// The least number from zero up for which something holds that goes on holding. Positive doubles
/// are in the order of their bits, so it takes 63 steps at any scale.
fn least(holds: impl Fn(f64) -> bool) -> f64 {
    let (mut low, mut high) = (0, f64::INFINITY.to_bits());
    while low < high {
        let middle = low.midpoint(high);
        if holds(f64::from_bits(middle)) { high = middle } else { low = middle + 1 }
    }
    f64::from_bits(low)
}

impl Law {
    pub const STANDARD_NORMAL: Law = Law::Normal { mean: 0.0, deviation: 1.0 };

    pub fn chi_square(degrees: f64) -> Law {
        Law::Gamma { shape: degrees / 2.0, scale: 2.0 }
    }

    fn support(self) -> (f64, f64) {
        match self {
            Law::Beta { .. } => (0.0, 1.0),
            Law::Binomial { trials, .. } => (0.0, trials),
            Law::Uniform { lower, upper } => (lower, upper),
            Law::Logistic { .. } | Law::Normal { .. } | Law::Student { .. } => {
                (f64::NEG_INFINITY, f64::INFINITY)
            }
            _ => (0.0, f64::INFINITY),
        }
    }

    fn tails(self, x: f64) -> Tails {
        let (lowest, highest) = self.support();
        match self {
            _ if x.is_nan() => UNDEFINED,
            _ if x < lowest => (0.0, 1.0),
            _ if x >= highest => (1.0, 0.0),
            Law::Beta { alpha, beta } => beta_tails(alpha, beta, x.abs(), 1.0 - x),
            Law::Binomial { trials, p } => {
                beta_tails(trials - x.floor(), x.floor() + 1.0, 1.0 - p, p.abs())
            }
            Law::F { top, bottom } => beta_tails(top / 2.0, bottom / 2.0, top * x.abs(), bottom),
            Law::Gamma { shape, scale } => gamma_tails(shape, x / scale),
            Law::Logistic { mean, scale } => {
                let z = (x - mean) / scale;
                ((1.0 + (-z).exp()).recip(), (1.0 + z.exp()).recip())
            }
            Law::Normal { mean, deviation } => {
                let z = (x - mean) / deviation / SQRT_2;
                (libm::erfc(-z) / 2.0, libm::erfc(z) / 2.0)
            }
            Law::Poisson { mean } => {
                swapped(gamma_tails(x.min(MAX_SHAPE * 1.5).floor() + 1.0, mean))
            }
            Law::Student { degrees } => {
                let (inside, outside) = beta_tails(0.5, degrees / 2.0, x * x, degrees);
                let tails = (0.5 + inside / 2.0, outside / 2.0);
                if x < 0.0 { swapped(tails) } else { tails }
            }
            Law::Uniform { lower, upper } => {
                ((x - lower) / (upper - lower), (upper - x) / (upper - lower))
            }
            Law::Weibull { shape, scale } => {
                let hazard = (x.abs() / scale).powf(shape);
                (-(-hazard).exp_m1(), (-hazard).exp())
            }
        }
    }

    /// The chance of a value up to `x`.
    pub fn cdf(self, x: f64) -> f64 {
        self.tails(x).0
    }

    /// The chance of a value above `x`.
    pub fn survival(self, x: f64) -> f64 {
        self.tails(x).1
    }

    /// The least value at which the distribution function reaches `p`.
    pub fn quantile(self, p: f64) -> f64 {
        match self {
            _ if !(0.0..=1.0).contains(&p) => f64::NAN,
            _ if p == 0.0 => self.support().0,
            _ if p == 1.0 => self.support().1,
            Law::Logistic { mean, scale } => mean + scale * (p / (1.0 - p)).ln(),
            Law::Normal { mean, .. } if p == 0.5 => mean,
            Law::Normal { mean, deviation } => mean + deviation * dinvnr(p, 1.0 - p),
            Law::Uniform { lower, upper } => lower + p * (upper - lower),
            Law::Weibull { shape, scale } => scale * (-(-p).ln_1p()).powf(shape.recip()),
            _ if self.cdf(0.5).is_nan() => f64::NAN,
            Law::Student { .. } if p < 0.5 => -least(|x| self.survival(x) <= p),
            Law::Binomial { .. } | Law::Poisson { .. } => least(|x| self.cdf(x) >= p),
            _ if p < 0.5 => least(|x| self.cdf(x) >= p),
            _ => least(|x| self.survival(x) <= 1.0 - p),
        }
    }
}

pub fn normal_density(z: f64) -> f64 {
    (-z * z / 2.0).exp() / TAU.sqrt()
}

/// The logarithm of a power, where zero to the power of zero is one.
fn log_power(x: f64, exponent: f64) -> f64 {
    if exponent == 0.0 { 0.0 } else { exponent * x.ln() }
}

pub fn chi_square_density(degrees: f64, x: f64) -> f64 {
    let (shape, half) = (degrees / 2.0, x / 2.0);
    if x < 0.0 { 0.0 } else { (log_power(half, shape - 1.0) - half - gamma_log(shape)).exp() / 2.0 }
}

pub fn f_density(top: f64, bottom: f64, x: f64) -> f64 {
    let (a, b, odds) = (top / 2.0, bottom / 2.0, x * top / bottom);
    let log = log_power(odds, a - 1.0) - (a + b) * odds.ln_1p() - beta_log(a, b);
    if x < 0.0 { 0.0 } else { log.exp() * top / bottom }
}

/// The chance that Kolmogorov's statistic exceeds `x`, by whichever series converges at once.
pub fn kolmogorov_survival(x: f64) -> f64 {
    let terms = (1..=6).map(f64::from);
    if x < 0.1 {
        1.0
    } else if x < 1.0 {
        let term = |k: f64| (-((2.0 * k - 1.0) * TAU / x).powi(2) / 32.0).exp();
        1.0 - TAU.sqrt() / x * terms.map(term).sum::<f64>()
    } else {
        2.0 * terms.rfold(0.0, |rest, k| (-2.0 * (k * x).powi(2)).exp() - rest)
    }
}

/// Sums of `k^-exponent` for `k` from 1, which make Zipf's distribution.
pub struct Harmonic {
    exponent: f64,
    first_sums: Vec<f64>,
}

impl Harmonic {
    /// Beyond so many terms, the Euler-Maclaurin formula is right to the last digit.
    const SUMMED: usize = 1000;

    pub fn new(exponent: f64) -> Harmonic {
        let mut first_sums = vec![0.0];
        for k in 1..=Self::SUMMED {
            first_sums.push(first_sums[k - 1] + (k as f64).powf(-exponent));
        }
        Harmonic { exponent, first_sums }
    }

    pub fn sum(&self, terms: f64) -> f64 {
        if let Some(&sum) = self.first_sums.get(terms as usize) {
            return sum;
        }
        let (s, from, to) = (self.exponent, Self::SUMMED as f64, terms.floor());
        let (span, rise) = ((to / from).ln(), 1.0 - s);
        let integral =
            if rise == 0.0 { span } else { from.powf(rise) * (rise * span).exp_m1() / rise };
        let correction = |k: f64| k.powf(-s) * (0.5 - s / k / 12.0);
        self.first_sums[Self::SUMMED] + integral + correction(to) - correction(from)
    }
}
