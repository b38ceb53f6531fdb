//! The placeholders of `stringFormat`.

use crate::column::Type;
use crate::error::{Result, bail, error};
use crate::function::Call;
use crate::value::{Fit, Value};

/// The widest field.
const WIDEST: usize = u16::MAX as usize;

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
        let mut key = None;
        if let Some((name, rest)) = text.strip_prefix('(').and_then(|rest| rest.split_once(')')) {
            (key, *text) = (Some(name), rest);
        }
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
        let ty = match value {
            Value::Scalar(scalar) => Some(scalar.ty()),
            Value::Vector(column) | Value::Pair(column) => Some(column.ty()),
            _ => None,
        };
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

pub fn string_format(call: &mut Call) -> Result<Value> {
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
        let value = match placeholder.key {
            Some(key) => argument.member(key)?,
            None => argument.clone(),
        };
        text.push_str(&placeholder.fill(&value)?);
    }
    if used + 1 < call.args.len() {
        bail!("format has {used} placeholders, but there are {} arguments", call.args.len() - 1);
    }
    Ok((text + rest).into())
}
