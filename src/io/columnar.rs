//! Parquet and Arrow IPC as vaquita stores its own data in them. The files of other tools are in
//! `exchange`.

use std::io::Write;
use std::ops::Range;
use std::panic::AssertUnwindSafe;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::{IpcWriteOptions, StreamWriter};
use arrow::ipc::{CompressionType, MetadataVersion};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder,
};
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, compute_leaves};
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use parquet::file::reader::ChunkReader;
use parquet::file::statistics::Statistics;
use parquet::schema::types::ColumnPath;

use super::in_order::in_order;
use super::to_arrow::{Style, styled_batch};
use super::{from_arrow, to_arrow};
use crate::column::{Column, Data, Frame, Type, symbols};
use crate::error::{Error, Result, bail, error};
use crate::kernels::keys::is_mostly_distinct;

/// Rows convert this many at a time, so that the Arrow copy stays small and in cache.
pub(super) const BATCH_ROWS: usize = 1 << 16;

pub(super) fn plain(cause: impl std::fmt::Display) -> Error {
    error!("{cause}")
}

/// The decoders can panic on a damaged file, where we owe an error.
pub(super) fn guarded<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(AssertUnwindSafe(decode))
        .unwrap_or_else(|_| Err(error!("the file is damaged")))
}

fn read_all(reader: impl RecordBatchReader) -> Result<Frame> {
    let schema = from_arrow::schema(&reader.schema())?;
    let mut frame = schema.clone();
    for batch in reader {
        frame.append(&from_arrow::frame(&batch.map_err(plain)?, &schema)?)?;
    }
    Ok(frame)
}

pub(super) fn each_batch(
    frame: &Frame,
    style: Style,
    mut write: impl FnMut(&RecordBatch) -> Result<()>,
) -> Result<()> {
    slices(frame).try_for_each(|rows| write(&styled_batch(&rows, style)?))
}

fn slices(frame: &Frame) -> impl Iterator<Item = Frame> {
    let starts = (0..frame.rows()).step_by(BATCH_ROWS);
    starts.map(|start| frame.slice(start..frame.rows().min(start + BATCH_ROWS)))
}

/// An open Parquet file, or one in memory.
#[derive(Clone)]
pub struct Parquet<R> {
    source: R,
    metadata: ArrowReaderMetadata,
}

impl<R: ChunkReader + 'static> Parquet<R> {
    pub fn new(source: R) -> Result<Parquet<R>> {
        let metadata =
            guarded(|| ArrowReaderMetadata::load(&source, Default::default()).map_err(plain))?;
        let mut chunks = metadata.metadata().row_groups().iter().flat_map(|group| group.columns());
        let is_nowhere = |chunk: &ColumnChunkMetaData| {
            let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
            start < 0 || chunk.compressed_size() < 0
        };
        if chunks.any(is_nowhere) {
            bail!("the file is damaged");
        }
        Ok(Parquet { source, metadata })
    }

    pub fn row_groups(&self) -> usize {
        self.metadata.metadata().num_row_groups()
    }

    pub(super) fn metadata(&self) -> &ArrowReaderMetadata {
        &self.metadata
    }

    /// The same file, with its columns decoded as other Arrow types.
    pub(super) fn with_schema(self, schema: Schema) -> Result<Parquet<R>> {
        let options = ArrowReaderOptions::new().with_schema(schema.into());
        let metadata = ArrowReaderMetadata::try_new(self.metadata.metadata().clone(), options)
            .map_err(plain)?;
        Ok(Parquet { metadata, ..self })
    }

    /// The same file, with some columns of text decoded as dictionaries. Their texts then become
    /// values once, and not for each row.
    pub(super) fn with_dictionaries(self, is_coded: impl Fn(usize) -> bool) -> Result<Parquet<R>> {
        let field = |(place, field): (usize, &FieldRef)| {
            let own = field.data_type().clone();
            let coded = DataType::Dictionary(DataType::Int32.into(), own.clone().into());
            Field::clone(field).with_data_type(if is_coded(place) { coded } else { own })
        };
        let fields: Vec<Field> =
            self.metadata.schema().fields().iter().enumerate().map(field).collect();
        self.with_schema(Schema::new(fields))
    }

    pub(super) fn rows(&self, groups: Range<usize>) -> usize {
        groups
            .map(|group| self.metadata.metadata().row_group(group).num_rows().max(0) as usize)
            .fold(0, usize::saturating_add)
    }

    /// The columns at some positions, in the order of the file.
    pub(super) fn batches(
        self,
        columns: &[usize],
        groups: Range<usize>,
    ) -> Result<ParquetRecordBatchReader> {
        let wanted = ProjectionMask::roots(self.metadata.parquet_schema(), columns.iter().copied());
        let builder =
            ParquetRecordBatchReaderBuilder::new_with_metadata(self.source, self.metadata);
        builder
            .with_projection(wanted)
            .with_row_groups(groups.collect())
            .with_batch_size(BATCH_ROWS)
            .build()
            .map_err(plain)
    }
}

/// Settings for row groups of so many rows. No time goes to a dictionary that would be given up.
pub(super) fn parquet_properties(
    frame: &Frame,
    group_rows: usize,
    may_have_dictionary: impl Fn(Type) -> bool,
) -> Result<WriterPropertiesBuilder> {
    let mut properties = WriterProperties::builder()
        .set_max_row_group_row_count(Some(group_rows))
        .set_data_page_row_count_limit(group_rows)
        .set_write_batch_size(8192)
        .set_statistics_enabled(EnabledStatistics::Chunk);
    for (name, column) in frame.iter().filter(|(_, own)| own.is_flat()) {
        let path = ColumnPath::new(vec![name.to_owned()]);
        if column.ty() == Type::Symbol {
            // The library would compare every row's text. See `symbol_statistics`.
            properties = properties.set_column_statistics_enabled(path, EnabledStatistics::None);
        } else if !may_have_dictionary(column.ty())
            || is_mostly_distinct(&column.slice(0..frame.rows().min(group_rows)))?
        {
            properties = properties.set_column_dictionary_enabled(path, false);
        }
    }
    Ok(properties)
}

/// Each column of each row group is encoded by itself, on any core.
pub(super) fn write_parquet(
    sink: impl Write + Send,
    frame: &Frame,
    properties: WriterProperties,
    style: Style,
) -> Result<()> {
    let schema = styled_batch(&frame.schema(), style)?.schema();
    let group_rows = properties.max_row_group_row_count().unwrap_or(usize::MAX);
    let (mut file, factory) = ArrowWriter::try_new(sink, schema.clone(), Some(properties))
        .and_then(ArrowWriter::into_serialized_writer)
        .map_err(plain)?;
    // No column is nested so as to need two writers.
    let tasks = (0..frame.rows()).step_by(group_rows).enumerate().flat_map(|(group, start)| {
        let rows = start..frame.rows().min(start.saturating_add(group_rows));
        match factory.create_column_writers(group) {
            Ok(writers) => {
                writers.into_iter().zip(0..).map(|own| Ok((own, rows.clone()))).collect()
            }
            Err(cause) => vec![Err(plain(cause))],
        }
    });
    let encode = |task: Result<((ArrowColumnWriter, usize), Range<usize>)>| {
        let ((writer, position), rows) = task?;
        encode_column(writer, schema.field(position), &frame.columns()[position].slice(rows), style)
            .map_err(|cause| frame.in_column(position, &cause))
    };
    let mut chunks = Vec::new();
    in_order(tasks, encode, |chunk| {
        chunks.push(chunk?);
        if chunks.len() < frame.width() {
            return Ok(());
        }
        let mut group = file.next_row_group().map_err(plain)?;
        for chunk in chunks.drain(..) {
            chunk.append_to_row_group(&mut group).map_err(plain)?;
        }
        group.close().map(drop).map_err(plain)
    })?;
    file.close().map(drop).map_err(plain)
}

fn encode_column(
    mut writer: ArrowColumnWriter,
    field: &Field,
    column: &Column,
    style: Style,
) -> Result<ArrowColumnChunk> {
    for start in (0..column.len()).step_by(BATCH_ROWS) {
        let rows = column.slice(start..column.len().min(start + BATCH_ROWS));
        for leaf in compute_leaves(field, &to_arrow::coded_array(&rows, style)?).map_err(plain)? {
            writer.write(&leaf).map_err(plain)?;
        }
    }
    let mut chunk = writer.close().map_err(plain)?;
    if let Data::Symbol(codes) = column.data() {
        let metadata = &mut chunk.close_mut().metadata;
        let builder = metadata.clone().into_builder();
        *metadata = builder.set_statistics(symbol_statistics(codes)).build().map_err(plain)?;
    }
    Ok(chunk)
}

/// The least and the greatest text, and the number of nulls.
fn symbol_statistics(codes: &[u32]) -> Statistics {
    // Most codes have been met before, and are still in their slot.
    let (mut met, mut bounds) =
        (vec![symbols::NULL; codes.len().min(1 << 14).next_power_of_two()], None);
    let last_slot = met.len() - 1;
    for &code in codes {
        if code != symbols::NULL
            && std::mem::replace(&mut met[code as usize & last_slot], code) != code
        {
            let text = symbols::text(code);
            let (least, greatest) = bounds.unwrap_or((text, text));
            bounds = Some((text.min(least), text.max(greatest)));
        }
    }
    let nulls = codes.iter().filter(|&&code| code == symbols::NULL).count() as u64;
    let (least, greatest) = bounds.map(|(least, greatest)| (least.into(), greatest.into())).unzip();
    Statistics::byte_array(least, greatest, None, Some(nulls), false)
}

/// A frame as an Arrow IPC stream.
pub fn encode(frame: &Frame) -> Result<Vec<u8>> {
    encode_with(frame, None)
}

pub fn encode_with(frame: &Frame, compression: Option<CompressionType>) -> Result<Vec<u8>> {
    let options = IpcWriteOptions::try_new(8, false, MetadataVersion::V5)
        .and_then(|own| own.try_with_compression(compression));
    let schema = to_arrow::batch(&frame.schema())?.schema();
    let mut writer = options
        .and_then(|options| StreamWriter::try_new_with_options(Vec::new(), &schema, options))
        .map_err(plain)?;
    each_batch(frame, Style::Own, |batch| writer.write(batch).map_err(plain))?;
    writer.into_inner().map_err(plain)
}

pub fn decode(bytes: &[u8]) -> Result<Frame> {
    if bytes.is_empty() {
        bail!("the data is empty");
    }
    guarded(|| read_all(StreamReader::try_new(bytes, None).map_err(plain)?))
}
