//! A column's values as the bytes that they are in memory, for files that end with the process.
//! SYMBOL codes mean nothing to another.

use super::{Arrays, Buf, Column, Data, with_native};
use crate::error::{Result, bail};

fn take<'a>(bytes: &mut &'a [u8], len: usize) -> Result<&'a [u8]> {
    let Some(taken) = bytes.split_off(..len) else { bail!("the rows have been cut short") };
    Ok(taken)
}

fn numbers<'a, T: bytemuck::Pod>(
    bytes: &mut &'a [u8],
    count: usize,
) -> Result<impl ExactSizeIterator<Item = T> + use<'a, T>> {
    let bytes = take(bytes, count * size_of::<T>())?;
    Ok(bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned))
}

fn extend<T: bytemuck::Pod>(values: &mut Buf<T>, bytes: &mut &[u8], count: usize) -> Result<()> {
    values.extend(numbers(bytes, count)?)
}

impl Column {
    pub fn write_raw(&self, bytes: &mut Vec<u8>) -> Result<()> {
        with_native!(&self.data, values => bytes.extend(bytemuck::cast_slice::<_, u8>(values)),
            Data::Symbol(codes) => bytes.extend(bytemuck::cast_slice::<_, u8>(codes)),
            Data::Text(texts) => {
                for row in 0..texts.len() {
                    bytes.extend((texts.bytes(row).len() as u32).to_ne_bytes());
                }
                for row in 0..texts.len() {
                    bytes.extend(texts.bytes(row));
                }
            },
            Data::Array(arrays) => {
                let mut end = 0;
                for row in 0..arrays.len() {
                    end += arrays.range(row).len() as u32;
                    bytes.extend(end.to_ne_bytes());
                }
                arrays.values().write_raw(bytes)?;
            },
            Data::Any(_) => bail!("a column of type ANY cannot leave memory"),
        );
        Ok(())
    }

    /// Appends what [`write_raw`](Self::write_raw) wrote for so many rows of this column's type.
    pub fn append_raw(&mut self, bytes: &mut &[u8], rows: usize) -> Result<()> {
        with_native!(&mut self.data, values => extend(values, bytes, rows),
            Data::Symbol(codes) => extend(codes, bytes, rows),
            Data::Text(texts) => numbers::<u32>(bytes, rows)?
                .try_for_each(|len| texts.push(take(bytes, len as usize)?)),
            Data::Array(arrays) => {
                let ends: Vec<u32> = numbers(bytes, rows)?.collect();
                let mut values = Column::empty(self.ty);
                values.append_raw(bytes, ends.last().map_or(0, |&end| end as usize))?;
                arrays.append(&Arrays::new(ends, values)?)
            },
            Data::Any(_) => bail!("a column of type ANY cannot leave memory"),
        )
    }
}
