//! `vaquita test`: unit-test files, scripts beside their expected output, and the examples in
//! Markdown pages.

mod junit;
mod markdown;
mod runner;
pub mod sandbox;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::time::Duration;

use clap::Args;
use runner::Outcome;
pub use runner::{Choice, Runner};
pub use sandbox::Sandbox;

use super::terminal::Terminal;
use super::{ClockKind, Options, files_under};
use crate::error::{Error, Result};
use crate::eval::{Console, TestFile};

/// The arguments of `vaquita test`.
#[derive(Args)]
pub struct Test {
    /// Test files, scripts, Markdown pages, or folders of them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Runs only the cases whose name or file contains this text
    #[arg(short = 'k', long, value_name = "TEXT")]
    filter: Option<String>,
    /// Writes what scripts show as their expected output
    #[arg(long, conflicts_with = "shuffle")]
    bless: bool,
    /// How long one case may take
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = parse_seconds)]
    timeout: Duration,
    /// How many files run at once [default: the number of processors, or 1 with --home]
    #[arg(short, long, value_name = "N")]
    jobs: Option<std::num::NonZeroUsize>,
    /// Also writes the results as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

fn parse_seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds
        .filter(|seconds| !seconds.is_zero())
        .ok_or_else(|| "expected a positive number of seconds".into())
}

/// Folders that hold what tests use, and no tests.
pub const SUPPORT_FOLDERS: [&str; 2] = ["modules", "setup"];

/// The tests under a folder.
pub fn find(folder: &Path, bless: bool) -> Vec<PathBuf> {
    files_under(folder, &SUPPORT_FOLDERS).into_iter().filter(|file| is_test(file, bless)).collect()
}

/// A script with nothing to judge it by is no test, unless it is about to be blessed.
pub fn is_test(file: &Path, bless: bool) -> bool {
    let has_statement = |word| {
        let text = crate::syntax::decode(&std::fs::read(file).unwrap_or_default()).text;
        text.lines().any(|line| line.trim_start().starts_with(word))
    };
    match &*super::ending(file) {
        "md" => true,
        "dos" if file.with_extension("out").exists() || !case_names(file).is_empty() => true,
        "dos" => !has_statement("module ") && (bless || has_statement("assert")),
        "txt" => !case_names(file).is_empty(),
        _ => false,
    }
}

/// The names of a file's `@testing` cases, in order.
pub fn case_names(file: &Path) -> Vec<String> {
    let cases = TestFile::new("", &std::fs::read(file).unwrap_or_default()).cases;
    cases.into_iter().map(|case| case.name).collect()
}

impl Test {
    pub(super) fn run(&self, options: &Options) -> bool {
        self.report(options).unwrap_or_else(|error| {
            Terminal::default().report(&error);
            false
        })
    }

    fn report(&self, options: &Options) -> Result<bool> {
        let console = Terminal::default();
        let files: Vec<PathBuf> = self
            .paths
            .iter()
            .flat_map(
                |path| if path.is_dir() { find(path, self.bless) } else { vec![path.clone()] },
            )
            .collect();
        let sandbox = Sandbox {
            modules: options.modules.clone(),
            home: options.home.clone(),
            limit: Some(self.timeout),
            shuffle: options.shuffle,
            has_real_clock: options.clock == Some(ClockKind::Real),
            ..Sandbox::default()
        };
        let runner = Runner {
            sandbox,
            bless: self.bless,
            choice: self.filter.clone().map_or(Choice::All, Choice::Containing),
        };
        let (mut results, mut passed, mut failed) = (Vec::new(), 0, 0);
        self.in_parallel(&runner, &files, |file, outcomes| {
            let complaints: Vec<String> =
                outcomes.iter().filter_map(|outcome| outcome.complaint(file)).collect();
            complaints.iter().try_for_each(|complaint| console.print(complaint))?;
            if complaints.is_empty() && !outcomes.is_empty() && !options.quiet {
                console.print(&format!("ok   {} ({})", file.display(), outcomes.len()))?;
            }
            passed += outcomes.len() - complaints.len();
            failed += complaints.len();
            results.push((file.to_owned(), outcomes));
            Ok(())
        })?;
        if passed + failed == 0 {
            console.report(&Error::new("no tests were found"));
        }
        console.print(&format!("{passed} passed, {failed} failed"))?;
        if let Some(path) = &self.junit {
            std::fs::write(path, junit::report(&results))
                .map_err(crate::io::failure("write", path))?;
        }
        Ok(failed == 0 && passed > 0)
    }

    /// Hands over each file's outcomes in the order of the files, whichever ends first.
    fn in_parallel(
        &self,
        runner: &Runner,
        files: &[PathBuf],
        mut done: impl FnMut(&Path, Vec<Outcome>) -> Result<()>,
    ) -> Result<()> {
        // Only one node at a time can write to a home folder.
        let cores = std::thread::available_parallelism().ok();
        let usual = cores.filter(|_| runner.sandbox.home.is_none());
        let jobs = self.jobs.or(usual).map_or(1, usize::from);
        let (taken, (sender, finished)) = (&AtomicUsize::new(0), mpsc::channel());
        std::thread::scope(|scope| {
            for sender in vec![sender; jobs.min(files.len())] {
                let positions = std::iter::repeat_with(|| taken.fetch_add(1, Relaxed));
                let mut positions = positions.take_while(|&position| position < files.len());
                scope.spawn(move || {
                    positions.all(|at| sender.send((at, runner.run(&files[at]))).is_ok())
                });
            }
            let (mut early, mut next) = (BTreeMap::new(), 0);
            for (position, outcomes) in finished {
                early.insert(position, outcomes);
                while let Some(outcomes) = early.remove(&next) {
                    done(&files[next], outcomes)?;
                    next += 1;
                }
            }
            Ok(())
        })
    }
}
