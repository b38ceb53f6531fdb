//! Feather version 2, which is the Arrow IPC file format.

use std::fs::File;
use std::io::{BufReader, Write};
use std::path::Path;

use arrow::array::Array;
use arrow::datatypes::{DataType, Field};
use arrow::ipc::CompressionType;
use arrow::ipc::reader::FileReader;
use arrow::ipc::writer::{FileWriter, IpcWriteOptions};

use super::{Loaded, Typing, own_column};
use crate::column::{Column, ColumnType, Frame, Native, Type, same_name};
use crate::error::{Result, bail};
use crate::io::columnar::{each_batch, guarded, plain};
use crate::io::from_arrow::{self, Losses};
use crate::io::to_arrow::{Style, styled_batch};
use crate::io::{failure, replace_file};

type Reader = FileReader<BufReader<File>>;

fn with_reader<T>(path: &Path, read: impl FnOnce(Reader) -> Result<T>) -> Result<T> {
    let file = File::open(path).map_err(failure("read", path))?;
    guarded(|| read(FileReader::try_new_buffered(file, None).map_err(plain)?))
        .map_err(failure("read the Arrow file", path))
}

/// The type of each column at some positions, or why it cannot be loaded. The reader is left at its
/// start.
fn types(reader: &mut Reader, columns: &[usize]) -> Result<Vec<Result<ColumnType>>> {
    let typing = |field: &Field| match (Typing::of(field)?, from_arrow::element(field).data_type())
    {
        (Typing { ty, .. }, DataType::Date64) => {
            Ok(Typing { ty: ColumnType { element: Type::Timestamp, ..ty }, otherwise: None })
        }
        (typing, _) => Ok(typing),
    };
    let schema = reader.schema();
    let mut typings: Vec<Result<Typing>> =
        columns.iter().map(|&column| typing(schema.field(column))).collect();
    while typings.iter().flatten().any(Typing::is_open)
        && let Some(batch) = reader.next().transpose().map_err(plain)?
    {
        for (typing, &column) in typings.iter_mut().zip(columns) {
            if let Ok(typing) = typing {
                typing.see(batch.column(column));
            }
        }
    }
    if reader.num_batches() > 0 {
        reader.set_index(0).map_err(plain)?;
    }
    Ok(typings.into_iter().map(|typing| Ok(typing?.ty)).collect())
}

/// Each column's name, its Arrow type, and the type that it loads as, which is VOID if it does not.
pub fn fields(path: &Path) -> Result<Vec<[String; 3]>> {
    with_reader(path, |mut reader| {
        let schema = reader.schema();
        let types = types(&mut reader, &(0..schema.fields().len()).collect::<Vec<_>>())?;
        let names = types.into_iter().map(|ty| ty.unwrap_or(Type::Void.into()).to_string());
        Ok(schema
            .fields()
            .iter()
            .zip(names)
            .map(|(field, ty)| [field.name().clone(), field.data_type().to_string(), ty])
            .collect())
    })
}

/// Loads the columns that have some names, or all.
pub fn load(path: &Path, names: Option<Vec<String>>) -> Result<Loaded> {
    with_reader(path, |mut reader| {
        let arrow = reader.schema();
        let position = |name: &String| match arrow
            .fields()
            .iter()
            .position(|field| same_name(field.name(), name))
        {
            Some(position) => Ok(position),
            None => bail!("it has no column '{name}'"),
        };
        let columns: Vec<usize> = match names {
            Some(names) => names.iter().map(position).collect::<Result<_>>()?,
            None => (0..arrow.fields().len()).collect(),
        };
        let empty = types(&mut reader, &columns)?
            .into_iter()
            .map(|ty| ty.map(Column::empty))
            .collect::<Result<_>>()?;
        let schema = Frame::new(
            columns.iter().map(|&column| arrow.field(column).name().clone()).collect(),
            empty,
        )?;
        let (mut rows, mut losses) = (schema.clone(), vec![Losses::default(); columns.len()]);
        for batch in reader {
            let batch = batch.map_err(plain)?;
            let convert = |(position, &column): (usize, &usize)| {
                read(
                    batch.column(column),
                    arrow.field(column),
                    schema.columns()[position].ty(),
                    &mut losses[position],
                )
                .map_err(|cause| schema.in_column(position, &cause))
            };
            rows.append(
                &schema.conform(columns.iter().enumerate().map(convert).collect::<Result<_>>()?)?,
            )?;
        }
        Ok(Loaded::new(path.display(), rows, &losses))
    })
}

fn read(array: &dyn Array, field: &Field, ty: Type, losses: &mut Losses) -> Result<Column> {
    let column = own_column(array, ty, losses)?;
    // What vaquita saved comes back as it was.
    Ok(if from_arrow::recorded_type(field).is_some() { column } else { finite(column, losses) })
}

/// NaN and the infinities are null, as the manual says. NaN is how other tools write a gap, so it
/// is no loss.
fn finite(mut column: Column, losses: &mut Losses) -> Column {
    fn clear<T: Native>(column: &mut Column, losses: &mut Losses) {
        for value in column
            .values_mut::<T>()
            .into_iter()
            .flatten()
            .filter(|value| !value.to_f64().is_finite())
        {
            losses.nulled |= value.to_f64().is_infinite();
            *value = T::NULL;
        }
    }
    if let Some(arrays) = column.arrays() {
        return Column::from_arrays(arrays.with_values(finite(arrays.values().clone(), losses)));
    }
    clear::<f32>(&mut column, losses);
    clear::<f64>(&mut column, losses);
    column
}

pub fn save(
    path: &Path,
    frame: &Frame,
    compression: Option<CompressionType>,
    level: Option<i32>,
) -> Result<()> {
    let write = |file: &mut dyn Write| {
        let options = IpcWriteOptions::default().try_with_compression(compression);
        let options =
            options.and_then(|options| options.try_with_compression_level(level)).map_err(plain)?;
        let schema = styled_batch(&frame.schema(), Style::Feather)?.schema();
        let mut writer = FileWriter::try_new_with_options(file, &schema, options).map_err(plain)?;
        each_batch(frame, Style::Feather, |batch| writer.write(batch).map_err(plain))?;
        writer.finish().map_err(plain)
    };
    replace_file(path, |file| write(file).map_err(failure("write", path)))
}
