//! The parts of a date or a time, as integers, and tests of a date.

use chrono::{Datelike, NaiveDate};

use super::{DATES, TIMES, anchors, each_column, map_instants};
use crate::column::calendar::{self, Date, NANOS_PER_SECOND};
use crate::column::{NULL_I64, Scalar, Type};
use crate::error::Result;
use crate::function::{Call, Property, builtins};
use crate::value::Value;

builtins! {
    /// The year.
    /// > year(2024.05.17)
    /// 2024
    "year(X: times) -> INT", Elementwise, |call| of_dates(call, Type::Int, year),
        properties = &[Property::Monotonic],
        scalar = |args| of_date(args, Type::Int, year);
    /// The quarter, from 1 to 4.
    /// > quarterOfYear(2024.05.17)
    /// 2
    "quarterOfYear(X: times) -> INT",
        Elementwise, |call| of_dates(call, Type::Int, quarter),
        scalar = |args| of_date(args, Type::Int, quarter);
    /// The month, from 1 to 12.
    /// > monthOfYear(2024.05.17)
    /// 5
    "monthOfYear(X: times) -> INT", Elementwise, |call| of_dates(call, Type::Int, month),
        scalar = |args| of_date(args, Type::Int, month);
    /// The week of the year by ISO 8601, from 1 to 53.
    /// > weekOfYear(2024.01.08 2024.12.30)
    /// [2,1]
    "weekOfYear(X: times) -> INT", Elementwise, |call| of_days(call, Type::Int, iso_week),
        scalar = |args| of_day(args, Type::Int, iso_week);
    /// The day of the year, from 1.
    /// > dayOfYear(2024.03.01)
    /// 61
    "dayOfYear(X: times) -> INT", Elementwise, |call| of_dates(call, Type::Int, Date::day_of_year),
        scalar = |args| of_date(args, Type::Int, Date::day_of_year);
    /// The day of the month, from 1.
    /// > dayOfMonth(2024.05.17)
    /// 17
    "dayOfMonth(X: times) -> INT", Elementwise, |call| of_dates(call, Type::Int, day),
        scalar = |args| of_date(args, Type::Int, day);
    /// The day of the week, from 0 for Monday.
    /// > dayOfWeek(2024.05.19 2024.05.20)
    /// [6,0]
    "dayOfWeek(X: times) -> INT", Elementwise, |call| of_days(call, Type::Int, from_monday),
        scalar = |args| of_day(args, Type::Int, from_monday);
    /// The day of the week, from 0 for Sunday, or for Monday if `startFromSunday` is false.
    /// > weekday(2024.05.19 2024.05.20)
    /// [0,1]
    "weekday(X: times, [startFromSunday: bool = true]) -> INT", Elementwise, weekday,
        scalar = |args| of_day(args, Type::Int, from_sunday);
    /// The number of days in the month.
    /// > daysInMonth(2023.02.10 2024.02.10)
    /// [28,29]
    "daysInMonth(X: times) -> INT",
        Elementwise, |call| of_dates(call, Type::Int, Date::days_in_month),
        scalar = |args| of_date(args, Type::Int, Date::days_in_month);
    /// The hour, from 0 to 23.
    /// > hour(09:30:15.123456789)
    /// 9
    "hour(X: times) -> INT", Elementwise, |call| of_times(call, |nanos| HOUR.at(nanos)),
        aliases = "hourOfDay", scalar = |args| of_time(args, HOUR);
    /// The minute, from 0 to 59.
    /// > minuteOfHour(09:30:15.123456789)
    /// 30
    "minuteOfHour(X: times) -> INT",
        Elementwise, |call| of_times(call, |nanos| MINUTE.at(nanos)),
        scalar = |args| of_time(args, MINUTE);
    /// The second, from 0 to 59.
    /// > secondOfMinute(09:30:15.123456789)
    /// 15
    "secondOfMinute(X: times) -> INT",
        Elementwise, |call| of_times(call, |nanos| SECOND.at(nanos)),
        scalar = |args| of_time(args, SECOND);
    /// The milliseconds since the last whole second.
    /// > millisecond(09:30:15.123456789)
    /// 123
    "millisecond(X: times) -> INT",
        Elementwise, |call| of_times(call, |nanos| MILLISECOND.at(nanos)),
        scalar = |args| of_time(args, MILLISECOND);
    /// The microseconds since the last whole second.
    /// > microsecond(09:30:15.123456789)
    /// 123456
    "microsecond(X: times) -> INT",
        Elementwise, |call| of_times(call, |nanos| MICROSECOND.at(nanos)),
        scalar = |args| of_time(args, MICROSECOND);
    /// The nanoseconds since the last whole second.
    /// > nanosecond(09:30:15.123456789)
    /// 123456789
    "nanosecond(X: times) -> INT",
        Elementwise, |call| of_times(call, |nanos| NANOSECOND.at(nanos)),
        scalar = |args| of_time(args, NANOSECOND);
    /// Whether the year has 366 days.
    /// > isLeapYear(2000.06.01 2100.06.01)
    /// [true,false]
    "isLeapYear(X: times) -> BOOL",
        Elementwise, |call| of_dates(call, Type::Bool, Date::is_leap_year),
        scalar = |args| of_date(args, Type::Bool, Date::is_leap_year);
    /// Whether this is the first day of a month.
    /// > isMonthStart(2024.05.01 2024.05.02)
    /// [true,false]
    "isMonthStart(X: times) -> BOOL",
        Elementwise, |call| of_dates(call, Type::Bool, starts_period::<1>),
        aliases = "isMonthBegin", scalar = |args| of_date(args, Type::Bool, starts_period::<1>);
    /// Whether this is the last day of a month.
    /// > isMonthEnd(2023.02.28 2024.02.28)
    /// [true,false]
    "isMonthEnd(X: times) -> BOOL",
        Elementwise, |call| of_dates(call, Type::Bool, ends_period::<1>),
        scalar = |args| of_date(args, Type::Bool, ends_period::<1>);
    /// Whether this is the first day of a quarter.
    /// > isQuarterStart(2024.04.01 2024.05.01)
    /// [true,false]
    "isQuarterStart(X: times) -> BOOL",
        Elementwise, |call| of_dates(call, Type::Bool, starts_period::<3>),
        aliases = "isQuarterBegin", scalar = |args| of_date(args, Type::Bool, starts_period::<3>);
    /// Whether this is the last day of a quarter.
    /// > isQuarterEnd(2024.06.30 2024.07.31)
    /// [true,false]
    "isQuarterEnd(X: times) -> BOOL",
        Elementwise, |call| of_dates(call, Type::Bool, ends_period::<3>),
        scalar = |args| of_date(args, Type::Bool, ends_period::<3>);
    /// Whether this is the first day of a year.
    /// > isYearStart(2024.01.01 2024.07.01)
    /// [true,false]
    "isYearStart(X: times) -> BOOL",
        Elementwise, |call| of_dates(call, Type::Bool, starts_period::<12>),
        aliases = "isYearBegin", scalar = |args| of_date(args, Type::Bool, starts_period::<12>);
    /// Whether this is the last day of a year.
    /// > isYearEnd(2024.12.31 2024.06.30)
    /// [true,false]
    "isYearEnd(X: times) -> BOOL",
        Elementwise, |call| of_dates(call, Type::Bool, ends_period::<12>),
        scalar = |args| of_date(args, Type::Bool, ends_period::<12>);
}

fn of_days(call: &Call, result: Type, part: impl Fn(i64) -> Option<i64>) -> Result<Value> {
    each_column(call, DATES, |column| map_instants(column, result, |days, _| part(days)))
}

#[inline(always)]
fn of_day(args: &[&Value], result: Type, part: impl Fn(i64) -> Option<i64>) -> Option<Value> {
    let days = match args {
        [Value::Scalar(Scalar::Int(Type::Date, days))] if *days != NULL_I64 => *days,
        [Value::Scalar(Scalar::Int(ty, time))] if ty.has_date() => calendar::split(*ty, *time)?.0,
        _ => return None,
    };
    Some(Scalar::Int(result, part(days)?).into())
}

fn of_dates<T: Into<i64>>(call: &Call, result: Type, part: impl Fn(Date) -> T) -> Result<Value> {
    of_days(call, result, |days| Some(part(Date::from_days(days)?).into()))
}

#[inline(always)]
fn of_date<T: Into<i64>>(args: &[&Value], result: Type, part: impl Fn(Date) -> T) -> Option<Value> {
    of_day(args, result, |days| Some(part(Date::from_days(days)?).into()))
}

fn year(date: Date) -> i32 {
    date.year
}

fn quarter(date: Date) -> u32 {
    date.month.div_ceil(3)
}

fn month(date: Date) -> u32 {
    date.month
}

fn day(date: Date) -> u32 {
    date.day
}

fn iso_week(days: i64) -> Option<i64> {
    Some(NaiveDate::from_epoch_days(days.try_into().ok()?)?.iso_week().week().into())
}

fn starts_period<const MONTHS: u32>(date: Date) -> bool {
    date.day == 1 && (date.month - 1).is_multiple_of(MONTHS)
}

fn ends_period<const MONTHS: u32>(date: Date) -> bool {
    date.day == date.days_in_month() && date.month.is_multiple_of(MONTHS)
}

fn from_monday(days: i64) -> Option<i64> {
    Some(anchors::weekday(days))
}

fn from_sunday(days: i64) -> Option<i64> {
    from_monday(days + 1)
}

fn weekday(call: &mut Call) -> Result<Value> {
    if call.flag("startFromSunday")? {
        of_days(call, Type::Int, from_sunday)
    } else {
        of_days(call, Type::Int, from_monday)
    }
}

/// A field of a time of day: the length of its unit, and how many units it counts before it starts
/// again.
#[derive(Clone, Copy)]
struct Field {
    nanos: i64,
    count: i64,
}

const HOUR: Field = Field { nanos: 3600 * NANOS_PER_SECOND, count: 24 };
const MINUTE: Field = Field { nanos: 60 * NANOS_PER_SECOND, count: 60 };
const SECOND: Field = Field { nanos: NANOS_PER_SECOND, count: 60 };
const MILLISECOND: Field = Field { nanos: 1_000_000, count: 1000 };
const MICROSECOND: Field = Field { nanos: 1000, count: 1_000_000 };
const NANOSECOND: Field = Field { nanos: 1, count: NANOS_PER_SECOND };

impl Field {
    #[inline(always)]
    fn at(self, since_midnight: i64) -> i64 {
        since_midnight / self.nanos % self.count
    }
}

fn of_times(call: &Call, field: impl Fn(i64) -> i64) -> Result<Value> {
    each_column(call, TIMES, |column| {
        map_instants(column, Type::Int, |_, nanos| Some(field(nanos)))
    })
}

#[inline(always)]
fn of_time(args: &[&Value], field: Field) -> Option<Value> {
    let [Value::Scalar(Scalar::Int(ty, time))] = args else { return None };
    if !ty.has_time() {
        return None;
    }
    let (_, nanos) = calendar::split(*ty, *time)?;
    Some(Scalar::Int(Type::Int, field.at(nanos)).into())
}
