//! A request: a header line, a body of text, and the objects that the body counts.

use std::io::BufRead;

use crate::builtins::chart_fields;
use crate::error::{Error, Result, bail, unsupported};
use crate::io::exchange::objects::{Argument, Decoder, Input, Style};

const MAX_HEADER_BYTES: usize = 1024;
const MAX_BODY_BYTES: usize = 64 << 20;
const MAX_OBJECTS: usize = 1 << 16;
const DEFAULT_PRIORITY: i64 = 4;
const MAX_PRIORITY: i32 = 8;
const DEFAULT_PARALLELISM: i64 = 64;

/// How much a client may send.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// Enough to log in: a few scalars.
    Login,
    Full,
}

impl Access {
    /// Compressed columns count as they expand.
    fn request_bytes(self) -> usize {
        if self == Access::Full { 1 << 30 } else { 4096 }
    }
}

/// What a request asks the server to do.
#[derive(Debug)]
pub enum Command {
    /// With the arguments of `login`, if the client logs in at once.
    Connect(Option<Vec<Argument>>),
    Script(Vec<u8>),
    /// The callee is an expression, such as `tableInsert{trades}`.
    Call {
        callee: String,
        arguments: Vec<Argument>,
    },
    Upload(Vec<(String, Argument)>),
}

/// What a request's header asks of the reply.
#[derive(Debug, Clone, Copy, Default)]
pub struct Options {
    flags: u64,
    pub takes_prints: bool,
    /// A table is to go out in blocks of this many rows, unless it is zero.
    pub fetch_size: usize,
    /// These are only shown, since every request has a thread of its own.
    pub priority: i32,
    pub parallelism: i32,
}

impl Options {
    fn has(self, bit: u32) -> bool {
        self.flags >> bit & 1 == 1
    }

    pub fn wants_reply(self) -> bool {
        !self.has(2)
    }

    pub fn clears_variables(self) -> bool {
        self.has(4)
    }

    pub fn is_from_python_or_cpp(self) -> bool {
        self.has(5)
    }

    /// Whether a subscription's rows are wanted on this connection, and not at a port of its own.
    pub fn takes_rows(self) -> bool {
        self.has(17)
    }

    pub fn style(self) -> Style {
        Style {
            decimals_as_doubles: self.has(23),
            only_data: false,
            // They cannot read a chart, and are sent a drawing in text.
            chart_fields: (!self.is_from_python_or_cpp()).then_some(chart_fields),
        }
    }

    /// Fails if scripts are in a language that would be misread as DolphinDB's.
    fn check_language(self) -> Result<()> {
        match self.flags >> 19 & 0xf {
            _ if self.has(11) => unsupported!("the Python parser is not supported"),
            _ if self.has(12) => unsupported!("the kdb parser is not supported"),
            0 => Ok(()),
            _ => unsupported!("the Oracle and MySQL dialects of SQL are not supported"),
        }
    }
}

/// One message from a client, decoded.
#[derive(Debug)]
pub struct Request {
    pub options: Options,
    /// An error if the request was read to its end and cannot be run.
    pub command: Result<Command>,
}

impl Request {
    /// After an error, nothing more can be read from `source`.
    pub fn read(source: &mut dyn BufRead, access: Access) -> Result<Request> {
        let (mut input, mut header) = (Input::new(source, access.request_bytes()), Vec::new());
        if input.number::<[u8; 3]>()? != *b"API" {
            bail!("this is not a request of DolphinDB's API protocol");
        }
        input.until(b'\n', MAX_HEADER_BYTES, &mut header)?;
        let (length, mut options) =
            parse_header(&header).ok_or_else(|| Error::new("the header is malformed"))?;
        if length > MAX_BODY_BYTES {
            bail!("the script is too large: the limit is {MAX_BODY_BYTES} bytes");
        }
        let mut body = input.numbers::<u8>(length)?;
        let kind: Vec<u8> =
            body.drain(..memchr::memchr(b'\n', &body).map_or(body.len(), |end| end + 1)).collect();
        let mut decoder = Decoder::new(input, access == Access::Login);
        let command = match kind.trim_ascii_end() {
            b"connect" => {
                // It is answered even in a session that wants no replies.
                options.flags = 0;
                connect(&String::from_utf8_lossy(&body))?
            }
            b"script" => Command::Script(body),
            b"function" => with_objects(&body, &mut decoder)
                .map(|(callee, arguments)| Command::Call { callee, arguments })?,
            b"variable" => {
                let (names, values) = with_objects(&body, &mut decoder)?;
                if names.split(',').count() != values.len() {
                    bail!(
                        "the names of the variables are not as many as their {} values",
                        values.len()
                    );
                }
                Command::Upload(
                    names.split(',').map(|name| name.trim().to_owned()).zip(values).collect(),
                )
            }
            _ => bail!("the command must be connect, script, function or variable"),
        };
        let refusal = options.check_language().err().or(decoder.refusal);
        Ok(Request { options, command: refusal.map_or(Ok(command), Err) })
    }
}

/// What follows `API`: the protocol's version, the session, the length of the body, and perhaps `/`
/// and options.
fn parse_header(header: &[u8]) -> Option<(usize, Options)> {
    let mut words = std::str::from_utf8(header).ok()?.split(' ');
    let takes_prints = words.next().filter(|version| matches!(*version, "" | "2"))? == "2";
    let length = words.nth(1)?.parse().ok()?;
    let fields: Vec<&str> = words.nth(1).unwrap_or_default().split('_').collect();
    let number = |at: usize, default: i64| {
        let field = fields.get(at).filter(|field| !field.is_empty());
        field.map_or(Some(default), |field| field.parse::<i64>().ok())
    };
    let within = |number: Option<i64>, most: i32| number.unwrap_or(0).clamp(0, most.into()) as i32;
    let options = Options {
        flags: number(0, 0)?.try_into().ok()?,
        takes_prints,
        fetch_size: number(5, 0)?.try_into().unwrap_or(0),
        priority: within(number(2, DEFAULT_PRIORITY), MAX_PRIORITY),
        parallelism: within(number(3, DEFAULT_PARALLELISM), i32::MAX),
    };
    Some((length, options))
}

fn connect(body: &str) -> Result<Command> {
    let (user, password, is_encrypted) = match body.splitn(5, '\n').collect::<Vec<_>>()[..] {
        [""] => return Ok(Command::Connect(None)),
        ["login", user, password] | ["login", user, password, "" | "false", ..] => {
            (user, password, false)
        }
        ["login", user, password, "true", ..] => (user, password, true),
        _ => bail!("the login is malformed"),
    };
    let arguments = [user.into(), password.into(), is_encrypted.into()];
    Ok(Command::Connect(Some(arguments.map(Argument::Value).into())))
}

/// A body of some text, a count and the byte order, with the objects that follow it.
fn with_objects(body: &[u8], decoder: &mut Decoder) -> Result<(String, Vec<Argument>)> {
    let body = String::from_utf8_lossy(body.strip_suffix(b"\n").unwrap_or(body));
    let (text, count) = match body.rsplitn(3, '\n').collect::<Vec<_>>()[..] {
        ["1", count, text] if let Ok(count) = count.parse::<usize>() => (text, count),
        ["0", _, _] => unsupported!("big-endian data is not supported"),
        _ => bail!("the command must end with a count and the byte order"),
    };
    if count > MAX_OBJECTS {
        bail!("too many arguments: the limit is {MAX_OBJECTS}");
    }
    Ok((text.to_owned(), (0..count).map(|_| decoder.argument()).collect::<Result<_>>()?))
}
