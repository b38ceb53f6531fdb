//! Listing and managing trading calendars, and moving times by their days.

use std::collections::BTreeSet;

use crate::column::calendar::{self, Market};
use crate::column::{Column, Duration, NULL_I64, Type, memory};
use crate::error::{Result, bail};
use crate::function::{Call, builtins};
use crate::io::markets::Markets;
use crate::kernels::elementwise::paired_len;
use crate::kernels::stats::compute_type::stored_i64s;
use crate::kernels::trading_days::{Calendar, Listed};
use crate::value::Value;

builtins! {
    /// An exchange's trading days from `startDate` to `endDate`, or all that its calendar covers.
    /// > getMarketCalendar("XNYS", 2024.07.03, 2024.07.08)
    /// [2024.07.03,2024.07.05,2024.07.08]
    "getMarketCalendar(marketName: string, [startDate: time], [endDate: time]) -> DATE", Volatile,
        trading_days;
    /// The names of the trading calendars.
    /// > "SSE" in listAllMarkets()
    /// true
    "listAllMarkets() -> STRING", Volatile, |call| Value::strings(call.runtime().markets.names());
    /// Whether a calendar lists holidays, `holidayDate`, or trading days, `tradingDate`.
    /// > getTradingCalendarType("XLON")
    /// holidayDate
    "getTradingCalendarType(marketName: string) -> STRING", Volatile,
        |call| Ok(named(call)?.listed.name().into());
    /// Adds a calendar to the home folder, under a name of four capitals. The dates are the
    /// weekdays on which it is closed, or with `dateType` "tradingDate" all on which it is open.
    /// > addMarketHoliday("SHOP", 2024.05.01 2024.05.02); temporalAdd(2024.04.30, 1SHOP)
    /// 2024.05.03
    "addMarketHoliday(marketName: string, holiday: times, [dateType: string = 'holidayDate']) \
        -> nothing", Effect, add;
    /// Replaces all the dates of a calendar.
    /// > updateMarketHoliday("XLON", [2024.05.01]); temporalAdd(2024.04.30, 1XLON)
    /// 2024.05.02
    "updateMarketHoliday(marketName: string, holiday: times) -> nothing", Effect, update;
    /// Removes a calendar from this home folder.
    /// > deleteMarketHoliday("XLON"); "XLON" in listAllMarkets()
    /// false
    "deleteMarketHoliday(marketName: string) -> nothing", Effect,
        |call| call.runtime().markets.delete(&call.string(0)?).map(|()| Value::Nothing);
}

fn named(call: &Call) -> Result<&'static Calendar> {
    call.runtime().markets.get(&call.string("marketName")?)
}

fn trading_days(call: &mut Call) -> Result<Value> {
    let calendar = named(call)?;
    let day = |name: &str, usual: i64| match call.optional(name, Call::scalar)? {
        Some(time) if !time.ty().has_date() => Err(call.wrong(name, "a date")),
        Some(time) => Ok(time.cast(Type::Date)?.as_i64().unwrap_or(usual)),
        None => Ok(usual),
    };
    let (start, end) = calendar.covered.clone().into_inner();
    let (mut first, mut last) = (day("startDate", start)?, day("endDate", end)?);
    if first > last && call.has("startDate") && call.has("endDate") {
        bail!("startDate must not be after endDate");
    }
    let is_covered = calendar.covered.contains(&first) && calendar.covered.contains(&last);
    if calendar.listed == Listed::TradingDays && !is_covered {
        call.host.warn(&format!("{}, so no day outside that is listed", calendar.extent()));
        (first, last) = (first.max(start), last.min(end));
        if first > last {
            return Ok(Column::empty(Type::Date).into());
        }
    }
    let numbers = calendar.next_number(first)..=calendar.number(last);
    memory::check_rows(numbers.size_hint().0, 12)?;
    Ok(Column::from_i64s(Type::Date, numbers.map(|number| calendar.day(number)).collect()).into())
}

fn dates(call: &Call) -> Result<BTreeSet<i64>> {
    let dates = call.column("holiday")?;
    if dates.ty() != Type::Date || !dates.is_flat() || dates.to_i64s()?.contains(&NULL_I64) {
        return Err(call.wrong("holiday", "a vector of DATE with no nulls"));
    }
    Ok(dates.to_i64s()?.iter().copied().collect())
}

fn add(call: &mut Call) -> Result<Value> {
    let (name, listed) = (call.string("marketName")?, call.choice("dateType", &Listed::NAMES)?);
    if Market::new(&name).is_none() {
        return Err(call.wrong("marketName", "four capital letters"));
    }
    call.runtime().markets.save(&name, listed, &dates(call)?, true).map(|()| Value::Nothing)
}

fn update(call: &mut Call) -> Result<Value> {
    let Calendar { name, listed, .. } = named(call)?;
    call.runtime().markets.save(name, *listed, &dates(call)?, false).map(|()| Value::Nothing)
}

/// Moves each time by its own count of its own calendar's days. The time of day stays.
fn move_each(
    times: &Column,
    amounts: &Column,
    step: impl Fn(i64) -> Result<(&'static Calendar, i32)>,
) -> Result<Column> {
    let (ty, rows) = (times.ty(), paired_len(&[times, amounts])?);
    if !ty.has_day() {
        bail!("trading days can only be added to times that have a day, not to {ty}");
    }
    let (times, amounts) = (times.to_i64s()?, stored_i64s(amounts)?);
    let moved = |(&time, &amount): (&i64, &i64)| match calendar::split(ty, time) {
        Some((day, nanos)) if amount != NULL_I64 => {
            let (calendar, count) = step(amount)?;
            Ok(calendar::compose(ty, calendar.checked_add(day, count.into())?, nanos))
        }
        _ => Ok(NULL_I64),
    };
    let pairs = times.iter().cycle().zip(amounts.iter().cycle()).take(rows);
    Ok(Column::from_i64s(ty, pairs.map(moved).collect::<Result<_>>()?))
}

pub fn add_trading_days(
    times: &Column,
    counts: &Column,
    calendar: &'static Calendar,
) -> Result<Column> {
    move_each(times, counts, |count| match i32::try_from(count) {
        Ok(count) => Ok((calendar, count)),
        Err(_) => bail!("{count} trading days are too many to add"),
    })
}

/// Adds durations in trading days, or with a `sign` of -1 takes them away.
pub fn add_trading_durations(
    markets: &Markets,
    times: &Column,
    durations: &Column,
    sign: i32,
) -> Result<Column> {
    let step = |packed: i64| match Duration::unpack(packed) {
        Some(duration) if let Some(calendar) = markets.of(duration)? => {
            Ok((calendar, duration.count.saturating_mul(sign)))
        }
        _ => bail!("durations in trading days cannot be mixed with others"),
    };
    // One duration is by far the commonest case, and its calendar is looked up once.
    match stored_i64s(durations)?[..] {
        [only] => step(only).and_then(|only| move_each(times, durations, |_| Ok(only))),
        _ => move_each(times, durations, step),
    }
}

/// Whether an operand has a duration in trading days, which only its node's calendars can measure.
#[inline]
pub fn has_trading_days(operand: &Value) -> bool {
    let is_trading = |own: Option<Duration>| own.is_some_and(Duration::is_in_trading_days);
    match operand {
        Value::Scalar(scalar) => is_trading(scalar.as_duration()),
        Value::Vector(column) | Value::Pair(column) if column.ty() == Type::Duration => {
            column.is_flat() && column.scalars().any(|scalar| is_trading(scalar.as_duration()))
        }
        _ => false,
    }
}
