//! Several key columns as one integer for each row: a number with a digit for each key.

use std::ops::Range;

use rayon::prelude::*;

use super::groups::Groups;
use super::keys::{Spread, is_mostly_distinct, spread_of};
use crate::column::{
    Buf, Column, Data, MORSEL_ROWS, Native, from_parts, gather, morsel_lens, prefetch, symbols,
    with_native,
};
use crate::error::{Result, error};

/// Each row's keys as a number that is equal where they are.
pub enum Packed {
    /// The numbers are below a count that is small enough for a table with a cell for each.
    Cells(Vec<u32>, usize),
    Wide(Column),
}

/// Whether the numbers must also be in the order of the keys.
#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    Kept,
    Any,
}

/// How a row's digit is found.
enum Source {
    /// The distance from a floor, which null is raised to.
    Offset(Column, i64),
    /// In a table, by the symbol's code.
    Symbols(Buf<u32>, Vec<u32>),
    /// For runs of equal values: where each starts, and its digit.
    Runs(Vec<u32>, Vec<u32>),
    Listed(Vec<u32>),
}

struct Digit {
    source: Source,
    radix: u64,
}

/// The columns must be flat, and equally long.
pub fn pack(keys: &[Column], order: Order) -> Result<Packed> {
    let (rows, mut digits, mut count) = (keys[0].len(), Vec::new(), 1_u64);
    let fits = |count: u64, digit: &Digit| count.saturating_mul(digit.radix) < i64::MAX as u64;
    for key in keys {
        let mut digit = Digit::of(key, order)?;
        if !fits(count, &digit) {
            // No more numbers are in use than there are rows.
            let so_far = Digit::listed(&Column::from(numbers::<i64>(&digits, rows)?), order)?;
            count = so_far.radix;
            digits = vec![so_far];
        }
        if !fits(count, &digit) {
            digit = Digit::listed(key, order)?;
        }
        count *= digit.radix;
        digits.push(digit);
    }
    Ok(if count <= 2 * rows as u64 {
        Packed::Cells(numbers::<u32>(&digits, rows)?, count as usize)
    } else if count <= (32 * rows as u64).min(u32::MAX.into()) {
        let mut cells = numbers::<u32>(&digits, rows)?;
        let count = close_gaps(&mut cells, count as usize);
        Packed::Cells(cells, count)
    } else {
        Packed::Wide(numbers::<i64>(&digits, rows)?.into())
    })
}

/// Replaces each number, which is below `count`, by its rank among those in use. Gives how many
/// those are.
fn close_gaps(numbers: &mut [u32], count: usize) -> usize {
    // For each 32 numbers, a bit for each one in use, and how many lower ones are.
    let mut words = vec![(0_u32, 0_u32); count.div_ceil(32)];
    let word_at =
        |numbers: &[u32], row: usize| numbers.get(row).map_or(0, |&own| own as usize / 32);
    for (row, &number) in numbers.iter().enumerate() {
        prefetch(&words, word_at(numbers, row + 32));
        words[number as usize / 32].0 |= 1 << (number % 32);
    }
    let mut used = 0;
    for (bits, lower) in &mut words {
        *lower = used;
        used += bits.count_ones();
    }
    numbers.par_chunks_mut(MORSEL_ROWS).for_each(|numbers| {
        for row in 0..numbers.len() {
            prefetch(&words, word_at(numbers, row + 32));
            let (bits, lower) = words[numbers[row] as usize / 32];
            numbers[row] = lower + (bits & ((1 << (numbers[row] % 32)) - 1)).count_ones();
        }
    });
    used as usize
}

/// A type that packed keys are computed in.
trait Number: num_traits::PrimInt + Send + Sync + 'static {
    fn of(value: u64) -> Self;
}

impl Number for u32 {
    fn of(value: u64) -> u32 {
        value as u32
    }
}

impl Number for i64 {
    fn of(value: u64) -> i64 {
        value as i64
    }
}

fn numbers<N: Number>(digits: &[Digit], rows: usize) -> Result<Vec<N>> {
    let lens = morsel_lens(rows);
    let morsel = |index: usize| {
        let mut numbers = vec![N::zero(); lens[index]];
        for digit in digits {
            digit.append_to(&mut numbers, index * MORSEL_ROWS);
        }
        Some(numbers.into())
    };
    from_parts(&lens, &morsel).ok_or_else(|| error!("out of memory: cannot group {rows} rows"))
}

impl Digit {
    fn of(key: &Column, order: Order) -> Result<Digit> {
        if let Data::Symbol(codes) = key.data()
            && symbols::count() <= 4 * codes.len()
        {
            return Digit::of_symbols(codes, order);
        }
        if let Some(starts) = run_starts(key) {
            let groups = numbered(&key.take(&starts), order)?;
            return Ok(Digit {
                radix: groups.count() as u64,
                source: Source::Runs(starts, groups.ids),
            });
        }
        if let Some(Spread { low, high, has_null }) = spread_of(key)
            && let floor = low - i64::from(has_null)
            && let radix = high.abs_diff(floor).saturating_add(1)
            && (radix <= key.len() as u64 || radix < 1 << 62 && is_mostly_distinct(key)?)
        {
            return Ok(Digit { source: Source::Offset(key.clone(), floor), radix });
        }
        Digit::listed(key, order)
    }

    fn listed(key: &Column, order: Order) -> Result<Digit> {
        let groups = numbered(key, order)?;
        Ok(Digit { radix: groups.count() as u64, source: Source::Listed(groups.ids) })
    }

    fn of_symbols(codes: &Buf<u32>, order: Order) -> Result<Digit> {
        let count = symbols::count();
        let mark = |codes: &[u32]| {
            let mut is_used = vec![false; count];
            for &code in codes {
                is_used[code as usize] = true;
            }
            is_used
        };
        let share = codes.len().div_ceil(rayon::current_num_threads()).max(count);
        let marks: Vec<Vec<bool>> = codes.par_chunks(share).map(mark).collect();
        let is_used = |&code: &u32| marks.iter().any(|is_used| is_used[code as usize]);
        let mut used: Vec<u32> = (0..count as u32).filter(is_used).collect();
        if order == Order::Kept {
            let sorted = super::sort::sort_distinct(&Column::from_codes(used.clone()), true)?;
            used = gather(&used, &sorted, symbols::NULL);
        }
        let mut digits = vec![0; count];
        for (&code, digit) in used.iter().zip(0..) {
            digits[code as usize] = digit;
        }
        Ok(Digit { source: Source::Symbols(codes.clone(), digits), radix: used.len() as u64 })
    }

    /// Makes this the last digit of the numbers of the rows from `first` on.
    fn append_to<N: Number>(&self, numbers: &mut [N], first: usize) {
        fn append<N: Number>(numbers: &mut [N], radix: u64, digits: impl Iterator<Item = u64>) {
            for (number, digit) in numbers.iter_mut().zip(digits) {
                *number = *number * N::of(radix) + N::of(digit);
            }
        }
        fn offsets<T: Native>(values: &[T], floor: i64) -> impl Iterator<Item = u64> {
            values.iter().map(move |value| value.to_i64().max(floor).wrapping_sub(floor) as u64)
        }
        match &self.source {
            Source::Offset(key, floor) => with_native!(key.data(),
                values => append(numbers, self.radix, offsets(&values[first..], *floor)),
                _ => (),
            ),
            Source::Symbols(codes, digits) => {
                let digit = |&code: &u32| digits[code as usize].into();
                append(numbers, self.radix, codes[first..].iter().map(digit));
            }
            Source::Listed(digits) => {
                append(numbers, self.radix, digits[first..].iter().map(|&digit| digit.into()))
            }
            Source::Runs(starts, digits) => {
                let (end, mut start) = (first + numbers.len(), first);
                let mut run = starts.partition_point(|&start| start as usize <= first) - 1;
                while start < end {
                    let next = starts.get(run + 1).map_or(end, |&next| end.min(next as usize));
                    let digit = std::iter::repeat(digits[run].into());
                    append(&mut numbers[start - first..next - first], self.radix, digit);
                    (start, run) = (next, run + 1);
                }
            }
        }
    }
}

fn numbered(key: &Column, order: Order) -> Result<Groups> {
    match order {
        Order::Kept => Groups::sorted_by_one(key),
        Order::Any => Groups::of(std::slice::from_ref(key)),
    }
}

/// Where each run of equal values starts, if the runs are long, as those of dates and minutes are.
fn run_starts(key: &Column) -> Option<Vec<u32>> {
    const BLOCK: usize = 64;
    fn within<T: PartialEq>(values: &[T], rows: Range<usize>) -> Option<Vec<u32>> {
        let mut starts = Vec::new();
        for start in rows.clone().step_by(BLOCK) {
            let block = start.max(1)..rows.end.min(start + BLOCK);
            // A test that never stops early is vectorised.
            let before = &values[block.start - 1];
            if values[block.clone()].iter().fold(false, |differs, own| differs | (own != before)) {
                starts.extend(
                    block.filter(|&row| values[row] != values[row - 1]).map(|row| row as u32),
                );
                if starts.len() > MORSEL_ROWS / BLOCK {
                    return None;
                }
            }
        }
        Some(starts)
    }
    fn of<T: PartialEq + Sync>(values: &[T]) -> Option<Vec<u32>> {
        let morsel = |start: usize| within(values, start..values.len().min(start + MORSEL_ROWS));
        let starts = (0..values.len()).into_par_iter().step_by(MORSEL_ROWS).map(morsel);
        let starts: Vec<Vec<u32>> = starts.collect::<Option<_>>()?;
        Some([0].into_iter().chain(starts.into_iter().flatten()).collect())
    }
    match key.data() {
        Data::I32(values) => of(values),
        Data::I64(values) => of(values),
        _ => None,
    }
}
