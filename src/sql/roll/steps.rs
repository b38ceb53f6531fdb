//! The arguments of `roll`, and the steps that they cut each context into.
//!
//! Every kind of step gives each row a place on an axis that ascends within its context. A window
//! is a range of it.

use std::ops::Range;

use crate::column::calendar::{self, NANOS_PER_DAY, Unit};
use crate::column::{Column, NULL_I64, Native, Type, memory};
use crate::error::{Result, bail};
use crate::function::Call;
use crate::kernels::windows::{Fill, Origin, Pauses, WindowAssigner};
use crate::value::Value;

const X: usize = 0;
const STEP: usize = 1;
const STEP_TYPE: usize = 2;
const FILL: usize = 3;
const CLOSED: usize = 4;
const ORIGIN: usize = 5;
const EXCLUDE: usize = 6;
const LABEL: usize = 7;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Time,
    Row,
    Volume,
    CumulativeVolume,
    Listed,
}

struct Step {
    context: Range<usize>,
    places: Range<i64>,
}

/// The steps that `roll` cuts its rows into, with the label of each.
pub struct Steps {
    kind: Kind,
    /// The type whose ticks the axis counts.
    ty: Type,
    axis: Vec<i64>,
    steps: Vec<Step>,
    /// `None` leaves out the steps without rows.
    pub fill: Option<Fill>,
    pub labels: Column,
}

impl Steps {
    pub fn new(call: &Call, contexts: &[Range<usize>]) -> Result<Steps> {
        use Kind::*;
        let kinds = [
            ("time", Time),
            ("row", Row),
            ("volume", Volume),
            ("cumvol", CumulativeVolume),
            ("window", Listed),
        ];
        let kind = choice(call, STEP_TYPE, &kinds)?;
        let fill = choice(
            call,
            FILL,
            &[("none", None), ("null", Some(&Fill::Null)), ("prev", Some(&Fill::Previous))],
        )?
        .cloned();
        if call.has(LABEL) && kind != Listed {
            bail!("label needs stepType='window'");
        }
        let values = call.vector(X)?;
        if values.len() != contexts.last().map_or(0, |context| context.end) || !values.is_flat() {
            return Err(call.wrong(X, "a column"));
        }
        let mut steps = Steps {
            kind,
            ty: values.ty(),
            axis: Vec::new(),
            steps: Vec::new(),
            fill,
            labels: values.slice(0..0),
        };
        match kind {
            Time => steps.by_time(call, contexts)?,
            Listed => steps.by_list(call, contexts)?,
            _ => steps.by_amount(call, contexts)?,
        }
        Ok(steps)
    }

    /// For each step, the rows of its context.
    pub fn contexts(&self) -> impl Iterator<Item = Range<usize>> {
        self.steps.iter().map(|step| step.context.clone())
    }

    pub fn emptiness(&self) -> impl Iterator<Item = bool> {
        self.steps.iter().map(|step| self.rows(&step.context, step.places.clone()).is_empty())
    }

    /// For each step, the rows of the window that ends with it: the step itself, or one of a moving
    /// function's length.
    pub fn windows(&self, length: Option<&Value>) -> Result<Vec<Range<usize>>> {
        let scalar = length.and_then(Value::as_scalar);
        let (duration, count) = (
            scalar.and_then(|scalar| scalar.as_duration()),
            scalar.and_then(|scalar| scalar.as_i64()),
        );
        let step = self.steps.first().map_or(1, |step| step.places.end - step.places.start);
        let length = match (self.kind, duration, count) {
            _ if length.is_none() => None,
            (Kind::Listed, ..) => None,
            (Kind::Time, Some(duration), _) if duration.count > 0 => Some(duration.ticks(self.ty)?),
            (Kind::Row, None, Some(rows @ 1..)) => Some(rows),
            (_, None, Some(steps @ 1..)) => Some(steps.saturating_mul(step)),
            _ => bail!(
                "window must be a positive integer, or with stepType='time' a positive duration"
            ),
        };
        let window = |Step { context, places }: &Step| {
            self.rows(
                context,
                length.map_or(places.start, |length| places.end.saturating_sub(length))..places.end,
            )
        };
        Ok(self.steps.iter().map(window).collect())
    }

    fn rows(&self, context: &Range<usize>, places: Range<i64>) -> Range<usize> {
        let row = |place: i64| {
            context.start + self.axis[context.clone()].partition_point(|&own| own < place)
        };
        row(places.start)..row(places.end)
    }

    /// Adds a context's steps of one length that start at `origin`, up to the one that holds the
    /// place `last`.
    fn cut(&mut self, context: &Range<usize>, origin: i64, length: i64, last: i64) -> Result<()> {
        let start_of = |place: i64| WindowAssigner::new(origin, length).start_of(place);
        let mut next = Some(start_of(self.axis[context.start]));
        if self.fill.is_some() {
            let count = last.saturating_sub(self.axis[context.start]).max(0) / length;
            memory::check_rows(self.steps.len().saturating_add(count as usize), 64)?;
        }
        while let Some(start) = next.filter(|&start| start <= last) {
            let Some(end) = start.checked_add(length) else {
                bail!("step is too long for these values of X")
            };
            self.steps.push(Step { context: context.clone(), places: start..end });
            let later = self.rows(context, end..i64::MAX).next();
            next = if self.fill.is_none() {
                later.map(|row| start_of(self.axis[row]))
            } else {
                Some(end)
            };
        }
        Ok(())
    }

    fn by_time(&mut self, call: &Call, contexts: &[Range<usize>]) -> Result<()> {
        let (ty, times) = (self.ty, ascending_times(call, contexts)?);
        let Some(step) = call.scalar(STEP)?.as_duration().filter(|step| step.count > 0) else {
            return Err(call.wrong(STEP, "a positive duration"));
        };
        let pauses = pauses(call, ty)?;
        if matches!(step.unit, Unit::Month | Unit::Year) {
            if !ty.has_date() || !pauses.is_empty() {
                bail!("a step of months needs X to have dates, and cannot be used with exclude");
            }
            self.ty = Type::Month;
        }
        let (axis_type, length) = (self.ty, step.ticks(self.ty)?);
        let place = |time: i64| calendar::convert(ty, axis_type, pauses.remove(time));
        let shift = choice(call, CLOSED, &[("left", 0), ("right", 1)])?;
        if let Some(row) = times.iter().position(|&time| pauses.holds(time - shift)) {
            bail!(
                "{} lies in an excluded period: leave such rows out with where",
                call.vector(X)?.get(row)
            );
        }
        self.axis = times.iter().map(|&time| place(time - shift)).collect();
        let origins =
            [("start_day", Origin::StartDay), ("start", Origin::Start), ("epoch", Origin::Epoch)];
        let origin = choice(call, ORIGIN, &origins)?;
        for context in contexts {
            let origin = place(origin.time(ty, (times[context.start], times[context.end - 1])));
            self.cut(context, origin, length, self.axis[context.end - 1])?;
        }
        let end = |step: &Step| match calendar::convert(axis_type, ty, step.places.end) {
            NULL_I64 => NULL_I64,
            end => pauses.restore(end - 1).saturating_add(1),
        };
        self.labels = Column::from_i64s(ty, self.steps.iter().map(end).collect());
        if (0..self.labels.len()).any(|step| self.labels.is_null(step)) {
            bail!("step is too long for these values of X");
        }
        Ok(())
    }

    /// A row lies where the rows before it have brought the total. The last step counts only if it
    /// is full.
    fn by_amount(&mut self, call: &Call, contexts: &[Range<usize>]) -> Result<()> {
        let values = call.vector(X)?;
        if self.kind == Kind::Row {
            let length = call.positive(STEP)? as i64;
            self.axis = contexts.iter().flat_map(|context| 0..context.len() as i64).collect();
            contexts.iter().try_for_each(|context| {
                self.cut(context, 0, length, context.len() as i64 - length)
            })?;
        } else {
            let length = Some(call.float(STEP)?)
                .filter(|&step| step > 0.0)
                .ok_or_else(|| call.wrong(STEP, "positive"))?;
            let amounts = values
                .ty()
                .is_numeric()
                .then(|| values.to_f64s())
                .ok_or_else(|| call.wrong(X, "numeric"))??;
            for context in contexts {
                let mut total = 0.0;
                for &amount in &amounts[context.clone()] {
                    self.axis.push((total / length) as i64);
                    let next = if self.kind == Kind::Volume { total + amount } else { amount };
                    if !amount.is_null() && next < total {
                        bail!("the volume in X must not fall within a group");
                    }
                    total = next.max(total);
                }
                if total / length >= i64::MAX as f64 {
                    bail!("step is too small for the volume in X");
                }
                self.cut(context, 0, 1, (total / length) as i64 - 1)?;
            }
        }
        self.labels = values.take(&super::last_rows(&self.windows(None)?));
        Ok(())
    }

    fn by_list(&mut self, call: &Call, contexts: &[Range<usize>]) -> Result<()> {
        let wrong = || call.wrong(STEP, "a tuple of the windows' starts and their later ends");
        let Value::Tuple(step) = call.arg(STEP) else { return Err(wrong()) };
        let [starts, ends] = &step.items[..] else { return Err(wrong()) };
        let (starts, ends) =
            (starts.to_column()?.coerce(self.ty)?, ends.to_column()?.coerce(self.ty)?);
        let windows: Vec<Range<i64>> = starts
            .to_i64s()?
            .iter()
            .zip(&*ends.to_i64s()?)
            .map(|(&start, &end)| start..end)
            .collect();
        if starts.len() != ends.len() || windows.iter().any(Range::is_empty) {
            return Err(wrong());
        }
        let labels =
            if call.has(LABEL) { Column::from_strings(call.strings(LABEL)?)? } else { ends };
        if labels.len() != windows.len() {
            return Err(call.wrong(LABEL, "one name for each window"));
        }
        memory::check_rows(contexts.len().saturating_mul(windows.len()), 64)?;
        let shift = choice(call, CLOSED, &[("left", 0), ("right", 1)])?;
        self.axis = ascending_times(call, contexts)?.iter().map(|time| time - shift).collect();
        let mut chosen = Vec::new();
        for context in contexts {
            for (places, window) in windows.iter().cloned().zip(0..) {
                if self.fill.is_some() || !self.rows(context, places.clone()).is_empty() {
                    self.steps.push(Step { context: context.clone(), places });
                    chosen.push(window);
                }
            }
        }
        self.labels = labels.take(&chosen);
        Ok(())
    }
}

/// The first choice is the default.
fn choice<T: Copy>(call: &Call, index: usize, choices: &[(&str, T)]) -> Result<T> {
    if call.has(index) { call.choice(index, choices) } else { Ok(choices[0].1) }
}

fn ascending_times(call: &Call, contexts: &[Range<usize>]) -> Result<Vec<i64>> {
    let column =
        Some(call.vector(X)?).filter(|column| column.ty().is_temporal() && column.is_flat());
    let times = column.ok_or_else(|| call.wrong(X, "temporal"))?.to_i64s()?;
    if times.contains(&NULL_I64)
        || !contexts.iter().all(|context| times[context.clone()].is_sorted())
    {
        bail!("X must ascend within each group and have no nulls: csort puts it in order");
    }
    Ok(times.into_owned())
}

fn pauses(call: &Call, ty: Type) -> Result<Pauses> {
    let tick = ty.tick_nanos().unwrap_or(NANOS_PER_DAY);
    let period = |value: &Value| {
        let Value::Pair(pair) = value else { return None };
        let nanos = pair.ty().tick_nanos().filter(|_| pair.ty().is_time_of_day())?;
        let ticks = |end: usize| Some(pair.get(end).as_i64()?.checked_mul(nanos)? / tick);
        Some(ticks(0)?..ticks(1)?).filter(|period| !period.is_empty())
    };
    let periods: Option<Vec<_>> = match call.arg(EXCLUDE) {
        _ if !call.has(EXCLUDE) => Some(Vec::new()),
        Value::Tuple(periods) => periods.items.iter().map(period).collect(),
        one => period(one).map(|period| vec![period]),
    };
    match periods {
        Some(periods) if periods.is_sorted_by(|a, b| a.end <= b.start) => {
            Ok(Pauses::new(ty, periods))
        }
        _ => Err(call.wrong(EXCLUDE, "pairs of times of day, in ascending order")),
    }
}
