//! What all element-wise kernels share: the loop over two operands, and the type that they are
//! brought to.
//!
//! An operand of one row stands for a scalar, and pairs with every row of the other.

use std::borrow::Cow;

use crate::column::{
    Category, Column, NULL_F64, Native, Scalar, Type, collect_inline, map, vectorised,
};
use crate::error::{Result, bail};

/// The rows in the result of pairing operands.
pub fn paired_len(operands: &[&Column]) -> Result<usize> {
    let mut lengths = operands.iter().map(|operand| operand.len()).filter(|&len| len != 1);
    let len = lengths.next().unwrap_or(1);
    match lengths.find(|&other| other != len) {
        Some(other) => bail!("the vectors must have the same length, not {len} and {other}"),
        None => Ok(len),
    }
}

/// The row of an operand that pairs with `row`.
#[inline]
pub fn paired_row(operand: &Column, row: usize) -> usize {
    if operand.len() == 1 { 0 } else { row }
}

vectorised! {
    pub fn zip<A: Copy, B: Copy, O, F: Fn(A, B) -> O>(a: &[A], b: &[B], f: F) -> Vec<O> {
        match (a, b) {
            (_, &[b]) => collect_inline(a.iter().map(|&a| f(a, b))),
            (&[a], _) => collect_inline(b.iter().map(|&b| f(a, b))),
            _ => collect_inline(a.iter().zip(b).map(|(&a, &b)| f(a, b))),
        }
    }
}

vectorised! {
    /// For three operands that are equally long.
    pub fn zip_three<A: Copy, B: Copy, O, F: Fn(A, B, B) -> O>(
        a: &[A],
        b: &[B],
        c: &[B],
        f: F,
    ) -> Vec<O> {
        collect_inline(a.iter().zip(b).zip(c).map(|((&a, &b), &c)| f(a, b, c)))
    }
}

/// As [`zip`], giving null where either operand is null.
#[inline]
pub fn zip_valid<T: Native, O: Native>(a: &[T], b: &[T], f: impl Fn(T, T) -> O) -> Vec<O> {
    zip(a, b, move |a, b| if a.is_null() | b.is_null() { O::NULL } else { f(a, b) })
}

/// The stored values of a column that is known to have the storage `T`.
#[inline]
pub fn stored<T: Native>(column: &Column) -> &[T] {
    column.values().unwrap_or_default()
}

/// A cast that costs nothing when the type is already right.
#[inline]
pub fn as_type(column: &Column, ty: Type) -> Result<Cow<'_, Column>> {
    if column.ty() == ty { Ok(Cow::Borrowed(column)) } else { column.cast(ty).map(Cow::Owned) }
}

/// Whether values of a type can be read as numbers. A time counts as its number of steps.
#[inline]
pub fn is_number(ty: Type) -> bool {
    ty.is_numeric() || ty.is_temporal() || ty == Type::Void
}

/// A scalar as [`Column::to_f64s`] gives it.
#[inline]
pub fn real(value: &Scalar) -> Option<f64> {
    match *value {
        Scalar::Float(_, value) => Some(value),
        Scalar::Int(Type::Int | Type::Long, value) => Some(value.to_f64()),
        _ => is_number(value.ty()).then(|| value.as_f64().unwrap_or(NULL_F64)),
    }
}

/// Calculations give null where IEEE arithmetic would make an infinity or NaN.
#[inline]
pub fn finite_or_null(value: f64) -> f64 {
    if value.is_finite() { value } else { NULL_F64 }
}

/// Applies a function of real numbers.
#[inline]
pub fn map_real(column: &Column, f: impl Fn(f64) -> f64) -> Result<Column> {
    let apply = move |value: f64| if value.is_null() { value } else { finite_or_null(f(value)) };
    Ok(map(&column.to_f64s()?, apply).into())
}

#[inline]
pub fn zip_real(a: &Column, b: &Column, f: impl Fn(f64, f64) -> f64) -> Result<Column> {
    paired_len(&[a, b])?;
    Ok(zip_valid(&a.to_f64s()?, &b.to_f64s()?, |a, b| finite_or_null(f(a, b))).into())
}

/// The decimal type of a given width in bytes, or a wider one if the scale needs it.
pub fn decimal_type(width: usize, scale: i64) -> Result<Type> {
    match (width, scale) {
        (..=4, ..=9) => Type::Decimal32(0),
        (..=8, ..=18) => Type::Decimal64(0),
        _ => Type::Decimal128(0),
    }
    .with_scale(scale)
}

/// The type that holds the values of both types, if there is one.
pub fn common_type(a: Type, b: Type) -> Option<Type> {
    use Category::*;
    Some(match (a.category(), b.category()) {
        _ if a == b => a,
        (Nothing, _) | (Logical, Integral | Floating | Decimal) | (Integral, Temporal) => b,
        (Integral, Integral) => std::cmp::max_by_key(a, b, |ty| ty.width()),
        (Integral, Floating) if a.width() <= 4 => b,
        (Integral | Floating | Decimal, Floating) => Type::Double,
        (Integral | Decimal, Decimal) => {
            decimal_type(a.width().max(b.width()), a.scale().max(b.scale()).into()).ok()?
        }
        (Literal, Literal) if a == Type::Blob || b == Type::Blob => Type::Blob,
        (Literal, Literal) => Type::String,
        (Temporal, Temporal) if a.has_date() == b.has_date() => {
            std::cmp::min_by_key(a, b, |ty| ty.tick_nanos().unwrap_or(i64::MAX))
        }
        (_, Nothing)
        | (Integral | Floating | Decimal, Logical)
        | (Temporal | Floating | Decimal, Integral)
        | (Floating, Decimal) => return common_type(b, a),
        _ => return None,
    })
}

/// The type for a result that takes its values from both columns. A text scalar leaves a SYMBOL
/// vector one.
pub fn merged_type(a: &Column, b: &Column) -> Result<Type> {
    let keeps_symbols =
        |a: &Column, b: &Column| a.ty() == Type::Symbol && b.ty() == Type::String && b.len() == 1;
    match common_type(a.ty(), b.ty()) {
        _ if keeps_symbols(a, b) || keeps_symbols(b, a) => Ok(Type::Symbol),
        Some(ty) => Ok(ty),
        None => bail!("{} and {} have no type in common", a.ty(), b.ty()),
    }
}
