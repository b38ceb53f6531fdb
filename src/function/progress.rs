//! A progress bar for long loads and queries. It draws only on a terminal, and only once the work
//! has proved to be long.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use parking_lot::Mutex;

const QUIET_AT_FIRST: Duration = Duration::from_millis(500);

/// A bar on the terminal for work that takes long.
pub struct Progress {
    task: String,
    started: Instant,
    /// The work done, and the bar once there is one.
    state: Mutex<(usize, Option<ProgressBar>)>,
}

impl Progress {
    pub fn new(task: impl Into<String>) -> Progress {
        Progress { task: task.into(), started: Instant::now(), state: Mutex::default() }
    }

    pub fn add(&self, work: usize, total: usize) {
        let done = self.state.lock().0 + work;
        self.set(done, total);
    }

    pub fn set(&self, done: usize, total: usize) {
        self.state.lock().0 = done;
        self.draw("{msg} {wide_bar} {percent}%", total, |bar| bar.set_position(done as u64));
    }

    /// Shows that work goes on whose length is not known.
    pub fn tick(&self) {
        self.draw("{msg} {spinner}", 0, ProgressBar::tick);
    }

    fn draw(&self, template: &str, total: usize, update: impl Fn(&ProgressBar)) {
        if self.started.elapsed() > QUIET_AT_FIRST {
            let new_bar = || {
                let style = ProgressStyle::with_template(template)
                    .unwrap_or_else(|_| ProgressStyle::default_bar());
                ProgressBar::new(total as u64)
                    .with_style(style)
                    .with_message(self.task.clone())
                    .with_finish(ProgressFinish::AndClear)
            };
            update(self.state.lock().1.get_or_insert_with(new_bar));
        }
    }
}
