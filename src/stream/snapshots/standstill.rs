//! Stopping delivery and every engine at once.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::error::{Result, bail};
use crate::function::Host;
use crate::stream::operator::{Handle, Paused};
use crate::stream::subscription::Subscription;
use crate::stream::{Streams, delivery};

/// A handler may be waiting for this very thread, so the wait for it is bounded.
const PATIENCE: Duration = Duration::from_secs(60);

/// The pipeline between two deliveries, and between two steps of each engine.
pub struct Standstill<'a> {
    /// In the order in which they were made.
    pub engines: Vec<Paused<'a>>,
    /// Each with the end of its table at that moment, since jobs may still append to tables.
    pub subscriptions: Vec<(Arc<Subscription>, u64)>,
}

pub fn engines(streams: &Streams) -> Vec<Arc<Handle>> {
    streams.engines.lock().values().cloned().collect()
}

/// Does some work while the pipeline stands still.
pub fn during<T>(
    host: &mut dyn Host,
    work: impl FnOnce(&mut dyn Host, Standstill) -> Result<T>,
) -> Result<T> {
    if delivery::is_inside_delivery() {
        bail!("this cannot be done within a handler or an engine");
    }
    let (streams, started) = (Streams::of(host), Instant::now());
    while started.elapsed() < PATIENCE {
        host.poll()?;
        let Some(_pause) = streams.delivery.pause() else { continue };
        let handles = engines(&streams);
        // An engine locks those that it writes to, which were made before it.
        let paused: Option<Vec<_>> = handles.iter().rev().map(|own| own.pause()).collect();
        let Some(mut paused) = paused else { continue };
        paused.reverse();
        // A job may have made or dropped one meanwhile.
        if engines(&streams).iter().map(Arc::as_ptr).eq(handles.iter().map(Arc::as_ptr))
            && let Some(subscriptions) = subscriptions(&streams)
        {
            return work(host, Standstill { engines: paused, subscriptions });
        }
    }
    bail!("a handler or an engine is busy: try again")
}

/// Tables only grow, so ends that are read twice alike were all so at one moment.
fn subscriptions(streams: &Streams) -> Option<Vec<(Arc<Subscription>, u64)>> {
    let mut all: Vec<_> = streams.subscriptions.lock().values().cloned().collect();
    all.retain(|subscription| subscription.client().is_none());
    let read_ends = || all.iter().map(|own| own.table.end()).collect::<Vec<_>>();
    let ends = read_ends();
    (ends == read_ends()).then(|| all.into_iter().zip(ends).collect())
}
