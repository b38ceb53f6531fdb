//! Random numbers, from the node's one seedable generator.

use rand::distr::weighted::WeightedIndex;
use rand::distr::{Distribution, Uniform};
use rand::seq::SliceRandom;
use rand::{Rng, RngExt, SeedableRng};
use rand_distr::{
    Beta, Binomial, ChiSquared, Exp, FisherF, Gamma, Normal, Open01, Poisson, StandardNormal,
    StudentT, Weibull,
};
use rand_xoshiro::Xoshiro256PlusPlus as Generator;

use super::numerics::{matrix_value, numbers_at, square_at};
use crate::builtins::shared::{dimensions, in_form_of, in_place};
use crate::column::{Category, Column, Type, Wide, memory};
use crate::error::{Result, error};
use crate::function::{Call, Intrinsic, builtins, lift};
use crate::kernels::linear::{self, Dense};
use crate::kernels::stats::distributions::Law;
use crate::value::{Matrix, Value};

builtins! {
    /// Makes the random numbers that follow the same on every run.
    /// > setRandomSeed(7); first = rand(1000, 5)
    /// > setRandomSeed(7); eqObj(first, rand(1000, 5))
    /// true
    "setRandomSeed(seed: integer) -> nothing", Effect, set_seed;
    /// Numbers from zero up to, but not including, a scalar `X`, or elements drawn from a vector.
    /// `count` may be a pair of rows and columns.
    /// > sort(distinct(rand(3, 1000)))
    /// [0,1,2]
    "rand(X, [count: integer|pair]) -> X", Volatile, rand;
    /// Draws from a normal distribution.
    /// > round(avg(norm(50, 2, 10000)))
    /// 50
    "norm(mean: number, std: number, count: integer|pair) -> DOUBLE", Volatile, normal,
        aliases = "normal";
    /// Draws from a normal distribution.
    /// > round(std(randNormal(50, 2, 10000)))
    /// 2
    "randNormal(mean: number, stdev: number, count: integer|pair) -> DOUBLE", Volatile, normal;
    /// Draws evenly from between two numbers.
    /// > all(between(randUniform(2, 3, 1000), 2:3))
    /// true
    "randUniform(lower: number, upper: number, count: integer|pair) -> DOUBLE", Volatile, uniform;
    /// Counts of successes in `trials` tries.
    /// > round(avg(randBinomial(20, 0.25, 10000)))
    /// 5
    "randBinomial(trials: integer, p: number, count: integer|pair) -> DOUBLE", Volatile, binomial;
    /// Draws from a Poisson distribution.
    /// > round(avg(randPoisson(4, 10000)))
    /// 4
    "randPoisson(mean: number, count: integer|pair) -> DOUBLE",
        Volatile, |call| draw(call, Poisson::new(call.float(0)?));
    /// Draws from an exponential distribution.
    /// > round(avg(randExp(3, 10000)))
    /// 3
    "randExp(mean: number, count: integer|pair) -> DOUBLE",
        Volatile, |call| draw(call, Exp::new(call.float(0)?.recip()));
    /// Draws from a gamma distribution.
    /// > round(avg(randGamma(3, 2, 10000)))
    /// 6
    "randGamma(shape: number, scale: number, count: integer|pair) -> DOUBLE",
        Volatile, |call| draw(call, Gamma::new(call.float(0)?, call.float(1)?));
    /// Draws from a beta distribution.
    /// > round(avg(randBeta(2, 8, 10000)), 1)
    /// 0.2
    "randBeta(alpha: number, beta: number, count: integer|pair) -> DOUBLE",
        Volatile, |call| draw(call, Beta::new(call.float(0)?, call.float(1)?));
    /// Draws from a chi-squared distribution.
    /// > round(avg(randChiSquare(5, 10000)))
    /// 5
    "randChiSquare(df: number, count: integer|pair) -> DOUBLE",
        Volatile, |call| draw(call, ChiSquared::new(call.float(0)?));
    /// Draws from Student's t distribution.
    /// > round(avg(randStudent(9, 10000)))
    /// 0
    "randStudent(df: number, count: integer|pair) -> DOUBLE",
        Volatile, |call| draw(call, StudentT::new(call.float(0)?));
    /// Draws from an F distribution.
    /// > round(med(randF(30, 30, 10000)), 1)
    /// 1
    "randF(numeratorDF: number, denominatorDF: number, count: integer|pair) -> DOUBLE",
        Volatile, |call| draw(call, FisherF::new(call.float(0)?, call.float(1)?));
    /// Draws from a logistic distribution.
    /// > round(avg(randLogistic(7, 1, 10000)))
    /// 7
    "randLogistic(mean: number, s: number, count: integer|pair) -> DOUBLE", Volatile, logistic;
    /// Draws from a Weibull distribution of shape `alpha` and scale `beta`.
    /// > round(avg(randWeibull(1, 3, 10000)))
    /// 3
    "randWeibull(alpha: number, beta: number, count: integer|pair) -> DOUBLE",
        Volatile, |call| draw(call, Weibull::new(call.float(1)?, call.float(0)?));
    /// Draws from a normal distribution of several variables. Each row is a draw, or without
    /// `sampleAsRow` each column.
    /// > draws = randMultivariateNormal(0 5, matrix(1 0.8, 0.8 1), 10000)
    /// > round(corr(draws[0], draws[1]), 1)
    /// 0.8
    "randMultivariateNormal(mean: vector, covar: matrix, count: integer, \
        [sampleAsRow: bool = true]) -> matrix", Volatile, multivariate_normal,
        aliases = "multivariateNormal";
    /// Draws elements of `v`, each as often as its weight in `p` says.
    /// > randDiscrete(`never`always, 0.0 1.0, 3)
    /// ["always","always","always"]
    "randDiscrete(v, p: numbers, count: integer|pair) -> v", Volatile, discrete;
    /// The elements in a random order.
    /// > sort(shuffle(1..5))
    /// [1,2,3,4,5]
    "shuffle(X) -> X", Volatile, shuffle;
    /// Puts the elements in a random order.
    /// > cards = 1..52
    /// > shuffle!(cards);
    /// > [isSorted(cards), sum(cards) == 1378]
    /// [false,true]
    "shuffle!(X) -> X", Mutating, |call| in_place(call, shuffle),
        intrinsic = Intrinsic::Shuffle;
}

fn set_seed(call: &mut Call) -> Result<Value> {
    *call.runtime().random.lock() = Generator::seed_from_u64(call.int("seed")?.cast_unsigned());
    Ok(Value::Nothing)
}

/// Shapes what `make` draws by `count`: a scalar without it, a vector for a number, a matrix for a
/// pair.
fn shaped(
    call: &Call,
    make: impl FnOnce(&mut Generator, usize) -> Result<Column>,
) -> Result<Value> {
    let drawn = |count: usize| {
        memory::check_rows(count, 16)?;
        make(&mut call.runtime().random.lock(), count)
    };
    match call.arg("count") {
        Value::Pair(_) => {
            let (rows, cols) = dimensions(call, call.position("count"))?;
            let values = drawn(rows * cols)?;
            Ok(if values.is_flat() {
                Matrix::new(values, rows, cols)?.into()
            } else {
                values.into()
            })
        }
        count if count.is_void() => Ok(Value::cell(&drawn(1)?, 0)),
        _ => Ok(drawn(call.count("count")?)?.into()),
    }
}

fn draw(
    call: &Call,
    distribution: Result<impl Distribution<f64>, impl std::fmt::Display>,
) -> Result<Value> {
    for index in 0..call.position("count") {
        if !call.float(index).is_ok_and(f64::is_finite) {
            return Err(call.wrong(index, "a finite number"));
        }
    }
    let distribution = distribution
        .map_err(|cause| error!("the distribution's parameters are not valid: {cause}"))?;
    shaped(call, |random, count| {
        Ok(distribution.sample_iter(random).take(count).collect::<Vec<_>>().into())
    })
}

fn uniform(call: &mut Call) -> Result<Value> {
    draw(call, Uniform::new_inclusive(call.float("lower")?, call.float("upper")?))
}

fn binomial(call: &mut Call) -> Result<Value> {
    let counts = Binomial::new(call.positive("trials")? as u64, call.float("p")?);
    draw(call, counts.map(|counts| counts.map(|count| count as f64)))
}

fn normal(call: &mut Call) -> Result<Value> {
    if call.float(1)? < 0.0 {
        return Err(call.wrong(1, "zero or more"));
    }
    draw(call, Normal::new(call.float(0)?, call.float(1)?))
}

fn logistic(call: &mut Call) -> Result<Value> {
    let (mean, scale) = (call.float("mean")?, call.float("s")?);
    let draws = Open01.map(|p| Law::Logistic { mean, scale }.quantile(p));
    draw(call, if scale > 0.0 { Ok(draws) } else { Err("s is not positive") })
}

fn multivariate_normal(call: &mut Call) -> Result<Value> {
    let (means, covariances) = (numbers_at(call, "mean")?, square_at(call, "covar")?);
    let (size, count) = (covariances.nrows(), call.positive("count")?);
    if means.len() != size {
        return Err(call.wrong("mean", "as long as a column of covar"));
    }
    let skew = linear::length((&covariances - &covariances.transpose()).as_slice());
    let is_symmetric = skew <= 1e-8 * linear::length(covariances.as_slice());
    let Some(root) = linear::square_root(&covariances)?.filter(|_| is_symmetric) else {
        return Err(error!("covar must be symmetric and positive semi-definite"));
    };
    memory::check_rows(size.saturating_mul(count), 24)?;
    let mut draws = Dense::zeros(size, count);
    for col in 0..count {
        call.host.poll()?;
        let noise: Vec<f64> =
            StandardNormal.sample_iter(&mut *call.runtime().random.lock()).take(size).collect();
        let draw = linear::column_mut(&mut draws, col);
        draw.copy_from_slice(&means);
        linear::add_multiple(draw, 1.0, &linear::apply(&root, &noise));
    }
    matrix_value(&if call.flag("sampleAsRow")? { draws.transpose() } else { draws })
}

fn rand(call: &mut Call) -> Result<Value> {
    let Value::Scalar(limit) = call.arg(0) else {
        let pool = call.column(0)?;
        let rows = Uniform::new(0, pool.len() as u32)
            .map_err(|_| call.wrong(0, "a number, or a vector with elements"))?;
        return shaped(call, |random, count| {
            Ok(pool.take(&rows.sample_iter(random).take(count).collect::<Vec<_>>()))
        });
    };
    let ty = limit.ty();
    shaped(call, |random, count| {
        let draws = 0..count;
        Ok(match (limit.as_i64(), limit.as_f64()) {
            _ if ty.category() == Category::Binary => {
                let bits = |_| {
                    Wide::from_bits(
                        u128::from(random.next_u64()) << 64 | u128::from(random.next_u64()),
                    )
                    .get()
                };
                Column::new(ty, draws.map(bits).collect::<Vec<_>>())
            }
            (Some(limit @ 1..), _) => match i32::try_from(limit) {
                Ok(limit) if ty.width() == 4 => Column::new(
                    ty,
                    draws.map(|_| random.random_range(0..limit)).collect::<Vec<_>>(),
                ),
                _ => Column::from_i64s(ty, draws.map(|_| random.random_range(0..limit)).collect()),
            },
            (None, Some(limit)) if limit > 0.0 => Column::new(
                Type::Double,
                draws.map(|_| random.random::<f64>() * limit).collect::<Vec<_>>(),
            )
            .cast(ty)?,
            _ => return Err(call.wrong(0, "a positive number or a vector")),
        })
    })
}

fn discrete(call: &mut Call) -> Result<Value> {
    let (pool, weights) = (call.column(0)?, call.column(1)?);
    let weights = weights.to_f64s()?;
    let unusable = || call.wrong("p", "a positive weight for each element of v");
    if weights.len() != pool.len() || !weights.iter().sum::<f64>().is_finite() {
        return Err(unusable());
    }
    let rows = WeightedIndex::new(&*weights).map_err(|_| unusable())?;
    shaped(call, |random, count| {
        Ok(pool
            .take(&rows.sample_iter(random).take(count).map(|row| row as u32).collect::<Vec<_>>()))
    })
}

fn shuffle(call: &mut Call) -> Result<Value> {
    let values = call.column(0)?;
    let mut rows = lift::matrices::all_rows(values.len());
    rows.shuffle(&mut *call.runtime().random.lock());
    in_form_of(call.arg(0), values.take(&rows))
}
