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
    least_squares_about(data, &[])
}

/// As [`least_squares`], where the first column is an intercept and `origin` has been taken from
/// the others. That keeps the digits of a factor such as a timestamp, which is large and varies
/// little. The fit is that of the columns as they were.
pub fn least_squares_about(data: Dense, origin: &[f64]) -> Result<LeastSquares> {
    let count = data.ncols() - 1;
    let mut reduced = Householder::new(data).r(count + 1);
    let triangle = reduced.view((0, 0), (count, count)).into_owned();
    // Collinearity is judged at unit length, so that factors in very different units are all kept.
    let lengths_of = |matrix: &Dense| -> Vec<f64> {
        (0..count).map(|col| length(column(matrix, col))).collect()
    };
    let lengths = lengths_of(&triangle);
    let row_squares = |matrix: &Dense| -> Vec<f64> {
        (0..count).map(|row| (0..count).map(|col| matrix[(row, col)].powi(2)).sum()).collect()
    };

    let mut solved = Dense::identity(count, count + 1);
    super::column_mut(&mut solved, count).copy_from_slice(&column(&reduced, count)[..count]);
    let is_solved = triangle.solve_upper_triangular_mut(&mut solved);
    let is_clear = |factors: &[f64], lengths: &[f64], limit: f64| {
        factors.iter().zip(lengths).all(|(factor, length)| factor.sqrt() * length < limit)
    };
    let is_solved = is_solved && is_clear(&row_squares(&solved), &lengths, 1e10);

    // Moving the origin back changes only the intercept's row.
    for (col, &shift) in (1..).zip(origin) {
        reduced[(0, col)] += shift * reduced[(0, 0)];
        if col == count {
            solved[(0, count)] += shift;
        } else {
            (0..=count).for_each(|at| solved[(0, at)] -= shift * solved[(col, at)]);
        }
    }
    let (target, rest) = column(&reduced, count).split_at(count);
    let triangle = reduced.view((0, 0), (count, count)).into_owned();
    let lengths = lengths_of(&triangle);
    let mut fit = LeastSquares {
        coefficients: column(&solved, count).to_vec(),
        variance_factors: row_squares(&solved),
        unexplained: rest[0].powi(2),
        is_singular: false,
    };
    // A factor that varies only in its last digits is a constant that has been rounded.
    if is_solved && is_clear(&fit.variance_factors, &lengths, 1e14) {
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
