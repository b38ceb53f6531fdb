//! The forms that a statistic or a scan takes as a built-in: aggregate, grouped, running and streaming.

use std::collections::VecDeque;

use super::Arguments;
use super::catalogue::Statistic;
use crate::column::{Column, ColumnType, Type};
use crate::error::{Result, bail};
use crate::function::lift::{self, Over, Shape};
use crate::function::{Call, WindowState};
use crate::kernels::labels::Keep;
use crate::kernels::select::has_null;
use crate::kernels::sort::is_sorted;
use crate::kernels::stats::Incremental;
use crate::kernels::stats::measure::Batch;
use crate::value::Value;

pub type Made = Result<Box<dyn Incremental>>;
/// Makes a function's state machine, given its options and the types of its columns.
pub type Make<'a> = &'a dyn Fn(&Arguments) -> Made;

pub fn aggregate(call: &Call, statistic: Statistic) -> Result<Value> {
    lift::apply(Shape::Aggregate, statistic.over, &call.args[..statistic.arity], &mut |columns| {
        (statistic.make)(&Arguments::typed(call, columns[0].ty(), None))?.of_all(columns)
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
    let measure = (statistic.make)(&Arguments::typed(call, columns[0].ty(), None))?;
    Ok(Some(measure.reduce(&[Batch { columns: &columns, groups: Some(groups) }], count)?))
}

/// A statistic of each row's frame. The function's parameters say which frame that is.
pub fn running(args: &Arguments, statistic: Statistic) -> Made {
    let measure = (statistic.make)(args)?;
    let is_top = args.takes("top");
    let window =
        args.takes("window").then(|| args.window(statistic.eager || is_top)).transpose()?;
    Ok(if is_top {
        measure.running_top(window, args.selection()?)
    } else {
        measure.running(window)
    })
}

/// The positions of the arguments that have a value for each row, and whether the first of them is a time.
fn series(call: &Call) -> (Vec<usize>, bool) {
    let (mut positions, mut timed) = (Vec::new(), false);
    for (position, parameter) in call.builtin.parameters().iter().enumerate() {
        match parameter.name {
            _ if parameter.optional && !call.has(position) => {}
            "T" | "times" => {
                positions.insert(0, position);
                timed = true;
            }
            "X" | "Y" | "S" | "obj" | "other" | "input" | "high" | "low" | "close" => {
                positions.push(position)
            }
            "cumValue" | "prevCumValue" | "membership" | "prevMembership" => {
                positions.push(position)
            }
            _ => {}
        }
    }
    (positions, timed)
}

fn make_for(call: &Call, columns: &[Column], timed: bool, make: Make) -> Made {
    let clock = timed.then(|| columns[0].ty());
    if clock.is_some_and(|ty| !ty.is_temporal() && !ty.is_integral()) {
        bail!("the times must be temporal or integers, not {}", columns[0].ty());
    }
    make(&Arguments::for_column(call, &columns[usize::from(timed)], clock))
}

/// The index of a series or matrix, for functions that measure their window or step along it.
fn index_of(call: &Call, data: &[Value]) -> Option<Column> {
    let index =
        data.iter().filter_map(lift::matrix).find(|matrix| matrix.indexed)?.row_labels.clone()?;
    let named = Arguments::of(call);
    let measures_time = named.takes("window")
        && named.takes("minPeriods")
        && named.arg(named.at("window")).as_vector().is_none()
        || named.takes("steps");
    (measures_time && (index.ty().is_temporal() || index.ty().is_integral())).then_some(index)
}

/// Runs a state machine down each column. Several results come as a tuple.
pub fn batch(call: &Call, over: Over, make: Make) -> Result<Value> {
    let (positions, mut timed) = series(call);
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
    let first = lift::apply(Shape::Window, over, &data, &mut |columns| {
        let mut results = make_for(call, columns, timed, make)?.run(None, columns)?;
        later.resize_with(results.len() - 1, VecDeque::new);
        later
            .iter_mut()
            .zip(results.drain(1..))
            .for_each(|(queue, result)| queue.push_back(result));
        Ok(results.remove(0))
    })?;
    if later.is_empty() {
        return Ok(first);
    }
    // Lifting visits the columns in the same order again, which gives the other results their form.
    let shaped = later.iter_mut().map(|queue| {
        lift::apply(Shape::Window, over, &data, &mut |_| {
            Ok(queue.pop_front().unwrap_or_else(|| Column::empty(Type::Void)))
        })
    });
    Ok(Value::tuple(std::iter::once(Ok(first)).chain(shaped).collect::<Result<_>>()?))
}

pub fn streaming(call: &Call, make: Make) -> Result<Box<dyn WindowState>> {
    let (positions, timed) = series(call);
    let columns =
        positions.iter().map(|&position| call.column(position)).collect::<Result<Vec<_>>>()?;
    let types = columns.iter().map(Column::column_type).collect::<Vec<_>>();
    let mut machine = make_for(call, &columns, timed, make)?;
    // A run over no rows refuses a column of the wrong type now, rather than when the first row arrives.
    machine.run(Some(&[]), &columns.iter().map(|column| column.slice(0..0)).collect::<Vec<_>>())?;
    Ok(Box::new(Streaming { machine, inputs: positions.into_iter().zip(types).collect() }))
}

struct Streaming {
    machine: Box<dyn Incremental>,
    /// Where each column is among the arguments, and the type that the machine was made for.
    inputs: Vec<(usize, ColumnType)>,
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
        let columns =
            self.inputs.iter().map(column).collect::<Result<smallvec::SmallVec<[Column; 3]>>>()?;
        let mut results = self.machine.run(Some(keys), &columns)?;
        Ok(if results.len() == 1 {
            results.remove(0).into()
        } else {
            Value::tuple(results.into_iter().map(Value::from).collect())
        })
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
            |call| $crate::builtins::stats::forms::batch(call, $crate::function::lift::Over::$over, &$make),
            incremental = |call| $crate::builtins::stats::forms::streaming(call, &$make)
            $(, $option = $value)*;
        )*}
    };
}

pub(super) use scans;
