//! Small, dense numbers for the distinct values of key columns, in order of first appearance.

mod coder;
mod table;

use std::ops::Range;

use parking_lot::Mutex;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use rayon::prelude::*;

use self::coder::{Coder, PairCoder, reach_for};
use crate::column::{
    Column, Data, MORSEL_ROWS, NO_ROW, Native, PARALLEL_ROWS, Scalar, Type, from_parts,
    morsel_lens, vectorised,
};
use crate::error::Result;

/// A numbering of keys of one or more columns. A null is a key like any other.
///
/// Every batch must have the types that the index was made with, though SYMBOL and STRING stand in
/// for each other.
#[derive(Debug, Clone)]
pub struct KeyIndex {
    coders: Vec<Coder>,
    /// One for each column after the first: it numbers (key so far, value of that column).
    pairs: Vec<PairCoder>,
}

impl KeyIndex {
    pub fn new(types: impl IntoIterator<Item = Type>) -> KeyIndex {
        let coders: Vec<Coder> = types.into_iter().map(Coder::new).collect();
        KeyIndex { pairs: vec![PairCoder::default(); coders.len().saturating_sub(1)], coders }
    }

    pub fn like(columns: &[Column]) -> KeyIndex {
        KeyIndex::new(columns.iter().map(Column::ty))
    }

    /// Makes a new index take memory in proportion to the `rows` that it will be asked about, or to
    /// its keys if they are more. Otherwise one large integer costs megabytes.
    pub fn sized_for(mut self, rows: usize) -> KeyIndex {
        self.coders.iter_mut().for_each(|coder| coder.reach = reach_for(rows));
        self
    }

    /// An index that is about to be given these columns, and no other keys.
    pub fn fitted_to(columns: &[Column]) -> Result<KeyIndex> {
        let rows = columns.first().map_or(0, Column::len);
        let mut index = KeyIndex::like(columns).sized_for(rows);
        for (coder, column) in index.coders.iter_mut().zip(columns).filter(|_| rows >= MANY_ROWS) {
            coder.fit(column)?;
        }
        Ok(index)
    }

    /// The number of distinct keys so far.
    #[inline]
    pub fn count(&self) -> usize {
        self.pairs.last().map_or_else(
            || self.coders.first().map_or(0, |coder| coder.count as usize),
            PairCoder::count,
        )
    }

    /// Each row's key, numbering those that are new.
    pub fn insert(&mut self, columns: &[Column]) -> Result<Vec<u32>> {
        const SAMPLE: usize = 1024;
        let rows = columns.first().map_or(0, Column::len);
        if rows < 2 * PARALLEL_ROWS {
            return self.insert_in_order(columns);
        }
        // If the first rows show most of the keys, all rows are looked up at once and the few
        // others numbered afterwards.
        self.insert_in_order(&Column::slice_all(columns, 0..PARALLEL_ROWS))?;
        if let [Coder { ty: Type::Symbol, .. }] = self.coders[..] {
            return self.insert_in_order(columns);
        }
        let sample = self.find(&Column::slice_all(columns, rows / 2..rows / 2 + SAMPLE))?;
        let is_known = sample.iter().filter(|&&id| id == NO_ROW).count() < SAMPLE / 2;
        let found = if is_known { self.find_in_morsels(columns) } else { None };
        let Some((mut ids, incomplete)) = found else {
            return self.insert_in_order(columns);
        };
        for morsel in incomplete {
            let missed: Vec<u32> =
                morsel.filter(|&row| ids[row] == NO_ROW).map(|row| row as u32).collect();
            let found = self.insert_in_order(
                &columns.iter().map(|column| column.take(&missed)).collect::<Vec<_>>(),
            )?;
            for (&row, id) in missed.iter().zip(found) {
                ids[row as usize] = id;
            }
        }
        Ok(ids)
    }

    fn insert_in_order(&mut self, columns: &[Column]) -> Result<Vec<u32>> {
        let Some((first, others)) = self.coders.split_first_mut() else { return Ok(Vec::new()) };
        let mut ids = first.insert(&columns[0])?;
        for ((coder, pair), column) in others.iter_mut().zip(&mut self.pairs).zip(&columns[1..]) {
            pair.insert_all(&mut ids, &coder.insert(column)?);
        }
        Ok(ids)
    }

    /// As [`insert`](Self::insert), for the columns of one row at `positions`.
    #[inline(always)]
    pub fn insert_row(&mut self, row: &[Scalar], positions: &[usize]) -> Result<u32> {
        let mut id = self.coders[0].insert_scalar(&row[positions[0]])?;
        for (level, pair) in self.pairs.iter_mut().enumerate() {
            id = pair.insert(id, self.coders[level + 1].insert_scalar(&row[positions[level + 1]])?);
        }
        Ok(id)
    }

    /// As [`find`](Self::find), for the columns of one row at `positions`.
    #[inline]
    pub fn find_row(&self, row: &[Scalar], positions: &[usize]) -> u32 {
        let mut id = self.coders[0].find_scalar(&row[positions[0]]);
        for (level, pair) in self.pairs.iter().enumerate() {
            id = pair.find(id, self.coders[level + 1].find_scalar(&row[positions[level + 1]]));
        }
        id
    }

    /// Each row's key, or `NO_ROW` for one that was never inserted.
    pub fn find(&self, columns: &[Column]) -> Result<Vec<u32>> {
        let Some((first, others)) = self.coders.split_first() else { return Ok(Vec::new()) };
        if columns[0].len() >= PARALLEL_ROWS
            && let Some((ids, _)) = self.find_in_morsels(columns)
        {
            return Ok(ids);
        }
        let mut ids = first.find(&columns[0])?;
        for ((coder, pair), column) in others.iter().zip(&self.pairs).zip(&columns[1..]) {
            pair.find_all(&mut ids, &coder.find(column)?);
        }
        Ok(ids)
    }

    /// [`find`](Self::find)s on every core, and also gives the morsels that have an unknown key.
    fn find_in_morsels(&self, columns: &[Column]) -> Option<(Vec<u32>, Vec<Range<usize>>)> {
        let (lens, incomplete) = (morsel_lens(columns[0].len()), Mutex::new(Vec::new()));
        let ids = from_parts(&lens, &|index| {
            let rows = index * MORSEL_ROWS..index * MORSEL_ROWS + lens[index];
            let ids = self.find(&Column::slice_all(columns, rows.clone())).ok()?;
            if ids.contains(&NO_ROW) {
                incomplete.lock().push(rows);
            }
            Some(ids.into())
        })?;
        let mut incomplete = incomplete.into_inner();
        incomplete.sort_by_key(|rows| rows.start);
        Some((ids, incomplete))
    }
}

/// Fewer rows do not repay a first look at their values.
pub(super) const MANY_ROWS: usize = 4096;

/// The values that a column of integers has.
#[derive(Clone, Copy)]
pub struct Spread {
    /// The lowest that is not null.
    pub low: i64,
    pub high: i64,
    pub has_null: bool,
}

/// `None` unless the column is stored as integers, and has one that is not null.
pub fn spread_of(column: &Column) -> Option<Spread> {
    vectorised! {
        fn of_part<T: Native + Ord>(values: &[T], greatest: T) -> [T; 3] {
            let [mut least, mut low, mut high] = [greatest, greatest, T::NULL];
            for &value in values {
                least = least.min(value);
                low = low.min(if value.is_null() { greatest } else { value });
                high = high.max(value);
            }
            [least, low, high]
        }
    }
    fn of<T: Native + Ord>(values: &[T], greatest: T) -> Option<Spread> {
        let parts = values.par_chunks(PARALLEL_ROWS).map(|values| of_part(values, greatest));
        let both = |a: [T; 3], b: [T; 3]| [a[0].min(b[0]), a[1].min(b[1]), a[2].max(b[2])];
        let [least, low, high] = parts.reduce_with(both).filter(|[.., high]| !high.is_null())?;
        Some(Spread { low: low.to_i64(), high: high.to_i64(), has_null: least.is_null() })
    }
    match column.data() {
        Data::I8(values) => of(values, i8::MAX),
        Data::I16(values) => of(values, i16::MAX),
        Data::I32(values) => of(values, i32::MAX),
        Data::I64(values) => of(values, i64::MAX),
        _ => None,
    }
}

/// Whether a value has fewer than about four rows on average. It goes by how often a sample meets
/// one twice, and decides only which way some work is done.
pub fn is_mostly_distinct(column: &Column) -> Result<bool> {
    if column.len() < MANY_ROWS {
        return Ok(false);
    }
    let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
    let rows = (0..8 * column.len().isqrt()).map(|_| random.random_range(0..column.len() as u32));
    let sample = [column.take(&rows.collect::<Vec<_>>())];
    let mut index = KeyIndex::like(&sample).sized_for(0);
    // With m rows for each value, a sample of this size has 32 m repeats.
    Ok(index.insert(&sample)?.len() - index.count() < 4 * 32)
}
