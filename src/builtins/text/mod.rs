//! Built-ins for text: strings, patterns, formatting, hashing and JSON.

mod charsets;
mod encoding;
mod formatting;
mod json;
mod json_reading;
mod placeholders;
mod searching;
mod strings;

pub use json::standard as standard_json;

use super::Family;
use super::shared::as_text;
use crate::column::{Column, ColumnType, Scalar, Type};
use crate::error::Result;
use crate::function::Call;
use crate::value::Value;

pub static FAMILIES: &[Family] = &[
    ("Strings", &strings::BUILTINS),
    ("Searching in text", &searching::BUILTINS),
    ("Formatting and parsing numbers", &formatting::BUILTINS),
    ("Hashes and encodings", &encoding::BUILTINS),
    ("Character encodings", &charsets::BUILTINS),
    ("Writing JSON", &json::BUILTINS),
    ("Reading JSON", &json_reading::BUILTINS),
];

/// Applies a function that gives several strings: a vector for a scalar, and a tuple for a vector.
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

/// The type of [`each_to_several`]'s result, where one string gives values of `element`.
fn several_type(call: &Call, element: Type) -> Result<ColumnType> {
    Ok(if call.arg(0).as_scalar().is_some() { element } else { Type::Any }.into())
}

/// The text of a STRING scalar. Scalar kernels leave other text to the general path.
#[inline(always)]
fn string(value: &Value) -> Option<&str> {
    value.as_scalar()?.as_string()
}

/// The scalar kernel of a function of one string.
#[inline(always)]
fn of_string<T: Into<Scalar>>(args: &[&Value], function: impl Fn(&str) -> T) -> Option<Value> {
    let [text] = args else { return None };
    Some(Value::Scalar(function(string(text)?).into()))
}

fn characters(bytes: &[u8]) -> Column {
    Column::new(Type::Char, bytes.iter().map(|&byte| byte as i8).collect::<Vec<_>>())
}
