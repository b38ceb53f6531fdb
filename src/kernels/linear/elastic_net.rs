//! Least squares with penalties on the coefficients, by cyclic coordinate descent.

use super::{Dense, add_multiple, column, dot, largest_magnitude};
use crate::error::Result;

/// Minimises `|y - X·w|² / 2 + l1 * Σ|w| + l2 * |w|² / 2`.
pub struct ElasticNet {
    pub l1: f64,
    pub l2: f64,
    pub is_positive: bool,
    pub max_sweeps: usize,
    pub tolerance: f64,
}

#[derive(Default)]
pub struct Descent {
    pub coefficients: Vec<f64>,
    /// The objective is within this of its minimum.
    pub dual_gap: f64,
    pub sweeps: usize,
}

impl ElasticNet {
    /// Fits the last column to the others. It stops when a sweep changes little and the gap is
    /// small beside `|y|²`.
    pub fn fit(&self, data: &Dense, poll: &mut dyn FnMut() -> Result<()>) -> Result<Descent> {
        let count = data.ncols() - 1;
        let (response, factors) = (column(data, count), (0..count).map(|col| column(data, col)));
        let squares: Vec<f64> = factors.map(|factor| dot(factor, factor)).collect();
        let (mut weights, mut residuals, mut sweeps) = (vec![0.0; count], response.to_vec(), 0);
        loop {
            poll()?;
            sweeps += 1;
            let mut change: f64 = 0.0;
            for col in (0..count).filter(|&col| squares[col] > 0.0) {
                let (factor, old) = (column(data, col), weights[col]);
                let pull = dot(factor, &residuals) + old * squares[col];
                let is_held = pull.abs() <= self.l1 || self.is_positive && pull < 0.0;
                let shrunk = if is_held { 0.0 } else { pull - self.l1.copysign(pull) };
                weights[col] = shrunk / (squares[col] + self.l2);
                add_multiple(&mut residuals, old - weights[col], factor);
                change = change.max((weights[col] - old).abs());
            }
            let is_last = sweeps == self.max_sweeps || change == 0.0;
            if is_last || change < self.tolerance * largest_magnitude(&weights) {
                let dual_gap = self.dual_gap(data, &weights, &residuals);
                if is_last || dual_gap < self.tolerance * dot(response, response) {
                    return Ok(Descent { coefficients: weights, dual_gap, sweeps });
                }
            }
        }
    }

    fn dual_gap(&self, data: &Dense, weights: &[f64], residuals: &[f64]) -> f64 {
        let slope = |(col, weight)| match dot(column(data, col), residuals) - self.l2 * weight {
            slope if self.is_positive => slope,
            slope => f64::abs(slope),
        };
        let steepest = weights.iter().enumerate().map(slope).fold(0.0, f64::max);
        let shrink = if steepest > self.l1 { self.l1 / steepest } else { 1.0 };
        let squares = dot(residuals, residuals) + self.l2 * dot(weights, weights);
        squares * (1.0 + shrink * shrink) / 2.0
            + self.l1 * weights.iter().map(|weight| weight.abs()).sum::<f64>()
            - shrink * dot(residuals, column(data, weights.len()))
    }
}
