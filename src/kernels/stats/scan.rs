//! Scans: state machines that turn each row into one result. The frames that drive accumulators are
//! scans too.

use std::collections::VecDeque;
use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use super::accumulator::{Accumulator, Sliding};
use super::compute_type::{ComputeType, Row, State};
use crate::kernels::span::Span;

/// A state machine that turns each row into one result.
pub trait Stepper: Send + Sync + 'static {
    type In: Row;
    type Out: ComputeType;
    type State: State;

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
}

/// Every row so far.
pub struct Growing<A>(pub A);

impl<A: Accumulator> Stepper for Growing<A> {
    type In = A::In;
    type Out = A::Out;
    type State = A::State;

    #[inline]
    fn step(&self, state: &mut A::State, _: i64, row: &A::In) -> A::Out {
        self.0.add(state, row);
        self.0.report(state)
    }

    #[inline]
    fn steps(&self, state: &mut A::State, rows: &[A::In], results: &mut Vec<A::Out>) {
        self.0.add_each(state, rows, results);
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

/// The rows of a window.
pub struct Moving<A>(pub A, pub Window);

/// The state of a [`Moving`] window: its rows, and their statistic.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Contents<T, S> {
    rows: VecDeque<T>,
    times: VecDeque<i64>,
    valid: usize,
    statistic: S,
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

    fn steps(&self, state: &mut Self::State, rows: &[A::In], results: &mut Vec<A::Out>) {
        // The length of the window, if it is sure to report once it is full.
        let length = match (self.1.length, self.1.warm_up) {
            (Length::Rows(length), WarmUp::FullAfterNulls) => length,
            (Length::Rows(length), WarmUp::Rows(least)) if least <= length => length,
            (Length::Rows(length), WarmUp::Valid(least))
                if least <= length && !rows.iter().any(Row::is_null) =>
            {
                length
            }
            _ => usize::MAX,
        };
        let first = results.len();
        while let done = results.len() - first
            && let Some(row) = rows.get(done)
        {
            if done >= length && state.rows.len() == length {
                self.0.slide(&mut state.statistic, length, &rows[done - length..], results);
            }
            match results.len() - first {
                slid if slid > done => {
                    state.rows = rows[slid - length..slid].iter().cloned().collect();
                    state.valid = state.rows.iter().filter(|row| !row.is_null()).count();
                }
                _ => results.push(self.step(state, 0, row)),
            }
        }
    }
}

/// The value so many rows earlier, or the last one at least so much time earlier.
pub struct Lag<T>(pub Length, pub PhantomData<T>);

impl<T: ComputeType> Stepper for Lag<T> {
    type In = T;
    type Out = T;
    type State = (VecDeque<(i64, T)>, Option<T>);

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
}

/// How many rows, counted backward, it takes for their sum to reach a target; 0 if none do.
pub struct RowsToReach;

impl Stepper for RowsToReach {
    type In = (f64, f64);
    type Out = i64;
    /// Rising sums of earlier prefixes with their lengths, then the sum and length of everything.
    type State = (Vec<(f64, i64)>, f64, i64);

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
}
