//! Distribution functions, their inverses and densities. A result that is not finite is null.

use super::dense::{finite_at, not_negative_at, positive_at};
use crate::column::Scalar;
use crate::error::{Error, Result};
use crate::function::{Call, builtins, lift};
use crate::kernels::elementwise::map_real;
use crate::kernels::stats::distributions::{
    Harmonic, Law, MAX_SHAPE, chi_square_density, f_density, kolmogorov_survival, normal_density,
};
use crate::value::Value;

builtins! {
    /// The chance that a beta-distributed value is at most `X`.
    /// > round(cdfBeta(2, 1, 0.5), 4)
    /// 0.25
    "cdfBeta(alpha: number, beta: number, X: numbers) -> DOUBLE",
        Elementwise, |call| cdf(call, beta);
    /// The least value at which `cdfBeta` reaches `X`.
    /// > round(invBeta(2, 1, 0.25), 4)
    /// 0.5
    "invBeta(alpha: number, beta: number, X: numbers) -> DOUBLE",
        Elementwise, |call| quantile(call, beta);
    /// The chance that the number of successes in `trials` tries is at most `X`.
    /// > round(cdfBinomial(2, 0.5, 0 1 2), 4)
    /// [0.25,0.75,1]
    "cdfBinomial(trials: integer, p: number, X: numbers) -> DOUBLE",
        Elementwise, |call| cdf(call, binomial);
    /// The least value at which `cdfBinomial` reaches `X`.
    /// > round(invBinomial(2, 0.5, 0.2 0.6 0.9), 4)
    /// [0,1,2]
    "invBinomial(trials: integer, p: number, X: numbers) -> DOUBLE",
        Elementwise, |call| quantile(call, binomial);
    /// The chance that a chi-squared value is at most `X`.
    /// > round(cdfChiSquare(2, 2 * log(4)), 4)
    /// 0.75
    "cdfChiSquare(df: number, X: numbers) -> DOUBLE",
        Elementwise, |call| cdf(call, chi_square);
    /// The least value at which `cdfChiSquare` reaches `X`.
    /// > round(invChiSquare(1, 0.95), 4)
    /// 3.8415
    "invChiSquare(df: number, X: numbers) -> DOUBLE",
        Elementwise, |call| quantile(call, chi_square);
    /// The chance that an exponentially distributed value is at most `X`.
    /// > round(cdfExp(3, 3 * log(2)), 4)
    /// 0.5
    "cdfExp(mean: number, X: numbers) -> DOUBLE",
        Elementwise, |call| cdf(call, exponential);
    /// The least value at which `cdfExp` reaches `X`.
    /// > round(invExp(10, 0.5), 4)
    /// 6.9315
    "invExp(mean: number, X: numbers) -> DOUBLE",
        Elementwise, |call| quantile(call, exponential);
    /// The chance that an F-distributed value is at most `X`.
    /// > round(cdfF(2, 2, 3), 4)
    /// 0.75
    "cdfF(numeratorDF: number, denominatorDF: number, X: numbers) -> DOUBLE",
        Elementwise, |call| cdf(call, fisher);
    /// The least value at which `cdfF` reaches `X`.
    /// > round(invF(2, 2, 0.75), 4)
    /// 3
    "invF(numeratorDF: number, denominatorDF: number, X: numbers) -> DOUBLE",
        Elementwise, |call| quantile(call, fisher);
    /// The chance that a gamma-distributed value is at most `X`.
    /// > round(cdfGamma(2, 5, 5), 4)
    /// 0.2642
    "cdfGamma(shape: number, scale: number, X: numbers) -> DOUBLE",
        Elementwise, |call| cdf(call, gamma);
    /// The least value at which `cdfGamma` reaches `X`.
    /// > round(invGamma(1, 10, 0.5), 4)
    /// 6.9315
    "invGamma(shape: number, scale: number, X: numbers) -> DOUBLE",
        Elementwise, |call| quantile(call, gamma);
    /// The chance that a logistically distributed value is at most `X`.
    /// > round(cdfLogistic(0, 1, log(3)), 4)
    /// 0.75
    "cdfLogistic(mean: number, s: number, X: numbers) -> DOUBLE",
        Elementwise, |call| cdf(call, logistic);
    /// The least value at which `cdfLogistic` reaches `X`.
    /// > round(invLogistic(0, 1, 0.75), 4)
    /// 1.0986
    "invLogistic(mean: number, s: number, X: numbers) -> DOUBLE",
        Elementwise, |call| quantile(call, logistic);
    /// The least value at which `cdfNormal` reaches `X`.
    /// > round(invNormal(0, 1, 0.5 0.975), 4)
    /// [0,1.96]
    "invNormal(mean: number, stdev: number, X: numbers) -> DOUBLE",
        Elementwise, |call| quantile(call, normal);
    /// The chance that a Poisson-distributed count is at most `X`.
    /// > round(cdfPoisson(2, 0 1), 4)
    /// [0.1353,0.406]
    "cdfPoisson(mean: number, X: numbers) -> DOUBLE",
        Elementwise, |call| cdf(call, poisson);
    /// The least value at which `cdfPoisson` reaches `X`.
    /// > round(invPoisson(2, 0.1 0.4 0.5), 4)
    /// [0,1,2]
    "invPoisson(mean: number, X: numbers) -> DOUBLE",
        Elementwise, |call| quantile(call, poisson);
    /// The chance that a value of Student's t distribution is at most `X`.
    /// > round(cdfStudent(1, [-1, 0, 1]), 4)
    /// [0.25,0.5,0.75]
    "cdfStudent(df: number, X: numbers) -> DOUBLE",
        Elementwise, |call| cdf(call, student);
    /// The least value at which `cdfStudent` reaches `X`.
    /// > round(invStudent(1, 0.25 0.75), 4)
    /// [-1,1]
    "invStudent(df: number, X: numbers) -> DOUBLE",
        Elementwise, |call| quantile(call, student);
    /// The chance that an evenly distributed value is at most `X`.
    /// > round(cdfUniform(2, 6, 3), 4)
    /// 0.25
    "cdfUniform(lower: number, upper: number, X: numbers) -> DOUBLE",
        Elementwise, |call| cdf(call, uniform);
    /// The least value at which `cdfUniform` reaches `X`.
    /// > round(invUniform(2, 6, 0.25), 4)
    /// 3
    "invUniform(lower: number, upper: number, X: numbers) -> DOUBLE",
        Elementwise, |call| quantile(call, uniform);
    /// The chance that a Weibull value of shape `alpha` and scale `beta` is at most `X`.
    /// > round(cdfWeibull(2, 5, 5), 4)
    /// 0.6321
    "cdfWeibull(alpha: number, beta: number, X: numbers) -> DOUBLE",
        Elementwise, |call| cdf(call, weibull);
    /// The least value at which `cdfWeibull` reaches `X`.
    /// > round(invWeibull(2, 1, 0.5), 4)
    /// 0.8326
    "invWeibull(alpha: number, beta: number, X: numbers) -> DOUBLE",
        Elementwise, |call| quantile(call, weibull);
    /// The chance that Kolmogorov's statistic is above `X`. Unlike the other `cdf` functions, it
    /// gives the upper tail.
    /// > round(cdfKolmogorov(1.358), 3)
    /// 0.05
    "cdfKolmogorov(X: numbers) -> DOUBLE", Elementwise, |call| each(call, kolmogorov_survival);
    /// The chance that a rank from 1 to `num` is at most `X`, under Zipf's law.
    /// > round(cdfZipf(2, 2, 0 1 2), 4)
    /// [0,0.8,1]
    "cdfZipf(num: integer, exponent: number, X: numbers) -> DOUBLE", Elementwise, zipf;
    /// The density of a chi-squared distribution.
    /// > pdfChiSquare(2, 0)
    /// 0.5
    "pdfChiSquare(df: number, X: numbers) -> DOUBLE", Elementwise, pdf_chi_square;
    /// The density of an F distribution.
    /// > round(pdfF(2, 2, 1), 4)
    /// 0.25
    "pdfF(numeratorDF: number, denominatorDF: number, X: numbers) -> DOUBLE", Elementwise, pdf_f;
    /// The density of a normal distribution.
    /// > round(pdfNormal(0, 1, 0), 4)
    /// 0.3989
    "pdfNormal(mean: number, stdev: number, X: numbers) -> DOUBLE", Elementwise, pdf_normal;
}

fn each(call: &Call, function: impl Fn(f64) -> f64 + Copy) -> Result<Value> {
    lift::numbers(std::slice::from_ref(call.arg("X")), |x| map_real(&x[0], function))
}

/// A function of `X` under the parameters before it, which `read` checks. A null parameter gives
/// nulls. A number out of range may come from a group's own values, and fails only that group.
pub fn each_under<P>(
    call: &Call,
    read: impl Fn(&Call) -> Result<P>,
    function: impl Fn(&P, f64) -> f64,
) -> Result<Value> {
    let given = || call.args[..call.position("X")].iter().map(Value::as_scalar);
    if given().any(|own| own.is_some_and(Scalar::is_null)) {
        call.check_kinds()?;
        return each(call, |_| f64::NAN);
    }
    match read(call) {
        Ok(parameters) => each(call, |x| function(&parameters, x)),
        Err(error) if given().all(|own| own.and_then(Scalar::as_f64).is_some()) => {
            Err(Error::degenerate(error.to_string()))
        }
        Err(error) => Err(error),
    }
}

fn cdf(call: &Call, law: fn(&Call) -> Result<Law>) -> Result<Value> {
    each_under(call, law, |law, x| law.cdf(x))
}

fn quantile(call: &Call, law: fn(&Call) -> Result<Law>) -> Result<Value> {
    each_under(call, law, |law, p| law.quantile(p))
}

pub fn mean_and_deviation(call: &Call) -> Result<(f64, f64)> {
    Ok((finite_at(call, 0)?, positive_at(call, 1)?))
}

fn shape_at(call: &Call, position: usize) -> Result<f64> {
    match positive_at(call, position)? {
        ..=MAX_SHAPE => call.float(position),
        _ => Err(call.wrong(position, "at most 1e15")),
    }
}

fn beta(call: &Call) -> Result<Law> {
    Ok(Law::Beta { alpha: shape_at(call, 0)?, beta: shape_at(call, 1)? })
}

fn binomial(call: &Call) -> Result<Law> {
    call.positive("trials")?;
    match call.float("p")? {
        p @ 0.0..=1.0 => Ok(Law::Binomial { trials: shape_at(call, 0)?, p }),
        _ => Err(call.wrong("p", "from 0 to 1")),
    }
}

fn chi_square(call: &Call) -> Result<Law> {
    shape_at(call, 0).map(Law::chi_square)
}

/// It is the Weibull distribution of shape 1.
fn exponential(call: &Call) -> Result<Law> {
    Ok(Law::Weibull { shape: 1.0, scale: positive_at(call, 0)? })
}

fn fisher(call: &Call) -> Result<Law> {
    Ok(Law::F { top: shape_at(call, 0)?, bottom: shape_at(call, 1)? })
}

fn gamma(call: &Call) -> Result<Law> {
    Ok(Law::Gamma { shape: shape_at(call, 0)?, scale: positive_at(call, 1)? })
}

fn logistic(call: &Call) -> Result<Law> {
    Ok(Law::Logistic { mean: finite_at(call, 0)?, scale: positive_at(call, 1)? })
}

fn normal(call: &Call) -> Result<Law> {
    mean_and_deviation(call).map(|(mean, deviation)| Law::Normal { mean, deviation })
}

fn poisson(call: &Call) -> Result<Law> {
    Ok(Law::Poisson { mean: shape_at(call, 0)? })
}

fn student(call: &Call) -> Result<Law> {
    Ok(Law::Student { degrees: shape_at(call, 0)? })
}

fn uniform(call: &Call) -> Result<Law> {
    match (finite_at(call, 0)?, finite_at(call, 1)?) {
        (lower, upper) if lower < upper => Ok(Law::Uniform { lower, upper }),
        _ => Err(call.wrong("upper", "above lower")),
    }
}

fn weibull(call: &Call) -> Result<Law> {
    Ok(Law::Weibull { shape: positive_at(call, 0)?, scale: positive_at(call, 1)? })
}

fn zipf(call: &mut Call) -> Result<Value> {
    let read = |call: &Call| {
        let ranks = call.positive("num")? as f64;
        let sums = Harmonic::new(not_negative_at(call, 1)?);
        Ok((ranks, sums.sum(ranks), sums))
    };
    each_under(
        call,
        read,
        |(ranks, total, sums), x| {
            if x.is_nan() { x } else { sums.sum(x.clamp(0.0, *ranks)) / total }
        },
    )
}

fn pdf_chi_square(call: &mut Call) -> Result<Value> {
    each_under(call, |call| shape_at(call, 0), |&degrees, x| chi_square_density(degrees, x))
}

fn pdf_f(call: &mut Call) -> Result<Value> {
    let read = |call: &Call| Ok((shape_at(call, 0)?, shape_at(call, 1)?));
    each_under(call, read, |&(top, bottom), x| f_density(top, bottom, x))
}

fn pdf_normal(call: &mut Call) -> Result<Value> {
    each_under(call, mean_and_deviation, |&(mean, deviation), x| {
        normal_density((x - mean) / deviation) / deviation
    })
}
