//! Numbers in registers, read and written without moving a whole value.

use crate::column::{Column, Data, NULL_I64, Native, Scalar, Type};
use crate::value::Value;

/// A scalar that is stored as a machine integer or a float, whatever its type.
#[derive(Debug, Clone, Copy)]
pub enum Number {
    Int(Type, i64),
    Float(Type, f64),
    Symbol(u32),
}

impl Number {
    #[inline(always)]
    pub fn of(value: &Value) -> Option<Number> {
        match *value {
            Value::Scalar(Scalar::Int(ty, number)) => Some(Number::Int(ty, number)),
            Value::Scalar(Scalar::Float(ty, number)) => Some(Number::Float(ty, number)),
            Value::Scalar(Scalar::Symbol(code)) => Some(Number::Symbol(code)),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn put(self, register: &mut Value) {
        if !is_free(register) {
            free(register);
        }
        self.overwrite(register);
    }

    /// Writes only the fields, to a register that [`is_free`]. A value that is built elsewhere and
    /// then moved costs several times as much.
    #[inline(always)]
    pub fn overwrite(self, register: &mut Value) {
        let old = match self {
            Number::Int(ty, number) => std::mem::replace(register, Scalar::Int(ty, number).into()),
            Number::Float(ty, number) => {
                std::mem::replace(register, Scalar::Float(ty, number).into())
            }
            Number::Symbol(code) => std::mem::replace(register, Scalar::Symbol(code).into()),
        };
        std::mem::forget(old);
    }
}

/// Whether a register holds a number or nothing, neither of which has to be dropped.
#[inline(always)]
pub fn is_free(register: &Value) -> bool {
    if let Value::Scalar(Scalar::Int(..) | Scalar::Float(..)) = register {
        return true;
    }
    // If the compiler merges the two tests, it decodes the tag for both, at three times the cost.
    matches!(std::hint::black_box(register), Value::Nothing | Value::Scalar(Scalar::Symbol(_)))
}

#[cold]
#[inline(never)]
pub fn free(register: &mut Value) {
    *register = Value::Nothing;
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

/// The wider of INT and LONG.
#[inline(always)]
pub fn wider(a: Type, b: Type) -> Type {
    if matches!((a, b), (Type::Int, Type::Int)) { Type::Int } else { Type::Long }
}

/// The element of a column of truths or symbols. Loops of arithmetic are faster if
/// [`number_in`] does not test for these.
#[inline(always)]
pub fn code_in(column: &Column, position: usize) -> Option<Number> {
    match (column.data(), column.ty()) {
        (Data::I8(all), Type::Bool) => Some(Number::Int(Type::Bool, all.get(position)?.to_i64())),
        (Data::Symbol(codes), _) => Some(Number::Symbol(*codes.get(position)?)),
        _ => None,
    }
}

/// The element of a column of numbers or times.
#[inline(always)]
pub fn number_in(column: &Column, position: usize) -> Option<Number> {
    match (column.data(), column.ty()) {
        (Data::F64(all), ty) => Some(Number::Float(ty, *all.get(position)?)),
        (Data::I64(all), ty) => Some(Number::Int(ty, *all.get(position)?)),
        (Data::I32(all), ty) => Some(Number::Int(ty, all.get(position)?.to_i64())),
        _ => None,
    }
}
