//! What temporal values count, and how they convert.
//!
//! A DATE counts days from 1970, a MONTH is `year * 12 + month - 1`, the times of day count from
//! midnight, and the other types count their unit from 1970. None has a time zone.

use std::fmt;

use chrono::{Datelike, NaiveDate};

use super::{NULL_I64, Type};
use crate::error::{Result, bail};

pub const NANOS_PER_MILLI: i64 = 1_000_000;
pub const NANOS_PER_SECOND: i64 = 1_000_000_000;
pub const NANOS_PER_DAY: i64 = 86_400 * NANOS_PER_SECOND;
const DAYS_TO_1970: i64 = 719_163;

impl Type {
    /// The length of one step of a temporal type. MONTH has none.
    pub fn tick_nanos(self) -> Option<i64> {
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
    pub fn is_time_of_day(self) -> bool {
        matches!(self, Type::Minute | Type::Second | Type::Time | Type::NanoTime)
    }

    pub fn has_date(self) -> bool {
        self.is_temporal() && !self.is_time_of_day()
    }

    pub fn has_time(self) -> bool {
        self.is_temporal() && !matches!(self, Type::Date | Type::Month)
    }
}

pub fn date_from_days(days: i64) -> Option<NaiveDate> {
    NaiveDate::from_num_days_from_ce_opt(i32::try_from(days.checked_add(DAYS_TO_1970)?).ok()?)
}

pub fn days_from_date(date: NaiveDate) -> i64 {
    i64::from(date.num_days_from_ce()) - DAYS_TO_1970
}

pub fn days_from_ymd(year: i32, month: u32, day: u32) -> Option<i64> {
    NaiveDate::from_ymd_opt(year, month, day).map(days_from_date)
}

/// A temporal value as days from 1970 and nanoseconds from midnight. `None` for null.
#[inline]
pub fn split(ty: Type, value: i64) -> Option<(i64, i64)> {
    match ty.tick_nanos() {
        _ if value == NULL_I64 => None,
        Some(tick) => Some((
            value.div_euclid(NANOS_PER_DAY / tick),
            value.rem_euclid(NANOS_PER_DAY / tick) * tick,
        )),
        None => Some((
            days_from_ymd(
                i32::try_from(value.div_euclid(12)).ok()?,
                value.rem_euclid(12) as u32 + 1,
                1,
            )?,
            0,
        )),
    }
}

/// The value of `ty` that holds an instant, or null if the type cannot reach it.
#[inline]
pub fn compose(ty: Type, days: i64, nanos: i64) -> i64 {
    let value = match ty.tick_nanos() {
        Some(tick) if ty.is_time_of_day() => Some(nanos / tick),
        Some(tick) => {
            days.checked_mul(NANOS_PER_DAY / tick).and_then(|start| start.checked_add(nanos / tick))
        }
        None => {
            date_from_days(days).map(|date| i64::from(date.year()) * 12 + i64::from(date.month0()))
        }
    };
    value.filter(|&value| ty.width() == 8 || i32::try_from(value).is_ok()).unwrap_or(NULL_I64)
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
}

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
        UNITS.iter().find(|entry| entry.1 == suffix).map(|entry| entry.0)
    }

    pub fn suffix(self) -> &'static str {
        UNITS[self as usize].1
    }

    /// `None` for units whose length depends on the calendar.
    pub fn nanos(self) -> Option<i64> {
        UNITS[self as usize].2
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
        i64::from(self.count) << 8 | self.unit as i64
    }

    pub fn unpack(packed: i64) -> Option<Duration> {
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
