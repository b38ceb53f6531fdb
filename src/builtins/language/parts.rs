//! How higher-order functions take a value apart, and put results together.

use super::containers::table_of_records;
use crate::column::{Column, Frame, Type};
use crate::error::{Result, bail};
use crate::function::Call;
use crate::function::lift::matrices::side_by_side;
use crate::value::{Dict, Matrix, Value};

/// The elements of a vector or tuple, the columns of a matrix, the rows of a table or the values of
/// a dictionary.
pub enum Parts {
    /// A scalar or a function, which is the same at every position.
    Same(Value),
    Elements(Column),
    Columns(Matrix),
    Rows(Frame),
    Listed(Vec<Value>),
}

impl Parts {
    pub fn of(value: &Value) -> Result<Parts> {
        Ok(match value {
            Value::Vector(_) | Value::Pair(_) | Value::Set(_) => {
                Parts::Elements(value.to_column()?)
            }
            Value::Matrix(matrix) => Parts::Columns(Matrix::clone(matrix)),
            Value::Table(table) => Parts::Rows(table.read()?),
            Value::Tuple(tuple) => Parts::Listed(tuple.items.clone()),
            Value::Dict(dict) => Parts::Listed(dict.read().entries.values().cloned().collect()),
            _ => Parts::Same(value.clone()),
        })
    }

    /// `None` for a value that fits any count.
    pub fn count(&self) -> Option<usize> {
        match self {
            Parts::Same(_) => None,
            Parts::Elements(column) => Some(column.len()),
            Parts::Columns(matrix) => Some(matrix.cols),
            Parts::Rows(frame) => Some(frame.rows()),
            Parts::Listed(items) => Some(items.len()),
        }
    }

    pub fn get(&self, position: usize) -> Value {
        match self {
            Parts::Same(value) => value.clone(),
            Parts::Elements(column) => Value::cell(column, position),
            Parts::Columns(matrix) => matrix.column(position).into(),
            Parts::Rows(frame) => Value::record(frame, position),
            Parts::Listed(items) => items[position].clone(),
        }
    }

    /// The count that all have. With only scalars it is one.
    pub fn common_count(all: &[Parts]) -> Result<usize> {
        let mut counts = all.iter().filter_map(Parts::count);
        let first = counts.next().unwrap_or(1);
        match counts.find(|&other| other != first) {
            Some(other) => {
                bail!("the arguments must have the same number of parts, not {first} and {other}")
            }
            None => Ok(first),
        }
    }
}

/// How the results for the parts become one value.
#[derive(Clone, Copy, PartialEq)]
pub enum Rule {
    /// Like results make a vector, a matrix or a table, and others a tuple.
    Usual,
    /// As `Usual`, after converting every result to the type of the first.
    Consistent,
    Tuple,
    /// As `Usual`, except that vectors make a tuple.
    Kdb,
}

impl Rule {
    /// The rule that a call's `assembleRule` names or numbers.
    pub fn of(call: &Call) -> Result<Rule> {
        let index = call.position("assembleRule");
        const RULES: [(&str, Rule); 4] =
            [("D", Rule::Usual), ("C", Rule::Consistent), ("U", Rule::Tuple), ("K", Rule::Kdb)];
        match call.count(index) {
            _ if !call.has(index) => Ok(Rule::Usual),
            Ok(number) if number < RULES.len() => Ok(RULES[number].1),
            _ => call.choice(index, &RULES),
        }
    }
}

/// What a matrix of results takes from the value whose parts gave them.
#[derive(Default)]
pub struct Labels {
    pub parts: Option<Column>,
    rows: Option<Column>,
    indexed: bool,
}

impl Labels {
    pub fn of(value: &Value) -> Labels {
        let name = |item: &Value| {
            if let Value::Function(function) = item {
                Some(function.name().to_owned())
            } else {
                None
            }
        };
        match value {
            Value::Vector(column) if column.is_flat() => {
                Labels { parts: Some(Column::clone(column)), ..Labels::default() }
            }
            Value::Matrix(matrix) => Labels {
                parts: matrix.col_labels.clone(),
                rows: matrix.row_labels.clone(),
                indexed: matrix.indexed,
            },
            Value::Tuple(tuple) => {
                let names: Option<Vec<String>> = tuple.items.iter().map(name).collect();
                Labels {
                    parts: names.and_then(|names| Column::from_strings(names).ok()),
                    ..Labels::default()
                }
            }
            _ => Labels::default(),
        }
    }
}

pub fn assemble(mut results: Vec<Value>, rule: Rule, labels: Labels) -> Result<Value> {
    if rule != Rule::Tuple
        && !results.is_empty()
        && results.iter().all(|result| matches!(result, Value::Nothing))
    {
        return Ok(Value::Nothing);
    }
    for result in results.iter_mut().filter(|result| result.is_void()) {
        *result = Value::NULL;
    }
    if rule == Rule::Consistent {
        make_consistent(&mut results)?;
    }
    let is_record =
        |result: &Value| matches!(result, Value::Dict(dict) if dict.read().key_type.is_text());
    match results.iter().find(|result| !result.is_void()) {
        _ if rule == Rule::Tuple => Ok(Value::tuple(results)),
        Some(Value::Vector(first))
            if rule != Rule::Kdb
                && let Some(columns) = like_columns(&results, first) =>
        {
            let matrix = side_by_side(&columns)?;
            let row_labels = labels.rows.filter(|rows| rows.len() == matrix.rows);
            let col_labels = labels.parts.filter(|parts| parts.len() == matrix.cols);
            Ok(Matrix {
                indexed: labels.indexed && row_labels.is_some(),
                row_labels,
                col_labels,
                ..matrix
            }
            .into())
        }
        Some(_) if results.iter().all(is_record) => Ok(table_of_records(&results)?.into()),
        _ => Value::collect(results),
    }
}

/// The results as the columns of a matrix, if they can be. A `NULL` among them is a column of
/// nulls.
fn like_columns(results: &[Value], first: &Column) -> Option<Vec<Column>> {
    let fits =
        |ty: Type| ty.category() == first.ty().category() && !ty.is_temporal() || ty == first.ty();
    let column = |result: &Value| match result {
        Value::Vector(column)
            if column.is_flat() && column.len() == first.len() && fits(column.ty()) =>
        {
            Some(Column::clone(column))
        }
        _ if result.is_void() => Column::nulls(first.ty(), first.len()).ok(),
        _ => None,
    };
    results.iter().map(column).collect::<Option<_>>().filter(|_| !first.is_empty())
}

fn make_consistent(results: &mut [Value]) -> Result<()> {
    let Some(first) = results.iter().find(|result| !result.is_void()).cloned() else {
        return Ok(());
    };
    for result in results.iter_mut().filter(|result| !result.is_void()) {
        *result = match (&first, &*result) {
            (Value::Scalar(first), Value::Scalar(scalar)) => scalar.coerce(first.ty())?.into(),
            (Value::Vector(first), Value::Vector(column)) if first.len() == column.len() => {
                column.coerce(first.column_type())?.into()
            }
            (Value::Scalar(_) | Value::Vector(_), _) => {
                bail!("the results differ in form: {} and {}", first.describe(), result.describe())
            }
            _ => continue,
        };
    }
    Ok(())
}

/// As [`assemble`], except that the results for a dictionary's values go under its keys.
pub fn assemble_like(source: &Value, results: Vec<Value>, rule: Rule) -> Result<Value> {
    let Value::Dict(source) = source else { return assemble(results, rule, Labels::of(source)) };
    let (keys, ordered) = {
        let source = source.read();
        (source.keys()?, source.ordered)
    };
    let values = if rule == Rule::Tuple { Value::tuple(results) } else { Value::collect(results)? };
    let mut dict = Dict::of(keys, values)?;
    dict.ordered = ordered;
    Ok(dict.into())
}

/// `funcArgs`: one argument, or a tuple of several.
pub fn function_arguments(call: &Call, index: usize) -> Vec<Value> {
    match call.arg(index) {
        Value::Tuple(tuple) if !tuple.columnar && !tuple.items.is_empty() => tuple.items.clone(),
        only => vec![only.clone()],
    }
}

/// One result for each row or group, as a column. Results that are all `NULL` make a DOUBLE one.
pub fn column_of(results: Vec<Value>) -> Result<Column> {
    if results.iter().all(Value::is_void) {
        return Column::nulls(Type::Double, results.len());
    }
    Value::collect(
        results
            .into_iter()
            .map(|result| if result.is_void() { Value::NULL } else { result })
            .collect(),
    )?
    .to_column()
}
