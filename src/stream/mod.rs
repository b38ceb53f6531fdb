//! Stream tables, subscriptions, timers, jobs and engines.

mod checkpoint;
mod delivery;
mod duplicates;
pub mod engines;
mod flusher;
pub mod jobs;
mod of_driver;
pub mod operator;
mod packed;
pub mod port;
pub mod replay;
mod retention;
pub mod scheduler;
pub mod sharding;
mod snapshots;
pub mod state;
pub mod subscription;
mod table;

use std::sync::{Arc, OnceLock, Weak};

pub use checkpoint::Checkpoints;
pub use delivery::contain_panic;
pub use duplicates::Duplicates;
use indexmap::IndexMap;
pub use of_driver::{OfDriver, Part};
use parking_lot::Mutex;
pub use retention::{DiskOptions, Purge};
pub use snapshots::{restore, snapshot};
pub use table::{StreamTable, Usage};

use crate::error::{Result, bail};
use crate::function::Host;
use crate::io::database;
use crate::ir::Name;
use crate::runtime::Runtime;
use crate::value::Value;

/// The streaming state of one runtime.
#[derive(Default)]
pub struct Streams {
    delivery: delivery::Delivery,
    scheduler: scheduler::Scheduler,
    flusher: flusher::Flusher,
    checkpoints: OnceLock<Arc<Checkpoints>>,
    /// The tables that are on disk, or once were.
    persisted: Mutex<Vec<Weak<StreamTable>>>,
    /// By topic.
    pub subscriptions: Mutex<IndexMap<String, Arc<subscription::Subscription>>>,
    pub engines: Mutex<IndexMap<String, Arc<operator::Handle>>>,
    pub jobs: jobs::Jobs,
    /// Set in a task.
    pub of_driver: OnceLock<OfDriver>,
}

impl Streams {
    pub fn of(host: &dyn Host) -> Arc<Streams> {
        host.runtime().streams.clone()
    }

    /// `None` without `--checkpoint`.
    #[inline]
    pub fn checkpoints(&self) -> Option<&Checkpoints> {
        self.checkpoints.get().map(|checkpoints| &**checkpoints)
    }

    /// Fails if what a task has looked for is the driver's.
    pub fn refuse_drivers(&self, part: Part, name: &str) -> Result<()> {
        self.of_driver.get().map_or(Ok(()), |driver| driver.refuse(part, name))
    }

    pub fn drop_engine(&self, engine: &Arc<operator::Handle>) -> Result<()> {
        if let Some(checkpoints) = self.checkpoints() {
            checkpoints.remove_engine(engine)?;
        }
        self.engines.lock().shift_remove(&engine.name);
        engine.close();
        Ok(())
    }

    fn persisted_tables(&self) -> Vec<Arc<StreamTable>> {
        let mut tables = self.persisted.lock();
        tables.retain(|table| table.strong_count() > 0);
        tables.iter().filter_map(Weak::upgrade).collect()
    }

    /// Writes the rows that asynchronous stream tables hold back.
    fn flush_tables(&self) -> Result<()> {
        self.persisted_tables().iter().try_for_each(|table| table.flush())
    }
}

/// Ends a run: waits for jobs, delivers the rows that subscriptions still hold back, and lets go of
/// everything.
pub fn finish(host: &mut dyn Host) -> Result<()> {
    Streams::settle(host).and_then(|()| take_last_checkpoint(host)).and(close(host))
}

/// Fails, and takes none, if the pipeline lacks a part of the one that was saved.
pub fn take_last_checkpoint(host: &dyn Host) -> Result<()> {
    let streams = Streams::of(host);
    streams.checkpoints().map_or(Ok(()), |own| own.check_complete().and_then(|()| own.take_last()))
}

/// Lets go of everything without waiting, and writes what belongs on disk.
pub fn close(host: &dyn Host) -> Result<()> {
    stop(host);
    save_before_exit(host.runtime())
}

/// Ends a run without waiting.
pub fn abandon(host: &dyn Host) {
    // The run has failed already, so a second error would only hide the first.
    close(host).ok();
}

/// Writes the rows that asynchronous stream tables hold back, and moves databases' logs into
/// Parquet. Scripts may still be running: whatever they append afterwards is written at once.
pub fn save_before_exit(runtime: &Runtime) -> Result<()> {
    let saved = runtime.streams.checkpoints().map_or(Ok(()), Checkpoints::take_if_possible);
    let tables: Vec<_> = runtime.shared.read().values().filter_map(as_stream).collect();
    tables
        .iter()
        .map(|table| table.stop_holding_back())
        .fold(saved, Result::and)
        .and(database::close(runtime))
}

fn as_stream(value: &Value) -> Option<Arc<StreamTable>> {
    if let Value::Table(table) = value { table.store() } else { None }
}

/// Handlers and timers hold sessions, which hold the runtime, so nothing is freed before this.
fn stop(host: &dyn Host) {
    let streams = Streams::of(host);
    if let Some(checkpoints) = streams.checkpoints() {
        checkpoints.stop();
    }
    streams.jobs.cancel_all();
    streams.scheduler.stop();
    streams.flusher.stop();
    let subscriptions = std::mem::take(&mut *streams.subscriptions.lock());
    subscriptions.values().for_each(|subscription| subscription.close());
    let engines = std::mem::take(&mut *streams.engines.lock());
    engines.values().for_each(|engine| engine.close());
}

/// Gives a value a name in every session. Sharing a name again replaces it.
pub fn share(host: &dyn Host, name: Name, value: Value) {
    match &value {
        Value::Table(table) => table.set_shared_name(Some(name.clone())),
        Value::Dict(dict) => dict.write().synchronized.get_or_insert_default().is_shared = true,
        _ => {}
    }
    let sharing = as_stream(&value);
    let replaced = host.runtime().shared.write().insert(name, value);
    if let Some(old) = replaced
        .as_ref()
        .and_then(as_stream)
        .filter(|old| sharing.is_none_or(|new| !Arc::ptr_eq(old, &new)))
    {
        // The log belongs to the name. If this last write fails, the table keeps the log and tries
        // again.
        old.stop_persisting().ok();
    }
}

pub fn check_unsubscribed(table: &StreamTable, name: &str) -> Result<()> {
    if let Some(action) = table.first_action() {
        bail!(
            "the stream table '{name}' still has the subscription '{action}': call \
             unsubscribeTable first"
        );
    }
    Ok(())
}

/// Undoes [`share`], unless the table still has subscribers.
pub fn unshare(host: &dyn Host, name: &str) -> Result<()> {
    let Some(value) = host.runtime().shared.read().get(name).cloned() else { return Ok(()) };
    if let Value::Table(table) = &value {
        if let Some(stream) = as_stream(&value) {
            check_unsubscribed(&stream, name)?;
            stream.stop_persisting()?;
        }
        table.set_shared_name(None);
    }
    host.runtime().shared.write().shift_remove(name);
    Ok(())
}
