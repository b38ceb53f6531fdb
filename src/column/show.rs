//! The text of a scalar, as `string` gives it. A null is empty.

use std::fmt::{self, Write};
use std::net::{Ipv4Addr, Ipv6Addr};

use super::calendar::{self, Date, NANOS_PER_MILLI, NANOS_PER_SECOND};
use super::{Duration, NULL_I64, Native, Scalar, Type, Wide, decimal};

/// Doubles show this many digits, which hides the noise of binary fractions: `0.1 + 0.2` shows as
/// `0.3`.
const SIGNIFICANT_DIGITS: usize = 15;

impl Scalar {
    /// As it prints, except that a CHAR such as `'\n'` is that character and not its number.
    pub fn to_text(&self) -> String {
        match *self {
            Scalar::Int(Type::Char, code @ 1..) => char::from(code as u8).into(),
            _ => self.to_string(),
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_to(f)
    }
}

impl Scalar {
    /// As `Display`, with no formatter in between.
    pub fn write_to(&self, f: &mut impl Write) -> fmt::Result {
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
                Some(value) => write!(f, "{value}"),
                None => Ok(()),
            },
            Scalar::Int(ty, value) if ty.is_temporal() => temporal(f, *ty, *value),
            Scalar::Int(_, value) => f.write_str(itoa::Buffer::new().format(*value)),
            Scalar::Float(Type::Float, value) => float(f, *value, &format!("{:e}", *value as f32)),
            Scalar::Float(_, value) => match shortest(*value, &mut zmij::Buffer::new()) {
                Some(text) if text.len() <= SIGNIFICANT_DIGITS => f.write_str(text),
                _ => float(f, *value, &format!("{value:.*e}", SIGNIFICANT_DIGITS - 1)),
            },
            Scalar::Wide(ty, value) => binary(f, *ty, *value),
            Scalar::Symbol(code) => f.write_str(super::symbols::text(*code)),
            Scalar::String(text) => f.write_str(text),
            Scalar::Blob(bytes) => f.write_str(&String::from_utf8_lossy(bytes)),
            Scalar::Void => Ok(()),
        }
    }
}

/// The fewest digits that read back as a double, if it is of a size that is written with no
/// exponent.
#[inline]
pub fn shortest(value: f64, buffer: &mut zmij::Buffer) -> Option<&str> {
    let text = (1e-5..1e15).contains(&value.abs()).then(|| buffer.format_finite(value))?;
    Some(text.strip_suffix(".0").unwrap_or(text))
}

/// A number with zeros before it up to a width of at most nine.
#[inline(always)]
pub fn padded(f: &mut impl Write, number: i64, width: usize) -> fmt::Result {
    let (mut digits, mut rest) = ([0; 9], number as u32);
    for digit in digits[..width].iter_mut().rev() {
        (*digit, rest) = (b'0' | (rest % 10) as u8, rest / 10);
    }
    if rest > 0 || u32::try_from(number).is_err() {
        return write!(f, "{number:0width$}");
    }
    digits[..width].iter().try_for_each(|&digit| f.write_char(digit.into()))
}

/// Lays out the digits of `scientific`, which is `value` already rounded.
fn float(f: &mut impl Write, value: f64, scientific: &str) -> fmt::Result {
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

pub fn temporal(f: &mut impl Write, ty: Type, value: i64) -> fmt::Result {
    #[inline(always)]
    fn field(f: &mut impl Write, before: char, number: i64, width: usize) -> fmt::Result {
        f.write_char(before).and_then(|()| padded(f, number, width))
    }
    let Some((days, nanos)) = calendar::split(ty, value).filter(|_| ty != Type::Month) else {
        return match value {
            NULL_I64 => Ok(()),
            _ => write!(f, "{:04}.{:02}M", value.div_euclid(12), value.rem_euclid(12) + 1),
        };
    };
    if ty.has_date() {
        let Some(date) = Date::from_days(days) else { return Ok(()) };
        padded(f, date.year.into(), 4)?;
        field(f, '.', date.month.into(), 2)?;
        field(f, '.', date.day.into(), 2)?;
        if ty == Type::Date {
            return Ok(());
        }
        f.write_char('T')?;
    }
    let (seconds, fraction) = (nanos / NANOS_PER_SECOND, nanos % NANOS_PER_SECOND);
    padded(f, seconds / 3600, 2)?;
    if ty == Type::DateHour {
        return Ok(());
    }
    field(f, ':', seconds / 60 % 60, 2)?;
    if ty == Type::Minute {
        return f.write_char('m');
    }
    field(f, ':', seconds % 60, 2)?;
    match ty {
        Type::Second | Type::DateTime => Ok(()),
        Type::Time | Type::Timestamp => field(f, '.', fraction / NANOS_PER_MILLI, 3),
        _ => field(f, '.', fraction, 9),
    }
}

fn binary(f: &mut impl Write, ty: Type, value: Wide) -> fmt::Result {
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
