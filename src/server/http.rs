//! HTTP requests: one that opens a WebSocket, or a health check.

use std::io::{BufRead, Read};

use tungstenite::handshake::server::{Request, Response, write_response};
use tungstenite::http::header::{CACHE_CONTROL, CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, UPGRADE};
use tungstenite::http::{self, Method, StatusCode, Version};

use super::inbox::unreadable;
use super::link::Link;
use super::websocket::{self, Handshake};
use crate::error::{Error, Result, bail, error};

const MAX_HEAD_BYTES: u64 = 16 << 10;
const MAX_HEADERS: usize = 124;

/// Whether a connection's first byte is that of `GET`, `HEAD` or `OPTIONS`.
pub fn starts_request(first: u8) -> bool {
    b"GHO".contains(&first)
}

/// Answers one request, and gives the handshake if the connection is now a WebSocket. A request
/// that fails has been told why.
pub fn answer(
    bytes: &mut impl BufRead,
    link: &Link,
    origins: &[String],
) -> Result<Option<Handshake>> {
    let refuse = |status: StatusCode, cause: Error| {
        send_text(link, status, &format!("{cause}\n"), true).and(Err(cause))
    };
    let request = match read_request(bytes) {
        Ok(request) => request,
        Err(cause) => return refuse(StatusCode::BAD_REQUEST, cause),
    };
    let is_websocket =
        |wish: &http::HeaderValue| wish.as_bytes().eq_ignore_ascii_case(b"websocket");
    if !request.headers().get(UPGRADE).is_some_and(is_websocket) {
        let has_body = request.method() != Method::HEAD;
        return send_text(link, StatusCode::OK, "vaquita is running\n", has_body).map(|()| None);
    }
    if let Err(cause) = websocket::check_origin(&request, origins) {
        return refuse(StatusCode::FORBIDDEN, cause);
    }
    match websocket::accept(&request) {
        Ok((response, handshake)) => send(link, &response, "").map(|()| Some(handshake)),
        Err(cause) => refuse(StatusCode::BAD_REQUEST, cause),
    }
}

fn read_request(bytes: &mut impl BufRead) -> Result<Request> {
    let (mut bytes, mut head) = (bytes.take(MAX_HEAD_BYTES), Vec::new());
    while !(head.ends_with(b"\n\r\n") || head.ends_with(b"\n\n")) {
        if bytes.read_until(b'\n', &mut head).map_err(unreadable)? == 0 {
            bail!("the HTTP request is cut short, or longer than {MAX_HEAD_BYTES} bytes");
        }
    }
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut parsed = httparse::Request::new(&mut headers);
    parsed.parse(&head).map_err(malformed)?;
    let mut request = Request::builder()
        .method(parsed.method.unwrap_or_default())
        .uri(parsed.path.unwrap_or_default())
        .version(if parsed.version == Some(0) { Version::HTTP_10 } else { Version::HTTP_11 });
    for header in parsed.headers {
        request = request.header(header.name, header.value);
    }
    request.body(()).map_err(malformed)
}

fn malformed(cause: impl std::fmt::Display) -> Error {
    error!("the HTTP request is malformed: {cause}")
}

fn send_text(link: &Link, status: StatusCode, text: &str, has_body: bool) -> Result<()> {
    let response = Response::builder()
        .status(status)
        .header(CONTENT_TYPE, "text/plain; charset=utf-8")
        .header(CONTENT_LENGTH, text.len())
        .header(CACHE_CONTROL, "no-store")
        .header(CONNECTION, "close")
        .body(());
    send(link, &response.map_err(malformed)?, if has_body { text } else { "" })
}

fn send(link: &Link, response: &Response, body: &str) -> Result<()> {
    let mut bytes = Vec::new();
    write_response(&mut bytes, response).map_err(malformed)?;
    bytes.extend(body.bytes());
    link.send(&bytes)
}
