//! One file of a Parquet table, and what its Parquet types say that their Arrow types do not.

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};

use arrow::array::{Array, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef, TimeUnit};
use parquet::basic::{ConvertedType, Encoding, LogicalType, Type as Physical};
use parquet::file::metadata::RowGroupMetaData;
use parquet::schema::types::ColumnDescriptor;

use super::Typing;
use super::shared_file::SharedFile;
use crate::column::{ColumnType, Type};
use crate::error::{Result, bail};
use crate::io::columnar::{Parquet, guarded, plain};
use crate::io::{failure, from_arrow};

/// One Parquet file of a table. It is opened for each reading, since a folder may hold more than a
/// process can keep open.
pub struct Part {
    pub path: PathBuf,
    pub schema: SchemaRef,
    /// The rows in each row group.
    pub groups: Vec<usize>,
    /// Where each column of the table is in this file.
    pub places: Vec<usize>,
    /// By place. The error is for a column that cannot be loaded.
    pub typings: Vec<Result<Typing>>,
    int96_places: Vec<usize>,
}

impl Part {
    pub fn open(path: PathBuf) -> Result<Part> {
        let file = open(&path)?;
        let (schema, leaves) = (file.metadata().schema().clone(), file.metadata().parquet_schema());
        let mut typings: Vec<_> = schema.fields().iter().map(|field| Typing::of(field)).collect();
        let mut int96_places = Vec::new();
        for (index, leaf) in leaves.columns().iter().enumerate() {
            let place = leaves.get_column_root_idx(index);
            let (Some(field), Some(Ok(typing))) =
                (schema.fields().get(place), typings.get_mut(place))
            else {
                continue;
            };
            if from_arrow::recorded_type(field).is_none() {
                *typing = by_parquet_type(leaf, *typing);
            }
            if leaf.physical_type() == Physical::INT96
                && matches!(
                    from_arrow::element(field).data_type(),
                    DataType::Timestamp(TimeUnit::Nanosecond, _)
                )
            {
                int96_places.push(place);
            }
        }
        Ok(Part {
            groups: group_rows(&file),
            path,
            schema,
            places: Vec::new(),
            typings,
            int96_places,
        })
    }

    pub fn field(&self, column: usize) -> &Field {
        self.schema.field(self.places[column])
    }

    /// Where those of some columns that are stored in the file are, in its order.
    pub fn places_of(&self, columns: &[usize]) -> Vec<usize> {
        let mut places: Vec<usize> =
            columns.iter().filter_map(|&column| self.places.get(column).copied()).collect();
        places.sort_unstable();
        places
    }

    pub fn with_file<T>(&self, read: impl FnOnce(Parquet<SharedFile>) -> Result<T>) -> Result<T> {
        let file = open(&self.path)?;
        if *file.metadata().schema() != self.schema || group_rows(&file) != self.groups {
            bail!("{} has changed since it was opened", self.path.display());
        }
        self.decoding(|| read(file))
    }

    /// Names the file in any error of some work on its bytes.
    pub fn decoding<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        guarded(work).map_err(failure("read the Parquet file", &self.path))
    }

    /// The INT96 columns, among some places, with a time that the decoder would wrap around in
    /// nanoseconds.
    pub fn far_times(&self, places: &[usize], groups: Range<usize>) -> Result<Vec<usize>> {
        let mut far = Vec::new();
        for &place in self.int96_places.iter().filter(|place| places.contains(place)) {
            let mut farthest = 0;
            self.with_file(|file| {
                let file = with_time_unit(file, &[place], TimeUnit::Second)?;
                scan(file, place, groups.clone(), |array| {
                    farthest = farthest_count(array).max(farthest)
                })?;
                if farthest >= i64::MAX as u64 / 1_000_000 {
                    bail!(
                        "column '{}' has a time that is too far off to be read",
                        self.schema.field(place).name()
                    );
                }
                Ok(())
            })?;
            if farthest >= i64::MAX as u64 / 1_000_000_000 {
                far.push(place);
            }
        }
        Ok(far)
    }
}

fn open(path: &Path) -> Result<Parquet<SharedFile>> {
    let file = File::open(path).and_then(SharedFile::new).map_err(failure("read", path))?;
    Parquet::new(file).map_err(failure("read the Parquet file", path))
}

/// The same file, with each column of text that it has stored as codes decoded as those.
pub fn with_stored_codes(file: Parquet<SharedFile>) -> Result<Parquet<SharedFile>> {
    let metadata = file.metadata().clone();
    let (fields, leaves) = (metadata.schema().fields(), metadata.parquet_schema());
    let mut is_coded = vec![false; fields.len()];
    for leaf in 0..leaves.num_columns() {
        // Texts that are stored plainly take four bytes each for their lengths alone.
        let has_codes = |group: &RowGroupMetaData| {
            let chunk = group.column(leaf);
            let is_code =
                |own| matches!(own, Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY);
            chunk.encodings().any(is_code) && chunk.uncompressed_size() / 4 < chunk.num_values()
        };
        let place = leaves.get_column_root_idx(leaf);
        if fields.get(place).is_some_and(|field| field.data_type().is_string()) {
            is_coded[place] = metadata.metadata().row_groups().iter().all(has_codes);
        }
    }
    if is_coded.contains(&true) {
        file.with_dictionaries(|place| is_coded[place])
    } else {
        Ok(file)
    }
}

fn group_rows(file: &Parquet<SharedFile>) -> Vec<usize> {
    (0..file.row_groups()).map(|group| file.rows(group..group + 1)).collect()
}

/// What the Parquet type of a column of bytes says of them, which its Arrow type does not.
fn by_parquet_type(leaf: &ColumnDescriptor, typing: Typing) -> Typing {
    let text = |ty: Type| Typing { ty: ty.into(), otherwise: Some(typing.ty) };
    match (leaf.logical_type_ref(), leaf.converted_type()) {
        _ if !matches!(typing.ty.element, Type::Blob | Type::Int128) => typing,
        (Some(LogicalType::Uuid), _) => {
            Typing { ty: ColumnType { element: Type::Uuid, ..typing.ty }, otherwise: None }
        }
        _ if typing.ty.array => typing,
        (_, ConvertedType::ENUM) => text(Type::Symbol),
        (None, ConvertedType::NONE) => text(Type::String),
        _ => typing,
    }
}

/// Shows the values of one column, a batch at a time.
pub fn scan(
    file: Parquet<SharedFile>,
    place: usize,
    groups: Range<usize>,
    mut see: impl FnMut(&dyn Array),
) -> Result<()> {
    file.batches(&[place], groups)?
        .try_for_each(|batch| batch.map(|batch| see(batch.column(0))).map_err(plain))
}

/// The same file, with the INT96 columns at some places decoded in another unit.
pub fn with_time_unit(
    file: Parquet<SharedFile>,
    places: &[usize],
    unit: TimeUnit,
) -> Result<Parquet<SharedFile>> {
    fn in_unit(field: &Field, unit: TimeUnit) -> Field {
        field.clone().with_data_type(match field.data_type() {
            DataType::List(item) => DataType::List(in_unit(item, unit).into()),
            DataType::LargeList(item) => DataType::LargeList(in_unit(item, unit).into()),
            DataType::FixedSizeList(item, len) => {
                DataType::FixedSizeList(in_unit(item, unit).into(), *len)
            }
            _ => DataType::Timestamp(unit, None),
        })
    }
    if places.is_empty() {
        return Ok(file);
    }
    let mut fields = file.metadata().schema().fields().to_vec();
    places.iter().for_each(|&place| fields[place] = in_unit(&fields[place], unit).into());
    file.with_schema(Schema::new(fields))
}

/// The greatest size of the times in an array, or in its lists.
fn farthest_count(array: &dyn Array) -> u64 {
    // A cast to a list makes a list of each single value.
    let Ok(lists) = cast(array, &DataType::new_large_list(DataType::Int64, true)) else {
        return u64::MAX;
    };
    let counts = lists.as_list::<i64>().values().as_primitive::<Int64Type>();
    counts.iter().flatten().map(i64::unsigned_abs).max().unwrap_or(0)
}
