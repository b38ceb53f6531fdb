//! Storage for array vectors: all the values in one column, and where each row ends.

use std::ops::Range;

use super::{Column, NO_ROW, Offsets, Type, memory};
use crate::error::{Result, bail};

/// The rows of an array vector, each a range of one column of values.
#[derive(Debug, Clone)]
pub struct Arrays {
    offsets: Offsets,
    values: Column,
}

impl Arrays {
    pub fn empty(element: Type) -> Arrays {
        Arrays { offsets: Offsets::default(), values: Column::empty(element) }
    }

    /// Row `i` is `values[ends[i - 1]..ends[i]]`.
    pub fn new(ends: Vec<u32>, values: Column) -> Result<Arrays> {
        if !ends.is_sorted() || ends.last().map_or(0, |&end| end as usize) != values.len() {
            bail!("the row ends of an array vector must ascend to the number of its values");
        }
        Arrays::of(Offsets::new(ends), values)
    }

    /// `values` must be as many as the offsets cover.
    pub fn of(offsets: Offsets, values: Column) -> Result<Arrays> {
        debug_assert_eq!(offsets.total(), values.len());
        if values.is_array() || values.ty() == Type::Any {
            bail!("an array vector cannot hold {}", values.column_type());
        }
        Ok(Arrays { offsets, values })
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.offsets.len()
    }

    pub fn offsets(&self) -> &Offsets {
        &self.offsets
    }

    /// The values of all rows, end to end.
    pub fn values(&self) -> &Column {
        &self.values
    }

    /// The same rows over other values, which must be as many.
    pub fn with_values(&self, values: Column) -> Arrays {
        debug_assert_eq!(values.len(), self.values.len());
        Arrays { offsets: self.offsets.clone(), values }
    }

    /// Where a row lies in [`values`](Self::values).
    #[inline]
    pub fn range(&self, row: usize) -> Range<usize> {
        self.offsets.range(row)
    }

    pub fn row(&self, row: usize) -> Column {
        self.values.slice(self.range(row))
    }

    /// A null row is empty, or holds one null.
    pub fn is_null(&self, row: usize) -> bool {
        let range = self.range(row);
        range.is_empty() || range.len() == 1 && self.values.is_null(range.start)
    }

    /// Appends one row, converting its values.
    pub fn push(&mut self, row: &Column) -> Result<()> {
        self.append(&Arrays::new(vec![row.len() as u32], row.coerce(self.values.ty())?)?)
    }

    /// Whether some rows are as long as those of `new`, one for one.
    pub(super) fn has_lengths_of(&self, rows: &[u32], new: &Arrays) -> bool {
        let length = |row: u32| self.range(row as usize).len();
        rows.iter().enumerate().all(|(source, &row)| length(row) == new.range(source).len())
    }

    /// Overwrites some rows with others of the same lengths.
    pub(super) fn overwrite(&mut self, rows: &[u32], new: &Arrays) -> Result<()> {
        let places = rows.iter().flat_map(|&row| self.range(row as usize));
        self.values.put(&places.map(|place| place as u32).collect::<Vec<_>>(), &new.values)
    }

    pub(super) fn reserve(&mut self, rows: usize) -> Result<()> {
        self.offsets.ends.reserve(rows)
    }

    pub(super) fn reserve_for(&mut self, other: &Arrays) -> Result<()> {
        let end = self.offsets.base as usize + self.values.len();
        memory::check_rows(end + other.values.len(), 0)?;
        self.values.reserve_for(&other.values)?;
        self.offsets.ends.reserve(other.len())
    }

    pub(super) fn append(&mut self, other: &Arrays) -> Result<()> {
        self.reserve_for(other)?;
        let end = self.offsets.base + self.values.len() as u32;
        self.values.append(&other.values)?;
        self.offsets.ends.extend(other.offsets.ranges().map(|row| row.end as u32 + end))
    }

    pub(super) fn slice(&self, rows: Range<usize>) -> Arrays {
        let (offsets, values) = self.offsets.slice(rows);
        Arrays { offsets, values: self.values.slice(values) }
    }

    pub(super) fn take(&self, rows: &[u32]) -> Arrays {
        let mut positions = Vec::with_capacity(rows.len());
        let ends = rows.iter().map(|&row| {
            if (row as usize) < self.len() {
                positions.extend(self.range(row as usize).map(|position| position as u32));
            } else {
                positions.push(NO_ROW);
            }
            positions.len() as u32
        });
        let offsets = Offsets::new(ends.collect::<Vec<_>>());
        Arrays { offsets, values: self.values.take(&positions) }
    }

    pub(super) fn truncate(&mut self, len: usize) {
        self.values.truncate(self.offsets.start(len.min(self.len())));
        self.offsets.ends.truncate(len);
    }
}
