//! Batch jobs. Each has a thread and a session; on the virtual clock they take turns, changing over
//! at `sleep`.

mod messages;
pub mod schedule;
mod shelf;

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use indexmap::IndexMap;
use messages::Messages;
pub use messages::{stored_result, stored_text};
use parking_lot::Mutex;
use schedule::Schedule;
use shelf::{Shelf, Shelved};

use super::{Streams, contain_panic, scheduler};
use crate::column::memory;
use crate::error::{Error, Result, bail, error};
use crate::function::{Function, Host, STACK_BYTES};
use crate::runtime::{Clock, Runtime};
use crate::value::{Holder, Value};

/// Each running job reserves a thread's stack.
const MAX_RUNNING: usize = 256;
/// Of the jobs that have finished, at least this many of the latest are remembered.
const KEPT_JOBS: usize = 50_000;
/// The most that results take in memory, apart from the latest. A small memory limit lowers it.
const RESULT_BYTES: usize = 64 << 20;

/// One batch job: running, or ended with its outcome.
#[derive(Default)]
pub struct Job {
    pub id: String,
    pub description: String,
    /// Local time in nanoseconds.
    pub started: i64,
    /// When it ended, and how.
    outcome: Mutex<Option<(i64, Outcome)>>,
    cancelled: AtomicBool,
    thread: Holder,
    messages: Messages,
    by: Submitter,
}

/// What asked for a job.
#[derive(Clone, Copy, Default, PartialEq)]
enum Submitter {
    #[default]
    Script,
    Schedule,
}

struct Submission<'a> {
    id: &'a str,
    description: String,
    by: Submitter,
}

#[derive(Clone)]
enum Outcome {
    Returned(Value),
    Shelved(Shelved),
    Failed(Error),
}

thread_local!(static CURRENT: OnceCell<Arc<Job>> = const { OnceCell::new() });

impl Job {
    /// When it ended, and its error if it failed.
    pub fn ending(&self) -> Option<(i64, Option<Error>)> {
        let error = |outcome: &Outcome| {
            if let Outcome::Failed(error) = outcome { Some(error.clone()) } else { None }
        };
        self.outcome.lock().as_ref().map(|(ended, outcome)| (*ended, error(outcome)))
    }

    /// `None` while it runs.
    pub fn result(&self) -> Option<Result<Value>> {
        let (_, outcome) = self.outcome.lock().clone()?;
        Some(match outcome {
            Outcome::Returned(value) => Ok(value),
            Outcome::Shelved(shelved) => shelved.get(),
            Outcome::Failed(error) => Err(error),
        })
    }

    /// What it has printed, each line with its time.
    pub fn messages(&self) -> Result<String> {
        self.messages.text()
    }

    pub fn wait(&self, host: &mut dyn Host) -> Result<()> {
        let waiting = self.thread.awaited();
        scheduler::wait_until(host, &|| {
            if self.is_done() { Ok(true) } else { waiting.check().map(|()| false) }
        })
    }

    fn is_done(&self) -> bool {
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

/// Keeps a line that the script prints, if this thread runs a job.
pub fn note_print(clock: &Clock, line: &str) {
    CURRENT.with(|job| job.get().map(|job| job.messages.print(clock.local_nanos(), line)));
}

/// The jobs of one runtime.
#[derive(Default)]
pub struct Jobs {
    register: Mutex<Register>,
    results: Mutex<Results>,
    schedule: Schedule,
}

#[derive(Default)]
struct Register {
    /// In order of submission.
    by_id: IndexMap<String, Arc<Job>>,
    running: Vec<Arc<Job>>,
    submitted: usize,
}

#[derive(Default)]
struct Results {
    /// Oldest first, each with its weight.
    in_memory: VecDeque<(Weak<Job>, usize)>,
    bytes: usize,
    shelf: Shelf,
}

impl Jobs {
    pub fn find(&self, id: &str) -> Result<Arc<Job>> {
        let register = self.register.lock();
        match register.by_id.get(id) {
            Some(job) => Ok(job.clone()),
            None if register.submitted > register.by_id.len() => {
                bail!(
                    "there is no job '{id}' among the latest {KEPT_JOBS}, and older ones are \
                     forgotten"
                )
            }
            None => bail!("there is no job '{id}'"),
        }
    }

    /// The last `count` that were submitted, oldest first.
    pub fn latest(&self, count: usize) -> Vec<Arc<Job>> {
        let by_id = &self.register.lock().by_id;
        by_id[by_id.len().saturating_sub(count)..].values().cloned().collect()
    }

    pub fn running(&self) -> usize {
        self.register.lock().running.len()
    }

    pub fn cancel_all(&self) {
        self.schedule.stop();
        self.register.lock().running.iter().for_each(|job| job.cancel());
    }

    fn finish(&self, job: &Arc<Job>, ended: i64, result: Result<Value>) {
        // An error holds the text of its script.
        let script_bytes =
            |error: &Error| error.span.source.as_ref().map_or(0, |source| source.text.len());
        let weight = result.as_ref().map_or_else(script_bytes, shelf::weight);
        let last_line =
            result.as_ref().map_or_else(Error::to_string, |_| "The job is done.".into());
        job.messages.add(ended, &last_line);
        let mut results = self.results.lock();
        job.messages.shelve(&mut results.shelf);
        results.make_room(weight);
        if weight > 0 {
            results.in_memory.push_back((Arc::downgrade(job), weight));
            results.bytes += weight;
        }
        let mut register = self.register.lock();
        *job.outcome.lock() = Some((ended, result.map_or_else(Outcome::Failed, Outcome::Returned)));
        register.running.retain(|other| !Arc::ptr_eq(job, other));
        register.forget_oldest();
    }
}

impl Register {
    fn add(&mut self, job: Arc<Job>) {
        self.submitted += 1;
        self.running.push(job.clone());
        self.by_id.insert(job.id.clone(), job);
    }

    /// A scheduled job's runs keep the files of those in earlier processes.
    fn free_id(&self, runtime: &Runtime, Submission { id, by, .. }: &Submission) -> String {
        let is_free = |id: &String| !self.by_id.contains_key(id);
        let found = match by {
            Submitter::Script => {
                let numbered = (self.submitted..).map(|number| format!("{id}{number:04}"));
                std::iter::once(id.to_string()).chain(numbered).find(is_free)
            }
            Submitter::Schedule => schedule::dated_ids(runtime, id)
                .find(|id| is_free(id) && !messages::message_file(&runtime.home, id).exists()),
        };
        found.unwrap_or_default()
    }

    /// Many go at once, because removing one moves all the others.
    fn forget_oldest(&mut self) {
        let mut excess = (self.by_id.len() - self.running.len()).saturating_sub(KEPT_JOBS);
        if excess >= KEPT_JOBS / 16 {
            self.by_id.retain(|_, job| {
                let is_forgotten = excess > 0 && job.is_done();
                excess -= usize::from(is_forgotten);
                if is_forgotten && job.by == Submitter::Script {
                    job.messages.delete_file();
                }
                !is_forgotten
            });
        }
    }
}

impl Results {
    /// Moves the oldest results to disk until another fits. One that cannot be written stays where
    /// it is.
    fn make_room(&mut self, weight: usize) {
        let budget = RESULT_BYTES.min(memory::limit() / 16);
        while (self.bytes + weight > budget || self.in_memory.len() > KEPT_JOBS)
            && let Some((job, own_weight)) = self.in_memory.pop_front()
        {
            self.bytes -= own_weight;
            if let Some(job) = job.upgrade()
                && let Some((_, outcome)) = &mut *job.outcome.lock()
            {
                match outcome {
                    Outcome::Returned(value) if let Some(shelved) = self.shelf.put(value) => {
                        *outcome = Outcome::Shelved(shelved)
                    }
                    Outcome::Failed(error) => (error.span, error.trace) = Default::default(),
                    _ => {}
                }
            }
        }
    }
}

/// Starts a job and gives its id, which has a suffix if the one asked for was taken.
pub fn submit(
    host: &mut dyn Host,
    id: &str,
    description: String,
    function: Function,
    mut args: Vec<Value>,
) -> Result<String> {
    let submission = Submission { id, description, by: Submitter::Script };
    start(host, submission, move |host, _| host.call(&function, &mut args))
}

/// A script that names no home folder should not find that a job has made one.
fn new_messages(host: &mut dyn Host, id: &str, by: Submitter) -> Messages {
    let runtime = host.runtime().clone();
    let is_served = runtime.clients.listener.get().is_some();
    if by == Submitter::Script && !is_served && !runtime.home.is_chosen() {
        return Messages::default();
    }
    let warn = |error: &Error| host.warn(&format!("a job's messages are not stored: {error}"));
    Messages::stored(&runtime.home, id).inspect_err(warn).unwrap_or_default()
}

/// `work` is given the job's session and id.
fn start(
    host: &mut dyn Host,
    submission: Submission,
    work: impl FnOnce(&mut dyn Host, &str) -> Result<Value> + Send + 'static,
) -> Result<String> {
    let (streams, runtime) = (Streams::of(host), host.runtime().clone());
    if runtime.home.task.get().is_some() {
        return Err(Error::refused_in_task("start a job"));
    }
    let clock = &runtime.clock;
    let mut register = streams.jobs.register.lock();
    if register.running.len() >= MAX_RUNNING {
        bail!("too many jobs: at most {MAX_RUNNING} can run at once");
    }
    let (id, Submission { description, by, .. }) =
        (register.free_id(&runtime, &submission), submission);
    let (started, messages) = (clock.local_nanos(), new_messages(host, &id, by));
    messages.add(started, &format!("Start the job [{id}]: {description}"));
    let job =
        Arc::new(Job { id: id.clone(), description, started, messages, by, ..Job::default() });
    let (mut session, own_job, own_streams, takes_turns) =
        (host.fork(), job.clone(), streams.clone(), clock.is_virtual());
    let run = move || {
        let running = own_job.thread.hold();
        if takes_turns {
            own_streams.scheduler.wait_for_turn();
        }
        CURRENT.with(|current| current.set(own_job.clone())).ok();
        let result =
            check_cancelled().and_then(|()| contain_panic(|| work(&mut *session, &own_job.id)));
        if let (Ok(value), Submitter::Schedule) = (&result, by)
            && let Err(error) = own_job.messages.store_result(value)
        {
            session.warn(&format!("a job's result is not stored: {error}"));
        }
        if let (Err(error), false) = (&result, own_job.cancelled.swap(false, Relaxed)) {
            session.report(&error.clone().context(format!("job '{}'", own_job.id)));
        }
        drop(running);
        own_streams.jobs.finish(&own_job, session.runtime().clock.local_nanos(), result);
        if takes_turns {
            own_streams.scheduler.unblock(&*session);
            // An interruption must not leave every other thread waiting for a turn.
            while own_streams.scheduler.pass_turn(&mut *session).is_err() {}
        }
    };
    let thread = std::thread::Builder::new().name(format!("job {}", register.submitted));
    let thread = thread.stack_size(STACK_BYTES).spawn(memory::on_same_budget(run));
    let thread = thread.map_err(|cause| error!("cannot start a thread for the job: {cause}"))?;
    register.add(job);
    drop(register);
    if takes_turns {
        streams.scheduler.admit(host, thread.thread().id());
        let now = host.runtime().clock.utc_nanos();
        scheduler::sleep_until(host, now)?;
    }
    Ok(id)
}

/// For the end of a run: no scheduled job starts after this.
pub fn wait_for_all(host: &mut dyn Host) -> Result<()> {
    let streams = Streams::of(host);
    streams.jobs.schedule.stop();
    scheduler::wait_until(host, &|| Ok(streams.jobs.running() == 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_finished_jobs_are_forgotten() {
        let jobs = Jobs::default();
        for number in 0..2 * KEPT_JOBS {
            let job = Arc::new(Job { id: number.to_string(), ..Job::default() });
            jobs.register.lock().add(job.clone());
            if number > 0 {
                jobs.finish(&job, 0, Ok(Value::NULL));
            }
        }
        assert!(jobs.latest(usize::MAX).len() < KEPT_JOBS * 11 / 10);
        assert!(jobs.find("0").is_ok() && jobs.find(&KEPT_JOBS.to_string()).is_ok());
        assert!(jobs.find("1").is_err_and(|error| error.message.contains("forgotten")));
    }
}
