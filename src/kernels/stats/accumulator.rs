//! Accumulators: statistics that take rows one at a time and can report at any point.

use std::collections::VecDeque;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::compute_type::{ComputeType, Row, State};
use super::incremental::{Incremental, incremental};
use super::lanes::{self, Tile};
use super::ring::LastRows;
use super::scan::{Length, Moving, Window};
use super::summary::{SPREAD_FROM, Summary};
use crate::column::Type;

/// A statistic that takes rows one at a time. The value holds the parameters; each group or key
/// has a `State` of its own.
pub trait Accumulator: Clone + Send + Sync + 'static {
    type In: Row;
    type Out: ComputeType;
    type State: State;

    fn add(&self, state: &mut Self::State, row: &Self::In);
    fn report(&self, state: &mut Self::State) -> Self::Out;

    #[inline]
    fn add_all(&self, state: &mut Self::State, rows: &[Self::In]) {
        for row in rows {
            self.add(state, row);
        }
    }

    /// The statistic of the first of some groups of `width` rows each, as many as it can take at
    /// once.
    fn of_equal_groups(&self, _rows: &[Self::In], _width: usize) -> Vec<Self::Out> {
        Vec::new()
    }

    /// Adds each row, and reports after each.
    #[inline]
    fn add_each(&self, state: &mut Self::State, rows: &[Self::In], results: &mut Vec<Self::Out>) {
        results.extend(rows.iter().map(|row| {
            self.add(state, row);
            self.report(state)
        }));
    }
}

/// An accumulator that can also forget its oldest row, and so serves a moving window.
pub trait Sliding: Accumulator {
    /// Forgets `rows[0]`, where `rows` is everything added and not yet forgotten.
    fn remove(&self, state: &mut Self::State, rows: &VecDeque<Self::In>);

    /// What, besides its rows, decides how a state rounds.
    fn mark(&self, _state: &Self::State) -> usize {
        0
    }

    /// The state that has these rows and had this [`mark`](Self::mark).
    fn rebuilt(&self, rows: &VecDeque<Self::In>, _mark: usize) -> Self::State {
        let mut state = Self::State::default();
        for row in rows {
            self.add(&mut state, row);
        }
        state
    }

    /// The statistic of each row and up to `length - 1` before it, if it is quicker to work each
    /// out from its rows than to slide.
    fn directly(&self, _rows: &[Self::In], _length: usize) -> Option<Vec<Self::Out>> {
        None
    }

    /// Its state machine over a window.
    fn moving(&self, window: Window, result: Type) -> Box<dyn Incremental> {
        incremental(Moving(self.clone(), window), result)
    }
}

/// An accumulator that can take back its newest rows, and so serves a frame that only grows.
pub trait Retractable: Accumulator {
    type Overwritten: Send;

    /// What adding the row would overwrite.
    fn overwritten(&self, state: &Self::State, row: &Self::In) -> Self::Overwritten;

    fn retract(&self, state: &mut Self::State, newest: Self::Overwritten);

    /// How many rows a state holds.
    fn held(&self, state: &Self::State) -> usize;
}

/// What to read from a summary. Its loops are compiled anew for each statistic, so that they make
/// no call.
pub trait Report<S: Summary, O>: Send + Sync {
    fn of(&self, summary: &S) -> O;
    fn scan(&self, summary: &mut S, rows: &[S::In], results: &mut [O]);
    /// This and `groups` do nothing unless the summary [fits](super::lanes::Lanewise::FITS) lanes.
    fn windows(&self, tile: &mut Tile, length: usize);
    fn groups(&self, rows: &[S::In], width: usize, results: &mut Vec<O>);
}

impl<S: Summary, O: ComputeType, F: Fn(&S) -> O + Send + Sync> Report<S, O> for F {
    fn of(&self, summary: &S) -> O {
        self(summary)
    }

    fn scan(&self, summary: &mut S, rows: &[S::In], results: &mut [O]) {
        // A local summary can stay in registers.
        let mut local = std::mem::take(summary);
        local.scan(rows, results, self);
        *summary = local;
    }

    fn windows(&self, tile: &mut Tile, length: usize) {
        if S::FITS {
            lanes::summarise(tile, length, self);
        }
    }

    fn groups(&self, rows: &[S::In], width: usize, results: &mut Vec<O>) {
        if S::FITS {
            lanes::summarise_rows(rows, width, self, results);
        }
    }
}

/// A summary, and what to read from it.
#[derive(Clone)]
pub struct Folded<S: Summary, O>(pub Arc<dyn Report<S, O>>);

impl<S: Summary, O: ComputeType> Accumulator for Folded<S, O> {
    type In = S::In;
    type Out = O;
    type State = S;

    #[inline]
    fn add(&self, state: &mut S, row: &S::In) {
        state.push(row);
    }

    #[inline]
    fn report(&self, state: &mut S) -> O {
        self.0.of(state)
    }

    #[inline]
    fn add_all(&self, state: &mut S, rows: &[S::In]) {
        state.push_all(rows);
    }

    fn of_equal_groups(&self, rows: &[S::In], width: usize) -> Vec<O> {
        let mut results = Vec::new();
        if (1..SPREAD_FROM).contains(&width) {
            results.reserve(rows.len() / width);
            self.0.groups(rows, width, &mut results);
        }
        results
    }

    fn add_each(&self, state: &mut S, rows: &[S::In], results: &mut Vec<O>) {
        let start = results.len();
        results.resize(start + rows.len(), O::default());
        self.0.scan(state, rows, &mut results[start..]);
    }
}

impl<S: Summary, O: ComputeType> Retractable for Folded<S, O> {
    type Overwritten = S;

    #[inline]
    fn overwritten(&self, state: &S, _: &S::In) -> S {
        state.clone()
    }

    fn retract(&self, state: &mut S, before: S) {
        *state = before;
    }

    fn held(&self, _: &S) -> usize {
        0
    }
}

/// A summary over a window of time, in constant amortised time: the window is a queue made of two
/// stacks.
#[derive(Clone)]
pub struct Stacked<S: Summary, O>(pub Arc<dyn Report<S, O>>);

/// The state of [`Stacked`].
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Stacks<S> {
    /// For each older row, oldest on top, the summary of it and the older rows after it.
    pub older: Vec<S>,
    pub newer: S,
}

impl<S: Summary, O: ComputeType> Accumulator for Stacked<S, O> {
    type In = S::In;
    type Out = O;
    type State = Stacks<S>;

    #[inline]
    fn add(&self, state: &mut Stacks<S>, row: &S::In) {
        state.newer.push(row);
    }

    #[inline]
    fn report(&self, state: &mut Stacks<S>) -> O {
        let Some(mut window) = state.older.last().cloned() else { return self.0.of(&state.newer) };
        window.merge(&state.newer);
        self.0.of(&window)
    }
}

impl<S: Summary, O: ComputeType> Sliding for Stacked<S, O> {
    #[inline]
    fn remove(&self, state: &mut Stacks<S>, rows: &VecDeque<S::In>) {
        if state.older.is_empty() {
            state.newer = S::default();
            state.older.extend(suffixes(rows.iter()));
        }
        state.older.pop();
    }

    fn mark(&self, state: &Stacks<S>) -> usize {
        state.older.len()
    }

    fn rebuilt(&self, rows: &VecDeque<S::In>, older: usize) -> Stacks<S> {
        let mut newer = S::default();
        for row in rows.range(older..) {
            newer.push(row);
        }
        Stacks { older: suffixes(rows.range(..older)).collect(), newer }
    }

    fn moving(&self, window: Window, result: Type) -> Box<dyn Incremental> {
        match window {
            Window { length: Length::Rows(length), warm_up } => {
                incremental(LastRows { report: self.0.clone(), length, warm_up }, result)
            }
            _ => incremental(Moving(self.clone(), window), result),
        }
    }
}

/// For each row from the last back, the summary of it and those after it.
#[inline]
fn suffixes<'a, S: Summary>(
    rows: impl DoubleEndedIterator<Item = &'a S::In>,
) -> impl Iterator<Item = S> {
    let mut later = S::default();
    rows.rev().map(move |row| {
        let mut suffix = S::default();
        suffix.push(row);
        suffix.merge(&later);
        later = suffix.clone();
        suffix
    })
}

type Formula<T, O> = Arc<dyn Fn(&[T]) -> O + Send + Sync>;

/// A statistic that needs all of its rows at hand, nulls included.
#[derive(Clone)]
pub struct Recomputed<T, O>(pub Formula<T, O>);

impl<T, O> Recomputed<T, O> {
    pub fn new(formula: impl Fn(&[T]) -> O + Send + Sync + 'static) -> Self {
        Self(Arc::new(formula))
    }
}

impl<T: Row, O: ComputeType> Accumulator for Recomputed<T, O> {
    type In = T;
    type Out = O;
    type State = VecDeque<T>;

    #[inline]
    fn add(&self, state: &mut VecDeque<T>, row: &T) {
        state.push_back(row.clone());
    }

    fn add_all(&self, state: &mut VecDeque<T>, rows: &[T]) {
        state.extend(rows.iter().cloned());
    }

    fn report(&self, state: &mut VecDeque<T>) -> O {
        self.0(state.make_contiguous())
    }
}

impl<T: Row, O: ComputeType> Sliding for Recomputed<T, O> {
    fn remove(&self, state: &mut VecDeque<T>, _: &VecDeque<T>) {
        state.pop_front();
    }
}

impl<T: Row, O: ComputeType> Retractable for Recomputed<T, O> {
    type Overwritten = ();

    fn overwritten(&self, _: &VecDeque<T>, _: &T) {}

    fn retract(&self, state: &mut VecDeque<T>, (): ()) {
        state.pop_back();
    }

    fn held(&self, state: &VecDeque<T>) -> usize {
        state.len()
    }
}
