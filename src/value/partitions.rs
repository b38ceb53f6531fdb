//! A partitioned table as a query sees it.

use std::any::Any;
use std::sync::Arc;

use super::Change;
use crate::column::{Column, Frame, Scalar, Type};
use crate::error::Result;

/// A table that may be larger than memory. Every change is all or nothing.
pub trait Partitioned {
    /// The partitions that have rows, as they are now.
    fn parts(&self) -> Result<Partitions>;

    fn is_in_memory(&self) -> bool;

    /// The columns that `update` must leave alone.
    fn fixed_columns(&self) -> Vec<usize>;

    /// Gives new rows to some parts that were listed during this change. The rows also have the
    /// columns of `added`, which are null in the other parts.
    fn replace(
        &self,
        _: &Change,
        added: &Frame,
        changes: Vec<(Arc<dyn Partition>, Frame)>,
    ) -> Result<()>;

    /// Changes the columns, by applying `reshape` to the schema and then to each partition.
    fn reshape(&self, _: &Change, reshape: &dyn Fn(&Frame) -> Result<Frame>) -> Result<()>;
}

/// A partitioned table at one moment.
#[derive(Clone)]
pub struct Partitions {
    pub schema: Frame,
    /// The column of each level of the scheme.
    pub partition_columns: Vec<usize>,
    pub index: Arc<dyn PartitionIndex>,
}

impl Partitions {
    pub fn all(&self) -> Vec<Arc<dyn Partition>> {
        self.index.find(&mut |_| true)
    }

    /// Every column of some of the partitions.
    pub fn read(&self, parts: &[Arc<dyn Partition>]) -> Result<Frame> {
        let (columns, mut rows) = (Vec::from_iter(0..self.schema.width()), self.schema.clone());
        for part in parts {
            rows.append(&part.read(&columns)?)?;
        }
        Ok(rows)
    }
}

/// A table's partitions, in the order of their keys.
pub trait PartitionIndex: Send + Sync {
    fn count(&self) -> usize;

    /// Those that pass a test. It is asked of many at once, and never of those that it has then
    /// ruled out.
    fn find(&self, may_hold: &mut dyn FnMut(&dyn Extent) -> bool) -> Vec<Arc<dyn Partition>>;

    /// How a level of the scheme places its column's values, unless it goes through a function.
    fn placement(&self, level: usize) -> Option<Placement>;
}

/// What decides a value's partition. Under equal placements, equal values have equal keys.
#[derive(Debug, PartialEq)]
pub enum Placement {
    /// Each value is its own key.
    ByValue(Type),
    /// Any other rule, written out.
    ByRule(String),
}

/// What is known of some rows without reading them.
pub trait Extent {
    /// Values that none of a column's is below or above, if they are known and it has no null.
    fn bounds(&self, column: usize) -> Option<[Scalar; 2]>;

    /// False only if the column has none of these values.
    fn may_hold(&self, _column: usize, _values: &Column) -> bool {
        true
    }
}

/// One partition at one moment.
pub trait Partition: Any + Send + Sync {
    /// Its part of the key for each level.
    fn key(&self) -> Vec<Scalar>;

    /// The columns at some ascending positions.
    fn read(&self, columns: &[usize]) -> Result<Frame>;

    /// Its rows in order, in pieces that can each be read alone.
    fn row_groups(self: Arc<Self>) -> Vec<Box<dyn RowGroup>>;
}

/// Some consecutive rows of a partition.
pub trait RowGroup: Send + Sync {
    /// The most rows that it has.
    fn rows(&self) -> usize;

    /// About how much memory some of its columns take.
    fn byte_size(&self, columns: &[usize]) -> Result<usize>;

    fn open(&self) -> Result<Box<dyn RowReader + '_>>;
}

/// A [`RowGroup`] that is being read.
pub trait RowReader: Extent {
    /// The columns at some ascending positions, and how many rows they have.
    fn read(&self, columns: &[usize]) -> Result<(Vec<Column>, usize)>;
}
