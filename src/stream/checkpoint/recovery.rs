//! Delivering again what the persisted tables got after the checkpoint: append by append, in the
//! order in which they first arrived, and never to more of a pipeline than was there then.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Checkpoints;
use super::file::{Maker, Place, SubscriptionPlace};
use super::members::Standing;
use crate::error::Result;
use crate::function::Host;
use crate::io::provisional::Checkpointer;
use crate::stream::subscription::Subscription;
use crate::stream::{Streams, delivery};

/// No barrier, and no limit.
const NEVER: u64 = u64::MAX;

/// A subscription that is held back, and the first arrival that it must not be given yet.
struct Held {
    subscription: Arc<Subscription>,
    place: SubscriptionPlace,
    barrier: u64,
}

impl Held {
    /// For each append before the barrier, when it reached the subscription and where it ends.
    fn arrivals(&self) -> Result<Vec<(u64, u64)>> {
        let Some(from) = self.subscription.limit() else { return Ok(Vec::new()) };
        let SubscriptionPlace { since, end_then, .. } = self.place;
        let mut arrivals = self.subscription.table.arrivals(from)?;
        for (number, end) in &mut arrivals {
            *number = if *end <= end_then { since } else { since.max(*number) };
        }
        arrivals.retain(|&(number, _)| number < self.barrier || self.barrier == NEVER);
        Ok(arrivals)
    }
}

impl Checkpoints {
    /// Delivers all that may be delivered with the engines and subscriptions that there are now.
    pub fn replay(&self, host: &mut dyn Host) -> Result<()> {
        // A handler cannot wait for deliveries, so it leaves this to the checkpoints' thread.
        if delivery::is_inside_delivery() {
            if !self.held().0.is_empty() || self.is_recovering() {
                self.is_replay_due.store(true, Relaxed);
                self.hurry();
            }
            return Ok(());
        }
        let (_replaying, streams) = (self.replaying.lock(), Streams::of(host));
        let (held, is_complete) = self.held();
        deliver_in_order(host, &streams, &held)?;
        streams.delivery.after(host, |host| {
            let free = held.iter().filter(|own| own.barrier == NEVER);
            free.for_each(|own| own.subscription.allow(host, &streams, NEVER));
            Ok(())
        })?;
        if is_complete && self.is_recovering.swap(false, Relaxed) {
            let engines: Vec<_> = streams.engines.lock().values().cloned().collect();
            engines.iter().for_each(|engine| engine.restart_timer(host));
        }
        Ok(())
    }

    /// The subscriptions that are held and may have some rows, and whether the script has made all
    /// that it must.
    fn held(&self) -> (Vec<Held>, bool) {
        let book = self.book.lock();
        let barrier = |by: Maker| {
            let awaited = book.members.iter().filter(|member| member.is_awaited(by));
            awaited.map(|member| member.entry.barrier).min().unwrap_or(NEVER)
        };
        let barriers = [barrier(Maker::Script), barrier(Maker::Client)];
        let mut held = Vec::new();
        for member in &book.members {
            let barrier = barriers[usize::from(member.entry.maker == Maker::Client)];
            if let Standing::Subscription(subscription) = &member.standing
                && let Place::Subscription(place) = &member.entry.place
                && subscription.is_held()
                && barrier > 0
            {
                held.push(Held {
                    subscription: subscription.clone(),
                    place: place.clone(),
                    barrier,
                });
            }
        }
        (held, barriers[0] == NEVER)
    }
}

fn deliver_in_order(host: &mut dyn Host, streams: &Streams, held: &[Held]) -> Result<()> {
    let mut arrivals = Vec::new();
    for (position, own) in held.iter().enumerate() {
        streams.delivery.alone(host, |_| own.subscription.deliver_carried())?;
        arrivals.extend(own.arrivals()?.into_iter().map(|(number, end)| (number, position, end)));
    }
    arrivals.sort_unstable();
    for together in arrivals.chunk_by(|one, other| one.0 == other.0) {
        streams.delivery.alone(host, |host| {
            for &(_, position, end) in together {
                held[position].subscription.allow(host, streams, end);
            }
        })?;
    }
    Ok(())
}
