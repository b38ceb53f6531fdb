//! Comparison and logic. Null is the lowest value, and equals itself.

use std::borrow::Cow;
use std::sync::LazyLock;

use rayon::prelude::*;

use super::elementwise::{
    as_type, common_type, is_number, paired_len, paired_row, stored, zip, zip_valid,
};
use crate::column::{
    Column, Data, Native, PARALLEL_ROWS, Scalar, Type, symbols, vectorised, with_native,
};
use crate::error::{Result, bail};

/// A comparison operator.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Comparison {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

use Comparison::*;

/// The type in which values of two types are compared.
pub fn comparison_type(a: Type, b: Type) -> Result<Type> {
    Ok(match common_type(a, b) {
        Some(_)
            if a != b
                && a.is_temporal()
                && b.is_temporal()
                && (a == Type::Month || b == Type::Month) =>
        {
            bail!("cannot compare {a} with {b}; convert with month() first")
        }
        Some(ty) if ty.is_decimal() && a != b => Type::Decimal128(ty.scale()),
        Some(ty) if ty.is_temporal() && (a.is_integral() || b.is_integral()) => {
            if a.width().max(b.width()) == 8 { Type::Long } else { Type::Int }
        }
        Some(Type::Float) if a != b => Type::Double,
        Some(ty) if ty != Type::Any => ty,
        None if a.is_text() && b == Type::Char || a == Type::Char && b.is_text() => Type::String,
        _ => bail!("cannot compare {a} with {b}"),
    })
}

/// Two columns with the same storage, or both text.
pub fn comparable<'a>(a: &'a Column, b: &'a Column) -> Result<(Cow<'a, Column>, Cow<'a, Column>)> {
    if !a.is_flat() || !b.is_flat() {
        bail!("cannot compare {} with {}", a.column_type(), b.column_type());
    }
    let ty = comparison_type(a.ty(), b.ty())?;
    let converted =
        |column: &'a Column| as_type(column, if column.ty().is_text() { column.ty() } else { ty });
    Ok((converted(a)?, converted(b)?))
}

/// Text as symbol codes, where that is cheap. A text that is no symbol gets a code that matches
/// nothing.
fn codes(column: &Column) -> Option<Cow<'_, [u32]>> {
    match column.data() {
        Data::Symbol(codes) => Some(Cow::Borrowed(codes)),
        _ if column.len() == 1 && column.ty() == Type::String => {
            Some(vec![symbols::find(column.text(0)).unwrap_or(u32::MAX)].into())
        }
        _ => None,
    }
}

impl Comparison {
    #[inline]
    pub fn holds<T: PartialOrd + ?Sized>(self, a: &T, b: &T) -> bool {
        match self {
            Eq => a == b,
            Ne => a != b,
            Lt => a < b,
            Le => a <= b,
            Gt => a > b,
            Ge => a >= b,
        }
    }

    /// What [`columns`](Self::columns) gives for one row.
    #[inline(always)]
    pub fn holds_for(self, a: &Scalar, b: &Scalar) -> Result<bool> {
        use Scalar::{Float, Int, Symbol};
        Ok(match (a, b) {
            (Int(left, a), Int(right, b)) if left == right => self.holds(a, b),
            (Int(Type::Int | Type::Long, a), Int(Type::Int | Type::Long, b)) => self.holds(a, b),
            (Float(_, a), Float(_, b)) => self.holds(a, b),
            (Float(_, a), Int(Type::Int | Type::Long, b)) => self.holds(a, &b.to_f64()),
            (Int(Type::Int | Type::Long, a), Float(_, b)) => self.holds(&a.to_f64(), b),
            (Symbol(a), Symbol(b)) if matches!(self, Eq | Ne) => self.holds(a, b),
            _ if let (Some(a), Some(b)) = (a.as_bytes(), b.as_bytes()) => self.holds(a, b),
            _ => self.holds_converted(a, b)?,
        })
    }

    fn holds_converted(self, a: &Scalar, b: &Scalar) -> Result<bool> {
        let ty = comparison_type(a.ty(), b.ty())?;
        Ok(match (&a.cast(ty)?, &b.cast(ty)?) {
            (Scalar::Int(_, a), Scalar::Int(_, b)) => self.holds(a, b),
            (Scalar::Float(_, a), Scalar::Float(_, b)) => self.holds(a, b),
            (Scalar::Wide(_, a), Scalar::Wide(_, b)) => self.holds(&a.get(), &b.get()),
            (a, b) => self.holds(&a.as_bytes(), &b.as_bytes()),
        })
    }

    #[inline]
    pub fn scalars(self, a: &Scalar, b: &Scalar) -> Result<Scalar> {
        self.holds_for(a, b).map(Scalar::from)
    }

    pub fn columns(self, a: &Column, b: &Column) -> Result<Column> {
        let len = paired_len(&[a, b])?;
        let (a, b) = comparable(a, b)?;
        let truths = with_native!(a.data(),
            values => self.each(values, stored(&b)),
            _ => self.each_text(&a, &b, len),
        );
        Ok(Column::new(Type::Bool, truths))
    }

    fn each_text(self, a: &Column, b: &Column, len: usize) -> Vec<i8> {
        if matches!(self, Eq | Ne)
            && (a.ty() == Type::Symbol || b.ty() == Type::Symbol)
            && let (Some(a), Some(b)) = (codes(a), codes(b))
        {
            return self.each(&a, &b);
        }
        let holds = |row| self.holds(a.bytes(paired_row(a, row)), b.bytes(paired_row(b, row)));
        (0..len).map(|row| i8::from(holds(row))).collect()
    }

    fn each<T: PartialOrd + Copy>(self, a: &[T], b: &[T]) -> Vec<i8> {
        match self {
            Eq | Ne => zip(a, b, |a, b| i8::from((a == b) != (self == Ne))),
            Lt => zip(a, b, |a, b| i8::from(a < b)),
            Le => zip(a, b, |a, b| i8::from(a <= b)),
            Gt => Lt.each(b, a),
            Ge => Le.each(b, a),
        }
    }
}

/// A binary logical operator.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Logic {
    And,
    /// A null operand is passed over.
    Or,
    Xor,
}

/// A column as true, false and null.
pub fn truths(column: &Column) -> Result<Cow<'_, Column>> {
    if !column.is_flat() || !is_number(column.ty()) {
        bail!("expected logical values or numbers, not {}", column.column_type());
    }
    as_type(column, Type::Bool)
}

/// A scalar as [`truths`] stores it, if it can be one.
#[inline]
pub fn truth(value: &Scalar) -> Option<i8> {
    match value {
        Scalar::Int(Type::Bool, value) => Some(i8::from_i64(*value)),
        _ if let Some(number) = value.as_f64() => Some(i8::from(number != 0.0)),
        _ => is_number(value.ty()).then_some(i8::NULL),
    }
}

impl Logic {
    #[inline]
    pub fn on_truths(self, a: i8, b: i8) -> i8 {
        match self {
            Logic::And => a.min(b),
            Logic::Or => a.max(b),
            Logic::Xor if a.is_null() || b.is_null() => i8::NULL,
            Logic::Xor => a ^ b,
        }
    }

    pub fn columns(self, a: &Column, b: &Column) -> Result<Column> {
        paired_len(&[a, b])?;
        let (a, b) = (truths(a)?, truths(b)?);
        let (a, b) = (stored::<i8>(&a), stored::<i8>(&b));
        let values = match self {
            Logic::And => zip(a, b, i8::min),
            Logic::Or => zip(a, b, i8::max),
            Logic::Xor => zip_valid(a, b, |a, b| a ^ b),
        };
        Ok(Column::new(Type::Bool, values))
    }
}

pub fn not(column: &Column) -> Result<Column> {
    let flip = |&value: &i8| if value.is_null() { value } else { i8::from(value == 0) };
    Ok(Column::new(
        Type::Bool,
        stored::<i8>(&*truths(column)?).iter().map(flip).collect::<Vec<_>>(),
    ))
}

/// Whether each value lies in a closed range.
pub fn between(values: &Column, low: &Column, high: &Column) -> Result<Column> {
    Logic::And.columns(&Ge.columns(values, low)?, &Le.columns(values, high)?)
}

/// The rows where a BOOL column is true.
pub fn true_rows(condition: &Column) -> Vec<u32> {
    let mask: &[i8] = stored(condition);
    if mask.len() <= PARALLEL_ROWS {
        let mut rows = vec![0; count_true(mask)];
        list_true(mask, 0, &mut rows);
        return rows;
    }
    let counts: Vec<usize> = mask.par_chunks(PARALLEL_ROWS).map(count_true).collect();
    let mut rows = vec![0; counts.iter().sum()];
    let mut rest = &mut rows[..];
    let places: Vec<_> = counts.iter().filter_map(|&count| rest.split_off_mut(..count)).collect();
    (mask.par_chunks(PARALLEL_ROWS).zip(places).enumerate())
        .for_each(|(part, (mask, rows))| list_true(mask, (part * PARALLEL_ROWS) as u32, rows));
    rows
}

vectorised! {
    /// Leaves true in `mask` only where `also` is true.
    pub fn keep_both(mask: &mut [i8], also: &[i8]) {
        for (kept, &also) in mask.iter_mut().zip(also) {
            *kept = (*kept).min(also);
        }
    }
}

vectorised! {
    fn count_true(mask: &[i8]) -> usize {
        // Counting in bytes fills each register with four times as many rows.
        let mut count = 0;
        for mask in mask.chunks(128) {
            let mut part = 0_u8;
            for &value in mask {
                part += u8::from(value > 0);
            }
            count += usize::from(part);
        }
        count
    }
}

/// For each byte, the positions of its set bits.
static SET_BITS: LazyLock<[[u32; 8]; 256]> = LazyLock::new(|| {
    std::array::from_fn(|byte| {
        let mut set = (0..8).filter(|bit| byte >> bit & 1 == 1);
        std::array::from_fn(|_| set.next().unwrap_or(0))
    })
});

/// A bit for each of eight values that is true.
#[inline(always)]
fn true_bits(eight: [i8; 8]) -> u8 {
    const LOW_BITS: u64 = 0x7f7f_7f7f_7f7f_7f7f;
    let word = u64::from_le_bytes(bytemuck::cast(eight));
    // A byte is positive if it has some low bit and not the sign.
    let signs = ((word & LOW_BITS) + LOW_BITS) & !word & !LOW_BITS;
    (signs.wrapping_mul(0x0002_0408_1020_4081) >> 56) as u8
}

vectorised! {
    /// Eight rows at a time through a table, which leaves no branch to mispredict.
    fn list_true(mask: &[i8], first: u32, rows: &mut [u32]) {
        let (table, mut kept, mut row) = (&*SET_BITS, 0, 0);
        for &eight in mask.as_chunks::<8>().0 {
            let Some(places) = rows.get_mut(kept..kept + 8) else { break };
            let bits = true_bits(eight);
            places.copy_from_slice(&table[usize::from(bits)].map(|bit| first + row as u32 + bit));
            (kept, row) = (kept + bits.count_ones() as usize, row + 8);
        }
        let rest = (first + row as u32..).zip(&mask[row..]).filter(|(_, value)| **value > 0);
        for (place, (row, _)) in rows[kept..].iter_mut().zip(rest) {
            *place = row;
        }
    }
}
