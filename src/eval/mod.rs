//! Runs scripts: lowers the syntax tree to resolved code, and walks that.

mod call;
mod expression;
mod host;
mod lower;
mod namespace;
mod place;
mod session;
mod statement;

pub use session::{Console, Echo, Node, Session};
