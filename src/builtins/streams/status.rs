//! Tables that show what engines and subscriptions are doing.

use std::sync::Arc;

use indexmap::IndexMap;

use crate::column::calendar::NANOS_PER_MILLI;
use crate::column::{Column, Frame, NULL_I64, Scalar, Type};
use crate::error::Result;
use crate::function::{Call, builtins};
use crate::io::stream_log;
use crate::stream::operator::Handle;
use crate::stream::subscription::{MAX_CLIENT_BACKLOG, Subscription, node_address};
use crate::stream::{StreamTable, Streams, Usage};
use crate::value::{Dict, TableProvider, Value};

builtins! {
    /// A dictionary with a table for each kind of engine. Beside the documented columns,
    /// `inputRows`, `outputRows`, `lateRows` and `discardedRows` count what went in, came out, came
    /// out of time order, and was dropped by rule.
    /// > trades = table(3 1 4 as qty); out = table(1:0, [`total], [LONG])
    /// > e = createReactiveStateEngine("e", <cumsum(qty)>, trades, out)
    /// > e.append!(trades); getStreamEngineStat().ReactiveStreamEngine.inputRows
    /// [3]
    "getStreamEngineStat() -> dictionary", Volatile, engine_status, aliases = "getAggregatorStat";
    /// A table of every engine's kind and name, and the user who made it.
    /// > trades = table(3 1 4 as qty); out = table(1:0, [`total], [LONG])
    /// > e = createReactiveStateEngine("e", <cumsum(qty)>, trades, out)
    /// > getStreamEngineList()
    /// engineType           engineName user
    /// -------------------- ---------- -----
    /// ReactiveStreamEngine e          admin
    "getStreamEngineList() -> table", Volatile, engine_list;
    /// A table of the stream tables in this session's variables, shared, or only on disk: with
    /// `option` 1 those that are persisted, and with 2 the others.
    /// > share streamTable(3 1 as qty) as trades
    /// > select name, shared, totalRows from getStreamTables()
    /// name   shared totalRows
    /// ------ ------ ---------
    /// trades true   2
    "getStreamTables([option: integer = 0]) -> table", Volatile, stream_tables;
    /// A dictionary of tables about subscriptions, or the one table named. `subWorkers` has each
    /// handler's counts and last error.
    /// > share streamTable(3 1 as qty) as trades
    /// > subscribeTable(, `trades, `log, 0, size); sleep(10)
    /// > getStreamingStat().subWorkers.processedMsgCount
    /// [2]
    "getStreamingStat([stat: strings]) -> any", Volatile, streaming_status;
}

/// One row of a status table: each column's name and value.
pub type Record = Vec<(&'static str, Scalar)>;

/// A table with a row for each item. The record of no item gives its columns.
pub fn table_of<T>(items: &[T], record: impl Fn(Option<&T>) -> Record) -> Result<Value> {
    table(&record(None), &items.iter().map(Some).map(&record).collect::<Vec<_>>())
}

/// A table of records that all have the fields of `blank`.
pub fn table(blank: &Record, records: &[Record]) -> Result<Value> {
    let column = |(position, (name, example)): (usize, &(&'static str, Scalar))| {
        Ok((
            *name,
            Column::from_scalars(
                example.ty(),
                records.iter().map(|record| record[position].1.clone()),
            )?,
        ))
    };
    Ok(Frame::from_pairs(blank.iter().enumerate().map(column).collect::<Result<Vec<_>>>()?)?.into())
}

pub fn timestamp(local_nanos: Option<i64>) -> Scalar {
    Scalar::Int(
        Type::Timestamp,
        local_nanos.map_or(NULL_I64, |nanos| nanos.div_euclid(NANOS_PER_MILLI)),
    )
}

/// The columns that DolphinDB's table for a kind of engine starts with, in its order.
fn documented(kind: &str) -> String {
    const STATUS: &str = "name user status lastErrMsg";
    const SNAPSHOT: &str = "snapshotDir snapshotInterval snapshotMsgId snapshotTimestamp";
    const SIZES: &str = "numGroups numRows numMetrics";
    const JOIN: &str = "leftTableNumRows rightTableNumRows numMetrics metrics memoryUsed";
    const TABLES: &str = "dummyTable outputTable keyColumn filter";
    const PURGE: &str = "keepOrder keyPurgeFilter keyPurgeFreqInSecond";
    const TUNING: &str = "outputElapsedMicroseconds keyCapacity parallelism";
    let own = match kind {
        "TimeSeriesEngine" | "DailyTimeSeriesEngine" => {
            format!(
                "windowTime step useSystemTime garbageSize {SIZES} metrics memoryUsed {SNAPSHOT}"
            )
        }
        "CrossSectionalEngine" => {
            "numRows numMetrics metrics triggeringPattern triggeringInterval memoryUsed".into()
        }
        "AnomalyDetectionEngine" => format!("{SIZES} metrics {SNAPSHOT} garbageSize memoryUsed"),
        "ReactiveStreamEngine" => format!("{SIZES} memoryInUsed {SNAPSHOT}"),
        "SessionWindowEngine" => {
            format!("sessionGap useSystemTime {SIZES} metrics memoryUsed {SNAPSHOT}")
        }
        "TimeBucketEngine" => format!("{SIZES} metrics memoryUsed"),
        "AsofJoinEngine" => format!("useSystemTime delayedTime garbageSize {JOIN}"),
        "EqualJoinEngine" | "LeftSemiJoinEngine" => format!("garbageSize {JOIN}"),
        "WindowJoinEngine" => format!("garbageSize {JOIN} numGroups"),
        "LookupJoinEngine" | "SnapshotJoinEngine" => JOIN.into(),
        "NarrowReactiveStateEngine" => {
            return format!("name metrics metricNames {TABLES} {PURGE} {TUNING}");
        }
        "DualOwnershipReactiveStateEngine" => {
            let snapshot = "snapshotDir snapshotIntervalInMsgCount";
            return format!("name metrics {TABLES} {snapshot} {PURGE} raftGroup {TUNING}");
        }
        _ => String::new(),
    };
    format!("{STATUS} {own}")
}

fn engine_record(call: &Call, handle: &Handle) -> Result<Record> {
    let mut record: Record = vec![
        ("name", handle.name.as_str().into()),
        ("user", handle.user.into()),
        // A step that fails is undone, so no error leaves an engine unfit for the next.
        ("status", "OK".into()),
    ];
    let totals = handle.inspect(|engine, counts| {
        record.push(("lastErrMsg", counts.last_error.as_str().into()));
        record.extend(engine.statistics()?);
        Ok([
            ("inputRows", counts.received),
            ("outputRows", counts.written),
            ("lateRows", counts.late),
            ("discardedRows", counts.discarded),
        ])
    })?;
    let has = |record: &Record, name: &str| record.iter().any(|field| field.0 == name);
    if has(&record, "numMetrics") {
        if !has(&record, "metrics") {
            record.push(("metrics", handle.metrics.as_str().into()));
        }
        let (snapshot, zone) = (handle.snapshot_status()?, call.runtime().clock.zone_nanos());
        record.extend([
            ("snapshotDir", snapshot.folder.into()),
            ("snapshotInterval", (snapshot.interval as i64).into()),
            ("snapshotMsgId", snapshot.message.into()),
            ("snapshotTimestamp", timestamp(snapshot.written_at.map(|utc| utc - zone))),
        ]);
    }
    record.extend(totals.map(|(name, count)| (name, (count as i64).into())));
    let order = documented(handle.kind);
    record.sort_by_key(|(name, _)| {
        order.split(' ').position(|own| own == *name).unwrap_or(usize::MAX)
    });
    Ok(record)
}

fn engines(call: &Call) -> Vec<Arc<Handle>> {
    Streams::of(call.host).engines.lock().values().cloned().collect()
}

fn engine_status(call: &mut Call) -> Result<Value> {
    let mut kinds: IndexMap<&str, Vec<Record>> = IndexMap::new();
    for handle in engines(call) {
        kinds.entry(handle.kind).or_default().push(engine_record(call, &handle)?);
    }
    let tables = kinds.iter().map(|(kind, records)| Ok((*kind, table(&records[0], records)?)));
    Ok(Dict::record(tables.collect::<Result<Vec<_>>>()?).into())
}

fn engine_list(call: &mut Call) -> Result<Value> {
    let record = |kind: &str, name: &str, user: &str| -> Record {
        vec![("engineType", kind.into()), ("engineName", name.into()), ("user", user.into())]
    };
    let of = |handle: &Arc<Handle>| record(handle.kind, &handle.name, handle.user);
    table(&record("", "", ""), &engines(call).iter().map(of).collect::<Vec<_>>())
}

/// A stream table's record. One that is only on disk has no `usage`.
fn stream_record(name: &str, is_shared: bool, usage: Option<Usage>) -> Record {
    let flag = |flag: Option<bool>| flag.map_or(Scalar::null(Type::Bool), Scalar::from);
    let figure =
        |read: fn(Usage) -> u64| Scalar::from(usage.map_or(NULL_I64, |own| read(own) as i64));
    vec![
        ("name", name.into()),
        ("shared", flag(usage.map(|_| is_shared))),
        ("persisted", usage.is_none_or(|own| own.is_persisted).into()),
        ("cachePurgeEnabled", flag(usage.map(|own| own.is_purged && !own.is_persisted))),
        ("loaded", usage.is_some().into()),
        ("columns", usage.map_or(Scalar::null(Type::Int), |own| own.columns.into())),
        ("rowsInMemory", figure(|own| own.rows as u64)),
        ("totalRows", figure(|own| own.total_rows)),
        ("memoryUsed", figure(|own| own.bytes as u64)),
    ]
}

fn stream_tables(call: &mut Call) -> Result<Value> {
    let is_wanted: fn(bool) -> bool = match call.optional("option", Call::int)?.unwrap_or(0) {
        0 => |_| true,
        1 => |is_persisted| is_persisted,
        2 => |is_persisted| !is_persisted,
        _ => return Err(call.wrong(0, "0 (all), 1 (persisted) or 2 (not persisted)")),
    };
    let usage = |value: &Value| match value {
        Value::Table(table) => table.store::<StreamTable>().map(|stream| stream.usage()),
        _ => None,
    };
    // A variable that holds a shared table is not another table.
    let is_unshared =
        |value: &Value| matches!(value, Value::Table(own) if own.shared_name().is_none());
    let mut variables = call.host.session().variables();
    variables.retain(|(_, value)| is_unshared(value));
    let shared = call.runtime().shared.read().clone();
    let loaded = variables.iter().map(|(name, value)| (name, value, false));
    let mut tables: Vec<_> = loaded
        .chain(shared.iter().map(|(name, value)| (name, value, true)))
        .filter_map(|(name, value, is_shared)| {
            Some((name.to_string(), is_shared, Some(usage(value)?)))
        })
        .collect();
    for name in stream_log::tables(call.host) {
        if !tables
            .iter()
            .any(|(own, _, usage)| *own == name && usage.is_some_and(|own| own.is_persisted))
        {
            tables.push((name, false, None));
        }
    }
    tables.retain(|(.., usage)| is_wanted(usage.is_none_or(|own| own.is_persisted)));
    let records =
        tables.iter().map(|(name, is_shared, usage)| stream_record(name, *is_shared, *usage));
    table(&stream_record("", false, None), &records.collect::<Vec<_>>())
}

fn worker(topic: &str, subscription: Option<&Subscription>) -> Record {
    let (progress, options) = (
        subscription.map(Subscription::progress).unwrap_or_default(),
        subscription.map(|own| &own.options),
    );
    let flag = |read: fn(&crate::stream::subscription::Options) -> bool| {
        Scalar::from(options.is_some_and(read))
    };
    let filter_column = subscription
        .and_then(|own| Some(own.table.schema().names()[own.table.filter_column()?].clone()));
    let failure = progress.last_failure.as_ref();
    vec![
        ("workerId", 0.into()),
        ("topic", topic.into()),
        ("type", "tcp".into()),
        ("queueDepthLimit", NULL_I64.into()),
        ("queueDepth", (subscription.map_or(0, Subscription::backlog) as i64).into()),
        ("processedMsgCount", (progress.processed as i64).into()),
        ("lastMsgId", (progress.offset as i64 - 1).into()),
        ("failedMsgCount", (progress.failed as i64).into()),
        ("lastFailedMsgId", failure.map_or(-1, |failure| failure.0 as i64).into()),
        ("lastFailedTimestamp", timestamp(failure.map(|failure| failure.1))),
        ("lastErrMsg", failure.map_or("", |failure| &failure.2).into()),
        ("msgAsTable", flag(|options| options.as_table)),
        ("batchSize", options.map_or(0, |options| options.batch_size as i64).into()),
        ("throttle", options.map_or(0, |options| options.throttle_nanos / NANOS_PER_MILLI).into()),
        ("hash", 0.into()),
        ("filter", filter_column.unwrap_or_default().into()),
        ("persistOffset", false.into()),
        ("timeTrigger", flag(|options| options.time_trigger)),
        ("handlerNeedMsgId", flag(|options| options.needs_id)),
        ("raftGroup", Scalar::null(Type::Int)),
    ]
}

fn streaming_status(call: &mut Call) -> Result<Value> {
    let subscriptions = Streams::of(call.host).subscriptions.lock().clone();
    let (remote, local): (Vec<_>, Vec<_>) =
        subscriptions.values().partition(|each| each.client().is_some());
    let workers: Vec<Record> = local.iter().map(|each| worker(&each.topic(), Some(each))).collect();
    let subscriber =
        |each: &Subscription| each.client().map_or_else(node_address, |client| client.to_string());
    let mut actions: IndexMap<(&str, String), (u64, Vec<&str>)> = IndexMap::new();
    for each @ Subscription { options, table, .. } in
        subscriptions.values().map(|subscription| &**subscription)
    {
        let key = (&*options.table_name, subscriber(each));
        actions.entry(key).or_insert((table.end(), Vec::new())).1.push(&options.action);
    }
    let published = |name: &str, subscriber: &str, end: u64, actions: &[&str]| -> Record {
        let actions =
            if actions.len() > 1 { format!("[{}]", actions.join(",")) } else { actions.concat() };
        vec![
            ("tableName", name.into()),
            ("subscriber", subscriber.into()),
            ("msgOffset", (end as i64).into()),
            ("actions", actions.into()),
        ]
    };
    let tables: Vec<Record> = actions
        .iter()
        .map(|((name, subscriber), (end, actions))| published(name, subscriber, *end, actions))
        .collect();
    let outbound = |each: &&Arc<Subscription>| -> Record {
        vec![
            ("client", subscriber(each).into()),
            ("queueDepthLimit", (MAX_CLIENT_BACKLOG as usize).into()),
            ("queueDepth", (each.backlog() as usize).into()),
            ("tables", each.options.table_name.as_str().into()),
        ]
    };
    let queue = |owner: &'static str| {
        vec![
            (owner, "".into()),
            ("queueDepthLimit", 0.into()),
            ("queueDepth", 0.into()),
            ("tables", "".into()),
        ]
    };
    let inbound = vec![
        ("publisher", "".into()),
        ("cumMsgCount", 0.into()),
        ("cumMsgLatency", 0.into()),
        ("lastMsgLatency", 0.into()),
        ("lastUpdate", timestamp(None)),
    ];
    let mut all = vec![
        ("pubConns", table(&queue("client"), &remote.iter().map(outbound).collect::<Vec<_>>())?),
        ("subConns", table(&inbound, &[])?),
        ("pubTables", table(&published("", "", 0, &[]), &tables)?),
        ("persistWorkers", table(&queue("workerId"), &[])?),
        ("subWorkers", table(&worker("", None), &workers)?),
    ];
    if let Some(names) = call.optional("stat", Call::strings)? {
        all.retain(|(name, _)| names.iter().any(|wanted| wanted == name));
        match &all[..] {
            _ if all.len() < names.len() => {
                return Err(call
                    .wrong("stat", "pubConns, subConns, pubTables, persistWorkers or subWorkers"));
            }
            [(_, only)] => return Ok(only.clone()),
            _ => {}
        }
    }
    Ok(Dict::record(all).into())
}
