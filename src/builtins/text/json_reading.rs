//! JSON as values.

use std::sync::Arc;

use serde_json::{Deserializer, Value as Json};

use crate::builtins::shared::{lifted_type, map_texts};
use crate::column::{Arrays, Column, ColumnType, Frame, Scalar, Type, parse};
use crate::error::{Result, bail, error};
use crate::function::{Call, Property, builtins};
use crate::kernels::time_pattern::TimePattern;
use crate::value::{Dict, Matrix, Set, Value};

/// Without a schema, the columns are the keys of this many objects.
const SAMPLED: usize = 10;

builtins! {
    /// Reads standard JSON. Numbers become DOUBLE, objects dictionaries, and strings that spell a
    /// time become one.
    /// > fromStdJson('{"sym": "A", "sizes": [3, 5]}')
    /// sym->A
    /// sizes->[3,5]
    "fromStdJson(X: strings) -> any", General, from_standard;
    /// Reads what `toJson` writes.
    /// > fromJson(toJson(2024.05.17 2024.05.20))
    /// [2024.05.17,2024.05.20]
    "fromJson(X: string) -> any", General, |call| described(&read(&call.string(0)?)?);
    /// The element of each JSON text at a path of keys and positions, which count from 1 or back
    /// from -1, as "int", "long", "double" or "string". It is null if there is none.
    /// > jsonExtract('{"bids": [9.5, 9.25]}', ["bids", -1], "double")
    /// 9.25
    "jsonExtract(json: text, location, type: string) -> any", Elementwise, extract,
        properties = &[Property::TakesWhole(1)],
        result_type = |call| lifted_type(&call.args[..1], extracted_type(call)?);
    /// A table with a row for each JSON object. `schema` has the columns `name`, `type` and perhaps
    /// `format`. An array is a row of an array vector if the schema says so, and is otherwise its
    /// text.
    /// > parseJsonTable('{"sym": "A", "lots": 3} {"sym": "B"}')
    /// sym lots
    /// --- ----
    /// A   3
    /// B
    "parseJsonTable(json: strings, [schema: table], [keyCaseSensitive: bool = true]) -> table",
        General, table;
}

fn from_standard(call: &mut Call) -> Result<Value> {
    let mut values = Vec::new();
    for text in call.strings(0)? {
        values.push(standard(&read(&text)?)?);
    }
    Ok(if call.arg(0).as_scalar().is_some() { values.remove(0) } else { Value::tuple(values) })
}

fn read(text: &str) -> Result<Json> {
    serde_json::from_str(text).map_err(|cause| error!("the text is not valid JSON: {cause}"))
}

/// An element by its own type. An array or object is its text.
fn natural(json: &Json) -> Scalar {
    match json {
        Json::Null => Scalar::Void,
        Json::Bool(value) => (*value).into(),
        Json::Number(number) => match number.as_i64() {
            Some(whole) => i32::try_from(whole)
                .ok()
                .filter(|&whole| whole != i32::MIN)
                .map_or(whole.into(), Scalar::from),
            None => number.as_f64().map_or(Scalar::Void, Scalar::from),
        },
        Json::String(text) => text.as_str().into(),
        _ => json.to_string().into(),
    }
}

fn standard(json: &Json) -> Result<Value> {
    Ok(match json {
        Json::Number(number) => number.as_f64().map_or(Value::NULL, Value::from),
        // A month without its suffix is more likely a number in quotes.
        Json::String(text)
            if let Some((ty, time)) = parse::temporal(text.as_bytes())
                && (ty != Type::Month || text.ends_with('M')) =>
        {
            Scalar::Int(ty, time).into()
        }
        Json::Array(items) => Value::collect(items.iter().map(standard).collect::<Result<_>>()?)?,
        Json::Object(fields) => {
            let mut dict = Dict::of(
                Column::from_strings(fields.keys())?,
                Value::collect(fields.values().map(standard).collect::<Result<_>>()?)?,
            )?;
            dict.ordered = true;
            dict.into()
        }
        _ => natural(json).into(),
    })
}

fn described(json: &Json) -> Result<Value> {
    let field =
        |name: &str| json.get(name).ok_or_else(|| error!("the JSON object has no \"{name}\""));
    let ty = || ColumnType::from_name(field("type")?.as_str().unwrap_or_default());
    let items = || field("value")?.as_array().ok_or_else(|| error!("\"value\" must be an array"));
    let parts = || items()?.iter().map(described).collect::<Result<Vec<_>>>();
    let element = |json: &Json, ty: Type| natural(json).cast(ty).map(Value::from);
    let column = || {
        let ty = ty()?;
        let row = |json: &Json| match json {
            Json::Array(row) => Ok(Value::tuple(
                row.iter().map(|json| element(json, ty.element)).collect::<Result<_>>()?,
            )),
            _ => element(json, ty.element),
        };
        Value::tuple(items()?.iter().map(row).collect::<Result<_>>()?).to_column_of(ty)
    };
    Ok(match field("form")?.as_str().unwrap_or_default() {
        "scalar" => element(field("value")?, ty()?.element)?,
        "vector" if ty()?.element == Type::Any => Value::tuple(parts()?),
        "vector" => column()?.into(),
        "pair" if items()?.len() == 2 && !ty()?.array && ty()?.element != Type::Any => {
            Value::Pair(Arc::new(column()?))
        }
        "set" => Set::from_column(&column()?).into(),
        "table" => {
            let name = |(position, json): (usize, &Json)| {
                json["name"].as_str().map_or(format!("col{position}"), str::to_owned)
            };
            Frame::new(
                items()?.iter().enumerate().map(name).collect(),
                parts()?.iter().map(Value::to_column).collect::<Result<_>>()?,
            )?
            .into()
        }
        "dictionary" if let [keys, values] = &parts()?[..] => {
            Dict::of(keys.to_column()?, values.clone())?.into()
        }
        "matrix" if let [values, rows, cols, row_labels, col_labels] = &parts()?[..] => {
            let [rows, cols] = [rows, cols]
                .map(|size| size.as_scalar().and_then(Scalar::as_i64).unwrap_or(0).max(0) as usize);
            let labels = |labels: &Value, size| {
                labels.as_vector().filter(|labels| labels.len() == size).cloned()
            };
            Matrix {
                row_labels: labels(row_labels, rows),
                col_labels: labels(col_labels, cols),
                ..Matrix::new(values.to_column()?, rows, cols)?
            }
            .into()
        }
        form => bail!("\"value\" does not make the form \"{form}\""),
    })
}

fn extracted_type(call: &Call) -> Result<Type> {
    let types = [
        ("int", Type::Int),
        ("long", Type::Long),
        ("double", Type::Double),
        ("string", Type::String),
    ];
    call.choice("type", &types)
}

fn extract(call: &mut Call) -> Result<Value> {
    let ty = extracted_type(call)?;
    let is_step = |step: &Scalar| {
        step.ty().is_text()
            || step.ty().is_integral() && step.as_i64().is_some_and(|position| position != 0)
    };
    let path: Option<Vec<Scalar>> =
        call.arg(1).items().iter().map(|step| step.as_scalar().cloned().filter(is_step)).collect();
    let path = path.ok_or_else(|| call.wrong(1, "strings, or integers other than zero"))?;
    let extracted = |text: &str| {
        let json = read(text).unwrap_or_default();
        Ok(match (path.iter().try_fold(&json, step).map(natural), ty) {
            (Some(Scalar::Float(_, real)), Type::Int | Type::Long) => {
                Scalar::from(real.trunc()).cast(ty)?
            }
            (Some(scalar), _)
                if let Some(text) = scalar.as_string()
                    && ty != Type::String
                    && text.trim().parse::<f64>().is_err() =>
            {
                Scalar::Void
            }
            (found, _) => found.unwrap_or_default().cast(ty)?,
        })
    };
    map_texts(call, &|texts| {
        Column::from_scalars(ty, texts.texts().map(extracted).collect::<Result<Vec<_>>>()?)
    })
}

fn step<'j>(json: &'j Json, step: &Scalar) -> Option<&'j Json> {
    fn nth<'j>(
        mut items: impl DoubleEndedIterator<Item = &'j Json>,
        position: i64,
    ) -> Option<&'j Json> {
        let skipped = position.unsigned_abs() as usize - 1;
        if position > 0 { items.nth(skipped) } else { items.nth_back(skipped) }
    }
    match (json, step.as_i64()) {
        (Json::Array(items), Some(position)) => nth(items.iter(), position),
        (Json::Object(fields), Some(position)) => nth(fields.values(), position),
        _ => json.get(step.as_str()?),
    }
}

fn table(call: &mut Call) -> Result<Value> {
    let mut objects = Vec::new();
    for text in call.strings(0)? {
        for json in Deserializer::from_str(&text).into_iter() {
            let rows = match json.map_err(|cause| error!("the text is not valid JSON: {cause}"))? {
                Json::Array(rows) => rows,
                row => vec![row],
            };
            for row in rows {
                let Json::Object(fields) = row else {
                    bail!("json must hold objects, or arrays of objects")
                };
                objects.push(fields);
            }
        }
    }
    let exact = call.flag("keyCaseSensitive")?;
    let same = |a: &str, b: &str| a == b || !exact && a.eq_ignore_ascii_case(b);
    let cells = |name: &str| -> Vec<&Json> {
        let found = objects.iter().map(|fields| {
            fields.get(name).or_else(|| Some(fields.iter().find(|(key, _)| same(key, name))?.1))
        });
        found.map(|cell| cell.unwrap_or(&Json::Null)).collect()
    };
    let mut columns: Vec<(String, Column)> = Vec::new();
    if !call.has("schema") {
        for name in objects.iter().take(SAMPLED).flat_map(|fields| fields.keys()) {
            if !columns.iter().any(|(known, _)| same(known, name)) {
                let found = cells(name);
                let column = match Value::collect(
                    found.iter().map(|cell| natural(cell).into()).collect(),
                )? {
                    Value::Vector(column) => Column::clone(&column),
                    _ => typed(&found, Type::String, "")?,
                };
                columns.push((name.clone(), column));
            }
        }
        return Ok(Frame::from_pairs(columns)?.into());
    }
    let schema = call.frame("schema")?;
    for (row, name) in schema.column("name")?.texts().enumerate() {
        let ty = Value::cell(schema.column("type")?, row).to_data_type()?;
        let format = schema
            .column("format")
            .map_or(String::new(), |formats| Value::cell(formats, row).to_string());
        let column = if ty.array {
            arrays(&cells(name), ty.element, &format)
        } else {
            typed(&cells(name), ty.element, &format)
        };
        columns.push((
            name.to_owned(),
            column.map_err(|error| error.context(format!("column '{name}'")))?,
        ));
    }
    Ok(Frame::from_pairs(columns)?.into())
}

fn typed(cells: &[&Json], ty: Type, format: &str) -> Result<Column> {
    let has_pattern = ty.is_temporal() && !format.is_empty();
    let pattern = if has_pattern { Some(TimePattern::new(format)?) } else { None };
    let convert = |json: &&Json| {
        let cell = match json {
            Json::Array(_) if !ty.is_text() => bail!("an array cannot be one {ty}"),
            Json::Object(_) if !ty.is_text() => bail!("an object cannot be one {ty}"),
            _ => natural(json),
        };
        let value = match &pattern {
            Some(pattern) => Scalar::Int(ty, pattern.parse(cell.to_string().as_bytes(), ty)),
            None => cell.cast(ty)?,
        };
        if ty.is_integral()
            && json.as_i64().is_some_and(|whole| value.as_i64().is_some_and(|read| read != whole))
        {
            bail!("{json} is outside the range of {ty}");
        }
        Ok(value)
    };
    Column::from_scalars(ty, cells.iter().map(convert).collect::<Result<Vec<_>>>()?)
}

/// An array vector, in which a single value is a row of one.
fn arrays(cells: &[&Json], ty: Type, format: &str) -> Result<Column> {
    let (mut items, mut ends) = (Vec::new(), Vec::new());
    for &cell in cells {
        items.extend(cell.as_array().map_or(std::slice::from_ref(cell), Vec::as_slice));
        ends.push(items.len() as u32);
    }
    Ok(Column::from_arrays(Arrays::new(ends, typed(&items, ty, format)?)?))
}
