//! Built-ins for tables, joins and SQL.

use super::Family;

pub static FAMILIES: &[Family] = &[];
