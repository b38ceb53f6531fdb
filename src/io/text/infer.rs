//! Guessing names and types from the text.

use ahash::AHashSet;

use super::cells::{self, Spelling};
use crate::column::{Fallible, Type, bail};

/// Whether a first row holds names: no cell of it is a number or a time.
pub fn is_header(cells: &[impl AsRef<str>]) -> bool {
    !cells.iter().any(|cell| {
        let text = cell.as_ref().trim().trim_start_matches(['-', '+', '.']);
        text.starts_with(|c: char| c.is_ascii_digit())
            && (type_of(text, &Spelling::Usual) != Type::String || cells::year_last(text).is_some())
    })
}

/// Other characters than letters, digits and underscores become underscores, and `c` goes before a non-letter.
pub fn column_names(header: &[impl AsRef<str>]) -> Vec<String> {
    let mut taken = AHashSet::new();
    let name = |(position, cell): (usize, &str)| {
        let name: String = cell.trim().chars().map(|c| if c.is_alphanumeric() { c } else { '_' }).collect();
        let name = match name.chars().next() {
            None => format!("col{position}"),
            Some(first) if first.is_alphabetic() => name,
            Some(_) => format!("c{name}"),
        };
        let candidates = std::iter::once(name.clone()).chain((position..).map(|number| format!("{name}_{number}")));
        candidates.into_iter().find(|name| taken.insert(name.to_ascii_lowercase())).unwrap_or_default()
    };
    header.iter().map(AsRef::as_ref).enumerate().map(name).collect()
}

/// The narrowest type that holds a cell; VOID for a gap.
pub fn type_of(text: &str, spelling: &Spelling) -> Type {
    let is_digits = || text.bytes().all(|byte| byte.is_ascii_digit());
    if cells::is_gap(text) {
        Type::Void
    } else if let Some(value) = cells::integer(text).filter(|_| !matches!(spelling, Spelling::DecimalComma)) {
        if value.unsigned_abs() <= i32::MAX as u64 { Type::Int } else { Type::Long }
    } else if cells::float(text, spelling).is_some() && !(text.len() > 18 && is_digits()) {
        Type::Double
    } else if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") {
        Type::Bool
    } else {
        cells::temporal(text, spelling).map_or(Type::String, |(ty, _)| ty)
    }
}

/// The narrowest type that holds values of both.
pub fn wider(a: Type, b: Type) -> Type {
    use Type::*;
    let ladders: [&[Type]; 3] = [
        &[Int, Long, Double],
        &[Date, DateHour, DateTime, Timestamp, NanoTimestamp],
        &[Minute, Second, Time, NanoTime],
    ];
    let shared = ladders.into_iter().find(|ladder| ladder.contains(&a) && ladder.contains(&b));
    match (a, b) {
        (Void, known) | (known, Void) => known,
        _ if a == b => a,
        _ => shared.and_then(|ladder| ladder.iter().rev().copied().find(|&ty| ty == a || ty == b)).unwrap_or(String),
    }
}

/// A column's type and spelling from a sample of its cells. VOID means that the sample has only gaps.
pub fn column(sample: &[&str], delimiter: &str) -> Fallible<(Type, Spelling)> {
    let values: Vec<&str> = sample.iter().map(|cell| cell.trim()).filter(|cell| !cells::is_gap(cell)).collect();
    let spelling = spelling(&values, delimiter)?;
    let ty = match values.iter().fold(Type::Void, |ty, value| wider(ty, type_of(value, &spelling))) {
        Type::Int if values.iter().all(|value| cells::temporal(value, &spelling).is_some()) => Type::Date,
        Type::Void if sample.iter().any(|cell| !cell.trim().is_empty()) => Type::Symbol,
        Type::String => {
            let distinct = values.iter().collect::<AHashSet<_>>().len();
            let is_prose =
                values.iter().any(|value| value.len() > 64) || values.len() >= 100 && distinct * 10 > values.len() * 9;
            if is_prose { Type::String } else { Type::Symbol }
        }
        ty => ty,
    };
    Ok((ty, spelling))
}

pub fn spelling(values: &[&str], delimiter: &str) -> Fallible<Spelling> {
    let dates: Option<Vec<_>> = values.iter().map(|value| cells::year_last(value)).collect();
    if let Some(dates) = dates.filter(|dates| !dates.is_empty()) {
        return match (dates.iter().any(|date| date.0 > 12), dates.iter().any(|date| date.1 > 12)) {
            (true, false) => Ok(Spelling::DayFirst),
            (false, true) => Ok(Spelling::MonthFirst),
            (true, true) => Ok(Spelling::Usual),
            _ => bail!(
                "dates such as {} may be day first or month first: give a schema with a format such as \"dd/MM/yyyy\"",
                values[0]
            ),
        };
    }
    let mut with_comma = values.iter().filter(|value| value.contains(',')).peekable();
    let Some(&example) = with_comma.peek() else { return Ok(Spelling::Usual) };
    let is_decimal = |value: &&str| {
        cells::float(value, &Spelling::DecimalComma).is_some() && value.rfind('.') < value.rfind(',')
            || cells::integer(value).is_some() && !value.contains(',')
    };
    match (values.iter().all(is_decimal), with_comma.all(|value| cells::ungrouped(value).is_some())) {
        (true, false) => Ok(Spelling::DecimalComma),
        (true, true) if delimiter == ";" => bail!(
            "in numbers such as {example} the comma may mark decimals or thousands: load the column as STRING and convert it"
        ),
        _ => Ok(Spelling::Usual),
    }
}
