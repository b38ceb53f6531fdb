//! Script values as bytes, for the results and arguments of jobs.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::columnar;
use crate::column::{Column, ColumnType, Frame, Scalar, Wide};
use crate::error::Result;
use crate::value::{Dict, Matrix, Set, Tuple, Value};

/// A deeper value, such as a dictionary that holds itself, is not data.
const MAX_DEPTH: usize = 16;

/// A value with no function, code or handle in it. The order of the variants is part of the stored
/// formats.
#[derive(Clone, Serialize, Deserialize)]
pub enum Data {
    Nothing,
    Void,
    Int(ColumnType, i64),
    Float(ColumnType, f64),
    Wide(ColumnType, i128),
    Text(String),
    Blob(Vec<u8>),
    Vector(Rows),
    Pair(Rows),
    Set(Rows),
    Table(Rows),
    Matrix { values: Rows, shape: (usize, usize), labels: [Option<Rows>; 2], indexed: bool },
    Tuple { items: Vec<Data>, columnar: bool },
    Dict { types: [ColumnType; 2], ordered: bool, entries: Vec<(Data, Data)> },
}

impl Data {
    /// `None` if the value holds more than data.
    pub fn of(value: &Value) -> Option<Data> {
        Data::nested(value, 0)
    }

    fn nested(value: &Value, depth: usize) -> Option<Data> {
        let inner =
            |part: &Value| (depth < MAX_DEPTH).then(|| Data::nested(part, depth + 1)).flatten();
        Some(match value {
            Value::Nothing => Data::Nothing,
            Value::Scalar(scalar) => Data::of_scalar(scalar),
            Value::Vector(column) => Data::Vector(Rows::of(column)?),
            Value::Pair(column) => Data::Pair(Rows::of(column)?),
            Value::Set(set) => Data::Set(Rows::of(&set.read().to_column().ok()?)?),
            Value::Table(table) if table.kind() == "IN-MEMORY" && table.shared_name().is_none() => {
                Data::Table(Rows(table.read().ok()?))
            }
            Value::Matrix(matrix) => Data::Matrix {
                values: Rows::of(&matrix.values)?,
                shape: (matrix.rows, matrix.cols),
                labels: [&matrix.row_labels, &matrix.col_labels]
                    .map(|labels| Rows::of(labels.as_ref()?)),
                indexed: matrix.indexed,
            },
            Value::Tuple(tuple) => Data::Tuple {
                items: tuple.items.iter().map(inner).collect::<Option<_>>()?,
                columnar: tuple.columnar,
            },
            Value::Dict(dict) if value.shared_turn().is_none() => {
                let dict = dict.read().clone();
                let entry = |(key, value)| Some((Data::of_scalar(key), inner(value)?));
                let entries = dict.entries.iter().map(entry).collect::<Option<_>>()?;
                Data::Dict {
                    types: [dict.key_type.into(), dict.value_type.into()],
                    ordered: dict.ordered,
                    entries,
                }
            }
            _ => return None,
        })
    }

    fn of_scalar(scalar: &Scalar) -> Data {
        match scalar {
            Scalar::Void => Data::Void,
            Scalar::Int(ty, value) => Data::Int((*ty).into(), *value),
            Scalar::Float(ty, value) => Data::Float((*ty).into(), *value),
            Scalar::Wide(ty, value) => Data::Wide((*ty).into(), value.get()),
            Scalar::Symbol(_) | Scalar::String(_) => Data::Text(scalar.to_string()),
            Scalar::Blob(bytes) => Data::Blob(bytes.to_vec()),
        }
    }

    /// Roughly the memory that the value takes.
    pub fn weight(&self) -> usize {
        let with_place = |part: &Data| size_of::<Value>() + part.weight();
        match self {
            Data::Text(text) => text.len(),
            Data::Blob(bytes) => bytes.len(),
            Data::Vector(rows) | Data::Pair(rows) | Data::Set(rows) | Data::Table(rows) => {
                rows.weight()
            }
            Data::Matrix { values, .. } => values.weight(),
            Data::Tuple { items, .. } => items.iter().map(with_place).sum(),
            Data::Dict { entries, .. } => {
                entries.iter().map(|(key, value)| with_place(key) + with_place(value)).sum()
            }
            _ => 0,
        }
    }

    pub fn into_value(self) -> Result<Value> {
        Ok(match self {
            Data::Nothing => Value::Nothing,
            Data::Void => Value::NULL,
            Data::Int(ty, value) => Scalar::Int(ty.element, value).into(),
            Data::Float(ty, value) => Scalar::Float(ty.element, value).into(),
            Data::Wide(ty, value) => Scalar::Wide(ty.element, Wide::new(value)).into(),
            Data::Text(text) => text.into(),
            Data::Blob(bytes) => Scalar::Blob(bytes.into()).into(),
            Data::Vector(rows) => rows.column().into(),
            Data::Pair(rows) => Value::Pair(rows.column().into()),
            Data::Set(rows) => Set::from_column(&rows.column()).into(),
            Data::Table(rows) => rows.0.into(),
            Data::Matrix { values, shape: (rows, cols), labels, indexed } => {
                let [row_labels, col_labels] = labels.map(|labels| labels.map(Rows::column));
                Matrix { values: values.column(), rows, cols, row_labels, col_labels, indexed }
                    .into()
            }
            Data::Tuple { items, columnar } => {
                let items = items.into_iter().map(Data::into_value).collect::<Result<_>>()?;
                Value::Tuple(Arc::new(Tuple { items, columnar }))
            }
            Data::Dict { types: [key_type, value_type], ordered, entries } => {
                let mut dict = Dict::new(key_type.element, value_type.element);
                dict.ordered = ordered;
                for (key, value) in entries {
                    dict.entries.insert(
                        key.into_value()?.as_scalar().cloned().unwrap_or_default(),
                        value.into_value()?,
                    );
                }
                dict.into()
            }
        })
    }
}

/// Columns, which are written as Arrow IPC.
#[derive(Clone)]
pub struct Rows(Frame);

impl Rows {
    fn of(column: &Column) -> Option<Rows> {
        Frame::from_pairs([("value", column.clone())]).ok().map(Rows)
    }

    fn column(self) -> Column {
        self.0.into_columns().swap_remove(0)
    }

    fn weight(&self) -> usize {
        const COLUMN_BYTES: usize = 128;
        self.0.byte_size() + COLUMN_BYTES * self.0.width()
    }
}

impl Serialize for Rows {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&columnar::encode(&self.0).map_err(serde::ser::Error::custom)?)
    }
}

impl<'de> Deserialize<'de> for Rows {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Rows, D::Error> {
        columnar::decode(<&[u8]>::deserialize(deserializer)?)
            .map(Rows)
            .map_err(serde::de::Error::custom)
    }
}
