//! Time: one heap of deadlines for throttles, engines and sleeping jobs, on either clock.
//!
//! On the real clock a background thread fires the deadlines. On the virtual clock only one thread
//! runs at a time, and whichever sleeps moves the clock from deadline to deadline until it is some
//! thread's turn to wake.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::thread::{self, ThreadId};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::Streams;
use super::delivery::{contain_panic, is_inside_delivery};
use crate::column::calendar::NANOS_PER_MILLI;
use crate::column::memory;
use crate::error::{Result, bail};
use crate::function::{Host, STACK_BYTES};

/// A real sleep checks this often whether it was interrupted.
const SLICE_NANOS: i64 = 20 * NANOS_PER_MILLI;
const WAITS_FOR_EVER: &str = "this would wait for ever: nothing else can run until it returns";

/// Something that has work to do at a deadline.
pub trait Timer: Send + Sync {
    /// Called at or after a deadline that it asked for. Deadlines are never withdrawn, so it must
    /// check that it is due.
    fn fire(self: Arc<Self>, host: &mut dyn Host, streams: &Streams) -> Result<()>;
}

enum Event {
    Fire(Weak<dyn Timer>),
    Wake(ThreadId),
}

#[derive(Default)]
struct Agenda {
    /// By deadline, then in the order asked.
    events: BTreeMap<(i64, u64), Event>,
    asked: u64,
    /// Threads whose turn has come on the virtual clock.
    woken: Vec<ThreadId>,
    /// Threads that wait on the virtual clock for a condition, and test it again once something
    /// else has run.
    blocked: Vec<ThreadId>,
    /// One of those, woken because nothing else is left to run.
    stuck: Option<ThreadId>,
    has_thread: bool,
    stopped: bool,
}

impl Agenda {
    fn add(&mut self, deadline: i64, event: Event) {
        self.asked += 1;
        self.events.insert((deadline, self.asked), event);
    }

    fn unblock(&mut self, now: i64) {
        for thread in std::mem::take(&mut self.blocked) {
            self.add(now, Event::Wake(thread));
        }
    }
}

/// The deadlines of one runtime, earliest first.
#[derive(Default)]
pub struct Scheduler {
    agenda: Mutex<Agenda>,
    changed: Condvar,
}

impl Scheduler {
    pub fn schedule(&self, host: &dyn Host, deadline: i64, timer: Weak<dyn Timer>) {
        let mut agenda = self.agenda.lock();
        agenda.add(deadline, Event::Fire(timer));
        if !host.runtime().clock.is_virtual() && !agenda.has_thread {
            let mut host = host.fork();
            let fire_when_due = move || Streams::of(&*host).scheduler.fire_when_due(&mut *host);
            agenda.has_thread = thread::Builder::new()
                .name("timers".into())
                .stack_size(STACK_BYTES)
                .spawn(memory::on_same_budget(fire_when_due))
                .is_ok();
        }
        self.changed.notify_all();
    }

    pub fn stop(&self) {
        let mut agenda = self.agenda.lock();
        agenda.stopped = true;
        agenda.events.clear();
        self.changed.notify_all();
    }

    fn fire_when_due(&self, host: &mut dyn Host) {
        let mut agenda = self.agenda.lock();
        while !agenda.stopped {
            let now = host.runtime().clock.utc_nanos();
            match agenda.events.first_entry() {
                Some(entry) if entry.key().0 <= now => {
                    let event = entry.remove();
                    parking_lot::MutexGuard::unlocked(&mut agenda, || fire(host, event));
                }
                Some(entry) => {
                    let wait = Duration::from_nanos((entry.key().0 - now) as u64);
                    self.changed.wait_for(&mut agenda, wait);
                }
                None => self.changed.wait(&mut agenda),
            }
        }
    }

    /// Gives a thread that has not run yet a turn at the present virtual time.
    pub(super) fn admit(&self, host: &dyn Host, thread: ThreadId) {
        self.agenda.lock().add(host.runtime().clock.utc_nanos(), Event::Wake(thread));
    }

    pub(super) fn wait_for_turn(&self) {
        let me = thread::current().id();
        let mut agenda = self.agenda.lock();
        while !agenda.stopped && !agenda.woken.contains(&me) {
            self.changed.wait(&mut agenda);
        }
        agenda.woken.retain(|&thread| thread != me);
    }

    /// Lets the threads that wait for a condition test it again, since this one has done something.
    pub(super) fn unblock(&self, host: &dyn Host) {
        self.agenda.lock().unblock(host.runtime().clock.utc_nanos());
    }

    /// Fires virtual deadlines in order until one wakes a thread, which may be this one.
    pub(super) fn pass_turn(&self, host: &mut dyn Host) -> Result<()> {
        loop {
            let mut agenda = self.agenda.lock();
            let Some(((deadline, _), event)) = agenda.events.pop_first() else {
                let stuck = agenda.blocked.pop();
                agenda.stuck = stuck;
                agenda.woken.extend(stuck);
                self.changed.notify_all();
                return Ok(());
            };
            host.runtime().clock.advance_to(deadline);
            if let Event::Wake(thread) = event {
                agenda.woken.push(thread);
                self.changed.notify_all();
                return Ok(());
            }
            drop(agenda);
            fire(host, event);
            self.unblock(host);
            host.poll()?;
        }
    }

    /// Lets other threads and timers run until a deadline, or with none, until one of them has run.
    fn yield_virtually(&self, host: &mut dyn Host, deadline: Option<i64>) -> Result<()> {
        let me = thread::current().id();
        match deadline {
            Some(deadline) => self.agenda.lock().add(deadline, Event::Wake(me)),
            None => self.agenda.lock().blocked.push(me),
        }
        if let Err(interrupted) = self.pass_turn(host) {
            let mut agenda = self.agenda.lock();
            agenda.events.retain(|_, event| !matches!(event, Event::Wake(thread) if *thread == me));
            agenda.blocked.retain(|&thread| thread != me);
            return Err(interrupted);
        }
        self.wait_for_turn();
        if self.agenda.lock().stuck.take_if(|thread| *thread == me).is_some() {
            bail!("{WAITS_FOR_EVER}");
        }
        Ok(())
    }
}

fn fire(host: &mut dyn Host, event: Event) {
    if let Event::Fire(timer) = event
        && let Some(timer) = timer.upgrade()
    {
        let streams = Streams::of(host);
        if let Err(error) =
            contain_panic(|| streams.delivery.after(host, |host| timer.fire(host, &streams)))
        {
            host.report(&error);
        }
    }
}

/// Sleeps until a time in UTC nanoseconds, while timers and jobs go on.
pub fn sleep_until(host: &mut dyn Host, deadline: i64) -> Result<()> {
    Streams::catch_up(host)?;
    let runtime = host.runtime().clone();
    if runtime.clock.is_virtual() {
        // A handler holds up all other delivery while it sleeps, as it would on a server with one
        // worker.
        if is_inside_delivery() {
            runtime.clock.advance_to(deadline);
        } else {
            let scheduler = &Streams::of(host).scheduler;
            scheduler.unblock(host);
            scheduler.yield_virtually(host, Some(deadline))?;
        }
    }
    loop {
        host.poll()?;
        super::jobs::check_cancelled()?;
        match deadline.saturating_sub(runtime.clock.utc_nanos()) {
            left @ 1.. if !runtime.clock.is_virtual() => {
                thread::sleep(Duration::from_nanos(left.min(SLICE_NANOS) as u64))
            }
            _ => return Streams::catch_up(host),
        }
    }
}

/// Sleeps until a condition holds that only a job or a timer can bring about.
pub fn wait_until(host: &mut dyn Host, condition: &dyn Fn() -> Result<bool>) -> Result<()> {
    let (runtime, streams) = (host.runtime().clone(), Streams::of(host));
    if runtime.clock.is_virtual() {
        streams.scheduler.unblock(host);
    }
    while !condition()? {
        if !runtime.clock.is_virtual() {
            sleep_until(host, runtime.clock.utc_nanos() + NANOS_PER_MILLI / 2)?;
        } else if is_inside_delivery() {
            bail!("{WAITS_FOR_EVER}");
        } else {
            Streams::catch_up(host)?;
            streams.scheduler.yield_virtually(host, None)?;
            host.poll()?;
        }
    }
    Ok(())
}
