//! Recurring days, such as month ends or second Fridays, as numbered sequences.
//!
//! Every function that snaps a date to a period, and every resampling rule, is a search in one of
//! these sequences. Days count from 1970.01.01, months from January of the year 0, and weekdays
//! from Monday.

use crate::column::{Type, calendar};
use crate::kernels::span::{business_day, business_day_number};
use crate::kernels::trading_days::Calendar;

/// The Gregorian calendar repeats every 400 years, which lets these functions take any day.
const CYCLE_DAYS: i64 = 146_097;
const CYCLE_MONTHS: i64 = 4800;

/// A sequence of recurring days.
#[derive(Clone, Copy)]
pub enum Anchors {
    BusinessDays,
    TradingDays(&'static Calendar),
    Weekly {
        weekday: i64,
    },
    /// One day in every `span`th month, where `month` is any one of those months.
    Monthly {
        span: i64,
        month: i64,
        day: DayOfMonth,
    },
    /// The given day of each month, and either the first or the last.
    SemiMonthly {
        day: i64,
        boundary: Boundary,
    },
    /// Four quarters of 13 weeks from each start of a fiscal year. A 53rd week goes to
    /// `long_quarter`.
    FiscalQuarters {
        month: i64,
        start: DayOfMonth,
        long_quarter: i64,
    },
}

/// Which day stands for the turn of a month.
#[derive(Clone, Copy)]
pub enum Boundary {
    Start,
    End,
}

/// A rule that picks one day from any month.
#[derive(Clone, Copy)]
pub enum DayOfMonth {
    First,
    Last,
    FirstBusiness,
    LastBusiness,
    Weekday {
        week: i64,
        weekday: i64,
    },
    LastWeekday(i64),
    /// The weekday that is nearest to the month's last day, perhaps in the next month.
    NearestToLast(i64),
}

/// Which anchor a day between two belongs to.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Before,
    After,
}

pub fn weekday(day: i64) -> i64 {
    (day + 3).rem_euclid(7)
}

pub fn month_of(day: i64) -> i64 {
    calendar::convert(Type::Date, Type::Month, day.rem_euclid(CYCLE_DAYS))
        + day.div_euclid(CYCLE_DAYS) * CYCLE_MONTHS
}

pub fn first_day(month: i64) -> i64 {
    let in_cycle = calendar::convert(Type::Month, Type::Date, month.rem_euclid(CYCLE_MONTHS));
    in_cycle + month.div_euclid(CYCLE_MONTHS) * CYCLE_DAYS
}

impl DayOfMonth {
    fn of(self, month: i64) -> i64 {
        let (first, last) = (first_day(month), first_day(month + 1) - 1);
        let on_or_after = |day: i64, wanted: i64| day + (wanted - weekday(day)).rem_euclid(7);
        match self {
            Self::First => first,
            Self::Last => last,
            Self::FirstBusiness if weekday(first) < 5 => first,
            Self::FirstBusiness => on_or_after(first, 0),
            Self::LastBusiness => last - (weekday(last) - 4).max(0),
            Self::Weekday { week, weekday } => on_or_after(first, weekday) + 7 * week,
            Self::LastWeekday(weekday) => on_or_after(last - 6, weekday),
            Self::NearestToLast(weekday) => on_or_after(last - 3, weekday),
        }
    }
}

impl Anchors {
    /// The day of anchor number `index`.
    pub fn day(self, index: i64) -> i64 {
        match self {
            Self::BusinessDays => business_day(index),
            Self::TradingDays(calendar) => calendar.day(index),
            Self::Weekly { weekday } => index * 7 + weekday - 3,
            Self::Monthly { span, month, day } => day.of(index * span + month),
            Self::SemiMonthly { day, boundary } => {
                let first = first_day(index.div_euclid(2));
                match boundary {
                    _ if index.rem_euclid(2) == 1 => first + day - 1,
                    Boundary::Start => first,
                    Boundary::End => first - 1,
                }
            }
            Self::FiscalQuarters { month, start, long_quarter } => {
                let (opening, quarter) = (index.div_euclid(4) * 12 + month, index.rem_euclid(4));
                let extra_week =
                    start.of(opening + 12) - start.of(opening) > 52 * 7 && quarter >= long_quarter;
                start.of(opening) + 7 * (13 * quarter + i64::from(extra_week))
            }
        }
    }

    /// The number of the nearest anchor on `side` of `day`, or on it.
    pub fn index(self, day: i64, side: Side) -> i64 {
        let mut index = match self {
            Self::BusinessDays => business_day_number(day),
            Self::TradingDays(calendar) if side == Side::After => return calendar.next_number(day),
            Self::TradingDays(calendar) => return calendar.number(day),
            Self::Weekly { .. } => (day + 3).div_euclid(7),
            Self::Monthly { span, month, .. } => (month_of(day) - month).div_euclid(span),
            Self::SemiMonthly { .. } => month_of(day) * 2 + 2,
            Self::FiscalQuarters { month, .. } => (month_of(day) - month).div_euclid(3) + 1,
        };
        // Each estimate is the anchor before the day or one shortly after.
        while self.day(index) > day {
            index -= 1;
        }
        index + i64::from(side == Side::After && self.day(index) < day)
    }
}

/// Rounds `index` to the grid of every `step`th number that passes through `origin`.
pub fn to_grid(index: i64, origin: i64, step: i64, side: Side) -> i64 {
    match side {
        Side::Before => index - (index - origin).rem_euclid(step),
        Side::After => index + (origin - index).rem_euclid(step),
    }
}
