//! Built-ins for files and databases.

mod columnar;
pub mod databases;
mod folders;
mod lines;
mod progress;
mod sources;
pub mod stored;
mod text;

use super::Family;

pub static FAMILIES: &[Family] = &[
    ("Text files", &text::BUILTINS),
    ("Parquet and Arrow files", &columnar::BUILTINS),
    ("Databases", &databases::BUILTINS),
    ("Database tables", &stored::BUILTINS),
    ("Data sources", &sources::BUILTINS),
    ("Lines of a file", &lines::BUILTINS),
    ("Folders", &folders::BUILTINS),
];
