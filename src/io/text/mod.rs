//! Delimited text, with DolphinDB's own rules for names, types and dates.

mod cells;
mod encoding;
mod infer;
mod load;
mod plain;
mod records;
mod save;

pub use load::{ColumnSpec, Options, TextFile};
pub use records::Dialect;
pub use save::{SaveOptions, save};
