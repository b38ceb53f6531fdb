//! Checks of the solver's evidence for an optimum, or that a program has none.
//!
//! The solver judges by norms, in which a bound of 1e10 or a coefficient of 1e-9 looks like none.
//! Here each sum is compared with its own terms, so that no choice of units changes the verdict.

use super::{Program, Row, Terms};
use crate::kernels::linear::{largest_magnitude, length};

/// The share of a sum's terms that may be rounding.
const ROUNDING: f64 = 1e-10;
/// The same for an optimum, which the solver only approaches.
const ACCURACY: f64 = 1e-8;

/// A sum, and the sum of its terms' magnitudes.
#[derive(Clone, Copy, Default)]
struct Sum {
    value: f64,
    gross: f64,
}

impl Sum {
    fn of(terms: &Terms, x: &[f64]) -> Sum {
        terms.iter().fold(Sum::default(), |sum, &(at, factor)| sum.plus(factor * x[at]))
    }

    fn plus(self, term: f64) -> Sum {
        Sum { value: self.value + term, gross: self.gross + term.abs() }
    }

    fn is_zero(&self) -> bool {
        self.is_within(ROUNDING)
    }

    fn is_within(&self, share: f64) -> bool {
        self.value.abs() <= share * self.gross
    }

    fn is_negative(&self) -> bool {
        self.value < -10.0 * ROUNDING * self.gross
    }
}

/// An interior point has no exact zeros, so this gives it without ever more of its small values.
fn cleaned(values: &[f64]) -> impl Iterator<Item = Vec<f64>> {
    let largest = largest_magnitude(values);
    [0.0, 1e-14, 1e-12, 1e-10, 1e-8, 1e-6, 1e-4, 1e-2, 2.0].into_iter().map(move |share| {
        values.iter().map(|&own| if own.abs() < share * largest { 0.0 } else { own }).collect()
    })
}

/// Adds the rows, each over its divisor and times its weight, to `columns`, and gives the sum of
/// their bounds if every column cancels to within a share. The solver keeps the weights within the
/// dual cone. Those of the variables' own bounds are not needed, since they can be worked out.
fn combine(
    program: &Program,
    rows: &[(&Row, f64)],
    weights: &[f64],
    mut columns: Vec<Sum>,
    share: f64,
) -> Option<Sum> {
    let inequalities = program.equal.len()..program.equal.len() + program.at_most.len();
    let mut ranges = vec![(f64::NEG_INFINITY, f64::INFINITY); columns.len()];
    let mut bound = Sum::default();
    for (index, ((row, divisor), weight)) in rows.iter().zip(weights).enumerate() {
        if let ([(at, factor)], true) = (&row.terms[..], inequalities.contains(&index)) {
            let ((low, high), limit) = (&mut ranges[*at], row.bound / factor);
            if *factor > 0.0 {
                *high = high.min(limit)
            } else {
                *low = low.max(limit)
            }
            continue;
        }
        bound = bound.plus(row.bound / divisor * weight);
        for &(at, factor) in &row.terms {
            columns[at] = columns[at].plus(factor / divisor * weight);
        }
    }
    // Bounds that cross contradict each other without any other row.
    if ranges.iter().any(|&(low, high)| Sum::default().plus(high).plus(-low).is_negative()) {
        return Some(Sum { value: -1.0, gross: 1.0 });
    }
    for (column, (low, high)) in columns.iter().zip(ranges) {
        if !column.is_within(share) {
            bound = bound.plus(-column.value * if column.value > 0.0 { low } else { high });
        }
    }
    bound.gross.is_finite().then_some(bound)
}

/// `H·x`.
fn bends(program: &Program, x: &[f64]) -> Vec<Sum> {
    let mut bends = vec![Sum::default(); x.len()];
    for (row, terms) in program.quadratic.iter().enumerate() {
        for &(col, factor) in terms {
            bends[row] = bends[row].plus(factor * x[col]);
            if row != col {
                bends[col] = bends[col].plus(factor * x[row]);
            }
        }
    }
    bends
}

/// Whether all constraints hold to within a share, given how far each row is past its bound.
fn holds(program: &Program, share: f64, excess: impl Fn(&Row) -> Sum) -> bool {
    let is_in_cone = |cone: &Vec<Row>| {
        let (values, gross): (Vec<f64>, Vec<f64>) =
            cone.iter().map(&excess).map(|sum| (sum.value, sum.gross)).unzip();
        length(&values[1..]) + values[0] <= share * length(&gross)
    };
    program.equal.iter().all(|row| excess(row).is_within(share))
        && program.at_most.iter().map(&excess).all(|sum| sum.value <= share * sum.gross)
        && program.cones.iter().all(is_in_cone)
}

/// Whether `x` meets the constraints to within a share of each one's terms, and of `floor` in each
/// variable.
pub fn is_feasible(program: &Program, x: &[f64], share: f64, floor: f64) -> bool {
    holds(program, share, |row| {
        let sum = Sum::of(&row.terms, x).plus(-row.bound);
        Sum { gross: sum.gross + floor * row.scale(), ..sum }
    })
}

/// The point without its noise, if it is feasible and the weighted rows leave nothing to gain.
pub fn shown_optimal(
    program: &Program,
    x: &[f64],
    rows: &[(&Row, f64)],
    weights: &[f64],
) -> Option<Vec<f64>> {
    cleaned(x).filter(|x| is_feasible(program, x, ACCURACY, 0.0)).find(|x| {
        let slopes = bends(program, x).into_iter().zip(&program.cost);
        let slopes: Vec<Sum> = slopes.map(|(bend, &cost)| bend.plus(cost)).collect();
        cleaned(weights).any(|weights| {
            let Some(bound) = combine(program, rows, &weights, slopes.clone(), ACCURACY) else {
                return false;
            };
            let gap = slopes.iter().zip(x).fold(bound, |gap, (slope, x)| Sum {
                value: gap.value + slope.value * x,
                gross: gap.gross + slope.gross * x.abs(),
            });
            gap.is_within(ACCURACY)
        })
    })
}

/// Whether the weighted rows add up to `0 <= -1`.
pub fn shows_infeasible(program: &Program, rows: &[(&Row, f64)], weights: &[f64]) -> bool {
    cleaned(weights).any(|weights| {
        let columns = vec![Sum::default(); program.cost.len()];
        combine(program, rows, &weights, columns, ROUNDING).is_some_and(|sum| sum.is_negative())
    })
}

/// Whether the objective falls without end in a direction that no constraint blocks.
pub fn shows_unbounded(program: &Program, direction: &[f64]) -> bool {
    let cost = program.cost.iter().copied().enumerate().collect();
    cleaned(direction).any(|ray| {
        Sum::of(&cost, &ray).is_negative()
            && bends(program, &ray).iter().all(Sum::is_zero)
            && holds(program, ROUNDING, |row| Sum::of(&row.terms, &ray))
    })
}
