//! A session as Python drives it: each request starts a [`Call`], which Python waits for.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use tempfile::TempDir;

use super::mailbox::Mailbox;
use super::output::Exporter;
use super::{Call, Event, Failure, Input, Output, Posted, fitting};
use crate::column::Frame;
use crate::column::memory::{self, Budget};
use crate::embed::worker::Worker;
use crate::embed::{evaluate, outlet, rows_of};
use crate::error::{Error, Result, bail, error};
use crate::eval::{Echo, Session};
use crate::io::to_arrow::{self, Style};
use crate::runtime::{Clock, Runtime};
use crate::scale::{Cluster, Rounds};
use crate::stream::{self, subscription};
use crate::value::Value;

/// The arguments of Python's `Session`.
pub struct Settings {
    pub has_virtual_clock: bool,
    /// Without one, a temporary folder that ends with the session.
    pub home: Option<PathBuf>,
    pub modules: Vec<PathBuf>,
    /// Bytes, or a size such as `512M`.
    pub max_memory: Option<String>,
}

/// What `run` runs.
pub enum Script {
    Text(String),
    File(PathBuf),
    Function(String, Vec<Input>),
}

/// The options of the official client's `run` that change what it does.
pub struct Options {
    pub clears_variables: bool,
    pub decimals_as_doubles: bool,
}

/// A node with one session, on a thread of its own.
pub struct Interpreter {
    /// `None` once it is stopped.
    running: Mutex<Option<Running>>,
    mailbox: Arc<Mailbox>,
}

struct Running {
    worker: Worker,
    runtime: Arc<Runtime>,
    /// Only `stop` removes it: a forked process that drops its copy must not.
    temporary_home: Option<PathBuf>,
}

pub(super) type Started = Result<Call, Failure>;

impl Interpreter {
    pub fn start(settings: Settings) -> Result<Interpreter, Failure> {
        let limit = settings.max_memory.as_deref().map(memory::parse_size).transpose();
        let budget = limit.map_err(|cause| error!("max_memory: {cause}"))?.map(Budget::new);
        let clock = if settings.has_virtual_clock { Clock::virtual_start() } else { Clock::Real };
        let (runtime, mailbox) = (Runtime::new(clock, settings.modules), Arc::<Mailbox>::default());
        let temporary = settings.home.is_none().then(|| TempDir::with_prefix("vaquita-"));
        let temporary =
            temporary.transpose().map_err(|cause| error!("cannot make a home folder: {cause}"))?;
        if let Some(home) = settings.home.as_deref().or(temporary.as_ref().map(TempDir::path)) {
            runtime.home.set_folder(home);
        }
        let worker = Worker::start(Session::new(runtime.clone(), mailbox.clone()), budget)?;
        let running = Running { worker, runtime, temporary_home: temporary.map(TempDir::keep) };
        Ok(Interpreter { running: Mutex::new(Some(running)), mailbox })
    }

    /// From now on, `mr` and its kin run as the tasks of these rounds.
    pub fn fan_out(&self) -> Rounds {
        let (cluster, rounds) = Cluster::new();
        self.running.lock().as_ref().map(|own| own.runtime.cluster.set(cluster));
        rounds
    }

    pub fn run(&self, script: Script, options: Options) -> Started {
        self.call_and_claim(move |session| {
            let kept = options.clears_variables.then(|| session.variable_names());
            let value = match script {
                Script::Text(text) => session.answer_script(text.as_bytes()),
                Script::File(path) => session.run_file(&path, Echo::Nothing),
                Script::Function(callee, arguments) => {
                    let arguments = arguments.iter().map(Input::argument);
                    session.answer_call(&callee, &mut arguments.collect::<Result<Vec<_>>>()?)
                }
            };
            kept.iter().for_each(|kept| session.keep_only(kept));
            Exporter::new(options.decimals_as_doubles).value(value?)
        })
    }

    /// Runs a notebook's cell, whose values come as events.
    pub fn run_cell(&self, script: String) -> Started {
        self.call_and_claim(move |session| {
            session.submit("<cell>", script.as_bytes(), Echo::Values).map(|_| Output::Nothing)
        })
    }

    pub fn upload(&self, variables: Vec<(String, Input)>) -> Started {
        self.call(move |session| {
            let convert = |(name, input): (String, Input)| match input.value() {
                Ok(value) => Ok((name, value)),
                Err(error) => Err(error.context(format!("the value for '{name}'"))),
            };
            let variables = variables.into_iter().map(convert).collect::<Result<_>>()?;
            session.set_variables(variables).map(|()| Output::Nothing)
        })
    }

    pub fn arrow(&self, script: String) -> Started {
        self.call_and_claim(move |session| batch(&rows_of(evaluate(session, &script)?)?))
    }

    pub fn append(&self, target: String, rows: Input) -> Started {
        self.call_and_claim(move |session| {
            let table = match evaluate(session, &target)? {
                Value::Table(table) => table,
                other => bail!("expected a table or an engine, not {}", other.describe()),
            };
            let columns = fitting::columns(&rows, &table.input_schema())?;
            table.insert(session, &columns).map(|count| Output::Long(count as i64))
        })
    }

    /// The rows come as events with this `number`.
    pub fn subscribe(&self, table: String, number: u64, as_arrow: bool) -> Started {
        let mailbox = self.mailbox.clone();
        let send = move |rows: Frame| {
            let is_empty = rows.rows() == 0;
            let rows = if as_arrow { batch(&rows)? } else { Exporter::new(false).table(rows)? };
            if !is_empty {
                mailbox.post(Event::Rows(number, rows));
            }
            Ok(true)
        };
        self.call(move |session| {
            outlet::subscribe(session, table, action(number), send).map(|()| Output::Nothing)
        })
    }

    pub fn unsubscribe(&self, table: String, number: u64) -> Started {
        self.call(move |session| {
            subscription::unsubscribe(session, &table, &action(number));
            Ok(Output::Nothing)
        })
    }

    pub fn snapshot(&self) -> Started {
        self.call(|session| stream::snapshot(session).map(Output::Bytes))
    }

    pub fn restore(&self, snapshot: Vec<u8>) -> Started {
        self.call(move |session| stream::restore(session, &snapshot).map(|()| Output::Nothing))
    }

    /// Waits for jobs, and delivers the rows that subscriptions hold back.
    pub fn settle(&self) -> Started {
        self.call_and_claim(|session| stream::Streams::settle(session).map(|()| Output::Nothing))
    }

    /// Cancels jobs, and saves what belongs on disk.
    pub fn save(&self) -> Started {
        self.call_and_claim(|session| stream::close(session).map(|()| Output::Nothing))
    }

    /// Interrupts whatever runs, and waits for the session to end.
    pub fn stop(&self) {
        let Some(running) = self.running.lock().take() else { return };
        running.runtime.interrupt.store(true, Relaxed);
        running.worker.stop();
        if let Some(home) = running.temporary_home {
            std::fs::remove_dir_all(home).ok();
        }
        if let Err(failure) = self.mailbox.claim_error() {
            self.mailbox.post(Event::Logged(failure.report + "\n"));
        }
        self.mailbox.close();
    }

    pub fn last_event(&self) -> u64 {
        self.mailbox.last_event()
    }

    pub fn next_event(&self) -> Option<Posted> {
        self.mailbox.next_event()
    }

    /// Waits for events that come between calls. `false` once the session has ended.
    pub fn wait_for_events(&self) -> bool {
        self.mailbox.wait_in_background()
    }

    fn call(&self, work: impl FnOnce(&mut Session) -> Result<Output> + Send + 'static) -> Started {
        self.start_call(|session| Ok(work(session)?))
    }

    /// If the work succeeds, the call fails with any error that a handler, timer or job has had.
    pub(super) fn call_and_claim(
        &self,
        work: impl FnOnce(&mut Session) -> Result<Output> + Send + 'static,
    ) -> Started {
        let mailbox = self.mailbox.clone();
        self.start_call(move |session| {
            let output = work(session)?;
            mailbox.claim_error().map(|()| output)
        })
    }

    fn start_call(
        &self,
        work: impl FnOnce(&mut Session) -> Result<Output, Failure> + Send + 'static,
    ) -> Started {
        match &*self.running.lock() {
            Some(own) => Ok(Call::start(&own.worker, &self.mailbox, &own.runtime, work)),
            None => Err(Error::new("the session is closed").into()),
        }
    }
}

fn batch(rows: &Frame) -> Result<Output> {
    to_arrow::styled_batch(rows, Style::Python).map(Output::Batch)
}

fn action(number: u64) -> String {
    format!("python{number}")
}
