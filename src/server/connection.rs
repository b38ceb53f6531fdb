//! The life of one connection. One thread reads requests and another runs them, so a client that
//! leaves is noticed at once, even during a long query.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::net::{Shutdown, TcpStream};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use socket2::{SockRef, TcpKeepalive};

use super::link::Link;
use super::requests::Runner;
use super::websocket::{self, Frame, Messages};
use super::wire::{Access, Request, reply};
use super::{Common, cannot_start};
use crate::error::{Error, Result, bail, error};
use crate::runtime::clients::Client;
use crate::stream::contain_panic;
use crate::stream::subscription::Subscription;

/// How long a client may take to make its first request and log in, and how long it may pause
/// within a request.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long the rest of a refused request is read and dropped. Closing sooner could destroy the
/// reply on its way.
const LINGER: Duration = Duration::from_secs(1);
/// The silence after which the system starts to ask whether the client's machine is still there.
const KEEPALIVE: Duration = Duration::from_secs(60);
const BUFFER_BYTES: usize = 1 << 16;

/// What the reading and the running thread of one client share.
pub struct Connection<'a> {
    pub common: &'a Common,
    pub client: Arc<Client>,
    pub link: Arc<Link>,
    /// Once there is one, the connection carries its rows and nothing else.
    pub subscription: OnceLock<Arc<Subscription>>,
}

enum Incoming {
    Request(Request),
    /// Sending this returns once the request before it has run.
    Barrier,
    Broken(Error),
}

pub fn serve(common: &Common, socket: Arc<TcpStream>, client: Arc<Client>) {
    client.make_current();
    socket.set_nodelay(true).ok();
    socket.set_read_timeout(Some(PATIENCE)).ok();
    socket.set_write_timeout(Some(PATIENCE)).ok();
    SockRef::from(&*socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE)).ok();
    let connection = &Connection {
        common,
        client,
        link: Arc::new(Link::new(socket)),
        subscription: OnceLock::new(),
    };
    thread::scope(|scope| {
        let (sender, incoming) = mpsc::sync_channel(0);
        let reader = thread::Builder::new()
            .stack_size(16 << 20)
            .spawn_scoped(scope, move || connection.read(sender));
        let served =
            reader.map_err(cannot_start).and_then(|_| contain_panic(|| connection.run(incoming)));
        connection.close(served);
    });
    common.clients.connected.lock().shift_remove(&connection.client.session);
}

/// Waits for as long as it takes, and tells whether anything came before the client left.
pub fn await_bytes(source: &mut impl BufRead) -> io::Result<bool> {
    loop {
        match source.fill_buf() {
            Err(cause) if is_pause(&cause) => {}
            Err(cause) if cause.kind() == ErrorKind::InvalidData => return Err(cause),
            arrived => return Ok(arrived.is_ok_and(|arrived| !arrived.is_empty())),
        }
    }
}

/// A read's own timeout. On Unix, `TimedOut` means that the other machine has vanished.
fn is_pause(cause: &io::Error) -> bool {
    let timeout = if cfg!(windows) { ErrorKind::TimedOut } else { ErrorKind::WouldBlock };
    [timeout, ErrorKind::Interrupted].contains(&cause.kind())
}

impl Connection<'_> {
    pub fn is_admitted(&self) -> bool {
        self.common.clients.admits(&self.client)
    }

    /// The reading thread.
    fn read(&self, sender: SyncSender<Incoming>) {
        let ended = contain_panic(|| self.read_requests(&sender));
        if ended.is_ok() || self.subscription.get().is_some() {
            self.client.leave();
        }
        if self.end_subscription() {
            // Its thread may be waiting to write to a client that no longer reads.
            self.link.socket.shutdown(Shutdown::Both).ok();
        }
        if let Err(error) = ended {
            sender.send(Incoming::Broken(error)).ok();
        }
    }

    fn read_requests(&self, sender: &SyncSender<Incoming>) -> Result<()> {
        let socket = &*self.link.socket;
        let unreadable = |cause| error!("cannot read the request: {cause}");
        let mut source = BufReader::with_capacity(BUFFER_BYTES, socket);
        let mut first = [0];
        if socket.peek(&mut first).is_err() || first != *b"G" {
            while await_bytes(&mut source).map_err(unreadable)?
                && self.pass_on(sender, &mut source, false)?
            {}
            return Ok(());
        }
        let handshake = websocket::accept(socket, &self.common.origins)?;
        self.link.handshake.get_or_init(|| handshake);
        let mut messages =
            BufReader::with_capacity(BUFFER_BYTES, Messages::new(&self.link, source));
        while messages.get_mut().begin().map_err(unreadable)?
            && self.pass_on(sender, &mut messages, true)?
        {}
        Ok(())
    }

    /// Reads one request and hands it over. Tells whether the other thread wants more.
    fn pass_on(
        &self,
        sender: &SyncSender<Incoming>,
        source: &mut dyn BufRead,
        is_message: bool,
    ) -> Result<bool> {
        if self.subscription.get().is_some() {
            bail!("a subscriber's connection takes no more requests");
        }
        let access = if self.is_admitted() { Access::Full } else { Access::Login };
        let request = Request::read(source, access)?;
        if is_message && !source.fill_buf().is_ok_and(<[u8]>::is_empty) {
            bail!("a message must hold one request and nothing more");
        }
        // How much the next request may hold depends on whether this one logs in.
        Ok(sender.send(Incoming::Request(request)).is_ok()
            && (access == Access::Full || sender.send(Incoming::Barrier).is_ok()))
    }

    /// The running thread.
    fn run(&self, incoming: Receiver<Incoming>) -> Result<()> {
        let mut runner = Runner::new(self);
        let mut deadline = Some(Instant::now() + PATIENCE);
        loop {
            let next =
                match deadline.map(|deadline| deadline.checked_duration_since(Instant::now())) {
                    None => incoming.recv().map_err(RecvTimeoutError::from),
                    Some(Some(left)) => incoming.recv_timeout(left),
                    Some(None) => Err(RecvTimeoutError::Timeout),
                };
            match next {
                Ok(Incoming::Request(request)) => runner.answer(request)?,
                Ok(Incoming::Barrier) => continue,
                Ok(Incoming::Broken(error)) => return Err(error),
                Err(RecvTimeoutError::Timeout) => {
                    bail!("the client did not connect and log in within {PATIENCE:?}")
                }
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            }
            if self.is_admitted() && deadline.take().is_some() {
                // A client may now be as slow as it likes: it holds up nobody else.
                self.link.socket.set_write_timeout(None).ok();
            }
            if let Some(subscription) = self.subscription.get() {
                drop(incoming);
                return if self.client.has_left() { Ok(()) } else { runner.publish(subscription) };
            }
        }
    }

    /// Tells whether there was one.
    fn end_subscription(&self) -> bool {
        let Some(subscription) = self.subscription.get() else { return false };
        subscription.end(&self.common.streams);
        true
    }

    fn close(&self, served: Result<()>) {
        const NORMAL: u16 = 1000;
        const PROTOCOL_ERROR: u16 = 1002;
        let (mut socket, was_subscriber) = (&*self.link.socket, self.end_subscription());
        self.client.set_work(None);
        socket.set_write_timeout(Some(LINGER)).ok();
        // An interruption here means that the client has gone, which is no news.
        let error = served.err().filter(|error| !error.is_interruption());
        if let Some(error) = &error {
            self.common
                .log
                .log(&format!("warning: closed the connection from {}: {error}", self.client.peer));
            if !was_subscriber {
                self.link.send(&reply::error(self.client.session, error)).ok();
            }
        }
        if self.link.handshake.get().is_some() {
            let code = if error.is_some() { PROTOCOL_ERROR } else { NORMAL };
            self.link.send_frame(Frame::Close, &code.to_be_bytes()).ok();
        }
        if error.is_some()
            && socket.shutdown(Shutdown::Write).and(socket.set_read_timeout(Some(LINGER))).is_ok()
        {
            let (started, mut dropped) = (Instant::now(), [0; 4096]);
            while started.elapsed() < LINGER
                && socket.read(&mut dropped).is_ok_and(|count| count > 0)
            {}
        }
        socket.shutdown(Shutdown::Both).ok();
    }
}
