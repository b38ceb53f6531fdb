//! The error of the layers that know no source position.

use std::fmt;

/// A cause in plain words. `value::Error` adds where it happened.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fault(Box<str>);

pub type Fallible<T> = Result<T, Fault>;

impl Fault {
    #[cold]
    pub fn new(message: impl Into<String>) -> Fault {
        Fault(message.into().into())
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Fault {}

/// Makes a [`Fault`] from a format string.
macro_rules! fault {
    ($($format:tt)*) => { $crate::column::Fault::new(format!($($format)*)) };
}

/// Returns a [`Fault`], converted to the function's own error type.
macro_rules! bail {
    ($($format:tt)*) => { return Err($crate::column::fault!($($format)*).into()) };
}

pub(crate) use {bail, fault};
