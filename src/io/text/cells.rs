//! Reading the cells of one column.

use std::borrow::Cow;

use super::plain;
use super::records::Records;
use crate::column::{Column, ColumnType, Fallible, NULL_F64, NULL_I64, Scalar, Texts, Type, decimal, parse, symbols};

/// How a column writes values that have more than one spelling.
#[derive(Debug, Clone, Default)]
pub enum Spelling {
    #[default]
    Usual,
    DecimalComma,
    /// `31/12/2024`.
    DayFirst,
    /// `12/31/2024`.
    MonthFirst,
}

/// An empty cell, or one of the usual words for a missing number.
pub fn is_gap(text: &str) -> bool {
    ["", "-", "NA", "N/A", "#N/A", "NULL", "NaN", "None", "\\N"].iter().any(|gap| gap.eq_ignore_ascii_case(text))
}

/// `1,234` or `-12,345,678.9` without its commas.
pub fn ungrouped(text: &str) -> Option<String> {
    let whole = text.split('.').next()?.trim_start_matches(['-', '+']);
    let (first, rest) = whole.split_once(',')?;
    let is_grouped =
        (1..=3).contains(&first.len()) && !first.starts_with('0') && rest.split(',').all(|group| group.len() == 3);
    is_grouped.then(|| text.replacen(',', "", whole.matches(',').count()))
}

/// A number's text as Rust reads it.
fn plain_number<'a>(text: &'a str, spelling: &Spelling) -> Cow<'a, str> {
    let text = text.strip_prefix(['$', '¥', '￥', '€', '£']).unwrap_or(text);
    match spelling {
        Spelling::DecimalComma if text.contains(',') => text.replace('.', "").replace(',', ".").into(),
        _ => ungrouped(text).map_or(text.into(), Cow::Owned),
    }
}

#[inline]
pub fn integer(text: &str) -> Option<i64> {
    text.parse().ok().or_else(|| plain_number(text, &Spelling::Usual).parse().ok())
}

#[inline]
pub fn float(text: &str, spelling: &Spelling) -> Option<f64> {
    let value = text.parse().ok().or_else(|| plain_number(text, spelling).parse().ok());
    value.filter(|value: &f64| !value.is_nan())
}

/// A date that is not year first, as its first two numbers and the text that starts with its year.
pub fn year_last(text: &str) -> Option<(u32, u32, &str)> {
    let mut parts = text.splitn(3, ['/', '.', '-']);
    let (a, b, rest) = (parts.next()?, parts.next()?, parts.next()?);
    let year = rest.split([' ', 'T']).next()?;
    (a.len() <= 2 && b.len() <= 2 && year.len() == 4 && year.parse::<u32>().is_ok()).then_some((
        a.parse().ok()?,
        b.parse().ok()?,
        rest,
    ))
}

/// A date or time in any spelling that needs no pattern, with the type that it has.
#[inline]
pub fn temporal(text: &str, spelling: &Spelling) -> Option<(Type, i64)> {
    parse::temporal(text.as_bytes()).or_else(|| {
        let respelled = match (year_last(text), spelling, text.as_bytes()) {
            (Some((day, month, rest)), Spelling::DayFirst, _) | (Some((month, day, rest)), Spelling::MonthFirst, _) => {
                format!("{}.{month}.{day}{}", &rest[..4], &rest[4..])
            }
            (None, _, [b'1' | b'2', ..])
                if text.len() == 8 && (19_000_000..21_010_000).contains(&text.parse::<u32>().unwrap_or(0)) =>
            {
                format!("{}.{}.{}", &text[..4], &text[4..6], &text[6..])
            }
            (None, _, [tens, _, b'.' | b'-', _, _, b'.' | b'-', _, _]) => {
                format!("{}{text}", if *tens < b'7' { 20 } else { 19 })
            }
            _ => return None,
        };
        parse::temporal(respelled.as_bytes())
    })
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

pub struct CellReader<'a> {
    ty: ColumnType,
    spelling: &'a Spelling,
    /// A guessed type must hold each value exactly. A declared one converts as a cast does.
    guessed: bool,
    array_delimiter: &'a str,
    values: Values,
}

impl<'a> CellReader<'a> {
    pub fn new(
        ty: ColumnType,
        spelling: &'a Spelling,
        guessed: bool,
        array_delimiter: &'a str,
        rows: usize,
    ) -> CellReader<'a> {
        let values = match ty.element {
            _ if ty.array => Values::Other(Column::empty(ty)),
            Type::Symbol => Values::Symbols(Vec::with_capacity(rows), symbols::Recent::default()),
            Type::String | Type::Blob => Values::Texts(Texts::default()),
            Type::Double => Values::Doubles(Vec::with_capacity(rows)),
            Type::Short => Values::Integers(Vec::with_capacity(rows), i16::MAX.into()),
            Type::Int => Values::Integers(Vec::with_capacity(rows), i32::MAX.into()),
            Type::Long => Values::Integers(Vec::with_capacity(rows), i64::MAX),
            element if element.is_temporal() => Values::Times(Vec::with_capacity(rows), plain::Times::new(element)),
            _ => Values::Other(Column::empty(ty)),
        };
        CellReader { ty, spelling, guessed, array_delimiter, values }
    }

    /// Adds the next field and steps over it, or gives `false` and does neither if it is not plainly written.
    #[inline(always)]
    pub fn push_plain(&mut self, records: &mut Records, is_last: bool) -> bool {
        let Some(rest) = records.plain_rest() else { return false };
        match &mut self.values {
            Values::Integers(values, greatest) => plain::integer(rest)
                .filter(|&(value, len)| value.abs() <= *greatest && records.pass_plain(len, is_last))
                .map(|(value, _)| values.push(value)),
            Values::Times(values, times) => (times.read(rest, || records.plain_len()))
                .filter(|&(_, len)| records.pass_plain(len, is_last))
                .map(|(value, _)| values.push(value)),
            Values::Doubles(values) => plain::double(rest)
                .filter(|&(_, len)| records.pass_plain(len, is_last))
                .map(|(value, _)| values.push(value)),
            Values::Symbols(codes, recent) => {
                let len = records.plain_len();
                // A text that the dictionary refuses is left to the general reader, which reports that.
                let code = recent.intern_start(rest, len).ok();
                code.filter(|_| records.pass_plain(len, is_last)).map(|code| codes.push(code))
            }
            Values::Texts(_) | Values::Other(_) => None,
        }
        .is_some()
    }

    /// Adds a cell, or gives `false` if it is not of the column's type.
    pub fn push(&mut self, cell: &str) -> Fallible<bool> {
        let (ty, spelling, guessed) = (self.ty.element, self.spelling, self.guessed);
        match &mut self.values {
            Values::Symbols(codes, recent) => codes.push(recent.intern_start(cell.as_bytes(), cell.len())?),
            Values::Texts(texts) => texts.push(cell)?,
            Values::Doubles(values) => match double(cell.trim_ascii(), spelling, guessed) {
                Some(value) => values.push(value),
                None => return Ok(false),
            },
            Values::Integers(values, _) | Values::Times(values, _) => {
                match whole(cell.trim_ascii(), ty, spelling, guessed) {
                    Some(value) => values.push(value),
                    None => return Ok(false),
                }
            }
            Values::Other(column) => {
                let parts = cell
                    .trim_matches(['[', ']'])
                    .splitn(if self.ty.array { usize::MAX } else { 1 }, self.array_delimiter);
                let Some(scalars) =
                    parts.map(|part| scalar(part.trim_ascii(), ty, spelling, guessed)).collect::<Option<Vec<_>>>()
                else {
                    return Ok(false);
                };
                match column.arrays_mut() {
                    Some(arrays) => arrays.push(&Column::from_scalars(ty, scalars)?)?,
                    None => column.push(&scalars[0])?,
                }
            }
        }
        Ok(true)
    }

    pub fn finish(self) -> Column {
        match self.values {
            Values::Integers(values, _) | Values::Times(values, _) => Column::from_i64s(self.ty.element, values),
            Values::Doubles(values) => values.into(),
            Values::Symbols(codes, _) => Column::from_codes(codes),
            Values::Texts(texts) => Column::from_texts(self.ty.element, texts),
            Values::Other(column) => column,
        }
    }
}

/// Under a declared type, any text without a digit is a missing value too.
fn is_missing(text: &str, guessed: bool) -> bool {
    is_gap(text) || !guessed && !text.bytes().any(|byte| byte.is_ascii_digit())
}

#[inline]
fn double(text: &str, spelling: &Spelling, guessed: bool) -> Option<f64> {
    // A double would change the last digits of a long integer, such as an order id.
    let is_long_integer = || text.len() > 18 && text.bytes().all(|byte| byte.is_ascii_digit());
    float(text, spelling)
        .filter(|_| !guessed || !is_long_integer())
        .or_else(|| is_missing(text, guessed).then_some(NULL_F64))
}

#[inline]
fn whole(text: &str, ty: Type, spelling: &Spelling, guessed: bool) -> Option<i64> {
    use crate::column::calendar::{convert, converts};
    let fits = |value: &i64| Scalar::wrapping(ty, *value).as_i64() == Some(*value);
    let value = match ty.is_temporal() {
        true => temporal(text, spelling).and_then(|(found, value)| match found {
            _ if found == ty => Some(value),
            _ if guessed && super::infer::wider(ty, found) != ty => None,
            _ => converts(found, ty).then(|| convert(found, ty, value)),
        }),
        false => integer(text)
            .or_else(|| float(text, spelling).filter(|value| !guessed && value.abs() < 9e18).map(|value| value as i64)),
    };
    value.filter(fits).or_else(|| is_missing(text, guessed).then_some(NULL_I64))
}

fn scalar(text: &str, ty: Type, spelling: &Spelling, guessed: bool) -> Option<Scalar> {
    match ty {
        Type::Char if text.len() == 1 && !text.starts_with(|c: char| c.is_ascii_digit()) => {
            parse::scalar(ty, text).ok()
        }
        _ if is_gap(text) => Some(Scalar::null(ty)),
        Type::Bool if guessed && text.starts_with(|c: char| !c.is_ascii_alphabetic()) => None,
        Type::Float | Type::Double => Scalar::from(double(text, spelling, guessed)?).cast(ty).ok(),
        _ if ty.is_decimal() => decimal::scalar(ty, decimal::parse(&plain_number(text, spelling), ty.scale())?).ok(),
        _ if ty.is_temporal() || ty.is_integral() => Some(Scalar::Int(ty, whole(text, ty, spelling, guessed)?)),
        _ => parse::scalar(ty, text).ok().filter(|value| ty != Type::Bool || !value.is_null()),
    }
}
