//! Taking scattered rows from the batches of a [`ChunkedFrame`] where they lie.

use std::ops::Range;

use super::{ChunkedFrame, SHARED_ROWS};
use crate::column::{Buf, Column, Data, Frame, NO_ROW, Native, prefetch, symbols, with_native};
use crate::error::Result;

/// Which batch each row is in. It catches up with new batches when it is asked.
#[derive(Clone, Default)]
pub struct Directory {
    /// The number of rows in each batch and those before it.
    ends: Vec<u32>,
    /// The batch of every `SHARED_ROWS`th row. No batch is shorter than that, so any row is in
    /// this one or the next.
    pages: Vec<u32>,
    /// Each column's parts side by side, which saves a cache miss for each row that is taken.
    columns: Vec<Vec<Column>>,
}

/// A part, where zero is the joined rows and the batches follow, and a row of it.
type Place = (u32, u32);

impl ChunkedFrame {
    fn update_directory(&mut self) {
        let Directory { ends, pages, columns } = &mut self.directory;
        if columns.is_empty() {
            columns.extend(self.joined.columns().iter().map(|column| vec![column.clone()]));
        }
        for batch in self.batches.range(ends.len()..) {
            let end = ends.last().copied().unwrap_or(0) + batch.rows() as u32;
            pages.resize((end as usize).div_ceil(SHARED_ROWS), ends.len() as u32);
            ends.push(end);
            for (parts, column) in columns.iter_mut().zip(batch.columns()) {
                parts.push(column.clone());
            }
        }
    }

    #[inline]
    fn place(&self, row: u32, joined: u32) -> Place {
        let Directory { ends, pages, .. } = &self.directory;
        let later = row.wrapping_sub(joined);
        match pages.get(later as usize / SHARED_ROWS) {
            Some(&batch) if row >= joined && (later as usize) < self.batch_rows => {
                let batch = batch as usize + usize::from(later >= ends[batch as usize]);
                let start = ends.get(batch.wrapping_sub(1)).copied().unwrap_or(0);
                (batch as u32 + 1, later - start)
            }
            _ => (0, row),
        }
    }

    #[inline]
    fn part(&self, part: u32) -> &Frame {
        self.batches.get((part as usize).wrapping_sub(1)).unwrap_or(&self.joined)
    }

    /// Asks for the memory of some rows of the last batch, if it is short. Scattered rows of it
    /// will be taken soon, and the processor would fetch those one by one.
    #[inline]
    pub fn prefetch_newest(&self, rows: Range<usize>) {
        const MOST_VALUES: usize = 1 << 13;
        #[inline(never)]
        fn fetch<T>(values: &[T], rows: Range<usize>) {
            let mut row = rows.start;
            while row < rows.end {
                prefetch(values, row);
                row += 64 / size_of::<T>();
            }
        }
        if let Some(batch) = self.batches.back()
            && batch.rows() * batch.width() <= MOST_VALUES
        {
            for column in batch.columns() {
                with_native!(column.data(), values => fetch(values, rows.clone()), _ => {});
            }
        }
    }

    /// The frame that has a row, and its place there. A row that is out of range stays so.
    #[inline]
    pub fn locate(&mut self, row: u32) -> (&Frame, usize) {
        if self.batch_rows == 0 {
            return (&self.joined, row as usize);
        }
        self.update_directory();
        let (part, row) = self.place(row, self.joined.rows() as u32);
        (self.part(part), row as usize)
    }

    /// The given rows, with nulls for any that is out of range.
    pub fn take(&mut self, rows: &[u32]) -> Result<Frame> {
        match self.batches.front() {
            None => return Ok(self.joined.take(rows)),
            Some(only) if self.batches.len() == 1 && self.joined.rows() == 0 => {
                return Ok(only.take(rows));
            }
            _ => self.update_directory(),
        }
        let joined = self.joined.rows() as u32;
        let places: Vec<Place> = rows.iter().map(|&row| self.place(row, joined)).collect();
        let columns = self.directory.columns.iter().map(|parts| take_column(parts, &places));
        self.joined.with_columns(columns.collect::<Result<_>>()?)
    }
}

fn take_column(parts: &[Column], places: &[Place]) -> Result<Column> {
    fn pick<T: Copy>(
        parts: &[Column],
        places: &[Place],
        null: T,
        values: impl Fn(&Data) -> Option<&Buf<T>>,
    ) -> Vec<T> {
        let value = |&(part, row): &Place| values(parts[part as usize].data())?.get(row as usize);
        // Many are in no cache, so all are asked for before any is read.
        let ask = |found: &&T| prefetch(std::slice::from_ref(*found), 0);
        let found: Vec<&T> =
            places.iter().map(|place| value(place).unwrap_or(&null)).inspect(ask).collect();
        found.into_iter().copied().collect()
    }
    fn numbers<T: Native>(_storage: &Buf<T>, parts: &[Column], places: &[Place]) -> Column {
        Column::new(parts[0].ty(), pick(parts, places, T::NULL, T::unwrap))
    }
    fn codes(data: &Data) -> Option<&Buf<u32>> {
        if let Data::Symbol(codes) = data { Some(codes) } else { None }
    }
    Ok(with_native!(parts[0].data(), storage => numbers(storage, parts, places),
        Data::Symbol(_) => Column::from_codes(pick(parts, places, symbols::NULL, codes)),
        _ => part_by_part(parts, places)?,
    ))
}

/// For texts and arrays: each part's rows are taken together, and then put in order.
fn part_by_part(parts: &[Column], places: &[Place]) -> Result<Column> {
    let mut order: Vec<u32> = (0..places.len() as u32).collect();
    order.sort_by_key(|&index| places[index as usize].0);
    let (mut whole, mut rows) = (Column::empty(parts[0].column_type()), vec![NO_ROW; places.len()]);
    for run in order.chunk_by(|&a, &b| places[a as usize].0 == places[b as usize].0) {
        let own: Vec<u32> = run.iter().map(|&index| places[index as usize].1).collect();
        for (&index, row) in run.iter().zip(whole.len() as u32..) {
            rows[index as usize] = row;
        }
        whole.append(&parts[places[run[0] as usize].0 as usize].take(&own))?;
    }
    Ok(whole.take(&rows))
}
