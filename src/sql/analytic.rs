//! Analytic functions: `f(x) over (partition by ... order by ... rows between ...)`. Results keep
//! the table's order.

use std::ops::Range;
use std::sync::Arc;

use super::order::{OrderKey, order};
use super::{Binder, Relation, Segments, aggregate};
use crate::column::{Column, NO_ROW, NULL_I64, Scalar};
use crate::error::{Result, bail};
use crate::expr::{BoundExpr, Input, Subquery, spread};
use crate::function::{Class, Function, Host};
use crate::ir::query::{self, Analytic, Bound};
use crate::ir::{Expr, Name};
use crate::kernels::groups::{Groups, differs_from_previous};
use crate::kernels::span::Span;
use crate::runtime::Runtime;
use crate::value::Value;

/// A call with an `over` clause, bound.
#[derive(Debug)]
struct Over {
    name: Name,
    function: Applied,
    args: Vec<BoundExpr>,
    partition_by: Vec<BoundExpr>,
    order_by: Vec<OrderKey>,
    /// Whether the frame is of `rows`, as opposed to a `range`.
    by_rows: bool,
    frame: [Edge; 2],
    columns: Vec<usize>,
}

#[derive(Debug)]
enum Applied {
    Analytic(Analytic),
    Aggregate(Function),
}

/// One end of a frame.
#[derive(Debug)]
enum Edge {
    First,
    Last,
    CurrentRow,
    /// So far after the row, or with a sign of -1 before it.
    Offset(Scalar, i64),
}

pub fn bind(binder: &mut Binder, over: &query::Over) -> Result<BoundExpr> {
    let named = |name: &str| binder.host.function(name);
    let aggregate = || {
        let known = named(&over.function).or_else(|| named(&over.function.to_ascii_lowercase()));
        known.filter(|function| function.class() == Class::Aggregate).map(Applied::Aggregate)
    };
    let Some(function) = over.analytic.map(Applied::Analytic).or_else(aggregate) else {
        bail!(
            "'{}' is not an aggregate or analytic function, so it cannot be used with over",
            over.function
        )
    };
    let mut all =
        |codes: &[Expr]| codes.iter().map(|code| binder.bind(code)).collect::<Result<Vec<_>>>();
    let (args, partition_by) = (all(&over.args)?, all(&over.partition_by)?);
    let order_by = OrderKey::bind_all(binder, &over.order_by)?;
    let mut edge = |bound: &Bound| -> Result<Edge> {
        Ok(match bound {
            Bound::UnboundedPreceding => Edge::First,
            Bound::UnboundedFollowing => Edge::Last,
            Bound::CurrentRow => Edge::CurrentRow,
            Bound::Preceding(offset) => Edge::Offset(constant(&binder.bind(offset)?)?, -1),
            Bound::Following(offset) => Edge::Offset(constant(&binder.bind(offset)?)?, 1),
        })
    };
    let (by_rows, frame) = match &over.frame {
        Some(frame) => (frame.by_rows, [edge(&frame.start)?, edge(&frame.end)?]),
        None => (false, [Edge::First, Edge::CurrentRow]),
    };
    let formulas = args.iter().chain(&partition_by).chain(order_by.iter().map(|key| &key.formula));
    let (name, columns) = (over.function.clone(), formulas.flat_map(BoundExpr::columns).collect());
    Ok(BoundExpr::Subquery(Arc::new(Over {
        name,
        function,
        args,
        partition_by,
        order_by,
        by_rows,
        frame,
        columns,
    })))
}

/// The rows in window order, and for each of them its partition and the rows that tie with it.
struct Ordering {
    order: Vec<u32>,
    partitions: Vec<Range<usize>>,
    peers: Vec<Range<usize>>,
    /// The values of `order by`, in window order.
    keys: Vec<Column>,
}

impl Subquery for Over {
    fn columns(&self) -> &[usize] {
        &self.columns
    }

    fn evaluate(&self, host: &mut dyn Host, input: &dyn Input) -> Result<Value> {
        let mut rows = Relation::without_columns(input.rows());
        for position in 0..self.columns.iter().max().map_or(0, |last| last + 1) {
            if self.columns.contains(&position) {
                rows.push_unnamed(spread(&input.value(position), input.rows())?);
            } else {
                rows.push_absent();
            }
        }
        let ordering = Ordering::new(host, self, &rows)?;
        let in_window_order = match &self.function {
            Applied::Analytic(function) => analytic(host, self, *function, &rows, &ordering)?,
            Applied::Aggregate(function) => {
                aggregate_frames(host, self, function, &rows, &ordering)?
            }
        };
        Ok(in_window_order.permute(&ordering.order).into())
    }
}

fn analytic(
    host: &mut dyn Host,
    over: &Over,
    function: Analytic,
    input: &Relation,
    ordering: &Ordering,
) -> Result<Column> {
    let runtime = host.runtime().clone();
    let mut argument = |index: usize| match over.args.get(index) {
        Some(formula) => formula.column(host, input),
        None => bail!("{} needs at least {} arguments", over.name, index + 1),
    };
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
            let tiles = count_argument(over, 0, None)?.max(1);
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
            let steps = count_argument(over, 1, Some(1))?;
            let mut values = argument(0)?.take(order);
            if over.args.len() > 2 {
                values.append(&argument(2)?.take(order))?;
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
                count_argument(over, 1, None)?.wrapping_sub(1)
            } else {
                0
            };
            let pick = |mut frame: Range<usize>| {
                if function == Analytic::LastValue { frame.next_back() } else { frame.nth(nth) }
            };
            let frames = ordering.frames(&runtime, over)?.into_iter();
            argument(0)?.take(
                &frames
                    .map(|frame| pick(frame).map_or(NO_ROW, |row| order[row]))
                    .collect::<Vec<_>>(),
            )
        }
    })
}

fn aggregate_frames(
    host: &mut dyn Host,
    over: &Over,
    function: &Function,
    rows: &Relation,
    ordering: &Ordering,
) -> Result<Column> {
    let formula = BoundExpr::Call {
        function: function.clone(),
        args: over.args.clone(),
        site: Default::default(),
    };
    // Neighbours often share their frame, which is then computed once.
    let (mut distinct, mut ids) = (Vec::new(), Vec::new());
    for frame in ordering.frames(host.runtime(), over)? {
        if distinct.last() != Some(&frame) {
            distinct.push(frame);
        }
        ids.push(distinct.len() as u32 - 1);
    }
    let rows = rows.take(ordering.order.clone());
    Ok(aggregate(host, &formula, &Segments::ranges(&rows, &distinct))?.take(&ids))
}

fn constant(formula: &BoundExpr) -> Result<Scalar> {
    match formula {
        BoundExpr::Const(Value::Scalar(value)) => Ok(value.clone()),
        _ => bail!("an offset or count in an analytic function must be a constant"),
    }
}

fn count_argument(over: &Over, index: usize, default: Option<usize>) -> Result<usize> {
    let given = over.args.get(index).map(constant).transpose()?;
    match given.map_or(default, |value| usize::try_from(value.as_i64()?).ok()) {
        Some(count) => Ok(count),
        None => {
            bail!("argument {} of {} must be an integer that is not negative", index + 1, over.name)
        }
    }
}

impl Ordering {
    fn new(host: &mut dyn Host, over: &Over, rows: &Relation) -> Result<Ordering> {
        let keys = over
            .partition_by
            .iter()
            .map(|key| key.column(host, rows))
            .collect::<Result<Vec<_>>>()?;
        let groups = if keys.is_empty() { Groups::single(rows.rows()) } else { Groups::of(&keys)? };
        let keys = OrderKey::values(host, &over.order_by, rows)?;
        let order = order(host, &over.order_by, keys.clone())?;
        let members = groups.members_in(&order);
        let keys: Vec<Column> = keys.iter().map(|key| key.take(&members.rows)).collect();
        let mut is_new = vec![false; members.rows.len()];
        for key in &keys {
            let differs = differs_from_previous(key)?;
            is_new.iter_mut().zip(differs).for_each(|(is_new, differs)| *is_new |= differs);
        }
        let (mut partitions, mut peers) = (Vec::new(), Vec::new());
        for partition in members.ranges() {
            for ties in is_new[partition.clone()].chunk_by(|_, is_new| !is_new) {
                peers.resize(peers.len() + ties.len(), peers.len()..peers.len() + ties.len());
            }
            partitions.resize(partition.end, partition);
        }
        Ok(Ordering { order: members.rows, partitions, peers, keys })
    }

    fn frames(&self, runtime: &Runtime, over: &Over) -> Result<Vec<Range<usize>>> {
        let (starts, ends) = (self.edges(runtime, over, false)?, self.edges(runtime, over, true)?);
        Ok(starts.into_iter().zip(ends).map(|(start, end)| start..end.max(start)).collect())
    }

    /// For each row, the first row of its frame, or with `is_end` the row after the last.
    fn edges(&self, runtime: &Runtime, over: &Over, is_end: bool) -> Result<Vec<usize>> {
        let (offset, sign) = match &over.frame[usize::from(is_end)] {
            Edge::First => {
                return Ok(self.partitions.iter().map(|all| all.start).collect());
            }
            Edge::Last => {
                return Ok(self.partitions.iter().map(|all| all.end).collect());
            }
            Edge::CurrentRow if over.by_rows => (0.into(), 1),
            Edge::CurrentRow => {
                return Ok(self
                    .peers
                    .iter()
                    .map(|ties| if is_end { ties.end } else { ties.start })
                    .collect());
            }
            Edge::Offset(offset, sign) => (offset.clone(), *sign),
        };
        if over.by_rows {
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
        let span = match (offset.as_duration(), offset.as_i64()) {
            (Some(duration), _) => runtime.markets.span(duration, key.ty())?,
            (_, Some(ticks)) => Span::Ticks(ticks),
            _ => bail!("a range frame needs an integer or a duration"),
        };
        let target = |value: i64| match value {
            NULL_I64 => value,
            _ if sign * direction < 0 => span.before(value),
            _ => span.after(value),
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
                let target = target(values[row]);
                all.start
                    + values[all.clone()].partition_point(|&value| comes_before(value, target))
            })
            .collect())
    }
}
