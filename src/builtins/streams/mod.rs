//! Built-ins for streams, engines and jobs. Each engine declares its own constructor.

mod cluster;
mod engines;
mod jobs;
mod node;
mod persistence;
mod replay;
pub mod status;
mod subscriptions;
mod tables;
pub mod tuning;

pub use subscriptions::subscribe_client;

use super::Family;

pub static FAMILIES: &[Family] = &[
    ("Stream tables", &tables::BUILTINS),
    ("Persisted stream tables", &persistence::BUILTINS),
    ("Subscriptions", &subscriptions::BUILTINS),
    ("Replay", &replay::BUILTINS),
    ("Feeding and managing engines", &engines::BUILTINS),
    ("Streaming status", &status::BUILTINS),
    ("Jobs and time", &jobs::BUILTINS),
    ("The node and its clients", &node::BUILTINS),
    ("A cluster of one", &cluster::BUILTINS),
    ("Tuning", &tuning::BUILTINS),
];
