//! Making and reshaping matrices.

use crate::builtins::shared::columns_at;
use std::sync::Arc;

use super::{matrix_at};
use crate::builtins::shared::dimensions;
use crate::column::{Arrays, Column, Frame, Type, memory};
use crate::error::{Result, bail};
use crate::function::lift::matrices::{all_rows, columns_of, side_by_side, submatrix, transposed};
use crate::function::{Call, builtins, lift};
use crate::kernels::select::choose;
use crate::value::{Dict, Matrix, Tuple, Value};

builtins! {
    /// A matrix with the columns of vectors, tuples, tables and matrices, or `matrix(dataType, rows, cols, [columnsCapacity], [defaultValue])`.
    "matrix(X...)", General, matrix;
    /// The same values in a matrix of `dim` rows and columns, or without it in a vector.
    "reshape(obj, [dim])", General, |call| {
        let values = call.column(0).ok().filter(Column::is_flat).ok_or_else(|| call.wrong(0, "a vector or a matrix"))?;
        if !call.has(1) {
            return Ok(values.into());
        }
        let (rows, cols) = dimensions(call, 1)?;
        Ok(Matrix::new(values, rows, cols)?.into())
    };
    /// Swaps the rows and columns of a matrix, tuple or array vector. A table becomes a dictionary, and a dictionary a table.
    "transpose(X)", General, transpose, aliases = "flip";
    /// Repeats a matrix downward and across.
    "repmat(X, rowRep, colRep)", General, |call| {
        let matrix = matrix_at(call, 0)?;
        let repeated = |len: usize, index: usize| -> Result<Vec<u32>> {
            memory::check_rows(len.max(1).saturating_mul(call.positive(index)?), 4)?;
            Ok(all_rows(len).repeat(call.positive(index)?))
        };
        Ok(submatrix(matrix, Some(&repeated(matrix.rows, 1)?), Some(&repeated(matrix.cols, 2)?))?.into())
    };
    /// Joins the matrices of a tuple side by side, or one below another.
    "concatMatrix(X, [horizontal=true])", General, concat_matrix;
    /// The identity matrix of size `n`.
    "eye(n)", General, |call| diagonal_matrix(&Column::repeat(&1.0.into(), call.positive(0)?)?);
    /// The diagonal of a square matrix, or the matrix that has a vector as its diagonal.
    "diag(X)", General, |call| match call.arg(0) {
        Value::Matrix(matrix) if matrix.rows == matrix.cols => {
            Ok(matrix.values.take(&(0..matrix.rows).map(|at| (at * (matrix.rows + 1)) as u32).collect::<Vec<_>>()).into())
        }
        Value::Vector(values) if values.is_flat() => diagonal_matrix(values),
        _ => Err(call.wrong(0, "a vector or a square matrix")),
    };
    /// Keeps what is on or below the `k`th diagonal, and makes the rest zero.
    "tril(X, [k=0])", General, |call| triangle(call, |diagonal, k| diagonal <= k);
    /// Keeps what is on or above the `k`th diagonal, and makes the rest zero.
    "triu(X, [k=0])", General, |call| triangle(call, |diagonal, k| diagonal >= k);
}

fn zero(ty: Type) -> Result<Column> {
    Ok(if ty.is_numeric() || ty.is_temporal() {
        Column::from(vec![0]).cast(ty)?
    } else {
        Column::nulls(ty, 1)?
    })
}

fn matrix(call: &mut Call) -> Result<Value> {
    if (3..=5).contains(&call.args.len())
        && call.args[..3].iter().all(|arg| arg.as_scalar().is_some())
    {
        let (ty, rows, cols) = (call.data_type(0)?, call.count(1)?, call.count(2)?);
        if ty.array || ty.element == Type::Any {
            bail!("a matrix cannot hold {ty}");
        }
        memory::check_rows(rows.max(cols), 0)?;
        let filling = if call.has(4) { call.column(4)?.coerce(ty)? } else { zero(ty.element)? };
        return Ok(Matrix::new(filling.repeat_row(0, rows * cols)?, rows, cols)?.into());
    }
    if let [Value::Matrix(only)] = &*call.args {
        return Ok(Value::Matrix(only.clone()));
    }
    let mut columns = Vec::new();
    for arg in call.args.iter() {
        for part in lift::tuple(arg).map_or(std::slice::from_ref(arg), |tuple| &tuple.items) {
            match part {
                Value::Matrix(matrix) => columns.extend(columns_of(matrix)),
                Value::Table(table) => columns.extend(table.read()?.into_columns()),
                Value::Vector(rows) if rows.is_array() => {
                    columns.extend(columns_of(&transposed(&of_rows(part)?)))
                }
                _ => columns.push(part.to_column()?),
            }
        }
    }
    if columns.iter().any(|column| column.ty() == Type::String) {
        columns =
            columns.iter().map(|column| column.cast(Type::String)).collect::<Result<_, _>>()?;
    }
    Ok(side_by_side(&columns)?.into())
}

/// The matrix whose columns are the items of a tuple or the rows of an array vector.
fn of_rows(value: &Value) -> Result<Matrix> {
    side_by_side(&value.items().iter().map(Value::to_column).collect::<Result<Vec<_>>>()?)
}

fn transpose(call: &mut Call) -> Result<Value> {
    Ok(match call.arg(0) {
        Value::Matrix(matrix) => transposed(matrix).into(),
        Value::Table(table) => {
            let mut columns = Dict::record(
                table.read()?.iter().map(|(name, column)| (name, column.clone().into())),
            );
            columns.ordered = true;
            columns.into()
        }
        Value::Dict(dict) => dict_to_table(&dict.read().clone())?.into(),
        rows @ Value::Vector(column) if column.is_array() => {
            let mut arrays = Arrays::empty(column.ty());
            columns_of(&transposed(&of_rows(rows)?)).iter().try_for_each(|row| arrays.push(row))?;
            Column::from_arrays(arrays).into()
        }
        Value::Vector(column) => Matrix::new(Column::clone(column), 1, column.len())?.into(),
        Value::Tuple(tuple) => {
            let columns = columns_at(call, 0)?;
            let row = |row| {
                Value::collect(columns.iter().map(|column| Value::cell(column, row)).collect())
            };
            let items = (0..columns[0].len()).map(row).collect::<Result<_>>()?;
            Value::Tuple(Arc::new(Tuple { items, columnar: tuple.columnar }))
        }
        _ => return Err(call.wrong(0, "a matrix, tuple, array vector, table or dictionary")),
    })
}

fn dict_to_table(dict: &Dict) -> Result<Frame> {
    let record = |value: &Value| {
        if let Value::Dict(record) = value { Some(record.read().clone()) } else { None }
    };
    let records: Vec<Dict> =
        dict.entries.values().map(record).collect::<Option<_>>().unwrap_or_default();
    let mut columns = Vec::new();
    if let Some(first) = records.first() {
        columns.push((
            "key".to_string(),
            Column::from_scalars(dict.key_type, dict.entries.keys().cloned())?,
        ));
        for field in first.entries.keys() {
            let values = records
                .iter()
                .map(|record| record.entries.get(field).cloned().unwrap_or(Value::NULL));
            columns.push((field.to_string(), Value::collect(values.collect())?.to_column()?));
        }
    } else if dict.key_type.is_text() {
        for (name, value) in &dict.entries {
            columns.push((name.to_string(), value.to_column()?));
        }
        let rows = columns.iter().map(|(_, column)| column.len()).max().unwrap_or_default();
        for ((_, column), _) in columns
            .iter_mut()
            .zip(dict.entries.values())
            .filter(|(_, value)| value.as_scalar().is_some())
        {
            *column = column.repeat_row(0, rows)?;
        }
    } else {
        bail!("the keys must be text to become column names, not {}", dict.key_type);
    }
    Frame::from_pairs(columns)
}

fn concat_matrix(call: &mut Call) -> Result<Value> {
    let horizontal = call.optional(1, Call::bool)?.unwrap_or(true);
    let oriented = |matrix: &Matrix| if horizontal { matrix.clone() } else { transposed(matrix) };
    let parts: Option<Vec<Matrix>> =
        call.arg(0).items().iter().map(|item| lift::matrix(item).map(oriented)).collect();
    let parts = parts.ok_or_else(|| call.wrong(0, "a tuple of matrices"))?;
    Ok(oriented(&side_by_side(&parts.iter().flat_map(columns_of).collect::<Vec<_>>())?).into())
}

fn diagonal_matrix(diagonal: &Column) -> Result<Value> {
    let size = diagonal.len();
    let mut values = zero(diagonal.ty())?.repeat_row(0, size * size)?;
    values.put(&(0..size).map(|at| (at * (size + 1)) as u32).collect::<Vec<_>>(), diagonal)?;
    Ok(Matrix::new(values, size, size)?.into())
}

fn triangle(call: &Call, keeps: fn(i64, i64) -> bool) -> Result<Value> {
    let (matrix, k) = (matrix_at(call, 0)?, call.optional(1, Call::int)?.unwrap_or(0));
    let kept = (0..matrix.values.len())
        .map(|cell| keeps((cell / matrix.rows) as i64 - (cell % matrix.rows) as i64, k));
    Ok(lift::refilled(
        matrix,
        choose(&Column::from_bools(kept), &matrix.values, &zero(matrix.values.ty())?)?,
    )?
    .into())
}
