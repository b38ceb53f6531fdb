//! Everything about an engine or a subscription that gives its saved state a meaning.

use serde::{Deserialize, Serialize};

use super::Handle;
use super::fingerprint::{Fingerprints, check_fingerprints};
use crate::error::{Result, bail};
use crate::function::{Call, Function};
use crate::io::database::StoredTable;
use crate::value::{Table, Value};

/// What must be the same for saved state to be loaded.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Identity {
    pub definition: String,
    /// Where its rows go. A checkpoint compares this, and a snapshot does not.
    pub target: String,
    pub fingerprints: Fingerprints,
}

impl Identity {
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
        check_fingerprints(&self.fingerprints, &saved.fingerprints)
    }
}

/// A value as text, with tables and functions by name, since their contents change.
pub(super) fn describe(value: &Value) -> String {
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
