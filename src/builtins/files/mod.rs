//! Built-ins for files and databases.

mod columnar;
pub mod databases;
mod folders;
mod lines;
mod map_reduce;
mod sources;
pub mod stored;
mod text;

use std::path::PathBuf;

use super::Family;
use crate::error::Result;
use crate::function::Call;

pub static FAMILIES: &[Family] = &[
    ("Text files", &text::BUILTINS),
    ("Parquet and Arrow files", &columnar::BUILTINS),
    ("Databases", &databases::BUILTINS),
    ("Database tables", &stored::BUILTINS),
    ("Data sources", &sources::BUILTINS),
    ("Map and reduce", &map_reduce::BUILTINS),
    ("Lines of a file", &lines::BUILTINS),
    ("Folders", &folders::BUILTINS),
];

/// The path that an argument gives, if the session may use it.
pub fn path(call: &Call, parameter: &str) -> Result<PathBuf> {
    crate::io::resolve(call.host, &call.string(parameter)?)
}
