//! Python's values as script values, in the types that DolphinDB's own client would give them.

use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch};
use arrow::buffer::{Buffer, ScalarBuffer};
use arrow::datatypes::ArrowNativeType;

use super::fitting::whole_cast;
use crate::column::{
    Arrays, Buf, Column, ColumnType, Frame, Native, Scalar, Type, decimal, map, memory, with_native,
};
use crate::error::{Result, bail};
use crate::io::from_arrow::{self, Losses};
use crate::stream::contain_panic;
use crate::value::{Dict, Matrix, Set, Value, shared_type};

/// A value that has been taken out of Python. Types are given by name. Cloning copies no rows.
#[derive(Clone)]
pub enum Input {
    Null,
    Bool(bool),
    Long(i64),
    /// NaN is null, here and in all that comes from NumPy.
    Double(f64),
    Float(f32),
    /// A scalar that is stored as an integer, such as a SHORT or a DATE.
    Integer(String, i64),
    /// Its text and its scale.
    Decimal(String, i64),
    Text(String),
    Bytes(Vec<u8>),
    /// A vector if the items are scalars of one kind, and otherwise a tuple.
    List(Arc<[Input]>),
    Set(Arc<[Input]>),
    /// Keys and values.
    Dict(Arc<[Input]>, Arc<[Input]>),
    /// A vector of numbers, laid out as its type is.
    Numbers(String, Buffer),
    /// A vector of a temporal type, from counts of so many nanoseconds.
    Times(String, i64, Buffer),
    /// A vector whose memory may change, so that the session needs its own.
    Copied(Arc<Input>),
    /// A table's column of objects, which may be the rows of an array vector.
    Objects(Arc<[Input]>),
    /// Categories, and each row's position among them, which is negative for a null.
    Coded(Arc<Input>, Arc<Input>),
    /// A column in the type of a name or a number, perhaps with a scale.
    Declared(Arc<Input>, String, Option<i64>),
    /// The values column by column, and how many rows and columns they make.
    Matrix(Arc<Input>, usize, usize),
    Table(Vec<String>, Arc<[Input]>),
    /// A table of at least one batch.
    Batches(Vec<RecordBatch>),
    /// The first column of a table, as a vector.
    FirstColumn(Arc<Input>),
}

impl Input {
    pub(super) fn value(&self) -> Result<Value> {
        // Arrow's kernels trust their arrays, which another library has made.
        contain_panic(|| self.convert())
    }

    /// `None` leaves an argument out.
    pub(super) fn argument(&self) -> Result<Value> {
        if let Input::Null = self { Ok(Value::Nothing) } else { self.value() }
    }

    fn convert(&self) -> Result<Value> {
        Ok(match self {
            Input::Null => Value::NULL,
            Input::Bool(truth) => (*truth).into(),
            Input::Long(number) => (*number).into(),
            Input::Double(number) => without_nan(*number).into(),
            Input::Float(number) => without_nan(*number).to_scalar(Type::Float).into(),
            Input::Integer(name, number) => integer(named(name)?, *number)?.into(),
            Input::Decimal(text, scale) => exact_number(text, *scale)?.into(),
            Input::Text(text) => text.as_str().into(),
            Input::Bytes(bytes) => Scalar::Blob(bytes[..].into()).into(),
            Input::List(items) => list(all(items)?)?,
            Input::Set(items) => Set::from_column(&keys(items, "the items of a set")?).into(),
            Input::Dict(own_keys, values) => {
                let keys = keys(own_keys, "the keys of a dictionary")?;
                let values = list(all(values)?)?;
                let typed = values.as_vector().filter(|_| !keys.is_empty());
                let mut dict = Dict::new(keys.ty(), typed.map_or(Type::Any, Column::ty));
                dict.entries.extend(keys.scalars().zip(values.items()));
                dict.into()
            }
            Input::Matrix(values, rows, cols) => match values.column()? {
                values if values.is_flat() => Matrix::new(values, *rows, *cols)?.into(),
                _ => bail!("the values of a matrix must be scalars of one kind"),
            },
            Input::Table(..) | Input::Batches(_) => self.frame()?.into(),
            _ => self.column()?.into(),
        })
    }

    fn column(&self) -> Result<Column> {
        match self {
            Input::Numbers(name, buffer) => numbers(named(name)?, buffer),
            Input::Times(name, unit, buffer) => match named(name)? {
                ty if ty.width() == 8 && ty.tick_nanos() == Some(*unit) => numbers(ty, buffer),
                ty => {
                    let counts = Int64Array::new(buffer.clone().into(), None);
                    from_arrow::times(&counts, *unit, ty, &mut { Losses::UNWATCHED })
                }
            },
            Input::Copied(vector) => {
                fn unshare<T: Native>(column: &mut Column, _storage: &Buf<T>) {
                    column.values_mut::<T>();
                }
                let mut column = vector.column()?;
                memory::check(column.byte_size())?;
                with_native!(Column::empty(column.ty()).data(),
                    storage => unshare(&mut column, storage),
                    _ => {},
                );
                Ok(column)
            }
            Input::Objects(items) => objects(&all(items)?),
            Input::Coded(categories, codes) => {
                let codes = codes.column()?.cast(Type::Int)?;
                let positions = bytemuck::cast_slice(codes.values::<i32>().unwrap_or_default());
                Ok(categories.column()?.take(positions))
            }
            Input::Declared(column, name, scale) => declared(&column.column()?, name, *scale),
            Input::FirstColumn(table) => match table.frame()?.columns() {
                [first, ..] => Ok(first.clone()),
                [] => bail!("there is no column"),
            },
            _ => self.convert()?.to_column(),
        }
    }

    fn frame(&self) -> Result<Frame> {
        let frame = match self {
            Input::Table(names, columns) => {
                let convert = |(name, column): (&String, &Input)| {
                    column.column().map_err(|error| error.context(format!("column '{name}'")))
                };
                let columns = names.iter().zip(columns.iter()).map(convert);
                Frame::new(names.clone(), columns.collect::<Result<_>>()?)?
            }
            Input::Batches(batches) => {
                Frame::concat(&batches.iter().map(from_arrow::table).collect::<Result<Vec<_>>>()?)?
            }
            _ => bail!("expected a table"),
        };
        if frame.width() == 0 {
            bail!("a table must have at least one column");
        }
        Ok(frame)
    }
}

fn all(items: &[Input]) -> Result<Vec<Value>> {
    memory::check_rows(items.len(), size_of::<Value>())?;
    items.iter().map(Input::convert).collect()
}

fn named(name: &str) -> Result<Type> {
    Ok(ColumnType::from_name(name)?.element)
}

fn without_nan<T: Native>(number: T) -> T {
    if number.to_f64().is_nan() { T::NULL } else { number }
}

fn integer(ty: Type, number: i64) -> Result<Scalar> {
    match Scalar::wrapping(ty, number) {
        scalar if scalar == Scalar::Int(ty, number) => Ok(scalar),
        _ => bail!("a value is outside the range of {ty}"),
    }
}

fn exact_number(text: &str, scale: i64) -> Result<Scalar> {
    /// The official client takes a DECIMAL128 from this scale on.
    const WIDE_SCALE: i64 = 18;
    let wide = Type::Decimal128(0).with_scale(scale)?;
    let narrow = Type::Decimal64(wide.scale());
    // NaN and the infinities are null, as in a cast of a DOUBLE.
    let Some(digits) = decimal::parse(text, wide.scale()) else { return Ok(Scalar::null(narrow)) };
    let is_narrow = scale < WIDE_SCALE && digits.is_some_and(|own| decimal::fits(narrow, own));
    decimal::scalar(if is_narrow { narrow } else { wide }, digits)
}

/// Shares the memory, unless it has a NaN.
fn numbers(ty: Type, buffer: &Buffer) -> Result<Column> {
    fn of<T: Native + ArrowNativeType>(ty: Type, buffer: &Buffer) -> Result<Column> {
        let values = from_arrow::shared(&ScalarBuffer::<T>::from(buffer.clone()));
        memory::check_rows(values.len(), 0)?;
        let has_nan = |part: &[T]| part.iter().filter(|own| own.to_f64().is_nan()).count() > 0;
        if ty.is_floating() && values.chunks(4096).any(has_nan) {
            memory::check(buffer.len())?;
            return Ok(Column::new(ty, map(&values, without_nan)));
        }
        Ok(Column::new(ty, values))
    }
    match (ty, ty.width()) {
        (Type::Float, _) => of::<f32>(ty, buffer),
        (Type::Double, _) => of::<f64>(ty, buffer),
        (_, 1) => of::<i8>(ty, buffer),
        (_, 2) => of::<i16>(ty, buffer),
        (_, 4) => of::<i32>(ty, buffer),
        _ => of::<i64>(ty, buffer),
    }
}

/// None, NaN and NaT all stand for a null of any type.
fn is_missing(scalar: &Scalar) -> bool {
    scalar.is_null() && !scalar.ty().is_text()
}

/// The one type that holds values of both without loss.
fn wider(a: Type, b: Type) -> Option<Type> {
    let scale = a.scale().max(b.scale());
    match (a, b) {
        (Type::Decimal64(_), Type::Decimal64(_)) => Some(Type::Decimal64(scale)),
        _ if a.is_decimal() && b.is_decimal() => Some(Type::Decimal128(scale)),
        (Type::Float, other) | (other, Type::Float) if other.is_integral() => Some(Type::Double),
        _ => shared_type(a, b),
    }
}

/// The items as a vector, if they are scalars of one kind. It is VOID if they are all `None`.
fn vector(items: &[Value]) -> Result<Option<Column>> {
    let Some(scalars) = items.iter().map(Value::as_scalar).collect::<Option<Vec<_>>>() else {
        return Ok(None);
    };
    let present = scalars.iter().filter(|scalar| !is_missing(scalar));
    let mut of_nulls = scalars.iter().map(|scalar| scalar.ty());
    let ty = match present.map(|scalar| scalar.ty()).try_fold(Type::Void, wider) {
        None => return Ok(None),
        _ if items.is_empty() => Type::Double,
        Some(Type::Void) => of_nulls.find(|&ty| ty != Type::Void).unwrap_or(Type::Void),
        Some(ty) => ty,
    };
    let build = |ty: Type| {
        let own =
            |&scalar: &&Scalar| if is_missing(scalar) { Scalar::null(ty) } else { scalar.clone() };
        Column::from_scalars(ty, scalars.iter().map(own))
    };
    match (build(ty), ty) {
        // One decimal's whole digits may not fit beside another's scale.
        (Err(_), Type::Decimal64(scale)) => build(Type::Decimal128(scale)).map(Some),
        (built, _) => built.map(Some),
    }
}

fn list(items: Vec<Value>) -> Result<Value> {
    Ok(match vector(&items)? {
        Some(column) if column.ty() != Type::Void => column.into(),
        _ => Value::tuple(items),
    })
}

fn keys(items: &[Input], what: &str) -> Result<Column> {
    match vector(&all(items)?)? {
        _ if items.is_empty() => Ok(Column::empty(Type::String)),
        Some(column) if column.ty() != Type::Void => Ok(column),
        _ => bail!("{what} must be scalars of one kind"),
    }
}

fn objects(items: &[Value]) -> Result<Column> {
    if let Some(column) = vector(items)? {
        return if column.ty() == Type::Void { column.cast(Type::String) } else { Ok(column) };
    }
    // A row of only nulls says nothing of the type.
    let row_type = |item: &Value| match item {
        Value::Vector(row) if (0..row.len()).all(|at| row.is_null(at)) => Some(Type::Void),
        Value::Vector(row) if row.is_flat() && !row.ty().is_text() => Some(row.ty()),
        Value::Tuple(row) if row.items.iter().all(Value::is_void) => Some(Type::Void),
        Value::Scalar(scalar) if is_missing(scalar) => Some(Type::Void),
        _ => None,
    };
    match items.iter().try_fold(Type::Void, |ty, item| wider(ty, row_type(item)?)) {
        Some(Type::Void) => array_vector(items, Type::Double),
        Some(ty) => array_vector(items, ty),
        None => Ok(Value::any_column(items)),
    }
}

fn array_vector(rows: &[Value], ty: Type) -> Result<Column> {
    let mut arrays = Arrays::empty(ty);
    for row in rows {
        let values = converted(&row.to_column()?, ty)?;
        // As in DolphinDB, an empty row is a row of one null.
        arrays.push(&if values.is_empty() { Column::nulls(ty, 1)? } else { values })?;
    }
    Ok(Column::from_arrays(arrays))
}

/// A column as `__DolphinDB_Type__` asks for it.
fn declared(column: &Column, name: &str, scale: Option<i64>) -> Result<Column> {
    let ty = name.parse().map_or_else(|_| ColumnType::from_name(name), ColumnType::from_code)?;
    let scale = scale.unwrap_or(ty.element.scale().max(column.ty().scale()).into());
    let element = ty.element.with_scale(scale)?;
    match (ty.array, column.ty()) {
        (false, _) if element == Type::Any => {
            Ok(Value::any_column(&Value::from(column.clone()).items()))
        }
        (false, _) if column.is_array() => bail!("cannot convert lists to {element}"),
        (true, Type::Any) => array_vector(&Value::from(column.clone()).items(), element),
        _ => converted(column, element)?.coerce(ColumnType { element, ..ty }),
    }
}

/// As a cast, but fractions are cut off as the official client does, and no number is lost.
fn converted(column: &Column, ty: Type) -> Result<Column> {
    let from = column.ty();
    if let Some(arrays) = column.arrays() {
        return Ok(Column::from_arrays(arrays.with_values(converted(arrays.values(), ty)?)));
    }
    if (0..column.len()).all(|row| column.is_null(row)) {
        return Column::nulls(ty, column.len());
    }
    if from == Type::Any {
        let mut cells = Column::empty(ty);
        for row in 0..column.len() {
            match Value::cell(column, row) {
                Value::Scalar(cell) => cells.append(&converted(&Column::repeat(&cell, 1)?, ty)?)?,
                other => bail!("cannot convert {} to {ty}", other.describe()),
            }
        }
        return Ok(cells);
    }
    if from.is_floating() && ty.is_integral() {
        return whole_cast(&map(&column.to_f64s()?, f64::trunc).into(), ty);
    }
    whole_cast(column, ty)
}
