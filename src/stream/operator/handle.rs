//! An engine as scripts see it: a named object whose inputs are tables.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

use super::snapshot::{MessageIds, Snapshots};
use super::{Engine, Step};
use crate::column::{Column, Frame, Scalar};
use crate::error::{Error, Result, bail, error};
use crate::function::{Call, Host};
use crate::stream::scheduler::Timer;
use crate::stream::{StreamTable, Streams};
use crate::value::{Holder, Table, TableProvider, Value};

/// What an engine's constructor hands over to have it named and fed.
pub struct Definition {
    /// The engine's table in `getStreamEngineStat`.
    pub kind: &'static str,
    /// One schema, or for a join the left and the right.
    pub inputs: Vec<Frame>,
    pub engine: Box<dyn Engine>,
}

/// An engine's running totals of rows, and its last error.
#[derive(Debug, Clone, Default)]
pub struct Counts {
    pub received: usize,
    pub written: usize,
    pub late: usize,
    pub discarded: usize,
    pub last_error: String,
}

struct Running {
    /// `None` once it is dropped.
    engine: Option<Box<dyn Engine>>,
    /// What a dropped engine last held as a table, which a script's variable can still read.
    last_contents: Option<Frame>,
    counts: Counts,
    /// The earliest deadline that the scheduler has.
    scheduled: Option<i64>,
    snapshots: Option<Snapshots>,
}

/// A registered engine: its name, its inputs, and the lock that its steps run under.
pub struct Handle {
    pub name: String,
    pub kind: &'static str,
    pub metrics: String,
    inputs: Vec<Frame>,
    /// For each input, whether every column holds scalars.
    is_flat: [bool; 2],
    timed: bool,
    running: Mutex<Running>,
    /// The thread that has the lock. Its re-entry is an error, where it would otherwise hang.
    holder: Holder,
    streams: Arc<Streams>,
}

/// Names an engine, loads its snapshot if it has one, and gives the table that scripts hold.
pub fn register(call: &mut Call, definition: Definition) -> Result<Value> {
    let name = call.string(0)?;
    if !name.starts_with(|c: char| c.is_alphabetic())
        || !name.chars().all(|c| c.is_alphanumeric() || c == '_')
    {
        return Err(call.wrong(0, "a letter followed by letters, digits or underscores"));
    }
    call.refuse(&["raftGroup"])?;
    refuse_timestamped_output(call)?;
    let Definition { kind, inputs, engine } = definition;
    let streams = Streams::of(call.host);
    let taken =
        || error!("an engine named '{name}' already exists: drop it first with dropStreamEngine");
    if streams.engines.lock().contains_key(&name) {
        return Err(taken());
    }
    let snapshots = Snapshots::new(call, &name, kind, &inputs)?;
    let running = Running {
        engine: Some(engine),
        last_contents: None,
        counts: Counts::default(),
        scheduled: None,
        snapshots,
    };
    let handle = Arc::new(Handle {
        name: name.clone(),
        kind,
        metrics: call.arg("metrics").to_string(),
        is_flat: [0, 1].map(|input| {
            inputs.get(input).is_none_or(|own| own.columns().iter().all(Column::is_flat))
        }),
        inputs,
        timed: call.flag("outputElapsedMicroseconds")?,
        running: Mutex::new(running),
        holder: Holder::default(),
        streams: streams.clone(),
    });
    handle.step(call.host, |engine, step, snapshots| match snapshots {
        Some(snapshots) => snapshots.load(engine, step),
        None => Ok(()),
    })?;
    match streams.engines.lock().entry(name.clone()) {
        indexmap::map::Entry::Vacant(free) => free.insert(handle.clone()),
        _ => return Err(taken()),
    };
    Ok(handle.table().into())
}

fn refuse_timestamped_output(call: &Call) -> Result<()> {
    match call.arg("outputTable") {
        Value::Table(table)
            if table.store::<StreamTable>().is_some_and(|own| own.has_timestamp_column()) =>
        {
            bail!("outputTable cannot be a stream table that has a timestamp column")
        }
        _ => Ok(()),
    }
}

impl Handle {
    /// The engine that a table feeds, and which of its inputs; `None` for a join engine itself.
    pub fn behind(table: &Table) -> Option<(Arc<Handle>, Option<usize>)> {
        table.store::<Feed>().map(|feed| (feed.handle.clone(), feed.input))
    }

    pub fn is_join(&self) -> bool {
        self.inputs.len() > 1
    }

    pub fn table(self: &Arc<Self>) -> Table {
        self.input_table((!self.is_join()).then_some(0))
    }

    pub fn input_table(self: &Arc<Self>, input: Option<usize>) -> Table {
        Table::new(Arc::new(Feed { handle: self.clone(), input }))
    }

    pub fn input_schema(&self, input: usize) -> &Frame {
        &self.inputs[input]
    }

    /// Frees the engine's rows. Anything sent to it afterwards is an error.
    pub fn close(&self) {
        if !self.holder.is_this_thread() {
            let mut running = self.running.lock();
            if let Some(engine) = running.engine.take() {
                running.last_contents = engine.contents();
            }
        }
    }

    /// Looks at the engine between steps.
    pub fn inspect<T>(
        &self,
        look: impl FnOnce(&mut dyn Engine, &Counts) -> Result<T>,
    ) -> Result<T> {
        self.with_running(|Running { engine, counts, .. }| look(self.alive(engine)?, counts))
    }

    /// The last messages that the latest snapshot includes.
    pub fn snapshot_messages(&self) -> Result<MessageIds> {
        self.with_running(|running| {
            Ok(running.snapshots.as_ref().map_or(MessageIds::NONE, Snapshots::saved_messages))
        })
    }

    #[inline]
    fn with_running<T>(&self, work: impl FnOnce(&mut Running) -> Result<T>) -> Result<T> {
        let mut running = self.running.try_lock().map_or_else(|| self.wait_for_lock(), Ok)?;
        let _holding = self.holder.hold();
        work(&mut running)
    }

    /// The thread in the engine may be waiting to write to a table whose turn this thread has.
    #[cold]
    fn wait_for_lock(&self) -> Result<MutexGuard<'_, Running>> {
        const SLICE: Duration = Duration::from_millis(5);
        if self.holder.is_this_thread() {
            bail!("engine '{}' cannot be used from its own metrics or output", self.name)
        }
        if let Some(lock) = self.running.try_lock_for(SLICE) {
            return Ok(lock);
        }
        let waiting = self.holder.awaited();
        loop {
            waiting.check().map_err(|error| error.context(format!("engine '{}'", self.name)))?;
            if let Some(lock) = self.running.try_lock_for(SLICE) {
                return Ok(lock);
            }
        }
    }

    #[inline]
    fn alive<'e>(&self, engine: &'e mut Option<Box<dyn Engine>>) -> Result<&'e mut dyn Engine> {
        match engine {
            Some(engine) => Ok(&mut **engine),
            None => bail!("engine '{}' has been dropped", self.name),
        }
    }

    /// Runs one step under the lock, and afterwards delivers what it published.
    #[inline]
    fn step<T>(
        self: &Arc<Self>,
        host: &mut dyn Host,
        work: impl FnOnce(&mut dyn Engine, &mut Step, Option<&mut Snapshots>) -> Result<T>,
    ) -> Result<T> {
        self.streams.delivery.after(host, |host| {
            self.with_running(|Running { engine, counts, scheduled, snapshots, .. }| {
                let engine = self.alive(engine)?;
                let mut step = Step {
                    host,
                    started: self.timed.then(Instant::now),
                    muted: false,
                    received: 0,
                    written: 0,
                    irregular: None,
                };
                let result = work(engine, &mut step, snapshots.as_mut()).map_err(|error| {
                    counts.last_error = error.to_string();
                    error.context(format!("engine '{}'", self.name))
                });
                if result.is_ok() {
                    self.count(counts, &mut step);
                }
                // A deadline that has just failed would fail again at once, so it waits for the
                // next step that works.
                if let Some(deadline) = engine
                    .deadline()
                    .filter(|&deadline| result.is_ok() && scheduled.is_none_or(|at| deadline < at))
                {
                    *scheduled = Some(deadline);
                    self.streams.scheduler.schedule(
                        step.host,
                        deadline,
                        Arc::downgrade(self) as Weak<dyn Timer>,
                    );
                }
                result
            })
        })
    }

    #[inline]
    fn count(&self, counts: &mut Counts, step: &mut Step) {
        counts.received += step.received;
        counts.written += step.written;
        if let Some(irregular) = &step.irregular {
            if counts.late + counts.discarded == 0 {
                step.host.warn(&format!(
                    "engine '{}': {}; getStreamEngineStat counts such rows",
                    self.name, irregular.first
                ));
            }
            counts.late += irregular.late;
            counts.discarded += irregular.discarded;
        }
    }

    #[inline]
    fn input(&self, input: Option<usize>) -> Result<usize> {
        let Some(input) = input else {
            bail!(
                "engine '{}' is a join: feed it with appendForJoin, getLeftStream or \
                 getRightStream",
                self.name
            )
        };
        Ok(input)
    }

    fn refused(&self, input: usize, cause: Error) -> crate::error::Error {
        let side =
            if self.is_join() { ["the left input of ", "the right input of "][input] } else { "" };
        cause.context(format!("{side}engine '{}'", self.name))
    }

    /// `message` is the offset of the last row in its stream, which a snapshot records.
    pub fn append(
        self: &Arc<Self>,
        host: &mut dyn Host,
        input: Option<usize>,
        columns: Vec<Column>,
        message: Option<i64>,
    ) -> Result<usize> {
        let input = self.input(input)?;
        let rows =
            self.inputs[input].conform(columns).map_err(|cause| self.refused(input, cause))?;
        self.take(host, input, &rows, message).map(|()| rows.rows())
    }

    /// As [`append`](Self::append), for rows that have the input's names and types.
    pub fn take(
        self: &Arc<Self>,
        host: &mut dyn Host,
        input: usize,
        rows: &Frame,
        message: Option<i64>,
    ) -> Result<()> {
        self.step(host, |engine, step, snapshots| {
            step.received = rows.rows();
            if rows.rows() > 0 {
                engine.append(step, input, rows)?;
                if let Some(snapshots) = snapshots {
                    snapshots.advance(engine, step, input, message);
                }
            }
            Ok(())
        })
    }

    /// As [`append`](Self::append), for one row, which is converted in place.
    #[inline]
    pub fn append_row(
        self: &Arc<Self>,
        host: &mut dyn Host,
        input: usize,
        row: &mut [Scalar],
        message: Option<i64>,
    ) -> Result<()> {
        let schema = &self.inputs[input];
        if !self.is_flat[input] {
            let columns = Value::row_to_columns(row, schema)?;
            return self.append(host, Some(input), columns, message).map(drop);
        }
        schema.conform_row(row).map_err(|cause| self.refused(input, cause))?;
        self.take_row(host, input, row, message)
    }

    /// As [`take`](Self::take), for one row of an input that holds only scalars.
    #[inline]
    pub fn take_row(
        self: &Arc<Self>,
        host: &mut dyn Host,
        input: usize,
        row: &[Scalar],
        message: Option<i64>,
    ) -> Result<()> {
        self.step(host, |engine, step, snapshots| {
            step.received = 1;
            if !(self.is_flat == [true; 2] && engine.append_row(step, input, row)?) {
                let mut rows = self.inputs[input].schema();
                rows.push_row(row)?;
                engine.append(step, input, &rows)?;
            }
            if let Some(snapshots) = snapshots {
                snapshots.advance(engine, step, input, message);
            }
            Ok(())
        })
    }

    /// Takes in rows without writing their results.
    pub fn warm_up(self: &Arc<Self>, host: &mut dyn Host, columns: Vec<Column>) -> Result<()> {
        let rows = self.inputs[0].conform(columns).map_err(|cause| self.refused(0, cause))?;
        self.step(host, |engine, step, _| {
            step.muted = true;
            if rows.rows() > 0 { engine.append(step, 0, &rows) } else { Ok(()) }
        })
    }

    pub fn flush(self: &Arc<Self>, host: &mut dyn Host) -> Result<usize> {
        self.step(host, |engine, step, _| engine.flush(step).map(|()| step.written))
    }
}

impl Timer for Handle {
    fn fire(self: Arc<Self>, host: &mut dyn Host, _streams: &Streams) -> Result<()> {
        let now = host.runtime().clock.utc_nanos();
        let is_alive = self.with_running(|running| {
            running.scheduled.take_if(|deadline| *deadline <= now);
            Ok(running.engine.is_some())
        })?;
        let tick = |engine: &mut dyn Engine, step: &mut Step| match engine.deadline() {
            Some(deadline) if deadline <= now => engine.tick(step),
            _ => Ok(()),
        };
        if is_alive { self.step(host, |engine, step, _| tick(engine, step)) } else { Ok(()) }
    }
}

/// A table whose appended rows go to an engine.
struct Feed {
    handle: Arc<Handle>,
    input: Option<usize>,
}

impl TableProvider for Feed {
    fn kind(&self) -> &'static str {
        "STREAMING ENGINE"
    }

    fn schema(&self) -> Frame {
        self.handle.inputs[self.input.unwrap_or(0)].clone()
    }

    fn read(&self) -> Result<Frame> {
        // The engine's own metrics see no rows.
        if self.handle.holder.is_this_thread() {
            return Ok(self.schema());
        }
        let contents = self.handle.with_running(|Running { engine, last_contents, .. }| {
            Ok(engine.as_mut().map_or_else(|| last_contents.clone(), |engine| engine.contents()))
        });
        Ok(contents?.unwrap_or_else(|| self.schema()))
    }

    fn engine_address(&self) -> Option<usize> {
        (!self.handle.is_join()).then(|| Arc::as_ptr(&self.handle).addr())
    }

    fn append(&self, host: &mut dyn Host, columns: Vec<Column>) -> Result<usize> {
        self.handle.append(host, self.input, columns, None)
    }

    fn append_row(&self, host: &mut dyn Host, row: &mut [Scalar]) -> Result<usize> {
        self.handle.append_row(host, self.handle.input(self.input)?, row, None).map(|()| 1)
    }
}
