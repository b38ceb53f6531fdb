//! Numbers to text and back.

use crate::builtins::shared::each_text;
use crate::kernels::number_pattern::NumberPattern;
use crate::builtins::temporal::format_times;
use crate::column::{Column, Scalar, Type};
use crate::error::{Result, bail, error};
use crate::function::{Call, builtins, lift};
use crate::value::{Fit, Value};

/// The widest field of `stringFormat`.
const WIDEST: usize = u16::MAX as usize;

builtins! {
    /// `decimalFormat` for numbers, and `temporalFormat` for times.
    "format(X, format)", Elementwise, |call| match call.column(0) {
        Ok(column) if column.ty().is_temporal() => format_times(call),
        _ => format_numbers(call),
    };
    /// Numbers as text by a pattern such as `#,##0.00`, `0.0%` or `0.00E00`. After `;` comes the pattern for negatives.
    "decimalFormat(X, format)", Elementwise, format_numbers;
    /// Fills placeholders such as `%i`, `%10.3F`, `%W` and `%(name)d`. The letters are those of the types' literals.
    "stringFormat(format, [args...])", General, string_format;
    /// The integer at the start of each string, in a base from 2 to 16.
    "parseInteger(X, type, [radix=10])", Elementwise, parse_integer, aliases = "parseInt";
}

fn format_numbers(call: &mut Call) -> Result<Value> {
    let pattern = NumberPattern::new(&call.string(1)?).map_err(crate::error::Error::new)?;
    lift::map(call.arg(0), |column| {
        if !column.ty().is_numeric() && column.ty() != Type::Void || !column.is_flat() {
            bail!("X must be numbers, not {}", column.column_type());
        }
        Column::from_strings(column.scalars().map(|number| match number {
            _ if number.is_null() => String::new(),
            Scalar::Float(_, value) if !value.is_finite() => value.to_string(),
            Scalar::Float(Type::Float, value) => pattern.format(&(value as f32).to_string()),
            Scalar::Float(_, value) => pattern.format(&value.to_string()),
            _ => pattern.format(
                &number.as_i64().map_or_else(|| number.to_string(), |whole| whole.to_string()),
            ),
        }))
    })
}

fn parse_integer(call: &mut Call) -> Result<Value> {
    let ty = Some(call.data_type(1)?).filter(|ty| ty.element.is_integral() && !ty.array);
    let ty = ty.ok_or_else(|| call.wrong(1, "CHAR, SHORT, INT or LONG"))?.element;
    let radix =
        Some(call.optional(2, Call::int)?.unwrap_or(10)).filter(|radix| (2..=16).contains(radix));
    let radix = radix.ok_or_else(|| call.wrong(2, "from 2 to 16"))? as u32;
    each_text(call, ty, |text| {
        let signed = text.trim_start();
        let unsigned = signed.strip_prefix(['+', '-']).unwrap_or(signed);
        let digits = unsigned
            .get(2..)
            .filter(|_| radix == 16 && unsigned.to_lowercase().starts_with("0x"))
            .unwrap_or(unsigned);
        let digits = &digits[..digits.find(|c: char| !c.is_digit(radix)).unwrap_or(digits.len())];
        let value = match i64::from_str_radix(digits, radix) {
            _ if signed.is_empty() => return Ok(Scalar::Void),
            Ok(value) => {
                if signed.starts_with('-') {
                    -value
                } else {
                    value
                }
            }
            Err(_) => bail!(
                "\"{text}\" does not start with an integer in base {radix} that {ty} can hold"
            ),
        };
        Some(Scalar::wrapping(ty, value))
            .filter(|stored| stored.as_i64() == Some(value))
            .ok_or_else(|| error!("{value} is too large for {ty}"))
    })
}

/// `%[(key)][flags][width][.precision]letter`
struct Placeholder<'a> {
    key: Option<&'a str>,
    flags: &'a str,
    width: &'a str,
    precision: Option<&'a str>,
    letter: char,
}

impl<'a> Placeholder<'a> {
    /// Reads one from the text after its `%`.
    fn take(text: &mut &'a str) -> Option<Placeholder<'a>> {
        let key =
            text.strip_prefix('(').and_then(|rest| rest.split_once(')')).map(|(key, rest)| {
                *text = rest;
                key
            });
        let (options, rest) = text.split_at(text.find(|c: char| !"#+-.*0123456789".contains(c))?);
        let sizes = options.trim_start_matches(['#', '+', '-', '0']);
        let (width, precision) = sizes
            .split_once('.')
            .map_or((sizes, None), |(width, precision)| (width, Some(precision)));
        let letter = rest.chars().next()?;
        *text = &rest[letter.len_utf8()..];
        Some(Placeholder {
            key,
            flags: &options[..options.len() - sizes.len()],
            width,
            precision,
            letter,
        })
    }

    fn fill(&self, argument: &Value) -> Result<String> {
        let has_stars = self.width == "*" || self.precision == Some("*");
        let mut parts =
            if has_stars { argument.items() } else { vec![argument.clone()] }.into_iter();
        let mut size = |written: &str| {
            let size = match written {
                "" => Some(0),
                "*" => {
                    parts.next().and_then(|size| usize::try_from(size.as_scalar()?.as_i64()?).ok())
                }
                _ => written.parse().ok(),
            };
            size.filter(|&size| size <= WIDEST)
                .ok_or_else(|| error!("a width or precision must be from 0 to {WIDEST}"))
        };
        let (width, precision) = (size(self.width)?, self.precision.map(&mut size).transpose()?);
        let mut text = self.text(&parts.next().unwrap_or_default(), precision)?;
        if self.flags.contains('+') && text.starts_with(|c: char| c.is_ascii_digit()) {
            text.insert(0, '+');
        }
        let padding = if self.flags.contains('0') { "0" } else { " " }
            .repeat(width.saturating_sub(text.chars().count()));
        let sign = usize::from(self.flags.contains('0') && text.starts_with(['+', '-']));
        text.insert_str(if self.flags.contains('-') { text.len() } else { sign }, &padding);
        Ok(text)
    }

    fn text(&self, value: &Value, precision: Option<usize>) -> Result<String> {
        let ty = value.as_scalar().map(Scalar::ty).or(value.as_vector().map(Column::ty));
        let wanted = crate::value::TYPE_SUFFIXES
            .iter()
            .find(|(suffix, _)| suffix.starts_with(self.letter))
            .map(|(_, ty)| *ty);
        let fits = match (self.letter, ty, wanted) {
            ('A', ..) | (_, Some(Type::Void), _) => true,
            ('S' | 'W', Some(ty), _) => ty.is_text(),
            ('o' | 'x' | 'X' | 'h' | 'i' | 'l', Some(ty), _) => ty.is_integral(),
            ('f' | 'F', Some(ty), _) => ty.is_numeric(),
            ('o' | 'x' | 'X' | 'S' | 'W', ..) => false,
            (_, _, None) => bail!("%{} is not a placeholder", self.letter),
            (_, ty, wanted) => ty == wanted,
        };
        if !fits {
            bail!("the placeholder %{} cannot take {}", self.letter, value.describe());
        }
        let prefix =
            if self.flags.contains('#') { format!("0{}", self.letter) } else { String::new() };
        let Some(scalar) = value.as_scalar() else { return value.show(Fit::ALL) };
        let sign = if scalar.as_i64().is_some_and(i64::is_negative) { "-" } else { "" };
        Ok(match (self.letter, scalar.as_i64().map(i64::unsigned_abs), scalar.as_f64()) {
            ('o', Some(whole), _) => format!("{sign}{prefix}{whole:o}"),
            ('x', Some(whole), _) => format!("{sign}{prefix}{whole:x}"),
            ('X', Some(whole), _) => format!("{sign}{prefix}{whole:X}"),
            ('f' | 'F', _, Some(real)) => format!("{real:.*}", precision.unwrap_or(6)),
            ('W', ..) => scalar.to_string().chars().take(precision.unwrap_or(usize::MAX)).collect(),
            _ => scalar.to_string(),
        })
    }
}

fn string_format(call: &mut Call) -> Result<Value> {
    let format = call.string(0)?;
    if call.args.len() == 1 {
        return Ok(format.into());
    }
    let (mut text, mut rest, mut used) = (String::new(), &*format, 0);
    while let Some((before, after)) = rest.split_once('%') {
        text.push_str(before);
        rest = after;
        let Some(placeholder) = Placeholder::take(&mut rest) else {
            bail!("format ends in the middle of a placeholder")
        };
        if placeholder.letter == '%' {
            text.push('%');
            continue;
        }
        used = if placeholder.key.is_some() { 1 } else { used + 1 };
        let Some(argument) = call.args.get(used) else {
            bail!("format has more placeholders than there are arguments")
        };
        text.push_str(&placeholder.fill(
            &placeholder.key.map_or_else(|| Ok(argument.clone()), |key| argument.member(key))?,
        )?);
    }
    if used + 1 < call.args.len() {
        bail!("format has {used} placeholders, but there are {} arguments", call.args.len() - 1);
    }
    Ok((text + rest).into())
}
