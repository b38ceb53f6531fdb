//! Ridge, lasso and elastic-net regression, and the models that they make.

use super::dense::{
    check_room, complete, model_field, not_negative_at, numbers_at, predictor, real, reals, record,
};
use super::regression::{centre, design, factors, residuals, squares_about, weighted};
use super::report::{Mode, Report};
use super::sources::{each_source, names_at};
use crate::column::{Column, Native, memory, same_name};
use crate::error::{Error, Result, bail, unsupported};
use crate::function::{Call, builtins};
use crate::kernels::linear::elastic_net::{Descent, ElasticNet};
use crate::kernels::linear::{self, Dense, LeastSquares, least_squares};
use crate::value::Value;

builtins! {
    /// A model that minimises the squared residuals plus `alpha` times the squared coefficients.
    /// The solution is exact, so `maxIter`, `tolerance` and `solver` have no effect.
    /// > round(ridge(table(2 4 6 as y, 1 2 3 as x), `y, `x, alpha=2).coefficients, 6)
    /// [1]
    "ridge(ds: table|tuple|handle, yColName: string, xColNames: strings, [alpha: number = 1.0], \
        [intercept: bool = true], [normalize: bool = false], [maxIter: integer = 1000], \
        [tolerance: number = 0.0001], [solver: string = 'svd'], [swColName: string]) -> dictionary",
        Volatile, model;
    /// A model that minimises half the mean squared residual plus `alpha` times the sizes of the
    /// coefficients. Nulls are refused whatever `checkInput` is.
    /// > round(lasso(table(2 4 6 as y, 1 2 3 as x), `y, `x).coefficients, 6)
    /// [0.5]
    "lasso(ds: table|tuple|handle, yColName: string, xColNames: strings, [alpha: number = 1.0], \
        [intercept: bool = true], [normalize: bool = false], [maxIter: integer = 1000], \
        [tolerance: number = 0.0001], [positive: bool = false], [swColName: string], \
        [checkInput: bool = true]) -> dictionary", Volatile, model;
    /// As `lasso`, with only the share `l1Ratio` of the penalty on the sizes of the coefficients,
    /// and the rest on half their squares.
    /// > round(elasticNet(table(2 4 6 as y, 1 2 3 as x), `y, `x).coefficients, 4)
    /// [0.7143]
    "elasticNet(ds: table|tuple|handle, yColName: string, xColNames: strings, \
        [alpha: number = 1.0], [l1Ratio: number = 0.5], [intercept: bool = true], \
        [normalize: bool = false], [maxIter: integer = 1000], [tolerance: number = 0.0001], \
        [positive: bool = false], [swColName: string], [checkInput: bool = true]) -> dictionary",
        Volatile, model;
    /// As `lasso`, with whichever of `alphas` best predicts each fifth of the rows from the rest.
    /// They are 0.01, 0.1 and 1 by default.
    /// > lassoCV(table(2 * 1..10 as y, 1..10 as x), `y, `x, 5 0.5 2).alpha
    /// 0.5
    "lassoCV(ds: table|tuple|handle, yColName: string, xColNames: strings, [alphas: numbers], \
        [intercept: bool = true], [normalize: bool = false], [maxIter: integer = 1000], \
        [tolerance: number = 0.0001], [positive: bool = false], [swColName: string], \
        [checkInput: bool = true]) -> dictionary", Volatile, model;
    /// As `elasticNet`, with the penalty chosen as in `lassoCV`.
    /// > elasticNetCV(table(2 * 1..10 as y, 1..10 as x), `y, `x).alpha
    /// 0.01
    "elasticNetCV(ds: table|tuple|handle, yColName: string, xColNames: strings, \
        [alphas|alpha: numbers], [l1Ratio: number = 0.5], [intercept: bool = true], \
        [normalize: bool = false], [maxIter: integer = 1000], [tolerance: number = 0.0001], \
        [positive: bool = false], [swColName: string], [checkInput: bool = true]) -> dictionary",
        Volatile, model;
    /// As `ridge`, with the arguments and results of `ols`.
    /// > round(ridgeBasic(2 4 6, 1 2 3, alpha=2), 6)
    /// [2,1]
    "ridgeBasic(Y: numbers, X: numbers, [mode: integer = 0], [alpha: number = 1.0], \
        [intercept: bool = true], [normalize: bool = false], [maxIter: integer = 1000], \
        [tolerance: number = 0.0001], [solver: string = 'svd'], [swColName: string]) -> any",
        General, basic;
    /// As `lasso`, with the arguments and results of `ols`.
    /// > round(lassoBasic(2 4 6, 1 2 3), 6)
    /// [3,0.5]
    "lassoBasic(Y: numbers, X: numbers, [mode: integer = 0], [alpha: number = 1.0], \
        [intercept: bool = true], [normalize: bool = false], [maxIter: integer = 1000], \
        [tolerance: number = 0.0001], [positive: bool = false], [swColName: string], \
        [checkInput: bool = true]) -> any", General, basic;
    /// What a model of `ridge`, `lasso`, `elasticNet` or `polyFit` expects for each row.
    /// > model = ridge(table(2 4 6 as y, 1 2 3 as x), `y, `x, alpha=2)
    /// > round(predict(model, table(10 20 as x)), 6)
    /// [12,22]
    "predict(model: dictionary, X: table|numbers) -> numbers", General, predict;
    /// The `predict` of a model that `lasso` or `elasticNet` has made.
    /// > model = lasso(table(2 4 6 as y, 1 2 3 as x), `y, `x)
    /// > round(coordinateDescentPredict(model, table(10 20 as x)), 6)
    /// [8,13]
    "coordinateDescentPredict(model: dictionary, X: table) -> numbers", General, predict_linear;
}

/// Factors and a response, each row with a weight.
struct Sample {
    /// The response is the last column.
    data: Dense,
    weights: Vec<f64>,
}

impl Sample {
    fn new(factors: &[Vec<f64>], response: &[f64], weights: Option<Vec<f64>>) -> Result<Sample> {
        let weights = weights.unwrap_or_else(|| vec![1.0; response.len()]);
        if response.is_empty() || factors.is_empty() {
            return Err(Error::degenerate("there are no rows or no factors to fit"));
        }
        if weights.iter().any(|&weight| weight < 0.0) {
            bail!("the weights cannot be negative");
        }
        check_room(response.len() + factors.len(), factors.len())?;
        Ok(Sample { data: design(false, factors, response), weights })
    }

    fn rows(&self, rows: &[usize]) -> Sample {
        let weights = rows.iter().map(|&row| self.weights[row]).collect();
        Sample { data: self.data.select_rows(rows), weights }
    }

    fn residuals(&self, fit: &Fit) -> Vec<f64> {
        let residuals = residuals(&self.data, &fit.descent.coefficients);
        residuals.into_iter().map(|residual| residual - fit.intercept).collect()
    }
}

struct Fit {
    intercept: f64,
    descent: Descent,
}

fn is_ridge(call: &Call) -> bool {
    call.takes("solver")
}

/// Ridge regression is least squares with a row more for each factor, which pulls it to zero.
fn solve_ridge(call: &Call, data: &Dense, alpha: f64) -> Result<Descent> {
    call.choice("solver", &[("svd", ()), ("cholesky", ())])?;
    let (rows, cols) = data.shape();
    let extended = Dense::from_fn(rows + cols - 1, cols, |row, col| match row.checked_sub(rows) {
        None => data[(row, col)],
        Some(factor) => f64::from(factor == col) * alpha.sqrt(),
    });
    Ok(Descent { coefficients: least_squares(extended)?.coefficients, ..Descent::default() })
}

/// The objective is a mean over rows, whose weights add up to `total`.
fn descend(call: &mut Call, data: &Dense, alpha: f64, total: f64) -> Result<Descent> {
    let share = if call.takes("l1Ratio") { call.float("l1Ratio")? } else { 1.0 };
    if !(0.0..=1.0).contains(&share) {
        return Err(call.wrong("l1Ratio", "from 0 to 1"));
    }
    let net = ElasticNet {
        l1: alpha * share * total,
        l2: alpha * (1.0 - share) * total,
        is_positive: call.flag("positive")?,
        max_sweeps: call.positive("maxIter")?,
        tolerance: not_negative_at(call, "tolerance")?,
    };
    let descent = net.fit(data, &mut || call.host.poll())?;
    Ok(Descent { dual_gap: descent.dual_gap / total, ..descent })
}

fn fit(call: &mut Call, sample: &Sample, alpha: f64) -> Result<Fit> {
    let (has_intercept, total) = (call.flag("intercept")?, sample.weights.iter().sum::<f64>());
    if total == 0.0 {
        return Err(Error::degenerate("the weights cannot all be zero"));
    }
    // The intercept bears no penalty, so it is taken out by centring.
    let (mut data, count) = (sample.data.clone(), sample.data.ncols() - 1);
    let (mut means, mut scales) = (vec![0.0; count + 1], vec![1.0; count + 1]);
    for col in (0..=count).filter(|_| has_intercept) {
        let column = linear::column_mut(&mut data, col);
        let is_constant = column.iter().all(|&value| value == column[0]);
        means[col] = if is_constant { column[0] } else { centre(true, column, &sample.weights) };
        let spread = squares_about(means[col], column, &sample.weights).sqrt();
        if call.flag("normalize")? && col < count && spread > 0.0 {
            scales[col] = spread;
        }
        column.iter_mut().for_each(|value| *value = (*value - means[col]) / scales[col]);
    }
    let data = weighted(data, &sample.weights);
    let mut descent = if is_ridge(call) {
        solve_ridge(call, &data, alpha)?
    } else {
        descend(call, &data, alpha, total)?
    };
    for (coefficient, scale) in descent.coefficients.iter_mut().zip(scales) {
        *coefficient /= scale;
    }
    Ok(Fit { intercept: means[count] - linear::dot(&means, &descent.coefficients), descent })
}

/// The penalty with the least error on rows that were held out.
fn cross_validate(call: &mut Call, sample: &Sample) -> Result<f64> {
    const FOLDS: usize = 5;
    let alphas = call.optional("alphas", numbers_at)?.unwrap_or(vec![0.01, 0.1, 1.0]);
    if alphas.is_empty() || alphas.iter().any(|&alpha| alpha < 0.0) {
        return Err(call.wrong("alphas", "one or more numbers that are not negative"));
    }
    let (rows, mut errors) = (sample.weights.len(), vec![0.0; alphas.len()]);
    if rows < FOLDS {
        bail!("cross-validation needs {FOLDS} or more rows, and there are {rows}");
    }
    let start = |fold: usize| fold * (rows / FOLDS) + fold.min(rows % FOLDS);
    for fold in 0..FOLDS {
        let (held, rest): (Vec<usize>, Vec<usize>) =
            (0..rows).partition(|row| (start(fold)..start(fold + 1)).contains(row));
        let (held, rest) = (sample.rows(&held), sample.rows(&rest));
        let total = held.weights.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        for (error, &alpha) in errors.iter_mut().zip(&alphas) {
            let residuals = held.residuals(&fit(call, &rest, alpha)?);
            *error += squares_about(0.0, &residuals, &held.weights) / total;
        }
    }
    // Of penalties that do equally well, the strongest gives the simplest model.
    let candidates = errors.into_iter().zip(alphas);
    let best = candidates.min_by(|a, b| a.0.total_cmp(&b.0).then(b.1.total_cmp(&a.1)));
    Ok(best.map_or(0.0, |best| best.1))
}

fn weight_column(call: &Call) -> Result<Option<String>> {
    Ok(call.optional("swColName", Call::string)?.filter(|name| !name.is_empty()))
}

fn model(call: &mut Call) -> Result<Value> {
    let (names, weight) = (names_at(call, "xColNames")?, weight_column(call)?);
    let mut all = [names.clone(), vec![call.string("yColName")?]].concat();
    all.extend(weight.clone());
    let mut columns = vec![Vec::new(); all.len()];
    each_source(call, &mut all, complete, |more| {
        memory::check_rows(columns[0].len() + more[0].len(), 8 * more.len())?;
        columns.iter_mut().zip(more).for_each(|(column, more)| column.extend(more));
        Ok(())
    })?;
    let weights = weight.and_then(|_| columns.pop());
    let sample = Sample::new(&columns[..names.len()], &columns[names.len()], weights)?;
    let is_chosen = call.takes("alphas");
    let alpha =
        if is_chosen { cross_validate(call, &sample)? } else { not_negative_at(call, "alpha")? };
    let Fit { intercept, descent } = fit(call, &sample, alpha)?;

    let mut fields = vec![
        ("modelName", call.builtin.name().into()),
        ("coefficients", reals(descent.coefficients).into()),
        ("intercept", real(intercept)),
        ("xColNames", Value::strings(names)?),
    ];
    if is_ridge(call) {
        fields.push(("predict", predictor("predict")));
    } else {
        fields.extend([
            ("predict", predictor("coordinateDescentPredict")),
            ("dual_gap", real(descent.dual_gap)),
            ("tolerance", real(call.float("tolerance")?)),
            ("iterations", descent.sweeps.into()),
        ]);
    }
    fields.extend(is_chosen.then(|| ("alpha", real(alpha))));
    record(fields)
}

fn basic(call: &mut Call) -> Result<Value> {
    let (mode, response) = (Mode::of(call)?, numbers_at(call, "Y")?);
    let (mut names, columns) = factors(call, response.len())?;
    let mut columns = columns.iter().map(|own| complete(own, "X")).collect::<Result<Vec<_>>>()?;
    let mut weights = None;
    if let Some(weight) = weight_column(call)? {
        let Some(at) = names.iter().position(|name| same_name(name, &weight)) else {
            return Err(call.wrong("swColName", "the name of a column of X"));
        };
        names.remove(at);
        weights = Some(columns.remove(at));
    }
    let (sample, has_intercept) =
        (Sample::new(&columns, &response, weights)?, call.flag("intercept")?);
    let found = fit(call, &sample, not_negative_at(call, "alpha")?)?;
    let (residuals, weights) = (sample.residuals(&found), &sample.weights);
    let mut coefficients = found.descent.coefficients;
    if has_intercept {
        coefficients.insert(0, found.intercept);
    }
    if mode == Mode::Coefficients {
        return Ok(reals(coefficients).into());
    }

    // The standard errors are those of least squares, with this fit's residuals.
    let plain = least_squares(weighted(design(has_intercept, &columns, &response), weights))?;
    let unexplained = squares_about(0.0, &residuals, weights);
    let fitted: Vec<f64> = response.iter().zip(&residuals).map(|(y, left)| y - left).collect();
    let centre = centre(has_intercept, &response, weights);
    let report = Report {
        names,
        fit: LeastSquares { coefficients, unexplained, ..plain },
        rows: response.len(),
        explained: squares_about(centre, &fitted, weights),
        total: squares_about(centre, &response, weights),
        residuals: Some(residuals),
    };
    report.into_value(mode)
}

fn predict(call: &mut Call) -> Result<Value> {
    match model_field(call, "modelName")?.as_str().unwrap_or_default() {
        "ridge" | "lasso" | "lassoCV" | "elasticNet" | "elasticNetCV" => predict_linear(call),
        "polyFit" => super::polynomials::predict(call),
        other => unsupported!("predicting with the model '{other}' is not supported"),
    }
}

/// A row with a null factor gives null.
fn predict_linear(call: &mut Call) -> Result<Value> {
    let (rows, names) = (call.frame("X")?, model_field(call, "xColNames")?.items());
    let numbers = |key: &str| complete(&model_field(call, key)?.to_column()?, key);
    let (coefficients, intercept) = (numbers("coefficients")?, numbers("intercept")?);
    if coefficients.len() != names.len() || intercept.len() != 1 {
        bail!("the model must have one intercept, and a coefficient for each of xColNames");
    }
    let mut sums = vec![intercept[0]; rows.rows()];
    for (name, coefficient) in names.iter().zip(coefficients) {
        let factor: &Column = rows.column(name.as_str().unwrap_or_default())?;
        for (sum, value) in sums.iter_mut().zip(factor.to_f64s()?.iter()) {
            *sum += if value.is_null() { f64::NAN } else { coefficient * value };
        }
    }
    Ok(reals(sums).into())
}
