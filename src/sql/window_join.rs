//! `wj` and `pwj`: each left row with aggregates over the right rows in a window around its time.

use std::ops::Range;

use rayon::prelude::*;

use super::join::{Index, Joined};
use super::{Binder, Item, Relation, Scope, Segments, metric_list};
use crate::column::{Buf, Column, NULL_I64, PARALLEL_ROWS, Scalar, Type};
use crate::error::{Result, bail};
use crate::expr::{BoundExpr, Input};
use crate::function::parallel::interruptibly;
use crate::function::{Call, Host};
use crate::kernels::groups::invert;
use crate::kernels::join::asof::{Ordered, Timeline, count_up_to};
use crate::kernels::join::keys::JoinKeys;
use crate::kernels::span::Span;
use crate::value::Value;

/// The offsets of a window such as `-5:0` or `-5s:0s`, in steps of the time type.
pub fn window_offsets(call: &Call, index: usize, ty: Type) -> Result<(i64, i64)> {
    let wrong = || call.wrong(index, WINDOW);
    let Value::Pair(pair) = call.arg(index) else { return Err(wrong()) };
    let ticks = |end: Scalar| match end.as_duration() {
        Some(duration) => Ok(duration.ticks(ty)?),
        None => end.as_i64().ok_or_else(wrong),
    };
    let (start, end) = (ticks(pair.get(0))?, ticks(pair.get(1))?);
    if start <= end { Ok((start, end)) } else { Err(wrong()) }
}

/// The windows of a join, and what is worked out for each.
pub struct Window {
    ends: [Scalar; 2],
    prevailing: bool,
    /// Whether it is `0:0`, which reaches back to the left row before.
    pub starts_at_previous_row: bool,
    /// Bound to the right side's columns and then the left's, which have one value for a window.
    metrics: Vec<Item>,
}

const WINDOW: &str = "an ascending pair of integers or durations";

fn count_of(end: &Scalar) -> Option<i64> {
    end.as_duration().map(|duration| duration.count.into()).or(end.as_i64())
}

impl Window {
    pub fn bind(
        call: &mut Call,
        scope: &Scope,
        [left, right]: [&Relation; 2],
        prevailing: bool,
    ) -> Result<Window> {
        let Value::Pair(pair) = call.arg(2) else { return Err(call.wrong(2, WINDOW)) };
        let ends = [pair.get(0), pair.get(1)];
        let [Some(start), Some(end)] = ends.each_ref().map(count_of) else {
            return Err(call.wrong(2, WINDOW));
        };
        let metrics = metric_list(call.arg(3))
            .ok_or_else(|| call.wrong(3, "metacode or a tuple of metacode"))?;
        let mut visible = right.clone();
        visible.fields.extend(left.fields.iter().cloned());
        let metrics = Binder::new(call.host, scope, &visible).items(&metrics)?;
        Ok(Window {
            ends,
            prevailing,
            starts_at_previous_row: (start, end) == (0, 0) && !prevailing,
            metrics,
        })
    }

    /// The metrics' columns, which count as the right table's.
    pub fn schema(&self, right: &Relation) -> Relation {
        let mut schema = Relation::without_columns(0);
        for name in self.metrics.iter().flat_map(|item| &item.names).filter(|name| !name.is_empty())
        {
            schema.push(
                &right.fields[0].tables,
                name.as_str().into(),
                true,
                Column::empty(Type::Void),
            );
        }
        schema
    }

    pub fn is_pure(&self) -> bool {
        self.metrics.iter().all(|item| item.formula.is_pure())
    }

    /// Adds the columns that the metrics read to those of each side.
    pub fn mark_columns(&self, right_width: usize, columns: &mut [Vec<usize>; 2]) {
        for column in self.metrics.iter().flat_map(|item| item.formula.columns()) {
            match column.checked_sub(right_width) {
                Some(left) => columns[0].push(left),
                None => columns[1].push(column),
            }
        }
    }

    pub fn hold(
        &self,
        host: &mut dyn Host,
        rows: Relation,
        keys: &JoinKeys,
        times: &Column,
    ) -> Result<Held<'_>> {
        let ty = times.ty();
        if !ty.is_temporal() && !ty.is_integral() {
            bail!("the last matching column must be temporal or integral, not {ty}");
        }
        let span = |end: &Scalar| match (end.as_duration(), count_of(end).unwrap_or(0)) {
            (Some(duration), count) if count != 0 => host.runtime().markets.span(duration, ty),
            (_, ticks) => Ok(Span::Ticks(ticks)),
        };
        let spans = [span(&self.ends[0])?, span(&self.ends[1])?];
        if spans[0].reach() > spans[1].reach() {
            bail!("window must be {WINDOW}, not {}:{}", self.ends[0], self.ends[1]);
        }
        let (ids, count, times) = (keys.ids.clone(), keys.count, times.to_i64_buf()?);
        let mut ordered = interruptibly(host, ids.len(), move || {
            Ok(Ordered::new(Timeline { keys: &ids, times: &times }, count))
        })?;
        let rows = rows.take(std::mem::take(&mut ordered.members.rows));
        Ok(Held { window: self, spans, key_count: keys.count, ordered, rows })
    }
}

/// The right side, in order of key and time.
pub struct Held<'a> {
    window: &'a Window,
    spans: [Span; 2],
    key_count: usize,
    ordered: Ordered,
    rows: Relation,
}

impl Held<'_> {
    /// The window of each of one key's left rows, given their times in order.
    fn windows_of(&self, key: u32, left_times: &[i64], windows: &mut [Range<usize>]) {
        let own = self.ordered.members.range(key);
        let times = &self.ordered.times[own.clone()];
        let (mut start, mut end, mut previous) = (0, 0, i64::MIN);
        for (&time, window) in left_times.iter().zip(windows).filter(|(time, _)| **time != NULL_I64)
        {
            let (first, last) = if self.window.starts_at_previous_row {
                (std::mem::replace(&mut previous, time), time - 1)
            } else {
                (self.spans[0].after(time), self.spans[1].after(time))
            };
            start = match first.checked_sub(1) {
                _ if self.window.prevailing => count_up_to(times, first, start).saturating_sub(1),
                Some(before) => count_up_to(times, before, start),
                None => 0,
            };
            end = count_up_to(times, last, end);
            *window = own.start + start..own.start + end.max(start);
        }
    }

    /// The right rows, or if the windows cover few of them just those, with the windows moved.
    fn covered(&self, windows: &mut [Range<usize>]) -> Option<Relation> {
        let mut filled = windows.iter().filter(|window| !window.is_empty());
        let (count, _) =
            filled.try_fold((0, 0..0), |(count, last): (usize, Range<usize>), next| {
                let is_later = last.start <= next.start && last.end <= next.end;
                is_later.then(|| (count + next.end - next.start.max(last.end), next.clone()))
            })?;
        if count > self.rows.rows() / 2 {
            return None;
        }
        let (mut rows, mut end) = (Vec::with_capacity(count), 0);
        for window in windows {
            if window.start < window.end {
                rows.extend(window.start.max(end) as u32..window.end as u32);
                end = window.end;
            }
            *window = rows.len() - window.len()..rows.len();
        }
        Some(self.rows.take(rows))
    }
}

impl Index for Held<'_> {
    fn probe(
        &self,
        host: &mut dyn Host,
        rows: &Relation,
        keys: &Buf<u32>,
        times: Option<Column>,
    ) -> Result<Joined> {
        let Some(times) = times else { bail!("a window join needs a time") };
        // In order of key and time, each window follows on from the one before. Rows whose key the
        // right side lacks come last.
        let keys: Vec<u32> = keys.iter().map(|&key| key.min(self.key_count as u32)).collect();
        let left =
            Ordered::new(Timeline { keys: &keys, times: &times.to_i64s()? }, self.key_count + 1);
        let mut windows = vec![0..0; keys.len()];
        let mut rest = &mut windows[..];
        let of_keys = left.members.ranges().zip(0..).filter(|(own, _)| !own.is_empty());
        let of_keys = of_keys.filter_map(|(own, key)| {
            Some((key, rest.split_off_mut(..own.len())?, &left.times[own]))
        });
        let fill = |(key, windows, times): (u32, &mut [Range<usize>], &[i64])| {
            self.windows_of(key, times, windows)
        };
        if keys.len() < PARALLEL_ROWS {
            of_keys.for_each(fill);
        } else {
            of_keys.collect::<Vec<_>>().into_par_iter().for_each(fill);
        }
        let covered = self.covered(&mut windows);
        let mut segments = Segments::ranges(covered.as_ref().unwrap_or(&self.rows), &windows);
        let mut columns = [Vec::new(), Vec::new()];
        self.window.mark_columns(self.rows.width(), &mut columns);
        for &column in &columns[0] {
            let values = rows.column(column).take(&left.members.rows);
            segments.known.push((BoundExpr::Column(self.rows.width() + column), values));
        }
        let mut results = Relation::without_columns(rows.rows());
        for item in &self.window.metrics {
            item.reduce(host, &segments)?
                .into_iter()
                .for_each(|column| results.push_unnamed(column));
        }
        Ok(Joined { probing: None, held: results.take(invert(&left.members.rows)) })
    }
}
