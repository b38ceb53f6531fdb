//! Built-ins that build, rearrange, search and fill vectors and matrices.

mod arrange;
mod bins;
mod gaps;
mod histograms;
mod labelled;
mod matrices;
mod nulls;
mod search;
mod sorting;

use super::Family;
use crate::column::Column;
use crate::error::Result;
use crate::function::{Call, lift};
use crate::value::{Matrix, Value};

pub static FAMILIES: &[Family] = &[
    ("Building and rearranging vectors", &arrange::BUILTINS),
    ("Nulls and conditions", &nulls::BUILTINS),
    ("Searching", &search::BUILTINS),
    ("Sorting and ranking", &sorting::BUILTINS),
    ("Bins", &bins::BUILTINS),
    ("Matrices", &matrices::BUILTINS),
    ("Labelled matrices", &labelled::BUILTINS),
];

fn matrix_at<'a>(call: &'a Call, index: usize) -> Result<&'a Matrix> {
    lift::matrix(call.arg(index)).ok_or_else(|| call.wrong(index, "a matrix"))
}

/// The values of a vector, or of all the rows of an array vector.
fn flat_values(column: Column) -> Column {
    column.arrays().map_or_else(|| column.clone(), |arrays| arrays.values().clone())
}

/// The elements of an argument, with a type of their own if it is a tuple of like scalars.
fn typed_elements(call: &Call, index: usize) -> Result<Column> {
    match call.arg(index) {
        Value::Tuple(tuple) => Value::collect(tuple.items.clone())?.to_column(),
        _ => call.column(index),
    }
}
