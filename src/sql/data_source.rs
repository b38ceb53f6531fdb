//! A data source: one piece of a large input, read only when it is asked for.

use std::fmt;

use crate::column::Frame;
use crate::error::{Result, bail};
use crate::function::Host;
use crate::value::{Object, Value};

type Read = dyn Fn(&mut dyn Host) -> Result<Value> + Send + Sync;

/// A piece of a large input, with the function that reads it.
pub struct DataSource {
    description: String,
    read: Box<Read>,
}

impl DataSource {
    pub fn value(
        description: String,
        read: impl Fn(&mut dyn Host) -> Result<Value> + Send + Sync + 'static,
    ) -> Value {
        Value::Object(std::sync::Arc::new(DataSource { description, read: Box::new(read) }))
    }

    /// What a data source holds. Any other value stands for itself.
    pub fn read(host: &mut dyn Host, source: &Value) -> Result<Value> {
        match source.as_object::<DataSource>() {
            Some(source) => (source.read)(host),
            None => Ok(source.clone()),
        }
    }

    pub fn rows_of(host: &mut dyn Host, source: &Value) -> Result<Frame> {
        match DataSource::read(host, source)? {
            Value::Table(table) => table.read(),
            other => bail!("expected a table or a data source, not {}", other.describe()),
        }
    }
}

impl fmt::Debug for DataSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DataSource< {} >", self.description)
    }
}

impl Object for DataSource {
    fn type_name(&self) -> &'static str {
        "DATASOURCE"
    }

    fn describe(&self) -> String {
        format!("{self:?}")
    }
}
