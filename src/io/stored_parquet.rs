//! The Parquet files of a database: how they are encoded, and reading some rows of one.

use std::fs::File;
use std::ops::Range;

use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use parquet::basic::{Compression, Encoding};
use parquet::file::metadata::RowGroupMetaData;
use parquet::schema::types::ColumnPath;

use super::columnar::{Parquet, guarded, parquet_properties, plain, write_parquet};
use super::from_arrow::{self, Losses};
use super::to_arrow::Style;
use crate::column::{Column, ColumnType, Frame, PARALLEL_ROWS, Scalar, Type};
use crate::error::{Result, bail};
use crate::kernels::select::has_null;
use crate::kernels::sort::sorted;

/// The rows of a row group. Each has a thread to itself, so they are too few for kernels to share.
pub const GROUP_ROWS: usize = PARALLEL_ROWS / 16 * 15;

pub fn encode(rows: &Frame) -> Result<Vec<u8>> {
    // Differences take as few bits as a dictionary's codes, and need no hashing.
    let has_differences = |ty: Type| ty.is_integral() || ty.is_temporal();
    let mut properties = parquet_properties(rows, GROUP_ROWS, |ty| !has_differences(ty))?
        .set_compression(Compression::SNAPPY);
    for (name, _) in rows.iter().filter(|(_, own)| own.is_flat() && has_differences(own.ty())) {
        let path = ColumnPath::new(vec![name.to_owned()]);
        properties = properties.set_column_encoding(path, Encoding::DELTA_BINARY_PACKED);
    }
    let mut bytes = Vec::new();
    write_parquet(&mut bytes, rows, properties.build(), Style::Own).map(|()| bytes)
}

/// What the end of a file says of its columns and row groups.
#[derive(Clone)]
pub struct Footer(ArrowReaderMetadata);

impl Footer {
    /// `schema` has all the file's columns.
    pub fn read(file: File, schema: &Frame) -> Result<Footer> {
        let file = Parquet::new(file)?;
        let stored = file.metadata().schema().clone();
        if stored.fields().len() != schema.width() {
            bail!("it has {} columns, and its table {}", stored.fields().len(), schema.width());
        }
        let is_symbol = |place: usize| schema.columns()[place].column_type() == Type::Symbol.into();
        Ok(Footer(file.with_dictionaries(is_symbol)?.metadata().clone()))
    }

    /// The file's row groups that have some rows, and the first row of the first of them.
    fn groups_with(&self, rows: &Range<usize>) -> (Range<usize>, usize) {
        let (mut groups, mut first, mut start) = (0..0, 0, 0);
        for group in self.0.metadata().row_groups() {
            if start >= rows.end {
                break;
            }
            start += group.num_rows().max(0) as usize;
            groups.end += 1;
            if start <= rows.start {
                (groups.start, first) = (groups.end, start);
            }
        }
        (groups, first)
    }

    /// About how much memory a row of a column of texts or arrays takes.
    pub fn bytes_per_row(&self, column: usize, ty: Type) -> usize {
        let of_group = |group: &RowGroupMetaData| {
            let chunk = group.column(column);
            chunk.num_values() * ty.width() as i64
                + chunk.unencoded_byte_array_data_bytes().unwrap_or(0)
        };
        let metadata = self.0.metadata();
        let bytes: i64 = metadata.row_groups().iter().map(of_group).sum();
        (bytes / metadata.file_metadata().num_rows().max(1)).max(0) as usize
    }

    /// Values that none of a column's is below or above in some rows, if those have no null.
    pub fn bounds(
        &self,
        column: usize,
        ty: ColumnType,
        rows: &Range<usize>,
    ) -> Option<[Scalar; 2]> {
        let ColumnType { element: ty, array: false } = ty else { return None };
        if !(ty.is_numeric() || ty.is_temporal() || matches!(ty, Type::Symbol | Type::String)) {
            return None;
        }
        let groups = &self.0.metadata().row_groups()[self.groups_with(rows).0];
        let is_plain = |group: &RowGroupMetaData| {
            let statistics = group.column(column).statistics();
            statistics.is_some_and(|own| {
                own.null_count_opt() == Some(0) && own.nan_count_opt().unwrap_or(0) == 0
            })
        };
        let (schema, stored) = (self.0.schema(), self.0.parquet_schema());
        let statistics =
            StatisticsConverter::try_new(schema.field(column).name(), schema, stored).ok()?;
        let extreme = |values: arrow::array::ArrayRef, lowest: bool| {
            let ty = if ty == Type::Symbol { Type::String } else { ty };
            let values = from_arrow::natural(&values, ty, &mut Losses::default()).ok()?;
            let values = from_arrow::restore(values, ty).ok()?;
            let is_known = !has_null(&values) && groups.iter().all(is_plain);
            is_known.then_some(sorted(&values, lowest).ok()?.get(0))
        };
        let low = extreme(statistics.row_group_mins(groups).ok()?, true)?;
        Some([low, extreme(statistics.row_group_maxes(groups).ok()?, false)?])
    }

    /// Some rows of the columns at ascending positions. `schema` has all the file's columns.
    pub fn read_rows(
        &self,
        file: File,
        columns: &[usize],
        schema: &Frame,
        rows: Range<usize>,
    ) -> Result<Vec<Column>> {
        let (schema, (groups, first)) = (schema.project(columns), self.groups_with(&rows));
        let wanted = ProjectionMask::roots(self.0.parquet_schema(), columns.iter().copied());
        let held: i64 =
            groups.clone().map(|group| self.0.metadata().row_group(group).num_rows()).sum();
        let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file, self.0.clone())
            .with_projection(wanted)
            .with_row_groups(groups.collect())
            .with_batch_size(rows.len().min(GROUP_ROWS));
        // The first release wrote larger row groups.
        if held != rows.len() as i64 {
            builder = builder.with_offset(rows.start - first).with_limit(rows.len());
        }
        let read = guarded(|| {
            let batches = builder.build().map_err(plain)?;
            let frame = |batch| from_arrow::frame(&Result::map_err(batch, plain)?, &schema);
            Frame::concat(&batches.map(frame).collect::<Result<Vec<_>>>()?)
        })?;
        if read.rows() != rows.len() {
            bail!("it has fewer rows than its table's manifest says");
        }
        Ok(read.into_columns())
    }
}
