//! Whether groups have the same mean.

use super::dense::{
    check_room, complete, matrix_value, mean, real, reals, record, sample, scatter, side_by_side,
};
use crate::builtins::shared::columns_at;
use crate::error::{Error, Result};
use crate::function::{Call, builtins};
use crate::kernels::groups::Groups;
use crate::kernels::linear::{Dense, Eigen};
use crate::kernels::stats::distributions::Law;
use crate::value::Value;

builtins! {
    /// One-way analysis of variance, in which each column is a group. Nulls are left out.
    /// > anova(matrix(1 2 3, 3 4 5)).fValue
    /// 6
    "anova(X: numbers) -> dictionary", General, anova;
    /// One-way analysis of variance in several variables, which are the columns. `P` has the
    /// p-values that the groups' means span no more than 0, 1 and so on dimensions.
    /// > round(manova(matrix(1 2 3 3 4 5), 1 1 1 2 2 2).lambda, 6)
    /// [0.4]
    "manova(X: numbers, group: vector) -> dictionary", General, manova;
}

fn anova(call: &mut Call) -> Result<Value> {
    let columns = columns_at(call, 0)?;
    let groups = columns.iter().map(|own| sample(own, "each column of X", 1));
    let groups = groups.collect::<Result<Vec<_>>>()?;
    let all = groups.concat();
    let (top, bottom, overall) = (groups.len() - 1, all.len() - groups.len(), mean(&all));
    if top == 0 || bottom == 0 {
        return Err(Error::degenerate("X needs two or more columns, and more values than columns"));
    }
    let between: f64 =
        groups.iter().map(|own| own.len() as f64 * (mean(own) - overall).powi(2)).sum();
    let within: f64 = groups.iter().map(|own| scatter(own)).sum();
    let f = between / top as f64 / (within / bottom as f64);
    record([
        ("pValue", real(Law::F { top: top as f64, bottom: bottom as f64 }.survival(f))),
        ("fValue", real(f)),
        ("ssBetween", real(between)),
        ("dfBetween", top.into()),
        ("ssWithin", real(within)),
        ("dfWithin", bottom.into()),
    ])
}

/// The mean of each group's rows.
fn group_means(data: &Dense, groups: &Groups) -> Dense {
    let mut sizes = vec![0.0; groups.firsts.len()];
    groups.ids.iter().for_each(|&group| sizes[group as usize] += 1.0);
    let mut means = Dense::zeros(sizes.len(), data.ncols());
    for col in 0..data.ncols() {
        for (row, &group) in groups.ids.iter().enumerate() {
            means[(group as usize, col)] += data[(row, col)] / sizes[group as usize];
        }
    }
    means
}

fn manova(call: &mut Call) -> Result<Value> {
    let (labels, mut columns) = (call.vector("group")?, Vec::new());
    for column in columns_at(call, 0)? {
        let values = complete(&column, "X")?;
        let centre = mean(&values);
        columns.push(values.into_iter().map(|value| value - centre).collect());
    }
    let data = side_by_side(&columns);
    if labels.len() != data.nrows() || !labels.is_flat() {
        return Err(call.wrong("group", "a vector with a value for each row of X"));
    }
    let groups = Groups::of(std::slice::from_ref(labels))?;
    let ((rows, cols), count) = (data.shape(), groups.firsts.len());
    if count < 2 || rows < count + cols {
        let cause = "there must be two or more groups, and as many rows as groups and columns";
        return Err(Error::degenerate(cause));
    }
    check_room(count.max(cols), count.max(cols))?;
    let means = group_means(&data, &groups);
    let group_of = |row: usize| groups.ids[row] as usize;
    let apart =
        Dense::from_fn(rows, cols, |row, col| data[(row, col)] - means[(group_of(row), col)]);
    let (total, within) = (&data.transpose() * &data, &apart.transpose() * &apart);
    let between = &total - &within;

    // The canonical variables are the eigenvectors of `between` where `within` is the identity.
    let Some(root) = within.clone().cholesky() else {
        return Err(Error::degenerate("the columns of X are collinear within the groups"));
    };
    let mut whiten = Dense::identity(cols, cols);
    root.unpack().solve_lower_triangular_mut(&mut whiten);
    let found = Eigen::new(&whiten * &between * &whiten.transpose())?;
    let descending: Vec<usize> = (0..cols).rev().collect();
    let values: Vec<f64> = descending.iter().map(|&at| found.values[at]).collect();
    let vectors = &whiten.transpose() * &found.vectors.select_columns(&descending);
    let vectors = vectors * ((rows - count) as f64).sqrt();
    let (canonical, centres) = (&data * &vectors, &means * &vectors);
    let distance = |points: &Dense, row: usize, group: usize| -> f64 {
        (0..cols).map(|col| (points[(row, col)] - centres[(group, col)]).powi(2)).sum()
    };

    // Bartlett's approximation for Wilks's lambda.
    let dimensions = 0..cols.min(count - 1);
    let lambda = |from: usize| values[from..].iter().map(|own| 1.0 / (1.0 + own)).product::<f64>();
    let statistic = |from| -(rows as f64 - 1.0 - (cols + count) as f64 / 2.0) * lambda(from).ln();
    let degrees = |from: usize| ((cols - from) * (count - 1 - from)) as f64;
    let p_value = |from| Law::chi_square(degrees(from)).survival(statistic(from));
    record([
        ("dfT", (rows - 1).into()),
        ("dfB", (count - 1).into()),
        ("dfW", (rows - count).into()),
        ("T", matrix_value(&total)?),
        ("B", matrix_value(&between)?),
        ("W", matrix_value(&within)?),
        ("gnames", labels.take(&groups.firsts).into()),
        ("lambda", reals(dimensions.clone().map(lambda)).into()),
        ("chisq", reals(dimensions.clone().map(statistic)).into()),
        ("chisqdf", reals(dimensions.clone().map(degrees)).into()),
        ("P", reals(dimensions.map(p_value)).into()),
        ("eigenval", reals(values.clone()).into()),
        ("eigenvec", matrix_value(&vectors)?),
        ("canon", matrix_value(&canonical)?),
        ("mdist", reals((0..rows).map(|row| distance(&canonical, row, group_of(row)))).into()),
        ("gmdist", matrix_value(&Dense::from_fn(count, count, |a, b| distance(&centres, a, b)))?),
    ])
}
