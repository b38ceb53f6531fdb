//! The forms that a statistic or a scan takes as a built-in: aggregate, grouped, running and
//! streaming.

use std::collections::VecDeque;

use smallvec::SmallVec;

use super::TypedCall;
use super::catalogue::Statistic;
use crate::column::{Column, ColumnType, Offsets, Scalar, Type};
use crate::error::{Result, bail};
use crate::function::lift::{self, Over, Shape};
use crate::function::{Call, WindowState};
use crate::kernels::labels::Keep;
use crate::kernels::select::has_null;
use crate::kernels::sort::is_sorted;
use crate::kernels::stats::Incremental;
use crate::kernels::stats::across::Cells;
use crate::kernels::stats::compute_type::CONVERTED_ROWS;
use crate::kernels::stats::measure::{Batch, Measure};
use crate::kernels::store::Transactional;
use crate::value::Value;

/// The state machine of a window function, or why its arguments allow none.
pub type Made = Result<Box<dyn Incremental>>;
/// What makes a function's state machine, given its options and the types of its columns.
pub type Make<'a> = &'a dyn Fn(&TypedCall) -> Made;

/// The type of a statistic of a column, whose options are those of a call.
pub fn measured_type(call: &Call, statistic: Statistic, values: Type) -> Result<ColumnType> {
    Ok((statistic.make)(&TypedCall::new(call, values))?.result_type().into())
}

pub fn aggregate_type(call: &Call, statistic: Statistic) -> Result<ColumnType> {
    // Any container among the data would shape the result.
    for position in 1..statistic.arity {
        call.type_of(position)?;
    }
    measured_type(call, statistic, call.type_of(0)?.element)
}

pub fn running_type(call: &Call, statistic: Statistic) -> Result<ColumnType> {
    let Series { positions, timed } = Series::of(call);
    let types: Vec<_> = positions.into_iter().map(|at| call.type_of(at)).collect::<Result<_>>()?;
    measured_type(call, statistic, types[usize::from(timed)].element)
}

pub fn aggregate(call: &Call, statistic: Statistic) -> Result<Value> {
    if let [Value::Vector(values)] = &call.args[..statistic.arity]
        && values.is_flat()
    {
        let measure = (statistic.make)(&TypedCall::new(call, values.ty()))?;
        return Ok(measure.of_all(std::slice::from_ref(values))?.get(0).into());
    }
    let data = &call.args[..statistic.arity];
    lift::series(Shape::Aggregate, statistic.over, data, &mut |columns, series| {
        let measure = (statistic.make)(&TypedCall::new(call, columns[0].ty()))?;
        if series.len() == 1 {
            return measure.of_all(columns);
        }
        if series.range(0).len() <= CONVERTED_ROWS {
            let cells = Cells { columns: columns.to_vec(), rows: Some(series.clone()) };
            return measure.across(&[cells], series.len());
        }
        // A long column is taken in parts, and must round as it does by itself.
        let each = series.ranges().map(|rows| measure.of_all(&Column::slice_all(columns, rows)));
        Column::concat(&each.collect::<Result<Vec<_>>>()?)
    })
}

pub fn grouped(
    call: &Call,
    statistic: Statistic,
    groups: &[u32],
    count: usize,
) -> Result<Option<Column>> {
    let (data, options) = call.args.split_at(statistic.arity.min(call.args.len()));
    let per_row = |arg: &Value| {
        arg.as_vector().filter(|column| column.is_flat() && column.len() == groups.len()).cloned()
    };
    let Some(columns) = data.iter().map(per_row).collect::<Option<Vec<_>>>() else {
        return Ok(None);
    };
    if columns.len() != statistic.arity || options.iter().any(|option| option.as_vector().is_some())
    {
        return Ok(None);
    }
    let measure = (statistic.make)(&TypedCall::new(call, columns[0].ty()))?;
    Ok(Some(measure.reduce(Batch { columns: &columns, groups: Some(groups) }, count)?))
}

pub fn measure(call: &Call, statistic: Statistic) -> Result<Option<Box<dyn Measure>>> {
    let (data, options) = call.args.split_at(statistic.arity.min(call.args.len()));
    let is_column =
        |arg: &Value| arg.as_vector().is_some_and(|own| own.is_flat() && own.is_empty());
    let is_option = |arg: &Value| matches!(arg, Value::Nothing | Value::Scalar(_));
    if data.len() < statistic.arity || !data.iter().all(is_column) || !options.iter().all(is_option)
    {
        return Ok(None);
    }
    (statistic.make)(&TypedCall::new(call, call.type_of(0)?.element)).map(Some)
}

/// A statistic of each row's frame. The function's parameters say which frame that is.
pub fn running(typed: &TypedCall, statistic: Statistic) -> Made {
    let measure = (statistic.make)(typed)?;
    let is_top = typed.call.takes("top");
    let window =
        typed.call.takes("window").then(|| typed.window(statistic.eager || is_top)).transpose()?;
    Ok(if is_top {
        measure.running_top(window, typed.selection()?)
    } else {
        measure.running(window)
    })
}

/// The arguments of a window function that have a value for each row.
struct Series {
    positions: SmallVec<[usize; 4]>,
    /// Whether the first of them is a time.
    timed: bool,
}

impl Series {
    fn of(call: &Call) -> Series {
        let mut series = Series { positions: SmallVec::new(), timed: false };
        for (position, parameter) in call.builtin.parameters().iter().enumerate() {
            match parameter.name {
                _ if parameter.optional && !call.has(position) => {}
                "args" => series.positions.extend(position..call.args.len()),
                "T" | "times" => {
                    series.positions.insert(0, position);
                    series.timed = true;
                }
                "X" | "Y" | "S" | "obj" | "other" | "input" | "high" | "low" | "close"
                | "cumValue" | "prevCumValue" | "membership" | "prevMembership" => {
                    series.positions.push(position)
                }
                _ => {}
            }
        }
        series
    }
}

fn make_for(call: &Call, columns: &[Column], timed: bool, make: Make) -> Made {
    let clock = timed.then(|| columns[0].ty());
    if clock.is_some_and(|ty| !ty.is_temporal() && !ty.is_integral()) {
        bail!("the times must be temporal or integers, not {}", columns[0].ty());
    }
    let values = &columns[usize::from(timed)];
    make(&TypedCall { call, ty: values.ty(), array: values.is_array(), clock })
}

/// The index of a series or matrix, for functions that measure their window or step along it.
fn index_of(call: &Call, data: &[Value]) -> Option<Column> {
    let index =
        data.iter().filter_map(lift::matrix).find(|matrix| matrix.indexed)?.row_labels.clone()?;

    let measures_time = call.takes("window")
        && call.takes("minPeriods")
        && call.arg("window").as_vector().is_none()
        || call.takes("steps");
    (measures_time && (index.ty().is_temporal() || index.ty().is_integral())).then_some(index)
}

/// Runs a state machine down each column. Several results come as a tuple.
pub fn batch(call: &Call, over: Over, make: Make) -> Result<Value> {
    let Series { positions, mut timed } = Series::of(call);
    // One plain vector needs no lining up and no lifting.
    if let [position] = positions[..]
        && !timed
        && let Value::Vector(values) = call.arg(position)
    {
        let (columns, whole) = (std::slice::from_ref(&**values), Offsets::regular(1, values.len()));
        return Ok(one_or_tuple(make_for(call, columns, timed, make)?.along(&whole, columns)?));
    }
    let mut data: Vec<Value> =
        positions.iter().map(|&position| call.arg(position).clone()).collect();
    data = lift::align_indexed(&data, Keep::Left)?.unwrap_or(data);
    if timed {
        let times = call.vector(positions[0])?;
        if has_null(times) || !is_sorted(times, true)? {
            bail!("{} must not fall, and must have no nulls", call.parameter(positions[0]));
        }
    } else if let Some(index) = index_of(call, &data) {
        data.insert(0, index.into());
        timed = true;
    }
    let mut later: Vec<VecDeque<Column>> = Vec::new();
    let first = lift::series(Shape::Window, over, &data, &mut |columns, series| {
        let mut results = make_for(call, columns, timed, make)?.along(series, columns)?;
        later.resize_with(results.len() - 1, VecDeque::new);
        for (queue, result) in later.iter_mut().zip(results.drain(1..)) {
            queue.push_back(result);
        }
        Ok(results.remove(0))
    })?;
    if later.is_empty() {
        return Ok(first);
    }
    // Lifting visits the columns in the same order again, which gives the other results their form.
    let shaped = later.iter_mut().map(|queue| {
        lift::series(Shape::Window, over, &data, &mut |_, _| {
            Ok(queue.pop_front().unwrap_or_else(|| Column::empty(Type::Void)))
        })
    });
    Ok(Value::tuple(std::iter::once(Ok(first)).chain(shaped).collect::<Result<_>>()?))
}

/// The arguments that have a value for each row, if they are plain vectors and all others are
/// scalars.
pub fn series_columns(call: &Call, series: &Offsets) -> Option<Vec<Column>> {
    let positions = Series::of(call).positions;
    let is_as_declared = |(position, arg): (usize, &Value)| match arg {
        Value::Nothing | Value::Scalar(_) => true,
        _ => positions.contains(&position),
    };
    let column = |&position: &usize| {
        let column = call.arg(position).as_vector();
        column.filter(|own| own.is_flat() && own.len() == series.total()).cloned()
    };
    let columns = positions.iter().map(column).collect::<Option<_>>()?;
    call.args.iter().enumerate().all(is_as_declared).then_some(columns)
}

pub fn segmented(call: &Call, series: &Offsets, make: Make) -> Result<Option<Column>> {
    let Some(columns) = series_columns(call, series) else { return Ok(None) };
    let timed = Series::of(call).timed;
    if timed {
        let times = columns[0].to_i64s()?;
        if has_null(&columns[0]) || !series.ranges().all(|rows| times[rows].is_sorted()) {
            return Ok(None);
        }
    }
    let mut results = make_for(call, &columns, timed, make)?.along(series, &columns)?;
    Ok(results.pop().filter(|_| results.is_empty()))
}

fn one_or_tuple(mut results: Vec<Column>) -> Value {
    if results.len() == 1 { results.remove(0).into() } else { tuple(results) }
}

fn tuple(results: Vec<Column>) -> Value {
    Value::tuple(results.into_iter().map(Value::from).collect())
}

pub fn streaming(call: &Call, make: Make) -> Result<Box<dyn WindowState>> {
    let Series { positions, timed } = Series::of(call);
    let columns =
        positions.iter().map(|&position| call.column(position)).collect::<Result<Vec<_>>>()?;
    let types = columns.iter().map(Column::column_type).collect::<Vec<_>>();
    let mut machine = make_for(call, &columns, timed, make)?;
    // A run over no rows refuses a column of the wrong type now, rather than when the first row
    // arrives.
    machine.run(&[], &Column::slice_all(&columns, 0..0))?;
    let gives_tuple = call.builtin.gives_tuple();
    let inputs = positions.into_iter().zip(types).collect();
    Ok(Box::new(Streaming { machine, inputs, gives_tuple }))
}

struct Streaming {
    machine: Box<dyn Incremental>,
    /// Where each column is among the arguments, and the type that the machine was made for.
    inputs: Vec<(usize, ColumnType)>,
    gives_tuple: bool,
}

impl Transactional for Streaming {
    fn commit(&mut self) {
        self.machine.commit();
    }

    fn rollback(&mut self) {
        self.machine.rollback();
    }
}

impl WindowState for Streaming {
    fn push(&mut self, keys: &[u32], args: &[Value]) -> Result<Value> {
        let column = |&(position, ty): &(usize, ColumnType)| {
            let column = match args.get(position) {
                Some(Value::Scalar(scalar)) => Column::repeat(scalar, keys.len())?,
                Some(Value::Vector(column)) if column.len() == keys.len() => Column::clone(column),
                _ => bail!("argument {} must have one value for each row", position + 1),
            };
            Ok(if column.column_type() == ty { column } else { column.coerce(ty)? })
        };
        let columns = self.inputs.iter().map(column).collect::<Result<SmallVec<[Column; 3]>>>()?;
        let results = self.machine.run(keys, &columns)?;
        Ok(if self.gives_tuple { tuple(results) } else { one_or_tuple(results) })
    }

    fn step<'a>(
        &mut self,
        key: u32,
        argument: &dyn Fn(usize) -> Option<&'a Scalar>,
    ) -> Option<Result<Scalar>> {
        let scalar = |&(position, ty): &(usize, ColumnType)| {
            argument(position).filter(|value| !ty.array && ty.element.holds(value))
        };
        match &self.inputs[..] {
            [x] => self.machine.step(key, &[scalar(x)?]),
            [x, y] => self.machine.step(key, &[scalar(x)?, scalar(y)?]),
            [x, y, z] => self.machine.step(key, &[scalar(x)?, scalar(y)?, scalar(z)?]),
            _ => None,
        }
    }

    fn byte_size(&self) -> usize {
        self.machine.byte_size()
    }

    fn save(&self, key: u32) -> Result<Vec<u8>> {
        Ok(self.machine.save(key))
    }

    fn restore(&mut self, key: u32, state: &[u8]) -> Result<()> {
        self.machine.restore(key, state)
    }

    fn forget(&mut self, key: u32) {
        self.machine.forget(key);
    }

    fn clear(&mut self) {
        self.machine.clear();
    }
}

/// Declares window functions, batch and streaming alike, from what makes their state machine.
macro_rules! scans {
    ($(
        $(#[doc = $doc:literal])+
        $signature:literal, $over:ident, $make:expr $(, $option:ident = $value:expr)*;
    )*) => {
        $crate::function::builtins! {$(
            $(#[doc = $doc])+
            $signature, Window,
            |call| forms::batch(call, $crate::function::lift::Over::$over, &$make),
            incremental = |call| forms::streaming(call, &$make),
            segmented = |call, series| forms::segmented(call, series, &$make)
            $(, $option = $value)*;
        )*}
    };
}

pub(super) use scans;
