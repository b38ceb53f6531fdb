//! The first or last day of the week, month, quarter or year that a date falls in.

use std::ops::{Range, RangeInclusive};

use super::anchors::DayOfMonth::{self, First, FirstBusiness, Last, LastBusiness};
use super::anchors::Side::{self, After, Before};
use super::anchors::{Anchors, Boundary, to_grid};
use super::{DATES, each_column};
use crate::column::{Column, Native, Type, map};
use crate::error::{Result, bail};
use crate::function::{Call, builtins};
use crate::kernels::elementwise::stored;
use crate::value::Value;

builtins! {
    /// The last business day, Monday to Friday, on or before each date. In this family, `offset`
    /// and `n` count every `n`th period from the one that holds `offset`, which by default is the
    /// earliest date.
    /// > businessDay(2024.05.17 2024.05.19 2024.05.20)
    /// [2024.05.17,2024.05.17,2024.05.20]
    "businessDay(X: times, [offset: time], [n: integer = 1]) -> DATE",
        Window, |call| snap(call, Anchors::BusinessDays, Before);
    /// The last such weekday on or before each date, from 0 for Monday.
    /// > weekBegin(2024.05.17)
    /// 2024.05.13
    "weekBegin(X: times, [weekday: integer = 0], [offset: time], [n: integer = 1]) -> DATE",
        Window, |call| snap(call, weekly(call)?, Before);
    /// The first such weekday on or after each date, from 0 for Monday.
    /// > weekEnd(2024.05.17)
    /// 2024.05.19
    "weekEnd(X: times, [weekday: integer = 6], [offset: time], [n: integer = 1]) -> DATE",
        Window, |call| snap(call, weekly(call)?, After), aliases = "week";
    /// The latest date on or before each that is a month's first such weekday, or for `week` 1 its
    /// second, and so on.
    /// > weekOfMonth(2024.05.20, 2, 4)
    /// 2024.05.17
    "weekOfMonth(X: times, [week: integer = 0], [weekday: integer = 0], [offset: time], \
        [n: integer = 1]) -> DATE", Window, week_of_month;
    /// The latest date on or before each that is a month's last such weekday.
    /// > lastWeekOfMonth(2024.05.17, 4)
    /// 2024.04.26
    "lastWeekOfMonth(X: times, [weekday: integer = 0], [offset: time], [n: integer = 1]) -> DATE",
        Window, last_week_of_month;
    /// The latest first of a month, or `dayOfMonth`, on or before each date.
    /// > semiMonthBegin(2024.05.10 2024.05.17)
    /// [2024.05.01,2024.05.15]
    "semiMonthBegin(X: times, [dayOfMonth: integer = 15], [offset: time], \
        [n: integer = 1]) -> DATE", Window, |call| semi_month(call, Boundary::Start);
    /// The latest end of a month, or `dayOfMonth`, on or before each date.
    /// > semiMonthEnd(2024.05.10 2024.05.17)
    /// [2024.04.30,2024.05.15]
    "semiMonthEnd(X: times, [dayOfMonth: integer = 15], [offset: time], [n: integer = 1]) -> DATE",
        Window, |call| semi_month(call, Boundary::End);
    /// The first day of the month.
    /// > monthBegin(2024.05.17)
    /// 2024.05.01
    "monthBegin(X: times, [offset: time], [n: integer = 1]) -> DATE",
        Window, |call| edge(call, 1, First), aliases = "monthStart";
    /// The last day of the month.
    /// > monthEnd(2024.02.10)
    /// 2024.02.29
    "monthEnd(X: times, [offset: time], [n: integer = 1]) -> DATE",
        Window, |call| edge(call, 1, Last);
    /// The first business day of the month.
    /// > businessMonthBegin(2024.06.17)
    /// 2024.06.03
    "businessMonthBegin(X: times, [offset: time], [n: integer = 1]) -> DATE",
        Window, |call| edge(call, 1, FirstBusiness);
    /// The last business day of the month.
    /// > businessMonthEnd(2024.06.17)
    /// 2024.06.28
    "businessMonthEnd(X: times, [offset: time], [n: integer = 1]) -> DATE",
        Window, |call| edge(call, 1, LastBusiness);
    /// The first day of the quarter, in a year that begins with `startingMonth`.
    /// > quarterBegin(2024.05.17)
    /// 2024.04.01
    "quarterBegin(X: times, [startingMonth: integer = 1], [offset: time], \
        [n: integer = 1]) -> DATE", Window, |call| edge(call, 3, First);
    /// The last day of the quarter, in a year that ends with `endingMonth`.
    /// > quarterEnd(2024.05.17)
    /// 2024.06.30
    "quarterEnd(X: times, [endingMonth: integer = 12], [offset: time], [n: integer = 1]) -> DATE",
        Window, |call| edge(call, 3, Last);
    /// The first business day of the quarter.
    /// > businessQuarterBegin(2023.05.17)
    /// 2023.04.03
    "businessQuarterBegin(X: times, [startingMonth: integer = 1], [offset: time], \
        [n: integer = 1]) -> DATE", Window, |call| edge(call, 3, FirstBusiness);
    /// The last business day of the quarter.
    /// > businessQuarterEnd(2024.05.17)
    /// 2024.06.28
    "businessQuarterEnd(X: times, [endingMonth: integer = 12], [offset: time], \
        [n: integer = 1]) -> DATE", Window, |call| edge(call, 3, LastBusiness);
    /// The first day of the half year.
    /// > semiannualBegin(2024.09.17)
    /// 2024.07.01
    "semiannualBegin(X: times, [startingMonth: integer = 1], [offset: time], \
        [n: integer = 1]) -> DATE", Window, |call| edge(call, 6, First);
    /// The last day of the half year.
    /// > semiannualEnd(2024.02.10)
    /// 2024.06.30
    "semiannualEnd(X: times, [endingMonth: integer = 12], [offset: time], \
        [n: integer = 1]) -> DATE", Window, |call| edge(call, 6, Last);
    /// The first day of the year that begins with `startingMonth`.
    /// > yearBegin(2024.02.10, 4)
    /// 2023.04.01
    "yearBegin(X: times, [startingMonth: integer = 1], [offset: time], [n: integer = 1]) -> DATE",
        Window, |call| edge(call, 12, First);
    /// The last day of the year that ends with `endingMonth`.
    /// > yearEnd(2024.05.17, 3)
    /// 2025.03.31
    "yearEnd(X: times, [endingMonth: integer = 12], [offset: time], [n: integer = 1]) -> DATE",
        Window, |call| edge(call, 12, Last);
    /// The latest first business day of a year on or before each date.
    /// > businessYearBegin(2023.05.17)
    /// 2023.01.02
    "businessYearBegin(X: times, [startingMonth: integer = 1], [offset: time], \
        [n: integer = 1]) -> DATE", Window, business_year_begin;
    /// The last business day of the year.
    /// > businessYearEnd(2023.05.17)
    /// 2023.12.29
    "businessYearEnd(X: times, [endingMonth: integer = 12], [offset: time], \
        [n: integer = 1]) -> DATE", Window, |call| edge(call, 12, LastBusiness);
    /// The start of the fiscal year of 52 or 53 weeks: the weekday nearest to the end of
    /// `startingMonth`, or its last one.
    /// > fy5253(2024.05.17)
    /// 2024.01.29
    "fy5253(X: times, [weekday: integer = 0], [startingMonth: integer = 1], \
        [nearest: bool = true], [offset: time], [n: integer = 1]) -> DATE", Window, fiscal_year;
    /// The start of the quarter in such a fiscal year. A 53rd week goes to the quarter
    /// `qtrWithExtraWeek`.
    /// > fy5253Quarter(2023.06.15)
    /// 2023.05.01
    "fy5253Quarter(X: times, [weekday: integer = 0], [startingMonth: integer = 1], \
        [qtrWithExtraWeek: integer = 1], [nearest: bool = true], [offset: time], \
        [n: integer = 1]) -> DATE", Window, fiscal_quarter;
}

fn within(call: &Call, name: &str, range: RangeInclusive<i64>) -> Result<i64> {
    let number = call.int(name)?;
    if !range.contains(&number) {
        return Err(call.wrong(name, &format!("from {} to {}", range.start(), range.end())));
    }
    Ok(number)
}

fn weekday(call: &Call) -> Result<i64> {
    within(call, "weekday", 0..=6)
}

/// Counts from 0 for January.
fn month(call: &Call, name: &str) -> Result<i64> {
    Ok(within(call, name, 1..=12)? - 1)
}

fn weekly(call: &Call) -> Result<Anchors> {
    Ok(Anchors::Weekly { weekday: weekday(call)? })
}

fn monthly(day: DayOfMonth) -> Anchors {
    Anchors::Monthly { span: 1, month: 0, day }
}

fn yearly(call: &Call, day: DayOfMonth) -> Result<Anchors> {
    Ok(Anchors::Monthly { span: 12, month: month(call, "startingMonth")?, day })
}

fn week_of_month(call: &mut Call) -> Result<Value> {
    let day = DayOfMonth::Weekday { week: within(call, "week", 0..=3)?, weekday: weekday(call)? };
    snap(call, monthly(day), Before)
}

fn last_week_of_month(call: &mut Call) -> Result<Value> {
    snap(call, monthly(DayOfMonth::LastWeekday(weekday(call)?)), Before)
}

fn business_year_begin(call: &mut Call) -> Result<Value> {
    snap(call, yearly(call, FirstBusiness)?, Before)
}

fn fiscal_start(call: &Call) -> Result<DayOfMonth> {
    let rule =
        if call.flag("nearest")? { DayOfMonth::NearestToLast } else { DayOfMonth::LastWeekday };
    Ok(rule(weekday(call)?))
}

fn fiscal_year(call: &mut Call) -> Result<Value> {
    snap(call, yearly(call, fiscal_start(call)?)?, Before)
}

fn fiscal_quarter(call: &mut Call) -> Result<Value> {
    let quarters = Anchors::FiscalQuarters {
        month: month(call, "startingMonth")?,
        start: fiscal_start(call)?,
        long_quarter: within(call, "qtrWithExtraWeek", 1..=4)?,
    };
    snap(call, quarters, Before)
}

fn semi_month(call: &Call, boundary: Boundary) -> Result<Value> {
    snap(call, Anchors::SemiMonthly { day: within(call, "dayOfMonth", 2..=27)?, boundary }, Before)
}

/// A day at one edge of the period of `span` months that holds each date.
fn edge(call: &Call, span: i64, day: DayOfMonth) -> Result<Value> {
    let (boundary, side, month_name) = match day {
        First | FirstBusiness => (First, Before, "startingMonth"),
        _ => (Last, After, "endingMonth"),
    };
    let month = if span == 1 { 0 } else { month(call, month_name)? };
    let anchors = |day| Anchors::Monthly { span, month, day };
    snap_as(call, anchors(boundary), anchors(day), side)
}

fn snap(call: &Call, anchors: Anchors, side: Side) -> Result<Value> {
    snap_as(call, anchors, anchors, side)
}

/// Finds each date's period among `boundaries`, and gives the day of the same number in `results`.
fn snap_as(call: &Call, boundaries: Anchors, results: Anchors, side: Side) -> Result<Value> {
    let step = within(call, "n", 1..=i32::MAX.into())?;
    let offset = match call.optional("offset", Call::scalar)? {
        Some(offset) if offset.ty().has_date() => offset.cast(Type::Date)?.as_i64(),
        Some(_) => return Err(call.wrong("offset", "a date")),
        None => None,
    };
    each_column(call, DATES, |column| {
        let as_dates = |rows| column.slice(rows).cast(Type::Date);
        let dates = Column::from_morsels(Type::Date, column.len(), &as_dates)?;
        let days = stored::<i32>(&dates);
        let known = || days.iter().copied().filter(|day| !day.is_null());
        let (first, last) = (known().fold(i32::MAX, i32::min), known().fold(i32::MIN, i32::max));
        let earliest = (step > 1 && first <= last).then_some(i64::from(first));
        if offset.zip(earliest).is_some_and(|(offset, earliest)| offset > earliest) {
            bail!("offset must not be after the earliest date in X");
        }
        let origin = offset.map_or_else(
            || boundaries.index(earliest.unwrap_or(0), side),
            |day| results.index(day, side),
        );
        let snapped = |day: i32| {
            let index = to_grid(boundaries.index(day.into(), side), origin, step, side);
            i32::try_from(results.day(index)).ok().filter(|_| !day.is_null()).unwrap_or(i32::NULL)
        };
        // Many rows seldom span as many days, and then each day is worked out once.
        let has_table = (first..=last).size_hint().0 <= days.len();
        let table: Vec<i32> = (first..=last).take_while(|_| has_table).map(snapped).collect();
        let one = |day: i32| {
            let listed = table.get(day.wrapping_sub(first) as u32 as usize);
            listed.copied().unwrap_or_else(|| snapped(day))
        };
        let morsel = |rows: Range<usize>| Ok(Column::new(Type::Date, map(&days[rows], one)));
        Column::from_morsels(Type::Date, days.len(), &morsel)
    })
}
