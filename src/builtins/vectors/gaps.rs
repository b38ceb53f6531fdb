//! Filling nulls from the values around them.

use crate::column::{Arrays, Column};
use crate::error::{Result, unsupported};
use crate::function::Call;
use crate::function::lift::matrices::all_rows;
use crate::function::lift::{self, Over};
use crate::kernels::interpolate::{Area, Interpolation, Method, interpolate};
use crate::kernels::select::{fill_forward, fill_nulls, has_null, reversed};
use crate::value::Value;

fn filled_forward(column: &Column, limit: usize) -> Column {
    let filled = fill_forward(column, limit);
    filled.arrays().map_or(filled.clone(), fill_within_arrays)
}

fn limit(call: &Call) -> Result<usize> {
    Ok(call.optional("limit", Call::positive)?.unwrap_or(usize::MAX))
}

pub fn fill_from_before(call: &mut Call) -> Result<Value> {
    let limit = limit(call)?;
    lift::columnwise(call.arg(0), Over::Anything, |column| Ok(filled_forward(column, limit)))
}

pub fn fill_from_after(call: &mut Call) -> Result<Value> {
    let limit = limit(call)?;
    lift::columnwise(call.arg(0), Over::Anything, |column| {
        Ok(reversed(&filled_forward(&reversed(column), limit)))
    })
}

/// Fills each null with the last value that an earlier row had in the same position.
fn fill_within_arrays(arrays: &Arrays) -> Column {
    let mut sources = all_rows(arrays.values().len());
    let mut last_valid: Vec<Option<u32>> = Vec::new();
    for range in (0..arrays.len()).map(|row| arrays.range(row)) {
        last_valid.resize(last_valid.len().max(range.len()), None);
        for (at, last) in range.zip(&mut last_valid) {
            if arrays.values().is_null(at) {
                sources[at] = last.unwrap_or(sources[at]);
            } else {
                *last = Some(at as u32);
            }
        }
    }
    Column::from_arrays(arrays.with_values(arrays.values().take(&sources)))
}

pub fn linear_fill(call: &mut Call) -> Result<Value> {
    let how = Interpolation {
        method: Method::Linear,
        limit: usize::MAX,
        forward: true,
        backward: false,
        area: Area::Inside,
    };
    lift::columnwise(call.arg(0), Over::Numbers, |column| {
        let filled = Column::from(interpolate(&column.to_f64s()?, None, how)?);
        fill_nulls(column, &filled.cast(column.ty())?)
    })
}

pub fn interpolate_nulls(call: &mut Call) -> Result<Value> {
    let methods = [
        ("linear", Method::Linear),
        ("pad", Method::Pad),
        ("nearest", Method::Nearest),
        ("krogh", Method::Polynomial),
    ];
    let directions =
        [("forward", (true, false)), ("backward", (false, true)), ("both", (true, true))];
    let areas = [("", Area::Anywhere), ("inside", Area::Inside), ("outside", Area::Outside)];
    let (forward, backward) = call.choice("limitDirection", &directions)?;
    let how = Interpolation {
        method: call.choice("method", &methods)?,
        limit: limit(call)?,
        forward,
        backward,
        area: call.choice("limitArea", &areas)?,
    };
    let index = call.optional("index", Call::vector)?;
    if index.is_some_and(has_null) {
        return Err(call.wrong("index", "a vector without nulls"));
    }
    let index = index.map(Column::to_f64s).transpose()?;
    if call.flag("inplace")? {
        unsupported!("inplace=true is not supported; assign the result instead");
    }
    lift::columnwise(call.arg(0), Over::Numbers, |column| {
        Ok(interpolate(&column.to_f64s()?, index.as_deref(), how)?.into())
    })
}
