//! Rows as blobs, so that a merged replay can carry tables of different shapes in one stream.
//!
//! A blob is its values in order: numbers as little-endian bytes, and text and array rows after a
//! four-byte length.

use crate::column::{Column, Data, Frame, Native, Scalar, Texts, Type, with_native};
use crate::error::{Result, bail, error};

pub fn pack(rows: &Frame) -> Result<Column> {
    let (mut blobs, mut bytes) = (Texts::default(), Vec::new());
    for row in 0..rows.rows() {
        bytes.clear();
        rows.columns().iter().try_for_each(|column| write(&mut bytes, column, row))?;
        blobs.push(&bytes)?;
    }
    Ok(Column::from_texts(Type::Blob, blobs))
}

fn write(bytes: &mut Vec<u8>, column: &Column, row: usize) -> Result<()> {
    with_native!(column.data(), values => bytes.extend(values[row].to_le_bytes()),
        Data::Array(arrays) => {
            bytes.extend((arrays.range(row).len() as u32).to_le_bytes());
            arrays.range(row).try_for_each(|position| write(bytes, arrays.values(), position))?;
        },
        Data::Any(_) => bail!("a column of type ANY cannot be replayed into a merged stream"),
        _ => {
            bytes.extend((column.bytes(row).len() as u32).to_le_bytes());
            bytes.extend(column.bytes(row));
        },
    );
    Ok(())
}

pub fn unpack(blobs: &Column, schema: &Frame) -> Result<Frame> {
    let mut columns = schema.schema().into_columns();
    for row in 0..blobs.len() {
        let mut bytes = blobs.bytes(row);
        columns.iter_mut().try_for_each(|column| read(&mut bytes, column))?;
        if !bytes.is_empty() {
            bail!("it has more values than the table has columns");
        }
    }
    schema.with_columns(columns)
}

fn take<'a>(bytes: &mut &'a [u8], len: usize) -> Result<&'a [u8]> {
    bytes.split_off(..len).ok_or_else(|| error!("it ends too soon"))
}

fn number<T: Native>(bytes: &mut &[u8], _storage: &[T]) -> Result<T> {
    let mut stored = smallvec::SmallVec::<[u8; 16]>::from_slice(take(bytes, size_of::<T>())?);
    if cfg!(target_endian = "big") {
        stored.reverse();
    }
    Ok(bytemuck::pod_read_unaligned(&stored))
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
