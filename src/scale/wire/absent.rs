//! What stands in a task for a shared object that was not sent, since the code did not show its
//! name.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::column::{Column, Frame};
use crate::error::{Error, ErrorKind, Result};
use crate::function::Host;
use crate::ir::Name;
use crate::value::{Change, TableProvider};

pub struct Absent {
    name: Name,
    /// Some uses of a table cannot fail, so the task fails afterwards.
    is_used: AtomicBool,
}

impl Absent {
    pub fn new(name: Name) -> Absent {
        Absent { name, is_used: false.into() }
    }

    pub fn check_unused(&self) -> Result<()> {
        if self.is_used.load(Relaxed) { self.refuse() } else { Ok(()) }
    }

    fn refuse<T>(&self) -> Result<T> {
        let cause =
            format!("a Spark task cannot use the shared '{}', which was not sent", self.name);
        let help = "a task gets the shared tables and dictionaries whose names are written in its \
            code or its arguments";
        Err(Error::of_kind(ErrorKind::RefusedInTask, cause).with_help(Some(help.into())))
    }
}

impl TableProvider for Absent {
    fn kind(&self) -> &'static str {
        self.is_used.store(true, Relaxed);
        "ABSENT"
    }

    fn schema(&self) -> Frame {
        self.is_used.store(true, Relaxed);
        Frame::default()
    }

    fn read(&self) -> Result<Frame> {
        self.refuse()
    }

    fn append(&self, _: &mut dyn Host, _: Vec<Column>) -> Result<usize> {
        self.refuse()
    }

    fn begin_change(&self, _: &mut dyn Host) -> Result<Change> {
        self.refuse()
    }
}
