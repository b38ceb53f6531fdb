//! Making, sharing and dropping stream tables.

use std::sync::Arc;

use crate::builtins::tables::create::{frame_from, keyed_rows};
use crate::column::Frame;
use crate::error::{Result, bail};
use crate::function::{Call, Property, builtins};
use crate::io::stream_log;
use crate::stream::{self, Duplicates, Part, StreamTable};
use crate::value::{Table, TableProvider, Value};

builtins! {
    /// As `table`, for a table that only grows and that, once shared, can be subscribed to.
    /// > trades = streamTable(3 1 as qty); trades.tableInsert(4); trades.qty
    /// [3,1,4]
    "streamTable(X, [args...]) -> table", Volatile,
        |call| new_table(call, frame_from(call, 0)?, None), properties = &[Property::MakesTable];
    /// A stream table that drops any row whose key it already has.
    /// > t = keyedStreamTable(`id, 1:0, `id`qty, [INT, INT]); t.tableInsert(1 2 1, 10 20 30); t.qty
    /// [10,20]
    "keyedStreamTable(keyColumn: strings, X, [args...]) -> table", Volatile, keyed,
        properties = &[Property::MakesTable];
    /// A stream table that drops a row whose key it already has, unless the row is later in
    /// `timeColumn`.
    /// > t = latestKeyedStreamTable(`id, `time, 1:0, `id`time`qty, [INT, MINUTE, INT])
    /// > t.tableInsert(1, 09:31m, 10); t.tableInsert(1, 09:30m, 20); t.tableInsert(1, 09:32m, 30)
    /// > t.qty
    /// [10,30]
    "latestKeyedStreamTable(keyColumns: strings, timeColumn: strings, X, [args...]) -> table",
        Volatile, keyed, properties = &[Property::MakesTable];
    /// Gives a table or an engine a name in every session and handler, replacing whatever had that
    /// name.
    /// > share(table(3 1 4 as qty), `trades); defined(`trades, SHARED)
    /// true
    "share(table: table|dictionary, sharedName: string, [database], [dbName], [partitionColumn], \
        [readonly: bool = false]) -> nothing", Effect, share, properties = &[Property::Shares];
    /// Undefines a shared stream table, which must have no subscriptions, and deletes what it has
    /// on disk, even if it has not been loaded. `force` has no effect.
    /// > share streamTable(3 1 as qty) as trades
    /// > dropStreamTable(`trades); defined(`trades, SHARED)
    /// false
    "dropStreamTable(tableName: string, [force = false]) -> nothing", Effect, drop_table,
        properties = &[Property::DropsName, Property::FindsNames];
    /// Whether a stream table, shared or in a variable, has this name.
    /// > share streamTable(3 1 as qty) as trades; existsStreamTable(`trades)
    /// true
    "existsStreamTable(tableName: string) -> BOOL", Volatile, exists;
    /// Chooses the column that the `filter` of a subscription tests.
    /// > share streamTable(3 1 as qty) as trades; seen = table(1:0, [`qty], [INT])
    /// > setStreamTableFilterColumn(trades, `qty)
    /// > subscribeTable(, `trades, `keep, 0, seen, filter=[1]); sleep(10); seen.qty
    /// [1]
    "setStreamTableFilterColumn(streamTable: table, columnName: string) -> nothing", Effect,
        set_filter_column;
    /// The name of the column that subscriptions filter on, or an empty string.
    /// > trades = streamTable(3 1 as qty); setStreamTableFilterColumn(trades, `qty)
    /// > getStreamTableFilterColumn(trades)
    /// qty
    "getStreamTableFilterColumn(streamTable: table) -> STRING", Volatile, filter_column;
    /// Has a stream table fill its last column, of any temporal type, with the time of each
    /// append. Appends then leave that column out. It cannot be undone, and the table cannot be an
    /// engine's output.
    /// > trades = streamTable(1:0, `qty`got, [INT, DATE]); setStreamTableTimestamp(trades, `got)
    /// > trades.tableInsert(3 1); trades.got == today()
    /// [true,true]
    "setStreamTableTimestamp(streamTable: table, columnName: string) -> nothing", Effect,
        |call| stream_table(call, 0)?.set_timestamp_column(&call.string(1)?)
            .map(|()| Value::Nothing), properties = &[Property::AltersColumns];
    /// The column that `setStreamTableTimestamp` has chosen, or an empty string.
    /// > t = streamTable(1:0, `qty`seen, [INT, TIMESTAMP]); setStreamTableTimestamp(t, `seen)
    /// > getStreamTableTimestamp(t)
    /// seen
    "getStreamTableTimestamp(streamTable: table) -> STRING", Volatile, timestamp_column;
}

fn timestamp_column(call: &mut Call) -> Result<Value> {
    let table = stream_table(call, 0)?;
    let last = table.schema().names().last().filter(|_| table.has_timestamp_column()).cloned();
    Ok(last.unwrap_or_default().into())
}

fn drop_table(call: &mut Call) -> Result<Value> {
    let (name, shared) = (call.string(0)?, shared_stream(call, 0));
    if let Ok(table) = &shared {
        stream::check_unsubscribed(table, &name)?;
        table.delete_from_disk()?;
    }
    let was_stored =
        !name.is_empty() && stream_log::remove(call.host, &stream_log::folder(call.host, &name))?;
    match shared {
        Ok(_) => stream::unshare(call.host, &name)?,
        Err(unknown) if !was_stored => return Err(unknown),
        Err(_) => {}
    }
    Ok(Value::Nothing)
}

fn set_filter_column(call: &mut Call) -> Result<Value> {
    stream_table(call, 0)?.set_filter_column(call.table(0)?.schema().find(&call.string(1)?)?);
    Ok(Value::Nothing)
}

fn filter_column(call: &mut Call) -> Result<Value> {
    let schema = call.table(0)?.schema();
    Ok(stream_table(call, 0)?
        .filter_column()
        .map_or("", |position| &schema.names()[position])
        .into())
}

fn new_table(call: &Call, rows: Frame, duplicates: Option<Duplicates>) -> Result<Value> {
    Ok(Table::new(Arc::new(StreamTable::new(call.host, rows, duplicates)?)).into())
}

fn exists(call: &mut Call) -> Result<Value> {
    let (name, driver) = (call.string(0)?, call.runtime().streams.of_driver.get());
    let is_drivers = driver.is_some_and(|driver| driver.has(Part::StreamTable, &name));
    let is_local = match call.host.session().variable(&name) {
        Some(Value::Table(table)) => table.store::<StreamTable>().is_some(),
        _ => false,
    };
    Ok((is_local || is_drivers || shared_stream(call, 0).is_ok()).into())
}

fn keyed(call: &mut Call) -> Result<Value> {
    let (rows, keys, time) = keyed_rows(call)?;
    let duplicates = Duplicates::new(&rows, keys, time);
    new_table(call, rows, Some(duplicates))
}

pub fn stream_table(call: &Call, index: usize) -> Result<Arc<StreamTable>> {
    call.table(index)?.store().ok_or_else(|| call.wrong(index, "a stream table"))
}

/// The shared stream table that an argument names.
pub fn shared_stream(call: &Call, index: usize) -> Result<Arc<StreamTable>> {
    let name = call.string(index)?;
    call.runtime().streams.refuse_drivers(Part::StreamTable, &name)?;
    match call.runtime().shared.read().get(name.as_str()) {
        Some(shared) => StreamTable::of_shared(&name, shared),
        None => bail!(
            "there is no shared stream table '{name}': share one with `share streamTable(...) as \
             {name}`"
        ),
    }
}

fn share(call: &mut Call) -> Result<Value> {
    for name in ["database", "dbName", "partitionColumn"] {
        call.unsupported(name)?;
    }
    if call.flag("readonly")? {
        call.unsupported("readonly")?;
    }
    if !matches!(call.arg(0), Value::Table(_) | Value::Dict(_)) {
        return Err(call.wrong(0, "a table or an engine"));
    }
    shared_name(call).map(|name| share_as(call, name))
}

/// The name in argument 1.
pub fn shared_name(call: &Call) -> Result<String> {
    let name = call.string(1)?;
    if !crate::builtins::shared::is_plain_name(&name) {
        return Err(call.wrong(1, "a letter followed by letters, digits or underscores"));
    }
    Ok(name)
}

/// Shares argument 0.
pub fn share_as(call: &mut Call, name: String) -> Value {
    // A variable of the same name would hide the shared one.
    call.host.session_mut().remove_variable(&name);
    stream::share(call.host, name.into(), call.arg(0).clone());
    Value::Nothing
}
