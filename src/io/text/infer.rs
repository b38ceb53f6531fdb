//! Guessing names and types from the text.

use ahash::AHashSet;

use super::cells::{is_gap, is_long_integer};
use super::spelling::{Mark, Spelling, is_code, without_signs, year_last};
use crate::column::{Type, foreign};

/// The types that widen into one another, narrowest first, and what a message calls their values.
const LADDERS: [(&[Type], &str); 5] = [
    (&[Type::Int, Type::Long, Type::Double], "numbers"),
    (&[Type::Date, Type::DateHour, Type::DateTime, Type::Timestamp, Type::NanoTimestamp], "dates"),
    (&[Type::Minute, Type::Second, Type::Time, Type::NanoTime], "times"),
    (&[Type::Month], "months"),
    (&[Type::Bool], "booleans"),
];

/// Whether a cell is a number or a time, in any spelling.
pub fn is_figure(cell: &str) -> bool {
    let text = cell.trim().trim_start_matches(['-', '+', '.']);
    let is_typed = |mark| type_of(text, &Spelling::with_mark(mark)) != Type::String;
    text.starts_with(|c: char| c.is_ascii_digit())
        && (text.bytes().all(|byte| byte.is_ascii_digit())
            || is_typed(Mark::Point)
            || is_typed(Mark::Comma)
            || year_last(text).is_some())
}

/// Whether a first row holds names: no cell of it is a number or a time.
pub fn is_header(cells: &[impl AsRef<str>]) -> bool {
    !cells.iter().any(|cell| is_figure(cell.as_ref()))
}

/// Other characters than letters, digits and underscores become underscores, and `c` goes before a
/// non-letter. Names in another encoding stay as they are, so that they can be converted.
pub fn column_names(header: &[impl AsRef<str>]) -> Vec<String> {
    let mut taken = AHashSet::new();
    let is_foreign = header.iter().any(|cell| cell.as_ref().contains(foreign::is_held));
    let name = |(position, cell): (usize, &str)| {
        let name: String =
            cell.trim().chars().map(|c| if c.is_alphanumeric() { c } else { '_' }).collect();
        let name = match name.chars().next() {
            None => format!("col{position}"),
            _ if is_foreign && !cell.is_ascii() => cell.trim_ascii().to_owned(),
            Some(first) if first.is_alphabetic() => name,
            Some(_) => format!("c{name}"),
        };
        let candidates = std::iter::once(name.clone())
            .chain((position..).map(|number| format!("{name}_{number}")));
        candidates
            .into_iter()
            .find(|name| taken.insert(name.to_ascii_lowercase()))
            .unwrap_or_default()
    };
    header.iter().map(AsRef::as_ref).enumerate().map(name).collect()
}

/// The narrowest type that holds a cell; VOID for a gap.
fn type_of(text: &str, spelling: &Spelling) -> Type {
    if is_gap(text) {
        Type::Void
    } else if let Some(value) = spelling.integer(text) {
        if value.unsigned_abs() <= i32::MAX as u64 { Type::Int } else { Type::Long }
    } else if spelling.float(text).is_some() && !is_long_integer(text) {
        Type::Double
    } else if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") {
        Type::Bool
    } else {
        spelling.temporal(text).map_or(Type::String, |(ty, _)| ty)
    }
}

/// The narrowest type that holds values of both.
pub fn wider(a: Type, b: Type) -> Type {
    match (a, b) {
        (Type::Void, known) | (known, Type::Void) => known,
        _ if a == b => a,
        _ => {
            let shared =
                LADDERS.iter().find(|(ladder, _)| ladder.contains(&a) && ladder.contains(&b));
            let widest = shared
                .and_then(|(ladder, _)| ladder.iter().copied().rfind(|&ty| ty == a || ty == b));
            widest.unwrap_or(Type::String)
        }
    }
}

/// The type that holds all of a column's values. It is VOID if there are none.
pub fn column_type(values: &[&str], spelling: &Spelling) -> Type {
    let mut ty = Type::Void;
    for value in values {
        ty = wider(ty, type_of(value, spelling));
        if ty == Type::String {
            return text_type(values);
        }
    }
    if ty == Type::Int && values.iter().all(|value| spelling.temporal(value).is_some()) {
        Type::Date
    } else {
        ty
    }
}

/// SYMBOL for words that repeat, and STRING for prose and identifiers.
pub fn text_type(values: &[&str]) -> Type {
    let distinct = values.iter().collect::<AHashSet<_>>().len();
    let is_prose = values.iter().any(|value| value.len() > 64)
        || values.len() >= 100 && distinct * 10 > values.len() * 9;
    if is_prose { Type::String } else { Type::Symbol }
}

/// If most of a text column's values are of one other kind, what they are called, and the first
/// value that is not.
pub fn stray<'a>(values: &[&'a str], spelling: &Spelling) -> Option<(&'static str, &'a str)> {
    let types: Vec<Type> = values.iter().map(|value| type_of(value, spelling)).collect();
    // Dates are dates even if their order is not known, and numbers are numbers however their signs
    // are written.
    let bare = Spelling { currency: None, ..*spelling };
    let loose = |(&ty, value): (&Type, &&str)| match ty {
        Type::String if year_last(value).is_some() => Type::Date,
        Type::String => type_of(without_signs(value), &bare),
        _ => ty,
    };
    let loose: Vec<Type> = types.iter().zip(values).map(loose).collect();
    let is_most =
        |ladder: &[Type]| loose.iter().filter(|ty| ladder.contains(ty)).count() * 2 > values.len();
    let &(ladder, kind) = LADDERS.iter().find(|(ladder, _)| is_most(ladder))?;
    let first_outside = |types: &[Type]| types.iter().position(|ty| !ladder.contains(ty));
    let stray = values[first_outside(&loose).or_else(|| first_outside(&types))?];
    // Among digits of one length, those with a zero in front are no accident.
    let are_codes = values.iter().any(|value| is_code(value))
        && values.iter().all(|value| value.len() == stray.len());
    (!are_codes).then_some((kind, stray))
}
