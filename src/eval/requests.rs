//! What a client asks of a session, whether through the server or from Python in this process.

use ahash::AHashSet;

use super::{Echo, Session};
use crate::error::{Result, bail};
use crate::function::{Function, Host, Intrinsic, SessionControl};
use crate::ir::Name;
use crate::value::Value;

impl Session {
    pub fn answer_script(&mut self, script: &[u8]) -> Result<Value> {
        let value = self.submit("<script>", script, Echo::Nothing)?;
        Ok(without_rows(self.last_call.and_then(|builtin| builtin.intrinsic), value))
    }

    /// `callee` is a function's name, or an expression that gives one.
    pub fn answer_call(&mut self, callee: &str, arguments: &mut [Value]) -> Result<Value> {
        crate::io::views::load(self);
        let function = self.requested_function(callee)?;
        self.call(&function, arguments).map(|value| without_rows(function.intrinsic(), value))
    }

    pub fn evaluate_text(&mut self, text: &str) -> Result<Value> {
        let code = self.parse(text, &[])?;
        self.evaluate(&code)
    }

    pub fn variable_names(&self) -> AHashSet<Name> {
        self.variables().into_iter().map(|(name, _)| name).collect()
    }

    /// Removes every other variable.
    pub fn keep_only(&mut self, kept: &AHashSet<Name>) {
        for made in self.variable_names().difference(kept) {
            self.remove_variable(made);
        }
    }

    /// As in a script, a variable hides a function of its name only if it holds a function too.
    fn requested_function(&mut self, text: &str) -> Result<Function> {
        match (self.variable(text), self.function(text)) {
            (Some(Value::Function(function)), _) | (_, Some(function)) => Ok(function),
            _ => match self.evaluate_text(text)? {
                Value::Function(function) => Ok(function),
                other => {
                    bail!("{} cannot be called, because it is not a function", other.describe())
                }
            },
        }
    }
}

/// `append!` and `upsert!` give their table. A writer is sent only its schema, or each write would
/// cost the whole table.
fn without_rows(function: Option<Intrinsic>, value: Value) -> Value {
    match value {
        Value::Table(table) if matches!(function, Some(Intrinsic::Append | Intrinsic::Upsert)) => {
            table.schema().into()
        }
        other => other,
    }
}
