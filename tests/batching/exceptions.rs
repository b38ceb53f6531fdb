//! The engines and metrics that break the property. An entry that stops being true fails the test,
//! so the list shrinks.

use libtest_mimic::Failed;

use super::Fault::{self, Differs, Fails, Wrong};
use super::engines;
use super::metrics::FUNCTIONS;

const ROW_JOINS: &[&str] = &["asof", "equi", "lookup", "left_semi", "snapshot"];
const WINDOWS: &[&str] =
    &["window_join", "nearest", "time_series", "daily", "time_bucket", "session"];
/// In the other modes nothing tells that a running total starts again with each window.
const WINDOWS_WITH_TWINS: &[&str] = &[
    "window_join",
    "nearest",
    "time_series::tumbling",
    "time_series::sliding",
    "time_series::forced",
    "time_series::delayed",
    "time_series::system_time",
    "daily",
    "time_bucket",
    "session::by_data",
    "session::system_time",
];
const BRANCHING: &[&str] = &["if", "@state with if"];

/// Engines, each with all its modes unless one is named, then functions of `metrics.rs`, and what
/// goes wrong.
const EXCEPTIONS: &[(&[&str], &[&str], Fault)] = &[
    // A function with an `if` is given whole columns.
    (ROW_JOINS, BRANCHING, Fails),
    (&["cross_section", "anomaly::windows"], BRANCHING, Fails),
    (&["parser"], &["if"], Fails),
    // Order-sensitive functions see the rows of one batch, with all keys mixed.
    (ROW_JOINS, &["deltas", "prev", "cumsum", "mavg", "talibNull", "@state"], Differs),
    (&["anomaly::windows"], &["deltas", "prev", "cumsum", "mavg", "talibNull", "@state"], Differs),
    (&["reactive", "anomaly::rows", "parser"], &["talibNull"], Differs),
    // Order-sensitive functions of an aggregate see one window at a time.
    (WINDOWS, &["deltas", "prev", "mavg", "talibNull", "@state"], Wrong),
    (WINDOWS_WITH_TWINS, &["cumsum", "@state with if"], Wrong),
    // A waiting left row is joined to its key's last right row of the batch, not to the one that
    // releases it.
    (&["left_semi::updating"], &["element-wise", "def"], Differs),
];

fn covers(entry: &str, engine: &str) -> bool {
    engine == entry || engine.split("::").next() == Some(entry)
}

pub fn listed(engine: &str, function: &str) -> Option<Fault> {
    for (engines, functions, fault) in EXCEPTIONS {
        if engines.iter().any(|entry| covers(entry, engine)) && functions.contains(&function) {
            return Some(*fault);
        }
    }
    None
}

pub fn name_what_exists() -> Result<(), Failed> {
    let all = engines::all();
    for (engines, functions, _) in EXCEPTIONS {
        for entry in *engines {
            assert!(
                all.iter().any(|engine| covers(entry, engine.name)),
                "no engine is named {entry}"
            );
        }
        for name in *functions {
            assert!(
                FUNCTIONS.iter().any(|function| function.name == *name),
                "no function is named {name}"
            );
        }
    }
    Ok(())
}
