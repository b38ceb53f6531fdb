//! The thread that writes the rows that asynchronous stream tables hold back. It runs no script
//! code, so that no handler can delay it, and it keeps real time on either clock, as a crash does.

use std::sync::Weak;
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::StreamTable;
use crate::error::{Result, error};
use crate::function::Host;

/// Half of the 0.1 seconds that a crash may lose. The rest is for the write.
const DELAY: Duration = Duration::from_millis(50);

/// The queue of stream tables that have rows to write, and its thread.
#[derive(Default)]
pub struct Flusher(Mutex<State>);

#[derive(Default)]
enum State {
    #[default]
    NotStarted,
    Running(Sender<(Instant, Weak<StreamTable>)>),
    Stopped,
}

impl Flusher {
    /// Has the table flushed soon.
    pub fn schedule(&self, host: &dyn Host, table: Weak<StreamTable>) -> Result<()> {
        let mut state = self.0.lock();
        if let State::NotStarted = *state {
            let (mut host, (sender, queue)) =
                (host.fork(), mpsc::channel::<(Instant, Weak<StreamTable>)>());
            let flush_when_due = move || {
                for (due, table) in queue {
                    std::thread::sleep(due.saturating_duration_since(Instant::now()));
                    if let Some(table) = table.upgrade() {
                        table.flush_as_scheduled(&mut *host);
                    }
                }
            };
            let thread =
                std::thread::Builder::new().name("persistence".into()).spawn(flush_when_due);
            thread.map_err(|cause| {
                error!("cannot start the thread that writes stream tables: {cause}")
            })?;
            *state = State::Running(sender);
        }
        if let State::Running(sender) = &*state {
            sender.send((Instant::now() + DELAY, table)).ok();
        }
        Ok(())
    }

    pub fn stop(&self) {
        *self.0.lock() = State::Stopped;
    }
}
