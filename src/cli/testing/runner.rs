//! Runs one test file of any kind.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use ahash::AHashSet;
use regex::Regex;
use similar::TextDiff;

use super::sandbox::{Sandbox, Shown};
use crate::eval::{Console, Echo, TestFile};
use crate::function::Host;
use crate::value::Value;

/// The settings that every test file is run with.
#[derive(Default)]
pub struct Runner {
    pub sandbox: Sandbox,
    pub bless: bool,
    pub choice: Choice,
}

/// Which cases run.
#[derive(Default)]
pub enum Choice {
    #[default]
    All,
    /// Those with this text in their name or their file's.
    Containing(String),
    Named(AHashSet<String>),
}

/// The result of one test case, and how long it took.
pub struct Outcome {
    /// Empty if the whole file is one case.
    pub case: String,
    pub failure: Option<String>,
    pub time: Duration,
}

impl Outcome {
    pub fn complaint(&self, file: &Path) -> Option<String> {
        let separator = if self.case.is_empty() { "" } else { ": " };
        Some(format!(
            "FAIL {}{separator}{}\n{}\n",
            file.display(),
            self.case,
            self.failure.as_ref()?.trim_end()
        ))
    }
}

/// The outcomes of one file, each timed from the one before.
pub(super) struct Outcomes {
    list: Vec<Outcome>,
    since: Instant,
}

impl Outcomes {
    pub fn add(&mut self, case: &str, failure: Option<String>) {
        let time = std::mem::replace(&mut self.since, Instant::now()).elapsed();
        self.list.push(Outcome { case: case.to_owned(), failure, time });
    }
}

pub(super) fn difference(expected: &str, actual: &str) -> String {
    TextDiff::from_lines(expected, actual).unified_diff().header("expected", "actual").to_string()
}

impl Runner {
    pub fn run(&self, file: &Path) -> Vec<Outcome> {
        let mut outcomes = Outcomes { list: Vec::new(), since: Instant::now() };
        match std::fs::read(file) {
            Err(cause) => {
                outcomes.add("", Some(format!("cannot read {}: {cause}", file.display())))
            }
            Ok(page) if crate::cli::ending(file) == "md" => self.page(file, &page, &mut outcomes),
            Ok(script) => match TestFile::new(&file.to_string_lossy(), &script) {
                tests if !tests.cases.is_empty() => self.cases(file, &tests, &mut outcomes),
                _ if self.is_chosen(file, "") => outcomes.add("", self.script(file)),
                _ => {}
            },
        }
        outcomes.list
    }

    pub(super) fn is_chosen(&self, file: &Path, case: &str) -> bool {
        match &self.choice {
            Choice::All => true,
            Choice::Containing(text) => {
                case.contains(text) || file.to_string_lossy().contains(text)
            }
            Choice::Named(names) => names.contains(case),
        }
    }

    /// The end of what a case showed, if it ran into an error or out of time.
    pub(super) fn failure(&self, shown: &Shown) -> Option<String> {
        const LAST_LINES: usize = 200;
        let text = match shown.text.rmatch_indices('\n').nth(LAST_LINES) {
            Some((cut, _)) => format!("...{}", &shown.text[cut..]),
            None => shown.text.clone(),
        };
        match self.sandbox.limit.filter(|_| shown.timed_out) {
            Some(limit) => {
                Some(format!("{text}timed out after {limit:?}; --timeout sets the limit"))
            }
            None => shown.has_error.then_some(text),
        }
    }

    fn cases(&self, file: &Path, tests: &TestFile, outcomes: &mut Outcomes) {
        if !tests.cases.iter().any(|case| self.is_chosen(file, &case.name)) {
            return;
        }
        let rest = self.sandbox.run(|session, recorder| {
            let (runtime, mut background) = (session.runtime.clone(), session.fork());
            session.run_cases(tests, &|case| self.is_chosen(file, case), &mut |verdict| {
                // A handler's error belongs to the case that published the rows.
                let late = crate::stream::Streams::catch_up(&mut *background).err();
                verdict.failures.iter().chain(&late).for_each(|failure| recorder.report(failure));
                outcomes.add(&verdict.case, self.failure(&recorder.take(&runtime)));
                !self.sandbox.is_stopped.load(Relaxed)
            });
            Ok(Value::Nothing)
        });
        if let Some(failure) = self.failure(&rest) {
            outcomes.add("(after the last case)", Some(failure));
        }
    }

    /// A script must show what its `.out` file holds. Without one, it must run to its end.
    fn script(&self, script: &Path) -> Option<String> {
        let shown = self.sandbox.run(|session, _| session.run_file(script, Echo::Values));
        let path = script.with_extension("out");
        if shown.timed_out || !(self.bless || path.exists()) {
            return self.failure(&shown);
        }
        let expected = std::fs::read(&path).map(|bytes| crate::syntax::decode(&bytes).text);
        match expected.map(|expected| {
            (
                without_folders(&expected),
                without_folders(&crate::syntax::decode(shown.text.as_bytes()).text),
            )
        }) {
            Ok((expected, actual)) if expected == actual => None,
            _ if self.bless => std::fs::write(&path, shown.text)
                .err()
                .map(|cause| format!("cannot write {}: {cause}", path.display())),
            Ok((expected, actual)) => Some(difference(&expected, &actual)),
            Err(cause) => Some(format!("cannot read {}: {cause}", path.display())),
        }
    }
}

/// An error names its script as the command line did, which must not decide whether a test passes.
fn without_folders(transcript: &str) -> String {
    static FOLDER: std::sync::LazyLock<Regex> = std::sync::LazyLock::new(|| {
        Regex::new(r"(--> |, called at ).*[/\\]").expect("the pattern is valid")
    });
    FOLDER.replace_all(transcript, "$1").into_owned()
}
