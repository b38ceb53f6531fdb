//! The names in the driver's pipelines, which a Spark task must not take for unused ones.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::runtime::Runtime;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Part {
    Engine,
    /// By its topic.
    Subscription,
    StreamTable,
}

#[derive(Serialize, Deserialize)]
pub struct OfDriver(Vec<(Part, String)>);

impl OfDriver {
    pub fn of(driver: &Runtime) -> OfDriver {
        let (streams, mut all) = (&driver.streams, Vec::new());
        all.extend(streams.engines.lock().keys().map(|name| (Part::Engine, name.clone())));
        all.extend(
            streams.subscriptions.lock().keys().map(|own| (Part::Subscription, own.clone())),
        );
        let shared = driver.shared.read();
        let tables = shared.iter().filter(|(_, value)| super::as_stream(value).is_some());
        all.extend(tables.map(|(name, _)| (Part::StreamTable, name.to_string())));
        OfDriver(all)
    }

    pub fn has(&self, part: Part, name: &str) -> bool {
        self.0.iter().any(|own| own.0 == part && own.1 == name)
    }

    pub(super) fn refuse(&self, part: Part, name: &str) -> Result<()> {
        let kind = match part {
            _ if !self.has(part, name) => return Ok(()),
            Part::Engine => "engine",
            Part::Subscription => "subscription",
            Part::StreamTable => "stream table",
        };
        Err(Error::refused_in_task(format!("use the driver's {kind} '{name}'")))
    }
}
