//! The streaming engines. Each file declares its constructor and implements `Engine`.

mod anomaly;
mod asof;
mod cross_section;
mod daily;
mod equal_joins;
mod filter;
mod parser;
mod reactive;
mod session;
mod time_series;
mod window_joins;

use crate::function::Builtin;

/// Each file's constructors, under their heading in the function reference.
pub static FAMILIES: &[(&str, &[Builtin])] = &[
    ("Join engines", &asof::BUILTINS),
    ("Join engines", &equal_joins::BUILTINS),
    ("Join engines", &window_joins::BUILTINS),
    ("Window engines", &time_series::BUILTINS),
    ("Window engines", &daily::BUILTINS),
    ("Window engines", &session::BUILTINS),
    ("State engines", &reactive::BUILTINS),
    ("State engines", &cross_section::BUILTINS),
    ("State engines", &anomaly::BUILTINS),
    ("Pipelines", &parser::BUILTINS),
    ("Pipelines", &filter::BUILTINS),
];
