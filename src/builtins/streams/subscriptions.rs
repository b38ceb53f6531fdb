//! Subscribing to stream tables.

use std::net::SocketAddr;
use std::sync::Arc;

use super::tables::shared_stream;
use crate::column::Frame;
use crate::column::calendar::NANOS_PER_SECOND;
use crate::error::{Result, bail, unsupported};
use crate::expr::BoundExpr;
use crate::function::{Call, Intrinsic, builtins};
use crate::io::stream_log::{self, SavedOffset};
use crate::sql::{Binder, Relation, Scope};
use crate::stream::operator::Handle;
use crate::stream::subscription::{self, Filter, Handler, Options, Subscription};
use crate::stream::{StreamTable, Streams};
use crate::value::{TableProvider, Value};

builtins! {
    /// Sends the rows of a shared stream table, once each and in order, to a function, a table or an engine. `offset` is
    /// the first row, -1 for new rows only, -2 to go on from where `persistOffset` left off, or -3 for the oldest row
    /// still kept. With a `batchSize`, rows wait until there are that many or `throttle`
    /// seconds have passed. `hash`, `reconnect`, `userId` and `password` have no effect.
    "subscribeTable([server], [tableName], [actionName], [offset=-1], [handler], [msgAsTable=false], [batchSize=0], [throttle=1], [hash=-1], [reconnect=false], [filter], [persistOffset=false], [timeTrigger=false], [handlerNeedMsgId=false], [raftGroup], [userId], [password], [udpMulticast=false])", Effect, subscribe,
        intrinsic = Intrinsic::SubscribeTable;
    /// Ends a subscription. Rows that it was holding back are not delivered.
    "unsubscribeTable([server], [tableName], [actionName], [removeOffset=true], [raftGroup])", Effect, |call| {
        let (table, action) = names(call)?;
        let removes_offset = call.optional(3, Call::bool)?.unwrap_or(true);
        if subscription::unsubscribe(call.host, &table, &action).is_some() && removes_offset {
            stream_log::remove(call.host, &SavedOffset::path(call.host, &table, &action))?;
        }
        Ok(Value::Nothing)
    };
    /// Whether a table has a subscription with this action name.
    "existsSubscriptionTopic([server], [tableName], [actionName])", Volatile, |call| {
        let (table, action) = names(call)?;
        Ok(Streams::of(call.host).subscriptions.lock().contains_key(&subscription::topic(&table, &action)).into())
    }, aliases = "existSubscriptionTopic";
    /// The topic that a subscription has or would have, and the names of the table's columns.
    "getSubscriptionTopic(tableName, [actionName])", Volatile, |call| {
        let topic = subscription::topic(&call.string(0)?, &call.optional(1, Call::string)?.unwrap_or_default());
        Ok(Value::tuple(vec![topic.into(), Value::strings(shared_stream(call, 0)?.schema().names())?]))
    };
    /// Ends the subscription of the client at an address that `getStreamingStat().pubTables` shows.
    "stopPublishTable(subscriberHost, subscriberPort, tableName, [actionName])", Effect, |call| {
        let (host, port, streams) = (call.string(0)?, call.int(1)?, Streams::of(call.host));
        let topic = subscription::topic(&call.string(2)?, &call.optional(3, Call::string)?.unwrap_or_default());
        let is_there = |client: SocketAddr| host.parse() == Ok(client.ip()) && port == i64::from(client.port());
        let is_meant = |each: &&Arc<Subscription>| each.client().is_some_and(is_there) && each.topic() == topic;
        let found = streams.subscriptions.lock().values().find(is_meant).cloned();
        let Some(found) = found else { bail!("no client at {host}:{port} subscribes to {topic}") };
        found.end(&streams);
        Ok(Value::Nothing)
    };
    /// The offset of the last row that a subscription with `persistOffset` has handled, or -1.
    "getTopicProcessedOffset(topic)", Volatile, |call| {
        let (table, action) = topic_names(call)?;
        Ok(SavedOffset::read(call.host, &table, &action)?.map_or(-1, |offset| offset as i64).into())
    };
    /// Deletes the offset that `persistOffset` has saved for a topic.
    "removeTopicOffset(topic)", Effect, |call| {
        let (table, action) = topic_names(call)?;
        stream_log::remove(call.host, &SavedOffset::path(call.host, &table, &action)).map(|_| Value::Nothing)
    };
}

fn topic_names(call: &Call) -> Result<(String, String)> {
    let topic = call.string(0)?;
    let mut names = topic.splitn(3, '/').skip(1).map(str::to_owned);
    Ok((names.next().unwrap_or_default(), names.next().unwrap_or_default()))
}

/// The table and action names, which follow a `server` that must be this one.
fn names(call: &Call) -> Result<(String, String)> {
    if call.has(0) && !matches!(call.arg(0).as_str(), Some("" | subscription::NODE_ALIAS)) {
        unsupported!(
            "the argument server is not supported: vaquita is one node, so leave it empty"
        );
    }
    Ok((call.string(1)?, call.optional(2, Call::string)?.unwrap_or_default()))
}

fn subscribe(call: &mut Call) -> Result<Value> {
    let ((table_name, action), table) = (names(call)?, shared_stream(call, 1)?);
    if call.optional(14, Call::int)?.is_some_and(|group| group >= 0) {
        call.unsupported(14)?;
    }
    if call.optional(17, Call::bool)?.unwrap_or(false) {
        call.unsupported(17)?;
    }
    let saves_offset = call.optional(11, Call::bool)?.unwrap_or(false);
    let offset = match call.optional(3, Call::int)? {
        Some(-2) if saves_offset => SavedOffset::read(call.host, &table_name, &action)?
            .map_or(table.end(), |last| (last + 1).clamp(table.start(), table.end())),
        _ => first_row(call, 3, &table)?,
    };
    let (batch_size, time_trigger) = (
        call.optional(6, Call::int)?.unwrap_or(0).max(0) as u64,
        call.optional(12, Call::bool)?.unwrap_or(false),
    );
    let throttle = call.optional(7, Call::float)?.unwrap_or(1.0);
    if throttle.is_nan() || throttle < 0.0 {
        return Err(call.wrong(7, "a number of seconds that is not negative"));
    }
    let options = Options {
        saved_offset: saves_offset
            .then(|| SavedOffset::new(call.host, &table_name, &action))
            .transpose()?
            .map(Into::into),
        table_name,
        action,
        handler: handler(call, &table.schema())?,
        filter: filter(call, 10, &table)?,
        as_table: call.optional(5, Call::bool)?.unwrap_or(false),
        batch_size,
        // A timer of no length would never let the clock move.
        throttle_nanos: (throttle.max(0.001) * NANOS_PER_SECOND as f64) as i64,
        time_trigger,
        needs_id: call.optional(13, Call::bool)?.unwrap_or(false),
        span: call.written.get(4).map(|handler| handler.span.clone()).unwrap_or_default(),
    };
    Ok(subscription::subscribe(call.host, table, offset, options)?.topic().into())
}

fn first_row(call: &Call, index: usize, table: &StreamTable) -> Result<u64> {
    let (start, end) = (table.start(), table.end());
    match call.optional(index, Call::int)?.unwrap_or(-1) {
        -2 | -1 => Ok(end),
        -3 => Ok(start),
        offset => u64::try_from(offset)
            .ok()
            .filter(|offset| (start..=end).contains(offset))
            .ok_or_else(|| {
                call.wrong(
                    index,
                    &format!("-1, -2, -3 or a row from {start} to {end}, the end of the table"),
                )
            }),
    }
}

/// Subscribes for a client. The arguments from `first` on are a table's name, an action, an offset and a filter.
pub fn subscribe_client(
    call: &mut Call,
    first: usize,
    client: SocketAddr,
) -> Result<Arc<Subscription>> {
    let table = shared_stream(call, first)?;
    let options = Options {
        table_name: call.string(first)?,
        action: call.optional(first + 1, Call::string)?.unwrap_or_default(),
        handler: Handler::Client(client),
        filter: filter(call, first + 3, &table)?,
        as_table: false,
        batch_size: 0,
        throttle_nanos: 0,
        time_trigger: false,
        needs_id: false,
        saved_offset: None,
        span: Default::default(),
    };
    let offset = first_row(call, first + 2, &table)?;
    subscription::subscribe(call.host, table, offset, options)
}

fn handler(call: &Call, schema: &Frame) -> Result<Handler> {
    match call.arg(4) {
        Value::Function(function) => Ok(Handler::Function(function.clone())),
        Value::Table(table) if matches!(Handle::behind(table), Some((_, None))) => {
            bail!(
                "a join engine has two inputs: use appendForJoin{{engine, true}}, getLeftStream(engine) or getRightStream(engine) as the handler"
            )
        }
        Value::Table(table) => match table.schema().conform(schema.columns().to_vec()) {
            Ok(_) => Ok(Handler::Table(table.clone())),
            Err(cause) => bail!("the handler cannot take the rows of this table: {cause}"),
        },
        _ => Err(call.wrong(4, "a function, a table or an engine")),
    }
}

/// A function, its name or text; or for the filter column a vector of values, a range, or (buckets, bucket or range).
pub fn filter(call: &mut Call, index: usize, table: &StreamTable) -> Result<Option<Filter>> {
    let wanted = call.arg(index).clone();
    let (position, schema) = match (&wanted, table.filter_column()) {
        _ if wanted.is_void() => return Ok(None),
        (Value::Function(function), _) => return Ok(Some(Filter::Function(function.clone()))),
        (Value::Scalar(text), _) if let Some(text) = text.as_str() => {
            let code = call.host.session_mut().parse(text, &[])?;
            let Value::Function(function) = call.host.evaluate(&code)? else {
                return Err(call.wrong(index, "a vector, or the name of a function"));
            };
            return Ok(Some(Filter::Function(function)));
        }
        (_, None) => {
            bail!("filter needs a filter column: choose one with setStreamTableFilterColumn")
        }
        (_, Some(position)) => (position, Relation::new(&table.schema(), &[])),
    };
    let scope = Scope::default();
    let mut binder = Binder::new(call.host, &scope, &schema);
    let (tested, wanted) = match &wanted {
        Value::Tuple(tuple) if let [buckets, chosen] = &tuple.items[..] => (
            binder.builtin(
                Intrinsic::HashBucket,
                vec![BoundExpr::Column(position), BoundExpr::Const(buckets.clone())],
            )?,
            chosen.clone(),
        ),
        _ => (BoundExpr::Column(position), wanted),
    };
    let condition = match wanted {
        Value::Pair(range) => {
            let from = binder.builtin(
                Intrinsic::Ge,
                vec![tested.clone(), BoundExpr::Const(range.get(0).into())],
            )?;
            let to = binder
                .builtin(Intrinsic::Lt, vec![tested, BoundExpr::Const(range.get(1).into())])?;
            binder.builtin(Intrinsic::And, vec![from, to])?
        }
        values => binder.builtin(Intrinsic::In, vec![tested, BoundExpr::Const(values)])?,
    };
    condition.evaluate(call.host, &schema).map_err(|error| error.context("filter"))?;
    Ok(Some(Filter::Rows(condition)))
}
