//! Numbering the values of one key column, and pairs of such numbers.

use std::ops::Deref;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use ahash::AHashMap;
use rayon::prelude::*;

use super::table::{AHEAD, IdTable};
use super::{is_mostly_distinct, spread_of};
use crate::column::{
    Column, Data, NO_ROW, NULL_I64, Native, PARALLEL_ROWS, Scalar, Texts, Type, gather, short_key,
    symbols,
};
use crate::error::{Result, bail};

#[inline]
fn packed(first: u32, second: u32) -> u64 {
    u64::from(first) << 32 | u64::from(second)
}

#[derive(Debug, Clone, Default)]
pub struct PairCoder {
    ids: IdTable<u64>,
    /// For each first half, the second half that it last came with and their id. With keys such as
    /// (symbol, minute) this small table answers nearly every row, where the map would miss the
    /// cache.
    latest: Vec<(u32, u32)>,
}

impl PairCoder {
    #[inline]
    pub fn count(&self) -> usize {
        self.ids.len()
    }

    #[inline]
    pub fn find(&self, first: u32, second: u32) -> u32 {
        if second == NO_ROW { NO_ROW } else { self.ids.find(packed(first, second)) }
    }

    #[inline]
    pub fn insert(&mut self, first: u32, second: u32) -> u32 {
        match self.latest.get(first as usize) {
            Some(&(seen, id)) if seen == second => id,
            _ => self.insert_slowly(first, second),
        }
    }

    /// Replaces each first half by its pair's id.
    pub fn find_all(&self, firsts: &mut [u32], seconds: &[u32]) {
        for row in 0..firsts.len() {
            self.expect(firsts, seconds, row + AHEAD);
            firsts[row] = self.find(firsts[row], seconds[row]);
        }
    }

    /// As [`find_all`](Self::find_all), numbering pairs that are new.
    pub fn insert_all(&mut self, firsts: &mut [u32], seconds: &[u32]) {
        for row in 0..firsts.len() {
            self.expect(firsts, seconds, row + AHEAD);
            firsts[row] = self.insert(firsts[row], seconds[row]);
        }
    }

    #[inline]
    fn expect(&self, firsts: &[u32], seconds: &[u32], row: usize) {
        if self.ids.is_large() && row < firsts.len() {
            self.ids.expect(packed(firsts[row], seconds[row]));
        }
    }

    fn insert_slowly(&mut self, first: u32, second: u32) -> u32 {
        let id = self.ids.insert(packed(first, second), self.count() as u32);
        if self.latest.len() <= first as usize {
            self.latest.resize(first as usize + 1, (NO_ROW, NO_ROW));
        }
        self.latest[first as usize] = (second, id);
        id
    }
}

/// Numbers the values of one column.
#[derive(Debug, Clone)]
pub struct Coder {
    pub ty: Type,
    pub count: u32,
    /// Ids of symbol codes and integers up to `reach` above `base`; `NO_ROW` where there is none.
    direct: Vec<u32>,
    base: i64,
    pub reach: usize,
    numbers: IdTable<i64>,
    /// Numbers that need more than eight bytes, as short texts do.
    wide: IdTable<i128>,
    texts: AHashMap<Box<[u8]>, u32>,
}

/// A table indexed by the value may take at most 4 MiB.
const DIRECT: usize = 1 << 20;

/// The largest such table that is worth having for some number of rows.
pub fn reach_for(rows: usize) -> usize {
    rows.saturating_mul(32).clamp(1024, DIRECT)
}

impl Coder {
    pub fn new(ty: Type) -> Coder {
        let (direct, numbers, wide, texts) = Default::default();
        Coder { ty, count: 0, direct, base: 0, reach: DIRECT, numbers, wide, texts }
    }

    /// Makes room for a column's values, in the direct table if they lie close together.
    pub fn fit(&mut self, column: &Column) -> Result<()> {
        let extent = match column.data() {
            Data::Symbol(_) => Some((0, symbols::count() as i64)),
            _ => spread_of(column).map(|spread| (spread.low, spread.high)),
        };
        match extent {
            Some((low, high)) if high.abs_diff(low) < 8 * column.len() as u64 => {
                (self.base, self.reach) = (low, high.abs_diff(low) as usize + 1);
                self.direct = vec![NO_ROW; self.reach];
            }
            Some(_) if is_mostly_distinct(column)? => self.numbers.reserve(column.len() / 2),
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
            None if let Ok(value) = i64::try_from(value) => self.numbers.find(value),
            None => self.wide.find(value),
        }
    }

    #[inline]
    fn is_large(&self) -> bool {
        self.numbers.is_large() || self.wide.is_large()
    }

    #[inline]
    fn expect(&self, value: i128) {
        match i64::try_from(value) {
            Ok(value) => self.numbers.expect(value),
            Err(_) => self.wide.expect(value),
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
            for (value, id) in std::mem::take(&mut self.numbers).entries() {
                self.place(value.into(), id);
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
        } else if let Ok(value) = i64::try_from(value) {
            self.numbers.insert(value, id);
        } else {
            self.wide.insert(value, id);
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
    pub fn find_scalar(&self, value: &Scalar) -> u32 {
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
    pub fn insert_scalar(&mut self, value: &Scalar) -> Result<u32> {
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

    pub fn insert(&mut self, column: &Column) -> Result<Vec<u32>> {
        match self.ty {
            Type::Symbol => match column.coerce(self.ty)?.data() {
                Data::Symbol(codes) => Ok(self.insert_codes(codes)),
                _ => Ok(Vec::new()),
            },
            Type::String | Type::Blob => {
                Ok(each_text(column, self, |own, text, short| own.insert_text(text, short)))
            }
            _ => each_number(column, self, |own, value| own.insert_number(value)),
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

    /// Every short text but the empty one is a wide number, so the loop needs no call.
    fn find_texts(&self, texts: &Texts) -> Vec<u32> {
        let mut ids = vec![NO_ROW; texts.len()];
        for (row, id) in ids.iter_mut().enumerate() {
            *id = match texts.short_key(row) {
                Some(short) if short != 0 => self.wide.find(short),
                short => self.find_text(texts.bytes(row), short),
            };
        }
        ids
    }

    pub fn find(&self, column: &Column) -> Result<Vec<u32>> {
        match (self.ty, column.data()) {
            (Type::Symbol, Data::Symbol(codes)) if self.numbers.is_empty() => {
                Ok(gather(&self.direct, codes, NO_ROW))
            }
            (_, Data::I32(values)) if self.numbers.is_empty() => Ok(self.find_directly(values)),
            (_, Data::I64(values)) if self.numbers.is_empty() => Ok(self.find_directly(values)),
            (Type::Symbol, Data::Text(_)) => {
                Ok(column.texts().map(|text| self.find_symbol(text)).collect())
            }
            (Type::String | Type::Blob, Data::Text(texts)) if !self.is_large() => {
                Ok(self.find_texts(texts))
            }
            (Type::String | Type::Blob, _) => {
                Ok(each_text(column, self, |own, text, short| own.find_text(text, short)))
            }
            _ => each_number(column, self, |own, value| own.find_number(value)),
        }
    }
}

/// Adding zero turns -0.0 into 0.0, which it equals.
fn float_key(value: f64) -> i128 {
    if value.is_nan() { -1 } else { ((value + 0.0).to_bits() as i64).into() }
}

/// The id of each text, which is given with its short key if it has one.
#[inline]
fn each_text<C: Deref<Target = Coder>>(
    column: &Column,
    mut coder: C,
    id_of: impl Fn(&mut C, &[u8], Option<i128>) -> u32,
) -> Vec<u32> {
    let Data::Text(texts) = column.data() else {
        let of_text = |text| id_of(&mut coder, text, short_key(text));
        return (0..column.len()).map(|row| column.bytes(row)).map(of_text).collect();
    };
    let of_row = |row: usize| {
        if coder.is_large()
            && row + AHEAD < texts.len()
            && let Some(short) = texts.short_key(row + AHEAD)
        {
            coder.expect(short);
        }
        id_of(&mut coder, texts.bytes(row), texts.short_key(row))
    };
    (0..texts.len()).map(of_row).collect()
}

/// The id of each stored number.
#[inline]
fn each_number<C: Deref<Target = Coder>>(
    column: &Column,
    coder: C,
    id_of: impl Fn(&mut C, i128) -> u32,
) -> Result<Vec<u32>> {
    fn whole<T: Native>(value: T) -> i128 {
        value.to_i64().into()
    }
    Ok(match column.data() {
        Data::Symbol(codes) => each(codes, i128::from, coder, id_of),
        Data::I8(values) => each(values, whole, coder, id_of),
        Data::I16(values) => each(values, whole, coder, id_of),
        Data::I32(values) => each(values, whole, coder, id_of),
        Data::I64(values) => each(values, whole, coder, id_of),
        Data::I128(values) => each(values, |value| value, coder, id_of),
        Data::F32(_) | Data::F64(_) => each(&column.to_f64s()?, float_key, coder, id_of),
        _ => bail!("a column of type {} cannot be a key", column.column_type()),
    })
}

#[inline]
fn each<T: Copy + PartialEq, C: Deref<Target = Coder>>(
    values: &[T],
    key: impl Fn(T) -> i128,
    mut coder: C,
    id_of: impl Fn(&mut C, i128) -> u32,
) -> Vec<u32> {
    let mut last = (None, NO_ROW);
    let of_row = |(row, &value): (usize, &T)| {
        // Wide values are often times, which come in runs.
        if size_of::<T>() < 8 || last.0 != Some(value) {
            if coder.is_large()
                && let Some(&coming) = values.get(row + AHEAD)
            {
                coder.expect(key(coming));
            }
            last = (Some(value), id_of(&mut coder, key(value)));
        }
        last.1
    };
    values.iter().enumerate().map(of_row).collect()
}
