//! Tables that show what engines and subscriptions are doing.

use std::sync::Arc;

use indexmap::IndexMap;

use crate::column::calendar::NANOS_PER_MILLI;
use crate::column::{Column, Frame, NULL_I64, Scalar, Type};
use crate::error::Result;
use crate::function::{Call, builtins};
use crate::stream::Streams;
use crate::stream::subscription::{MAX_CLIENT_BACKLOG, Subscription, node_address};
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

fn engine_status(call: &mut Call) -> Result<Value> {
    let engines: Vec<_> = Streams::of(call.host).engines.lock().values().cloned().collect();
    let mut kinds: IndexMap<&str, Vec<Record>> = IndexMap::new();
    for handle in engines {
        let record = handle.inspect(|engine, counts| {
            let mut record: Record = vec![
                ("name", handle.name.as_str().into()),
                ("user", "admin".into()),
                ("status", "OK".into()),
                ("lastErrMsg", counts.last_error.as_str().into()),
            ];
            record.extend(engine.statistics()?);
            let after_count = record
                .iter()
                .position(|field| field.0 == "numMetrics")
                .map_or(record.len(), |count| count + 1);
            record.insert(after_count, ("metrics", handle.metrics.as_str().into()));
            let totals = [
                ("inputRows", counts.received),
                ("outputRows", counts.written),
                ("lateRows", counts.late),
                ("discardedRows", counts.discarded),
            ];
            record.extend(totals.map(|(name, count)| (name, (count as i64).into())));
            Ok(record)
        })?;
        kinds.entry(handle.kind).or_default().push(record);
    }
    let tables = kinds.iter().map(|(kind, records)| Ok((*kind, table(&records[0], records)?)));
    Ok(Dict::record(tables.collect::<Result<Vec<_>>>()?).into())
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
