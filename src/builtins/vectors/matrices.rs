//! Making and reshaping matrices.

use std::sync::Arc;

use super::matrix_at;
use crate::builtins::shared::{columns_at, dimensions, flat_column};
use crate::column::{Arrays, Column, Frame, Type, memory};
use crate::error::{Result, bail};
use crate::function::lift::matrices::{all_rows, columns_of, side_by_side, submatrix, transposed};
use crate::function::{Call, Kind, builtins, lift, whole_number};
use crate::kernels::select::choose;
use crate::value::{Dict, Matrix, Tuple, Value};

builtins! {
    /// A matrix with the columns of vectors, tuples, tables and matrices, or `matrix(dataType,
    /// rows, cols, [columnsCapacity], [defaultValue])`.
    /// > matrix(1 2, 3 4)
    /// #0 #1
    /// -- --
    /// 1  3
    /// 2  4
    "matrix(X...) -> matrix", General, matrix;
    /// The same values in a matrix of `dim` rows and columns, or without it in a vector.
    /// > reshape(1..6, 2:3)
    /// #0 #1 #2
    /// -- -- --
    /// 1  3  5
    /// 2  4  6
    "reshape(obj, [dim: pair]) -> obj", General, reshape;
    /// Swaps the rows and columns of a matrix, tuple or array vector. A table becomes a dictionary,
    /// and a dictionary a table.
    /// > transpose(matrix(1 2, 3 4))
    /// #0 #1
    /// -- --
    /// 1  2
    /// 3  4
    "transpose(X: vector|tuple|matrix|dictionary|table) -> any", General, transpose,
        aliases = "flip";
    /// Repeats a matrix downward and across.
    /// > repmat(matrix(1 2), 1, 3)
    /// #0 #1 #2
    /// -- -- --
    /// 1  1  1
    /// 2  2  2
    "repmat(X: matrix, rowRep: integer, colRep: integer) -> matrix", General, repeat_matrix;
    /// Joins the matrices of a tuple side by side, or one below another.
    /// > concatMatrix([matrix(1 2), matrix(3 4)])
    /// #0 #1
    /// -- --
    /// 1  3
    /// 2  4
    "concatMatrix(X, [horizontal: bool = true]) -> matrix", General, concat_matrix;
    /// The identity matrix of size `n`.
    /// > eye(2)
    /// #0 #1
    /// -- --
    /// 1  0
    /// 0  1
    "eye(n: integer) -> matrix",
        General, |call| diagonal_matrix(&Column::repeat(&1.0.into(), call.positive(0)?)?);
    /// The diagonal of a square matrix, or the matrix that has a vector as its diagonal.
    /// > diag(matrix(1 2, 3 4))
    /// [1,4]
    "diag(X: vector|matrix) -> X", General, diagonal;
    /// Keeps what is on or below the `k`th diagonal, and makes the rest zero.
    /// > tril(matrix(1 2, 3 4))
    /// #0 #1
    /// -- --
    /// 1  0
    /// 2  4
    "tril(X: matrix, [k: integer = 0]) -> matrix",
        General, |call| triangle(call, |diagonal, k| diagonal <= k);
    /// Keeps what is on or above the `k`th diagonal, and makes the rest zero.
    /// > triu(matrix(1 2, 3 4))
    /// #0 #1
    /// -- --
    /// 1  3
    /// 0  4
    "triu(X: matrix, [k: integer = 0]) -> matrix",
        General, |call| triangle(call, |diagonal, k| diagonal >= k);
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
        && Kind::Type.includes(call.arg(0))
        && call.args[1..3].iter().all(|arg| arg.as_scalar().is_some())
    {
        for size in &mut call.args[1..3] {
            if let Some(whole) = size.as_scalar().and_then(whole_number) {
                *size = whole.into();
            }
        }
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
                    columns.extend(columns_of(&transposed(&of_rows(part)?)?))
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
        Value::Matrix(matrix) => transposed(matrix)?.into(),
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
            for row in columns_of(&transposed(&of_rows(rows)?)?) {
                arrays.push(&row)?;
            }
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
        for ((_, column), value) in columns.iter_mut().zip(dict.entries.values()) {
            if value.as_scalar().is_some() {
                *column = column.repeat_row(0, rows)?;
            }
        }
    } else {
        bail!("the keys must be text to become column names, not {}", dict.key_type);
    }
    Frame::from_pairs(columns)
}

fn reshape(call: &mut Call) -> Result<Value> {
    let values = flat_column(call, 0)?;
    if !call.has("dim") {
        return Ok(values.into());
    }
    let (rows, cols) = dimensions(call, 1)?;
    Ok(Matrix::new(values, rows, cols)?.into())
}

fn repeat_matrix(call: &mut Call) -> Result<Value> {
    let matrix = matrix_at(call, 0)?;
    let repeated = |len: usize, name: &str| -> Result<Vec<u32>> {
        let times = call.positive(name)?;
        memory::check_rows(len.max(1).saturating_mul(times), 4)?;
        Ok(all_rows(len).repeat(times))
    };
    let (rows, cols) = (repeated(matrix.rows, "rowRep")?, repeated(matrix.cols, "colRep")?);
    Ok(submatrix(matrix, Some(&rows), Some(&cols))?.into())
}

fn concat_matrix(call: &mut Call) -> Result<Value> {
    let horizontal = call.flag("horizontal")?;
    let oriented =
        |matrix: &Matrix| if horizontal { Ok(matrix.clone()) } else { transposed(matrix) };
    let parts: Option<Result<Vec<Matrix>>> =
        call.arg(0).items().iter().map(|item| lift::matrix(item).map(oriented)).collect();
    let parts = parts.ok_or_else(|| call.wrong(0, "a tuple of matrices"))??;
    Ok(oriented(&side_by_side(&parts.iter().flat_map(columns_of).collect::<Vec<_>>())?)?.into())
}

fn diagonal_cells(size: usize) -> Vec<u32> {
    (0..size).map(|at| (at * (size + 1)) as u32).collect()
}

fn diagonal(call: &mut Call) -> Result<Value> {
    match call.arg(0) {
        Value::Matrix(matrix) if matrix.rows == matrix.cols => {
            Ok(matrix.values.take(&diagonal_cells(matrix.rows)).into())
        }
        Value::Vector(values) if values.is_flat() => diagonal_matrix(values),
        _ => Err(call.wrong(0, "a vector or a square matrix")),
    }
}

fn diagonal_matrix(diagonal: &Column) -> Result<Value> {
    let size = diagonal.len();
    let mut values = zero(diagonal.ty())?.repeat_row(0, size * size)?;
    values.put(&diagonal_cells(size), diagonal)?;
    Ok(Matrix::new(values, size, size)?.into())
}

fn triangle(call: &Call, keeps: fn(i64, i64) -> bool) -> Result<Value> {
    let (matrix, k) = (matrix_at(call, 0)?, call.int("k")?);
    let kept = (0..matrix.values.len())
        .map(|cell| keeps((cell / matrix.rows) as i64 - (cell % matrix.rows) as i64, k));
    Ok(lift::refilled(
        matrix,
        choose(&Column::from_bools(kept), &matrix.values, &zero(matrix.values.ty())?)?,
    )?
    .into())
}
