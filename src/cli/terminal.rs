//! Output to the process's own streams.

use std::io::{ErrorKind, IsTerminal, Write};

use terminal_size::{Height, Width, terminal_size_of};

use super::diagnostic;
use crate::eval::Console;
use crate::value::{Error, Fit, Result, Value};

pub struct Terminal;

/// A statement's value as the prompt shows it, where a null must not look like no output at all.
pub fn shown(value: &Value, fit: Fit) -> Result<String> {
    match value {
        Value::Scalar(scalar) if scalar.is_null() && !scalar.ty().is_text() => Ok(value.literal()),
        _ => value.show(fit),
    }
}

impl Console for Terminal {
    fn print(&self, text: &str) -> Result<()> {
        let mut out = std::io::stdout().lock();
        match writeln!(out, "{text}").and_then(|()| out.flush()) {
            Ok(()) => Ok(()),
            // The reader has all it wants, as with `| head`.
            Err(cause) if cause.kind() == ErrorKind::BrokenPipe => std::process::exit(0),
            Err(cause) => Err(Error::new(format!("cannot write the output: {cause}"))),
        }
    }

    fn show(&self, value: &Value) -> Result<()> {
        const LEAST_ROWS: usize = 20;
        let fit = terminal_size_of(std::io::stdout()).map_or(Fit::ALL, |(Width(width), Height(height))| Fit {
            rows: usize::from(height).saturating_sub(5).max(LEAST_ROWS),
            width: width.into(),
        });
        self.print(&shown(value, fit)?)
    }

    fn log(&self, line: &str) {
        let _ = writeln!(std::io::stderr(), "{line}");
    }

    fn report(&self, error: &Error) {
        let colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|set| set.is_empty());
        let _ = writeln!(std::io::stderr(), "{}", diagnostic::render(error, colour));
    }
}
