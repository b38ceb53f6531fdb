//! Built-ins for files and databases.

mod binary;
mod catalogs;
mod columnar;
pub mod databases;
mod folders;
mod handle;
mod lines;
mod map_reduce;
mod records;
mod sources;
pub mod stored;
mod text;

use std::path::PathBuf;

pub use catalogs::ADOPT_DATABASE;

use super::Family;
use crate::error::Result;
use crate::function::Call;

pub static FAMILIES: &[Family] = &[
    ("Text files", &text::BUILTINS),
    ("Parquet and Arrow files", &columnar::BUILTINS),
    ("Databases", &databases::BUILTINS),
    ("Database tables", &stored::BUILTINS),
    ("Catalogs", &catalogs::BUILTINS),
    ("Data sources", &sources::BUILTINS),
    ("Map and reduce", &map_reduce::BUILTINS),
    ("Open files", &handle::BUILTINS),
    ("Lines of a file", &lines::BUILTINS),
    ("Binary files", &binary::BUILTINS),
    ("Files of records", &records::BUILTINS),
    ("Folders", &folders::BUILTINS),
];

/// The path that an argument gives, if the session may use it.
pub fn path(call: &Call, parameter: &str) -> Result<PathBuf> {
    crate::io::resolve(call.host, &call.string(parameter)?)
}

/// As [`path`], for a file or folder that is to be written or deleted.
pub fn path_to_change(call: &Call, parameter: &str) -> Result<PathBuf> {
    crate::io::resolve_to_change(call.host, &call.string(parameter)?)
}
