//! Feeding, finding and dropping engines of any kind.

use std::sync::Arc;

use crate::column::{Column, Frame};
use crate::error::{Result, bail};
use crate::function::{Call, Intrinsic, builtins};
use crate::stream::Streams;
use crate::stream::operator::{Handle, LEFT, RIGHT};
use crate::value::Value;

builtins! {
    /// Sends rows to the left or the right input of a join engine.
    "appendForJoin(engine, isLeftTable, data)", Effect, |call| {
        let (engine, side) = (join_engine(call)?, if call.bool(1)? { LEFT } else { RIGHT });
        let columns = rows(call, 2, &engine, side)?;
        engine.append(call.host, Some(side), columns, None).map(|_| Value::Nothing)
    };
    /// A table whose appended rows go to a join engine's left input.
    "getLeftStream(joinEngine)", Volatile, |call| Ok(join_engine(call)?.input_table(Some(LEFT)).into());
    /// A table whose appended rows go to a join engine's right input.
    "getRightStream(joinEngine)", Volatile, |call| Ok(join_engine(call)?.input_table(Some(RIGHT)).into());
    /// The engine with this name.
    "getStreamEngine(name)", Volatile, |call| Ok(named(call)?.table().into()), aliases = "getAggregator",
        intrinsic = Intrinsic::GetStreamEngine;
    /// Frees an engine and its name. Rows sent to it afterwards are an error.
    "dropStreamEngine(name)", Effect, |call| {
        let engine = named(call)?;
        engine.inspect(|_, _| Ok(()))?;
        Streams::of(call.host).engines.lock().shift_remove(&engine.name);
        engine.close();
        Ok(Value::Nothing)
    }, aliases = "dropAggregator";
    /// Sends rows to an engine with the offset of the last of them, which its snapshots record.
    "appendMsg(engine, msgBody, msgId)", Effect, |call| {
        let Some((engine, input)) = Handle::behind(call.table(0)?) else { return Err(call.wrong(0, "an engine")) };
        let (columns, id) = (rows(call, 1, &engine, input.unwrap_or(0))?, call.int(2)?);
        engine.append(call.host, input, columns, Some(id)).map(|_| Value::Nothing)
    };
    /// The offset of the last row that an engine's latest snapshot includes, or -1. Subscribe again from the next.
    "getSnapshotMsgId(engine)", Volatile, |call| Ok(engine(call)?.snapshot_message()?.into());
    /// Gives an engine rows that build its state and produce no output.
    "warmupStreamEngine(engine, msgs)", Effect, |call| {
        let engine = engine(call)?;
        if engine.is_join() {
            bail!("a join engine cannot be warmed up");
        }
        let columns = rows(call, 1, &engine, 0)?;
        engine.warm_up(call.host, columns).map(|()| Value::Nothing)
    };
    /// Has an engine compute more metrics from now on, in new output columns with the names and types of `newMetricsSchema`.
    "addMetrics(engine, newMetrics, newMetricsSchema, [windowSize], [fill])", Effect, |call| {
        let (engine, schema) = (engine(call)?, call.table(2)?.schema());
        engine.inspect(|engine, _| engine.add_metrics(call, &schema)).map(|()| Value::Nothing)
    }, aliases = "extendMetrics";
    /// A table of the rows that an engine is holding back: for each key, how many and what they wait for.
    "vaquita::waiting(engine)", Volatile, |call| match engine(call)?.inspect(|engine, _| engine.waiting())? {
        Some(rows) => Ok(rows.into()),
        None => Ok(Frame::from_pairs([("waitingRows", Column::from(Vec::<i32>::new())), ("waitingFor", Column::from_strings([""; 0])?)])?.into()),
    };
    /// Outputs all that an engine is holding back, as at the end of the data, and returns the number of rows.
    "vaquita::flush(engine)", Effect, |call| Ok(engine(call)?.flush(call.host)?.into());
}

fn named(call: &Call) -> Result<Arc<Handle>> {
    let name = call.string(0)?;
    match Streams::of(call.host).engines.lock().get(&name) {
        Some(engine) => Ok(engine.clone()),
        None => bail!("there is no engine named '{name}'"),
    }
}

/// Argument 0, as an engine or its name.
fn engine(call: &Call) -> Result<Arc<Handle>> {
    match call.arg(0) {
        Value::Table(table) if let Some((engine, _)) = Handle::behind(table) => Ok(engine),
        name if name.as_str().is_some() => named(call),
        _ => Err(call.wrong(0, "an engine")),
    }
}

fn join_engine(call: &Call) -> Result<Arc<Handle>> {
    Some(engine(call)?)
        .filter(|engine| engine.is_join())
        .ok_or_else(|| call.wrong(0, "a join engine"))
}

fn rows(call: &Call, index: usize, engine: &Handle, input: usize) -> Result<Vec<Column>> {
    Value::to_rows(&call.args[index..=index], engine.input_schema(input))
}
