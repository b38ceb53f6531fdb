//! Files: text, Parquet, Arrow IPC, and the formats that vaquita stores its own state in.

pub mod columnar;
mod from_arrow;
mod paths;
pub mod sealed;
pub mod text;
mod to_arrow;

pub use paths::{Home, failure, replace_file, resolve};
