//! Built-ins for operators, conversions and element-wise mathematics.

mod conversions;
pub mod equality;
mod functions;
mod operators;
mod random;

use super::Family;
use crate::column::Column;
use crate::error::Result;
use crate::function::Call;
use crate::value::Value;

pub static FAMILIES: &[Family] = &[
    ("Operators", &operators::BUILTINS),
    ("Equality within a tolerance", &equality::BUILTINS),
    ("Type conversion", &conversions::BUILTINS),
    ("Mathematics", &functions::BUILTINS),
    ("Random numbers", &random::BUILTINS),
];

/// Reads a pair of rows and columns.
pub(super) fn dimensions(call: &Call, index: usize) -> Result<(usize, usize)> {
    let size = |pair: &Column, at| {
        pair.get(at).as_i64().and_then(|size| u32::try_from(size).ok()).map(|size| size as usize)
    };
    let sizes = if let Value::Pair(pair) = call.arg(index) {
        size(pair, 0).zip(size(pair, 1))
    } else {
        None
    };
    sizes.ok_or_else(|| call.wrong(index, "a pair of rows and columns"))
}
