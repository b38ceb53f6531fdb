//! A group whose own values make its calculation fail is null, as it is in DolphinDB.

use crate::error::{Error, ErrorKind, Result};
use crate::expr::BoundExpr;
use crate::function::Host;

/// Which failures of one group leave the others their results.
#[derive(Clone, Copy, PartialEq)]
pub enum Tolerance {
    None,
    /// For a formula with effects, which must not go on after just any error.
    Degenerate,
    /// Also any ordinary error that some other group does not have.
    Ordinary,
}

impl Tolerance {
    pub fn of(formula: &BoundExpr, forgives: bool) -> Tolerance {
        match (forgives, formula.is_pure()) {
            (false, _) => Tolerance::None,
            (true, false) => Tolerance::Degenerate,
            (true, true) => Tolerance::Ordinary,
        }
    }

    /// A group's outcome, which is an error only if it ends the query.
    pub fn judge<T>(self, outcome: Result<T>) -> Result<Result<T>> {
        match (outcome.as_ref().map_err(|error| &error.kind), self) {
            (Ok(_), _)
            | (Err(ErrorKind::Degenerate), Tolerance::Degenerate | Tolerance::Ordinary)
            | (Err(ErrorKind::Runtime), Tolerance::Ordinary) => Ok(outcome),
            _ => outcome.map(Ok),
        }
    }
}

/// Each group's result, or with a warning none. An ordinary error of every group is the script's.
pub fn forgive<T>(host: &mut dyn Host, outcomes: Vec<Result<T>>) -> Result<Vec<Option<T>>> {
    let failures: Vec<&Error> =
        outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).collect();
    let is_ordinary = |error: &&&Error| !matches!(error.kind, ErrorKind::Degenerate);
    if let Some(&error) =
        failures.iter().find(is_ordinary).filter(|_| failures.len() == outcomes.len())
    {
        return Err(error.clone());
    }
    if let Some(first) = failures.first() {
        let (failed, all) = (failures.len(), outcomes.len());
        host.warn(&format!("the result is null for {failed} of {all} groups: {first}"));
    }
    Ok(outcomes.into_iter().map(Result::ok).collect())
}
