//! A partition at one moment, and its row groups.

use std::any::Any;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::partition::{DataFile, Layout, StoredPartition};
use super::scheme::Key;
use super::versions::Lease;
use crate::column::{Column, Frame, Scalar, Type};
use crate::error::{Result, error};
use crate::io::stored_parquet::{Footer, GROUP_ROWS};
use crate::value::{Extent, Partition, RowGroup, RowReader};

/// A partition with its key, whose files stay for as long as it does.
pub struct Snapshot {
    pub part: Arc<(Key, StoredPartition)>,
    pub layout: Arc<Layout>,
    pub _lease: Option<Arc<Lease>>,
}

impl Snapshot {
    /// What a query's partition is, if it is one of a database table.
    pub fn of(part: &dyn Partition) -> Option<&(Key, StoredPartition)> {
        (part as &dyn Any).downcast_ref().map(|snapshot: &Snapshot| &*snapshot.part)
    }
}

/// Where a row group's rows are.
#[derive(Clone)]
enum Place {
    /// With its footer once that has been read, if other groups will need it.
    File(Arc<DataFile>, Option<Arc<OnceLock<Result<Footer>>>>),
    Recent,
    /// All through the partition, since they are sorted as they are read.
    Everywhere,
}

struct Group {
    partition: Arc<Snapshot>,
    place: Place,
    rows: Range<usize>,
}

impl Partition for Snapshot {
    fn key(&self) -> Vec<Scalar> {
        self.part.0.iter().map(|part| part.scalar(Type::Long)).collect()
    }

    fn read(&self, columns: &[usize]) -> Result<Frame> {
        self.part.1.read(&self.layout, columns)
    }

    fn row_groups(self: Arc<Self>) -> Vec<Box<dyn RowGroup>> {
        let (stored, mut groups) = (&self.part.1, Vec::<Box<dyn RowGroup>>::new());
        let mut add = |place: Place, rows: usize, most: usize| {
            for start in (0..rows).step_by(most) {
                let (partition, rows) = (self.clone(), start..rows.min(start + most));
                groups.push(Box::new(Group { partition, place: place.clone(), rows }));
            }
        };
        if stored.is_arranged(&self.layout) {
            for file in &stored.files {
                let footer = (file.entry.rows > GROUP_ROWS).then(Arc::default);
                add(Place::File(file.clone(), footer), file.entry.rows, GROUP_ROWS);
            }
            add(Place::Recent, stored.recent.rows(), GROUP_ROWS);
        } else {
            add(Place::Everywhere, stored.written_rows(), stored.written_rows().max(1));
        }
        groups
    }
}

impl Group {
    fn footer(&self) -> Result<Option<Footer>> {
        let schema = &self.partition.layout.schema;
        match &self.place {
            Place::File(file, None) => file.footer(schema).map(Some),
            Place::File(file, Some(known)) => {
                known.get_or_init(|| file.footer(schema)).clone().map(Some)
            }
            _ => Ok(None),
        }
    }
}

impl RowGroup for Group {
    fn rows(&self) -> usize {
        self.rows.len()
    }

    fn byte_size(&self, columns: &[usize]) -> Result<usize> {
        let Snapshot { part, layout, .. } = &*self.partition;
        let varies =
            |column: &Column| column.is_array() || matches!(column.ty(), Type::String | Type::Blob);
        let has_varying = columns.iter().any(|&at| varies(&layout.schema.columns()[at]));
        let footer = match (&self.place, part.1.files.first()) {
            _ if !has_varying => None,
            (Place::Everywhere, Some(file)) => Some(file.footer(&layout.schema)?),
            _ => self.footer()?,
        };
        let per_row = |&position: &usize| {
            let (column, recent) = (&layout.schema.columns()[position], &part.1.recent);
            match &footer {
                _ if !varies(column) => column.ty().width(),
                Some(footer) => footer.bytes_per_row(position, column.ty()),
                None => recent.columns()[position].byte_size() / recent.rows().max(1),
            }
        };
        Ok(self.rows.len() * columns.iter().map(per_row).sum::<usize>())
    }

    fn open(&self) -> Result<Box<dyn RowReader + '_>> {
        Ok(Box::new(Reader { group: self, footer: self.footer()? }))
    }
}

struct Reader<'a> {
    group: &'a Group,
    footer: Option<Footer>,
}

impl Extent for Reader<'_> {
    fn bounds(&self, column: usize) -> Option<[Scalar; 2]> {
        let ty = self.group.partition.layout.schema.columns()[column].column_type();
        self.footer.as_ref()?.bounds(column, ty, &self.group.rows)
    }
}

impl RowReader for Reader<'_> {
    fn read(&self, columns: &[usize]) -> Result<(Vec<Column>, usize)> {
        let (Group { partition, place, rows }, layout) = (self.group, &self.group.partition.layout);
        let stored = &partition.part.1;
        let (file, footer) = match (place, &self.footer) {
            (Place::File(file, _), Some(footer)) => (file, footer),
            (Place::Recent, _) => {
                let slice = |&at: &usize| stored.recent.columns()[at].slice(rows.clone());
                return Ok((columns.iter().map(slice).collect(), rows.len()));
            }
            _ if columns.is_empty() => return Ok((Vec::new(), stored.rows(layout)?)),
            _ => {
                return stored
                    .read(layout, columns)
                    .map(|all| (all.columns().to_vec(), all.rows()));
            }
        };
        // A partition column often has one value, and then needs no reading.
        let only_value = |column: usize| {
            let [low, high] = layout.bounds_of(&stored.bounds, column)?;
            (low == high).then_some(low)
        };
        let unknown: Vec<usize> =
            columns.iter().copied().filter(|&at| only_value(at).is_none()).collect();
        let mut read = file.read_rows(footer, &unknown, &layout.schema, rows.clone())?.into_iter();
        let column = |&position: &usize| match only_value(position) {
            Some(value) => {
                let ty = layout.schema.columns()[position].ty();
                Column::from_scalars(ty, [value])?.repeat_row(0, rows.len())
            }
            None => read.next().ok_or_else(|| error!("a data file lacks a column")),
        };
        Ok((columns.iter().map(column).collect::<Result<_>>()?, rows.len()))
    }
}
