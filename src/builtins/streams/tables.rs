//! Making, sharing and dropping stream tables.

use std::sync::Arc;

use crate::builtins::tables::create::{frame_from, key_positions};
use crate::error::{Result, bail};
use crate::function::{Call, builtins};
use crate::io::stream_log;
use crate::stream::{self, Duplicates, StreamTable};
use crate::value::{Table, Value};

builtins! {
    /// As `table`, for a table that only grows and that, once shared, can be subscribed to.
    "streamTable(X, [args...])", Volatile, |call| new_table(call, frame_from(call, 0)?, None);
    /// A stream table that drops any row whose key it already has.
    "keyedStreamTable(keyColumn, X, [args...])", Volatile, |call| keyed(call, false);
    /// A stream table that drops a row whose key it already has, unless the row is later in `timeColumn`.
    "latestKeyedStreamTable(keyColumns, timeColumn, X, [args...])", Volatile, |call| keyed(call, true);
    /// Gives a table or an engine a name in every session and handler, replacing whatever had that name.
    "share(table, sharedName, [database], [dbName], [partitionColumn], [readonly=false])", Effect, share;
    /// Undefines a shared stream table, which must have no subscriptions, and deletes what it has on disk, even if it
    /// has not been loaded. `force` has no effect.
    "dropStreamTable(tableName, [force=false])", Effect, |call| {
        let (name, shared) = (call.string(0)?, shared_stream(call, 0));
        if let Ok(table) = &shared {
            stream::check_unsubscribed(table, &name)?;
            table.delete_from_disk()?;
        }
        let was_stored = !name.is_empty() && stream_log::remove(call.host, &stream_log::folder(call.host, &name))?;
        match shared {
            Ok(_) => stream::unshare(call.host, &name)?,
            Err(unknown) if !was_stored => return Err(unknown),
            Err(_) => {}
        }
        Ok(Value::Nothing)
    };
    /// Whether a stream table, shared or in a variable, has this name.
    "existsStreamTable(tableName)", Volatile, |call| {
        let is_local = matches!(call.host.session().variable(&call.string(0)?), Some(Value::Table(table)) if table.store::<StreamTable>().is_some());
        Ok((is_local || shared_stream(call, 0).is_ok()).into())
    };
    /// Chooses the column that the `filter` of a subscription tests.
    "setStreamTableFilterColumn(streamTable, columnName)", Effect, |call| {
        stream_table(call, 0)?.set_filter_column(call.table(0)?.schema().find(&call.string(1)?)?);
        Ok(Value::Nothing)
    };
    /// The name of the column that subscriptions filter on, or an empty string.
    "getStreamTableFilterColumn(streamTable)", Volatile, |call| {
        let schema = call.table(0)?.schema();
        Ok(stream_table(call, 0)?.filter_column().map_or("", |position| &schema.names()[position]).into())
    };
}

fn new_table(
    call: &Call,
    rows: crate::column::Frame,
    duplicates: Option<Duplicates>,
) -> Result<Value> {
    Ok(Table::new(Arc::new(StreamTable::new(call.host, rows, duplicates)?)).into())
}

fn keyed(call: &mut Call, has_time: bool) -> Result<Value> {
    let rows = frame_from(call, 1 + usize::from(has_time))?;
    let (keys, time) = key_positions(call, &rows, has_time)?;
    let duplicates = Duplicates::new(&rows, keys, time);
    new_table(call, rows, Some(duplicates))
}

pub fn stream_table(call: &Call, index: usize) -> Result<Arc<StreamTable>> {
    call.table(index)?.store().ok_or_else(|| call.wrong(index, "a stream table"))
}

/// The shared stream table that an argument names.
pub fn shared_stream(call: &Call, index: usize) -> Result<Arc<StreamTable>> {
    let name = call.string(index)?;
    match call.runtime().shared.read().get(name.as_str()) {
        Some(Value::Table(table)) if let Some(stream) = table.store() => Ok(stream),
        Some(_) => {
            bail!("'{name}' is shared, but it is not a stream table: make it with streamTable")
        }
        None => bail!(
            "there is no shared stream table '{name}': share one with `share streamTable(...) as {name}`"
        ),
    }
}

fn share(call: &mut Call) -> Result<Value> {
    (2..5).try_for_each(|index| call.unsupported(index))?;
    if call.optional(5, Call::bool)?.unwrap_or(false) {
        call.unsupported(5)?;
    }
    if !matches!(call.arg(0), Value::Table(_) | Value::Dict(_)) {
        return Err(call.wrong(0, "a table or an engine"));
    }
    shared_name(call).map(|name| share_as(call, name))
}

/// The name in argument 1.
pub fn shared_name(call: &Call) -> Result<String> {
    let name = call.string(1)?;
    if !name.starts_with(char::is_alphabetic)
        || !name.chars().all(|c| c.is_alphanumeric() || c == '_')
    {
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
