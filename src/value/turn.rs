//! Turns: the write locks of tables and `syncDict`s. Readers take a snapshot instead, and never
//! wait.
//!
//! A statement keeps its turn while script code runs, and that code may want anything else. So
//! every wait that can last as long as script code does is listed here, and one that would close a
//! circle fails instead of hanging.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use smallvec::SmallVec;

use crate::error::{Error, Result, bail};
use crate::function::Host;

/// A newcomer may take a free turn ahead of a thread that has waited less than this, which saves a
/// switch of threads.
const OVERDUE: Duration = Duration::from_millis(1);
/// How long a thread leaves a turn free for one that came earlier but still lacks another turn.
const COURTESY: Duration = Duration::from_millis(100);
const NOBODY: u64 = 0;
const DRIVER: u64 = u64::MAX;

/// In order of arrival. Turns change hands only under this lock.
static WAITERS: Mutex<Vec<Waiter>> = Mutex::new(Vec::new());
static RELEASED: Condvar = Condvar::new();

thread_local! {
    static THREAD: Cell<u64> = const { Cell::new(NOBODY) };
    static TURNS_HELD: Cell<usize> = const { Cell::new(0) };
}

#[inline]
fn this_thread() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(NOBODY + 1);
    if THREAD.get() == NOBODY {
        THREAD.set(NEXT.fetch_add(1, Relaxed));
    }
    THREAD.get()
}

/// The thread that has something that others may wait for: a turn, an engine, or a job's result.
#[derive(Debug, Clone, Default)]
pub struct Holder(Arc<AtomicU64>);

impl Holder {
    #[inline]
    fn thread(&self) -> u64 {
        self.0.load(Relaxed)
    }

    fn is(&self, other: &Holder) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub fn is_this_thread(&self) -> bool {
        self.thread() == this_thread()
    }

    /// Names this thread as the holder until the guard is dropped.
    #[inline]
    pub fn hold(&self) -> Holding<'_> {
        self.0.store(this_thread(), Relaxed);
        Holding(self)
    }

    /// Lists this thread as waiting for the holder until the guard is dropped.
    pub fn awaited(&self) -> Waiting {
        Waiting::list(&mut WAITERS.lock(), SmallVec::from_elem(self.clone(), 1))
    }
}

/// A guard that names this thread as a [`Holder`] until it is dropped.
pub struct Holding<'a>(&'a Holder);

impl Drop for Holding<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.0.store(NOBODY, Relaxed);
    }
}

type Holders = SmallVec<[Holder; 1]>;

struct Waiter {
    thread: u64,
    wanted: Holders,
    since: Instant,
}

/// A guard that lists this thread among those that wait, until it is dropped.
pub struct Waiting(());

impl Waiting {
    fn list(waiters: &mut Vec<Waiter>, wanted: Holders) -> Waiting {
        waiters.push(Waiter { thread: this_thread(), wanted, since: Instant::now() });
        Waiting(())
    }

    /// Fails if what this thread waits for is waiting, through any number of others, for this
    /// thread.
    pub fn check(&self) -> Result<()> {
        check_for_deadlock(&WAITERS.lock())
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        let mut waiters = WAITERS.lock();
        if let Some(own) = waiters.iter().rposition(|waiter| waiter.thread == this_thread()) {
            waiters.remove(own);
        }
    }
}

fn check_for_deadlock(waiters: &[Waiter]) -> Result<()> {
    let (mut unvisited, mut reached) = (vec![this_thread()], Vec::new());
    while let Some(thread) = unvisited.pop() {
        let wanted = waiters
            .iter()
            .filter(|waiter| waiter.thread == thread)
            .flat_map(|waiter| &waiter.wanted);
        for holder in wanted.map(Holder::thread) {
            if holder == this_thread() {
                let help = "a function that a statement calls changes, feeds or waits for \
                    something else: do that in a statement of its own";
                let cause = "deadlock: this waits for a session or job that is waiting for it";
                return Err(Error::new(cause).with_help(Some(help.into())));
            }
            if !reached.contains(&holder) {
                reached.push(holder);
                unvisited.push(holder);
            }
        }
    }
    Ok(())
}

/// The right to change one table or dictionary. Clones are the same turn, and its holder may take
/// it again.
#[derive(Debug, Clone, Default)]
pub struct Turn {
    holder: Holder,
    is_changing: Arc<AtomicBool>,
    /// In a task, what the object is called if it is a copy of the driver's.
    copy_of: Option<Arc<str>>,
}

impl Turn {
    /// The turn of a task's copy of something. It stays with the driver, so that every write fails.
    pub fn of_copy(name: &str) -> Turn {
        let holder = Holder(Arc::new(DRIVER.into()));
        Turn { holder, copy_of: Some(name.into()), ..Turn::default() }
    }

    pub fn is_of_copy(&self) -> bool {
        self.copy_of.is_some()
    }

    pub fn is(&self, other: &Turn) -> bool {
        self.holder.is(&other.holder)
    }

    #[inline]
    pub fn is_with_another_thread(&self) -> bool {
        let holder = self.holder.thread();
        holder != NOBODY && holder != this_thread()
    }

    /// Whether this thread is inside a statement that has a turn.
    pub fn is_any_held() -> bool {
        TURNS_HELD.get() > 0
    }

    /// Waits until all the turns are free, and takes them together, so that it holds none while it
    /// waits.
    ///
    /// On the real clock the wait cannot be interrupted, since an engine that has taken a step must
    /// write its output.
    pub fn take<'a>(
        host: &mut dyn Host,
        turns: impl IntoIterator<Item = &'a Turn>,
    ) -> Result<Held> {
        let mut wanted = Holders::new();
        for Turn { holder, copy_of, .. } in turns {
            if let Some(name) = copy_of {
                return Err(Error::refused_in_task(format!("change {name}")));
            }
            if holder.thread() != this_thread() && !wanted.iter().any(|known| known.is(holder)) {
                wanted.push(holder.clone());
            }
        }
        if wanted.is_empty() {
            return Ok(Held::default());
        }
        // On the virtual clock the order must not depend on real time.
        let is_virtual = host.runtime().clock.is_virtual();
        let try_take = |waiters: &[Waiter]| {
            let may = are_free(&wanted) && (is_virtual || !should_give_way(waiters, &wanted));
            wanted.iter().filter(|_| may).for_each(|holder| holder.0.store(this_thread(), Relaxed));
            may
        };
        let mut waiters = WAITERS.lock();
        if !try_take(&waiters) {
            let _waiting = Waiting::list(&mut waiters, wanted.clone());
            // Declared again, so that it is unlocked before the thread is taken off the list.
            let mut waiters = waiters;
            // A circle through a thread with no turn also passes through an engine or a job, whose
            // waiter finds it.
            if Turn::is_any_held() {
                check_for_deadlock(&waiters)?;
            }
            if is_virtual {
                drop(waiters);
                host.wait_until(&|| Ok(try_take(&WAITERS.lock())))?;
            } else {
                while !try_take(&waiters) {
                    RELEASED.wait_for(&mut waiters, COURTESY);
                }
            }
        }
        TURNS_HELD.set(TURNS_HELD.get() + wanted.len());
        Ok(Held(wanted))
    }

    /// Takes the turn for a statement that reads a table and then writes by row number.
    pub fn begin_change(&self, host: &mut dyn Host) -> Result<Change> {
        let held = Turn::take(host, [self])?;
        if self.is_changing.swap(true, Relaxed) {
            bail!(
                "a table cannot be changed by a function or handler that runs within a statement \
                 that changes it"
            );
        }
        Ok(Change(smallvec::smallvec![(self.is_changing.clone(), held)]))
    }
}

fn are_free(holders: &[Holder]) -> bool {
    holders.iter().all(|holder| holder.thread() == NOBODY)
}

/// Whether a thread that came earlier should have one of these turns first.
fn should_give_way(waiters: &[Waiter], wanted: &[Holder]) -> bool {
    let own = waiters.iter().position(|waiter| waiter.thread == this_thread());
    let is_patient = || own.is_none_or(|own| waiters[own].since.elapsed() < COURTESY);
    waiters[..own.unwrap_or(waiters.len())].iter().any(|earlier| {
        earlier.wanted.iter().any(|theirs| wanted.iter().any(|ours| ours.is(theirs)))
            && earlier.since.elapsed() > OVERDUE
            && (are_free(&earlier.wanted) || is_patient())
    })
}

/// Turns that this thread has, until this is dropped.
#[derive(Default)]
#[must_use]
pub struct Held(Holders);

impl Drop for Held {
    fn drop(&mut self) {
        if !self.0.is_empty() {
            let _waiters = WAITERS.lock();
            self.0.iter().for_each(|holder| holder.0.store(NOBODY, Relaxed));
            TURNS_HELD.set(TURNS_HELD.get() - self.0.len());
            RELEASED.notify_all();
        }
    }
}

/// Proof that nothing else moves a table's rows or columns. The default is for a table that only
/// grows.
#[derive(Default)]
#[must_use]
pub struct Change(SmallVec<[(Arc<AtomicBool>, Held); 1]>);

/// For a table that is made of others.
impl FromIterator<Change> for Change {
    fn from_iter<I: IntoIterator<Item = Change>>(changes: I) -> Change {
        Change(changes.into_iter().flat_map(|mut change| std::mem::take(&mut change.0)).collect())
    }
}

impl Drop for Change {
    fn drop(&mut self) {
        for (is_changing, _) in &self.0 {
            is_changing.store(false, Relaxed);
        }
    }
}
