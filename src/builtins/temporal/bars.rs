//! Labels that put rows into bars: by steps of time, by sessions, or by volume.

use std::cell::Cell;

use super::{TIMES, each_column};
use crate::column::calendar::NANOS_PER_DAY;
use crate::column::{Column, NULL_F64, NULL_I64, Native, Type};
use crate::error::{Result, bail, error};
use crate::function::{Call, builtins, lift};
use crate::kernels::elementwise::{paired_len, zip_valid};
use crate::kernels::span::edges;
use crate::value::Value;

builtins! {
    /// Each value rounded down to a multiple of `interval`, or up if `closed` is "right".
    "bar(X, interval, [closed='left'])", Elementwise, |call| {
        let up = call.has(2) && call.choice(2, &[("left", false), ("right", true)])?;
        lift::zip(&call.args[..2], |columns| bar(&columns[0], &columns[1], up))
    };
    /// The start of each time's bar, where bars of length `n` begin anew at each session's `timeOffset`. With
    /// `mergeSessionEnd`, a session's last instant joins the bar before it.
    "dailyAlignedBar(X, timeOffset, n, [timeEnd], [mergeSessionEnd=false])", Elementwise, daily_bars;
    /// Numbers groups of consecutive values whose sum reaches `interval`, which below 1 is a share of the total.
    /// `label` "left" or "right" gives the running total at that end of each group instead.
    "volumeBar(X, interval, [label='seq'])", Window, volume_bars;
}

/// Positive integers or durations, in steps of `ty`.
fn steps(lengths: &Column, ty: Type) -> Result<Vec<i64>> {
    let step = |length: crate::column::Scalar| {
        let step = length.as_duration().map(|duration| duration.ticks(ty)).transpose()?;
        let step =
            step.or(length.as_i64().filter(|_| length.ty().is_integral())).filter(|&step| step > 0);
        step.ok_or_else(|| {
            error!(
                "the length of a bar must be a positive integer or duration, not {}",
                Value::from(length).literal()
            )
        })
    };
    lengths.scalars().map(step).collect()
}

fn bar(values: &Column, intervals: &Column, up: bool) -> Result<Column> {
    if !values.ty().is_integral() && !values.ty().is_temporal() {
        bail!("X must be integers or times, not {}", values.ty());
    }
    paired_len(&[values, intervals])?;
    // Times come in runs, so a value is usually in the bar of the one before, and needs no division.
    let last = Cell::new((0, 0));
    let down = |value: i64, step: i64| match last.get() {
        (start, known)
            if known == step
                && start != NULL_I64
                && start <= value
                && value.abs_diff(start) < step as u64 =>
        {
            start
        }
        _ => {
            last.set((value.saturating_sub(value.rem_euclid(step)), step));
            last.get().0
        }
    };
    let rounded = zip_valid(&values.to_i64s()?, &steps(intervals, values.ty())?, |value, step| {
        if up { down(-value, step).wrapping_neg() } else { down(value, step) }
    });
    Ok(edges(values.ty(), rounded))
}

fn daily_bars(call: &mut Call) -> Result<Value> {
    let of_day = |index: usize| match call.column(index)? {
        times
            if times.ty().is_time_of_day()
                && !times.is_empty()
                && !(0..times.len()).any(|row| times.is_null(row)) =>
        {
            Ok(times.cast(Type::NanoTime)?.to_i64s()?.into_owned())
        }
        _ => Err(call.wrong(index, "times of day")),
    };
    let (starts, length) = (of_day(1)?, Column::repeat(call.scalar(2)?, 1)?);
    let ends = match call.optional(4, Call::bool)?.unwrap_or(false) {
        true => Some(of_day(3)?)
            .filter(|ends| ends.len() == starts.len())
            .ok_or_else(|| call.wrong(3, "as long as timeOffset"))?,
        false => Vec::new(),
    };
    let offset_type = call.column(1)?.ty();
    each_column(call, TIMES, |column| {
        let tick = column.ty().tick_nanos().unwrap_or(1);
        let step = match length.ty() {
            Type::Duration => steps(&length, column.ty())?[0],
            _ => (steps(&length, offset_type)?[0]
                .saturating_mul(offset_type.tick_nanos().unwrap_or(1))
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
            let merges = elapsed > 0
                && elapsed % step == 0
                && ends.get(session).is_some_and(|end| since(end) == 0);
            time.saturating_sub(if merges { step } else { elapsed % step })
        };
        Ok(edges(column.ty(), column.to_i64s()?.iter().map(label).collect()))
    })
}

fn volume_bars(call: &mut Call) -> Result<Value> {
    #[derive(Clone, Copy)]
    enum Label {
        Number,
        Left,
        Right,
    }
    let label = if call.has(2) {
        call.choice(2, &[("seq", Label::Number), ("left", Label::Left), ("right", Label::Right)])?
    } else {
        Label::Number
    };
    let column = Some(call.vector(0)?)
        .filter(|column| column.ty().is_numeric())
        .ok_or_else(|| call.wrong(0, "a vector of numbers"))?;
    let volumes: Vec<f64> = column
        .to_f64s()?
        .iter()
        .map(|&volume| if volume == NULL_F64 { 0.0 } else { volume })
        .collect();
    let threshold = match call.float(1)? {
        0.0 => return Err(call.wrong(1, "other than zero")),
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
    Ok(match label {
        Label::Number => Column::from(labels).cast(Type::Int)?,
        _ if column.ty().is_integral() => {
            labels.into_iter().map(i64::from_f64).collect::<Vec<_>>().into()
        }
        _ => labels.into(),
    }
    .into())
}
