//! Parquet and Feather files that other tools write or read. No value of theirs changes without a
//! warning or an error.

pub mod feather;
mod folder;
pub mod objects;
pub mod parquet;
mod parquet_part;
mod retype;
mod shared_file;

use std::fmt::Display;

use arrow::array::Array;
use arrow::datatypes::Field;

use super::from_arrow::{self, Losses};
use crate::column::calendar::NANOS_PER_DAY;
use crate::column::{Arrays, Category, Column, ColumnType, Frame, NULL_I64, Type};
use crate::error::{Result, error};
use crate::function::Host;

/// A file's rows, and what the user should know of them.
pub struct Loaded {
    pub rows: Frame,
    pub warnings: Vec<String>,
}

impl Loaded {
    /// The rows, once the user has been told of the rest.
    pub fn warned(self, host: &mut dyn Host) -> Frame {
        self.warnings.iter().for_each(|warning| host.warn(warning));
        self.rows
    }

    /// A file's rows in the types of the table that they go to. An append would wrap or round them
    /// without a word.
    pub fn fitted(source: &str, is_text: bool, rows: Frame, table: &Frame) -> Result<Loaded> {
        let (fitted, mut losses) =
            (table.conform(rows.columns().to_vec())?, vec![Losses::default(); rows.width()]);
        for (position, (column, own)) in
            rows.into_columns().into_iter().zip(table.columns()).enumerate()
        {
            let (from, to) = (column.ty(), own.ty());
            let widens = from == Type::Int && matches!(to, Type::Long | Type::Double);
            let is_figure =
                from.is_numeric() && to.is_numeric() || from.is_temporal() && to.is_temporal();
            // Digits in a text file are no more a DOUBLE than a FLOAT.
            if is_figure && !widens && !(is_text && to == Type::Float) {
                let checked = retype::retype(column, to, &mut losses[position]);
                checked
                    .map_err(|cause| error!("{source}: {}", table.in_column(position, &cause)))?;
            }
        }
        Ok(Loaded::new(source, fitted, &losses))
    }

    fn new(source: impl Display, rows: Frame, losses: &[Losses]) -> Loaded {
        let warning = |((name, column), losses): ((&str, &Column), &Losses)| {
            let fate = match (losses.nulled, losses.rounded) {
                (false, false) => return None,
                (true, false) => "load as null",
                (false, true) => "are rounded",
                (true, true) => "are rounded or load as null",
            };
            Some(format!(
                "{source}: column '{name}' has values that {} cannot hold, which {fate}",
                column.ty()
            ))
        };
        Loaded { warnings: rows.iter().zip(losses).filter_map(warning).collect(), rows }
    }
}

/// The type that a column loads as when no schema is given.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Typing {
    ty: ColumnType,
    /// The type to take instead, if the values may turn out not to fit.
    otherwise: Option<ColumnType>,
}

impl Typing {
    /// Another tool may have changed the values of a column and kept the type that vaquita
    /// recorded.
    fn of(field: &Field) -> Result<Typing> {
        let ty = from_arrow::column_type(field)?;
        let otherwise = from_arrow::untagged_type(field)
            .ok()
            .filter(|&other| other != ty && from_arrow::is_narrow(ty.element));
        Ok(Typing { ty, otherwise })
    }

    fn is_open(&self) -> bool {
        self.otherwise.is_some()
    }

    /// Takes in some of the column's values.
    fn see(&mut self, array: &dyn Array) {
        if let Some(otherwise) =
            self.otherwise.filter(|_| !from_arrow::holds(self.ty.element, array))
        {
            *self = Typing { ty: otherwise, otherwise: None };
        }
    }
}

/// Some tools allow a time of day such as 24:00:00, which would show as midnight.
fn natural(array: &dyn Array, toward: Type, losses: &mut Losses) -> Result<Column> {
    let column = from_arrow::natural(array, toward, losses)?;
    let Some(tick) = column.ty().tick_nanos().filter(|_| column.ty().is_time_of_day()) else {
        return Ok(column);
    };
    let is_outside = |&time: &i64| time != NULL_I64 && !(0..NANOS_PER_DAY / tick).contains(&time);
    if !column.arrays().map_or(&column, Arrays::values).to_i64s()?.iter().any(is_outside) {
        return Ok(column);
    }
    retype::retype(column.cast(Type::Long)?, column.ty(), losses)
}

/// An array in the type that its [`Typing`] has settled on.
fn own_column(array: &dyn Array, ty: Type, losses: &mut Losses) -> Result<Column> {
    from_arrow::restore(natural(array, ty, losses)?, ty)
}

/// An array in the type that a schema asks for. `own` is the type that it would load as.
fn retyped_column(
    array: &dyn Array,
    own: Type,
    wanted: Type,
    losses: &mut Losses,
) -> Result<Column> {
    // The bytes of a UUID or a CHAR are not its text.
    let is_packed =
        own == Type::Char && !array.data_type().is_integer() || own.category() == Category::Binary;
    let toward = if is_packed && wanted.category() != Category::Binary { own } else { wanted };
    retype::retype(natural(array, toward, losses)?, wanted, losses)
}
