//! `--explain`: where the rows of a pipeline went, and what the ones that are held back wait for.

use crate::column::{Column, Frame, NULL_I64};
use crate::error::Result;
use crate::function::Host;
use crate::stream::{StreamTable, Streams};
use crate::value::{Fit, Value};

const COUNTS: [&str; 5] = ["in", "out", "waiting", "late", "dropped"];

struct Stage {
    kind: &'static str,
    name: String,
    /// One for each of `COUNTS`, null where it does not apply.
    counts: [i64; 5],
}

pub fn report(host: &dyn Host) -> Result<String> {
    let streams = Streams::of(host);
    let subscriptions: Vec<_> = streams.subscriptions.lock().values().cloned().collect();
    let engines: Vec<_> = streams.engines.lock().values().cloned().collect();
    let (mut stages, mut details) = (Vec::new(), String::new());

    let shared = host.runtime().shared.read().clone();
    let own = host.session().variables().into_iter().filter(|(name, _)| !shared.contains_key(name));
    for (name, value) in shared.clone().into_iter().chain(own) {
        let Value::Table(table) = value else { continue };
        let (kind, rows) = match table.store::<StreamTable>() {
            Some(stream) => ("stream table", stream.end() as i64),
            // The input of an engine is a table too, but has no rows to count.
            None if crate::stream::operator::Handle::behind(&table).is_some() => continue,
            None => ("table", table.rows()? as i64),
        };
        stages.push(Stage {
            kind,
            name: name.to_string(),
            counts: [rows, NULL_I64, NULL_I64, NULL_I64, NULL_I64],
        });
    }
    for subscription in subscriptions {
        let (progress, backlog) = (subscription.progress(), subscription.backlog() as i64);
        let (taken, failed) = (progress.processed as i64, progress.failed as i64);
        let name = format!("{}/{}", subscription.options.table_name, subscription.options.action);
        if let Some((_, _, cause)) = progress.last_failure {
            details += &format!("\n\n{name} last failed with: {cause}");
        }
        let counts = [taken + backlog, taken - failed, backlog, NULL_I64, failed];
        stages.push(Stage { kind: "subscription", name, counts });
    }
    for handle in engines {
        let (counts, held) =
            handle.inspect(|engine, counts| Ok((counts.clone(), engine.waiting()?)))?;
        let mut waiting = 0;
        if let Some(held) = held.filter(|held| held.rows() > 0) {
            waiting = held.column("waitingRows")?.scalars().filter_map(|rows| rows.as_i64()).sum();
            let keys = Value::from(held).show(Fit { rows: 20, ..Fit::ALL })?;
            details += &format!("\n\n{} is holding back:\n{keys}", handle.name);
        }
        let counts =
            [counts.received, counts.written, waiting as usize, counts.late, counts.discarded];
        stages.push(Stage {
            kind: "engine",
            name: handle.name.clone(),
            counts: counts.map(|count| count as i64),
        });
    }

    let mut columns = vec![
        ("kind", Column::from_strings(stages.iter().map(|stage| stage.kind))?),
        ("name", Column::from_strings(stages.iter().map(|stage| &stage.name))?),
    ];
    for (position, name) in COUNTS.into_iter().enumerate() {
        columns.push((
            name,
            stages.iter().map(|stage| stage.counts[position]).collect::<Vec<i64>>().into(),
        ));
    }
    Ok(Value::from(Frame::from_pairs(columns)?).show(Fit::ALL)? + &details)
}
