//! Stream tables, subscriptions, timers and engines.

use crate::value::{Host, Result};

/// Fires the timers that are due and delivers what they release. Gives the next deadline, in UTC nanoseconds.
pub fn run_due(_host: &mut dyn Host) -> Option<i64> {
    None
}

/// Ends a run: waits for jobs and delivers the rows that subscriptions still hold back.
pub fn finish(_host: &mut dyn Host) -> Result<()> {
    Ok(())
}
