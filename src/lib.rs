//! An open interpreter for DolphinDB script.

mod builtins;
mod cli;
mod column;
mod eval;
mod io;
mod kernels;
mod sql;
mod stream;
mod syntax;
mod value;

pub use cli::{golden, main};
pub use column::memory::set_limit as set_memory_limit;
