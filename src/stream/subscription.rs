//! A subscription is an offset into a stream table. A message is the rows from there to the end, so
//! none is lost or repeated.

mod held;
mod resuming;

use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::{Condvar, Mutex};

pub(super) use self::held::Held;
use super::delivery::Delivery;
use super::port::{Port, Row};
use super::scheduler::Timer;
use super::table::Message;
use super::{StreamTable, Streams};
use crate::column::{Frame, Scalar};
use crate::error::{Error, Result, Span, bail};
use crate::expr::BoundExpr;
use crate::function::{Function, Host};
use crate::io::stream_log::SavedOffset;
use crate::runtime::clients::Subscriber;
use crate::value::Value;

/// A table that lets old rows go keeps at most this many for a client that has not read them.
pub const MAX_CLIENT_BACKLOG: u64 = 10_000_000;
/// The most rows that a client takes from the table at once, and the most in one of its messages.
const CLIENT_TAKE_ROWS: usize = 1 << 17;
const CLIENT_MESSAGE_ROWS: usize = 4096;

/// Where a subscription's messages go.
pub enum Handler {
    Function(Function),
    Port(Port),
    /// A client of the server. Its own thread reads the rows with [`Subscription::forward`], so
    /// nobody waits for it.
    Client(Box<Subscriber>),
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
    /// It asked for rows that were there before it.
    pub wants_old_rows: bool,
    pub saved_offset: Option<Mutex<SavedOffset>>,
    /// Where `subscribeTable` was called, for errors that have no line of their own.
    pub span: Span,
}

/// How far a subscription has read.
#[derive(Debug, Clone, Default)]
pub struct Progress {
    /// The next row to deliver.
    pub offset: u64,
    pub processed: u64,
    pub failed: u64,
    /// The last row of the message, the local time in nanoseconds, and the cause.
    pub last_failure: Option<(u64, i64, String)>,
}

/// What a subscription keeps that no ordinary delivery touches.
#[derive(Default)]
struct Status {
    failed: u64,
    last_failure: Option<(u64, i64, String)>,
    /// When the throttle lets rows through, if any are held back.
    deadline: Option<i64>,
    /// Rows of a table in memory that a checkpoint kept for it.
    carried: Option<Frame>,
    /// Rows from a snapshot, which begin its next message.
    restored: Option<Frame>,
    /// A failure has ended its deliveries, though it is still subscribed.
    is_stopped: bool,
}

/// One subscriber's place in a stream table, with the session that its handler runs in.
///
/// The table's lock and the session's order the changes of its atomics.
pub struct Subscription {
    pub options: Options,
    pub table: Arc<StreamTable>,
    /// Where it began, and the next row to deliver.
    start: u64,
    offset: AtomicU64,
    /// While it is being resumed from a checkpoint, the offset that it may not pass.
    limit: AtomicU64,
    /// How many rows `Status::restored` has.
    restored_rows: AtomicU64,
    /// Its handler is a port that gets each append as it is.
    takes_rows: bool,
    /// It is in the delivery queue, or for a client, has rows to read.
    is_queued: AtomicBool,
    is_closed: AtomicBool,
    has_failed: AtomicBool,
    /// A client is so far behind that the table no longer keeps rows for it.
    is_left_behind: AtomicBool,
    status: Mutex<Status>,
    /// Wakes a client's thread.
    changed: Condvar,
    session: Mutex<Box<dyn Host + Send>>,
}

pub const NODE_ALIAS: &str = "local8848";
/// The port that this process serves on. A client tells the subscriptions of two servers apart only
/// by their topics.
pub static NODE_PORT: OnceLock<u16> = OnceLock::new();

pub fn node_port() -> u16 {
    NODE_PORT.get().copied().unwrap_or(8848)
}

/// What topics and status tables call this node.
pub fn node_address() -> String {
    format!("localhost:{}", node_port())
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
    let subscription = Subscription::register(host, table, offset, options)?;
    subscription.attach(host).map(|()| subscription)
}

/// Ends a subscription. Rows that it has not delivered yet never will be.
pub fn unsubscribe(host: &dyn Host, table_name: &str, action: &str) -> Option<Arc<Subscription>> {
    let streams = Streams::of(host);
    let subscription = streams.subscriptions.lock().shift_remove(&topic(table_name, action))?;
    subscription.close();
    if let Some(checkpoints) = streams.checkpoints() {
        checkpoints.remove_subscription(&subscription);
    }
    Some(subscription)
}

impl Subscription {
    /// Takes its topic. It gets no rows until it is attached.
    pub(super) fn register(
        host: &dyn Host,
        table: Arc<StreamTable>,
        offset: u64,
        options: Options,
    ) -> Result<Arc<Subscription>> {
        let streams = Streams::of(host);
        let subscription = Arc::new(Subscription {
            takes_rows: matches!(options.handler, Handler::Port(_))
                && options.filter.is_none()
                && options.batch_size <= 1
                && !options.time_trigger,
            options,
            table,
            start: offset,
            offset: offset.into(),
            limit: u64::MAX.into(),
            restored_rows: 0.into(),
            is_queued: false.into(),
            is_closed: false.into(),
            has_failed: false.into(),
            is_left_behind: false.into(),
            status: Mutex::default(),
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
        Ok(subscription)
    }

    pub(super) fn attach(self: &Arc<Self>, host: &mut dyn Host) -> Result<()> {
        self.table.attach(host, self.clone())
    }

    pub fn topic(&self) -> String {
        topic(&self.options.table_name, &self.options.action)
    }

    pub fn subscriber(&self) -> Option<&Subscriber> {
        if let Handler::Client(subscriber) = &self.options.handler {
            Some(subscriber)
        } else {
            None
        }
    }

    pub fn client(&self) -> Option<SocketAddr> {
        self.subscriber().map(|subscriber| subscriber.peer)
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
            self.changed.wait_while(&mut self.status.lock(), |_| {
                !self.is_queued.load(Relaxed) && !self.is_closed.load(Relaxed)
            });
            let Some((Message { rows, has_more, .. }, end)) =
                self.take_message(|rows| rows.min(CLIENT_TAKE_ROWS))?
            else {
                return Ok(());
            };
            self.is_queued.fetch_or(has_more, Relaxed);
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
        let (status, offset) = (self.status.lock(), self.offset.load(Relaxed));
        Progress {
            offset,
            processed: offset.saturating_sub(self.start),
            failed: status.failed,
            last_failure: status.last_failure.clone(),
        }
    }

    /// The first row that the table must keep for it.
    pub(super) fn offset(&self) -> u64 {
        if self.is_left_behind.load(Relaxed) { u64::MAX } else { self.offset.load(Relaxed) }
    }

    /// The number of rows that are published and not yet delivered.
    pub fn backlog(&self) -> u64 {
        self.waiting_before(self.table.end())
    }

    #[inline]
    fn waiting_before(&self, end: u64) -> u64 {
        end.saturating_sub(self.offset.load(Relaxed)) + self.restored_rows.load(Relaxed)
    }

    #[inline]
    pub(super) fn has_failed(&self) -> bool {
        self.has_failed.load(Relaxed)
    }

    pub(super) fn close(&self) {
        self.is_closed.store(true, Relaxed);
        self.status.lock().is_stopped = false;
        self.wake_client();
        self.table.detach(self);
    }

    fn wake_client(&self) {
        // The lock keeps this from coming between the client's test and its wait.
        let _status = self.status.lock();
        self.changed.notify_all();
    }

    /// Learns that the table now ends at `end`.
    #[inline]
    pub(super) fn notice(self: &Arc<Self>, host: &dyn Host, streams: &Streams, end: u64) {
        let waiting = self.waiting_before(end);
        if self.client().is_some() {
            self.is_left_behind.store(waiting > MAX_CLIENT_BACKLOG, Relaxed);
        }
        if waiting >= self.options.batch_size.max(1) {
            self.make_ready(&streams.delivery);
        } else if waiting > 0 || self.options.time_trigger {
            self.start_throttle(host, streams);
        }
    }

    fn start_throttle(self: &Arc<Self>, host: &dyn Host, streams: &Streams) {
        let mut status = self.status.lock();
        if status.deadline.is_none() && !self.is_closed.load(Relaxed) {
            let deadline =
                host.runtime().clock.utc_nanos().saturating_add(self.options.throttle_nanos);
            status.deadline = Some(deadline);
            streams.scheduler.schedule(host, deadline, Arc::downgrade(self) as Weak<dyn Timer>);
        }
    }

    #[inline]
    pub(super) fn make_ready(self: &Arc<Self>, delivery: &Delivery) {
        if !self.is_queued.swap(true, Relaxed) {
            match self.options.handler {
                Handler::Client(_) => self.wake_client(),
                _ => delivery.enqueue(self.clone()),
            }
        }
    }

    /// Leaves the queue, and gives the offset to go on from unless it has ended.
    #[inline]
    fn begin_message(&self) -> Option<u64> {
        self.is_queued.store(false, Relaxed);
        if !self.takes_rows {
            self.status.lock().deadline = None;
        }
        (!self.is_closed.load(Relaxed)).then(|| self.offset.load(Relaxed))
    }

    /// Takes the undelivered rows, with the offset after them. `portion` says how many to take.
    fn take_message(&self, portion: impl FnOnce(usize) -> usize) -> Result<Option<(Message, u64)>> {
        let Some(offset) = self.begin_message() else { return Ok(None) };
        let mut message = self.table.rows_from(offset, self.limit.load(Relaxed))?;
        let kept = portion(message.rows.rows());
        if kept < message.rows.rows() {
            (message.rows, message.has_more) = (message.rows.slice(0..kept), true);
        }
        let end = offset + kept as u64;
        message.rows = self.after_restored(message.rows)?;
        self.offset.store(end, Relaxed);
        Ok(Some((message, end)))
    }

    /// Whether the row at an offset is its next, and can go to it as scalars.
    #[inline]
    pub(super) fn awaits_row(&self, offset: u64) -> bool {
        self.takes_rows
            && self.offset.load(Relaxed) == offset
            && self.restored_rows.load(Relaxed) == 0
            && !self.has_failed()
            && self.limit().is_none()
    }

    /// Delivers the row at an offset that it awaits, unless another thread has done so since.
    #[inline]
    pub(super) fn deliver_row(&self, row: &[Scalar], offset: u64, is_repeatable: bool) {
        let session = &mut **self.session.lock();
        if let Handler::Port(port) = &self.options.handler
            && self.offset.load(Relaxed) == offset
            && !self.is_closed.load(Relaxed)
        {
            self.offset.store(offset + 1, Relaxed);
            let _delivery = self.begin_delivery(session, is_repeatable);
            let sent = port.send_row(session, row, self.options.needs_id.then_some(offset as i64));
            self.conclude(session, 1, offset + 1, sent);
        }
    }

    /// Delivers the rows that are waiting.
    pub(super) fn deliver(self: &Arc<Self>, delivery: &Delivery) {
        let mut row = Row::new();
        if self.takes_rows
            && self.limit().is_none()
            && self.restored_rows.load(Relaxed) == 0
            && let Some(offset) = self.begin_message()
            && let Some(is_repeatable) = self.table.read_sole_row(offset, &mut row)
        {
            return self.deliver_row(&row, offset, is_repeatable);
        }
        let session = &mut **self.session.lock();
        let portion =
            |rows| if self.options.batch_size == 0 { delivery.portion(rows) } else { rows };
        match self.take_message(portion) {
            Ok(None) => return,
            Ok(Some((Message { rows, has_more, is_repeatable }, end))) => {
                let _delivery = self.begin_delivery(session, is_repeatable || rows.rows() == 0);
                if has_more {
                    self.make_ready(delivery);
                }
                let count = rows.rows() as u64;
                let handled = self.handle(session, rows, end);
                self.conclude(session, count, end, handled);
            }
            Err(error) => self.fail(session, 0, error),
        }
        if self.options.time_trigger {
            self.start_throttle(session, &Streams::of(session));
        }
    }

    /// A handler's error is not the publisher's: it is reported, and without checkpoints the
    /// subscription goes on.
    #[inline]
    fn conclude(&self, host: &mut dyn Host, rows: u64, end: u64, handled: Result<()>) {
        match handled {
            Err(error) => self.fail(host, rows, error),
            Ok(()) if self.options.saved_offset.is_none() => {}
            Ok(()) => self.save_offset(end).unwrap_or_else(|error| self.report(host, error)),
        }
    }

    /// Rows go to disk first, so that after a crash a saved offset is past neither the end of the
    /// table nor what its handler wrote. It stays before the first rows that failed.
    fn save_offset(&self, end: u64) -> Result<()> {
        match (&self.options.saved_offset, end.checked_sub(1)) {
            (Some(saved), Some(last)) if !self.has_failed() => {
                self.table.streams.flush_tables().and_then(|()| saved.lock().save(last))
            }
            _ => Ok(()),
        }
    }

    /// Fails the undelivered rows without calling the handler.
    pub(super) fn skip(&self, host: &mut dyn Host, error: Error) {
        let rows =
            self.take_message(|rows| rows).ok().flatten().map_or(0, |(own, _)| own.rows.rows());
        self.fail(host, rows as u64, error);
    }

    #[cold]
    pub(super) fn fail(&self, host: &mut dyn Host, rows: u64, error: Error) {
        self.status.lock().failed += rows;
        self.report(host, error);
        let has_failed_before = self.has_failed.swap(true, Relaxed);
        if let Some(checkpoints) = self.table.streams.checkpoints() {
            self.stop(host, checkpoints, rows);
        } else if !has_failed_before && self.options.saved_offset.is_some() {
            host.warn(&format!(
                "the saved offset of subscription '{}' stays before the rows that failed",
                self.options.action
            ));
        }
    }

    #[cold]
    fn report(&self, host: &mut dyn Host, error: Error) {
        self.status.lock().last_failure = Some((
            self.offset.load(Relaxed).saturating_sub(1),
            host.runtime().clock.local_nanos(),
            error.to_string(),
        ));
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
            Handler::Port(port) if matches!(self.options.filter, Some(Filter::Function(_))) => {
                port.send_converted(host, rows, self.options.needs_id.then_some(id))
            }
            Handler::Port(port) => port.send(host, rows, self.options.needs_id.then_some(id)),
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
            .status
            .lock()
            .deadline
            .is_some_and(|deadline| deadline <= host.runtime().clock.utc_nanos())
        {
            self.make_ready(&streams.delivery);
        }
        Ok(())
    }
}
