//! Reading values from text, for casts and for files.

use std::net::IpAddr;

use super::calendar::{self, Date, NANOS_PER_SECOND};
use super::{Duration, Scalar, Type, Unit, Wide, decimal};
use crate::error::{Result, bail};

/// Reads a date, a time of day or both, and gives the type that its spelling has and the value in
/// that type.
///
/// A date is year first, with `.`, `-` or `/`. A final `Z` is accepted and changes nothing.
pub fn temporal(text: &[u8]) -> Option<(Type, i64)> {
    let mut cursor = Cursor(text);
    let (first, width) = cursor.digits()?;
    if width <= 2 && cursor.0.first() == Some(&b':') {
        let (ty, nanos) = cursor.time_after_hour(first)?;
        return cursor.0.is_empty().then(|| (ty, calendar::compose(ty, 0, nanos)));
    }
    let separator = *cursor.0.first().filter(|byte| width == 4 && b".-/".contains(byte))?;
    cursor.eat(separator);
    let month = cursor.short_number().filter(|month| (1..=12).contains(month))?;
    if !cursor.eat(separator) {
        return matches!(cursor.0, b"" | b"M").then_some((Type::Month, first * 12 + month - 1));
    }
    let days = Date::new(first as i32, month as u32, cursor.short_number()? as u32)?.days();
    if !cursor.eat(b'T') && !cursor.eat(b' ') {
        return cursor.0.is_empty().then_some((Type::Date, days));
    }
    let hour = cursor.short_number()?;
    let (ty, nanos) = match cursor.0 {
        b"" if hour < 24 => (Type::DateHour, hour * 3600 * NANOS_PER_SECOND),
        _ => match cursor.time_after_hour(hour)? {
            (Type::Time, nanos) => (Type::Timestamp, nanos),
            (Type::NanoTime, nanos) => (Type::NanoTimestamp, nanos),
            // DATETIME ends in 2038.
            (_, nanos) if days.abs() >= 24_855 => (Type::Timestamp, nanos),
            (_, nanos) => (Type::DateTime, nanos),
        },
    };
    matches!(cursor.0, b"" | b"Z").then(|| (ty, calendar::compose(ty, days, nanos)))
}

struct Cursor<'a>(&'a [u8]);

impl Cursor<'_> {
    #[inline]
    fn eat(&mut self, byte: u8) -> bool {
        self.0.strip_prefix(&[byte]).map(|rest| self.0 = rest).is_some()
    }

    /// One to nine digits, and how many they were.
    #[inline]
    fn digits(&mut self) -> Option<(i64, u32)> {
        let (mut value, mut width) = (0, 0);
        while let [digit @ b'0'..=b'9', rest @ ..] = self.0
            && width < 9
        {
            value = value * 10 + i64::from(digit - b'0');
            width += 1;
            self.0 = rest;
        }
        (width > 0).then_some((value, width))
    }

    #[inline]
    fn short_number(&mut self) -> Option<i64> {
        self.digits().filter(|&(_, width)| width <= 2).map(|(value, _)| value)
    }

    #[inline]
    fn time_after_hour(&mut self, hour: i64) -> Option<(Type, i64)> {
        let minute = self
            .eat(b':')
            .then(|| self.short_number())?
            .filter(|&minute| minute < 60 && hour < 24)?;
        let nanos = (hour * 60 + minute) * 60 * NANOS_PER_SECOND;
        if !self.eat(b':') {
            self.eat(b'm');
            return Some((Type::Minute, nanos));
        }
        let nanos = nanos + self.short_number().filter(|&second| second < 60)? * NANOS_PER_SECOND;
        if !self.eat(b'.') {
            return Some((Type::Second, nanos));
        }
        let (fraction, width) = self.digits()?;
        Some((
            if width <= 3 { Type::Time } else { Type::NanoTime },
            nanos + fraction * 10_i64.pow(9 - width),
        ))
    }
}

/// Reads text as a value of a given temporal type.
#[inline]
pub fn temporal_as(ty: Type, text: &[u8]) -> Option<i64> {
    match temporal(text)? {
        (found, value) if found == ty => Some(value),
        (found, value) => {
            calendar::converts(found, ty).then(|| calendar::convert(found, ty, value))
        }
    }
}

pub fn duration(text: &str) -> Option<Duration> {
    let (count, suffix) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic())?);
    Some(Duration { count: count.parse().ok()?, unit: Unit::from_suffix(suffix)? })
}

/// Reads text as a cast does: a number ends at the first character that cannot belong to it, and
/// text that holds no number or time is null.
pub fn scalar(ty: Type, text: &str) -> Result<Scalar> {
    let text = text.trim();
    let parsed = match ty {
        _ if text.is_empty() => None,
        Type::Bool if text.eq_ignore_ascii_case("true") => Some(true.into()),
        Type::Bool if text.eq_ignore_ascii_case("false") => Some(false.into()),
        Type::Bool => leading_float(text).map(|value| (value != 0.0).into()),
        Type::Char => match (text.parse::<i8>(), text.as_bytes()) {
            (Ok(code), _) => Some(Scalar::wrapping(ty, code.into())),
            (_, [byte]) => Some(Scalar::Int(ty, (*byte).into())),
            _ => bail!("cannot convert \"{text}\" to CHAR"),
        },
        Type::Short | Type::Int | Type::Long => {
            let sign = usize::from(text.starts_with(['-', '+']));
            let end = sign + text[sign..].bytes().take_while(u8::is_ascii_digit).count();
            text[..end].parse().ok().map(|value| Scalar::wrapping(ty, value))
        }
        Type::Float | Type::Double => {
            leading_float(text).map(|value| Scalar::from(value).cast(ty)).transpose()?
        }
        Type::Duration => match duration(text) {
            Some(duration) => Some(duration.into()),
            None => bail!(
                "\"{text}\" is not a duration: its unit must be one of y M w d B H m s ms us ns, \
                 or the four capitals of a trading calendar"
            ),
        },
        Type::Uuid | Type::Int128 | Type::IpAddr => match wide_bits(ty, text) {
            Some(bits) => Some(Scalar::Wide(ty, Wide::from_bits(bits))),
            None => bail!("cannot convert \"{text}\" to {ty}"),
        },
        Type::Complex | Type::Point => {
            pair(text).map(|(x, y)| Scalar::Wide(ty, Wide::from_pair(x, y)))
        }
        _ if ty.is_decimal() => decimal::parse(text, ty.scale())
            .map(|digits| decimal::scalar(ty, digits))
            .transpose()?,
        _ if ty.is_temporal() => {
            temporal_as(ty, text.as_bytes()).map(|value| Scalar::Int(ty, value))
        }
        _ => bail!("cannot convert STRING to {ty}"),
    };
    Ok(parsed.unwrap_or_else(|| Scalar::null(ty)))
}

fn leading_float(text: &str) -> Option<f64> {
    let end = text
        .bytes()
        .take(400)
        .take_while(|byte| byte.is_ascii_digit() || b"+-.eE".contains(byte))
        .count();
    (1..=end).rev().find_map(|end| text[..end].parse().ok())
}

/// `(1.5, 2)` or `1.5+2i`.
fn pair(text: &str) -> Option<(f64, f64)> {
    let (x, y) = match text.strip_suffix('i') {
        Some(sum) => sum.split_at(sum.rfind(['+', '-'])?),
        None => text.strip_prefix('(')?.strip_suffix(')')?.split_once(',')?,
    };
    Some((x.trim().parse().ok()?, y.trim().parse().ok()?))
}

fn wide_bits(ty: Type, text: &str) -> Option<u128> {
    let hex = match ty {
        Type::IpAddr => {
            return Some(match text.parse().ok()? {
                IpAddr::V4(address) => address.to_bits().into(),
                IpAddr::V6(address) => address.to_bits(),
            });
        }
        Type::Uuid if text.split('-').map(str::len).eq([8, 4, 4, 4, 12]) => text.replace('-', ""),
        Type::Int128 if text.len() == 32 => text.to_owned(),
        _ => return None,
    };
    u128::from_str_radix(&hex, 16).ok()
}
