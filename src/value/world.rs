//! What all sessions of one node share.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use chrono::{Local, Utc};
use indexmap::IndexMap;
use parking_lot::{Mutex, RwLock};
use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;

use super::{Name, Value};
use crate::column::calendar::NANOS_PER_SECOND;

/// 2024.01.02T09:30:00, a weekday morning.
const VIRTUAL_START: i64 = 1_704_187_800 * NANOS_PER_SECOND;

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
            Clock::Real => Local::now().naive_local().and_utc().timestamp_nanos_opt().unwrap_or(i64::MAX),
            Clock::Virtual(_) => self.utc_nanos(),
        }
    }

    /// How far UTC is ahead of local time.
    pub fn zone_nanos(&self) -> i64 {
        if self.is_virtual() { 0 } else { i64::from(Local::now().offset().utc_minus_local()) * NANOS_PER_SECOND }
    }

    /// Moves a virtual clock forward. A real one moves by itself.
    pub fn advance_to(&self, utc_nanos: i64) {
        if let Clock::Virtual(now) = self {
            now.fetch_max(utc_nanos, Relaxed);
        }
    }
}

pub struct World {
    pub clock: Clock,
    pub random: Mutex<Xoshiro256PlusPlus>,
    /// What `share` has named.
    pub shared: RwLock<IndexMap<Name, Value>>,
    services: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

impl World {
    /// On the virtual clock the random numbers are the same on every run too.
    pub fn new(clock: Clock) -> World {
        let random = Xoshiro256PlusPlus::seed_from_u64(clock.utc_nanos() as u64).into();
        World { clock, random, shared: RwLock::default(), services: Mutex::default() }
    }

    /// This world's one instance of a type from a higher layer, such as the streams or the home folder.
    pub fn service<T: Any + Default + Send + Sync>(&self) -> Arc<T> {
        let mut services = self.services.lock();
        if let Some(service) = services.iter().find(|service| service.is::<T>())
            && let Ok(service) = service.clone().downcast()
        {
            return service;
        }
        let service = Arc::new(T::default());
        services.push(service.clone());
        service
    }
}
