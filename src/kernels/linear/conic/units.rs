//! The solver's tolerances suit numbers near one. This looks for units that make a program's so.

use super::certificates::is_feasible;
use super::{Poll, Program, Row, Solution, Status, Terms, nonzero};
use crate::error::Result;
use crate::kernels::linear::largest_magnitude;

/// How many sizes of the solution are tried.
const MOST_SIZES: usize = 8;

/// What counts as one while a program is solved.
#[derive(Clone, Copy)]
pub struct Units {
    pub x: f64,
    pub objective: f64,
    /// An inequality with a bound further away is scaled down to this.
    pub largest_bound: f64,
}

impl Program {
    /// Tries the variables as they are, and then each in a unit of its own, until a result is
    /// proven. Failing that, it gives the best of the solver's optima that are feasible.
    pub(super) fn solve_in_any_units(&self, poll: Poll) -> Result<Solution> {
        let mut tried = self.solve_at_any_size(poll)?;
        if !tried.iter().any(|own| own.is_proven) {
            let units = self.balancing_units();
            for mut solution in self.in_units(&units).solve_at_any_size(poll)? {
                solution.x.iter_mut().zip(&units).for_each(|(value, unit)| *value *= unit);
                tried.push(solution);
            }
        }
        let floor = self.least_size();
        for solution in tried.iter_mut().filter(|own| own.is_optimal() && !own.is_proven) {
            if !is_feasible(self, &solution.x, 1e-6, floor) {
                solution.status = Status::NumericalError;
            }
        }
        let rank = |own: &Solution| (!own.is_proven, !own.is_optimal(), self.objective(&own.x));
        tried.sort_by(|a, b| {
            let (a, b) = (rank(a), rank(b));
            (a.0, a.1).cmp(&(b.0, b.1)).then(a.2.total_cmp(&b.2))
        });
        Ok(tried.swap_remove(0))
    }

    /// One or more attempts, of which only the last may be proven.
    fn solve_at_any_size(&self, poll: Poll) -> Result<Vec<Solution>> {
        let sizes = self.likely_sizes();
        let (least, most) = (*sizes.first().unwrap_or(&1.0), *sizes.last().unwrap_or(&1.0));
        // Plain units come first, unless everything is tiny in them.
        let mut attempts = vec![(if most < 1e-3 { most } else { 1.0 }, 1e6)];
        attempts.extend(sizes.iter().map(|&size| (size, 1.0)));
        // A solution may have both large and small values.
        attempts.extend([(least, 1e3), (least.sqrt() * most.sqrt(), 1e3)]);
        let mut tried: Vec<Solution> = Vec::new();
        for (x, largest_bound) in attempts {
            let units = Units { x, objective: nonzero(self.largest_term(|_| x)), largest_bound };
            tried.push(self.solve_from(units, poll)?);
            if tried.iter().any(|own| own.is_proven) {
                break;
            }
        }
        Ok(tried)
    }

    /// The least size that the program gives a meaning to.
    pub(super) fn least_size(&self) -> f64 {
        self.likely_sizes().first().copied().unwrap_or(1.0)
    }

    /// Where a first solution shows that the units do not suit it, as with a bound of 1e12 or a
    /// huge penalty that is not paid, this solves again in units that do.
    fn solve_from(&self, units: Units, poll: Poll) -> Result<Solution> {
        let first = self.solve_in(units, poll)?;
        let x = largest_magnitude(&first.x);
        let objective = self.largest_term(|at| first.x[at]).max(1e-9 * self.largest_term(|_| x));
        let is_near = |row: &Row| row.bound.abs() <= 1e4 * x * row.scale();
        let is_sound = (1e-3..1e3).contains(&(x / units.x))
            && objective > 1e-4 * units.objective
            && self.at_most.iter().all(is_near);
        if is_sound || !first.is_optimal() || x < 1e-100 {
            return Ok(first);
        }
        let units = Units { x, objective: nonzero(objective), largest_bound: 1.0 };
        let second = self.solve_in(units, poll)?;
        Ok(if second.is_proven || second.is_optimal() && !first.is_proven { second } else { first })
    }

    /// How far the constraints, and the least of a quadratic, are from the origin. The nearest come
    /// first, since large units hide a contradiction between small numbers.
    fn likely_sizes(&self) -> Vec<f64> {
        let distance = |rows: &[Row]| {
            let largest = |of: fn(&Row) -> f64| rows.iter().map(of).fold(0.0, f64::max);
            largest(|row| row.bound.abs()) / largest(Row::scale)
        };
        let rows = self.equal.chunks(1).chain(self.at_most.chunks(1));
        let mut sizes: Vec<f64> =
            rows.chain(self.cones.iter().map(Vec::as_slice)).map(distance).collect();
        let diagonal = self.quadratic.iter().filter_map(|terms| terms.first());
        sizes.extend(diagonal.map(|&(at, factor)| (self.cost[at] / factor).abs()));
        sizes.retain(|size| size.is_normal());
        sizes.sort_by(f64::total_cmp);
        let span = sizes.last().zip(sizes.first()).map_or(1.0, |(most, least)| most / least);
        let step = span.powf(1.0 / MOST_SIZES as f64).max(100.0);
        sizes.dedup_by(|size, kept| *size < *kept * step);
        sizes
    }

    /// A unit for each variable that brings the coefficients within each row close together, by
    /// geometric scaling. They are powers of two, which change no digits.
    fn balancing_units(&self) -> Vec<f64> {
        let cost: Terms =
            self.cost.iter().copied().enumerate().filter(|own| own.1 != 0.0).collect();
        let rows = self.equal.iter().chain(&self.at_most).chain(self.cones.iter().flatten());
        let rows: Vec<&Terms> =
            rows.map(|row| &row.terms).chain([&cost]).filter(|terms| terms.len() > 1).collect();
        let mut powers = vec![0.0; self.cost.len()];
        for _ in 0..10 {
            let mut excesses = vec![(0.0, 0.0); powers.len()];
            for terms in &rows {
                let power = |&(at, factor): &(usize, f64)| factor.abs().log2() + powers[at];
                let mean = terms.iter().map(power).sum::<f64>() / terms.len() as f64;
                for term in *terms {
                    excesses[term.0].0 += power(term) - mean;
                    excesses[term.0].1 += 1.0;
                }
            }
            for (power, (sum, count)) in powers.iter_mut().zip(excesses) {
                *power -= sum / nonzero(count);
            }
        }
        powers.iter().map(|power| power.round().exp2()).collect()
    }

    /// The same program, with each variable counted in its unit.
    fn in_units(&self, units: &[f64]) -> Program {
        let mut scaled = self.clone();
        let rows = scaled.equal.iter_mut().chain(&mut scaled.at_most);
        for row in rows.chain(scaled.cones.iter_mut().flatten()) {
            row.terms.iter_mut().for_each(|term| term.1 *= units[term.0]);
        }
        for (terms, unit) in scaled.quadratic.iter_mut().zip(units) {
            terms.iter_mut().for_each(|term| term.1 *= unit * units[term.0]);
        }
        scaled.cost.iter_mut().zip(units).for_each(|(cost, unit)| *cost *= unit);
        scaled
    }
}
