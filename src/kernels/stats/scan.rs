//! Scans: state machines that turn each row into one result. The frames that drive accumulators are
//! scans too.

use std::collections::VecDeque;
use std::marker::PhantomData;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::accumulator::{Retractable, Sliding};
use super::compute_type::{ComputeType, Row, State};
use super::series::{Reach, Strand};
use crate::kernels::span::Span;

/// A state machine that turns each row into one result.
pub trait Stepper: Sized + Send + Sync + 'static {
    type In: Row;
    type Out: ComputeType;
    type State: State;
    /// Enough to take one step back.
    type Overwritten: Send;

    /// Whether the first argument is a time, to be passed to `step`.
    fn is_timed(&self) -> bool {
        false
    }

    fn step(&self, state: &mut Self::State, time: i64, row: &Self::In) -> Self::Out;

    /// A `step` for each of one key's rows, when the scan is not timed.
    #[inline]
    fn steps(&self, state: &mut Self::State, rows: &[Self::In], results: &mut Vec<Self::Out>) {
        results.extend(rows.iter().map(|row| self.step(state, 0, row)));
    }

    /// Its window, if each result depends on so many rows alone.
    fn reach(&self) -> Option<Reach> {
        None
    }

    /// Emits the results of some strands, when it has a [`reach`](Self::reach).
    fn strands(&self, _strands: &[Strand<Self::In>], _results: &mut Vec<Self::Out>) {}

    /// Asks for any memory outside the state that its next `step` will need.
    #[inline(always)]
    fn prefetch(&self, _state: &Self::State) {}

    /// What a `step` with these arguments would overwrite.
    fn overwritten(&self, state: &Self::State, time: i64, row: &Self::In) -> Self::Overwritten;

    /// Takes back the last steps, which are at least one and are given oldest first.
    fn undo(&self, state: &mut Self::State, steps: Vec<Self::Overwritten>);

    /// How many rows a state holds.
    fn held(&self, state: &Self::State) -> usize;
}

/// The part of a [`Stepper`] that undoes steps, for a state that costs no more to copy than a step
/// does.
macro_rules! undone_by_copy {
    () => {
        type Overwritten = Self::State;

        #[inline]
        fn overwritten(&self, state: &Self::State, _: i64, _: &Self::In) -> Self::State {
            state.clone()
        }

        fn undo(&self, state: &mut Self::State, steps: Vec<Self::State>) {
            $crate::kernels::store::restore_first(state, steps);
        }

        fn held(&self, _: &Self::State) -> usize {
            0
        }
    };
}

pub(super) use undone_by_copy;

/// Every row so far.
pub struct Growing<A>(pub A);

impl<A: Retractable> Stepper for Growing<A> {
    type In = A::In;
    type Out = A::Out;
    type State = A::State;
    type Overwritten = A::Overwritten;

    #[inline]
    fn step(&self, state: &mut A::State, _: i64, row: &A::In) -> A::Out {
        self.0.add(state, row);
        self.0.report(state)
    }

    #[inline]
    fn steps(&self, state: &mut A::State, rows: &[A::In], results: &mut Vec<A::Out>) {
        self.0.add_each(state, rows, results);
    }

    #[inline]
    fn overwritten(&self, state: &A::State, _: i64, row: &A::In) -> A::Overwritten {
        self.0.overwritten(state, row)
    }

    fn undo(&self, state: &mut A::State, steps: Vec<A::Overwritten>) {
        for newest in steps.into_iter().rev() {
            self.0.retract(state, newest);
        }
    }

    fn held(&self, state: &A::State) -> usize {
        self.0.held(state)
    }
}

/// How far back a window or a lag reaches.
#[derive(Clone, Copy)]
pub enum Length {
    Rows(usize),
    Time(Span),
}

/// What a window must have seen before it reports.
#[derive(Clone, Copy)]
pub enum WarmUp {
    /// This many rows, null or not.
    Rows(usize),
    /// As many rows as it can hold, counted from the first that is not null, as TA-Lib does.
    FullAfterNulls,
    /// This many rows that are not null, all inside it.
    Valid(usize),
}

/// A moving frame of rows.
#[derive(Clone, Copy)]
pub struct Window {
    pub length: Length,
    pub warm_up: WarmUp,
}

impl Window {
    pub fn talib(rows: usize) -> Self {
        Self { length: Length::Rows(rows), warm_up: WarmUp::FullAfterNulls }
    }
}

/// What a step overwrites in a queue that it takes from the front of and adds to the end of.
pub struct Dequeued<T> {
    len: usize,
    taken: SmallVec<[T; 1]>,
}

impl<T: Clone> Dequeued<T> {
    fn of(queue: &VecDeque<T>, taken: usize) -> Dequeued<T> {
        Dequeued { len: queue.len(), taken: queue.iter().take(taken).cloned().collect() }
    }

    fn put_back(self, queue: &mut VecDeque<T>) {
        queue.truncate(self.len - self.taken.len());
        for item in self.taken.into_iter().rev() {
            queue.push_front(item);
        }
    }
}

/// The rows of a window.
pub struct Moving<A>(pub A, pub Window);

/// The state of a [`Moving`] window: its rows, and their statistic.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Contents<T, S> {
    pub rows: VecDeque<T>,
    pub times: VecDeque<i64>,
    pub valid: usize,
    pub statistic: S,
}

impl<A: Sliding> Moving<A> {
    #[inline]
    fn drop_oldest(&self, state: &mut Contents<A::In, A::State>) {
        if let Some(oldest) = state.rows.front() {
            state.valid -= usize::from(!oldest.is_null());
            self.0.remove(&mut state.statistic, &state.rows);
            state.rows.pop_front();
        }
    }
}

impl<A: Sliding> Stepper for Moving<A> {
    type In = A::In;
    type Out = A::Out;
    type State = Contents<A::In, A::State>;
    /// The rows, their times, and the statistic's mark.
    type Overwritten = (Dequeued<A::In>, Dequeued<i64>, usize);

    fn is_timed(&self) -> bool {
        matches!(self.1.length, Length::Time(_))
    }

    #[inline]
    fn step(&self, state: &mut Self::State, time: i64, row: &A::In) -> A::Out {
        let Window { length, warm_up } = self.1;
        if matches!(warm_up, WarmUp::FullAfterNulls) && state.rows.is_empty() && row.is_null() {
            return A::Out::null();
        }
        match length {
            Length::Rows(rows) if state.rows.len() >= rows => self.drop_oldest(state),
            Length::Rows(_) => {}
            Length::Time(span) => {
                let expired = span.before(time);
                while state.times.pop_front_if(|time| *time <= expired).is_some() {
                    self.drop_oldest(state);
                }
                state.times.push_back(time);
            }
        }
        state.valid += usize::from(!row.is_null());
        state.rows.push_back(row.clone());
        self.0.add(&mut state.statistic, row);
        let ready = match (warm_up, length) {
            (WarmUp::Valid(least), _) => state.valid >= least,
            (WarmUp::Rows(least), _) | (_, Length::Rows(least)) => state.rows.len() >= least,
            (_, Length::Time(_)) => true,
        };
        if ready { self.0.report(&mut state.statistic) } else { A::Out::null() }
    }

    fn reach(&self) -> Option<Reach> {
        match self.1 {
            Window { warm_up: WarmUp::FullAfterNulls, .. } => None,
            Window { length: Length::Rows(length), warm_up } => {
                Some(Reach { length, warm_up, lanes: 1 })
            }
            _ => None,
        }
    }

    fn strands(&self, strands: &[Strand<A::In>], results: &mut Vec<A::Out>) {
        for strand in strands {
            if let Length::Rows(length) = self.1.length
                && let Some(all) = self.0.directly(strand.rows, length)
            {
                strand.emit(all[strand.reported()].iter().cloned(), results);
                strand.withhold(length, self.1.warm_up, results);
            } else {
                strand.step_through(self, results);
            }
        }
    }

    fn overwritten(&self, state: &Self::State, time: i64, _: &A::In) -> Self::Overwritten {
        let dropped = match self.1.length {
            Length::Rows(rows) => usize::from(state.rows.len() >= rows),
            Length::Time(span) => {
                let expired = span.before(time);
                state.times.iter().take_while(|&&time| time <= expired).count()
            }
        };
        let mark = self.0.mark(&state.statistic);
        (Dequeued::of(&state.rows, dropped), Dequeued::of(&state.times, dropped), mark)
    }

    fn undo(&self, state: &mut Self::State, steps: Vec<Self::Overwritten>) {
        let mark = steps[0].2;
        for (rows, times, _) in steps.into_iter().rev() {
            rows.put_back(&mut state.rows);
            times.put_back(&mut state.times);
        }
        state.valid = state.rows.iter().filter(|row| !row.is_null()).count();
        state.statistic = self.0.rebuilt(&state.rows, mark);
    }

    fn held(&self, state: &Self::State) -> usize {
        state.rows.len()
    }
}

/// The value so many rows earlier, or the last one at least so much time earlier.
pub struct Lag<T>(pub Length, pub PhantomData<T>);

/// The state of a [`Lag`]: the rows that are not yet old enough, and the last that was.
type Lagging<T> = (VecDeque<(i64, T)>, Option<T>);

impl<T: ComputeType> Stepper for Lag<T> {
    type In = T;
    type Out = T;
    type State = Lagging<T>;
    type Overwritten = (Dequeued<(i64, T)>, Option<T>);

    fn is_timed(&self) -> bool {
        matches!(self.0, Length::Time(_))
    }

    fn step(&self, (waiting, released): &mut Self::State, time: i64, row: &T) -> T {
        waiting.push_back((time, row.clone()));
        while waiting.front().is_some_and(|(oldest, _)| match self.0 {
            Length::Rows(rows) => waiting.len() > rows,
            Length::Time(span) => *oldest <= span.before(time),
        }) {
            *released = waiting.pop_front().map(|(_, value)| value);
        }
        released.clone().unwrap_or_else(T::null)
    }

    fn overwritten(&self, (waiting, released): &Lagging<T>, time: i64, _: &T) -> Self::Overwritten {
        let taken = match self.0 {
            Length::Rows(rows) => (waiting.len() + 1).saturating_sub(rows),
            Length::Time(span) => {
                waiting.iter().take_while(|(oldest, _)| *oldest <= span.before(time)).count()
            }
        };
        (Dequeued::of(waiting, taken), released.clone())
    }

    fn undo(&self, (waiting, released): &mut Lagging<T>, steps: Vec<Self::Overwritten>) {
        for (taken, before) in steps.into_iter().rev() {
            taken.put_back(waiting);
            *released = before;
        }
    }

    fn held(&self, (waiting, _): &Lagging<T>) -> usize {
        waiting.len()
    }
}

/// A [`Lag`] of one row, which needs no queue.
pub struct Previous<T>(pub PhantomData<T>);

/// The state of [`Previous`]. Snapshots hold it as they do any lag.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(bound = "T: ComputeType", from = "Lagging<T>", into = "Lagging<T>")]
pub struct LastRow<T>(Option<T>);

impl<T> From<Lagging<T>> for LastRow<T> {
    fn from((mut waiting, _): Lagging<T>) -> LastRow<T> {
        LastRow(waiting.pop_back().map(|(_, row)| row))
    }
}

impl<T> From<LastRow<T>> for Lagging<T> {
    fn from(last: LastRow<T>) -> Lagging<T> {
        (last.0.into_iter().map(|row| (0, row)).collect(), None)
    }
}

impl<T: ComputeType> Stepper for Previous<T> {
    type In = T;
    type Out = T;
    type State = LastRow<T>;

    #[inline]
    fn step(&self, last: &mut LastRow<T>, _: i64, row: &T) -> T {
        last.0.replace(row.clone()).unwrap_or_else(T::null)
    }

    undone_by_copy!();
}

/// A filter that replaces up to so many nulls in a row with the value before them.
pub struct FillForward<T>(pub usize, pub PhantomData<T>);

impl<T: ComputeType> Stepper for FillForward<T> {
    type In = T;
    type Out = T;
    type State = (T, usize);

    fn step(&self, (last, allowance): &mut Self::State, _: i64, row: &T) -> T {
        if !row.is_null() {
            last.clone_from(row);
            *allowance = self.0;
        } else if *allowance == 0 {
            return T::null();
        } else {
            *allowance -= 1;
        }
        last.clone()
    }

    undone_by_copy!();
}

/// The value of the run of equal values before this one. A null ends a run.
pub struct PreviousRun<T>(pub PhantomData<T>);

impl<T: ComputeType> Stepper for PreviousRun<T> {
    type In = T;
    type Out = T;
    type State = (Option<T>, Option<T>);

    fn step(&self, (current, previous): &mut Self::State, _: i64, row: &T) -> T {
        if current.as_ref() != Some(row) {
            *previous = current.take().or(previous.take());
            *current = (!row.is_null()).then(|| row.clone());
        }
        previous.clone().unwrap_or_else(T::null)
    }

    undone_by_copy!();
}

/// How many rows, counted backward, it takes for their sum to reach a target; 0 if none do.
pub struct RowsToReach;

impl Stepper for RowsToReach {
    type In = (f64, f64);
    type Out = i64;
    /// Rising sums of earlier prefixes with their lengths, then the sum and length of everything.
    type State = (Vec<(f64, i64)>, f64, i64);
    /// The prefixes that the step drops, and the sum.
    type Overwritten = (Vec<(f64, i64)>, f64);

    fn step(
        &self,
        (prefixes, sum, rows): &mut Self::State,
        _: i64,
        (value, target): &(f64, f64),
    ) -> i64 {
        while prefixes.pop_if(|(earlier, _)| *earlier >= *sum).is_some() {}
        prefixes.push((*sum, *rows));
        *sum += if value.is_null() { 0.0 } else { *value };
        *rows += 1;
        let reaching = prefixes.partition_point(|(earlier, _)| *sum - earlier >= *target);
        if target.is_null() {
            i64::null()
        } else {
            prefixes[..reaching].last().map_or(0, |(_, start)| *rows - start)
        }
    }

    fn overwritten(
        &self,
        (prefixes, sum, _): &Self::State,
        _: i64,
        _: &Self::In,
    ) -> Self::Overwritten {
        let dropped = prefixes.iter().rev().take_while(|(earlier, _)| earlier >= sum).count();
        (prefixes[prefixes.len() - dropped..].to_vec(), *sum)
    }

    fn undo(&self, (prefixes, sum, rows): &mut Self::State, steps: Vec<Self::Overwritten>) {
        for (dropped, before) in steps.into_iter().rev() {
            prefixes.pop();
            prefixes.extend(dropped);
            *sum = before;
            *rows -= 1;
        }
    }

    fn held(&self, (prefixes, ..): &Self::State) -> usize {
        prefixes.len()
    }
}

/// A linear recurrence: each result is the input plus a weighted sum of the results before it.
pub struct Recurrence {
    pub initial: Vec<f64>,
    pub coefficients: Vec<f64>,
}

impl Stepper for Recurrence {
    type In = f64;
    type Out = f64;
    type State = VecDeque<f64>;

    fn step(&self, recent: &mut VecDeque<f64>, _: i64, input: &f64) -> f64 {
        if recent.is_empty() {
            recent.extend(&self.initial);
        }
        let carried: f64 =
            recent.iter().zip(&self.coefficients).map(|(value, weight)| value * weight).sum();
        let value = carried + if input.is_null() { 0.0 } else { *input };
        recent.pop_front();
        recent.push_back(value);
        value
    }

    undone_by_copy!();
}
