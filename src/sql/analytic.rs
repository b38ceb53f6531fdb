//! Analytic functions: `f(x) over (partition by ... order by ... rows between ...)`. Results keep
//! the table's order.

use std::ops::Range;

use super::{Binder, Segments, aggregate, select};
use crate::column::{Column, NO_ROW, NULL_I64, Scalar, Unit};
use crate::error::{Result, bail};
use crate::expr::{BoundExpr, Input};
use crate::function::{Class, Intrinsic};
use crate::ir::Expr;
use crate::ir::query::{Analytic, Bound, Over, WindowFrame};
use crate::kernels::groups::{Groups, invert};
use crate::value::Value;

/// The rows in window order, and for each of them its partition and the rows that tie with it.
struct Ordering {
    order: Vec<u32>,
    partitions: Vec<Range<usize>>,
    peers: Vec<Range<usize>>,
    /// The values of `order by`, in window order.
    keys: Vec<Column>,
}

pub fn evaluate(binder: &mut Binder, over: &Over) -> Result<Column> {
    let ordering = Ordering::new(binder, over)?;
    let in_window_order = match over.analytic {
        Some(function) => analytic(binder, over, function, &ordering)?,
        None => aggregate_frames(binder, over, &ordering)?,
    };
    Ok(in_window_order.take(&invert(&ordering.order)))
}

fn analytic(
    binder: &mut Binder,
    over: &Over,
    function: Analytic,
    ordering: &Ordering,
) -> Result<Column> {
    let Ordering { order, partitions, peers, .. } = ordering;
    let rows = || (0..order.len()).map(|row| (row, &partitions[row], &peers[row]));
    let longs = |values: &mut dyn Iterator<Item = usize>| {
        Column::from(values.map(|value| value as i64).collect::<Vec<_>>())
    };
    Ok(match function {
        Analytic::RowNumber => longs(&mut rows().map(|(row, all, _)| row - all.start + 1)),
        Analytic::Rank => longs(&mut rows().map(|(_, all, ties)| ties.start - all.start + 1)),
        Analytic::DenseRank => longs(&mut rows().scan(0, |rank, (row, all, ties)| {
            *rank = if row == all.start { 1 } else { *rank + usize::from(row == ties.start) };
            Some(*rank)
        })),
        Analytic::PercentRank => rows()
            .map(|(_, all, ties)| (ties.start - all.start) as f64 / (all.len() - 1).max(1) as f64)
            .collect::<Vec<_>>()
            .into(),
        Analytic::CumeDist => rows()
            .map(|(_, all, ties)| (ties.end - all.start) as f64 / all.len() as f64)
            .collect::<Vec<_>>()
            .into(),
        Analytic::Ntile => {
            let tiles = count_argument(binder, over, 0, None)?.max(1);
            longs(&mut rows().map(|(row, all, _)| {
                let (size, larger, place) = (all.len() / tiles, all.len() % tiles, row - all.start);
                if place < larger * (size + 1) {
                    place / (size + 1) + 1
                } else {
                    (place - larger) / size + 1
                }
            }))
        }
        Analytic::Lead | Analytic::Lag => {
            let steps = count_argument(binder, over, 1, Some(1))?;
            let mut values = argument(binder, over, 0)?.take(order);
            if over.args.len() > 2 {
                values.append(&argument(binder, over, 2)?.take(order))?;
            }
            let source = |(row, all, _): (usize, &Range<usize>, _)| {
                let other = if function == Analytic::Lead {
                    row.checked_add(steps)
                } else {
                    row.checked_sub(steps)
                };
                other.filter(|other| all.contains(other)).unwrap_or(order.len() + row) as u32
            };
            values.take(&rows().map(source).collect::<Vec<_>>())
        }
        Analytic::FirstValue | Analytic::LastValue | Analytic::NthValue => {
            let nth = if function == Analytic::NthValue {
                count_argument(binder, over, 1, None)?.wrapping_sub(1)
            } else {
                0
            };
            let pick = |mut frame: Range<usize>| {
                if function == Analytic::LastValue { frame.next_back() } else { frame.nth(nth) }
            };
            let frames = ordering.frames(binder, over)?.into_iter();
            argument(binder, over, 0)?.take(
                &frames
                    .map(|frame| pick(frame).map_or(NO_ROW, |row| order[row]))
                    .collect::<Vec<_>>(),
            )
        }
    })
}

fn aggregate_frames(binder: &mut Binder, over: &Over, ordering: &Ordering) -> Result<Column> {
    let known = binder
        .host
        .function(&over.function)
        .or_else(|| binder.host.function(&over.function.to_ascii_lowercase()));
    let Some(function) = known.filter(|function| function.class() == Class::Aggregate) else {
        bail!(
            "'{}' is not an aggregate or analytic function, so it cannot be used with over",
            over.function
        )
    };
    let args = over.args.iter().map(|arg| binder.bind(arg)).collect::<Result<_>>()?;
    let formula = BoundExpr::Call { function, args, site: Default::default() };
    // Neighbours often share their frame, which is then computed once.
    let (mut distinct, mut ids) = (Vec::new(), Vec::new());
    for frame in ordering.frames(binder, over)? {
        if distinct.last() != Some(&frame) {
            distinct.push(frame);
        }
        ids.push(distinct.len() as u32 - 1);
    }
    let rows = binder.relation.take(ordering.order.clone());
    Ok(aggregate(binder.host, &formula, &Segments::ranges(&rows, &distinct))?.take(&ids))
}

fn argument(binder: &mut Binder, over: &Over, index: usize) -> Result<Column> {
    match over.args.get(index) {
        Some(code) => binder.column(code),
        None => bail!("{} needs at least {} arguments", over.function, index + 1),
    }
}

fn constant(binder: &mut Binder, code: &Expr) -> Result<Scalar> {
    match binder.bind(code)? {
        BoundExpr::Const(Value::Scalar(value)) => Ok(value),
        _ => bail!("an offset or count in an analytic function must be a constant"),
    }
}

fn count_argument(
    binder: &mut Binder,
    over: &Over,
    index: usize,
    default: Option<usize>,
) -> Result<usize> {
    let given = over.args.get(index).map(|code| constant(binder, code)).transpose()?;
    match given.map_or(default, |value| usize::try_from(value.as_i64()?).ok()) {
        Some(count) => Ok(count),
        None => bail!(
            "argument {} of {} must be an integer that is not negative",
            index + 1,
            over.function
        ),
    }
}

impl Ordering {
    fn new(binder: &mut Binder, over: &Over) -> Result<Ordering> {
        let keys =
            over.partition_by.iter().map(|key| binder.column(key)).collect::<Result<Vec<_>>>()?;
        let groups = if keys.is_empty() {
            Groups::from_ids(vec![0; binder.relation.rows()])
        } else {
            Groups::of(&keys)?
        };
        let mut members = groups.members();
        let keys =
            over.order_by.iter().map(|key| binder.column(&key.key)).collect::<Result<Vec<_>>>()?;
        if !keys.is_empty() {
            members.sort_by(&invert(&select::order(&over.order_by, keys.clone())?));
        }
        let keys: Vec<Column> = keys.iter().map(|key| key.take(&members.rows)).collect();
        let values =
            if keys.is_empty() { vec![0; members.rows.len()] } else { Groups::of(&keys)?.ids };
        let (mut partitions, mut peers) = (Vec::new(), Vec::new());
        for partition in members.ranges() {
            for ties in values[partition.clone()].chunk_by(|a, b| a == b) {
                peers.resize(peers.len() + ties.len(), peers.len()..peers.len() + ties.len());
            }
            partitions.resize(partition.end, partition);
        }
        Ok(Ordering { order: members.rows, partitions, peers, keys })
    }

    fn frames(&self, binder: &mut Binder, over: &Over) -> Result<Vec<Range<usize>>> {
        let default = WindowFrame {
            by_rows: false,
            start: Bound::UnboundedPreceding,
            end: Bound::CurrentRow,
        };
        let frame = over.frame.as_ref().unwrap_or(&default);
        let starts = self.edges(binder, over, frame.by_rows, &frame.start, false)?;
        let ends = self.edges(binder, over, frame.by_rows, &frame.end, true)?;
        Ok(starts.into_iter().zip(ends).map(|(start, end)| start..end.max(start)).collect())
    }

    /// For each row, the first row of its frame, or with `is_end` the row after the last.
    fn edges(
        &self,
        binder: &mut Binder,
        over: &Over,
        by_rows: bool,
        bound: &Bound,
        is_end: bool,
    ) -> Result<Vec<usize>> {
        let (offset, sign) = match bound {
            Bound::UnboundedPreceding => {
                return Ok(self.partitions.iter().map(|all| all.start).collect());
            }
            Bound::UnboundedFollowing => {
                return Ok(self.partitions.iter().map(|all| all.end).collect());
            }
            Bound::CurrentRow if by_rows => (0.into(), 1),
            Bound::CurrentRow => {
                return Ok(self
                    .peers
                    .iter()
                    .map(|ties| if is_end { ties.end } else { ties.start })
                    .collect());
            }
            Bound::Preceding(offset) => (constant(binder, offset)?, -1),
            Bound::Following(offset) => (constant(binder, offset)?, 1),
        };
        if by_rows {
            let Some(steps @ 0..) = offset.as_i64() else {
                bail!("a rows frame needs an integer that is not negative")
            };
            let edge = |row: usize| {
                (row as i64 + i64::from(is_end)).saturating_add(sign * steps).max(0) as usize
            };
            return Ok(self
                .partitions
                .iter()
                .enumerate()
                .map(|(row, all)| edge(row).clamp(all.start, all.end))
                .collect());
        }
        let [key] = &self.keys[..] else {
            bail!("a range frame with an offset needs exactly one order by column")
        };
        if !key.ty().is_integral() && !key.ty().is_temporal() {
            bail!("a range frame needs an integral or temporal order by column, not {}", key.ty());
        }
        let direction = if over.order_by[0].descending { -1 } else { 1 };
        let values = key.to_i64s()?;
        let targets = match offset.as_duration() {
            Some(duration)
                if matches!(duration.unit, Unit::Month | Unit::Year | Unit::BusinessDay) =>
            {
                let duration = crate::column::Duration {
                    count: duration.count * (sign * direction) as i32,
                    ..duration
                };
                let moved = binder.builtin(
                    Intrinsic::TemporalAdd,
                    vec![BoundExpr::Const(key.clone().into()), BoundExpr::Const(duration.into())],
                )?;
                moved.column(binder.host, binder.relation)?.to_i64s()?.into_owned()
            }
            duration => {
                let Some(ticks) = duration
                    .map(|duration| duration.ticks(key.ty()))
                    .transpose()?
                    .or(offset.as_i64())
                else {
                    bail!("a range frame needs an integer or a duration")
                };
                values
                    .iter()
                    .map(|&value| {
                        if value == NULL_I64 {
                            value
                        } else {
                            value.saturating_add(ticks * sign * direction)
                        }
                    })
                    .collect()
            }
        };
        let nulls_first = over.order_by[0].nulls_first.unwrap_or(direction > 0);
        let comes_before = |value: i64, target: i64| match (value, target) {
            _ if value == target => is_end,
            (NULL_I64, _) => nulls_first,
            (_, NULL_I64) => !nulls_first,
            _ => (value < target) == (direction > 0),
        };
        Ok(self
            .partitions
            .iter()
            .enumerate()
            .map(|(row, all)| {
                all.start
                    + values[all.clone()]
                        .partition_point(|&value| comes_before(value, targets[row]))
            })
            .collect())
    }
}
