//! The runner of `vaquita test`, for the pytest plugin.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::cli::testing::{Choice, Runner, Sandbox};
pub use crate::cli::testing::{case_names, is_test};

/// One run of some of a file's cases. A file without cases has one, whose name is empty.
pub struct TestRun(Runner);

impl TestRun {
    pub fn new(cases: Vec<String>, modules: Vec<PathBuf>, limit: Duration, bless: bool) -> TestRun {
        let sandbox = Sandbox { modules, limit: Some(limit), ..Sandbox::default() };
        TestRun(Runner { sandbox, bless, choice: Choice::Named(cases.into_iter().collect()) })
    }

    /// Each case that ran, with its failure. A failure before the first case or
    /// after the last comes under a name of its own.
    pub fn run(&self, file: &Path) -> Vec<(String, Option<String>)> {
        let outcomes = self.0.run(file).into_iter();
        outcomes.map(|own| (own.case, own.failure)).collect()
    }

    /// Makes `run` return soon, from another thread.
    pub fn stop(&self) {
        self.0.sandbox.is_stopped.store(true, Relaxed);
    }
}
