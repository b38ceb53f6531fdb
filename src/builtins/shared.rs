//! What several families of built-ins need: readers of arguments, and shapers of results.

mod texts;

use std::sync::Arc;

pub use self::texts::{as_bytes, as_text, edit_texts, map_texts, measure_texts};
use crate::column::{Column, ColumnType, Scalar, Type};
use crate::error::{Result, bail};
use crate::function::{Call, lift, whole_number};
use crate::value::{Change, Dict, Tuple, Value};

/// The type of an argument's values, which for an array vector are those in its rows.
pub fn element_type(call: &Call, position: usize) -> Result<Type> {
    Ok(call.type_of(position)?.element)
}

/// The type that lifting an element-wise function over `args` gives, if its values are `element`.
pub fn lifted_type(args: &[Value], element: Type) -> Result<ColumnType> {
    let mut array = false;
    for arg in args {
        match arg {
            Value::Nothing | Value::Scalar(_) => {}
            Value::Vector(column) => array |= column.is_array(),
            _ => bail!("{} gives no single column", arg.describe()),
        }
    }
    // No array vector holds text, so such rows make a tuple.
    Ok(if array && element.is_text() { Type::Any.into() } else { ColumnType { element, array } })
}

/// The values of an argument that has one scalar in each place.
pub fn flat_column(call: &Call, index: usize) -> Result<Column> {
    match call.column(index) {
        Ok(values) if values.is_flat() => Ok(values),
        _ => Err(call.wrong(index, "a vector or a matrix")),
    }
}

/// Reads a pair of rows and columns.
pub fn dimensions(call: &Call, index: usize) -> Result<(usize, usize)> {
    let size = |end: Scalar| Some(u32::try_from(whole_number(&end)?).ok()? as usize);
    if let Value::Pair(pair) = call.arg(index)
        && let (Some(rows), Some(cols)) = (size(pair.get(0)), size(pair.get(1)))
    {
        return Ok((rows, cols));
    }
    Err(call.wrong(index, "a pair of rows and columns"))
}

/// The `!` form of a function: its result replaces its first argument.
pub fn in_place(call: &mut Call, function: fn(&mut Call) -> Result<Value>) -> Result<Value> {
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
pub fn in_form_of(like: &Value, values: Column) -> Result<Value> {
    Ok(match (like, Value::from(values)) {
        (Value::Matrix(like), values) => lift::refilled(like, values.to_column()?)?.into(),
        (Value::Tuple(like), Value::Tuple(tuple)) => {
            Value::Tuple(Arc::new(Tuple { columnar: like.columnar, items: tuple.items.clone() }))
        }
        (_, values) => values,
    })
}

/// A vector, or the vectors of a tuple, table or matrix, as columns of one length.
pub fn columns_at(call: &Call, index: usize) -> Result<Vec<Column>> {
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

/// Reads one direction for all the keys, or one for each.
pub fn sort_keys(
    call: &Call,
    columns: Vec<Column>,
    ascending_at: usize,
) -> Result<Vec<(Column, bool)>> {
    let directions =
        call.optional(ascending_at, Call::column)?.unwrap_or_else(|| Column::from_bools([true]));
    if directions.len() != 1 && directions.len() != columns.len() {
        return Err(call.wrong(ascending_at, "true or false, or one of them for each vector"));
    }
    Ok(columns
        .into_iter()
        .zip(directions.to_i64s()?.iter().cycle().map(|&direction| direction != 0))
        .collect())
}

/// Text that is safe in an element or an attribute. Characters that XML cannot hold become U+FFFD.
pub fn escape_xml(text: &str) -> String {
    let is_forbidden =
        |c: char| c < ' ' && !matches!(c, '\n' | '\t') || matches!(c, '\u{fffe}' | '\u{ffff}');
    let text = text.replace(is_forbidden, "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// Whether the text is a letter followed by letters, digits or underscores.
pub fn is_plain_name(text: &str) -> bool {
    text.starts_with(char::is_alphabetic) && text.chars().all(|c| c.is_alphanumeric() || c == '_')
}
