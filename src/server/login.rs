//! The calls that a client may make before it has logged in.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::connection::Connection;
use super::wire::{Argument, Command};
use crate::builtins;
use crate::error::{Result, bail, unsupported};
use crate::eval::Session;
use crate::function::{Function, Host};
use crate::value::Value;

pub const LOGIN: &str = "login";
/// Clients try this way of logging in first, and go on to another if it fails.
const SCRAM: &str = "scramClientFirst";
/// What clients call before they log in, or on side connections that never do.
const HANDSHAKE: [&str; 6] =
    [LOGIN, SCRAM, "getDynamicPublicKey", "version", "isNodeInitialized", "isClientAuth"];

pub fn is_handshake(callee: &str) -> bool {
    HANDSHAKE.contains(&callee)
}

/// The Go client logs in with a script. One that is nothing but a login with two plain strings is
/// taken for that call, so that no stranger's text reaches the parser.
pub fn as_call(script: &[u8]) -> Option<Command> {
    static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let text = r#"[\t-\r ]*('[^'\\]*'|"[^"\\]*")[\t-\r ]*"#;
        Regex::new(&format!(r"\A[\t-\r ]*login\({text},{text}\)[\t-\r ;]*\z")).ok()
    });
    let (_, texts) = PATTERN.as_ref()?.captures(script)?.extract::<2>();
    let unquoted = |text: &[u8]| String::from_utf8_lossy(&text[1..text.len() - 1]).into_owned();
    let arguments = texts.map(|text| Argument::Value(unquoted(text).into())).into();
    Some(Command::Call { callee: LOGIN.into(), arguments })
}

/// Calls the built-in itself, and evaluates nothing that the client has sent.
pub fn call(
    Connection { common, client, .. }: &Connection,
    session: &mut Session,
    name: &str,
    arguments: Vec<Argument>,
) -> Result<Value> {
    if name == SCRAM {
        unsupported!("a SCRAM login is not supported");
    }
    let plain = |argument| if let Argument::Value(value) = argument { Some(value) } else { None };
    let (Some(builtin), Some(mut arguments)) =
        (builtins::find(name), arguments.into_iter().map(plain).collect::<Option<Vec<_>>>())
    else {
        bail!("{name} takes no function or metacode")
    };
    let answer = session.call(&Function::Builtin(builtin), &mut arguments).inspect_err(|_| {
        if name == LOGIN {
            common.log.log(&format!("warning: a failed login from {}", client.peer));
        }
    })?;
    // Clients expect true from a login.
    Ok(if answer.is_void() { true.into() } else { answer })
}
