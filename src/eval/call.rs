//! Calls of built-ins, script functions and partial applications.

use std::sync::Arc;

use super::Session;
use super::host::MAX_CALLS;
use super::place::Place;
use super::session::Frame;
use super::statement::Flow;
use crate::column::ColumnType;
use crate::error::{Error, Result, Span, bail};
use crate::function::{
    Builtin, Call, Cell, Class, Function, Host, Intrinsic, Partial, ScriptFunction, UseDefault,
};
use crate::ir::{Expr, ExprKind, Notation, Slot};
use crate::value::{Dict, Draft, Handle, Turn, Value};

/// Longer chains of calls are cut in the middle.
const TRACE_LENGTH: usize = 64;

impl Session {
    /// Evaluates a call as the script wrote it.
    pub(super) fn call_written(
        &mut self,
        callee: &Expr,
        args: &[Expr],
        span: &Span,
    ) -> Result<Value> {
        let outcome = match &callee.kind {
            ExprKind::Const(Value::Function(function))
                if may_read_what_it_changes(function, args) =>
            {
                let turn = self.turn_for_change(&args[0], &args[1..]);
                let _held = Turn::take(self, &turn)?;
                self.call_function(function, args)
            }
            ExprKind::Const(Value::Function(function)) => self.call_function(function, args),
            _ => self.call_computed(callee, args),
        };
        outcome.map_err(|mut error| {
            // A function that failed has left its name, for its caller to add the place.
            if let Some((_, place)) =
                error.trace.last_mut().filter(|(_, place)| place.source.is_none())
            {
                *place = span.clone();
            }
            error
        })
    }

    #[inline(never)]
    fn call_computed(&mut self, callee: &Expr, args: &[Expr]) -> Result<Value> {
        match self.callee(callee)? {
            Value::Function(function) if args.iter().any(is_keyword) => {
                self.call_function(&function, &bind(&function, args)?)
            }
            Value::Function(function) => self.call_function(&function, args),
            other => {
                let mut values =
                    args.iter().map(|arg| self.value(arg)).collect::<Result<Vec<_>>>()?;
                self.call_value(&other, &mut values)
            }
        }
    }

    /// A variable that holds data does not hide a function of the same name from a call.
    fn callee(&mut self, callee: &Expr) -> Result<Value> {
        let value = self.value(callee)?;
        Ok(match &callee.kind {
            ExprKind::Name { name, .. } if !matches!(value, Value::Function(_)) => {
                self.function(name).map_or(value, Value::Function)
            }
            _ => value,
        })
    }

    /// Calls what is not plainly a function: several functions at once, or a decimal type, which
    /// takes its scale.
    pub(super) fn call_value(&mut self, callee: &Value, args: &mut [Value]) -> Result<Value> {
        match (callee, &*args) {
            (Value::Function(function), _) => self.invoke(function, args, &[]),
            (Value::Tuple(functions), _)
                if functions.items.iter().all(|item| matches!(item, Value::Function(_))) =>
            {
                let mut args = [std::slice::from_ref(callee), args].concat();
                self.call_builtin(Intrinsic::CallEach, &mut args)
            }
            (Value::Scalar(_), [Value::Scalar(scale)])
                if let Some((ty, scale)) = callee
                    .to_data_type()
                    .ok()
                    .filter(|ty| ty.element.is_decimal())
                    .zip(scale.as_i64()) =>
            {
                Ok((ColumnType::from(ty.element.with_scale(scale)?).code() as i32).into())
            }
            _ => bail!("{} cannot be called, because it is not a function", callee.describe()),
        }
    }

    #[inline]
    fn call_function(&mut self, function: &Function, args: &[Expr]) -> Result<Value> {
        let mut values = self.spare.pop().unwrap_or_default();
        let outcome = self.call_with(function, args, &mut values);
        // Most arguments own nothing, and skipping their drop saves a call and a jump for each.
        while let Some(value) = values.last() {
            let is_plain = matches!(value, Value::Scalar(scalar) if scalar.is_plain());
            if is_plain { std::mem::forget(values.pop()) } else { drop(values.pop()) }
        }
        self.spare.push(values);
        outcome
    }

    #[inline]
    fn call_with(
        &mut self,
        function: &Function,
        args: &[Expr],
        values: &mut Vec<Value>,
    ) -> Result<Value> {
        // A built-in changes its first argument at most.
        let candidates =
            if let Function::Builtin(_) = function { args.len().min(1) } else { args.len() };
        if (0..candidates).any(|position| function.changes(position)) {
            return self.call_changing(function, args, values);
        }
        for arg in args {
            if self.push_element(arg, values).is_none() {
                values.push(self.value(arg)?);
            }
        }
        match function {
            Function::Script(function) => self.run_function(function, values),
            _ => self.invoke(function, values, args),
        }
    }

    /// Arguments that the function changes are moved out of their places for the call, and back
    /// afterwards.
    #[inline(never)]
    fn call_changing(
        &mut self,
        function: &Function,
        args: &[Expr],
        values: &mut Vec<Value>,
    ) -> Result<Value> {
        let mut places: smallvec::SmallVec<[(usize, Place); 2]> = smallvec::SmallVec::new();
        for (position, arg) in args.iter().enumerate() {
            values.push(match function.changes(position) {
                true => {
                    places.push((position, self.place(arg)?));
                    Value::Nothing
                }
                false => self.value(arg)?,
            });
        }
        if places.iter().all(|(_, place)| place.entry_of_sync_dict().is_none()) {
            return self.call_on_places(function, args, values, &mut places);
        }
        // Other threads may be reading a `syncDict`, so the function changes a draft of its entry.
        let entries: Vec<_> = places.iter().map(|(_, place)| place.entry_of_sync_dict()).collect();
        let turns: Vec<_> =
            entries.iter().flatten().filter_map(|(dict, _)| dict.read().turn()).collect();
        let _turns = Turn::take(self, &turns)?;
        let has_plain_arguments =
            matches!(function, Function::Builtin(_)) && values.iter().all(Value::is_inert);
        let is_entry = places[0].1.depth() == 1;
        let stays_inside = |entry: &Value| {
            has_plain_arguments && (is_entry && function.appends_to(entry) || entry.is_inert())
        };
        let mut drafts: Vec<(&Handle<Dict>, Draft)> = Vec::new();
        for ((_, place), entry) in places.iter_mut().zip(&entries) {
            let Some((dict, _)) = entry else { continue };
            // Two places may lie in one entry, so each dictionary has one draft.
            let known = drafts.iter().position(|(own, _)| Arc::ptr_eq(own, dict));
            if known.is_none() {
                let of_this_dict =
                    entries.iter().flatten().filter(|(other, _)| Arc::ptr_eq(other, dict));
                let keys: Vec<_> = of_this_dict.map(|(_, key)| key.clone()).collect();
                drafts.push((dict, Draft::open(self, dict, &keys, stays_inside)?));
            }
            place.move_into(&drafts[known.unwrap_or(drafts.len() - 1)].1);
        }
        let outcome = self.call_on_places(function, args, values, &mut places);
        // As with any `mutable` argument, what a function did before it failed stays done.
        drafts.into_iter().for_each(|(_, draft)| draft.commit(true));
        outcome
    }

    fn call_on_places(
        &mut self,
        function: &Function,
        args: &[Expr],
        values: &mut [Value],
        places: &mut [(usize, Place)],
    ) -> Result<Value> {
        for at in 0..places.len() {
            // If one variable is passed twice, the first argument has its value.
            let twin = places[..at]
                .iter()
                .find(|(_, earlier)| earlier.is(&places[at].1))
                .map(|(position, _)| *position);
            let (position, place) = &mut places[at];
            match twin {
                Some(twin) => {
                    (values[*position], *place) =
                        (values[twin].clone(), Place::temporary(Value::Nothing))
                }
                None => self.exchange(place, &mut values[*position]),
            }
        }
        let outcome = self.invoke(function, values, args);
        places
            .iter_mut()
            .rev()
            .for_each(|(position, place)| self.exchange(place, &mut values[*position]));
        outcome
    }

    /// Calls a function with values. Those that it changes are left in `args`, whether or not it
    /// fails.
    pub(super) fn invoke(
        &mut self,
        function: &Function,
        args: &mut [Value],
        written: &[Expr],
    ) -> Result<Value> {
        match function {
            Function::Builtin(builtin) => self.run_builtin(builtin, args, written),
            Function::Script(script) => {
                let mut slots = self.spare.pop().unwrap_or_default();
                slots.extend(args.iter_mut().map(std::mem::take));
                let outcome = self.run_function(script, &mut slots);
                args.iter_mut().zip(slots.drain(..)).for_each(|(arg, value)| *arg = value);
                self.spare.push(slots);
                outcome
            }
            Function::Partial(partial) => self.run_partial(partial, args),
        }
    }

    #[inline]
    pub(super) fn run_builtin(
        &mut self,
        builtin: &'static Builtin,
        args: &mut [Value],
        written: &[Expr],
    ) -> Result<Value> {
        if let Some(result) = builtin.on_scalars(args) {
            return Ok(result);
        }
        if !builtin.takes_count(args.len()) {
            let signature = builtin.signature();
            let error = wrong_count(builtin.name(), signature.required, signature.most, args.len());
            return Err(error.with_help(Some(format!("usage: {}", builtin.usage()))));
        }
        let mut call = Call { host: self, builtin, args, written };
        call.check_kinds().and_then(|()| (builtin.run)(&mut call)).map_err(|error| {
            // An error that has a place came from script code that the built-in ran.
            let is_own = error.span.source.is_none() && !error.is_interruption();
            let is_indexing = builtin.is(Intrinsic::At) || builtin.is(Intrinsic::Slice);
            if is_own && !is_indexing { error.context(builtin.name()) } else { error }
        })
    }

    /// `slots` holds the arguments, and afterwards holds them again in the same positions.
    fn run_function(
        &mut self,
        function: &Arc<ScriptFunction>,
        slots: &mut Vec<Value>,
    ) -> Result<Value> {
        let Some(body) = function.body() else {
            bail!("{} is declared, but not defined", function.name)
        };
        let (given, count) = (slots.len(), function.parameters.len());
        let captured = given.saturating_sub(count);
        if captured != body.captures.len()
            || function.parameters[given.min(count)..].iter().any(|left| left.default.is_none())
        {
            let callee = Function::Script(function.clone());
            return Err(wrong_count(
                &callee.to_string(),
                callee.required(),
                count,
                given - body.captures.len().min(given),
            ));
        }
        self.check_depth()?;
        self.step()?;
        let depth = MAX_CALLS - self.callers.len();
        if let Some(bytecode) = &body.bytecode
            && let Some(result) = bytecode.try_in_registers(self, slots, depth)?
        {
            return Ok(result);
        }
        slots.resize_with(body.variables.len(), Value::default);
        for (slot, parameter) in slots.iter_mut().zip(&function.parameters) {
            if let (Value::Nothing, Some(default)) = (&slot, &parameter.default) {
                *slot = default.clone().stored()?;
            }
        }
        // A capture's slot is never before its position, so going backwards overwrites none.
        for (position, (slot, _)) in body.captures.iter().enumerate().rev() {
            slots.swap(count + position, *slot as usize);
        }

        let frame = Frame { slots: std::mem::take(slots), function: Some(function.clone()) };
        self.callers.push(std::mem::replace(&mut self.frame, frame));
        let outcome = self.block(&body.statements);
        *slots = std::mem::replace(&mut self.frame, self.callers.pop().unwrap_or_default()).slots;

        for (position, (slot, _)) in body.captures.iter().enumerate() {
            slots.swap(count + position, *slot as usize);
        }
        match outcome {
            Ok(Flow::Return) => Ok(std::mem::take(&mut self.returned)),
            Ok(_) => Ok(Value::Nothing),
            Err(mut error) => {
                if error.trace.len() == TRACE_LENGTH {
                    error.trace.remove(TRACE_LENGTH / 2);
                }
                error.trace.push((function.name.clone(), Span::default()));
                Err(error)
            }
        }
    }

    fn run_partial(&mut self, partial: &Partial, args: &mut [Value]) -> Result<Value> {
        self.check_depth()?;
        let open = || (0..).filter(|&position| partial.is_open(position));
        let missing = open().nth(args.len()).filter(|&position| position < partial.args.len());
        if missing.is_some_and(|position| position < partial.function.required()) {
            let remaining = Function::Partial(Arc::new(Partial {
                function: partial.function.clone(),
                args: partial.args.clone(),
            }));
            return Err(wrong_count(
                &remaining.to_string(),
                remaining.required(),
                remaining.parameters().len(),
                args.len(),
            ));
        }
        let bound = |arg: &Value| match arg.as_object::<Cell>() {
            Some(cell) => std::mem::replace(&mut *cell.0.lock(), Value::NULL),
            None if arg.as_object::<UseDefault>().is_some() => Value::Nothing,
            None => arg.clone(),
        };
        let mut all = self.spare.pop().unwrap_or_default();
        all.extend(partial.args.iter().map(bound));
        for (position, arg) in open().zip(args.iter_mut()) {
            all.resize_with(all.len().max(position + 1), Value::default);
            all[position] = std::mem::take(arg);
        }
        let outcome = self.invoke(&partial.function, &mut all, &[]);
        open().zip(args).for_each(|(position, arg)| *arg = std::mem::take(&mut all[position]));
        for (arg, value) in partial.args.iter().zip(all.drain(..)) {
            if let Some(cell) = arg.as_object::<Cell>() {
                *cell.0.lock() = value;
            }
        }
        self.spare.push(all);
        outcome
    }

    /// `callee{args}`. An argument that the function changes is shared with the variable that it
    /// came from.
    pub(super) fn partial(&mut self, callee: &Expr, args: &[Expr]) -> Result<Value> {
        let function = match self.callee(callee)? {
            Value::Function(function) => function,
            other => {
                bail!("{} cannot be partly applied, because it is not a function", other.describe())
            }
        };
        let args = if args.iter().any(is_keyword) { &bind(&function, args)? } else { args };
        let mut values = Vec::with_capacity(args.len());
        for (position, arg) in args.iter().enumerate() {
            values.push(match (self.value(arg)?, &arg.kind) {
                (Value::Nothing, ExprKind::Const(_)) => Value::Nothing,
                (Value::Nothing, _) => Value::Object(Arc::new(UseDefault)),
                (value, _) if !function.changes(position) || super::place::is_handle(&value) => {
                    value
                }
                (_, ExprKind::Name { slot: Slot::Local(slot), .. }) => self.shared_slot(*slot),
                (value, _) => super::place::cell(value),
            });
        }
        Value::from(function.partial(values)).stored()
    }
}

/// A quick test for a call such as ``t.replaceColumn!(`n, t.n + 1)``, which the calls of
/// tick-by-tick loops fail.
#[inline]
fn may_read_what_it_changes(function: &Function, args: &[Expr]) -> bool {
    let (Function::Builtin(builtin), [target, rest @ ..]) = (function, args) else { return false };
    let may_read_target = |arg: &Expr| match &arg.kind {
        ExprKind::Const(_) | ExprKind::Name { .. } => false,
        ExprKind::Call { args, notation: Notation::INDEX, .. } => args[0].label() == target.label(),
        _ => true,
    };
    let changes = builtin.class == Class::Mutating
        || builtin.class == Class::Effect && target.container().is_none();
    changes && rest.iter().any(may_read_target)
}

fn is_keyword(arg: &Expr) -> bool {
    matches!(arg.kind, ExprKind::Keyword { .. })
}

fn bind(function: &Function, args: &[Expr]) -> Result<Vec<Expr>> {
    let split = |arg: &Expr| match &arg.kind {
        ExprKind::Keyword { name, value } => (Some(name.clone()), Expr::clone(value)),
        _ => (None, arg.clone()),
    };
    function.bind(args.iter().map(split).collect(), Expr::omitted)
}

#[cold]
fn wrong_count(function: &str, least: usize, most: usize, given: usize) -> Error {
    let expected = match (least, most) {
        (1, 1) => "1 argument".to_owned(),
        (_, usize::MAX) => format!("{least} or more arguments"),
        _ if least >= most => format!("{least} arguments"),
        _ => format!("{least} to {most} arguments"),
    };
    Error::new(format!("{function} takes {expected}, but was given {given}")).into_static()
}
