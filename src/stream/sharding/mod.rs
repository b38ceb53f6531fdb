//! Whether a session's pipeline can be sharded: run as several copies, each given only the rows of
//! some keys, whose outputs together are what one copy would give for all the rows.
//!
//! `network` finds where the inputs' rows go, and `tracing` follows the key along those ways.
//! Engines describe themselves in a [`Flow`](super::operator::Flow). Script code is read by
//! `reader` where it sees the rows of several keys, and by `effects` where it does not. Whatever
//! cannot be followed is refused.

mod effects;
mod network;
mod reader;
mod tracing;

use std::sync::Arc;

use network::{Network, Stage};

use super::Streams;
use super::jobs::schedule;
use super::operator::Handle;
use crate::error::{Error, Result, Span, bail, error};
use crate::function::Host;
use crate::ir::Slot;
use crate::value::{Table, Value};

/// A pipeline that can be sharded.
pub struct Graph {
    /// Upstream first, which is the order in which to flush them.
    pub engines: Vec<Arc<Handle>>,
    /// Every table that the inputs' rows reach, inputs and output included. The pipeline reads
    /// none of them, so they may be emptied.
    pub tables: Vec<Table>,
    /// Whether some result depends on how inputs or branches interleave, so that rows must be fed
    /// one at a time.
    pub is_order_sensitive: bool,
    /// What only the data can show, and whoever feeds it must see to.
    pub ascending: Vec<Ascending>,
    /// The inputs' columns that joins go by. A row that is late in one of them meets whatever has
    /// come by then, so the inputs' interleaving matters after all.
    pub join_times: Vec<String>,
}

/// A column of an input that must never decrease, whatever the key, since a join takes any key's
/// row as a sign that the earlier ones have all come.
pub struct Ascending {
    /// Its place among the inputs.
    pub input: usize,
    pub column: String,
    pub engine: String,
}

/// The table in a variable of the session, or else the shared one, with its name.
pub fn named_table(host: &dyn Host, name: &str) -> Result<(String, Table)> {
    match host.object(name, &Slot::Session) {
        Some(Value::Table(table)) => Ok((name.to_owned(), table)),
        _ => bail!("there is no table named '{name}'"),
    }
}

/// Fails with the stage that stands in the way, and why. Tables come with their names.
pub fn check(
    host: &mut dyn Host,
    inputs: &[(String, Table)],
    output: &(String, Table),
    key: &str,
) -> Result<Graph> {
    if Streams::of(host).jobs.running() > 0 {
        bail!("a job is still running, and what it does cannot be sharded");
    }
    if let Some(job) = schedule::all(host.runtime())?.first() {
        bail!("the scheduled job '{}' runs by the clock, which cannot be sharded", job.id);
    }
    let key_columns = tracing::key_columns(inputs, key)?;
    let network = Network::explore(host, inputs, output)?;
    let traced = tracing::follow(&network, &key_columns, key)?;
    let (mut engines, mut tables) = (network.idle_engines, Vec::new());
    for node in network.nodes {
        match node.stage {
            Stage::Engine(engine, _) => engines.push(engine),
            Stage::Table(table) => tables.push(table),
        }
    }
    let tracing::Traced { is_order_sensitive, ascending, join_times } = traced;
    Ok(Graph { engines, tables, is_order_sensitive, ascending, join_times })
}

/// Some code, as a refusal shows it.
#[derive(Clone, Copy)]
struct Culprit<'a> {
    span: &'a Span,
    /// For code that has no text.
    name: &'a str,
}

impl<'a> Culprit<'a> {
    fn at(span: &'a Span) -> Culprit<'a> {
        Culprit { span, name: "code" }
    }

    /// It quotes the start of the code, on one line.
    fn refusal(self, reason: &str) -> Error {
        const QUOTED_CHARACTERS: usize = 72;
        let text = Some(self.span.text()).filter(|text| !text.is_empty()).unwrap_or(self.name);
        let mut visible = text.char_indices().filter(|(_, c)| !c.is_whitespace());
        let (end, more) =
            visible.nth(QUOTED_CHARACTERS).map_or((text.len(), ""), |(end, _)| (end, "..."));
        let quoted = text[..end].split_whitespace().collect::<Vec<_>>().join(" ");
        error!("'{quoted}{more}' {reason}").at(self.span)
    }
}

/// A table that some code reads, which must be one that the pipeline leaves alone.
struct Read {
    table: Table,
    span: Span,
}

const HAS_EFFECTS: &str =
    "may have an effect, or depend on the clock, on chance or on something outside the pipeline";
