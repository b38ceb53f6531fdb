//! Who is connected to a node that serves, and what each of them is running.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use parking_lot::Mutex;
use subtle::ConstantTimeEq;

use super::Clock;
use super::login_key::LoginKey;
use crate::error::{Error, ErrorKind, Result, bail};

/// The one account.
pub const ADMIN: &str = "admin";
/// The password that clients send unless they are told otherwise.
pub const CUSTOMARY_PASSWORD: &str = "123456";
const FAILED_LOGIN_DELAY: Duration = Duration::from_secs(1);

/// The address that a node serves on, and whom it admits.
pub struct Listener {
    pub address: SocketAddr,
    pub max_connections: usize,
    /// With one, nothing runs before login.
    pub password: Option<String>,
}

/// The register of a node's connections.
#[derive(Default)]
pub struct Clients {
    /// Set once the node serves.
    pub listener: OnceLock<Listener>,
    /// By session.
    pub connected: Mutex<IndexMap<i64, Arc<Client>>>,
    pub key: LoginKey,
    /// Logins from one address take turns, so that guessing on many connections is no faster than
    /// on one.
    login_turns: [Mutex<()>; 32],
    hasher: ahash::RandomState,
}

impl Clients {
    pub fn all(&self) -> Vec<Arc<Client>> {
        self.connected.lock().values().cloned().collect()
    }

    pub fn requires_login(&self) -> bool {
        self.listener.get().is_some_and(|listener| listener.password.is_some())
    }

    /// Whether a client may do more than log in.
    pub fn admits(&self, client: &Client) -> bool {
        client.is_logged_in() || !self.requires_login()
    }

    /// Fails, slowly, unless these are the account's. With no client, as in a handler, they are
    /// only checked.
    pub fn log_in(
        &self,
        client: Option<&Client>,
        [user, password]: [&str; 2],
        is_encrypted: bool,
    ) -> Result<()> {
        let Some(listener) = self.listener.get() else { return Ok(()) };
        let address = self.hasher.hash_one(client.map(|client| client.peer.ip()));
        let _turn = self.login_turns[address as usize % self.login_turns.len()].lock();
        // Counted from here, so that the time of a failure says nothing about its cause.
        let failing = Instant::now() + FAILED_LOGIN_DELAY;
        let matches = |given: &str, expected: &str| {
            let plain = if is_encrypted { self.key.decrypt(given) } else { Some(given.into()) };
            plain.unwrap_or_default().ct_eq(expected.as_bytes())
        };
        let expected = listener.password.as_deref().unwrap_or(CUSTOMARY_PASSWORD);
        if !bool::from(matches(user, ADMIN) & matches(password, expected)) {
            std::thread::sleep(failing.saturating_duration_since(Instant::now()));
            bail!("the user name or password is incorrect");
        }
        if let Some(client) = client {
            client.logged_in.store(true, Relaxed);
        }
        Ok(())
    }
}

/// A request that is running.
#[derive(Clone)]
pub struct Work {
    pub id: u128,
    /// `script` or `function`.
    pub kind: &'static str,
    pub description: String,
    /// Local time in nanoseconds.
    pub received: i64,
    /// The client waits for no reply, so its leaving does not cancel this.
    pub is_detached: bool,
    pub priority: i32,
    pub parallelism: i32,
}

/// One connection as the rest of the node sees it: its peer, its login and its running request.
pub struct Client {
    pub session: i64,
    pub peer: SocketAddr,
    /// Where it reached the node, which may listen on several addresses.
    pub reached: SocketAddr,
    /// Local time in nanoseconds. A server is always on the real clock.
    pub connected: i64,
    last_active: AtomicI64,
    logged_in: AtomicBool,
    work: Mutex<Option<Work>>,
    cancelled: AtomicBool,
    has_left: AtomicBool,
}

thread_local!(static CURRENT: RefCell<Option<Arc<Client>>> = const { RefCell::new(None) });

impl Client {
    pub fn new(session: i64, peer: SocketAddr, reached: SocketAddr) -> Client {
        let [peer, reached] =
            [peer, reached].map(|end| SocketAddr::new(end.ip().to_canonical(), end.port()));
        let (logged_in, work, cancelled, has_left) = Default::default();
        let connected = Clock::Real.local_nanos();
        let last_active = connected.into();
        Client {
            session,
            peer,
            reached,
            connected,
            last_active,
            logged_in,
            work,
            cancelled,
            has_left,
        }
    }

    /// The client whose requests this thread runs. Handlers, timers and jobs have none.
    pub fn current() -> Option<Arc<Client>> {
        CURRENT.with_borrow(Clone::clone)
    }

    pub fn make_current(self: &Arc<Self>) {
        CURRENT.set(Some(self.clone()));
    }

    pub fn is_logged_in(&self) -> bool {
        self.logged_in.load(Relaxed)
    }

    pub fn user(&self) -> &'static str {
        if self.is_logged_in() { ADMIN } else { "guest" }
    }

    pub fn log_out(&self) {
        self.logged_in.store(false, Relaxed);
    }

    pub fn work(&self) -> Option<Work> {
        self.work.lock().clone()
    }

    /// When its latest request came.
    pub fn last_active(&self) -> i64 {
        self.last_active.load(Relaxed)
    }

    pub fn set_work(&self, work: Option<Work>) {
        if let Some(work) = &work {
            self.last_active.store(work.received, Relaxed);
        }
        let mut current = self.work.lock();
        self.cancelled
            .store(self.has_left() && work.as_ref().is_some_and(|work| !work.is_detached), Relaxed);
        *current = work;
    }

    /// Stops the running request at its next loop iteration, call or sleep, if it is one of those
    /// `chosen`.
    pub fn cancel(&self, chosen: impl FnOnce(&Work) -> bool) {
        let work = self.work.lock();
        self.cancelled.fetch_or(work.as_ref().is_some_and(chosen), Relaxed);
    }

    pub fn leave(&self) {
        self.has_left.store(true, Relaxed);
        self.cancel(|work| !work.is_detached);
    }

    pub fn has_left(&self) -> bool {
        self.has_left.load(Relaxed)
    }

    /// Fails if this thread runs a request that was cancelled.
    #[inline]
    pub fn check_cancelled() -> Result<()> {
        if CURRENT.with_borrow(|client| {
            client.as_ref().is_some_and(|client| client.cancelled.load(Relaxed))
        }) {
            return Err(Error::of_kind(ErrorKind::Interrupted, "the job was cancelled"));
        }
        Ok(())
    }
}

/// A client that takes the rows of a stream table.
pub struct Subscriber {
    pub peer: SocketAddr,
    /// What it called itself. Behind a tunnel, that is not its address.
    own_host: String,
    own_port: i64,
    is_logged_in: bool,
    stopped_by: OnceLock<Arc<Client>>,
}

impl Subscriber {
    pub fn new(client: &Client, own_host: String, own_port: i64) -> Subscriber {
        let (peer, is_logged_in) = (client.peer, client.is_logged_in());
        Subscriber { peer, own_host, own_port, is_logged_in, stopped_by: OnceLock::new() }
    }

    /// Whether its connection comes from just there.
    pub fn is_at(&self, host: &str, port: i64) -> bool {
        host.parse() == Ok(self.peer.ip()) && port == i64::from(self.peer.port())
    }

    /// Whether a client could mean itself by this. It asks on another connection, and gives either
    /// no port or, as it did when it subscribed, that of the connection at hand.
    pub fn may_call_itself(&self, host: &str, port: i64) -> bool {
        (host == self.own_host || host.parse() == Ok(self.peer.ip()))
            && (port == 0 || self.own_port != 0)
    }

    /// Whether another connection comes from its address, with the same login.
    pub fn may_be(&self, other: &Client) -> bool {
        other.peer.ip() == self.peer.ip() && other.is_logged_in() == self.is_logged_in
    }

    pub fn note_stopped_by(&self, client: Arc<Client>) {
        self.stopped_by.get_or_init(|| client);
    }

    pub fn stopped_by(&self) -> Option<&Client> {
        self.stopped_by.get().map(|client| &**client)
    }
}
