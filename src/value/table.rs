//! A handle on anything that scripts treat as a table: rows in memory, a stream, a database table,
//! an engine's input.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Change, MemoryTable, Partitioned, Partitions, Turn, Value};
use crate::column::{Column, Frame, Scalar};
use crate::error::{Result, bail};
use crate::function::Host;
use crate::ir::Name;

/// Where a table's rows live. Every write is all or nothing.
pub trait TableProvider: Any + Send + Sync {
    /// The kind, as `typestr` words it before ` TABLE`: `IN-MEMORY`, `KEYED`, `STREAMING`.
    fn kind(&self) -> &'static str;

    /// The names and types, with no rows.
    fn schema(&self) -> Frame;

    /// The columns that an append gives: all but any that the table fills in itself.
    fn input_schema(&self) -> Frame {
        self.schema()
    }

    /// The rows as they are now. Later writes do not change the frame.
    fn read(&self) -> Result<Frame>;

    /// Called when a query names the table, before it is read.
    fn refresh(&self, _host: &mut dyn Host) -> Result<()> {
        Ok(())
    }

    /// One column, if there is one of that name and it can be had without reading the others.
    fn column_alone(&self, _name: &str) -> Option<Column> {
        None
    }

    /// One value of a column of scalars, on the same terms.
    fn cell(&self, _column: &str, _row: usize) -> Option<Scalar> {
        None
    }

    fn rows(&self) -> Result<usize> {
        Ok(self.read()?.rows())
    }

    /// Appends columns by position, converting them, and gives the number of rows added.
    fn append(&self, host: &mut dyn Host, columns: Vec<Column>) -> Result<usize>;

    /// Appends one row. Stores on a tick-by-tick path do so without making columns.
    fn append_row(&self, host: &mut dyn Host, row: &mut [Scalar]) -> Result<usize> {
        self.append(host, Value::row_to_columns(row, &self.schema())?)
    }

    /// What writers queue for. A store that only grows needs none, since each append is one step.
    fn turn(&self) -> Option<Turn> {
        None
    }

    /// Runs `take`, which takes the turn for a change other than an append, at a moment that suits
    /// the store.
    fn admit_change(&self, take: &mut dyn FnMut()) {
        take();
    }

    /// Waits for other writers, and keeps them out. Whatever a change depends on must be read after
    /// this.
    fn begin_change(&self, host: &mut dyn Host) -> Result<Change> {
        self.turn().map_or_else(|| Ok(Change::default()), |turn| turn.begin_change(host))
    }

    /// Changes rows or columns. `edit` keeps readers waiting, and must leave the frame as it was if
    /// it fails.
    fn edit(&self, _: &Change, _edit: &mut dyn FnMut(&mut Frame) -> Result<()>) -> Result<()> {
        bail!("rows can only be appended to a {} table", self.kind().to_lowercase())
    }

    /// Gives all the columns new names, by position.
    fn rename_columns(&self, change: &Change, names: &[String]) -> Result<()> {
        self.edit(change, &mut |frame| {
            Frame::new(names.to_vec(), frame.columns().to_vec()).map(|renamed| *frame = renamed)
        })
    }

    /// Adds the columns of `schema`, all null.
    fn add_columns(&self, host: &mut dyn Host, schema: &Frame) -> Result<()> {
        self.edit(&self.begin_change(host)?, &mut |frame| frame.widen(schema))
    }

    /// The positions of the key columns of a keyed or indexed table.
    fn keys(&self) -> Vec<usize> {
        Vec::new()
    }

    /// An independent copy, or `None` if assignment should only give the store another name.
    fn duplicate(&self) -> Option<Arc<dyn TableProvider>> {
        None
    }

    /// For an engine's table, what tells that engine from others. Each handle on an engine is a
    /// store of its own.
    fn engine_address(&self) -> Option<usize> {
        None
    }

    /// The store as its partitions, if it can be read and changed one at a time.
    fn partitioned(&self) -> Option<&dyn Partitioned> {
        None
    }
}

/// Any table at one moment.
#[derive(Clone)]
pub enum Snapshot {
    Rows(Frame),
    Partitions(Partitions),
}

impl Snapshot {
    pub fn read(self) -> Result<Frame> {
        match self {
            Snapshot::Rows(rows) => Ok(rows),
            Snapshot::Partitions(parts) => parts.read(&parts.all()),
        }
    }
}

/// A handle on a table of any kind. Clones are the same table. Assignment from a variable calls
/// [`assigned`](Table::assigned) instead.
#[derive(Clone)]
pub struct Table(Arc<Named>);

struct Named {
    store: Arc<dyn TableProvider>,
    shared_as: Mutex<Option<Name>>,
}

impl Table {
    pub fn new(store: Arc<dyn TableProvider>) -> Table {
        Table(Arc::new(Named { store, shared_as: Mutex::new(None) }))
    }

    /// What `b = a` gives `b`: a lazy copy of a plain table, and the same table if it is shared or
    /// lives elsewhere.
    pub fn assigned(&self) -> Table {
        let copy = if self.shared_name().is_some() { None } else { self.duplicate() };
        copy.map_or_else(|| self.clone(), Table::new)
    }

    pub fn snapshot(&self) -> Result<Snapshot> {
        match self.partitioned() {
            Some(partitioned) => partitioned.parts().map(Snapshot::Partitions),
            None => self.read().map(Snapshot::Rows),
        }
    }

    pub fn shared_name(&self) -> Option<Name> {
        self.0.shared_as.lock().clone()
    }

    pub fn set_shared_name(&self, name: Option<Name>) {
        *self.0.shared_as.lock() = name;
    }

    pub fn is(&self, other: &Table) -> bool {
        Arc::ptr_eq(&self.0.store, &other.0.store)
            || self.engine_address().is_some_and(|own| other.engine_address() == Some(own))
    }

    /// Whether nothing else refers to the table.
    pub fn is_only_handle(&self) -> bool {
        Arc::strong_count(&self.0) == 1 && Arc::strong_count(&self.0.store) == 1
    }

    /// The store, if it is a `T`.
    pub fn store<T: TableProvider>(&self) -> Option<Arc<T>> {
        (self.0.store.clone() as Arc<dyn Any + Send + Sync>).downcast().ok()
    }
}

impl std::ops::Deref for Table {
    type Target = dyn TableProvider;

    #[inline]
    fn deref(&self) -> &dyn TableProvider {
        &*self.0.store
    }
}

impl From<Frame> for Table {
    fn from(frame: Frame) -> Table {
        Table::new(Arc::new(MemoryTable::new(frame)))
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} table {:?}", self.kind(), self.schema().names())
    }
}
