//! Arithmetic and comparison on the commonest scalars, without a call.
//!
//! Most of a script loop's time would go into moving values, not into dispatch. A [`Number`] fits
//! in machine registers. For a null, another type or an exceptional result the answer is `None`,
//! and the operator's built-in decides.

use super::Register;
use crate::column::{NULL_F64, NULL_I64, Scalar, Type};
use crate::function::Intrinsic;
use crate::value::Value;

/// A scalar that is stored as a machine integer or a float, whatever its type.
#[derive(Debug, Clone, Copy)]
pub enum Number {
    Int(Type, i64),
    Float(Type, f64),
}

impl Number {
    #[inline(always)]
    pub fn of(value: &Value) -> Option<Number> {
        match *value {
            Value::Scalar(Scalar::Int(ty, number)) => Some(Number::Int(ty, number)),
            Value::Scalar(Scalar::Float(ty, number)) => Some(Number::Float(ty, number)),
            _ => None,
        }
    }

    /// Writes field by field: a value that is built elsewhere and then moved costs several times
    /// as much.
    #[inline(always)]
    pub fn put(self, register: &mut Value) {
        match (self, &mut *register) {
            (Number::Int(ty, new), Value::Scalar(Scalar::Int(own, old))) => {
                (*own, *old) = (ty, new)
            }
            (Number::Float(ty, new), Value::Scalar(Scalar::Float(own, old))) => {
                (*own, *old) = (ty, new)
            }
            _ => self.replace(register),
        }
    }

    #[inline(always)]
    fn replace(self, register: &mut Value) {
        super::clear(register);
        let nothing = match self {
            Number::Int(ty, number) => std::mem::replace(register, Scalar::Int(ty, number).into()),
            Number::Float(ty, number) => {
                std::mem::replace(register, Scalar::Float(ty, number).into())
            }
        };
        std::mem::forget(nothing);
    }
}

/// An INT or a LONG that is not null, with its type.
#[inline(always)]
pub fn integer(value: &Value) -> Option<(Type, i64)> {
    match *value {
        Value::Scalar(Scalar::Int(Type::Int, number)) if number != NULL_I64 => {
            Some((Type::Int, number))
        }
        Value::Scalar(Scalar::Int(Type::Long, number)) if number != NULL_I64 => {
            Some((Type::Long, number))
        }
        _ => None,
    }
}

/// An INT that is not null.
#[inline(always)]
fn int(value: &Value) -> Option<i32> {
    match *value {
        Value::Scalar(Scalar::Int(Type::Int, number)) => number.try_into().ok(),
        _ => None,
    }
}

/// An INT, a LONG or a DOUBLE that is finite and not null.
#[inline(always)]
fn real(value: &Value) -> Option<f64> {
    match *value {
        Value::Scalar(Scalar::Float(Type::Double, number)) => is_ordinary(number).then_some(number),
        _ => integer(value).map(|(_, number)| number as f64),
    }
}

/// Both infinities, NaN and the null fail this one comparison.
#[inline(always)]
fn is_ordinary(number: f64) -> bool {
    number.abs() < -NULL_F64
}

/// The wider of INT and LONG.
#[inline(always)]
pub fn wider(a: Type, b: Type) -> Type {
    if matches!((a, b), (Type::Int, Type::Int)) { Type::Int } else { Type::Long }
}

/// An arithmetic operator.
#[derive(Debug, Clone, Copy)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Ratio,
}

impl Arithmetic {
    pub fn of(function: Intrinsic) -> Option<Arithmetic> {
        Some(match function {
            Intrinsic::Add => Arithmetic::Add,
            Intrinsic::Sub => Arithmetic::Subtract,
            Intrinsic::Mul => Arithmetic::Multiply,
            Intrinsic::Div => Arithmetic::Divide,
            Intrinsic::Mod => Arithmetic::Remainder,
            Intrinsic::Ratio => Arithmetic::Ratio,
            _ => return None,
        })
    }

    /// Each pair of types writes its own result. One `Number` for them all would have to be taken
    /// apart again, which doubles the work.
    #[inline(always)]
    pub fn apply(
        self,
        left: &impl Source,
        right: &impl Source,
        to: Register,
        registers: &mut [Value],
    ) -> Option<()> {
        let (x, y, to) = (left.value(registers), right.value(registers), to as usize);
        if let (Some(x), Some(y)) = (int(x), int(y))
            && let Some(result) = self.on_integers(x.into(), y.into())
        {
            let wrapped = Some(result as i32).filter(|&wrapped| wrapped != i32::MIN)?;
            Number::Int(Type::Int, wrapped.into()).put(&mut registers[to]);
        } else if let (Some((_, x)), Some((_, y))) = (integer(x), integer(y))
            && !matches!(self, Arithmetic::Ratio)
        {
            Number::Int(Type::Long, self.on_integers(x, y)?).put(&mut registers[to]);
        } else {
            let result = self.on_reals(real(x)?, real(y)?)?;
            Number::Float(Type::Double, result).put(&mut registers[to]);
        }
        Some(())
    }

    #[inline(always)]
    fn on_integers(self, x: i64, y: i64) -> Option<i64> {
        match self {
            Arithmetic::Add => Some(x.wrapping_add(y)),
            Arithmetic::Subtract => Some(x.wrapping_sub(y)),
            Arithmetic::Multiply => Some(x.wrapping_mul(y)),
            Arithmetic::Divide if y > 0 => Some(divided(x, y).0),
            Arithmetic::Remainder if y > 0 => Some(divided(x, y).1),
            Arithmetic::Divide | Arithmetic::Remainder | Arithmetic::Ratio => None,
        }
    }

    #[inline(always)]
    fn on_reals(self, x: f64, y: f64) -> Option<f64> {
        let result = match self {
            Arithmetic::Add => x + y,
            Arithmetic::Subtract => x - y,
            Arithmetic::Multiply => x * y,
            Arithmetic::Divide | Arithmetic::Ratio => x / y,
            Arithmetic::Remainder => return None,
        };
        is_ordinary(result).then_some(result)
    }
}

/// Where a shortcut finds an operand: a constant is in the instruction itself.
pub trait Source {
    fn value<'a>(&'a self, registers: &'a [Value]) -> &'a Value;
}

impl Source for Register {
    #[inline(always)]
    fn value<'a>(&'a self, registers: &'a [Value]) -> &'a Value {
        &registers[*self as usize]
    }
}

impl Source for Value {
    #[inline(always)]
    fn value<'a>(&'a self, _: &'a [Value]) -> &'a Value {
        self
    }
}

/// The quotient and remainder for a positive `y`. Many processors divide 32 bits several times
/// faster than 64.
#[inline(always)]
fn divided(x: i64, y: i64) -> (i64, i64) {
    match (u32::try_from(x), u32::try_from(y)) {
        (Ok(x), Ok(y)) => ((x / y).into(), (x % y).into()),
        _ => (x.div_euclid(y), x.rem_euclid(y)),
    }
}

/// A comparison, as whether it holds for a left side that is less, equal and greater.
#[derive(Debug, Clone, Copy)]
pub struct Relation([bool; 3]);

impl Relation {
    pub fn of(function: Intrinsic) -> Option<Relation> {
        Some(Relation(match function {
            Intrinsic::Lt => [true, false, false],
            Intrinsic::Le => [true, true, false],
            Intrinsic::Eq => [false, true, false],
            Intrinsic::Ne => [true, false, true],
            Intrinsic::Ge => [false, true, true],
            Intrinsic::Gt => [false, false, true],
            _ => return None,
        }))
    }

    #[inline(always)]
    pub fn holds(&self, x: &Value, y: &Value) -> Option<bool> {
        if let Some((_, x)) = integer(x)
            && let Some((_, y)) = integer(y)
        {
            return Some(self.0[usize::from(x >= y) + usize::from(x > y)]);
        }
        let (x, y) = (real(x)?, real(y)?);
        Some(self.0[usize::from(x >= y) + usize::from(x > y)])
    }
}
