//! Reading parts of a value.

use std::sync::Arc;

use crate::column::{Column, ColumnType, Scalar, Type, memory};
use crate::error::{Result, bail};
use crate::function::{Call, Function, Host, Intrinsic, builtins};
use crate::value::{Matrix, Positions, Value};

builtins! {
    /// `X[index]`. With `X` alone, the positions where it is true; an integer repeats its position
    /// that many times. If `X` is a function it is called, with the elements of a tuple as its
    /// arguments.
    /// > at(10 20 30, 2 0)
    /// [30,10]
    "at(X, [index]) -> any", General, at, intrinsic = Intrinsic::At, result_type = selected_type,
        scalar = Value::scalar_index;
    /// `X @ index`. As `at`, but each element of a tuple is an index of its own.
    /// > eachAt(10 20 30, (0, 1 2))
    /// (10,[20,30])
    "eachAt(X, index) -> any", General, each_at;
    /// `obj[rowIndex, colIndex]`, with as many indices as `obj` has dimensions.
    /// > slice(matrix(1 2, 3 4), 0, 1)
    /// 3
    "slice(obj, [index|rowIndex], [colIndex...]) -> any", General, slice,
        intrinsic = Intrinsic::Slice, result_type = selected_type, scalar = Value::scalar_index;
    /// What `obj[row, col] += x` reads: the cell that it writes, which in a columnar tuple is not
    /// the one that `slice` gives.
    /// > vaquita::cellToUpdate([1 2, 3 4].setColumnarTuple!(), 0, 1)
    /// 2
    "vaquita::cellToUpdate(obj, row, col) -> any", General, cell_to_update,
        intrinsic = Intrinsic::CellToUpdate, scalar = Value::scalar_index;
    /// `X.Y`: a column of a table or an entry of a dictionary.
    /// > member(table(3 1 4 as qty), `qty)
    /// [3,1,4]
    "member(X: table|dictionary, Y) -> any", General, member, result_type = selected_type;
    /// `a:b`, two scalars of one type.
    /// > pair(2, 5)
    /// 2 : 5
    "pair(a: scalar, b: scalar) -> pair", General, pair, intrinsic = Intrinsic::Pair;
    /// One row of a vector, matrix or table, or a range of rows.
    /// > row(matrix(1 2, 3 4), 0)
    /// [1,3]
    "row(obj, index) -> any", General, row;
    /// One column of a matrix or table, or a range of columns.
    /// > col(matrix(1 2, 3 4), 0)
    /// [1,2]
    "col(obj, index) -> any", General, col, aliases = "column";
    /// The element of a matrix or table in one row and column.
    /// > cell(matrix(1 2, 3 4), 0, 1)
    /// 3
    "cell(obj, row: integer, col: integer) -> any", General, cell;
    /// The elements of a matrix at pairs of a row and a column.
    /// > cells(matrix(1 2, 3 4), 0 1, 1 1)
    /// [3,4]
    "cells(obj: matrix, row, col) -> vector", General, cells;
    /// A range of a vector's elements, without copying them.
    /// > subarray(10 20 30 40, 1:3)
    /// [20,30]
    "subarray(X, range: pair) -> X", General, |call| Ok(range(call)?.pick(&call.column(0)?).into());
    /// The same range of each vector in a tuple.
    /// > subtuple((1 2 3, `a`b`c), 1:3)
    /// ([2,3],["b","c"])
    "subtuple(X: tuple, range: pair) -> tuple", General, subtuple;
    /// An array vector with some of its columns replaced. `update t set v[i] = x` uses it.
    /// > vaquita::withColumns(arrayVector(2 4, 1..4), 0, 1)
    /// [[1,0],[3,0]]
    "vaquita::withColumns(X: vector, values, index) -> X", Elementwise, with_columns,
        result_type = |call| call.type_of("X");
}

fn cell_to_update(call: &mut Call) -> Result<Value> {
    match &*call.args {
        [rows @ Value::Tuple(tuple), row @ Value::Scalar(_), col @ Value::Scalar(_)]
            if tuple.columnar =>
        {
            rows.index(&[col.clone(), row.clone()])
        }
        _ => slice(call),
    }
}

fn slice(call: &mut Call) -> Result<Value> {
    match call.args.split_at_mut(1) {
        ([Value::Function(function)], args) => call.host.call(function, args),
        (container, indices) => container[0].index(indices),
    }
}

fn member(call: &mut Call) -> Result<Value> {
    match call.arg(0) {
        Value::Table(_) | Value::Dict(_) => call.args[0].index(&call.args[1..]),
        _ => Err(call.wrong(0, "a table or a dictionary")),
    }
}

fn pair(call: &mut Call) -> Result<Value> {
    let end = |index| if call.has(index) { call.scalar(index) } else { Ok(&Scalar::Void) };
    Value::pair(end(0)?, end(1)?)
}

fn subtuple(call: &mut Call) -> Result<Value> {
    match (call.arg(0), call.arg(1)) {
        (Value::Tuple(tuple), Value::Pair(_)) => {
            Value::tuple(tuple.items.clone()).index(&[Value::Nothing, call.arg(1).clone()])
        }
        (Value::Tuple(_), _) => Err(call.wrong(1, "a pair")),
        _ => Err(call.wrong(0, "a tuple")),
    }
}

fn cell(call: &mut Call) -> Result<Value> {
    call.count("row")?;
    call.count("col")?;
    call.args[0].index(&call.args[1..])
}

/// The type of what one index picks from a vector, or from a dictionary of scalars.
fn selected_type(call: &Call) -> Result<ColumnType> {
    match &*call.args {
        [Value::Dict(dict), _]
            if let ty = dict.read().value_type
                && ty != Type::Any
                && !call.type_of(1)?.array =>
        {
            Ok(ty.into())
        }
        [Value::Vector(column), Value::Pair(_)] => Ok(column.column_type()),
        [Value::Vector(column), Value::Scalar(index)] if index.ty().is_integral() => {
            Ok(column.ty().into())
        }
        [Value::Vector(column), Value::Vector(index)] if column.is_flat() => {
            Ok(ColumnType { element: column.ty(), array: index.is_array() })
        }
        _ => bail!("the type depends on the values"),
    }
}

fn at(call: &mut Call) -> Result<Value> {
    match &*call.args {
        [only] => positions(only).map_err(|_| call.wrong(0, "Booleans or integers").context("at")),
        [Value::Function(function), Value::Tuple(args)] => {
            call.host.call(function, &mut args.items.clone())
        }
        [container, index] => select(call.host, container, index),
        _ => Ok(Value::Nothing),
    }
}

fn each_at(call: &mut Call) -> Result<Value> {
    match &*call.args {
        [container, Value::Tuple(indices)] => Ok(Value::tuple(
            indices
                .items
                .iter()
                .map(|index| select(call.host, container, index))
                .collect::<Result<_>>()?,
        )),
        args => select(call.host, &args[0], &args[1]),
    }
}

fn select(host: &mut dyn Host, container: &Value, index: &Value) -> Result<Value> {
    match (container, index) {
        (Value::Function(function), _) => host.call(function, &mut [index.clone()]),
        (Value::Table(table), Value::Code(condition)) => {
            container.index(&[crate::sql::evaluate_over(host, &table.read()?, condition)?])
        }
        (_, Value::Function(test)) => container.index(&[passing(host, container, test)?]),
        _ => container.index(std::slice::from_ref(index)),
    }
}

/// A vector is tested whole, and a matrix or tuple part by part.
fn passing(host: &mut dyn Host, container: &Value, test: &Function) -> Result<Value> {
    let parts = match container {
        Value::Matrix(matrix) => (0..matrix.cols).map(|col| matrix.column(col).into()).collect(),
        Value::Tuple(tuple) => tuple.items.clone(),
        _ => return host.call(test, &mut [container.clone()]),
    };
    Value::collect(
        parts.into_iter().map(|part| host.call(test, &mut [part])).collect::<Result<_>>()?,
    )
}

fn positions(counts: &Value) -> Result<Value> {
    let column = counts.to_column()?;
    if !column.ty().is_integral() && column.ty() != Type::Bool {
        bail!("not counts");
    }
    let counts = column.to_i64s()?;
    let total =
        counts.iter().fold(0_usize, |total, &count| total.saturating_add(count.max(0) as usize));
    memory::check_rows(total, 4)?;
    let repeated = (0..)
        .zip(counts.iter())
        .flat_map(|(position, &count)| std::iter::repeat_n(position, count.max(0) as usize));
    Ok(Column::from(repeated.collect::<Vec<i32>>()).into())
}

fn range(call: &Call) -> Result<Positions> {
    match call.arg(1) {
        Value::Pair(_) => Positions::of(call.arg(1), call.arg(0).size()?),
        _ => Err(call.wrong(1, "a pair")),
    }
}

fn row(call: &mut Call) -> Result<Value> {
    let (object, index) = (call.arg(0), call.arg(1));
    match (object, index) {
        (Value::Matrix(_), Value::Scalar(_)) => {
            Ok(object.index(&[index.clone(), Value::Nothing])?.to_column()?.into())
        }
        (Value::Matrix(_), _) => object.index(&[index.clone(), Value::Nothing]),
        (Value::Table(_), _) => object.index(std::slice::from_ref(index)),
        (Value::Tuple(tuple), Value::Scalar(_)) => {
            Ok(tuple.items.get(call.count(1)?).cloned().unwrap_or(Value::NULL))
        }
        _ => {
            let column = call.column(0)?;
            Ok(match Positions::of(index, column.len())? {
                Positions::One(row) => Value::cell(&column, row as usize),
                several => several.pick(&column).into(),
            })
        }
    }
}

fn col(call: &mut Call) -> Result<Value> {
    let (object, index) = (call.arg(0), call.arg(1));
    match (object, index) {
        (Value::Table(table), Value::Scalar(_)) => {
            match table.read()?.columns().get(call.count(1)?) {
                Some(column) => Ok(column.clone().into()),
                None => Err(call.wrong(1, "the position of a column")),
            }
        }
        (Value::Table(_), _) => object.index(&[Value::Nothing, index.clone()]),
        (Value::Vector(column), _) if column.is_flat() && call.count(1)? == 0 => Ok(object.clone()),
        (Value::Vector(column), _) if column.is_flat() => {
            Err(call.wrong(1, "0, since a vector has one column"))
        }
        _ => object.index(std::slice::from_ref(index)),
    }
}

fn cells(call: &mut Call) -> Result<Value> {
    let Value::Matrix(matrix) = call.arg(0) else { return Err(call.wrong(0, "a matrix")) };
    let (rows, cols) = (
        Positions::of(call.arg(1), matrix.rows)?.to_vec(),
        Positions::of(call.arg(2), matrix.cols)?.to_vec(),
    );
    if rows.len() != cols.len() {
        bail!("row has {} elements, but col has {}", rows.len(), cols.len());
    }
    let cells: Vec<u32> =
        rows.iter().zip(&cols).map(|(&row, &col)| Matrix::cell(matrix, row, col)).collect();
    Ok(matrix.values.take(&cells).into())
}

fn with_columns(call: &mut Call) -> Result<Value> {
    let mut changed = Value::Vector(Arc::new(call.vector(0)?.clone()));
    let (indices, values) = ([Value::Nothing, call.arg(2).clone()], call.arg(1).clone());
    changed.assign(call.host, &indices, values)?;
    Ok(changed)
}
