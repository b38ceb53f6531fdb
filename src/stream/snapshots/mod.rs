//! A session's snapshot: the state of all engines at one moment, and the rows on their way between
//! them, as bytes that the caller keeps.

mod format;
mod standstill;

use indexmap::IndexMap;

use self::format::{Contents, Topic};
use self::standstill::Standstill;
use super::operator::{Image, Paused, Traits};
use super::subscription::{Held, Subscription};
use super::{Streams, contain_panic};
use crate::column::Column;
use crate::error::{Error, Result, bail};
use crate::function::Host;
use crate::value::TableProvider;

/// Saves every engine, and the rows that subscriptions have yet to deliver.
pub fn snapshot(host: &mut dyn Host) -> Result<Vec<u8>> {
    let bytes = standstill::during(host, gather).and_then(Contents::encode);
    bytes.map_err(|why| why.context("cannot take a snapshot"))
}

/// Goes back or forward to a snapshot of the same pipeline, or fails and changes nothing.
pub fn restore(host: &mut dyn Host, bytes: &[u8]) -> Result<()> {
    let streams = Streams::of(host);
    if streams.checkpoints().is_some() {
        bail!("a snapshot cannot be restored with --checkpoint, whose restart would not repeat it");
    }
    contain_panic(|| Contents::decode(bytes))
        .and_then(|saved| standstill::during(host, |host, now| replace(host, now, saved)))
        .map_err(|why| why.context("cannot restore the snapshot"))?;
    for engine in standstill::engines(&streams) {
        engine.restart_timer(host);
    }
    // Rows that an interruption leaves in the queue are delivered with the next.
    streams.delivery.after(host, |_| Ok(())).ok();
    Ok(())
}

fn topic(subscription: &Subscription) -> Topic {
    (subscription.options.table_name.clone(), subscription.options.action.clone())
}

fn in_engine(name: &str) -> impl Fn(Error) -> Error {
    move |why| why.context(format!("engine '{name}'"))
}

fn gather(host: &mut dyn Host, mut now: Standstill) -> Result<Contents> {
    let (mut engines, mut subscriptions) = (IndexMap::new(), IndexMap::new());
    let taken_at = host.runtime().clock.utc_nanos();
    for engine in &mut now.engines {
        let name = engine.name();
        let image = engine.image().map_err(in_engine(name))?;
        engines.insert(name.to_owned(), (engine.traits()?, image));
    }
    for (subscription, end) in &now.subscriptions {
        let held = subscription.held(*end)?;
        if held.rows.rows() > 0 || held.deadline.is_some() {
            subscriptions.insert(topic(subscription), held);
        }
    }
    Ok(Contents { taken_at, engines, subscriptions })
}

fn replace(host: &mut dyn Host, mut now: Standstill, saved: Contents) -> Result<()> {
    let images = match_engines(&mut now.engines, saved.engines)?;
    let held = match_subscriptions(&now, saved.subscriptions)?;
    load_all(host, &mut now.engines, images)?;
    host.runtime().clock.set(saved.taken_at);
    let streams = Streams::of(host);
    for ((subscription, end), held) in now.subscriptions.iter().zip(held) {
        subscription.replace_held(host, &streams, held, *end);
    }
    Ok(())
}

/// The image for each engine, if the snapshot is of just these engines.
fn match_engines(
    engines: &mut [Paused],
    mut saved: IndexMap<String, (Traits, Image)>,
) -> Result<Vec<Image>> {
    let mut images = Vec::new();
    for engine in engines {
        let name = engine.name();
        let Some((traits, image)) = saved.swap_remove(name) else {
            bail!("engine '{name}' is in the session, and not in the snapshot")
        };
        engine.traits()?.check(&traits).map_err(in_engine(name))?;
        images.push(image);
    }
    match saved.first() {
        Some((name, _)) => bail!("engine '{name}' is in the snapshot, and not in the session"),
        None => Ok(images),
    }
}

/// What each subscription is to hold, if no saved row is left without one.
fn match_subscriptions(now: &Standstill, mut saved: IndexMap<Topic, Held>) -> Result<Vec<Held>> {
    let mut all = Vec::new();
    for (subscription, _) in &now.subscriptions {
        let topic = topic(subscription);
        let mut held = saved.swap_remove(&topic).unwrap_or_default();
        if held.rows.rows() > 0 {
            let (schema, (table, action)) = (subscription.table.schema(), topic);
            let types = schema.columns().iter().map(Column::column_type);
            if !types.eq(held.rows.columns().iter().map(Column::column_type)) {
                bail!("subscription '{action}' on '{table}' held rows of other types");
            }
            held.rows = schema.with_columns(held.rows.into_columns())?;
        }
        all.push(held);
    }
    match saved.iter().find(|(_, held)| held.rows.rows() > 0) {
        Some(((table, action), _)) => bail!(
            "subscription '{action}' on '{table}' has rows in the snapshot, and is not in the \
             session"
        ),
        None => Ok(all),
    }
}

/// Loads every image, or puts back what the engines had.
fn load_all(host: &mut dyn Host, engines: &mut [Paused], images: Vec<Image>) -> Result<()> {
    let mut before = Vec::new();
    let loaded = engines.iter_mut().zip(images).try_for_each(|(engine, image)| {
        let in_engine = in_engine(engine.name());
        let old = engine.image().map_err(&in_engine)?;
        // An engine would take fewer parts for those of an older file, and keep some of its state.
        if old.state.len() != image.state.len() {
            return Err(in_engine(Error::new("it has the state of other metrics")));
        }
        before.push(old);
        contain_panic(|| engine.load(host, image)).map_err(in_engine)
    });
    if loaded.is_err() {
        for (engine, old) in engines.iter_mut().zip(before) {
            engine.load(host, old).map_err(in_engine(engine.name()))?;
        }
    }
    loaded
}
