//! Functions that relate each row to earlier or later ones.

use std::marker::PhantomData;

use super::forms::{self, Made, scans};
use super::{Arguments, catalogue};
use crate::builtins::shared::in_form_of;
use crate::column::{Column, NO_ROW, Scalar, Type, memory};
use crate::error::{Result, bail};
use crate::function::lift::{self, Over};
use crate::function::{Call, Property, WindowState};
use crate::kernels::arithmetic::Arithmetic::{Ratio, Sub};
use crate::kernels::arithmetic::Sign;
use crate::kernels::compare::Comparison;
use crate::kernels::select::{are_null, choose, extreme, fill_nulls, mask, reversed, shift};
use crate::kernels::stats::compute_type::{Bytes, with_compute_type};
use crate::kernels::stats::incremental::{composite, incremental, of_array_rows};
use crate::kernels::stats::scan::{FillForward, Lag, Length, PreviousRun, Recurrence, RowsToReach};
use crate::value::Value;

scans! {
    /// Each element's predecessor.
    "prev(X)", Anything, |args| lag(args, Length::Rows(1)), run = |call| shifted(call, 1);
    /// Each element's successor.
    "next(X)", Anything, looks_ahead, run = |call| shifted(call, -1);
    /// Moves elements later by `steps`, or earlier if it is negative. An indexed series can move by a duration.
    "move(X, steps)", Anything, moved, run = |call| match call.scalar(1)?.as_duration() {
        Some(_) => forms::batch(call, Over::Anything, &moved),
        None => shifted(call, call.int(1)?),
    }, properties = &[Property::KeepsWindow];
    /// The last value that is at least `window` earlier along `T`.
    "tmove(T, X, window)", Anything, |args| lag(args, args.length("window")?);
    /// Each value less the one `n` rows before.
    "deltas(X, [n=1])", Numbers, |args| versus_earlier(args, difference), run = |call| versus_shifted(call, difference);
    /// Each value divided by the one before.
    "ratios(X)", Numbers, |args| versus_earlier(args, ratio), run = |call| versus_shifted(call, ratio);
    /// The change from `n` rows before, as a share of that value.
    "percentChange(X, [n=1])", Numbers, |args| versus_earlier(args, growth), run = |call| versus_shifted(call, growth);
    /// The value of the run of equal values before each element's own.
    "prevState(X)", Anything, previous_run;
    /// The value of the run of equal values after each element's own.
    "nextState(X)", Anything, looks_ahead, run = |call| lift::columnwise(call.arg(0), Over::Anything, |values| {
        Ok(reversed(&previous_run(&Arguments::typed(call, values.ty(), None))?.run(None, &[reversed(values)])?[0]))
    });
    /// The greatest of the high less the low, and of the distances of each from the previous close.
    "trueRange(high, low, close)", Numbers, true_range;
    /// How many rows, counted backward, it takes for the sum of `X` to reach `Y`; 0 if they never do.
    "sumbars(X, Y)", Numbers, |_| Ok(incremental(RowsToReach, Type::Int));
    /// Each result is `input` plus the results before it times `coeffs`, starting from `init`. A scalar `input` is a count of steps.
    "iterate(init, coeffs, input)", Numbers, recurrence, run = iterate;
    /// For each group, the running sum of what its present members have accumulated.
    "dynamicGroupCumsum(cumValue, prevCumValue, membership, prevMembership, groupCount)", Numbers, |args| group_totals(args, args.ty);
    /// For each group, how many members it has at present.
    "dynamicGroupCumcount(membership, prevMembership, groupCount)", Numbers, |args| group_totals(args, Type::Bool);
}

fn lag(args: &Arguments, length: Length) -> Made {
    if args.array {
        return Ok(of_array_rows(
            incremental(Lag::<Bytes>(length, PhantomData), Type::Blob),
            args.ty,
        ));
    }
    Ok(with_compute_type!(args.ty, T => incremental(Lag::<T>(length, PhantomData), args.ty)))
}

fn looks_ahead(_: &Arguments) -> Made {
    bail!("a stream cannot look at rows that have not yet arrived")
}

fn moved(args: &Arguments) -> Made {
    match args.int(1) {
        Ok(..0) => looks_ahead(args),
        Ok(steps) => lag(args, Length::Rows(steps as usize)),
        Err(_) => lag(args, args.length("steps")?),
    }
}

fn shifted(call: &Call, steps: i64) -> Result<Value> {
    match call.arg(0) {
        tuple @ Value::Tuple(_) => in_form_of(tuple, shift(&tuple.to_column()?, steps)?),
        other => lift::columnwise(other, Over::Anything, |values| shift(values, steps)),
    }
}

type Relation = fn(&Column, &Column) -> Result<Column>;

fn difference(now: &Column, then: &Column) -> Result<Column> {
    Sub.columns(now, then)
}

fn ratio(now: &Column, then: &Column) -> Result<Column> {
    Ratio.columns(now, then)
}

fn growth(now: &Column, then: &Column) -> Result<Column> {
    Sub.columns(&ratio(now, then)?, &vec![1.0].into())
}

/// The rows of array vectors relate position by position, with null where the earlier row is too short.
fn related(relation: Relation, now: &Column, then: &Column) -> Result<Column> {
    let (Some(now), Some(then)) = (now.arrays(), then.arrays()) else { return relation(now, then) };
    let partners = |row| {
        then.range(row)
            .map(|at| at as u32)
            .chain(std::iter::repeat(NO_ROW))
            .take(now.range(row).len())
    };
    let earlier = then.values().take(&(0..now.len()).flat_map(partners).collect::<Vec<_>>());
    Ok(Column::from_arrays(now.with_values(relation(now.values(), &earlier)?)))
}

fn versus_shifted(call: &Call, relation: Relation) -> Result<Value> {
    let steps = call.optional(1, Call::int)?.unwrap_or(1);
    lift::columnwise(call.arg(0), Over::Numbers, |values| {
        related(relation, values, &shift(values, steps)?)
    })
}

fn versus_earlier(args: &Arguments, relation: Relation) -> Made {
    let earlier = lag(args, Length::Rows(args.optional(1, Call::count)?.unwrap_or(1)))?;
    Ok(composite(vec![earlier], move |columns, run| {
        Ok(vec![related(relation, &columns[0], &run(0, columns)?)?])
    }))
}

fn previous_run(args: &Arguments) -> Made {
    Ok(with_compute_type!(args.ty, T => incremental(PreviousRun::<T>(PhantomData), args.ty)))
}

pub fn forward_filling(call: &mut Call) -> Result<Box<dyn WindowState>> {
    let limit = call.optional(1, Call::positive)?.unwrap_or(usize::MAX);
    forms::streaming(call, &|args| {
        Ok(
            with_compute_type!(args.ty, T => incremental(FillForward::<T>(limit, PhantomData), args.ty)),
        )
    })
}

pub fn row_numbers(call: &mut Call) -> Result<Box<dyn WindowState>> {
    forms::streaming(call, &|args| {
        let sizes = (catalogue::SIZE.make)(args)?.running(None);
        Ok(composite(vec![sizes], |columns, run| {
            Ok(vec![Sub.columns(&run(0, columns)?, &vec![1].into())?])
        }))
    })
}

fn true_range(_: &Arguments) -> Made {
    let previous = incremental(Lag::<f64>(Length::Rows(1), PhantomData), Type::Double);
    Ok(composite(vec![previous], |columns, run| {
        let (high, low, close) = (&columns[0], &columns[1], &run(0, &columns[2..])?);
        let [range, up, down] = [(high, low), (high, close), (low, close)]
            .map(|(a, b)| Sign::Absolute.column(&Sub.columns(a, b)?));
        let widest = extreme(&extreme(&range?, &up?, true, false)?, &down?, true, false)?;
        Ok(vec![mask(&widest, &are_null(close, true))?])
    }))
}

fn recurrence(args: &Arguments) -> Made {
    let (initial, coefficients) = (args.column(0)?, args.column(1)?);
    if initial.len() != coefficients.len() || initial.is_empty() {
        return Err(args.wrong(1, "as long as init, and not empty"));
    }
    let zeroed =
        |values: &Column| Result::Ok(fill_nulls(values, &vec![0].into())?.to_f64s()?.into_owned());
    Ok(incremental(
        Recurrence { initial: zeroed(&initial)?, coefficients: zeroed(&coefficients)? },
        Type::Double,
    ))
}

fn iterate(call: &mut Call) -> Result<Value> {
    if call.arg(2).as_scalar().is_some() {
        memory::check_rows(call.count(2)?, 16)?;
        call.args[2] = Column::repeat(&Scalar::from(0.0), call.count(2)?)?.into();
    }
    forms::batch(call, Over::Numbers, &recurrence)
}

/// When a member moves, its new amount joins one group and its old amount leaves the other.
fn group_totals(args: &Arguments, amounts: Type) -> Made {
    let at = args.at("groupCount");
    let groups = args
        .int(at)
        .ok()
        .filter(|count| (2..=8).contains(count))
        .ok_or_else(|| args.wrong(at, "from 2 to 8"))?;
    let sums = (0..groups).map(|_| catalogue::sum(amounts).running(None)).collect();
    Ok(composite(sums, move |columns, run| {
        let (zero, one) = (Column::from(vec![0]), Column::from(vec![1]));
        let (amounts, memberships) = match columns {
            [now, before, memberships @ ..] if !memberships.is_empty() => {
                ([now, before], memberships)
            }
            _ => ([&one, &one], columns),
        };
        let mut totals = Vec::new();
        for group in 0..groups {
            let share = |side: usize| {
                let is_member = Comparison::Eq.columns(&memberships[side], &vec![group].into())?;
                fill_nulls(&choose(&is_member, amounts[side], &zero)?, &zero)
            };
            totals.push(run(group as usize, &[Sub.columns(&share(0)?, &share(1)?)?])?);
        }
        Ok(totals)
    }))
}
