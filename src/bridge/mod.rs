//! All that the Python module in `src/python` needs of the interpreter, in plain Rust types. It is
//! not part of the API, and any release may change it.

mod call;
mod fitting;
mod input;
mod interpreter;
mod mailbox;
mod notebook;
mod output;
mod spark;
mod testing;

pub use call::{Call, Failure};
pub use input::Input;
pub use interpreter::{Interpreter, Options, Script, Settings};
pub use mailbox::{Event, Posted};
pub use output::{Array, Memory, Output};
pub use spark::{Pipeline, Shard, run_task};
pub use testing::{TestRun, case_names, is_test};

pub use crate::cli::testing::SUPPORT_FOLDERS;
pub use crate::cli::{Spark, main_with_spark};
pub use crate::column::allocator::Budgeting as Allocator;
pub use crate::io::exchange::objects::MAX_NESTING;
pub use crate::scale::pipeline::Request;
pub use crate::scale::{Round, Rounds};

/// Fails if so many more bytes would pass the process's memory limit.
pub fn check_memory(bytes: usize) -> Result<(), Failure> {
    Ok(crate::column::memory::check(bytes)?)
}
