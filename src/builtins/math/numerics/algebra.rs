//! Products, inverses and covariances.

use rayon::prelude::*;

use super::dense::{matrix_at, matrix_value, side_by_side, zeroed};
use crate::builtins::shared::columns_at;
use crate::builtins::stats::total;
use crate::column::{Column, MORSEL_ROWS, Type, memory};
use crate::error::{Error, Result, bail};
use crate::function::lift::matrices::{columns_of, transposed};
use crate::function::{Call, builtins, lift};
use crate::kernels::arithmetic::Arithmetic;
use crate::kernels::linear::{self, Dense, Regular};
use crate::kernels::stats::moments::Comoments;
use crate::kernels::stats::summary::Summary;
use crate::value::{Matrix, Value};

builtins! {
    /// `X ** Y`: the inner product of vectors, or the product of matrices.
    /// > dot(1 2 3, 4 5 6)
    /// 32
    "dot(X: numbers, Y: numbers) -> numbers", General, dot;
    /// The determinant. Nulls count as zero.
    /// > det(matrix(4 2, 1 3))
    /// 10
    "det(X: matrix) -> DOUBLE", General, determinant;
    /// The inverse of a matrix.
    /// > inverse(matrix(2 0, 1 4))
    /// #0  #1
    /// --- ------
    /// 0.5 -0.125
    /// 0   0.25
    "inverse(X: matrix) -> matrix", General, inverse, aliases = "inv";
    /// The vector `b` for which `X ** b` is `Y`.
    /// > solve(matrix(1 1, [1, -1]), 10 4)
    /// [7,3]
    "solve(X: matrix, Y: numbers) -> numbers", General, solve;
    /// The correlation of each column with each. Nulls count as zero.
    /// > corrMatrix(matrix(1 2 3, 6 4 2))
    /// #0 #1
    /// -- --
    /// 1  -1
    /// -1 1
    "corrMatrix(X: matrix) -> matrix", General, |call| pairwise(call, Comoments::correlation);
    /// The sample covariance of each column with each. Nulls count as zero.
    /// > covarMatrix(matrix(1 2 3, 6 4 2))
    /// #0 #1
    /// -- --
    /// 1  -2
    /// -2 4
    "covarMatrix(X: matrix) -> matrix", General, |call| pairwise(call, Comoments::covariance);
}

fn dense(matrix: &Matrix) -> Result<Vec<Vec<f64>>> {
    columns_of(matrix).iter().map(zeroed).collect()
}

fn square(call: &Call) -> Result<Dense> {
    let matrix = matrix_at(call, 0)?;
    if matrix.rows != matrix.cols {
        return Err(call.wrong(0, "a square matrix"));
    }
    Ok(Dense::from_vec(matrix.rows, matrix.cols, zeroed(&matrix.values)?))
}

fn regular(matrix: Dense) -> Result<Regular> {
    Regular::new(matrix)
        .ok_or_else(|| Error::degenerate("the matrix is singular, so it has no inverse"))
}

fn determinant(call: &mut Call) -> Result<Value> {
    let matrix = square(call)?;
    if !matrix.as_slice().iter().all(|value| value.is_finite()) {
        return Ok(f64::NAN.into());
    }
    Ok(Regular::new(matrix).map_or(0.0, |matrix| matrix.determinant()).into())
}

fn inverse(call: &mut Call) -> Result<Value> {
    let matrix = square(call)?;
    let identity = Dense::identity(matrix.nrows(), matrix.ncols());
    matrix_value(&regular(matrix)?.solve(identity))
}

fn solve(call: &mut Call) -> Result<Value> {
    let (matrix, targets) = (square(call)?, columns_at(call, 1)?);
    if targets[0].len() != matrix.nrows() {
        return Err(call.wrong(1, "a vector with one value for each row of X"));
    }
    let targets = targets.iter().map(zeroed).collect::<Result<Vec<_>>>()?;
    let solutions = matrix_value(&regular(matrix)?.solve(side_by_side(&targets)))?;
    if call.arg(1).as_vector().is_some() {
        Ok(solutions.to_column()?.into())
    } else {
        Ok(solutions)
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
            (Matrix::clone(left), transposed(&as_column(right)?)?)
        }
        (Value::Vector(left), Value::Matrix(right)) if right.rows == left.len() => {
            (transposed(&as_column(left)?)?, Matrix::clone(right))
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
        for (factor, weight) in factors.iter().zip(column) {
            linear::add_multiple(target, weight, factor);
        }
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
        let with = |other: &Vec<f64>| {
            let mut moments = Comoments::default();
            for (&x, &y) in columns[a].iter().zip(other) {
                moments.add(&(x, y));
            }
            report(&moments)
        };
        let share = (MORSEL_ROWS / matrix.rows.max(1)).max(1);
        let results: Vec<f64> = columns[..=a].par_iter().with_min_len(share).map(with).collect();
        for (b, result) in results.into_iter().enumerate() {
            [values[a * size + b], values[b * size + a]] = [result; 2];
        }
    }
    let (row_labels, col_labels) = (matrix.col_labels.clone(), matrix.col_labels);
    Ok(Matrix { row_labels, col_labels, ..Matrix::new(values.into(), size, size)? }.into())
}
