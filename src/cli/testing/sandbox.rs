//! The fresh node that each test gets: a temporary home, the virtual clock, a fixed seed and a time
//! limit.

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::cli::{finish, on_script_stack, settle, terminal};
use crate::diagnostic;
use crate::error::{Error, Result};
use crate::eval::{Console, Session};
use crate::runtime::{Clock, Runtime};
use crate::value::{Fit, Value};

/// The settings of the fresh node that each test runs in.
#[derive(Default)]
pub struct Sandbox {
    pub modules: Vec<PathBuf>,
    /// Instead of a temporary one.
    pub home: Option<PathBuf>,
    pub limit: Option<Duration>,
    pub shuffle: Option<u64>,
    pub has_real_clock: bool,
    /// Set from outside, to end a test that has a limit as if its time had run out.
    pub is_stopped: Arc<AtomicBool>,
}

/// What a piece of script printed, and how it ended.
#[derive(Default)]
pub struct Shown {
    /// Output, warnings and errors in the order they came.
    pub text: String,
    pub has_error: bool,
    pub timed_out: bool,
}

/// The console of a test, and its alarm.
pub struct Recorder {
    shown: Mutex<Shown>,
    restart: mpsc::Sender<bool>,
}

impl Recorder {
    /// Ends a case: gives what it has shown, and starts the time limit again.
    pub fn take(&self, runtime: &Runtime) -> Shown {
        let _ = self.restart.send(true);
        let timed_out = runtime.interrupt.swap(false, Relaxed);
        Shown { timed_out, ..std::mem::take(&mut self.shown.lock()) }
    }
}

impl Console for Recorder {
    fn print(&self, text: &str) -> Result<()> {
        self.log(text);
        Ok(())
    }

    fn show(&self, value: &Value) -> Result<()> {
        self.print(&terminal::shown(value, Fit::ALL)?)
    }

    fn log(&self, line: &str) {
        self.shown.lock().text.extend([line, "\n"]);
    }

    fn report(&self, error: &Error) {
        self.log(&diagnostic::render(error, false));
        self.shown.lock().has_error = true;
    }
}

impl Sandbox {
    /// Runs `action` and lets its streams finish. Gives what was shown and not yet taken from the
    /// recorder.
    pub fn run(
        &self,
        action: impl FnOnce(&mut Session, &Recorder) -> Result<Value> + Send,
    ) -> Shown {
        let run = || -> std::io::Result<Shown> {
            let home = tempfile::Builder::new().prefix("vaquita-test-").tempdir()?;
            let clock = if self.has_real_clock { Clock::Real } else { Clock::virtual_start() };
            let runtime = Runtime::new(clock, self.modules.clone());
            runtime.home.set_folder(self.home.as_deref().unwrap_or(home.path()));
            if let Some(seed) = self.shuffle {
                runtime.streams.shuffle(seed);
            }
            let (restart, restarts) = mpsc::channel();
            if let Some(limit) = self.limit {
                let (runtime, is_stopped) = (runtime.clone(), self.is_stopped.clone());
                let alarm = move || keep_time(&runtime, limit, &restarts, &is_stopped);
                std::thread::Builder::new().spawn(alarm)?;
            }
            let recorder = Arc::new(Recorder { shown: Mutex::default(), restart });
            let mut session = Session::new(runtime, recorder.clone());
            let outcome = action(&mut session, &recorder);
            settle(&session, outcome);
            finish(&mut session);
            let shown = recorder.take(&session.runtime);
            let _ = recorder.restart.send(false);
            Ok(shown)
        };
        let failed =
            |cause| Shown { text: format!("error: {cause}\n"), has_error: true, timed_out: false };
        on_script_stack(run).flatten().unwrap_or_else(failed)
    }
}

/// Interrupts a case that passes the limit. `restarts` has `true` for each new case, and `false` at
/// the end.
fn keep_time(
    runtime: &Runtime,
    limit: Duration,
    restarts: &mpsc::Receiver<bool>,
    is_stopped: &AtomicBool,
) {
    const TICK: Duration = Duration::from_millis(50);
    let mut since = Instant::now();
    loop {
        match restarts.recv_timeout(limit.min(TICK)) {
            Ok(true) => since = Instant::now(),
            Ok(false) | Err(mpsc::RecvTimeoutError::Disconnected) => return,
            Err(_) if since.elapsed() >= limit || is_stopped.load(Relaxed) => {
                runtime.interrupt.store(true, Relaxed);
                since = Instant::now();
            }
            Err(_) => {}
        }
    }
}
