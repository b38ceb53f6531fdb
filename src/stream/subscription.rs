//! A subscription is an offset into a stream table. A message is the rows from there to the end, so
//! none is lost or repeated.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::{Condvar, Mutex};

use super::delivery::Delivery;
use super::scheduler::Timer;
use super::{StreamTable, Streams};
use crate::column::Frame;
use crate::error::{Error, Result, Span, bail};
use crate::expr::BoundExpr;
use crate::function::{Function, Host};
use crate::io::stream_log::SavedOffset;
use crate::value::{Table, Value};

/// A table that lets old rows go keeps at most this many for a client that has not read them.
pub const MAX_CLIENT_BACKLOG: u64 = 10_000_000;
/// The most rows that a client takes from the table at once, and the most in one of its messages.
const CLIENT_TAKE_ROWS: usize = 1 << 17;
const CLIENT_MESSAGE_ROWS: usize = 4096;

/// Where a subscription's messages go.
pub enum Handler {
    Function(Function),
    Table(Table),
    /// A client of the server. Its own thread reads the rows with [`Subscription::forward`], so
    /// nobody waits for it.
    Client(SocketAddr),
}

/// What chooses the rows that a subscriber is given.
pub enum Filter {
    /// A condition on the table's columns.
    Rows(BoundExpr),
    /// Is given the message as a table, and returns what to deliver.
    Function(Function),
}

/// What a subscription was asked for with.
pub struct Options {
    pub table_name: String,
    pub action: String,
    pub handler: Handler,
    pub filter: Option<Filter>,
    pub as_table: bool,
    /// Zero delivers every append at once.
    pub batch_size: u64,
    pub throttle_nanos: i64,
    pub time_trigger: bool,
    pub needs_id: bool,
    pub saved_offset: Option<Mutex<SavedOffset>>,
    /// Where `subscribeTable` was called, for errors that have no line of their own.
    pub span: Span,
}

/// How far a subscription has read, and whether more is due.
#[derive(Debug, Clone, Default)]
pub struct Progress {
    /// The next row to deliver.
    pub offset: u64,
    pub processed: u64,
    pub failed: u64,
    /// The last row of the message, the local time in nanoseconds, and the cause.
    pub last_failure: Option<(u64, i64, String)>,
    /// It is in the delivery queue, or for a client, has rows to read.
    queued: bool,
    /// A client is so far behind that the table no longer keeps rows for it.
    is_left_behind: bool,
    /// When the throttle lets rows through, if any are held back.
    deadline: Option<i64>,
    closed: bool,
}

/// One subscriber's place in a stream table, with the session that its handler runs in.
pub struct Subscription {
    pub options: Options,
    pub table: Arc<StreamTable>,
    progress: Mutex<Progress>,
    /// Wakes a client's thread.
    changed: Condvar,
    session: Mutex<Box<dyn Host + Send>>,
}

pub const NODE_ALIAS: &str = "local8848";
/// The port that this process serves on. A client tells the subscriptions of two servers apart only
/// by their topics.
pub static NODE_PORT: OnceLock<u16> = OnceLock::new();

/// What topics and status tables call this node.
pub fn node_address() -> String {
    format!("localhost:{}", NODE_PORT.get().unwrap_or(&8848))
}

pub fn topic(table_name: &str, action: &str) -> String {
    format!("{}:{NODE_ALIAS}/{table_name}/{action}", node_address())
}

/// Subscribes from an offset, and delivers the rows that are already there.
pub fn subscribe(
    host: &mut dyn Host,
    table: Arc<StreamTable>,
    offset: u64,
    options: Options,
) -> Result<Arc<Subscription>> {
    let streams = Streams::of(host);
    let progress = Mutex::new(Progress { offset, ..Progress::default() });
    let subscription = Arc::new(Subscription {
        options,
        table: table.clone(),
        progress,
        changed: Condvar::new(),
        session: Mutex::new(host.fork()),
    });
    match streams.subscriptions.lock().entry(subscription.key()) {
        indexmap::map::Entry::Vacant(free) => free.insert(subscription.clone()),
        _ => bail!(
            "the table '{}' already has a subscription named '{}'",
            subscription.options.table_name,
            subscription.options.action
        ),
    };
    table.attach(host, subscription.clone()).map(|()| subscription)
}

/// Ends a subscription. Rows that it has not delivered yet never will be.
pub fn unsubscribe(host: &dyn Host, table_name: &str, action: &str) -> Option<Arc<Subscription>> {
    let subscription =
        Streams::of(host).subscriptions.lock().shift_remove(&topic(table_name, action))?;
    subscription.close();
    Some(subscription)
}

impl Subscription {
    pub fn topic(&self) -> String {
        topic(&self.options.table_name, &self.options.action)
    }

    pub fn client(&self) -> Option<SocketAddr> {
        if let Handler::Client(address) = self.options.handler { Some(address) } else { None }
    }

    /// Different clients may subscribe to one topic.
    fn key(&self) -> String {
        self.client().map_or_else(|| self.topic(), |client| format!("{client} {}", self.topic()))
    }

    /// Ends the subscription, if it has not ended.
    pub fn end(self: &Arc<Self>, streams: &Streams) {
        self.close();
        streams.subscriptions.lock().retain(|_, other| !Arc::ptr_eq(self, other));
    }

    /// For a client: gives `send` each message and the offset of its last row, until the
    /// subscription ends.
    pub fn forward(&self, mut send: impl FnMut(Frame, u64) -> Result<()>) -> Result<()> {
        let session = &mut **self.session.lock();
        loop {
            self.changed.wait_while(&mut self.progress.lock(), |progress| {
                !progress.queued && !progress.closed
            });
            let Some((rows, end, has_more)) =
                self.take_message(|rows| rows.min(CLIENT_TAKE_ROWS))?
            else {
                return Ok(());
            };
            self.progress.lock().queued |= has_more;
            for first in (0..rows.rows()).step_by(CLIENT_MESSAGE_ROWS) {
                let after = rows.rows().min(first + CLIENT_MESSAGE_ROWS);
                let kept = self.filtered(session, rows.slice(first..after))?;
                if kept.rows() > 0 {
                    send(kept, end - (rows.rows() - after) as u64 - 1)?;
                }
            }
        }
    }

    pub fn progress(&self) -> Progress {
        self.progress.lock().clone()
    }

    /// The first row that the table must keep for it.
    pub(super) fn offset(&self) -> u64 {
        let progress = self.progress.lock();
        if progress.is_left_behind { u64::MAX } else { progress.offset }
    }

    /// The number of rows that are published and not yet delivered.
    pub fn backlog(&self) -> u64 {
        let end = self.table.end();
        end.saturating_sub(self.progress.lock().offset)
    }

    pub(super) fn close(&self) {
        self.progress.lock().closed = true;
        self.changed.notify_all();
        self.table.detach(self);
    }

    /// Learns that the table now ends at `end`.
    pub(super) fn notice(self: &Arc<Self>, host: &dyn Host, streams: &Streams, end: u64) {
        let waiting = end.saturating_sub(self.progress.lock().offset);
        if self.client().is_some() {
            self.progress.lock().is_left_behind = waiting > MAX_CLIENT_BACKLOG;
        }
        if waiting >= self.options.batch_size.max(1) {
            self.make_ready(&streams.delivery);
        } else if waiting > 0 || self.options.time_trigger {
            self.start_throttle(host, streams);
        }
    }

    fn start_throttle(self: &Arc<Self>, host: &dyn Host, streams: &Streams) {
        let mut progress = self.progress.lock();
        if progress.deadline.is_none() && !progress.closed {
            let deadline =
                host.runtime().clock.utc_nanos().saturating_add(self.options.throttle_nanos);
            progress.deadline = Some(deadline);
            streams.scheduler.schedule(host, deadline, Arc::downgrade(self) as Weak<dyn Timer>);
        }
    }

    pub(super) fn make_ready(self: &Arc<Self>, delivery: &Delivery) {
        if !std::mem::replace(&mut self.progress.lock().queued, true) {
            match self.options.handler {
                Handler::Client(_) => drop(self.changed.notify_all()),
                _ => delivery.enqueue(self.clone()),
            }
        }
    }

    /// Takes the undelivered rows, with the offset after them and whether more are waiting.
    /// `portion` says how many of them to take.
    fn take_message(
        &self,
        portion: impl FnOnce(usize) -> usize,
    ) -> Result<Option<(Frame, u64, bool)>> {
        let offset = {
            let mut progress = self.progress.lock();
            progress.queued = false;
            progress.deadline = None;
            if progress.closed {
                return Ok(None);
            }
            progress.offset
        };
        let (rows, has_more) = self.table.rows_from(offset)?;
        let kept = portion(rows.rows());
        let (rows, has_more) =
            if kept < rows.rows() { (rows.slice(0..kept), true) } else { (rows, has_more) };
        let end = offset + rows.rows() as u64;
        let mut progress = self.progress.lock();
        progress.offset = end;
        progress.processed += rows.rows() as u64;
        Ok(Some((rows, end, has_more)))
    }

    /// A handler's error is not the publisher's: it is reported, and the subscription goes on.
    pub(super) fn deliver(self: &Arc<Self>, delivery: &Delivery) {
        let session = &mut **self.session.lock();
        let portion =
            |rows| if self.options.batch_size == 0 { delivery.portion(rows) } else { rows };
        let (rows, handled) = match self.take_message(portion) {
            Ok(None) => return,
            Ok(Some((rows, end, has_more))) => {
                if has_more {
                    self.make_ready(delivery);
                }
                (rows.rows(), self.handle(session, rows, end).and_then(|()| self.save_offset(end)))
            }
            Err(error) => (0, Err(error)),
        };
        if let Err(error) = handled {
            self.fail(session, rows, error);
        }
        if self.options.time_trigger {
            self.start_throttle(session, &Streams::of(session));
        }
    }

    /// The rows go to disk first, so that a saved offset is never past the end of the table after a
    /// crash.
    fn save_offset(&self, end: u64) -> Result<()> {
        match (&self.options.saved_offset, end.checked_sub(1)) {
            (Some(saved), Some(last)) => self.table.flush().and_then(|()| saved.lock().save(last)),
            _ => Ok(()),
        }
    }

    /// Fails the undelivered rows without calling the handler.
    pub(super) fn skip(&self, host: &mut dyn Host, error: Error) {
        let rows =
            self.take_message(|rows| rows).ok().flatten().map_or(0, |(rows, ..)| rows.rows());
        self.fail(host, rows, error);
    }

    pub(super) fn fail(&self, host: &mut dyn Host, rows: usize, error: Error) {
        let mut progress = self.progress.lock();
        progress.failed += rows as u64;
        progress.last_failure = Some((
            progress.offset.saturating_sub(1),
            host.runtime().clock.local_nanos(),
            error.to_string(),
        ));
        drop(progress);
        let Options { table_name, action, span, .. } = &self.options;
        host.report(
            &error
                .context(format!("in the handler of subscription '{action}' on '{table_name}'"))
                .at(span),
        );
    }

    #[inline]
    fn filtered(&self, host: &mut dyn Host, mut rows: Frame) -> Result<Frame> {
        match &self.options.filter {
            Some(Filter::Rows(condition)) => {
                rows = rows.take(&condition.true_rows(host, &rows.columns().to_vec())?)
            }
            Some(Filter::Function(filter)) => match host.call(filter, &mut [rows.into()])? {
                Value::Table(kept) => rows = kept.read()?,
                other => bail!("a filter function must return a table, not {}", other.describe()),
            },
            None => {}
        }
        Ok(rows)
    }

    fn handle(&self, host: &mut dyn Host, rows: Frame, end: u64) -> Result<()> {
        let rows = self.filtered(host, rows)?;
        if rows.rows() == 0 && !self.options.time_trigger {
            return Ok(());
        }
        let id = end as i64 - 1;
        match &self.options.handler {
            Handler::Table(table) => {
                match super::operator::Handle::behind(table).filter(|_| self.options.needs_id) {
                    Some((engine, input)) => {
                        engine.append(host, input, rows.into_columns(), Some(id)).map(drop)
                    }
                    None => table.append(host, rows.into_columns()).map(drop),
                }
            }
            Handler::Client(_) => bail!("a client reads its own rows"),
            Handler::Function(function) => {
                let body = if self.options.as_table {
                    rows.into()
                } else {
                    Value::tuple(rows.into_columns().into_iter().map(Value::from).collect())
                };
                host.call(
                    function,
                    &mut [body, id.into()][..1 + usize::from(self.options.needs_id)],
                )
                .map(drop)
            }
        }
    }
}

impl Timer for Subscription {
    fn fire(self: Arc<Self>, host: &mut dyn Host, streams: &Streams) -> Result<()> {
        if self
            .progress
            .lock()
            .deadline
            .is_some_and(|deadline| deadline <= host.runtime().clock.utc_nanos())
        {
            self.make_ready(&streams.delivery);
        }
        Ok(())
    }
}
