//! Decompositions of a matrix, and what follows from its singular values.

use super::dense::{
    check_room, dense_at, matrix_value, not_negative_at, numbers_at, reals, record, square_at,
};
use crate::column::Column;
use crate::error::{Error, Result};
use crate::function::{Call, builtins};
use crate::kernels::linear::{self, Dense, Eigen, Householder, Schur, Svd};
use crate::value::Value;

builtins! {
    /// The triangular `L` for which `L ** transpose(L)` is a positive definite matrix, from that
    /// matrix's lower triangle. Without `lower`, its transpose, from the upper triangle.
    /// > cholesky(matrix(4 2, 2 10))
    /// #0 #1
    /// -- --
    /// 2  0
    /// 1  3
    "cholesky(obj: matrix, [lower: bool = true]) -> matrix", General, cholesky;
    /// The ascending `values` and the `vectors` of a symmetric matrix, whose lower triangle is
    /// read. Each column of `vectors` is an eigenvector.
    /// > round(eig(matrix(2 1, 1 2)).values, 6)
    /// [1,3]
    "eig(A: matrix) -> dictionary", General, eigen;
    /// `(P, L, U)`, for which `P ** L ** U` is the matrix. With `permute`, `(P ** L, U)`.
    /// > lu(matrix(1 2, 4 6))[2]
    /// #0 #1
    /// -- --
    /// 2  6
    /// 0  1
    "lu(obj: matrix, [permute: bool = false]) -> tuple", General, lower_upper;
    /// An orthogonal `Q` and a triangular `R` whose product is the matrix. `mode` is `full`,
    /// `economic`, `r` for `R` alone, or `raw` for LAPACK's reflectors, their factors and `R`.
    /// `pivoting` takes the longest column first, and adds the order of the columns.
    /// > round(qr(matrix(3 4, 5 0), "r"), 6)
    /// #0 #1
    /// -- --
    /// -5 -3
    /// 0  -4
    "qr(obj: matrix, [mode: string = 'full'], [pivoting: bool = false]) -> any", General, qr;
    /// `(T, Z)`, for which `Z ** T ** transpose(Z)` is the matrix. `sort` puts first, and counts,
    /// the eigenvalues in the left or right half-plane (`lhp`, `rhp`), or inside or outside the
    /// unit circle (`iuc`, `ouc`).
    /// > form, basis, found = schur(matrix(3 0, [1, -2]), "lhp")
    /// > round(diag(form), 6) join found
    /// [-2,3,1]
    "schur(obj: matrix, [sort: string]) -> tuple", General, schur;
    /// `(U, s, V)`, for which `U ** diag(s) ** V` is the matrix, or only the singular values `s`.
    /// > round(svd(matrix(3 4, [-8, 6]), computeUV=false), 6)
    /// [10,5]
    "svd(obj: matrix, [fullMatrices: bool = true], [computeUV: bool = true]) -> any", General, svd;
    /// Each column less its projection on those before it, and with `normalize` of length 1.
    /// > round(gramSchmidt(matrix(1 1, 3 1)), 6)
    /// #0 #1
    /// -- --
    /// 1  1
    /// 1  -1
    "gramSchmidt(X: matrix, [normalize: bool = false]) -> matrix", General, gram_schmidt;
    /// The pseudo-inverse of a matrix of any shape and rank.
    /// > round(pinverse(matrix([3, 4])), 6)
    /// #0   #1
    /// ---- ----
    /// 0.12 0.16
    "pinverse(X: matrix) -> matrix", General, pseudo_inverse, aliases = "pinv";
    /// The number of singular values above `tol`, or else above the matrix's rounding errors.
    /// > matrixRank(matrix(1 2 3, 2 4 6, 0 1 0))
    /// 2
    "matrixRank(A: matrix|vector, [tol: number]) -> INT", General, rank;
}

fn matrices(parts: &[Dense]) -> Result<Vec<Value>> {
    parts.iter().map(matrix_value).collect()
}

fn cholesky(call: &mut Call) -> Result<Value> {
    let is_lower = call.flag("lower")?;
    let as_lower = |matrix: Dense| if is_lower { matrix } else { matrix.transpose() };
    match as_lower(square_at(call, 0)?).cholesky() {
        Some(factor) => matrix_value(&as_lower(factor.unpack())),
        None => Err(Error::degenerate("the matrix is not positive definite")),
    }
}

fn eigen(call: &mut Call) -> Result<Value> {
    let Eigen { values, vectors } = Eigen::new(square_at(call, 0)?)?;
    record([("vectors", matrix_value(&vectors)?), ("values", reals(values).into())])
}

fn lower_upper(call: &mut Call) -> Result<Value> {
    let matrix = dense_at(call, 0)?;
    let (rows, (order, mut lower, upper)) = (matrix.nrows(), matrix.lu().unpack());
    let parts = if call.flag("permute")? {
        order.inv_permute_rows(&mut lower);
        vec![lower, upper]
    } else {
        check_room(rows, rows)?;
        let mut permutation = Dense::identity(rows, rows);
        order.inv_permute_rows(&mut permutation);
        vec![permutation, lower, upper]
    };
    matrices(&parts).map(Value::tuple)
}

fn qr(call: &mut Call) -> Result<Value> {
    let mode = call.choice("mode", &["full", "economic", "r", "raw"].map(|mode| (mode, mode)))?;
    let (matrix, pivots) = (dense_at(call, 0)?, call.flag("pivoting")?);
    let (rows, short) = (matrix.nrows(), matrix.nrows().min(matrix.ncols()));
    if mode == "full" {
        check_room(rows, rows)?;
    }
    let found = Householder::with_pivoting(matrix, pivots);
    let mut parts = match mode {
        "full" => matrices(&[found.q(rows), found.r(rows)])?,
        "economic" => matrices(&[found.q(short), found.r(short)])?,
        "r" => matrices(&[found.r(rows)])?,
        _ => {
            let tau = reals(found.tau.clone()).into();
            vec![matrix_value(&found.packed)?, tau, matrix_value(&found.r(short))?]
        }
    };
    if pivots {
        let order: Vec<i32> = found.order.iter().map(|&col| col as i32).collect();
        parts.push(Column::from(order).into());
    }
    Ok(if parts.len() == 1 { parts.remove(0) } else { Value::tuple(parts) })
}

fn schur(call: &mut Call) -> Result<Value> {
    type Region = fn(f64, f64) -> bool;
    const REGIONS: [(&str, Region); 4] = [
        ("lhp", |real, _| real < 0.0),
        ("rhp", |real, _| real > 0.0),
        ("iuc", |real, imaginary| real.hypot(imaginary) <= 1.0),
        ("ouc", |real, imaginary| real.hypot(imaginary) > 1.0),
    ];
    let region = call.has("sort").then(|| call.choice("sort", &REGIONS)).transpose()?;
    let mut found = Schur::new(&square_at(call, 0)?)?;
    let count = region.map(|region| found.sort(region)).transpose()?;
    let mut parts = matrices(&[found.t, found.z])?;
    parts.extend(count.map(Value::from));
    Ok(Value::tuple(parts))
}

fn svd(call: &mut Call) -> Result<Value> {
    let (matrix, has_vectors) = (dense_at(call, 0)?, call.flag("computeUV")?);
    let is_full = has_vectors && call.flag("fullMatrices")?;
    if is_full {
        let long = matrix.nrows().max(matrix.ncols());
        check_room(long, long)?;
    }
    let Svd { u, values, v } = Svd::new(matrix, is_full)?;
    let values = reals(values).into();
    if !has_vectors {
        return Ok(values);
    }
    Ok(Value::tuple(vec![matrix_value(&u)?, values, matrix_value(&v.transpose())?]))
}

fn gram_schmidt(call: &mut Call) -> Result<Value> {
    let (matrix, is_unit) = (dense_at(call, 0)?, call.flag("normalize")?);
    let ((rows, cols), found) = (matrix.shape(), Householder::new(matrix.clone()));
    let adds_direction = |col: usize| {
        found.packed[(col, col)].abs() > 1e-12 * linear::length(linear::column(&matrix, col))
    };
    if cols > rows || !(0..cols).all(adds_direction) {
        return Err(Error::degenerate("the columns must be linearly independent"));
    }
    let q = found.q(cols);
    matrix_value(&Dense::from_fn(rows, cols, |row, col| {
        let length = found.packed[(col, col)];
        q[(row, col)] * if is_unit { length.signum() } else { length }
    }))
}

fn pseudo_inverse(call: &mut Call) -> Result<Value> {
    let svd = Svd::new(dense_at(call, 0)?, false)?;
    matrix_value(&svd.pseudo_inverse(svd.noise()))
}

fn rank(call: &mut Call) -> Result<Value> {
    let matrix = match call.arg(0) {
        Value::Vector(column) if column.is_empty() => return Ok(0.into()),
        Value::Vector(column) => Dense::from_vec(column.len(), 1, numbers_at(call, 0)?),
        _ => dense_at(call, 0)?,
    };
    let svd = Svd::new(matrix, false)?;
    let noise = call.optional("tol", not_negative_at)?.unwrap_or(svd.noise());
    Ok(svd.values.iter().filter(|&&value| value > noise).count().into())
}
