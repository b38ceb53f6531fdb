//! Built-ins for files and databases.

use super::Family;

pub static FAMILIES: &[Family] = &[];
