//! Measuring, classifying, cutting and joining strings. Positions count bytes, unless the name ends in `u`.

use crate::builtins::shared::as_text;
use crate::builtins::shared::each_text;
use super::{characters, each_to_several};
use crate::column::{Arrays, Column, Scalar, Type, memory};
use crate::error::Result;
use crate::function::{Call, builtins, lift};
use crate::kernels::elementwise::{paired_len, paired_row};
use crate::value::Value;

const LONGEST_PADDED: usize = 65_536;

builtins! {
    /// The length in bytes.
    "strlen(X)", Elementwise, |call| match call.arg(0) {
        blobs if blobs.as_scalar().map(Scalar::ty).or(blobs.as_vector().map(Column::ty)) == Some(Type::Blob) => lift::map(blobs, |blobs| {
            Ok((0..blobs.len()).map(|row| blobs.bytes(row).len() as i32).collect::<Vec<_>>().into())
        }),
        _ => each_text(call, Type::Int, |text| Ok(text.len().into())),
    };
    /// The length in characters.
    "strlenu(X)", Elementwise, |call| each_text(call, Type::Int, |text| Ok(text.chars().count().into()));
    /// The number of words, which white space separates.
    "wc(X)", Elementwise, |call| each_text(call, Type::Int, |text| Ok(text.split_whitespace().count().into()));
    /// With ASCII letters in lower case.
    "lower(X)", Elementwise, |call| recased(call, str::to_ascii_lowercase);
    /// With ASCII letters in upper case.
    "upper(X)", Elementwise, |call| recased(call, str::to_ascii_uppercase);
    /// With the first letter of each word in upper case and the others in lower. Digits count as letters.
    "initcap(X)", Elementwise, |call| edited(call, |text| title_case(text, char::is_ascii_alphanumeric));
    /// Without spaces at either end.
    "trim(X)", Elementwise, |call| edited(call, |text| text.trim_matches(' ').into());
    /// Without spaces at the start.
    "ltrim(X)", Elementwise, |call| edited(call, |text| text.trim_start_matches(' ').into());
    /// Without spaces at the end.
    "rtrim(X)", Elementwise, |call| edited(call, |text| text.trim_end_matches(' ').into());
    /// Without spaces, tabs and line ends at either end.
    "strip(X)", Elementwise, |call| edited(call, |text| text.trim_ascii().into());
    /// The first `n` bytes.
    "left(X, n)", Elementwise, |call| {
        let count = call.count(1)?;
        edited(call, |text| bytes(text, 0, count))
    };
    /// The last `n` bytes.
    "right(X, n)", Elementwise, |call| {
        let count = call.count(1)?;
        edited(call, |text| bytes(text, text.len().saturating_sub(count), count))
    };
    /// `length` bytes from `offset`, or all the rest.
    "substr(X, offset, [length])", Elementwise, |call| substring(call, bytes);
    /// As `substr`, counting characters.
    "substru(X, offset, [length])", Elementwise, |call| substring(call, |text, offset, length| text.chars().skip(offset).take(length).collect());
    /// The byte at a position, as a CHAR.
    "charAt(X, Y)", Elementwise, char_at;
    /// Padded on the left to `length`, with spaces or `pattern`. A longer string is cut to `length`.
    "lpad(str, length, [pattern])", Elementwise, |call| pad(call, |text, padding| padding + text);
    /// Padded on the right to `length`, with spaces or `pattern`. A longer string is cut to `length`.
    "rpad(str, length, [pattern])", Elementwise, |call| pad(call, |text, padding| text.to_owned() + &padding);
    /// The string `n` times over.
    "repeat(X, n)", Elementwise, |call| {
        let times = call.count(1)?;
        each_text(call, Type::String, |text| memory::check(text.len().saturating_mul(times).saturating_mul(3)).map(|()| text.repeat(times).into()))
    };
    /// Two strings end to end, or the elements of a vector with `Y` between them.
    "concat(X, [Y])", Aggregate, concat;
    /// The pieces between delimiters, or with no delimiter the characters. A vector gives a columnar tuple.
    "split(str, [delimiter])", Elementwise, |call| {
        let delimiter = call.optional(1, Call::string)?.unwrap_or_default();
        let pieces = |text: &str| if delimiter.is_empty() { Ok(characters(text.as_bytes()).into()) } else { Value::strings(text.split(&delimiter)) };
        each_to_several(call, pieces, Value::columnar)
    };
    /// The bytes of a string as a CHAR vector, or of several as an array vector.
    "toCharArray(X)", Elementwise, to_characters;
    /// Whether the string is all letters, and not empty.
    "isAlpha(X)", Elementwise, |call| consists_of(call, u8::is_ascii_alphabetic);
    /// Whether the string is all digits, and not empty.
    "isDigit(X)", Elementwise, |call| consists_of(call, u8::is_ascii_digit), aliases = "isNumeric";
    /// Whether the string is all letters and digits, and not empty.
    "isAlNum(X)", Elementwise, |call| consists_of(call, u8::is_ascii_alphanumeric);
    /// Whether the string is all white space, and not empty.
    "isSpace(X)", Elementwise, |call| consists_of(call, u8::is_ascii_whitespace);
    /// Whether the string has letters, and all are in upper case.
    "isUpper(X)", Elementwise, |call| is_cased(call, str::to_ascii_uppercase);
    /// Whether the string has letters, and all are in lower case.
    "isLower(X)", Elementwise, |call| is_cased(call, str::to_ascii_lowercase);
    /// Whether the string has letters, and only the first of each word is in upper case.
    "isTitle(X)", Elementwise, |call| is_cased(call, |text| title_case(text, char::is_ascii_alphabetic));
}

fn edited(call: &Call, edit: impl Fn(&str) -> String) -> Result<Value> {
    each_text(call, Type::Symbol, |text| Ok(edit(text).into()))
}

/// A CHAR stays one.
fn recased(call: &Call, recase: fn(&str) -> String) -> Result<Value> {
    if call.column(0).is_ok_and(|column| column.ty() == Type::Char) {
        return each_text(call, Type::Char, |text| Ok(characters(recase(text).as_bytes()).get(0)));
    }
    edited(call, recase)
}

fn title_case(text: &str, is_in_word: fn(&char) -> bool) -> String {
    let mut within = false;
    let recase = |next: char| {
        if std::mem::replace(&mut within, is_in_word(&next)) {
            next.to_ascii_lowercase()
        } else {
            next.to_ascii_uppercase()
        }
    };
    text.chars().map(recase).collect()
}

/// A character that the range would cut in two is left out.
fn bytes(text: &str, offset: usize, length: usize) -> String {
    let (start, end) =
        (text.ceil_char_boundary(offset), text.floor_char_boundary(offset.saturating_add(length)));
    text.get(start..end).unwrap_or_default().to_owned()
}

/// Calls `function` with each string and the integers that the later arguments have for it.
fn with_integers(
    call: &Call,
    result: Type,
    function: impl Fn(&str, &[i64]) -> Scalar,
) -> Result<Value> {
    let given = if call.has(2) { 3 } else { 2 };
    if let Some(index) =
        (1..given).find(|&index| !call.column(index).is_ok_and(|column| column.ty().is_integral()))
    {
        return Err(call.wrong(index, "an integer or a vector of them"));
    }
    lift::zip(&call.args[..given], |columns| {
        let (texts, rows) =
            (as_text(&columns[0])?, paired_len(&columns.iter().collect::<Vec<_>>())?);
        let one = |row: usize| {
            let integers =
                columns[1..].iter().map(|column| column.get(paired_row(column, row)).as_i64());
            let integers: Option<smallvec::SmallVec<[i64; 2]>> = integers.collect();
            integers.map_or(Scalar::Void, |integers| {
                function(texts.text(paired_row(&texts, row)), &integers)
            })
        };
        Column::from_scalars(result, (0..rows).map(one))
    })
}

fn substring(call: &Call, cut: fn(&str, usize, usize) -> String) -> Result<Value> {
    if let Some(index) = (1..3).find(|&index| call.int(index).is_ok_and(|number| number < 0)) {
        return Err(call.wrong(index, "zero or more"));
    }
    with_integers(call, Type::String, |text, numbers| {
        let length = numbers.get(1).map_or(usize::MAX, |&length| length.max(0) as usize);
        cut(text, usize::try_from(numbers[0]).unwrap_or(usize::MAX), length).into()
    })
}

fn char_at(call: &mut Call) -> Result<Value> {
    with_integers(call, Type::Char, |text, position| {
        let byte =
            usize::try_from(position[0]).ok().and_then(|position| text.as_bytes().get(position));
        byte.map_or(Scalar::Void, |&byte| Scalar::wrapping(Type::Char, byte.into()))
    })
}

fn pad(call: &Call, join: fn(&str, String) -> String) -> Result<Value> {
    let length = call.count(1)?.min(LONGEST_PADDED);
    let pattern = call
        .optional(2, Call::string)?
        .filter(|pattern| !pattern.is_empty())
        .unwrap_or_else(|| " ".into());
    let padding = pattern.repeat(length.div_ceil(pattern.len()));
    edited(call, |text| {
        join(&bytes(text, 0, length), bytes(&padding, 0, length.saturating_sub(text.len())))
    })
}

fn concat(call: &mut Call) -> Result<Value> {
    let between = if call.has(1) { call.scalar(1)?.to_string() } else { String::new() };
    match call.arg(0) {
        Value::Nothing => Ok(between.into()),
        Value::Scalar(first) => Ok((first.to_string() + &between).into()),
        _ => {
            let column = if let Value::Tuple(tuple) = call.arg(0) {
                Column::from_strings(tuple.items.iter().map(|item| {
                    item.as_scalar().map_or_else(|| item.to_string(), Scalar::to_string)
                }))?
            } else {
                call.column(0)?
            };
            memory::check(between.len().saturating_mul(2 * column.len()))?;
            if let Some(bytes) =
                column.values::<i8>().filter(|_| column.ty() == Type::Char && between.is_empty())
            {
                let bytes: Vec<u8> =
                    bytes.iter().filter(|&&byte| byte != i8::MIN).map(|&byte| byte as u8).collect();
                return Ok(String::from_utf8_lossy(&bytes).into_owned().into());
            }
            Ok(as_text(&column.cast(Type::String)?)?
                .texts()
                .collect::<Vec<_>>()
                .join(&between)
                .into())
        }
    }
}

fn to_characters(call: &mut Call) -> Result<Value> {
    let texts =
        as_text(&call.column(0)?).map_err(|_| call.wrong(0, "a string or a vector of strings"))?;
    let mut rows = Arrays::empty(Type::Char);
    (0..texts.len()).try_for_each(|row| rows.push(&characters(texts.bytes(row))))?;
    Ok(if call.arg(0).as_scalar().is_some() { rows.row(0) } else { Column::from_arrays(rows) }
        .into())
}

fn consists_of(call: &Call, test: fn(&u8) -> bool) -> Result<Value> {
    each_text(call, Type::Bool, |text| {
        Ok((!text.is_empty() && text.as_bytes().iter().all(test)).into())
    })
}

fn is_cased(call: &Call, recase: fn(&str) -> String) -> Result<Value> {
    each_text(call, Type::Bool, |text| {
        Ok((text.contains(|c: char| c.is_ascii_alphabetic()) && recase(text) == text).into())
    })
}
