//! The moving averages of technical analysis. All of them start at the first value that is not
//! null.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::compute_type::{ComputeType, Row};
use super::ring::{Cell, LastRows, Ring};
use super::scan::{Stepper, WarmUp, undone_by_copy};
use super::summary::{Summary, Total};

type Totals = LastRows<Total, f64>;
type TotalsState = Ring<Total>;

fn totals(report: impl Fn(&Total) -> f64 + Send + Sync + 'static, length: usize) -> Totals {
    LastRows { report: Arc::new(report), length, warm_up: WarmUp::FullAfterNulls }
}

/// Exponential averages in a chain, each smoothing the one before; the result is a weighted sum of
/// them.
pub struct Smoothing {
    pub window: usize,
    pub alpha: f64,
    /// Report from the first row, with a window that grows, instead of starting from a plain mean.
    pub warm_up: bool,
    pub weights: Vec<f64>,
}

/// The state of one average in a [`Smoothing`].
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Stage {
    rows: usize,
    seed: Total,
    average: f64,
}

impl Smoothing {
    pub fn new(window: usize, weights: &[f64]) -> Self {
        Self {
            window,
            alpha: 2.0 / (window as f64 + 1.0),
            warm_up: false,
            weights: weights.to_vec(),
        }
    }

    /// Tillson's T3: a generalised double average, applied three times.
    pub fn t3(window: usize, v: f64) -> Self {
        let u = 1.0 + v;
        Self::new(window, &[0.0, 0.0, u * u * u, -3.0 * u * u * v, 3.0 * u * v * v, -v * v * v])
    }

    /// The steps after all the averages have started, which then stay in registers.
    fn go_on<const STAGES: usize>(
        &self,
        stages: &mut [Stage],
        rows: &[f64],
        results: &mut Vec<f64>,
    ) {
        let mut averages: [f64; STAGES] = std::array::from_fn(|stage| stages[stage].average);
        let (weights, alpha) =
            (std::array::from_fn::<_, STAGES, _>(|stage| self.weights[stage]), self.alpha);
        let start = results.len();
        results.resize(start + rows.len(), 0.0);
        for (&row, result) in rows.iter().zip(&mut results[start..]) {
            let mut value = row;
            for (average, weight) in averages.iter_mut().zip(weights) {
                if !value.is_null() {
                    *average = alpha * value + (1.0 - alpha) * *average;
                }
                value = *average;
                *result += weight * value;
            }
        }
        for (stage, average) in stages.iter_mut().zip(averages) {
            stage.average = average;
            stage.rows += rows.len();
        }
    }

    fn smooth(&self, stage: &mut Stage, value: f64) -> Option<f64> {
        let earlier = stage.rows;
        if earlier == 0 && value.is_null() {
            return None;
        }
        stage.rows += 1;
        if earlier < self.window && !self.warm_up {
            stage.seed.push(&value);
            stage.average = stage.seed.mean();
            return (stage.rows == self.window).then_some(stage.average);
        }
        if !value.is_null() {
            let alpha = if earlier < self.window {
                (2.0 / (earlier as f64 + 1.0)).min(1.0)
            } else {
                self.alpha
            };
            stage.average = alpha * value + (1.0 - alpha) * stage.average;
        }
        Some(stage.average)
    }
}

impl Stepper for Smoothing {
    type In = f64;
    type Out = f64;
    type State = SmallVec<[Stage; 1]>;

    #[inline]
    fn step(&self, stages: &mut Self::State, _: i64, row: &f64) -> f64 {
        if stages.len() != self.weights.len() {
            stages.resize(self.weights.len(), Stage::default());
        }
        let (mut value, mut result) = (*row, 0.0);
        for (stage, weight) in stages.iter_mut().zip(&self.weights) {
            let Some(smoothed) = self.smooth(stage, value) else { return f64::null() };
            value = smoothed;
            result += weight * value;
        }
        result
    }

    fn steps(&self, stages: &mut Self::State, mut rows: &[f64], results: &mut Vec<f64>) {
        while stages.last().is_none_or(|last| last.rows < self.window) {
            let Some(row) = rows.split_off_first() else { return };
            results.push(self.step(stages, 0, row));
        }
        match stages.len() {
            1 => self.go_on::<1>(stages, rows, results),
            2 => self.go_on::<2>(stages, rows, results),
            3 => self.go_on::<3>(stages, rows, results),
            6 => self.go_on::<6>(stages, rows, results),
            _ => results.extend(rows.iter().map(|row| self.step(stages, 0, row))),
        }
    }

    undone_by_copy!();
}

/// A mean of means, which weighs the middle of the window most.
pub struct Triangular(Totals, Totals);

impl Triangular {
    pub fn new(window: usize) -> Self {
        Self(totals(Total::mean, window / 2 + 1), totals(Total::mean, window.div_ceil(2)))
    }
}

impl Stepper for Triangular {
    type In = f64;
    type Out = f64;
    type State = (TotalsState, TotalsState);
    type Overwritten = (Cell<f64>, Cell<f64>);

    fn step(&self, state: &mut Self::State, time: i64, row: &f64) -> f64 {
        let mean = self.0.step(&mut state.0, time, row);
        self.1.step(&mut state.1, time, &mean)
    }

    fn steps(&self, state: &mut Self::State, rows: &[f64], results: &mut Vec<f64>) {
        let mut means = Vec::with_capacity(rows.len());
        self.0.steps(&mut state.0, rows, &mut means);
        self.1.steps(&mut state.1, &means, results);
    }

    fn overwritten(&self, state: &Self::State, time: i64, row: &f64) -> Self::Overwritten {
        (self.0.overwritten(&state.0, time, row), self.1.overwritten(&state.1, time, row))
    }

    fn undo(&self, state: &mut Self::State, steps: Vec<Self::Overwritten>) {
        let (first, second) = steps.into_iter().unzip();
        self.0.undo(&mut state.0, first);
        self.1.undo(&mut state.1, second);
    }

    fn held(&self, state: &Self::State) -> usize {
        self.0.held(&state.0) + self.1.held(&state.1)
    }
}

/// Kaufman's average, which follows a steady move closely and a noisy one slowly.
pub struct Adaptive {
    net_move: Totals,
    path: Totals,
}

/// The state of [`Adaptive`].
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct AdaptiveState {
    net_move: TotalsState,
    path: TotalsState,
    previous: Option<f64>,
    average: Option<f64>,
}

impl Adaptive {
    const FAST: f64 = 2.0 / 3.0;
    const SLOW: f64 = 2.0 / 31.0;

    pub fn new(window: usize) -> Self {
        Self { net_move: totals(Total::sum, window), path: totals(Total::sum, window) }
    }
}

impl Stepper for Adaptive {
    type In = f64;
    type Out = f64;
    type State = AdaptiveState;
    /// A cell of each window, then the previous value and the average.
    type Overwritten = ((Cell<f64>, Cell<f64>), [Option<f64>; 2]);

    fn step(&self, state: &mut AdaptiveState, time: i64, row: &f64) -> f64 {
        if let Some(previous) = if row.is_null() { None } else { state.previous.replace(*row) } {
            let net_move = self.net_move.step(&mut state.net_move, time, &(row - previous));
            let path = self.path.step(&mut state.path, time, &(row - previous).abs());
            if !path.is_null() {
                let efficiency = if path == 0.0 { 1.0 } else { (net_move.abs() / path).min(1.0) };
                let average = state.average.unwrap_or(previous);
                let pace = Self::SLOW + efficiency * (Self::FAST - Self::SLOW);
                state.average = Some(average + pace * pace * (row - average));
            }
        }
        state.average.unwrap_or(f64::null())
    }

    fn overwritten(&self, state: &AdaptiveState, time: i64, row: &f64) -> Self::Overwritten {
        let net_move = self.net_move.overwritten(&state.net_move, time, row);
        let path = self.path.overwritten(&state.path, time, row);
        ((net_move, path), [state.previous, state.average])
    }

    fn undo(&self, state: &mut AdaptiveState, steps: Vec<Self::Overwritten>) {
        [state.previous, state.average] = steps[0].1;
        let (net_move, path) = steps.into_iter().map(|(cells, _)| cells).unzip();
        self.net_move.undo(&mut state.net_move, net_move);
        self.path.undo(&mut state.path, path);
    }

    fn held(&self, state: &AdaptiveState) -> usize {
        2 * self.path.held(&state.path)
    }
}
