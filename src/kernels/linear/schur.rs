//! The real Schur form, with standard blocks in a chosen order. nalgebra gives neither.

use super::spectral::{Factors, checked};
use super::{Dense, Eigen, Householder, length};
use crate::error::{Error, Result};

/// A matrix as `z * t * zᵀ`. `t` is upper triangular, but for a block of two rows with an equal
/// diagonal for each pair of complex eigenvalues.
pub struct Schur {
    pub t: Dense,
    pub z: Dense,
}

impl Schur {
    pub fn new(matrix: &Dense) -> Result<Schur> {
        // The symmetric iteration separates close eigenvalues, on which the general one stalls.
        let skew = length((matrix - matrix.transpose()).as_slice());
        if skew <= 4.0 * f64::EPSILON * length(matrix.as_slice()) {
            let Eigen { values, vectors } = Eigen::new(matrix.clone())?;
            return Ok(Schur { t: Dense::from_diagonal(&values.into()), z: vectors });
        }
        let Factors { left, middle, .. } = checked(matrix, |square, noise, steps| {
            let (z, mut t) = square.try_schur(noise, steps)?.unpack();
            t.fill_lower_triangle(0.0, 2);
            // Blocks cannot overlap. If the smaller link was not just rounding, the check fails.
            for at in 2..t.nrows() {
                let links = [(at - 1, at - 2), (at, at - 1)];
                let smaller = usize::from(t[links[1]].abs() < t[links[0]].abs());
                t[links[smaller]] = 0.0;
            }
            Some(Factors { left: z.clone(), middle: t, right: z })
        })?;
        let mut schur = Schur { t: middle, z: left };
        schur.standardise();
        Ok(schur)
    }

    /// The rows of the block that starts at a row.
    fn block(&self, at: usize) -> usize {
        if at + 1 < self.t.nrows() && self.t[(at + 1, at)] != 0.0 { 2 } else { 1 }
    }

    /// Changes the basis of some rows and columns, from `at` on.
    fn transform(&mut self, at: usize, basis: &Dense) {
        let size = basis.nrows();
        let rows = &basis.transpose() * &self.t.rows(at, size).into_owned();
        self.t.rows_mut(at, size).copy_from(&rows);
        for matrix in [&mut self.t, &mut self.z] {
            let cols = &matrix.columns(at, size).into_owned() * basis;
            matrix.columns_mut(at, size).copy_from(&cols);
        }
    }

    fn rotate(&mut self, at: usize, angle: f64) {
        let (sine, cosine) = angle.sin_cos();
        self.transform(at, &Dense::from_vec(2, 2, vec![cosine, sine, -sine, cosine]));
    }

    fn standardise(&mut self) {
        for at in 0..self.t.nrows() {
            if self.block(at) == 1 {
                continue;
            }
            let (above, below) = ((at, at + 1), (at + 1, at));
            let gap = self.t[(at + 1, at + 1)] - self.t[(at, at)];
            if gap != 0.0 {
                self.rotate(at, (gap / (self.t[above] + self.t[below])).atan() / 2.0);
                self.t[(at + 1, at + 1)] = self.t[(at, at)];
            }
            // The eigenvalues are real after all.
            if self.t[above] == 0.0 || self.t[above].signum() == self.t[below].signum() {
                self.rotate(at, self.t[below].abs().sqrt().atan2(self.t[above].abs().sqrt()));
                self.t[below] = 0.0;
            }
        }
    }

    /// Brings the eigenvalues that are wanted, by their real and imaginary parts, to the top, and
    /// counts them.
    pub fn sort(&mut self, is_wanted: fn(f64, f64) -> bool) -> Result<usize> {
        let (mut at, mut passed) = (0, Vec::new());
        while at < self.t.nrows() {
            let size = self.block(at);
            let root = |place: (usize, usize)| self.t[place].abs().sqrt();
            let imaginary = if size == 2 { root((at, at + 1)) * root((at + 1, at)) } else { 0.0 };
            if is_wanted(self.t[(at, at)], imaginary) {
                let mut start = at;
                for &above in passed.iter().rev() {
                    start -= above;
                    self.swap(start, above, size)?;
                }
            } else {
                passed.push(size);
            }
            at += size;
        }
        self.standardise();
        Ok(at - passed.iter().sum::<usize>())
    }

    /// Swaps neighbouring blocks A and B, whose corner is C. With A·X - X·B = C, the columns of -X
    /// above the identity span B's invariant subspace (Bai and Demmel).
    fn swap(&mut self, at: usize, first: usize, second: usize) -> Result<()> {
        let (t, next, unknowns) = (&self.t, at + first, first * second);
        let equations = Dense::from_fn(unknowns, unknowns, |equation, unknown| {
            let [(i, j), (k, l)] = [equation, unknown].map(|index| (index % first, index / first));
            f64::from(j == l) * t[(at + i, at + k)] - f64::from(i == k) * t[(next + l, next + j)]
        });
        let mut x = Dense::from_fn(unknowns, 1, |i, _| t[(at + i % first, next + i / first)]);
        if !equations.lu().solve_mut(&mut x) {
            return Err(Error::degenerate("the eigenvalues are too close to be sorted"));
        }
        let subspace = Dense::from_fn(first + second, second, |row, col| {
            if row < first { -x[col * first + row] } else { f64::from(row - first == col) }
        });
        self.transform(at, &Householder::new(subspace).q(first + second));
        self.t.view_mut((at + second, at), (first, second)).fill(0.0);
        Ok(())
    }
}
