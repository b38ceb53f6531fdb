//! The queue between scripts and whatever runs their tasks.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use crate::error::{Result, bail, error};
use crate::function::Host;

/// How often a waiting script looks for an interruption.
const POLL: Duration = Duration::from_millis(20);
/// A round waits for its slowest task, so it has several for each core. The driver holds the
/// results of one round at a time.
const TASKS_PER_CORE: usize = 8;
const FEWEST_TASKS: usize = 32;

/// Each task's outcome, or why the cluster has none.
type Answer = Result<Vec<Vec<u8>>, String>;

/// The scripts' end of the queue.
pub struct Cluster {
    rounds: Sender<Round>,
    cores: Arc<AtomicUsize>,
}

/// The other end.
pub struct Rounds {
    rounds: Mutex<Receiver<Round>>,
    cores: Arc<AtomicUsize>,
}

/// Tasks that may run in any order, and more than once.
pub struct Round {
    /// The name of the function that they call.
    pub label: String,
    /// What all of them need.
    pub common: Arc<Vec<u8>>,
    /// What each needs besides.
    pub tasks: Vec<Vec<u8>>,
    answer: Sender<Answer>,
    waiter: Weak<()>,
}

impl Cluster {
    pub fn new() -> (Cluster, Rounds) {
        let ((sender, receiver), cores) = (mpsc::channel(), Arc::<AtomicUsize>::default());
        (
            Cluster { rounds: sender, cores: cores.clone() },
            Rounds { rounds: receiver.into(), cores },
        )
    }

    pub(super) fn tasks_per_round(&self) -> usize {
        FEWEST_TASKS.max(self.cores.load(Relaxed).saturating_mul(TASKS_PER_CORE))
    }

    /// The outcome of each task, in order.
    pub(super) fn run(
        &self,
        host: &mut dyn Host,
        label: String,
        common: Arc<Vec<u8>>,
        tasks: Vec<Vec<u8>>,
    ) -> Result<Vec<Vec<u8>>> {
        let ((answer, answers), waiting, count) = (mpsc::channel(), Arc::new(()), tasks.len());
        self.rounds
            .send(Round { label, common, tasks, answer, waiter: Arc::downgrade(&waiting) })
            .ok();
        loop {
            match answers.recv_timeout(POLL) {
                Ok(Ok(outcomes)) if outcomes.len() == count => return Ok(outcomes),
                Ok(Err(cause)) => return Err(error!("Spark has failed: {cause}")),
                Err(RecvTimeoutError::Timeout) => host.poll()?,
                _ => bail!("Spark has gone without an answer"),
            }
        }
    }
}

impl Rounds {
    /// Waits for a round. `None` means that none has come in time.
    pub fn next(&self, patience: Duration) -> Option<Round> {
        let next = self.rounds.lock().recv_timeout(patience);
        if let Err(RecvTimeoutError::Disconnected) = next {
            std::thread::sleep(patience);
        }
        next.ok()
    }

    /// Tells how many tasks the cluster runs at once.
    pub fn set_cores(&self, cores: usize) {
        self.cores.store(cores, Relaxed);
    }
}

impl Round {
    /// `false` once the script has been interrupted.
    pub fn is_wanted(&self) -> bool {
        self.waiter.strong_count() > 0
    }

    /// Gives each task's outcome, or the cause of the cluster's failure.
    pub fn answer(&self, answer: Result<Vec<Vec<u8>>, String>) {
        self.answer.send(answer).ok();
    }
}
