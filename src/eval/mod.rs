//! Runs scripts: lowers the syntax tree to resolved code, and walks that.

mod call;
mod cases;
mod check;
mod expression;
mod host;
mod lower;
mod namespace;
mod place;
mod session;
mod statement;

pub use cases::TestFile;
pub use namespace::Namespace;
pub use session::{Console, Echo, Session};
