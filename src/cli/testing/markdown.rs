//! The examples in a Markdown page, against the results that the page prints.
//!
//! A block that a `text` block follows is a whole script with its exact output. The other blocks
//! share one session, and are checked by `// output` comments and by the tables that follow them,
//! as in DolphinDB's manual.

use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::runner::{Outcomes, Runner, difference};
use crate::cli::settle;
use crate::error::Result;
use crate::eval::Echo;
use crate::value::{Fit, Value};

struct Fenced<'a> {
    language: &'a str,
    /// The lines between the fences, from zero.
    lines: Range<usize>,
}

enum Printed {
    Text(String),
    /// The names of the columns, then each row.
    Table(Vec<Vec<String>>),
}

/// Code of the shared session, up to a printed result or the end of its block.
struct Step {
    first_line: usize,
    code: String,
    result: Option<Printed>,
}

impl Runner {
    pub(super) fn page(&self, file: &Path, bytes: &[u8], outcomes: &mut Outcomes) {
        let page = crate::syntax::decode(bytes).text;
        let lines: Vec<&str> = page.lines().collect();
        let text = |range: &Range<usize>| {
            lines[range.clone()].iter().flat_map(|line| [line, "\n"]).collect::<String>()
        };
        let (blocks, mut steps, mut blessed) = (fenced_blocks(&lines), Vec::new(), Vec::new());
        for (position, block) in blocks.iter().enumerate() {
            if !["", "dolphindb", "dos"].contains(&&*block.language.to_lowercase()) {
                continue;
            }
            let after =
                (block.lines.end + 1..lines.len()).find(|&line| !lines[line].trim().is_empty());
            let follows =
                |next: &&Fenced| next.language == "text" && Some(next.lines.start - 1) == after;
            let Some(output) =
                blocks.get(position + 1).filter(follows).filter(|_| !block.language.is_empty())
            else {
                split_steps(
                    &lines,
                    block.lines.clone(),
                    after.and_then(|line| table(&lines[line..])),
                    &mut steps,
                );
                continue;
            };
            let case = format!("line {}", block.lines.start + 1);
            if !self.is_chosen(file, &case) {
                continue;
            }
            let (script, expected) = (text(&block.lines), text(&output.lines));
            let shown = self.sandbox.run(|session, _| {
                session.script_folder = file.with_file_name("");
                session.submit("<script>", script.as_bytes(), Echo::Values)
            });
            let is_expected =
                shown.text.lines().map(str::trim_end).eq(expected.lines().map(str::trim_end));
            let failure = if shown.timed_out {
                self.failure(&shown)
            } else if is_expected {
                None
            } else if self.bless {
                blessed.push((output.lines.clone(), shown.text));
                None
            } else {
                Some(difference(&expected, &shown.text))
            };
            outcomes.add(&case, failure);
        }
        let is_checked = |step: &Step| step.result.is_some() && self.is_chosen(file, &step.name());
        if let Some(last) = steps.iter().rposition(is_checked) {
            self.shared_steps(file, &steps[..=last], outcomes);
        }
        if !blessed.is_empty() && std::str::from_utf8(bytes).is_err() {
            outcomes.add(
                "",
                Some(format!("cannot rewrite {}, because it is not UTF-8", file.display())),
            );
        } else if !blessed.is_empty() {
            let mut lines = lines.clone();
            blessed
                .iter()
                .rev()
                .for_each(|(range, shown)| drop(lines.splice(range.clone(), shown.lines())));
            if let Err(cause) = std::fs::write(file, lines.join("\n") + "\n") {
                outcomes.add("", Some(format!("cannot write {}: {cause}", file.display())));
            }
        }
    }

    fn shared_steps(&self, file: &Path, steps: &[Step], outcomes: &mut Outcomes) {
        self.sandbox.run(|session, recorder| {
            session.script_folder = file.with_file_name("");
            // A block without a result may be a fragment, so its error only serves to explain the
            // next failure.
            let mut earlier = String::new();
            for step in steps {
                let script = format!("line://{}\n{}", step.first_line + 1, step.code);
                let outcome =
                    session.submit(&file.to_string_lossy(), script.as_bytes(), Echo::Nothing);
                let value = outcome.clone().unwrap_or_default();
                settle(session, outcome);
                let shown = recorder.take(&session.runtime);
                match &step.result {
                    None => earlier.extend(self.failure(&shown)),
                    Some(printed) if self.is_chosen(file, &step.name()) => {
                        let failure = self.failure(&shown).or_else(|| {
                            printed
                                .compare(&value, &shown.text)
                                .unwrap_or_else(|error| Some(error.to_string()))
                        });
                        let earlier = std::mem::take(&mut earlier);
                        outcomes.add(&step.name(), failure.map(|failure| earlier + &failure));
                    }
                    Some(_) => {}
                }
            }
            Ok(Value::Nothing)
        });
    }
}

impl Step {
    fn name(&self) -> String {
        format!("line {}", self.first_line + self.code.trim_end().lines().count())
    }
}

fn fenced_blocks<'a>(lines: &[&'a str]) -> Vec<Fenced<'a>> {
    let fence = |line: &str| line.trim_start().bytes().take_while(|&byte| byte == b'`').count();
    let (mut blocks, mut at) = (Vec::new(), 0);
    while let Some(open) = (at..lines.len()).find(|&line| fence(lines[line]) >= 3) {
        let closes =
            |&line: &usize| fence(lines[line]) >= fence(lines[open]).max(lines[line].trim().len());
        let close = (open + 1..lines.len()).find(closes).unwrap_or(lines.len());
        blocks.push(Fenced {
            language: lines[open].trim().trim_start_matches('`').trim(),
            lines: open + 1..close,
        });
        at = close + 1;
    }
    blocks
}

/// The table that these lines start with.
fn table(lines: &[&str]) -> Option<Printed> {
    let cells = |line: &&str| {
        let inner = line.trim().strip_prefix('|')?;
        let cells = inner.strip_suffix('|').unwrap_or(inner).split('|');
        Some(cells.map(|cell| cell.trim().replace("\\_", "_")).collect())
    };
    let mut rows: Vec<Vec<String>> = lines.iter().map_while(cells).collect();
    (rows.len() >= 2).then(|| {
        rows.remove(1);
        Printed::Table(rows)
    })
}

fn split_steps(lines: &[&str], block: Range<usize>, table: Option<Printed>, steps: &mut Vec<Step>) {
    static MARK: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)(//|/\*)\s*output\s*(?:[:：](.*)|$)").expect("the pattern is valid")
    });
    let mut step = Step { first_line: block.start, code: String::new(), result: None };
    let mut rest = block.clone().peekable();
    while let Some(at) = rest.next() {
        let Some(mark) = MARK.captures(lines[at]) else {
            step.code.extend([lines[at], "\n"]);
            continue;
        };
        step.code += &lines[at][..mark.get_match().start()];
        let mut printed = mark.get(2).map_or("", |text| text.as_str().trim()).to_owned();
        if &mark[1] == "/*" {
            while !printed.trim_end().ends_with("*/")
                && let Some(at) = rest.next()
            {
                printed.extend(["\n", lines[at]]);
            }
            printed = printed.trim_end().trim_end_matches("*/").to_owned();
        } else if printed.is_empty() {
            // The result is the comment that follows, or else the lines up to a blank one.
            let is_comment = |at: &usize| lines[*at].trim_start().starts_with("//");
            let commented = rest.peek().is_some_and(is_comment);
            while let Some(at) =
                rest.next_if(
                    |at| if commented { is_comment(at) } else { !lines[*at].trim().is_empty() },
                )
            {
                printed.extend([lines[at].trim_start().trim_start_matches("//"), "\n"]);
            }
        }
        step.result = Some(Printed::Text(printed));
        let first_line = rest.peek().copied().unwrap_or(block.end);
        steps.push(std::mem::replace(
            &mut step,
            Step { first_line, code: String::new(), result: None },
        ));
    }
    if !step.code.trim().is_empty() {
        steps.push(Step { result: table, ..step });
    }
}

impl Printed {
    /// How the result differs from a step's value, or if it has none, from what it printed.
    fn compare(&self, value: &Value, output: &str) -> Result<Option<String>> {
        let (agrees, actual) = match (self, value) {
            (Printed::Table(rows), Value::Table(table)) => {
                let frame = table.read()?;
                let cells = |row| {
                    frame
                        .columns()
                        .iter()
                        .map(|column| Value::cell(column, row).to_string())
                        .collect()
                };
                let actual: Vec<Vec<String>> = [frame.names().to_vec()]
                    .into_iter()
                    .chain((0..frame.rows()).map(cells))
                    .collect();
                let same_row = |(a, b): (&Vec<String>, &Vec<String>)| {
                    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| reads_the_same(a, b))
                };
                (
                    rows.len() == actual.len() && rows.iter().zip(&actual).all(same_row),
                    Printed::Table(actual).text(),
                )
            }
            _ => {
                let actual = if matches!(value, Value::Nothing) {
                    output.to_owned()
                } else {
                    value.show(Fit::ALL)?
                };
                (reads_the_same(&self.text(), &actual), Printed::Text(actual).text())
            }
        };
        Ok((!agrees).then(|| difference(&self.text(), &actual)))
    }

    fn text(&self) -> String {
        match self {
            Printed::Text(text) => text.trim().to_owned() + "\n",
            Printed::Table(rows) => {
                rows.iter().map(|row| format!("| {} |\n", row.join(" | "))).collect()
            }
        }
    }
}

/// Pages write a space where a timestamp has its `T`.
fn without_time_mark(word: &str) -> &str {
    word.strip_prefix('T')
        .filter(|hour| hour.len() == 2 && hour.parse::<u8>().is_ok())
        .unwrap_or(word)
}

/// Spacing, quotes and rules make no difference, and a printed fraction may be rounded.
fn reads_the_same(printed: &str, actual: &str) -> bool {
    static WORD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"->|\d{4}\.\d\d\.\d\d|-?[\w.]+(?:[-+]\d+)?|[^\s"'|-]"#)
            .expect("the pattern is valid")
    });
    let words = |text| {
        WORD.find_iter(text).map(|word| without_time_mark(word.as_str())).collect::<Vec<_>>()
    };
    let same =
        |(printed, actual): (&&str, &&str)| match (printed.parse::<f64>(), actual.parse::<f64>()) {
            _ if printed == actual => true,
            (Ok(a), Ok(b)) if printed.contains(['e', 'E']) => (a - b).abs() <= a.abs() * 1e-6,
            (Ok(a), Ok(b)) => {
                printed.split_once('.').map_or(a == b && actual.contains('.'), |(_, digits)| {
                    (a - b).abs()
                        <= 0.500_001 * 10_f64.powi(-(digits.len() as i32)) + a.abs() * 1e-14
                })
            }
            _ => false,
        };
    let (printed, actual) = (words(printed), words(actual));
    printed.len() == actual.len() && printed.iter().zip(&actual).all(same)
}
