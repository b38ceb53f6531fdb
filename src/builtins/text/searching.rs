//! Finding and replacing text: plainly, by wildcards and by regular expressions.

use std::cell::RefCell;
use std::fmt::{self, Write};

use ecow::EcoString;
use memchr::memmem::Finder;
use regex::{NoExpand, Regex};

use super::{each_to_several, several_type, string};
use crate::builtins::shared::{as_text, edit_texts, lifted_type, measure_texts};
use crate::column::{Column, ColumnType, Scalar, Type, memory};
use crate::error::{Result, error};
use crate::function::{Call, Intrinsic, builtins, lift};
use crate::kernels::elementwise::{paired_len, paired_row};
use crate::kernels::wildcards::{Wildcards, is_like};
use crate::value::Value;

builtins! {
    /// Whether the string matches a pattern, in which `%` is any text and `?` any one character.
    /// > like(["bid1", "bid10", "ask1"], "b%d?")
    /// [true,false,false]
    "like(X: text, pattern: text) -> BOOL", Elementwise, |call| like(call, true),
        intrinsic = Intrinsic::Like, scalar = |args| of_strings(args, is_like);
    /// The opposite of `like`.
    /// > notLike(["bid1", "ask1"], "bid%")
    /// [false,true]
    "notLike(X: text, pattern: text) -> BOOL", Elementwise, |call| like(call, false),
        scalar = |args| of_strings(args, is_unlike);
    /// As `like`, ignoring case.
    /// > ilike(["BID1", "ask1"], "bid%")
    /// [true,false]
    "ilike(X: text, pattern: string) -> BOOL", Elementwise, like_in_any_case;
    /// Whether the string starts with `str`.
    /// > startsWith(["600519", "000858"], "60")
    /// [true,false]
    "startsWith(X: text, str: text) -> BOOL",
        Elementwise, |call| compare(call, Type::Bool, starts_with),
        scalar = |args| of_strings(args, starts_with);
    /// Whether the string ends with `str`.
    /// > endsWith(["a.csv", "a.txt"], ".csv")
    /// [true,false]
    "endsWith(X: text, str: text) -> BOOL",
        Elementwise, |call| compare(call, Type::Bool, ends_with),
        scalar = |args| of_strings(args, ends_with);
    /// The position of the first occurrence of `str`, or -1.
    /// > strpos(["EUR/USD", "gold"], "/")
    /// [3,-1]
    "strpos(X: text, str: text) -> INT", Elementwise, find_plainly, aliases = "strFind",
        scalar = |args| of_strings(args, position_of);
    /// With every occurrence of `pattern` replaced.
    /// > strReplace("2024-05-17", "-", ".")
    /// 2024.05.17
    "strReplace(str: text, pattern: string, replacement: string) -> STRING",
        Elementwise, replace_plainly, scalar = replace_scalar;
    /// The position of the first match of a regular expression at or after `offset`, or -1.
    /// > regexFind(["lot 25", "none"], "[0-9]+")
    /// [4,-1]
    "regexFind(str: text, pattern: string, [offset: integer = 0]) -> INT",
        Elementwise, find_position;
    /// The number of matches of a regular expression from `offset` on.
    /// > regexCount("25 lots at 9.75", "[0-9]+")
    /// 3
    "regexCount(str: text, pattern: string, [offset: integer = 0]) -> INT",
        Elementwise, count_matches;
    /// The first match of a regular expression that is not empty, or all of them.
    /// > regexFindStr("25 lots at 9.75", "[0-9.]+", false)
    /// ["25","9.75"]
    "regexFindStr(str: text, pattern: string, [onlyFirst: bool = true], \
        [offset: integer = 0]) -> text", Elementwise, find_text, result_type = found_type;
    /// With every match of a regular expression from `offset` on replaced. `$1` in `replacement` is
    /// the first group.
    /// > regexReplace("EUR/USD", "(.+)/(.+)", "$2/$1")
    /// USD/EUR
    "regexReplace(str: text, pattern: string, replacement: string, \
        [offset: integer = 0]) -> STRING", Elementwise, replace;
}

fn position(found: Option<usize>) -> i32 {
    found.map_or(-1, |at| at as i32)
}

fn starts_with(text: &str, part: &str) -> bool {
    text.starts_with(part)
}

fn ends_with(text: &str, part: &str) -> bool {
    text.ends_with(part)
}

fn position_of(text: &str, part: &str) -> i32 {
    position(match part.as_bytes() {
        &[byte] => memchr::memchr(byte, text.as_bytes()),
        _ => text.find(part),
    })
}

fn is_unlike(text: &str, pattern: &str) -> bool {
    !is_like(text, pattern)
}

fn find_plainly(call: &mut Call) -> Result<Value> {
    if call.arg("str").as_vector().is_some() {
        return compare(call, Type::Int, position_of);
    }
    let part = call.string("str")?;
    let finder = Finder::new(&*part);
    measure_texts(call, Type::Int, |text| position(finder.find(text.as_bytes())))
}

/// Whether each string's matching the pattern is as `wanted`.
fn like(call: &Call, wanted: bool) -> Result<Value> {
    if call.arg("pattern").as_vector().is_some() {
        return compare(call, Type::Bool, |text, pattern| is_like(text, pattern) == wanted);
    }
    let pattern = call.string("pattern")?;
    let pattern = Wildcards::new(&pattern);
    measure_texts(call, Type::Bool, |text| pattern.matches(text) == wanted)
}

fn like_in_any_case(call: &mut Call) -> Result<Value> {
    let pattern = call.string("pattern")?.to_lowercase();
    let pattern = Wildcards::new(&pattern);
    measure_texts(call, Type::Bool, |text| pattern.matches(&text.to_lowercase()))
}

/// The scalar kernel of a function of two strings.
#[inline(always)]
fn of_strings<T: Into<Scalar>>(
    args: &[&Value],
    function: impl Fn(&str, &str) -> T,
) -> Option<Value> {
    let [text, other] = args else { return None };
    Some(Value::Scalar(function(string(text)?, string(other)?).into()))
}

/// Applies a function to each string and the second argument, which may be as many strings.
fn compare<T: Into<i64>>(
    call: &Call,
    result: Type,
    function: impl Fn(&str, &str) -> T,
) -> Result<Value> {
    if call.arg(1).as_vector().is_none() {
        let other = call.string(1)?;
        return measure_texts(call, result, |text| function(text, &other));
    }
    lift::zip(call.args, |columns| {
        let (left, right) = (as_text(&columns[0])?, as_text(&columns[1])?);
        let pair = |row| {
            function(left.text(paired_row(&left, row)), right.text(paired_row(&right, row))).into()
        };
        Ok(Column::from_i64s(result, (0..paired_len(&[&left, &right])?).map(pair).collect()))
    })
}

/// Replacing can multiply the length, so a result that may be large is measured first.
fn check_growth(text: &str, replacement: &str, matches: impl FnOnce() -> usize) -> Result<()> {
    const SMALL: usize = 1 << 24;
    if text.len().saturating_mul(replacement.len()) < SMALL {
        Ok(())
    } else {
        memory::check(3 * matches() * replacement.len())
    }
}

/// Writes a text with a replacement for each match of a pattern, which `find` looks for.
#[inline]
fn write_replaced(
    to: &mut impl Write,
    [mut text, pattern, replacement]: [&str; 3],
    find: impl Fn(&str) -> Option<usize>,
) -> fmt::Result {
    while !pattern.is_empty()
        && let Some(at) = find(text)
    {
        to.write_str(&text[..at])?;
        to.write_str(replacement)?;
        text = &text[at + pattern.len()..];
    }
    to.write_str(text)
}

fn check_replacing([text, pattern, replacement]: [&str; 3]) -> Result<()> {
    let matches = || if pattern.is_empty() { 0 } else { text.matches(pattern).count() };
    check_growth(text, replacement, matches)
}

fn replace_plainly(call: &mut Call) -> Result<Value> {
    let (pattern, replacement) = (call.string("pattern")?, call.string("replacement")?);
    let finder = Finder::new(&*pattern);
    edit_texts(call, Type::String, |text, results| {
        let texts = [text, &pattern, &replacement];
        check_replacing(texts)?;
        results.write(|all| write_replaced(all, texts, |rest| finder.find(rest.as_bytes())))
    })
}

fn replace_scalar(args: &[&Value]) -> Option<Value> {
    let [text, pattern, replacement] = args else { return None };
    let texts = [string(text)?, string(pattern)?, string(replacement)?];
    check_replacing(texts).ok()?;
    let (mut replaced, find) = (EcoString::new(), |rest: &str| position_of(rest, texts[1]));
    write_replaced(&mut replaced, texts, |rest| find(rest).try_into().ok()).ok()?;
    Some(Value::Scalar(replaced.into()))
}

/// A regular expression, and the byte at which to start looking for it.
struct Search {
    regex: Regex,
    offset: usize,
}

impl Search {
    fn new(call: &Call) -> Result<Search> {
        // Scripts call these functions in loops, and compiling costs far more than matching.
        thread_local!(static LAST: RefCell<Option<Regex>> = const { RefCell::new(None) });
        let pattern = from_posix(&call.string("pattern")?);
        let regex = match LAST.take() {
            Some(last) if last.as_str() == pattern => last,
            _ => Regex::new(&pattern).map_err(|cause| {
                let cause = cause.to_string();
                let fault = cause.rsplit("error: ").next().unwrap_or_default();
                error!("pattern is not a valid regular expression: {fault}")
            })?,
        };
        LAST.set(Some(regex.clone()));
        Ok(Search { regex, offset: call.count("offset")? })
    }

    fn rest<'t>(&self, text: &'t str) -> &'t str {
        &text[text.ceil_char_boundary(self.offset)..]
    }

    fn matches<'t>(&self, text: &'t str) -> impl Iterator<Item = &'t str> {
        self.regex
            .find_iter(self.rest(text))
            .map(|found| found.as_str())
            .filter(|found| !found.is_empty())
    }
}

/// Inside a POSIX bracket expression `[`, `&` and `~` are ordinary characters, but the regex crate
/// nests and combines sets.
fn from_posix(pattern: &str) -> String {
    let (mut translated, mut opened_at, mut rest) = (String::new(), None, pattern);
    while let Some(next) = rest.chars().next() {
        let length = match (next, opened_at) {
            ('\\', _) => rest.chars().take(2).map(char::len_utf8).sum(),
            ('[', Some(_))
                if let Some(end) = rest.find(":]").filter(|_| rest.starts_with("[:")) =>
            {
                end + 2
            }
            ('[' | '&' | '~', Some(_)) => {
                translated.push('\\');
                1
            }
            ('[', None) => {
                opened_at = Some(translated.len() + if rest.starts_with("[^") { 2 } else { 1 });
                1
            }
            (']', Some(start)) if translated.len() > start => {
                opened_at = None;
                1
            }
            _ => next.len_utf8(),
        };
        translated.push_str(&rest[..length]);
        rest = &rest[length..];
    }
    translated
}

fn find_position(call: &mut Call) -> Result<Value> {
    let search = Search::new(call)?;
    measure_texts(call, Type::Int, |text| {
        let rest = search.rest(text);
        position(search.regex.find(rest).map(|found| text.len() - rest.len() + found.start()))
    })
}

fn count_matches(call: &mut Call) -> Result<Value> {
    let search = Search::new(call)?;
    measure_texts(call, Type::Int, |text| search.matches(text).count() as i64)
}

fn find_text(call: &mut Call) -> Result<Value> {
    let search = Search::new(call)?;
    if call.flag("onlyFirst")? {
        edit_texts(call, Type::String, |text, found| {
            found.push(search.matches(text).next().unwrap_or(""))
        })
    } else {
        each_to_several(call, |text| Value::strings(search.matches(text)), Value::tuple)
    }
}

fn found_type(call: &Call) -> Result<ColumnType> {
    if call.flag("onlyFirst")? {
        lifted_type(call.args, Type::String)
    } else {
        several_type(call, Type::String)
    }
}

fn replace(call: &mut Call) -> Result<Value> {
    let (search, replacement) = (Search::new(call)?, call.string("replacement")?);
    // `$1x` must mean the first group and then `x`, and any other `$` is itself.
    let mut template = String::new();
    for (position, piece) in replacement.split('$').enumerate() {
        template += &match piece.split_at_checked(1) {
            _ if position == 0 => piece.to_owned(),
            Some((digit, rest))
                if digit.parse().is_ok_and(|group: usize| group < search.regex.captures_len()) =>
            {
                format!("${{{digit}}}{rest}")
            }
            _ => format!("$${piece}"),
        };
    }
    edit_texts(call, Type::String, |text, results| {
        let rest = search.rest(text);
        check_growth(text, &replacement, || search.regex.find_iter(rest).count())?;
        let replaced = if replacement.contains('$') {
            search.regex.replace_all(rest, &template)
        } else {
            search.regex.replace_all(rest, NoExpand(&replacement))
        };
        results.join([&text[..text.len() - rest.len()], &*replaced])
    })
}
