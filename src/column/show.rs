//! The text of a scalar, as `string` gives it. A null is empty.

use std::fmt::{self, Write};
use std::net::{Ipv4Addr, Ipv6Addr};

use chrono::Datelike;

use super::calendar::{self, NANOS_PER_MILLI, NANOS_PER_SECOND};
use super::{Duration, Native, Scalar, Type, Wide, decimal};

/// Doubles show this many digits, which hides the noise of binary fractions: `0.1 + 0.2` shows as
/// `0.3`.
const SIGNIFICANT_DIGITS: usize = 15;

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Scalar::Wide(ty @ (Type::Uuid | Type::IpAddr | Type::Int128), value) => {
                binary(f, *ty, *value)
            }
            _ if self.is_null() => Ok(()),
            _ if self.ty().is_decimal() => {
                f.write_str(&decimal::show(i128::from_scalar(self), self.ty().scale()))
            }
            Scalar::Int(Type::Bool, value) => write!(f, "{}", *value != 0),
            Scalar::Int(Type::Char, code @ 32..=126) => f.write_char(*code as u8 as char),
            Scalar::Int(Type::Duration, packed) => match Duration::unpack(*packed) {
                Some(value) => value.fmt(f),
                None => Ok(()),
            },
            Scalar::Int(ty, value) if ty.is_temporal() => temporal(f, *ty, *value),
            Scalar::Int(_, value) => write!(f, "{value}"),
            Scalar::Float(Type::Float, value) => float(f, *value, &format!("{:e}", *value as f32)),
            Scalar::Float(_, value) => {
                float(f, *value, &format!("{value:.*e}", SIGNIFICANT_DIGITS - 1))
            }
            Scalar::Wide(ty, value) => binary(f, *ty, *value),
            Scalar::Symbol(code) => f.write_str(super::symbols::text(*code)),
            Scalar::String(text) => f.write_str(text),
            Scalar::Blob(bytes) => f.write_str(&String::from_utf8_lossy(bytes)),
            Scalar::Void => Ok(()),
        }
    }
}

/// Lays out the digits of `scientific`, which is `value` already rounded.
fn float(f: &mut fmt::Formatter<'_>, value: f64, scientific: &str) -> fmt::Result {
    let Some((mantissa, exponent)) = scientific.split_once('e') else {
        return write!(f, "{value}");
    };
    let exponent: i32 = exponent.parse().unwrap_or(0);
    let digits: String = mantissa.chars().filter(char::is_ascii_digit).collect();
    let digits = digits.trim_end_matches('0');
    if digits.is_empty() {
        return f.write_char('0');
    }
    let sign = if value < 0.0 { "-" } else { "" };
    let whole = (exponent + 1).max(0) as usize;
    match exponent {
        ..-7 | 15.. if digits.len() == 1 => write!(f, "{sign}{digits}E{exponent}"),
        ..-7 | 15.. => write!(f, "{sign}{}.{}E{exponent}", &digits[..1], &digits[1..]),
        ..0 => write!(f, "{sign}0.{}{digits}", "0".repeat((-exponent - 1) as usize)),
        _ if digits.len() <= whole => write!(f, "{sign}{digits:0<whole$}"),
        _ => write!(f, "{sign}{}.{}", &digits[..whole], &digits[whole..]),
    }
}

fn temporal(f: &mut fmt::Formatter<'_>, ty: Type, value: i64) -> fmt::Result {
    if ty == Type::Month {
        return write!(f, "{:04}.{:02}M", value.div_euclid(12), value.rem_euclid(12) + 1);
    }
    let Some((days, nanos)) = calendar::split(ty, value) else { return Ok(()) };
    if ty.has_date() {
        let Some(date) = calendar::date_from_days(days) else { return Ok(()) };
        write!(
            f,
            "{:04}.{:02}.{:02}{}",
            date.year(),
            date.month(),
            date.day(),
            if ty.has_time() { "T" } else { "" }
        )?;
    }
    let (seconds, fraction) = (nanos / NANOS_PER_SECOND, nanos % NANOS_PER_SECOND);
    let (hour, minute, second) = (seconds / 3600, seconds / 60 % 60, seconds % 60);
    match ty {
        Type::Date => Ok(()),
        Type::DateHour => write!(f, "{hour:02}"),
        Type::Minute => write!(f, "{hour:02}:{minute:02}m"),
        Type::Second | Type::DateTime => write!(f, "{hour:02}:{minute:02}:{second:02}"),
        Type::Time | Type::Timestamp => {
            write!(f, "{hour:02}:{minute:02}:{second:02}.{:03}", fraction / NANOS_PER_MILLI)
        }
        _ => write!(f, "{hour:02}:{minute:02}:{second:02}.{fraction:09}"),
    }
}

fn binary(f: &mut fmt::Formatter<'_>, ty: Type, value: Wide) -> fmt::Result {
    let bits = value.bits();
    let (x, y) = value.pair();
    let part = |part: f64| {
        if part.fract() == 0.0 { format!("{part:.1}") } else { Scalar::from(part).to_string() }
    };
    match ty {
        Type::Uuid => {
            let hex = format!("{bits:032x}");
            write!(
                f,
                "{}-{}-{}-{}-{}",
                &hex[..8],
                &hex[8..12],
                &hex[12..16],
                &hex[16..20],
                &hex[20..]
            )
        }
        Type::IpAddr => match u32::try_from(bits) {
            Ok(bits) => write!(f, "{}", Ipv4Addr::from_bits(bits)),
            Err(_) => write!(f, "{}", Ipv6Addr::from_bits(bits)),
        },
        Type::Complex => write!(f, "{}{}{}i", part(x), if y < 0.0 { "" } else { "+" }, part(y)),
        Type::Point => write!(f, "({}, {})", part(x), part(y)),
        _ => write!(f, "{bits:032x}"),
    }
}
