//! Output to the process's own streams.

use std::io::{ErrorKind, IsTerminal, Write};

use terminal_size::{Height, Width, terminal_size_of};

use super::format::Format;
use super::signals;
use crate::diagnostic;
use crate::error::{Error, Result};
use crate::eval::Console;
use crate::value::{Fit, Value};

/// The console that writes to standard output and standard error.
#[derive(Default)]
pub struct Terminal {
    /// How values are shown, if not for people.
    pub format: Option<Format>,
}

pub fn has_colour(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|set| set.is_empty())
}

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
            Err(cause) if cause.kind() == ErrorKind::BrokenPipe => {
                signals::save();
                std::process::exit(0)
            }
            Err(cause) => Err(Error::new(format!("cannot write the output: {cause}"))),
        }
    }

    fn show(&self, value: &Value) -> Result<()> {
        const LEAST_ROWS: usize = 20;
        if let Some(format) = self.format {
            return self.print(&format.write(value)?);
        }
        let fit = terminal_size_of(std::io::stdout()).map_or(
            Fit::ALL,
            |(Width(width), Height(height))| Fit {
                rows: usize::from(height).saturating_sub(5).max(LEAST_ROWS),
                width: width.into(),
            },
        );
        self.print(&shown(value, fit)?)
    }

    fn log(&self, line: &str) {
        let _ = writeln!(std::io::stderr(), "{line}");
    }

    fn report(&self, error: &Error) {
        let colour = has_colour(&std::io::stderr());
        let _ = writeln!(std::io::stderr(), "{}", diagnostic::render(error, colour));
    }
}
