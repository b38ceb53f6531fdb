//! Rows as blobs, so that a merged replay can carry tables of different shapes in one stream.
//!
//! A blob is what clients' `StreamDeserializer` reads: each cell as the protocol writes a scalar,
//! without its type, its form or a decimal's scale. An array is the protocol's block of one row.
//!
//! That leaves no place for a version. So a blob that is exactly a row in the [`version1`] layout
//! is read as one, and a new blob that would be taken for such a row gets one more byte at its end,
//! which clients ignore.

#[cfg(test)]
mod tests;
mod version1;

use crate::column::{Arrays, Column, Frame, Texts, Type, with_native};
use crate::error::{Result, bail, error};
use crate::io::exchange::objects::{element_bytes, length_bytes, read_elements};

const VERSION_2: u8 = 2;
/// The number of rows in an array's block.
const ONE_ROW: [u8; 2] = 1_u16.to_le_bytes();

pub fn pack(rows: &Frame) -> Result<Column> {
    check_types(rows)?;
    let encode = |column: &Column| match column.arrays() {
        Some(arrays) if arrays.len() > 0 => {
            let used = arrays.range(0).start..arrays.range(arrays.len() - 1).end;
            element_bytes(&arrays.values().slice(used))
        }
        _ => element_bytes(column),
    };
    let encoded = rows.columns().iter().map(encode).collect::<Result<Vec<_>>>()?;
    let mut unwritten: Vec<&[u8]> = encoded.iter().map(Vec::as_slice).collect();
    let (kinds, old) = (kinds(rows), version1::Layout::of(rows));
    let (mut blobs, mut blob) = (Texts::default(), Vec::new());
    for row in 0..rows.rows() {
        blob.clear();
        for ((column, kind), values) in rows.columns().iter().zip(&kinds).zip(&mut unwritten) {
            let count = write_head(&mut blob, column, row);
            blob.extend(kind.take(values, count)?);
        }
        if old.claims(&blob) {
            blob.push(VERSION_2);
        }
        blobs.push(&blob)?;
    }
    Ok(Column::from_texts(Type::Blob, blobs))
}

pub fn unpack(blobs: &Column, schema: &Frame) -> Result<Frame> {
    check_types(schema)?;
    let old = version1::Layout::of(schema);
    let blobs = (0..blobs.len()).map(|row| blobs.bytes(row));
    let blobs: Vec<_> = blobs.map(|blob| (old.claims(blob), blob)).collect();
    let mut rows = schema.schema();
    for run in blobs.chunk_by(|a, b| a.0 == b.0) {
        let (is_old, run) = (run[0].0, run.iter().map(|&(_, blob)| blob));
        rows.append(&if is_old {
            version1::unpack(run, schema)
        } else {
            read(run, schema, &old)
        }?)?;
    }
    Ok(rows)
}

fn check_types(rows: &Frame) -> Result<()> {
    if rows.columns().iter().any(|column| column.ty() == Type::Any) {
        bail!("a column of type ANY cannot be replayed into a merged stream");
    }
    Ok(())
}

/// The bytes of one value that is not text.
fn width(ty: Type) -> usize {
    fn of<T>(_storage: &[T]) -> usize {
        size_of::<T>()
    }
    with_native!(Column::empty(ty).data(), storage => of(storage), _ => 0)
}

/// How to find the end of a value.
#[derive(Clone, Copy)]
enum Kind {
    Fixed(usize),
    EndsInZero,
    AfterLength,
}

impl Kind {
    fn of(ty: Type) -> Kind {
        match ty {
            Type::Void => Kind::Fixed(0),
            Type::Symbol | Type::String => Kind::EndsInZero,
            Type::Blob => Kind::AfterLength,
            _ => Kind::Fixed(width(ty)),
        }
    }

    fn take<'a>(self, bytes: &mut &'a [u8], count: usize) -> Result<&'a [u8]> {
        if let Kind::Fixed(width) = self {
            return take(bytes, count * width);
        }
        let whole = *bytes;
        for _ in 0..count {
            let len = match self {
                Kind::EndsInZero => memchr::memchr(0, bytes).unwrap_or(bytes.len()) + 1,
                _ => unsigned(take(bytes, 4)?),
            };
            take(bytes, len)?;
        }
        Ok(&whole[..whole.len() - bytes.len()])
    }
}

fn kinds(schema: &Frame) -> Vec<Kind> {
    schema.columns().iter().map(|column| Kind::of(column.ty())).collect()
}

/// Writes what goes before a cell's values, and tells how many they are.
fn write_head(blob: &mut Vec<u8>, column: &Column, row: usize) -> usize {
    let Some(arrays) = column.arrays() else { return 1 };
    let count = arrays.range(row).len();
    let width = length_bytes(count);
    blob.extend(ONE_ROW.into_iter().chain([width as u8, 0]));
    blob.extend(&count.to_le_bytes()[..width]);
    count
}

fn read_head(blob: &mut &[u8], column: &Column) -> Result<usize> {
    if column.is_flat() {
        return Ok(1);
    }
    match *take(blob, 4)? {
        [low, high, width @ (1 | 2 | 4), _] if [low, high] == ONE_ROW => {
            take(blob, width.into()).map(unsigned)
        }
        _ => bail!("it has no array where the table has one"),
    }
}

/// Sorts the cells' bytes by column, for the protocol's decoder to read.
fn read<'a>(
    blobs: impl Iterator<Item = &'a [u8]>,
    schema: &Frame,
    old: &version1::Layout,
) -> Result<Frame> {
    let kinds = kinds(schema);
    let mut sorted = vec![(Vec::<u8>::new(), Vec::<u32>::new()); schema.width()];
    for whole in blobs {
        let mut blob = whole;
        for ((column, kind), (bytes, ends)) in schema.columns().iter().zip(&kinds).zip(&mut sorted)
        {
            let count = read_head(&mut blob, column)?;
            bytes.extend(kind.take(&mut blob, count)?);
            let end = u32::try_from(ends.last().map_or(0, |&end| end as usize) + count);
            ends.push(end.map_err(|_| error!("its arrays are too long"))?);
        }
        let is_marked = || blob == [VERSION_2] && old.claims(&whole[..whole.len() - 1]);
        if !blob.is_empty() && !is_marked() {
            bail!("it has more values than the table has columns");
        }
    }
    let decode = |(column, (bytes, ends)): (&Column, (Vec<u8>, Vec<u32>))| {
        let count = ends.last().map_or(0, |&end| end as usize);
        let values = read_elements(&mut &bytes[..], column.ty(), count)?;
        if column.is_flat() {
            Ok(values)
        } else {
            Arrays::new(ends, values).map(Column::from_arrays)
        }
    };
    schema.with_columns(schema.columns().iter().zip(sorted).map(decode).collect::<Result<_>>()?)
}

fn take<'a>(bytes: &mut &'a [u8], len: usize) -> Result<&'a [u8]> {
    bytes.split_off(..len).ok_or_else(|| error!("it ends too soon"))
}

fn unsigned(little_endian: &[u8]) -> usize {
    little_endian.iter().rev().fold(0, |high, &byte| high << 8 | usize::from(byte))
}
