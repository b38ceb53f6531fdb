//! Rearranging matrices, and lining them up by their labels.

use crate::column::{Column, ColumnType, NO_ROW, Type, memory};
use crate::error::{Result, bail};
use crate::kernels::elementwise::merged_type;
use crate::kernels::labels::{Keep, line_up};
use crate::value::Matrix;

pub fn all_rows(count: usize) -> Vec<u32> {
    (0..count as u32).collect()
}

/// Columns end to end, in a type that holds them all.
pub fn end_to_end(columns: &[Column]) -> Result<Column> {
    let Some(first) = columns.first() else { return Ok(Column::empty(Type::Double)) };
    let ty =
        columns.iter().try_fold(first.ty(), |ty, next| merged_type(&Column::empty(ty), next))?;
    let mut whole = Column::empty(ColumnType { element: ty, array: first.is_array() });
    whole.reserve(columns.iter().map(Column::len).sum())?;
    columns.iter().try_for_each(|column| whole.append(column))?;
    Ok(whole)
}

pub fn side_by_side(columns: &[Column]) -> Result<Matrix> {
    let rows = columns.first().map_or(0, Column::len);
    if let Some(other) = columns.iter().find(|column| column.len() != rows || !column.is_flat()) {
        bail!(
            "each column of the matrix must have {rows} plain values, not {} of {}",
            other.len(),
            other.column_type()
        );
    }
    Matrix::new(end_to_end(columns)?, rows, columns.len())
}

pub fn columns_of(matrix: &Matrix) -> Vec<Column> {
    (0..matrix.cols).map(|col| matrix.column(col)).collect()
}

/// Some rows and columns with their labels; `None` keeps them all. Positions out of range give
/// nulls.
pub fn submatrix(matrix: &Matrix, rows: Option<&[u32]>, cols: Option<&[u32]>) -> Result<Matrix> {
    let keeps_order =
        [rows, cols].iter().flatten().all(|positions| positions.is_sorted_by(|a, b| a < b));
    let rows = rows.map_or_else(|| all_rows(matrix.rows), <[u32]>::to_vec);
    let cols = cols.map_or_else(|| all_rows(matrix.cols), <[u32]>::to_vec);
    memory::check_rows(rows.len().saturating_mul(cols.len()), matrix.values.ty().width() + 4)?;
    let cell = |row: u32, col: u32| match (row as usize, col as usize) {
        (row, col) if row < matrix.rows && col < matrix.cols => (col * matrix.rows + row) as u32,
        _ => NO_ROW,
    };
    let cells: Vec<u32> =
        cols.iter().flat_map(|&col| rows.iter().map(move |&row| cell(row, col))).collect();
    Ok(Matrix {
        row_labels: matrix.row_labels.as_ref().map(|labels| labels.take(&rows)),
        col_labels: matrix.col_labels.as_ref().map(|labels| labels.take(&cols)),
        indexed: matrix.indexed && keeps_order,
        ..Matrix::new(matrix.values.take(&cells), rows.len(), cols.len())?
    })
}

pub fn transposed(matrix: &Matrix) -> Result<Matrix> {
    let (rows, cols) = (matrix.rows, matrix.cols);
    Ok(Matrix {
        values: matrix.values.transposed(rows, cols)?,
        rows: cols,
        cols: rows,
        row_labels: matrix.col_labels.clone(),
        col_labels: matrix.row_labels.clone(),
        indexed: matrix.indexed && matrix.col_labels.is_some(),
    })
}

/// Gives two matrices the same row labels, column labels or both.
pub fn aligned(
    left: &Matrix,
    right: &Matrix,
    rows: Option<Keep>,
    cols: Option<Keep>,
) -> Result<[Matrix; 2]> {
    let lineup = |left: &Option<Column>,
                  right: &Option<Column>,
                  keep: Option<Keep>,
                  axis: &str|
     -> Result<_> {
        match (left, right, keep) {
            (_, _, None) => Ok(None),
            (Some(left), Some(right), Some(keep)) => Ok(Some(line_up(left, right, keep)?)),
            _ => bail!("both matrices must have {axis} labels"),
        }
    };
    let rows = lineup(&left.row_labels, &right.row_labels, rows, "row")?;
    let cols = lineup(&left.col_labels, &right.col_labels, cols, "column")?;
    let mut results = [
        submatrix(
            left,
            rows.as_ref().map(|rows| &rows.left[..]),
            cols.as_ref().map(|cols| &cols.left[..]),
        )?,
        submatrix(
            right,
            rows.as_ref().map(|rows| &rows.right[..]),
            cols.as_ref().map(|cols| &cols.right[..]),
        )?,
    ];
    for (result, source) in results.iter_mut().zip([left, right]) {
        result.row_labels =
            rows.as_ref().map(|rows| rows.labels.clone()).or(result.row_labels.take());
        result.col_labels =
            cols.as_ref().map(|cols| cols.labels.clone()).or(result.col_labels.take());
        result.indexed = source.indexed;
    }
    Ok(results)
}
