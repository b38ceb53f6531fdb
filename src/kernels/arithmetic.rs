//! Arithmetic and bit operators. Integers wrap around, and a null operand or a zero divisor gives
//! null.

use std::hint::select_unpredictable;

use arrow::datatypes::i256;
use num_traits::{PrimInt, WrappingAdd, WrappingMul, WrappingSub};

use super::elementwise::{
    as_type, common_type, decimal_type, paired_len, paired_row, stored, zip, zip_real, zip_valid,
};
use super::span::Span;
use super::stats::compute_type::{Row, stored_i64s};
use crate::column::{
    Column, Duration, NULL_F64, NULL_I64, Native, Scalar, Texts, Type, calendar, decimal, memory,
    with_native,
};
use crate::error::{Result, bail, error};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Arithmetic {
    Add,
    Sub,
    Mul,
    /// Rounds down when both operands are integers.
    Div,
    /// Always divides as doubles.
    Ratio,
    Mod,
    BitAnd,
    BitOr,
    BitXor,
    ShiftLeft,
    ShiftRight,
}

use Arithmetic::*;

/// Expands `$body` once for each listed operator, with `$fixed` a constant, so that each loop is
/// compiled on its own.
macro_rules! specialised {
    ($op:expr, [$($variant:ident),*], $fixed:ident => $body:expr) => {
        match $op {
            $($variant => {
                const $fixed: Arithmetic = $variant;
                $body
            })*
            #[allow(non_snake_case)]
            $fixed => $body,
        }
    };
}

trait Integer: Native + PrimInt + WrappingAdd + WrappingSub + WrappingMul {}

impl Integer for i32 {}
impl Integer for i64 {}

impl Arithmetic {
    fn symbol(self) -> &'static str {
        ["+", "-", "*", "/", "\\", "%", "&", "|", "^", "<<", ">>"][self as usize]
    }

    fn is_bitwise(self) -> bool {
        matches!(self, BitAnd | BitOr | BitXor | ShiftLeft | ShiftRight)
    }

    /// Neither operand is null.
    #[inline]
    fn on_integers<T: Integer>(self, a: T, b: T) -> T {
        let (zero, bits) = (T::zero(), size_of::<T>() * 8);
        let rounds_down = || a % b != zero && (a < zero) != (b < zero);
        match self {
            Add => a.wrapping_add(&b),
            Sub => a.wrapping_sub(&b),
            Mul => a.wrapping_mul(&b),
            Div | Ratio | Mod if b == zero => T::NULL,
            Div | Ratio => a / b - if rounds_down() { T::one() } else { zero },
            Mod => a % b + if rounds_down() { b } else { zero },
            BitAnd => a & b,
            BitOr => a | b,
            BitXor => a ^ b,
            ShiftLeft => b.to_usize().map_or(T::NULL, |by| if by < bits { a << by } else { zero }),
            ShiftRight => b.to_usize().map_or(T::NULL, |by| a >> by.min(bits - 1)),
        }
    }

    #[inline]
    fn on_reals(self, a: f64, b: f64) -> f64 {
        match self {
            Add => a + b,
            Sub => a - b,
            Mul => a * b,
            _ if b == 0.0 => NULL_F64,
            Mod => a - b * (a / b).floor(),
            _ => a / b,
        }
    }

    /// The type of the result for operands that are neither text, durations nor decimals.
    fn result_type(self, a: Type, b: Type) -> Option<Type> {
        let is_number = |ty: Type| ty.is_numeric() || ty.is_temporal() || ty == Type::Void;
        let count = |ty: Type| match ty.width() {
            _ if !ty.is_temporal() => ty,
            4 => Type::Int,
            _ => Type::Long,
        };
        let ty = match self {
            _ if !is_number(a) || !is_number(b) => return None,
            Ratio => Type::Double,
            Sub if a.is_temporal() && b.is_temporal() => count(common_type(a, b)?),
            Add if a.is_temporal() && a == b => a,
            _ if a.is_temporal() && b.is_temporal() => return None,
            Add | Sub if a.is_temporal() && !b.is_floating() => a,
            Add if b.is_temporal() && !a.is_floating() => b,
            _ => common_type(count(a), count(b))?,
        };
        match ty {
            _ if self.is_bitwise() && ty.is_floating() => None,
            Type::Bool if !matches!(self, BitAnd | BitOr | BitXor) => Some(Type::Int),
            _ => Some(ty),
        }
    }

    pub fn scalars(self, a: &Scalar, b: &Scalar) -> Result<Scalar> {
        Ok(match (a, b) {
            _ if a.is_null() || b.is_null() => return self.as_columns(a, b),
            (Scalar::Int(Type::Int, a), Scalar::Int(Type::Int, b)) if self != Ratio => {
                self.on_integers(*a as i32, *b as i32).into()
            }
            (Scalar::Int(Type::Int | Type::Long, a), Scalar::Int(Type::Int | Type::Long, b))
                if self != Ratio =>
            {
                self.on_integers(*a, *b).into()
            }
            _ if (self == Ratio
                || !self.is_bitwise() && (a.ty() == Type::Double || b.ty() == Type::Double))
                && let (Some(a), Some(b)) = (
                    a.as_f64().filter(|_| a.ty().is_numeric()),
                    b.as_f64().filter(|_| b.ty().is_numeric()),
                ) =>
            {
                self.on_reals(a, b).into()
            }
            _ => return self.as_columns(a, b),
        })
    }

    fn as_columns(self, a: &Scalar, b: &Scalar) -> Result<Scalar> {
        Ok(self.columns(&Column::repeat(a, 1)?, &Column::repeat(b, 1)?)?.get(0))
    }

    pub fn columns(self, a: &Column, b: &Column) -> Result<Column> {
        let len = paired_len(&[a, b])?;
        let (left, right) = (a.ty(), b.ty());
        let refusal =
            || error!("cannot compute {} {} {}", a.column_type(), self.symbol(), b.column_type());
        let is_exact = |ty: Type| ty.is_numeric() && !ty.is_floating() || ty == Type::Void;
        match self {
            _ if !a.is_flat() || !b.is_flat() => return Err(refusal()),
            Add if left.is_text() || right.is_text() => return concatenate(a, b, len),
            Add | Sub if left.is_temporal() && right == Type::Duration => {
                return moved(a, b, self == Add);
            }
            Add if left == Type::Duration && right.is_temporal() => return moved(b, a, true),
            Add | Sub | Mul | Div | Mod
                if (left.is_decimal() || right.is_decimal())
                    && is_exact(left)
                    && is_exact(right) =>
            {
                return decimals(self, a, b, None);
            }
            _ => {}
        }
        let ty = self.result_type(left, right).filter(|ty| !ty.is_decimal()).ok_or_else(refusal)?;
        if ty.is_floating() {
            let (a, b) = (a.to_f64s()?, b.to_f64s()?);
            let values = specialised!(self, [Add, Sub, Mul, Div, Ratio], OP => zip_valid(&a, &b, |a, b| OP.on_reals(a, b)));
            let result = Column::from(values);
            return if ty == Type::Double { Ok(result) } else { result.cast(ty) };
        }
        if let Some(finer) = common_type(left, right)
            .filter(|_| left != right && left.is_temporal() && right.is_temporal())
        {
            return self.columns(&a.cast(finer)?, &b.cast(finer)?);
        }
        if let Some(tick) = ty.tick_nanos().filter(|_| ty.is_time_of_day()) {
            let day = calendar::NANOS_PER_DAY / tick;
            let around_the_clock =
                |a: i64, b: i64| self.on_integers(a % day, b % day).rem_euclid(day);
            return Ok(Column::from_i64s(
                ty,
                zip_valid(&a.to_i64s()?, &b.to_i64s()?, around_the_clock),
            ));
        }
        Ok(match (a.values::<i32>(), b.values::<i32>()) {
            (Some(a), Some(b)) => Column::new(ty, self.integer_loop(a, b)),
            _ => Column::from_i64s(ty, self.integer_loop(&a.to_i64s()?, &b.to_i64s()?)),
        })
    }

    fn integer_loop<T: Integer>(self, a: &[T], b: &[T]) -> Vec<T> {
        specialised!(self, [Add, Sub, Mul, Div, Mod], OP => zip_valid(a, b, |a, b| OP.on_integers(a, b)))
    }
}

fn concatenate(a: &Column, b: &Column, len: usize) -> Result<Column> {
    let as_text = |column: &Column| {
        if column.ty().is_text() { Ok(column.clone()) } else { column.cast(Type::String) }
    };
    let (a, b) = (as_text(a)?, as_text(b)?);
    let (mut texts, mut joined) = (Texts::default(), Vec::new());
    for row in 0..len {
        let (left, right) = (a.bytes(paired_row(&a, row)), b.bytes(paired_row(&b, row)));
        memory::check(left.len() + right.len())?;
        joined.clear();
        joined.extend_from_slice(left);
        joined.extend_from_slice(right);
        texts.push(&joined)?;
    }
    Ok(Column::from_texts(
        if a.ty() == Type::Blob || b.ty() == Type::Blob { Type::Blob } else { Type::String },
        texts,
    ))
}

fn moved(times: &Column, durations: &Column, forward: bool) -> Result<Column> {
    let ty = times.ty();
    let span = |&packed: &i64| {
        Duration::unpack(packed).map(|duration| Span::new(duration, ty)).transpose()
    };
    let spans = stored::<i64>(durations).iter().map(span).collect::<Result<Vec<_>>>()?;
    let day =
        ty.tick_nanos().filter(|_| ty.is_time_of_day()).map(|tick| calendar::NANOS_PER_DAY / tick);
    let values = zip(&times.to_i64s()?, &spans, |time, span| match span {
        Some(span) if time != NULL_I64 => {
            let time = if forward { span.after(time) } else { span.before(time) };
            day.map_or(time, |day| time.rem_euclid(day))
        }
        _ => NULL_I64,
    });
    Ok(Column::from_i64s(ty, values))
}

/// Exact arithmetic on decimals and integers. A product is rounded to `product_scale` if that is
/// given, and moves to a wider type when it must.
pub fn decimals(
    op: Arithmetic,
    a: &Column,
    b: &Column,
    product_scale: Option<i64>,
) -> Result<Column> {
    paired_len(&[a, b])?;
    let (left, right) = (i64::from(a.ty().scale()), i64::from(b.ty().scale()));
    let scale = match op {
        Mul => product_scale.unwrap_or(left + right),
        Div if a.ty().is_decimal() => left,
        _ => left.max(right),
    };
    let width = [a, b]
        .iter()
        .filter(|column| column.ty().is_decimal())
        .map(|column| column.ty().width())
        .max();
    let mut ty = decimal_type(width.unwrap_or_default(), scale)?;
    let exact = |a: i128, b: i128| {
        let [left, right, scale] = [left, right, scale].map(|places| places as i32);
        let aligned = || decimal::rescale(a, left, scale).zip(decimal::rescale(b, right, scale));
        match op {
            _ if a == i128::MIN || b == i128::MIN => Some(i128::MIN),
            Div | Mod if b == 0 => Some(i128::MIN),
            Add => aligned().and_then(|(a, b)| a.checked_add(b)),
            Sub => aligned().and_then(|(a, b)| a.checked_sub(b)),
            Mul => decimal::rescale(a.checked_mul(b)?, left + right, scale),
            Div => scaled_quotient(a, b, (scale + right - left) as u32),
            _ => aligned().and_then(|(a, b)| (a % b).checked_add(b).map(|rest| rest % b)),
        }
    };
    let digits =
        zip(&i128::read(std::slice::from_ref(a))?, &i128::read(std::slice::from_ref(b))?, exact);
    if op == Mul {
        let needs_more = |ty: Type, digits: i128| {
            digits != i128::MIN && decimal::scalar(ty, Some(digits)).is_err()
        };
        if product_scale.is_some() || left > 0 && right > 0 {
            ty = decimal_type(ty.width(), (left + right).min(38))?.with_scale(scale)?;
        }
        while ty.width() < 16 && digits.iter().flatten().any(|&digits| needs_more(ty, digits)) {
            ty = decimal_type(ty.width() * 2, scale)?;
        }
    }
    let scalar = |digits| {
        if digits == Some(i128::MIN) { Ok(Scalar::null(ty)) } else { decimal::scalar(ty, digits) }
    };
    let mut result = Column::empty(ty);
    result.reserve(digits.len())?;
    digits.into_iter().try_for_each(|digits| result.push(&scalar(digits)?))?;
    Ok(result)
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

pub fn power(base: &Column, exponent: &Column) -> Result<Column> {
    zip_real(
        base,
        exponent,
        |base, exponent| if exponent == 2.0 { base * base } else { base.powf(exponent) },
    )
}

/// `-x`, or with `only_negatives` the absolute value.
pub fn negate(column: &Column, only_negatives: bool) -> Result<Column> {
    fn each<T: Native + std::ops::Neg<Output = T>>(
        ty: Type,
        values: &[T],
        only_negatives: bool,
    ) -> Column {
        // Zero stands in for a null, whose negation would overflow.
        let negated = |value: T| -select_unpredictable(Native::is_null(value), T::default(), value);
        let kept = |value: T| Native::is_null(value) | (only_negatives & (value >= T::default()));
        Column::new(
            ty,
            zip(values, &[()], |value, ()| {
                select_unpredictable(kept(value), value, negated(value))
            }),
        )
    }
    let ty = column.ty();
    if ty == Type::Duration {
        let flip = |old: Duration| Duration {
            count: if only_negatives { old.count.wrapping_abs() } else { old.count.wrapping_neg() },
            ..old
        };
        let flipped = stored_i64s(column)?
            .iter()
            .map(|&old| Duration::unpack(old).map_or(old, |old| flip(old).pack()))
            .collect();
        return Ok(Column::from_i64s(ty, flipped));
    }
    let column = as_type(column, if ty == Type::Bool && !only_negatives { Type::Int } else { ty })?;
    with_native!(column.data(),
        values => if ty.is_numeric() || ty == Type::Void { return Ok(each(column.ty(), values, only_negatives)) },
        _ => (),
    );
    bail!("expected numbers, not {}", column.column_type())
}
