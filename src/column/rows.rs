//! Moving whole rows of a column: slicing, gathering, appending and scattering.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::buf::map_in_morsels;
use super::{Buf, Column, Data, Native, memory, prefetch, symbols, with_native};
use crate::error::{Result, bail};

/// A row number that gathers a null.
pub const NO_ROW: u32 = u32::MAX;
/// Below this many rows, waking another thread costs more than it saves.
pub const PARALLEL_ROWS: usize = 1 << 17;

/// So many rows of a few columns stay in a core's own cache.
pub const MORSEL_ROWS: usize = 1 << 14;

/// The lengths of the morsels that some rows are cut into.
pub fn morsel_lens(rows: usize) -> Vec<usize> {
    (0..rows).step_by(MORSEL_ROWS).map(|start| MORSEL_ROWS.min(rows - start)).collect()
}

/// `values[row]` for each row, and `null` for rows out of range.
pub fn gather<T: Copy + Send + Sync>(values: &[T], rows: &[u32], null: T) -> Vec<T> {
    const AHEAD: usize = 64;
    let pick = move |&row: &u32| values.get(row as usize).copied().unwrap_or(null);
    if rows.len() < PARALLEL_ROWS {
        return rows.iter().map(pick).collect();
    }
    // The processor itself reads ahead when most rows are taken, and in order.
    let is_sequential = rows.len() > values.len() / 2 && rows[rows.len() / 2..][..32].is_sorted();
    if values.len() < PARALLEL_ROWS || is_sequential {
        return map_in_morsels(rows, move |_, row| pick(row));
    }
    map_in_morsels(rows, move |index, row| {
        prefetch(values, rows.get(index + AHEAD).map_or(0, |&row| row as usize));
        pick(row)
    })
}

impl Column {
    /// A view of some rows. Panics if the range is out of bounds.
    #[inline]
    pub fn slice(&self, rows: Range<usize>) -> Column {
        let data = with_native!(&self.data, values => Native::wrap(values.slice(rows)),
            Data::Symbol(codes) => Data::Symbol(codes.slice(rows)),
            Data::Text(texts) => Data::Text(Box::new(texts.slice(rows))),
            Data::Array(arrays) => Data::Array(Box::new(arrays.slice(rows))),
            Data::Any(cells) => Data::Any(Arc::new(cells[rows].to_vec())),
        );
        Column { ty: self.ty, data }
    }

    /// The same [slice](Self::slice) of several columns.
    pub fn slice_all(columns: &[Column], rows: Range<usize>) -> Vec<Column> {
        columns.iter().map(|column| column.slice(rows.clone())).collect()
    }

    /// The given rows, with null for any that is out of range.
    pub fn take(&self, rows: &[u32]) -> Column {
        let data = with_native!(&self.data,
            values => Native::wrap(gather(values, rows, Native::NULL).into()),
            Data::Symbol(codes) => Data::Symbol(gather(codes, rows, symbols::NULL).into()),
            Data::Text(texts) => Data::Text(Box::new(texts.take(rows))),
            Data::Array(arrays) => Data::Array(Box::new(arrays.take(rows))),
            Data::Any(cells) => {
                let cell = |&row: &u32| cells.get(row as usize).cloned().flatten();
                Data::Any(Arc::new(rows.iter().map(cell).collect()))
            }
        );
        Column { ty: self.ty, data }
    }

    /// The column with row `i` at `places[i]`, which must be a permutation.
    pub fn permute(&self, places: &[u32]) -> Column {
        fn scatter<T: Copy + Default>(values: &[T], places: &[u32]) -> Buf<T> {
            let mut moved = vec![T::default(); places.len()];
            for (&place, &value) in places.iter().zip(values) {
                // Each group fills its places in order, but there are too many groups for the
                // processor to notice.
                prefetch(&moved, place as usize + 64 / size_of::<T>());
                moved[place as usize] = value;
            }
            moved.into()
        }
        with_native!(&self.data,
            values => Column { ty: self.ty, data: Native::wrap(scatter(values, places)) },
            Data::Symbol(codes) => Column::from_codes(scatter(codes, places)),
            _ => self.take(&scatter(&(0..places.len() as u32).collect::<Vec<_>>(), places)),
        )
    }

    /// [`permute`](Self::permute)s several columns, each on its own thread if they are long.
    pub fn permute_all(columns: &[Column], places: &[u32]) -> Vec<Column> {
        if places.len() < PARALLEL_ROWS {
            return columns.iter().map(|column| column.permute(places)).collect();
        }
        columns.par_iter().with_max_len(1).map(|column| column.permute(places)).collect()
    }

    /// An allocation that this column keeps alive although it shows less than half of it.
    pub(super) fn larger_allocation(&self) -> Option<usize> {
        with_native!(&self.data, values => values.larger_allocation(),
            Data::Symbol(codes) => codes.larger_allocation(),
            Data::Text(texts) => texts.larger_allocation(),
            Data::Array(arrays) => arrays.values().larger_allocation(),
            Data::Any(_) => None,
        )
    }

    /// The same values, keeping little more memory alive than they take.
    pub fn compacted(&self) -> Result<Column> {
        if self.larger_allocation().is_none() {
            return Ok(self.clone());
        }
        let mut own = Column::empty(self.column_type());
        own.append(self).map(|()| own)
    }

    /// Whether two flat columns show the same memory, which cannot change while both do.
    pub fn is_same_view(&self, other: &Column) -> bool {
        let address = |column: &Column| {
            with_native!(&column.data, values => Some(values.as_ptr().addr()),
                Data::Symbol(codes) => Some(codes.as_ptr().addr()),
                Data::Text(texts) => Some(texts.address()),
                _ => None,
            )
        };
        self.len() == other.len() && address(self).is_some() && address(self) == address(other)
    }

    /// Each row repeated to fill its range. The ranges must follow one another from zero.
    pub fn repeated(&self, ranges: &[Range<usize>]) -> Column {
        fn fill<T: Copy>(values: impl Iterator<Item = T>, ranges: &[Range<usize>]) -> Vec<T> {
            let mut filled = Vec::with_capacity(ranges.last().map_or(0, |last| last.end));
            for (value, range) in values.zip(ranges) {
                filled.resize(range.end, value);
            }
            filled
        }
        with_native!(&self.data,
            values => Column::new(self.ty, fill(values.iter().copied(), ranges)),
            Data::Symbol(codes) => Column::from_codes(fill(codes.iter().copied(), ranges)),
            _ => self.take(&fill(0.., ranges)),
        )
    }

    /// False if appending so many rows is sure to move the column.
    pub(super) fn has_room(&self, rows: usize) -> bool {
        with_native!(&self.data, values => values.capacity() - values.len() >= rows,
            Data::Symbol(codes) => codes.capacity() - codes.len() >= rows,
            _ => true,
        )
    }

    pub fn reserve(&mut self, rows: usize) -> Result<()> {
        memory::check_rows(self.len().saturating_add(rows), 0)?;
        with_native!(&mut self.data, values => values.reserve(rows),
            Data::Symbol(codes) => codes.reserve(rows),
            Data::Text(texts) => texts.reserve(rows, 0),
            Data::Array(arrays) => arrays.reserve(rows),
            Data::Any(_) => Ok(()),
        )
    }

    /// Makes room, so that appending `other`, which has this column's type, cannot fail.
    pub fn reserve_for(&mut self, other: &Column) -> Result<()> {
        match (&mut self.data, &other.data) {
            (Data::Text(texts), Data::Text(more)) => texts.reserve(more.len(), more.long_bytes()),
            (Data::Array(arrays), Data::Array(more)) => arrays.reserve_for(more),
            _ => self.reserve(other.len()),
        }
    }

    /// Appends another column, converting it. On failure nothing changes.
    pub fn append(&mut self, other: &Column) -> Result<()> {
        fn extend<T: Native>(values: &mut Buf<T>, more: &Column) -> Result<()> {
            values.extend_from_slice(more.values().unwrap_or_default())
        }
        if other.column_type() != self.column_type() {
            return self.append(&other.coerce(self.column_type())?);
        }
        match (&mut self.data, &other.data) {
            (Data::Symbol(codes), Data::Symbol(more)) => codes.extend_from_slice(more),
            (Data::Text(texts), Data::Text(more)) => texts.append(more),
            (Data::Array(arrays), Data::Array(more)) => arrays.append(more),
            (Data::Any(cells), Data::Any(more)) => {
                Arc::make_mut(cells).extend_from_slice(more);
                Ok(())
            }
            (data, _) => with_native!(data, values => extend(values, other), _ => Ok(())),
        }
    }

    /// Makes room, so that [`put`](Self::put) cannot fail for values of this column's type. False
    /// if it would make the column anew.
    pub(super) fn reserve_to_put(&mut self, rows: &[u32], values: &Column) -> Result<bool> {
        match (&mut self.data, &values.data) {
            (Data::Text(texts), Data::Text(new)) => texts.reserve(0, new.long_bytes())?,
            (Data::Array(arrays), Data::Array(new)) => {
                let is_text = matches!(new.values().data, Data::Text(_));
                return Ok(!is_text && arrays.has_lengths_of(rows, new));
            }
            _ => {}
        }
        Ok(true)
    }

    /// Writes `values[i]` to row `rows[i]`, converting them. On failure nothing changes.
    pub fn put(&mut self, rows: &[u32], values: &Column) -> Result<()> {
        fn scatter<T: Clone>(target: &mut [T], rows: &[u32], values: &[T]) {
            rows.iter().zip(values).for_each(|(&row, value)| target[row as usize] = value.clone());
        }
        let len = self.len();
        if rows.len() != values.len() {
            bail!("cannot write {} values to {} positions", values.len(), rows.len());
        }
        // A test that never stops early is vectorised.
        let end = u32::try_from(len).unwrap_or(NO_ROW);
        if rows.iter().fold(false, |is_out, &row| is_out | (row >= end))
            && let Some(row) = rows.iter().find(|&&row| row >= end)
        {
            bail!("index {} is out of range for a vector of {len} elements", *row as i32);
        }
        let values = values.coerce(self.column_type())?;
        match (&mut self.data, &values.data) {
            (Data::Symbol(codes), Data::Symbol(new)) => scatter(codes.make_mut(), rows, new),
            (Data::Any(cells), Data::Any(new)) => {
                scatter(Arc::make_mut(cells).as_mut_slice(), rows, new)
            }
            (Data::Text(texts), Data::Text(new)) => {
                texts.reserve(0, new.long_bytes())?;
                rows.iter()
                    .enumerate()
                    .try_for_each(|(i, &row)| texts.set(row as usize, new.bytes(i)))?;
            }
            (Data::Array(arrays), Data::Array(new)) if arrays.has_lengths_of(rows, new) => {
                arrays.overwrite(rows, new)?
            }
            (Data::Array(_), _) => {
                let mut sources: Vec<u32> = (0..len as u32).collect();
                rows.iter()
                    .zip(len as u32..)
                    .for_each(|(&row, source)| sources[row as usize] = source);
                *self = Column::concat(&[self.clone(), values])?.take(&sources);
            }
            (data, _) => {
                with_native!(data,
                    old => scatter(old.make_mut(), rows, values.values().unwrap_or_default()),
                    _ => (),
                )
            }
        }
        Ok(())
    }

    /// Drops the first rows. Unlike a slice, the column can go on growing in place.
    pub fn drop_front(&mut self, rows: usize) {
        with_native!(&mut self.data,
            values => values.drop_front(rows),
            _ => *self = self.slice(rows..self.len()),
        )
    }

    pub fn truncate(&mut self, len: usize) {
        with_native!(&mut self.data, values => values.truncate(len),
            Data::Symbol(codes) => codes.truncate(len),
            Data::Text(texts) => texts.truncate(len),
            Data::Array(arrays) => arrays.truncate(len),
            Data::Any(cells) => Arc::make_mut(cells).truncate(len),
        )
    }
}
