//! Linear, quadratic and second-order cone programs, on Clarabel's interior-point method.

mod certificates;
mod units;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use clarabel::algebra::CscMatrix;
pub use clarabel::solver::SolverStatus as Status;
use clarabel::solver::{DefaultInfo, DefaultSettings, DefaultSolver, IPSolver, SupportedConeT};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use self::units::Units;
use super::{dot, largest_magnitude};
use crate::error::{Result, error};

type Poll<'a> = &'a mut dyn FnMut() -> Result<()>;

/// The coefficients that are not zero, each with its variable.
pub type Terms = Vec<(usize, f64)>;

/// One row of the constraints, whose slack is `bound` less the terms.
#[derive(Clone)]
pub struct Row {
    pub terms: Terms,
    pub bound: f64,
}

impl Row {
    fn slack(&self, x: &[f64]) -> f64 {
        self.bound - self.terms.iter().map(|&(at, factor)| factor * x[at]).sum::<f64>()
    }

    fn scale(&self) -> f64 {
        self.terms.iter().fold(0.0, |most, term| most.max(term.1.abs()))
    }

    /// How far the slack may be from what it should be, for rounding.
    fn tolerance(&self, size_of_x: f64) -> f64 {
        1e-10 * (self.bound.abs() + self.scale() * size_of_x)
    }
}

/// Minimises `xᵀ·H·x / 2 + cost·x`.
#[derive(Clone, Default)]
pub struct Program {
    /// The rows of H's upper triangle. A linear program has none.
    pub quadratic: Vec<Terms>,
    pub cost: Vec<f64>,
    /// Rows without slack.
    pub equal: Vec<Row>,
    /// Rows whose slack is not negative.
    pub at_most: Vec<Row>,
    /// In each cone, the first slack is at least the length of the others.
    pub cones: Vec<Vec<Row>>,
}

pub struct Solution {
    pub status: Status,
    pub x: Vec<f64>,
    /// For each row of `at_most`, whether it holds the solution back.
    binding: Vec<bool>,
    /// Whether the program's own rows bear the status out.
    is_proven: bool,
}

impl Solution {
    pub fn is_optimal(&self) -> bool {
        matches!(self.status, Status::Solved | Status::AlmostSolved)
    }
}

/// Rows, each with a divisor, as a sparse matrix.
fn sparse<'a>(
    shape: (usize, usize),
    rows: impl Iterator<Item = (&'a Terms, f64)>,
) -> CscMatrix<f64> {
    let mut columns = vec![Terms::new(); shape.1];
    for (row, (terms, divisor)) in rows.enumerate() {
        for &(col, value) in terms {
            columns[col].push((row, value / divisor));
        }
    }
    let mut starts = vec![0];
    for (col, column) in columns.iter().enumerate() {
        starts.push(starts[col] + column.len());
    }
    let (places, values) = columns.into_iter().flatten().unzip();
    CscMatrix::new(shape.0, shape.1, starts, places, values)
}

fn nonzero(scale: f64) -> f64 {
    if scale > 0.0 { scale } else { 1.0 }
}

impl Program {
    pub fn objective(&self, x: &[f64]) -> f64 {
        let mut sum = dot(&self.cost, x);
        for (row, terms) in self.quadratic.iter().enumerate() {
            for &(col, factor) in terms {
                sum += factor * x[row] * x[col] / if row == col { 2.0 } else { 1.0 };
            }
        }
        sum
    }

    /// The largest term of the objective, if each variable had this size.
    fn largest_term(&self, size: impl Fn(usize) -> f64) -> f64 {
        let mut most: f64 = 0.0;
        for (at, cost) in self.cost.iter().enumerate() {
            let terms = self.quadratic.get(at).into_iter().flatten();
            let slope =
                terms.fold(cost.abs(), |most, term| most.max((term.1 * size(term.0)).abs()));
            most = most.max(slope * size(at).abs());
        }
        most
    }

    /// The status is infeasible or unbounded only if the program's own rows prove it.
    pub fn solve(&self, poll: Poll) -> Result<Solution> {
        let mut solution = self.solve_in_any_units(poll)?;
        if solution.status == Status::DualInfeasible {
            // A direction of endless descent counts only if there is a point to start from.
            let cost = vec![0.0; self.cost.len()];
            let start = Program { cost, quadratic: Vec::new(), ..self.clone() };
            let start = start.solve_in_any_units(poll)?;
            if !start.is_optimal() {
                return Ok(start);
            }
        }
        // Rounding must not leave a variable past its own bound.
        for row in &self.at_most {
            if let [(at, factor)] = row.terms[..]
                && row.slack(&solution.x) < 0.0
            {
                solution.x[at] = row.bound / factor + 0.0;
            }
        }
        Ok(solution)
    }

    fn solve_in(&self, units: Units, poll: Poll) -> Result<Solution> {
        let (size, scale) = (self.cost.len(), units.objective / units.x);
        let divisor = |row: &Row| row.scale().max(row.bound.abs() / units.x / units.largest_bound);
        let mut rows: Vec<_> = self.equal.iter().map(|row| (row, nonzero(row.scale()))).collect();
        rows.extend(self.at_most.iter().map(|row| (row, nonzero(divisor(row)))));
        let mut cones = vec![
            SupportedConeT::ZeroConeT(self.equal.len()),
            SupportedConeT::NonnegativeConeT(self.at_most.len()),
        ];
        for cone in &self.cones {
            let scale = nonzero(cone.iter().map(divisor).fold(0.0, f64::max));
            rows.extend(cone.iter().map(|row| (row, scale)));
            cones.push(SupportedConeT::SecondOrderConeT(cone.len()));
        }
        let settings = DefaultSettings {
            verbose: false,
            tol_gap_abs: 1e-12,
            tol_gap_rel: 1e-10,
            tol_feas: 1e-10,
            tol_infeas_rel: 1e-13,
            // What counts as almost solved.
            reduced_tol_gap_abs: 1e-7,
            reduced_tol_gap_rel: 1e-7,
            reduced_tol_feas: 1e-7,
            ..DefaultSettings::default()
        };
        let mut solver = DefaultSolver::new(
            &sparse((size, size), self.quadratic.iter().map(|terms| (terms, scale / units.x))),
            &self.cost.iter().map(|cost| cost / scale).collect::<Vec<_>>(),
            &sparse((rows.len(), size), rows.iter().map(|(row, scale)| (&row.terms, *scale))),
            &rows.iter().map(|(row, scale)| row.bound / scale / units.x).collect::<Vec<_>>(),
            &cones,
            settings,
        )
        .map_err(|cause| error!("the problem cannot be solved: {cause}"))?;
        run(&mut solver, poll)?;

        let (found, info) = (solver.solution, solver.info);
        // The tolerances above are ambitious. This is the accuracy that solvers call full.
        let errors = [info.gap_abs.min(info.gap_rel), info.res_primal, info.res_dual];
        let is_solved = found.status == Status::AlmostSolved && largest_magnitude(&errors) <= 1e-8;
        let inequalities = (self.equal.len()..).take(self.at_most.len());
        let status = match found.status {
            _ if is_solved => Status::Solved,
            status @ (Status::Solved | Status::AlmostSolved) => status,
            _ if certificates::shows_infeasible(self, &rows, &found.z) => Status::PrimalInfeasible,
            _ if certificates::shows_unbounded(self, &found.x) => Status::DualInfeasible,
            Status::MaxIterations => Status::MaxIterations,
            _ => Status::NumericalError,
        };
        let x: Vec<f64> = found.x.iter().map(|value| value * units.x).collect();
        let mut solution = Solution {
            status,
            is_proven: matches!(status, Status::PrimalInfeasible | Status::DualInfeasible),
            binding: inequalities.map(|row| found.z[row] > found.s[row]).collect(),
            x,
        };
        let weights: Vec<f64> = found.z.iter().map(|weight| weight * scale).collect();
        if solution.is_optimal()
            && let Some(x) = certificates::shown_optimal(self, &solution.x, &rows, &weights)
        {
            (solution.x, solution.is_proven) = (x, true);
        }
        Ok(solution)
    }

    /// An interior point stops just short of its bounds. For a program without cones, this solves
    /// again with the binding rows as equations, and keeps the result if it is as good. With
    /// `wants_vertex`, a linear program with many solutions gives one at a corner, as the simplex
    /// method would.
    pub fn solve_exactly(&self, wants_vertex: bool, poll: Poll) -> Result<Solution> {
        let mut solution = self.solve(poll)?;
        if !solution.is_optimal() {
            return Ok(solution);
        }
        let (mut face, mut near) = (self.on_face(&solution), solution.x.clone());
        if self.quadratic.is_empty() {
            if wants_vertex {
                let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
                face.cost.fill_with(|| random.random_range(1.0..2.0));
                let corner = face.solve(poll)?;
                if corner.is_optimal() {
                    (face, near) = (face.on_face(&corner), corner.x);
                }
            }
            // Every point of the face is optimal, so the nearest will do.
            face.quadratic = (0..near.len()).map(|at| vec![(at, 1.0)]).collect();
            face.cost = near.iter().map(|value| -value).collect();
        }
        face.at_most.clear();
        let mut exact = face.solve(poll)?;
        for row in &face.equal {
            if let [(at, factor)] = row.terms[..] {
                exact.x[at] = row.bound / factor + 0.0;
            }
        }
        if exact.is_optimal() && self.is_as_good(&exact.x, &solution.x) {
            solution.x = exact.x;
        }
        Ok(solution)
    }

    /// The program in which the rows that bind a solution are equations.
    fn on_face(&self, solution: &Solution) -> Program {
        let mut face = self.clone();
        for (row, &binds) in std::mem::take(&mut face.at_most).into_iter().zip(&solution.binding) {
            if binds { face.equal.push(row) } else { face.at_most.push(row) }
        }
        face
    }

    fn is_as_good(&self, x: &[f64], other: &[f64]) -> bool {
        let (size, best) = (largest_magnitude(x), self.objective(other));
        self.equal.iter().all(|row| row.slack(x).abs() <= row.tolerance(size))
            && self.at_most.iter().all(|row| row.slack(x) >= -row.tolerance(size))
            && certificates::is_feasible(self, x, 1e-9, self.least_size().min(size))
            && self.objective(x)
                <= best
                    + 1e-9 * best.abs()
                    + 1e-10 * self.largest_term(|at| other[at].abs().max(1e-6 * size))
    }
}

/// Solves on another thread, because the solver's callback cannot borrow `poll`.
fn run(solver: &mut DefaultSolver<f64>, poll: Poll) -> Result<()> {
    let is_stopped = Arc::new(AtomicBool::new(false));
    let seen = is_stopped.clone();
    solver.set_termination_callback(move |_: &DefaultInfo<f64>| seen.load(Ordering::Relaxed));
    let (running, ended) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            solver.solve();
            drop(running);
        });
        while ended.recv_timeout(Duration::from_millis(50)) == Err(mpsc::RecvTimeoutError::Timeout)
        {
            poll().inspect_err(|_| is_stopped.store(true, Ordering::Relaxed))?;
        }
        Ok(())
    })
}
