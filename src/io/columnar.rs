//! Parquet and Arrow IPC.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::path::Path;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::error::ArrowError;
use arrow::ipc::reader::{FileReader, StreamReader};
use arrow::ipc::writer::{FileWriter, IpcWriteOptions, StreamWriter};
use arrow::ipc::{CompressionType, MetadataVersion};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use parquet::file::reader::ChunkReader;

use super::{failure, from_arrow, replace_file, to_arrow};
use crate::column::{Fallible, Fault, Frame, bail, fault};
use crate::value::Result;

/// Rows convert this many at a time, so that the Arrow copy stays small and in cache.
const BATCH_ROWS: usize = 1 << 16;

fn plain(cause: impl std::fmt::Display) -> Fault {
    fault!("{cause}")
}

/// The decoders can panic on a damaged file, where we owe an error.
fn guarded<T>(decode: impl FnOnce() -> Fallible<T>) -> Fallible<T> {
    std::panic::catch_unwind(AssertUnwindSafe(decode)).unwrap_or_else(|_| Err(fault!("the file is damaged")))
}

fn collect(
    batches: impl Iterator<Item = Result<RecordBatch, ArrowError>>,
    schema: &Frame,
    rows: usize,
) -> Fallible<Frame> {
    let mut frame = schema.clone();
    frame.reserve(rows)?;
    for batch in batches {
        frame.append(&from_arrow::frame(&batch.map_err(plain)?, schema)?)?;
    }
    Ok(frame)
}

fn read_all(reader: impl RecordBatchReader) -> Fallible<Frame> {
    let schema = from_arrow::schema(&reader.schema())?;
    collect(reader, &schema, 0)
}

fn each_batch(frame: &Frame, mut write: impl FnMut(&RecordBatch) -> Fallible<()>) -> Fallible<()> {
    let mut starts = (0..frame.rows()).step_by(BATCH_ROWS);
    starts.try_for_each(|start| write(&to_arrow::batch(&frame.slice(start..frame.rows().min(start + BATCH_ROWS)))?))
}

/// An open Parquet file, or one in memory.
pub struct Parquet<R> {
    source: R,
    metadata: ArrowReaderMetadata,
}

impl Parquet<File> {
    pub fn open(path: &Path) -> Result<Parquet<File>> {
        Parquet::new(File::open(path).map_err(failure("read", path))?).map_err(failure("read the Parquet file", path))
    }
}

impl<R: ChunkReader + 'static> Parquet<R> {
    pub fn new(source: R) -> Fallible<Parquet<R>> {
        let metadata = guarded(|| ArrowReaderMetadata::load(&source, Default::default()).map_err(plain))?;
        Ok(Parquet { source, metadata })
    }

    pub fn width(&self) -> usize {
        self.metadata.schema().fields().len()
    }

    pub fn row_groups(&self) -> usize {
        self.metadata.metadata().num_row_groups()
    }

    /// The names and types of the columns at some positions.
    pub fn schema(&self, columns: &[usize]) -> Fallible<Frame> {
        from_arrow::schema(&self.metadata.schema().project(columns).map_err(plain)?)
    }

    /// Reads the columns at ascending positions as the columns of `schema`. `progress` hears the rows so far and in all.
    pub fn read(
        self,
        columns: &[usize],
        schema: &Frame,
        groups: Range<usize>,
        progress: &dyn Fn(usize, usize),
    ) -> Fallible<Frame> {
        let rows = groups
            .clone()
            .map(|group| self.metadata.metadata().row_group(group).num_rows().max(0) as usize)
            .fold(0, usize::saturating_add);
        let wanted = ProjectionMask::roots(self.metadata.parquet_schema(), columns.iter().copied());
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(self.source, self.metadata);
        let reader = builder.with_projection(wanted).with_row_groups(groups.collect()).with_batch_size(BATCH_ROWS);
        let counted = |(index, batch)| {
            progress(index * BATCH_ROWS, rows);
            batch
        };
        guarded(|| collect(reader.build().map_err(plain)?.enumerate().map(counted), schema, rows))
    }
}

pub fn write_parquet(sink: impl Write + Send, frame: &Frame, compression: Compression) -> Fallible<()> {
    let properties = WriterProperties::builder().set_compression(compression).build();
    let mut writer =
        ArrowWriter::try_new(sink, to_arrow::batch(&frame.schema())?.schema(), Some(properties)).map_err(plain)?;
    each_batch(frame, |batch| writer.write(batch).map_err(plain))?;
    writer.close().map(drop).map_err(plain)
}

/// The columns of an Arrow IPC (Feather version 2) file: each name, its Arrow type, and the type it loads as, if any.
pub fn ipc_fields(path: &Path) -> Result<Vec<[String; 3]>> {
    let file = File::open(path).map_err(failure("read", path))?;
    let schema = guarded(|| Ok(FileReader::try_new(file, None).map_err(plain)?.schema()))
        .map_err(failure("read the Arrow file", path))?;
    let loads_as = |field| from_arrow::column_type(field).map_or_else(|_| "VOID".into(), |ty| ty.to_string());
    Ok(schema
        .fields()
        .iter()
        .map(|field| [field.name().clone(), field.data_type().to_string(), loads_as(field)])
        .collect())
}

pub fn read_ipc(path: &Path, columns: Option<Vec<usize>>) -> Result<Frame> {
    let file = File::open(path).map_err(failure("read", path))?;
    let read = || {
        let reader = FileReader::try_new_buffered(file, None).map_err(plain)?;
        let columns = columns.unwrap_or_else(|| (0..reader.schema().fields().len()).collect());
        let schema = from_arrow::schema(&reader.schema().project(&columns).map_err(plain)?)?;
        collect(reader.map(|batch| batch?.project(&columns)), &schema, 0)
    };
    guarded(read).map_err(failure("read the Arrow file", path))
}

pub fn write_ipc(path: &Path, frame: &Frame, compression: Option<CompressionType>) -> Result<()> {
    let write = |file: &mut dyn Write| {
        let options = IpcWriteOptions::default().try_with_compression(compression).map_err(plain)?;
        let mut writer = FileWriter::try_new_with_options(file, &to_arrow::batch(&frame.schema())?.schema(), options)
            .map_err(plain)?;
        each_batch(frame, |batch| writer.write(batch).map_err(plain))?;
        writer.finish().map_err(plain)
    };
    replace_file(path, |file| write(file).map_err(failure("write", path)))
}

/// A frame as an Arrow IPC stream.
pub fn encode(frame: &Frame) -> Fallible<Vec<u8>> {
    encode_with(frame, None)
}

pub fn encode_with(frame: &Frame, compression: Option<CompressionType>) -> Fallible<Vec<u8>> {
    let options =
        IpcWriteOptions::try_new(8, false, MetadataVersion::V5).and_then(|own| own.try_with_compression(compression));
    let schema = to_arrow::batch(&frame.schema())?.schema();
    let mut writer =
        options.and_then(|options| StreamWriter::try_new_with_options(Vec::new(), &schema, options)).map_err(plain)?;
    each_batch(frame, |batch| writer.write(batch).map_err(plain))?;
    writer.into_inner().map_err(plain)
}

pub fn decode(bytes: &[u8]) -> Fallible<Frame> {
    if bytes.is_empty() {
        bail!("the data is empty");
    }
    guarded(|| read_all(StreamReader::try_new(bytes, None).map_err(plain)?))
}
