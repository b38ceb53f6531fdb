//! Calls that tune a DolphinDB server and can change no result. Their arguments are checked, so
//! that a script which is wrong there is wrong here too.

use std::ops::RangeInclusive;

use super::cluster::check_node;
use crate::column::memory;
use crate::error::{Result, unsupported};
use crate::function::{Call, builtins};
use crate::io::database::{self, Database};
use crate::runtime::clients::ADMIN;
use crate::value::Value;

builtins! {
    /// Has no effect: `--max-memory` sets the limit.
    /// > isVoid(setMaxMemSize(16))
    /// true
    "setMaxMemSize(memSizeGB: number, [emergencyMemSizeGB: number]) -> nothing", Effect, sizes;
    /// Has no effect, since no memory is set aside.
    /// > isVoid(setReservedMemSize(1))
    /// true
    "setReservedMemSize(memSizeGB: number) -> nothing", Effect, sizes;
    /// Has no effect, since no memory is set aside.
    /// > isVoid(setMaxBlockSizeForReservedMemory(64))
    /// true
    "setMaxBlockSizeForReservedMemory(blockSizeKB: number) -> nothing", Effect, sizes;
    /// Has no effect: a query is held to the limit of the whole process.
    /// > isVoid(setMemLimitOfQueryResult(0.5))
    /// true
    "setMemLimitOfQueryResult(memLimit|X: number) -> nothing", Effect, sizes,
        aliases = "setMemLimitOfTaskGroupResult setMemLimitOfTempResult \
            setMemLimitOfAllTempResults";
    /// The bytes that a query may use, which is the limit of the whole process.
    /// > getMemLimitOfQueryResult() > 0
    /// true
    "getMemLimitOfQueryResult() -> DOUBLE", Volatile, |_| Ok((memory::limit() as f64).into()),
        aliases = "getMemLimitOfTaskGroupResult getMemLimitOfAllTempResults";
    /// Has no effect: the size of a table's log follows from the memory limit.
    /// > isVoid(setTSDBCacheEngineSize(2))
    /// true
    "setTSDBCacheEngineSize(memSize: number) -> nothing", Effect, sizes,
        aliases = "setOLAPCacheEngineSize setCacheEngineMemSize";
    /// The bytes that a table's log may hold before its rows move into Parquet files.
    /// > getTSDBCacheEngineSize() > 0
    /// true
    "getTSDBCacheEngineSize() -> LONG", Volatile, |_| Ok((database::log_limit() as i64).into());
    /// Has no effect: every job may use every core.
    /// > isVoid(setMaxJobParallelism("admin", 8))
    /// true
    "setMaxJobParallelism(userId: string, maxParallelism: integer) -> nothing", Effect,
        |call| for_user(call, 1..=64);
    /// Has no effect, since no job waits for another.
    /// > isVoid(setMaxJobPriority("admin", 8))
    /// true
    "setMaxJobPriority(userId: string, maxPriority: integer) -> nothing", Effect,
        |call| for_user(call, 0..=8);
    /// Has no effect, since there are no level files to merge.
    /// > isVoid(triggerTSDBCompaction("any chunk"))
    /// true
    "triggerTSDBCompaction(chunkId: scalar, [level: integer = 0]) -> nothing", Effect,
        |call| within(call, 1, -1..=3);
    /// Has no effect, since there are no level files to merge.
    /// > isVoid(triggerPKEYCompaction("any chunk"))
    /// true
    "triggerPKEYCompaction(chunkId, [async: bool = true]) -> nothing", Effect, nothing;
    /// Has no effect, since this node is its own controller.
    /// > isVoid(triggerNodeReport(getNodeAlias()))
    /// true
    "triggerNodeReport(nodeAlias: string, [chunkId]) -> nothing", Effect,
        |call| check_node(&call.string(0)?).map(|()| Value::Nothing);
    /// Has no effect: rows are sorted when they move into Parquet files.
    /// > isVoid(enableTSDBAsyncSorting())
    /// true
    "enableTSDBAsyncSorting() -> nothing", Effect, nothing, aliases = "disableTSDBAsyncSorting";
    /// Has no effect, since there is no such cache.
    /// > isVoid(clearAllTSDBSymbolBaseCache())
    /// true
    "clearAllTSDBSymbolBaseCache() -> nothing", Effect, nothing,
        aliases = "clearAllIOTDBLatestKeyCache clearAllIOTDBStaticTableCache clearComputeNodeCache \
            clearComputeNodeDiskCache flushComputeNodeMemCache";
    /// Has no effect on a database or table that exists, since neither is cached.
    /// > db = database("dfs://shop", VALUE, `A`B)
    /// > isVoid(clearCachedDatabase("dfs://shop"))
    /// true
    "clearCachedDatabase(dbUrl: string, [tableName: string]) -> nothing", Effect, clear_database;
}

fn nothing(_: &mut Call) -> Result<Value> {
    Ok(Value::Nothing)
}

fn sizes(call: &mut Call) -> Result<Value> {
    for position in (0..call.args.len()).filter(|&position| position == 0 || call.has(position)) {
        if call.float(position)? <= 0.0 {
            return Err(call.wrong(position, "above 0"));
        }
    }
    Ok(Value::Nothing)
}

pub fn within(call: &Call, position: usize, range: RangeInclusive<i64>) -> Result<Value> {
    if !range.contains(&call.int(position)?) {
        return Err(call.wrong(position, &format!("from {} to {}", range.start(), range.end())));
    }
    Ok(Value::Nothing)
}

fn for_user(call: &Call, range: RangeInclusive<i64>) -> Result<Value> {
    let user = call.string("userId")?;
    if user != ADMIN {
        unsupported!("there is no user '{user}': accounts other than {ADMIN} are not supported");
    }
    within(call, 1, range)
}

fn clear_database(call: &mut Call) -> Result<Value> {
    let database = Database::open(call.host, &call.string("dbUrl")?)?;
    if let Some(name) = call.optional("tableName", Call::string)? {
        database.table(&name)?;
    }
    Ok(Value::Nothing)
}
