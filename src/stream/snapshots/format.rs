//! A session's snapshot as bytes: a checksummed list of tables. The first is the head, which says
//! whose the others are.

use std::path::Path;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::column::Frame;
use crate::error::{Error, Result, error};
use crate::io::checksummed::{self, Format};
use crate::stream::operator::{Image, MessageIds, Traits, pack, unpack};
use crate::stream::subscription::Held;

const FORMAT: Format = Format { magic: *b"VQSS", version: 1, name: "session snapshot" };
/// What messages have in place of a file's name.
const SOURCE: &str = "<bytes>";

/// The names of a subscription's table and of its action.
pub type Topic = (String, String);

/// What a snapshot holds.
pub struct Contents {
    /// In UTC nanoseconds.
    pub taken_at: i64,
    pub engines: IndexMap<String, (Traits, Image)>,
    pub subscriptions: IndexMap<Topic, Held>,
}

#[derive(Serialize, Deserialize)]
struct Head {
    taken_at: i64,
    engines: Vec<EngineEntry>,
    /// With the deadline of its throttle. Each has one table, after those of the engines.
    subscriptions: Vec<(Topic, Option<i64>)>,
}

#[derive(Serialize, Deserialize)]
struct EngineEntry {
    name: String,
    traits: Traits,
    messages: MessageIds,
    /// How many tables of state follow its schedule.
    parts: usize,
}

fn damaged() -> Error {
    error!("the {} {SOURCE} is damaged", FORMAT.name)
}

impl Contents {
    pub fn encode(self) -> Result<Vec<u8>> {
        let Contents { taken_at, engines, subscriptions } = self;
        let mut head = Head { taken_at, engines: Vec::new(), subscriptions: Vec::new() };
        let mut frames = vec![Frame::default()];
        for (name, (traits, Image { state, schedule, messages })) in engines {
            head.engines.push(EngineEntry { name, traits, messages, parts: state.len() });
            frames.push(schedule);
            frames.extend(state);
        }
        for (topic, Held { rows, deadline }) in subscriptions {
            head.subscriptions.push((topic, deadline));
            frames.push(rows);
        }
        frames[0] = pack(&head)?;
        let mut body = Vec::new();
        checksummed::encode_frames(&frames, &mut body)?;
        Ok(checksummed::seal(&FORMAT, &body))
    }

    pub fn decode(bytes: &[u8]) -> Result<Contents> {
        let body = checksummed::unseal(Path::new(SOURCE), &FORMAT, bytes)?;
        // The checksum leaves out the version, and there is no earlier one.
        if !bytes.starts_with(&FORMAT.header()) {
            return Err(damaged());
        }
        let mut frames = checksummed::decode_frames(Path::new(SOURCE), &FORMAT, &body)?.into_iter();
        let mut next = || frames.next().ok_or_else(damaged);
        let head: Head = unpack(&next()?).map_err(|_| damaged())?;
        let (mut engines, mut subscriptions) = (IndexMap::new(), IndexMap::new());
        for EngineEntry { name, traits, messages, parts } in head.engines {
            let schedule = next()?;
            let state = (0..parts).map(|_| next()).collect::<Result<_>>()?;
            engines.insert(name, (traits, Image { state, schedule, messages }));
        }
        for (topic, deadline) in head.subscriptions {
            subscriptions.insert(topic, Held { rows: next()?, deadline });
        }
        if frames.next().is_some() || head.taken_at < 0 {
            return Err(damaged());
        }
        Ok(Contents { taken_at: head.taken_at, engines, subscriptions })
    }
}
