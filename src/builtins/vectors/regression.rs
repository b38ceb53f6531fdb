//! Least squares, with the statistics of the fit.

use super::algebra::zeroed;
use crate::builtins::shared::columns_at;
use crate::column::{Column, Frame, NULL_F64, Type};
use crate::error::{Error, Result};
use crate::function::Call;
use crate::function::lift::matrices::{columns_of, transposed};
use crate::kernels::elementwise::finite_or_null;
use crate::kernels::linear::{self, Columns};
use crate::value::{Dict, Value};

/// The factors of a regression with their names.
fn factors(call: &Call, rows: usize) -> Result<(Vec<String>, Columns)> {
    let columns = match call.arg(1) {
        Value::Matrix(matrix) if matrix.rows != rows => columns_of(&transposed(matrix)?),
        _ => columns_at(call, 1)?,
    };
    if columns.is_empty() || columns[0].len() != rows {
        return Err(call.wrong(1, "one or more vectors as long as Y"));
    }
    let names = match (call.arg(1), call.label(1)) {
        (Value::Table(table), _) => table.schema().names().to_vec(),
        (Value::Vector(_), Some(name)) => vec![name.to_string()],
        _ => (1..=columns.len()).map(|number| format!("x{number}")).collect(),
    };
    Ok((names, columns.iter().map(zeroed).collect::<Result<_>>()?))
}

fn reals(values: impl IntoIterator<Item = f64>) -> Column {
    values.into_iter().map(finite_or_null).collect::<Vec<_>>().into()
}

pub fn ordinary_squares(call: &mut Call) -> Result<Value> {
    call.choice("method", &[("default", ()), ("svd", ())])?;
    regress(call)
}

pub fn regress(call: &mut Call) -> Result<Value> {
    let (intercept, mode) = (call.flag("intercept")?, call.int("mode")?);
    let allow_singular = !call.takes("usePinv") || call.flag("usePinv")?;
    let response = zeroed(&call.column("Y")?)?;
    let weights =
        if call.takes("W") { zeroed(call.vector("W")?)? } else { vec![1.0; response.len()] };
    if weights.len() != response.len() || weights.iter().any(|&weight| weight < 0.0) {
        return Err(call.wrong("W", "as long as Y, and not negative"));
    }
    let (mut names, mut factors) = factors(call, response.len())?;
    if intercept {
        names.insert(0, "intercept".into());
        factors.insert(0, vec![1.0; response.len()]);
    }
    let weighted = |values: &Vec<f64>| {
        values.iter().zip(&weights).map(|(value, weight)| value * weight.sqrt()).collect::<Vec<_>>()
    };
    let fit = linear::least_squares(
        &factors.iter().map(weighted).collect::<Columns>(),
        &weighted(&response),
    );
    if fit.is_singular && !allow_singular {
        return Err(Error::degenerate(
            "the factors are collinear, so the matrix is singular; set usePinv to true",
        ));
    }
    if mode == 0 {
        return Ok(reals(fit.coefficients).into());
    }

    let mut residuals = response.clone();
    linear::add_multiple(&mut residuals, -1.0, &linear::apply(&factors, &fit.coefficients));
    let squares = |values: &[f64], centre: f64| {
        values.iter().zip(&weights).map(|(x, weight)| weight * (x - centre).powi(2)).sum::<f64>()
    };
    let mean = if intercept {
        linear::dot(&response, &weights) / weights.iter().sum::<f64>()
    } else {
        0.0
    };
    let (unexplained, total) = (squares(&residuals, 0.0), squares(&response, mean));
    let (model_degrees, free_degrees) = (
        (factors.len() - usize::from(intercept)) as f64,
        response.len() as f64 - factors.len() as f64,
    );
    let variance = unexplained / free_degrees;
    let errors: Vec<f64> =
        fit.variance_factors.iter().map(|factor| (factor * variance).sqrt()).collect();
    let t: Vec<f64> =
        fit.coefficients.iter().zip(&errors).map(|(beta, error)| beta / error).collect();
    let coefficients = Frame::from_pairs([
        ("factor", Column::from_strings(names)?),
        ("beta", reals(fit.coefficients)),
        ("stdError", reals(errors)),
        ("tstat", reals(t.clone())),
        ("pvalue", reals(t.iter().map(|t| linear::f_tail(t * t, 1.0, free_degrees)))),
    ])?;
    match mode {
        1 => return Ok(coefficients.into()),
        2 => {}
        _ => return Err(call.wrong("mode", "0, 1 or 2")),
    }

    let (explained, all_degrees) = (total - unexplained, model_degrees + free_degrees);
    let f = explained / model_degrees / variance;
    let fitness = Frame::from_pairs([
        ("item", Column::from_strings(["R2", "AdjustedR2", "StdError", "Observations"])?),
        (
            "statistics",
            reals([
                explained / total,
                1.0 - variance * all_degrees / total,
                variance.sqrt(),
                response.len() as f64,
            ]),
        ),
    ])?;
    let anova = Frame::from_pairs([
        ("Breakdown", Column::from_strings(["Regression", "Residual", "Total"])?),
        ("DF", reals([model_degrees, free_degrees, all_degrees]).cast(Type::Int)?),
        ("SS", reals([explained, unexplained, total])),
        ("MS", reals([explained / model_degrees, variance, NULL_F64])),
        ("F", reals([f, NULL_F64, NULL_F64])),
        (
            "Significance",
            reals([linear::f_tail(f, model_degrees, free_degrees), NULL_F64, NULL_F64]),
        ),
    ])?;
    let report = [
        ("Coefficient", coefficients.into()),
        ("Residual", reals(residuals).into()),
        ("RegressionStat", fitness.into()),
        ("ANOVA", anova.into()),
    ];
    Ok(Dict::record(report).into())
}
