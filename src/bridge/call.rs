//! One request on its way through a session's thread.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::Output;
use super::mailbox::Mailbox;
use crate::diagnostic;
use crate::embed::worker::{ENDED, Worker};
use crate::error::{Error, Result};
use crate::eval::Session;
use crate::runtime::Runtime;

/// An error, as text and a place.
pub struct Failure {
    pub message: String,
    /// With the line of script, a caret and the calls that led there.
    pub report: String,
    /// The file, and the line and column counted from 1.
    pub place: Option<(String, usize, usize)>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        let start = error.span.bytes.start as usize;
        let place = error.span.source.as_ref().map(|source| {
            let before = source.text[..start].chars().rev().take_while(|&c| c != '\n');
            (source.name.clone(), source.line_at(start), before.count() + 1)
        });
        Failure { message: error.to_string(), report: diagnostic::render(&error, false), place }
    }
}

enum Progress {
    Queued,
    Running,
    Done(Result<Output, Failure>),
    /// The caller has taken the result, or no longer wants it.
    Over,
}

struct Shared {
    number: u64,
    last_event: AtomicU64,
    progress: Mutex<Progress>,
    mailbox: Arc<Mailbox>,
    runtime: Arc<Runtime>,
}

impl Shared {
    fn is_done(&self) -> bool {
        matches!(*self.progress.lock(), Progress::Done(_) | Progress::Over)
    }
}

/// The thread's end of a call. Dropped without an answer, it answers that the session has ended.
struct Answer(Arc<Shared>);

impl Answer {
    fn give(self, work: impl FnOnce() -> Result<Output, Failure>) {
        match &mut *self.0.progress.lock() {
            progress @ Progress::Queued => *progress = Progress::Running,
            _ => return,
        }
        let (result, last_event) = self.0.mailbox.during(self.0.number, work);
        self.0.last_event.store(last_event, Relaxed);
        match &mut *self.0.progress.lock() {
            progress @ Progress::Running => *progress = Progress::Done(result),
            _ => self.0.runtime.interrupt.store(false, Relaxed),
        }
    }
}

impl Drop for Answer {
    fn drop(&mut self) {
        if let progress @ (Progress::Queued | Progress::Running) = &mut *self.0.progress.lock() {
            *progress = Progress::Done(Err(Error::new(ENDED).into()));
        }
        self.0.mailbox.wake_callers();
    }
}

/// The caller's end of a request. It must be ended with [`finish`](Call::finish).
pub struct Call(Arc<Shared>);

impl Call {
    pub(super) fn start(
        worker: &Worker,
        mailbox: &Arc<Mailbox>,
        runtime: &Arc<Runtime>,
        work: impl FnOnce(&mut Session) -> Result<Output, Failure> + Send + 'static,
    ) -> Call {
        let shared = Arc::new(Shared {
            number: mailbox.enter(),
            last_event: AtomicU64::new(0),
            progress: Mutex::new(Progress::Queued),
            mailbox: mailbox.clone(),
            runtime: runtime.clone(),
        });
        let answer = Answer(shared.clone());
        worker.send(move |session| answer.give(|| work(session)));
        Call(shared)
    }

    pub fn number(&self) -> u64 {
        self.0.number
    }

    /// Once it is done, the count of the last event that happened while it ran, or 0.
    pub fn last_event(&self) -> u64 {
        self.0.last_event.load(Relaxed)
    }

    /// Tells whether the call is done. It returns often, so that Python can handle signals, and
    /// with `for_events`, as soon as there are any.
    pub fn wait(&self, for_events: bool) -> bool {
        let mailbox = &self.0.mailbox;
        mailbox.wait_as_caller(|| self.0.is_done() || for_events && mailbox.has_events());
        self.0.is_done()
    }

    /// The result, if there is one yet. Otherwise the request is withdrawn or interrupted.
    pub fn finish(&self) -> Option<Result<Output, Failure>> {
        let mut progress = self.0.progress.lock();
        let result = match std::mem::replace(&mut *progress, Progress::Over) {
            Progress::Over => return None,
            Progress::Queued => None,
            // Under the lock, so that it cannot strike the next request.
            Progress::Running => {
                self.0.runtime.interrupt.store(true, Relaxed);
                None
            }
            Progress::Done(result) => Some(result),
        };
        drop(progress);
        self.0.mailbox.leave();
        result
    }
}
