//! Built-ins for streams, engines and jobs.

use super::Family;

pub static FAMILIES: &[Family] = &[];
