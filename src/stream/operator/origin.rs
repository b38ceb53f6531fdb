//! How an engine was made, which decides whose saved state it can take.

use std::cell::OnceCell;

use serde::{Deserialize, Serialize};

use super::Identity;
use super::fingerprint::{Bindings, Fingerprints, check_fingerprints};
use super::identity::describe;
use crate::column::Frame;
use crate::error::{Result, bail};
use crate::function::Call;
use crate::value::Value;

/// Arguments that may differ between the engine that saved its state and the one that loads it.
const INCIDENTAL: [&str; 3] = ["snapshotDir", "snapshotIntervalInMsgCount", "garbageSize"];
/// A message shows no setting that is longer.
const SHOWN_BYTES: usize = 200;

/// An engine's arguments as text, and what its metrics are bound to.
#[derive(Default)]
pub struct Origin {
    kind: &'static str,
    input_types: Vec<String>,
    input_names: Vec<String>,
    arguments: Vec<(&'static str, String)>,
    /// The arguments of each call that has added metrics.
    additions: Vec<String>,
    target: String,
    bindings: Bindings,
    fingerprints: OnceCell<Fingerprints>,
}

/// What a session's snapshot keeps of an [`Origin`].
#[derive(Serialize, Deserialize)]
pub struct Traits {
    /// Each under the words that a message has for it.
    settings: Vec<(String, String)>,
    fingerprints: Fingerprints,
}

fn arguments(call: &Call) -> Vec<(&'static str, String)> {
    let matters = |name: &str, value: &Value| {
        !INCIDENTAL.contains(&name)
            && !value.is_void()
            && !matches!(value, Value::Table(_) | Value::Function(_))
    };
    let given = call.builtin.parameters().iter().zip(call.args.iter()).skip(1);
    given
        .filter(|(parameter, value)| matters(parameter.name, value))
        .map(|(parameter, value)| (parameter.name, describe(value)))
        .collect()
}

fn assignments(arguments: &[(&str, String)]) -> Vec<String> {
    arguments.iter().map(|(name, value)| format!("{name}={value}")).collect()
}

impl Origin {
    pub fn new(call: &mut Call, kind: &'static str, inputs: &[Frame]) -> Origin {
        let tables = call.args.iter().filter_map(|arg| match arg {
            Value::Table(table) => Some(table.schema()),
            _ => None,
        });
        let names: Vec<String> = tables.flat_map(|table| table.names().to_vec()).collect();
        let mut bindings = Bindings::default();
        bindings.read(call.host, call.args, &names);
        let columns = inputs.iter().flat_map(Frame::columns);
        let target = if call.given("outputHandler") { "outputHandler" } else { "outputTable" };
        Origin {
            kind,
            input_types: columns.map(|column| column.column_type().to_string()).collect(),
            input_names: inputs.iter().flat_map(|input| input.names().to_vec()).collect(),
            arguments: arguments(call),
            target: describe(call.arg(target)),
            bindings,
            ..Origin::default()
        }
    }

    /// Learns of a call that has added metrics.
    pub fn add(&mut self, call: &mut Call) {
        self.additions.push(assignments(&arguments(call)).join(" "));
        self.bindings.read(call.host, call.args, &self.input_names);
        self.fingerprints.take();
    }

    fn fingerprints(&self) -> Fingerprints {
        self.fingerprints.get_or_init(|| self.bindings.fingerprints()).clone()
    }

    /// As files have it.
    pub fn identity(&self) -> Identity {
        let words =
            [vec![self.kind.to_owned()], self.input_types.clone(), assignments(&self.arguments)];
        Identity {
            definition: words.concat().join(" "),
            target: self.target.clone(),
            fingerprints: self.fingerprints(),
        }
    }

    /// `rules` are the engine's [`changeable_rules`](super::Engine::changeable_rules).
    pub fn traits(&self, rules: String) -> Traits {
        let mut settings = vec![
            ("its kind".into(), self.kind.to_owned()),
            ("its input types".into(), self.input_types.join(", ")),
            ("its input columns".into(), self.input_names.join(", ")),
            ("its added metrics".into(), self.additions.join("; ")),
        ];
        for (name, value) in &self.arguments {
            settings.push((format!("the argument {name}"), value.clone()));
        }
        settings.push(("its rules".into(), rules));
        settings.retain(|(_, text)| !text.is_empty());
        Traits { settings, fingerprints: self.fingerprints() }
    }
}

impl Traits {
    fn setting(&self, what: &str) -> Option<&str> {
        self.settings.iter().find(|(own, _)| own == what).map(|(_, text)| text.as_str())
    }

    /// Fails with what differs from those that were saved.
    pub fn check(&self, saved: &Traits) -> Result<()> {
        let only_saved = saved.settings.iter().find(|(what, _)| self.setting(what).is_none());
        for (what, _) in self.settings.iter().chain(only_saved) {
            let (now, then) = (self.setting(what), saved.setting(what));
            if now == then {
                continue;
            }
            let [now, then] = [now, then].map(|text| text.unwrap_or("none"));
            if now.len().max(then.len()) > SHOWN_BYTES {
                bail!("it differs in {what}");
            }
            bail!("it differs in {what}: {then} in the snapshot, and {now} here");
        }
        check_fingerprints(&self.fingerprints, &saved.fingerprints)
    }
}
