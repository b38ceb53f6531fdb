//! Decimals are integers scaled by a power of ten.

use std::borrow::Cow;

use super::{Buf, Column, NULL_I64, Native, Scalar, Type, Wide, map, with_native};
use crate::error::{Error, Result, error};

/// Ten to a power of at most 38.
#[inline]
pub fn pow10(exponent: u8) -> i128 {
    static POWERS: [i128; 39] = {
        let (mut powers, mut exponent) = ([1; 39], 1);
        while exponent < powers.len() {
            powers[exponent] = 10 * powers[exponent - 1];
            exponent += 1;
        }
        powers
    };
    POWERS[usize::from(exponent)]
}

/// The processor converts eight bytes itself, and sixteen only by a call.
#[inline]
fn real(whole: i128) -> f64 {
    #[cold]
    #[inline(never)]
    fn wide(whole: i128) -> f64 {
        whole as f64
    }
    i64::try_from(whole).map_or_else(|_| wide(whole), |whole| whole as f64)
}

#[inline]
pub fn to_f64(digits: i128, scale: u8) -> f64 {
    real(digits) / real(pow10(scale))
}

/// Divides, rounding half away from zero.
pub fn divide_rounding(value: i128, divisor: i128) -> i128 {
    let rest = (value % divisor).unsigned_abs();
    let rounds_up = rest >= divisor.unsigned_abs() - rest;
    value / divisor + if rounds_up { value.signum() * divisor.signum() } else { 0 }
}

/// `digits / 10^from` as digits at scale `to`, rounded. `None` on overflow.
#[inline]
pub fn rescale(digits: i128, from: i32, to: i32) -> Option<i128> {
    match u8::try_from(from.abs_diff(to)) {
        Ok(0) => Some(digits),
        Ok(shift @ 0..=38) if to >= from => digits.checked_mul(pow10(shift)),
        Ok(shift @ 0..=38) => Some(divide_rounding(digits, pow10(shift))),
        _ => (to < from || digits == 0).then_some(0),
    }
}

/// A scalar of the decimal type `ty`. `None`, or digits that the type cannot store, is an overflow.
pub fn scalar(ty: Type, digits: Option<i128>) -> Result<Scalar> {
    Ok(match (ty, digits.filter(|&digits| fits(ty, digits))) {
        (Type::Decimal32(_) | Type::Decimal64(_), Some(digits)) => Scalar::Int(ty, digits as i64),
        (Type::Decimal128(_), Some(digits)) => Scalar::Wide(ty, Wide::new(digits)),
        _ => return Err(overflow(ty)),
    })
}

#[cold]
fn overflow(ty: Type) -> Error {
    error!("decimal overflow: the value does not fit {ty}")
}

/// The digits of a null, among those of decimals of any width.
pub const NULL: i128 = i128::MIN;

/// The digits of a column of decimals or integers.
pub fn digits(column: &Column) -> Cow<'_, [i128]> {
    fn widened<T: Native>(values: &Buf<T>) -> Vec<i128> {
        map(values, |value| if value.is_null() { NULL } else { value.to_i64().into() })
    }
    match column.values() {
        Some(digits) => Cow::Borrowed(digits),
        None => Cow::Owned(with_native!(column.data(), values => widened(values), _ => Vec::new())),
    }
}

/// Whether a decimal type can store the digits.
#[inline]
pub fn fits(ty: Type, digits: i128) -> bool {
    let greatest = match ty {
        Type::Decimal32(_) => i32::MAX as u128,
        Type::Decimal64(_) => i64::MAX as u128,
        _ => i128::MAX as u128,
    };
    digits.unsigned_abs() <= greatest
}

/// As [`scalar`], for a column. Its nulls are [`NULL`].
#[inline]
pub fn column(ty: Type, digits: impl ExactSizeIterator<Item = Option<i128>>) -> Result<Column> {
    let mut all = Vec::with_capacity(digits.len());
    for own in digits {
        all.push(own.filter(|&own| own == NULL || fits(ty, own)).ok_or_else(|| overflow(ty))?);
    }
    if let Type::Decimal128(_) = ty {
        return Ok(Column::new(ty, all));
    }
    Ok(Column::from_i64s(ty, map(&all, |own| if own == NULL { NULL_I64 } else { own as i64 })))
}

/// Reads a number such as `-1.25` or `3e-2` at a scale. The outer `None` is bad text, the inner one
/// an overflow.
pub fn parse(text: &str, scale: u8) -> Option<Option<i128>> {
    let (mantissa, exponent) = match text.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, i32::from(exponent.parse::<i16>().ok()?)),
        None => (text, 0),
    };
    let sign = if mantissa.starts_with('-') { -1 } else { 1 };
    let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let all_digits = || whole.bytes().chain(fraction.bytes());
    if whole.len() + fraction.len() == 0 || !all_digits().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let Ok(kept) = usize::try_from(whole.len() as i64 + i64::from(exponent) + i64::from(scale))
    else {
        return Some(Some(0));
    };
    let mut digits = all_digits().map(|byte| i128::from(byte - b'0')).chain(std::iter::repeat(0));
    let value = digits
        .by_ref()
        .take(kept)
        .try_fold(0_i128, |value, digit| value.checked_mul(10)?.checked_add(digit));
    let round_up = i128::from(digits.next().is_some_and(|digit| digit >= 5));
    Some(value.and_then(|value| value.checked_add(round_up)).map(|value| sign * value))
}

/// A double that is nearly halfway goes through its shortest text, so that 1.005 rounds as it was
/// written.
#[inline]
pub fn from_f64(value: f64, scale: u8) -> Option<i128> {
    let scaled = value * real(pow10(scale));
    let nearest = (scaled + 0.5_f64.copysign(scaled)) as i64;
    if scaled.abs() < 1e12 && (scaled - nearest as f64).abs() < 0.499 {
        return Some(nearest.into());
    }
    parse(&format!("{value:e}"), scale).flatten()
}

pub fn show(digits: i128, scale: u8) -> String {
    let sign = if digits < 0 { "-" } else { "" };
    let (size, unit) = (digits.unsigned_abs(), pow10(scale).unsigned_abs());
    match usize::from(scale) {
        0 => format!("{digits}"),
        places => format!("{sign}{}.{:0places$}", size / unit, size % unit),
    }
}
