//! Reading a cell where it lies, if it is spelled in the plainest way. Nearly all are, so this sets
//! the speed of a load.
//!
//! Each function gives the value at the start of the text and its length in bytes. `None` leaves
//! the cell to `cells`.

use crate::column::{Type, calendar, parse};

/// Goes on from `value` with the digits from byte `at`, and gives the byte after them. The caller
/// limits their number.
#[inline(always)]
fn digits(text: &[u8], mut at: usize, mut value: u64) -> (u64, usize) {
    while let Some(digit @ 0..10) = text.get(at).map(|byte| byte.wrapping_sub(b'0')) {
        value = value.wrapping_mul(10).wrapping_add(digit.into());
        at += 1;
    }
    (value, at)
}

/// Whether the text starts with a zero and another digit, as a code may.
#[inline(always)]
pub fn is_padded(text: &[u8]) -> bool {
    // One comparison, since a branch on the zero alone would often be mispredicted.
    text.first_chunk()
        .is_some_and(|&pair| u16::from_be_bytes(pair).wrapping_sub(u16::from_be_bytes(*b"00")) < 10)
}

#[inline(always)]
pub fn integer(text: &[u8]) -> Option<(i64, usize)> {
    let sign = usize::from(text.first() == Some(&b'-'));
    let (value, end) = digits(text, sign, 0);
    (1..=18)
        .contains(&(end - sign))
        .then(|| (if sign == 1 { -(value as i64) } else { value as i64 }, end))
}

/// Fifteen digits and a power of ten are both exact as doubles, so their quotient is the nearest
/// double.
#[inline(always)]
pub fn double(text: &[u8]) -> Option<(f64, usize)> {
    const POWERS: [f64; 16] =
        [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];
    let sign = usize::from(text.first() == Some(&b'-'));
    let (whole, point) = digits(text, sign, 0);
    let (value, end) = if text.get(point) == Some(&b'.') {
        digits(text, point + 1, whole)
    } else {
        (whole, point)
    };
    let places = (end - point).saturating_sub(1);
    let value = (1..=15)
        .contains(&(point - sign + places))
        .then(|| value as i64 as f64 / POWERS[places])?;
    Some((if sign == 1 { -value } else { value }, end))
}

/// A parser of times by how they differ from the last one that was read in full. Most differ only
/// from the seconds on.
pub struct Times {
    ty: Type,
    /// That time's text, and how much of it comes before the seconds, if it has any.
    last: Vec<u8>,
    shared: usize,
    /// The value at zero seconds, and the value of a one in the last digit.
    base: i64,
    unit: i64,
}

impl Times {
    pub fn new(ty: Type) -> Times {
        Times { ty, last: Vec::new(), shared: 0, base: 0, unit: 0 }
    }

    #[inline(always)]
    pub fn read(&mut self, text: &[u8], field_len: impl FnOnce() -> usize) -> Option<(i64, usize)> {
        match text
            .get(..self.last.len())
            .filter(|cell| !cell.is_empty())
            .and_then(|cell| self.like_last(cell))
        {
            Some(value) => Some((value, self.last.len())),
            None => self.in_full(&text[..field_len()]),
        }
    }

    #[inline(always)]
    fn like_last(&self, cell: &[u8]) -> Option<i64> {
        let (start, rest) = cell.split_at(self.shared);
        let is_same = match (start.first_chunk::<16>(), self.last.first_chunk::<16>()) {
            (Some(a), Some(b)) if start.len() <= 17 => {
                a == b && start.last() == self.last.get(self.shared - 1)
            }
            _ => *start == self.last[..self.shared],
        };
        Some(self.base + seconds(rest).filter(|_| is_same)? * self.unit)
    }

    #[inline(never)]
    fn in_full(&mut self, cell: &[u8]) -> Option<(i64, usize)> {
        let (_, value) =
            parse::temporal(cell).filter(|&(ty, value)| ty == self.ty && value != i64::MIN)?;
        let after_minutes =
            cell.iter().enumerate().filter(|(_, byte)| **byte == b':').nth(1).map(|(at, _)| at + 1);
        self.shared = after_minutes.unwrap_or(cell.len());
        let places = (cell.len() - self.shared).saturating_sub(3) as u32;
        self.unit = calendar::NANOS_PER_SECOND
            / 10_i64.pow(places.min(9))
            / self.ty.tick_nanos().unwrap_or(1);
        self.last.clear();
        // A minute at the very end of the type's range is left alone, since only some of its
        // seconds fit.
        if let Some(seconds) =
            seconds(&cell[self.shared..]).filter(|_| value.unsigned_abs() < 9_223 * 10_u64.pow(15))
        {
            self.last.extend(cell);
            self.base = value - seconds * self.unit;
        }
        Some((value, cell.len()))
    }
}

/// `ss` or `ss.fff` as a number without its point. No text is zero.
#[inline(always)]
fn seconds(text: &[u8]) -> Option<i64> {
    let [tens @ b'0'..=b'5', ones @ b'0'..=b'9', fraction @ ..] = text else {
        return text.is_empty().then_some(0);
    };
    let whole = u64::from((tens - b'0') * 10 + (ones - b'0'));
    let (value, end) =
        if fraction.first() == Some(&b'.') { digits(fraction, 1, whole) } else { (whole, 0) };
    (end == fraction.len()).then_some(value as i64)
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;

    #[test]
    fn numbers_equal_those_of_the_standard_library() {
        let (mut rng, mut read) = (Xoshiro256PlusPlus::seed_from_u64(1), 0);
        for _ in 0..50_000 {
            let len = rng.random_range(0..22);
            let text: String = (0..len)
                .map(|_| b"01234567890123456789.-"[rng.random_range(0..22)] as char)
                .collect();
            if let Some((value, end)) = double(text.as_bytes()) {
                assert_eq!(Ok(value.to_bits()), text[..end].parse().map(f64::to_bits), "{text}");
                read += 1;
            }
            if let Some((value, end)) = integer(text.as_bytes()) {
                assert_eq!(Ok(value), text[..end].parse(), "{text}");
            }
        }
        assert!(read > 25_000);
    }

    #[test]
    fn a_time_read_from_the_last_equals_one_read_in_full() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(2);
        let samples = "2024-03-01T09:30:15.250|1969.12.31 23:59:58|2024/3/1 \
            9:30:15.1234567|2024.03.01|09:30:15.25|09:30:15|09:30m|2024.03.01T09:30:15Z";
        for sample in samples.split('|') {
            let (ty, _) = parse::temporal(sample.as_bytes()).unwrap();
            let mut times = Times::new(ty);
            for _ in 0..2000 {
                let mut cell = sample.as_bytes().to_vec();
                let at = rng.random_range(0..cell.len());
                cell[at] = b"0123456789:.x"[rng.random_range(0..13)];
                let expected = parse::temporal(&cell)
                    .filter(|&(found, value)| found == ty && value != i64::MIN);
                let read = times.read(&cell, || cell.len()).filter(|read| read.1 == cell.len());
                assert!(
                    read.is_none() || read.map(|read| read.0) == expected.map(|found| found.1),
                    "{cell:?}"
                );
                assert!(times.read(sample.as_bytes(), || sample.len()).is_some());
            }
        }
    }
}
