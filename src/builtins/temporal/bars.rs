//! Labels that put rows into bars: by steps of time, by sessions, or by volume.

use super::anchors::Side;
use super::{TIMES, each_column};
use crate::column::calendar::NANOS_PER_DAY;
use crate::column::{Column, ColumnType, NULL_F64, NULL_I64, Scalar, Type};
use crate::error::{Result, bail};
use crate::function::{Call, Property, builtins, lift};
use crate::kernels::elementwise::{paired_len, zip_valid};
use crate::kernels::select::has_null;
use crate::kernels::span::edges;
use crate::kernels::windows::WindowAssigner;
use crate::value::Value;

builtins! {
    /// Each value rounded down to a multiple of `interval`, or up if `closed` is "right".
    /// > bar(09:31m 09:35m 09:44m, 5)
    /// [09:30m,09:35m,09:40m]
    "bar(X: numbers, interval, [closed: string = 'left']) -> X", Elementwise, bars,
        scalar = bar_scalar;
    /// The start of each time's bar, where bars of length `n` begin anew at each session's
    /// `timeOffset`. With `mergeSessionEnd`, a session's last instant joins the bar before it.
    /// > dailyAlignedBar(09:50:00 10:20:00 13:10:00, 09:30:00 13:00:00, 45m)
    /// [09:30:00,10:15:00,13:00:00]
    "dailyAlignedBar(X: times, timeOffset, n: scalar, [timeEnd], \
        [mergeSessionEnd: bool = false]) -> X", Elementwise, daily_bars,
        properties = &[Property::TakesWhole(1), Property::TakesWhole(3)];
    /// Numbers groups of consecutive values whose sum reaches `interval`, which below 1 is a share
    /// of the total. `label` "left" or "right" gives the running total at that end of each group
    /// instead.
    /// > volumeBar(60 50 100 30 20, 100)
    /// [0,0,1,2,2]
    "volumeBar(X: vector, interval: number, [label: string = 'seq']) -> numbers",
        Window, volume_bars, result_type = volume_label_type;
}

/// A positive integer or duration, in steps of `ty`.
fn step(length: &Scalar, ty: Type) -> Result<i64> {
    let step = match length.as_duration() {
        Some(duration) => Some(duration.ticks(ty)?),
        None => length.as_i64().filter(|_| length.ty().is_integral()),
    };
    let Some(step @ 1..) = step else {
        let length = Value::from(length.clone()).literal();
        bail!("the length of a bar must be a positive integer or duration, not {length}")
    };
    Ok(step)
}

fn bars(call: &mut Call) -> Result<Value> {
    let side = call.choice("closed", &[("left", Side::Before), ("right", Side::After)])?;
    lift::zip(&call.args[..2], |columns| bar(&columns[0], &columns[1], side))
}

/// Only a negative value can be rounded down out of its type's range.
fn bar_scalar(args: &[&Value]) -> Option<Value> {
    let [Value::Scalar(Scalar::Int(ty, value @ 0..)), Value::Scalar(length)] = args else {
        return None;
    };
    if !ty.is_integral() && !ty.is_temporal() {
        return None;
    }
    Some(Scalar::Int(*ty, WindowAssigner::new(0, step(length, *ty).ok()?).start_of(*value)).into())
}

fn bar(values: &Column, intervals: &Column, side: Side) -> Result<Column> {
    if !values.ty().is_integral() && !values.ty().is_temporal() {
        bail!("X must be integers or times, not {}", values.ty());
    }
    paired_len(&[values, intervals])?;
    let (closed_right, times) = (matches!(side, Side::After), values.to_i64s()?);
    let bars = |length: i64| WindowAssigner { origin: 0, length, closed_right };
    let steps =
        intervals.scalars().map(|length| step(&length, values.ty())).collect::<Result<Vec<_>>>()?;
    let rounded = match steps[..] {
        [step] => bars(step).closed_edges(&times),
        _ => zip_valid(&times, &steps, |time, step| bars(step).closed_edge(time)),
    };
    Ok(edges(values.ty(), rounded))
}

fn daily_bars(call: &mut Call) -> Result<Value> {
    let of_day = |name: &str| {
        let times = call.column(name)?;
        if !times.ty().is_time_of_day() || times.is_empty() || has_null(&times) {
            return Err(call.wrong(name, "times of day"));
        }
        Ok(times.cast(Type::NanoTime)?.to_i64s()?.into_owned())
    };
    let (starts, length) = (of_day("timeOffset")?, call.scalar("n")?);
    let mut ends = Vec::new();
    if call.flag("mergeSessionEnd")? {
        ends = of_day("timeEnd")?;
        if ends.len() != starts.len() {
            return Err(call.wrong("timeEnd", "as long as timeOffset"));
        }
    }
    let offset_type = call.column("timeOffset")?.ty();
    each_column(call, TIMES, |column| {
        let tick = column.ty().tick_nanos().unwrap_or(1);
        let step = match length.ty() {
            Type::Duration => step(length, column.ty())?,
            _ => (step(length, offset_type)?.saturating_mul(offset_type.tick_nanos().unwrap_or(1))
                / tick)
                .max(1),
        };
        let day = NANOS_PER_DAY / tick;
        let label = |&time: &i64| {
            // The session is the one that started most recently, perhaps the day before.
            let since = |start: &i64| (time.rem_euclid(day) - start / tick).rem_euclid(day);
            let Some((elapsed, session)) =
                starts.iter().map(since).zip(0..).min().filter(|_| time != NULL_I64)
            else {
                return NULL_I64;
            };
            let closed_right = elapsed > 0 && ends.get(session).is_some_and(|end| since(end) == 0);
            WindowAssigner { origin: time.saturating_sub(elapsed), length: step, closed_right }
                .start_of(time)
        };
        Ok(edges(column.ty(), column.to_i64s()?.iter().map(label).collect()))
    })
}

/// What a group of volumes is labelled by: its number, or the running total at one end.
#[derive(Clone, Copy)]
enum Label {
    Number,
    Left,
    Right,
}

const LABELS: [(&str, Label); 3] =
    [("seq", Label::Number), ("left", Label::Left), ("right", Label::Right)];

fn volume_label_type(call: &Call) -> Result<ColumnType> {
    let ty = match call.choice("label", &LABELS)? {
        Label::Number => Type::Int,
        _ if call.type_of(0)?.element.is_integral() => Type::Long,
        _ => Type::Double,
    };
    Ok(ty.into())
}

fn volume_bars(call: &mut Call) -> Result<Value> {
    let (label, column) = (call.choice("label", &LABELS)?, call.vector(0)?);
    if !column.ty().is_numeric() {
        return Err(call.wrong(0, "a vector of numbers"));
    }
    let volumes: Vec<f64> = column
        .to_f64s()?
        .iter()
        .map(|&volume| if volume == NULL_F64 { 0.0 } else { volume })
        .collect();
    let threshold = match call.float("interval")? {
        0.0 => return Err(call.wrong("interval", "other than zero")),
        share if share > 0.0 && share < 1.0 && column.ty().is_integral() => {
            (share * volumes.iter().sum::<f64>()).floor()
        }
        share if share > 0.0 && share < 1.0 => share * volumes.iter().sum::<f64>(),
        amount => amount,
    };
    let (mut labels, mut number, mut before, mut sum) =
        (Vec::with_capacity(volumes.len()), 0.0, 0.0, 0.0);
    for (row, volume) in volumes.iter().enumerate() {
        sum += volume;
        if row + 1 == volumes.len()
            || if threshold < 0.0 { sum <= threshold } else { sum >= threshold }
        {
            labels.resize(row + 1, [number, before, before + sum][label as usize]);
            (number, before, sum) = (number + 1.0, before + sum, 0.0);
        }
    }
    Ok(Column::from(labels).cast(volume_label_type(call)?.element)?.into())
}
