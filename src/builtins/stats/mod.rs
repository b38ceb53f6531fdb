//! Built-ins for aggregates and windows.

use super::Family;

pub static FAMILIES: &[Family] = &[];
