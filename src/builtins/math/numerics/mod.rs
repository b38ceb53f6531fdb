//! Built-ins for linear algebra, distributions, tests of hypotheses, regression and optimisation.

pub mod algebra;
pub mod components;
pub mod decompositions;
mod dense;
pub mod distributions;
pub mod groups;
pub mod hypotheses;
mod mackinnon;
pub mod optimisation;
pub mod penalised;
pub mod polynomials;
pub mod regression;
mod report;
pub mod risk;
pub mod shapes;
mod sources;
pub mod unit_roots;

pub use self::dense::{matrix_value, numbers_at, square_at};
