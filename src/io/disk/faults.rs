//! Makes the operations on one folder fail, from the nth on.

use std::io;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

struct Plan {
    folder: PathBuf,
    successes_left: usize,
    failures_left: usize,
    has_failed: bool,
}

static PLANS: Mutex<Vec<Plan>> = Mutex::new(Vec::new());

/// Lets some operations under a folder succeed, and then fails some.
pub fn plan(folder: &Path, successes: usize, failures: usize) {
    let folder = folder.to_owned();
    PLANS.lock().push(Plan {
        folder,
        successes_left: successes,
        failures_left: failures,
        has_failed: false,
    });
}

pub fn has_failed(folder: &Path) -> bool {
    PLANS.lock().iter().any(|plan| plan.folder == folder && plan.has_failed)
}

/// Ends a plan, and tells whether it failed anything.
pub fn heal(folder: &Path) -> bool {
    PLANS.lock().extract_if(.., |plan| plan.folder == folder).any(|plan| plan.has_failed)
}

pub fn before_operation(path: &Path) -> io::Result<()> {
    match PLANS.lock().iter_mut().find(|plan| path.starts_with(&plan.folder)) {
        Some(plan) if plan.successes_left > 0 => plan.successes_left -= 1,
        Some(plan) if plan.failures_left > 0 => {
            plan.failures_left -= 1;
            plan.has_failed = true;
            return Err(io::Error::other("injected fault"));
        }
        _ => {}
    }
    Ok(())
}
