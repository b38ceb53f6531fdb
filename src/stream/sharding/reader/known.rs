//! What is known of a value in code that is given a message, whatever rows the message has.

use crate::column::{Column, Type, same_name};
use crate::error::Error;
use crate::ir::Name;
use crate::value::Value;

/// A value, by how it depends on the message.
#[derive(Clone)]
pub enum Known {
    /// The same for every message.
    Fixed(Value),
    Column(Cells),
    Table(Rows),
    /// One row as a dictionary, which a loop over a table gives.
    Record(Rows),
    Tuple(Vec<Known>),
    /// The number of some rows.
    Count(Selection),
    /// True just if whether there are any such rows is as the flag says.
    HasRows(Selection, bool),
    /// It depends on which rows came together. It may be printed, and any other use is this error.
    Mixed(Error),
}

/// Some of a message's rows, each chosen by itself. Values go together row by row only if they are
/// of the same selection.
#[derive(Clone, Default, PartialEq)]
pub struct Selection {
    /// A number for each step that has led to it from the whole message.
    pub steps: Vec<usize>,
    /// Whether it is the row that a loop has come to, whose values are scalars.
    pub is_one_row: bool,
}

/// A value for each row, which depends on that row alone.
#[derive(Clone)]
pub struct Cells {
    pub selection: Selection,
    /// The column that it repeats of the rows that came into the stage, if it does.
    pub source: Option<usize>,
    /// An empty column of its type, or of VOID if that is not known.
    pub sample: Column,
}

/// A table of such values.
#[derive(Clone)]
pub struct Rows {
    pub selection: Selection,
    pub fields: Vec<Field>,
}

/// A column of [`Rows`].
#[derive(Clone)]
pub struct Field {
    /// What a query calls the table that it came from.
    pub table: Option<Name>,
    pub name: String,
    /// Its name in `select *`. The right matching column of a join has none.
    pub shown_as: Option<String>,
    pub cells: Cells,
}

impl Selection {
    /// Whether it has no rows whenever the other has none.
    pub fn is_within(&self, other: &Selection) -> bool {
        self.steps.starts_with(&other.steps)
    }
}

impl Cells {
    pub fn computed(selection: &Selection) -> Cells {
        Cells { selection: selection.clone(), source: None, sample: Column::empty(Type::Void) }
    }
}

impl Field {
    pub fn new(name: impl Into<String>, cells: Cells) -> Field {
        let name = name.into();
        Field { table: None, shown_as: Some(name.clone()), name, cells }
    }
}

impl Rows {
    pub fn column(&self, table: Option<&str>, name: &str) -> Option<&Cells> {
        let is_meant = |field: &&Field| match table {
            Some(table) => {
                field.table.as_ref().is_some_and(|own| same_name(own, table))
                    && same_name(&field.name, name)
            }
            None => {
                same_name(&field.name, name)
                    || field.shown_as.as_ref().is_some_and(|own| same_name(own, name))
            }
        };
        self.fields.iter().find(is_meant).map(|field| &field.cells)
    }

    /// Replaces a column, or adds it.
    pub fn set_column(&mut self, name: &str, cells: Cells) {
        match self.fields.iter_mut().find(|field| same_name(&field.name, name)) {
            Some(field) => field.cells = cells,
            None => self.fields.push(Field::new(name, cells)),
        }
    }

    /// The same columns, for other rows.
    pub fn of(mut self, selection: Selection) -> Rows {
        self.fields.iter_mut().for_each(|field| field.cells.selection = selection.clone());
        Rows { selection, ..self }
    }

    /// The columns of `select *`, under their names there.
    pub fn shown(&self) -> Rows {
        let shown = |own: &Field| Some(Field::new(own.shown_as.clone()?, own.cells.clone()));
        let fields = self.fields.iter().filter_map(shown).collect();
        Rows { selection: self.selection.clone(), fields }
    }

    pub fn columns(&self) -> Vec<Known> {
        self.fields.iter().map(|field| Known::Column(field.cells.clone())).collect()
    }

    pub fn sources(&self) -> Vec<Option<usize>> {
        self.fields.iter().map(|field| field.cells.source).collect()
    }
}

impl Known {
    pub const NOTHING: Known = Known::Fixed(Value::Nothing);

    /// A result for each row, given what it is for no rows.
    pub fn like(sample: &Value, selection: &Selection) -> Known {
        match sample {
            Value::Vector(column) => {
                Known::Column(Cells { sample: column.slice(0..0), ..Cells::computed(selection) })
            }
            Value::Tuple(tuple) if !tuple.items.is_empty() => {
                Known::Tuple(tuple.items.iter().map(|own| Known::like(own, selection)).collect())
            }
            _ => Known::Column(Cells::computed(selection)),
        }
    }

    /// What it is for no rows, if it is a constant or made of columns.
    pub fn sample(&self) -> Option<Value> {
        match self {
            Known::Fixed(value) => Some(value.clone()),
            Known::Column(cells) => Some(cells.sample.clone().into()),
            Known::Tuple(items) => {
                items.iter().map(Known::sample).collect::<Option<_>>().map(Value::tuple)
            }
            _ => None,
        }
    }

    pub fn fixed(&self) -> Option<&Value> {
        if let Known::Fixed(value) = self { Some(value) } else { None }
    }

    pub fn is_scalar(&self) -> bool {
        matches!(self, Known::Fixed(Value::Nothing | Value::Scalar(_)))
    }

    /// The values, if they are all fixed.
    pub fn all_fixed(values: &[Known]) -> Option<Vec<Value>> {
        values.iter().map(|value| value.fixed().cloned()).collect()
    }

    /// All that it is made of, through any tuples.
    pub fn parts(&self) -> Vec<&Known> {
        match self {
            Known::Tuple(items) => items.iter().flat_map(Known::parts).collect(),
            _ => vec![self],
        }
    }

    /// The rows that it has a value for each of.
    pub fn selection(&self) -> Option<&Selection> {
        match self {
            Known::Column(cells) => Some(&cells.selection),
            Known::Table(rows) | Known::Record(rows) => Some(&rows.selection),
            Known::Tuple(items) => items.iter().find_map(Known::selection),
            _ => None,
        }
    }

    /// The selection of some values, if each part of them is of that one or is fixed.
    pub fn common_selection(values: &[Known]) -> Option<&Selection> {
        let selection = values.iter().find_map(Known::selection)?;
        let agrees = |part: &Known| part.fixed().is_some() || part.selection() == Some(selection);
        values.iter().flat_map(Known::parts).all(agrees).then_some(selection)
    }

    /// Why the first of some values that is mixed is so.
    pub fn first_mixed(values: &[Known]) -> Option<Error> {
        values.iter().flat_map(Known::parts).find_map(|part| match part {
            Known::Mixed(cause) => Some(cause.clone()),
            _ => None,
        })
    }
}
