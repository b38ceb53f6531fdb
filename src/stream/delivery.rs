//! The one queue of subscriptions that have rows to deliver.
//!
//! It drains first in, first out, when the outermost append returns, with no table or engine locked. It never re-enters
//! itself: a cascade, or a handler that feeds its own source, only queues more work.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;

use super::Streams;
use super::subscription::Subscription;
use crate::value::{Error, Host, Result};

/// How many deliveries in a row may each be caused by the one before.
const MAX_FEEDBACK: u32 = 100_000;
/// A handler may itself be waiting for this thread, so the wait for another thread's drain is bounded.
const PATIENCE: Duration = Duration::from_millis(500);

thread_local! {
    /// How many appends or deliveries this thread is inside.
    static DEPTH: Cell<u32> = const { Cell::new(0) };
    /// How many deliveries led up to the one that this thread is running.
    static GENERATION: Cell<u32> = const { Cell::new(0) };
}

#[derive(Default)]
pub struct Delivery {
    ready: Mutex<VecDeque<(Arc<Subscription>, u32)>>,
    has_work: AtomicBool,
    draining: Mutex<()>,
}

pub fn is_inside_delivery() -> bool {
    DEPTH.get() > 0
}

impl Delivery {
    pub fn enqueue(&self, subscription: Arc<Subscription>) {
        let mut ready = self.ready.lock();
        ready.push_back((subscription, GENERATION.get() + 1));
        self.has_work.store(true, Ordering::Release);
    }

    /// Runs something that may publish rows, then delivers them unless an outer call will.
    #[inline]
    pub fn after<T>(&self, host: &mut dyn Host, publish: impl FnOnce(&mut dyn Host) -> Result<T>) -> Result<T> {
        DEPTH.set(DEPTH.get() + 1);
        let result = publish(host);
        let drained = if DEPTH.get() == 1 && self.has_work.load(Ordering::Acquire) { self.drain(host) } else { Ok(()) };
        DEPTH.set(DEPTH.get() - 1);
        drained.and(result)
    }

    fn drain(&self, host: &mut dyn Host) -> Result<()> {
        while self.has_work.load(Ordering::Acquire) {
            let Some(_turn) = self.draining.try_lock_for(PATIENCE) else { break };
            while let Some((subscription, generation)) = self.next() {
                if generation > MAX_FEEDBACK {
                    let cause =
                        format!("endless feedback: handlers fed their own source {MAX_FEEDBACK} times in a row");
                    subscription.skip(host, Error::new(cause));
                    continue;
                }
                GENERATION.set(generation);
                subscription.deliver();
                GENERATION.set(0);
                host.poll()?;
            }
        }
        Ok(())
    }

    fn next(&self) -> Option<(Arc<Subscription>, u32)> {
        let mut ready = self.ready.lock();
        let next = ready.pop_front();
        self.has_work.store(next.is_some(), Ordering::Release);
        next
    }

    /// Delivers the rows that are waiting for a `batchSize` or a `throttle`.
    pub fn deliver_held_back(&self, streams: &Streams, host: &mut dyn Host) -> Result<()> {
        // One round for each stage of the longest possible pipeline; anything still moving after that is a loop.
        let subscriptions: Vec<_> = streams.subscriptions.lock().values().cloned().collect();
        for _ in 0..subscriptions.len() {
            let waiting: Vec<_> = subscriptions.iter().filter(|subscription| subscription.backlog() > 0).collect();
            self.after(host, |_| Ok(waiting.iter().for_each(|subscription| subscription.make_ready(self))))?;
        }
        Ok(())
    }
}
