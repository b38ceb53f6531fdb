//! What this node is, who is connected to it, and what they are running. Clients ask when they
//! connect.

use std::net::SocketAddr;
use std::sync::Arc;

use super::status::{Record, table, timestamp};
use crate::column::{Scalar, Type, Wide, symbols};
use crate::error::Result;
use crate::function::{Call, builtins};
use crate::runtime::clients::{ADMIN, Client, Clients, Work};
use crate::stream::subscription::NODE_ALIAS;
use crate::value::{Dict, Value};

/// DolphinDB's number for a node that belongs to no cluster.
pub(super) const SINGLE_NODE: i32 = 3;

builtins! {
    /// On a server, logs in as `admin`, the one account. Elsewhere it has no effect. With
    /// `enableEncryption`, both texts are encrypted under `getDynamicPublicKey`, and in Base64.
    /// > login("admin", "any password"); getCurrentSessionAndUser()[1]
    /// admin
    "login(userId: string, password: string, [enableEncryption: bool = false]) -> nothing", Effect,
        login;
    /// The RSA key for an encrypted login, as PEM. It lasts as long as the process.
    /// > getDynamicPublicKey().startsWith("-----BEGIN PUBLIC KEY-----")
    /// true
    "getDynamicPublicKey() -> STRING", Volatile, |call| Ok(clients(call).key.public()?.into());
    /// On a server, logs this session out, or unless `sessionOnly`, every session. Elsewhere it has
    /// no effect.
    /// > logout(); getCurrentSessionAndUser()[1]
    /// admin
    "logout([userId: string], [sessionOnly: bool = true]) -> nothing", Effect, logout;
    /// Whether clients must log in before they run anything.
    /// > isClientAuth()
    /// false
    "isClientAuth() -> BOOL", Volatile, |call| Ok(clients(call).requires_login().into());
    /// The session's id, its user, and its client's address and port. Without a client they are 0,
    /// `admin` and nulls.
    /// > getCurrentSessionAndUser()
    /// (0,"admin",,)
    "getCurrentSessionAndUser() -> tuple", Volatile, session_and_user;
    /// A table of the requests that clients are running.
    /// > size(getConsoleJobs())
    /// 0
    "getConsoleJobs() -> table", Volatile, console_jobs;
    /// Stops clients' requests at their next loop iteration, call or sleep. An unknown id is
    /// ignored.
    /// > cancelConsoleJob(getConsoleJobs().rootJobId); size(getConsoleJobs())
    /// 0
    "cancelConsoleJob(rootJobId) -> nothing", Effect, cancel_console_jobs;
    /// 3, which stands for a single node.
    /// > getNodeType()
    /// 3
    "getNodeType() -> INT", General, |_| Ok(SINGLE_NODE.into());
    /// The name of this node, which is its own controller.
    /// > getNodeAlias() == getControllerAlias()
    /// true
    "getNodeAlias() -> STRING", General, |_| Ok(NODE_ALIAS.into()),
        aliases = "getControllerAlias getActiveMaster";
    /// True, since a node takes no request until it is ready.
    /// > isNodeInitialized()
    /// true
    "isNodeInitialized() -> BOOL", General, |_| Ok(true.into()),
        aliases = "isDataNodeInitialized isControllerInitialized";
    /// A dictionary with the `count` of distinct SYMBOL values that the process has met, the
    /// `bytes` that they take, which are never freed, and the `limit` on those bytes.
    /// > stat = vaquita::symbolStat(); stat.bytes <= stat.limit
    /// true
    "vaquita::symbolStat() -> dictionary", Volatile, symbol_statistics;
    /// A dictionary which says that vaquita is free software, with the latest `expiration` that
    /// clients can show.
    /// > license().expiration
    /// 9999.12.31
    "license([fileName], [pubKeyFile], [read = false]) -> dictionary", General, license;
}

fn login(call: &mut Call) -> Result<Value> {
    let (user, password, clients) = (call.string(0)?, call.string(1)?, clients(call));
    let is_encrypted = call.flag("enableEncryption")?;
    clients.log_in(Client::current().as_deref(), [&user, &password], is_encrypted)?;
    Ok(Value::Nothing)
}

fn session_and_user(_: &mut Call) -> Result<Value> {
    Ok(Value::tuple(match Client::current() {
        Some(client) => {
            let (ip, port) = (client.peer.ip().to_string(), i32::from(client.peer.port()));
            vec![client.session.into(), client.user().into(), ip.into(), port.into()]
        }
        None => vec![0_i64.into(), ADMIN.into(), "".into(), Scalar::null(Type::Int).into()],
    }))
}

fn console_jobs(call: &mut Call) -> Result<Value> {
    let running = |client: &Arc<Client>| Some(console_job(Some((client, &client.work()?))));
    table(&console_job(None), &clients(call).all().iter().filter_map(running).collect::<Vec<_>>())
}

fn cancel_console_jobs(call: &mut Call) -> Result<Value> {
    let ids = call
        .column(0)?
        .cast(Type::Uuid)
        .map_err(|_| call.wrong(0, "one or more ids from getConsoleJobs"))?;
    for client in clients(call).all() {
        client.cancel(|work| ids.scalars().any(|id| id == job_id(work)));
    }
    Ok(Value::Nothing)
}

fn symbol_statistics(_: &mut Call) -> Result<Value> {
    let figures =
        [("count", symbols::count() - 1), ("bytes", symbols::bytes()), ("limit", symbols::limit())];
    Ok(Dict::record(figures.map(|(name, figure)| (name, (figure as i64).into()))).into())
}

fn license(call: &mut Call) -> Result<Value> {
    /// 9999.12.31
    const NEVER: i64 = 2_932_896;
    call.unsupported("fileName")?;
    call.unsupported("pubKeyFile")?;
    Ok(Dict::record([
        ("authorization", env!("CARGO_PKG_LICENSE").into()),
        ("licenseType", 0.into()),
        ("clientName", "anyone".into()),
        ("bindCPU", false.into()),
        ("expiration", Scalar::Int(Type::Date, NEVER).into()),
        ("maxNodes", 1.into()),
        ("version", "".into()),
        ("modules", (-1_i64).into()),
    ])
    .into())
}

fn logout(call: &mut Call) -> Result<Value> {
    let (user, clients) = (call.optional("userId", Call::string)?, clients(call));
    if clients.listener.get().is_some() && user.is_some_and(|user| !["", ADMIN].contains(&&*user)) {
        return Err(call.wrong("userId", "admin, the one account"));
    }
    let leaving =
        if call.flag("sessionOnly")? { Vec::from_iter(Client::current()) } else { clients.all() };
    for client in leaving {
        client.log_out();
    }
    Ok(Value::Nothing)
}

fn clients(call: &Call) -> Arc<Clients> {
    call.runtime().clients.clone()
}

fn job_id(work: &Work) -> Scalar {
    Scalar::Wide(Type::Uuid, Wide::from_bits(work.id))
}

pub(super) fn port(address: Option<SocketAddr>) -> Scalar {
    address.map_or(Scalar::null(Type::Int), |address| i32::from(address.port()).into())
}

pub(super) fn host(address: Option<SocketAddr>) -> Scalar {
    address.map(|address| address.ip().to_string()).unwrap_or_default().into()
}

fn console_job(job: Option<(&Client, &Work)>) -> Record {
    let (client, work) = job.unzip();
    vec![
        ("node", NODE_ALIAS.into()),
        ("userID", client.map_or("", Client::user).into()),
        // JDBC's query timeout needs it as text.
        ("rootJobId", work.map(|work| job_id(work).to_string()).unwrap_or_default().into()),
        ("jobType", work.map_or("", |work| work.kind).into()),
        ("desc", work.map_or("", |work| &work.description).into()),
        ("priority", work.map_or(0, |work| work.priority).into()),
        ("parallelism", work.map_or(0, |work| work.parallelism).into()),
        ("receiveTime", timestamp(work.map(|work| work.received))),
        ("sessionId", client.map_or(0, |client| client.session).into()),
        ("remoteIP", host(client.map(|client| client.peer))),
        ("remotePort", port(client.map(|client| client.peer))),
    ]
}
