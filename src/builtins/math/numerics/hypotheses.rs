//! Tests of means, variances and locations, against each of the three alternatives. Nulls are left
//! out of a sample.

use super::dense::{
    finite_at, level_at, mean, positive_at, real, reals, record, sample_at, variance,
};
use crate::column::{Column, Frame, Scalar};
use crate::error::{Error, Result};
use crate::function::{Call, builtins};
use crate::kernels::stats::distributions::Law;
use crate::value::Value;

builtins! {
    /// Student's test that the mean of `X`, less that of any `Y`, is `mu`. It is Welch's unless
    /// `equalVar`. `stat` has the p-value and confidence interval for each alternative.
    /// > round(tTest(1 3, , 1).stat.pValue, 4)
    /// [0.5,0.75,0.25]
    "tTest(X: vector, [Y: vector], [mu: number = 0.0], [confLevel: number = 0.95], \
        [equalVar: bool = false]) -> dictionary", General, t_test;
    /// As `tTest`, where the standard deviations are known.
    /// > zTest(4 5 6 7, , 5, 0.5).zValue
    /// 2
    "zTest(X: vector, [Y: vector], [mu: number = 0.0], [sigmaX: number = 1.0], \
        [sigmaY: number = 1.0], [confLevel: number = 0.95]) -> dictionary", General, z_test;
    /// Tests that the variance of `X` is `ratio` times that of `Y`.
    /// > round(fTest(2 4 6, 1 2 3).stat.pValue, 4)
    /// [0.4,0.8,0.2]
    "fTest(X: vector, Y: vector, [ratio: number = 1.0], [confLevel: number = 0.95]) -> dictionary",
        General, f_test;
    /// Tests by ranks whether `Y` is shifted from `X`. The p-values are those of the normal
    /// approximation, with a correction for continuity if `correct`.
    /// > mannWhitneyUTest(1 2 4, 3 5 6).U
    /// 1
    "mannWhitneyUTest(X: vector, Y: vector, [correct: bool = true]) -> dictionary",
        General, mann_whitney;
}

/// The table of alternatives, from the p-values for "less" and "greater".
fn alternatives(subject: &str, supposed: f64, [less, greater]: [f64; 2]) -> Result<Frame> {
    let supposed = Scalar::from(supposed);
    let claim = |relation: &str| format!("{subject} is {relation} {supposed}");
    let claims = ["not equal to", "less than", "greater than"].map(claim);
    Frame::from_pairs([
        ("alternativeHypothesis", Column::from_strings(claims)?),
        ("pValue", reals([(2.0 * less.min(greater)).min(1.0), less, greater])),
    ])
}

/// Adds the confidence intervals. `bound` gives the value that the truth is below with some chance.
fn with_intervals(mut table: Frame, level: f64, bound: &dyn Fn(f64) -> f64) -> Result<Value> {
    let lower = [(1.0 - level) / 2.0, 0.0, 1.0 - level].map(bound);
    let upper = [(1.0 + level) / 2.0, level, 1.0].map(bound);
    table.set_column("lowerBound", lower.to_vec().into())?;
    table.set_column("upperBound", upper.to_vec().into())?;
    Ok(table.into())
}

fn constant() -> Error {
    Error::degenerate("the values are all the same, so the test has no statistic")
}

/// The table and the statistic for a mean, or a difference of means, with a standard error.
fn test_mean(call: &Call, estimate: f64, error: f64, law: Law) -> Result<(Value, f64)> {
    if error == 0.0 {
        return Err(constant());
    }
    let (supposed, level) = (finite_at(call, "mu")?, level_at(call, "confLevel")?);
    let statistic = (estimate - supposed) / error;
    let subject = if call.has("Y") { "difference of mean" } else { "true mean" };
    let table = alternatives(subject, supposed, [law.cdf(statistic), law.survival(statistic)])?;
    Ok((with_intervals(table, level, &|p| estimate + error * law.quantile(p))?, statistic))
}

fn t_test(call: &mut Call) -> Result<Value> {
    let x = sample_at(call, "X", 2)?;
    let (n, mut estimate) = (x.len() as f64, mean(&x));
    let (method, squared_error, degrees) = if call.has("Y") {
        let y = sample_at(call, "Y", 2)?;
        let m = y.len() as f64;
        estimate -= mean(&y);
        if call.flag("equalVar")? {
            let pooled = ((n - 1.0) * variance(&x) + (m - 1.0) * variance(&y)) / (n + m - 2.0);
            ("Two sample t-test", pooled / n + pooled / m, n + m - 2.0)
        } else {
            let (a, b) = (variance(&x) / n, variance(&y) / m);
            let inverse = (a / (a + b)).powi(2) / (n - 1.0) + (b / (a + b)).powi(2) / (m - 1.0);
            ("Welch two sample t-test", a + b, inverse.recip())
        }
    } else {
        ("One sample t-test", variance(&x) / n, n - 1.0)
    };
    let (table, t) = test_mean(call, estimate, squared_error.sqrt(), Law::Student { degrees })?;
    record([
        ("stat", table),
        ("df", real(degrees)),
        ("confLevel", real(call.float("confLevel")?)),
        ("method", method.into()),
        ("tValue", real(t)),
    ])
}

fn z_test(call: &mut Call) -> Result<Value> {
    let summary = |sample: &str, sigma: &str| -> Result<(f64, f64)> {
        let values = sample_at(call, sample, 1)?;
        Ok((mean(&values), positive_at(call, sigma)? / (values.len() as f64).sqrt()))
    };
    let x = summary("X", "sigmaX")?;
    let y = if call.has("Y") { summary("Y", "sigmaY")? } else { (0.0, 0.0) };
    let (table, z) = test_mean(call, x.0 - y.0, x.1.hypot(y.1), Law::STANDARD_NORMAL)?;
    let method = if call.has("Y") { "Two sample z-test" } else { "One sample z-test" };
    record([
        ("stat", table),
        ("confLevel", real(call.float("confLevel")?)),
        ("method", method.into()),
        ("zValue", real(z)),
    ])
}

fn f_test(call: &mut Call) -> Result<Value> {
    let (x, y) = (sample_at(call, "X", 2)?, sample_at(call, "Y", 2)?);
    let (supposed, level) = (positive_at(call, "ratio")?, level_at(call, "confLevel")?);
    let (estimate, top, bottom) = (variance(&x) / variance(&y), x.len() - 1, y.len() - 1);
    if !estimate.is_normal() {
        return Err(constant());
    }
    let (f, law) = (estimate / supposed, Law::F { top: top as f64, bottom: bottom as f64 });
    let table = alternatives("ratio of variances", supposed, [law.cdf(f), law.survival(f)])?;
    record([
        ("numeratorDf", top.into()),
        ("stat", with_intervals(table, level, &|p| estimate / law.quantile(1.0 - p))?),
        ("denominatorDf", bottom.into()),
        ("confLevel", real(level)),
        ("fValue", real(f)),
        ("method", "F test to compare two variances".into()),
    ])
}

/// For each distinct value in ascending order, how often each of two samples has it.
pub fn tallies(x: &[f64], y: &[f64]) -> Vec<[f64; 2]> {
    let mut all: Vec<(f64, bool)> =
        x.iter().map(|&x| (x, false)).chain(y.iter().map(|&y| (y, true))).collect();
    all.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let tally = |tied: &[(f64, bool)]| {
        let of_y = tied.iter().filter(|value| value.1).count();
        [(tied.len() - of_y) as f64, of_y as f64]
    };
    all.chunk_by(|a, b| a.0 == b.0).map(tally).collect()
}

fn mann_whitney(call: &mut Call) -> Result<Value> {
    let (x, y) = (sample_at(call, "X", 1)?, sample_at(call, "Y", 1)?);
    let (tallies, corrects) = (tallies(&x, &y), call.flag("correct")?);
    if tallies.len() == 1 {
        return Err(constant());
    }
    // A win is a pair in which Y is the larger, and a tie is half of one.
    let (mut wins, mut below, mut ties) = (0.0, 0.0, 0.0);
    for [of_x, of_y] in tallies {
        wins += of_y * (below + of_x / 2.0);
        below += of_x;
        ties += (of_x + of_y).powi(3) - (of_x + of_y);
    }
    let (pairs, count) = (x.len() as f64 * y.len() as f64, (x.len() + y.len()) as f64);
    let deviation = (pairs / 12.0 * (count + 1.0 - ties / count / (count - 1.0))).sqrt();
    let (law, step) = (Law::Normal { mean: pairs / 2.0, deviation }, f64::from(corrects) / 2.0);
    let p_values = [law.cdf(wins + step), law.survival(wins - step)];
    record([
        ("stat", alternatives("true location shift", 0.0, p_values)?.into()),
        ("correct", corrects.into()),
        ("method", "Mann-Whitney U test".into()),
        ("U", real(wins.min(pairs - wins))),
    ])
}
