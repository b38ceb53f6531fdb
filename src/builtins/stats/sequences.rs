//! Functions that relate each row to earlier or later ones.

use std::marker::PhantomData;
use std::ops::Range;

use super::forms::{self, Made, scans};
use super::{TypedCall, catalogue};
use crate::builtins::shared::in_form_of;
use crate::column::{Column, ColumnType, NO_ROW, Offsets, Scalar, Type, memory};
use crate::error::{Result, bail};
use crate::function::lift::{self, Over, Shape};
use crate::function::{Call, Property, WindowState};
use crate::kernels::arithmetic::Arithmetic::{Ratio, Sub};
use crate::kernels::arithmetic::Sign;
use crate::kernels::compare::{Comparison, Logic, not};
use crate::kernels::select::{
    are_null, choose, extreme, fill_nulls, mask, reversed, shift, shift_within, shifted_rows,
};
use crate::kernels::stats::compute_type::{Bytes, with_compute_type};
use crate::kernels::stats::incremental::{
    RowRecipe, around, composite, incremental, of_array_rows,
};
use crate::kernels::stats::measure::Measure;
use crate::kernels::stats::scan::{
    FillForward, Lag, Length, Previous, PreviousRun, Recurrence, RowsToReach,
};
use crate::value::Value;

scans! {
    /// Each element's predecessor.
    /// > prev(3 1 4)
    /// [,3,1]
    "prev(X) -> X", Anything, |typed| lag(typed, Length::Rows(1)), run = |call| shifted(call, 1),
        segmented = |call, series| shifted_series(call, series, 1),
        result_type = |call| call.type_of("X");
    /// Each element's successor.
    /// > next(3 1 4)
    /// [1,4,]
    "next(X) -> X", Anything, looks_ahead, run = |call| shifted(call, -1),
        segmented = |call, series| shifted_series(call, series, -1),
        result_type = |call| call.type_of("X");
    /// Moves elements later by `steps`, or earlier if it is negative. An indexed series can move by
    /// a duration.
    /// > move(3 1 4 8, 2)
    /// [,,3,1]
    "move(X, steps: integer|duration) -> X", Anything, moved, properties = &[Property::KeepsWindow],
        run = move_by, segmented = |call, series| shifted_series(call, series, call.int("steps")?),
        result_type = |call| call.type_of("X");
    /// The last value that is at least `window` earlier along `T`.
    /// > tmove(1 2 4 7, 10 20 30 40, 2)
    /// [,,20,30]
    "tmove(T: vector, X, window: integer|duration) -> X", Anything,
        |typed| lag(typed, typed.length("window")?), result_type = |call| call.type_of("X");
    /// Each value less the one `n` rows before.
    /// > deltas(3 1 4 8)
    /// [,-2,3,4]
    "deltas(X, [n: integer = 1]) -> any", Numbers,
        |typed| versus_earlier(typed, difference, difference_of_row),
        run = |call| versus_shifted(call, difference),
        segmented = |call, series| versus_shifted_series(call, series, difference),
        result_type = |call| related_type(call, difference);
    /// Each value divided by the one before.
    /// > ratios(4 2 5)
    /// [,0.5,2.5]
    "ratios(X) -> numbers", Numbers, |typed| versus_earlier(typed, ratio, ratio_of_row),
        run = |call| versus_shifted(call, ratio),
        segmented = |call, series| versus_shifted_series(call, series, ratio),
        result_type = |call| related_type(call, ratio);
    /// The change from `n` rows before, as a share of that value.
    /// > percentChange(4 2 5)
    /// [,-0.5,1.5]
    "percentChange(X, [n: integer = 1]) -> numbers", Numbers,
        |typed| versus_earlier(typed, growth, growth_of_row),
        run = |call| versus_shifted(call, growth),
        segmented = |call, series| versus_shifted_series(call, series, growth),
        result_type = |call| related_type(call, growth);
    /// The value of the run of equal values before each element's own.
    /// > prevState(5 5 7 7 2)
    /// [,,5,5,7]
    "prevState(X) -> X", Anything, previous_run;
    /// The value of the run of equal values after each element's own.
    /// > nextState(5 5 7 7 2)
    /// [7,7,2,2,]
    "nextState(X) -> X", Anything, looks_ahead, run = next_run, segmented = |_, _| Ok(None);
    /// The greatest of the high less the low, and of the distances of each from the previous close.
    /// > trueRange(11 15 14, 9 13 11, 10 14 12)
    /// [,5,3]
    "trueRange(high: numbers, low: numbers, close: numbers) -> DOUBLE", Numbers, true_range;
    /// How many rows, counted backward, it takes for the sum of `X` to reach `Y`; 0 if they never
    /// do.
    /// > sumbars(3 1 4 8, 5)
    /// [0,0,2,1]
    "sumbars(X: numbers, Y: numbers) -> INT", Numbers, |_| Ok(incremental(RowsToReach, Type::Int));
    /// Each result is `input` plus the results before it times `coeffs`, starting from `init`. A
    /// scalar `input` is a count of steps.
    /// > iterate(100, 0.5, 10 0 2)
    /// [60,30,17]
    "iterate(init: numbers, coeffs: numbers, input: numbers) -> DOUBLE", Numbers, recurrence,
        run = iterate;
    /// For each group, the running sum of what its present members have accumulated.
    /// > dynamicGroupCumsum(5 8, 0 5, 0 1, 0 0, 2)
    /// ([5,0],[0,8])
    "dynamicGroupCumsum(cumValue, prevCumValue, membership, prevMembership, \
        groupCount: integer) -> tuple", Numbers, |typed| group_totals(typed, typed.ty);
    /// For each group, how many members it has at present.
    /// > dynamicGroupCumcount(0 1, [NULL, 0], 2)
    /// ([1,0],[0,1])
    "dynamicGroupCumcount(membership, prevMembership, groupCount: integer) -> tuple", Numbers,
        |typed| group_totals(typed, Type::Bool);
}

fn lag(typed: &TypedCall, length: Length) -> Made {
    if typed.array {
        return Ok(of_array_rows(
            incremental(Lag::<Bytes>(length, PhantomData), Type::Blob),
            typed.ty,
        ));
    }
    Ok(with_compute_type!(typed.ty, T => match length {
        Length::Rows(1) => incremental(Previous::<T>(PhantomData), typed.ty),
        _ => incremental(Lag::<T>(length, PhantomData), typed.ty),
    }))
}

fn looks_ahead(_: &TypedCall) -> Made {
    bail!("a stream cannot look at rows that have not yet arrived")
}

fn moved(typed: &TypedCall) -> Made {
    match typed.call.int("steps") {
        Ok(..0) => looks_ahead(typed),
        Ok(steps) => lag(typed, Length::Rows(steps as usize)),
        Err(_) => lag(typed, typed.length("steps")?),
    }
}

fn move_by(call: &mut Call) -> Result<Value> {
    match call.scalar("steps")?.as_duration() {
        Some(_) => forms::batch(call, Over::Anything, &moved),
        None => shifted(call, call.int("steps")?),
    }
}

fn shifted(call: &Call, steps: i64) -> Result<Value> {
    match call.arg(0) {
        tuple @ Value::Tuple(_) => in_form_of(tuple, shift(&tuple.to_column()?, steps)?),
        _ => lift::series(Shape::Window, Over::Anything, &call.args[..1], &mut |x, series| {
            shift_within(&x[0], series, steps)
        }),
    }
}

fn shifted_series(call: &Call, series: &Offsets, steps: i64) -> Result<Option<Column>> {
    forms::series_columns(call, series).map(|x| shift_within(&x[0], series, steps)).transpose()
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

type Earlier<'a> = &'a mut dyn FnMut(&[&Scalar]) -> Option<Result<Scalar>>;

fn difference_of_row(row: &[&Scalar], earlier: Earlier) -> Option<Result<Scalar>> {
    Some(earlier(row)?.and_then(|then| Sub.scalars(row[0], &then)))
}

fn ratio_of_row(row: &[&Scalar], earlier: Earlier) -> Option<Result<Scalar>> {
    Some(earlier(row)?.and_then(|then| Ratio.scalars(row[0], &then)))
}

fn growth_of_row(row: &[&Scalar], earlier: Earlier) -> Option<Result<Scalar>> {
    Some(ratio_of_row(row, earlier)?.and_then(|ratio| Sub.scalars(&ratio, &1.0.into())))
}

/// The rows of array vectors relate position by position, with null where the earlier row is too
/// short.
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

fn related_type(call: &Call, relation: Relation) -> Result<ColumnType> {
    let no_rows = Column::empty(call.type_of("X")?);
    Ok(related(relation, &no_rows, &no_rows)?.column_type())
}

fn versus_shifted(call: &Call, relation: Relation) -> Result<Value> {
    lift::series(Shape::Window, Over::Numbers, &call.args[..1], &mut |x, series| {
        related_within(call, relation, &x[0], series)
    })
}

fn versus_shifted_series(
    call: &Call,
    series: &Offsets,
    relation: Relation,
) -> Result<Option<Column>> {
    let columns = forms::series_columns(call, series);
    columns.map(|x| related_within(call, relation, &x[0], series)).transpose()
}

fn related_within(
    call: &Call,
    relation: Relation,
    values: &Column,
    series: &Offsets,
) -> Result<Column> {
    let steps = call.optional("n", Call::int)?.unwrap_or(1);
    let morsel = |rows: Range<usize>| {
        related(relation, &values.slice(rows.clone()), &shifted_rows(values, series, steps, rows))
    };
    Column::from_morsels(morsel(0..0)?.column_type(), values.len(), &morsel)
}

fn versus_earlier(typed: &TypedCall, relation: Relation, of_row: RowRecipe) -> Made {
    let earlier = lag(typed, Length::Rows(typed.call.optional("n", Call::count)?.unwrap_or(1)))?;
    Ok(around(earlier, Some(of_row), move |columns, run| {
        Ok(vec![related(relation, &columns[0], &run(0, columns)?)?])
    }))
}

fn previous_run(typed: &TypedCall) -> Made {
    Ok(with_compute_type!(typed.ty, T => incremental(PreviousRun::<T>(PhantomData), typed.ty)))
}

fn next_run(call: &mut Call) -> Result<Value> {
    lift::columnwise(call.arg(0), Over::Anything, |values| {
        let backward = previous_run(&TypedCall::new(call, values.ty()))?;
        Ok(reversed(&backward.along(&Offsets::regular(1, values.len()), &[reversed(values)])?[0]))
    })
}

pub fn forward_filling(call: &mut Call) -> Result<Box<dyn WindowState>> {
    let limit = call.optional("limit", Call::positive)?.unwrap_or(usize::MAX);
    forms::streaming(call, &|typed| {
        let ty = typed.ty;
        Ok(with_compute_type!(ty, T => incremental(FillForward::<T>(limit, PhantomData), ty)))
    })
}

pub fn row_numbers(call: &mut Call) -> Result<Box<dyn WindowState>> {
    forms::streaming(call, &|typed| {
        let sizes = (catalogue::SIZE.make)(typed)?.running(None);
        Ok(composite(vec![sizes], |columns, run| {
            Ok(vec![Sub.columns(&run(0, columns)?, &vec![1].into())?])
        }))
    })
}

/// `talibNull`: a row is kept once its key has had one without a null.
pub fn starting_together(call: &mut Call) -> Result<Box<dyn WindowState>> {
    forms::streaming(call, &|typed| {
        let has_started = (catalogue::ANY.make)(typed)?.running(None);
        Ok(composite(vec![has_started], |columns, run| {
            let mut is_complete = are_null(&columns[0], false);
            for column in &columns[1..] {
                is_complete = Logic::And.columns(&is_complete, &are_null(column, false))?;
            }
            let is_early = not(&run(0, &[is_complete])?)?;
            columns.iter().map(|column| mask(column, &is_early)).collect()
        }))
    })
}

pub fn measure_of_size(call: &Call) -> Result<Option<Box<dyn Measure>>> {
    forms::measure(call, catalogue::SIZE)
}

fn true_range(_: &TypedCall) -> Made {
    let previous = incremental(Previous::<f64>(PhantomData), Type::Double);
    Ok(composite(vec![previous], |columns, run| {
        let (high, low, close) = (&columns[0], &columns[1], &run(0, &columns[2..])?);
        let [range, up, down] = [(high, low), (high, close), (low, close)]
            .map(|(a, b)| Sign::Absolute.column(&Sub.columns(a, b)?));
        let widest = extreme(&extreme(&range?, &up?, true, false)?, &down?, true, false)?;
        Ok(vec![mask(&widest, &are_null(close, true))?])
    }))
}

fn recurrence(typed: &TypedCall) -> Made {
    let (initial, coefficients) = (typed.call.column(0)?, typed.call.column(1)?);
    if initial.len() != coefficients.len() || initial.is_empty() {
        return Err(typed.call.wrong(1, "as long as init, and not empty"));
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
fn group_totals(typed: &TypedCall, amounts: Type) -> Made {
    let Ok(groups @ 2..=8) = typed.call.int("groupCount") else {
        return Err(typed.call.wrong("groupCount", "from 2 to 8"));
    };
    let sum = catalogue::sum(amounts)?;
    let sums = (0..groups).map(|_| sum.running(None)).collect();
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
