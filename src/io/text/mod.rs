//! Delimited text, with DolphinDB's own rules for names, types and dates.

mod cells;
mod infer;
mod layout;
mod load;
mod pattern;
mod plain;
mod plan;
mod records;
mod save;
mod source;
mod spelling;

pub use load::{ChunkAddress, TextChunk, TextFile};
pub use pattern::Pattern;
pub use save::{SaveOptions, save};

use crate::column::ColumnType;

/// A row of the `schema` argument.
#[derive(Clone)]
pub struct ColumnSpec {
    pub name: String,
    pub ty: ColumnType,
    pub pattern: Option<Pattern>,
    /// Which field of each record it is.
    pub field: Option<usize>,
}

/// The arguments that say how to load a text file.
pub struct Options {
    /// `None` leaves it to be found.
    pub delimiter: Option<String>,
    pub array_delimiter: String,
    pub array_marker: Option<(u8, u8)>,
    pub schema: Option<Vec<ColumnSpec>>,
    /// The types of the table that the rows are for, if there is one. They settle what the values
    /// leave open.
    pub destination: Vec<ColumnType>,
    pub skip_rows: usize,
    pub has_header: Option<bool>,
}
