//! Built-ins for dates and times.

mod anchors;
mod arithmetic;
mod bars;
mod fields;
mod markets;
mod periods;
mod resampling;
mod zones;

pub(super) use self::arithmetic::format_times;
pub(super) use self::markets::{add_trading_durations, has_trading_days};
use super::Family;
use crate::column::{Column, NULL_I64, Type, calendar};
use crate::error::{Result, bail};
use crate::function::{Call, lift};
use crate::value::Value;

pub static FAMILIES: &[Family] = &[
    ("Parts of dates and times", &fields::BUILTINS),
    ("Time arithmetic, formats and zones", &arithmetic::BUILTINS),
    ("Calendar periods", &periods::BUILTINS),
    ("Trading calendars", &markets::BUILTINS),
    ("Bars", &bars::BUILTINS),
    ("Resampling", &resampling::BUILTINS),
];

/// What a function needs of its argument's type: a test, and words for it.
type Need = (fn(Type) -> bool, &'static str);

const DATES: Need = (Type::has_date, "dates");
const TIMES: Need = (Type::has_time, "times");
const TEMPORAL: Need = (Type::is_temporal, "dates or times");

/// Applies a kernel to each column of the first argument. The columns of a table that do not suit
/// stay as they are.
fn each_column(
    call: &Call,
    (suits, words): Need,
    mut kernel: impl FnMut(&Column) -> Result<Column>,
) -> Result<Value> {
    lift::map(call.arg(0), |column| match column.ty() {
        ty if suits(ty) => kernel(column),
        _ if matches!(call.arg(0), Value::Table(_)) => Ok(column.clone()),
        Type::Void => kernel(&column.cast(Type::Timestamp)?),
        ty => bail!("{} must be {words}, not {ty}", call.parameter(0)),
    })
}

/// A function of each instant, given as days since 1970 and nanoseconds since midnight. Null stays
/// null.
fn map_instants(
    column: &Column,
    result: Type,
    function: impl Fn(i64, i64) -> Option<i64>,
) -> Result<Column> {
    let ty = column.ty();
    let one = |&time: &i64| {
        calendar::split(ty, time)
            .and_then(|(days, nanos)| function(days, nanos))
            .unwrap_or(NULL_I64)
    };
    Ok(Column::from_i64s(result, column.to_i64s()?.iter().map(one).collect()))
}
