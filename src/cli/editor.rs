//! Help while typing at the prompt: completion, signature hints and highlighting.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use rustyline::Context;
use rustyline::completion::Completer;
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::hint::{Hint, Hinter};
use rustyline::validate::Validator;
use terminal_size::{Width, terminal_size};
use unicode_width::UnicodeWidthStr;

use super::repl::PROMPT;
use crate::builtins;
use crate::function::{Function, Host};
use crate::value::Value;

const KEYWORDS: &str = "and as asc assert between break by case catch cgroup const context \
    continue csort def defg delete desc distinct do else end exec false for from group having if \
    in insert into join like limit module mutable NULL on or order pivot return select set share \
    then throw timer top true try update use values when where while";

/// A string or a comment may still be open, since the line is being typed.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let comment = r"(?<comment>//.*|(?s:/\*.*?(?:\*/|$)))";
    let text = r#"(?<text>"(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.)*'?|`[\w.]*)"#;
    Regex::new(&format!(
        r"{comment}|{text}|(?<number>\d(?:\w|[.:]\d)*)|(?<name>\w+(?:::\w+)*!?)|\S"
    ))
    .expect("the pattern is valid")
});

/// The prompt's source of completions and hints: what the session knew when the prompt appeared.
#[derive(Default)]
pub struct Assistant {
    /// The earlier lines of the statement.
    pub earlier: String,
    functions: BTreeMap<String, Function>,
    /// Each variable, with its columns if it is a table.
    variables: BTreeMap<String, Vec<String>>,
}

/// The call whose arguments are being typed.
struct OpenCall<'a> {
    name: &'a str,
    /// Written as `x.name(`.
    is_method: bool,
    commas: usize,
}

impl Assistant {
    pub fn new(host: &dyn Host, earlier: String) -> Assistant {
        let built_in = builtins::all()
            .flat_map(|f| f.names().map(move |name| (name.to_owned(), Function::Builtin(f))));
        let own = host.session().script_functions().into_iter().flat_map(|function| {
            let short = function.name().rsplit("::").next().unwrap_or_default().to_owned();
            [(function.name().to_owned(), function.clone()), (short, function)]
        });
        let shared = host.runtime().shared.read().clone();
        let variables =
            shared.into_iter().chain(host.session().variables()).map(|(name, value)| match value {
                Value::Table(table) => (name.to_string(), table.schema().names().to_vec()),
                _ => (name.to_string(), Vec::new()),
            });
        Assistant {
            earlier,
            functions: built_in.chain(own).collect(),
            variables: variables.collect(),
        }
    }

    fn open_call<'a>(&self, typed: &'a str) -> Option<(&Function, OpenCall<'a>)> {
        let (mut open, mut last) = (Vec::new(), ["", ""]);
        for token in TOKEN.find_iter(typed).map(|token| token.as_str()) {
            match token {
                "(" | "{" => {
                    open.push(OpenCall { name: last[1], is_method: last[0] == ".", commas: 0 })
                }
                "[" => open.push(OpenCall { name: "", is_method: false, commas: 0 }),
                ")" | "}" | "]" => drop(open.pop()),
                "," => {
                    if let Some(call) = open.last_mut() {
                        call.commas += 1;
                    }
                }
                _ => {}
            }
            last = [last[1], token];
        }
        open.into_iter().rev().find_map(|call| Some((self.functions.get(call.name)?, call)))
    }

    /// The words that `start` may become, where `before` and `after` are the rest of the statement.
    fn candidates(&self, before: &str, start: &str, after: &str) -> Vec<String> {
        let matching = |words: Vec<String>| {
            let mut words: Vec<String> =
                words.into_iter().filter(|word| word.starts_with(start)).collect();
            words.sort();
            words.dedup();
            words
        };
        let functions = || self.functions.keys().cloned();
        if let Some(base) = before.strip_suffix('.') {
            let columns = matching(
                self.variables.get(&base[word_start(base)..]).cloned().unwrap_or_default(),
            );
            return if columns.is_empty() { matching(functions().collect()) } else { columns };
        }
        let words: Vec<&str> = [before, after]
            .iter()
            .flat_map(|text| TOKEN.find_iter(text))
            .map(|word| word.as_str())
            .collect();
        let mut near: Vec<String> =
            words.iter().filter_map(|word| self.variables.get(*word)).flatten().cloned().collect();
        if near.is_empty() && words.iter().any(|word| ["select", "exec"].contains(word)) {
            near.extend(self.variables.values().flatten().cloned());
        }
        if before.ends_with(['`', '"', '\'']) {
            return matching(near);
        }
        if let Some((function, _)) =
            self.open_call(before).filter(|_| before.trim_end().ends_with(['(', '{', ',']))
        {
            let names = function.parameters().into_iter().flat_map(|(names, _)| names.split('|'));
            near.extend(names.map(|name| format!("{name}=")));
        }
        // What belongs to this statement or this session is far likelier than one of a thousand
        // functions.
        let near = matching(near.into_iter().chain(self.variables.keys().cloned()).collect());
        if near.is_empty() {
            matching(functions().chain(KEYWORDS.split(' ').map(String::from)).collect())
        } else {
            near
        }
    }
}

fn word_start(text: &str) -> usize {
    let start =
        text.trim_end_matches(|c: char| c.is_alphanumeric() || matches!(c, '_' | ':')).len();
    // One colon makes a pair, and only two name a module.
    if text[start..].contains("::") {
        start
    } else {
        text.rfind(':').map_or(start, |colon| start.max(colon + 1))
    }
}

impl Completer for Assistant {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &Context,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        // A tab that indents a pasted line completes nothing.
        if line[..cursor].trim().is_empty() {
            return Ok((cursor, vec!["    ".into()]));
        }
        let start = word_start(&line[..cursor]);
        Ok((
            start,
            self.candidates(
                &format!("{}{}", self.earlier, &line[..start]),
                &line[start..cursor],
                &line[cursor..],
            ),
        ))
    }
}

/// Text to read, which no key inserts.
pub struct Signature(String);

impl Hint for Signature {
    fn display(&self) -> &str {
        &self.0
    }

    fn completion(&self) -> Option<&str> {
        None
    }
}

impl Hinter for Assistant {
    type Hint = Signature;

    /// The signature of the open call, from the parameter at hand.
    fn hint(&self, line: &str, cursor: usize, _: &Context) -> Option<Signature> {
        const CUT_SHORT: &str = ", ...)";
        let width = terminal_size().map_or(80, |(Width(width), _)| usize::from(width).max(1));
        let room = width - (line.width() + PROMPT.len()) % width;
        let typed = format!("{}{line}", self.earlier);
        let (function, call) = self.open_call(&typed).filter(|_| cursor == line.len())?;
        let signature = builtins::signature(function);
        let (_, list) = signature.split_once('(')?;
        let parameters: Vec<&str> = list.split(", ").collect();
        let passed = (call.commas + usize::from(call.is_method)).min(parameters.len() - 1);
        let mut hint = format!(
            "  {}({}{}",
            call.name,
            if passed > 0 { "..., " } else { "" },
            parameters[passed..].join(", ")
        );
        // A hint that wrapped would push the screen up.
        if hint.width() >= room {
            let cut = hint.floor_char_boundary(room.checked_sub(CUT_SHORT.len())?);
            hint.replace_range(hint[..cut].rfind(", ")?.., CUT_SHORT);
        }
        Some(Signature(hint))
    }
}

impl Highlighter for Assistant {
    fn highlight<'l>(&self, line: &'l str, _: usize) -> Cow<'l, str> {
        TOKEN.replace_all(line, |found: &Captures| {
            let token = &found[0];
            let style = match token {
                _ if found.name("comment").is_some() => "2",
                _ if found.name("text").is_some() => "32",
                _ if found.name("number").is_some() => "33",
                _ if KEYWORDS.split(' ').any(|keyword| keyword == token) => "35",
                _ if self.functions.contains_key(token) && !self.variables.contains_key(token) => {
                    "36"
                }
                _ => return token.to_owned(),
            };
            format!("\x1b[{style}m{token}\x1b[0m")
        })
    }

    fn highlight_hint<'h>(&self, hint: &'h str) -> Cow<'h, str> {
        format!("\x1b[2m{hint}\x1b[0m").into()
    }

    fn highlight_char(&self, _: &str, _: usize, kind: CmdKind) -> bool {
        kind != CmdKind::MoveCursor
    }
}

impl Validator for Assistant {}

impl rustyline::Helper for Assistant {}
