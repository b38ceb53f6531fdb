//! The one queue of subscriptions that have rows to deliver.
//!
//! It drains first in, first out, when the outermost append returns, with no table or engine
//! locked. It never re-enters itself: a cascade, or a handler that feeds its own source, only
//! queues more work.
//!
//! A server has a thread of its own drain it instead, so that no client and no timer ever waits for
//! a handler.

use std::cell::Cell;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::Streams;
use super::subscription::Subscription;
use crate::error::{Error, Result};
use crate::function::{Host, STACK_BYTES};

/// How many deliveries in a row may each be caused by the one before.
const MAX_FEEDBACK: u32 = 100_000;
/// A handler may itself be waiting for this thread, so the wait for another thread's drain is
/// bounded.
const PATIENCE: Duration = Duration::from_millis(500);

thread_local! {
    /// How many appends or deliveries this thread is inside.
    static DEPTH: Cell<u32> = const { Cell::new(0) };
    /// How many deliveries led up to the one that this thread is running.
    static GENERATION: Cell<u32> = const { Cell::new(0) };
    /// This thread is delivering for a subscription whose handler has failed before.
    static IS_PAST_FAILURE: Cell<bool> = const { Cell::new(false) };
}

/// The queue of subscriptions that are waiting to be given their rows.
#[derive(Default)]
pub struct Delivery {
    ready: Mutex<VecDeque<(Arc<Subscription>, u32)>>,
    has_work: AtomicBool,
    /// The right to deliver.
    draining: Mutex<()>,
    /// How many checkpoints are waiting for that right.
    pauses_wanted: AtomicU32,
    /// Counts each beginning and end of a pause, so it is odd during one.
    pauses: AtomicU32,
    /// Set once a worker thread drains the queue. It wakes that thread.
    worker: OnceLock<Condvar>,
    /// Set to imitate a server, whose workers lag behind the publisher and run in no fixed order.
    shuffle: OnceLock<Mutex<Xoshiro256PlusPlus>>,
}

/// Nothing is delivered until this is dropped.
pub struct Pause<'a> {
    _begun: Begun<'a>,
    turn: MutexGuard<'a, ()>,
}

/// Counts the end of a pause.
struct Begun<'a>(&'a AtomicU32);

impl Drop for Begun<'_> {
    fn drop(&mut self) {
        self.0.fetch_add(1, Ordering::AcqRel);
    }
}

impl<'a> Pause<'a> {
    /// Keeps the right to deliver as a handler does, which nobody waits for without end.
    pub fn into_turn(self) -> MutexGuard<'a, ()> {
        self.turn
    }
}

pub fn is_inside_delivery() -> bool {
    DEPTH.get() > 0
}

/// Whether the rows being delivered come after some that were lost to a failure.
pub fn is_past_failure() -> bool {
    IS_PAST_FAILURE.get()
}

/// Runs work that a thread has to outlive, and turns a panic into an error.
pub fn contain_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let depth = DEPTH.get();
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        DEPTH.set(depth);
        IS_PAST_FAILURE.set(false);
        Err(Error::new(
            "internal error: this is a fault of vaquita, and standard error says where it lies",
        ))
    })
}

impl Streams {
    /// From now on, handlers run on a thread of their own, one message at a time.
    pub fn deliver_in_background(host: &dyn Host) -> std::io::Result<()> {
        let mut host = host.fork();
        let streams = Streams::of(&*host);
        streams.delivery.worker.get_or_init(Condvar::new);
        let work = move || streams.delivery.work(&mut *host);
        std::thread::Builder::new()
            .name("handlers".into())
            .stack_size(STACK_BYTES)
            .spawn(work)
            .map(drop)
    }

    /// From now on, rows are delivered late, in other orders and in other batches, as the seed
    /// decides.
    pub fn shuffle(&self, seed: u64) {
        self.delivery.shuffle.get_or_init(|| Xoshiro256PlusPlus::seed_from_u64(seed).into());
    }

    /// Delivers the rows that shuffling has delayed, as a server does while a script sleeps.
    pub fn catch_up(host: &mut dyn Host) -> Result<()> {
        let delivery = &Streams::of(host).delivery;
        while delivery.shuffle.get().is_some()
            && !is_inside_delivery()
            && delivery.has_work.load(Ordering::Acquire)
        {
            delivery.after(host, |host| host.poll())?;
        }
        Ok(())
    }

    /// Waits for jobs, and delivers the rows that subscriptions still hold back.
    pub fn settle(host: &mut dyn Host) -> Result<()> {
        let streams = Streams::of(host);
        super::jobs::wait_for_all(host)?;
        streams.checkpoints().map_or(Ok(()), |checkpoints| checkpoints.replay(host))?;
        streams.delivery.deliver_held_back(&streams, host)
    }
}

impl Delivery {
    /// When shuffling, a random number below `bound`.
    fn draw(&self, bound: usize) -> Option<usize> {
        self.shuffle.get().map(|random| random.lock().random_range(0..bound.max(1)))
    }

    /// How many of the rows that are ready go into the next message.
    pub fn portion(&self, rows: usize) -> usize {
        self.draw(2 * rows).map_or(rows, |drawn| rows.min(drawn + 1))
    }

    pub fn enqueue(&self, subscription: Arc<Subscription>) {
        let mut ready = self.ready.lock();
        ready.push_back((subscription, GENERATION.get() + 1));
        self.has_work.store(true, Ordering::Release);
        self.worker.get().map(Condvar::notify_one);
    }

    /// Runs something that may publish rows, then delivers them unless an outer call will.
    #[inline]
    pub fn after<T>(
        &self,
        host: &mut dyn Host,
        publish: impl FnOnce(&mut dyn Host) -> Result<T>,
    ) -> Result<T> {
        DEPTH.set(DEPTH.get() + 1);
        let result = publish(host);
        let drained = if DEPTH.get() == 1 && self.has_work.load(Ordering::Acquire) {
            self.drain(host)
        } else {
            Ok(())
        };
        DEPTH.set(DEPTH.get() - 1);
        drained.and(result)
    }

    /// The right to deliver, if the outermost append would be the next to do so anyway.
    #[inline]
    pub(super) fn idle_turn(&self) -> Option<MutexGuard<'_, ()>> {
        let is_idle = DEPTH.get() == 1
            && !self.has_work.load(Ordering::Acquire)
            && self.worker.get().is_none()
            && self.shuffle.get().is_none();
        if is_idle { self.draining.try_lock() } else { None }
    }

    /// Waits for the right to deliver: for as long as a pause lasts, but not for a slow handler.
    #[inline]
    fn turn(&self) -> Option<MutexGuard<'_, ()>> {
        loop {
            let before = self.pauses.load(Ordering::Acquire);
            let turn = self.draining.try_lock_for(PATIENCE);
            if turn.is_some()
                || self.pauses.load(Ordering::Acquire) == before && before.is_multiple_of(2)
            {
                return turn;
            }
        }
    }

    /// Stops delivery after the present message, unless its handler is slow to return.
    pub(super) fn pause(&self) -> Option<Pause<'_>> {
        self.pauses_wanted.fetch_add(1, Ordering::Relaxed);
        let turn = self.turn();
        self.pauses_wanted.fetch_sub(1, Ordering::Relaxed);
        let turn = turn?;
        self.pauses.fetch_add(1, Ordering::AcqRel);
        Some(Pause { _begun: Begun(&self.pauses), turn })
    }

    /// Runs something that delivers or queues rows, and then delivers all that follows from it, on
    /// this thread even in a server.
    pub(super) fn alone(&self, host: &mut dyn Host, cause: impl FnOnce(&dyn Host)) -> Result<()> {
        self.after(host, |host| {
            let mut turn = self.wait_for_turn(host)?;
            cause(host);
            while let Some((subscription, generation)) = self.next() {
                self.deliver(host, &subscription, generation);
                host.poll()?;
                if self.pauses_wanted.load(Ordering::Relaxed) > 0 {
                    MutexGuard::unlock_fair(turn);
                    turn = self.wait_for_turn(host)?;
                }
            }
            Ok(())
        })
    }

    fn wait_for_turn(&self, host: &mut dyn Host) -> Result<MutexGuard<'_, ()>> {
        loop {
            match self.turn() {
                Some(turn) => return Ok(turn),
                None => host.poll()?,
            }
        }
    }

    fn drain(&self, host: &mut dyn Host) -> Result<()> {
        while self.worker.get().is_none() && self.has_work.load(Ordering::Acquire) && !self.lags() {
            let Some(turn) = self.turn() else { break };
            while let Some((subscription, generation)) = self.next() {
                self.deliver(host, &subscription, generation);
                host.poll()?;
                if self.lags() {
                    return Ok(());
                }
                if self.pauses_wanted.load(Ordering::Relaxed) > 0 {
                    MutexGuard::unlock_fair(turn);
                    break;
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn deliver(&self, host: &mut dyn Host, subscription: &Arc<Subscription>, generation: u32) {
        if generation > MAX_FEEDBACK {
            let cause = format!(
                "endless feedback: handlers fed their own source {MAX_FEEDBACK} times in a row"
            );
            return subscription.skip(host, Error::new(cause));
        }
        GENERATION.set(generation);
        IS_PAST_FAILURE.set(subscription.has_failed());
        subscription.deliver(self);
        IS_PAST_FAILURE.set(false);
        GENERATION.set(0);
    }

    /// The life of the worker thread. `has_work` stays set until the last handler has returned.
    fn work(&self, host: &mut dyn Host) {
        let Some(wake) = self.worker.get() else { return };
        DEPTH.set(1);
        loop {
            let mut ready = self.ready.lock();
            while ready.is_empty() {
                self.has_work.store(false, Ordering::Release);
                wake.wait(&mut ready);
            }
            drop(ready);
            let turn = self.draining.lock();
            let next = self.ready.lock().pop_front();
            if let Some((subscription, generation)) = next {
                let delivered = contain_panic(|| {
                    self.deliver(host, &subscription, generation);
                    Ok(())
                });
                delivered.unwrap_or_else(|error| subscription.fail(host, 0, error));
            }
            MutexGuard::unlock_fair(turn);
        }
    }

    /// Whether the publisher runs on ahead of the rows that are ready.
    fn lags(&self) -> bool {
        self.draw(2) == Some(0)
    }

    fn next(&self) -> Option<(Arc<Subscription>, u32)> {
        if !self.has_work.load(Ordering::Acquire) {
            return None;
        }
        let mut ready = self.ready.lock();
        let position = self.draw(ready.len()).unwrap_or(0);
        let next = ready.remove(position);
        self.has_work.store(next.is_some(), Ordering::Release);
        next
    }

    /// Delivers the rows that are waiting for a `batchSize` or a `throttle`.
    pub fn deliver_held_back(&self, streams: &Streams, host: &mut dyn Host) -> Result<()> {
        // One round for each stage of the longest possible pipeline; anything still moving after
        // that is a loop.
        let subscriptions: Vec<_> = streams.subscriptions.lock().values().cloned().collect();
        for _ in 0..subscriptions.len() {
            let waiting: Vec<_> =
                subscriptions.iter().filter(|subscription| subscription.backlog() > 0).collect();
            waiting.iter().for_each(|subscription| subscription.make_ready(self));
            self.after(host, |_| Ok(()))?;
            Streams::catch_up(host)?;
            if self.worker.get().is_some() && !is_inside_delivery() {
                super::scheduler::wait_until(host, &|| Ok(!self.has_work.load(Ordering::Acquire)))?;
            }
        }
        Ok(())
    }
}
