//! Fitting and evaluating polynomials, whose coefficients are in ascending powers.

use super::dense::{check_room, complete, model_field, numbers_at, predictor, reals, record};
use super::regression::design;
use crate::error::{Error, Result};
use crate::function::{Call, builtins, lift};
use crate::kernels::elementwise::map_real;
use crate::kernels::linear::{least_squares, polynomial};
use crate::value::Value;

builtins! {
    /// The coefficients of the polynomial of degree `n` that fits best, from the constant up. With
    /// `mode`, a model that holds them as `z`.
    /// > round(polyFit(0 1 2 3, 1 6 17 34, 2), 6)
    /// [1,2,3]
    "polyFit(X: numbers, Y: numbers, n: integer, [mode: bool = false]) -> any", General, fit;
    /// A polynomial's value at each `X`, from its coefficients or a model of `polyFit`.
    /// > polyPredict(1 2 3, 0 10)
    /// [1,321]
    "polyPredict(model: vector|dictionary, X: numbers) -> numbers", General, predict,
        aliases = "poly1d";
    /// A polynomial's value at each `X`. The coefficients go from the constant up.
    /// > polynomial(0 10, 1 2 3)
    /// [1,321]
    "polynomial(X: numbers, coeffs: numbers) -> DOUBLE",
        General, |call| evaluate(call, &numbers_at(call, "coeffs")?);
}

fn fit(call: &mut Call) -> Result<Value> {
    let (x, y, degree) = (numbers_at(call, "X")?, numbers_at(call, "Y")?, call.count("n")?);
    if x.len() != y.len() {
        return Err(call.wrong("Y", "as long as X"));
    }
    if x.is_empty() {
        return Err(Error::degenerate("there are no points to fit"));
    }
    if degree > 1000 {
        return Err(call.wrong("n", "at most 1000"));
    }
    check_room(x.len(), degree + 2)?;
    let power = |exponent: usize| x.iter().map(|x| x.powi(exponent as i32)).collect();
    let powers: Vec<Vec<f64>> = (1..=degree).map(power).collect();
    let coefficients = reals(least_squares(design(true, &powers, &y))?.coefficients).into();
    if !call.flag("mode")? {
        return Ok(coefficients);
    }
    record([
        ("modelName", "polyFit".into()),
        ("z", coefficients),
        ("predict", predictor("polyPredict")),
    ])
}

pub fn predict(call: &mut Call) -> Result<Value> {
    let coefficients = match call.arg("model") {
        Value::Dict(_) => complete(&model_field(call, "z")?.to_column()?, "the model")?,
        _ => complete(call.vector("model")?, "model")?,
    };
    evaluate(call, &coefficients)
}

fn evaluate(call: &Call, coefficients: &[f64]) -> Result<Value> {
    let points = std::slice::from_ref(call.arg("X"));
    lift::numbers(points, |x| map_real(&x[0], |x| polynomial(coefficients, x)))
}
