//! Calls of pure functions on every core, with the results and the error that one core would give.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::{Host, STACK_BYTES};
use crate::column::memory;
use crate::error::{Error, ErrorKind, Result, error};

/// Work that ends sooner than this is not worth a thread.
const ALONE: Duration = Duration::from_micros(300);

/// What the threads of one [`map`] share.
struct Progress {
    /// The first call that no thread has taken.
    next: AtomicUsize,
    /// Calls from this one on no longer matter, because an earlier one has failed.
    abandoned_from: AtomicUsize,
}

thread_local! {
    /// The work that this thread takes part in, and the first call of its present share.
    static SHARE: RefCell<Option<(Arc<Progress>, usize)>> = const { RefCell::new(None) };
}

/// Fails in a call that one core would never have started, so that it cannot run for ever.
pub fn check_abandoned() -> Result<()> {
    let is_abandoned = SHARE.with_borrow(|share| {
        share.as_ref().is_some_and(|(progress, own)| progress.abandoned_from.load(Relaxed) <= *own)
    });
    if is_abandoned { Err(Error::of_kind(ErrorKind::Interrupted, "interrupted")) } else { Ok(()) }
}

/// One result for each position up to `count`. The calls must have no effects.
pub fn map<T: Send>(
    host: &mut dyn Host,
    count: usize,
    call: &(dyn Fn(&mut dyn Host, usize) -> Result<T> + Sync),
) -> Result<Vec<T>> {
    let threads = rayon::current_num_threads().min(count);
    if threads < 2 || SHARE.with_borrow(Option::is_some) {
        return (0..count).map(|position| call(host, position)).collect();
    }
    let mut results = memory::try_vec(count)?;
    // A few calls may each be long, so they are all shared. Of many, the first show their cost.
    let started = Instant::now();
    while count > 8 * threads && results.len() < count && started.elapsed() < ALONE {
        for position in results.len()..count.min(2 * results.len() + 1) {
            results.push(call(host, position)?);
        }
    }
    if results.len() < count {
        for share in in_threads(host, results.len()..count, threads, call) {
            results.extend(share?);
        }
    }
    Ok(results)
}

/// Work on more rows than this could keep a user who has pressed Ctrl-C waiting.
const LONG_ROWS: usize = 1 << 22;

/// Does work on so many rows that cannot stop part of the way. If the user interrupts, it ends in
/// the background and its result is dropped.
pub fn interruptibly<T: Send + 'static>(
    host: &mut dyn Host,
    rows: usize,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    if rows < LONG_ROWS {
        return work();
    }
    let (finished, outcome) = std::sync::mpsc::channel();
    let thread = std::thread::Builder::new().spawn(move || drop(finished.send(work())));
    thread.map_err(|cause| error!("cannot start a thread: {cause}"))?;
    let shown = super::Progress::new("querying");
    loop {
        shown.tick();
        match outcome.recv_timeout(Duration::from_millis(20)) {
            Ok(outcome) => return outcome,
            Err(std::sync::mpsc::RecvTimeoutError::Timeout) => host.poll()?,
            Err(cause) => return Err(error!("a thread has failed: {cause}")),
        }
    }
}

/// The outcome of each share of the calls, in order.
fn in_threads<T: Send>(
    host: &mut dyn Host,
    positions: Range<usize>,
    threads: usize,
    call: &(dyn Fn(&mut dyn Host, usize) -> Result<T> + Sync),
) -> Vec<Result<Vec<T>>> {
    let progress =
        Arc::new(Progress { next: positions.start.into(), abandoned_from: usize::MAX.into() });
    let share_len = positions.len().div_ceil(32 * threads);
    let take_shares = |host: &mut dyn Host| {
        let mut shares = Vec::new();
        loop {
            let first = progress.next.fetch_add(share_len, Relaxed);
            if first >= positions.end.min(progress.abandoned_from.load(Relaxed)) {
                SHARE.set(None);
                return shares;
            }
            SHARE.set(Some((progress.clone(), first)));
            let share = first..positions.end.min(first + share_len);
            let outcome: Result<Vec<T>> = share.map(|position| call(host, position)).collect();
            if let Err(error) = &outcome {
                // An interruption that is not of our making ends the earlier calls too.
                let ends_all = error.is_interruption() && check_abandoned().is_ok();
                progress.abandoned_from.fetch_min(if ends_all { 0 } else { first + 1 }, Relaxed);
            }

            shares.push((first, outcome));
        }
    };
    let mut shares = std::thread::scope(|scope| {
        let (finished, outcomes) = std::sync::mpsc::channel();
        for _ in 1..threads {
            let (mut fork, finished, take_shares) = (host.fork(), finished.clone(), &take_shares);
            // Without a thread, the others take its shares.
            let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
            let work = memory::on_same_budget(move || finished.send(take_shares(&mut *fork)));
            thread.spawn_scoped(scope, work).ok();
        }
        drop(finished);
        let mut shares = take_shares(host);
        // Only this thread knows of the cancellation of its job or request.
        loop {
            match outcomes.recv_timeout(Duration::from_millis(20)) {
                Ok(more) => shares.extend(more),
                Err(std::sync::mpsc::RecvTimeoutError::Disconnected) => return shares,
                Err(_) if let Err(error) = host.poll() => {
                    progress.abandoned_from.store(0, Relaxed);
                    shares.insert(0, (0, Err(error)));
                }
                Err(_) => {}
            }
        }
    });
    shares.sort_by_key(|(first, _)| *first);
    shares.into_iter().map(|(_, outcome)| outcome).collect()
}
