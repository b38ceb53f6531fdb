//! Value at risk and expected shortfall, from a series of returns.

use std::sync::LazyLock;

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_xoshiro::Xoshiro256PlusPlus;

use super::dense::{complete, level_at, mean, variance};
use crate::error::{Result, bail};
use crate::function::lift::{self, Over};
use crate::function::{Call, builtins};
use crate::kernels::elementwise::finite_or_null;
use crate::kernels::stats::distributions::{Law, normal_density};
use crate::kernels::stats::order::{Interpolation, Quantile};
use crate::value::Value;

builtins! {
    /// The size of the return that is undershot with the chance `1 - confidenceLevel`. `method` is
    /// `historical`, `normal`, `logNormal` or `monteCarlo`.
    /// > valueAtRisk([0.02, -0.04, 0.01, -0.02, 0], "historical", 0.75)
    /// 0.02
    "valueAtRisk(returns: numbers, method: string, [confidenceLevel: number = 0.95]) -> DOUBLE",
        Aggregate, |call| measure(call, |tail| tail.edge);
    /// The size of the mean of the returns that are worse than `valueAtRisk`.
    /// > condValueAtRisk([0.02, -0.04, 0.01, -0.02, 0], "historical", 0.75)
    /// 0.04
    "condValueAtRisk(returns: numbers, method: string, [confidenceLevel: number = 0.95]) -> DOUBLE",
        Aggregate, |call| measure(call, |tail| tail.mean);
}

/// The worst returns, which have some chance together.
struct Tail {
    edge: f64,
    mean: f64,
}

impl Tail {
    fn scaled_to(self, returns: &[f64]) -> Tail {
        let (centre, deviation) = (mean(returns), variance(returns).sqrt());
        Tail { edge: centre + deviation * self.edge, mean: centre + deviation * self.mean }
    }
}

fn historical(returns: &[f64], chance: f64) -> Tail {
    let edge = Quantile { fraction: chance, interpolation: Interpolation::Linear }.of(returns);
    let worse: Vec<f64> = returns.iter().copied().filter(|&own| own < edge).collect();
    Tail { edge, mean: if worse.is_empty() { edge } else { mean(&worse) } }
}

fn normal(returns: &[f64], chance: f64) -> Tail {
    let z = Law::STANDARD_NORMAL.quantile(chance);
    Tail { edge: z, mean: -normal_density(z) / chance }.scaled_to(returns)
}

fn log_normal(returns: &[f64], chance: f64) -> Tail {
    let logs: Vec<f64> = returns.iter().map(|own| own.ln_1p()).collect();
    let (centre, deviation) = (mean(&logs), variance(&logs).sqrt());
    let z = Law::STANDARD_NORMAL.quantile(chance);
    let growth = (centre + deviation * deviation / 2.0).exp();
    Tail {
        edge: (centre + deviation * z).exp_m1(),
        mean: growth * Law::STANDARD_NORMAL.cdf(z - deviation) / chance - 1.0,
    }
}

/// Every call has the same draws, so that results can be repeated and compared.
fn monte_carlo(returns: &[f64], chance: f64) -> Tail {
    static DRAWS: LazyLock<Vec<f64>> = LazyLock::new(|| {
        Xoshiro256PlusPlus::seed_from_u64(0).sample_iter(StandardNormal).take(100_000).collect()
    });
    historical(&DRAWS, chance).scaled_to(returns)
}

fn measure(call: &Call, pick: fn(Tail) -> f64) -> Result<Value> {
    type Method = fn(&[f64], f64) -> Tail;
    const METHODS: [(&str, Method); 4] = [
        ("normal", normal),
        ("logNormal", log_normal),
        ("historical", historical),
        ("monteCarlo", monte_carlo),
    ];
    let (method, level) = (call.choice("method", &METHODS)?, level_at(call, "confidenceLevel")?);
    lift::reduce(&call.args[..1], Over::Numbers, |columns| {
        let returns = complete(&columns[0], "returns")?;
        if let Some(ruin) = returns.iter().find(|&&own| own <= -1.0) {
            bail!("returns must be above -1, not {ruin}");
        }
        let size = if returns.is_empty() { f64::NAN } else { pick(method(&returns, 1.0 - level)) };
        Ok(finite_or_null(size.abs()).into())
    })
}
