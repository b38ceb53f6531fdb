//! Built-ins for dates and times.

use super::Family;

pub static FAMILIES: &[Family] = &[];
