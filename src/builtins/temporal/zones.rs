//! Time zones.

use chrono::{DateTime, Local, TimeZone};

use super::{each_column, map_instants};
use crate::column::calendar::{self, NANOS_PER_DAY, NANOS_PER_SECOND};
use crate::error::Result;
use crate::function::Call;
use crate::value::Value;

/// A rule for how far clocks are from UTC.
pub enum Zone {
    Utc,
    Local,
    /// From jiff, whose tables cost nothing at start-up, where chrono-tz's have pointers that must
    /// all be relocated.
    Named(jiff::tz::TimeZone),
}

impl Zone {
    pub fn local(call: &Call) -> Zone {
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

    /// A time that the clocks pass twice is the first of the two, and one that they skip is read by
    /// the offset before.
    fn to_utc(&self, local: i64) -> Option<i64> {
        let (before, after) =
            (self.offset(local - SECONDS_PER_DAY)?, self.offset(local + SECONDS_PER_DAY)?);
        let fits = |offset: &i64| before == after || self.offset(local - offset) == Some(*offset);
        Some(local - [before, after].into_iter().find(fits).unwrap_or(before))
    }
}

const SECONDS_PER_DAY: i64 = 86_400;

pub fn zone(call: &Call, index: usize) -> Result<Zone> {
    let zone = jiff::tz::TimeZoneDatabase::bundled()
        .get(&call.string(index)?)
        .ok()
        .filter(|zone| !zone.is_unknown());
    zone.map(Zone::Named)
        .ok_or_else(|| call.wrong(index, "the name of a time zone, such as \"Asia/Shanghai\""))
}

pub fn rezone(call: &Call, from: &Zone, to: &Zone) -> Result<Value> {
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
