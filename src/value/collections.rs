//! Tuples, matrices, sets and dictionaries. Sets and dictionaries keep insertion order, so output
//! never depends on a hash.

use ahash::RandomState;
use indexmap::{IndexMap, IndexSet};

use super::Value;
use super::sync_dict::Synchronized;
use crate::column::{Column, Scalar, Type};
use crate::error::{Result, bail};

#[derive(Debug, Clone, Default)]
pub struct Tuple {
    pub items: Vec<Value>,
    /// Each item is a row of one column, as in an array vector.
    pub columnar: bool,
}

#[derive(Debug, Clone)]
pub struct Matrix {
    /// Column by column.
    pub values: Column,
    pub rows: usize,
    pub cols: usize,
    pub row_labels: Option<Column>,
    pub col_labels: Option<Column>,
    /// An indexed matrix or series: operations align on the labels.
    pub indexed: bool,
}

impl Matrix {
    pub fn new(values: Column, rows: usize, cols: usize) -> Result<Matrix> {
        if rows.checked_mul(cols) != Some(values.len()) {
            bail!("{} values cannot fill a matrix of {rows} rows and {cols} columns", values.len());
        }
        Ok(Matrix { values, rows, cols, row_labels: None, col_labels: None, indexed: false })
    }

    pub fn column(&self, col: usize) -> Column {
        self.values.slice(col * self.rows..(col + 1) * self.rows)
    }

    pub fn row(&self, row: usize) -> Column {
        self.values
            .take(&(0..self.cols).map(|col| (col * self.rows + row) as u32).collect::<Vec<_>>())
    }
}

#[derive(Debug, Clone)]
pub struct Set {
    pub ty: Type,
    /// Each is of type `ty`.
    pub items: IndexSet<Scalar, RandomState>,
}

impl Set {
    pub fn from_column(column: &Column) -> Set {
        Set { ty: column.ty(), items: column.scalars().collect() }
    }

    pub fn to_column(&self) -> Result<Column> {
        Column::from_scalars(self.ty, self.items.iter().cloned())
    }
}

#[derive(Debug, Clone)]
pub struct Dict {
    pub key_type: Type,
    /// Unless this is ANY, every value is a scalar of it.
    pub value_type: Type,
    pub ordered: bool,
    pub entries: IndexMap<Scalar, Value, RandomState>,
    pub synchronized: Option<Synchronized>,
}

impl Dict {
    pub fn new(key_type: Type, value_type: Type) -> Dict {
        Dict::with_entries(key_type, value_type, IndexMap::default())
    }

    pub fn with_entries(
        key_type: Type,
        value_type: Type,
        entries: IndexMap<Scalar, Value, RandomState>,
    ) -> Dict {
        Dict { key_type, value_type, ordered: false, entries, synchronized: None }
    }

    /// A STRING to ANY dictionary, as functions return for several named results.
    pub fn record<'a>(fields: impl IntoIterator<Item = (&'a str, Value)>) -> Dict {
        let entries = fields.into_iter().map(|(name, value)| (name.into(), value)).collect();
        Dict::with_entries(Type::String, Type::Any, entries)
    }
}
