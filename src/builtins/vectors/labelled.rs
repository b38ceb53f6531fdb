//! Matrices with labels: indexing them, selecting by label, and lining them up.

use super::matrix_at;
use crate::builtins::shared::{columns_at, in_place};
use crate::column::{Column, NO_ROW, Type, memory};
use crate::error::{Result, bail};
use crate::function::lift::matrices::{
    aligned, columns_of, end_to_end, side_by_side, submatrix, transposed,
};
use crate::function::lift::refilled;
use crate::function::{Call, builtins, lift};
use crate::kernels::compare::{Comparison, Logic, true_rows};
use crate::kernels::labels::Keep;
use crate::kernels::search::{distinct_rows, find, rows_by_value};
use crate::kernels::select::are_null;
use crate::kernels::sort::{order_keys, sort_rows, sorted};
use crate::value::{Matrix, Value};

builtins! {
    /// A one-column matrix whose rows are labelled by a rising `index`. Arithmetic lines such
    /// series up by label.
    /// > indexedSeries(1 2, 10 20) + indexedSeries(2 3, 5 6)
    ///   #0
    /// - --
    /// 1
    /// 2 25
    /// 3
    "indexedSeries(index: vector, value: vector) -> matrix", General, indexed_series;
    /// Makes the rising labels of a matrix its index, or with `on` false plain labels again.
    /// > m = matrix(1 2, 3 4).rename!(10 20, `a`b)
    /// > isIndexedMatrix(setIndexedMatrix!(m))
    /// true
    "setIndexedMatrix!(X: matrix, [on: bool = true]) -> X",
        Mutating, |call| in_place(call, index_matrix);
    /// Makes a one-column matrix with rising row labels an indexed series, or with `on` false a
    /// plain matrix again.
    /// > s = indexedSeries(10 20, 1 2)
    /// > isIndexedSeries(setIndexedSeries!(s, false))
    /// false
    "setIndexedSeries!(X: matrix, [on: bool = true]) -> X",
        Mutating, |call| in_place(call, index_series);
    /// Whether `X` is an indexed matrix.
    /// > isIndexedMatrix(matrix(1 2, 3 4))
    /// false
    "isIndexedMatrix(X) -> BOOL", General, |call| Ok(as_indexed(call).is_some().into());
    /// Whether `X` is an indexed series.
    /// > isIndexedSeries(indexedSeries(10 20, 1 2))
    /// true
    "isIndexedSeries(X) -> BOOL",
        General, |call| Ok(as_indexed(call).is_some_and(|matrix| matrix.cols == 1).into());
    /// The rows and columns that have given labels, lie within a pair of labels, or are marked
    /// true. The result is a copy.
    /// > m = matrix(1 2 3, 4 5 6).rename!(10 20 30, `bid`ask)
    /// > loc(m, 20:30, `ask)
    ///    ask
    /// -- ---
    /// 20 5
    /// 30 6
    "loc(obj: matrix, [rowFilter], [colFilter], [view: bool = false]) -> matrix", General, loc;
    /// Two matrices with the same labels, joined as "outer", "inner", "left" or "asof".
    /// "outer,inner" treats rows and columns apart.
    /// > both = align(indexedSeries(1 2, 10 20), indexedSeries(2 3, 5 6), "outer", true)
    /// > flatten(both[1])
    /// [,5,6]
    "align(left: matrix, right: matrix, [how: string = 'outer'], [byRow: bool], \
        [view = true]) -> tuple", General, align;
    /// Two indexed matrices side by side, with their rows joined as "inner", "outer", "left",
    /// "right" or "asof".
    /// > merge(indexedSeries(1 2, 10 20), indexedSeries(2 3, 5 6))
    ///   series1 series2
    /// - ------- -------
    /// 2 20      5
    "merge(left: matrix, right: matrix, [how: string = 'inner']) -> matrix", General, merge;
    /// A matrix for each of `metrics`, with a row for each value of `row` and a column for each
    /// value of `col`.
    /// > panel(1 1 2, `A`B`A, 10 20 11)
    ///   A  B
    /// - -- --
    /// 1 10 20
    /// 2 11
    "panel(row: vector, col: vector, metrics, [rowLabel: vector], [colLabel: vector], \
        [parallel = false]) -> any", General, panel;
    /// Aggregates the rows, or the columns, of a matrix that share a `label`.
    /// > regroup(matrix(1 2 3, 4 5 6), `x`y`x, sum)
    ///   #0 #1
    /// - -- --
    /// x 4  10
    /// y 2  5
    "regroup(X: matrix, label: vector, func: function, [byRow: bool = true]) -> matrix",
        Volatile, regroup;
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

fn indexed_series(call: &mut Call) -> Result<Value> {
    let labels = call.vector("index")?.clone();
    let values = side_by_side(std::slice::from_ref(call.vector("value")?))?;
    indexed(&Matrix { row_labels: Some(labels), ..values }, true)
}

fn index_matrix(call: &mut Call) -> Result<Value> {
    indexed(matrix_at(call, 0)?, call.flag("on")?)
}

fn index_series(call: &mut Call) -> Result<Value> {
    if matrix_at(call, 0)?.cols != 1 {
        return Err(call.wrong(0, "a matrix of one column"));
    }
    index_matrix(call)
}

fn as_indexed<'a>(call: &'a Call) -> Option<&'a Matrix> {
    lift::matrix(call.arg(0)).filter(|matrix| matrix.indexed)
}

fn loc(call: &mut Call) -> Result<Value> {
    if call.flag("view")? {
        call.unsupported("view")?;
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
    let how = call.string("how")?;
    let join = |word: &str| {
        let found = JOINS.iter().find(|(name, _)| name.eq_ignore_ascii_case(word));
        found
            .map(|found| found.1)
            .ok_or_else(|| call.wrong("how", "\"outer\", \"inner\", \"left\" or \"asof\""))
    };
    let (rows, cols) = how.split_once(',').unwrap_or((&how, &how));
    let by_row = call.optional("byRow", Call::bool)?;
    let (rows, cols) = (
        (by_row != Some(false)).then_some(join(rows)?),
        (by_row != Some(true)).then_some(join(cols)?),
    );
    let both = aligned(matrix_at(call, 0)?, matrix_at(call, 1)?, rows, cols)?;
    Ok(Value::tuple(both.map(|matrix| Matrix { indexed: false, ..matrix }.into()).into()))
}

fn merge(call: &mut Call) -> Result<Value> {
    let keep = call.choice("how", &JOINS)?;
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
    let axis = |keys: &str, labels: &str| -> Result<(Column, Vec<u32>)> {
        let keys = call.vector(keys)?;
        let labels = match call.optional(labels, Call::vector)? {
            Some(labels) => labels.clone(),
            None => sorted(&keys.take(&distinct_rows(std::slice::from_ref(keys))?), true)?,
        };
        Ok((labels.clone(), find(&labels, keys)?))
    };
    let ((row_labels, rows), (col_labels, cols), metrics) =
        (axis("row", "rowLabel")?, axis("col", "colLabel")?, columns_at(call, 2)?);
    if rows.len() != cols.len() || rows.len() != metrics[0].len() {
        bail!("row, col and metrics must have the same length");
    }
    let (height, width) = (row_labels.len(), col_labels.len());
    memory::check_rows(height * width, 4 + 8 * metrics.len())?;
    let mut sources = vec![NO_ROW; height * width];
    for ((&row, &col), source) in rows.iter().zip(&cols).zip(0..) {
        if row != NO_ROW && col != NO_ROW {
            sources[col as usize * height + row as usize] = source;
        }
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
        (call.vector(1)?.clone(), call.function(2)?, call.flag("byRow")?);
    let oriented = |matrix: &Matrix| if by_row { Ok(matrix.clone()) } else { transposed(matrix) };
    let matrix = oriented(matrix_at(call, 0)?)?;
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
    })?
    .into())
}
