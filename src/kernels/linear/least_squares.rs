//! Least squares by QR, and by singular values if the factors are collinear.

use super::{Dense, Householder, Svd, apply, column, length};
use crate::error::Result;

pub struct LeastSquares {
    /// Of all the best fits, the shortest.
    pub coefficients: Vec<f64>,
    /// The diagonal of the pseudo-inverse of XᵀX.
    pub variance_factors: Vec<f64>,
    /// The sum of the squared residuals.
    pub unexplained: f64,
    pub is_singular: bool,
}

/// Fits the last column to the others.
pub fn least_squares(data: Dense) -> Result<LeastSquares> {
    let count = data.ncols() - 1;
    let reduced = Householder::new(data).r(count + 1);
    let (target, rest) = column(&reduced, count).split_at(count);
    let triangle = reduced.view((0, 0), (count, count)).into_owned();
    // Collinearity is judged at unit length, so that factors in very different units are all kept.
    let lengths: Vec<f64> = (0..count).map(|col| length(column(&triangle, col))).collect();
    let row_squares = |matrix: &Dense| -> Vec<f64> {
        (0..count).map(|row| (0..count).map(|col| matrix[(row, col)].powi(2)).sum()).collect()
    };

    let mut solved = Dense::identity(count, count + 1);
    super::column_mut(&mut solved, count).copy_from_slice(target);
    let is_solved = triangle.solve_upper_triangular_mut(&mut solved);
    let mut fit = LeastSquares {
        coefficients: column(&solved, count).to_vec(),
        variance_factors: row_squares(&solved),
        unexplained: rest[0].powi(2),
        is_singular: false,
    };
    let is_clear = |(factor, length): (&f64, &f64)| factor.sqrt() * length < 1e10;
    if is_solved && fit.variance_factors.iter().zip(&lengths).all(is_clear) {
        return Ok(fit);
    }
    if !lengths.iter().all(|length| length.is_finite()) {
        fit.coefficients.fill(f64::NAN);
        return Ok(fit);
    }

    let (inverse, rank) = pseudo_inverse(&triangle, &lengths)?;
    fit.coefficients = apply(&inverse, target);
    let fitted = apply(&triangle, &fit.coefficients);
    fit.unexplained += fitted.iter().zip(target).map(|(a, b)| (a - b).powi(2)).sum::<f64>();
    Ok(LeastSquares { variance_factors: row_squares(&inverse), is_singular: rank < count, ..fit })
}

/// The pseudo-inverse and rank of a square matrix whose columns have these lengths.
fn pseudo_inverse(matrix: &Dense, lengths: &[f64]) -> Result<(Dense, usize)> {
    const NOISE: f64 = 1e-12;
    let size = lengths.len();
    let unit = |at: usize| if lengths[at] > 0.0 { lengths[at] } else { 1.0 };
    let svd = Svd::new(Dense::from_fn(size, size, |i, j| matrix[(i, j)] / unit(j)), false)?;
    let rank = svd.values.iter().filter(|&&value| value > NOISE).count();
    let scaled = svd.pseudo_inverse(NOISE);
    let inverse = Dense::from_fn(size, size, |i, j| scaled[(i, j)] / unit(i));
    // In the factors' own units, the shortest fit has no part in the null space. A factor that is
    // in that space only by rounding must stay out, or its unit would magnify the error.
    let null = Dense::from_fn(size, size - rank, |i, j| match svd.v[(i, rank + j)] {
        share if share.abs() < NOISE => 0.0,
        share => share / unit(i),
    });
    let null = Householder::new(null).q(size - rank);
    Ok((&inverse - &null * &(&null.transpose() * &inverse), rank))
}
