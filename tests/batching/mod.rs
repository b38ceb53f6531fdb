//! Scalars, batches of one row, random batches and one batch give the same rows, in every engine
//! and with any metric. So does an output that refuses each write once.
//!
//! A metric is a function of a generated operand. The engine outputs both, so its results are also
//! checked against the same function in a query over the operands: an engine that forgets its state
//! every time does not pass.

mod engines;

mod metrics;
mod ticks;

use engines::Engine;
use libtest_mimic::{Failed, Trial};
use metrics::{FUNCTIONS, Function};
use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus as Random;
use ticks::{Batching, Ticks};

use crate::scripting::{Row, Scripts, difference};

pub fn trials() -> Vec<Trial> {
    let trial =
        |engine: Engine| Trial::test(format!("batching::{}", engine.name), move || check(&engine));
    engines::all().into_iter().map(trial).collect()
}

/// How an engine with some metric breaks the property.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Fault {
    /// The rows depend on the batches.
    Differs,
    /// Making or feeding the engine fails.
    Fails,
    /// The rows are always the same, and are not what the query gives.
    Wrong,
}

/// `SEED=n` tries other rows, batches and operands.
fn check(engine: &Engine) -> Result<(), Failed> {
    let seed = std::env::var("SEED").map_or(Ok(0), |seed| seed.parse::<u64>())?;
    let random =
        &mut Random::seed_from_u64(seed + u64::from(crc32fast::hash(engine.name.as_bytes())));
    let (ticks, home) = (Ticks::new(engine, random), tempfile::tempdir()?);
    let mut runs = Vec::new();
    for batching in Batching::ALL {
        let mut scripts = Scripts::start(home.path())?;
        scripts.run(
            &[include_str!("prelude.dos"), &ticks.script(), &ticks.plan(batching, random)].concat(),
        )?;
        runs.push((batching, scripts));
    }
    let mut complaints = Vec::new();
    for function in FUNCTIONS.iter().filter(|function| function.suits(engine.family)) {
        let operand = function.operand(engine.family, random);
        let creation = engine.creation(&function.of(&operand), &operand);
        let mut outputs = Vec::new();
        for (batching, scripts) in &mut runs {
            outputs.push((*batching, output(scripts, engine, &creation)));
        }
        if let Some((fault, detail)) = fault(engine, function, &outputs, &mut runs[0].1)? {
            complaints.push(format!(
                "{}: {fault:?}: {detail}
    {creation}",
                function.name
            ));
        }
    }
    if complaints.is_empty() {
        Ok(())
    } else {
        Err(format!("{}\n\n{}", complaints.join("\n"), ticks.script()).into())
    }
}

/// The rows, and how many of them came before the end of the data.
type Output = Result<(Vec<Row>, Vec<String>), String>;

fn output(scripts: &mut Scripts, engine: &Engine, creation: &str) -> Output {
    let feeding = if engine.family.is_join() {
        "feed([getLeftStream(engine), getRightStream(engine)], [left, right], plan, send)"
    } else {
        "feed([engine], [left], plan, send)"
    };
    // This call takes any error that a timer of the engine before has left.
    scripts.run("reset()").ok();
    let released =
        scripts.run(&format!("{creation}; {feeding}; print(size(out)); vaquita::flush(engine)"))?;
    Ok((engine.in_fixed_order(scripts.rows("out")?), released))
}

fn fault(
    engine: &Engine,
    function: &Function,
    outputs: &[(Batching, Output)],
    scripts: &mut Scripts,
) -> Result<Option<(Fault, String)>, Failed> {
    let mut results = Vec::new();
    for (batching, output) in outputs {
        match output {
            Ok((rows, released)) => results.push((batching, rows, released)),
            Err(error) => return Ok(Some((Fault::Fails, format!("{batching:?}: {error}")))),
        }
    }
    let (_, rows, released) = results[0];
    for (batching, other_rows, other_released) in results {
        let held_back = (other_released != released)
            .then(|| format!("{other_released:?} rows came, not {released:?}"));
        if let Some(difference) = difference(other_rows, rows).or(held_back) {
            return Ok(Some((
                Fault::Differs,
                format!("{batching:?} against Single: {difference}"),
            )));
        }
    }
    if engine.has_twin {
        let expected = scripts.rows(&format!("twin(out, v -> {})", function.twin()))?;
        if let Some(difference) = difference(rows, &engine.in_fixed_order(expected)) {
            return Ok(Some((Fault::Wrong, difference)));
        }
    }
    let result = engine.result_column();
    if rows.len() < 5 || rows.iter().all(|row| row[result] == rows[0][result]) {
        return Ok(Some((
            Fault::Wrong,
            format!("{} rows, too few or too alike to show anything", rows.len()),
        )));
    }
    Ok(None)
}
