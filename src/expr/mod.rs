//! Bound expressions, which run over columns or compile to register code.

mod bound;
mod bytecode;
pub mod chain;
mod compile;
mod infer;
mod inline;
mod machine;
mod morsels;
mod number;
mod scalar_call;
mod script;
mod shortcut;
mod site;

pub use bound::{BoundExpr, Input, Subquery, spread, true_rows};
pub use bytecode::{
    Bytecode, Callee, Destination, Invocation, LoopState, Op, Operand, Register, Write,
};
pub use infer::infer;
pub use inline::Repeats;
pub use machine::{Progress, clear, copy_to, move_to};
pub use scalar_call::{ScalarCall, load};
pub use site::Site;
