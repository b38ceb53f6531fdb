//! The ways in which people write numbers and dates, and which of them a column uses.

use std::borrow::Cow;

use chrono::{Datelike, NaiveDate};
use serde::{Deserialize, Serialize};

use crate::column::calendar::{self, NANOS_PER_SECOND};
use crate::column::{NULL_I64, Type, parse};
use crate::error::{Result, bail};

const CURRENCIES: [char; 5] = ['$', '¥', '￥', '€', '£'];
const NO_BREAK_SPACES: [char; 2] = ['\u{a0}', '\u{202f}'];

/// The decimal mark, which also decides what may stand between thousands.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Mark {
    /// No number has shown one. A point is taken for it, and `1,234` is not read at all.
    #[default]
    Unseen,
    Point,
    Comma,
}

/// The order of day and month in a date whose year comes last.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Order {
    #[default]
    Unseen,
    /// `31/12/2024`.
    DayFirst,
    /// `12/31/2024`.
    MonthFirst,
}

/// The conventions in which one column's numbers or dates are written.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Spelling {
    pub mark: Mark,
    pub order: Order,
    /// The sign before every number.
    pub currency: Option<char>,
    /// Whether `007` is a number, and not a code.
    pub pads: bool,
}

/// Digits with a zero in front, which a number would lose.
#[inline]
pub fn is_code(text: &str) -> bool {
    text.len() > 1 && text.starts_with('0') && text.bytes().all(|byte| byte.is_ascii_digit())
}

impl Spelling {
    pub fn with_mark(mark: Mark) -> Spelling {
        Spelling { mark, ..Spelling::default() }
    }

    /// Whether a number that Rust can read means what Rust takes it for.
    #[inline]
    pub fn is_plain(&self) -> bool {
        self.mark != Mark::Comma && self.currency.is_none()
    }

    /// A number's text as Rust reads it.
    pub fn plain_number<'a>(&self, text: &'a str) -> Option<Cow<'a, str>> {
        if !self.pads && is_code(text) {
            return None;
        }
        if let Some(size) = text.strip_prefix('−').filter(|size| !size.starts_with('−')) {
            return Some(format!("-{}", self.plain_number(size)?).into());
        }
        let text = self.currency.map_or(Some(text), |sign| text.strip_prefix(sign))?;
        match self.mark {
            Mark::Unseen => Some(text.into()),
            Mark::Point => ungrouped(text, &[','], '.'),
            Mark::Comma => ungrouped(text, &['.', NO_BREAK_SPACES[0], NO_BREAK_SPACES[1]], ','),
        }
    }

    #[inline]
    fn number<T: std::str::FromStr>(&self, text: &str) -> Option<T> {
        if self.is_plain()
            && !is_code(text)
            && let Ok(value) = text.parse()
        {
            return Some(value);
        }
        self.plain_number(text)?.parse().ok()
    }

    #[inline]
    pub fn integer(&self, text: &str) -> Option<i64> {
        self.number(text)
    }

    #[inline]
    pub fn float(&self, text: &str) -> Option<f64> {
        self.number(text).filter(|value: &f64| !value.is_nan())
    }

    /// A date or time in any spelling that needs no pattern, with the type that it has.
    #[inline]
    pub fn temporal(&self, text: &str) -> Option<(Type, i64)> {
        let local = |text: &str| {
            parse::temporal(text.as_bytes())
                .or_else(|| parse::temporal(self.year_first(text)?.as_bytes()))
        };
        let in_utc = || {
            let (text, minutes) = split_offset(text)?;
            let (ty, value) =
                local(text).filter(|&(ty, value)| ty.has_date() && value != NULL_I64)?;
            let (days, nanos) = calendar::split(ty, value)?;
            let nanos = nanos - minutes * 60 * NANOS_PER_SECOND;
            let day = calendar::NANOS_PER_DAY;
            Some((ty, calendar::compose(ty, days + nanos.div_euclid(day), nanos.rem_euclid(day))))
        };
        local(text).or_else(in_utc).filter(|&(_, value)| value != NULL_I64)
    }

    /// A date, and any time after it, in the order that a script writes them.
    fn year_first(&self, text: &str) -> Option<String> {
        Some(match (year_last(text), self.order, text.as_bytes()) {
            (Some((day, month, rest)), Order::DayFirst, _)
            | (Some((month, day, rest)), Order::MonthFirst, _) => {
                format!("{}.{month}.{day}{}", &rest[..4], &rest[4..])
            }
            (None, _, [b'1' | b'2', ..])
                if text.len() == 8
                    && (19_000_000..21_010_000).contains(&text.parse::<u32>().unwrap_or(0)) =>
            {
                format!("{}.{}.{}", &text[..4], &text[4..6], &text[6..])
            }
            (None, _, [tens, _, b'.' | b'-', _, _, b'.' | b'-', _, _]) => {
                format!("{}{text}", if *tens < b'7' { 20 } else { 19 })
            }
            _ => {
                let (date, rest) = with_month_name(text)?;
                format!("{}.{}.{}{rest}", date.year(), date.month(), date.day())
            }
        })
    }
}

/// `-12,345,678.9` without the marks between its thousands, if they are in their places, and with a
/// decimal point.
fn ungrouped<'a>(text: &'a str, groups: &[char], decimal: char) -> Option<Cow<'a, str>> {
    let (whole, fraction) = text.split_once(decimal).unwrap_or((text, ""));
    let is_grouped = |(first, rest): (&str, &str)| {
        (1..=3).contains(&first.len())
            && !first.starts_with('0')
            && rest.split(groups).all(|group| group.len() == 3)
    };
    match whole.trim_start_matches(['-', '+']).split_once(groups) {
        _ if fraction.contains(groups) => None,
        None if decimal == '.' => Some(text.into()),
        parts => parts
            .is_none_or(is_grouped)
            .then(|| text.replace(groups, "").replace(decimal, ".").into()),
    }
}

/// A number without the letters and symbols around it. They are not dropped if they may make it
/// negative.
pub fn bare_number(text: &str) -> Option<&str> {
    let is_digit = |c: char| c.is_ascii_digit();
    let (mut before, after) = (&text[..text.find(is_digit)?], &text[text.rfind(is_digit)? + 1..]);
    // The point of `Rs.5` ends a word.
    if let Some(rest) =
        before.strip_suffix(['.', ',']).filter(|rest| !rest.ends_with(char::is_alphabetic))
    {
        before = rest;
    }
    before = before.strip_suffix('-').unwrap_or(before);
    let may_negate = |part: &str| part.contains(['-', '−', '–', '－', '(', '（']);
    (!may_negate(before) && !may_negate(after))
        .then(|| &text[before.len()..text.len() - after.len()])
}

/// Text without what accountants write around a number, as in `($3)` and `3-`.
pub fn without_signs(text: &str) -> &str {
    text.trim_matches(|c| matches!(c, '(' | ')' | '-') || CURRENCIES.contains(&c))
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

/// A date whose month is in English, in full or in three letters, and the text after it.
fn with_month_name(text: &str) -> Option<(NaiveDate, &str)> {
    // A space matches no space too. The last is how Excel and Oracle write a date.
    const FORMATS: [&str; 8] = [
        "%d-%B-%Y",
        "%d %B %Y",
        "%d/%B/%Y",
        "%B %d, %Y",
        "%B %d %Y",
        "%B-%d-%Y",
        "%Y-%B-%d",
        "%d-%B-%y",
    ];
    if !text.ends_with(|c: char| c.is_ascii_digit() || c == 'Z') {
        return None;
    }
    let read = |format: &&str| NaiveDate::parse_and_remainder(text, format).ok();
    FORMATS
        .iter()
        .filter_map(read)
        .find(|(date, rest)| date.year() >= 1000 && !rest.starts_with(char::is_numeric))
}

/// A time without its final `+08:00`, `+0800` or `+08`, and the minutes by which that is ahead of
/// UTC.
pub fn split_offset(text: &str) -> Option<(&str, i64)> {
    let (time, offset) = text.split_at(text.rfind(['+', '-'])?);
    let (hours, minutes) = match offset.len() {
        3 => (offset.get(1..)?, "00"),
        5 => offset[1..].split_at_checked(2)?,
        6 => offset[1..].split_once(':').filter(|(hours, _)| hours.len() == 2)?,
        _ => return None,
    };
    let (hours, minutes) = (hours.parse::<u8>().ok()?, minutes.parse::<u8>().ok()?);
    let sign = if offset.starts_with('-') { -1 } else { 1 };
    (time.contains(':') && hours <= 14 && minutes < 60)
        .then(|| (time.trim_end(), sign * (i64::from(hours) * 60 + i64::from(minutes))))
}

/// What a file as a whole says of a number such as `1,234`.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Habit {
    /// Spreadsheets separate by semicolons where the comma is the decimal mark.
    pub has_semicolons: bool,
    /// The mark of the columns that leave no doubt, if they agree.
    pub mark: Mark,
}

impl Habit {
    pub fn of<'a>(delimiter: &str, columns: impl Iterator<Item = Vec<&'a str>>) -> Habit {
        if delimiter == "," {
            return Habit::default();
        }
        let certain = |values: Vec<&str>| {
            Some(shown_mark(&values)).filter(|&mark| are_numbers(&values, mark))
        };
        let marks: Vec<Mark> = columns.filter_map(certain).collect();
        let mark = match (marks.contains(&Mark::Point), marks.contains(&Mark::Comma)) {
            (true, false) => Mark::Point,
            (false, true) => Mark::Comma,
            _ => Mark::Unseen,
        };
        Habit { has_semicolons: delimiter == ";", mark }
    }

    /// A warning about a value such as `1.234`, if nothing in its column shows that `mark` is the
    /// right way to read it.
    pub fn doubt<'a>(self, values: &[&'a str], mark: Mark) -> Option<(&'a str, &'static str)> {
        let doubt = match mark {
            Mark::Comma
                if !values.iter().any(|value| value.contains('.') && value.contains(',')) =>
            {
                "is read as marking thousands, because the file has decimal commas"
            }
            _ if self.has_semicolons
                && self.mark == Mark::Unseen
                && shown_mark(values) == Mark::Unseen =>
            {
                "is read as a decimal point, but may mark thousands"
            }
            _ => return None,
        };
        Some((values.iter().find(|value| value.contains('.'))?, doubt))
    }

    fn mark_of(self, values: &[&str]) -> Result<Mark> {
        let shown = shown_mark(values);
        if shown != Mark::Unseen {
            return Ok(shown);
        }
        let has_addresses = values.iter().any(|value| value.matches('.').count() == 3);
        if self.has_semicolons && self.mark == Mark::Comma && !has_addresses {
            return Ok(Mark::Comma);
        }
        let may_be_decimal =
            self.mark == Mark::Comma || self.has_semicolons && self.mark == Mark::Unseen;
        match values.iter().find(|value| value.contains(',')) {
            Some(example) if may_be_decimal && are_numbers(values, Mark::Point) => bail!(
                "in numbers such as {example} the comma may mark decimals or thousands: load the \
                 column as STRING and convert it"
            ),
            Some(_) => Ok(Mark::Point),
            None => Ok(Mark::Unseen),
        }
    }

    /// The spelling that fits most of a column's values. It fails if two fit them all, and give
    /// different results.
    pub fn spelling(self, values: &[&str], pads: bool) -> Result<Spelling> {
        let count = |sign: char| values.iter().filter(|value| value.starts_with(sign)).count();
        let currency = CURRENCIES.into_iter().find(|&sign| count(sign) * 2 > values.len());
        let numbers: Vec<&str> =
            values.iter().map(|value| value.trim_start_matches(CURRENCIES)).collect();
        Ok(Spelling { mark: self.mark_of(&numbers)?, order: order(values)?, currency, pads })
    }
}

fn is_number(text: &str, mark: Mark) -> bool {
    Spelling { mark, pads: true, ..Spelling::default() }.float(text).is_some()
}

fn are_numbers(values: &[&str], mark: Mark) -> bool {
    values.iter().all(|value| is_number(value, mark))
}

/// The mark of most of the values that can be read with only one.
fn shown_mark(values: &[&str]) -> Mark {
    let vote = |value: &&str| match (is_number(value, Mark::Point), is_number(value, Mark::Comma)) {
        (true, false) => 1,
        // Points alone prove nothing: they may be those of an IP address.
        (false, true) if value.contains(',') || value.contains(NO_BREAK_SPACES) => -1,
        _ => 0,
    };
    let has_mark = |value: &&&str| value.bytes().any(|byte| matches!(byte, b'.' | b',' | 0x80..));
    let is_open = |value: &&&str| value.contains('.') && vote(value) == 0;
    match values.iter().filter(has_mark).map(vote).sum::<i64>() {
        1.. => Mark::Point,
        // A few stray cells must not multiply a column of prices such as `1.250` by a thousand.
        votes if votes < 0 && -votes >= values.iter().filter(is_open).count() as i64 => Mark::Comma,
        _ => Mark::Unseen,
    }
}

fn order(values: &[&str]) -> Result<Order> {
    let dates: Vec<_> = values.iter().filter_map(|value| year_last(value)).collect();
    let day_first = dates.iter().filter(|date| date.0 > 12).count();
    let month_first = dates.iter().filter(|date| date.1 > 12).count();
    Ok(match (day_first, month_first) {
        (0, 0) if !dates.is_empty() && dates.len() == values.len() => bail!(
            "dates such as {} may be day first or month first: give a schema with a format such as \
             \"dd/MM/yyyy\"",
            values[0]
        ),
        (0, 0) => Order::Unseen,
        _ if day_first > month_first => Order::DayFirst,
        _ => Order::MonthFirst,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Option<(Type, i64)> {
        Spelling::default().temporal(text)
    }

    #[test]
    fn months_by_name_equal_months_by_number() {
        let days = NaiveDate::from_ymd_opt(2023, 12, 1).unwrap().iter_days().take(400);
        for (date, format) in days.zip(
            ["%d-%b-%Y", "%-d %B %Y", "%b %-d, %Y", "%d%b%Y", "%Y-%b-%d", "%-d-%b-%y"]
                .iter()
                .cycle(),
        ) {
            let text = date.format(format).to_string();
            for text in [text.to_uppercase(), text] {
                assert_eq!(read(&text), Some((Type::Date, date.to_epoch_days().into())), "{text}");
            }
        }
        assert_eq!(read("5 May 2024 09:30:01.250"), read("2024.05.05T09:30:01.250"));
        for text in [
            "30-Feb-2024",
            "Mar 2024",
            "March",
            "1 Marx 2024",
            "1 Mar 24",
            "1-Mar-202",
            "1 Mar 2024 x1",
        ] {
            assert_eq!(read(text), None, "{text}");
        }
    }

    #[test]
    fn a_time_with_an_offset_is_in_utc() {
        for text in
            ["2024-03-01T05:00:00+05:30", "2024-03-01 07:30:00 +0800", "2024-02-29T18:30:00-05"]
        {
            assert_eq!(read(text), read("2024.02.29T23:30:00"), "{text}");
        }
        for text in
            ["09:30-11:30", "2024-03-01+08:00", "2024-03-01 09:30-15:00", "2024-03-01T09:30:00+8"]
        {
            assert_eq!(read(text), None, "{text}");
        }
    }

    #[test]
    fn symbols_around_a_number_go_unless_they_may_be_its_sign() {
        for (text, number) in
            [("$2,500", "2,500"), ("-1.5kg", "-1.5"), ("€-.5", "-.5"), ("Rs.7", "7"), ("12%", "12")]
        {
            assert_eq!(bare_number(text), Some(number));
        }
        for text in ["(3)", "3-", "−3", "-$3", "none"] {
            assert_eq!(bare_number(text), None, "{text}");
        }
    }
}
