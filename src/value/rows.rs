//! The shapes in which scripts hand rows to a table: a table, a tuple, a dictionary, or a value for
//! each column.

use smallvec::SmallVec;

use super::{Dict, Table, Turn, Value};
use crate::column::{Arrays, Column, ColumnType, Frame, Scalar, Type};
use crate::error::{Result, bail};
use crate::function::Host;

impl Table {
    /// Appends what `tableInsert` was given, and gives the number of rows added.
    #[inline]
    pub fn insert(&self, host: &mut dyn Host, values: &[Value]) -> Result<usize> {
        let mut row: SmallVec<[Scalar; 8]> = SmallVec::new();
        for (position, value) in values.iter().map_while(Value::as_scalar).enumerate() {
            row.push(Scalar::Void);
            row[position].assign(value);
        }
        match values {
            [Value::Table(rows)] => {
                let columns = rows.read()?.into_columns();
                if columns.iter().all(|column| column.ty() != Type::Any) {
                    return self.append(host, columns);
                }
                self.append(host, unpacked(columns, &self.input_schema())?)
            }
            [Value::Dict(_)] => {
                let _columns_stay = Turn::take(host, &self.turn())?;
                self.append(host, Value::to_rows(values, &self.input_schema())?)
            }
            _ if row.len() == values.len() => self.append_row(host, &mut row),
            _ => self.append(host, Value::to_rows(values, &self.input_schema())?),
        }
    }
}

impl Value {
    pub fn row_to_columns(row: &[Scalar], schema: &Frame) -> Result<Vec<Column>> {
        Value::to_rows(&row.iter().cloned().map(Value::Scalar).collect::<Vec<_>>(), schema)
    }

    /// The columns that `values` stand for in a table of this schema.
    pub fn to_rows(values: &[Value], schema: &Frame) -> Result<Vec<Column>> {
        let holds_tuples = schema.width() == 1 && !schema.columns()[0].is_flat();
        let values = match values {
            [Value::Table(rows)] => return Ok(rows.read()?.into_columns()),
            [Value::Dict(dict)] => &by_name(&dict.read(), schema)?,
            [list @ (Value::Tuple(_) | Value::Vector(_))] if schema.width() > 1 => &list.items(),
            [Value::Tuple(tuple)] if tuple.items.len() == 1 && !holds_tuples => &tuple.items,
            _ => values,
        };
        schema.check_width(values.len())?;
        let mut columns = Vec::with_capacity(values.len());
        for ((name, own), value) in schema.iter().zip(values) {
            columns.push(
                value
                    .to_column_of(own.column_type())
                    .map_err(|error| error.context(format!("column '{name}'")))?,
            );
        }
        // A bare NULL fills its column, however many rows the others have.
        let rows = columns
            .iter()
            .zip(values)
            .filter(|(_, value)| !value.is_void())
            .map(|(column, _)| column.len())
            .max();
        for (column, _) in columns.iter_mut().zip(values).filter(|(_, value)| value.is_void()) {
            *column = Column::nulls(column.column_type(), rows.unwrap_or(1))?;
        }
        Ok(columns)
    }

    /// This value as rows of a column of type `ty`. For an array vector, a tuple has one item for
    /// each row.
    pub fn to_column_of(&self, ty: ColumnType) -> Result<Column> {
        Ok(match self {
            Value::Nothing => Column::nulls(ty, 1)?,
            Value::Tuple(_) | Value::Vector(_) if ty.element == Type::Any => {
                Value::any_column(&self.items())
            }
            _ if ty.element == Type::Any => Value::any_column(std::slice::from_ref(self)),
            Value::Tuple(tuple) if ty.array => {
                let mut arrays = Arrays::empty(ty.element);
                for row in &tuple.items {
                    arrays.push(&row.to_column_of(ty.element.into())?)?;
                }
                Column::from_arrays(arrays)
            }
            Value::Tuple(tuple) => {
                let mut column = Column::empty(ty);
                for item in &tuple.items {
                    let Value::Scalar(scalar) = item else {
                        bail!("expected {ty}, not {}", item.describe())
                    };
                    column.push(scalar)?;
                }
                column
            }
            _ => self.to_column()?.coerce(ty)?,
        })
    }
}

/// Converts the columns that are tuples to the types that a table has in their places.
fn unpacked(mut columns: Vec<Column>, schema: &Frame) -> Result<Vec<Column>> {
    for (position, (column, own)) in columns.iter_mut().zip(schema.columns()).enumerate() {
        if column.ty() == Type::Any && own.ty() != Type::Any {
            let converted = Value::from(column.clone()).to_column_of(own.column_type());
            *column = converted.map_err(|cause| schema.in_column(position, &cause))?;
        }
    }
    Ok(columns)
}

/// A dictionary's values in the order of the columns, with NULL for those it lacks.
fn by_name(dict: &Dict, schema: &Frame) -> Result<Vec<Value>> {
    let mut values = vec![Value::NULL; schema.width()];
    for (name, value) in &dict.entries {
        values[schema.find(&name.to_string())?] = value.clone();
    }
    Ok(values)
}

/// The rows of a table at one moment, for a loop to go through.
#[derive(Debug)]
pub struct Records(pub Frame);

impl super::Object for Records {
    fn type_name(&self) -> &'static str {
        "TABLE"
    }

    fn describe(&self) -> String {
        format!("{} rows", self.0.rows())
    }
}
