//! Scalar arithmetic in registers.
//!
//! Most of a script loop's time goes into moving values, not into dispatch. A [`Number`] is two
//! words and `Copy`. It covers the common cases only: for a null, another type or an exceptional
//! result the answer is a miss, and the operator's built-in decides.

use crate::column::{NULL_F64, NULL_I64, Scalar, Type};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Bool,
    Int,
    Long,
    Double,
    Miss,
}

/// The operators that a [`Number`] covers.
#[derive(Debug, Clone, Copy)]
pub(super) enum BinaryOp {
    Less,
    AtMost,
    Greater,
    AtLeast,
    Equal,
    Unequal,
    And,
    Or,
    Ratio,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl BinaryOp {
    #[inline(always)]
    pub(super) fn of(symbol: &str) -> Option<BinaryOp> {
        Some(match symbol.as_bytes() {
            b"<" => BinaryOp::Less,
            b"<=" => BinaryOp::AtMost,
            b">" => BinaryOp::Greater,
            b">=" => BinaryOp::AtLeast,
            b"==" => BinaryOp::Equal,
            b"!=" => BinaryOp::Unequal,
            b"&&" => BinaryOp::And,
            b"||" => BinaryOp::Or,
            b"\\" => BinaryOp::Ratio,
            b"+" => BinaryOp::Add,
            b"-" => BinaryOp::Subtract,
            b"*" => BinaryOp::Multiply,
            b"/" => BinaryOp::Divide,
            b"%" => BinaryOp::Remainder,
            _ => return None,
        })
    }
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
    pub(super) fn int(value: i8) -> Number {
        Number { kind: Kind::Int, bits: value.into() }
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
        let are_integers =
            [self, last].iter().all(|end| matches!(end.kind, Kind::Int | Kind::Long));
        if are_integers && self.bits <= last.bits {
            Number { kind: self.kind.max(last.kind), ..self }
        } else {
            Self::MISS
        }
    }

    #[inline(always)]
    pub fn apply(self, symbol: &str, other: Number) -> Number {
        BinaryOp::of(symbol).map_or(Self::MISS, |operator| self.combine(operator, other))
    }

    #[inline(always)]
    pub(super) fn combine(self, operator: BinaryOp, other: Number) -> Number {
        match self.kind.max(other.kind) {
            Kind::Miss => Self::MISS,
            Kind::Double => reals(operator, self.real(), other.real()),
            kind => integers(operator, kind, self.bits, other.bits),
        }
    }
}

#[inline(always)]
fn integers(operator: BinaryOp, kind: Kind, x: i64, y: i64) -> Number {
    let bits = match operator {
        BinaryOp::Less => return Number::truth(x < y),
        BinaryOp::AtMost => return Number::truth(x <= y),
        BinaryOp::Greater => return Number::truth(x > y),
        BinaryOp::AtLeast => return Number::truth(x >= y),
        BinaryOp::Equal => return Number::truth(x == y),
        BinaryOp::Unequal => return Number::truth(x != y),
        BinaryOp::And => return Number::truth(x != 0 && y != 0),
        BinaryOp::Or => return Number::truth(x != 0 || y != 0),
        BinaryOp::Ratio => return Number::double(x as f64 / y as f64),
        BinaryOp::Add => x.wrapping_add(y),
        BinaryOp::Subtract => x.wrapping_sub(y),
        BinaryOp::Multiply => x.wrapping_mul(y),
        BinaryOp::Divide if y > 0 => divided(x, y).0,
        BinaryOp::Remainder if y > 0 => divided(x, y).1,
        _ => return Number::MISS,
    };
    match kind {
        Kind::Int if bits as i32 != i32::MIN => Number { kind, bits: (bits as i32).into() },
        Kind::Long if bits != NULL_I64 => Number { kind, bits },
        _ => Number::MISS,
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

#[inline(always)]
fn reals(operator: BinaryOp, x: f64, y: f64) -> Number {
    match operator {
        BinaryOp::Add => Number::double(x + y),
        BinaryOp::Subtract => Number::double(x - y),
        BinaryOp::Multiply => Number::double(x * y),
        BinaryOp::Divide | BinaryOp::Ratio => Number::double(x / y),
        BinaryOp::Less => Number::truth(x < y),
        BinaryOp::AtMost => Number::truth(x <= y),
        BinaryOp::Greater => Number::truth(x > y),
        BinaryOp::AtLeast => Number::truth(x >= y),
        BinaryOp::Equal => Number::truth(x == y),
        BinaryOp::Unequal => Number::truth(x != y),
        _ => Number::MISS,
    }
}
