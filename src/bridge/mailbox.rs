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

/// An event, with its place in the session's history.
pub struct Posted {
    /// How many events there have been, up to the last that it includes.
    pub count: u64,
    /// The number of the call that was running, or 0.
    pub cause: u64,
    pub event: Event,
}

#[derive(Default)]
struct Contents {
    events: VecDeque<Posted>,
    posted: u64,
    /// The number of the latest call, and of the one that is running or else 0.
    calls: u64,
    running: u64,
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
        contents.posted += 1;
        let (count, cause) = (contents.posted, contents.running);
        let last = contents.events.back_mut().filter(|last| last.cause == cause);
        // A loop prints faster than Python could write line by line.
        match (last.map(|last| (&mut last.event, &mut last.count)), event) {
            (Some((Event::Printed(text), last)), Event::Printed(more))
            | (Some((Event::Logged(text), last)), Event::Logged(more)) => {
                text.push_str(&more);
                *last = count;
            }
            (_, event) => contents.events.push_back(Posted { count, cause, event }),
        }
        self.has_events.store(true, Relaxed);
        let takers = if contents.callers > 0 { &self.for_callers } else { &self.for_background };
        takers.notify_all();
    }

    pub fn has_events(&self) -> bool {
        self.has_events.load(Relaxed)
    }

    pub fn next_event(&self) -> Option<Posted> {
        let mut contents = self.contents.lock();
        self.has_events.store(contents.events.len() > 1, Relaxed);
        contents.events.pop_front()
    }

    pub fn last_event(&self) -> u64 {
        self.contents.lock().posted
    }

    /// Gives a new call its number.
    pub fn enter(&self) -> u64 {
        let mut contents = self.contents.lock();
        contents.callers += 1;
        contents.calls += 1;
        contents.calls
    }

    /// Does a call's work, and also gives the count of its last event, or 0 if it had none.
    pub fn during<T>(&self, call: u64, work: impl FnOnce() -> T) -> (T, u64) {
        let set_running = |call| {
            let mut contents = self.contents.lock();
            contents.running = call;
            contents.posted
        };
        let (before, result, after) = (set_running(call), work(), set_running(0));
        (result, if after > before { after } else { 0 })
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
