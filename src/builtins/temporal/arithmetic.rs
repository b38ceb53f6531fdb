//! The present moment, distances between times, formats and time zones.

use super::markets::{add_trading_days, add_trading_durations, has_trading_days};
use super::zones::{Zone, rezone, zone};
use super::{TEMPORAL, each_column, map_instants};
use crate::builtins::shared::{element_type, lifted_type, measure_texts};
use crate::column::calendar::{self, NANOS_PER_SECOND};
use crate::column::{Column, ColumnType, Duration, NULL_I64, Scalar, TextWriter, Type, Unit};
use crate::error::{Result, bail};
use crate::function::{Call, Intrinsic, builtins, lift};
use crate::kernels::arithmetic::Arithmetic;
use crate::kernels::elementwise::{paired_len, zip_valid};
use crate::kernels::select::shift;
use crate::kernels::span::business_day_number;
use crate::kernels::time_pattern::TimePattern;
use crate::kernels::trading_days::Calendar;
use crate::value::Value;

builtins! {
    /// The local time as a TIMESTAMP, or with `nanoSecond` as a NANOTIMESTAMP.
    /// > typestr(now(true))
    /// NANOTIMESTAMP
    "now([nanoSecond: bool = false]) -> times",
        Volatile, |call| present(call, now_type(call)?.element), intrinsic = Intrinsic::Now,
        result_type = now_type;
    /// The local date.
    /// > today() == date(now())
    /// true
    "today() -> DATE", Volatile, |call| present(call, Type::Date);
    /// Adds a duration, or a count of a `unit`: one of y, M, w, d, B (business days), H, m, s, ms,
    /// us and ns, or the name of a trading calendar.
    /// > temporalAdd(2024.01.31, 1M)
    /// > temporalAdd(2024.05.17, 1, "B")
    /// 2024.02.29
    /// 2024.05.20
    "temporalAdd(obj: times, duration, [unit: string]) -> obj", Elementwise, add,
        aliases = "datetimeAdd", intrinsic = Intrinsic::TemporalAdd, scalar = add_scalars;
    /// `X - Y` in steps of their type. For dates, `unit` "B" counts business days, and the name of
    /// a trading calendar its days.
    /// > temporalDiff(2024.05.20, 2024.05.16, "B")
    /// 2
    "temporalDiff(X: times, Y, [unit: string]) -> numbers", Elementwise, differences,
        aliases = "datetimeDiff", result_type = difference_type;
    /// As `temporalDiff`, between each element and the one before it.
    /// > temporalDeltas(09:30:00 09:30:20 09:31:00)
    /// [,20,40]
    "temporalDeltas(X: times, [unit: string]) -> numbers", Window, deltas,
        aliases = "datetimeDeltas", result_type = difference_type;
    /// A date and a time of day as one value.
    /// > concatDateTime(2024.05.17, 09:30:15.250)
    /// 2024.05.17T09:30:15.250
    "concatDateTime(date: times, time: times) -> times",
        Elementwise, |call| lift::zip(call.args, |columns| concat(&columns[0], &columns[1])),
        aliases = "concatDT", scalar = concat_scalars, result_type = concatenated_type,
        intrinsic = Intrinsic::ConcatDateTime;
    /// Reads text by a pattern such as `yyyy-MM-dd HH:mm:ss.SSS`, whose fields decide the type.
    /// Text that does not fit is null.
    /// > temporalParse(["17/05/2024", "soon"], "dd/MM/yyyy")
    /// [2024.05.17,]
    "temporalParse(X: text, format: string) -> times", Elementwise, parse_times,
        aliases = "datetimeParse", result_type = parsed_type;
    /// Writes times by a pattern of the fields yyyy, yy, MM, MMM, dd, HH, hh, mm, ss, aa, SSS,
    /// nnnnnn and nnnnnnnnn.
    /// > temporalFormat(2024.05.17T14:05:00, "dd MMM yy, hh:mm aa")
    /// 17 MAY 24, 02:05 PM
    "temporalFormat(X: times, format: string) -> STRING", Elementwise, format_times,
        aliases = "datetimeFormat";
    /// The time in the zone `destTZ` when it is `obj` in `srcTZ`. Zones have names such as
    /// "Asia/Shanghai".
    /// > convertTZ(2024.05.17T09:30:00, "America/New_York", "Asia/Shanghai")
    /// 2024.05.17T21:30:00
    "convertTZ(obj: times, srcTZ: string, destTZ: string) -> obj",
        Elementwise, |call| rezone(call, &zone(call, 1)?, &zone(call, 2)?);
    /// The local time when it is `X` in UTC.
    /// > localtime(gmtime(2024.05.17T09:30:00))
    /// 2024.05.17T09:30:00
    "localtime(X: times) -> X", Elementwise, |call| rezone(call, &Zone::Utc, &Zone::local(call));
    /// The time in UTC when it is `X` locally.
    /// > gmtime(localtime(2024.05.17T01:30:00))
    /// 2024.05.17T01:30:00
    "gmtime(X: times) -> X", Elementwise, |call| rezone(call, &Zone::local(call), &Zone::Utc);
}

fn present(call: &Call, ty: Type) -> Result<Value> {
    Ok(Scalar::Int(Type::NanoTimestamp, call.runtime().clock.local_nanos()).cast(ty)?.into())
}

fn now_type(call: &Call) -> Result<ColumnType> {
    Ok(if call.flag("nanoSecond")? { Type::NanoTimestamp } else { Type::Timestamp }.into())
}

fn add(call: &mut Call) -> Result<Value> {
    const UNITS: &str = "one of y, M, w, d, B, H, m, s, ms, us and ns, or a trading calendar";
    let markets = &call.runtime().markets;
    let (unit, calendar) = match call.optional("unit", Call::string)? {
        None => (None, None),
        Some(name) => match Unit::from_suffix(&name) {
            Some(Unit::TradingDay(_)) => (None, Some(markets.get(&name)?)),
            Some(unit) => (Some(unit), None),
            // No literal can have this suffix, since `1h` is a SHORT.
            None if name == "h" => (Unit::from_suffix("H"), None),
            None => (None, Some(markets.find(&name)?.ok_or_else(|| call.wrong("unit", UNITS))?)),
        },
    };
    let is_trading = has_trading_days(call.arg("duration"));
    lift::zip(&call.args[..2], |columns| {
        let (times, amounts) = (&columns[0], &columns[1]);
        match (amounts.ty(), unit) {
            _ if is_passed_over(call, times) => Ok(times.clone()),
            _ if !times.ty().is_temporal() => {
                bail!("obj must be dates or times, not {}", times.ty())
            }
            (ty, _) if let Some(calendar) = calendar.filter(|_| ty.is_integral()) => {
                add_trading_days(times, amounts, calendar)
            }
            (Type::Duration, None) if calendar.is_none() && is_trading => {
                add_trading_durations(markets, times, amounts, 1)
            }
            (Type::Duration, None) if calendar.is_none() => Arithmetic::Add.columns(times, amounts),
            (ty, Some(unit)) if ty.is_integral() => add_counts(times, &amounts.to_i64s()?, unit),
            (ty, _) => {
                bail!("duration must be a DURATION, or integers together with a unit, not {ty}")
            }
        }
    })
}

fn add_scalars(args: &[&Value]) -> Option<Value> {
    let [Value::Scalar(time), Value::Scalar(by)] = args else { return None };
    if !time.ty().is_temporal() || by.ty() != Type::Duration {
        return None;
    }
    Arithmetic::Add.scalars(time, by).ok().map(Value::from)
}

fn add_counts(times: &Column, counts: &[i64], unit: Unit) -> Result<Column> {
    // A count of small units may be more than a duration can hold.
    if let Some(ticks) =
        unit.nanos().and_then(|_| Duration { count: 1, unit }.ticks(times.ty()).ok())
    {
        let steps: Vec<i64> = counts
            .iter()
            .map(|&count| {
                count.checked_mul(ticks).filter(|_| count != NULL_I64).unwrap_or(NULL_I64)
            })
            .collect();
        return Arithmetic::Add.columns(times, &steps.into());
    }
    let duration = |&count: &i64| {
        i32::try_from(count).map_or(NULL_I64, |count| Duration { count, unit }.pack())
    };
    Arithmetic::Add
        .columns(times, &Column::from_i64s(Type::Duration, counts.iter().map(duration).collect()))
}

/// What a difference between times counts.
#[derive(Clone, Copy)]
enum Counted {
    Steps,
    Days,
    BusinessDays,
    TradingDays(&'static Calendar),
}

fn counted(call: &Call) -> Result<Counted> {
    let Some(unit) = call.optional("unit", Call::string)? else { return Ok(Counted::Steps) };
    match call.choice("unit", &[("d", Counted::Days), ("B", Counted::BusinessDays)]) {
        Ok(counted) => Ok(counted),
        Err(_) if let Some(calendar) = call.runtime().markets.find(&unit)? => {
            Ok(Counted::TradingDays(calendar))
        }
        Err(_) => Err(call.wrong("unit", "\"d\", \"B\" or a trading calendar")),
    }
}

/// Whether this is a column of a table that holds no times, and so stays as it is.
fn is_passed_over(call: &Call, column: &Column) -> bool {
    matches!(call.arg(0), Value::Table(_)) && !column.ty().is_temporal()
}

fn differences(call: &mut Call) -> Result<Value> {
    let counted = counted(call)?;
    lift::zip(&call.args[..2], |x| {
        if is_passed_over(call, &x[0]) {
            Ok(x[0].clone())
        } else {
            difference(&x[0], &x[1], counted)
        }
    })
}

fn deltas(call: &mut Call) -> Result<Value> {
    let counted = counted(call)?;
    lift::columnwise(call.arg(0), lift::Over::Anything, |x| {
        if is_passed_over(call, x) { Ok(x.clone()) } else { difference(x, &shift(x, 1)?, counted) }
    })
}

fn difference_type(call: &Call) -> Result<ColumnType> {
    let ty = element_type(call, 0)?;
    lifted_type(call.args, Arithmetic::Sub.result_type(ty, ty)?)
}

fn difference(later: &Column, earlier: &Column, counted: Counted) -> Result<Column> {
    if !later.ty().is_temporal()
        || later.ty() != earlier.ty()
        || !matches!(counted, Counted::Steps) && later.ty() != Type::Date
    {
        bail!(
            "the times must have one temporal type, and with a unit be DATE, not {} and {}",
            later.ty(),
            earlier.ty()
        );
    }
    let numbered = |dates: &Column| match counted {
        Counted::Steps | Counted::Days => Ok(dates.clone()),
        Counted::BusinessDays => {
            map_instants(dates, Type::Int, |day, _| Some(business_day_number(day)))
        }
        Counted::TradingDays(calendar) => {
            let days = dates.to_i64s()?;
            days.iter().filter(|&&day| day != NULL_I64).try_for_each(|&day| calendar.check(day))?;
            map_instants(dates, Type::Int, |day, _| Some(calendar.number(day)))
        }
    };
    Arithmetic::Sub.columns(&numbered(later)?, &numbered(earlier)?)
}

/// The type that holds a date and a time of day, and the length of that time's steps.
fn joined_type(date: Type, time: Type) -> Result<(Type, i64)> {
    let (Type::Date, true, Some(tick)) = (date, time.is_time_of_day(), time.tick_nanos()) else {
        bail!("date must be DATE and time a time of day, not {date} and {time}")
    };
    let ty = match tick {
        1 => Type::NanoTimestamp,
        2..NANOS_PER_SECOND => Type::Timestamp,
        _ => Type::DateTime,
    };
    Ok((ty, tick))
}

fn concat(dates: &Column, times: &Column) -> Result<Column> {
    let (ty, tick) = joined_type(dates.ty(), times.ty())?;
    paired_len(&[dates, times])?;
    let joined = zip_valid(&dates.to_i64s()?, &times.to_i64s()?, |days, time| {
        calendar::compose(ty, days, time.wrapping_mul(tick))
    });
    Ok(Column::from_i64s(ty, joined))
}

fn concat_scalars(args: &[&Value]) -> Option<Value> {
    let [Value::Scalar(date), Value::Scalar(time)] = args else { return None };
    let (ty, tick) = joined_type(date.ty(), time.ty()).ok()?;
    let joined = calendar::compose(ty, date.as_i64()?, time.as_i64()?.wrapping_mul(tick));
    Some(Scalar::wrapping(ty, joined).into())
}

fn concatenated_type(call: &Call) -> Result<ColumnType> {
    lifted_type(call.args, joined_type(element_type(call, 0)?, element_type(call, 1)?)?.0)
}

/// The pattern to read by, and the type that it gives.
fn reading_pattern(call: &Call) -> Result<(TimePattern, Type)> {
    let pattern = TimePattern::new(&call.string("format")?)?;
    match pattern.natural_type() {
        Some(ty) => Ok((pattern, ty)),
        None => Err(call.wrong("format", "a pattern with a field such as yyyy or HH")),
    }
}

fn parse_times(call: &mut Call) -> Result<Value> {
    let (pattern, ty) = reading_pattern(call)?;
    measure_texts(call, ty, |text| pattern.parse(text.as_bytes(), ty))
}

fn parsed_type(call: &Call) -> Result<ColumnType> {
    lifted_type(call.args, reading_pattern(call)?.1)
}

pub fn format_times(call: &mut Call) -> Result<Value> {
    let pattern = TimePattern::new(&call.string("format")?)?;
    each_column(call, TEMPORAL, |column| {
        let mut texts = TextWriter::with_rows(column.len())?;
        for &time in column.to_i64s()?.iter() {
            match calendar::split(column.ty(), time) {
                Some((days, nanos)) => texts.write(|text| pattern.format(text, days, nanos))?,
                None => texts.push("")?,
            }
        }
        texts.finish(Type::String)
    })
}
