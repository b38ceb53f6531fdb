//! The public API: a session that a Rust program drives with scripts and Arrow batches.

pub(crate) mod outlet;
mod snapshots;
pub(crate) mod worker;

use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};

use arrow::array::RecordBatch;
use parking_lot::Mutex;

use self::worker::Worker;
use crate::column::Frame;
use crate::diagnostic;
use crate::error::{self, bail};
use crate::eval::{self, Console, Echo};
use crate::io::{from_arrow, to_arrow};
use crate::runtime::{Clock, Runtime};
use crate::stream;
use crate::value::{Fit, Value};

/// Why a call failed. It displays as the cause alone.
#[derive(Debug, Clone)]
pub struct Error {
    message: String,
    report: String,
}

impl Error {
    /// The error as the `vaquita` command shows it, with the line of script and the calls that led
    /// there.
    pub fn report(&self) -> &str {
        &self.report
    }

    // Not `From`, which would make the inner type part of the API.
    fn of(error: error::Error) -> Error {
        Error { message: error.to_string(), report: diagnostic::render(&error, false) }
    }

    fn saying(message: impl Into<String>) -> Error {
        Error::of(error::Error::new(message))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

type Listener = Box<dyn Fn(&str) + Send + Sync>;

/// The settings of a [`Session`] that has not started.
#[must_use]
pub struct Builder {
    clock: Clock,
    home: Option<PathBuf>,
    modules: Vec<PathBuf>,
    output: Output,
}

impl Builder {
    /// Makes `sleep` and every timer take no time, and every run the same.
    pub fn virtual_clock(self) -> Builder {
        Builder { clock: Clock::virtual_start(), ..self }
    }

    /// The folder for databases and persisted streams, in place of `~/.vaquita`.
    pub fn home(self, folder: impl Into<PathBuf>) -> Builder {
        Builder { home: Some(folder.into()), ..self }
    }

    /// Adds a folder in which `use` looks for modules, before the working directory.
    pub fn modules(mut self, folder: impl Into<PathBuf>) -> Builder {
        self.modules.push(folder.into());
        self
    }

    /// Takes what scripts print, which otherwise goes to standard output. It is called on the
    /// session's threads.
    pub fn on_print(mut self, listener: impl Fn(&str) + Send + Sync + 'static) -> Builder {
        self.output.print = Box::new(listener);
        self
    }

    /// Takes warnings and the lines of `writeLog`, which otherwise go to standard error.
    pub fn on_log(mut self, listener: impl Fn(&str) + Send + Sync + 'static) -> Builder {
        self.output.log = Box::new(listener);
        self
    }

    /// Starts the session.
    ///
    /// # Errors
    /// The system refused a thread.
    pub fn start(self) -> Result<Session, Error> {
        let runtime = Runtime::new(self.clock, self.modules);
        self.home.iter().for_each(|folder| runtime.home.set_folder(folder));
        let output = Arc::new(self.output);
        let session = eval::Session::new(runtime, output.clone());
        let worker = Worker::start(session, None).map_err(Error::of)?;
        Ok(Session { worker: Some(worker), output, subscriptions: 0 })
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("home", &self.home)
            .field("modules", &self.modules)
            .finish_non_exhaustive()
    }
}

/// An interpreter with its own variables, functions, shared tables and engines.
///
/// It runs on a thread of its own, and each method waits for that thread. An error leaves the
/// session usable.
///
/// A handler, timer or job has no caller to fail. Its error is returned by the next call of
/// [`run`](Self::run), [`append`](Self::append) or [`close`](Self::close) that succeeds otherwise,
/// after that call has done its work. Further errors until then go to the log.
pub struct Session {
    /// Taken when the session is dropped.
    worker: Option<Worker>,
    output: Arc<Output>,
    subscriptions: u64,
}

impl Session {
    /// Starts a session with the default settings.
    ///
    /// # Errors
    /// The system refused a thread.
    pub fn new() -> Result<Session, Error> {
        Session::builder().start()
    }

    /// The default settings, to be changed.
    pub fn builder() -> Builder {
        // `println!` would panic if the stream were closed.
        use std::io::{Write, stderr, stdout};
        let print: Listener = Box::new(|text| drop(writeln!(stdout(), "{text}")));
        let log: Listener = Box::new(|text| drop(writeln!(stderr(), "{text}")));
        let output = Output { print, log, unclaimed: Mutex::default() };
        Builder { clock: Clock::Real, home: None, modules: Vec::new(), output }
    }

    /// Runs a script. Its variables and functions stay for later calls.
    ///
    /// # Errors
    /// The script has a syntax error, and then none of it runs, or one of its statements fails.
    pub fn run(&mut self, script: &str) -> Result<(), Error> {
        let script = script.to_owned();
        self.perform(move |session| evaluate(session, &script).map(drop))?;
        self.output.claim_error()
    }

    /// Sets a variable to a table with a copy of these rows.
    ///
    /// # Errors
    /// The name cannot be a variable's, or a column's type has no counterpart in scripts.
    pub fn put(&mut self, name: &str, rows: &RecordBatch) -> Result<(), Error> {
        let (name, rows) = (name.to_owned(), rows.clone());
        self.perform(move |session| session.bind_variable(&name, from_arrow::table(&rows)?.into()))
    }

    /// The rows of the table that an expression gives, such as a variable or a query. A vector or a
    /// scalar comes as one column named `value`.
    ///
    /// # Errors
    /// The expression fails, or its value has another form or a column of type ANY.
    pub fn get(&mut self, expression: &str) -> Result<RecordBatch, Error> {
        let expression = expression.to_owned();
        self.perform(move |session| to_arrow::batch(&rows_of(evaluate(session, &expression)?)?))
    }

    /// Appends rows, as `append!` does, to the table, stream table or engine that an expression
    /// gives, such as `trades` or `getLeftStream(engine)`. Columns are matched by position.
    ///
    /// # Errors
    /// The expression fails or gives something else, or the rows do not fit, and then none is
    /// appended.
    pub fn append(&mut self, target: &str, rows: &RecordBatch) -> Result<(), Error> {
        let (target, rows) = (target.to_owned(), rows.clone());
        self.perform(move |session| match evaluate(session, &target)? {
            Value::Table(table) => table.append(session, from_arrow::table(&rows)?.into_columns()),
            other => bail!("expected a table or an engine, not {}", other.describe()),
        })?;
        self.output.claim_error()
    }

    /// Receives the rows that are appended to a shared stream table from now on, such as an
    /// engine's output.
    ///
    /// Rows are sent before the call that causes them returns, and wait in the channel without
    /// limit. Dropping the receiver ends the subscription, and the end of the session disconnects
    /// the channel.
    ///
    /// # Errors
    /// No shared stream table has this name, or it has a column of type ANY.
    pub fn subscribe(&mut self, stream_table: &str) -> Result<mpsc::Receiver<RecordBatch>, Error> {
        self.subscriptions += 1;
        let (table_name, action) =
            (stream_table.to_owned(), format!("embedded{}", self.subscriptions));
        let (batches, receiver) = mpsc::channel();
        let send = move |rows: Frame| {
            let batch = to_arrow::batch(&rows)?;
            Ok(batch.num_rows() == 0 || batches.send(batch).is_ok())
        };
        self.perform(move |session| outlet::subscribe(session, table_name, action, send))?;
        Ok(receiver)
    }

    /// Ends the session as `vaquita run` ends: waits for jobs, delivers the rows that subscriptions
    /// hold back, and saves databases. Dropping a session cancels its jobs instead, and saves
    /// without telling of errors.
    ///
    /// # Errors
    /// A job or a handler has failed, or something could not be saved.
    pub fn close(mut self) -> Result<(), Error> {
        self.perform(|session| stream::finish(session))?;
        self.output.claim_error()
    }

    fn perform<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut eval::Session) -> error::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let (reply, outcome) = mpsc::sync_channel(1);
        if let Some(worker) = &self.worker {
            // The inner error may hold a deeply nested value, so it is dropped on the large stack.
            worker.send(move |session| drop(reply.send(work(session).map_err(Error::of))));
        }
        worker::receive(&outcome).unwrap_or_else(|| Err(Error::saying(worker::ENDED)))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.worker.take().into_iter().for_each(Worker::stop);
        if let Err(error) = self.output.claim_error() {
            self.output.log(error.report());
        }
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").finish_non_exhaustive()
    }
}

pub(crate) fn evaluate(session: &mut eval::Session, script: &str) -> error::Result<Value> {
    session.submit("<script>", script.as_bytes(), Echo::Nothing)
}

/// A table's rows, or a vector or a scalar as one column named `value`.
pub(crate) fn rows_of(value: Value) -> error::Result<Frame> {
    match value {
        Value::Table(table) => table.read(),
        Value::Scalar(_) | Value::Vector(_) => Frame::from_pairs([("value", value.to_column()?)]),
        other => bail!("expected a table, a vector or a scalar, not {}", other.describe()),
    }
}

/// The console of an embedded session.
struct Output {
    print: Listener,
    log: Listener,
    /// The first error of a handler, timer or job that no call has returned yet.
    unclaimed: Mutex<Option<Error>>,
}

impl Output {
    fn claim_error(&self) -> Result<(), Error> {
        self.unclaimed.lock().take().map_or(Ok(()), Err)
    }
}

impl Console for Output {
    fn print(&self, text: &str) -> error::Result<()> {
        (self.print)(text);
        Ok(())
    }

    fn show(&self, value: &Value) -> error::Result<()> {
        self.print(&value.show(Fit::ALL)?)
    }

    fn log(&self, line: &str) {
        (self.log)(line);
    }

    fn report(&self, error: &error::Error) {
        let (error, mut unclaimed) = (Error::of(error.clone()), self.unclaimed.lock());
        match *unclaimed {
            None => *unclaimed = Some(error),
            Some(_) => self.log(error.report()),
        }
    }
}
