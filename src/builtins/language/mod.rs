//! Built-ins for the language itself: containers, introspection, metaprogramming and higher-order functions.

mod access;
mod session;

use super::Family;

pub static FAMILIES: &[Family] = &[("Indexing", access::BUILTINS), ("The session", session::BUILTINS)];
