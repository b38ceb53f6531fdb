//! Small, dense numbers for the distinct values of key columns, in order of first appearance.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use ahash::AHashMap;
use parking_lot::Mutex;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use rayon::prelude::*;

use crate::column::{
    Column, Data, MORSEL_ROWS, NO_ROW, NULL_I64, Native, PARALLEL_ROWS, Scalar, Type, from_parts,
    gather, morsel_lens, short_key, symbols, vectorised,
};
use crate::error::{Result, bail};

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
            |pair| pair.ids.len(),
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
        self.insert_in_order(&sliced(columns, 0..PARALLEL_ROWS))?;
        if let [Coder { ty: Type::Symbol, .. }] = self.coders[..] {
            return self.insert_in_order(columns);
        }
        let sample = self.find(&sliced(columns, rows / 2..rows / 2 + SAMPLE))?;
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
            for (id, value) in ids.iter_mut().zip(coder.insert(column)?) {
                *id = pair.insert(*id, value);
            }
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
            for (id, value) in ids.iter_mut().zip(coder.find(column)?) {
                *id = pair.find(*id, value);
            }
        }
        Ok(ids)
    }

    /// [`find`](Self::find)s on every core, and also gives the morsels that have an unknown key.
    fn find_in_morsels(&self, columns: &[Column]) -> Option<(Vec<u32>, Vec<Range<usize>>)> {
        let (lens, incomplete) = (morsel_lens(columns[0].len()), Mutex::new(Vec::new()));
        let ids = from_parts(&lens, &|index| {
            let rows = index * MORSEL_ROWS..index * MORSEL_ROWS + lens[index];
            let ids = self.find(&sliced(columns, rows.clone())).ok()?;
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

fn sliced(columns: &[Column], rows: Range<usize>) -> Vec<Column> {
    columns.iter().map(|column| column.slice(rows.clone())).collect()
}

#[inline]
fn packed(first: u32, second: u32) -> u64 {
    u64::from(first) << 32 | u64::from(second)
}

#[derive(Debug, Clone, Default)]
struct PairCoder {
    ids: AHashMap<u64, u32>,
    /// For each first half, the second half that it last came with and their id. With keys such as
    /// (symbol, minute) this small table answers nearly every row, where the map would miss the
    /// cache.
    latest: Vec<(u32, u32)>,
}

impl PairCoder {
    #[inline]
    fn find(&self, first: u32, second: u32) -> u32 {
        self.ids.get(&packed(first, second)).copied().unwrap_or(NO_ROW)
    }

    #[inline]
    fn insert(&mut self, first: u32, second: u32) -> u32 {
        match self.latest.get(first as usize) {
            Some(&(seen, id)) if seen == second => id,
            _ => self.insert_slowly(first, second),
        }
    }

    fn insert_slowly(&mut self, first: u32, second: u32) -> u32 {
        let next = self.ids.len() as u32;
        let id = *self.ids.entry(packed(first, second)).or_insert(next);
        if self.latest.len() <= first as usize {
            self.latest.resize(first as usize + 1, (NO_ROW, NO_ROW));
        }
        self.latest[first as usize] = (second, id);
        id
    }
}

/// Numbers the values of one column.
#[derive(Debug, Clone)]
struct Coder {
    ty: Type,
    count: u32,
    /// Ids of symbol codes and integers up to `reach` above `base`; `NO_ROW` where there is none.
    direct: Vec<u32>,
    base: i64,
    reach: usize,
    numbers: AHashMap<i128, u32>,
    texts: AHashMap<Box<[u8]>, u32>,
}

/// A table indexed by the value may take at most 4 MiB.
const DIRECT: usize = 1 << 20;

/// The largest such table that is worth having for some number of rows.
fn reach_for(rows: usize) -> usize {
    rows.saturating_mul(32).clamp(1024, DIRECT)
}

impl Coder {
    fn new(ty: Type) -> Coder {
        let (numbers, texts) = (AHashMap::new(), AHashMap::new());
        Coder { ty, count: 0, direct: Vec::new(), base: 0, reach: DIRECT, numbers, texts }
    }

    /// Makes room for a column's values, in the direct table if they lie close together.
    fn fit(&mut self, column: &Column) -> Result<()> {
        let extent = match column.data() {
            Data::Symbol(_) => Some((0, symbols::count() as i64)),
            _ => spread_of(column).map(|spread| (spread.low, spread.high)),
        };
        match extent {
            Some((low, high)) if high.abs_diff(low) < 8 * column.len() as u64 => {
                (self.base, self.reach) = (low, high.abs_diff(low) as usize + 1);
                self.direct = vec![NO_ROW; self.reach];
            }
            _ if !column.ty().is_text() && is_mostly_distinct(column)? => {
                self.numbers.reserve(column.len() / 2)
            }
            _ => {}
        }
        Ok(())
    }

    /// Where a value is in the direct table, if that were long enough.
    #[inline]
    fn cell(&self, value: i128) -> Option<usize> {
        usize::try_from(value.wrapping_sub(self.base.into())).ok()
    }

    #[inline]
    fn find_number(&self, value: i128) -> u32 {
        match self.cell(value).and_then(|cell| self.direct.get(cell)) {
            Some(&id) => id,
            None => self.numbers.get(&value).copied().unwrap_or(NO_ROW),
        }
    }

    #[inline]
    fn insert_number(&mut self, value: i128) -> u32 {
        match self.find_number(value) {
            NO_ROW => self.add_number(value),
            id => id,
        }
    }

    #[cold]
    fn add_number(&mut self, value: i128) -> u32 {
        self.place(value, self.count);
        self.count += 1;
        if self.count.is_power_of_two() && reach_for(self.count as usize) > self.reach {
            self.reach = reach_for(self.count as usize);
            for (value, id) in std::mem::take(&mut self.numbers) {
                self.place(value, id);
            }
        }
        self.count - 1
    }

    #[inline]
    fn place(&mut self, value: i128, id: u32) {
        if let Some(cell) = self.cell(value).filter(|&cell| cell < self.reach) {
            if self.direct.len() <= cell {
                self.direct.resize(cell + 1, NO_ROW);
            }
            self.direct[cell] = id;
        } else {
            self.numbers.insert(value, id);
        }
    }

    #[inline]
    fn find_text(&self, text: &[u8], short: Option<i128>) -> u32 {
        match short {
            Some(short) => self.find_number(short),
            None => self.texts.get(text).copied().unwrap_or(NO_ROW),
        }
    }

    fn find_symbol(&self, text: &str) -> u32 {
        symbols::find(text).map_or(NO_ROW, |code| self.find_number(code.into()))
    }

    #[inline]
    fn find_scalar(&self, value: &Scalar) -> u32 {
        match value {
            Scalar::Symbol(code) if self.ty == Type::Symbol => self.find_number((*code).into()),
            Scalar::String(text) if self.ty == Type::Symbol => self.find_symbol(text),
            Scalar::Int(_, value) => self.find_number((*value).into()),
            Scalar::Float(_, value) => self.find_number(float_key(*value)),
            Scalar::Wide(_, value) => self.find_number(value.get()),
            Scalar::Void => self.find_number(NULL_I64.into()),
            _ => {
                let text = value.as_bytes().unwrap_or_default();
                self.find_text(text, short_key(text))
            }
        }
    }

    #[inline]
    fn insert_text(&mut self, text: &[u8], short: Option<i128>) -> u32 {
        if let Some(short) = short {
            return self.insert_number(short);
        }
        self.texts.get(text).copied().unwrap_or_else(|| {
            self.texts.insert(text.into(), self.count);
            self.count += 1;
            self.count - 1
        })
    }

    #[inline(always)]
    fn insert_scalar(&mut self, value: &Scalar) -> Result<u32> {
        match value {
            Scalar::Symbol(code) if self.ty == Type::Symbol => {
                Ok(self.insert_number((*code).into()))
            }
            _ => self.insert_other_scalar(value),
        }
    }

    fn insert_other_scalar(&mut self, value: &Scalar) -> Result<u32> {
        Ok(match value {
            text @ Scalar::String(_) if self.ty == Type::Symbol => {
                self.insert_number(text.symbol_code()?.into())
            }
            Scalar::Int(_, value) => self.insert_number((*value).into()),
            Scalar::Float(_, value) => self.insert_number(float_key(*value)),
            Scalar::Wide(_, value) => self.insert_number(value.get()),
            Scalar::Void => self.insert_number(NULL_I64.into()),
            _ => {
                let text = value.as_bytes().unwrap_or_default();
                self.insert_text(text, short_key(text))
            }
        })
    }

    fn insert(&mut self, column: &Column) -> Result<Vec<u32>> {
        match self.ty {
            Type::Symbol => match column.coerce(self.ty)?.data() {
                Data::Symbol(codes) => Ok(self.insert_codes(codes)),
                _ => Ok(Vec::new()),
            },
            Type::String | Type::Blob => {
                Ok(each_text(column, |text, short| self.insert_text(text, short)))
            }
            _ => each_number(column, |value| self.insert_number(value)),
        }
    }

    /// Nearly every symbol is known already, so all are looked up at once and the few others are
    /// numbered afterwards.
    fn insert_codes(&mut self, codes: &[u32]) -> Vec<u32> {
        let has_new = AtomicBool::new(codes.len() < PARALLEL_ROWS);
        let noted = |&code: &u32| match self.direct.get(code as usize) {
            Some(&id) if id != NO_ROW => id,
            _ => {
                // Reading first keeps the cores from contending for the flag.
                if !has_new.load(Relaxed) {
                    has_new.store(true, Relaxed);
                }
                NO_ROW
            }
        };
        let mut ids = if codes.len() < PARALLEL_ROWS {
            gather(&self.direct, codes, NO_ROW)
        } else {
            codes.par_iter().with_min_len(PARALLEL_ROWS / 4).map(noted).collect()
        };
        if !has_new.into_inner() {
            return ids;
        }
        for (ids, codes) in
            ids.chunks_mut(256).zip(codes.chunks(256)).filter(|(ids, _)| ids.contains(&NO_ROW))
        {
            for (id, &code) in ids.iter_mut().zip(codes) {
                if *id == NO_ROW {
                    *id = self.insert_number(code.into());
                }
            }
        }
        ids
    }

    fn find_directly<T: Native>(&self, values: &[T]) -> Vec<u32> {
        let cell = |value: &T| value.to_i64().wrapping_sub(self.base) as usize;
        values.iter().map(|value| self.direct.get(cell(value)).copied().unwrap_or(NO_ROW)).collect()
    }

    fn find(&self, column: &Column) -> Result<Vec<u32>> {
        match (self.ty, column.data()) {
            (Type::Symbol, Data::Symbol(codes)) if self.numbers.is_empty() => {
                Ok(gather(&self.direct, codes, NO_ROW))
            }
            (_, Data::I32(values)) if self.numbers.is_empty() => Ok(self.find_directly(values)),
            (_, Data::I64(values)) if self.numbers.is_empty() => Ok(self.find_directly(values)),
            (Type::Symbol, Data::Text(_)) => {
                Ok(column.texts().map(|text| self.find_symbol(text)).collect())
            }
            (Type::String | Type::Blob, _) => {
                Ok(each_text(column, |text, short| self.find_text(text, short)))
            }
            _ => each_number(column, |value| self.find_number(value)),
        }
    }
}

/// Adding zero turns -0.0 into 0.0, which it equals.
fn float_key(value: f64) -> i128 {
    if value.is_nan() { -1 } else { (value + 0.0).to_bits().into() }
}

/// The id of each text, which is given with its short key if it has one.
#[inline]
fn each_text(column: &Column, mut id_of: impl FnMut(&[u8], Option<i128>) -> u32) -> Vec<u32> {
    match column.data() {
        Data::Text(texts) => {
            (0..texts.len()).map(|row| id_of(texts.bytes(row), texts.short_key(row))).collect()
        }
        _ => (0..column.len())
            .map(|row| id_of(column.bytes(row), short_key(column.bytes(row))))
            .collect(),
    }
}

/// The id of each stored number. Wide values are often times, which come in runs, so the last
/// answer is tried first.
#[inline]
fn each_number(column: &Column, mut id_of: impl FnMut(i128) -> u32) -> Result<Vec<u32>> {
    let mut last = (None, NO_ROW);
    Ok(match column.data() {
        Data::Symbol(codes) => codes.iter().map(|&code| id_of(code.into())).collect(),
        Data::I32(values) => values.iter().map(|value| id_of(value.to_i64().into())).collect(),
        Data::I128(values) => values.iter().map(|&value| id_of(value)).collect(),
        Data::F32(_) | Data::F64(_) => {
            column.to_f64s()?.iter().map(|&value| id_of(float_key(value))).collect()
        }
        Data::I8(values) => values.iter().map(|value| id_of(value.to_i64().into())).collect(),
        Data::I16(values) => values.iter().map(|value| id_of(value.to_i64().into())).collect(),
        Data::I64(values) => (values.iter())
            .map(|&value| {
                if last.0 != Some(value) {
                    last = (Some(value), id_of(value.into()));
                }
                last.1
            })
            .collect(),
        _ => bail!("a column of type {} cannot be a key", column.column_type()),
    })
}
