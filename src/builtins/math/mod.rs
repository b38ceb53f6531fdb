//! Built-ins for operators, conversions, element-wise mathematics and numerical methods.

mod conversions;
mod difference;
mod equality;
mod functions;
mod numerics;
mod operators;
mod random;

pub use self::difference::first_difference;
use super::Family;

pub static FAMILIES: &[Family] = &[
    ("Operators", &operators::BUILTINS),
    ("Equality within a tolerance", &equality::BUILTINS),
    ("Type conversion", &conversions::BUILTINS),
    ("Mathematics", &functions::BUILTINS),
    ("Random numbers", &random::BUILTINS),
    ("Linear algebra", &numerics::algebra::BUILTINS),
    ("Decompositions", &numerics::decompositions::BUILTINS),
    ("Principal components", &numerics::components::BUILTINS),
    ("Least squares", &numerics::regression::BUILTINS),
    ("Penalised regression", &numerics::penalised::BUILTINS),
    ("Polynomials", &numerics::polynomials::BUILTINS),
    ("Distributions", &numerics::distributions::BUILTINS),
    ("Tests of means and variances", &numerics::hypotheses::BUILTINS),
    ("Tests of distributions", &numerics::shapes::BUILTINS),
    ("Analysis of variance", &numerics::groups::BUILTINS),
    ("Unit roots", &numerics::unit_roots::BUILTINS),
    ("Value at risk", &numerics::risk::BUILTINS),
    ("Optimisation", &numerics::optimisation::BUILTINS),
];
