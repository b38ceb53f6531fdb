//! The first or last day of the week, month, quarter or year that a date falls in.

use super::anchors::DayOfMonth::{self, First, FirstBusiness, Last, LastBusiness};
use super::anchors::Side::{self, After, Before};
use super::anchors::{Anchors, to_grid};
use super::{DATES, each_column, map_instants};
use crate::column::Type;
use crate::error::{Result, bail};
use crate::function::{Call, builtins};
use crate::value::Value;

builtins! {
    /// The last business day, Monday to Friday, on or before each date. In this family, `offset` and `n` count every
    /// `n`th period from the one that holds `offset`, which by default is the earliest date.
    "businessDay(X, [offset], [n=1])", Window, |call| snap(call, Anchors::BusinessDays, Before);
    /// The last such weekday on or before each date, from 0 for Monday.
    "weekBegin(X, [weekday=0], [offset], [n=1])", Window, |call| snap(call, Anchors::Weekly { weekday: weekday(call, 1, 0)? }, Before);
    /// The first such weekday on or after each date, from 0 for Monday.
    "weekEnd(X, [weekday=6], [offset], [n=1])", Window, |call| snap(call, Anchors::Weekly { weekday: weekday(call, 1, 6)? }, After), aliases = "week";
    /// The latest date on or before each that is a month's first such weekday, or for `week` 1 its second, and so on.
    "weekOfMonth(X, [week=0], [weekday=0], [offset], [n=1])", Window, |call| {
        snap(call, monthly(DayOfMonth::Weekday { week: within(call, 1, 0..=3, 0)?, weekday: weekday(call, 2, 0)? }), Before)
    };
    /// The latest date on or before each that is a month's last such weekday.
    "lastWeekOfMonth(X, [weekday=0], [offset], [n=1])", Window, |call| snap(call, monthly(DayOfMonth::LastWeekday(weekday(call, 1, 0)?)), Before);
    /// The latest first of a month, or `dayOfMonth`, on or before each date.
    "semiMonthBegin(X, [dayOfMonth=15], [offset], [n=1])", Window, |call| semi_month(call, true);
    /// The latest end of a month, or `dayOfMonth`, on or before each date.
    "semiMonthEnd(X, [dayOfMonth=15], [offset], [n=1])", Window, |call| semi_month(call, false);
    /// The first day of the month.
    "monthBegin(X, [offset], [n=1])", Window, |call| edge(call, 1, First), aliases = "monthStart";
    /// The last day of the month.
    "monthEnd(X, [offset], [n=1])", Window, |call| edge(call, 1, Last);
    /// The first business day of the month.
    "businessMonthBegin(X, [offset], [n=1])", Window, |call| edge(call, 1, FirstBusiness);
    /// The last business day of the month.
    "businessMonthEnd(X, [offset], [n=1])", Window, |call| edge(call, 1, LastBusiness);
    /// The first day of the quarter, in a year that begins with `startingMonth`.
    "quarterBegin(X, [startingMonth=1], [offset], [n=1])", Window, |call| edge(call, 3, First);
    /// The last day of the quarter, in a year that ends with `endingMonth`.
    "quarterEnd(X, [endingMonth=12], [offset], [n=1])", Window, |call| edge(call, 3, Last);
    /// The first business day of the quarter.
    "businessQuarterBegin(X, [startingMonth=1], [offset], [n=1])", Window, |call| edge(call, 3, FirstBusiness);
    /// The last business day of the quarter.
    "businessQuarterEnd(X, [endingMonth=12], [offset], [n=1])", Window, |call| edge(call, 3, LastBusiness);
    /// The first day of the half year.
    "semiannualBegin(X, [startingMonth=1], [offset], [n=1])", Window, |call| edge(call, 6, First);
    /// The last day of the half year.
    "semiannualEnd(X, [endingMonth=12], [offset], [n=1])", Window, |call| edge(call, 6, Last);
    /// The first day of the year that begins with `startingMonth`.
    "yearBegin(X, [startingMonth=1], [offset], [n=1])", Window, |call| edge(call, 12, First);
    /// The last day of the year that ends with `endingMonth`.
    "yearEnd(X, [endingMonth=12], [offset], [n=1])", Window, |call| edge(call, 12, Last);
    /// The latest first business day of a year on or before each date.
    "businessYearBegin(X, [startingMonth=1], [offset], [n=1])", Window, |call| {
        snap(call, Anchors::Monthly { span: 12, month: month(call, 1, 1)?, day: FirstBusiness }, Before)
    };
    /// The last business day of the year.
    "businessYearEnd(X, [endingMonth=12], [offset], [n=1])", Window, |call| edge(call, 12, LastBusiness);
    /// The start of the fiscal year of 52 or 53 weeks: the weekday nearest to the end of `startingMonth`, or its last one.
    "fy5253(X, [weekday=0], [startingMonth=1], [nearest=true], [offset], [n=1])", Window, |call| {
        snap(call, Anchors::Monthly { span: 12, month: month(call, 2, 1)?, day: fiscal_start(call, 3)? }, Before)
    };
    /// The start of the quarter in such a fiscal year. A 53rd week goes to the quarter `qtrWithExtraWeek`.
    "fy5253Quarter(X, [weekday=0], [startingMonth=1], [qtrWithExtraWeek=1], [nearest=true], [offset], [n=1])", Window, |call| {
        let (month, long_quarter) = (month(call, 2, 1)?, within(call, 3, 1..=4, 1)?);
        snap(call, Anchors::FiscalQuarters { month, start: fiscal_start(call, 4)?, long_quarter }, Before)
    };
}

fn within(
    call: &Call,
    index: usize,
    range: std::ops::RangeInclusive<i64>,
    default: i64,
) -> Result<i64> {
    let number = call.optional(index, Call::int)?.unwrap_or(default);
    if range.contains(&number) {
        Ok(number)
    } else {
        Err(call.wrong(index, &format!("from {} to {}", range.start(), range.end())))
    }
}

fn weekday(call: &Call, index: usize, default: i64) -> Result<i64> {
    within(call, index, 0..=6, default)
}

fn month(call: &Call, index: usize, default: i64) -> Result<i64> {
    Ok(within(call, index, 1..=12, default)? - 1)
}

fn monthly(day: DayOfMonth) -> Anchors {
    Anchors::Monthly { span: 1, month: 0, day }
}

fn fiscal_start(call: &Call, nearest_at: usize) -> Result<DayOfMonth> {
    let weekday = weekday(call, 1, 0)?;
    Ok(if call.optional(nearest_at, Call::bool)?.unwrap_or(true) {
        DayOfMonth::NearestToLast(weekday)
    } else {
        DayOfMonth::LastWeekday(weekday)
    })
}

fn semi_month(call: &Call, first: bool) -> Result<Value> {
    snap(call, Anchors::SemiMonthly { day: within(call, 1, 2..=27, 15)?, first }, Before)
}

/// A day at one edge of the period of `span` months that holds each date.
fn edge(call: &Call, span: i64, day: DayOfMonth) -> Result<Value> {
    let (boundary, side, usual) =
        if matches!(day, First | FirstBusiness) { (First, Before, 1) } else { (Last, After, 12) };
    let month = if span == 1 { 0 } else { month(call, 1, usual)? };
    snap_as(
        call,
        Anchors::Monthly { span, month, day: boundary },
        Anchors::Monthly { span, month, day },
        side,
    )
}

fn snap(call: &Call, anchors: Anchors, side: Side) -> Result<Value> {
    snap_as(call, anchors, anchors, side)
}

/// Finds each date's period among `boundaries`, and gives the day of the same number in `results`.
fn snap_as(call: &Call, boundaries: Anchors, results: Anchors, side: Side) -> Result<Value> {
    let (offset_at, step_at) =
        (call.builtin.signature().most - 2, call.builtin.signature().most - 1);
    let step = within(call, step_at, 1..=i32::MAX.into(), 1)?;
    let offset = match call.optional(offset_at, Call::scalar)? {
        Some(offset) if offset.ty().has_date() => offset.cast(Type::Date)?.as_i64(),
        Some(_) => return Err(call.wrong(offset_at, "a date")),
        None => None,
    };
    each_column(call, DATES, |column| {
        let dates = column.cast(Type::Date)?;
        let earliest =
            if step == 1 { None } else { dates.scalars().filter_map(|date| date.as_i64()).min() };
        if offset.zip(earliest).is_some_and(|(offset, earliest)| offset > earliest) {
            bail!("offset must not be after the earliest date in X");
        }
        let origin = offset.map_or_else(
            || boundaries.index(earliest.unwrap_or(0), side),
            |day| results.index(day, side),
        );
        // Dates come in runs, so the last answer is usually the next one too.
        let last = std::cell::Cell::new((i64::MIN, 0));
        map_instants(&dates, Type::Date, |day, _| {
            if last.get().0 != day {
                last.set((
                    day,
                    results.day(to_grid(boundaries.index(day, side), origin, step, side)),
                ));
            }
            Some(last.get().1).filter(|&day| i32::try_from(day).is_ok())
        })
    })
}
