//! Products, inverses and least squares.

use crate::builtins::shared::columns_at;
use super::{matrix_at};
use crate::builtins::stats::total;
use crate::column::{Column, Frame, NULL_F64, Native, Type, memory};
use crate::error::{Result, bail};
use crate::function::lift::matrices::{columns_of, transposed};
use crate::function::{Call, builtins, lift};
use crate::kernels::arithmetic::Arithmetic;
use crate::kernels::elementwise::finite_or_null;
use crate::kernels::linear::{self, Columns};
use crate::kernels::stats::moments::Comoments;
use crate::kernels::stats::summary::Summary;
use crate::value::{Dict, Matrix, Value};

builtins! {
    /// `X ** Y`: the inner product of vectors, or the product of matrices.
    "dot(X, Y)", General, dot;
    /// The determinant. Nulls count as zero.
    "det(X)", General, |call| Ok(linear::determinant(square(call)?).into());
    /// The inverse of a matrix.
    "inverse(X)", General, |call| from_columns(inverse(call)?), aliases = "inv";
    /// The vector `b` for which `X ** b` is `Y`.
    "solve(X, Y)", General, solve;
    /// The correlation of each column with each. Nulls count as zero.
    "corrMatrix(X)", General, |call| pairwise(call, Comoments::correlation);
    /// The sample covariance of each column with each. Nulls count as zero.
    "covarMatrix(X)", General, |call| pairwise(call, Comoments::covariance);
    /// Ordinary least squares, with nulls as zero. `mode` 0 gives the coefficients, 1 a table of their statistics, and 2 a full report.
    "ols(Y, X, [intercept=true], [mode=0], [method='default'], [usePinv=true])", General, |call| {
        if call.has(4) {
            call.choice(4, &[("default", ()), ("svd", ())])?;
        }
        regress(call, None, call.optional(5, Call::bool)?.unwrap_or(true))
    };
    /// As `ols`, with a weight for each row.
    "wls(Y, X, W, [intercept=true], [mode=0])", General, |call| regress(call, Some(zeroed(call.vector(2)?)?), true);
}

fn zeroed(column: &Column) -> Result<Vec<f64>> {
    Ok(column.to_f64s()?.iter().map(|&value| if value.is_null() { 0.0 } else { value }).collect())
}

fn dense(matrix: &Matrix) -> Result<Columns> {
    columns_of(matrix).iter().map(zeroed).collect()
}

fn from_columns(columns: Columns) -> Result<Value> {
    Ok(Matrix::new(columns.concat().into(), columns.first().map_or(0, Vec::len), columns.len())?
        .into())
}

fn square(call: &Call) -> Result<Columns> {
    match matrix_at(call, 0)? {
        matrix if matrix.rows == matrix.cols => dense(matrix),
        _ => Err(call.wrong(0, "a square matrix")),
    }
}

fn inverse(call: &Call) -> Result<Columns> {
    let Some(inverse) = linear::inverse(square(call)?) else {
        bail!("the matrix is singular, so it has no inverse")
    };
    Ok(inverse)
}

fn solve(call: &mut Call) -> Result<Value> {
    let (inverse, targets) = (inverse(call)?, columns_at(call, 1)?);
    if targets[0].len() != inverse.len() {
        return Err(call.wrong(1, "a vector with one value for each row of X"));
    }
    let solutions = targets
        .iter()
        .map(|target| Ok(linear::apply(&inverse, &zeroed(target)?)))
        .collect::<Result<Columns>>()?;
    if call.arg(1).as_vector().is_some() {
        Ok(Column::from(solutions.concat()).into())
    } else {
        from_columns(solutions)
    }
}

fn dot(call: &mut Call) -> Result<Value> {
    let product = |pair: &[Column]| Arithmetic::Mul.columns(&pair[0], &pair[1]);
    let as_column = |vector: &Column| Matrix::new(vector.clone(), vector.len(), 1);
    let (left, right) = match (call.arg(0), call.arg(1)) {
        (Value::Matrix(left), Value::Matrix(right)) => (Matrix::clone(left), Matrix::clone(right)),
        (Value::Matrix(left), Value::Vector(right)) if left.cols == right.len() => {
            (Matrix::clone(left), as_column(right)?)
        }
        (Value::Matrix(left), Value::Vector(right)) => {
            (Matrix::clone(left), transposed(&as_column(right)?))
        }
        (Value::Vector(left), Value::Matrix(right)) if right.rows == left.len() => {
            (transposed(&as_column(left)?), Matrix::clone(right))
        }
        (Value::Vector(left), Value::Matrix(right)) => (as_column(left)?, Matrix::clone(right)),
        (Value::Matrix(_), _) | (_, Value::Matrix(_)) => {
            bail!("use * rather than ** to multiply a matrix by a scalar")
        }
        (Value::Vector(left), Value::Vector(right)) if left.len() != right.len() => {
            return Err(call.wrong(1, "as long as X"));
        }
        (Value::Vector(left), Value::Vector(right)) => {
            let widened =
                if left.ty().is_integral() { left.cast(Type::Long)? } else { Column::clone(left) };
            return Ok(total(&product(&[widened, Column::clone(right)])?)?.into());
        }
        _ => return lift::numbers(call.args, product),
    };
    if left.cols != right.rows {
        bail!(
            "cannot multiply a {} by {} matrix and a {} by {} matrix",
            left.rows,
            left.cols,
            right.rows,
            right.cols
        );
    }
    memory::check_rows(left.rows * right.cols, 16)?;
    let (factors, mut values) = (dense(&left)?, vec![0.0; left.rows * right.cols]);
    for (target, column) in values.chunks_mut(left.rows.max(1)).zip(dense(&right)?) {
        call.host.poll()?;
        factors
            .iter()
            .zip(column)
            .for_each(|(factor, weight)| linear::add_multiple(target, weight, factor));
    }
    let is_whole = left.values.ty().is_integral() && right.values.ty().is_integral();
    let values = Column::from(values).cast(if is_whole { Type::Long } else { Type::Double })?;
    Ok(Matrix {
        row_labels: left.row_labels,
        col_labels: right.col_labels,
        ..Matrix::new(values, left.rows, right.cols)?
    }
    .into())
}

fn pairwise(call: &mut Call, report: fn(&Comoments) -> f64) -> Result<Value> {
    let matrix = matrix_at(call, 0)?.clone();
    let (columns, size) = (dense(&matrix)?, matrix.cols);
    memory::check_rows(size * size, 8)?;
    let mut values = vec![0.0; size * size];
    for a in 0..size {
        call.host.poll()?;
        for b in 0..=a {
            let mut moments = Comoments::default();
            columns[a].iter().zip(&columns[b]).for_each(|(&x, &y)| moments.add(&(x, y)));
            [values[a * size + b], values[b * size + a]] = [report(&moments); 2];
        }
    }
    let (row_labels, col_labels) = (matrix.col_labels.clone(), matrix.col_labels);
    Ok(Matrix { row_labels, col_labels, ..Matrix::new(values.into(), size, size)? }.into())
}

/// The factors of a regression with their names.
fn factors(call: &Call, rows: usize) -> Result<(Vec<String>, Columns)> {
    let columns = match call.arg(1) {
        Value::Matrix(matrix) if matrix.rows != rows => columns_of(&transposed(matrix)),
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

fn regress(call: &Call, weights: Option<Vec<f64>>, allow_singular: bool) -> Result<Value> {
    let options_at = 2 + usize::from(weights.is_some());
    let (intercept, mode) = (
        call.optional(options_at, Call::bool)?.unwrap_or(true),
        call.optional(options_at + 1, Call::int)?.unwrap_or(0),
    );
    let response = zeroed(&call.column(0)?)?;
    let weights = weights.unwrap_or_else(|| vec![1.0; response.len()]);
    if weights.len() != response.len() || weights.iter().any(|&weight| weight < 0.0) {
        return Err(call.wrong(2, "as long as Y, and not negative"));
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
        bail!("the factors are collinear, so the matrix is singular; set usePinv to true");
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
        _ => return Err(call.wrong(options_at + 1, "0, 1 or 2")),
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
