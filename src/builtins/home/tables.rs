//! Tables in memory with a life of their own: MVCC tables, and cached ones.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::builtins::tables::create::frame_from;
use crate::column::calendar::NANOS_PER_SECOND;
use crate::column::{Column, Frame};
use crate::error::{Result, bail};
use crate::function::{Call, Function, Host, Property, builtins};
use crate::io::mvcc::MvccTable;
use crate::value::{Change, Table, TableProvider, Value};

builtins! {
    /// A table that every variable and session with a handle on it shares. It takes columns, as
    /// `table` does, or `capacity:size` with names and types. The second form may add a folder and
    /// a name to keep it on disk, the values of its first rows, and which columns allow nulls.
    /// > limits = mvccTable(10:1, `sym`most, [SYMBOL, INT], , , (`A, 500), [false, true])
    /// > limits.most
    /// [500]
    "mvccTable(X, [colNames], [colTypes], [path], [tableName], [defaultValues], [allowNull], \
        [args...]) -> table", Volatile, create, properties = &[Property::MakesTable];
    /// Opens an MVCC table that is kept on disk.
    /// > limits = mvccTable(10:0, [`most], [INT], getHomeDir(), "limits")
    /// > insert into limits values (500)
    /// > loadMvccTable(getHomeDir(), "limits").most
    /// [500]
    "loadMvccTable(path: string, tableName: string) -> table", Volatile, load;
    /// A table of what a function returns. A query calls the function again if the rows are at
    /// least `retentionSeconds` old.
    /// > clock = cachedTable(def(): table([second(now())] as asked), 60)
    /// > sleep(59000); exec asked from clock
    /// > sleep(1000); exec asked from clock
    /// [09:30:00]
    /// [09:31:00]
    "cachedTable(updateFunc: function, retentionSeconds: integer) -> table", Volatile, cached;
}

fn create(call: &mut Call) -> Result<Value> {
    if !matches!(call.arg(0), Value::Pair(_)) {
        let rows = frame_from(call, 0)?;
        return Ok(Table::new(MvccTable::create(call.host, rows, Vec::new(), None)?).into());
    }
    if !call.has("colTypes") || call.args.len() > call.position("args") {
        bail!("capacity:size goes with colNames, colTypes and at most four more arguments");
    }
    let (host, builtin) = (&mut *call.host, call.builtin);
    let mut rows = frame_from(&Call { host, builtin, args: &mut call.args[..3], written: &[] }, 0)?;
    let for_each_column = |name: &str| match call.arg(name).items() {
        items if items.len() == rows.width() => Ok(items),
        _ => Err(call.wrong(name, "one value for each column")),
    };
    let mut required = Vec::new();
    if call.has("allowNull") {
        for (name, allows) in rows.names().iter().zip(for_each_column("allowNull")?) {
            required.extend((!allows.is_true()?).then(|| name.clone()));
        }
    }
    if call.has("defaultValues") {
        let values = for_each_column("defaultValues")?;
        let first = rows.conform(Value::to_rows(&values, &rows)?)?;
        if first.rows() != 1 {
            return Err(call.wrong("defaultValues", "one value for each column"));
        }
        let repeated = first.columns().iter().map(|column| column.repeat_row(0, rows.rows()));
        rows = rows.with_columns(repeated.collect::<Result<_>>()?)?;
    }
    let is_given = |name: &str| call.has(name) && call.arg(name).as_str() != Some("");
    let stored = match (is_given("path"), is_given("tableName")) {
        (true, true) => Some((folder(call)?, call.string("tableName")?)),
        (false, false) => None,
        _ => bail!("path and tableName must be given together"),
    };
    let stored = stored.as_ref().map(|(path, name)| (path.as_path(), name.as_str()));
    Ok(Table::new(MvccTable::create(call.host, rows, required, stored)?).into())
}

fn folder(call: &Call) -> Result<std::path::PathBuf> {
    if call.string("path")?.contains("://") {
        return Err(call.wrong("path", "a folder"));
    }
    crate::builtins::files::path(call, "path")
}

fn load(call: &mut Call) -> Result<Value> {
    Ok(Table::new(MvccTable::load(call.host, &folder(call)?, &call.string("tableName")?)?).into())
}

const READ_ONLY: &str = "a cached table gets its rows only from its updateFunc";

/// The rows that a function last gave, and when they go stale.
struct CachedTable {
    update: Function,
    retention_nanos: i64,
    rows: Mutex<Frame>,
    /// In UTC nanoseconds.
    expires: Mutex<i64>,
}

fn cached(call: &mut Call) -> Result<Value> {
    let update = call.function("updateFunc")?;
    if update.required() > 0 {
        return Err(call.wrong("updateFunc", "a function with no arguments"));
    }
    let retention_nanos =
        (call.positive("retentionSeconds")? as i64).saturating_mul(NANOS_PER_SECOND);
    let table =
        CachedTable { update, retention_nanos, rows: Mutex::default(), expires: i64::MIN.into() };
    table.refresh(call.host)?;
    Ok(Table::new(Arc::new(table)).into())
}

impl TableProvider for CachedTable {
    fn kind(&self) -> &'static str {
        "CACHED"
    }

    fn schema(&self) -> Frame {
        self.rows.lock().schema()
    }

    fn read(&self) -> Result<Frame> {
        Ok(self.rows.lock().clone())
    }

    /// While one session updates the rows, others see the old ones, and so does the function.
    fn refresh(&self, host: &mut dyn Host) -> Result<()> {
        let (now, mut expires) = (host.runtime().clock.utc_nanos(), self.expires.lock());
        if now < *expires {
            return Ok(());
        }
        let expired = std::mem::replace(&mut *expires, i64::MAX);
        drop(expires);
        let updated = host.call(&self.update, &mut []).and_then(|result| match result {
            Value::Table(table) => table.read().map(|rows| *self.rows.lock() = rows),
            other => bail!("updateFunc must return a table, not {}", other.describe()),
        });
        let next = host.runtime().clock.utc_nanos().saturating_add(self.retention_nanos);
        *self.expires.lock() = if updated.is_ok() { next } else { expired };
        updated
    }

    fn append(&self, _: &mut dyn Host, _: Vec<Column>) -> Result<usize> {
        bail!("{READ_ONLY}")
    }

    fn begin_change(&self, _: &mut dyn Host) -> Result<Change> {
        bail!("{READ_ONLY}")
    }
}
