//! The rows that a subscription has yet to deliver, as a session's snapshot saves and replaces
//! them. Delivery is paused meanwhile.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use super::Subscription;
use crate::column::Frame;
use crate::error::Result;
use crate::function::Host;
use crate::stream::Streams;
use crate::stream::scheduler::Timer;

/// Undelivered rows, and when the throttle lets them through.
#[derive(Default)]
pub struct Held {
    pub rows: Frame,
    pub deadline: Option<i64>,
}

impl Subscription {
    /// What it holds of the rows before the offset `end`.
    pub(in crate::stream) fn held(&self, end: u64) -> Result<Held> {
        let status = self.status.lock();
        let (mut parts, deadline) = (Vec::from_iter(status.restored.clone()), status.deadline);
        drop(status);
        let mut offset = self.offset.load(Relaxed);
        while offset < end {
            let rows = self.table.rows_from(offset, end)?.rows;
            if rows.rows() == 0 {
                break;
            }
            offset += rows.rows() as u64;
            parts.push(rows);
        }
        let rows = if parts.is_empty() { Frame::default() } else { Frame::concat(&parts)? };
        Ok(Held { rows, deadline })
    }

    /// Holds these in place of the rows before the offset `end`.
    pub(in crate::stream) fn replace_held(
        self: &Arc<Self>,
        host: &dyn Host,
        streams: &Streams,
        Held { rows, deadline }: Held,
        end: u64,
    ) {
        self.offset.fetch_max(end, Relaxed);
        self.restored_rows.store(rows.rows() as u64, Relaxed);
        let mut status = self.status.lock();
        status.restored = (rows.rows() > 0).then_some(rows);
        let before = std::mem::replace(&mut status.deadline, deadline);
        drop(status);
        if let Some(deadline) = deadline.filter(|_| deadline != before) {
            streams.scheduler.schedule(host, deadline, Arc::downgrade(self) as Weak<dyn Timer>);
        }
        self.notice(host, streams, self.table.end());
    }

    /// A message's rows, after any that were restored.
    #[inline]
    pub(super) fn after_restored(&self, rows: Frame) -> Result<Frame> {
        if self.restored_rows.load(Relaxed) == 0 {
            return Ok(rows);
        }
        let mut status = self.status.lock();
        let all = Frame::concat(&Vec::from_iter(status.restored.iter().cloned().chain([rows])))?;
        status.restored = None;
        self.restored_rows.store(0, Relaxed);
        Ok(all)
    }
}
