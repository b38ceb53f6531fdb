//! The layout that the first release wrote, which persisted streams still hold: numbers as they lie
//! in memory, and text and array rows after a four-byte length.

use super::{take, width};
use crate::column::{Column, Frame, Native, Scalar, Type, with_native};
use crate::error::Result;

/// For each column, whether it holds arrays, and the bytes of a value unless it is text. There is
/// none if the present layout is the same.
pub struct Layout(Option<Vec<(bool, Option<usize>)>>);

impl Layout {
    pub fn of(schema: &Frame) -> Layout {
        let is_unchanged = |column: &Column| {
            let ty = column.ty();
            let is_plain =
                !ty.is_text() && !matches!(ty, Type::Void | Type::Duration) && width(ty) <= 8;
            column.is_flat() && (is_plain || ty.is_decimal())
        };
        let cell = |column: &Column| {
            (column.arrays().is_some(), (!column.ty().is_text()).then(|| width(column.ty())))
        };
        let columns = || schema.columns().iter();
        Layout((!columns().all(is_unchanged)).then(|| columns().map(cell).collect()))
    }

    /// Whether the blob is exactly one row in this layout.
    pub fn claims(&self, mut blob: &[u8]) -> bool {
        let Some(cells) = &self.0 else { return false };
        let skip_cell = |&(is_array, width): &(bool, Option<usize>)| {
            let count = if is_array { length(&mut blob)? } else { 1 };
            match width {
                Some(width) => blob.split_off(..count * width).map(drop),
                None => (0..count).try_for_each(|_| {
                    let len = length(&mut blob)?;
                    blob.split_off(..len).map(drop)
                }),
            }
        };
        cells.iter().try_for_each(skip_cell).is_some() && blob.is_empty()
    }
}

fn length(bytes: &mut &[u8]) -> Option<usize> {
    let (length, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(u32::from_le_bytes(*length) as usize)
}

/// For blobs that the layout [claims](Layout::claims).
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
