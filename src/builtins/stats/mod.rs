//! Built-ins for aggregates and for their cumulative, moving and row-wise forms.

mod aggregates;
mod arguments;
mod averages;
mod catalogue;
mod families;
mod forms;
mod rows;
mod sequences;
#[cfg(test)]
mod tests;
mod windows;

pub(super) use self::aggregates::total;
pub(super) use self::arguments::{Arguments, ranking};
pub(super) use self::rows::within_each_row;
pub(super) use self::sequences::{forward_filling, row_numbers};
use super::Family;

pub static FAMILIES: &[Family] = &[
    ("Statistics, with their cumulative, moving and row-wise forms", &families::BUILTINS),
    ("Other aggregates", &aggregates::BUILTINS),
    ("Shifts and differences", &sequences::BUILTINS),
    ("Moving averages and trends", &averages::BUILTINS),
    ("The contents of windows", &windows::BUILTINS),
    ("Other row-wise functions", &rows::BUILTINS),
];
