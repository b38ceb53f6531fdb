//! Reading the cells of one column.

use serde::{Deserialize, Serialize};

use super::records::Records;
use super::spelling::{Spelling, bare_number, split_offset};
use super::{Pattern, infer, plain};
use crate::column::calendar::{convert, converts};
use crate::column::{
    Column, ColumnType, NULL_F64, NULL_I64, Scalar, Texts, Type, decimal, parse, symbols,
};
use crate::error::Result;

/// An empty cell, or one of the usual words for a missing number.
pub fn is_gap(text: &str) -> bool {
    ["", "-", "NA", "N/A", "#N/A", "NULL", "NaN", "None", "\\N"]
        .iter()
        .any(|gap| gap.eq_ignore_ascii_case(text))
}

/// A double would change the last digits of a long integer, such as an order id.
#[inline]
pub fn is_long_integer(text: &str) -> bool {
    let digits = text.strip_prefix('-').unwrap_or(text);
    digits.len() > 18 && digits.bytes().all(|byte| byte.is_ascii_digit())
}

/// How the text of a column's cells becomes values.
#[derive(Clone, Serialize, Deserialize)]
pub struct Reading {
    pub ty: ColumnType,
    pub spelling: Spelling,
    /// A guessed type must hold each value exactly. A declared one converts as a cast does.
    pub is_guessed: bool,
    pub pattern: Option<Pattern>,
}

enum Values {
    /// With the greatest value of the type.
    Integers(Vec<i64>, i64),
    Times(Vec<i64>, plain::Times),
    Doubles(Vec<f64>),
    Symbols(Vec<u32>, symbols::Recent),
    Texts(Texts),
    Other(Column),
}

/// A column being built from the text of its cells.
pub struct CellReader<'a> {
    reading: &'a Reading,
    array_delimiter: &'a str,
    /// Whether a cell that is plainly written means what it seems to, and whether one such as `007`
    /// does.
    reads_plain: bool,
    reads_padded: bool,
    values: Values,
}

impl<'a> CellReader<'a> {
    pub fn new(reading: &'a Reading, array_delimiter: &'a str, rows: usize) -> CellReader<'a> {
        let Reading { ty, spelling, .. } = *reading;
        let values = match ty.element {
            _ if ty.array => Values::Other(Column::empty(ty)),
            Type::Symbol => Values::Symbols(Vec::with_capacity(rows), symbols::Recent::default()),
            Type::String | Type::Blob => Values::Texts(Texts::default()),
            Type::Double => Values::Doubles(Vec::with_capacity(rows)),
            Type::Short => Values::Integers(Vec::with_capacity(rows), i16::MAX.into()),
            Type::Int => Values::Integers(Vec::with_capacity(rows), i32::MAX.into()),
            Type::Long => Values::Integers(Vec::with_capacity(rows), i64::MAX),
            element if element.is_temporal() => {
                Values::Times(Vec::with_capacity(rows), plain::Times::new(element))
            }
            _ => Values::Other(Column::empty(ty)),
        };
        let reads_plain = match values {
            Values::Integers(..) => spelling.currency.is_none(),
            Values::Doubles(_) => spelling.is_plain(),
            _ => reading.pattern.is_none(),
        };
        CellReader { reading, array_delimiter, reads_plain, reads_padded: spelling.pads, values }
    }

    /// Adds the next field and steps over it, or gives `false` and does neither if it is not
    /// plainly written.
    #[inline(always)]
    pub fn push_plain(&mut self, records: &mut Records, is_last: bool) -> bool {
        let Some(rest) = records.plain_rest().filter(|_| self.reads_plain) else { return false };
        match &mut self.values {
            Values::Integers(..) | Values::Doubles(_)
                if plain::is_padded(rest) && !self.reads_padded =>
            {
                None
            }
            Values::Integers(values, greatest) => plain::integer(rest)
                .filter(|&(value, len)| {
                    value.abs() <= *greatest && records.pass_plain(len, is_last)
                })
                .map(|(value, _)| values.push(value)),
            Values::Times(values, times) => (times.read(rest, || records.plain_len()))
                .filter(|&(_, len)| records.pass_plain(len, is_last))
                .map(|(value, _)| values.push(value)),
            Values::Doubles(values) => plain::double(rest)
                .filter(|&(_, len)| records.pass_plain(len, is_last))
                .map(|(value, _)| values.push(value)),
            Values::Symbols(codes, recent) => {
                let len = records.plain_len();
                // A text that the dictionary refuses is left to the general reader, which reports
                // that.
                let code = recent.intern_start(rest, len).ok();
                code.filter(|_| records.pass_plain(len, is_last)).map(|code| codes.push(code))
            }
            Values::Texts(_) | Values::Other(_) => None,
        }
        .is_some()
    }

    /// Adds a cell, or gives `false` if it is not of the column's type.
    pub fn push(&mut self, cell: &str) -> Result<bool> {
        let (reading, ty) = (self.reading, self.reading.ty);
        match &mut self.values {
            Values::Symbols(codes, recent) => {
                codes.push(recent.intern_start(cell.as_bytes(), cell.len())?)
            }
            Values::Texts(texts) => texts.push(cell)?,
            Values::Doubles(values) => match reading.double(cell.trim_ascii()) {
                Some(value) => values.push(value),
                None => return Ok(false),
            },
            Values::Integers(values, _) | Values::Times(values, _) => {
                match reading.whole(cell.trim_ascii()) {
                    Some(value) => values.push(value),
                    None => return Ok(false),
                }
            }
            Values::Other(column) => {
                let parts = cell
                    .trim_matches(['[', ']'])
                    .splitn(if ty.array { usize::MAX } else { 1 }, self.array_delimiter);
                let Some(scalars) =
                    parts.map(|part| reading.scalar(part.trim_ascii())).collect::<Option<Vec<_>>>()
                else {
                    return Ok(false);
                };
                match column.arrays_mut() {
                    Some(arrays) => arrays.push(&Column::from_scalars(ty.element, scalars)?)?,
                    None => column.push(&scalars[0])?,
                }
            }
        }
        Ok(true)
    }

    pub fn finish(self) -> Column {
        match self.values {
            Values::Integers(values, _) | Values::Times(values, _) => {
                Column::from_i64s(self.reading.ty.element, values)
            }
            Values::Doubles(values) => values.into(),
            Values::Symbols(codes, _) => Column::from_codes(codes),
            Values::Texts(texts) => Column::from_texts(self.reading.ty.element, texts),
            Values::Other(column) => column,
        }
    }
}

impl Reading {
    /// Under a declared type, any text without a digit is a missing value too.
    fn is_missing(&self, text: &str) -> bool {
        is_gap(text) || !self.is_guessed && !text.bytes().any(|byte| byte.is_ascii_digit())
    }

    /// Reads a number. Under a declared type it may have a unit or the like around it.
    #[inline]
    fn number<T>(&self, text: &str, read: impl Fn(&str) -> Option<T>) -> Option<T> {
        read(text).or_else(|| if self.is_guessed { None } else { read(bare_number(text)?) })
    }

    #[inline]
    fn double(&self, text: &str) -> Option<f64> {
        self.number(text, |text| self.spelling.float(text))
            .filter(|_| !self.is_guessed || !is_long_integer(text))
            .or_else(|| self.is_missing(text).then_some(NULL_F64))
    }

    /// An integer or a time.
    #[inline]
    fn whole(&self, text: &str) -> Option<i64> {
        let ty = self.ty.element;
        let truncated = |text: &str| {
            self.spelling
                .float(text)
                .filter(|value| !self.is_guessed && value.abs() < 9e18)
                .map(|value| value as i64)
        };
        let value = match &self.pattern {
            Some(pattern) => pattern.parse(text),
            None if ty.is_temporal() => self.time(text),
            None => {
                self.number(text, |text| self.spelling.integer(text).or_else(|| truncated(text)))
            }
        };
        let fits = |value: &i64| Scalar::wrapping(ty, *value).as_i64() == Some(*value);
        value.filter(fits).or_else(|| self.is_missing(text).then_some(NULL_I64))
    }

    fn time(&self, text: &str) -> Option<i64> {
        let (ty, (found, value)) = (self.ty.element, self.spelling.temporal(text)?);
        match found {
            _ if found == ty => Some(value),
            _ if self.is_guessed && infer::wider(ty, found) != ty => None,
            // The local day or time of day may be meant, or that in UTC.
            _ if !(ty.has_date() && ty.has_time()) && split_offset(text).is_some() => None,
            _ => converts(found, ty)
                .then(|| convert(found, ty, value))
                .filter(|&value| value != NULL_I64),
        }
    }

    fn scalar(&self, text: &str) -> Option<Scalar> {
        let ty = self.ty.element;
        match ty {
            Type::Char if text.len() == 1 && !text.starts_with(|c: char| c.is_ascii_digit()) => {
                parse::scalar(ty, text).ok()
            }
            _ if is_gap(text) => Some(Scalar::null(ty)),
            Type::Bool
                if self.is_guessed && text.starts_with(|c: char| !c.is_ascii_alphabetic()) =>
            {
                None
            }
            Type::Float | Type::Double => Scalar::from(self.double(text)?).cast(ty).ok(),
            _ if ty.is_decimal() => {
                let digits = self.number(text, |text| {
                    decimal::parse(&self.spelling.plain_number(text)?, ty.scale())
                });
                decimal::scalar(ty, digits?).ok()
            }
            _ if ty.is_temporal() || ty.is_integral() => Some(Scalar::Int(ty, self.whole(text)?)),
            _ => parse::scalar(ty, text).ok().filter(|value| ty != Type::Bool || !value.is_null()),
        }
    }
}
