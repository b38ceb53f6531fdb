//! Making a long column in parts, on every core. Each part has a fixed place, so the result does
//! not depend on the threads.

use std::ops::Range;

use rayon::prelude::*;

use super::{
    Buf, Column, ColumnType, Data, MORSEL_ROWS, Native, Offsets, PARALLEL_ROWS, Texts, from_parts,
    morsel_lens, prefetch, with_native,
};
use crate::error::{Result, bail};

impl Column {
    /// Several columns end to end, in the type of the first.
    pub fn concat(parts: &[Column]) -> Result<Column> {
        match parts {
            [] => bail!("there are no vectors to join"),
            [only] => Ok(only.clone()),
            [first, ..] => {
                let lens: Vec<usize> = parts.iter().map(Column::len).collect();
                let rows = lens.iter().sum();
                if rows >= PARALLEL_ROWS
                    && let Some(whole) =
                        first.parts_like(&lens, &|index| Some(parts[index].clone()))
                {
                    return Ok(whole);
                }
                let mut whole = Column::empty(first.column_type());
                whole.reserve(rows)?;
                parts.iter().try_for_each(|part| whole.append(part))?;
                Ok(whole)
            }
        }
    }

    /// Parts of the given lengths, made on every core and laid end to end. `None` unless this
    /// column is flat, and every part is made and has this column's type.
    pub fn parts_like(
        &self,
        lens: &[usize],
        part: &(dyn Fn(usize) -> Option<Column> + Sync),
    ) -> Option<Column> {
        fn numbers<T: Native>(
            _: &Buf<T>,
            lens: &[usize],
            part: &(dyn Fn(usize) -> Option<Data> + Sync),
        ) -> Option<Data> {
            Some(T::wrap(from_parts(lens, &|index| T::unwrap(&part(index)?).cloned())?.into()))
        }
        let part = |index| part(index).filter(|part| part.ty == self.ty).map(|part| part.data);
        let codes = |index| if let Data::Symbol(codes) = part(index)? { Some(codes) } else { None };
        let texts = |index: usize| match part(index)? {
            Data::Text(texts) if texts.len() == lens[index] => texts.with_own_heap().ok(),
            _ => None,
        };
        let data = with_native!(&self.data, storage => numbers(storage, lens, &part)?,
            Data::Symbol(_) => Data::Symbol(from_parts(lens, &codes)?.into()),
            Data::Text(_) => {
                let parts: Option<Vec<_>> = (0..lens.len()).into_par_iter().map(texts).collect();
                Data::Text(Box::new(Texts::concat(&parts?)?))
            },
            _ => return None,
        );
        Some(Column { ty: self.ty, data })
    }

    /// A column of `ty` from one or more parts of the given lengths. The error is the first part's
    /// that fails.
    pub fn from_parts(
        ty: impl Into<ColumnType>,
        lens: &[usize],
        part: &(dyn Fn(usize) -> Result<Column> + Sync),
    ) -> Result<Column> {
        // Waking another thread takes as long as a light part does.
        if lens.len() > 2
            && let Some(whole) = Column::empty(ty).parts_like(lens, &|index| part(index).ok())
        {
            return Ok(whole);
        }
        Column::concat(&(0..lens.len()).map(part).collect::<Result<Vec<_>>>()?)
    }

    /// A column of `ty` and so many rows, any range of which `part` can make.
    pub fn from_morsels(
        ty: impl Into<ColumnType>,
        rows: usize,
        part: &(dyn Fn(Range<usize>) -> Result<Column> + Sync),
    ) -> Result<Column> {
        if rows < PARALLEL_ROWS {
            return part(0..rows);
        }
        let morsel = |index: usize| index * MORSEL_ROWS..rows.min((index + 1) * MORSEL_ROWS);
        Column::from_parts(ty, &morsel_lens(rows), &|index| part(morsel(index)))
    }

    /// A column of `ty` with a value for each position of `offsets`. `part` makes those of some
    /// whole ranges, given as a [slice](Offsets::slice).
    pub fn from_ranges(
        ty: impl Into<ColumnType>,
        offsets: &Offsets,
        part: &(dyn Fn(&Offsets, Range<usize>) -> Result<Column> + Sync),
    ) -> Result<Column> {
        if offsets.len() < 2 {
            return part(offsets, 0..offsets.total());
        }
        let shares = offsets.shares();
        let lens: Vec<usize> = shares.iter().map(|(_, rows)| rows.len()).collect();
        Column::from_parts(ty, &lens, &|index| part(&shares[index].0, shares[index].1.clone()))
    }

    /// The values of a matrix row by row, where this column has them column by column.
    pub fn transposed(&self, rows: usize, cols: usize) -> Result<Column> {
        fn band_of<T: Copy + Default>(values: &[T], rows: usize, band: Range<usize>) -> Vec<T> {
            let cols = values.len() / rows;
            let mut turned = vec![T::default(); band.len() * cols];
            for (col, column) in values.chunks_exact(rows).enumerate() {
                // The processor does not read ahead across pages.
                prefetch(values, (col + 16) * rows + band.end - 1);
                prefetch(values, (col + 16) * rows + band.start);
                for (row, &value) in column[band.clone()].iter().enumerate() {
                    turned[row * cols + col] = value;
                }
            }
            turned
        }
        if rows < 2 || cols < 2 {
            return Ok(self.clone());
        }
        // A band of rows reads whole cache lines of each column, and stays in the cache itself.
        let height = (MORSEL_ROWS / cols).max(8);
        let band = |index: usize| index * height..rows.min((index + 1) * height);
        let lens: Vec<usize> = (0..rows.div_ceil(height)).map(|at| band(at).len() * cols).collect();
        let cells = |row: usize| (0..cols).map(move |col| (col * rows + row) as u32);
        Column::from_parts(self.column_type(), &lens, &|index| {
            Ok(with_native!(&self.data,
                values => Column::new(self.ty, band_of(values, rows, band(index))),
                _ => self.take(&band(index).flat_map(cells).collect::<Vec<_>>()),
            ))
        })
    }
}
