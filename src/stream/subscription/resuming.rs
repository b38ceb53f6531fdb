//! A subscription under `--checkpoint`: held while it resumes, and stopped when its handler fails.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Subscription;
use crate::column::Frame;
use crate::error::Result;
use crate::function::Host;
use crate::io::provisional::Repeatable;
use crate::stream::{Checkpoints, Streams};

impl Subscription {
    /// With `is_held`, it gets no rows but those that it is [allowed](Self::allow).
    pub(in crate::stream) fn hold(&self, is_held: bool, carried: Option<Frame>) {
        if is_held {
            self.limit.store(self.start, Relaxed);
        }
        self.status.lock().carried = carried;
    }

    /// The offset that it is held at.
    #[inline]
    pub(in crate::stream) fn limit(&self) -> Option<u64> {
        Some(self.limit.load(Relaxed)).filter(|&limit| limit < u64::MAX)
    }

    /// Whether a replay has rows to give it.
    pub(in crate::stream) fn is_held(&self) -> bool {
        !self.is_closed.load(Relaxed)
            && (self.limit().is_some() || self.status.lock().carried.is_some())
    }

    /// Lets it have the rows before an offset.
    pub(in crate::stream) fn allow(self: &Arc<Self>, host: &dyn Host, streams: &Streams, end: u64) {
        self.limit.fetch_max(end, Relaxed);
        self.notice(host, streams, self.table.end().min(end));
    }

    /// Delivers the rows that a checkpoint kept for it. They have no offsets in this run.
    pub(in crate::stream) fn deliver_carried(&self) {
        let Some(rows) = self.status.lock().carried.take() else { return };
        let session = &mut **self.session.lock();
        let _delivery = self.begin_delivery(session, true);
        if let Err(error) = self.handle(session, rows.clone(), 0) {
            self.status.lock().carried = Some(rows);
            self.fail(session, 0, error);
        }
    }

    /// The rows that it has yet to take and that a crash would lose, as one frame or none.
    pub(in crate::stream) fn rows_at_risk(&self) -> Result<Vec<Frame>> {
        let status = self.status.lock();
        let has_ended = self.is_closed.load(Relaxed) && !status.is_stopped;
        let mut parts: Vec<Frame> = status.carried.iter().cloned().collect();
        drop(status);
        if has_ended || self.table.is_persisted() {
            return Ok(Vec::new());
        }
        if self.backlog() > 0 {
            parts.push(self.table.rows_from(self.offset.load(Relaxed), u64::MAX)?.rows);
        }
        if parts.is_empty() { Ok(parts) } else { Ok(vec![Frame::concat(&parts)?]) }
    }

    #[inline]
    pub(super) fn begin_delivery(
        &self,
        host: &mut dyn Host,
        is_repeatable: bool,
    ) -> Option<Repeatable> {
        let checkpoints = self.table.streams.checkpoints()?;
        if !is_repeatable {
            checkpoints.warn_of_input(host, "table", &self.options.table_name);
        }
        Some(checkpoints.begin_delivery(is_repeatable))
    }

    /// Goes back to before the rows that failed and takes no more, so that no checkpoint passes
    /// them.
    pub(super) fn stop(&self, host: &mut dyn Host, checkpoints: &Checkpoints, rows: u64) {
        self.offset.fetch_sub(rows, Relaxed);
        self.status.lock().is_stopped = !self.is_closed.swap(true, Relaxed);
        self.is_left_behind.store(self.table.is_persisted(), Relaxed);
        let rest = if checkpoints.survive_failure(rows > 0) {
            ""
        } else {
            ", and no more checkpoints are taken, as part of its work may be done"
        };
        host.warn(&format!(
            "subscription '{}' on '{}' has stopped{rest}. A restart delivers the failed rows again",
            self.options.action, self.options.table_name
        ));
    }
}
