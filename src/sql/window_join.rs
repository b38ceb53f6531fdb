//! `wj` and `pwj`: each left row with aggregates over the right rows in a window around its time.

use std::ops::Range;

use super::join::key_columns;
use super::{Binder, Relation, Scope, Segments, metric_list};
use crate::column::{NULL_I64, Scalar, Type};
use crate::error::{Result, bail};
use crate::expr::{BoundExpr, Input};
use crate::function::Call;
use crate::kernels::join::asof::{Ordered, Timeline};
use crate::kernels::keys::SharedKeys;
use crate::value::Value;

/// The offsets of a window such as `-5:0` or `-5s:0s`, in steps of the time type.
pub fn window_offsets(call: &Call, index: usize, ty: Type) -> Result<(i64, i64)> {
    let wrong = || call.wrong(index, "an ascending pair of integers or durations");
    let Value::Pair(pair) = call.arg(index) else { return Err(wrong()) };
    let ticks = |end: Scalar| match end.as_duration() {
        Some(duration) => Ok(duration.ticks(ty)?),
        None => end.as_i64().ok_or_else(wrong),
    };
    let (start, end) = (ticks(pair.get(0))?, ticks(pair.get(1))?);
    if start <= end { Ok((start, end)) } else { Err(wrong()) }
}

pub fn run(
    call: &mut Call,
    scope: &Scope,
    left: Relation,
    right: &Relation,
    keys: &[(usize, usize)],
    prevailing: bool,
) -> Result<Relation> {
    let (left_keys, right_keys) = key_columns(&left, right, keys)?;
    let exact = keys.len() - 1;
    let ty = left_keys[exact].ty();
    if !ty.is_temporal() && !ty.is_integral() {
        bail!("the last matching column must be temporal or integral, not {ty}");
    }
    let (start, end) = window_offsets(call, 2, ty)?;
    let metrics =
        metric_list(call.arg(3)).ok_or_else(|| call.wrong(3, "metacode or a tuple of metacode"))?;
    let shared =
        SharedKeys::new(&left_keys[..exact], &right_keys[..exact], (left.rows(), right.rows()))?;
    let times = left_keys[exact].to_i64s()?;
    let ordered = Ordered::new(
        Timeline { keys: &shared.right, times: &right_keys[exact].to_i64s()? },
        shared.count,
    );
    let previous = ((start, end) == (0, 0) && !prevailing)
        .then(|| previous_times(Timeline { keys: &shared.left, times: &times }, shared.count));
    let window = |(row, (&key, &time)): (usize, (&u32, &i64))| -> Range<usize> {
        if time == NULL_I64 {
            return 0..0;
        }
        if let Some(previous) = &previous {
            return ordered.between(key, previous[row], time - 1);
        }
        let (first, last) = (time.saturating_add(start), time.saturating_add(end));
        let range = ordered.between(key, first, last);
        let up_to_first = ordered.between(key, i64::MIN, first);
        if prevailing && !up_to_first.is_empty() { up_to_first.end - 1..range.end } else { range }
    };
    let ranges: Vec<Range<usize>> =
        shared.left.iter().zip(times.iter()).enumerate().map(window).collect();
    // Names mean the right table first. A left column has one value for each window.
    let rows = right.take(ordered.members.rows);
    let mut visible = rows.take(Vec::new());
    visible.fields.extend(left.take(Vec::new()).fields);
    let mut segments = Segments::ranges(&rows, &ranges);
    let mut results = Relation::without_columns(left.rows());
    for item in Binder::new(call.host, scope, &visible).items(&metrics)? {
        for position in
            item.formula.columns().into_iter().filter(|&position| position >= rows.fields.len())
        {
            segments.known.push((
                BoundExpr::Column(position),
                left.column(position - rows.fields.len()).clone(),
            ));
        }
        for (name, column) in item.reduce(call.host, &segments)? {
            results.push(&rows.fields[0].tables, name.into(), true, column);
        }
    }
    Ok(left.beside(results))
}

/// For each row, the time of the row before it with the same key.
fn previous_times(rows: Timeline, key_count: usize) -> Vec<i64> {
    let ordered = Ordered::new(rows, key_count);
    let mut previous = vec![i64::MIN; rows.times.len()];
    for position in ordered.members.ranges().flat_map(|range| range.skip(1)) {
        previous[ordered.members.rows[position] as usize] = ordered.times[position - 1];
    }
    previous
}
