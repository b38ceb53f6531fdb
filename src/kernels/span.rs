//! A length of time, as a distance between the stored values of one type.

use super::trading_days::Calendar;
use crate::column::calendar::{self, Date};
use crate::column::{Column, Duration, NULL_I64, Type, Unit};
use crate::error::Result;

/// A duration as it applies to one temporal type.
#[derive(Clone, Copy)]
pub enum Span {
    Ticks(i64),
    Months(Type, i64),
    BusinessDays(Type, i64),
    TradingDays(Type, i32, &'static Calendar),
}

impl Span {
    pub fn new(duration: Duration, ty: Type) -> Result<Span> {
        let count = i64::from(duration.count);
        Ok(match duration.unit {
            Unit::Month if ty.has_date() => Span::Months(ty, count),
            Unit::Year if ty.has_date() => Span::Months(ty, count * 12),
            Unit::BusinessDay if ty.has_day() => Span::BusinessDays(ty, count),
            _ => Span::Ticks(duration.ticks(ty)?),
        })
    }

    /// Roughly its length in steps of the type, for telling its sign or the longer of two.
    pub fn reach(self) -> i64 {
        match self {
            Span::TradingDays(ty, days, _) => Span::BusinessDays(ty, days.into()).after(0),
            _ => self.after(0),
        }
    }

    #[inline]
    pub fn before(self, time: i64) -> i64 {
        self.moved(time, -1)
    }

    #[inline]
    pub fn after(self, time: i64) -> i64 {
        self.moved(time, 1)
    }

    #[inline]
    fn moved(self, time: i64, sign: i64) -> i64 {
        match self {
            Span::Ticks(ticks) => time.saturating_add(ticks.saturating_mul(sign)),
            Span::Months(ty, months) => with_date(ty, time, months * sign, add_months),
            Span::BusinessDays(ty, days) => with_date(ty, time, days * sign, add_business_days),
            Span::TradingDays(ty, days, calendar) => {
                with_date(ty, time, i64::from(days) * sign, |day, by| Some(calendar.add(day, by)))
            }
        }
    }
}

fn with_date(ty: Type, time: i64, count: i64, add: impl Fn(i64, i64) -> Option<i64>) -> i64 {
    calendar::split(ty, time)
        .and_then(|(days, nanos)| Some(calendar::compose(ty, add(days, count)?, nanos)))
        .unwrap_or(NULL_I64)
}

fn add_months(days: i64, months: i64) -> Option<i64> {
    Some(Date::from_days(days)?.plus_months(months)?.days())
}

/// Day 0 of a DATE is a Thursday.
const DAYS_AFTER_MONDAY: i64 = 3;

/// The number of the last weekday on or before a date.
pub fn business_day_number(days: i64) -> i64 {
    let days = days + DAYS_AFTER_MONDAY;
    days.div_euclid(7) * 5 + days.rem_euclid(7).min(4)
}

/// The weekday with a number.
pub fn business_day(number: i64) -> i64 {
    number.div_euclid(5) * 7 + number.rem_euclid(5) - DAYS_AFTER_MONDAY
}

fn add_business_days(days: i64, count: i64) -> Option<i64> {
    let on_weekend = (days + DAYS_AFTER_MONDAY).rem_euclid(7) > 4;
    let number =
        business_day_number(days).checked_add(count + i64::from(on_weekend && count < 0))?;
    Some(business_day(number))
}

/// A column of the edges of bars or windows, which may lie beyond the values that they enclose. A
/// time of day goes round the clock, as in arithmetic, and any other edge that its type cannot hold
/// is null.
pub fn edges(ty: Type, mut values: Vec<i64>) -> Column {
    if let Some(tick) = ty.tick_nanos().filter(|_| ty.is_time_of_day()) {
        let day = calendar::NANOS_PER_DAY / tick;
        for value in
            values.iter_mut().filter(|value| **value != NULL_I64 && !(0..day).contains(*value))
        {
            *value = value.rem_euclid(day);
        }
    } else if (ty.is_integral() || ty.is_temporal()) && ty.width() < 8 {
        let largest = (1 << (8 * ty.width() - 1)) - 1;
        for value in values.iter_mut().filter(|value| !(-largest..=largest).contains(*value)) {
            *value = NULL_I64;
        }
    }
    Column::from_i64s(ty, values)
}
