//! Matrices with labels: indexing them, selecting by label, and lining them up.

use crate::builtins::shared::columns_at;
use crate::builtins::shared::in_place;
use super::{matrix_at};
use crate::column::{Column, NO_ROW, Type, memory};
use crate::error::{Result, bail};
use crate::function::lift::matrices::{
    aligned, columns_of, end_to_end, side_by_side, submatrix, transposed,
};
use crate::function::lift::refilled;
use crate::function::{Call, builtins};
use crate::kernels::compare::{Comparison, Logic, true_rows};
use crate::kernels::labels::Keep;
use crate::kernels::search::{distinct_rows, find, rows_by_value};
use crate::kernels::select::are_null;
use crate::kernels::sort::{order_keys, sort_rows, sorted};
use crate::value::{Matrix, Value};

builtins! {
    /// A one-column matrix whose rows are labelled by a rising `index`. Arithmetic lines such series up by label.
    "indexedSeries(index, value)", General, |call| {
        let (index, values) = (call.vector(0)?, call.vector(1)?);
        indexed(&Matrix { row_labels: Some(index.clone()), ..side_by_side(std::slice::from_ref(values))? }, true)
    };
    /// Makes the rising labels of a matrix its index, or with `on` false plain labels again.
    "setIndexedMatrix!(X, [on=true])", Mutating, |call| in_place(call, |call| indexed(matrix_at(call, 0)?, call.optional(1, Call::bool)?.unwrap_or(true)));
    /// Makes a one-column matrix with rising row labels an indexed series, or with `on` false a plain matrix again.
    "setIndexedSeries!(X, [on=true])", Mutating, |call| in_place(call, |call| match matrix_at(call, 0)? {
        series if series.cols == 1 => indexed(series, call.optional(1, Call::bool)?.unwrap_or(true)),
        _ => Err(call.wrong(0, "a matrix of one column")),
    });
    /// Whether `X` is an indexed matrix.
    "isIndexedMatrix(X)", General, |call| Ok(matrix_at(call, 0).is_ok_and(|matrix| matrix.indexed).into());
    /// Whether `X` is an indexed series.
    "isIndexedSeries(X)", General, |call| Ok(matrix_at(call, 0).is_ok_and(|matrix| matrix.indexed && matrix.cols == 1).into());
    /// The rows and columns that have given labels, lie within a pair of labels, or are marked true. The result is a copy.
    "loc(obj, [rowFilter], [colFilter], [view=false])", General, loc;
    /// Two matrices with the same labels, joined as "outer", "inner", "left" or "asof". "outer,inner" treats rows and columns apart.
    "align(left, right, [how='outer'], [byRow], [view=true])", General, align;
    /// Two indexed matrices side by side, with their rows joined as "inner", "outer", "left", "right" or "asof".
    "merge(left, right, [how='inner'])", General, merge;
    /// A matrix for each of `metrics`, with a row for each value of `row` and a column for each value of `col`.
    "panel(row, col, metrics, [rowLabel], [colLabel], [parallel=false])", General, panel;
    /// Aggregates the rows, or the columns, of a matrix that share a `label`.
    "regroup(X, label, func, [byRow=true])", Volatile, regroup;
}

const JOINS: [(&str, Keep); 9] = [
    ("outer", Keep::Either),
    ("fj", Keep::Either),
    ("inner", Keep::Both),
    ("ej", Keep::Both),
    ("left", Keep::Left),
    ("lj", Keep::Left),
    ("right", Keep::Right),
    ("asof", Keep::AsOf),
    ("aj", Keep::AsOf),
];

fn indexed(matrix: &Matrix, indexed: bool) -> Result<Value> {
    match &matrix.row_labels {
        _ if !indexed => {}
        Some(labels) if labels.len() != matrix.rows => {
            bail!("there must be one label for each row")
        }
        Some(labels) if order_keys(labels)?.is_sorted_by(|a, b| a < b) => {}
        _ => bail!("an index needs row labels that rise strictly"),
    }
    Ok(Matrix { indexed, ..matrix.clone() }.into())
}

fn loc(call: &mut Call) -> Result<Value> {
    if call.optional(3, Call::bool)?.unwrap_or(false) {
        call.unsupported(3)?;
    }
    let matrix = matrix_at(call, 0)?;
    let chosen = |index: usize, labels: &Option<Column>, len: usize| -> Result<Option<Vec<u32>>> {
        let Some(filter) = call.optional(index, Call::column)? else { return Ok(None) };
        Ok(Some(match (labels, call.arg(index)) {
            _ if filter.ty() == Type::Bool && filter.len() == len => true_rows(&filter),
            (None, _) => {
                return Err(
                    call.wrong(index, "one true or false for each line of a matrix without labels")
                );
            }
            (Some(labels), Value::Pair(_)) => {
                let (low, high) = (filter.slice(0..1), filter.slice(1..2));
                let below = Logic::Or
                    .columns(&Comparison::Le.columns(labels, &high)?, &are_null(&high, true))?;
                true_rows(&Logic::And.columns(&Comparison::Ge.columns(labels, &low)?, &below)?)
            }
            (Some(labels), _) => {
                let mut lines: Vec<(u32, u32)> =
                    find(&filter, labels)?.into_iter().zip(0..).collect();
                lines.sort_unstable();
                lines.into_iter().filter(|(at, _)| *at != NO_ROW).map(|(_, line)| line).collect()
            }
        }))
    };
    let (rows, cols) =
        (chosen(1, &matrix.row_labels, matrix.rows)?, chosen(2, &matrix.col_labels, matrix.cols)?);
    Ok(submatrix(matrix, rows.as_deref(), cols.as_deref())?.into())
}

fn align(call: &mut Call) -> Result<Value> {
    let how = call.optional(2, Call::string)?.unwrap_or_else(|| "outer".into());
    let join = |word: &str| {
        let found = JOINS.iter().find(|(name, _)| name.eq_ignore_ascii_case(word));
        found
            .map(|found| found.1)
            .ok_or_else(|| call.wrong(2, "\"outer\", \"inner\", \"left\" or \"asof\""))
    };
    let (rows, cols) = how.split_once(',').unwrap_or((&how, &how));
    let by_row = call.optional(3, Call::bool)?;
    let (rows, cols) = (
        (by_row != Some(false)).then_some(join(rows)?),
        (by_row != Some(true)).then_some(join(cols)?),
    );
    let both = aligned(matrix_at(call, 0)?, matrix_at(call, 1)?, rows, cols)?;
    Ok(Value::tuple(both.map(|matrix| Matrix { indexed: false, ..matrix }.into()).into()))
}

fn merge(call: &mut Call) -> Result<Value> {
    let keep = if call.has(2) { call.choice(2, &JOINS)? } else { Keep::Both };
    let [left, right] = aligned(matrix_at(call, 0)?, matrix_at(call, 1)?, Some(keep), None)?;
    let merged = side_by_side(&[columns_of(&left), columns_of(&right)].concat())?;
    let col_labels = match (left.col_labels, right.col_labels) {
        (Some(left), Some(right)) => end_to_end(&[left, right])?,
        _ => Column::from_strings((1..=merged.cols).map(|number| format!("series{number}")))?,
    };
    Ok(Matrix {
        row_labels: left.row_labels,
        col_labels: Some(col_labels),
        indexed: left.indexed,
        ..merged
    }
    .into())
}

fn panel(call: &mut Call) -> Result<Value> {
    let axis = |index: usize| -> Result<(Column, Vec<u32>)> {
        let keys = call.vector(index)?;
        let labels = match call.optional(index + 3, Call::vector)? {
            Some(labels) => labels.clone(),
            None => sorted(&keys.take(&distinct_rows(std::slice::from_ref(keys))?), true)?,
        };
        Ok((labels.clone(), find(&labels, keys)?))
    };
    let ((row_labels, rows), (col_labels, cols), metrics) =
        (axis(0)?, axis(1)?, columns_at(call, 2)?);
    if rows.len() != cols.len() || rows.len() != metrics[0].len() {
        bail!("row, col and metrics must have the same length");
    }
    let (height, width) = (row_labels.len(), col_labels.len());
    memory::check_rows(height * width, 4 + 8 * metrics.len())?;
    let mut sources = vec![NO_ROW; height * width];
    for ((&row, &col), source) in
        rows.iter().zip(&cols).zip(0..).filter(|((row, col), _)| **row != NO_ROW && **col != NO_ROW)
    {
        sources[col as usize * height + row as usize] = source;
    }
    let (row_labels, col_labels) = (Some(row_labels), Some(col_labels));
    let like = Matrix {
        values: Column::empty(Type::Void),
        rows: height,
        cols: width,
        row_labels,
        col_labels,
        indexed: false,
    };
    let pivot = |metric: &Column| refilled(&like, metric.take(&sources)).map(Value::from);
    let mut matrices = metrics.iter().map(pivot).collect::<Result<Vec<_>>>()?;
    Ok(if matrices.len() == 1 { matrices.remove(0) } else { Value::tuple(matrices) })
}

fn regroup(call: &mut Call) -> Result<Value> {
    let (labels, function, by_row) =
        (call.vector(1)?.clone(), call.function(2)?, call.optional(3, Call::bool)?.unwrap_or(true));
    let oriented = |matrix: &Matrix| if by_row { matrix.clone() } else { transposed(matrix) };
    let matrix = oriented(matrix_at(call, 0)?);
    if labels.len() != matrix.rows {
        return Err(call.wrong(1, "one label for each row, or for each column"));
    }
    let groups = rows_by_value(std::slice::from_ref(&labels))?;
    let keys = labels.take(&groups.iter().map(|rows| rows[0]).collect::<Vec<_>>());
    let order = sort_rows(&[(keys.clone(), true)])?;
    let mut cells = Vec::new();
    for column in columns_of(&matrix) {
        for &group in &order {
            cells.push(
                call.host
                    .call(&function, &mut [column.take(&groups[group as usize]).into()])?
                    .to_column()?,
            );
        }
    }
    let result = Matrix::new(end_to_end(&cells)?, order.len(), matrix.cols)?;
    Ok(oriented(&Matrix {
        row_labels: Some(keys.take(&order)),
        col_labels: matrix.col_labels,
        ..result
    })
    .into())
}
