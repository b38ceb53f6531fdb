//! Script values in the shapes that DolphinDB's own client gives them in Python.

use arrow::array::RecordBatch;

use super::MAX_NESTING;
use crate::column::{Column, Data, Frame, NULL_I64, Native, Scalar, Type, map, memory};
use crate::error::{Result, bail};
use crate::kernels::groups::Groups;
use crate::kernels::select::{greatest_magnitude, has_null};
use crate::value::{Matrix, Value};

/// A value that only needs wrapping in Python objects.
pub enum Output {
    Nothing,
    Bool(bool),
    Long(i64),
    Double(f64),
    Text(String),
    Bytes(Vec<u8>),
    Decimal(String),
    /// A count from 1970, and NumPy's name for its unit.
    Time(i64, &'static str),
    List(Vec<Output>),
    Set(Vec<Output>),
    Dict(Vec<(Output, Output)>),
    Vector(Array),
    /// The values column by column, and how many rows and columns they make.
    Matrix(Array, usize, usize),
    Table(Vec<(String, Array)>),
    Batch(RecordBatch),
}

/// The contents of a NumPy array.
pub enum Array {
    Numbers(Memory),
    /// Each row is the item of its code, so that equal values share one object.
    Objects {
        items: Vec<Output>,
        codes: Memory,
        is_text: bool,
    },
}

/// Numbers that nothing in the session can see, so that NumPy may write to them.
pub struct Memory {
    /// As NumPy's array interface spells it.
    pub dtype: String,
    pub address: usize,
    pub len: usize,
    _owner: Column,
}

impl Memory {
    /// Copies the column only if something else holds its values too.
    fn of<T: Native>(mut column: Column, dtype: impl Into<String>) -> Memory {
        let values = column.values_mut::<T>().unwrap_or_default();
        let (address, len) = (values.as_mut_ptr().expose_provenance(), values.len());
        Memory { dtype: dtype.into(), address, len, _owner: column }
    }
}

pub struct Exporter {
    decimals_as_doubles: bool,
    depth: usize,
}

impl Exporter {
    pub fn new(decimals_as_doubles: bool) -> Exporter {
        Exporter { decimals_as_doubles, depth: 0 }
    }

    pub fn value(&mut self, value: Value) -> Result<Output> {
        Ok(match value {
            Value::Nothing => Output::Nothing,
            Value::Scalar(scalar) => self.scalar(&scalar),
            Value::Vector(column) => {
                Output::Vector(self.array(std::sync::Arc::unwrap_or_clone(column))?)
            }
            Value::Pair(_) | Value::Tuple(_) => Output::List(self.items(value.items())?),
            Value::Matrix(matrix) => self.matrix(std::sync::Arc::unwrap_or_clone(matrix))?,
            Value::Set(set) => Output::Set(set.read().iter().map(|own| self.scalar(own)).collect()),
            Value::Dict(dict) => {
                // The lock is given up first, because a dictionary may hold itself.
                let (keys, values): (Vec<_>, _) = dict.read().entries.clone().into_iter().unzip();
                let values = self.items(values)?;
                Output::Dict(keys.iter().map(|key| self.cell(key)).zip(values).collect())
            }
            // As from a server, a database's table is a handle that shows only its columns.
            Value::Table(table) if table.partitioned().is_some() => self.table(table.schema())?,
            Value::Table(table) => {
                let rows = table.read()?;
                // The rows of a query then have no other owner.
                drop(table);
                self.table(rows)?
            }
            Value::Function(function) => Output::Text(function.to_string()),
            Value::Code(_) => Output::Text(value.to_string()),
            Value::Object(object) => Output::Text(object.describe()),
        })
    }

    pub fn table(&mut self, rows: Frame) -> Result<Output> {
        let names = rows.names().to_vec();
        let columns = names.into_iter().zip(rows.into_columns()).map(|(name, column)| {
            let is_time = column.ty().is_temporal() && column.is_flat();
            Ok((name, if is_time { in_nanoseconds(column)? } else { self.array(column)? }))
        });
        columns.collect::<Result<_>>().map(Output::Table)
    }

    fn items(&mut self, items: Vec<Value>) -> Result<Vec<Output>> {
        if self.depth == MAX_NESTING {
            bail!("the result is nested too deeply: the limit is {MAX_NESTING} levels");
        }
        // Tuples that share their parts can make a small value's copy endless.
        memory::check_rows(items.len(), size_of::<Output>())?;
        self.depth += 1;
        let outputs = items.into_iter().map(|item| self.value(item)).collect();
        self.depth -= 1;
        outputs
    }

    fn scalar(&self, scalar: &Scalar) -> Output {
        if scalar.is_null() { Output::Nothing } else { self.cell(scalar) }
    }

    /// In a vector, the null of a type that comes as text is text too.
    fn cell(&self, scalar: &Scalar) -> Output {
        let (ty, count) = (scalar.ty(), scalar.as_i64().unwrap_or_default());
        match scalar {
            Scalar::Blob(bytes) => Output::Bytes(bytes.to_vec()),
            _ if is_text(ty) => Output::Text(scalar.to_string()),
            _ if scalar.is_null() => Output::Nothing,
            _ if ty == Type::Bool => Output::Bool(count != 0),
            _ if ty.is_integral() => Output::Long(count),
            _ if ty.is_temporal() => Output::Time(count - epoch(ty), unit(ty)),
            _ if ty.is_decimal() && !self.decimals_as_doubles => {
                Output::Decimal(scalar.to_string())
            }
            _ => Output::Double(scalar.as_f64().unwrap_or_default()),
        }
    }

    fn matrix(&mut self, matrix: Matrix) -> Result<Output> {
        let mut parts = vec![Output::Matrix(self.array(matrix.values)?, matrix.rows, matrix.cols)];
        for labels in [matrix.row_labels, matrix.col_labels] {
            parts.push(self.value(labels.map_or(Value::Nothing, Value::from))?);
        }
        Ok(Output::List(parts))
    }

    fn array(&mut self, column: Column) -> Result<Array> {
        let ty = column.ty();
        if !column.is_flat() {
            let rows = (0..column.len()).map(|row| Value::cell(&column, row)).collect();
            return Ok(objects(self.items(rows)?, (0..column.len() as u32).collect(), false));
        }
        let is_number =
            ty.is_integral() || ty.is_floating() || ty.is_decimal() && self.decimals_as_doubles;
        Ok(Array::Numbers(match column.data() {
            Data::I8(_) if ty == Type::Bool && !has_null(&column) => {
                Memory::of::<i8>(column, "|b1")
            }
            _ if ty.is_temporal() => times(column)?,
            Data::F32(_) => floats(column, f32::NAN, "<f4"),
            _ if is_number && (!ty.is_integral() || has_null(&column)) => {
                let doubles = column.cast(Type::Double)?;
                drop(column);
                floats(doubles, f64::NAN, "<f8")
            }
            Data::I8(_) if is_number => Memory::of::<i8>(column, "|i1"),
            Data::I16(_) if is_number => Memory::of::<i16>(column, "<i2"),
            Data::I32(_) if is_number => Memory::of::<i32>(column, "<i4"),
            Data::I64(_) if is_number => Memory::of::<i64>(column, "<i8"),
            _ => {
                let Groups { ids, firsts } = Groups::of(std::slice::from_ref(&column))?;
                let items = firsts.iter().map(|&row| self.cell(&column.get(row as usize)));
                return Ok(objects(items.collect(), ids, is_text(ty)));
            }
        }))
    }
}

fn objects(items: Vec<Output>, codes: Vec<u32>, is_text: bool) -> Array {
    let codes = Memory::of::<i32>(bytemuck::cast_vec::<u32, i32>(codes).into(), "<i4");
    Array::Objects { items, codes, is_text }
}

/// Whether a type comes as `str`.
fn is_text(ty: Type) -> bool {
    !(ty.is_numeric() || ty.is_temporal() || matches!(ty, Type::Blob | Type::Void))
}

fn floats<T: Native>(mut column: Column, nan: T, dtype: &str) -> Memory {
    for value in column.values_mut::<T>().unwrap_or_default() {
        *value = if value.is_null() { nan } else { *value };
    }
    Memory::of::<T>(column, dtype)
}

/// What a temporal type counts at the start of 1970.
fn epoch(ty: Type) -> i64 {
    if ty == Type::Month { 1970 * 12 } else { 0 }
}

fn unit(ty: Type) -> &'static str {
    match ty {
        Type::Month => "M",
        Type::Date => "D",
        Type::DateHour => "h",
        Type::Minute => "m",
        Type::Second | Type::DateTime => "s",
        Type::Time | Type::Timestamp => "ms",
        _ => "ns",
    }
}

/// NumPy's NaT is the null of a LONG.
fn times(mut column: Column) -> Result<Memory> {
    let ty = column.ty();
    if ty.width() < size_of::<i64>() {
        let since_1970 = |count| if count == NULL_I64 { count } else { count - epoch(ty) };
        column = map(&column.to_i64s()?, since_1970).into();
    }
    Ok(Memory::of::<i64>(column, format!("<M8[{}]", unit(ty))))
}

/// A data frame has its times in nanoseconds, unless they are too far off for that.
fn in_nanoseconds(column: Column) -> Result<Array> {
    let column = if column.ty() == Type::Month { column.cast(Type::Date)? } else { column };
    let tick = column.ty().tick_nanos().unwrap_or(1);
    if tick > 1 {
        let counts = column.to_i64s()?;
        if greatest_magnitude(&counts) <= (i64::MAX / tick) as u64 {
            let nanos = map(&counts, |count| if count == NULL_I64 { count } else { count * tick });
            return Ok(Array::Numbers(Memory::of::<i64>(nanos.into(), "<M8[ns]")));
        }
    }
    times(column).map(Array::Numbers)
}
