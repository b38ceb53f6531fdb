//! Errors, and the places in a script that they point at.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::{Name, Value};
use crate::column::Fault;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A file or a submission.
#[derive(Debug)]
pub struct Source {
    pub name: String,
    pub text: String,
    /// The number that messages give the first line.
    pub first_line: u32,
}

impl Source {
    /// The number of the line that holds a byte.
    pub fn line_at(&self, offset: usize) -> usize {
        self.first_line as usize + memchr::memchr_iter(b'\n', &self.text.as_bytes()[..offset]).count()
    }
}

/// Bytes of a source. Code that a script builds at run time has no source.
#[derive(Debug, Clone, Default)]
pub struct Span {
    pub source: Option<Arc<Source>>,
    pub bytes: Range<u32>,
}

impl Span {
    /// The text that the span covers.
    pub fn text(&self) -> &str {
        self.source.as_ref().map_or("", |source| &source.text[self.bytes.start as usize..self.bytes.end as usize])
    }
}

/// Boxed, so that a `Result<Value>` is no larger than a `Value`. Make one with `bail!`, or `?` on a `Fault`.
#[derive(Debug, Clone)]
pub struct Error(Box<Detail>);

#[derive(Debug, Clone, Default)]
pub struct Detail {
    pub message: String,
    pub span: Span,
    /// The value of a `throw`.
    pub thrown: Option<Value>,
    pub help: Option<String>,
    /// The script functions that were running, innermost first, each with the place that called it.
    pub trace: Vec<(Name, Span)>,
    /// The user stopped the run, so `try` must not catch this.
    pub interrupted: bool,
    /// DolphinDB would find this while it parses, and call it a syntax error.
    pub is_static: bool,
}

impl Error {
    #[cold]
    pub fn new(message: impl Into<String>) -> Error {
        Error(Box::new(Detail { message: message.into(), ..Detail::default() }))
    }

    #[cold]
    pub fn with_help(mut self, help: Option<String>) -> Error {
        self.0.help = help;
        self
    }

    #[cold]
    pub fn into_static(mut self) -> Error {
        self.0.is_static = true;
        self
    }

    /// Points the error at `span`, unless it already points somewhere more exact.
    #[cold]
    pub fn at(mut self, span: &Span) -> Error {
        if self.0.span.source.is_none() {
            self.0.span = span.clone();
        }
        self
    }

    /// Says what was being done, as in `engine 'prices': <cause>`.
    #[cold]
    pub fn context(mut self, context: impl fmt::Display) -> Error {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }
}

impl std::ops::Deref for Error {
    type Target = Detail;

    fn deref(&self) -> &Detail {
        &self.0
    }
}

impl std::ops::DerefMut for Error {
    fn deref_mut(&mut self) -> &mut Detail {
        &mut self.0
    }
}

impl From<Fault> for Error {
    #[cold]
    fn from(fault: Fault) -> Error {
        Error::new(fault.to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {}
