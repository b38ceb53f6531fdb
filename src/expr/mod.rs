//! Bound expressions, and the register code that they compile to.

mod bytecode;
mod number;

pub use bytecode::Bytecode;
pub use number::Number;
