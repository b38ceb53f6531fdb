//! Exponentially weighted means, variances and correlations.

use serde::{Deserialize, Serialize};

use super::compute_type::{ComputeType, Row};
use super::moments::{quotient, root};
use super::scan::{Stepper, undone_by_copy};

/// The statistic that an [`Ewm`] gives.
#[derive(Clone, Copy, PartialEq)]
pub enum EwmReport {
    Mean,
    Covariance,
    /// The root of the covariance, for a series paired with itself.
    Deviation,
    Correlation,
}

/// An exponentially weighted statistic, with the options of the `ewm` functions.
#[derive(Clone, Copy)]
pub struct Ewm {
    pub report: EwmReport,
    pub alpha: f64,
    pub min_periods: usize,
    pub adjust: bool,
    pub ignore_nulls: bool,
    pub biased: bool,
    /// Weights decay by `alpha` for each unit of time instead of for each row.
    pub timed: bool,
}

/// The state of an [`Ewm`]: weighted moments of the rows so far.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Decayed {
    observations: usize,
    time: i64,
    weight: f64,
    squared_weights: f64,
    means: (f64, f64),
    variances: (f64, f64),
    covariance: f64,
}

impl Ewm {
    #[inline]
    fn observe(&self, state: &mut Decayed, (x, y): (f64, f64)) {
        let new = if self.adjust { 1.0 } else { self.alpha };
        let total = state.weight + new;
        let share = new / total;
        let (dx, dy) = (x - state.means.0, y - state.means.1);
        state.means = (state.means.0 + share * dx, state.means.1 + share * dy);
        if self.report != EwmReport::Mean {
            let rest = state.weight / total;
            state.variances = (
                rest * (state.variances.0 + share * dx * dx),
                rest * (state.variances.1 + share * dy * dy),
            );
            state.covariance = rest * (state.covariance + share * dx * dy);
            state.squared_weights += new * new;
            if !self.adjust {
                state.squared_weights /= total * total;
            }
        }
        state.weight = if self.adjust { total } else { 1.0 };
        state.observations += 1;
    }

    fn covariance(&self, state: &Decayed) -> f64 {
        let squared = state.weight * state.weight;
        match squared - state.squared_weights {
            _ if self.biased => state.covariance,
            freedom if state.observations > 1 && freedom > 0.0 => {
                state.covariance * squared / freedom
            }
            _ => f64::null(),
        }
    }
}

impl Stepper for Ewm {
    type In = (f64, f64);
    type Out = f64;
    type State = Decayed;

    fn is_timed(&self) -> bool {
        self.timed
    }

    #[inline(always)]
    fn step(&self, state: &mut Decayed, time: i64, row: &(f64, f64)) -> f64 {
        if state.observations > 0 && !(self.ignore_nulls && row.is_null()) {
            let kept = 1.0 - self.alpha;
            let decay =
                if self.timed { kept.powf(time.saturating_sub(state.time) as f64) } else { kept };
            state.weight *= decay;
            state.squared_weights *= decay * decay;
        }
        state.time = time;
        if !row.is_null() {
            self.observe(state, *row);
        }
        match self.report {
            _ if state.observations < self.min_periods.max(1) => f64::null(),
            EwmReport::Mean => state.means.0,
            EwmReport::Covariance => self.covariance(state),
            EwmReport::Deviation => root(self.covariance(state)),
            EwmReport::Correlation => {
                quotient(state.covariance, (state.variances.0 * state.variances.1).sqrt())
            }
        }
    }

    undone_by_copy!();
}
