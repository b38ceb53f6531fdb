//! Taking a checkpoint, and deciding when.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use super::file::{Contents, Entry, File, Head, Maker, Place};
use super::members::Standing;
use super::{Book, Checkpoints, after};
use crate::column::Frame;
use crate::error::{Result, bail};
use crate::function::Host;
use crate::io::provisional::Output;
use crate::io::{database, disk};
use crate::runtime::Runtime;
use crate::stream::operator::Handle;
use crate::stream::{contain_panic, delivery};

/// The pipeline runs at least this many times as long as a checkpoint holds it up.
const RUN_TO_PAUSE: u32 = 4;
/// How soon a checkpoint is tried again when a handler or an engine was in the way.
const RETRY: Duration = Duration::from_millis(10);
/// How long a pipeline must not have grown to count as built.
const SETTLED: Duration = Duration::from_millis(250);
/// How long rows wait for a missing engine or subscription before the user is told.
const SILENCE: Duration = Duration::from_secs(5);

/// How an attempt at a checkpoint ended, short of a fault.
pub(super) enum Attempt {
    /// With how long it held up the pipeline.
    Taken(Duration),
    NotDue,
    Busy,
    InsideHandler,
    Over,
}

impl Attempt {
    pub(super) fn into_result(self) -> Result<()> {
        match self {
            Attempt::Taken(_) | Attempt::NotDue => Ok(()),
            Attempt::Busy => bail!("a handler or an engine is busy: try again"),
            Attempt::InsideHandler => bail!("none can be taken within a handler or an engine"),
            Attempt::Over => bail!("a handler has failed, or the run has ended"),
        }
    }
}

impl Checkpoints {
    /// The life of the checkpoints' thread. A fault is reported once, and tried again.
    pub(super) fn take_when_due(&self, host: &mut dyn Host, woken: &Receiver<()>) {
        let (mut wait, mut is_failing, mut has_told) = (self.interval, false, false);
        let mut due = Instant::now().checked_add(wait);
        loop {
            let left = due.map_or(SILENCE, |due| due.saturating_duration_since(Instant::now()));
            let is_hurried = woken.recv_timeout(left.min(SILENCE)).is_ok();
            if self.is_replay_due.swap(false, Relaxed) {
                contain_panic(|| self.replay(host)).unwrap_or_else(|error| host.report(&error));
            }
            has_told = has_told || self.warn_of_absence(host, SILENCE);
            if !is_hurried && left > SILENCE {
                continue;
            }
            let attempt = contain_panic(|| self.take_if_due());
            wait = match &attempt {
                Ok(Attempt::Over) => return,
                Ok(Attempt::Taken(pause)) => self.interval.max(*pause * RUN_TO_PAUSE),
                Ok(Attempt::Busy) => RETRY,
                _ => self.interval,
            };
            if let (Err(error), false) = (&attempt, is_failing) {
                host.report(&error.clone().context("cannot take a checkpoint"));
            }
            (is_failing, due) = (attempt.is_err(), Instant::now().checked_add(wait));
        }
    }

    fn take_if_due(&self) -> Result<Attempt> {
        let is_due = |book: &Book| self.is_stale.load(Relaxed) && !self.is_being_built(book);
        match &*self.book.lock() {
            book if book.is_over => return Ok(Attempt::Over),
            book if !is_due(book) => return Ok(Attempt::NotDue),
            _ => {}
        }
        // Most of the waiting for the disk is done here, while the pipeline still runs.
        self.runtime.upgrade().map_or(Ok(()), |runtime| sync_logs(&runtime))?;
        self.take(is_due)
    }

    /// A stage that subscribes later may want the rows that an earlier one has put in a table in
    /// memory. After a crash it gets them only if no checkpoint has passed them.
    fn is_being_built(&self, book: &Book) -> bool {
        book.members.iter().any(|member| member.is_awaited(Maker::Script))
            || self.has_rows_in_memory.load(Relaxed)
                && (book.subscribing > 0 || book.grown_at.elapsed() < SETTLED)
    }

    /// Takes the last checkpoint of a run that has delivered all that it can.
    pub fn take_last(&self) -> Result<()> {
        match self.take(|_| true)? {
            Attempt::Over => Ok(()),
            attempt => attempt.into_result().map_err(|why| why.context("cannot take a checkpoint")),
        }
    }

    /// Takes one if the moment allows, as the process is being ended from outside.
    pub fn take_if_possible(&self) -> Result<()> {
        self.take_if_due().map(drop)
    }

    /// Stops deliveries and engines, saves everything, and makes the provisional rows final.
    pub(super) fn take(&self, is_due: impl Fn(&Book) -> bool) -> Result<Attempt> {
        let Some(runtime) = self.runtime.upgrade() else { return Ok(Attempt::Over) };
        if delivery::is_inside_delivery() {
            return Ok(Attempt::InsideHandler);
        }
        let Some(_pause) = runtime.streams.delivery.pause() else { return Ok(Attempt::Busy) };
        self.take_paused(&runtime, is_due)
    }

    pub(super) fn take_paused(
        &self,
        runtime: &Runtime,
        is_due: impl Fn(&Book) -> bool,
    ) -> Result<Attempt> {
        let (started, mut book) = (Instant::now(), self.book.lock());
        if book.is_over {
            return Ok(Attempt::Over);
        }
        if !is_due(&book) {
            return Ok(Attempt::NotDue);
        }
        // An engine locks those that it writes to, which were made before it.
        let engines: Vec<Arc<Handle>> =
            book.members.iter().rev().filter_map(|member| member.engine().cloned()).collect();
        let Some(mut paused) = engines.iter().map(|own| own.pause()).collect::<Option<Vec<_>>>()
        else {
            return Ok(Attempt::Busy);
        };
        self.is_stale.store(false, Relaxed);
        let mut save = |book: &mut Book| {
            let (mut entries, mut engines) = (Vec::new(), paused.iter_mut().rev());
            for member in &book.members {
                let mut entry = member.entry.clone();
                let frames = match (&member.standing, &mut entry.place) {
                    (Standing::Engine(_), place) if let Some(engine) = engines.next() => {
                        let (own, state) = engine.save().map_err(|why| why.context(&entry.name))?;
                        (*place, entry.barrier) = (Place::Engine(own), 0);
                        state
                    }
                    (Standing::Subscription(subscription), Place::Subscription(place)) => {
                        (place.offset, entry.barrier) = (subscription.progress().offset, 0);
                        subscription.rows_at_risk()?
                    }
                    _ => member.frames().to_vec(),
                };
                entries.push((entry, frames));
            }
            self.write(runtime, book, entries)
        };
        save(&mut book).inspect_err(|_| self.is_stale.store(true, Relaxed))?;
        let pause = started.elapsed();
        // No log has a provisional row now, which is seldom so while the pipeline runs.
        database::merge_long_logs(runtime).map(|()| Attempt::Taken(pause))
    }

    fn write(
        &self,
        runtime: &Runtime,
        book: &mut Book,
        entries: Vec<(Entry, Vec<Frame>)>,
    ) -> Result<()> {
        sync_logs(runtime)?;
        let omits_rows = self.has_rows_in_memory.load(Relaxed);
        let is_there = |output: &&Output| output.folder(&self.home).exists();
        let contents = Contents {
            head: Head { id: after(book.head.id), omits_rows },
            outputs: book.outputs.iter().filter(is_there).cloned().collect(),
            entries,
        };
        book.file.close();
        book.file = File::create(&self.path, &contents)?;
        self.id.store(contents.head.id, Relaxed);
        (book.head, book.outputs) = (contents.head, contents.outputs);
        for (member, (entry, _)) in book.members.iter_mut().zip(contents.entries) {
            member.settle(entry);
        }
        for table in runtime.streams.persisted_tables() {
            table.keep_from(|name| book.first_needed(name));
        }
        Ok(())
    }
}

/// Puts every stored row on the disk itself, as a checkpoint must be ahead of none.
fn sync_logs(runtime: &Runtime) -> Result<()> {
    let mut logs: Vec<PathBuf> = database::open_logs(runtime);
    for table in runtime.streams.persisted_tables() {
        logs.extend(table.with_disk(|disk, _| disk.log.open_file().to_owned())?);
    }
    logs.iter().try_for_each(|log| disk::sync(log))
}
