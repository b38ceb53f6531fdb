//! The time that scripts see.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use chrono::{Local, Utc};

use crate::column::calendar::NANOS_PER_SECOND;

/// 2024.01.02T09:30:00, a weekday morning.
const VIRTUAL_START: i64 = 1_704_187_800 * NANOS_PER_SECOND;

/// The source of the time: the system, or a counter that makes tests repeatable.
pub enum Clock {
    Real,
    /// Stands still until a script sleeps. Its time zone is UTC.
    Virtual(AtomicI64),
}

impl Clock {
    pub fn virtual_start() -> Clock {
        Clock::Virtual(VIRTUAL_START.into())
    }

    pub fn is_virtual(&self) -> bool {
        matches!(self, Clock::Virtual(_))
    }

    /// Nanoseconds since 1970 in UTC. Deadlines are in this time.
    pub fn utc_nanos(&self) -> i64 {
        match self {
            Clock::Real => Utc::now().timestamp_nanos_opt().unwrap_or(i64::MAX),
            Clock::Virtual(now) => now.load(Relaxed),
        }
    }

    /// The local time, as `now(true)` gives it.
    pub fn local_nanos(&self) -> i64 {
        match self {
            Clock::Real => {
                Local::now().naive_local().and_utc().timestamp_nanos_opt().unwrap_or(i64::MAX)
            }
            Clock::Virtual(_) => self.utc_nanos(),
        }
    }

    /// How far UTC is ahead of local time.
    pub fn zone_nanos(&self) -> i64 {
        if self.is_virtual() {
            0
        } else {
            i64::from(Local::now().offset().utc_minus_local()) * NANOS_PER_SECOND
        }
    }

    /// Sets a virtual clock, even to an earlier time.
    pub fn set(&self, utc_nanos: i64) {
        if let Clock::Virtual(now) = self {
            now.store(utc_nanos, Relaxed);
        }
    }

    /// Moves a virtual clock forward. A real one moves by itself.
    pub fn advance_to(&self, utc_nanos: i64) {
        if let Clock::Virtual(now) = self {
            now.fetch_max(utc_nanos, Relaxed);
        }
    }
}
