//! Built-ins for vectors and matrices.

use super::Family;

pub static FAMILIES: &[Family] = &[];
