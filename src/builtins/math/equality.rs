//! Equality of whole objects, and of numbers within a tolerance.

use crate::column::{Column, Native, Scalar, Type};
use crate::error::{Error, Result};
use crate::function::{Call, Intrinsic, builtins, lift};
use crate::kernels::elementwise::{paired_len, zip};
use crate::value::{Fit, MAX_DEPTH, Value};

builtins! {
    /// Whether two objects have the same form, type and values. Floats may differ by up to `10^-precision`.
    "eqObj(obj1, obj2, [precision])", General, |call| {
        let tolerance = call.optional(2, Call::count)?.map_or(0.0, last_place);
        Ok(same(call.arg(0), call.arg(1), tolerance)?.into())
    }, intrinsic = Intrinsic::EqObj;
    /// Whether each pair of numbers differs by less than `10^-precision`.
    "eqFloat(X, Y, [precision=9])", Elementwise, |call| {
        // A difference of exactly one in the last place may round to just under it.
        let tolerance = last_place(call.optional(2, Call::count)?.unwrap_or(9)) * 0.999;
        lift::numbers(&call.args[..2], |pair| {
            paired_len(&[&pair[0], &pair[1]])?;
            Ok(Column::from_bools(zip(&pair[0].to_f64s()?, &pair[1].to_f64s()?, |a, b| a == b || (a - b).abs() < tolerance)))
        })
    };
    /// Whether every element of `X` is within `toleranceLevel` percent of that of `Y`.
    "eqPercent(X, Y, [toleranceLevel=0.0001])", General, eq_percent;
}

fn last_place(places: usize) -> f64 {
    10_f64.powi(-(places.min(400) as i32))
}

fn same_columns(a: &Column, b: &Column, tolerance: f64) -> Result<bool> {
    let is_text = |column: &Column| matches!(column.ty(), Type::Symbol | Type::String);
    if a.len() != b.len() || a.column_type() != b.column_type() && !(is_text(a) && is_text(b)) {
        return Ok(false);
    }
    if !a.is_flat() {
        return same_items(
            &Value::from(a.clone()).items(),
            &Value::from(b.clone()).items(),
            tolerance,
        );
    }
    let close =
        |a: Option<f64>, b: Option<f64>| a.zip(b).is_some_and(|(a, b)| (a - b).abs() <= tolerance);
    Ok(a.scalars()
        .zip(b.scalars())
        .all(|(x, y)| x == y || a.ty().is_floating() && close(x.as_f64(), y.as_f64())))
}

fn same_items(a: &[Value], b: &[Value], tolerance: f64) -> Result<bool> {
    let mut pairs = a.iter().zip(b);
    pairs.try_fold(a.len() == b.len(), |so_far, (a, b)| Ok(so_far && same(a, b, tolerance)?))
}

fn same(a: &Value, b: &Value, tolerance: f64) -> Result<bool> {
    // Nested values wait in a list, so that no depth can overflow the stack.
    let mut pending = vec![(a.clone(), b.clone())];
    let mut compared_dicts = ahash::AHashSet::new();
    while let Some((a, b)) = pending.pop() {
        let equal =
            match (&a, &b) {
                _ if a.is_void() || b.is_void() => a.is_void() && b.is_void(),
                (Value::Scalar(_), Value::Scalar(_))
                | (Value::Vector(_), Value::Vector(_))
                | (Value::Pair(_), Value::Pair(_)) => {
                    same_columns(&a.to_column()?, &b.to_column()?, tolerance)?
                }
                (Value::Matrix(a), Value::Matrix(b)) => {
                    a.rows == b.rows && same_columns(&a.values, &b.values, tolerance)?
                }
                (Value::Tuple(a), Value::Tuple(b)) => {
                    pending.extend(a.items.iter().cloned().zip(b.items.iter().cloned()));
                    a.items.len() == b.items.len()
                }
                (Value::Set(a), Value::Set(b)) => {
                    let a = a.read().clone();
                    let b = b.read();
                    a.ty == b.ty && a.items == b.items
                }
                (Value::Dict(a), Value::Dict(b))
                    if !compared_dicts.insert((a.data_ptr(), b.data_ptr())) =>
                {
                    true
                }
                (Value::Dict(a), Value::Dict(b)) => {
                    let a = a.read().clone();
                    let b = b.read();
                    pending.extend(a.entries.iter().filter_map(|(key, value)| {
                        Some((value.clone(), b.entries.get(key)?.clone()))
                    }));
                    a.entries.len() == b.entries.len()
                        && a.entries.keys().all(|key| b.entries.contains_key(key))
                }
                (Value::Table(a), Value::Table(b)) => {
                    let (a, b) = (a.read()?, b.read()?);
                    pending.extend(
                        a.columns()
                            .iter()
                            .zip(b.columns())
                            .map(|(a, b)| (a.clone().into(), b.clone().into())),
                    );
                    a.names() == b.names()
                }
                (Value::Function(a), Value::Function(b)) => a.name() == b.name(),
                _ => false,
            };
        if !equal {
            return Ok(false);
        }
    }
    Ok(true)
}

fn eq_percent(call: &mut Call) -> Result<Value> {
    let percent = call.optional(2, Call::float)?.unwrap_or(0.0001);
    if !(percent > 0.0 && percent < 100.0) {
        return Err(call.wrong(2, "above 0 and below 100"));
    }
    let numbers = |index| {
        call.column(index)
            .ok()
            .filter(|x| x.is_flat() && (x.ty().is_numeric() || x.ty() == Type::Void))
    };
    let (Some(x), Some(y)) = (numbers(0), numbers(1)) else {
        return Ok(same(call.arg(0), call.arg(1), 0.0)?.into());
    };
    let close = |(x, y): (&f64, &f64)| {
        x == y || !x.is_null() && !y.is_null() && (x - y).abs() <= y.abs() * percent / 100.0
    };
    Ok((x.len() == y.len() && x.to_f64s()?.iter().zip(&*y.to_f64s()?).all(close)).into())
}

/// Where the arguments of `eqObj` first differ, in words.
pub fn first_difference(args: &[Value]) -> Result<Option<String>> {
    let places = args.get(2).and_then(Value::as_scalar).and_then(Scalar::as_i64);
    let tolerance = places.map_or(0.0, |places| last_place(places as usize));
    let (mut a, mut b, mut path) = (args[0].clone(), args[1].clone(), String::new());
    for _ in 0..MAX_DEPTH {
        let mut differing = None;
        for (step, a, b) in paired_parts(&a, &b)? {
            if !same(&a, &b, tolerance)? {
                differing = Some((step, a, b));
                break;
            }
        }
        let Some((step, left, right)) = differing else { break };
        (a, b) = (left, right);
        path += &step;
    }
    let both = |show: &dyn Fn(&Value) -> Result<String>| Ok::<_, Error>((show(&a)?, show(&b)?));
    let (left, right) = match (&a, &b) {
        (Value::Scalar(x), Value::Scalar(y)) if x.ty() != y.ty() => {
            both(&|side| Ok(format!("{} ({})", side.literal(), side.describe())))?
        }
        (Value::Scalar(Scalar::Float(_, x)), Value::Scalar(Scalar::Float(_, y)))
            if a.literal() == b.literal() =>
        {
            (x.to_string(), y.to_string())
        }
        (Value::Scalar(_), Value::Scalar(_)) => (a.literal(), b.literal()),
        _ => both(&|side| {
            Ok(match side {
                Value::Table(table) => {
                    format!("a table of ({})", table.schema().names().join(", "))
                }
                Value::Matrix(matrix) => {
                    format!("{} of {} by {}", side.describe(), matrix.rows, matrix.cols)
                }
                Value::Vector(_) | Value::Tuple(_) => {
                    format!("{} of size {}", side.describe(), side.size()?)
                }
                _ => side.show(Fit { rows: 10, width: 200 })?,
            })
        })?,
    };
    let place = if path.is_empty() { path } else { format!(" at {path}") };
    Ok(Some(format!("the two sides first differ{place}: {left} on the left, {right} on the right")))
}

type Partitions = Box<dyn Iterator<Item = (String, Value, Value)>>;

/// The parts that two values of one kind both have, each with the index that reaches it.
fn paired_parts(a: &Value, b: &Value) -> Result<Partitions> {
    let cells = |a: Column, b: Column, index: Box<dyn Fn(usize) -> String>| -> Partitions {
        let rows = if a.column_type() == b.column_type() || a.ty().is_text() && b.ty().is_text() {
            a.len().min(b.len())
        } else {
            0
        };
        Box::new((0..rows).map(move |row| (index(row), Value::cell(&a, row), Value::cell(&b, row))))
    };
    Ok(match (a, b) {
        (Value::Vector(_), Value::Vector(_))
        | (Value::Pair(_), Value::Pair(_))
        | (Value::Tuple(_), Value::Tuple(_)) => {
            cells(a.to_column()?, b.to_column()?, Box::new(|row| format!("[{row}]")))
        }
        (Value::Matrix(a), Value::Matrix(b)) if a.rows == b.rows => {
            let rows = a.rows;
            cells(
                a.values.clone(),
                b.values.clone(),
                Box::new(move |at| format!("[{}, {}]", at % rows, at / rows)),
            )
        }
        (Value::Table(a), Value::Table(b)) if a.schema().names() == b.schema().names() => {
            let (a, b) = (a.read()?, b.read()?);
            let columns =
                a.names().to_vec().into_iter().zip(a.into_columns()).zip(b.into_columns());
            Box::new(columns.map(|((name, a), b)| (format!(".{name}"), a.into(), b.into())))
        }
        (Value::Dict(a), Value::Dict(b)) => {
            let a = a.read().entries.clone();
            let b = b.read().entries.clone();
            Box::new(
                a.into_iter().filter_map(move |(key, a)| {
                    Some((format!("[{key}]"), a, b.get(&key)?.clone()))
                }),
            )
        }
        _ => Box::new(std::iter::empty()),
    })
}
