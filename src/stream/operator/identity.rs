//! Everything about an engine or a subscription that gives its saved state a meaning.

use serde::{Deserialize, Serialize};

use super::Handle;
use super::fingerprint::{Fingerprints, fingerprints};
use crate::column::Frame;
use crate::error::{Result, bail};
use crate::function::{Call, Function};
use crate::io::database::StoredTable;
use crate::value::{Table, Value};

/// Arguments that may differ between the engine that saved its state and the one that loads it.
const INCIDENTAL: [&str; 3] = ["snapshotDir", "snapshotIntervalInMsgCount", "garbageSize"];

/// What must be the same for saved state to be loaded.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Identity {
    pub definition: String,
    /// Where its rows go. A checkpoint compares this, and a snapshot does not.
    pub target: String,
    pub fingerprints: Fingerprints,
}

impl Identity {
    pub fn of_engine(call: &mut Call, kind: &str, inputs: &[Frame]) -> Identity {
        let mut definition = vec![kind.to_owned()];
        for input in inputs {
            definition
                .extend(input.columns().iter().map(|column| column.column_type().to_string()));
        }
        for (parameter, value) in call.builtin.parameters().iter().zip(call.args.iter()).skip(1) {
            if !INCIDENTAL.contains(&parameter.name)
                && !value.is_void()
                && !matches!(value, Value::Table(_) | Value::Function(_))
            {
                definition.push(format!("{}={}", parameter.name, describe(value)));
            }
        }
        let tables = call.args.iter().filter_map(|arg| match arg {
            Value::Table(table) => Some(table.schema()),
            _ => None,
        });
        let columns: Vec<String> = tables.flat_map(|table| table.names().to_vec()).collect();
        let target = if call.given("outputHandler") { "outputHandler" } else { "outputTable" };
        Identity {
            definition: definition.join(" "),
            target: describe(call.arg(target)),
            fingerprints: fingerprints(call.host, call.args, &columns),
        }
    }

    /// A handler keeps no state, so its body may be edited, as it must be to cure a failure.
    pub fn of_subscription(call: &Call, is_persisted: bool) -> Identity {
        Identity {
            definition: format!("persisted={is_persisted} filter={}", describe(call.arg("filter"))),
            target: describe(call.arg("handler")),
            fingerprints: Fingerprints::new(),
        }
    }

    /// Fails with what differs from the one that was saved.
    pub fn check(&self, saved: &Identity) -> Result<()> {
        if self.definition != saved.definition {
            bail!("it had other inputs, metrics or arguments");
        }
        if self.target != saved.target {
            bail!("its rows went to {}, not to {}", saved.target, self.target);
        }
        self.check_fingerprints(&saved.fingerprints)
    }

    pub fn check_fingerprints(&self, saved: &Fingerprints) -> Result<()> {
        let mut all = self.fingerprints.keys().chain(saved.keys());
        // What both have is the likelier cause than what that has brought in or left out.
        let differs = |what: &&String| self.fingerprints.get(*what) != saved.get(*what);
        let edited =
            saved.keys().filter(|what| self.fingerprints.contains_key(*what)).find(differs);
        match edited.or_else(|| all.find(differs)) {
            Some(what) => bail!("{what} has changed since it was made"),
            None => Ok(()),
        }
    }
}

/// A value as text, with tables and functions by name, since their contents change.
fn describe(value: &Value) -> String {
    match value {
        Value::Table(table) => describe_table(table),
        Value::Function(Function::Partial(partial)) => {
            let tables = partial.args.iter().filter(|arg| matches!(arg, Value::Table(_)));
            let tables: Vec<_> = tables.map(describe).collect();
            format!("{}{{{}}}", partial.function.name(), tables.join(", "))
        }
        Value::Function(function) => format!("the function {}", function.name()),
        Value::Dict(dict) => {
            let entries = dict.read().entries.clone();
            entries.iter().map(|(key, value)| format!("{key}->{};", describe(value))).collect()
        }
        Value::Tuple(tuple) if has_handles(value) => {
            format!("({})", tuple.items.iter().map(describe).collect::<Vec<_>>().join(","))
        }
        _ => value.to_string(),
    }
}

fn has_handles(value: &Value) -> bool {
    match value {
        Value::Tuple(tuple) => tuple.items.iter().any(has_handles),
        _ => matches!(value, Value::Table(_) | Value::Dict(_)),
    }
}

fn describe_table(table: &Table) -> String {
    match (Handle::behind(table), table.store::<StoredTable>(), table.shared_name()) {
        (Some((engine, Some(input))), ..) if engine.is_join() => {
            format!("the {} input of engine '{}'", ["left", "right"][input], engine.name)
        }
        (Some((engine, _)), ..) => format!("engine '{}'", engine.name),
        (_, Some(stored), _) => format!("table '{}' of {}", stored.name, stored.site.url),
        (.., Some(name)) => format!("table '{name}'"),
        _ => "a table that is not shared".into(),
    }
}
