//! Values as JSON: standard, and in DolphinDB's own layout, which keeps their types.

use serde_json::{Value as Json, json};

use crate::column::{Column, Scalar, Type, memory};
use crate::error::{Result, bail};
use crate::function::{Call, builtins};
use crate::value::Value;

/// The JSON reader refuses deeper text too.
const DEEPEST: usize = 100;
/// `toJson` stops after this many elements, or a third as many rows.
const LONGEST: usize = 300_000;

builtins! {
    /// Standard JSON. A table is an array of objects, and a null is `null`.
    /// > toStdJson(table(`A`B as sym, [9.5, NULL] as price))
    /// [{"sym":"A","price":9.5},{"sym":"B","price":null}]
    "toStdJson(obj) -> STRING", General, to_standard, result_type = |_| Ok(Type::String.into());
    /// JSON with the name, form, type and size of the value, which `fromJson` reads back. It holds
    /// at most 300,000 elements or 100,000 rows.
    /// > lots = 3 5
    /// > toJson(lots)
    /// {"name":"lots","form":"vector","type":"int","size":"2","value":[3,5]}
    "toJson(X) -> STRING", General, to_described, result_type = |_| Ok(Type::String.into());
}

fn to_standard(call: &mut Call) -> Result<Value> {
    Ok(standard(call.arg(0), 0)?.to_string().into())
}

fn to_described(call: &mut Call) -> Result<Value> {
    let name = call.label(0).map_or("", |name| name);
    Ok(described(name, call.arg(0), 0)?.to_string().into())
}

fn scalar(scalar: &Scalar) -> Json {
    match scalar {
        Scalar::Symbol(_) | Scalar::String(_) | Scalar::Blob(_) => scalar.to_string().into(),
        _ if scalar.is_null() => Json::Null,
        Scalar::Int(Type::Bool, value) => (*value != 0).into(),
        // Printing shows 15 digits, and a program that reads the number back needs them all.
        Scalar::Float(Type::Double, value) if scalar.to_string().parse() != Ok(*value) => {
            (*value).into()
        }
        // Through its text, a number has the digits that printing it shows.
        _ if scalar.ty().is_numeric() && scalar.ty() != Type::Char => {
            scalar.to_string().parse().unwrap_or_default()
        }
        _ if scalar.ty().is_temporal() => scalar.to_string().replace('T', " ").into(),
        _ => scalar.to_string().into(),
    }
}

fn check(depth: usize, count: usize) -> Result<()> {
    if depth > DEEPEST {
        bail!("the value is nested more than {DEEPEST} deep, or holds itself");
    }
    memory::check(count.saturating_mul(2 * size_of::<Json>()))
}

pub fn standard(value: &Value, depth: usize) -> Result<Json> {
    check(depth, value.size()?)?;
    let all = |items: Vec<Value>| {
        items.iter().map(|item| standard(item, depth + 1)).collect::<Result<Json>>()
    };
    match value {
        Value::Nothing => Ok(Json::Null),
        Value::Scalar(value) => Ok(scalar(value)),
        Value::Vector(_) | Value::Tuple(_) => all(value.items()),
        Value::Set(_) => all(Value::from(value.to_column()?).items()),
        Value::Table(table) => {
            let frame = table.read()?;
            (0..frame.rows()).map(|row| standard(&Value::record(&frame, row), depth + 1)).collect()
        }
        Value::Dict(dict) => {
            let entries = dict.read().entries.clone();
            entries
                .iter()
                .map(|(key, value)| Ok((key.to_string(), standard(value, depth + 1)?)))
                .collect()
        }
        _ => bail!("{} has no form in standard JSON", value.describe()),
    }
}

fn described(name: &str, value: &Value, depth: usize) -> Result<Json> {
    check(depth, 0)?;
    let listed = |form: &str, column: &Column| {
        let cell = |row| match Value::cell(column, row) {
            item if column.ty() == Type::Any => described("", &item, depth + 1),
            item => standard(&item, depth + 1),
        };
        let (size, ty) =
            (column.len().min(LONGEST), column.column_type().to_string().to_lowercase());
        let cells = (0..size).map(cell).collect::<Result<Json>>()?;
        let size = size.to_string();
        Ok(json!({"name": name, "form": form, "type": ty, "size": size, "value": cells}))
    };
    let compound = |form: &str, size: usize, parts: Vec<(&str, Value)>| {
        let parts: Json = parts
            .iter()
            .map(|(name, part)| described(name, part, depth + 1))
            .collect::<Result<_>>()?;
        Ok(json!({"name": name, "form": form, "size": size.to_string(), "value": parts}))
    };
    match value {
        Value::Scalar(value) => {
            let ty = value.ty().to_string().to_lowercase();
            Ok(json!({"name": name, "form": "scalar", "type": ty, "value": scalar(value)}))
        }
        Value::Vector(_) | Value::Tuple(_) => listed("vector", &value.to_column()?),
        Value::Pair(column) => listed("pair", column),
        Value::Set(_) => listed("set", &value.to_column()?),
        Value::Table(table) => {
            let frame = table.read()?;
            let frame = frame.slice(0..frame.rows().min(LONGEST / 3));
            compound(
                "table",
                frame.rows(),
                frame.iter().map(|(name, column)| (name, column.clone().into())).collect(),
            )
        }
        Value::Dict(dict) => {
            let (keys, values) = {
                let dict = dict.read();
                (dict.keys()?, dict.values()?)
            };
            compound(
                "dictionary",
                keys.len().min(LONGEST),
                vec![("key", keys.into()), ("value", values)],
            )
        }
        Value::Matrix(matrix) => {
            let labels = |labels: &Option<Column>| labels.clone().map_or(Value::NULL, Value::from);
            let parts = vec![
                ("data", matrix.values.clone().into()),
                ("row", matrix.rows.into()),
                ("col", matrix.cols.into()),
                ("rowLabel", labels(&matrix.row_labels)),
                ("colLabel", labels(&matrix.col_labels)),
            ];
            compound("matrix", matrix.values.len(), parts)
        }
        _ => bail!("{} has no form in JSON", value.describe()),
    }
}
