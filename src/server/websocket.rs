//! WebSockets. `tungstenite` does the handshake and the headers of frames. Payloads are streamed
//! here, because its own reader reserves the whole length that a frame declares.

use std::io::{self, BufRead, BufReader, Cursor, ErrorKind, Read};

use tungstenite::handshake::server::{Request, Response, create_response};
use tungstenite::http::HeaderValue;
use tungstenite::http::header::{ORIGIN, SEC_WEBSOCKET_PROTOCOL};
use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{Control, Data, OpCode};

use super::link::{Link, await_bytes};
use crate::error::{Result, bail, error};

const MAX_CONTROL_BYTES: u64 = 125;

/// What a client asked for when it opened a WebSocket.
pub struct Handshake {
    /// A condition on the rows of a subscription, which the JavaScript client puts in the URL.
    pub filter: Option<String>,
}

/// Any web page can reach a loopback port, so one from an unknown origin is refused.
pub fn check_origin(request: &Request, origins: &[String]) -> Result<()> {
    let is_known = |origin: &&HeaderValue| {
        origins.iter().any(|known| {
            known.trim_end_matches('/').as_bytes().eq_ignore_ascii_case(origin.as_bytes())
        })
    };
    match request.headers().get_all(ORIGIN).iter().find(|origin| !is_known(origin)) {
        Some(origin) => bail!("the origin {origin:?} is not allowed: see --allow-origin"),
        None => Ok(()),
    }
}

/// The answer to an opening request, and what it asks for.
pub fn accept(request: &Request) -> Result<(Response, Handshake)> {
    let mut response = create_response(request)
        .map_err(|cause| error!("the WebSocket handshake failed: {cause}"))?;
    // A client hangs up unless its subprotocol is echoed. If that names a language, its scripts are
    // refused later.
    let offered = request.headers().get(SEC_WEBSOCKET_PROTOCOL);
    if let Some(known) =
        offered.filter(|offered| ["streaming", "python", "q"].iter().any(|known| offered == known))
    {
        response.headers_mut().insert(SEC_WEBSOCKET_PROTOCOL, known.clone());
    }
    let mut query = form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
    let filter = query.find(|(name, _)| name == "filter").map(|(_, condition)| condition.into());
    Ok((response, Handshake { filter }))
}

/// A kind of WebSocket frame that the server sends.
#[derive(Clone, Copy)]
pub enum Frame {
    Binary,
    Pong,
    Close,
}

pub fn header(kind: Frame, length: usize) -> io::Result<Vec<u8>> {
    let opcode = match kind {
        Frame::Binary => OpCode::Data(Data::Binary),
        Frame::Pong => OpCode::Control(Control::Pong),
        Frame::Close => OpCode::Control(Control::Close),
    };
    let mut bytes = Vec::new();
    FrameHeader { opcode, ..FrameHeader::default() }
        .format(length as u64, &mut bytes)
        .map_err(io::Error::other)?;
    Ok(bytes)
}

/// A reader of WebSocket messages. It gives the bytes of one, and then seems ended until
/// [`begin`](Self::begin) finds the next.
pub struct Messages<'a> {
    source: BufReader<&'a Link>,
    /// The bytes still to come in this frame, and the mask turned so that it starts at the next of
    /// them.
    left: u64,
    mask: [u8; 4],
    is_last_frame: bool,
}

impl<'a> Messages<'a> {
    pub fn new(source: BufReader<&'a Link>) -> Messages<'a> {
        Messages { source, left: 0, mask: [0; 4], is_last_frame: true }
    }

    /// Waits for the next message, and tells whether one came before the client left.
    pub fn begin(&mut self) -> io::Result<bool> {
        while await_bytes(&mut self.source)? {
            match self.next_frame()? {
                OpCode::Data(Data::Binary) => return Ok(true),
                OpCode::Data(_) => return Err(malformed("a request must be a binary message")),
                OpCode::Control(Control::Close) => break,
                OpCode::Control(_) => {}
            }
        }
        Ok(false)
    }

    /// Reads a frame's header. A control frame is read whole, and answered.
    fn next_frame(&mut self) -> io::Result<OpCode> {
        let mut bytes = Vec::new();
        let (header, length) = loop {
            let mut byte = [0];
            self.source.read_exact(&mut byte)?;
            bytes.extend(byte);
            if let Some(parsed) =
                FrameHeader::parse(&mut Cursor::new(&bytes)).map_err(io::Error::other)?
            {
                break parsed;
            }
        };
        let Some(mask) = header.mask.filter(|_| !(header.rsv1 || header.rsv2 || header.rsv3))
        else {
            return Err(malformed("a frame must be masked, and use no extension"));
        };
        self.left = length;
        self.mask = mask;
        let OpCode::Control(control) = header.opcode else {
            self.is_last_frame = header.is_final;
            return Ok(header.opcode);
        };
        if length > MAX_CONTROL_BYTES || !header.is_final {
            return Err(malformed("a control frame must be short and whole"));
        }
        let mut payload = vec![0; length as usize];
        self.read_exact(&mut payload)?;
        if control == Control::Ping {
            self.source.get_ref().send_frame(Frame::Pong, &payload)?;
        }
        Ok(header.opcode)
    }
}

impl Read for Messages<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        while self.left == 0 && !self.is_last_frame {
            match self.next_frame()? {
                OpCode::Data(Data::Continue) | OpCode::Control(Control::Ping | Control::Pong) => {}
                _ => return Err(ErrorKind::UnexpectedEof.into()),
            }
        }
        if self.left == 0 {
            return Ok(0);
        }
        let arrived = self.source.fill_buf()?;
        let count =
            arrived.len().min(bytes.len()).min(usize::try_from(self.left).unwrap_or(usize::MAX));
        for (at, (byte, masked)) in bytes[..count].iter_mut().zip(arrived).enumerate() {
            *byte = masked ^ self.mask[at % 4];
        }
        self.source.consume(count);
        self.mask.rotate_left(count % 4);
        self.left -= count as u64;
        Ok(count)
    }
}

fn malformed(cause: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, cause)
}
