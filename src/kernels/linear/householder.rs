//! The QR decomposition in LAPACK's form, which `qr` shows to scripts. nalgebra's has other signs
//! and reflectors, and pivots on the largest element instead of the longest column.

use super::{Dense, add_multiple, column, column_mut, dot, length};

pub struct Householder {
    /// R, and below it each reflector's vector after its leading 1.
    pub packed: Dense,
    /// A reflector with the vector v is I - τ·v·vᵀ.
    pub tau: Vec<f64>,
    /// Where each column was before pivoting.
    pub order: Vec<usize>,
}

fn reflect(tau: f64, vector: &[f64], target: &mut [f64]) {
    let share = tau * (target[0] + dot(vector, &target[1..]));
    target[0] -= share;
    add_multiple(&mut target[1..], -share, vector);
}

impl Householder {
    pub fn new(matrix: Dense) -> Householder {
        Householder::with_pivoting(matrix, false)
    }

    pub fn with_pivoting(mut packed: Dense, pivots: bool) -> Householder {
        let (rows, cols) = packed.shape();
        let (mut tau, mut order) = (vec![0.0; rows.min(cols)], (0..cols).collect::<Vec<_>>());
        for (step, tau) in tau.iter_mut().enumerate() {
            if pivots {
                let lengths = (step..cols).map(|col| (col, length(&column(&packed, col)[step..])));
                let longest = lengths.rev().max_by(|a, b| a.1.total_cmp(&b.1));
                let best = longest.map_or(step, |longest| longest.0);
                packed.swap_columns(step, best);
                order.swap(step, best);
            }
            let (own, later) = packed.as_mut_slice()[step * rows..].split_at_mut(rows);
            let (head, vector) = own[step..].split_at_mut(1);
            let below = length(vector);
            if below == 0.0 {
                continue;
            }
            let diagonal = -head[0].hypot(below).copysign(head[0]);
            let lead = std::mem::replace(&mut head[0], diagonal) - diagonal;
            *tau = -lead / diagonal;
            for value in &mut *vector {
                *value /= lead;
            }
            for target in later.chunks_exact_mut(rows) {
                reflect(*tau, vector, &mut target[step..]);
            }
        }
        Householder { packed, tau, order }
    }

    /// The first rows of R, with zeros for any that it lacks.
    pub fn r(&self, rows: usize) -> Dense {
        let is_held = |row: usize, col: usize| row <= col && row < self.packed.nrows();
        Dense::from_fn(rows, self.packed.ncols(), |row, col| {
            if is_held(row, col) { self.packed[(row, col)] } else { 0.0 }
        })
    }

    /// The first columns of Q.
    pub fn q(&self, cols: usize) -> Dense {
        self.q_times(Dense::identity(self.packed.nrows(), cols))
    }

    pub fn q_times(&self, mut matrix: Dense) -> Dense {
        for col in 0..matrix.ncols() {
            let target = column_mut(&mut matrix, col);
            for (step, &tau) in self.tau.iter().enumerate().rev() {
                reflect(tau, &column(&self.packed, step)[step + 1..], &mut target[step..]);
            }
        }
        matrix
    }
}
