//! Windows merged from panes. A pane is a run of rows that no window divides, and only its summary
//! is kept.
//!
//! Which panes to merge is worked out once for all statistics, as a list of [`Operation`]s.

use std::borrow::Cow;

use super::accumulator::Folded;
use super::compute_type::{ComputeType, Row};
use super::incremental::{decode, encode};
use super::measure::Preparation;
use super::summary::Summary;
use crate::column::{Column, Scalar, Type};
use crate::error::{Result, bail};
use crate::kernels::store::{Store, Transactional};

/// Besides its own summary each pane has a partial one, of itself and some neighbours. A pane that
/// is `NO_ROW` stands for no rows.
#[derive(Debug, Clone, Copy)]
pub enum Operation {
    /// Adds the rows up to this one to their panes.
    Feed { end: u32 },
    /// The pane's partial summary is that of the pane `before`, and then its own.
    Prefix { pane: u32, before: u32 },
    /// The pane's partial summary is its own, and then that of the pane `after`.
    Suffix { pane: u32, after: u32 },
    /// Gives the statistic of two partial summaries and a pane's own.
    Report { suffix: u32, prefix: u32, last: u32 },
}

/// The arguments of a statistic for some new rows.
#[derive(Clone, Copy)]
pub enum Arguments<'a> {
    Columns(&'a [Column]),
    Row(&'a [&'a Scalar], &'a [Type]),
}

/// What one step does to the panes.
#[derive(Default)]
pub struct Plan {
    /// The pane of each new row, or `NO_ROW`.
    pub targets: Vec<u32>,
    pub operations: Vec<Operation>,
    /// How many panes there are.
    pub panes: usize,
}

/// One statistic's summary of each pane.
pub trait Summaries: Transactional + Send {
    fn result_type(&self) -> Type;

    /// Has the last argument changed before it is summarised.
    fn prepare_with(&mut self, prepare: Preparation);

    /// Carries out the plan and feeds the rows that are left. Gives what it reports, if anything.
    fn run(&mut self, plan: &Plan, arguments: Arguments) -> Result<Option<Column>>;

    /// Keeps only these panes, numbered afresh, and no partial summaries. Call it between steps.
    fn retain(&mut self, panes: &[u32]);

    fn save(&self) -> Vec<u8>;
    fn restore(&mut self, bytes: &[u8], panes: usize) -> Result<()>;
    fn byte_size(&self) -> usize;
}

struct Panes<S: Summary, O> {
    statistic: Folded<S, O>,
    result: Type,
    prepare: Option<Preparation>,
    own: Store<S>,
    partial: Vec<S>,
}

pub fn of<S: Summary, O: ComputeType>(
    statistic: &Folded<S, O>,
    result: Type,
) -> Box<dyn Summaries> {
    let (statistic, own) = (statistic.clone(), Store::default());
    Box::new(Panes { statistic, result, prepare: None, own, partial: Vec::new() })
}

impl<S: Summary, O: ComputeType> Panes<S, O> {
    fn feed(&mut self, rows: &[S::In], targets: &[u32]) {
        let panes = self.own.change_some(targets);
        for (row, &pane) in rows.iter().zip(targets) {
            if let Some(pane) = panes.get_mut(pane as usize) {
                pane.push(row);
            }
        }
    }

    #[inline]
    fn set_partial(&mut self, pane: u32, summary: S) {
        if self.partial.len() < self.own.len() {
            self.partial.resize(self.own.len(), S::default());
        }
        self.partial[pane as usize] = summary;
    }

    fn carry_out(&mut self, plan: &Plan, rows: &[S::In]) -> Result<Option<Column>> {
        self.own.grow(plan.panes, S::default);
        let (mut fed, mut results) = (0, Vec::new());
        for &operation in &plan.operations {
            let own = |pane: u32| self.own.get(pane as usize);
            let partial = |pane: u32| self.partial.get(pane as usize);
            match operation {
                Operation::Feed { end } => {
                    let new = fed..rows.len().min(end as usize);
                    fed = new.end;
                    self.feed(&rows[new.clone()], &plan.targets[new]);
                }
                Operation::Prefix { pane, before } => {
                    self.set_partial(pane, merged([partial(before), own(pane)]));
                }
                Operation::Suffix { pane, after } => {
                    self.set_partial(pane, merged([own(pane), partial(after)]));
                }
                Operation::Report { suffix, prefix, last } => {
                    let window = merged([partial(suffix), partial(prefix), own(last)]);
                    results.push(self.statistic.0.of(&window));
                }
            }
        }
        self.feed(&rows[fed..], &plan.targets[fed..]);
        (!results.is_empty()).then(|| O::write(self.result, results)).transpose()
    }
}

#[inline]
fn merged<S: Summary, const N: usize>(parts: [Option<&S>; N]) -> S {
    let mut parts = parts.into_iter().flatten();
    let mut whole = parts.next().cloned().unwrap_or_default();
    for part in parts {
        whole.merge(part);
    }
    whole
}

/// The arguments as columns, the last of them prepared.
fn columns<'a>(
    arguments: Arguments<'a>,
    prepare: &Option<Preparation>,
) -> Result<Cow<'a, [Column]>> {
    let mut columns = match arguments {
        Arguments::Columns(columns) => Cow::Borrowed(columns),
        Arguments::Row(values, types) => {
            let column =
                |(&value, &ty): (&&Scalar, &Type)| Column::from_scalars(ty, [value.clone()]);
            Cow::Owned(values.iter().zip(types).map(column).collect::<Result<_>>()?)
        }
    };
    if let Some(prepare) = prepare
        && let Some(last) = columns.to_mut().last_mut()
    {
        *last = prepare(last)?;
    }
    Ok(columns)
}

impl<S: Summary, O> Transactional for Panes<S, O> {
    fn commit(&mut self) {
        self.own.commit();
    }

    fn rollback(&mut self) {
        self.own.rollback();
    }
}

impl<S: Summary, O: ComputeType> Summaries for Panes<S, O> {
    fn result_type(&self) -> Type {
        self.result
    }

    fn prepare_with(&mut self, prepare: Preparation) {
        self.prepare = Some(prepare);
    }

    fn run(&mut self, plan: &Plan, arguments: Arguments) -> Result<Option<Column>> {
        match arguments {
            _ if plan.targets.is_empty() => self.carry_out(plan, &[]),
            Arguments::Row(values, _)
                if self.prepare.is_none()
                    && let Some(row) = S::In::of_scalars(values) =>
            {
                self.carry_out(plan, &[row])
            }
            _ => self.carry_out(plan, &S::In::read(&columns(arguments, &self.prepare)?)?),
        }
    }

    fn retain(&mut self, panes: &[u32]) {
        let kept: Vec<S> = panes.iter().map(|&pane| self.own[pane as usize].clone()).collect();
        self.own = kept.into();
        self.partial = Vec::new();
    }

    fn save(&self) -> Vec<u8> {
        encode(&self.own[..])
    }

    fn restore(&mut self, bytes: &[u8], panes: usize) -> Result<()> {
        let saved: Vec<S> = decode(bytes)?;
        if saved.len() != panes {
            bail!("the saved state of a function is damaged");
        }
        self.own = saved.into();
        self.partial = Vec::new();
        Ok(())
    }

    fn byte_size(&self) -> usize {
        self.own.byte_size() + size_of_val(&self.partial[..])
    }
}
