//! What a session has for Python besides results. The session's threads never wait for Python, so
//! a handler there may call the session in turn.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::{Failure, Output, notebook};
use crate::embed::worker::spin_for;
use crate::error::{Error, Result};
use crate::eval::Console;
use crate::value::Value;

/// How long Ctrl-C may go unnoticed.
const SIGNAL_DELAY: Duration = Duration::from_millis(20);

/// Something that a script has done, in the order that it happened.
pub enum Event {
    /// Whole lines for standard output.
    Printed(String),
    /// Whole lines for standard error.
    Logged(String),
    /// A value in a notebook's cell, under each of its media types.
    Shown(Vec<(&'static str, String)>),
    /// A batch for the subscription of this number.
    Rows(u64, Output),
}

#[derive(Default)]
struct Contents {
    events: VecDeque<Event>,
    /// Calls in progress. Their threads take the events.
    callers: usize,
    is_closed: bool,
    /// The first error of a handler, timer or job that no call has returned yet.
    unclaimed: Option<Failure>,
}

/// The console of a session in Python.
#[derive(Default)]
pub struct Mailbox {
    contents: Mutex<Contents>,
    has_events: AtomicBool,
    for_callers: Condvar,
    for_background: Condvar,
}

impl Mailbox {
    pub fn post(&self, event: Event) {
        let mut contents = self.contents.lock();
        // A loop prints faster than Python could write line by line.
        match (contents.events.back_mut(), event) {
            (Some(Event::Printed(text)), Event::Printed(more))
            | (Some(Event::Logged(text)), Event::Logged(more)) => text.push_str(&more),
            (_, event) => contents.events.push_back(event),
        }
        self.has_events.store(true, Relaxed);
        let takers = if contents.callers > 0 { &self.for_callers } else { &self.for_background };
        takers.notify_all();
    }

    pub fn has_events(&self) -> bool {
        self.has_events.load(Relaxed)
    }

    pub fn next_event(&self) -> Option<Event> {
        let mut contents = self.contents.lock();
        self.has_events.store(contents.events.len() > 1, Relaxed);
        contents.events.pop_front()
    }

    pub fn enter(&self) {
        self.contents.lock().callers += 1;
    }

    pub fn leave(&self) {
        let mut contents = self.contents.lock();
        contents.callers -= 1;
        if self.has_events() {
            self.for_background.notify_all();
        }
    }

    /// Waits a little, unless `is_ready`.
    pub fn wait_as_caller(&self, is_ready: impl Fn() -> bool) {
        if spin_for(|| is_ready().then_some(())).is_none() {
            let mut contents = self.contents.lock();
            if !is_ready() {
                self.for_callers.wait_for(&mut contents, SIGNAL_DELAY);
            }
        }
    }

    pub fn wake_callers(&self) {
        let _contents = self.contents.lock();
        self.for_callers.notify_all();
    }

    /// Waits for events that no call will take. `false` once the mailbox is closed.
    pub fn wait_in_background(&self) -> bool {
        let mut contents = self.contents.lock();
        while !contents.is_closed && (contents.events.is_empty() || contents.callers > 0) {
            self.for_background.wait(&mut contents);
        }
        !contents.is_closed
    }

    pub fn close(&self) {
        self.contents.lock().is_closed = true;
        self.for_background.notify_all();
    }

    pub fn claim_error(&self) -> Result<(), Failure> {
        self.contents.lock().unclaimed.take().map_or(Ok(()), Err)
    }
}

impl Console for Mailbox {
    fn print(&self, text: &str) -> Result<()> {
        self.post(Event::Printed(format!("{text}\n")));
        Ok(())
    }

    fn show(&self, value: &Value) -> Result<()> {
        notebook::media(value).map(|media| self.post(Event::Shown(media)))
    }

    fn log(&self, line: &str) {
        self.post(Event::Logged(format!("{line}\n")));
    }

    fn report(&self, error: &Error) {
        let (failure, mut contents) = (Failure::from(error.clone()), self.contents.lock());
        // Ctrl-C has already failed one call, and must not fail the next.
        if contents.unclaimed.is_none() && !error.is_interruption() {
            contents.unclaimed = Some(failure);
            return;
        }
        drop(contents);
        self.log(&failure.report);
    }
}
