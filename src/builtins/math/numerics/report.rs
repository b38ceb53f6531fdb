//! The statistics of a linear fit, as the `mode` of a regression asks for them.

use super::dense::{reals, record};
use crate::column::{Column, Frame, NULL_F64, Type};
use crate::error::Result;
use crate::function::Call;
use crate::kernels::linear::LeastSquares;
use crate::kernels::stats::distributions::Law;
use crate::value::Value;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Coefficients,
    Table,
    Everything,
}

impl Mode {
    pub fn of(call: &Call) -> Result<Mode> {
        match call.int("mode")? {
            0 => Ok(Mode::Coefficients),
            1 => Ok(Mode::Table),
            2 => Ok(Mode::Everything),
            _ => Err(call.wrong("mode", "0, 1 or 2")),
        }
    }
}

pub struct Report {
    /// Of the factors, without the intercept.
    pub names: Vec<String>,
    pub fit: LeastSquares,
    pub rows: usize,
    /// The sums of squares of the fitted values and of the response. With an intercept, they are
    /// about the response's mean.
    pub explained: f64,
    pub total: f64,
    pub residuals: Option<Vec<f64>>,
}

impl Report {
    pub fn into_value(self, mode: Mode) -> Result<Value> {
        let Report { mut names, fit, rows, explained, total, residuals } = self;
        if mode == Mode::Coefficients {
            return Ok(reals(fit.coefficients).into());
        }
        let (model_degrees, free_degrees) =
            (names.len() as f64, rows as f64 - fit.coefficients.len() as f64);
        if names.len() < fit.coefficients.len() {
            names.insert(0, "intercept".into());
        }
        let variance = if free_degrees > 0.0 { fit.unexplained / free_degrees } else { f64::NAN };
        let errors: Vec<f64> =
            fit.variance_factors.iter().map(|factor| (factor * variance).sqrt()).collect();
        let t: Vec<f64> =
            fit.coefficients.iter().zip(&errors).map(|(beta, error)| beta / error).collect();
        let student = Law::Student { degrees: free_degrees };
        let coefficients = Frame::from_pairs([
            ("factor", Column::from_strings(names)?),
            ("beta", reals(fit.coefficients)),
            ("stdError", reals(errors)),
            ("tstat", reals(t.clone())),
            ("pvalue", reals(t.iter().map(|t| 2.0 * student.survival(t.abs())))),
        ])?;
        if mode == Mode::Table {
            return Ok(coefficients.into());
        }

        let (share, all_degrees) = (explained / total, model_degrees + free_degrees);
        let adjusted = 1.0 - (1.0 - share) * all_degrees / free_degrees;
        let fitness = Frame::from_pairs([
            ("item", Column::from_strings(["R2", "AdjustedR2", "StdError", "Observations"])?),
            ("statistics", reals([share, adjusted, variance.sqrt(), rows as f64])),
        ])?;
        let f = explained / model_degrees / variance;
        let significance = Law::F { top: model_degrees, bottom: free_degrees }.survival(f);
        let anova = Frame::from_pairs([
            ("Breakdown", Column::from_strings(["Regression", "Residual", "Total"])?),
            ("DF", reals([model_degrees, free_degrees, all_degrees]).cast(Type::Int)?),
            ("SS", reals([explained, fit.unexplained, total])),
            ("MS", reals([explained / model_degrees, variance, NULL_F64])),
            ("F", reals([f, NULL_F64, NULL_F64])),
            ("Significance", reals([significance, NULL_F64, NULL_F64])),
        ])?;
        let mut fields = vec![("Coefficient", coefficients.into())];
        fields.extend(residuals.map(|residuals| ("Residual", reals(residuals).into())));
        fields.extend([("RegressionStat", fitness.into()), ("ANOVA", anova.into())]);
        record(fields)
    }
}
