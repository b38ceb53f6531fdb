//! Exact arithmetic on decimals and integers.

use arrow::datatypes::i256;

use super::arithmetic::Arithmetic::{self, Add, Div, Mod, Mul, Sub};
use super::elementwise::{decimal_type, paired_len, zip};
use crate::column::decimal::{self, NULL};
use crate::column::{Column, Native, Scalar, Type};
use crate::error::{Result, bail};

const WIDEST: usize = size_of::<i128>();

/// The type of the result, unless a product outgrows it.
fn narrowest_type(op: Arithmetic, a: Type, b: Type, product_scale: Option<i64>) -> Result<Type> {
    let (left, right) = (i64::from(a.scale()), i64::from(b.scale()));
    let scale = match op {
        Mul => product_scale.unwrap_or(left + right),
        Div if a.is_decimal() => left,
        _ => left.max(right),
    };
    let width = |ty: Type| if ty.is_decimal() { ty.width() } else { 0 };
    let ty = decimal_type(width(a).max(width(b)), scale)?;
    if op == Mul && (product_scale.is_some() || left > 0 && right > 0) {
        return decimal_type(ty.width(), (left + right).min(38))?.with_scale(scale);
    }
    Ok(ty)
}

/// The type that [`decimals`] gives whatever the values. Fails if they decide it.
pub fn fixed_decimal_type(
    op: Arithmetic,
    a: Type,
    b: Type,
    product_scale: Option<i64>,
) -> Result<Type> {
    let ty = narrowest_type(op, a, b, product_scale)?;
    if op == Mul && ty.width() < WIDEST {
        bail!("a product of {a} and {b} is {ty}, or wider if its values need that");
    }
    Ok(ty)
}

/// A product is rounded to `product_scale` if that is given, and moves to a wider type when it
/// must.
pub fn decimals(
    op: Arithmetic,
    a: &Column,
    b: &Column,
    product_scale: Option<i64>,
) -> Result<Column> {
    paired_len(&[a, b])?;
    let ty = narrowest_type(op, a.ty(), b.ty(), product_scale)?;
    let results = zip(&decimal::digits(a), &decimal::digits(b), exact(op, [a.ty(), b.ty(), ty]));
    decimal::column(widened(op, ty, &results)?, results.into_iter())
}

/// What [`decimals`] gives for one row.
pub fn decimal_scalars(op: Arithmetic, a: &Scalar, b: &Scalar) -> Result<Scalar> {
    let ty = narrowest_type(op, a.ty(), b.ty(), None)?;
    match exact(op, [a.ty(), b.ty(), ty])(i128::from_scalar(a), i128::from_scalar(b)) {
        Some(NULL) => Ok(Scalar::null(ty)),
        digits => decimal::scalar(widened(op, ty, &[digits])?, digits),
    }
}

/// The operation on digits, given the types of both operands and of the result. `None` is an
/// overflow.
fn exact(op: Arithmetic, types: [Type; 3]) -> impl Fn(i128, i128) -> Option<i128> {
    let [left, right, scale] = types.map(|ty| i32::from(ty.scale()));
    move |a, b| {
        let aligned = || decimal::rescale(a, left, scale).zip(decimal::rescale(b, right, scale));
        match op {
            _ if a == NULL || b == NULL => Some(NULL),
            Div | Mod if b == 0 => Some(NULL),
            Add => aligned().and_then(|(a, b)| a.checked_add(b)),
            Sub => aligned().and_then(|(a, b)| a.checked_sub(b)),
            Mul => decimal::rescale(a.checked_mul(b)?, left + right, scale),
            Div => scaled_quotient(a, b, (scale + right - left) as u32),
            _ => aligned().and_then(|(a, b)| (a % b).checked_add(b).map(|rest| rest % b)),
        }
    }
}

/// The type itself, or for products the narrowest from it on that holds them.
fn widened(op: Arithmetic, mut ty: Type, results: &[Option<i128>]) -> Result<Type> {
    let fits = |ty: Type| {
        let mut known = results.iter().flatten();
        known.all(|&digits| digits == NULL || decimal::fits(ty, digits))
    };
    while op == Mul && ty.width() < WIDEST && !fits(ty) {
        ty = decimal_type(ty.width() * 2, ty.scale().into())?;
    }
    Ok(ty)
}

/// `a * 10^places / b`, rounded half away from zero.
fn scaled_quotient(a: i128, b: i128, places: u32) -> Option<i128> {
    let (a, b) = (
        i256::from_i128(a).checked_mul(i256::from_i128(10).checked_pow(places)?)?,
        i256::from_i128(b),
    );
    let half = b.wrapping_abs() >> 1_u8;
    (if a.is_negative() { a.checked_sub(half) } else { a.checked_add(half) })?
        .checked_div(b)?
        .to_i128()
}
