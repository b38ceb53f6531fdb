//! What a value is, and how large.

use crate::column::{Column, ColumnType, Scalar, Type};
use crate::error::Result;
use crate::function::{Call, Intrinsic, builtins, lift};
use crate::value::Value;

builtins! {
    /// The number of the data type, which equals a constant such as `INT`.
    /// > type(1.5 2.5) == DOUBLE
    /// true
    "type(X) -> INT", General, |call| Ok(type_of(call.arg(0)).0.into()), scalar = type_of_scalar;
    /// The data type and form in words, such as `FAST INT VECTOR`.
    /// > typestr(1.5 2.5)
    /// FAST DOUBLE VECTOR
    "typestr(X) -> STRING", General, |call| Ok(typestr(call.arg(0)).into());
    /// The number of the data form, which equals a constant such as `VECTOR`.
    /// > form(1:3) == PAIR
    /// true
    "form(X) -> INT", General, |call| Ok(form_of(call.arg(0)).0.into()),
        scalar = |args| Some(form_of(only(args)?).0.into());
    /// The number of elements, nulls included, or of a table's rows.
    /// > size(3 NULL 4)
    /// 3
    "size(X) -> INT", Aggregate, |call| Ok(call.arg(0).size()?.into()),
        grouped = |_, groups, count| Ok(Some(group_sizes(groups, count))),
        measure = crate::builtins::stats::measure_of_size, intrinsic = Intrinsic::Size,
        scalar = |args| {
            Some(only(args).filter(|own| !matches!(own, Value::Object(_)))?.size().ok()?.into())
        };
    /// The number of rows. A vector is one column.
    /// > rows(matrix(1 2 3, 4 5 6))
    /// 3
    "rows(X) -> INT", General, |call| Ok(row_count(call.arg(0))?.into()),
        scalar = |args| Some(row_count(only(args)?).ok()?.into()),
        intrinsic = Intrinsic::Rows;
    /// The number of columns. A vector is one column.
    /// > cols(matrix(1 2 3, 4 5 6))
    /// 2
    "cols(X) -> INT", General, |call| Ok(shape(call.arg(0))?.1.into()), aliases = "columns",
        scalar = |args| Some(shape(only(args)?).ok()?.1.into());
    /// The numbers of rows and columns, as a pair.
    /// > shape(matrix(1 2 3, 4 5 6))
    /// 3 : 2
    "shape(X) -> pair", General, shape_as_pair;
    /// Roughly the bytes that a value's data take.
    /// > memSize(take(0.5, 1000)) >= 8000
    /// true
    "memSize(obj) -> LONG", General, |call| Ok((bytes(call.arg(0), 0)? as i64).into());
    /// Whether this is `NULL` or nothing at all, as opposed to a null of some type.
    /// > [isVoid(NULL), isVoid(int())]
    /// [true,false]
    "isVoid(X) -> BOOL", General, |call| Ok(call.arg(0).is_void().into()),
        scalar = |args| Some(only(args)?.is_void().into());
    /// Whether this is an argument that was left out.
    /// > def skipped(a, b): isNothing(a)
    /// > [skipped(, 1), skipped(NULL, 1)]
    /// [true,false]
    "isNothing(X) -> BOOL", General, |call| Ok(matches!(call.arg(0), Value::Nothing).into()),
        scalar = |args| Some(matches!(only(args)?, Value::Nothing).into());
    /// Whether a dictionary was made with `ordered=true`.
    /// > isOrderedDict(dict(STRING, INT, true))
    /// true
    "isOrderedDict(X: dictionary) -> BOOL", General, is_ordered;
    /// Whether this is a columnar tuple.
    /// > isColumnarTuple((1 2, 3 4 5).setColumnarTuple!())
    /// true
    "isColumnarTuple(X) -> BOOL", General,
        |call| Ok(lift::tuple(call.arg(0)).is_some_and(|tuple| tuple.columnar).into());
}

#[inline]
fn only<'a>(args: &[&'a Value]) -> Option<&'a Value> {
    if let [only] = args { Some(only) } else { None }
}

fn type_of_scalar(args: &[&Value]) -> Option<Value> {
    let ty = ColumnType::from(only(args)?.as_scalar()?.ty());
    Some(i32::from(ty.id()).into())
}

fn row_count(value: &Value) -> Result<usize> {
    if let Value::Matrix(matrix) = value { Ok(matrix.rows) } else { value.size() }
}

fn shape_as_pair(call: &mut Call) -> Result<Value> {
    let (rows, cols) = shape(call.arg(0))?;
    Value::pair(&rows.into(), &cols.into())
}

fn is_ordered(call: &mut Call) -> Result<Value> {
    if let Value::Dict(dict) = call.arg(0) {
        Ok(dict.read().ordered.into())
    } else {
        Err(call.wrong(0, "a dictionary"))
    }
}

fn group_sizes(groups: &[u32], count: usize) -> Column {
    let mut sizes = vec![0; count];
    for &group in groups {
        sizes[group as usize] += 1;
    }
    Column::new::<i32>(Type::Int, sizes)
}

/// The number and the name of a value's type.
pub(super) fn type_of(value: &Value) -> (i32, String) {
    let ty: ColumnType = match value {
        Value::Nothing => Type::Void.into(),
        Value::Scalar(scalar) => scalar.ty().into(),
        Value::Vector(column) | Value::Pair(column) => column.column_type(),
        Value::Matrix(matrix) => matrix.values.column_type(),
        Value::Tuple(_) => Type::Any.into(),
        Value::Set(set) => set.read().ty.into(),
        Value::Dict(dict) => dict.read().value_type.into(),
        Value::Table(_) => return (27, "DICTIONARY".into()),
        Value::Function(_) => return (20, "FUNCTIONDEF".into()),
        Value::Code(_) => return (22, "CODE".into()),
        Value::Object(object) => {
            let id = [("HANDLE", 21), ("DATASOURCE", 23)]
                .iter()
                .find(|(name, _)| *name == object.type_name())
                .map_or(24, |known| known.1);
            return (id, object.type_name().into());
        }
    };
    (ty.id().into(), format!("{}{}", ty.element.name(), if ty.array { "[]" } else { "" }))
}

pub(super) fn form_of(value: &Value) -> (i32, &'static str) {
    match value {
        Value::Vector(_) | Value::Tuple(_) => (1, "VECTOR"),
        Value::Pair(_) => (2, "PAIR"),
        Value::Matrix(_) => (3, "MATRIX"),
        Value::Set(_) => (4, "SET"),
        Value::Dict(_) => (5, "DICTIONARY"),
        Value::Table(_) => (6, "TABLE"),
        _ => (0, "SCALAR"),
    }
}

fn typestr(value: &Value) -> String {
    let (ty, form) = (type_of(value).1, form_of(value).1);
    match value {
        Value::Table(table) => format!("{} TABLE", table.kind()),
        Value::Dict(dict) => format!("{}->{ty} {form}", dict.read().key_type.name()),
        Value::Vector(_) | Value::Matrix(_) if !["STRING", "BLOB", "VOID"].contains(&&*ty) => {
            format!("FAST {ty} {form}")
        }
        _ if form == "SCALAR" => ty,
        _ => format!("{ty} {form}"),
    }
}

pub(super) fn shape(value: &Value) -> Result<(usize, usize)> {
    Ok(match value {
        Value::Matrix(matrix) => (matrix.rows, matrix.cols),
        Value::Table(table) => (table.rows()?, table.schema().width()),
        _ => (value.size()?, 1),
    })
}

/// Deeper parts count as one value each, so that a dictionary that holds itself has a size too.
const MEASURED_DEPTH: usize = 8;

pub fn bytes(value: &Value, depth: usize) -> Result<usize> {
    let total =
        |parts: Vec<Value>| parts.iter().map(|part| bytes(part, depth + 1)).sum::<Result<usize>>();
    Ok(match value {
        _ if depth == MEASURED_DEPTH => size_of::<Value>(),
        Value::Vector(column) | Value::Pair(column) => column.byte_size(),
        Value::Matrix(matrix) => matrix.values.byte_size(),
        Value::Table(table) => table.read()?.byte_size(),
        Value::Set(set) => set.read().items.len() * size_of::<Scalar>(),
        Value::Tuple(tuple) => total(tuple.items.clone())?,
        Value::Dict(dict) => {
            let values: Vec<Value> = dict.read().entries.values().cloned().collect();
            values.len() * size_of::<Scalar>() + total(values)?
        }
        _ => size_of::<Value>(),
    })
}
