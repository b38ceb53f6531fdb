//! Folding rows into the panes of the aggregates that can be merged.

use rayon::prelude::*;
use smallvec::SmallVec;

use crate::column::{Column, PARALLEL_ROWS, Type};
use crate::error::Result;
use crate::expr::BoundExpr;
use crate::kernels::stats::panes::{Arguments, Plan, Summaries};

/// An aggregate that is merged from panes.
pub struct Merged {
    pub summaries: Box<dyn Summaries>,
    /// Constants, or registers of the program that computes arguments.
    pub args: Vec<BoundExpr>,
    pub types: Vec<Type>,
    /// What the step's plans have reported so far.
    pub reported: Vec<Column>,
}

impl Merged {
    pub fn take_reported(&mut self) -> Result<Column> {
        match &self.reported[..] {
            [_] => Ok(self.reported.remove(0)),
            _ => Column::concat(&std::mem::take(&mut self.reported)),
        }
    }
}

/// One aggregate's arguments for some rows.
pub type Columns = SmallVec<[Column; 2]>;

/// Carries out a plan for each aggregate, with its arguments.
pub fn carry_out(merged: &mut [Merged], plan: &Plan, arguments: &[Columns]) -> Result<()> {
    let run = |(merged, columns): (&mut Merged, &Columns)| {
        merged.reported.extend(merged.summaries.run(plan, Arguments::Columns(columns))?);
        Ok(())
    };
    if plan.targets.len() * merged.len() < PARALLEL_ROWS {
        return merged.iter_mut().zip(arguments).try_for_each(run);
    }
    merged.par_iter_mut().zip(arguments).with_max_len(1).try_for_each(run)
}

/// The aggregates with a plan to carry out, away from their engine so that it can make the next.
pub struct Fold {
    pub(super) merged: Vec<Merged>,
    pub(super) plan: Plan,
    pub(super) arguments: Vec<Columns>,
    pub(super) outcome: Result<()>,
}

impl Fold {
    pub fn run(&mut self) {
        self.outcome = carry_out(&mut self.merged, &self.plan, &self.arguments);
    }
}
