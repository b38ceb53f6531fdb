//! Making vectors, array vectors, tuples, sets and dictionaries.

use std::sync::Arc;

use crate::builtins::shared::columns_at;
use crate::column::{Arrays, Column, ColumnType, Frame, Scalar, Type, memory};
use crate::error::{Result, bail};
use crate::function::lift::matrices::{side_by_side, transposed};
use crate::function::{Call, Intrinsic, builtins};
use crate::value::{Dict, MAX_DEPTH, Set, Value};

builtins! {
    /// A vector of a type, or of the type and size of another vector. It holds zeros, or nulls where zero has no meaning.
    "array(dataType|template, [initialSize], [capacity], [defaultValue])", General, array, aliases = "bigarray";
    /// An array vector whose rows end at the given counts of values.
    "arrayVector(index, value)", General, array_vector;
    /// An array vector whose rows are made of one element from each vector, or each column of a matrix or table.
    "fixedLengthArrayVector(args...)", Elementwise, fixed_length;
    /// With `group by`, each group's values as a row of an array vector.
    "toArray(X)", Aggregate, |call| Ok(call.arg(0).clone()), grouped = |call, groups, count| rows_of_groups(call.args, groups, count, true);
    /// With `group by`, each group's values as an element of a tuple.
    "toTuple(X)", Aggregate, |call| Ok(call.arg(0).clone()), aliases = "toColumnarTuple",
        grouped = |call, groups, count| rows_of_groups(call.args, groups, count, false);
    /// A vector of one scalar, a table of one dictionary with string keys, or a tuple of anything else.
    "enlist(X)", General, enlist;
    /// The distinct elements of a vector, as a set.
    "set(X)", General, |call| Ok(Set::from_column(&flat_column(call, 0)?).into());
    /// A dictionary from keys and values, or an empty one from their types. Entries always keep the order of insertion.
    "dict(keyObj|keyType, valueObj|valueType, [ordered=false])", General, |call| dict(call, 2);
    /// As `dict`, for several threads: each statement on it acts as if it ran alone. With `sharedName` every session sees it under that name.
    "syncDict(keyObj|keyType, valueObj|valueType, [sharedName], [ordered=false])", Volatile, sync_dict;
    /// The keys of a dictionary, the elements of a set, or the column names of a table.
    "keys(X)", General, |call| match call.arg(0) {
        Value::Dict(dict) => Ok(dict.read().keys()?.into()),
        Value::Set(set) => Ok(set.read().to_column()?.into()),
        Value::Table(table) => Value::strings(table.schema().names()),
        _ => Err(call.wrong(0, "a dictionary, a set or a table")),
    };
    /// The values of a dictionary, or the columns of a table as a tuple.
    "values(X)", General, |call| match call.arg(0) {
        Value::Dict(dict) => dict.read().values(),
        Value::Table(table) => Ok(Value::tuple(table.read()?.into_columns().into_iter().map(Value::from).collect())),
        _ => Err(call.wrong(0, "a dictionary or a table")),
    };
    /// A copy. Dictionaries, sets and tables inside it are still shared with the original.
    "copy(obj)", General, |call| copy(call.arg(0), None);
    /// A copy that shares nothing with the original.
    "deepCopy(obj)", General, |call| copy(call.arg(0), Some(0));
    /// The argument itself.
    "asis(obj)", General, |call| Ok(call.arg(0).clone()), intrinsic = Intrinsic::AsIs;
}

/// A scalar, a vector, or a tuple of scalars that make one.
fn flat_column(call: &Call, index: usize) -> Result<Column> {
    let column = match call.arg(index) {
        Value::Tuple(tuple) if tuple.items.is_empty() => Column::empty(Type::Int),
        Value::Tuple(tuple) => Value::collect(tuple.items.clone())?.to_column()?,
        _ => call.column(index)?,
    };
    if column.is_flat() {
        Ok(column)
    } else {
        Err(call.wrong(index, "a vector of scalars of one type"))
    }
}

fn array(call: &mut Call) -> Result<Value> {
    let (ty, size) = match call.arg(0) {
        Value::Vector(_) | Value::Tuple(_) => (call.column(0)?.column_type(), call.arg(0).size()?),
        _ => (value_type(call, 0)?, 0),
    };
    let size = call.optional(1, Call::count)?.unwrap_or(size);
    let capacity = call.optional(2, Call::count)?.unwrap_or(0);
    let filling = match call.arg(3) {
        _ if ty.element == Type::Void => return Err(call.wrong(0, "a type other than VOID")),
        filling if ty.element == Type::Any => {
            memory::check_rows(size, size_of::<Value>())?;
            return Ok(Value::tuple(vec![filling.clone().stored()?; size]));
        }
        Value::Nothing if !ty.array && (ty.element.is_numeric() || ty.element.is_temporal()) => {
            Scalar::from(0)
        }
        Value::Nothing => Scalar::Void,
        _ => call.scalar(3)?.clone(),
    };
    let mut column = Column::repeat(&filling, 1)?.coerce(ty)?.repeat_row(0, size)?;
    column.reserve(capacity.saturating_sub(size))?;
    Ok(column.into())
}

/// Functions, code and handles are held as ANY.
fn value_type(call: &Call, index: usize) -> Result<ColumnType> {
    const SYSTEM_TYPES: std::ops::RangeInclusive<i64> = 20..=24;
    match call.arg(index) {
        _ if call.int(index).is_ok_and(|id| SYSTEM_TYPES.contains(&id) || id == 27) => {
            Ok(Type::Any.into())
        }
        // The name of a conversion stands for its type too.
        Value::Function(function) => Ok(ColumnType::from_name(function.name())?),
        _ => call.data_type(index),
    }
}

fn array_vector(call: &mut Call) -> Result<Value> {
    let (ends, values) = (call.vector(0)?, call.vector(1)?);
    let ends = if ends.ty().is_integral() {
        ends.to_i64s()?
    } else {
        return Err(call.wrong(0, "a vector of integers"));
    };
    let last = ends.last().copied().unwrap_or(0);
    if !ends.is_sorted_by(|a, b| a < b)
        || ends.first().is_some_and(|&first| first <= 0)
        || last > values.len() as i64
    {
        bail!("index must rise strictly from 1 to at most the {} elements of value", values.len());
    }
    as_array_vector(ends.iter().map(|&end| end as u32).collect(), values.slice(0..last as usize))
}

fn as_array_vector(ends: Vec<u32>, values: Column) -> Result<Value> {
    if values.ty().is_text() {
        bail!("an array vector cannot hold {}", values.ty());
    }
    Ok(Column::from_arrays(Arrays::new(ends, values)?).into())
}

fn fixed_length(call: &mut Call) -> Result<Value> {
    let mut columns = Vec::new();
    for index in 0..call.args.len() {
        for column in columns_at(call, index)? {
            let Some(arrays) = column.arrays() else {
                columns.push(column);
                continue;
            };
            let width = arrays.values().len().checked_div(arrays.len()).unwrap_or(1);
            if (0..arrays.len()).any(|row| arrays.range(row).len() != width) {
                return Err(call.wrong(index, "an array vector whose rows have one length"));
            }
            for col in 0..width {
                columns.push(Value::from(column.clone()).index(&[col.into()])?.to_column()?);
            }
        }
    }
    let rows = transposed(&side_by_side(&columns)?);
    as_array_vector((1..=rows.cols).map(|row| (row * rows.rows) as u32).collect(), rows.values)
}

fn rows_of_groups(
    args: &[Value],
    groups: &[u32],
    count: usize,
    as_arrays: bool,
) -> Result<Option<Column>> {
    let Some(column) = args[0].as_vector().filter(|column| column.is_flat()) else {
        return Ok(None);
    };
    let members = crate::kernels::groups::Members::new(groups, count);
    let ordered = column.take(&members.rows);
    Ok(Some(match as_arrays && !column.ty().is_text() {
        true => Column::from_arrays(Arrays::new(
            members.ranges().map(|rows| rows.end as u32).collect(),
            ordered,
        )?),
        false => Value::any_column(
            &members.ranges().map(|rows| ordered.slice(rows).into()).collect::<Vec<_>>(),
        ),
    }))
}

fn enlist(call: &mut Call) -> Result<Value> {
    match call.arg(0) {
        Value::Dict(dict) if dict.read().key_type.is_text() => {
            Ok(table_of_records(&call.args[..1])?.into())
        }
        only => Value::collect(vec![only.clone()]),
    }
}

/// A row for each dictionary, under the keys of the first.
pub(super) fn table_of_records(records: &[Value]) -> Result<Frame> {
    let Some(Value::Dict(first)) = records.first() else { return Ok(Frame::default()) };
    let names = first.read().keys()?;
    let column = |name: &str| {
        let cells = records.iter().map(|record| record.member(name)).collect::<Result<_>>()?;
        Ok((name.to_owned(), Value::collect(cells)?.to_column()?))
    };
    Frame::from_pairs(names.texts().map(column).collect::<Result<Vec<_>>>()?)
}

fn dict(call: &mut Call, ordered_at: usize) -> Result<Value> {
    let is_type = |index| matches!(call.arg(index), Value::Scalar(_) | Value::Function(_));
    let mut dict = match (is_type(0) && is_type(1))
        .then(|| value_type(call, 0).and_then(|key| Ok((key, value_type(call, 1)?))))
    {
        Some(Ok((key, _))) if key.array || matches!(key.element, Type::Any | Type::Void) => {
            return Err(call.wrong(0, "a scalar type other than ANY and VOID"));
        }
        Some(Ok((key, value))) => {
            Dict::new(key.element, if value.array { Type::Any } else { value.element })
        }
        Some(Err(error)) if call.builtin.name() == "dict" => return Err(error),
        _ => {
            let (keys, values) = (flat_column(call, 0)?, call.arg(1));
            let values = match values {
                Value::Matrix(matrix) => {
                    Value::tuple((0..matrix.cols).map(|col| matrix.column(col).into()).collect())
                }
                _ => values.clone(),
            };
            Dict::of(keys, values)?
        }
    };
    dict.ordered = call.optional(ordered_at, Call::bool)?.unwrap_or(false);
    Ok(dict.into())
}

fn sync_dict(call: &mut Call) -> Result<Value> {
    let (name, dict) = (call.optional(2, Call::string)?, dict(call, 3)?);
    if let Value::Dict(dict) = &dict {
        dict.write().synchronized = Some(Default::default());
    }
    if let Some(name) = name {
        crate::stream::share(call.host, name.into(), dict.clone());
    }
    Ok(dict)
}

/// A deep copy counts its depth.
fn copy(value: &Value, depth: Option<usize>) -> Result<Value> {
    let inner = |part: &mut Value| match depth {
        Some(MAX_DEPTH) => bail!("the value is nested more than {MAX_DEPTH} deep, or holds itself"),
        Some(depth) => {
            memory::check(0)?;
            *part = copy(part, Some(depth + 1))?;
            Ok::<_, crate::error::Error>(())
        }
        None => Ok(()),
    };
    Ok(match value {
        Value::Tuple(tuple) => {
            let mut tuple = tuple.as_ref().clone();
            tuple.items.iter_mut().try_for_each(inner)?;
            Value::Tuple(Arc::new(tuple))
        }
        Value::Dict(dict) => {
            let mut dict = dict.read().clone();
            dict.entries.values_mut().try_for_each(inner)?;
            dict.into()
        }
        Value::Set(set) => set.read().clone().into(),
        Value::Table(table) => table
            .duplicate()
            .map_or_else(
                || table.read().map(Into::into),
                |store| Ok(crate::value::Table::new(store)),
            )?
            .into(),
        _ => value.clone(),
    })
}
