//! Ordinary and weighted least squares.

use super::dense::{numbers_at, reals, zeroed};
use super::report::{Mode, Report};
use super::sources::{Condensed, condense, names_at};
use crate::builtins::shared::columns_at;
use crate::column::Column;
use crate::error::{Error, Result};
use crate::function::lift::matrices::{columns_of, transposed};
use crate::function::{Call, builtins};
use crate::kernels::linear::{self, Dense, least_squares_about};
use crate::value::Value;

builtins! {
    /// Ordinary least squares, with nulls as zero. `mode` 0 gives the coefficients, 1 a table of
    /// their statistics, and 2 a full report.
    /// > round(ols(5 7 9 11, 1 2 3 4), 6)
    /// [3,2]
    "ols(Y: numbers, X: numbers, [intercept: bool = true], [mode: integer = 0], \
        [method: string = 'default'], [usePinv: bool = true]) -> any", General, ordinary_squares;
    /// As `ols`, with a weight for each row.
    /// > round(wls(5 7 9 50, 1 2 3 4, 1 1 1 0), 6)
    /// [3,2]
    "wls(Y: numbers, X: numbers, W: vector, [intercept: bool = true], [mode: integer = 0]) -> any",
        General, regress;
    /// As `ols`, on the named columns of data sources, which are read one at a time. The full
    /// report has no residuals.
    /// > quotes = table(5 7 9 11 as spread, 1 2 3 4 as lots)
    /// > round(olsEx(sqlDS(<select * from quotes>), `spread, `lots), 6)
    /// [3,2]
    "olsEx(ds: table|tuple|handle, Y: string, X: strings, [intercept: bool = true], \
        [mode: integer = 0]) -> any", Volatile, regress_sources;
    /// What is left of `Y` after the fit with the coefficients `params`. Nulls count as zero.
    /// > residual(5 8 9, 1 2 3, 3 2)
    /// [0,1,0]
    "residual(Y: numbers, X: numbers, params: numbers, [intercept: bool = true]) -> DOUBLE",
        General, residual;
}

/// The factors in the argument `X`, with their names.
pub fn factors(call: &Call, rows: usize) -> Result<(Vec<String>, Vec<Column>)> {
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
    Ok((names, columns))
}

/// The columns of a regression: any intercept, the factors, and last the response.
pub fn design(has_intercept: bool, factors: &[Vec<f64>], response: &[f64]) -> Dense {
    let (rows, cols) = (response.len(), usize::from(has_intercept) + factors.len() + 1);
    let mut values = Vec::with_capacity(rows * cols);
    values.resize(usize::from(has_intercept) * rows, 1.0);
    for column in factors.iter().map(Vec::as_slice).chain([response]) {
        values.extend_from_slice(column);
    }
    Dense::from_vec(rows, cols, values)
}

/// Scales the rows so that plain least squares is weighted.
pub fn weighted(mut data: Dense, weights: &[f64]) -> Dense {
    let roots: Vec<f64> = weights.iter().map(|weight| weight.sqrt()).collect();
    for (value, root) in data.as_mut_slice().iter_mut().zip(roots.iter().cycle()) {
        *value *= root;
    }
    data
}

/// The last column less its fit.
pub fn residuals(data: &Dense, coefficients: &[f64]) -> Vec<f64> {
    let mut residuals = linear::column(data, coefficients.len()).to_vec();
    linear::add_multiple(&mut residuals, -1.0, &linear::apply(data, coefficients));
    residuals
}

/// What a report's sums of squares are taken about.
pub fn centre(has_intercept: bool, response: &[f64], weights: &[f64]) -> f64 {
    if has_intercept { linear::dot(response, weights) / weights.iter().sum::<f64>() } else { 0.0 }
}

pub fn squares_about(centre: f64, values: &[f64], weights: &[f64]) -> f64 {
    values.iter().zip(weights).map(|(x, weight)| weight * (x - centre).powi(2)).sum()
}

/// The factors' names, and the columns of the regression that the arguments describe.
fn data_of(call: &Call) -> Result<(Vec<String>, Dense)> {
    let response = zeroed(&call.column("Y")?)?;
    let (names, factors) = factors(call, response.len())?;
    let factors = factors.iter().map(zeroed).collect::<Result<Vec<_>>>()?;
    Ok((names, design(call.flag("intercept")?, &factors, &response)))
}

/// Takes the row of the greatest weight from every row, but for the intercept, and gives it.
fn move_origin(data: &mut Dense, weights: &[f64]) -> Vec<f64> {
    let heaviest = (0..weights.len()).min_by(|&a, &b| weights[b].total_cmp(&weights[a]));
    let Some(row) = heaviest else { return Vec::new() };
    (1..data.ncols()).map(|col| move_to_zero(linear::column_mut(data, col), row)).collect()
}

fn move_to_zero(values: &mut [f64], row: usize) -> f64 {
    let origin = values[row];
    values.iter_mut().for_each(|value| *value -= origin);
    origin
}

fn ordinary_squares(call: &mut Call) -> Result<Value> {
    call.choice("method", &[("default", ()), ("svd", ())])?;
    regress(call)
}

fn regress(call: &mut Call) -> Result<Value> {
    let (mode, (names, mut data)) = (Mode::of(call)?, data_of(call)?);
    let (rows, is_weighted) = (data.nrows(), call.takes("W"));
    super::dense::check_room(data.ncols(), data.ncols())?;
    let weights = if is_weighted { zeroed(call.vector("W")?)? } else { vec![1.0; rows] };
    if weights.len() != rows || weights.iter().any(|&weight| weight < 0.0) {
        return Err(call.wrong("W", "as long as Y, and not negative"));
    }
    let has_intercept = call.flag("intercept")?;
    let origin = if has_intercept { move_origin(&mut data, &weights) } else { Vec::new() };
    let scaled = if is_weighted { weighted(data.clone(), &weights) } else { data.clone() };
    let fit = least_squares_about(scaled, &origin)?;
    if fit.is_singular && call.takes("usePinv") && !call.flag("usePinv")? {
        return Err(Error::degenerate(
            "the factors are collinear, so the matrix is singular; set usePinv to true",
        ));
    }
    if mode == Mode::Coefficients {
        return Ok(reals(fit.coefficients).into());
    }
    let response = linear::column(&data, fit.coefficients.len());
    let total = squares_about(centre(has_intercept, response, &weights), response, &weights);
    // About any origin, the intercept is what makes the residuals' mean zero.
    let mut slopes = fit.coefficients.clone();
    slopes[..usize::from(has_intercept)].fill(0.0);
    let mut residuals = residuals(&data, &slopes);
    let intercept = centre(has_intercept, &residuals, &weights);
    residuals.iter_mut().for_each(|residual| *residual -= intercept);
    let explained = total - fit.unexplained;
    Report { names, fit, rows, explained, total, residuals: Some(residuals) }.into_value(mode)
}

fn regress_sources(call: &mut Call) -> Result<Value> {
    let (mode, has_intercept) = (Mode::of(call)?, call.flag("intercept")?);
    let names = names_at(call, "X")?;
    let mut all = [names.clone(), vec![call.string("Y")?]].concat();
    let Condensed { triangle, rows, origin } =
        condense(call, &mut all, has_intercept, |own, _| zeroed(own))?;
    let response = &linear::column(&triangle, triangle.ncols() - 1)[usize::from(has_intercept)..];
    let total = linear::dot(response, response);
    let fit = least_squares_about(triangle, &origin)?;
    let explained = total - fit.unexplained;
    Report { names, fit, rows, explained, total, residuals: None }.into_value(mode)
}

fn residual(call: &mut Call) -> Result<Value> {
    let ((_, data), coefficients) = (data_of(call)?, numbers_at(call, "params")?);
    if coefficients.len() + 1 != data.ncols() {
        let count = data.ncols() - 1;
        return Err(
            call.wrong("params", &format!("{count} coefficients, with any intercept first"))
        );
    }
    Ok(reals(residuals(&data, &coefficients)).into())
}
