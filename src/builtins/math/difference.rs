//! Where two values differ, for the message of a failed assertion.

use super::equality::{last_place, same};
use crate::column::{Column, Scalar};
use crate::error::{Error, Result};
use crate::value::{Fit, MAX_DEPTH, Value};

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

type Parts = Box<dyn Iterator<Item = (String, Value, Value)>>;

/// The parts that two values of one kind both have, each with the index that reaches it.
fn paired_parts(a: &Value, b: &Value) -> Result<Parts> {
    let cells = |a: Column, b: Column, index: Box<dyn Fn(usize) -> String>| -> Parts {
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
