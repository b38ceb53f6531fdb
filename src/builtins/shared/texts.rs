//! Applying a function to each string of an argument.

use crate::column::{Column, Data, TextWriter, Type, foreign};
use crate::error::{Result, bail};
use crate::function::{Call, lift};
use crate::kernels::groups::Groups;
use crate::value::Value;

fn is_textual(ty: Type) -> bool {
    ty.is_text() || matches!(ty, Type::Char | Type::Void)
}

/// A column of text, where a CHAR counts as a string of one.
pub fn as_text(column: &Column) -> Result<Column> {
    let texts = textual(column)?;
    if texts.ty() == Type::Blob
        && (0..texts.len()).any(|row| std::str::from_utf8(texts.bytes(row)).is_err())
    {
        bail!("expected text, but the BLOB is not UTF-8");
    }
    Ok(texts)
}

/// As [`as_text`], for a function that reads only the bytes.
pub fn as_bytes(column: &Column) -> Result<Column> {
    let texts = textual(column)?;
    let has_foreign = match texts.data() {
        Data::Text(stored) => stored.may_hold_foreign(),
        _ => (0..texts.len()).any(|row| foreign::may_be_in(texts.bytes(row))),
    };
    if has_foreign { texts.cast(Type::Blob) } else { Ok(texts) }
}

fn textual(column: &Column) -> Result<Column> {
    match column.ty() {
        ty if !is_textual(ty) || column.is_array() => {
            bail!("expected text, not {}", column.column_type())
        }
        ty if ty.is_text() => Ok(column.clone()),
        _ => column.cast(Type::String),
    }
}

/// Applies an element-wise kernel to the text of the first argument. The other columns of a table
/// stay as they are.
pub fn map_texts(call: &Call, kernel: &dyn Fn(&Column) -> Result<Column>) -> Result<Value> {
    let is_table = matches!(call.arg(0), Value::Table(_));
    let outcome = lift::map(call.arg(0), |column| {
        if is_table && !is_textual(column.ty()) {
            return Ok(column.clone());
        }
        let texts = as_text(column)?;
        if texts.ty() != Type::Symbol || texts.len() <= 64 {
            return kernel(&texts);
        }
        // Symbols repeat, so each is computed once.
        let groups = Groups::of(std::slice::from_ref(&texts))?;
        Ok(kernel(&texts.take(&groups.firsts))?.take(&groups.ids))
    });
    outcome.map_err(|error| error.context(call.parameter(0)))
}

/// For a function that gives a value of a type that is stored as an integer, or `NULL_I64`.
pub fn measure_texts<T: Into<i64>>(
    call: &Call,
    result: Type,
    function: impl Fn(&str) -> T,
) -> Result<Value> {
    map_texts(call, &|texts| {
        let (texts, mut values) = (texts.to_texts()?, vec![0; texts.len()]);
        for (row, value) in values.iter_mut().enumerate() {
            *value = function(texts.text(row)).into();
        }
        Ok(Column::from_i64s(result, values))
    })
}

/// For a function that adds one string to its result. A `result` of SYMBOL means text of the same
/// type as the argument.
pub fn edit_texts(
    call: &Call,
    result: Type,
    function: impl Fn(&str, &mut TextWriter) -> Result<()>,
) -> Result<Value> {
    map_texts(call, &|texts| {
        let (own, mut edited) = (texts.to_texts()?, TextWriter::with_rows(texts.len())?);
        for row in 0..own.len() {
            function(own.text(row), &mut edited)?;
        }
        edited.finish(if result == Type::Symbol { texts.ty() } else { result })
    })
}
