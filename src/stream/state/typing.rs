//! Making a program: the type of each call's result, which the state of later calls is made for.

use super::{Action, OneRow, Program, Registers, Step, is_stateful};
use crate::column::{Column, Type};
use crate::error::Result;
use crate::expr::{BoundExpr, infer};
use crate::function::{Class, Host, Returns};
use crate::value::Value;

/// How the results of functions that are called for each row are typed.
#[derive(Clone, Copy, PartialEq)]
pub enum Branches {
    Inferred,
    /// As in version 1 of snapshots, whose state goes on in the types that it has.
    Double,
}

struct Typing {
    branches: Branches,
    /// Whether state depends on the types, so that a function with effects is worth a trial.
    has_state: bool,
    is_sure: bool,
}

impl Program {
    pub(super) fn typed(
        host: &mut dyn Host,
        calls: Vec<BoundExpr>,
        results: Vec<usize>,
        inputs: Vec<Column>,
        branches: Branches,
    ) -> Result<(Program, Registers)> {
        let mut samples = Registers::new(&inputs, 0);
        let has_state = calls.iter().any(is_stateful);
        let mut typing = Typing { branches, has_state, is_sure: true };
        let (mut steps, mut is_guess) = (Vec::new(), vec![false; inputs.len()]);
        for call in calls {
            let mut args = samples.operands(host, &call)?;
            let mut action =
                Action::new(host, &call, &mut args).map_err(|error| call.locate(error))?;
            let reads_guess = call.columns().iter().any(|&register| is_guess[register]);
            let sample = typing.sample(host, &call, &mut action, &mut args, reads_guess)?;
            is_guess.push(sample.is_none());
            typing.is_sure &= sample.is_some();
            // It is most often a number. State refuses what that would not hold.
            let sample = sample.unwrap_or_else(|| Column::empty(Type::Double).into());
            samples.values.push(sample.clone());
            steps.push(Step { call, action, sample, fused: None });
        }
        let stateful = (0..steps.len()).filter(|&step| steps[step].action.has_state()).collect();
        let one_row = OneRow::new(&steps, &results, &samples.values, &is_guess);
        let is_typed = typing.is_sure;
        let mut program = Program { inputs, results, branches, steps, stateful, one_row, is_typed };
        program.fuse();
        Ok((program, samples))
    }
}

impl Typing {
    /// An empty column of the result's type, or a tuple of them, if that can be known.
    ///
    /// A script function's result is inferred. A built-in is applied to no rows, which also checks
    /// its arguments, and so is a function whose body does not show its type.
    fn sample(
        &mut self,
        host: &mut dyn Host,
        call: &BoundExpr,
        action: &mut Action,
        args: &mut [Value],
        reads_guess: bool,
    ) -> Result<Option<Value>> {
        let script = call.function().filter(|function| function.as_builtin().is_none());
        let is_double = self.branches == Branches::Double && matches!(action, Action::RowByRow(_));
        if let Some(function) = script.filter(|_| !is_double) {
            let inferred = infer(host, function, args);
            self.is_sure &= !inferred.may_fail;
            if let Some(sample) = inferred.sample {
                if let Action::RowByRow(own) = action {
                    own.clone_from(&sample);
                }
                return Ok(Some(sample));
            }
        }
        if let (Some(builtin), Action::RowByRow(own)) = (call.builtin(), &mut *action)
            && builtin.is_pure()
        {
            *own = call.apply(host, args)?;
            return Ok(Some(own.clone()));
        }
        if let (Action::Recurrence(recurrence), Branches::Inferred) = (&mut *action, self.branches)
        {
            recurrence.infer_type(host, args);
        }
        if matches!(action, Action::Objects(_)) {
            return Ok(None);
        }
        let has_effects = matches!(call.class(), Some(Class::Effect | Class::Mutating))
            || script.is_some_and(|function| !function.is_pure());
        if has_effects && !self.has_state {
            return Ok(None);
        }
        let is_opaque = call.builtin().is_none() || call.class() == Some(Class::Volatile);
        self.is_sure &=
            !(is_opaque && call.function().is_some() || matches!(action, Action::Recurrence(_)));
        match action.run(host, call, &[], args) {
            Ok(Value::Vector(none)) if is_opaque && none.ty() == Type::Void => Ok(None),
            Ok(Value::Tuple(none)) if is_opaque && none.items.is_empty() => Ok(None),
            Err(_) if reads_guess && matches!(action, Action::Stateless) => {
                self.is_sure = false;
                Ok(match call.builtin().map(|builtin| builtin.signature().returns) {
                    Some(Returns::Elements(ty)) => Some(Column::empty(ty).into()),
                    _ => None,
                })
            }
            Err(_) if is_opaque || call.class() == Some(Class::General) => Ok(None),
            value => value.map(Some),
        }
    }
}
