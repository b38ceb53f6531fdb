//! Frames as Arrow record batches. Each field also records its exact type, since several share one
//! Arrow type. Numbers and times that Arrow stores as a column does are shared, not copied.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BooleanArray, DictionaryArray, FixedSizeBinaryArray, LargeBinaryArray,
    LargeStringArray, ListArray, PrimitiveArray, RecordBatch, RecordBatchOptions, StringArray,
    UInt32Array,
};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{self as types, ArrowPrimitiveType, DataType, Field, Schema};
use bytes::Bytes;
use rayon::prelude::*;

use crate::column::{Buf, Column, Data, Frame, Native, PARALLEL_ROWS, Type, Wide, symbols};
use crate::error::{Result, bail, error};
use crate::kernels::elementwise::stored;
use crate::kernels::groups::Groups;
use crate::kernels::select::count_nulls;

/// The key, in a field's metadata, of the column's type name.
pub const TYPE_KEY: &str = "vaquita.type";

/// The key that names a field's extension type, and the name for UUIDs.
pub const UUID_EXTENSION: (&str, &str) = ("ARROW:extension:name", "arrow.uuid");

/// Whom a batch is for. A few types have another form for each.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// The stored formats and the embedding API, whose types never change.
    Own,
    /// Python's data frames, which have a SYMBOL as a dictionary.
    Python,
    /// The type tables of DolphinDB's plugins.
    Parquet,
    Feather,
}

pub fn batch(frame: &Frame) -> Result<RecordBatch> {
    styled_batch(frame, Style::Own)
}

/// With a SYMBOL column as a dictionary, whose texts the Parquet writer hashes only once.
pub fn coded_array(column: &Column, style: Style) -> Result<ArrayRef> {
    let Data::Symbol(codes) = column.data() else { return array(column, style) };
    let Groups { ids, firsts } = Groups::of(std::slice::from_ref(column))?;
    let distinct = column.take(&firsts);
    let validity = codes
        .contains(&symbols::NULL)
        .then(|| codes.iter().map(|&code| code != symbols::NULL).collect());
    let texts = LargeStringArray::from_iter_values(distinct.texts());
    Ok(Arc::new(DictionaryArray::new(UInt32Array::new(ids.into(), validity), Arc::new(texts))))
}

pub fn styled_batch(frame: &Frame, style: Style) -> Result<RecordBatch> {
    let convert = |column: &Column| match style {
        Style::Python => coded_array(column, style),
        _ => array(column, style),
    };
    let converted: Vec<Result<ArrayRef>> = if frame.rows() < PARALLEL_ROWS {
        frame.columns().iter().map(convert).collect()
    } else {
        frame.columns().par_iter().map(convert).collect()
    };
    let (mut fields, mut arrays) = (Vec::new(), Vec::new());
    for (position, ((name, column), array)) in frame.iter().zip(converted).enumerate() {
        let array = array.map_err(|cause| frame.in_column(position, &cause))?;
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
    if is_uuid {
        HashMap::from([(UUID_EXTENSION.0.into(), UUID_EXTENSION.1.into())])
    } else {
        HashMap::new()
    }
}

fn validity<T: Native>(values: &[T]) -> Option<NullBuffer> {
    let present = || BooleanBuffer::collect_bool(values.len(), |row| !values[row].is_null());
    values.chunks(4096).any(|part| count_nulls(part) > 0).then(|| present().into())
}

/// Lends a column's memory to Arrow. No append or write changes what a view shows.
struct Lender<T>(Buf<T>);

impl<T: Native> AsRef<[u8]> for Lender<T> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

/// The stored values without a copy. Arrow ignores what lies under a null, so the sentinels stay.
fn shared<T: Native>(column: &Column) -> Buffer {
    match T::unwrap(column.data()) {
        Some(values) if !values.is_empty() => Bytes::from_owner(Lender(values.clone())).into(),
        _ => Buffer::default(),
    }
}

fn primitive<A: ArrowPrimitiveType<Native: Native>>(column: &Column) -> PrimitiveArray<A> {
    PrimitiveArray::new(shared::<A::Native>(column).into(), validity::<A::Native>(stored(column)))
}

fn binary(column: &Column) -> Result<LargeBinaryArray> {
    let (bytes, offsets) = column.to_texts()?.packed()?;
    let present = BooleanBuffer::collect_bool(column.len(), |row| offsets[row] < offsets[row + 1]);
    let validity = Some(NullBuffer::new(present)).filter(|validity| validity.null_count() > 0);
    Ok(LargeBinaryArray::new(OffsetBuffer::new(offsets.into()), bytes.into(), validity))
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
    let fixed = |width: i32, bytes: Buffer, validity| -> Result<ArrayRef> {
        Ok(Arc::new(
            FixedSizeBinaryArray::try_new(width, bytes, validity)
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
            fixed(1, shared::<i8>(column), validity::<i8>(stored(column)))?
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
                    "{} rows hold more than 2 GiB of text, which is too much for Arrow's \
                     string type",
                    column.len()
                );
            }
            Arc::new(rows().map(|row| row.map(|row| column.text(row))).collect::<StringArray>())
        }
        Type::Symbol | Type::String => Arc::new(
            LargeStringArray::try_from_binary(binary(column)?)
                .map_err(|cause| error!("{cause}"))?,
        ),
        Type::Blob => Arc::new(binary(column)?),
        Type::Uuid | Type::IpAddr | Type::Int128 | Type::Complex | Type::Point => {
            let values = column.values::<i128>().unwrap_or_default();
            let bytes: Vec<u8> =
                values.iter().flat_map(|&value| Wide::new(value).bits().to_be_bytes()).collect();
            fixed(16, bytes.into(), validity(values))?
        }
        Type::Any => bail!("a column of type ANY has no form in Arrow or Parquet"),
    })
}

#[cfg(test)]
mod tests {
    use arrow::array::AsArray;

    use super::*;
    use crate::column::{Arrays, NULL_I64, Scalar, with_native};

    fn address(column: &Column) -> *const u8 {
        with_native!(column.data(), values => values.as_ptr().cast(), _ => std::ptr::null())
    }

    #[test]
    fn columns_that_arrow_stores_alike_are_shared() {
        use Type::*;
        for ty in [
            Char,
            Short,
            Int,
            Long,
            Float,
            Double,
            Date,
            Time,
            Timestamp,
            NanoTime,
            NanoTimestamp,
            Decimal128(2),
        ] {
            let column = Column::from(vec![1, NULL_I64, 3]).cast(ty).unwrap().slice(1..3);
            let data = array(&column, Style::Own).unwrap().to_data();
            assert_eq!(
                (data.buffers()[0].as_ptr(), data.null_count()),
                (address(&column), 1),
                "{ty}"
            );
            assert!(array(&Column::empty(ty), Style::Own).unwrap().is_empty());
        }
    }

    #[test]
    fn the_values_of_an_array_vector_are_shared() {
        let values = Column::from(vec![1.5, 2.5, 3.5]);
        let rows = Column::from_arrays(Arrays::new(vec![1, 3], values.clone()).unwrap());
        let lists = array(&rows, Style::Own).unwrap();
        assert_eq!(
            lists.as_list::<i32>().values().to_data().buffers()[0].as_ptr(),
            address(&values)
        );
    }

    #[test]
    fn an_array_outlives_changes_to_its_column() {
        let mut column = Column::from(vec![1, 2]);
        let exported = primitive::<types::Int32Type>(&column);
        column.set(0, &Scalar::from(9)).unwrap();
        drop(column);
        assert_eq!(exported.values(), &[1, 2]);
    }
}
