//! The parts of a date or a time, as integers, and tests of a date.

use chrono::{Datelike, NaiveDate};

use super::{DATES, TIMES, anchors, each_column, map_instants};
use crate::column::Type;
use crate::column::calendar::{NANOS_PER_SECOND, date_from_days};
use crate::error::Result;
use crate::function::{Call, Property, builtins};
use crate::value::Value;

builtins! {
    /// The year.
    "year(X)", Elementwise, |call| of_date(call, Type::Int, |date| date.year().into()),
        properties = &[Property::Monotonic];
    /// The quarter, from 1 to 4.
    "quarterOfYear(X)", Elementwise, |call| of_date(call, Type::Int, |date| date.quarter().into());
    /// The month, from 1 to 12.
    "monthOfYear(X)", Elementwise, |call| of_date(call, Type::Int, |date| date.month().into());
    /// The week of the year by ISO 8601, from 1 to 53.
    "weekOfYear(X)", Elementwise, |call| of_date(call, Type::Int, |date| date.iso_week().week().into());
    /// The day of the year, from 1.
    "dayOfYear(X)", Elementwise, |call| of_date(call, Type::Int, |date| date.ordinal().into());
    /// The day of the month, from 1.
    "dayOfMonth(X)", Elementwise, |call| of_date(call, Type::Int, |date| date.day().into());
    /// The day of the week, from 0 for Monday.
    "dayOfWeek(X)", Elementwise, |call| weekday(call, false);
    /// The day of the week, from 0 for Sunday, or for Monday if `startFromSunday` is false.
    "weekday(X, [startFromSunday=true])", Elementwise, |call| weekday(call, call.optional(1, Call::bool)?.unwrap_or(true));
    /// The number of days in the month.
    "daysInMonth(X)", Elementwise, |call| of_date(call, Type::Int, |date| date.num_days_in_month().into());
    /// The hour, from 0 to 23.
    "hour(X)", Elementwise, |call| of_time(call, 3600 * NANOS_PER_SECOND, 24), aliases = "hourOfDay";
    /// The minute, from 0 to 59.
    "minuteOfHour(X)", Elementwise, |call| of_time(call, 60 * NANOS_PER_SECOND, 60);
    /// The second, from 0 to 59.
    "secondOfMinute(X)", Elementwise, |call| of_time(call, NANOS_PER_SECOND, 60);
    /// The milliseconds since the last whole second.
    "millisecond(X)", Elementwise, |call| of_time(call, 1_000_000, 1000);
    /// The microseconds since the last whole second.
    "microsecond(X)", Elementwise, |call| of_time(call, 1000, 1_000_000);
    /// The nanoseconds since the last whole second.
    "nanosecond(X)", Elementwise, |call| of_time(call, 1, NANOS_PER_SECOND);
    /// Whether the year has 366 days.
    "isLeapYear(X)", Elementwise, |call| of_date(call, Type::Bool, |date| date.leap_year().into());
    /// Whether this is the first day of a month.
    "isMonthStart(X)", Elementwise, |call| is_edge(call, 1, 0), aliases = "isMonthBegin";
    /// Whether this is the last day of a month.
    "isMonthEnd(X)", Elementwise, |call| is_edge(call, 1, 1);
    /// Whether this is the first day of a quarter.
    "isQuarterStart(X)", Elementwise, |call| is_edge(call, 3, 0), aliases = "isQuarterBegin";
    /// Whether this is the last day of a quarter.
    "isQuarterEnd(X)", Elementwise, |call| is_edge(call, 3, 1);
    /// Whether this is the first day of a year.
    "isYearStart(X)", Elementwise, |call| is_edge(call, 12, 0), aliases = "isYearBegin";
    /// Whether this is the last day of a year.
    "isYearEnd(X)", Elementwise, |call| is_edge(call, 12, 1);
}

fn of_days(call: &Call, result: Type, part: impl Fn(i64) -> Option<i64>) -> Result<Value> {
    each_column(call, DATES, |column| map_instants(column, result, |days, _| part(days)))
}

fn of_date(call: &Call, result: Type, part: fn(NaiveDate) -> i64) -> Result<Value> {
    of_days(call, result, |days| date_from_days(days).map(part))
}

fn weekday(call: &Call, from_sunday: bool) -> Result<Value> {
    of_days(call, Type::Int, |days| Some(anchors::weekday(days + i64::from(from_sunday))))
}

/// Whether a period of so many months starts `ahead` days later.
fn is_edge(call: &Call, months: u32, ahead: i64) -> Result<Value> {
    of_days(call, Type::Bool, |days| {
        date_from_days(days + ahead)
            .map(|date| (date.day() == 1 && date.month0() % months == 0).into())
    })
}

fn of_time(call: &Call, unit: i64, count: i64) -> Result<Value> {
    each_column(call, TIMES, |column| {
        map_instants(column, Type::Int, |_, nanos| Some(nanos / unit % count))
    })
}
