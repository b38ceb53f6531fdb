//! The statements that register code leaves to the tree walker.

use std::sync::Arc;

use super::Session;
use super::place::is_handle;
use crate::builtins;
use crate::error::{Error, ErrorKind, Result, bail};
use crate::function::{Function, Host, Intrinsic};
use crate::ir::{Expr, ExprKind, Notation, Slot, Stmt, StmtKind};
use crate::value::{Turn, Value};

/// A test case reports no more failed assertions than this, however long it loops.
const KEPT_ASSERTIONS: usize = 20;

impl Session {
    /// Runs a statement that has no others inside it, and does not jump.
    pub(super) fn simple_statement(&mut self, statement: &Stmt) -> Result<()> {
        match &statement.kind {
            StmtKind::Expr(code) => self.value(code).map(drop),
            StmtKind::Assign { target, value } => self.assignment(target, value, false),
            StmtKind::Update { target, result } => self.assignment(target, result, true),
            StmtKind::Unpack { targets, value } => {
                let turns: Vec<_> = targets
                    .iter()
                    .filter_map(|target| self.turn_for_assignment(target, value))
                    .collect();
                let _held = Turn::take(self, &turns)?;
                let value = self.value(value)?;
                self.unpack(targets, &value)
            }
            StmtKind::Reference { slot, value: source } => {
                self.slots_mut()[*slot as usize] = match (self.value(source)?, &source.kind) {
                    (value, ExprKind::Name { slot: Slot::Local(source), .. })
                        if !is_handle(&value) =>
                    {
                        self.shared_slot(*source)
                    }
                    (value, _) if value.is_void() => Value::NULL,
                    (value, _) => value,
                };
                Ok(())
            }
            StmtKind::Throw(value) => {
                let value = self.value(value)?;
                let message = if let Value::Pair(caught) = &value {
                    caught.get(1).to_string()
                } else {
                    value.to_string()
                };
                Err(Error::of_kind(ErrorKind::Thrown(Arc::new(value)), message))
            }
            StmtKind::Assert { label, condition } => self.assert(label.as_deref(), condition),
            _ => bail!("this statement cannot be used here"),
        }
    }

    /// `target += value`, with each index evaluated once. `result` is a call with the target as its
    /// first argument.
    pub(super) fn update_once(&mut self, target: &Expr, result: &Expr) -> Result<()> {
        let (mut target, mut result) = (target.clone(), result.clone());
        self.settle_indices(&mut target)?;
        if let ExprKind::Call { args, .. } = &mut result.kind {
            match (&mut args[0].kind, &target.kind) {
                (ExprKind::Call { args: read, .. }, ExprKind::Call { args, .. }) => {
                    read.clone_from(args)
                }
                (read, settled) => read.clone_from(settled),
            }
        }
        self.assignment(&target, &result, true)
    }

    /// Replaces a place's indices by their values, so that each is evaluated once.
    fn settle_indices(&mut self, place: &mut Expr) -> Result<()> {
        match &mut place.kind {
            ExprKind::Member { base, .. } => self.settle_indices(base),
            ExprKind::Call { args, notation: Notation::INDEX, .. } => {
                self.settle_indices(&mut args[0])?;
                for index in &mut args[1..] {
                    index.kind = ExprKind::Const(self.value(index)?);
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn assignment(&mut self, target: &Expr, source: &Expr, through: bool) -> Result<()> {
        let turn = self.turn_for_assignment(target, source);
        let _held = turn.map(|turn| Turn::take(self, [&turn])).transpose()?;
        let value = match self.value(source)? {
            Value::Table(table)
                if source.is_read()
                    && matches!(target.kind, ExprKind::Name { .. } | ExprKind::Member { .. }) =>
            {
                table.assigned().into()
            }
            value => value,
        };
        self.assign(target, value, through)
    }

    fn unpack(&mut self, targets: &[Expr], value: &Value) -> Result<()> {
        let parts = match value {
            _ if targets.is_empty() => return Ok(()),
            Value::Vector(_) | Value::Pair(_) | Value::Tuple(_) => value.items(),
            Value::Matrix(matrix) => {
                (0..matrix.cols).map(|col| matrix.column(col).into()).collect()
            }
            Value::Table(table) => {
                let frame = table.read()?;
                if frame.rows() != targets.len() {
                    bail!("cannot assign {} rows to {} variables", frame.rows(), targets.len());
                }
                (0..frame.rows()).map(|row| Value::record(&frame, row)).collect()
            }
            _ => vec![value.clone(); targets.len()],
        };
        if parts.len() != targets.len() {
            bail!("cannot assign {} values to {} variables", parts.len(), targets.len());
        }
        targets.iter().zip(parts).try_for_each(|(target, part)| self.assign(target, part, false))
    }

    /// A vector or a tuple passes if all its elements do.
    fn assert(&mut self, label: Option<&str>, condition: &Expr) -> Result<()> {
        fn passes(outcome: &Value) -> Result<bool> {
            match outcome {
                Value::Matrix(matrix) => passes(&matrix.values.clone().into()),
                Value::Vector(_) | Value::Pair(_) | Value::Tuple(_) => {
                    outcome.items().iter().try_fold(true, |all, item| Ok(all && passes(item)?))
                }
                _ => outcome.is_true(),
            }
        }
        let (outcome, difference) = match condition.as_builtin_call() {
            // The arguments are kept, to say where they differ.
            Some((builtin, args @ ([_, _] | [_, _, _]))) if builtin.is(Intrinsic::EqObj) => {
                let values = args.iter().map(|arg| self.value(arg)).collect::<Result<Vec<_>>>()?;
                let outcome = self.call(&Function::Builtin(builtin), &mut values.clone());
                let outcome = outcome.map_err(|error| error.at(&condition.span))?;
                let difference =
                    if outcome.is_true()? { None } else { builtins::first_difference(&values)? };
                (outcome, difference)
            }
            _ => (self.value(condition)?, None),
        };
        if passes(&outcome)? {
            return Ok(());
        }
        let label = label.map_or(String::new(), |label| format!(" {label}"));
        let case = self
            .settings
            .get("testing_case")
            .map_or(String::new(), |case| format!(" in the case {case}"));
        let error = Error::new(format!("assertion{label} failed{case}"))
            .with_help(difference)
            .at(&condition.span);
        match &mut self.failed_assertions {
            Some(failed) if failed.len() < KEPT_ASSERTIONS => failed.push(error),
            Some(_) => {}
            None => return Err(error),
        }
        Ok(())
    }
}

/// What `catch` binds: a pair of the error's origin and its message.
pub(super) fn caught(error: &Error) -> Result<Value> {
    let thrown = match &error.kind {
        ErrorKind::Thrown(value) => value.downcast_ref::<Value>(),
        _ => None,
    };
    match thrown {
        Some(pair @ Value::Pair(_)) => Ok(pair.clone()),
        Some(Value::Scalar(_)) => Value::pair(&"USER".into(), &error.message.as_str().into()),
        Some(other) => Ok(Value::tuple(vec!["USER".into(), other.clone()])),
        None => Value::pair(&"SYSTEM_Runtime".into(), &error.message.as_str().into()),
    }
}
