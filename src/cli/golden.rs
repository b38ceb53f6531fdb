//! The runners of `vaquita test`, for a Rust test harness.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::testing::{Runner, Sandbox};
use crate::eval::Echo;

/// Runs a script in a fresh node on the virtual clock, and gives all that it shows, errors
/// included.
pub fn transcript(script: &str) -> String {
    Sandbox::default()
        .run(|session, _| session.submit("<script>", script.as_bytes(), Echo::Values))
        .text
}

/// Runs a script that nobody has read, as a fuzzer does: it reaches only the files in `folder`, and
/// is interrupted after `patience`.
pub fn confined_transcript(script: &[u8], folder: &Path, patience: Duration) -> String {
    let shown = Sandbox { limit: Some(patience), ..Sandbox::default() }.run(|session, _| {
        let home = session.runtime.home.clone();
        home.set_folder(folder);
        home.confine(&[]);
        session.submit("<script>", script, Echo::Values)
    });
    shown.text
}

/// The files under a folder that `vaquita test --bless` would run, in order.
pub fn find(folder: &Path) -> Vec<PathBuf> {
    super::testing::find(folder, true)
}

/// Tests a script or a Markdown page as `vaquita test` does, or with `bless`, rewrites the expected
/// output.
///
/// # Errors
/// What each failed case showed.
pub fn check(file: &Path, bless: bool) -> Result<(), String> {
    let outcomes = Runner { bless, ..Runner::default() }.run(file);
    let failures: String = outcomes.iter().filter_map(|outcome| outcome.complaint(file)).collect();
    if failures.is_empty() { Ok(()) } else { Err(failures) }
}
