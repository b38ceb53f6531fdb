//! Built-ins that build, rearrange, search and fill vectors and matrices.

mod algebra;
mod arrange;
mod bins;
mod labelled;
mod matrices;
mod nulls;
mod search;
mod sorting;

use std::sync::Arc;

pub(super) use self::sorting::sort_keys;
use super::Family;
use crate::column::Column;
use crate::error::Result;
use crate::function::{Call, lift};
use crate::value::{Change, Dict, Matrix, Tuple, Value};

pub static FAMILIES: &[Family] = &[
    ("Building and rearranging vectors", &arrange::BUILTINS),
    ("Nulls and conditions", &nulls::BUILTINS),
    ("Searching", &search::BUILTINS),
    ("Sorting and ranking", &sorting::BUILTINS),
    ("Bins", &bins::BUILTINS),
    ("Matrices", &matrices::BUILTINS),
    ("Labelled matrices", &labelled::BUILTINS),
    ("Linear algebra and regression", &algebra::BUILTINS),
];

/// The `!` form of a function: its result replaces its first argument.
pub(super) fn in_place(call: &mut Call, function: fn(&mut Call) -> Result<Value>) -> Result<Value> {
    let (change, _turn) = match &call.args[0] {
        Value::Table(table) => (table.begin_change(call.host)?, None),
        Value::Dict(dict) => (Change::default(), Dict::take_turn(dict, call.host)?),
        _ => (Change::default(), None),
    };
    match (function(call)?, &mut call.args[0]) {
        (Value::Table(result), Value::Table(table)) => {
            let result = result.read()?;
            table.edit(&change, &mut |frame| {
                frame.clone_from(&result);
                Ok(())
            })?;
        }
        (Value::Dict(result), Value::Dict(dict)) => {
            let mut result = result.read().clone();
            let mut dict = dict.write();
            result.synchronized = dict.synchronized.take();
            *dict = result;
        }
        (result, place) => *place = result,
    }
    Ok(call.args[0].clone())
}

/// New elements in the form that `like` has.
pub(super) fn in_form_of(like: &Value, values: Column) -> Result<Value> {
    Ok(match (like, Value::from(values)) {
        (Value::Matrix(like), values) => lift::refilled(like, values.to_column()?)?.into(),
        (Value::Tuple(like), Value::Tuple(tuple)) => {
            Value::Tuple(Arc::new(Tuple { columnar: like.columnar, items: tuple.items.clone() }))
        }
        (_, values) => values,
    })
}

pub(super) fn matrix_at<'a>(call: &'a Call, index: usize) -> Result<&'a Matrix> {
    lift::matrix(call.arg(index)).ok_or_else(|| call.wrong(index, "a matrix"))
}

/// A vector, or the vectors of a tuple, table or matrix, as columns of one length.
pub(super) fn columns_at(call: &Call, index: usize) -> Result<Vec<Column>> {
    let columns = match call.arg(index) {
        Value::Table(table) => table.read()?.into_columns(),
        Value::Matrix(matrix) => lift::matrices::columns_of(matrix),
        Value::Tuple(tuple) => tuple.items.iter().map(Value::to_column).collect::<Result<_>>()?,
        _ => vec![call.column(index)?],
    };
    if columns.is_empty() || columns.iter().any(|column| column.len() != columns[0].len()) {
        return Err(call.wrong(index, "a vector, or several of the same length"));
    }
    Ok(columns)
}

/// The values of a vector, or of all the rows of an array vector.
pub(super) fn flat_values(column: Column) -> Column {
    column.arrays().map_or_else(|| column.clone(), |arrays| arrays.values().clone())
}

/// The elements of an argument, with a type of their own if it is a tuple of like scalars.
fn typed_elements(call: &Call, index: usize) -> Result<Column> {
    match call.arg(index) {
        Value::Tuple(tuple) => Value::collect(tuple.items.clone())?.to_column(),
        _ => call.column(index),
    }
}
