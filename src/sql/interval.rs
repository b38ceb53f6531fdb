//! `group by interval(...)`: consecutive windows over a span of time, with those that have no rows
//! filled in.

use std::ops::Range;

use super::Relation;
use super::filter::Condition;
use crate::column::{Column, NO_ROW, NULL_F64, NULL_I64, Scalar, Type, calendar, memory};
use crate::error::{Result, bail};
use crate::expr::{BoundExpr, Input};
use crate::function::{Call, Host, Intrinsic};
use crate::kernels::groups::Groups;
use crate::kernels::join::asof::{Ordered, Timeline};
use crate::kernels::span::edges;
use crate::kernels::trading_days::Calendar;
use crate::kernels::windows::{Fill, Origin, WindowAssigner};
use crate::value::Value;

/// An `interval(...)` key of `group by`, with its arguments read.
pub struct Interval {
    /// Which key of `group by` it is.
    pub position: usize,
    ty: Type,
    /// With one, times and lengths are counted in its days.
    calendar: Option<&'static Calendar>,
    times: Vec<i64>,
    length: i64,
    /// A window starts with each of these.
    steps: WindowAssigner,
    /// `None` leaves out the windows without rows.
    fill: Option<Fill>,
    label_right: bool,
    /// The first and last times that `where` allows, if it says.
    bounds: (Option<i64>, Option<i64>),
}

/// The groups that an [`Interval`] makes: ranges of rows, and the keys of each.
pub struct Windows {
    pub rows: Relation,
    pub ranges: Vec<Range<usize>>,
    /// Every key of `group by`, for each window.
    pub keys: Vec<Column>,
    /// Which windows belong to each value of the other keys.
    series: Vec<Range<usize>>,
}

impl Interval {
    /// `key` is the call of `interval`.
    pub fn read(
        host: &mut dyn Host,
        key: &BoundExpr,
        position: usize,
        bounds: &Bounds,
        rows: &Relation,
    ) -> Result<Interval> {
        let Some(builtin) = key.builtin() else { bail!("expected a call of interval") };
        let args = key.operands().iter().map(|arg| arg.evaluate(host, rows));
        let mut args = args.collect::<Result<Vec<_>>>()?;
        Interval::new(&Call { host, builtin, args: &mut args, written: &[] }, position, bounds)
            .map_err(|error| key.locate(error.context("interval")))
    }

    fn new(call: &Call, position: usize, bounds: &Bounds) -> Result<Interval> {
        let column = call.vector(0)?;
        let ty = column.ty();
        if !ty.is_temporal() && !ty.is_integral() {
            return Err(call.wrong(0, "integral or temporal"));
        }
        let duration = call.scalar(1)?.as_duration();
        let calendar = duration.map(|own| call.runtime().markets.of(own)).transpose()?.flatten();
        if calendar.is_some() && !ty.has_day() {
            return Err(call.wrong(0, "times that have a day, for a duration in trading days"));
        }
        let place = |time: i64| match (calendar, calendar.and_then(|_| calendar::split(ty, time))) {
            (Some(calendar), Some((day, _))) => calendar.check(day).map(|()| calendar.number(day)),
            _ => Ok(time),
        };
        let ticks = |index: usize| match call.scalar(index)?.as_duration() {
            Some(own) if calendar.is_some() && own.count > 0 => {
                if Some(own.unit) != duration.map(|duration| duration.unit) {
                    return Err(call.wrong(index, "in the trading days of duration"));
                }
                Ok(own.count.into())
            }
            Some(duration) if duration.count > 0 => Ok(duration.ticks(ty)?),
            _ => call.positive(index).map(|ticks| ticks as i64),
        };
        let length = ticks(1)?;
        let step = if call.has(3) { ticks(3)? } else { length };
        if length % step != 0 {
            bail!("step must divide duration");
        }
        let fill = match call.scalar(2)? {
            Scalar::Symbol(_) | Scalar::String(_) => {
                let fills = [
                    ("prev", Some(&Fill::Previous)),
                    ("post", Some(&Fill::Next)),
                    ("linear", Some(&Fill::Linear)),
                    ("null", Some(&Fill::Null)),
                    ("none", None),
                ];
                call.choice(2, &fills)?.cloned()
            }
            value => Some(Fill::Value(value.clone())),
        };
        let is_right = |index| {
            if call.has(index) {
                call.choice(index, &[("left", false), ("right", true)])
            } else {
                Ok(false)
            }
        };
        let [lower, upper] = bounds.0.clone().map(|bound| {
            bound.and_then(|(value, shift)| Some(value.coerce(ty).ok()?.as_i64()? + shift))
        });
        let (lower, upper) = (lower.map(place).transpose()?, upper.map(place).transpose()?);
        let mut times = column.to_i64s()?.into_owned();
        if calendar.is_some() {
            times = times.into_iter().map(place).collect::<Result<_>>()?;
        }
        let counted_as = if calendar.is_some() { Type::Date } else { ty };
        let known = || times.iter().copied().filter(|&time| time != NULL_I64);
        let (first, last) = (lower.or(known().min()).unwrap_or(0), known().max().unwrap_or(0));
        // Integers and months have no days to start from.
        let midnight =
            if ty.is_integral() || ty == Type::Month { Origin::Epoch } else { Origin::StartDay };
        let midnight = midnight.time(counted_as, (first, last));
        let origin = match (call.flag("explicitOffset")?, call.arg(7)) {
            (true, _) if call.has(7) => bail!("origin cannot be given with explicitOffset"),
            (true, _) => lower.unwrap_or(midnight),
            (false, Value::Scalar(Scalar::Symbol(_) | Scalar::String(_))) => {
                match call.choice(7, &Origin::NAMES)? {
                    Origin::StartDay => midnight,
                    Origin::Epoch => place(0)?,
                    origin => origin.time(counted_as, (first, last)),
                }
            }
            (false, _) if call.has(7) => place(call.scalar(7)?.coerce(ty)?.as_i64().unwrap_or(0))?,
            (false, _) => midnight,
        };
        let (closed_right, label_right) = (is_right(5)?, is_right(6)?);
        Ok(Interval {
            position,
            ty,
            calendar,
            times,
            length,
            steps: WindowAssigner { origin, length: step, closed_right },
            fill,
            label_right,
            bounds: (lower, upper),
        })
    }

    pub fn windows(&self, other_keys: &[Column], rows: &Relation) -> Result<Windows> {
        let groups = if other_keys.is_empty() {
            Groups::single(rows.rows())
        } else {
            Groups::sorted(other_keys)?
        };
        let ordered =
            Ordered::new(Timeline { keys: &groups.ids, times: &self.times }, groups.count());
        let (mut ranges, mut labels, mut firsts, mut series) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let (shift, step) = (i64::from(self.steps.closed_right), self.steps.length);
        for group in 0..groups.count() as u32 {
            let times = &ordered.times[ordered.between(group, NULL_I64 + 1, i64::MAX)];
            let (Some(&first), Some(&last)) = (times.first(), times.last()) else { continue };
            let (mut start, last) = (
                self.steps.start_of(self.bounds.0.unwrap_or(first)),
                self.steps.start_of(self.bounds.1.unwrap_or(last)),
            );
            if self.fill.is_some() {
                memory::check_rows(
                    ranges
                        .len()
                        .saturating_add((last.saturating_sub(start) / step).max(0) as usize),
                    64,
                )?;
            }
            let before = ranges.len();
            while start <= last {
                let range = ordered.between(
                    group,
                    start + shift,
                    start.saturating_add(self.length - 1 + shift),
                );
                if range.is_empty() && self.fill.is_none() {
                    let Some(&next) =
                        times.get(times.partition_point(|&time| time < start + shift))
                    else {
                        break;
                    };
                    start = (self.steps.start_of(next) - self.length + step).max(start + step);
                    continue;
                }
                ranges.push(range);
                labels.push(if self.label_right {
                    start.saturating_add(self.length)
                } else {
                    start
                });
                firsts.push(groups.firsts[group as usize]);
                let Some(next) = start.checked_add(step) else { break };
                start = next;
            }
            series.push(before..ranges.len());
        }
        let mut keys: Vec<Column> = other_keys.iter().map(|key| key.take(&firsts)).collect();
        if let Some(calendar) = self.calendar {
            for label in &mut labels {
                *label = calendar::compose(self.ty, calendar.day(*label), 0);
            }
        }
        keys.insert(self.position, edges(self.ty, labels));
        Ok(Windows { rows: rows.take(ordered.members.rows), ranges, keys, series })
    }

    /// Fills the results that are missing: those of empty windows, and nulls.
    pub fn fill(&self, windows: &Windows, mut column: Column) -> Result<Column> {
        let Some(fill) = &self.fill else { return Ok(column) };
        let present = |row: usize| !windows.ranges[row].is_empty() && !column.is_null(row);
        let (mut before, mut after) = (vec![NO_ROW; column.len()], vec![NO_ROW; column.len()]);
        for series in &windows.series {
            let nearest = |rows: &mut dyn Iterator<Item = usize>, found: &mut [u32]| {
                rows.fold(NO_ROW, |seen, row| {
                    found[row] = if present(row) { row as u32 } else { seen };
                    found[row]
                })
            };
            nearest(&mut series.clone(), &mut before);
            nearest(&mut series.clone().rev(), &mut after);
        }
        let missing: Vec<u32> =
            (0..column.len() as u32).filter(|&row| before[row as usize] != row).collect();
        match fill {
            Fill::Linear if column.ty().is_numeric() => {
                let values = column.to_f64s()?;
                let between = |&row: &u32| match (before[row as usize], after[row as usize]) {
                    (NO_ROW, _) | (_, NO_ROW) => NULL_F64,
                    (a, b) => {
                        values[a as usize]
                            + (values[b as usize] - values[a as usize]) * f64::from(row - a)
                                / f64::from(b - a)
                    }
                };
                let filled = Column::from(missing.iter().map(between).collect::<Vec<_>>());
                column.put(&missing, &filled)?;
            }
            Fill::Previous | Fill::Linear => column = column.take(&before),
            Fill::Next => column = column.take(&after),
            Fill::Null => {
                column.put(&missing, &Column::nulls(column.column_type(), missing.len())?)?
            }
            Fill::Value(value) => {
                column.put(&missing, &Column::repeat(&value.cast(column.ty())?, missing.len())?)?
            }
        }
        Ok(column)
    }
}

/// The lower and upper bound that `where` puts on a time, each with the step that makes it
/// inclusive.
#[derive(Clone)]
pub struct Bounds([Option<(Scalar, i64)>; 2]);

impl Bounds {
    pub fn of(conditions: &[Condition], time: &BoundExpr) -> Bounds {
        let mut bounds = [None, None];
        let mut conditions: Vec<&BoundExpr> = conditions.iter().map(|own| &own.formula).collect();
        while let Some(condition) = conditions.pop() {
            let Some(test) = condition.intrinsic() else { continue };
            let (test, limit) = match condition.operands() {
                both if test == Intrinsic::And => {
                    conditions.extend(both);
                    continue;
                }
                [column, BoundExpr::Const(limit)] if column.same_as(time) => (Some(test), limit),
                [BoundExpr::Const(limit), column] if column.same_as(time) => {
                    (test.mirrored(), limit)
                }
                _ => continue,
            };
            match (test, limit) {
                (Some(Intrinsic::Between), Value::Pair(pair)) => {
                    bounds = [Some((pair.get(0), 0)), Some((pair.get(1), 0))]
                }
                (Some(Intrinsic::Ge), Value::Scalar(limit)) => bounds[0] = Some((limit.clone(), 0)),
                (Some(Intrinsic::Gt), Value::Scalar(limit)) => bounds[0] = Some((limit.clone(), 1)),
                (Some(Intrinsic::Le), Value::Scalar(limit)) => bounds[1] = Some((limit.clone(), 0)),
                (Some(Intrinsic::Lt), Value::Scalar(limit)) => {
                    bounds[1] = Some((limit.clone(), -1))
                }
                _ => {}
            }
        }
        Bounds(bounds)
    }
}
