//! Singular values, and the eigenvalues of a symmetric matrix. Matrices are finite and not empty.

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::{Dense, Householder, column, column_mut, largest_magnitude, length};
use crate::error::{Error, Result};

/// A square matrix as `left * middle * rightᵀ`, where `left` and `right` are orthogonal.
pub(super) struct Factors {
    pub left: Dense,
    pub middle: Dense,
    pub right: Dense,
}

/// Runs one of nalgebra's iterations with a limit on its steps, and checks the result. They stall
/// or lose digits on a few matrices of special structure, which a change of basis takes away.
/// Later attempts also take more for noise, as repeated eigenvalues need.
pub(super) fn checked(
    matrix: &Dense,
    decompose: fn(Dense, f64, usize) -> Option<Factors>,
) -> Result<Factors> {
    const ATTEMPTS: usize = 8;
    let (size, scale) = (matrix.nrows(), largest_magnitude(matrix.as_slice()));
    let identity = || Dense::identity(size, size);
    if scale == 0.0 || size == 1 && matrix[0] > 0.0 {
        return Ok(Factors { left: identity(), middle: matrix.clone(), right: identity() });
    }
    let (matrix, steps) = (matrix / scale, 100 * size + 200);
    let tolerance = 50.0 * size as f64 * f64::EPSILON * length(matrix.as_slice());
    let is_right = |found: &Factors| {
        length((&matrix * &found.right - &found.left * &found.middle).as_slice()) <= tolerance
    };
    let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
    let in_another_basis = |attempt: usize| {
        let noise = f64::EPSILON * (attempt * attempt) as f64;
        let any = Dense::from_fn(size, size, |_, _| random.random_range(-1.0..1.0));
        let basis = Householder::new(any).q(size);
        let found = decompose(&basis.transpose() * &matrix * &basis, noise, steps)?;
        Some(Factors { left: &basis * &found.left, right: &basis * &found.right, ..found })
    };
    let retries = (1..ATTEMPTS).filter_map(in_another_basis);
    match decompose(matrix.clone(), f64::EPSILON, steps).into_iter().chain(retries).find(is_right) {
        Some(found) => Ok(Factors { middle: found.middle * scale, ..found }),
        None => Err(Error::degenerate("the decomposition of the matrix does not converge")),
    }
}

/// The sign of a vector's largest element, or of the last of several that are as large.
fn leading_sign(vector: &[f64]) -> f64 {
    let least = largest_magnitude(vector) * (1.0 - 1e-9);
    vector.iter().rfind(|value| value.abs() >= least).map_or(1.0, |value| value.signum())
}

fn scale_column(matrix: &mut Dense, col: usize, factor: f64) {
    for value in column_mut(matrix, col) {
        // Adding zero leaves no negative zero.
        *value = *value * factor + 0.0;
    }
}

/// nalgebra's formula for a last block of two rows loses digits if the block is nearly diagonal or
/// nearly singular. So its right vectors are corrected, and the left ones are derived from them.
fn square_svd(square: Dense, noise: f64, steps: usize) -> Option<Factors> {
    let size = square.nrows();
    let mut right = square.clone().try_svd(false, true, noise, steps)?.v_t?.transpose();
    let mut rotated = Householder::new(&square * &right);
    let (r, mut is_corrected) = (&rotated.packed, false);
    for (i, j) in (0..size).flat_map(|j| (0..j).map(move |i| (i, j))) {
        let (first, corner, second) = (r[(i, i)], r[(i, j)], r[(j, j)]);
        if corner.abs() > 20.0 * noise * r[0].abs() {
            // Jacobi's rotation, which makes the two columns orthogonal.
            let gap = (first - second) * (first + second) - corner * corner;
            let (sine, cosine) = ((2.0 * first * corner).atan2(gap) / 2.0).sin_cos();
            for row in 0..size {
                let (a, b) = (right[(row, i)], right[(row, j)]);
                (right[(row, i)], right[(row, j)]) = (cosine * a + sine * b, cosine * b - sine * a);
            }
            is_corrected = true;
        }
    }
    if is_corrected {
        rotated = Householder::new(&square * &right);
    }
    let (mut left, mut middle) = (rotated.q(size), Dense::zeros(size, size));
    for at in 0..size {
        middle[(at, at)] = rotated.packed[(at, at)].abs();
        scale_column(&mut left, at, rotated.packed[(at, at)].signum());
    }
    Some(Factors { left, middle, right })
}

/// A matrix as `u * diag(values) * vᵀ`. The values descend, and the largest element in each column
/// of `u` is negative.
pub struct Svd {
    pub u: Dense,
    pub values: Vec<f64>,
    pub v: Dense,
}

impl Svd {
    /// With `is_full`, both `u` and `v` are square.
    pub fn new(matrix: Dense, is_full: bool) -> Result<Svd> {
        let is_wide = matrix.nrows() < matrix.ncols();
        let tall = if is_wide { matrix.transpose() } else { matrix };
        let (long, short) = tall.shape();
        let reduced = Householder::new(tall);
        let Factors { left, middle, right } = checked(&reduced.r(short), square_svd)?;
        let mut order: Vec<usize> = (0..short).collect();
        order.sort_by(|&a, &b| middle[(b, b)].total_cmp(&middle[(a, a)]));
        let mut padded = Dense::identity(long, if is_full { long } else { short });
        padded.view_mut((0, 0), (short, short)).copy_from(&left.select_columns(&order));
        let (left, right) = (reduced.q_times(padded), right.select_columns(&order));
        let (mut u, mut v) = if is_wide { (right, left) } else { (left, right) };
        for col in 0..short {
            let sign = -leading_sign(column(&u, col));
            scale_column(&mut u, col, sign);
            scale_column(&mut v, col, sign);
        }
        Ok(Svd { u, values: order.iter().map(|&at| middle[(at, at)]).collect(), v })
    }

    /// The size below which a value cannot be told from rounding.
    pub fn noise(&self) -> f64 {
        self.values[0] * f64::EPSILON * self.u.nrows().max(self.v.nrows()) as f64
    }

    /// The pseudo-inverse, from a decomposition that is not full. Values up to `noise` are zero.
    pub fn pseudo_inverse(&self, noise: f64) -> Dense {
        let mut scaled = self.v.clone();
        for (col, &value) in self.values.iter().enumerate() {
            scale_column(&mut scaled, col, if value > noise { value.recip() } else { 0.0 });
        }
        &scaled * &self.u.transpose()
    }
}

/// Ascending eigenvalues, and for each a unit column whose largest element is positive.
pub struct Eigen {
    pub values: Vec<f64>,
    pub vectors: Dense,
}

impl Eigen {
    /// Reads only the lower triangle.
    pub fn new(mut matrix: Dense) -> Result<Eigen> {
        matrix.fill_upper_triangle_with_lower_triangle();
        let Factors { left, middle, .. } = checked(&matrix, |square, noise, steps| {
            let found = square.try_symmetric_eigen(noise, steps)?;
            let middle = Dense::from_diagonal(&found.eigenvalues);
            Some(Factors { left: found.eigenvectors.clone(), middle, right: found.eigenvectors })
        })?;
        let mut order: Vec<usize> = (0..matrix.nrows()).collect();
        order.sort_by(|&a, &b| middle[(a, a)].total_cmp(&middle[(b, b)]));
        let mut vectors = left.select_columns(&order);
        for col in 0..order.len() {
            let sign = leading_sign(column(&vectors, col));
            scale_column(&mut vectors, col, sign);
        }
        Ok(Eigen { values: order.iter().map(|&at| middle[(at, at)]).collect(), vectors })
    }
}

/// An F for which F·Fᵀ is a symmetric matrix, or `None` if that has a negative eigenvalue.
pub fn square_root(matrix: &Dense) -> Result<Option<Dense>> {
    if let Some(cholesky) = matrix.clone().cholesky() {
        return Ok(Some(cholesky.unpack()));
    }
    // The covariances of fewer days than assets are singular, and rounding may tip them over.
    let Eigen { values, mut vectors } = Eigen::new(matrix.clone())?;
    for (col, value) in values.iter().enumerate() {
        scale_column(&mut vectors, col, value.max(0.0).sqrt());
    }
    Ok((values[0] >= -1e-8 * largest_magnitude(&values)).then_some(vectors))
}
