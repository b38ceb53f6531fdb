//! Frames as Arrow record batches. Each field also records its exact type, since several share one
//! Arrow type.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BooleanArray, FixedSizeBinaryArray, LargeBinaryArray, LargeStringArray,
    ListArray, StringArray,
};
use arrow::array::{PrimitiveArray, RecordBatch, RecordBatchOptions};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{self as types, ArrowPrimitiveType, DataType, Field, Schema};

use crate::column::{Column, Data, Frame, Native, Type, Wide};
use crate::error::{Result, bail, error};

/// The key, in a field's metadata, of the column's type name.
pub const TYPE_KEY: &str = "vaquita.type";

/// The key that names a field's extension type, and the name for UUIDs.
pub const UUID_EXTENSION: (&str, &str) = ("ARROW:extension:name", "arrow.uuid");

/// Whom a batch is for. A few types have another form for each.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// The stored formats and the embedding API, whose types never change.
    Own,
    /// The type tables of DolphinDB's plugins.
    Parquet,
    Feather,
}

pub fn batch(frame: &Frame) -> Result<RecordBatch> {
    styled_batch(frame, Style::Own)
}

pub fn styled_batch(frame: &Frame, style: Style) -> Result<RecordBatch> {
    let (mut fields, mut arrays) = (Vec::new(), Vec::new());
    for (position, (name, column)) in frame.iter().enumerate() {
        let array = array(column, style).map_err(|cause| frame.in_column(position, &cause))?;
        let mut metadata = extension(column, style);
        metadata.insert(TYPE_KEY.to_owned(), column.column_type().to_string());
        fields.push(Field::new(name, array.data_type().clone(), true).with_metadata(metadata));
        arrays.push(array);
    }
    let options = RecordBatchOptions::new().with_row_count(Some(frame.rows()));
    RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &options)
        .map_err(|cause| error!("{cause}"))
}

/// The metadata by which other tools know a column's type.
fn extension(column: &Column, style: Style) -> HashMap<String, String> {
    let is_uuid = style != Style::Own && column.column_type() == Type::Uuid.into();
    is_uuid.then(|| (UUID_EXTENSION.0.into(), UUID_EXTENSION.1.into())).into_iter().collect()
}

fn validity<T: Native>(values: &[T]) -> Option<NullBuffer> {
    values
        .iter()
        .any(|value| value.is_null())
        .then(|| values.iter().map(|value| !value.is_null()).collect())
}

fn primitive<A: ArrowPrimitiveType<Native: Native>>(column: &Column) -> PrimitiveArray<A> {
    let values = column.values::<A::Native>().unwrap_or_default();
    PrimitiveArray::new(values.to_vec().into(), validity(values))
}

fn array(column: &Column, style: Style) -> Result<ArrayRef> {
    if let Data::Array(arrays) = column.data() {
        let values = array(arrays.values(), style)?;
        let item = Field::new_list_field(values.data_type().clone(), true)
            .with_metadata(extension(arrays.values(), style));
        let offsets =
            OffsetBuffer::from_lengths((0..arrays.len()).map(|row| arrays.range(row).len()));
        return Ok(Arc::new(ListArray::new(Arc::new(item), offsets, values, None)));
    }
    let decimal = |precision: u8| -> Result<ArrayRef> {
        let values = primitive::<types::Decimal128Type>(
            &column.cast(Type::Decimal128(column.ty().scale()))?,
        );
        Ok(Arc::new(
            values.with_data_type(DataType::Decimal128(precision, column.ty().scale() as i8)),
        ))
    };
    let finer = |ty: Type| -> Result<Column> {
        let cast = column.cast(ty)?;
        if column.ty() != ty && (0..cast.len()).any(|row| cast.is_null(row) && !column.is_null(row))
        {
            bail!(
                "a {} is outside the range of {ty}, which is its form in Arrow and Parquet",
                column.ty()
            );
        }
        Ok(cast)
    };
    let fixed = |width: i32, bytes: Vec<u8>, validity| -> Result<ArrayRef> {
        Ok(Arc::new(
            FixedSizeBinaryArray::try_new(width, bytes.into(), validity)
                .map_err(|cause| error!("{cause}"))?,
        ))
    };
    let present = |row: usize| (!column.is_null(row)).then_some(row);
    let rows = || (0..column.len()).map(present);
    Ok(match column.ty() {
        Type::Bool | Type::Void => {
            let values = column.values::<i8>().unwrap_or_default();
            Arc::new(BooleanArray::new(
                values.iter().map(|&value| value > 0).collect(),
                validity(values),
            ))
        }
        Type::Char if style == Style::Parquet => {
            let values = column.values::<i8>().unwrap_or_default();
            fixed(1, bytemuck::cast_slice(values).to_vec(), validity(values))?
        }
        Type::Char => Arc::new(primitive::<types::Int8Type>(column)),
        Type::Short => Arc::new(primitive::<types::Int16Type>(column)),
        Type::Int => Arc::new(primitive::<types::Int32Type>(column)),
        Type::Long | Type::Duration => Arc::new(primitive::<types::Int64Type>(column)),
        Type::Float => Arc::new(primitive::<types::Float32Type>(column)),
        Type::Double => Arc::new(primitive::<types::Float64Type>(column)),
        Type::Date | Type::Month => Arc::new(primitive::<types::Date32Type>(&finer(Type::Date)?)),
        Type::Second if style == Style::Feather => {
            Arc::new(primitive::<types::Time32SecondType>(column))
        }
        Type::Time | Type::Second | Type::Minute => {
            Arc::new(primitive::<types::Time32MillisecondType>(&finer(Type::Time)?))
        }
        Type::NanoTime => Arc::new(primitive::<types::Time64NanosecondType>(column)),
        Type::Timestamp | Type::DateTime | Type::DateHour => {
            Arc::new(primitive::<types::TimestampMillisecondType>(&column.cast(Type::Timestamp)?))
        }
        Type::NanoTimestamp => Arc::new(primitive::<types::TimestampNanosecondType>(column)),
        // One digit more than the type's nominal size, because its storage can hold some numbers of
        // that many.
        Type::Decimal32(_) => decimal(10)?,
        Type::Decimal64(_) => decimal(19)?,
        Type::Decimal128(_) => decimal(38)?,
        Type::Symbol | Type::String if style == Style::Feather => {
            if column.texts().map(str::len).sum::<usize>() > i32::MAX as usize {
                bail!(
                    "{} rows hold more than 2 GiB of text, which is too much for Arrow's string type",
                    column.len()
                );
            }
            Arc::new(rows().map(|row| row.map(|row| column.text(row))).collect::<StringArray>())
        }
        Type::Symbol | Type::String => Arc::new(
            rows().map(|row| row.map(|row| column.text(row))).collect::<LargeStringArray>(),
        ),
        Type::Blob => Arc::new(
            rows().map(|row| row.map(|row| column.bytes(row))).collect::<LargeBinaryArray>(),
        ),
        Type::Uuid | Type::IpAddr | Type::Int128 | Type::Complex | Type::Point => {
            let values = column.values::<i128>().unwrap_or_default();
            let bytes: Vec<u8> =
                values.iter().flat_map(|&value| Wide::new(value).bits().to_be_bytes()).collect();
            fixed(16, bytes, validity(values))?
        }
        Type::Any => bail!("a column of type ANY has no form in Arrow or Parquet"),
    })
}
