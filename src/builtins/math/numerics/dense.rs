//! Between a script's values and plain numbers.

use crate::column::{Column, Native, memory};
use crate::error::{Result, bail};
use crate::function::{Call, Function, Which, lift};
use crate::kernels::elementwise::finite_or_null;
use crate::kernels::linear::Dense;
use crate::value::{Dict, Matrix, Value};

/// The values, with zero for null.
pub fn zeroed(column: &Column) -> Result<Vec<f64>> {
    Ok(column.to_f64s()?.iter().map(|&value| if value.is_null() { 0.0 } else { value }).collect())
}

/// Values that must all be there. Their squares and sums must fit a DOUBLE too.
pub fn complete(column: &Column, name: &str) -> Result<Vec<f64>> {
    let values = column.to_f64s().map_err(|error| error.context(name))?;
    match values.iter().find(|value| value.is_nan() || value.abs() >= 1e150) {
        Some(value) if value.is_null() => bail!("{name} cannot hold nulls"),
        Some(value) => bail!("{name} must hold finite numbers below 1e150, not {value:e}"),
        None => Ok(values.into_owned()),
    }
}

/// A vector, or a matrix's values, without nulls.
pub fn numbers_at(call: &Call, which: impl Which) -> Result<Vec<f64>> {
    complete(&call.column(which)?, call.parameter(which))
}

/// The values that are not null, of which there must be `least`.
pub fn sample(column: &Column, name: &str, least: usize) -> Result<Vec<f64>> {
    let mut values = column.to_f64s().map_err(|error| error.context(name))?.into_owned();
    values.retain(|value| !value.is_null());
    if values.len() < least {
        let cause = format!("{name} needs {least} or more values, and has {}", values.len());
        return Err(crate::error::Error::degenerate(cause));
    }
    complete(&values.into(), name)
}

pub fn sample_at(call: &Call, which: impl Which, least: usize) -> Result<Vec<f64>> {
    sample(call.vector(which)?, call.parameter(which), least)
}

/// A number between 0 and 1, and neither of them.
pub fn level_at(call: &Call, which: impl Which) -> Result<f64> {
    let level = call.float(which).ok().filter(|&level| level > 0.0 && level < 1.0);
    level.ok_or_else(|| call.wrong(which, "between 0 and 1"))
}

pub fn finite_at(call: &Call, which: impl Which) -> Result<f64> {
    let number = call.float(which).ok().filter(|number| number.is_finite());
    number.ok_or_else(|| call.wrong(which, "a finite number"))
}

pub fn positive_at(call: &Call, which: impl Which) -> Result<f64> {
    let number = finite_at(call, which).ok().filter(|&number| number > 0.0);
    number.ok_or_else(|| call.wrong(which, "positive"))
}

pub fn not_negative_at(call: &Call, which: impl Which) -> Result<f64> {
    let number = finite_at(call, which).ok().filter(|&number| number >= 0.0);
    number.ok_or_else(|| call.wrong(which, "zero or more"))
}

pub fn matrix_at<'a>(call: &'a Call, which: impl Which) -> Result<&'a Matrix> {
    lift::matrix(call.arg(which)).ok_or_else(|| call.wrong(which, "a matrix"))
}

/// Fails unless there is memory for a matrix and the copies that working on it takes.
pub fn check_room(rows: usize, cols: usize) -> Result<()> {
    memory::check_rows(rows.saturating_mul(cols), 64)
}

/// A matrix with values and no nulls.
pub fn dense_at(call: &Call, which: impl Which) -> Result<Dense> {
    let (matrix, name) = (matrix_at(call, which)?, call.parameter(which));
    if matrix.values.is_empty() {
        bail!("{name} cannot be empty");
    }
    check_room(matrix.rows, matrix.cols)?;
    Ok(Dense::from_vec(matrix.rows, matrix.cols, complete(&matrix.values, name)?))
}

pub fn square_at(call: &Call, which: impl Which) -> Result<Dense> {
    let matrix = dense_at(call, which)?;
    if matrix.is_square() { Ok(matrix) } else { Err(call.wrong(which, "a square matrix")) }
}

/// Columns of one length as a matrix.
pub fn side_by_side(columns: &[Vec<f64>]) -> Dense {
    Dense::from_vec(columns.first().map_or(0, Vec::len), columns.len(), columns.concat())
}

pub fn mean(values: &[f64]) -> f64 {
    let rough = values.iter().sum::<f64>() / values.len() as f64;
    // The second pass makes the mean of equal values exact, and so their variance zero.
    rough + values.iter().map(|value| value - rough).sum::<f64>() / values.len() as f64
}

/// The sum of squared distances from the mean.
pub fn scatter(values: &[f64]) -> f64 {
    let mean = mean(values);
    values.iter().map(|value| (value - mean).powi(2)).sum()
}

pub fn variance(values: &[f64]) -> f64 {
    scatter(values) / (values.len() as f64 - 1.0)
}

/// Results, with null for any that is not finite and no negative zero.
pub fn reals(values: impl IntoIterator<Item = f64>) -> Column {
    values.into_iter().map(|value| finite_or_null(value + 0.0)).collect::<Vec<_>>().into()
}

pub fn real(value: f64) -> Value {
    finite_or_null(value + 0.0).into()
}

pub fn matrix_value(matrix: &Dense) -> Result<Value> {
    let values = reals(matrix.as_slice().iter().copied());
    Ok(Matrix::new(values, matrix.nrows(), matrix.ncols())?.into())
}

pub fn record<'a>(fields: impl IntoIterator<Item = (&'a str, Value)>) -> Result<Value> {
    Ok(Dict::record(fields).into())
}

/// What a model's dictionary holds under a key.
pub fn model_field(call: &Call, key: &str) -> Result<Value> {
    let Value::Dict(model) = call.arg("model") else { return Err(call.wrong("model", "a model")) };
    match model.read().entries.get(&crate::column::Scalar::from(key)) {
        Some(field) => Ok(field.clone()),
        None => bail!("the model has no {key}"),
    }
}

/// The built-in that a model names as its `predict`.
pub fn predictor(name: &str) -> Value {
    crate::builtins::find(name).map_or(Value::NULL, |own| Value::Function(Function::Builtin(own)))
}
