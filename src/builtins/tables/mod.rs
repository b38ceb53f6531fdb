//! Built-ins for tables, joins and SQL.

mod alter;
pub mod create;
mod joins;
mod metacode;
mod reshape;
mod rows;

use super::Family;

pub static FAMILIES: &[Family] = &[
    ("Making tables", &create::BUILTINS),
    ("Rows of tables", &rows::BUILTINS),
    ("Columns of tables", &alter::BUILTINS),
    ("Reshaping tables", &reshape::BUILTINS),
    ("Joins", &joins::BUILTINS),
    ("SQL as metacode", &metacode::BUILTINS),
];
