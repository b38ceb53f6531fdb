//! Built-ins for strings.

use super::Family;

pub static FAMILIES: &[Family] = &[];
