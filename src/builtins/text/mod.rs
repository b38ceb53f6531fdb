//! Built-ins for text: strings, patterns, formatting, hashing and JSON.

mod wildcards;

pub(super) use self::wildcards::Wildcards;
use super::Family;

pub static FAMILIES: &[Family] = &[];
