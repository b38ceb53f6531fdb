//! The thread of an embedded session. Scripts may recurse deeper than their caller's stack allows.

use std::sync::LazyLock;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::column::memory::Budget;
use crate::error::{Result, error};
use crate::eval::Session;
use crate::function::STACK_BYTES;
use crate::stream;

/// Why a task was dropped without being run, or half way.
pub const ENDED: &str = "the session has ended, because its thread panicked";

/// Waking a thread costs many times what a small call does, so each side first spins this long.
const SPIN: Duration = Duration::from_micros(100);

type Task = Box<dyn FnOnce(&mut Session) + Send>;

/// Runs tasks on a session in the order given. If it is dropped, the session ends unawaited.
pub struct Worker {
    tasks: Sender<Task>,
    /// Disconnects when the session has ended. Unlike a thread's handle, it is safe to drop in a
    /// forked process. The lock only keeps the session `Sync`.
    ended: Mutex<Receiver<()>>,
}

impl Worker {
    pub fn start(mut session: Session, budget: Option<&'static Budget>) -> Result<Worker> {
        let (tasks, queue) = mpsc::channel::<Task>();
        let (running, ended) = mpsc::channel();
        let serve = move || {
            let run_all = || {
                std::iter::from_fn(|| receive(&queue)).for_each(|task| task(&mut session));
                Ok(())
            };
            // After a panic the variables cannot be trusted, but what was appended is still saved.
            Budget::charge(budget, || stream::contain_panic(run_all)).ok();
            drop(queue);
            stream::abandon(&session);
            drop(session);
            drop(running);
        };
        let thread = std::thread::Builder::new().name("vaquita".into()).stack_size(STACK_BYTES);
        thread
            .spawn(serve)
            .map_err(|cause| error!("cannot start the session's thread: {cause}"))?;
        Ok(Worker { tasks, ended: Mutex::new(ended) })
    }

    /// The task is dropped if the session has ended.
    pub fn send(&self, task: impl FnOnce(&mut Session) + Send + 'static) {
        self.tasks.send(Box::new(task)).ok();
    }

    /// Waits for the tasks that were sent, then cancels the session's jobs and saves its data.
    pub fn stop(self) {
        drop(self.tasks);
        self.ended.into_inner().recv().ok();
    }
}

/// What `look` finds within a moment, if another core could bring it about.
pub fn spin_for<T>(mut look: impl FnMut() -> Option<T>) -> Option<T> {
    static HAS_CORES: LazyLock<bool> =
        LazyLock::new(|| std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 1));
    let started = Instant::now();
    loop {
        let found = look();
        if found.is_some() || !*HAS_CORES || started.elapsed() > SPIN {
            return found;
        }
        std::hint::spin_loop();
    }
}

/// The next message, or `None` once there can be no more.
pub fn receive<T>(channel: &Receiver<T>) -> Option<T> {
    spin_for(|| channel.try_recv().ok()).or_else(|| channel.recv().ok())
}
