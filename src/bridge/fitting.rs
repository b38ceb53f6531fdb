//! Rows from Python, as a table can take them without loss.

use super::Input;
use crate::column::{Category, Column, Frame, Type};
use crate::error::{Result, bail};
use crate::kernels::select::has_null;
use crate::value::{Dict, Value};

/// The arguments for [`Table::insert`](crate::value::Table::insert).
pub fn columns(rows: &Input, schema: &Frame) -> Result<Vec<Value>> {
    let checked = |position: usize, input: &Input| {
        let (value, own) = (input.value()?, &schema.columns()[position]);
        if let Value::Scalar(_) | Value::Vector(_) = value {
            fitted(&value.to_column()?, own).map_err(|cause| schema.in_column(position, &cause))?;
        }
        Ok(value)
    };
    // Each column is converted by itself: as one vector, a LONG beside a DOUBLE would be rounded.
    match rows {
        Input::List(items) if schema.width() > 1 || items.len() == 1 => {
            schema.check_width(items.len())?;
            items.iter().enumerate().map(|(position, item)| checked(position, item)).collect()
        }
        Input::Dict(names, values) => {
            let mut by_name = Dict::new(Type::String, Type::Any);
            for (name, value) in names.iter().zip(values.iter()) {
                let Input::Text(name) = name else {
                    bail!("the name of a column must be a string")
                };
                by_name.entries.insert(name.as_str().into(), checked(schema.find(name)?, value)?);
            }
            Ok(vec![by_name.into()])
        }
        Input::List(_) => Ok(vec![checked(0, rows)?]),
        _ => Ok(vec![match rows.value()? {
            Value::Table(table) => frame(&table.read()?, schema)?.into(),
            other => other,
        }]),
    }
}

/// Text stands for the types that pandas lacks, or for a column of `None`.
fn frame(rows: &Frame, schema: &Frame) -> Result<Frame> {
    let rows = in_order(rows, schema)?;
    let fit = |given: &Column, own: &Column| {
        let is_text_for_other = given.ty().is_text() && !own.ty().is_text() && own.is_flat();
        if is_text_for_other && own.ty().category() == Category::Binary {
            given.cast(own.ty())
        } else if is_text_for_other && (0..given.len()).all(|row| given.is_null(row)) {
            Column::nulls(own.ty(), given.len())
        } else {
            fitted(given, own)
        }
    };
    let columns = rows.columns().iter().zip(schema.columns()).enumerate();
    let columns = columns.map(|(position, (given, own))| {
        fit(given, own).map_err(|cause| schema.in_column(position, &cause))
    });
    Frame::new(rows.names().to_vec(), columns.collect::<Result<_>>()?)
}

/// Columns go by position, or by name if they have just the table's names.
fn in_order(rows: &Frame, schema: &Frame) -> Result<Frame> {
    schema.check_width(rows.width())?;
    if schema.names() == rows.names() {
        return Ok(rows.clone());
    }
    let places: Vec<Option<usize>> = schema.names().iter().map(|own| rows.position(own)).collect();
    if let Some(by_name) = places.iter().copied().collect::<Option<Vec<_>>>() {
        return Ok(rows.project(&by_name));
    }
    match (0..places.len()).find(|&own| places[own].is_some_and(|given| given != own)) {
        Some(own) => bail!(
            "column '{}' is in another place than the table has it, and not all names are the \
             table's: rename or reorder the columns",
            schema.names()[own]
        ),
        None => Ok(rows.clone()),
    }
}

/// A column in the type of the table's own. One that does not fit at all is left for the table to
/// refuse.
fn fitted(given: &Column, own: &Column) -> Result<Column> {
    let is_converted = given.ty() != own.ty() && !own.ty().is_text();
    if is_converted && given.is_flat() && given.ty().coerces_to(own.ty()) {
        return whole_cast(given, own.ty());
    }
    Ok(given.clone())
}

/// A cast in which no value wraps around or becomes null.
pub fn whole_cast(column: &Column, ty: Type) -> Result<Column> {
    let (from, cast) = (column.ty(), column.cast(ty)?);
    // These have values that stand for their null, and fail by themselves on bad text.
    if from == ty || ty.is_text() || ty.category() == Category::Binary {
        return Ok(cast);
    }
    let mut lost = None;
    if from.is_integral() && (ty.is_integral() || ty.is_temporal()) {
        let (wanted, found) = (column.to_i64s()?, cast.to_i64s()?);
        lost = wanted.iter().zip(found.iter()).position(|(wanted, found)| wanted != found);
    } else if has_null(&cast) {
        let is_value =
            |row| !column.is_null(row) && !column.get(row).as_f64().is_some_and(f64::is_nan);
        lost = (0..column.len()).find(|&row| cast.is_null(row) && is_value(row));
    }
    match lost {
        Some(row) if from.is_text() => bail!("cannot convert '{}' to {ty}", column.get(row)),
        Some(row) => bail!("{} is outside the range of {ty}", column.get(row)),
        None => Ok(cast),
    }
}
