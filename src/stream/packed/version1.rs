//! The layout that the first release wrote, which persisted streams still hold: numbers as they lie
//! in memory, and text and array rows after a four-byte length.

use super::{take, width};
use crate::column::{Column, Frame, Native, Scalar, Type, with_native};
use crate::error::Result;

/// Whether the blob is exactly one row of the schema.
pub fn fits(mut blob: &[u8], schema: &Frame) -> bool {
    let skip_value = |bytes: &mut &[u8], ty: Type| {
        let len = if ty.is_text() { length(bytes)? } else { width(ty) };
        bytes.split_off(..len).map(drop)
    };
    let skip_cell = |column: &Column| {
        let count = if column.arrays().is_some() { length(&mut blob)? } else { 1 };
        (0..count).try_for_each(|_| skip_value(&mut blob, column.ty()))
    };
    schema.columns().iter().try_for_each(skip_cell).is_some() && blob.is_empty()
}

fn length(bytes: &mut &[u8]) -> Option<usize> {
    let (length, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(u32::from_le_bytes(*length) as usize)
}

/// For blobs that [`fits`] accepts.
pub fn unpack<'a>(blobs: impl Iterator<Item = &'a [u8]>, schema: &Frame) -> Result<Frame> {
    let mut columns = schema.schema().into_columns();
    for mut blob in blobs {
        columns.iter_mut().try_for_each(|column| read(&mut blob, column))?;
    }
    schema.with_columns(columns)
}

fn number<T: Native>(bytes: &mut &[u8], _storage: &[T]) -> Result<T> {
    take(bytes, size_of::<T>()).map(bytemuck::pod_read_unaligned)
}

fn read(bytes: &mut &[u8], column: &mut Column) -> Result<()> {
    let ty = column.ty();
    if let Some(arrays) = column.arrays_mut() {
        let mut row = Column::empty(ty);
        (0..number(bytes, &[0_i32])?).try_for_each(|_| read(bytes, &mut row))?;
        return arrays.push(&row);
    }
    let value = with_native!(column.data(), storage => number(bytes, storage)?.to_scalar(ty),
        _ => {
            let len = number(bytes, &[0_i32])? as usize;
            Scalar::Blob(take(bytes, len)?.into())
        },
    );
    column.push(&value)
}
