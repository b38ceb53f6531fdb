//! What a script computes with: values, resolved code, functions and errors, and the [`Host`] that runs them.

mod builtin;
mod call;
mod code;
mod collections;
mod error;
mod function;
mod host;
pub mod lift;
mod memory_table;
pub mod query;
mod rows;
mod table;
mod variant;
mod world;

pub(crate) use builtin::builtins;
pub use builtin::{Builtin, Class, Grouped, Incremental, Parameter, Scan};
pub use call::Call;
pub use code::{Expr, ExprKind, Name, Notation};
pub use collections::{Dict, Matrix, Set, Tuple};
pub use error::{Error, Result, Source, Span};
pub use function::{Function, Partial, ScriptFunction};
pub use host::Host;
pub use memory_table::{Keying, MemoryTable};
pub use table::{Store, Table};
pub use variant::{Handle, Object, Value};
pub use world::{Clock, World};
