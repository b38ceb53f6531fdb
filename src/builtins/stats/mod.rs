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
use self::arguments::TypedCall;
pub(super) use self::arguments::ranking;
pub(super) use self::forms::series_columns;
pub(super) use self::rows::within_each_row;
pub(super) use self::sequences::{
    forward_filling, measure_of_size, row_numbers, starting_together,
};
use super::Family;

pub static FAMILIES: &[Family] = &[
    ("Sums, means, products and counts", &families::sums::BUILTINS),
    ("Extremes, and first and last values", &families::extremes::BUILTINS),
    ("Spread and shape", &families::spread::BUILTINS),
    ("Statistics of two series", &families::pairs::BUILTINS),
    ("Quantiles, ranks and distinct values", &families::order::BUILTINS),
    ("Records, streaks and drawdowns", &families::runs::BUILTINS),
    ("Statistics of logical values", &families::logic::BUILTINS),
    ("Other aggregates", &aggregates::BUILTINS),
    ("Shifts and differences", &sequences::BUILTINS),
    ("Moving averages and trends", &averages::BUILTINS),
    ("The contents of windows", &windows::BUILTINS),
    ("Other row-wise functions", &rows::BUILTINS),
];
