//! The socket of a connection, which is plain or a WebSocket.

use std::io::{self, BufRead, IoSlice, Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use socket2::{SockRef, TcpKeepalive};

use super::websocket::{self, Frame, Handshake};
use crate::error::{Error, ErrorKind, Result};

/// How long a client may take to make its first request and log in, and how long it may pause
/// within a request.
const PATIENCE: Duration = Duration::from_secs(30);
/// The silence after which the system starts to ask whether the client's machine is still there.
const KEEPALIVE: Duration = Duration::from_secs(60);

/// A socket that one thread at a time writes to, and that a stranger cannot hold for long.
pub struct Link {
    pub socket: Arc<TcpStream>,
    /// Set once the connection has become a WebSocket.
    pub handshake: OnceLock<Handshake>,
    /// When reading stops, unless the client has been admitted by then.
    deadline: Mutex<Option<Instant>>,
    /// Keeps the answer to a ping out of the middle of a reply.
    writing: Mutex<()>,
}

impl Link {
    pub fn new(socket: Arc<TcpStream>) -> Link {
        socket.set_nodelay(true).ok();
        socket.set_write_timeout(Some(PATIENCE)).ok();
        SockRef::from(&*socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE)).ok();
        let deadline = Some(Instant::now() + PATIENCE).into();
        Link { socket, handshake: OnceLock::new(), deadline, writing: Mutex::new(()) }
    }

    /// Lets a client that has been admitted be as slow as it likes: it holds up nobody else.
    pub fn lift_deadline(&self) {
        if self.deadline.lock().take().is_some() {
            self.socket.set_read_timeout(Some(PATIENCE)).ok();
            self.socket.set_write_timeout(None).ok();
        }
    }

    /// Sends one whole reply, print or message of a subscription.
    pub fn send(&self, message: &[u8]) -> Result<()> {
        let sent = match self.handshake.get() {
            Some(_) => self.send_frame(Frame::Binary, message),
            None => (&*self.socket).write_all(message),
        };
        sent.map_err(|cause| {
            // Part of a message may have gone, so nothing may follow it.
            self.socket.shutdown(std::net::Shutdown::Both).ok();
            Error::of_kind(ErrorKind::Interrupted, format!("cannot send to the client: {cause}"))
        })
    }

    pub fn send_frame(&self, kind: Frame, payload: &[u8]) -> io::Result<()> {
        let header = websocket::header(kind, payload.len())?;
        let mut parts = &mut [IoSlice::new(&header), IoSlice::new(payload)][..];
        let _turn = self.writing.lock();
        while !parts.is_empty() {
            match (&*self.socket).write_vectored(parts) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(written) => IoSlice::advance_slices(&mut parts, written),
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) => return Err(cause),
            }
        }
        Ok(())
    }
}

impl Read for &Link {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        loop {
            let Some(deadline) = *self.deadline.lock() else { return (&*self.socket).read(bytes) };
            let left = deadline.saturating_duration_since(Instant::now());
            if left.is_zero() {
                let cause = format!("the client did not connect and log in within {PATIENCE:?}");
                return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
            }
            self.socket.set_read_timeout(Some(left))?;
            match (&*self.socket).read(bytes) {
                Err(cause) if is_pause(&cause) => {}
                read => return read,
            }
        }
    }
}

/// Waits for as long as it takes, and tells whether anything came before the client left.
pub fn await_bytes(source: &mut impl BufRead) -> io::Result<bool> {
    loop {
        match source.fill_buf() {
            Err(cause) if is_pause(&cause) => {}
            Err(cause) if cause.kind() == io::ErrorKind::InvalidData => return Err(cause),
            arrived => return Ok(arrived.is_ok_and(|arrived| !arrived.is_empty())),
        }
    }
}

/// A read's own timeout. On Unix, `TimedOut` means that the other machine has vanished.
fn is_pause(cause: &io::Error) -> bool {
    let timeout = if cfg!(windows) { io::ErrorKind::TimedOut } else { io::ErrorKind::WouldBlock };
    [timeout, io::ErrorKind::Interrupted].contains(&cause.kind())
}
