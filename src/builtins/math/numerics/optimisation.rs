//! Linear, quadratic and cone programs.

use super::dense::{
    complete, matrix_at, not_negative_at, numbers_at, positive_at, real, reals, square_at,
};
use crate::column::Native;
use crate::error::{Error, Result, bail};
use crate::function::{Call, builtins};
use crate::kernels::linear::conic::{Program, Row, Solution, Status, Terms};
use crate::kernels::linear::{self, Dense, square_root};
use crate::value::Value;

builtins! {
    /// The least `f ** x`, and that `x`, where `A ** x <= b`, `Aeq ** x == beq` and `x` is from
    /// `lb` to `ub`. A null bound is no bound. Of several solutions, `simplex` gives one at a
    /// corner and `interior-point` one between the corners.
    /// > linprog([-3, -1], matrix([1], [1]), [5], , , 0, 4)
    /// (-13,[4,1])
    "linprog(f: numbers, [A: numbers], [b: numbers], [Aeq: numbers], [beq: numbers], \
        [lb: numbers], [ub: numbers], [method: string = 'simplex']) -> tuple", General, linprog;
    /// The least `x ** H ** x / 2 + f ** x`, and that `x`, where `A ** x <= b` and
    /// `Aeq ** x == beq`.
    /// > round(quadprog(diag(1 3), 0 0, , , matrix([1], [1]), [1])[1], 6)
    /// [0.75,0.25]
    "quadprog(H: matrix, f: numbers, [A: numbers], [b: numbers], [Aeq: numbers], \
        [beq: numbers]) -> tuple", General, quadprog;
    /// The least `r ** x`, and that `x`, where `x ** V ** x <= k`, `A ** x <= b`,
    /// `Aeq ** x == beq` and `sum(abs(x - x0)) <= c`. `eps` and `alpha` have no effect.
    /// > round(qclp([-3, -4], eye(2), 25)[1], 4)
    /// [3,4]
    "qclp(r: numbers, V: matrix, k: number, [A: numbers], [b: numbers], [Aeq: numbers], \
        [beq: numbers], [x0: numbers], [c: number], [eps: number], [alpha: number]) -> tuple",
        General, qclp;
    /// Minimises `f ** x` where `A ** x == b`, the first `l` values of `h - G ** x` are not
    /// negative, and the rest lie in second-order cones of the sizes `q`. It gives the status,
    /// `x`, the minimum and an exit code, which is 0 for a solution.
    /// > best = socp([-3, -4], matrix([0, -1, 0], [0, 0, -1]), 5 0 0, 0, [3])
    /// > round(best[1], 4)
    /// [3,4]
    "socp(f: numbers, [G: numbers], [h: numbers], [l: integer], [q: numbers], [A: numbers], \
        [b: numbers]) -> tuple", General, socp;
}

/// Scripts also leave an argument out by passing `[]`.
fn is_given(call: &Call, parameter: &str) -> bool {
    call.has(parameter) && !call.column(parameter).is_ok_and(|values| values.is_empty())
}

fn terms(values: impl Iterator<Item = f64>) -> Terms {
    values.enumerate().filter(|term| term.1 != 0.0).collect()
}

/// The rows of a matrix with their right-hand sides. A vector stands for a single row.
fn rows_at(call: &Call, left: &str, right: &str, size: usize) -> Result<Vec<Row>> {
    match (is_given(call, left), is_given(call, right)) {
        (false, false) => return Ok(Vec::new()),
        (true, true) => {}
        _ => bail!("{left} and {right} must be given together"),
    }
    let (values, bounds) = (numbers_at(call, left)?, numbers_at(call, right)?);
    let (rows, cols) = match call.arg(left) {
        Value::Vector(row) => (1, row.len()),
        _ => matrix_at(call, left).map(|matrix| (matrix.rows, matrix.cols))?,
    };
    if cols != size {
        bail!("{left} must have a column for each of the {size} variables, and has {cols}");
    }
    if bounds.len() != rows {
        bail!("{right} must have a value for each of the {rows} rows of {left}");
    }
    let row =
        |(row, bound)| Row { terms: terms(values[row..].iter().step_by(rows).copied()), bound };
    Ok(bounds.into_iter().enumerate().map(row).collect())
}

fn cost_at(call: &Call, parameter: &str) -> Result<Vec<f64>> {
    let cost = numbers_at(call, parameter)?;
    if cost.is_empty() { Err(call.wrong(parameter, "a vector with values")) } else { Ok(cost) }
}

/// A linear program with the constraints `A`, `b`, `Aeq` and `beq`.
fn linear_program(call: &Call, cost: &str) -> Result<Program> {
    let cost = cost_at(call, cost)?;
    Ok(Program {
        at_most: rows_at(call, "A", "b", cost.len())?,
        equal: rows_at(call, "Aeq", "beq", cost.len())?,
        cost,
        ..Program::default()
    })
}

/// The symmetric matrix of a convex quadratic form, and its square root.
fn convex_form(call: &Call, parameter: &str, size: usize) -> Result<(Dense, Dense)> {
    let matrix = square_at(call, parameter)?;
    if matrix.nrows() != size {
        bail!("{parameter} must have a row and a column for each of the {size} variables");
    }
    let symmetric = Dense::from_fn(size, size, |i, j| matrix[(i, j)].midpoint(matrix[(j, i)]));
    match square_root(&symmetric)? {
        Some(root) => Ok((symmetric, root)),
        None => Err(Error::degenerate(format!("{parameter} must be positive semi-definite"))),
    }
}

/// The minimum and the first `size` variables, or why there are none.
fn optimum(program: &Program, solution: &Solution, size: usize) -> Result<Value> {
    let cause = match solution.status {
        _ if solution.is_optimal() => {
            let x = reals(solution.x[..size].to_vec());
            return Ok(Value::tuple(vec![real(program.objective(&solution.x)), x.into()]));
        }
        Status::PrimalInfeasible => "the problem is infeasible: no point meets all the constraints",
        Status::DualInfeasible => "the problem is unbounded: the objective has no minimum",
        _ => "the solver does not converge: the problem may be badly scaled or barely feasible",
    };
    Err(Error::degenerate(cause))
}

fn linprog(call: &mut Call) -> Result<Value> {
    let wants_vertex = call.choice("method", &[("simplex", true), ("interior-point", false)])?;
    let mut program = linear_program(call, "f")?;
    let size = program.cost.len();
    for (parameter, sign) in [("lb", -1.0), ("ub", 1.0)] {
        if !is_given(call, parameter) {
            continue;
        }
        // `[NULL, NULL]` is a tuple, having no type.
        if call.arg(parameter).items().iter().all(Value::is_void) {
            continue;
        }
        let bounds = call.column(parameter)?;
        if call.arg(parameter).as_scalar().is_none() && bounds.len() != size {
            return Err(call.wrong(parameter, "a number, or a vector as long as f"));
        }
        for (at, &bound) in bounds.to_f64s()?.iter().cycle().take(size).enumerate() {
            if !bound.is_null() && sign * bound < 1e20 || bound.is_nan() {
                let bound = sign * complete(&vec![bound].into(), parameter)?[0];
                program.at_most.push(Row { terms: vec![(at, sign)], bound });
            }
        }
    }
    optimum(&program, &program.solve_exactly(wants_vertex, &mut || call.host.poll())?, size)
}

fn quadprog(call: &mut Call) -> Result<Value> {
    let mut program = linear_program(call, "f")?;
    let size = program.cost.len();
    let (form, _) = convex_form(call, "H", size)?;
    let upper = |row: usize| terms((0..size).map(|col| f64::from(col >= row) * form[(col, row)]));
    program.quadratic = (0..size).map(upper).collect();
    optimum(&program, &program.solve_exactly(false, &mut || call.host.poll())?, size)
}

/// Keeps `sum(abs(x - start))` within `limit`, by a further variable above each distance.
fn limit_turnover(program: &mut Program, start: &[f64], limit: f64) {
    let size = start.len();
    program.cost.resize(2 * size, 0.0);
    for (at, start) in start.iter().enumerate() {
        program.at_most.extend(
            [1.0, -1.0].map(|sign| Row {
                terms: vec![(at, sign), (size + at, -1.0)],
                bound: sign * start,
            }),
        );
    }
    let distances = (size..2 * size).map(|at| (at, 1.0));
    program.at_most.push(Row { terms: distances.collect(), bound: limit });
}

fn qclp(call: &mut Call) -> Result<Value> {
    let mut program = linear_program(call, "r")?;
    let size = program.cost.len();
    let (_, root) = convex_form(call, "V", size)?;
    let mut cone = vec![Row { terms: Terms::new(), bound: positive_at(call, "k")?.sqrt() }];
    let row = |col| Row { terms: terms(linear::column(&root, col).iter().copied()), bound: 0.0 };
    cone.extend((0..size).map(row));
    program.cones.push(cone);
    if is_given(call, "x0") || call.has("c") {
        if !is_given(call, "x0") || !call.has("c") {
            bail!("x0 and c must be given together");
        }
        let start = numbers_at(call, "x0")?;
        if start.len() != size {
            return Err(call.wrong("x0", "as long as r"));
        }
        limit_turnover(&mut program, &start, not_negative_at(call, "c")?);
    }
    optimum(&program, &program.solve(&mut || call.host.poll())?, size)
}

fn socp(call: &mut Call) -> Result<Value> {
    let cost = cost_at(call, "f")?;
    let mut rows = rows_at(call, "G", "h", cost.len())?;
    let sizes = if is_given(call, "q") { numbers_at(call, "q")? } else { Vec::new() };
    if sizes.iter().any(|&size| size < 1.0 || size.fract() != 0.0) {
        return Err(call.wrong("q", "positive integers"));
    }
    let linear = call.optional("l", Call::count)?.unwrap_or(0);
    if linear as f64 + sizes.iter().sum::<f64>() != rows.len() as f64 {
        bail!("l and the sizes in q must add up to the {} rows of G", rows.len());
    }
    let cone = |&size: &f64| rows.split_off(rows.len() - size as usize);
    let cones = sizes.iter().rev().map(cone).collect();
    let equal = rows_at(call, "A", "b", cost.len())?;
    let program = Program { cost, equal, at_most: rows, cones, ..Program::default() };
    let solution = program.solve(&mut || call.host.poll())?;
    let (code, status) = match solution.status {
        Status::Solved => (0, "Optimal solution found"),
        Status::PrimalInfeasible => (1, "Certificate of primal infeasibility found"),
        Status::DualInfeasible => (2, "Certificate of dual infeasibility found"),
        Status::AlmostSolved => (10, "Optimal solution found subject to reduced tolerances"),
        Status::MaxIterations => (-1, "Maximum number of iterations reached"),
        Status::NumericalError => (-2, "Numerical problems (unreliable search direction)"),
        _ => (-7, "Unknown problem in solver"),
    };
    // What the solver has when it fails is no solution, and must not be taken for one.
    let x = if solution.is_optimal() { solution.x } else { vec![f64::NAN; program.cost.len()] };
    let minimum = real(program.objective(&x));
    Ok(Value::tuple(vec![status.into(), reals(x).into(), minimum, code.into()]))
}
