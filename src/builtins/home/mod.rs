//! Built-ins for what outlives a process, beside databases and streams.

mod backups;
mod chunks;
mod functions;
mod restoring;
mod schedule;
mod tables;

use super::Family;

pub static FAMILIES: &[Family] = &[
    ("Function views and modules", &functions::BUILTINS),
    ("Scheduled jobs", &schedule::BUILTINS),
    ("MVCC and cached tables", &tables::BUILTINS),
    ("Partitions", &chunks::BUILTINS),
    ("Backups", &backups::BUILTINS),
    ("Restoring backups", &restoring::BUILTINS),
];
