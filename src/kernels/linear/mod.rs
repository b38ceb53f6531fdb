//! Dense linear algebra, on nalgebra.

pub mod conic;
pub mod elastic_net;
mod householder;
mod least_squares;
mod schur;
mod spectral;

pub use self::householder::Householder;
pub use self::least_squares::{LeastSquares, least_squares, least_squares_about};
pub use self::schur::Schur;
pub use self::spectral::{Eigen, Svd, square_root};

/// A matrix, stored column by column as a script's is.
pub type Dense = nalgebra::DMatrix<f64>;

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

pub fn add_multiple(target: &mut [f64], factor: f64, source: &[f64]) {
    for (target, source) in target.iter_mut().zip(source) {
        *target += factor * source;
    }
}

pub fn largest_magnitude(values: &[f64]) -> f64 {
    values.iter().fold(0.0, |most, value| most.max(value.abs()))
}

/// The Euclidean length, even if the squares are too large or small to hold.
pub fn length(values: &[f64]) -> f64 {
    match dot(values, values) {
        squares @ 1e-280..1e280 => squares.sqrt(),
        _ => values.iter().fold(0.0, |length, &value| length.hypot(value)),
    }
}

/// A polynomial's value, from its coefficients in ascending powers.
pub fn polynomial(coefficients: &[f64], x: f64) -> f64 {
    coefficients.iter().rfold(0.0, |sum, coefficient| sum * x + coefficient)
}

pub fn column(matrix: &Dense, col: usize) -> &[f64] {
    &matrix.as_slice()[col * matrix.nrows()..][..matrix.nrows()]
}

pub fn column_mut(matrix: &mut Dense, col: usize) -> &mut [f64] {
    let rows = matrix.nrows();
    &mut matrix.as_mut_slice()[col * rows..][..rows]
}

/// The product of a matrix and a vector.
pub fn apply(matrix: &Dense, vector: &[f64]) -> Vec<f64> {
    let mut result = vec![0.0; matrix.nrows()];
    for (col, factor) in vector.iter().enumerate() {
        add_multiple(&mut result, *factor, column(matrix, col));
    }
    result
}

/// The LU decomposition of a square matrix that is not singular.
pub struct Regular {
    lu: nalgebra::LU<f64, nalgebra::Dyn, nalgebra::Dyn>,
    /// What each row was divided by, so that its units have no say in what is singular. Powers of
    /// two cause no rounding.
    scales: Vec<f64>,
}

impl Regular {
    /// `None` if a pivot is no larger than the rounding errors in its column.
    pub fn new(mut matrix: Dense) -> Option<Regular> {
        let size = matrix.nrows();
        let scale = |row: usize| {
            let most = (0..size).fold(0.0, |most: f64, col| most.max(matrix[(row, col)].abs()));
            libm::ldexp(0.5, libm::frexp(most).1)
        };
        let scales: Vec<f64> = (0..size).map(scale).collect();
        divide_rows(&mut matrix, &scales);
        let noise: Vec<f64> = (0..size)
            .map(|col| largest_magnitude(column(&matrix, col)) * f64::EPSILON * size as f64)
            .collect();
        let lu = matrix.lu();
        let upper = lu.u();
        (0..size).all(|at| upper[(at, at)].abs() > noise[at]).then_some(Regular { lu, scales })
    }

    pub fn determinant(&self) -> f64 {
        let upper = self.lu.u();
        let pivots = self.scales.iter().enumerate().map(|(at, scale)| upper[(at, at)] * scale);
        pivots.product::<f64>() * self.lu.p().determinant::<f64>()
    }

    /// The X for which the matrix times X is `targets`.
    pub fn solve(&self, mut targets: Dense) -> Dense {
        if !targets.is_empty() {
            divide_rows(&mut targets, &self.scales);
            self.lu.solve_mut(&mut targets);
        }
        targets
    }
}

fn divide_rows(matrix: &mut Dense, scales: &[f64]) {
    for (value, scale) in matrix.as_mut_slice().iter_mut().zip(scales.iter().cycle()) {
        *value /= scale;
    }
}
