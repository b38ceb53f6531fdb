//! Arrow record batches as frames.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{self as types, ArrowPrimitiveType, DataType, Field, Schema, TimeUnit};

use super::to_arrow::TYPE_KEY;
use crate::column::{Arrays, Column, ColumnType, Fallible, Frame, NO_ROW, Native, Texts, Type, Wide, bail, fault};

/// The type that a field loads as: the one that vaquita recorded, or the nearest to its Arrow type.
pub fn column_type(field: &Field) -> Fallible<ColumnType> {
    let recorded = field.metadata().get(TYPE_KEY).and_then(|name| ColumnType::from_name(name).ok());
    recorded.or_else(|| nearest(field.data_type())).ok_or_else(|| {
        fault!("column '{}' has the Arrow type {}, which is not supported", field.name(), field.data_type())
    })
}

fn nearest(arrow: &DataType) -> Option<ColumnType> {
    use DataType::*;
    let element = match arrow {
        List(item) | LargeList(item) | FixedSizeList(item, _) => {
            let item = nearest(item.data_type()).filter(|item| !item.array && !item.element.is_text())?;
            return Some(ColumnType { array: true, ..item });
        }
        Dictionary(_, values) => {
            return nearest(values).map(|ty| if ty.element == Type::String { Type::Symbol.into() } else { ty });
        }
        Boolean => Type::Bool,
        Int8 => Type::Char,
        Int16 | UInt8 => Type::Short,
        Int32 | UInt16 | Null => Type::Int,
        Int64 | UInt32 | UInt64 | Duration(_) => Type::Long,
        Float16 | Float32 => Type::Float,
        Float64 => Type::Double,
        Date32 | Date64 => Type::Date,
        Time32(TimeUnit::Second) => Type::Second,
        Time32(_) => Type::Time,
        Time64(_) => Type::NanoTime,
        Timestamp(TimeUnit::Second | TimeUnit::Millisecond, _) => Type::Timestamp,
        Timestamp(..) => Type::NanoTimestamp,
        Decimal32(precision, scale) | Decimal64(precision, scale) | Decimal128(precision, scale) => {
            let kind = if *precision <= 9 {
                Type::Decimal32
            } else if *precision <= 18 {
                Type::Decimal64
            } else {
                Type::Decimal128
            };
            kind(0).with_scale((*scale).into()).ok()?
        }
        Utf8 | LargeUtf8 | Utf8View => Type::String,
        FixedSizeBinary(16) => Type::Int128,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Type::Blob,
        _ => return None,
    };
    Some(element.into())
}

/// The names and types, with no rows.
pub fn schema(arrow: &Schema) -> Fallible<Frame> {
    let column = |field: &Field| Ok((field.name().clone(), Column::empty(column_type(field)?)));
    Frame::from_pairs(arrow.fields().iter().map(|field| column(field)).collect::<Fallible<Vec<_>>>()?)
}

/// A batch's columns in the names and types of `schema`.
pub fn frame(batch: &RecordBatch, schema: &Frame) -> Fallible<Frame> {
    let convert = |(position, (array, wanted)): (usize, (&arrow::array::ArrayRef, &Column))| {
        column(array, wanted.ty()).map_err(|cause| schema.in_column(position, &cause))
    };
    schema.conform(batch.columns().iter().zip(schema.columns()).enumerate().map(convert).collect::<Fallible<_>>()?)
}

fn converted(array: &dyn Array, to: &DataType) -> Fallible<arrow::array::ArrayRef> {
    cast(array, to).map_err(|cause| fault!("{cause}"))
}

fn primitive<A: ArrowPrimitiveType<Native: Native>>(array: &dyn Array, arrow: DataType, ty: Type) -> Fallible<Column> {
    let cast = converted(array, &arrow)?;
    if ty.is_temporal() && cast.null_count() > array.logical_null_count() {
        bail!("a time is outside the range of {ty}");
    }
    let mut values = cast.as_primitive::<A>().values().to_vec();
    if let Some(nulls) = cast.nulls() {
        values.iter_mut().zip(nulls).filter(|(_, valid)| !valid).for_each(|(value, _)| *value = Native::NULL);
    }
    Ok(Column::new(ty, values))
}

fn column(array: &dyn Array, wanted: Type) -> Fallible<Column> {
    let Some(found) = nearest(array.data_type()) else {
        bail!("the Arrow type {} is not supported", array.data_type())
    };
    if let Some(dictionary) = array.as_any_dictionary_opt() {
        let mut rows: Vec<u32> = if dictionary.values().is_empty() {
            vec![NO_ROW; array.len()]
        } else {
            dictionary.normalized_keys().into_iter().map(|key| key as u32).collect()
        };
        array.nulls().into_iter().for_each(|nulls| {
            rows.iter_mut().zip(nulls).filter(|(_, valid)| !valid).for_each(|(row, _)| *row = NO_ROW)
        });
        return Ok(column(dictionary.values(), wanted)?.take(&rows));
    }
    if let DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) = array.data_type() {
        let lists = converted(array, &DataType::LargeList(item.clone()))?;
        let lists = lists.as_list::<i64>();
        let (mut positions, mut ends) = (Vec::new(), Vec::new());
        for (row, bounds) in lists.value_offsets().windows(2).enumerate() {
            if lists.is_null(row) {
                positions.push(NO_ROW)
            } else {
                positions.extend(bounds[0] as u32..bounds[1] as u32)
            }
            ends.push(positions.len() as u32);
        }
        return Ok(Column::from_arrays(Arrays::new(ends, column(lists.values(), wanted)?.take(&positions))?));
    }
    // A zone only says how to show an instant, so the value read is its UTC time.
    let zone = if let DataType::Timestamp(_, zone) = array.data_type() { zone.clone() } else { None };
    let ty = found.element;
    let natural = match ty {
        Type::Bool => {
            Column::new(ty, array.as_boolean().iter().map(|value| value.map_or(i8::NULL, i8::from)).collect::<Vec<_>>())
        }
        Type::Char => primitive::<types::Int8Type>(array, DataType::Int8, ty)?,
        Type::Short => primitive::<types::Int16Type>(array, DataType::Int16, ty)?,
        Type::Int => primitive::<types::Int32Type>(array, DataType::Int32, ty)?,
        Type::Long => primitive::<types::Int64Type>(array, DataType::Int64, ty)?,
        Type::Float => primitive::<types::Float32Type>(array, DataType::Float32, ty)?,
        Type::Double => primitive::<types::Float64Type>(array, DataType::Float64, ty)?,
        Type::Date => primitive::<types::Date32Type>(array, DataType::Date32, ty)?,
        Type::Second => primitive::<types::Time32SecondType>(array, DataType::Time32(TimeUnit::Second), ty)?,
        Type::Time => primitive::<types::Time32MillisecondType>(array, DataType::Time32(TimeUnit::Millisecond), ty)?,
        Type::NanoTime => primitive::<types::Time64NanosecondType>(array, DataType::Time64(TimeUnit::Nanosecond), ty)?,
        Type::Timestamp => {
            primitive::<types::TimestampMillisecondType>(array, DataType::Timestamp(TimeUnit::Millisecond, zone), ty)?
        }
        Type::NanoTimestamp => {
            primitive::<types::TimestampNanosecondType>(array, DataType::Timestamp(TimeUnit::Nanosecond, zone), ty)?
        }
        Type::Int128 => {
            let stored = |bytes: Option<&[u8]>| {
                Wide::from_bits(bytes.and_then(|bytes| bytes.try_into().ok()).map_or(0, u128::from_be_bytes)).get()
            };
            let ty = if wanted.category() == ty.category() { wanted } else { ty };
            Column::new(ty, array.as_fixed_size_binary().iter().map(stored).collect::<Vec<_>>())
        }
        Type::String | Type::Blob => {
            let mut texts = Texts::default();
            texts.reserve(array.len(), 0)?;
            converted(array, &DataType::LargeBinary)?
                .as_binary::<i64>()
                .iter()
                .try_for_each(|text| texts.push(text.unwrap_or_default()))?;
            Column::from_texts(ty, texts)
        }
        _ => primitive::<types::Decimal128Type>(
            array,
            DataType::Decimal128(38, ty.scale() as i8),
            Type::Decimal128(ty.scale()),
        )?,
    };
    match wanted {
        Type::Void => Column::nulls(wanted, array.len()),
        Type::Duration if ty == Type::Long => Ok(natural.retyped(wanted)),
        _ => natural.cast(wanted),
    }
}
