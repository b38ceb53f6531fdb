//! A group whose own values leave its calculation without an answer is null, as it is in DolphinDB.

use crate::error::{ErrorKind, Result};
use crate::function::Host;

/// A group's outcome, which is an error only if it ends the query.
pub fn judge<T>(outcome: Result<T>, forgives: bool) -> Result<Result<T>> {
    match outcome {
        Err(error) if !forgives || !matches!(error.kind, ErrorKind::Degenerate) => Err(error),
        outcome => Ok(outcome),
    }
}

/// Each group's result, or with a warning none.
pub fn forgive<T>(host: &mut dyn Host, outcomes: Vec<Result<T>>) -> Vec<Option<T>> {
    let mut failures = outcomes.iter().filter_map(|outcome| outcome.as_ref().err());
    if let Some(first) = failures.next() {
        let (failed, all) = (1 + failures.count(), outcomes.len());
        host.warn(&format!("the result is null for {failed} of {all} groups: {first}"));
    }
    outcomes.into_iter().map(Result::ok).collect()
}
