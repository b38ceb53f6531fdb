//! Batch jobs. Each has a thread and a session; on the virtual clock they take turns, changing over at `sleep`.

use std::cell::OnceCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

use super::{Streams, contain_panic, scheduler};
use crate::column::{bail, fault};
use crate::value::{Function, Host, Result, STACK_BYTES, Value};

/// Each running job reserves a thread's stack.
const MAX_RUNNING: usize = 256;

pub struct Job {
    pub id: String,
    pub description: String,
    /// Local time in nanoseconds.
    pub started: i64,
    /// When it ended, and how.
    pub outcome: Mutex<Option<(i64, Result<Value>)>>,
    cancelled: AtomicBool,
}

thread_local!(static CURRENT: OnceCell<Arc<Job>> = const { OnceCell::new() });

impl Job {
    pub fn is_done(&self) -> bool {
        self.outcome.lock().is_some()
    }

    /// The job stops at its next loop iteration or sleep.
    pub fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
    }
}

/// Fails if this thread runs a job that was cancelled.
#[inline]
pub fn check_cancelled() -> Result<()> {
    if CURRENT.with(|job| job.get().is_some_and(|job| job.cancelled.load(Relaxed))) {
        bail!("the job was cancelled");
    }
    Ok(())
}

/// Starts a job and gives its id, which has a suffix if the one asked for was taken.
pub fn submit(
    host: &mut dyn Host,
    id: &str,
    description: String,
    function: Function,
    mut args: Vec<Value>,
) -> Result<String> {
    let streams = Streams::of(host);
    let clock = &host.world().clock;
    let mut jobs = streams.jobs.lock();
    if jobs.len() >= MAX_RUNNING && jobs.values().rev().filter(|job| !job.is_done()).nth(MAX_RUNNING - 1).is_some() {
        bail!("too many jobs: at most {MAX_RUNNING} can run at once");
    }
    let numbered = (jobs.len()..).map(|number| format!("{id}{number:04}"));
    let id = std::iter::once(id.to_owned()).chain(numbered).find(|id| !jobs.contains_key(id)).unwrap_or_default();
    let started = clock.local_nanos();
    let job =
        Arc::new(Job { id: id.clone(), description, started, outcome: Mutex::new(None), cancelled: false.into() });
    let (mut session, own_job, own_streams, takes_turns) =
        (host.fork(), job.clone(), streams.clone(), clock.is_virtual());
    let run = move || {
        if takes_turns {
            own_streams.scheduler.wait_for_turn();
        }
        CURRENT.with(|current| current.set(own_job.clone())).ok();
        let result = check_cancelled().and_then(|()| contain_panic(|| session.call(&function, &mut args)));
        if let (Err(error), false) = (&result, own_job.cancelled.swap(false, Relaxed)) {
            session.report(&error.clone().context(format!("job '{}'", own_job.id)));
        }
        *own_job.outcome.lock() = Some((session.world().clock.local_nanos(), result));
        // An interruption must not leave every other thread waiting for a turn.
        while takes_turns && own_streams.scheduler.pass_turn(&mut *session).is_err() {}
    };
    let thread = std::thread::Builder::new().name(format!("job {}", jobs.len())).stack_size(STACK_BYTES).spawn(run);
    let thread = thread.map_err(|cause| fault!("cannot start a thread for the job: {cause}"))?;
    jobs.insert(id.clone(), job);
    drop(jobs);
    if takes_turns {
        streams.scheduler.admit(host, thread.thread().id());
        let now = host.world().clock.utc_nanos();
        scheduler::sleep_until(host, now)?;
    }
    Ok(id)
}

pub fn wait_for_all(host: &mut dyn Host) -> Result<()> {
    let streams = Streams::of(host);
    scheduler::wait_until(host, || streams.jobs.lock().values().rev().all(|job| job.is_done()))
}
