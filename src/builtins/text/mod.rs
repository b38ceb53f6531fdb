//! Built-ins for text: strings, patterns, formatting, hashing and JSON.

mod encoding;
mod formatting;
mod json;
mod json_reading;
mod number_pattern;
mod searching;
mod strings;
mod wildcards;

pub(super) use self::wildcards::Wildcards;
use super::Family;
use crate::column::{Column, Scalar, Type};
use crate::error::{Result, bail};
use crate::function::{Call, lift};
use crate::kernels::groups::Groups;
use crate::value::Value;
pub use json::standard as standard_json;

pub static FAMILIES: &[Family] = &[
    ("Strings", &strings::BUILTINS),
    ("Searching in text", &searching::BUILTINS),
    ("Formatting and parsing numbers", &formatting::BUILTINS),
    ("Hashes and encodings", &encoding::BUILTINS),
    ("Writing JSON", &json::BUILTINS),
    ("Reading JSON", &json_reading::BUILTINS),
];

fn is_textual(ty: Type) -> bool {
    ty.is_text() || matches!(ty, Type::Char | Type::Void)
}

/// A column of text, where a CHAR counts as a string of one.
fn as_text(column: &Column) -> Result<Column> {
    let texts = as_bytes(column)?;
    if texts.ty() == Type::Blob
        && (0..texts.len()).any(|row| std::str::from_utf8(texts.bytes(row)).is_err())
    {
        bail!("expected text, but the BLOB is not UTF-8");
    }
    Ok(texts)
}

/// As [`as_text`], for a function that reads only the bytes.
fn as_bytes(column: &Column) -> Result<Column> {
    match column.ty() {
        ty if !is_textual(ty) || column.is_array() => {
            bail!("expected text, not {}", column.column_type())
        }
        ty if ty.is_text() => Ok(column.clone()),
        _ => column.cast(Type::String),
    }
}

/// Applies a function to each string of the first argument. The other columns of a table stay as
/// they are. A `result` of SYMBOL means text of the same type as the argument.
pub(super) fn each_text(
    call: &Call,
    result: Type,
    mut function: impl FnMut(&str) -> Result<Scalar>,
) -> Result<Value> {
    let is_table = matches!(call.arg(0), Value::Table(_));
    let outcome = lift::map(call.arg(0), |column| {
        if is_table && !is_textual(column.ty()) {
            return Ok(column.clone());
        }
        let texts = as_text(column)?;
        // Symbols repeat, so each is computed once.
        let groups = (texts.ty() == Type::Symbol && texts.len() > 64)
            .then(|| Groups::of(std::slice::from_ref(&texts)))
            .transpose()?;
        let distinct =
            groups.as_ref().map_or_else(|| texts.clone(), |groups| texts.take(&groups.firsts));
        let mut results = Column::empty(if result == Type::Symbol { texts.ty() } else { result });
        results.reserve(distinct.len())?;
        distinct.texts().try_for_each(|text| results.push(&function(text)?))?;
        Ok(groups.map_or_else(|| results.clone(), |groups| results.take(&groups.ids)))
    });
    outcome.map_err(|error| error.context(call.parameter(0)))
}

/// As [`each_text`], for a function that gives several strings: a vector for a scalar, and a tuple
/// for a vector.
fn each_to_several(
    call: &Call,
    function: impl Fn(&str) -> Result<Value>,
    tuple: fn(Vec<Value>) -> Value,
) -> Result<Value> {
    let texts =
        as_text(&call.column(0)?).map_err(|_| call.wrong(0, "a string or a vector of strings"))?;
    match call.arg(0) {
        Value::Scalar(_) => function(texts.text(0)),
        _ => Ok(tuple(texts.texts().map(function).collect::<Result<_>>()?)),
    }
}

fn characters(bytes: &[u8]) -> Column {
    Column::new(Type::Char, bytes.iter().map(|&byte| byte as i8).collect::<Vec<_>>())
}

/// Text that is safe in an element or an attribute. Characters that XML cannot hold become U+FFFD.
pub fn escape_xml(text: &str) -> String {
    let is_forbidden =
        |c: char| c < ' ' && !matches!(c, '\n' | '\t') || matches!(c, '\u{fffe}' | '\u{ffff}');
    let text = text.replace(is_forbidden, "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
