//! Pure functions of columns. This layer knows nothing of scripts or of forms such as matrices and
//! tables.

pub mod arithmetic;
pub mod compare;
pub mod decimals;
pub mod elementwise;
pub mod groups;
pub mod hash;
pub mod interpolate;
pub mod join;
pub mod keys;
pub mod labels;
pub mod linear;
pub mod marks;
pub mod number_pattern;
mod packing;
pub mod search;
pub mod select;
pub mod sort;
pub mod span;
pub mod stats;
pub mod store;
pub mod time_pattern;
pub mod trading_days;
pub mod wildcards;
pub mod windows;
