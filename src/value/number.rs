//! Scalar arithmetic in registers.
//!
//! Most of a script loop's time goes into moving values, not into dispatch. A [`Number`] is two words and `Copy`.
//! It covers the common cases only: for a null, another type or an exceptional result the answer is a miss, and the
//! operator's built-in decides.

use crate::column::{NULL_F64, NULL_I64, Scalar, Type};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Bool,
    Int,
    Long,
    Double,
    Miss,
}

#[derive(Debug, Clone, Copy)]
pub struct Number {
    kind: Kind,
    bits: i64,
}

impl Number {
    pub const MISS: Number = Number { kind: Kind::Miss, bits: 0 };

    #[inline(always)]
    pub fn of(scalar: &Scalar) -> Number {
        match *scalar {
            Scalar::Int(_, NULL_I64) => Self::MISS,
            Scalar::Int(Type::Int, bits) => Number { kind: Kind::Int, bits },
            Scalar::Int(Type::Long, bits) => Number { kind: Kind::Long, bits },
            Scalar::Int(Type::Bool, bits) => Number { kind: Kind::Bool, bits },
            Scalar::Float(Type::Double, value) => Self::double(value),
            _ => Self::MISS,
        }
    }

    #[inline(always)]
    fn double(value: f64) -> Number {
        if value.is_finite() && value != NULL_F64 {
            Number { kind: Kind::Double, bits: value.to_bits() as i64 }
        } else {
            Self::MISS
        }
    }

    #[inline(always)]
    fn truth(value: bool) -> Number {
        Number { kind: Kind::Bool, bits: value.into() }
    }

    #[inline(always)]
    pub fn is_miss(self) -> bool {
        self.kind == Kind::Miss
    }

    #[inline(always)]
    pub fn scalar(self) -> Option<Scalar> {
        Some(match self.kind {
            Kind::Bool => Scalar::Int(Type::Bool, self.bits),
            Kind::Int => Scalar::Int(Type::Int, self.bits),
            Kind::Long => Scalar::Int(Type::Long, self.bits),
            Kind::Double => Scalar::Float(Type::Double, self.real()),
            Kind::Miss => return None,
        })
    }

    /// Whether a logical or integral number is other than zero.
    #[inline(always)]
    pub fn is_true(self) -> Option<bool> {
        (self.kind <= Kind::Long).then_some(self.bits != 0)
    }

    /// An integer that can be a position in a vector.
    #[inline(always)]
    pub fn position(self) -> Option<usize> {
        usize::try_from(self.bits).ok().filter(|_| matches!(self.kind, Kind::Int | Kind::Long))
    }

    #[inline(always)]
    fn real(self) -> f64 {
        if self.kind == Kind::Double { f64::from_bits(self.bits as u64) } else { self.bits as f64 }
    }

    /// The first value of a loop's counter. It is a miss unless the loop goes up through integers.
    pub fn counting_up_to(self, last: Number) -> Number {
        let are_integers = [self, last].iter().all(|end| matches!(end.kind, Kind::Int | Kind::Long));
        if are_integers && self.bits <= last.bits {
            Number { kind: self.kind.max(last.kind), ..self }
        } else {
            Self::MISS
        }
    }

    /// Whether `apply` covers an operator.
    pub fn knows(operator: &str) -> bool {
        !integers(operator, Kind::Int, 1, 1).is_miss()
    }

    #[inline(always)]
    pub fn apply(self, operator: &str, other: Number) -> Number {
        match self.kind.max(other.kind) {
            Kind::Miss => Self::MISS,
            Kind::Double => reals(operator, self.real(), other.real()),
            kind => integers(operator, kind, self.bits, other.bits),
        }
    }
}

#[inline(always)]
fn integers(operator: &str, kind: Kind, x: i64, y: i64) -> Number {
    let bits = match operator.as_bytes() {
        b"<" => return Number::truth(x < y),
        b"<=" => return Number::truth(x <= y),
        b">" => return Number::truth(x > y),
        b">=" => return Number::truth(x >= y),
        b"==" => return Number::truth(x == y),
        b"!=" => return Number::truth(x != y),
        b"&&" => return Number::truth(x != 0 && y != 0),
        b"||" => return Number::truth(x != 0 || y != 0),
        b"\\" => return Number::double(x as f64 / y as f64),
        b"+" => x.wrapping_add(y),
        b"-" => x.wrapping_sub(y),
        b"*" => x.wrapping_mul(y),
        b"/" if y > 0 => x.div_euclid(y),
        b"%" if y > 0 => x.rem_euclid(y),
        _ => return Number::MISS,
    };
    match kind {
        Kind::Int if bits as i32 != i32::MIN => Number { kind, bits: (bits as i32).into() },
        Kind::Long if bits != NULL_I64 => Number { kind, bits },
        _ => Number::MISS,
    }
}

#[inline(always)]
fn reals(operator: &str, x: f64, y: f64) -> Number {
    match operator.as_bytes() {
        b"+" => Number::double(x + y),
        b"-" => Number::double(x - y),
        b"*" => Number::double(x * y),
        b"/" | b"\\" => Number::double(x / y),
        b"<" => Number::truth(x < y),
        b"<=" => Number::truth(x <= y),
        b">" => Number::truth(x > y),
        b">=" => Number::truth(x >= y),
        b"==" => Number::truth(x == y),
        b"!=" => Number::truth(x != y),
        _ => Number::MISS,
    }
}
