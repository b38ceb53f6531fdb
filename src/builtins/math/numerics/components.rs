//! Principal components and inner products of the columns of data sources.

use super::dense::{complete, matrix_value, reals, record};
use super::sources::{Condensed, condense, names_at};
use crate::error::Result;
use crate::function::{Call, builtins};
use crate::kernels::linear::{self, Dense, Svd};
use crate::value::Value;

builtins! {
    /// The first `k` principal components of a table or of data sources: `components`, with one in
    /// each row, `explainedVarianceRatio` and `singularValues`. `normalize` divides each column by
    /// its standard deviation. The solution is exact, so the last three arguments have no effect.
    /// > round(pca(table([3, -3, 0, 0] as a, [0, 0, 1, -1] as b)).explainedVarianceRatio, 6)
    /// [0.9,0.1]
    "pca(ds: table|tuple|handle, [colNames: strings], [k: integer], [normalize: bool = false], \
        [maxIter: integer], [svdSolver: string = 'auto'], [randomState: integer]) -> dictionary",
        Volatile, principal_components;
    /// The inner product of each column of a table or of data sources with each. `subMean` first
    /// subtracts their means, and `normalize` divides by their standard deviations.
    /// > round(gram(table(1 2 3 as a, 6 4 2 as b)), 6)
    /// #0 #1
    /// -- --
    /// 2  -4
    /// -4 8
    "gram(ds: table|tuple|handle, [colNames: strings], [subMean: bool = true], \
        [normalize: bool = false]) -> matrix", Volatile, gram;
}

/// Short columns with the inner products of those that the arguments name.
fn columns(call: &mut Call, is_centred: bool) -> Result<Dense> {
    let mut names = if call.has("colNames") { names_at(call, "colNames")? } else { Vec::new() };
    let Condensed { triangle, rows, origin } = condense(call, &mut names, true, complete)?;
    let mut columns = triangle.columns(1, names.len()).into_owned();
    let is_scaled = call.flag("normalize")?;
    for col in 0..names.len() {
        let column = linear::column_mut(&mut columns, col);
        let spread = linear::length(&column[1..]);
        column[0] += origin.get(col).unwrap_or(&0.0) * triangle[(0, 0)];
        if spread <= 1e-13 * column[0].abs() {
            // All that a constant column has beside its mean is rounding.
            column[1..].fill(0.0);
        } else if is_scaled {
            let deviation = spread / (rows as f64 - 1.0).sqrt();
            column.iter_mut().for_each(|value| *value /= deviation);
        }
        if is_centred {
            column[0] = 0.0;
        }
    }
    Ok(columns)
}

fn gram(call: &mut Call) -> Result<Value> {
    let columns = columns(call, call.flag("subMean")?)?;
    matrix_value(&(&columns.transpose() * &columns))
}

fn principal_components(call: &mut Call) -> Result<Value> {
    call.choice("svdSolver", &[("auto", ()), ("full", ()), ("randomized", ())])?;
    let columns = columns(call, true)?;
    let count = call.optional("k", Call::positive)?.unwrap_or(columns.ncols());
    if count > columns.ncols() {
        return Err(call.wrong("k", "at most the number of columns"));
    }
    let Svd { u, values, .. } = Svd::new(columns.transpose(), false)?;
    let total = linear::dot(&values, &values);
    let shares = values[..count].iter().map(|value| value * value / total);
    record([
        ("components", matrix_value(&u.columns(0, count).transpose())?),
        ("explainedVarianceRatio", reals(shares).into()),
        ("singularValues", reals(values[..count].to_vec()).into()),
    ])
}
