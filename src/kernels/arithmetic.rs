//! Arithmetic and bit operators. Integers wrap around, and a null operand or a zero divisor gives
//! null.

use std::hint::select_unpredictable;
use std::ops::Neg;

use ecow::EcoString;
use num_traits::{PrimInt, WrappingAdd, WrappingMul, WrappingSub};

use super::decimals::{decimal_scalars, decimals, fixed_decimal_type};
use super::elementwise::{as_type, common_type, is_number, paired_len, stored, zip, zip_valid};
use super::span::Span;
use super::stats::compute_type::stored_i64s;
use crate::column::{
    Column, ColumnType, Duration, NULL_F64, NULL_I64, Native, Scalar, TextWriter, Type, calendar,
    with_native,
};
use crate::error::{Error, Result, bail, error};

/// A binary arithmetic or bit operator.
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

/// How an operator is computed for two types.
#[derive(Clone, Copy)]
enum Method {
    Concatenate,
    /// A time, on the left, moves by a duration.
    Move,
    /// The same, with the duration on the left.
    MoveSwapped,
    Decimals,
    /// Times of two types first become this one, the finer.
    Refine(Type),
    Reals(Type),
    /// A time of day goes round the clock, which has so many steps.
    AroundClock(Type, i64),
    Integers(Type),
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
    fn number_type(self, a: Type, b: Type) -> Option<Type> {
        let count = |ty: Type| match ty.width() {
            _ if !ty.is_temporal() => ty,
            4 => Type::Int,
            _ => Type::Long,
        };
        let ty = match self {
            _ if !is_number(a) || !is_number(b) => return None,
            Ratio => Type::Double,
            Sub if a.is_temporal() && b.is_temporal() => count(common_type(a, b)?),
            Add if a.is_temporal() && a == b || is_moved_by(a, b) => a,
            Add if is_moved_by(b, a) => b,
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

    fn method(self, a: Type, b: Type) -> Option<Method> {
        let is_exact = |ty: Type| ty.is_numeric() && !ty.is_floating() || ty == Type::Void;
        let are_decimals = (a.is_decimal() || b.is_decimal()) && is_exact(a) && is_exact(b);
        Some(match self {
            Add if a.is_text() || b.is_text() => Method::Concatenate,
            Add | Sub if a.is_temporal() && b == Type::Duration => Method::Move,
            Add if a == Type::Duration && b.is_temporal() => Method::MoveSwapped,
            Add | Sub | Mul | Div | Mod if are_decimals => Method::Decimals,
            _ => match self.number_type(a, b)? {
                ty if ty.is_decimal() => return None,
                ty if ty.is_floating() => Method::Reals(ty),
                _ if self != Add && a != b && a.is_temporal() && b.is_temporal() => {
                    Method::Refine(common_type(a, b)?)
                }
                ty if let Some(day) = steps_in_day(ty) => Method::AroundClock(ty, day),
                ty => Method::Integers(ty),
            },
        })
    }

    fn refusal(self, a: ColumnType, b: ColumnType) -> Error {
        error!("cannot compute {a} {} {b}", self.symbol())
    }

    /// Fails for operands that do not go together, and for a product of decimals that could outgrow
    /// its type, as its values decide that.
    pub fn result_type(self, a: Type, b: Type) -> Result<Type> {
        Ok(match self.method(a, b).ok_or_else(|| self.refusal(a.into(), b.into()))? {
            Method::Concatenate => concatenated_type(a, b),
            Method::Move => a,
            Method::MoveSwapped => b,
            Method::Decimals => fixed_decimal_type(self, a, b, None)?,
            Method::Refine(finer) => self.result_type(finer, finer)?,
            Method::Reals(ty) | Method::AroundClock(ty, _) | Method::Integers(ty) => ty,
        })
    }

    /// What [`columns`](Self::columns) gives for one row.
    #[inline(always)]
    pub fn scalars(self, a: &Scalar, b: &Scalar) -> Result<Scalar> {
        use Scalar::{Float, Int};
        Ok(match (a, b) {
            _ if a.is_null() || b.is_null() => return self.other_scalars(a, b),
            (&Int(Type::Int, a), &Int(Type::Int, b)) if self != Ratio => {
                self.on_integers(a as i32, b as i32).into()
            }
            (&Int(Type::Int | Type::Long, a), &Int(Type::Int | Type::Long, b)) if self != Ratio => {
                self.on_integers(a, b).into()
            }
            (&Float(Type::Double, a), &Float(_, b)) if !self.is_bitwise() => {
                self.on_reals(a, b).into()
            }
            _ => return self.other_scalars(a, b),
        })
    }

    fn other_scalars(self, a: &Scalar, b: &Scalar) -> Result<Scalar> {
        /// Longer text is first measured against the memory limit.
        const SHORT_TEXT: usize = 1 << 16;
        let has_decimal = a.ty().is_decimal() || b.ty().is_decimal();
        let integers = || a.as_i64().zip(b.as_i64());
        Ok(match self.method(a.ty(), b.ty()) {
            Some(Method::Concatenate)
                if let (Some(a), Some(b)) = (a.as_string(), b.as_string())
                    && a.len() + b.len() < SHORT_TEXT =>
            {
                let mut joined = EcoString::with_capacity(a.len() + b.len());
                joined.push_str(a);
                joined.push_str(b);
                joined.into()
            }
            Some(Method::Move) if let (Some(time), Some(by)) = (a.as_i64(), b.as_duration()) => {
                let (ty, span) = (a.ty(), Span::new(by, a.ty())?);
                Scalar::wrapping(ty, self.move_time(time, span, steps_in_day(ty)))
            }
            Some(Method::Decimals) => decimal_scalars(self, a, b)?,
            Some(Method::Refine(finer)) => self.other_scalars(&a.cast(finer)?, &b.cast(finer)?)?,
            Some(Method::Reals(ty)) => {
                let value =
                    a.as_f64().zip(b.as_f64()).map_or(NULL_F64, |(a, b)| self.on_reals(a, b));
                if ty == Type::Float { f32::from_f64(value).to_scalar(ty) } else { value.into() }
            }
            Some(Method::AroundClock(ty, day)) if !has_decimal => {
                Scalar::Int(ty, integers().map_or(NULL_I64, |(a, b)| self.around_clock(a, b, day)))
            }
            Some(Method::Integers(ty)) if !has_decimal => match integers() {
                Some((a, b)) => Scalar::wrapping(ty, self.on_integers(a, b)),
                None => Scalar::null(ty),
            },
            _ => self.columns(&Column::repeat(a, 1)?, &Column::repeat(b, 1)?)?.get(0),
        })
    }

    pub fn columns(self, a: &Column, b: &Column) -> Result<Column> {
        let len = paired_len(&[a, b])?;
        let method = self.method(a.ty(), b.ty()).filter(|_| a.is_flat() && b.is_flat());
        Ok(match method.ok_or_else(|| self.refusal(a.column_type(), b.column_type()))? {
            Method::Concatenate => concatenate(a, b, len)?,
            Method::Move => self.move_times(a, b)?,
            Method::MoveSwapped => self.move_times(b, a)?,
            Method::Decimals => decimals(self, a, b, None)?,
            Method::Refine(finer) => self.columns(&a.cast(finer)?, &b.cast(finer)?)?,
            Method::Reals(ty) => {
                let result = Column::from(self.real_loop(&a.to_f64s()?, &b.to_f64s()?));
                if ty == Type::Double { result } else { result.cast(ty)? }
            }
            Method::AroundClock(ty, day) => {
                let (a, b) = (a.to_i64s()?, b.to_i64s()?);
                Column::from_i64s(ty, zip_valid(&a, &b, |a, b| self.around_clock(a, b, day)))
            }
            Method::Integers(ty) => match (a.values::<i32>(), b.values::<i32>()) {
                (Some(left), Some(right)) if !a.ty().is_decimal() && !b.ty().is_decimal() => {
                    Column::new(ty, self.integer_loop(left, right))
                }
                _ => Column::from_i64s(ty, self.integer_loop(&a.to_i64s()?, &b.to_i64s()?)),
            },
        })
    }

    fn real_loop(self, a: &[f64], b: &[f64]) -> Vec<f64> {
        specialised!(self, [Add, Sub, Mul, Div, Ratio], OP => {
            zip_valid(a, b, |a, b| OP.on_reals(a, b))
        })
    }

    fn integer_loop<T: Integer>(self, a: &[T], b: &[T]) -> Vec<T> {
        specialised!(self, [Add, Sub, Mul, Div, Mod], OP => {
            zip_valid(a, b, |a, b| OP.on_integers(a, b))
        })
    }

    #[inline]
    fn around_clock(self, a: i64, b: i64, day: i64) -> i64 {
        self.on_integers(a % day, b % day).rem_euclid(day)
    }

    #[inline]
    fn move_time(self, time: i64, span: Span, day: Option<i64>) -> i64 {
        let time = if self == Add { span.after(time) } else { span.before(time) };
        day.map_or(time, |day| time.rem_euclid(day))
    }

    fn move_times(self, times: &Column, durations: &Column) -> Result<Column> {
        let (ty, day) = (times.ty(), steps_in_day(times.ty()));
        let span = |&packed: &i64| {
            Duration::unpack(packed).map(|duration| Span::new(duration, ty)).transpose()
        };
        let spans = stored::<i64>(durations).iter().map(span).collect::<Result<Vec<_>>>()?;
        let values = zip(&times.to_i64s()?, &spans, |time, span| match span {
            Some(span) if time != NULL_I64 => self.move_time(time, span, day),
            _ => NULL_I64,
        });
        Ok(Column::from_i64s(ty, values))
    }
}

/// Whether `by` is a time of day that counts in the steps of `moment`, as SECOND does for DATETIME.
fn is_moved_by(moment: Type, by: Type) -> bool {
    by.is_time_of_day() && moment.is_temporal() && moment.tick_nanos() == by.tick_nanos()
}

/// `None` unless the type is a time of day.
fn steps_in_day(ty: Type) -> Option<i64> {
    if ty.is_time_of_day() { Some(calendar::NANOS_PER_DAY / ty.tick_nanos()?) } else { None }
}

fn concatenated_type(a: Type, b: Type) -> Type {
    if a == Type::Blob || b == Type::Blob { Type::Blob } else { Type::String }
}

fn concatenate(a: &Column, b: &Column, len: usize) -> Result<Column> {
    let as_text = |column: &Column| {
        if column.ty().is_text() { Ok(column.clone()) } else { column.cast(Type::String) }
    };
    let (a, b) = (as_text(a)?, as_text(b)?);
    let mut joined = TextWriter::with_rows(len)?;
    // `paired_row` would find each column's length again for every row.
    let (left_step, right_step) = (usize::from(a.len() != 1), usize::from(b.len() != 1));
    for row in 0..len {
        joined.join([a.bytes(row * left_step), b.bytes(row * right_step)])?;
    }
    joined.finish(concatenated_type(a.ty(), b.ty()))
}

#[inline]
pub fn power(base: f64, exponent: f64) -> f64 {
    if exponent == 2.0 { base * base } else { base.powf(exponent) }
}

/// An operator that changes at most the sign.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Sign {
    Negate,
    Absolute,
}

impl Sign {
    pub fn result_type(self, ty: Type) -> Type {
        if ty == Type::Bool && self == Sign::Negate { Type::Int } else { ty }
    }

    #[inline]
    fn on_number<T: Native + Neg<Output = T>>(self, value: T) -> T {
        // Zero stands in for a null, whose negation would overflow.
        let negated = -select_unpredictable(value.is_null(), T::default(), value);
        let is_kept = value.is_null() | ((self == Sign::Absolute) & (value >= T::default()));
        select_unpredictable(is_kept, value, negated)
    }

    fn on_duration(self, packed: i64) -> i64 {
        let Some(Duration { count, unit }) = Duration::unpack(packed) else { return packed };
        let count = if self == Sign::Negate { count.wrapping_neg() } else { count.wrapping_abs() };
        Duration { count, unit }.pack()
    }

    /// What [`column`](Self::column) gives for one row, if that is a number of up to eight bytes.
    #[inline]
    pub fn scalar(self, value: &Scalar) -> Option<Scalar> {
        match *value {
            Scalar::Float(ty, value) => Some(Scalar::Float(ty, self.on_number(value))),
            Scalar::Int(ty, value) if ty.is_numeric() => {
                Some(Scalar::Int(self.result_type(ty), self.on_number(value)))
            }
            _ => None,
        }
    }

    pub fn column(self, column: &Column) -> Result<Column> {
        let ty = self.result_type(column.ty());
        if ty == Type::Duration {
            let changed = stored_i64s(column)?.iter().map(|&old| self.on_duration(old)).collect();
            return Ok(Column::from_i64s(ty, changed));
        }
        if ty.is_numeric() || ty == Type::Void {
            with_native!(as_type(column, ty)?.data(),
                values => return Ok(Column::new(ty, zip(values, &[()], |x, ()| self.on_number(x)))),
                _ => (),
            );
        }
        bail!("expected numbers, not {}", column.column_type())
    }
}
