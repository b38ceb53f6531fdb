//! Subscriptions whose rows leave for the program that the session is part of.

use std::sync::Arc;

use crate::column::{Column, Frame};
use crate::error::{Result, bail};
use crate::function::{Host, Intrinsic};
use crate::stream::subscription;
use crate::value::{Table, TableProvider, Value};

/// Gives `send` each batch that is appended to a shared stream table, until it answers `false`.
/// It is tried on no rows first, so that it can refuse the table's columns.
pub fn subscribe(
    host: &mut dyn Host,
    table_name: String,
    action: String,
    send: impl Fn(Frame) -> Result<bool> + Send + Sync + 'static,
) -> Result<()> {
    let shared = host.runtime().shared.read().get(&*table_name).cloned();
    let Some(Value::Table(table)) = shared else {
        bail!("there is no shared stream table named '{table_name}'")
    };
    send(table.schema())?;
    let mut args = vec![Value::Nothing, (&*table_name).into(), (&*action).into(), Value::Nothing];
    let outlet = Outlet { schema: table.schema(), send: Box::new(send), table_name, action };
    args.push(Table::new(Arc::new(outlet)).into());
    host.call(&host.intrinsic(Intrinsic::SubscribeTable), &mut args).map(drop)
}

/// The handler of a subscription: a table whose appended rows leave the session.
struct Outlet {
    schema: Frame,
    send: Box<dyn Fn(Frame) -> Result<bool> + Send + Sync>,
    table_name: String,
    action: String,
}

impl TableProvider for Outlet {
    fn kind(&self) -> &'static str {
        "OUTLET"
    }

    fn schema(&self) -> Frame {
        self.schema.clone()
    }

    fn read(&self) -> Result<Frame> {
        Ok(self.schema())
    }

    fn append(&self, host: &mut dyn Host, columns: Vec<Column>) -> Result<usize> {
        let rows = self.schema.conform(columns)?;
        if !(self.send)(rows.clone())? {
            subscription::unsubscribe(host, &self.table_name, &self.action);
        }
        Ok(rows.rows())
    }
}
