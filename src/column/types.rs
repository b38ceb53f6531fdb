//! Logical types. Several share one storage type, so DATE reuses the loops of INT.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, bail};

/// The type of a scalar, or of a column's elements. A decimal carries its scale.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "ColumnType", from = "ColumnType")]
pub enum Type {
    Void,
    Bool,
    Char,
    Short,
    Int,
    Long,
    Date,
    Month,
    Time,
    Minute,
    Second,
    DateTime,
    Timestamp,
    NanoTime,
    NanoTimestamp,
    DateHour,
    Float,
    Double,
    Symbol,
    String,
    Blob,
    Uuid,
    IpAddr,
    Int128,
    Complex,
    Point,
    Duration,
    Decimal32(u8),
    Decimal64(u8),
    Decimal128(u8),
    Any,
}

/// A family of types that behave alike, such as the integral or the temporal ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Category {
    Nothing,
    Logical,
    Integral,
    Floating,
    Temporal,
    Literal,
    Binary,
    Decimal,
    System,
    Mixed,
}

/// Each type with its name and its number in scripts and on the wire.
const TYPES: [(Type, &str, u8); 31] = [
    (Type::Void, "VOID", 0),
    (Type::Bool, "BOOL", 1),
    (Type::Char, "CHAR", 2),
    (Type::Short, "SHORT", 3),
    (Type::Int, "INT", 4),
    (Type::Long, "LONG", 5),
    (Type::Date, "DATE", 6),
    (Type::Month, "MONTH", 7),
    (Type::Time, "TIME", 8),
    (Type::Minute, "MINUTE", 9),
    (Type::Second, "SECOND", 10),
    (Type::DateTime, "DATETIME", 11),
    (Type::Timestamp, "TIMESTAMP", 12),
    (Type::NanoTime, "NANOTIME", 13),
    (Type::NanoTimestamp, "NANOTIMESTAMP", 14),
    (Type::Float, "FLOAT", 15),
    (Type::Double, "DOUBLE", 16),
    (Type::Symbol, "SYMBOL", 17),
    (Type::String, "STRING", 18),
    (Type::Uuid, "UUID", 19),
    (Type::Any, "ANY", 25),
    (Type::DateHour, "DATEHOUR", 28),
    (Type::IpAddr, "IPADDR", 30),
    (Type::Int128, "INT128", 31),
    (Type::Blob, "BLOB", 32),
    (Type::Complex, "COMPLEX", 34),
    (Type::Point, "POINT", 35),
    (Type::Duration, "DURATION", 36),
    (Type::Decimal32(0), "DECIMAL32", 37),
    (Type::Decimal64(0), "DECIMAL64", 38),
    (Type::Decimal128(0), "DECIMAL128", 39),
];

impl Type {
    /// Every type, the decimals with a scale of zero.
    pub fn all() -> impl Iterator<Item = Type> {
        TYPES.iter().map(|entry| entry.0)
    }

    fn entry(self) -> (Type, &'static str, u8) {
        let same = |entry: &&(Type, &str, u8)| {
            std::mem::discriminant(&entry.0) == std::mem::discriminant(&self)
        };
        *TYPES.iter().find(same).unwrap_or(&TYPES[0])
    }

    /// The name without a scale, such as `DECIMAL32`.
    pub fn name(self) -> &'static str {
        self.entry().1
    }

    pub fn id(self) -> u8 {
        self.entry().2
    }

    pub fn category(self) -> Category {
        use Type::*;
        match self {
            Void => Category::Nothing,
            Bool => Category::Logical,
            Char | Short | Int | Long => Category::Integral,
            Float | Double => Category::Floating,
            Date | Month | Time | Minute | Second | DateTime | Timestamp | NanoTime
            | NanoTimestamp | DateHour => Category::Temporal,
            Symbol | String | Blob => Category::Literal,
            Uuid | IpAddr | Int128 | Complex | Point => Category::Binary,
            Decimal32(_) | Decimal64(_) | Decimal128(_) => Category::Decimal,
            Duration => Category::System,
            Any => Category::Mixed,
        }
    }

    pub fn is_integral(self) -> bool {
        self.category() == Category::Integral
    }

    pub fn is_floating(self) -> bool {
        self.category() == Category::Floating
    }

    pub fn is_temporal(self) -> bool {
        self.category() == Category::Temporal
    }

    /// SYMBOL, STRING or BLOB.
    pub fn is_text(self) -> bool {
        self.category() == Category::Literal
    }

    pub fn is_decimal(self) -> bool {
        self.category() == Category::Decimal
    }

    /// Logical, integral, floating or decimal.
    pub fn is_numeric(self) -> bool {
        matches!(
            self.category(),
            Category::Logical | Category::Integral | Category::Floating | Category::Decimal
        )
    }

    /// The digits after a decimal's point; zero for other types.
    pub fn scale(self) -> u8 {
        match self {
            Type::Decimal32(scale) | Type::Decimal64(scale) | Type::Decimal128(scale) => scale,
            _ => 0,
        }
    }

    /// This decimal type with another scale. Other types are unchanged.
    pub fn with_scale(self, scale: i64) -> Result<Type> {
        let (most, make): (i64, fn(u8) -> Type) = match self {
            Type::Decimal32(_) => (9, Type::Decimal32),
            Type::Decimal64(_) => (18, Type::Decimal64),
            Type::Decimal128(_) => (38, Type::Decimal128),
            _ => return Ok(self),
        };
        if !(0..=most).contains(&scale) {
            bail!("the scale of {} must be from 0 to {most}, not {scale}", self.name());
        }
        Ok(make(scale as u8))
    }

    /// The bytes that one element takes in a column.
    #[inline]
    pub fn width(self) -> usize {
        use Type::*;
        match self {
            Void | Bool | Char => 1,
            Short => 2,
            Int | Date | Month | Time | Minute | Second | DateTime | DateHour | Float | Symbol
            | Decimal32(_) => 4,
            Long | Timestamp | NanoTime | NanoTimestamp | Double | Duration | Decimal64(_) => 8,
            String | Blob | Uuid | IpAddr | Int128 | Complex | Point | Decimal128(_) | Any => 16,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_decimal() {
            write!(f, "{}({})", self.name(), self.scale())
        } else {
            f.write_str(self.name())
        }
    }
}

/// The type of a column: `DOUBLE`, or with `array` set `DOUBLE[]`. It is stored as its
/// [`code`](Self::code).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "i64", try_from = "i64")]
pub struct ColumnType {
    pub element: Type,
    pub array: bool,
}

impl From<ColumnType> for Type {
    fn from(ty: ColumnType) -> Type {
        ty.element
    }
}

const ARRAY_OFFSET: u8 = 64;

impl ColumnType {
    /// The type's number without a scale, as `type` returns it.
    pub fn id(self) -> u8 {
        self.element.id() + if self.array { ARRAY_OFFSET } else { 0 }
    }

    /// The INT that stands for the type in a script. A decimal has its scale in the upper half,
    /// under the sign bit.
    pub fn code(self) -> i64 {
        let scale = if self.element.is_decimal() {
            i32::MIN | i32::from(self.element.scale()) << 16
        } else {
            0
        };
        i64::from(scale | i32::from(self.id()))
    }

    pub fn from_code(code: i64) -> Result<ColumnType> {
        let id = code & 0xffff;
        let array = id >= i64::from(ARRAY_OFFSET);
        let element_id = if array { id - i64::from(ARRAY_OFFSET) } else { id };
        match TYPES.iter().find(|entry| i64::from(entry.2) == element_id) {
            Some(entry) if code == id || entry.0.is_decimal() => {
                ColumnType { element: entry.0.with_scale(code >> 16 & 0x7fff)?, array }.checked()
            }
            _ => bail!("{code} is not a data type that a vector can have"),
        }
    }

    /// Reads `int`, `DOUBLE[]` or `DECIMAL32(2)`, in any case.
    pub fn from_name(text: &str) -> Result<ColumnType> {
        let (name, array) =
            text.trim().strip_suffix("[]").map_or((text.trim(), false), |name| (name, true));
        let (name, scale) = match name.strip_suffix(')').and_then(|name| name.split_once('(')) {
            Some((name, scale)) => (name, scale.trim().parse().ok()),
            None => (name, Some(0)),
        };
        match (TYPES.iter().find(|entry| entry.1.eq_ignore_ascii_case(name)), scale) {
            (Some(entry), Some(scale)) => {
                ColumnType { element: entry.0.with_scale(scale)?, array }.checked()
            }
            _ => bail!("'{text}' is not the name of a data type"),
        }
    }

    fn checked(self) -> Result<ColumnType> {
        if self.array && (self.element.is_text() || matches!(self.element, Type::Any | Type::Void))
        {
            bail!("an array vector cannot hold {}", self.element);
        }
        Ok(self)
    }
}

impl From<Type> for ColumnType {
    fn from(element: Type) -> ColumnType {
        ColumnType { element, array: false }
    }
}

impl From<ColumnType> for i64 {
    fn from(ty: ColumnType) -> i64 {
        ty.code()
    }
}

impl TryFrom<i64> for ColumnType {
    type Error = Error;

    fn try_from(code: i64) -> Result<ColumnType> {
        ColumnType::from_code(code)
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.element, if self.array { "[]" } else { "" })
    }
}
