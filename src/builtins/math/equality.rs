//! Equality of whole objects, and of numbers within a tolerance.

use crate::column::{Column, Native, Scalar, Type, with_native};
use crate::error::Result;
use crate::function::{Call, Intrinsic, builtins, lift};
use crate::kernels::elementwise::{paired_len, zip};
use crate::value::Value;

builtins! {
    /// Whether two objects have the same form, type and values. Integers may differ in width, and
    /// floats by up to `10^-precision`.
    /// > eqObj(1 2, 1.0 2.0)
    /// > eqObj(0.333, 1 \ 3, 2)
    /// false
    /// true
    "eqObj(obj1, obj2, [precision: integer]) -> BOOL", General, eq_obj,
        intrinsic = Intrinsic::EqObj, result_type = |_| Ok(Type::Bool.into());
    /// Whether each pair of numbers differs by less than `10^-precision`.
    /// > eqFloat(1.004 1.02, 1, 2)
    /// [true,false]
    "eqFloat(X: numbers, Y: numbers, [precision: integer = 9]) -> BOOL", Elementwise, eq_float;
    /// Whether every element of `X` is within `toleranceLevel` percent of that of `Y`.
    /// > eqPercent(99.5 201, 100 200, 1)
    /// true
    "eqPercent(X, Y, [toleranceLevel: number = 0.0001]) -> BOOL", General, eq_percent,
        result_type = |_| Ok(Type::Bool.into());
}

fn eq_obj(call: &mut Call) -> Result<Value> {
    let tolerance = call.optional("precision", Call::count)?.map_or(0.0, last_place);
    Ok(same(call.arg(0), call.arg(1), tolerance)?.into())
}

fn eq_float(call: &mut Call) -> Result<Value> {
    // A difference of exactly one in the last place may round to just under it.
    let tolerance = last_place(call.count("precision")?) * 0.999;
    lift::numbers(&call.args[..2], |pair| {
        paired_len(&[&pair[0], &pair[1]])?;
        let (xs, ys) = (pair[0].to_f64s()?, pair[1].to_f64s()?);
        Ok(Column::from_bools(zip(&xs, &ys, |x, y| x == y || (x - y).abs() < tolerance)))
    })
}

pub(super) fn last_place(places: usize) -> f64 {
    10_f64.powi(-(places.min(400) as i32))
}

fn same_columns(a: &Column, b: &Column, tolerance: f64) -> Result<bool> {
    let is_text = |column: &Column| matches!(column.ty(), Type::Symbol | Type::String);
    if a.ty() != b.ty() && a.ty().is_integral() && b.ty().is_integral() {
        return same_columns(&a.cast(Type::Long)?, &b.cast(Type::Long)?, tolerance);
    }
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
    if with_native!(a.data(), values => Some(&values[..]) == b.values(), _ => false) {
        return Ok(true);
    }
    let close =
        |a: Option<f64>, b: Option<f64>| a.zip(b).is_some_and(|(a, b)| (a - b).abs() <= tolerance);
    Ok(a.scalars()
        .zip(b.scalars())
        .all(|(x, y)| x == y || a.ty().is_floating() && close(x.as_f64(), y.as_f64())))
}

fn same_items(a: &[Value], b: &[Value], tolerance: f64) -> Result<bool> {
    for (a, b) in a.iter().zip(b) {
        if !same(a, b, tolerance)? {
            return Ok(false);
        }
    }
    Ok(a.len() == b.len())
}

/// Among the items of tuples, a bare NULL equals a null of any type.
fn are_null_and_void(a: &Value, b: &Value) -> bool {
    let is_null = |item: &Value| item.as_scalar().is_some_and(Scalar::is_null);
    a.is_void() && is_null(b) || b.is_void() && is_null(a)
}

pub(super) fn same(a: &Value, b: &Value, tolerance: f64) -> Result<bool> {
    // Nested values wait in a list, so that no depth can overflow the stack.
    let mut pending = vec![(a.clone(), b.clone())];
    let mut compared_dicts = ahash::AHashSet::new();
    while let Some((a, b)) = pending.pop() {
        let equal = match (&a, &b) {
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
                let pairs = a.items.iter().cloned().zip(b.items.iter().cloned());
                pending.extend(pairs.filter(|(a, b)| !are_null_and_void(a, b)));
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
                for (key, value) in &a.entries {
                    let Some(other) = b.entries.get(key) else { return Ok(false) };
                    pending.push((value.clone(), other.clone()));
                }
                a.entries.len() == b.entries.len()
            }
            (Value::Table(a), Value::Table(b)) => {
                let (a, b) = (a.read()?, b.read()?);
                for (a, b) in a.columns().iter().zip(b.columns()) {
                    pending.push((a.clone().into(), b.clone().into()));
                }
                a.names() == b.names()
            }
            (Value::Function(a), Value::Function(b)) => a.name() == b.name(),
            (Value::Object(a), Value::Object(b)) => std::sync::Arc::ptr_eq(a, b),
            _ => false,
        };
        if !equal {
            return Ok(false);
        }
    }
    Ok(true)
}

fn eq_percent(call: &mut Call) -> Result<Value> {
    let percent = call.float("toleranceLevel")?;
    if !(percent > 0.0 && percent < 100.0) {
        return Err(call.wrong("toleranceLevel", "above 0 and below 100"));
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
