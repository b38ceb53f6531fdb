//! Built-ins for the language itself: containers, introspection, metaprogramming and higher-order functions.

use super::Family;

pub static FAMILIES: &[Family] = &[];
