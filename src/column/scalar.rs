//! Single values.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use ecow::EcoString;
use serde::{Deserialize, Serialize};

use super::{Category, Duration, Native, Type, decimal, symbols};
use crate::error::Result;

/// The null of every integer-backed scalar, whatever its width in a column.
pub const NULL_I64: i64 = i64::MIN;
/// The null of FLOAT and DOUBLE scalars. NaN is not null.
pub const NULL_F64: f64 = f64::MIN;

/// One typed value, which may be null. `==` and `Hash` mean "the same stored value", as keys need.
/// The language's comparison is in the kernels.
#[derive(Debug, Clone, Default)]
pub enum Scalar {
    /// The untyped `NULL`.
    #[default]
    Void,
    /// Logical, integral and temporal values, DURATION, and the scaled digits of DECIMAL32 and
    /// DECIMAL64.
    Int(Type, i64),
    Float(Type, f64),
    /// DECIMAL128 and the 16-byte binary types.
    Wide(Type, Wide),
    /// A STRING that came from a SYMBOL vector. It keeps the code, so that going back into one
    /// needs no hashing.
    Symbol(u32),
    /// Any other STRING. Short text needs no allocation, and text with one owner grows in place.
    String(EcoString),
    Blob(Arc<[u8]>),
}

/// An `i128` with 8-byte alignment, which keeps [`Scalar`] at three words.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Wide([u64; 2]);

impl Wide {
    #[inline]
    pub fn new(value: i128) -> Wide {
        Wide(bytemuck::cast(value))
    }

    #[inline]
    pub fn get(self) -> i128 {
        bytemuck::cast(self.0)
    }

    /// UUID, IPADDR and INT128 have zero as their null. Flipping the top bit makes that the lowest
    /// value, like any null.
    pub fn from_bits(bits: u128) -> Wide {
        Wide::new(bits as i128 ^ i128::MIN)
    }

    pub fn bits(self) -> u128 {
        (self.get() ^ i128::MIN) as u128
    }

    /// A COMPLEX or POINT.
    pub fn from_pair(x: f64, y: f64) -> Wide {
        let pack = |part: f64| u128::from(part.to_bits() ^ NULL_F64.to_bits());
        Wide::from_bits(pack(x) << 64 | pack(y))
    }

    pub fn pair(self) -> (f64, f64) {
        let unpack = |part: u128| f64::from_bits(part as u64 ^ NULL_F64.to_bits());
        (unpack(self.bits() >> 64), unpack(self.bits()))
    }
}

impl Scalar {
    /// Whether it is a number, a time or a symbol, which owns no memory.
    #[inline(always)]
    pub fn is_plain(&self) -> bool {
        matches!(self, Scalar::Int(..) | Scalar::Float(..) | Scalar::Symbol(_))
    }

    /// As `clone_from`, but a plain value is written field by field. One that is built elsewhere
    /// and then moved makes the processor wait.
    #[inline(always)]
    pub fn assign(&mut self, from: &Scalar) {
        if !self.is_plain() {
            *self = Scalar::Void;
        }
        let old = match *from {
            Scalar::Int(ty, value) => std::mem::replace(self, Scalar::Int(ty, value)),
            Scalar::Float(ty, value) => std::mem::replace(self, Scalar::Float(ty, value)),
            Scalar::Symbol(code) => std::mem::replace(self, Scalar::Symbol(code)),
            _ => std::mem::replace(self, from.clone()),
        };
        std::mem::forget(old);
    }

    pub fn null(ty: Type) -> Scalar {
        match ty {
            Type::Void | Type::Any => Scalar::Void,
            Type::Symbol | Type::String => Scalar::Symbol(symbols::NULL),
            Type::Blob => Scalar::Blob(Arc::default()),
            Type::Float | Type::Double => Scalar::Float(ty, NULL_F64),
            _ if ty.width() == 16 => Scalar::Wide(ty, Wide::new(i128::NULL)),
            _ => Scalar::Int(ty, NULL_I64),
        }
    }

    /// A value of an integer-backed type, wrapped around to that type's width.
    #[inline]
    pub fn wrapping(ty: Type, value: i64) -> Scalar {
        let value = match ty.width() {
            1 => i8::from_i64(value).to_i64(),
            2 => i16::from_i64(value).to_i64(),
            4 => i32::from_i64(value).to_i64(),
            _ => value,
        };
        Scalar::Int(ty, value)
    }

    /// A count or position: INT where it fits, else LONG.
    pub fn count(value: usize) -> Scalar {
        i32::try_from(value).map_or(Scalar::from(value as i64), Scalar::from)
    }

    #[inline]
    pub fn ty(&self) -> Type {
        match self {
            Scalar::Void => Type::Void,
            Scalar::Int(ty, _) | Scalar::Float(ty, _) | Scalar::Wide(ty, _) => *ty,
            Scalar::Symbol(_) | Scalar::String(_) => Type::String,
            Scalar::Blob(_) => Type::Blob,
        }
    }

    #[inline]
    pub fn is_null(&self) -> bool {
        match self {
            Scalar::Void => true,
            Scalar::Int(_, value) => *value == NULL_I64,
            Scalar::Float(_, value) => *value == NULL_F64,
            Scalar::Wide(_, value) => value.get().is_null(),
            Scalar::Symbol(code) => *code == symbols::NULL,
            Scalar::String(text) => text.is_empty(),
            Scalar::Blob(bytes) => bytes.is_empty(),
        }
    }

    /// A logical, integral or temporal value that is not null.
    #[inline]
    pub fn as_i64(&self) -> Option<i64> {
        match self {
            Scalar::Int(ty, value) if *value != NULL_I64 => {
                matches!(ty.category(), Category::Logical | Category::Integral | Category::Temporal)
                    .then_some(*value)
            }
            _ => None,
        }
    }

    /// A numeric or temporal value that is not null.
    pub fn as_f64(&self) -> Option<f64> {
        match self {
            _ if self.is_null() => None,
            Scalar::Float(_, value) => Some(*value),
            _ if self.ty().is_decimal() => {
                Some(decimal::to_f64(i128::from_scalar(self), self.ty().scale()))
            }
            _ => self.as_i64().map(|value| value as f64),
        }
    }

    /// The text of a STRING.
    #[inline]
    pub fn as_string(&self) -> Option<&str> {
        match self {
            Scalar::Symbol(code) => Some(symbols::text(*code)),
            Scalar::String(text) => Some(text),
            _ => None,
        }
    }

    /// The code of a STRING in the table of symbols, which it enters if need be.
    #[inline]
    pub fn symbol_code(&self) -> Result<u32> {
        match self {
            Scalar::Symbol(code) => Ok(*code),
            Scalar::String(text) => symbols::intern(text),
            _ => Ok(symbols::NULL),
        }
    }

    /// The text of a STRING, or of a BLOB that is UTF-8.
    #[inline]
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Scalar::Blob(bytes) => std::str::from_utf8(bytes).ok(),
            _ => self.as_string(),
        }
    }

    #[inline]
    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self {
            Scalar::Blob(bytes) => Some(bytes),
            _ => self.as_string().map(str::as_bytes),
        }
    }

    pub fn as_duration(&self) -> Option<Duration> {
        if let Scalar::Int(Type::Duration, packed) = self {
            Duration::unpack(*packed)
        } else {
            None
        }
    }
}

impl PartialEq for Scalar {
    #[inline]
    fn eq(&self, other: &Scalar) -> bool {
        match (self, other) {
            (Scalar::Void, Scalar::Void) => true,
            (Scalar::Int(_, a), Scalar::Int(_, b)) => a == b,
            (Scalar::Float(_, a), Scalar::Float(_, b)) => a == b || a.is_nan() && b.is_nan(),
            (Scalar::Wide(_, a), Scalar::Wide(_, b)) => a == b,
            (Scalar::Symbol(a), Scalar::Symbol(b)) => a == b,
            _ => self.as_bytes().is_some_and(|bytes| Some(bytes) == other.as_bytes()),
        }
    }
}

impl Eq for Scalar {}

impl Hash for Scalar {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Scalar::Int(_, value) => value.hash(state),
            // Adding zero turns -0.0 into 0.0, which it equals.
            Scalar::Float(_, value) if !value.is_nan() => (value + 0.0).to_bits().hash(state),
            Scalar::Wide(_, value) => value.hash(state),
            _ => state.write(self.as_bytes().unwrap_or_default()),
        }
    }
}

macro_rules! scalar_from {
    ($($from:ty => |$value:ident| $scalar:expr;)*) => {$(
        impl From<$from> for Scalar {
            #[inline]
            fn from($value: $from) -> Scalar {
                $scalar
            }
        }
    )*};
}

scalar_from! {
    bool => |value| Scalar::Int(Type::Bool, value.into());
    i32 => |value| value.to_scalar(Type::Int);
    i64 => |value| Scalar::Int(Type::Long, value);
    usize => |value| Scalar::count(value);
    f64 => |value| Scalar::Float(Type::Double, value);
    &str => |value| Scalar::String(value.into());
    EcoString => |value| Scalar::String(value);
    String => |value| Scalar::String(value.into());
    Duration => |value| Scalar::Int(Type::Duration, value.pack());
}
