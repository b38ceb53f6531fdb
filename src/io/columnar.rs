//! Parquet and Arrow IPC as vaquita stores its own data in them. The files of other tools are in
//! `exchange`.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::path::Path;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::Schema;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::{IpcWriteOptions, StreamWriter};
use arrow::ipc::{CompressionType, MetadataVersion};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder,
};
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::file::properties::WriterProperties;
use parquet::file::reader::ChunkReader;

use super::to_arrow::{Style, styled_batch};
use super::{failure, from_arrow, to_arrow};
use crate::column::Frame;
use crate::error::{Error, Result, bail, error};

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
pub struct Parquet<R> {
    source: R,
    metadata: ArrowReaderMetadata,
}

impl Parquet<File> {
    pub fn open(path: &Path) -> Result<Parquet<File>> {
        Parquet::new(File::open(path).map_err(failure("read", path))?)
            .map_err(failure("read the Parquet file", path))
    }
}

impl<R: ChunkReader + 'static> Parquet<R> {
    pub fn new(source: R) -> Result<Parquet<R>> {
        let metadata =
            guarded(|| ArrowReaderMetadata::load(&source, Default::default()).map_err(plain))?;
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

pub(super) fn write_parquet(
    sink: impl Write + Send,
    frame: &Frame,
    properties: WriterProperties,
    style: Style,
) -> Result<()> {
    let schema = styled_batch(&frame.schema(), style)?.schema();
    let mut writer = ArrowWriter::try_new(sink, schema, Some(properties)).map_err(plain)?;
    for rows in slices(frame) {
        writer.write(&to_arrow::coded_batch(&rows, style)?).map_err(plain)?;
    }
    writer.close().map(drop).map_err(plain)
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
