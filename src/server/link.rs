//! The sending side of a connection, which is plain or a WebSocket.

use std::io::{self, IoSlice, Write};
use std::net::TcpStream;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::websocket::{self, Frame, Handshake};
use crate::error::{Error, ErrorKind, Result};

/// The sending side of a socket, which one thread at a time writes to.
pub struct Link {
    pub socket: Arc<TcpStream>,
    /// Set once the connection has become a WebSocket.
    pub handshake: OnceLock<Handshake>,
    /// Keeps the answer to a ping out of the middle of a reply.
    writing: Mutex<()>,
}

impl Link {
    pub fn new(socket: Arc<TcpStream>) -> Link {
        Link { socket, handshake: OnceLock::new(), writing: Mutex::new(()) }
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
