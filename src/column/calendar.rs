//! What temporal values count, and how they convert.
//!
//! A DATE counts days from 1970, a MONTH is `year * 12 + month - 1`, the times of day count from
//! midnight, and the other types count their unit from 1970. None has a time zone.

use std::fmt;

pub use super::date::Date;
use super::{NULL_I64, Type};
use crate::error::{Result, bail};

pub const NANOS_PER_MILLI: i64 = 1_000_000;
pub const NANOS_PER_SECOND: i64 = 1_000_000_000;
pub const NANOS_PER_DAY: i64 = 86_400 * NANOS_PER_SECOND;

impl Type {
    /// The length of one step of a temporal type. MONTH has none.
    #[inline]
    pub const fn tick_nanos(self) -> Option<i64> {
        Some(match self {
            Type::Date => NANOS_PER_DAY,
            Type::DateHour => 3600 * NANOS_PER_SECOND,
            Type::Minute => 60 * NANOS_PER_SECOND,
            Type::Second | Type::DateTime => NANOS_PER_SECOND,
            Type::Time | Type::Timestamp => NANOS_PER_MILLI,
            Type::NanoTime | Type::NanoTimestamp => 1,
            _ => return None,
        })
    }

    /// MINUTE, SECOND, TIME or NANOTIME.
    #[inline]
    pub fn is_time_of_day(self) -> bool {
        matches!(self, Type::Minute | Type::Second | Type::Time | Type::NanoTime)
    }

    pub fn has_date(self) -> bool {
        self.is_temporal() && !self.is_time_of_day()
    }

    /// Whether its values fall on one day each, as a MONTH does not.
    pub fn has_day(self) -> bool {
        self.has_date() && self != Type::Month
    }

    pub fn has_time(self) -> bool {
        self.is_temporal() && !matches!(self, Type::Date | Type::Month)
    }
}

/// Evaluates `$body` with `$tick` as a constant, the length of a step of the type, so that dividing
/// by it takes no division. MONTH has none, and evaluates `$month`.
macro_rules! with_tick {
    ($ty:expr, $tick:ident => $body:expr, $month:expr) => {
        with_tick!(@ $ty, $tick, $body, $month; Date DateHour Minute Second|DateTime Time|Timestamp
            NanoTime|NanoTimestamp)
    };
    (@ $ty:expr, $tick:ident, $body:expr, $month:expr; $($first:ident $(| $same:ident)?)*) => {
        match $ty {
            $(Type::$first $(| Type::$same)? => {
                const $tick: i64 = Type::$first.tick_nanos().unwrap();
                $body
            })*
            _ => $month,
        }
    };
}

/// A temporal value as days from 1970 and nanoseconds from midnight. `None` for null.
#[inline(always)]
pub fn split(ty: Type, value: i64) -> Option<(i64, i64)> {
    if value == NULL_I64 {
        return None;
    }
    with_tick!(ty,
        TICK => {
            const STEPS: i64 = NANOS_PER_DAY / TICK;
            Some((value.div_euclid(STEPS), value.rem_euclid(STEPS) * TICK))
        },
        Some((Date::first_of_month(value)?.days(), 0))
    )
}

/// The value of `ty` that holds an instant, or null if the type cannot reach it.
#[inline(always)]
pub fn compose(ty: Type, days: i64, nanos: i64) -> i64 {
    let value = with_tick!(ty,
        TICK => if ty.is_time_of_day() {
            Some(nanos / TICK)
        } else {
            days.checked_mul(NANOS_PER_DAY / TICK).and_then(|start| start.checked_add(nanos / TICK))
        },
        Date::from_days(days).map(Date::month_number)
    );
    value.filter(|&value| i32::try_from(value).is_ok() || ty.width() == 8).unwrap_or(NULL_I64)
}

/// Whether `from` holds the part, date or time of day, that `to` needs.
pub fn converts(from: Type, to: Type) -> bool {
    if to.has_date() { from.has_date() } else { from.has_time() }
}

#[inline]
pub fn convert(from: Type, to: Type, value: i64) -> i64 {
    split(from, value).map_or(NULL_I64, |(days, nanos)| compose(to, days, nanos))
}

/// What a duration counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Unit {
    Nanosecond,
    Microsecond,
    Millisecond,
    Second,
    Minute,
    Hour,
    Day,
    Week,
    Month,
    Year,
    BusinessDay,
    TradingDay(Market),
}

/// The name of a trading calendar as a duration holds it: four capital letters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Market([u8; 4]);

impl Market {
    pub fn new(name: &str) -> Option<Market> {
        Market::of(name.as_bytes().try_into().ok()?)
    }

    fn of(letters: [u8; 4]) -> Option<Market> {
        letters.iter().all(u8::is_ascii_uppercase).then_some(Market(letters))
    }

    pub fn name(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default()
    }
}

/// The low byte of a packed duration in trading days, whose name lies above the count.
const TRADING_DAY: u8 = UNITS.len() as u8;
const MARKET_SHIFT: u32 = 40;
const LETTER_BITS: u32 = 5;

/// In the order of the units' numbers on the wire.
const UNITS: [(Unit, &str, Option<i64>); 11] = [
    (Unit::Nanosecond, "ns", Some(1)),
    (Unit::Microsecond, "us", Some(1000)),
    (Unit::Millisecond, "ms", Some(NANOS_PER_MILLI)),
    (Unit::Second, "s", Some(NANOS_PER_SECOND)),
    (Unit::Minute, "m", Some(60 * NANOS_PER_SECOND)),
    (Unit::Hour, "H", Some(3600 * NANOS_PER_SECOND)),
    (Unit::Day, "d", Some(NANOS_PER_DAY)),
    (Unit::Week, "w", Some(7 * NANOS_PER_DAY)),
    (Unit::Month, "M", None),
    (Unit::Year, "y", None),
    (Unit::BusinessDay, "B", None),
];

impl Unit {
    pub fn from_suffix(suffix: &str) -> Option<Unit> {
        let plain = UNITS.iter().find(|entry| entry.1 == suffix).map(|entry| entry.0);
        plain.or_else(|| Market::new(suffix).map(Unit::TradingDay))
    }

    pub fn suffix(&self) -> &str {
        match self {
            Unit::TradingDay(market) => market.name(),
            _ => UNITS[self.code() as usize].1,
        }
    }

    /// Its number on the wire. A calendar's is its four letters.
    #[inline]
    pub fn code(self) -> i32 {
        match self {
            Unit::TradingDay(market) => i32::from_be_bytes(market.0),
            _ => UNITS.iter().take_while(|entry| entry.0 != self).count() as i32,
        }
    }

    pub fn from_code(code: i32) -> Option<Unit> {
        let plain = UNITS.get(code as usize).map(|entry| entry.0);
        plain.or_else(|| Market::of(code.to_be_bytes()).map(Unit::TradingDay))
    }

    /// `None` for units whose length depends on the calendar.
    pub fn nanos(self) -> Option<i64> {
        UNITS.get(self.code() as usize)?.2
    }
}

/// A value of type DURATION, such as `3s` or `2M`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Duration {
    pub count: i32,
    pub unit: Unit,
}

impl Duration {
    /// The form that scalars and columns store.
    pub fn pack(self) -> i64 {
        let Unit::TradingDay(Market(letters)) = self.unit else {
            return i64::from(self.count) << 8 | i64::from(self.unit.code());
        };
        let name = letters.iter().fold(0, |name, own| name << LETTER_BITS | i64::from(own - b'A'));
        name << MARKET_SHIFT | i64::from(self.count as u32) << 8 | i64::from(TRADING_DAY)
    }

    pub fn is_in_trading_days(self) -> bool {
        matches!(self.unit, Unit::TradingDay(_))
    }

    pub fn unpack(packed: i64) -> Option<Duration> {
        if packed as u8 == TRADING_DAY {
            let letter = |at: u32| (packed >> (MARKET_SHIFT + at * LETTER_BITS)) as u8 % 32 + b'A';
            let unit = Unit::TradingDay(Market::of([3, 2, 1, 0].map(letter))?);
            return Some(Duration { count: (packed >> 8) as i32, unit });
        }
        Some(Duration {
            count: i32::try_from(packed >> 8).ok()?,
            unit: UNITS.get(packed as u8 as usize)?.0,
        })
    }

    /// The length in steps of a temporal type. Fails unless that is a whole number that the
    /// calendar cannot change.
    pub fn ticks(self, ty: Type) -> Result<i64> {
        let count = i128::from(self.count);
        let ticks =
            match (self.unit, self.unit.nanos().map(i128::from), ty.tick_nanos().map(i128::from)) {
                (Unit::Month, ..) if ty == Type::Month => Some(count),
                (Unit::Year, ..) if ty == Type::Month => Some(count * 12),
                (_, Some(unit), Some(tick)) if count * unit % tick == 0 => {
                    Some(count * unit / tick)
                }
                _ => None,
            };
        match ticks.and_then(|ticks| i64::try_from(ticks).ok()) {
            Some(ticks) => Ok(ticks),
            None => bail!("the duration {self} cannot be measured in steps of {ty}"),
        }
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.count, self.unit.suffix())
    }
}
