//! Measuring, classifying, cutting and joining strings. Positions count bytes, unless the name ends
//! in `u`.

use std::borrow::Cow;
use std::fmt::{self, Write};

use ecow::EcoString;

use super::{characters, each_to_several, of_string, several_type, string};
use crate::builtins::shared::{
    as_bytes, as_text, edit_texts, element_type, lifted_type, map_texts, measure_texts,
};
use crate::column::{
    Arrays, Column, ColumnType, NULL_I64, Native, Scalar, TextWriter, Texts, Type, foreign, memory,
};
use crate::error::Result;
use crate::function::{Call, builtins, lift};
use crate::kernels::elementwise::paired_len;
use crate::value::Value;

const LONGEST_PADDED: usize = 65_536;

builtins! {
    /// The length in bytes.
    /// > strlen(["tea", "café", ""])
    /// [3,5,0]
    "strlen(X: text) -> INT", Elementwise, byte_count,
        scalar = |args| of_string(args, |text| foreign::to_bytes(text).len());
    /// The length in characters.
    /// > strlenu(["café", "上海"])
    /// [4,2]
    "strlenu(X: text) -> INT", Elementwise, |call| measured(call, character_count),
        scalar = |args| of_string(args, character_count);
    /// The number of words, which white space separates.
    /// > wc(" buy  low, sell high")
    /// 4
    "wc(X: text) -> INT", Elementwise, |call| measured(call, word_count),
        scalar = |args| of_string(args, word_count);
    /// With ASCII letters in lower case.
    /// > lower("NYSE Arca")
    /// nyse arca
    "lower(X: text) -> text", Elementwise, |call| recased(call, u8::to_ascii_lowercase),
        scalar = |args| recased_scalar(args, str::make_ascii_lowercase),
        result_type = recased_type;
    /// With ASCII letters in upper case.
    /// > upper(["bid", "Ask"])
    /// ["BID","ASK"]
    "upper(X: text) -> text", Elementwise, |call| recased(call, u8::to_ascii_uppercase),
        scalar = |args| recased_scalar(args, str::make_ascii_uppercase),
        result_type = recased_type;
    /// With the first letter of each word in upper case and the others in lower. Digits count as
    /// letters.
    /// > initcap("hONG kong 2nd")
    /// Hong Kong 2nd
    "initcap(X: text) -> text", Elementwise, initcap,
        scalar = |args| of_string(args, titled), result_type = edited_type;
    /// Without spaces at either end.
    /// > trim(["  a b ", "c"])
    /// ["a b","c"]
    "trim(X: text) -> text", Elementwise, |call| cut(call, trim),
        scalar = |args| cut_scalar(args, trim), result_type = edited_type;
    /// Without spaces at the start.
    /// > ltrim(["  a b "])
    /// ["a b "]
    "ltrim(X: text) -> text", Elementwise, |call| cut(call, ltrim),
        scalar = |args| cut_scalar(args, ltrim), result_type = edited_type;
    /// Without spaces at the end.
    /// > rtrim(["  a b "])
    /// ["  a b"]
    "rtrim(X: text) -> text", Elementwise, |call| cut(call, rtrim),
        scalar = |args| cut_scalar(args, rtrim), result_type = edited_type;
    /// Without spaces, tabs and line ends at either end.
    /// > strip(["\t a b\n"])
    /// ["a b"]
    "strip(X: text) -> text", Elementwise, |call| cut(call, str::trim_ascii),
        scalar = |args| cut_scalar(args, str::trim_ascii), result_type = edited_type;
    /// The first `n` bytes. A vector has a number for each string.
    /// > left("600519.SH", 6)
    /// 600519
    "left(X: text, n: integer|vector) -> text", Elementwise, |call| one_end(call, first_bytes),
        scalar = |args| end_scalar(args, first_bytes), result_type = edited_type;
    /// The last `n` bytes. A vector has a number for each string.
    /// > right("600519.SH", 2)
    /// SH
    "right(X: text, n: integer|vector) -> text", Elementwise, |call| one_end(call, last_bytes),
        scalar = |args| end_scalar(args, last_bytes), result_type = edited_type;
    /// `length` bytes from `offset`, or all the rest.
    /// > substr("2024-05-17", 5, 2)
    /// 05
    "substr(X: text, offset: numbers, [length: numbers]) -> STRING",
        Elementwise, |call| substring(call, bytes), scalar = |args| substring_scalar(args, bytes);
    /// As `substr`, counting characters.
    /// > substru("上海证券", 2)
    /// 证券
    "substru(X: text, offset: numbers, [length: numbers]) -> STRING",
        Elementwise, |call| substring(call, letters),
        scalar = |args| substring_scalar(args, letters);
    /// The byte at a position, as a CHAR.
    /// > charAt(["buy", "sell"], 1)
    /// ['u','e']
    "charAt(X: text, Y: numbers) -> CHAR", Elementwise, char_at, scalar = char_at_scalar;
    /// Padded on the left to `length`, with spaces or `pattern`. A longer string is cut to
    /// `length`.
    /// > lpad(["7", "1234567"], 6, "0")
    /// ["000007","123456"]
    "lpad(str: text, length: integer, [pattern: string = ' ']) -> text",
        Elementwise, |call| pad(call, |text, padding| [padding, text]), result_type = edited_type;
    /// Padded on the right to `length`, with spaces or `pattern`. A longer string is cut to
    /// `length`.
    /// > rpad("fee", 8, ".-")
    /// fee.-.-.
    "rpad(str: text, length: integer, [pattern: string = ' ']) -> text",
        Elementwise, |call| pad(call, |text, padding| [text, padding]), result_type = edited_type;
    /// The string `n` times over.
    /// > repeat("ab", 3)
    /// ababab
    "repeat(X: text, n: integer) -> STRING", Elementwise, repeat;
    /// Two strings end to end, or the elements of a vector with `Y` between them.
    /// > concat("ask", "Price")
    /// > concat(["a", "b", "c"], "/")
    /// askPrice
    /// a/b/c
    "concat(X, [Y: scalar]) -> STRING", Aggregate, concat, scalar = concat_scalars,
        result_type = |_| Ok(Type::String.into());
    /// The pieces between delimiters, or with no delimiter the characters. A vector gives a
    /// columnar tuple.
    /// > split("9.5,300,B", ",")
    /// ["9.5","300","B"]
    "split(str: text, [delimiter: string]) -> text", Elementwise, split, scalar = split_scalar,
        result_type = split_type;
    /// The bytes of a string as a CHAR vector, or of several as an array vector.
    /// > toCharArray("bid")
    /// ['b','i','d']
    "toCharArray(X: text) -> text", Elementwise, to_characters, result_type = characters_type;
    /// Whether the string is all letters, and not empty.
    /// > isAlpha(["bid", "bid1", ""])
    /// [true,false,false]
    "isAlpha(X: text) -> BOOL", Elementwise, |call| tested(call, is_alphabetic),
        scalar = |args| of_string(args, is_alphabetic);
    /// Whether the string is all digits, and not empty.
    /// > isDigit(["600", "6.5", ""])
    /// [true,false,false]
    "isDigit(X: text) -> BOOL", Elementwise, |call| tested(call, is_digits), aliases = "isNumeric",
        scalar = |args| of_string(args, is_digits);
    /// Whether the string is all letters and digits, and not empty.
    /// > isAlNum(["bid1", "bid 1"])
    /// [true,false]
    "isAlNum(X: text) -> BOOL", Elementwise, |call| tested(call, is_alphanumeric),
        scalar = |args| of_string(args, is_alphanumeric);
    /// Whether the string is all white space, and not empty.
    /// > isSpace([" \t", " x", ""])
    /// [true,false,false]
    "isSpace(X: text) -> BOOL", Elementwise, |call| tested(call, is_space),
        scalar = |args| of_string(args, is_space);
    /// Whether the string has letters, and all are in upper case.
    /// > isUpper(["A1", "Ab", "12"])
    /// [true,false,false]
    "isUpper(X: text) -> BOOL", Elementwise, |call| tested(call, is_upper),
        scalar = |args| of_string(args, is_upper);
    /// Whether the string has letters, and all are in lower case.
    /// > isLower(["a1", "Ab", "12"])
    /// [true,false,false]
    "isLower(X: text) -> BOOL", Elementwise, |call| tested(call, is_lower),
        scalar = |args| of_string(args, is_lower);
    /// Whether the string has letters, and only the first of each word is in upper case.
    /// > isTitle(["New York", "New york"])
    /// [true,false]
    "isTitle(X: text) -> BOOL", Elementwise, |call| tested(call, is_title),
        scalar = |args| of_string(args, is_title);
}

fn measured(call: &Call, measure: impl Fn(&str) -> usize) -> Result<Value> {
    measure_texts(call, Type::Int, |text| measure(text) as i64)
}

/// Unlike the other functions, it takes a BLOB that is not UTF-8.
fn byte_count(call: &mut Call) -> Result<Value> {
    let lengths = |texts: &Column| {
        let texts = as_bytes(texts)?;
        Ok((0..texts.len()).map(|row| texts.bytes(row).len() as i32).collect::<Vec<_>>().into())
    };
    match element_type(call, 0) {
        Ok(Type::Blob) => lift::map(call.arg(0), lengths),
        _ => map_texts(call, &lengths),
    }
}

fn character_count(text: &str) -> usize {
    text.chars().count()
}

fn word_count(text: &str) -> usize {
    text.split_whitespace().count()
}

/// Applies a function that keeps a part of each string.
fn cut(call: &Call, part: impl Fn(&str) -> &str) -> Result<Value> {
    edit_texts(call, Type::Symbol, |text, parts| parts.push(part(text)))
}

#[inline(always)]
fn cut_scalar(args: &[&Value], part: impl Fn(&str) -> &str) -> Option<Value> {
    of_string(args, |text| Scalar::from(part(text)))
}

fn edited_type(call: &Call) -> Result<ColumnType> {
    let ty = element_type(call, 0)?;
    lifted_type(call.args, if ty.is_text() { ty } else { Type::String })
}

/// A CHAR stays one.
fn recased(call: &Call, recase: impl Fn(&u8) -> u8 + Copy) -> Result<Value> {
    if call.column(0).is_ok_and(|column| column.ty() == Type::Char) {
        let first = |text: &str| text.as_bytes().first().map_or(NULL_I64, |own| recase(own).into());
        return measure_texts(call, Type::Char, first);
    }
    map_texts(call, &|texts| {
        texts.to_texts()?.with_bytes_changed(move |byte| recase(&byte))?.into_column(texts.ty())
    })
}

#[inline(always)]
fn recased_scalar(args: &[&Value], recase: impl Fn(&mut str)) -> Option<Value> {
    of_string(args, |text| {
        let mut text = EcoString::from(text);
        recase(text.make_mut());
        text
    })
}

fn recased_type(call: &Call) -> Result<ColumnType> {
    if element_type(call, 0)? == Type::Char { call.type_of(0) } else { edited_type(call) }
}

fn write_title(to: &mut impl Write, text: &str) -> fmt::Result {
    let mut within = false;
    for next in text.chars() {
        to.write_char(if within { next.to_ascii_lowercase() } else { next.to_ascii_uppercase() })?;
        within = next.is_ascii_alphanumeric();
    }
    Ok(())
}

fn titled(text: &str) -> EcoString {
    let mut title = EcoString::with_capacity(text.len());
    write_title(&mut title, text).ok();
    title
}

fn initcap(call: &mut Call) -> Result<Value> {
    edit_texts(call, Type::Symbol, |text, results| results.write(|all| write_title(all, text)))
}

fn trim(text: &str) -> &str {
    text.trim_matches(' ')
}

fn ltrim(text: &str) -> &str {
    text.trim_start_matches(' ')
}

fn rtrim(text: &str) -> &str {
    text.trim_end_matches(' ')
}

/// A character that the range would cut in two is left out.
#[inline]
fn bytes(text: &str, offset: usize, length: usize) -> &str {
    let start = text.ceil_char_boundary(offset);
    let end = text.floor_char_boundary(offset.saturating_add(length));
    text.get(start..end).unwrap_or_default()
}

fn letters(text: &str, offset: usize, length: usize) -> &str {
    let start_of = |text: &str, count| text.char_indices().nth(count).map_or(text.len(), |at| at.0);
    let rest = &text[start_of(text, offset)..];
    &rest[..start_of(rest, length)]
}

fn first_bytes(text: &str, count: usize) -> &str {
    bytes(text, 0, count)
}

fn last_bytes(text: &str, count: usize) -> &str {
    bytes(text, text.len().saturating_sub(count), count)
}

fn one_end(call: &Call, end: impl Fn(&str, usize) -> &str) -> Result<Value> {
    if call.arg("n").as_vector().is_none() {
        let count = call.count("n")?;
        return cut(call, |text| end(text, count));
    }
    with_integers(call, &|placed| {
        let mut parts = TextWriter::with_rows(placed.len)?;
        for row in 0..placed.len {
            let (text, count, _) = placed.row(row).unwrap_or_default();
            parts.push(end(text, position(count.max(0))))?;
        }
        parts.finish(placed.texts.ty())
    })
}

#[inline(always)]
fn count(value: &Value) -> Option<usize> {
    let Value::Scalar(Scalar::Int(Type::Int | Type::Long, count)) = value else { return None };
    usize::try_from(*count).ok()
}

#[inline(always)]
fn end_scalar(args: &[&Value], cut: fn(&str, usize) -> &str) -> Option<Value> {
    let [text, length] = args else { return None };
    Some(cut(string(text)?, count(length)?).into())
}

/// Strings, each with the integers that the later arguments have for it.
struct Placed<'a> {
    texts: Column,
    /// 0 if one string goes with every row, and otherwise 1.
    step: usize,
    integers: Vec<Cow<'a, [i64]>>,
    len: usize,
}

impl Placed<'_> {
    /// A second integer that is not given is as great as can be. `None` where either is null.
    #[inline(always)]
    fn row(&self, row: usize) -> Option<(&str, i64, i64)> {
        let of_row = |own: &Cow<[i64]>| own[if own.len() == 1 { 0 } else { row }];
        let (first, second) =
            (of_row(&self.integers[0]), self.integers.get(1).map_or(i64::MAX, of_row));
        let text = self.texts.text(row * self.step);
        (first != NULL_I64 && second != NULL_I64).then_some((text, first, second))
    }
}

fn with_integers(call: &Call, kernel: &dyn Fn(&Placed) -> Result<Column>) -> Result<Value> {
    let given = if call.has(2) { 3 } else { 2 };
    for index in 1..given {
        if !call.column(index).is_ok_and(|column| column.ty().is_integral()) {
            return Err(call.wrong(index, "an integer or a vector of them"));
        }
    }
    lift::zip(&call.args[..given], |columns| {
        kernel(&Placed {
            texts: as_text(&columns[0])?,
            step: usize::from(columns[0].len() != 1),
            len: paired_len(&columns.iter().collect::<Vec<_>>())?,
            integers: columns[1..].iter().map(Column::to_i64s).collect::<Result<_>>()?,
        })
    })
}

/// A negative position is past the end of any string.
fn position(number: i64) -> usize {
    usize::try_from(number).unwrap_or(usize::MAX)
}

fn substring(call: &Call, cut: impl Fn(&str, usize, usize) -> &str) -> Result<Value> {
    for name in ["offset", "length"] {
        if call.int(name).is_ok_and(i64::is_negative) {
            return Err(call.wrong(name, "zero or more"));
        }
    }
    with_integers(call, &|placed| {
        let mut parts = TextWriter::with_rows(placed.len)?;
        for row in 0..placed.len {
            let (text, offset, length) = placed.row(row).unwrap_or_default();
            parts.push(cut(text, position(offset), position(length.max(0))))?;
        }
        parts.finish(Type::String)
    })
}

#[inline(always)]
fn substring_scalar(args: &[&Value], cut: fn(&str, usize, usize) -> &str) -> Option<Value> {
    match args {
        [text, offset] => Some(cut(string(text)?, count(offset)?, usize::MAX).into()),
        [text, offset, length] => Some(cut(string(text)?, count(offset)?, count(length)?).into()),
        _ => None,
    }
}

fn byte_at(text: &str, position: usize) -> i64 {
    text.as_bytes().get(position).map_or(NULL_I64, |&byte| byte.into())
}

fn char_at(call: &mut Call) -> Result<Value> {
    with_integers(call, &|placed| {
        let rows = (0..placed.len).map(|row| placed.row(row).unwrap_or_default());
        Ok(Column::from_i64s(
            Type::Char,
            rows.map(|(text, at, _)| byte_at(text, position(at))).collect(),
        ))
    })
}

fn char_at_scalar(args: &[&Value]) -> Option<Value> {
    let [text, position] = args else { return None };
    Some(Scalar::wrapping(Type::Char, byte_at(string(text)?, count(position)?)).into())
}

fn pad(call: &Call, order: for<'a> fn(&'a str, &'a str) -> [&'a str; 2]) -> Result<Value> {
    let (length, given) = (call.count("length")?.min(LONGEST_PADDED), call.string("pattern")?);
    let pattern = if given.is_empty() { " " } else { &given };
    let padding = pattern.repeat(length.div_ceil(pattern.len()));
    edit_texts(call, Type::Symbol, |text, padded| {
        let padding = first_bytes(&padding, length.saturating_sub(text.len()));
        padded.join(order(first_bytes(text, length), padding))
    })
}

fn repeat(call: &mut Call) -> Result<Value> {
    let times = call.count("n")?;
    edit_texts(call, Type::String, |text, results| {
        memory::check(text.len().saturating_mul(times).saturating_mul(3))?;
        results.push(text.repeat(times))
    })
}

fn concat(call: &mut Call) -> Result<Value> {
    let between = call.optional("Y", Call::scalar)?.map_or(String::new(), Scalar::to_text);
    let as_string =
        |item: &Value| item.as_scalar().map_or_else(|| item.to_string(), Scalar::to_string);
    let column = match call.arg(0) {
        Value::Nothing => return Ok(between.into()),
        Value::Scalar(first) => return Ok((first.to_string() + &between).into()),
        Value::Tuple(tuple) => Column::from_strings(tuple.items.iter().map(as_string))?,
        _ => call.column(0)?,
    };
    memory::check(between.len().saturating_mul(2 * column.len()))?;
    if let (Type::Char, Some(bytes), "") = (column.ty(), column.values::<i8>(), &*between) {
        let known = bytes.iter().filter(|byte| !byte.is_null());
        let bytes: Vec<u8> = known.map(|byte| byte.cast_unsigned()).collect();
        return Ok(String::from_utf8_lossy(&bytes).into_owned().into());
    }
    let texts = as_text(&column.cast(Type::String)?)?;
    Ok(texts.texts().collect::<Vec<_>>().join(&between).into())
}

fn concat_scalars(args: &[&Value]) -> Option<Value> {
    let [first, second] = args else { return None };
    Some(Value::Scalar((EcoString::from(string(first)?) + string(second)?).into()))
}

fn pieces(text: &str, delimiter: &str) -> Result<Value> {
    let mut pieces = Texts::default();
    match delimiter.as_bytes() {
        [] => return Ok(characters(text.as_bytes()).into()),
        // The usual case, in which counting first spares growing.
        &[delimiter] => {
            pieces.reserve(text.bytes().filter(|&byte| byte == delimiter).count() + 1, 0)?;
            for piece in text.as_bytes().split(|&byte| byte == delimiter) {
                pieces.push(piece)?;
            }
        }
        _ => {
            for piece in text.split(delimiter) {
                pieces.push(piece)?;
            }
        }
    }
    Ok(Column::from_texts(Type::String, pieces).into())
}

fn split(call: &mut Call) -> Result<Value> {
    let delimiter = call.optional("delimiter", Call::string)?.unwrap_or_default();
    each_to_several(call, |text| pieces(text, &delimiter), Value::columnar)
}

fn split_scalar(args: &[&Value]) -> Option<Value> {
    let mut letter = [0; 4];
    let delimiter: &str = match args {
        [_, Value::Scalar(Scalar::Int(Type::Char, code @ 32..=126))] => {
            char::from(*code as u8).encode_utf8(&mut letter)
        }
        [_, delimiter] => string(delimiter)?,
        _ => return None,
    };
    pieces(string(args[0])?, delimiter).ok()
}

fn split_type(call: &Call) -> Result<ColumnType> {
    let delimiter = call.optional("delimiter", Call::string)?.unwrap_or_default();
    several_type(call, if delimiter.is_empty() { Type::Char } else { Type::String })
}

fn characters_type(call: &Call) -> Result<ColumnType> {
    Ok(ColumnType { element: Type::Char, array: call.arg(0).as_scalar().is_none() })
}

fn to_characters(call: &mut Call) -> Result<Value> {
    let texts =
        as_text(&call.column(0)?).map_err(|_| call.wrong(0, "a string or a vector of strings"))?;
    let (mut bytes, mut ends) = (Vec::new(), Vec::with_capacity(texts.len()));
    for row in 0..texts.len() {
        memory::check_rows(bytes.len() + texts.bytes(row).len(), 1)?;
        bytes.extend_from_slice(texts.bytes(row));
        ends.push(bytes.len() as u32);
    }
    let rows = Arrays::new(ends, characters(&bytes))?;
    let result =
        if call.arg(0).as_scalar().is_some() { rows.row(0) } else { Column::from_arrays(rows) };
    Ok(result.into())
}

fn tested(call: &Call, test: impl Fn(&str) -> bool) -> Result<Value> {
    measure_texts(call, Type::Bool, test)
}

fn consists_of(text: &str, test: impl Fn(&u8) -> bool) -> bool {
    !text.is_empty() && text.as_bytes().iter().all(test)
}

fn is_alphabetic(text: &str) -> bool {
    consists_of(text, u8::is_ascii_alphabetic)
}

fn is_digits(text: &str) -> bool {
    consists_of(text, u8::is_ascii_digit)
}

fn is_alphanumeric(text: &str) -> bool {
    consists_of(text, u8::is_ascii_alphanumeric)
}

fn is_space(text: &str) -> bool {
    consists_of(text, u8::is_ascii_whitespace)
}

fn has(text: &str, test: impl Fn(&u8) -> bool) -> bool {
    text.as_bytes().iter().any(test)
}

fn is_upper(text: &str) -> bool {
    has(text, u8::is_ascii_uppercase) && !has(text, u8::is_ascii_lowercase)
}

fn is_lower(text: &str) -> bool {
    has(text, u8::is_ascii_lowercase) && !has(text, u8::is_ascii_uppercase)
}

fn is_title(text: &str) -> bool {
    let mut words = text.as_bytes().split(|byte| !byte.is_ascii_alphabetic());
    let is_titled = |word: &[u8]| {
        word.iter().enumerate().all(|(at, letter)| letter.is_ascii_uppercase() == (at == 0))
    };
    words.all(is_titled) && has(text, u8::is_ascii_alphabetic)
}
