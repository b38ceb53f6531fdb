//! The present moment, distances between times, formats and time zones.

use crate::kernels::time_pattern::TimePattern;
use chrono::{DateTime, Local, TimeZone};

use super::{TEMPORAL, each_column, map_instants, refuse_calendar};
use crate::builtins::shared::each_text;
use crate::column::calendar::{self, NANOS_PER_DAY, NANOS_PER_SECOND};
use crate::column::{Column, Duration, NULL_I64, Scalar, Type, Unit};
use crate::error::{Error, Result, bail};
use crate::function::{Call, Intrinsic, builtins, lift};
use crate::kernels::arithmetic::Arithmetic;
use crate::kernels::elementwise::{paired_len, zip_valid};
use crate::kernels::select::shift;
use crate::kernels::span::business_day_number;
use crate::value::Value;

builtins! {
    /// The local time as a TIMESTAMP, or with `nanoSecond` as a NANOTIMESTAMP.
    "now([nanoSecond=false])", Volatile, |call| now(call, if call.optional(0, Call::bool)?.unwrap_or(false) { Type::NanoTimestamp } else { Type::Timestamp }),
        intrinsic = Intrinsic::Now;
    /// The local date.
    "today()", Volatile, |call| now(call, Type::Date);
    /// Adds a duration, or a count of a `unit`: one of y, M, w, d, B (business days), H, m, s, ms, us and ns.
    "temporalAdd(obj, duration, [unit])", Elementwise, add, aliases = "datetimeAdd",
        intrinsic = Intrinsic::TemporalAdd;
    /// `X - Y` in steps of their type. For dates, `unit` "B" counts business days.
    "temporalDiff(X, Y, [unit])", Elementwise, |call| {
        let (business, is_table) = (counts_business_days(call, 2)?, matches!(call.arg(0), Value::Table(_)));
        lift::zip(&call.args[..2], |columns| match is_table && !columns[0].ty().is_temporal() {
            true => Ok(columns[0].clone()),
            false => difference(&columns[0], &columns[1], business),
        })
    }, aliases = "datetimeDiff";
    /// As `temporalDiff`, between each element and the one before it.
    "temporalDeltas(X, [unit])", Window, |call| {
        let (business, is_table) = (counts_business_days(call, 1)?, matches!(call.arg(0), Value::Table(_)));
        lift::columnwise(call.arg(0), lift::Over::Anything, |column| match is_table && !column.ty().is_temporal() {
            true => Ok(column.clone()),
            false => Ok(difference(column, &shift(column, 1)?, business)?),
        })
    }, aliases = "datetimeDeltas";
    /// A date and a time of day as one value.
    "concatDateTime(date, time)", Elementwise, |call| lift::zip(call.args, |columns| concat(&columns[0], &columns[1])), aliases = "concatDT";
    /// Reads text by a pattern such as `yyyy-MM-dd HH:mm:ss.SSS`, whose fields decide the type. Text that does not fit is null.
    "temporalParse(X, format)", Elementwise, |call| {
        let pattern = TimePattern::new(&call.string(1)?).map_err(Error::new)?;
        let ty = pattern.natural_type().ok_or_else(|| call.wrong(1, "a pattern with a field such as yyyy or HH"))?;
        each_text(call, ty, |text| Ok(pattern.parse(text, ty)))
    }, aliases = "datetimeParse";
    /// Writes times by a pattern of the fields yyyy, yy, MM, MMM, dd, HH, hh, mm, ss, aa, SSS, nnnnnn and nnnnnnnnn.
    "temporalFormat(X, format)", Elementwise, format_times, aliases = "datetimeFormat";
    /// The time in the zone `destTZ` when it is `obj` in `srcTZ`. Zones have names such as "Asia/Shanghai".
    "convertTZ(obj, srcTZ, destTZ)", Elementwise, |call| rezone(call, &zone(call, 1)?, &zone(call, 2)?);
    /// The local time when it is `X` in UTC.
    "localtime(X)", Elementwise, |call| rezone(call, &Zone::Utc, &Zone::local(call));
    /// The time in UTC when it is `X` locally.
    "gmtime(X)", Elementwise, |call| rezone(call, &Zone::local(call), &Zone::Utc);
}

fn now(call: &Call, ty: Type) -> Result<Value> {
    Ok(Scalar::Int(Type::NanoTimestamp, call.runtime().clock.local_nanos()).cast(ty)?.into())
}

fn add(call: &mut Call) -> Result<Value> {
    let unit = match call.optional(2, Call::string)? {
        Some(name) if let Some(unit) = Unit::from_suffix(&name) => Some(unit),
        Some(name) => {
            refuse_calendar(&name)?;
            return Err(call.wrong(2, "one of y, M, w, d, B, H, m, s, ms, us and ns"));
        }
        None => None,
    };
    let is_table = matches!(call.arg(0), Value::Table(_));
    lift::zip(&call.args[..2], |columns| {
        let (times, amounts) = (&columns[0], &columns[1]);
        match (amounts.ty(), unit) {
            _ if is_table && !times.ty().is_temporal() => Ok(times.clone()),
            _ if !times.ty().is_temporal() => {
                bail!("obj must be dates or times, not {}", times.ty())
            }
            (Type::Duration, None) => Arithmetic::Add.columns(times, amounts),
            (ty, Some(unit)) if ty.is_integral() => add_counts(times, &amounts.to_i64s()?, unit),
            (ty, _) => {
                bail!("duration must be a DURATION, or integers together with a unit, not {ty}")
            }
        }
    })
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

/// `None` if no unit is given.
fn counts_business_days(call: &Call, index: usize) -> Result<Option<bool>> {
    call.optional(index, Call::string)?.iter().try_for_each(|name| refuse_calendar(name))?;
    call.has(index).then(|| call.choice(index, &[("d", false), ("B", true)])).transpose()
}

fn difference(later: &Column, earlier: &Column, business: Option<bool>) -> Result<Column> {
    if !later.ty().is_temporal()
        || later.ty() != earlier.ty()
        || business.is_some() && later.ty() != Type::Date
    {
        bail!(
            "the times must have one temporal type, and with a unit be DATE, not {} and {}",
            later.ty(),
            earlier.ty()
        );
    }
    let numbered =
        |dates| map_instants(dates, Type::Int, |days, _| Some(business_day_number(days)));
    match business {
        Some(true) => Arithmetic::Sub.columns(&numbered(later)?, &numbered(earlier)?),
        _ => Arithmetic::Sub.columns(later, earlier),
    }
}

fn concat(dates: &Column, times: &Column) -> Result<Column> {
    let (ty, tick) =
        match (dates.ty(), times.ty().tick_nanos().filter(|_| times.ty().is_time_of_day())) {
            (Type::Date, Some(1)) => (Type::NanoTimestamp, 1),
            (Type::Date, Some(tick)) => {
                (if tick < NANOS_PER_SECOND { Type::Timestamp } else { Type::DateTime }, tick)
            }
            _ => bail!(
                "date must be DATE and time a time of day, not {} and {}",
                dates.ty(),
                times.ty()
            ),
        };
    paired_len(&[dates, times])?;
    let joined = zip_valid(&dates.to_i64s()?, &times.to_i64s()?, |days, time| {
        calendar::compose(ty, days, time.wrapping_mul(tick))
    });
    Ok(Column::from_i64s(ty, joined))
}

pub fn format_times(call: &mut Call) -> Result<Value> {
    let pattern = TimePattern::new(&call.string(1)?).map_err(Error::new)?;
    each_column(call, TEMPORAL, |column| {
        let text = |&time: &i64| {
            calendar::split(column.ty(), time)
                .map_or(String::new(), |(days, nanos)| pattern.format(days, nanos))
        };
        Column::from_strings(column.to_i64s()?.iter().map(text))
    })
}

enum Zone {
    Utc,
    Local,
    /// From jiff, whose tables cost nothing at start-up, where chrono-tz's have pointers that must all be relocated.
    Named(jiff::tz::TimeZone),
}

impl Zone {
    fn local(call: &Call) -> Zone {
        if call.runtime().clock.is_virtual() { Zone::Utc } else { Zone::Local }
    }

    /// The seconds by which the zone is ahead of UTC, at a second of UTC.
    fn offset(&self, second: i64) -> Option<i64> {
        Some(i64::from(match self {
            Zone::Utc => 0,
            Zone::Local => Local
                .offset_from_utc_datetime(&DateTime::from_timestamp(second, 0)?.naive_utc())
                .local_minus_utc(),
            Zone::Named(zone) => {
                let second = second
                    .clamp(jiff::Timestamp::MIN.as_second(), jiff::Timestamp::MAX.as_second());
                zone.to_offset(jiff::Timestamp::from_second(second).ok()?).seconds()
            }
        }))
    }

    /// A time that the clocks pass twice is the first of the two, and one that they skip is read by the offset before.
    fn to_utc(&self, local: i64) -> Option<i64> {
        let (before, after) =
            (self.offset(local - SECONDS_PER_DAY)?, self.offset(local + SECONDS_PER_DAY)?);
        let fits = |offset: &i64| before == after || self.offset(local - offset) == Some(*offset);
        Some(local - [before, after].into_iter().find(fits).unwrap_or(before))
    }
}

const SECONDS_PER_DAY: i64 = 86_400;

fn zone(call: &Call, index: usize) -> Result<Zone> {
    let zone = jiff::tz::TimeZoneDatabase::bundled()
        .get(&call.string(index)?)
        .ok()
        .filter(|zone| !zone.is_unknown());
    zone.map(Zone::Named)
        .ok_or_else(|| call.wrong(index, "the name of a time zone, such as \"Asia/Shanghai\""))
}

fn rezone(call: &Call, from: &Zone, to: &Zone) -> Result<Value> {
    each_column(call, (|ty| ty.has_date() && ty.has_time(), "dates with times"), |column| {
        map_instants(column, column.ty(), |days, nanos| {
            let local = days.checked_mul(SECONDS_PER_DAY)? + nanos / NANOS_PER_SECOND;
            let utc = from.to_utc(local)?;
            let nanos = nanos + (utc + to.offset(utc)? - local) * NANOS_PER_SECOND;
            Some(calendar::compose(
                column.ty(),
                days + nanos.div_euclid(NANOS_PER_DAY),
                nanos.rem_euclid(NANOS_PER_DAY),
            ))
        })
    })
}
