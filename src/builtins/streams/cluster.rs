//! This node as a cluster of one: calls that go to a node by its name, and the node's own figures.

use std::net::SocketAddr;

use super::node::{SINGLE_NODE, host, port};
use super::status::{Record, table, timestamp};
use crate::builtins::language::bytes;
use crate::column::{Column, Frame, Scalar, Type, memory};
use crate::error::{Result, error, unsupported};
use crate::function::{Call, Function, builtins};
use crate::runtime::clients::{ADMIN, Client};
use crate::stream::Streams;
use crate::stream::subscription::{NODE_ALIAS, node_address, node_port};
use crate::value::{Dict, Matrix, Value};

builtins! {
    /// Calls a function with no arguments on each node, which is this one. A scalar, dictionary or
    /// table comes back as a table with a column `node`, a vector as a matrix, and anything else in
    /// a dictionary under the node's name.
    /// > pnodeRun(sum{1..10})
    /// node      value
    /// --------- -----
    /// local8848 55
    "pnodeRun(function: function, [nodes: strings], [addNodeAlias: bool = true]) -> any", Volatile,
        on_every_node;
    /// Calls a function on a node, which must be this one, in a session with no variables.
    /// > rpc(getNodeAlias(), add, 10, 15)
    /// 25
    "rpc(nodeAlias: string, func: function, [args...]) -> any", Volatile, on_one_node;
    /// A table with one row, for this node: its address if it serves, its connections, jobs and
    /// memory. `workerNum` is the number of threads that share a query's work, and `avgLoad` the
    /// machine's load for each core in the last minute.
    /// > getClusterPerf().mode
    /// [3]
    "getClusterPerf([includeMaster = false]) -> table", Volatile, performance;
    /// A vector with the `host:port` of this node, which is empty unless it serves.
    /// > size(getClusterLiveDataNodes(false))
    /// 0
    "getClusterLiveDataNodes([includeComputeNodes = false]) -> STRING", Volatile,
        |call| Value::strings(own_address(call).map(|address| address.to_string()));
    /// The address that a server listens on, and otherwise `localhost`.
    /// > getNodeHost()
    /// localhost
    "getNodeHost() -> STRING", Volatile, node_host;
    /// The port that a server listens on, and otherwise the 8848 that the node is named after.
    /// > getNodePort()
    /// 8848
    "getNodePort() -> INT", Volatile, |_| Ok(i32::from(node_port()).into());
    /// A table with the bytes in shared tables, the rows that wait for subscribers, and a row for
    /// each session. `memSize` is null for every session but the caller's.
    /// > prices = take(1.5, 1000)
    /// > exec memSize >= 8000 from getSessionMemoryStat() where userId = "admin"
    /// [true]
    "getSessionMemoryStat() -> table", Volatile, session_memory;
    /// A table of the clients' connections.
    /// > size(getConnections())
    /// 0
    "getConnections() -> table", Volatile, connections;
    /// A dictionary with the number of jobs and requests that are running. Nothing is ever queued.
    /// > id = submitJob("nap", "waits", sleep, 50); getJobStat().runningJobs
    /// 1
    "getJobStat() -> dictionary", Volatile, job_counts;
    /// A dictionary with the bytes that are in use, as `allocatedBytes`. `freeBytes` is 0, since
    /// the node keeps no pool of its own, and `freeUnusedBlocks` has no effect.
    /// > mem().freeBytes
    /// 0
    "mem([freeUnusedBlocks: scalar]) -> dictionary", Volatile, memory_use,
        aliases = "getMemoryStat";
    /// The folder that the process runs in.
    /// > exists(getWorkDir())
    /// true
    "getWorkDir() -> STRING", Volatile, |_| folder(std::env::current_dir());
    /// The folder that holds the program.
    /// > getExecDir() != ""
    /// true
    "getExecDir() -> STRING", Volatile, program_folder;
}

/// Fails unless the name is this node's.
pub(super) fn check_node(alias: &str) -> Result<()> {
    if alias != NODE_ALIAS {
        unsupported!(
            "there is no node '{alias}': clusters are not supported, and this node is {NODE_ALIAS}"
        );
    }
    Ok(())
}

/// Tables are copied, as they would be on their way to another node.
fn call_remotely(call: &Call, function: &Function, args: &[Value]) -> Result<Value> {
    let sent = |arg: &Value| match arg {
        Value::Table(table) => table.assigned().into(),
        other => other.clone(),
    };
    call.host.fork().call(function, &mut args.iter().map(sent).collect::<Vec<_>>())
}

fn on_one_node(call: &mut Call) -> Result<Value> {
    check_node(&call.string("nodeAlias")?)?;
    call_remotely(call, &call.function("func")?, &call.args[2..])
}

fn on_every_node(call: &mut Call) -> Result<Value> {
    let nodes = call.optional("nodes", Call::strings)?.unwrap_or_default();
    nodes.iter().try_for_each(|alias| check_node(alias))?;
    let adds_alias = call.flag("addNodeAlias")?;
    let alias = |rows: usize| Column::repeat(&NODE_ALIAS.into(), rows);
    let with_alias = |mut rows: Frame| -> Result<Value> {
        if adds_alias && rows.position("node").is_none() {
            rows.set_column("node", alias(rows.rows())?)?;
        }
        Ok(rows.into())
    };
    match call_remotely(call, &call.function("function")?, &[])? {
        Value::Nothing => Ok(Value::Nothing),
        Value::Scalar(value) => {
            let columns = [("node", alias(1)?), ("value", Column::repeat(&value, 1)?)];
            Ok(Frame::from_pairs(columns.into_iter().skip(usize::from(!adds_alias)))?.into())
        }
        Value::Vector(values) if values.is_flat() => {
            let matrix = Matrix::new(Column::clone(&values), values.len(), 1)?;
            Ok(Matrix { col_labels: Some(alias(1)?), ..matrix }.into())
        }
        Value::Table(table) => with_alias(table.read()?),
        other if let Some(row) = as_row(&other) => with_alias(row),
        other => Ok(Dict::record([(NODE_ALIAS, other)]).into()),
    }
}

/// `None` unless the value is a dictionary that holds scalars under names.
fn as_row(value: &Value) -> Option<Frame> {
    let Value::Dict(dict) = value else { return None };
    let column = |(key, value): (&Scalar, &Value)| {
        Some((key.as_string()?.to_string(), Column::repeat(value.as_scalar()?, 1).ok()?))
    };
    let columns = dict.read().entries.iter().map(column).collect::<Option<Vec<_>>>()?;
    Frame::from_pairs(columns).ok().filter(|row| row.width() > 0)
}

/// Where the caller can reach the node, if it serves. Clients connect to what they are told, so it
/// cannot be the wildcard that the server may listen on.
fn own_address(call: &Call) -> Option<SocketAddr> {
    let listening = call.runtime().clients.listener.get().map(|listener| listener.address);
    call.host.session().owner().map(|client| client.reached).or(listening)
}

fn performance(call: &mut Call) -> Result<Value> {
    let (clients, address) = (&call.runtime().clients, own_address(call));
    let site = address.map(|address| format!("{address}:{NODE_ALIAS}"));
    let record: Record = vec![
        ("host", host(address)),
        ("port", port(address)),
        ("site", site.unwrap_or_default().into()),
        ("mode", SINGLE_NODE.into()),
        ("state", 1.into()),
        ("maxConnections", clients.listener.get().map_or(0, |own| own.max_connections).into()),
        ("maxMemSize", (memory::limit() as f64 / f64::from(1 << 30)).into()),
        ("connectionNum", clients.all().len().into()),
        ("name", NODE_ALIAS.into()),
        ("memoryUsed", (memory::in_use() as i64).into()),
        ("runningJobs", running_jobs(call).into()),
        ("workerNum", rayon::current_num_threads().into()),
        // The same threads do what DolphinDB's executors would.
        ("executorNum", 0.into()),
        ("avgLoad", load_per_core().map_or(Scalar::null(Type::Double), Scalar::from)),
    ];
    table(&record, std::slice::from_ref(&record))
}

#[cfg(unix)]
#[allow(unsafe_code)]
fn load_per_core() -> Option<f64> {
    let mut load = 0.0;
    // SAFETY: `getloadavg` writes one number through a valid pointer, and `sysconf` only reads.
    let (samples, cores) =
        unsafe { (libc::getloadavg(&mut load, 1), libc::sysconf(libc::_SC_NPROCESSORS_ONLN)) };
    (samples == 1 && cores > 0).then(|| load / cores as f64)
}

#[cfg(not(unix))]
fn load_per_core() -> Option<f64> {
    None
}

/// Submitted jobs and clients' requests.
fn running_jobs(call: &Call) -> usize {
    let requests = call.runtime().clients.all().iter().filter_map(|client| client.work()).count();
    Streams::of(call.host).jobs.running() + requests
}

fn node_host(call: &mut Call) -> Result<Value> {
    let address = call.runtime().clients.listener.get().map(|listener| listener.address.ip());
    Ok(address.map_or("localhost".into(), |address| address.to_string()).into())
}

/// The memory that some values take. A table on disk takes none, nor does an engine's input.
fn total_bytes(values: impl IntoIterator<Item = Value>) -> usize {
    let is_on_disk = |value: &Value| {
        matches!(value, Value::Table(table)
            if table.partitioned().is_some_and(|table| !table.is_in_memory()))
    };
    let in_memory = values.into_iter().filter(|value| !is_on_disk(value));
    in_memory.map(|value| bytes(&value, 0).unwrap_or(0)).sum()
}

fn memory_row(user: &str, id: Option<i64>, size: Option<usize>, client: Option<&Client>) -> Record {
    let long = |number: Option<i64>| number.map_or(Scalar::null(Type::Long), Scalar::from);
    let peer: Option<SocketAddr> = client.map(|client| client.peer);
    vec![
        ("userId", user.into()),
        ("sessionId", long(id)),
        ("memSize", long(size.map(|size| size as i64))),
        ("remoteIP", host(peer)),
        ("remotePort", port(peer)),
        ("createTime", timestamp(client.map(|client| client.connected))),
        ("lastActiveTime", timestamp(client.map(Client::last_active))),
    ]
}

fn session_memory(call: &mut Call) -> Result<Value> {
    let shared: Vec<Value> = call.runtime().shared.read().values().cloned().collect();
    let subscriptions: Vec<_> =
        Streams::of(call.host).subscriptions.lock().values().cloned().collect();
    let waiting = |is_remote: bool| {
        let chosen = subscriptions.iter().filter(|each| each.client().is_some() == is_remote);
        chosen.map(|each| each.backlog() as usize).sum()
    };
    let tables = shared.into_iter().filter(|value| matches!(value, Value::Table(_)));
    let mut rows = vec![
        memory_row("__SharedTable__", None, Some(total_bytes(tables)), None),
        memory_row("__StreamingPubQueue__", None, Some(waiting(true)), None),
        memory_row("__StreamingSubQueue__", None, Some(waiting(false)), None),
    ];
    let own = total_bytes(call.host.session().variables().into_iter().map(|(_, value)| value));
    let caller = Client::current().map(|client| client.session);
    if caller.is_none() {
        rows.push(memory_row(ADMIN, Some(0), Some(own), None));
    }
    for client in call.runtime().clients.all() {
        let size = (caller == Some(client.session)).then_some(own);
        rows.push(memory_row(client.user(), Some(client.session), size, Some(&client)));
    }
    table(&rows[0], &rows)
}

fn connections(call: &mut Call) -> Result<Value> {
    let record = |client: Option<&Client>| -> Record {
        vec![
            ("server", node_address().into()),
            ("client", client.map(|client| client.peer.to_string()).unwrap_or_default().into()),
            ("startTime", timestamp(client.map(|client| client.connected))),
        ]
    };
    let clients = call.runtime().clients.all();
    table(&record(None), &clients.iter().map(|client| record(Some(client))).collect::<Vec<_>>())
}

fn job_counts(call: &mut Call) -> Result<Value> {
    let counts = [
        ("queuedLocalTasks", 0),
        ("runningLocalTasks", 0),
        ("queuedJobs", 0),
        ("runningJobs", running_jobs(call)),
        ("queuedRemoteTasks", 0),
    ];
    Ok(Dict::record(counts.map(|(name, count)| (name, count.into()))).into())
}

fn memory_use(_: &mut Call) -> Result<Value> {
    let figures = [("freeBytes", 0), ("allocatedBytes", memory::in_use() as i64)];
    Ok(Dict::record(figures.map(|(name, bytes)| (name, bytes.into()))).into())
}

fn folder(path: std::io::Result<std::path::PathBuf>) -> Result<Value> {
    Ok(path
        .map_err(|cause| error!("cannot find the folder: {cause}"))?
        .display()
        .to_string()
        .into())
}

fn program_folder(_: &mut Call) -> Result<Value> {
    folder(std::env::current_exe().map(|program| program.ancestors().skip(1).take(1).collect()))
}
