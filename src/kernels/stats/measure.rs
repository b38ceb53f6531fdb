//! A statistic bound to its argument types, from which every form of it is made.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::accumulator::{Accumulator, Folded, Recomputed, Report, Retractable, Sliding, Stacked};
use super::across::{self, Cells};
use super::compute_type::{ComputeType, Row, in_morsels};
use super::incremental::{Incremental, composite, incremental};
use super::order::Quantile;
use super::panes::{self, Summaries};
use super::partial::{Partial, States};
use super::scan::{Growing, Window};
use super::slider::{self, Slider};
use super::summary::Summary;
use super::top::{Selection, TopRows};
use crate::column::{Column, PARALLEL_ROWS, Type, prefetch};
use crate::error::Result;
use crate::kernels::groups::places;
use crate::kernels::sort::order_keys;

/// Argument columns, and the group of each of their rows. Without `groups`, all rows are in the
/// first.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    pub columns: &'a [Column],
    pub groups: Option<&'a [u32]>,
}

/// What a statistic needs to keep of its rows.
#[derive(Clone, Copy)]
pub enum Needs {
    /// Only a summary, which merges with others.
    Summary,
    /// The values at a rank or two.
    Ranks(Quantile),
    /// Each value once, since it counts them.
    DistinctValues,
    Rows,
}

/// A statistic with its options and types settled.
pub trait Measure: Send + Sync {
    fn result_type(&self) -> Type;
    fn needs(&self) -> Needs;
    /// The summary of each of `groups` groups, if that is all that it needs.
    fn partial(&self, batch: Batch, groups: usize) -> Result<Option<Box<dyn Partial>>>;
    /// One value for each of `groups` groups.
    fn reduce(&self, batch: Batch, groups: usize) -> Result<Column>;
    /// One value for each of `rows` rows, which have some of their values in each part.
    fn across(&self, parts: &[Cells], rows: usize) -> Result<Column>;
    /// The statistic of each row's window, or without one of all rows so far.
    fn running(&self, window: Option<Window>) -> Box<dyn Incremental>;
    /// As `running`, of the rows that come first by one more argument.
    fn running_top(&self, window: Option<Window>, selection: Selection) -> Box<dyn Incremental>;

    /// The statistic of windows that are merged from panes, if its parts can be merged.
    fn in_panes(&self) -> Option<Box<dyn Summaries>>;
    /// The statistic of windows that slide along the rows.
    fn slider(&self) -> Box<dyn Slider>;

    fn of_all(&self, columns: &[Column]) -> Result<Column> {
        self.reduce(Batch { columns, groups: None }, 1)
    }
}

pub(super) type Merge<S> = fn(&mut S, &S);
type InPanes<W> = fn(&W, Type) -> Box<dyn Summaries>;

/// The accumulator that suits each kind of frame.
struct Forms<W: Accumulator, G, M> {
    whole: W,
    needs: Needs,
    merge: Option<Merge<W::State>>,
    in_panes: Option<InPanes<W>>,
    growing: G,
    moving: M,
    result: Type,
}

pub fn summarised<S: Summary, O: ComputeType>(
    result: Type,
    report: impl Fn(&S) -> O + Send + Sync + 'static,
) -> Box<dyn Measure> {
    fn of<S: Summary, O: ComputeType>(
        result: Type,
        report: Arc<dyn Report<S, O>>,
    ) -> Box<dyn Measure> {
        let (whole, growing) = (Folded(report.clone()), Folded(report.clone()));
        let moving = Stacked(report);
        Box::new(Forms {
            whole,
            needs: Needs::Summary,
            merge: Some(S::merge),
            in_panes: Some(panes::of),
            growing,
            moving,
            result,
        })
    }
    of::<S, O>(result, Arc::new(report))
}

pub fn accumulated<W, G, M>(
    result: Type,
    needs: Needs,
    whole: W,
    growing: G,
    moving: M,
) -> Box<dyn Measure>
where
    W: Accumulator,
    G: Retractable,
    M: Sliding,
{
    Box::new(Forms { whole, needs, merge: None, in_panes: None, growing, moving, result })
}

pub fn recomputed<T: Row, O: ComputeType>(
    result: Type,
    formula: impl Fn(&[T]) -> O + Send + Sync + 'static,
) -> Box<dyn Measure> {
    let statistic = Recomputed::new(formula);
    accumulated(result, Needs::Rows, statistic.clone(), statistic.clone(), statistic)
}

fn feed<A: Accumulator>(statistic: &A, states: &mut [A::State], batch: Batch) -> Result<()> {
    in_morsels(batch.columns, A::In::COLUMNS, &mut |morsel, start| {
        let rows = A::In::read(morsel)?;
        if let Some(groups) = batch.groups {
            let groups = &groups[start..];
            let coming = groups.get(32..).filter(|_| size_of_val(states) > 1 << 18).unwrap_or(&[]);
            for (at, (row, &group)) in rows.iter().zip(groups).enumerate() {
                if let Some(&group) = coming.get(at) {
                    prefetch(states, group as usize);
                }
                statistic.add(&mut states[group as usize], row);
            }
        } else {
            // A local state can stay in registers.
            let mut state = std::mem::take(&mut states[0]);
            statistic.add_all(&mut state, &rows);
            states[0] = state;
        }
        Ok(())
    })
}

type Work<'a> = &'a mut (dyn FnMut(Batch) -> Result<()> + Send);

/// Runs `work` on both halves of a batch at once. They are always two, so that rounding is the same
/// on every machine.
fn in_halves(batch: Batch, work: [Work; 2]) -> Result<()> {
    let rows = batch.columns[0].len();
    work.into_par_iter().zip([0..rows / 2, rows / 2..rows]).try_for_each(|(work, half)| {
        let columns = Column::slice_all(batch.columns, half.clone());
        work(Batch { columns: &columns, groups: batch.groups.map(|groups| &groups[half]) })
    })
}

fn is_worth_halving(columns: &[Column], groups: usize) -> bool {
    let rows = columns.first().map_or(0, Column::len);
    rows >= 2 * PARALLEL_ROWS
        && rows >= 8 * groups
        && columns.iter().all(|column| column.len() == rows)
}

impl<W: Accumulator, G: Sync, M: Sync> Forms<W, G, M> {
    fn states(&self, batch: Batch, groups: usize) -> Result<Vec<W::State>> {
        let whole = &self.whole;
        let mut states = vec![W::State::default(); groups];
        match self.merge {
            Some(merge) if is_worth_halving(batch.columns, groups) => {
                let mut later = vec![W::State::default(); groups];
                in_halves(
                    batch,
                    [&mut |half| feed(whole, &mut states, half), &mut |half| {
                        feed(whole, &mut later, half)
                    }],
                )?;
                for (state, later) in states.iter_mut().zip(&later) {
                    merge(state, later);
                }
            }
            _ => feed(whole, &mut states, batch)?,
        }
        Ok(states)
    }

    /// For states that hold their rows: those are moved together, and one group is held at a time.
    fn group_by_group(&self, columns: &[Column], ids: &[u32], groups: usize) -> Result<Column> {
        let (places, ranges) = places(ids.to_vec(), groups);
        let columns = Column::permute_all(columns, &places);
        let rows = W::In::read(&columns)?;
        let of_group = |range: Range<usize>| {
            let mut state = W::State::default();
            self.whole.add_all(&mut state, &rows[range]);
            self.whole.report(&mut state)
        };
        W::Out::write(self.result, ranges.into_par_iter().map(of_group).collect())
    }
}

impl<W: Accumulator, G: Retractable, M: Sliding> Measure for Forms<W, G, M> {
    fn result_type(&self) -> Type {
        self.result
    }

    fn needs(&self) -> Needs {
        self.needs
    }

    fn partial(&self, batch: Batch, groups: usize) -> Result<Option<Box<dyn Partial>>> {
        let Some(merge) = self.merge else { return Ok(None) };
        let (statistic, states) = (self.whole.clone(), self.states(batch, groups)?);
        Ok(Some(Box::new(States { statistic, merge, result: self.result, states })))
    }

    fn across(&self, parts: &[Cells], rows: usize) -> Result<Column> {
        across::reduce(&self.whole, self.result, parts, rows)
    }

    fn reduce(&self, batch: Batch, groups: usize) -> Result<Column> {
        if let (None, Batch { columns, groups: Some(ids) }) = (self.merge, batch)
            && ids.len() >= PARALLEL_ROWS
            && columns.len() == W::In::COLUMNS
            && columns.iter().all(|column| column.len() == ids.len())
        {
            return self.group_by_group(columns, ids, groups);
        }
        let mut states = self.states(batch, groups)?;
        let results = states.iter_mut().map(|state| self.whole.report(state));
        W::Out::write(self.result, results.collect())
    }

    fn running(&self, window: Option<Window>) -> Box<dyn Incremental> {
        match window {
            Some(window) => self.moving.moving(window, self.result),
            None => incremental(Growing(self.growing.clone()), self.result),
        }
    }

    fn in_panes(&self) -> Option<Box<dyn Summaries>> {
        self.in_panes.map(|make| make(&self.whole, self.result))
    }

    fn slider(&self) -> Box<dyn Slider> {
        slider::of(&self.moving, self.result)
    }

    fn running_top(&self, window: Option<Window>, selection: Selection) -> Box<dyn Incremental> {
        let whole = self.whole.clone();
        let statistic = Recomputed::new(move |rows: &[W::In]| {
            let mut state = W::State::default();
            whole.add_all(&mut state, rows);
            whole.report(&mut state)
        });
        top_rows(
            TopRows { selection, statistic, grows_only: window.is_none() },
            window,
            self.result,
        )
    }
}

fn top_rows<T: Row, O: ComputeType>(
    top: TopRows<T, O>,
    window: Option<Window>,
    result: Type,
) -> Box<dyn Incremental> {
    let inner = match window {
        Some(window) => top.moving(window, result),
        None => incremental(Growing(top), result),
    };
    preparing_last(inner, Arc::new(|sort_key| Ok(order_keys(sort_key)?.into_owned().into())))
}

/// A change made to each row of an argument before a statistic takes it.
pub type Preparation = Arc<dyn Fn(&Column) -> Result<Column> + Send + Sync>;

pub(super) fn with_last_prepared(columns: &[Column], prepare: &Preparation) -> Result<Vec<Column>> {
    let mut columns = columns.to_vec();
    if let Some(last) = columns.last_mut() {
        *last = prepare(last)?;
    }
    Ok(columns)
}

fn preparing_last(inner: Box<dyn Incremental>, prepare: Preparation) -> Box<dyn Incremental> {
    composite(vec![inner], move |columns, run| {
        Ok(vec![run(0, &with_last_prepared(columns, &prepare)?)?])
    })
}

struct Prepared(Box<dyn Measure>, Preparation);

/// A statistic of one argument, which `prepare` first changes row by row.
pub fn prepared(
    measure: Box<dyn Measure>,
    prepare: impl Fn(&Column) -> Result<Column> + Send + Sync + 'static,
) -> Box<dyn Measure> {
    Box::new(Prepared(measure, Arc::new(prepare)))
}

impl Measure for Prepared {
    fn result_type(&self) -> Type {
        self.0.result_type()
    }

    fn needs(&self) -> Needs {
        if let Needs::Summary = self.0.needs() { Needs::Summary } else { Needs::Rows }
    }

    fn partial(&self, batch: Batch, groups: usize) -> Result<Option<Box<dyn Partial>>> {
        let columns = &with_last_prepared(batch.columns, &self.1)?;
        self.0.partial(Batch { columns, ..batch }, groups)
    }

    fn reduce(&self, batch: Batch, groups: usize) -> Result<Column> {
        let columns = &with_last_prepared(batch.columns, &self.1)?;
        self.0.reduce(Batch { columns, ..batch }, groups)
    }

    fn across(&self, parts: &[Cells], rows: usize) -> Result<Column> {
        let prepared = |part: &Cells| {
            Ok(Cells { columns: with_last_prepared(&part.columns, &self.1)?, ..part.clone() })
        };
        self.0.across(&parts.iter().map(prepared).collect::<Result<Vec<_>>>()?, rows)
    }

    fn running(&self, window: Option<Window>) -> Box<dyn Incremental> {
        preparing_last(self.0.running(window), self.1.clone())
    }

    fn in_panes(&self) -> Option<Box<dyn Summaries>> {
        let mut summaries = self.0.in_panes()?;
        summaries.prepare_with(self.1.clone());
        Some(summaries)
    }

    fn slider(&self) -> Box<dyn Slider> {
        let mut slider = self.0.slider();
        slider.prepare_with(self.1.clone());
        slider
    }

    fn running_top(&self, window: Option<Window>, selection: Selection) -> Box<dyn Incremental> {
        let prepare = self.1.clone();
        composite(vec![self.0.running_top(window, selection)], move |columns, run| {
            let (values, sort_key) = columns.split_at(columns.len().saturating_sub(1));
            Ok(vec![run(0, &[&with_last_prepared(values, &prepare)?, sort_key].concat())?])
        })
    }
}
