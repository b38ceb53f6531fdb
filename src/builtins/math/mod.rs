//! Built-ins for operators, conversions and element-wise mathematics.

use super::Family;

pub static FAMILIES: &[Family] = &[];
