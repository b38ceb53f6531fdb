//! Scheduled jobs. The home folder has the list. A process runs those that it has scheduled itself,
//! and the rest only if it asks to, so that no script finds another's job running beside it.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use ahash::AHashMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Submission, Submitter};
use crate::column::calendar::{Date, NANOS_PER_DAY, NANOS_PER_SECOND};
use crate::error::{Result, bail};
use crate::function::Host;
use crate::io::checksummed::Format;
use crate::io::stored_function::StoredFunction;
use crate::io::stored_list::StoredList;
use crate::runtime::Runtime;
use crate::stream::Streams;
use crate::stream::scheduler::Timer;
use crate::value::Value;

const JOBS: StoredList = StoredList {
    file: "scheduled.jobs",
    format: Format { magic: *b"VQSJ", version: 1, name: "list of scheduled jobs" },
};
const NANOS_PER_MINUTE: i64 = 60 * NANOS_PER_SECOND;
const MINUTES_PER_DAY: i64 = NANOS_PER_DAY / NANOS_PER_MINUTE;

/// What a timetable's days count.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Frequency {
    Daily,
    Weekly,
    Monthly,
}

impl Frequency {
    pub const NAMES: [(&str, Frequency); 3] =
        [("D", Frequency::Daily), ("W", Frequency::Weekly), ("M", Frequency::Monthly)];
}

/// When a job runs, in local time.
#[derive(Clone, Serialize, Deserialize)]
pub struct Timetable {
    /// From midnight, ascending.
    pub minutes: Vec<i64>,
    pub first_day: i64,
    pub last_day: i64,
    pub frequency: Frequency,
    /// Weekdays from 0 for Sunday, or days of the month.
    pub days: Vec<i64>,
}

impl Timetable {
    fn has_day(&self, day: i64) -> bool {
        // Day 0 is a Thursday.
        let weekday = (day + 4).rem_euclid(7);
        match self.frequency {
            Frequency::Daily => true,
            Frequency::Weekly => self.days.contains(&weekday),
            Frequency::Monthly => {
                Date::from_days(day).is_some_and(|date| self.days.contains(&date.day.into()))
            }
        }
    }

    /// The first run after a time, in nanoseconds.
    fn next_after(&self, time: i64) -> Option<i64> {
        let now = time.div_euclid(NANOS_PER_MINUTE);
        let last_day = self.last_day.min(i64::MAX / NANOS_PER_DAY - 2);
        let days = self.first_day.max(now.div_euclid(MINUTES_PER_DAY))..=last_day;
        let runs = |day: i64| self.minutes.iter().map(move |minute| day * MINUTES_PER_DAY + minute);
        let next = days.filter(|&day| self.has_day(day)).flat_map(runs).find(|&run| run > now)?;
        Some(next * NANOS_PER_MINUTE)
    }
}

/// One scheduled job, as it is stored.
#[derive(Clone, Serialize, Deserialize)]
pub struct ScheduledJob {
    pub id: String,
    pub description: String,
    pub function: StoredFunction,
    pub on_complete: Option<StoredFunction>,
    pub timetable: Timetable,
}

/// The scheduled jobs that this process runs, by id. `None` once it is ending.
pub struct Schedule(Mutex<Option<AHashMap<String, Arc<Waiting>>>>);

impl Default for Schedule {
    fn default() -> Schedule {
        Schedule(Some(AHashMap::new()).into())
    }
}

impl Schedule {
    /// No run starts after this, so waiting for the running ones comes to an end.
    pub(super) fn stop(&self) {
        *self.0.lock() = None;
    }
}

/// A job that waits for its next run. Dropping it withdraws that run.
struct Waiting {
    job: ScheduledJob,
    /// Local time in nanoseconds.
    due: AtomicI64,
}

impl Waiting {
    fn wait(self: &Arc<Self>, host: &dyn Host) {
        let clock = &host.runtime().clock;
        let mut deadline = self.due.load(Relaxed) + clock.zone_nanos();
        if !clock.is_virtual() {
            // Summer time may begin, or the machine may sleep, before the time comes.
            deadline = deadline.min(clock.utc_nanos() + NANOS_PER_MINUTE);
        }
        let timer: Weak<Waiting> = Arc::downgrade(self);
        Streams::of(host).scheduler.schedule(host, deadline, timer);
    }

    fn wait_for_next(self: &Arc<Self>, host: &dyn Host) {
        if let Some(next) = self.job.timetable.next_after(host.runtime().clock.local_nanos()) {
            self.due.store(next, Relaxed);
            self.wait(host);
        }
    }
}

impl Timer for Waiting {
    fn fire(self: Arc<Self>, host: &mut dyn Host, _: &Streams) -> Result<()> {
        if host.runtime().clock.local_nanos() < self.due.load(Relaxed) {
            self.wait(host);
            return Ok(());
        }
        self.wait_for_next(host);
        let job = self.job.clone();
        let submission = Submission {
            id: &self.job.id,
            description: job.description.clone(),
            by: Submitter::Schedule,
        };
        super::start(host, submission, move |host, id| job.run(host, id)).map(drop)
    }
}

impl ScheduledJob {
    fn run(&self, host: &mut dyn Host, id: &str) -> Result<Value> {
        let result = self.function.define(host).and_then(|function| host.call(&function, &mut []));
        let Some(on_complete) = &self.on_complete else { return result };
        let told = match &result {
            Ok(Value::Nothing) => Value::NULL,
            Ok(value) => value.clone(),
            Err(error) => error.to_string().into(),
        };
        let args = &mut [id.into(), self.description.as_str().into(), result.is_ok().into(), told];
        let called = on_complete.define(host).and_then(|function| host.call(&function, args));
        result.and_then(|value| called.map(|_| value).map_err(|error| error.context("onComplete")))
    }
}

/// An id, then the id with today's date, then that with 000, 001 and so on.
pub(super) fn dated_ids(runtime: &Runtime, id: &str) -> impl Iterator<Item = String> + use<> {
    let today = chrono::DateTime::from_timestamp_nanos(runtime.clock.local_nanos());
    let dated = format!("{id}{}", today.format("%Y%m%d"));
    [id.to_owned(), dated.clone()].into_iter().chain((0..).map(move |n| format!("{dated}{n:03}")))
}

pub fn all(runtime: &Runtime) -> Result<Vec<ScheduledJob>> {
    JOBS.read(&runtime.home)
}

fn begin_waiting(host: &dyn Host, job: ScheduledJob) {
    if let Some(waiting) = &mut *Streams::of(host).jobs.schedule.0.lock()
        && !waiting.contains_key(&job.id)
    {
        let own = Arc::new(Waiting { job, due: 0.into() });
        own.wait_for_next(host);
        waiting.insert(own.job.id.clone(), own);
    }
}

/// Gives the job's id, which has a suffix if the one asked for was taken.
pub fn add(host: &dyn Host, mut job: ScheduledJob) -> Result<String> {
    let runtime = host.runtime();
    let add = |jobs: &mut Vec<ScheduledJob>| {
        let is_free = |id: &String| jobs.iter().all(|other| other.id != *id);
        job.id = dated_ids(runtime, &job.id).find(is_free).unwrap_or_default();
        jobs.push(job.clone());
        Ok(job)
    };
    Ok(JOBS.change(&runtime.home, add, |job| begin_waiting(host, job.clone()))?.id)
}

pub fn remove(host: &dyn Host, id: &str) -> Result<()> {
    if all(host.runtime())?.iter().all(|job| job.id != id) {
        bail!("there is no scheduled job '{id}'");
    }
    let remove = |jobs: &mut Vec<ScheduledJob>| {
        jobs.retain(|job| job.id != id);
        Ok(())
    };
    JOBS.change(&host.runtime().home, remove, |()| {
        Streams::of(host).jobs.schedule.0.lock().as_mut().map(|waiting| waiting.remove(id));
    })
}

/// Runs the home folder's jobs from now on, and tells how many there are. It takes the folder, so
/// that no two processes run them.
pub fn start_stored(host: &dyn Host) -> Result<usize> {
    let runtime = host.runtime();
    if all(runtime)?.is_empty() {
        return Ok(0);
    }
    runtime.home.claim(&runtime.home.folder())?;
    Ok(all(runtime)?.into_iter().map(|job| begin_waiting(host, job)).count())
}
