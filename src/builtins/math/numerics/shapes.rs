//! Tests of the distribution that a sample comes from.

use std::f64::consts::{FRAC_1_SQRT_2, PI};

use super::dense::{complete, mean, numbers_at, real, record, sample_at, scatter};
use super::hypotheses::tallies;
use crate::builtins::shared::columns_at;
use crate::error::{Error, Result, bail};
use crate::function::{Call, builtins};
use crate::kernels::linear::{dot, polynomial};
use crate::kernels::stats::distributions::{Law, kolmogorov_survival};
use crate::value::Value;

builtins! {
    /// Tests that the counts in a vector are in the proportions of `Y`, or else equal. For a matrix
    /// or table of counts, it tests that rows and columns are independent.
    /// > round(chiSquareTest(30 10, 1 1).chiSquaredValue, 6)
    /// 10
    "chiSquareTest(X: numbers, [Y: numbers]) -> dictionary", General, chi_square;
    /// The Kolmogorov-Smirnov test that two samples have one distribution. The p-value is
    /// asymptotic.
    /// > ksTest(1 2 3 4, 3 4 5 6).D
    /// 0.5
    "ksTest(X: vector, Y: vector) -> dictionary", General, kolmogorov_smirnov;
    /// The Shapiro-Wilk test that a sample is normal. The p-value is reliable up to 5,000 values.
    /// > round(shapiroTest(1 2 4).W, 4)
    /// 0.9643
    "shapiroTest(X: vector) -> dictionary", General, shapiro_wilk;
}

fn chi_square(call: &mut Call) -> Result<Value> {
    let columns = columns_at(call, 0)?;
    let counts = columns.iter().map(|own| complete(own, "X")).collect::<Result<Vec<_>>>()?;
    let (rows, is_table) = (counts[0].len(), call.arg(0).as_vector().is_none());
    // Each column is expected to be in these proportions.
    let shares = match call.optional("Y", numbers_at)? {
        Some(_) if is_table => bail!("Y cannot be given when X is a matrix or a table"),
        Some(shares) if shares.len() != rows => return Err(call.wrong("Y", "as long as X")),
        Some(shares) => shares,
        None if is_table => (0..rows).map(|row| counts.iter().map(|own| own[row]).sum()).collect(),
        None => vec![1.0; rows],
    };
    if counts.iter().flatten().any(|&count| count < 0.0) {
        bail!("X holds counts, which cannot be negative");
    }
    let degrees = rows.saturating_sub(1) * if is_table { counts.len() - 1 } else { 1 };
    if degrees == 0 {
        return Err(Error::degenerate("X needs two or more categories"));
    }
    let (whole, mut statistic) = (shares.iter().sum::<f64>(), 0.0);
    for column in &counts {
        let total: f64 = column.iter().sum();
        for (count, &share) in column.iter().zip(&shares) {
            if share <= 0.0 || total == 0.0 {
                return Err(Error::degenerate("every expected count must be positive"));
            }
            let expected = total * share / whole;
            statistic += (count - expected).powi(2) / expected;
        }
    }
    let method = if is_table {
        "Pearson's Chi-squared test"
    } else {
        "Chi-squared test for given expected values"
    };
    record([
        ("pValue", real(Law::chi_square(degrees as f64).survival(statistic))),
        ("df", degrees.into()),
        ("chiSquaredValue", real(statistic)),
        ("method", method.into()),
    ])
}

fn kolmogorov_smirnov(call: &mut Call) -> Result<Value> {
    let (x, y) = (sample_at(call, "X", 1)?, sample_at(call, "Y", 1)?);
    let (n, m) = (x.len() as f64, y.len() as f64);
    let (mut lead, mut widest): (f64, f64) = (0.0, 0.0);
    for [of_x, of_y] in tallies(&x, &y) {
        lead += of_x * m - of_y * n;
        widest = widest.max(lead.abs());
    }
    // Stephens's correction for small samples. The manual's figures round the effective size down.
    let (distance, root) = (widest / (n * m), (n * m / (n + m)).floor().max(1.0).sqrt());
    let statistic = distance * (root + 0.12 + 0.11 / root);
    record([
        ("ksValue", real(statistic)),
        ("pValue", real(kolmogorov_survival(statistic))),
        ("D", real(distance)),
        ("method", "Two-sample Kolmogorov-Smirnov test".into()),
    ])
}

/// The weights of the sorted values, by Royston's approximation (algorithm AS R94).
fn shapiro_weights(count: usize) -> Vec<f64> {
    const CORRECTIONS: [[f64; 6]; 2] = [
        [0.0, 0.221157, -0.147981, -2.07119, 4.434685, -2.706056],
        [0.0, 0.042981, -0.293762, -1.752461, 5.682633, -3.582633],
    ];
    if count == 3 {
        return vec![-FRAC_1_SQRT_2, 0.0, FRAC_1_SQRT_2];
    }
    let (n, ends) = (count as f64, if count > 5 { 2 } else { 1 });
    let score = |rank: usize| Law::STANDARD_NORMAL.quantile((rank as f64 - 0.375) / (n + 0.25));
    let mut weights: Vec<f64> = (1..=count).map(score).collect();
    let length = dot(&weights, &weights).sqrt();
    for (end, correction) in CORRECTIONS[..ends].iter().enumerate() {
        weights[end] = weights[end] / length - polynomial(correction, n.sqrt().recip());
        weights[count - 1 - end] = -weights[end];
    }
    // The others are scaled so that the squares of all add up to one.
    let rest = 1.0 - 2.0 * dot(&weights[..ends], &weights[..ends]);
    let middle = &mut weights[ends..count - ends];
    let scale = (rest / dot(middle, middle)).sqrt();
    middle.iter_mut().for_each(|weight| *weight *= scale);
    weights
}

fn shapiro_p_value(w: f64, count: usize) -> f64 {
    let (n, y) = (count as f64, (1.0 - w).ln());
    let (y, mean, log_deviation) = match count {
        3 => return (6.0 / PI * w.sqrt().asin() - 2.0).clamp(0.0, 1.0),
        ..12 => (
            -(0.459 * n - 2.273 - y).max(0.0).ln(),
            polynomial(&[0.544, -0.39978, 0.025054, -6.714e-4], n),
            polynomial(&[1.3822, -0.77857, 0.062767, -0.0020322], n),
        ),
        _ => (
            y,
            polynomial(&[-1.5861, -0.31082, -0.083751, 0.0038915], n.ln()),
            polynomial(&[-0.4803, -0.082676, 0.0030302], n.ln()),
        ),
    };
    Law::Normal { mean, deviation: log_deviation.exp() }.survival(y)
}

fn shapiro_wilk(call: &mut Call) -> Result<Value> {
    let mut values = sample_at(call, "X", 3)?;
    let (centre, scatter) = (mean(&values), scatter(&values));
    if scatter == 0.0 {
        return Err(Error::degenerate("the values are all the same"));
    }
    values.sort_unstable_by(f64::total_cmp);
    values.iter_mut().for_each(|value| *value -= centre);
    let w = (dot(&shapiro_weights(values.len()), &values).powi(2) / scatter).min(1.0);
    record([
        ("method", "Shapiro-Wilk normality test".into()),
        ("pValue", real(shapiro_p_value(w, values.len()))),
        ("W", real(w)),
    ])
}
