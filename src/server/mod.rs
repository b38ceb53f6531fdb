//! The server for DolphinDB's clients: listening, admitting connections, and stopping. No other
//! layer knows the protocol.

mod connection;
mod console;
mod http;
mod inbox;
mod link;
mod login;
mod requests;
mod websocket;
mod wire;

use std::io::Write;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use console::ServerConsole;
#[cfg(fuzzing)]
pub use wire::check_requests;

use crate::error::{Error, Result, bail, error};
use crate::eval::{Console, Echo, Session};
use crate::function::STACK_BYTES;
use crate::io::failure;
use crate::runtime::Runtime;
use crate::runtime::clients::{CUSTOMARY_PASSWORD, Client, Clients, Listener};
use crate::stream::{self, Checkpoints, Streams};

const MAX_CONNECTIONS: usize = 512;
/// How many connections from one address may be waiting to log in, so that a stranger cannot take
/// every place.
const MAX_WAITING: usize = 64;
/// How long each step of stopping may take before the next begins.
const GRACE: Duration = Duration::from_secs(3);

/// Where a server listens, and what its clients may reach.
pub struct Settings {
    pub address: SocketAddr,
    pub password: Option<String>,
    pub init: Option<PathBuf>,
    /// How often to take a checkpoint.
    pub checkpoint: Option<Duration>,
    /// Where scripts may reach, beside the home folder.
    pub folders: Vec<PathBuf>,
    /// The web origins whose pages may connect.
    pub origins: Vec<String>,
}

/// What all connections use.
struct Common {
    /// It ran the initial script, and each connection's session starts with its functions.
    first: Session,
    /// The operator's.
    log: Arc<dyn Console>,
    clients: Arc<Clients>,
    streams: Arc<Streams>,
    origins: Vec<String>,
    is_stopping: AtomicBool,
}

/// A node that is listening for clients.
pub struct Server {
    pub address: SocketAddr,
    common: Arc<Common>,
}

impl Server {
    /// Runs the initial script, and returns once clients are being accepted.
    pub fn start(
        runtime: Arc<Runtime>,
        log: Arc<dyn Console>,
        settings: Settings,
    ) -> Result<Server> {
        let Settings { address, password, init, checkpoint, folders, origins } = settings;
        if !address.ip().to_canonical().is_loopback()
            && password.as_deref().is_none_or(|own| own == CUSTOMARY_PASSWORD)
        {
            let help = "put one in a file and pass --password-file, or set VAQUITA_PASSWORD";
            let cause = format!(
                "listening on {} needs a password of your own, not the customary one",
                address.ip()
            );
            return Err(Error::new(cause).with_help(Some(help.into())));
        }
        if let Some(missing) = folders.iter().find(|folder| !folder.is_dir()) {
            bail!("--allow-path: {} is not a folder", missing.display());
        }
        let cannot_listen = |cause| error!("cannot listen on {address}: {cause}");
        let listener = TcpListener::bind(address).map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;
        let (clients, home) = (runtime.clients.clone(), runtime.home.clone());
        clients.listener.get_or_init(|| Listener {
            address,
            max_connections: MAX_CONNECTIONS,
            password,
        });
        stream::subscription::NODE_PORT.get_or_init(|| address.port());
        std::fs::create_dir_all(home.folder())
            .map_err(failure("make the folder", &home.folder()))?;
        home.confine(&folders);

        let mut first = Session::new(runtime, Arc::new(ServerConsole::new(log.clone(), None)));
        first.script_folder = home.folder();
        Streams::deliver_in_background(&first).map_err(cannot_start)?;
        if let Some(interval) = checkpoint {
            Checkpoints::start(&mut first, interval)?;
        }
        crate::io::views::load(&mut first);
        if let Some(init) = init {
            let script = std::fs::read(&init).map_err(failure("read", &init))?;
            first
                .submit(&init.to_string_lossy(), &script, Echo::Nothing)
                .inspect_err(|_| stream::abandon(&first))?;
        }
        let (streams, is_stopping) = (Streams::of(&first), AtomicBool::new(false));
        if let Some(checkpoints) = streams.checkpoints() {
            checkpoints.begin_serving(&mut first).inspect_err(|_| stream::abandon(&first))?;
        }
        if let Err(error) = stream::jobs::schedule::start_stored(&first) {
            log.log(&format!("warning: the scheduled jobs will not run: {error}"));
        }
        let common = Arc::new(Common { first, log, clients, streams, origins, is_stopping });
        let accepting = common.clone();
        thread::Builder::new()
            .name("accept".into())
            .spawn(move || accepting.accept(&listener))
            .map_err(cannot_start)?;
        Ok(Server { address, common })
    }

    /// Cancels requests and jobs, lets handlers and subscribers have their rows, and writes
    /// everything to disk.
    pub fn stop(self) -> Result<()> {
        let Common { first, clients, streams, is_stopping, .. } = &*self.common;
        is_stopping.store(true, SeqCst);
        wait_for(GRACE, || {
            clients.all().iter().for_each(|client| client.cancel(|_| true));
            streams.jobs.cancel_all();
            clients.all().iter().all(|client| client.work().is_none())
        });
        let mut session = first.successor(first.console.clone());
        let (settled, runtime) = (mpsc::channel::<()>(), first.runtime.clone());
        let watchdog = move || {
            let is_late = settled.1.recv_timeout(2 * GRACE) == Err(mpsc::RecvTimeoutError::Timeout);
            runtime.interrupt.fetch_or(is_late, Relaxed);
        };
        thread::Builder::new().spawn(watchdog).ok();
        let delivered = Streams::settle(&mut session);
        drop(settled.0);
        let subscribers: Vec<_> = streams
            .subscriptions
            .lock()
            .values()
            .filter(|each| each.client().is_some())
            .cloned()
            .collect();
        wait_for(GRACE, || subscribers.iter().all(|each| each.backlog() == 0));
        let saved = stream::take_last_checkpoint(&session).and(stream::close(&session));
        let is_subscriber = |client: &Arc<Client>| {
            subscribers.iter().any(|each| each.client() == Some(client.peer))
        };
        wait_for(GRACE, || !clients.all().iter().any(is_subscriber));
        saved.and(delivered.map_err(|error| {
            error.context("handlers or jobs were still running when the server stopped")
        }))
    }
}

impl Common {
    fn accept(self: Arc<Self>, listener: &TcpListener) {
        for session in 1.. {
            let served = listener.accept().and_then(|(socket, peer)| {
                let socket = Arc::new(socket);
                let client = Arc::new(Client::new(session, peer, socket.local_addr()?));
                if let Err(refusal) = self.admit(&socket, client) {
                    (&*socket).write_all(&wire::reply::error(0, &refusal)).ok();
                }
                Ok(())
            });
            if let Err(cause) = served {
                // Most likely the process has run out of file descriptors, and some will come free.
                self.log.log(&format!("warning: cannot accept a connection: {cause}"));
                thread::sleep(Duration::from_millis(100));
            }
        }
    }

    fn admit(self: &Arc<Self>, socket: &Arc<TcpStream>, client: Arc<Client>) -> Result<()> {
        self.check_running()?;
        let mut connected = self.clients.connected.lock();
        let is_waiting = |other: &&Arc<Client>| {
            other.peer.ip() == client.peer.ip() && !self.clients.admits(other)
        };
        if connected.len() >= MAX_CONNECTIONS {
            bail!("too many connections: the limit is {MAX_CONNECTIONS}");
        }
        if connected.values().filter(is_waiting).count() >= MAX_WAITING {
            bail!(
                "too many connections from this address have not logged in: the limit is \
                 {MAX_WAITING}"
            );
        }
        let (common, socket, own) = (self.clone(), socket.clone(), client.clone());
        let thread = thread::Builder::new()
            .name(format!("session {}", client.session))
            .stack_size(STACK_BYTES);
        thread.spawn(move || connection::serve(&common, socket, own)).map_err(cannot_start)?;
        connected.insert(client.session, client);
        Ok(())
    }

    fn check_running(&self) -> Result<()> {
        if self.is_stopping.load(SeqCst) {
            bail!("the server is stopping");
        }
        Ok(())
    }
}

fn cannot_start(cause: std::io::Error) -> Error {
    Error::new(format!("cannot start a thread: {cause}"))
}

fn wait_for(most: Duration, is_done: impl Fn() -> bool) {
    let started = Instant::now();
    while !is_done() && started.elapsed() < most {
        thread::sleep(Duration::from_millis(1));
    }
}
