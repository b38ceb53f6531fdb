//! Finding and replacing text: plainly, by wildcards and by regular expressions.

use crate::builtins::shared::as_text;
use crate::builtins::shared::each_text;
use crate::kernels::wildcards::Wildcards;
use std::cell::RefCell;

use regex::{NoExpand, Regex};

use super::{each_to_several};
use crate::column::{Column, Scalar, Type, memory};
use crate::error::{Result, bail};
use crate::function::{Call, Intrinsic, builtins, lift};
use crate::kernels::elementwise::{paired_len, paired_row};
use crate::value::Value;

builtins! {
    /// Whether the string matches a pattern, in which `%` is any text and `?` any one character.
    "like(X, pattern)", Elementwise, |call| like(call, true), intrinsic = Intrinsic::Like;
    /// The opposite of `like`.
    "notLike(X, pattern)", Elementwise, |call| like(call, false);
    /// As `like`, ignoring case.
    "ilike(X, pattern)", Elementwise, |call| {
        let pattern = Wildcards::new(&call.string(1)?.to_lowercase());
        each_text(call, Type::Bool, |text| Ok(pattern.matches(&text.to_lowercase()).into()))
    };
    /// Whether the string starts with `str`.
    "startsWith(X, str)", Elementwise, |call| compare(call, Type::Bool, |text, part| text.starts_with(part).into());
    /// Whether the string ends with `str`.
    "endsWith(X, str)", Elementwise, |call| compare(call, Type::Bool, |text, part| text.ends_with(part).into());
    /// The position of the first occurrence of `str`, or -1.
    "strpos(X, str)", Elementwise, |call| compare(call, Type::Int, |text, part| position(text.find(part))), aliases = "strFind";
    /// With every occurrence of `pattern` replaced.
    "strReplace(str, pattern, replacement)", Elementwise, |call| {
        let (pattern, replacement) = (call.string(1)?, call.string(2)?);
        each_text(call, Type::String, |text| {
            check_growth(text, &replacement, || text.matches(&pattern).count())?;
            Ok(if pattern.is_empty() { text.into() } else { text.replace(&pattern, &replacement).into() })
        })
    };
    /// The position of the first match of a regular expression at or after `offset`, or -1.
    "regexFind(str, pattern, [offset])", Elementwise, |call| {
        let search = Search::new(call, 2)?;
        each_text(call, Type::Int, |text| Ok(position(search.regex.find(search.rest(text)).map(|found| text.len() - search.rest(text).len() + found.start()))))
    };
    /// The number of matches of a regular expression from `offset` on.
    "regexCount(str, pattern, [offset=0])", Elementwise, |call| {
        let search = Search::new(call, 2)?;
        each_text(call, Type::Int, |text| Ok(search.matches(text).count().into()))
    };
    /// The first match of a regular expression that is not empty, or all of them.
    "regexFindStr(str, pattern, [onlyFirst=true], [offset])", Elementwise, |call| {
        let search = Search::new(call, 3)?;
        match call.optional(2, Call::bool)?.unwrap_or(true) {
            true => each_text(call, Type::String, |text| Ok(search.matches(text).next().unwrap_or_default().into())),
            false => each_to_several(call, |text| Value::strings(search.matches(text)), Value::tuple),
        }
    };
    /// With every match of a regular expression from `offset` on replaced. `$1` in `replacement` is the first group.
    "regexReplace(str, pattern, replacement, [offset])", Elementwise, replace;
}

fn position(found: Option<usize>) -> Scalar {
    found.map_or((-1).into(), Scalar::from)
}

fn like(call: &Call, wanted: bool) -> Result<Value> {
    if call.arg(1).as_vector().is_some() {
        return compare(call, Type::Bool, |text, pattern| {
            (Wildcards::new(pattern).matches(text) == wanted).into()
        });
    }
    let pattern = Wildcards::new(&call.string(1)?);
    each_text(call, Type::Bool, |text| Ok((pattern.matches(text) == wanted).into()))
}

/// Applies a function to each string and the second argument, which may be as many strings.
fn compare(call: &Call, result: Type, function: impl Fn(&str, &str) -> Scalar) -> Result<Value> {
    if call.arg(1).as_vector().is_none() {
        let other = call.string(1)?;
        return each_text(call, result, |text| Ok(function(text, &other)));
    }
    lift::zip(call.args, |columns| {
        let (left, right) = (as_text(&columns[0])?, as_text(&columns[1])?);
        let pair =
            |row| function(left.text(paired_row(&left, row)), right.text(paired_row(&right, row)));
        Column::from_scalars(result, (0..paired_len(&[&left, &right])?).map(pair))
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

struct Search {
    regex: Regex,
    offset: usize,
}

impl Search {
    fn new(call: &Call, offset_at: usize) -> Result<Search> {
        // Scripts call these functions in loops, and compiling costs far more than matching.
        thread_local!(static LAST: RefCell<Option<Regex>> = const { RefCell::new(None) });
        let pattern = from_posix(&call.string(1)?);
        let regex = match LAST
            .take()
            .filter(|last| last.as_str() == pattern)
            .map_or_else(|| Regex::new(&pattern), Ok)
        {
            Ok(regex) => regex,
            Err(cause) => {
                let cause = cause.to_string();
                bail!(
                    "pattern is not a valid regular expression: {}",
                    cause.rsplit("error: ").next().unwrap_or_default()
                )
            }
        };
        LAST.set(Some(regex.clone()));
        Ok(Search { regex, offset: call.optional(offset_at, Call::count)?.unwrap_or(0) })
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

/// Inside a POSIX bracket expression `[`, `&` and `~` are ordinary characters, but the regex crate nests and combines sets.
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

fn replace(call: &mut Call) -> Result<Value> {
    let (search, replacement) = (Search::new(call, 3)?, call.string(2)?);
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
    each_text(call, Type::String, |text| {
        let rest = search.rest(text);
        check_growth(text, &replacement, || search.regex.find_iter(rest).count())?;
        let replaced = if replacement.contains('$') {
            search.regex.replace_all(rest, &template)
        } else {
            search.regex.replace_all(rest, NoExpand(&replacement))
        };
        Ok(format!("{}{replaced}", &text[..text.len() - rest.len()]).into())
    })
}
