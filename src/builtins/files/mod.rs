//! Built-ins for files and databases.

mod columnar;
mod folders;
mod progress;
mod text;

use super::Family;

pub static FAMILIES: &[Family] =
    &[("Text files", text::BUILTINS), ("Parquet and Arrow files", columnar::BUILTINS), ("Folders", folders::BUILTINS)];
