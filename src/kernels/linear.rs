//! Dense linear algebra. A matrix is a list of its columns.

/// A matrix, column by column.
pub type Columns = Vec<Vec<f64>>;

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

pub fn add_multiple(target: &mut [f64], factor: f64, source: &[f64]) {
    for (target, source) in target.iter_mut().zip(source) {
        *target += factor * source;
    }
}

pub fn identity(size: usize) -> Columns {
    (0..size).map(|column| (0..size).map(|row| f64::from(row == column)).collect()).collect()
}

/// Reduces a square matrix to the identity by column operations, which are repeated on `companion`.
/// Returns the determinant, and stops early if that is zero.
fn eliminate(matrix: &mut Columns, companion: &mut Columns) -> f64 {
    let size = matrix.len();
    let scales: Vec<f64> = (0..size)
        .map(|row| matrix.iter().fold(0.0, |most: f64, column| most.max(column[row].abs())))
        .collect();
    let mut determinant = 1.0;
    for step in 0..size {
        let best = (step..size)
            .max_by(|&a, &b| matrix[a][step].abs().total_cmp(&matrix[b][step].abs()))
            .unwrap_or(step);
        let pivot = matrix[best][step];
        if pivot.abs() <= scales[step] * f64::EPSILON * size as f64 {
            return 0.0;
        }
        determinant *= if best == step { pivot } else { -pivot };
        matrix.swap(step, best);
        companion.swap(step, best);
        let factors: Vec<f64> = matrix.iter().map(|column| column[step]).collect();
        for columns in [&mut *matrix, &mut *companion] {
            let unit: Vec<f64> = columns[step].iter().map(|value| value / pivot).collect();
            for (column, factor) in columns.iter_mut().zip(&factors) {
                add_multiple(column, -factor, &unit);
            }
            columns[step] = unit;
        }
    }
    determinant
}

pub fn determinant(mut matrix: Columns) -> f64 {
    let mut nothing = vec![Vec::new(); matrix.len()];
    eliminate(&mut matrix, &mut nothing)
}

pub fn inverse(mut matrix: Columns) -> Option<Columns> {
    let mut inverse = identity(matrix.len());
    eliminate(&mut matrix, &mut inverse);
    (matrix == identity(matrix.len())).then_some(inverse)
}

/// The product of a matrix and a vector.
pub fn apply(matrix: &[Vec<f64>], vector: &[f64]) -> Vec<f64> {
    let mut result = vec![0.0; matrix.first().map_or(0, Vec::len)];
    for (column, factor) in matrix.iter().zip(vector) {
        add_multiple(&mut result, *factor, column);
    }
    result
}

/// The triangular factor R of a QR decomposition, by modified Gram-Schmidt.
fn triangular_factor(mut columns: Columns) -> Columns {
    let mut factor = vec![vec![0.0; columns.len()]; columns.len()];
    for step in 0..columns.len() {
        let basis = std::mem::take(&mut columns[step]);
        let squared_length = dot(&basis, &basis);
        factor[step][step] = squared_length.sqrt();
        for later in (step + 1..columns.len()).filter(|_| squared_length > 0.0) {
            let projection = dot(&basis, &columns[later]);
            factor[later][step] = projection / squared_length.sqrt();
            add_multiple(&mut columns[later], -projection / squared_length, &basis);
        }
    }
    factor
}

/// Rotates columns until they are orthogonal, which leaves U·Σ of a singular value decomposition,
/// and returns V.
fn orthogonalise(columns: &mut Columns) -> Columns {
    const MAX_SWEEPS: usize = 60;
    let mut rotations = identity(columns.len());
    for _ in 0..MAX_SWEEPS {
        let mut settled = true;
        for (a, b) in (0..rotations.len()).flat_map(|b| (0..b).map(move |a| (a, b))) {
            let [aa, bb, ab] = [(a, a), (b, b), (a, b)].map(|(i, j)| dot(&columns[i], &columns[j]));
            if ab.abs() > f64::EPSILON * (aa * bb).sqrt() {
                settled = false;
                let ratio = (bb - aa) / (2.0 * ab);
                let tangent = ratio.signum() / (ratio.abs() + ratio.hypot(1.0));
                let cosine = tangent.hypot(1.0).recip();
                for matrix in [&mut *columns, &mut rotations] {
                    let (low, high) = matrix.split_at_mut(b);
                    for (x, y) in low[a].iter_mut().zip(&mut high[0]) {
                        (*x, *y) = (cosine * (*x - tangent * *y), cosine * (tangent * *x + *y));
                    }
                }
            }
        }
        if settled {
            break;
        }
    }
    rotations
}

/// A fit by least squares.
pub struct LeastSquares {
    /// Of all the best fits, the shortest.
    pub coefficients: Vec<f64>,
    /// The diagonal of the pseudo-inverse of XᵀX.
    pub variance_factors: Vec<f64>,
    pub is_singular: bool,
}

pub fn least_squares(factors: &[Vec<f64>], response: &[f64]) -> LeastSquares {
    let count = factors.len();
    let mut reduced =
        triangular_factor(factors.iter().cloned().chain([response.to_vec()]).collect());
    let target = reduced.pop().unwrap_or_default();
    let directions = orthogonalise(&mut reduced);
    let mut fit = LeastSquares {
        coefficients: vec![0.0; count],
        variance_factors: vec![0.0; count],
        is_singular: false,
    };
    let lengths: Vec<f64> = factors.iter().map(|factor| dot(factor, factor).sqrt()).collect();
    for (column, direction) in reduced.iter().zip(&directions) {
        let squared = dot(column, column);
        // Measured against the factors it is made of, so that factors in very different units are
        // all kept.
        let ingredients: f64 =
            direction.iter().zip(&lengths).map(|(share, length)| share.abs() * length).sum();
        if squared.sqrt() <= ingredients * 1e-12 {
            fit.is_singular = true;
            continue;
        }
        add_multiple(&mut fit.coefficients, dot(column, &target) / squared, direction);
        for (sum, share) in fit.variance_factors.iter_mut().zip(direction) {
            *sum += share * share / squared;
        }
    }
    fit
}

/// The chance that an F-distributed variable exceeds `f`. A t statistic squared is F with one
/// degree on top.
pub fn f_tail(f: f64, top_degrees: f64, bottom_degrees: f64) -> f64 {
    incomplete_beta(
        bottom_degrees / (bottom_degrees + top_degrees * f),
        bottom_degrees / 2.0,
        top_degrees / 2.0,
    )
}

/// The regularised incomplete beta function, by Lentz's method for its continued fraction.
fn incomplete_beta(x: f64, a: f64, b: f64) -> f64 {
    const MAX_TERMS: u32 = 10_000;
    let direct = |x: f64, a: f64, b: f64| {
        let (mut fraction, mut c, mut d) = (1.0, 1.0, 0.0);
        for index in 1..MAX_TERMS {
            let (n, m) = (f64::from(index), f64::from(index / 2));
            let numerator = if index % 2 == 0 { m * (b - m) } else { -(a + m) * (a + b + m) };
            let term = numerator * x / ((a + n - 1.0) * (a + n));
            (c, d) = (1.0 + term / c, (1.0 + term * d).recip());
            fraction *= c * d;
            if (c * d - 1.0).abs() < 1e-15 {
                break;
            }
        }
        let log_beta = libm::lgamma(a) + libm::lgamma(b) - libm::lgamma(a + b);
        (a * x.ln() + b * (-x).ln_1p() - log_beta).exp() / (a * fraction)
    };
    if x < (a + 1.0) / (a + b + 2.0) { direct(x, a, b) } else { 1.0 - direct(1.0 - x, b, a) }
}
