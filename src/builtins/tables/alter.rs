//! Adding, dropping, renaming and replacing columns.

use std::sync::Arc;

use crate::column::{Column, Frame};
use crate::error::{Result, bail};
use crate::function::{Call, Property, builtins};
use crate::value::Value;

builtins! {
    /// Adds columns of nulls.
    "addColumn(table, colNames, colTypes)", Effect, |call| {
        let columns = call.arg(2).items().iter().map(|ty| Ok(Column::empty(ty.to_data_type()?))).collect::<Result<_>>()?;
        let (table, schema) = (call.table(0)?.clone(), Frame::new(call.strings(1)?, columns)?);
        table.add_columns(call.host, &schema).map(|()| Value::Nothing)
    };
    /// Removes columns.
    "dropColumns!(table, colNames)", Effect, |call| change(call, &|call, rows| {
        let dropped = positions(call, 1, rows)?;
        if dropped.len() == rows.width() {
            bail!("a table must keep at least one column");
        }
        Ok(rows.project(&(0..rows.width()).filter(|position| !dropped.contains(position)).collect::<Vec<_>>()))
    }), aliases = "drop!";
    /// Renames a table's first columns to `Y`, or its columns `Y` to `Z`. For a matrix, sets the column labels to `Y`, or
    /// the row labels to `Y` and the column labels to `Z`.
    "rename!(X, Y, [Z])", Mutating, rename;
    /// Moves the named columns to the front, in that order.
    "reorderColumns!(table, reorderedColNames)", Effect, |call| change(call, &|call, rows| {
        let first = positions(call, 1, rows)?;
        Ok(rows.project(&first.iter().copied().chain((0..rows.width()).filter(|position| !first.contains(position))).collect::<Vec<_>>()))
    });
    /// Replaces columns, which take the type of their new values. A database table keeps its values and takes only the type.
    "replaceColumn!(table, colName, newCol)", Effect, |call| change(call, &|call, rows| {
        let positions = positions(call, 1, rows)?;
        let values = if positions.len() > 1 { call.arg(2).items() } else { vec![call.arg(2).clone()] };
        if values.len() != positions.len() {
            return Err(call.wrong(2, "a tuple with a vector for each column"));
        }
        let mut changed = rows.clone();
        for (&position, value) in positions.iter().zip(values) {
            let mut column = value.to_column()?;
            if call.table(0)?.partitioned().is_some() {
                if !column.is_empty() {
                    return Err(call.wrong(2, "an empty vector of the new type, for a database table"));
                }
                column = rows.columns()[position].cast(column.ty())?;
            }
            changed.set_column(&rows.names()[position], column)?;
        }
        Ok(changed)
    });
    /// A table's column names, or a matrix's column labels.
    "columnNames(X)", Volatile, |call| match call.arg(0) {
        Value::Table(table) => Value::strings(table.schema().names()),
        Value::Matrix(matrix) => Ok(matrix.col_labels.clone().map_or(Value::NULL, Value::from)),
        _ => Err(call.wrong(0, "a table or a matrix")),
    }, aliases = "colNames";
    /// A matrix's row labels.
    "rowNames(X)", General, |call| match call.arg(0) {
        Value::Matrix(matrix) => Ok(matrix.row_labels.clone().map_or(Value::NULL, Value::from)),
        _ => Err(call.wrong(0, "a matrix")),
    }, properties = &[Property::AfterPivot];
}

/// The positions of the columns that an argument names, none twice.
pub fn positions(call: &Call, index: usize, rows: &Frame) -> Result<Vec<usize>> {
    let mut positions = Vec::new();
    for name in call.strings(index)? {
        let position = rows.find(&name)?;
        if positions.contains(&position) {
            bail!("{} names the column '{name}' twice", call.parameter(index));
        }
        positions.push(position);
    }
    Ok(positions)
}

/// Replaces the columns of the table in argument 0, and returns that table.
fn change(call: &mut Call, changed: &dyn Fn(&Call, &Frame) -> Result<Frame>) -> Result<Value> {
    let table = call.table(0)?.clone();
    let change = table.begin_change(call.host)?;
    match table.partitioned() {
        Some(table) => table.reshape(&change, &|rows| changed(call, rows))?,
        None => table
            .edit(&change, &mut |frame| changed(call, frame).map(|changed| *frame = changed))?,
    }
    Ok(call.arg(0).clone())
}

fn rename(call: &mut Call) -> Result<Value> {
    match call.arg(0) {
        Value::Table(_) => return change(call, &renamed),
        // A vector's name shows nowhere.
        Value::Vector(_) => drop(call.string(1)?),
        Value::Matrix(matrix) => {
            let labels = |index: usize, len: usize| match call.optional(index, Call::column)? {
                Some(labels) if labels.len() != len => {
                    Err(call.wrong(index, &format!("{len} labels")))
                }
                labels => Ok(labels),
            };
            let mut matrix = crate::value::Matrix::clone(matrix);
            if call.args.len() < 3 {
                matrix.col_labels = labels(1, matrix.cols)?;
            } else {
                // NULL removes labels, and an argument that is left out keeps them.
                if !matches!(call.arg(1), Value::Nothing) {
                    matrix.row_labels = labels(1, matrix.rows)?;
                }
                if !matches!(call.arg(2), Value::Nothing) {
                    matrix.col_labels = labels(2, matrix.cols)?;
                }
            }
            call.args[0] = Value::Matrix(Arc::new(matrix));
        }
        _ => return Err(call.wrong(0, "a table, a matrix or a vector")),
    }
    Ok(call.arg(0).clone())
}

fn renamed(call: &Call, rows: &Frame) -> Result<Frame> {
    let new_names = call.strings(if call.has(2) { 2 } else { 1 })?;
    let targets = if call.has(2) {
        positions(call, 1, rows)?
    } else {
        (0..new_names.len().min(rows.width())).collect()
    };
    if targets.len() != new_names.len() || new_names.iter().any(String::is_empty) {
        bail!(
            "there are {} columns to rename and {} new names, none of which may be empty",
            targets.len(),
            new_names.len()
        );
    }
    let mut names = rows.names().to_vec();
    targets.into_iter().zip(new_names).for_each(|(position, name)| names[position] = name);
    Frame::new(names, rows.columns().to_vec())
}
