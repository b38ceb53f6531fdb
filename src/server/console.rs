//! Where a served session's output goes.

use std::sync::{Arc, Weak};
use std::thread::{self, ThreadId};

use parking_lot::Mutex;

use super::link::Link;
use super::wire::reply;
use crate::error::{Error, Result};
use crate::eval::Console;
use crate::value::{Fit, Value};

/// The console of a connection's session. A client is sent only what its own request prints.
/// Handlers, timers and jobs inherit the console and run on other threads, perhaps long after the
/// client has left, so their text goes to the log.
pub struct ServerConsole {
    log: Arc<dyn Console>,
    link: Option<Weak<Link>>,
    /// The thread of the request that takes prints, while there is one.
    listening: Mutex<Option<ThreadId>>,
}

impl ServerConsole {
    pub fn new(log: Arc<dyn Console>, link: Option<Weak<Link>>) -> ServerConsole {
        ServerConsole { log, link, listening: Mutex::new(None) }
    }

    /// Says whether what this thread prints from now on goes to the client.
    pub fn send_prints(&self, is_wanted: bool) {
        *self.listening.lock() = is_wanted.then(|| thread::current().id());
    }
}

impl Console for ServerConsole {
    fn print(&self, text: &str) -> Result<()> {
        let is_wanted = *self.listening.lock() == Some(thread::current().id());
        match self.link.as_ref().filter(|_| is_wanted).and_then(Weak::upgrade) {
            Some(link) => link.send(&reply::print(text))?,
            None => self.log(text),
        }
        Ok(())
    }

    fn show(&self, value: &Value) -> Result<()> {
        self.print(&value.show(Fit::ALL)?)
    }

    fn log(&self, line: &str) {
        self.log.log(line);
    }

    fn report(&self, error: &Error) {
        self.log.report(error);
    }
}
