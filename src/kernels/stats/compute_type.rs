//! The few types that statistics compute in. Every column is read as one of them, a morsel at a
//! time.

use std::borrow::Cow;
use std::cmp::Ordering;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::lanes::Lanewise;
use crate::column::{Column, NULL_F64, NULL_I64, Native, Scalar, TextWriter, Type};
use crate::error::{Result, bail};

/// What a key remembers between rows, and a snapshot stores.
pub trait State: Clone + Default + Serialize + DeserializeOwned + Send + Sync + 'static {}

impl<T: Clone + Default + Serialize + DeserializeOwned + Send + Sync + 'static> State for T {}

/// One row of a statistic's arguments.
pub trait Row: State + Lanewise {
    const COLUMNS: usize = 1;

    fn is_null(&self) -> bool;
    fn read(columns: &[Column]) -> Result<Cow<'_, [Self]>>;

    /// What `read` would give for columns of just these values, if it is quick to say.
    #[inline]
    fn of_scalars(_values: &[&Scalar]) -> Option<Self> {
        None
    }
}

/// A type that statistics compute in.
pub trait ComputeType: Row + PartialOrd {
    fn null() -> Self;
    fn write(ty: Type, values: Vec<Self>) -> Result<Column>;

    /// As `write`, for one value.
    #[inline]
    fn into_scalar(self, ty: Type) -> Result<Scalar> {
        Ok(Self::write(ty, vec![self])?.get(0))
    }

    /// For a condition that a branch would often get wrong.
    #[inline]
    fn replace_if(&mut self, condition: bool, other: &Self) {
        if Self::FITS {
            self.choose(condition, other);
        } else if condition {
            self.clone_from(other);
        }
    }

    /// A total order, in which NaN is highest.
    #[inline]
    fn order(&self, other: &Self) -> Ordering {
        self.partial_cmp(other)
            .unwrap_or_else(|| other.partial_cmp(other).cmp(&self.partial_cmp(self)))
    }
}

/// A compute type that can be summed.
pub trait Amount: ComputeType + Copy {
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
}

/// The compute type of text.
pub type Bytes = Vec<u8>;

impl Row for f64 {
    #[inline]
    fn is_null(&self) -> bool {
        *self == NULL_F64
    }

    fn read(columns: &[Column]) -> Result<Cow<'_, [f64]>> {
        columns[0].to_f64s()
    }

    #[inline]
    fn of_scalars(values: &[&Scalar]) -> Option<f64> {
        match *values[0] {
            Scalar::Float(_, value) => Some(value),
            Scalar::Int(Type::Int | Type::Long, value) => Some(value.to_f64()),
            _ => None,
        }
    }
}

impl ComputeType for f64 {
    #[inline]
    fn null() -> f64 {
        NULL_F64
    }

    fn write(ty: Type, values: Vec<f64>) -> Result<Column> {
        Column::from(values).cast(ty)
    }

    #[inline]
    fn into_scalar(self, ty: Type) -> Result<Scalar> {
        let value = Scalar::Float(Type::Double, self);
        if ty == Type::Double { Ok(value) } else { value.cast(ty) }
    }
}

impl Amount for f64 {
    fn plus(self, other: f64) -> f64 {
        self + other
    }

    fn times(self, other: f64) -> f64 {
        self * other
    }
}

/// The stored integers of a column: for a decimal, its scaled digits.
pub fn stored_i64s(column: &Column) -> Result<Cow<'_, [i64]>> {
    match (column.values::<i64>(), column.ty()) {
        (Some(values), _) => Ok(Cow::Borrowed(values)),
        (_, Type::Decimal32(_)) if column.is_flat() => {
            Ok(Cow::Owned(column.clone().retyped(Type::Int).to_i64s()?.into_owned()))
        }
        _ => column.to_i64s(),
    }
}

impl Row for i64 {
    #[inline]
    fn is_null(&self) -> bool {
        *self == NULL_I64
    }

    fn read(columns: &[Column]) -> Result<Cow<'_, [i64]>> {
        stored_i64s(&columns[0])
    }

    #[inline]
    fn of_scalars(values: &[&Scalar]) -> Option<i64> {
        if let Scalar::Int(_, value) = *values[0] { Some(value) } else { None }
    }
}

impl ComputeType for i64 {
    #[inline]
    fn null() -> i64 {
        NULL_I64
    }

    fn write(ty: Type, values: Vec<i64>) -> Result<Column> {
        Ok(Column::from_i64s(ty, values))
    }

    #[inline]
    fn into_scalar(self, ty: Type) -> Result<Scalar> {
        Ok(Scalar::wrapping(ty, self))
    }
}

impl Amount for i64 {
    #[inline]
    fn plus(self, other: i64) -> i64 {
        self.wrapping_add(other)
    }

    fn times(self, other: i64) -> i64 {
        self.wrapping_mul(other)
    }
}

impl Row for i128 {
    #[inline]
    fn is_null(&self) -> bool {
        *self == i128::MIN
    }

    fn read(columns: &[Column]) -> Result<Cow<'_, [i128]>> {
        if let Some(values) = columns[0].values() {
            return Ok(Cow::Borrowed(values));
        }
        let widen = |value: &i64| if Row::is_null(value) { i128::MIN } else { i128::from(*value) };
        Ok(stored_i64s(&columns[0])?.iter().map(widen).collect())
    }
}

impl ComputeType for i128 {
    fn null() -> i128 {
        i128::MIN
    }

    fn write(ty: Type, values: Vec<i128>) -> Result<Column> {
        Ok(Column::new(ty, values))
    }
}

/// A decimal that overflows becomes null and stays so.
impl Amount for i128 {
    fn plus(self, other: i128) -> i128 {
        self.checked_add(other).filter(|_| !(self, other).is_null()).unwrap_or(i128::MIN)
    }

    fn times(self, other: i128) -> i128 {
        self.checked_mul(other).filter(|_| !(self, other).is_null()).unwrap_or(i128::MIN)
    }
}

impl Row for Bytes {
    fn is_null(&self) -> bool {
        self.is_empty()
    }

    fn read(columns: &[Column]) -> Result<Cow<'_, [Bytes]>> {
        let column = &columns[0];
        if !column.ty().is_text() {
            bail!("expected text, not {}", column.column_type());
        }
        Ok((0..column.len()).map(|row| column.bytes(row).to_vec()).collect())
    }

    fn of_scalars(values: &[&Scalar]) -> Option<Bytes> {
        values[0].as_bytes().map(<[u8]>::to_vec)
    }
}

impl ComputeType for Bytes {
    fn null() -> Bytes {
        Bytes::new()
    }

    fn write(ty: Type, values: Vec<Bytes>) -> Result<Column> {
        let mut texts = TextWriter::with_rows(values.len())?;
        values.iter().try_for_each(|value| texts.push(value))?;
        texts.finish(ty)
    }
}

impl<A: Row, B: Row> Row for (A, B) {
    const COLUMNS: usize = A::COLUMNS + B::COLUMNS;

    #[inline]
    fn is_null(&self) -> bool {
        self.0.is_null() | self.1.is_null()
    }

    fn read(columns: &[Column]) -> Result<Cow<'_, [(A, B)]>> {
        let (first, second) = (A::read(columns)?, B::read(&columns[A::COLUMNS..])?);
        Ok(first.iter().zip(second.iter()).map(|(a, b)| (a.clone(), b.clone())).collect())
    }

    #[inline]
    fn of_scalars(values: &[&Scalar]) -> Option<(A, B)> {
        Some((A::of_scalars(values)?, B::of_scalars(&values[A::COLUMNS..])?))
    }
}

/// `with_compute_type!(ty, T => body)` evaluates `body` with `T` naming the type that keeps every
/// value of `ty` exactly.
macro_rules! with_compute_type {
    ($ty:expr, $name:ident => $body:expr) => {
        match $ty {
            ty if ty.is_floating() => {
                type $name = f64;
                $body
            }
            ty if ty.is_text() => {
                type $name = $crate::kernels::stats::compute_type::Bytes;
                $body
            }
            ty if ty.width() == 16 => {
                type $name = i128;
                $body
            }
            _ => {
                type $name = i64;
                $body
            }
        }
    };
}

pub(crate) use with_compute_type;

/// Fails unless there are so many columns, of one length.
pub fn check_arguments(columns: &[Column], needed: usize) -> Result<()> {
    if columns.len() != needed {
        bail!("expected {needed} vector arguments, not {}", columns.len());
    }
    let rows = columns.first().map_or(0, Column::len);
    if let Some(other) = columns.iter().find(|column| column.len() != rows) {
        bail!("the vectors must have the same length, not {rows} and {}", other.len());
    }
    Ok(())
}

/// How many rows are read at a time.
pub const CONVERTED_ROWS: usize = 4096;

/// Calls `visit` with short morsels of equally long columns and the row where each starts, so that
/// converting them stays within the cache.
pub fn in_morsels(
    columns: &[Column],
    needed: usize,
    visit: &mut dyn FnMut(&[Column], usize) -> Result<()>,
) -> Result<()> {
    check_arguments(columns, needed)?;
    let rows = columns.first().map_or(0, Column::len);
    if rows <= CONVERTED_ROWS {
        return visit(columns, 0);
    }
    (0..rows).step_by(CONVERTED_ROWS).try_for_each(|start| {
        visit(&Column::slice_all(columns, start..rows.min(start + CONVERTED_ROWS)), start)
    })
}
