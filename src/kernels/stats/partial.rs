//! A statistic of groups whose rows come in batches: each batch is summarised by itself, and the
//! summaries are merged in order.

use std::any::Any;

use super::accumulator::Accumulator;
use super::compute_type::ComputeType;
use super::measure::Merge;
use crate::column::{Column, Type};
use crate::error::{Result, bail};

/// One statistic's summary of each group's rows so far.
pub trait Partial: Any + Send {
    /// Takes in the summaries of later rows. `groups` has the group here of each one there.
    fn merge(&mut self, later: &dyn Partial, groups: &[u32]) -> Result<()>;

    fn result_type(&self) -> Type;

    /// Each group's value, as the result's type or a wider one of the same kind.
    fn finish(&mut self, ty: Type) -> Result<Column>;
}

pub(super) struct States<A: Accumulator> {
    pub statistic: A,
    pub merge: Merge<A::State>,
    pub result: Type,
    pub states: Vec<A::State>,
}

impl<A: Accumulator> Partial for States<A> {
    fn merge(&mut self, later: &dyn Partial, groups: &[u32]) -> Result<()> {
        let later = (later as &dyn Any).downcast_ref::<Self>();
        let Some(later) = later.filter(|later| later.result == self.result) else {
            bail!("an aggregate's argument has one type in some rows and another in others")
        };
        for (summary, &group) in later.states.iter().zip(groups) {
            if self.states.len() <= group as usize {
                self.states.resize(group as usize + 1, A::State::default());
            }
            (self.merge)(&mut self.states[group as usize], summary);
        }
        Ok(())
    }

    fn result_type(&self) -> Type {
        self.result
    }

    fn finish(&mut self, ty: Type) -> Result<Column> {
        A::Out::write(
            ty,
            self.states.iter_mut().map(|state| self.statistic.report(state)).collect(),
        )
    }
}
