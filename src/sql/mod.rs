//! The SQL dialect.

use crate::column::bail;
use crate::value::query::Query;
use crate::value::{Host, Result, Value};

pub fn execute(_host: &mut dyn Host, _query: &Query) -> Result<Value> {
    bail!("SQL is not supported")
}
