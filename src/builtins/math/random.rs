//! Random numbers, from the node's one seedable generator.

use rand::distr::weighted::WeightedIndex;
use rand::distr::{Distribution, Uniform};
use rand::seq::SliceRandom;
use rand::{Rng, RngExt, SeedableRng};
use rand_distr as distributions;
use rand_xoshiro::Xoshiro256PlusPlus as Generator;

use crate::builtins::vectors::{in_form_of, in_place};
use crate::column::{Category, Column, Type, Wide, memory};
use crate::error::{Result, error};
use crate::function::{Call, builtins, lift};
use crate::value::{Matrix, Value};

builtins! {
    /// Makes the random numbers that follow the same on every run.
    "setRandomSeed(seed)", Effect, |call| {
        *call.runtime().random.lock() = Generator::seed_from_u64(call.int(0)? as u64);
        Ok(Value::Nothing)
    };
    /// Numbers from zero up to, but not including, a scalar `X`, or elements drawn from a vector. `count` may be a pair of rows and columns.
    "rand(X, [count])", Volatile, rand;
    /// Draws from a normal distribution.
    "norm(mean, std, count)", Volatile, normal, aliases = "normal";
    /// Draws from a normal distribution.
    "randNormal(mean, stdev, count)", Volatile, normal;
    /// Draws evenly from between two numbers.
    "randUniform(lower, upper, count)", Volatile, |call| draw(call, Uniform::new_inclusive(call.float(0)?, call.float(1)?));
    /// Counts of successes in `trials` tries.
    "randBinomial(trials, p, count)", Volatile, |call| {
        let counts = distributions::Binomial::new(call.positive(0)? as u64, call.float(1)?);
        draw(call, counts.map(|counts| counts.map(|count| count as f64)))
    };
    /// Draws from a Poisson distribution.
    "randPoisson(mean, count)", Volatile, |call| draw(call, distributions::Poisson::new(call.float(0)?));
    /// Draws from an exponential distribution.
    "randExp(mean, count)", Volatile, |call| draw(call, distributions::Exp::new(call.float(0)?.recip()));
    /// Draws from a gamma distribution.
    "randGamma(shape, scale, count)", Volatile, |call| draw(call, distributions::Gamma::new(call.float(0)?, call.float(1)?));
    /// Draws from a beta distribution.
    "randBeta(alpha, beta, count)", Volatile, |call| draw(call, distributions::Beta::new(call.float(0)?, call.float(1)?));
    /// Draws from a chi-squared distribution.
    "randChiSquare(df, count)", Volatile, |call| draw(call, distributions::ChiSquared::new(call.float(0)?));
    /// Draws from Student's t distribution.
    "randStudent(df, count)", Volatile, |call| draw(call, distributions::StudentT::new(call.float(0)?));
    /// Draws elements of `v`, each as often as its weight in `p` says.
    "randDiscrete(v, p, count)", Volatile, discrete;
    /// The elements in a random order.
    "shuffle(X)", Volatile, shuffle;
    /// Puts the elements in a random order.
    "shuffle!(X)", Mutating, |call| in_place(call, shuffle);
}

/// Shapes what `make` draws by the argument at `index`: a scalar without it, a vector for a count, a matrix for a pair.
fn shaped(
    call: &Call,
    index: usize,
    make: impl FnOnce(&mut Generator, usize) -> Result<Column>,
) -> Result<Value> {
    let shape = matches!(call.arg(index), Value::Pair(_))
        .then(|| super::dimensions(call, index))
        .transpose()?;
    let count = match shape {
        Some((rows, cols)) => rows * cols,
        None => call.optional(index, Call::count)?.unwrap_or(1),
    };
    memory::check_rows(count, 16)?;
    let values = make(&mut call.runtime().random.lock(), count)?;
    Ok(match shape {
        Some((rows, cols)) if values.is_flat() => Matrix::new(values, rows, cols)?.into(),
        None if !call.has(index) => Value::cell(&values, 0),
        _ => values.into(),
    })
}

fn draw(
    call: &Call,
    distribution: Result<impl Distribution<f64>, impl std::fmt::Display>,
) -> Result<Value> {
    let count_at = call.builtin.signature().most - 1;
    if let Some(index) = (0..count_at).find(|&index| !call.float(index).is_ok_and(f64::is_finite)) {
        return Err(call.wrong(index, "a finite number"));
    }
    let distribution = distribution
        .map_err(|cause| error!("the distribution's parameters are not valid: {cause}"))?;
    shaped(call, count_at, |random, count| {
        Ok(distribution.sample_iter(random).take(count).collect::<Vec<_>>().into())
    })
}

fn normal(call: &mut Call) -> Result<Value> {
    if call.float(1)? < 0.0 {
        return Err(call.wrong(1, "zero or more"));
    }
    draw(call, distributions::Normal::new(call.float(0)?, call.float(1)?))
}

fn rand(call: &mut Call) -> Result<Value> {
    let Value::Scalar(limit) = call.arg(0) else {
        let pool = call.column(0)?;
        let rows = Uniform::new(0, pool.len() as u32)
            .map_err(|_| call.wrong(0, "a number, or a vector with elements"))?;
        return shaped(call, 1, |random, count| {
            Ok(pool.take(&rows.sample_iter(random).take(count).collect::<Vec<_>>()))
        });
    };
    let ty = limit.ty();
    shaped(call, 1, |random, count| {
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
    let is_usable = weights.len() == pool.len() && weights.iter().sum::<f64>().is_finite();
    let rows = is_usable.then(|| WeightedIndex::new(&*weights).ok()).flatten();
    let rows = rows.ok_or_else(|| call.wrong(1, "a positive weight for each element of v"))?;
    shaped(call, 2, |random, count| {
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
