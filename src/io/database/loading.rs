//! One append that comes in many pieces, which need not fit in memory together.

use std::sync::Arc;

use super::StoredTable;
use super::partition::Layout;
use super::state::{StoredPartitions, log_limit};
use crate::column::Frame;
use crate::error::{Result, bail};
use crate::function::Host;
use crate::value::{Change, TableProvider};

/// A bulk load into a table, not yet visible to readers. Pieces go to files that no manifest lists
/// until [`finish`](Loading::finish), so a failure leaves the table as it was. It takes the table's
/// turn only while it writes, so several may load one table side by side.
pub struct Loading {
    table: Arc<StoredTable>,
    layout: Arc<Layout>,
    /// The rows that are in no file yet.
    waiting: Frame,
    staged: StoredPartitions,
}

impl Loading {
    pub fn new(host: &mut dyn Host, table: Arc<StoredTable>) -> Result<Loading> {
        let layout = table.begin_change(host).map(|_| table.layout())?;
        Ok(Loading {
            table,
            waiting: layout.schema.clone(),
            layout,
            staged: StoredPartitions::new(),
        })
    }

    pub fn schema(&self) -> &Frame {
        &self.layout.schema
    }

    pub fn add(&mut self, host: &mut dyn Host, rows: Frame) -> Result<()> {
        let rows = self.layout.schema.conform(rows.into_columns())?;
        if self.waiting.rows() == 0 {
            self.waiting = rows;
        } else {
            self.waiting.append(&rows)?;
        }
        if self.waiting.byte_size() > log_limit() { self.stage(host).map(drop) } else { Ok(()) }
    }

    fn stage(&mut self, host: &mut dyn Host) -> Result<Change> {
        let change = self.table.begin_change(host)?;
        let columns = |layout: &Layout| -> Vec<_> {
            layout
                .definition
                .columns
                .iter()
                .map(|column| (column.name.clone(), column.ty))
                .collect()
        };
        if columns(&self.table.layout()) != columns(&self.layout) {
            bail!("the columns of '{}' were changed while it was being loaded", self.table.name);
        }
        let rows = std::mem::replace(&mut self.waiting, self.layout.schema.clone());
        self.table.route(host, rows)?.add_to(&mut self.staged, &self.layout)?;
        self.table
            .write_beside_log(&change, |state| state.stage(&self.layout, &mut self.staged))?;
        Ok(change)
    }

    /// Appends all the pieces in one step.
    pub fn finish(mut self, host: &mut dyn Host) -> Result<Arc<StoredTable>> {
        if self.staged.is_empty() {
            self.table.append(host, self.waiting.into_columns())?;
        } else {
            let change = self.stage(host)?;
            self.table.write(&change, |state| state.append_staged(self.staged))?;
        }
        Ok(self.table)
    }
}
