//! Built-ins for operators, conversions and element-wise mathematics.

mod conversions;
mod difference;
mod equality;
mod functions;
mod operators;
mod random;

pub use self::difference::first_difference;
use super::Family;

pub static FAMILIES: &[Family] = &[
    ("Operators", &operators::BUILTINS),
    ("Equality within a tolerance", &equality::BUILTINS),
    ("Type conversion", &conversions::BUILTINS),
    ("Mathematics", &functions::BUILTINS),
    ("Random numbers", &random::BUILTINS),
];
