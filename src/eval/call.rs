//! Calls of built-ins, script functions and partial applications.

use std::sync::Arc;

use super::Session;
use super::execute::Running;
use super::host::MAX_CALLS;
use super::place::Place;
use crate::error::{Error, Result, bail};
use crate::expr::{clear, move_to};
use crate::function::{
    Body, Builtin, Call, Cell, Function, Host, Intrinsic, Partial, ScriptFunction, UseDefault,
};
use crate::ir::{Expr, ExprKind, Slot};
use crate::value::{Dict, Draft, Handle, Turn, Value};

/// The arguments that a call changes: the position of each, and where it is kept.
pub(super) type Places = smallvec::SmallVec<[(usize, Place); 2]>;

impl Session {
    /// Evaluates a call as the script wrote it.
    pub(super) fn call_written(
        &mut self,
        call: &Expr,
        callee: &Expr,
        args: &[Expr],
    ) -> Result<Value> {
        let outcome = match &callee.kind {
            ExprKind::Const(Value::Function(function)) if call.may_read_what_it_changes() => {
                let turn = self.turn_for_change(&args[0], &args[1..]);
                let _held = Turn::take(self, &turn)?;
                self.call_function(function, args)
            }
            ExprKind::Const(Value::Function(function)) => self.call_function(function, args),
            _ => self.call_computed(callee, args),
        };
        outcome.map_err(|error| error.called_at(&call.span))
    }

    #[inline(never)]
    fn call_computed(&mut self, callee: &Expr, args: &[Expr]) -> Result<Value> {
        match self.callee(callee)? {
            Value::Function(function) if args.iter().any(Expr::is_keyword) => {
                self.call_function(&function, &function.bind_written(args)?)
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
            (_, [scale]) if let Some(ty) = callee.scaled_type(scale) => ty,
            _ => bail!("{} cannot be called, because it is not a function", callee.describe()),
        }
    }

    fn call_function(&mut self, function: &Function, args: &[Expr]) -> Result<Value> {
        let (mut values, mut places) = (self.spare.pop().unwrap_or_default(), Places::new());
        for (position, arg) in args.iter().enumerate() {
            if function.changes(position) {
                places.push((position, self.place(arg)?));
                values.push(Value::Nothing);
            } else {
                values.push(self.value(arg)?);
            }
        }
        let outcome = if places.is_empty() {
            self.invoke(function, &mut values, args)
        } else {
            self.call_changing(function, args, &mut values, &mut places)
        };
        self.give_back(values);
        outcome
    }

    /// Keeps a vector of arguments for the next call.
    #[inline]
    pub(super) fn give_back(&mut self, mut values: Vec<Value>) {
        while let Some(last) = values.last_mut() {
            clear(last);
            std::mem::forget(values.pop());
        }
        self.spare.push(values);
    }

    /// Arguments that the function changes are moved out of their places for the call, and back
    /// afterwards.
    #[inline(never)]
    pub(super) fn call_changing(
        &mut self,
        function: &Function,
        args: &[Expr],
        values: &mut [Value],
        places: &mut Places,
    ) -> Result<Value> {
        if places.iter().all(|(_, place)| place.entry_of_sync_dict().is_none()) {
            return self.call_on_places(function, args, values, places);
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
            let known = drafts.iter().position(|(own, _)| Handle::ptr_eq(own, dict));
            if known.is_none() {
                let of_this_dict =
                    entries.iter().flatten().filter(|(other, _)| Handle::ptr_eq(other, dict));
                let keys: Vec<_> = of_this_dict.map(|(_, key)| key.clone()).collect();
                drafts.push((dict, Draft::open(self, dict, &keys, stays_inside)?));
            }
            place.move_into(&drafts[known.unwrap_or(drafts.len() - 1)].1);
        }
        let outcome = self.call_on_places(function, args, values, places);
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
            Function::Script(script) => self.run_function(script, args),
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
        if let Some(object @ Value::Object(_)) = args.first()
            && let Some(method) = self.method_instead_of(builtin, object)
        {
            return self.invoke(&method, args, &[]);
        }
        if let Some(result) = builtin.on_scalars(args) {
            return Ok(result);
        }
        builtin.check_count(args.len())?;
        if builtin.is(Intrinsic::At)
            && let [matrix, index] = &*args
            && let Some(cell) = self.cell_in_jit(matrix, index)
        {
            return matrix.index(&cell);
        }
        Call { host: self, builtin, args, written }
            .run()
            .map_err(|error| in_builtin(builtin, error))
    }

    /// Code that was lowered before it could know of a class has the built-in for `x.size()`. A
    /// method that calls the built-in of its own name means that one.
    #[cold]
    fn method_instead_of(&self, builtin: &Builtin, object: &Value) -> Option<Function> {
        let method = object.as_instance()?.class.methods.get(builtin.name())?;
        let running = self.frame.function.as_ref().map(|function| &*function.name);
        (running != Some(method.name())).then(|| method.clone())
    }

    fn run_function(
        &mut self,
        function: &Arc<ScriptFunction>,
        args: &mut [Value],
    ) -> Result<Value> {
        let Some(body) = function.body() else {
            bail!("{} is declared, but not defined", function.name)
        };
        self.check_depth()?;
        let (code, base) = (body.bytecode(function), self.top);
        self.push_frame(code.registers.max(args.len()));
        for (register, arg) in self.stack[base..].iter_mut().zip(args.iter_mut()) {
            move_to(register, arg);
        }
        let running = Running { code, function: Some((function, &body)), base };
        let outcome = self.in_new_frame(|session| session.run_frame(&running, args.len()));
        for (register, arg) in self.stack[base..].iter_mut().zip(args) {
            move_to(arg, register);
        }
        self.pop_frame(base);
        outcome.map(|()| std::mem::take(&mut self.returned))
    }

    /// Runs a function whose first registers hold the arguments, as they do again afterwards. The
    /// result is left in `returned`.
    #[inline(always)]
    pub(super) fn run_frame(&mut self, running: &Running, given: usize) -> Result<()> {
        let Some((function, body)) = running.function else { return Ok(()) };
        let count = function.parameters.len();
        if self.depth >= MAX_CALLS || self.fuel == 0 {
            self.check_depth()?;
            self.step()?;
        }
        if running.code.plain_arguments != Some(given) {
            self.complete_arguments(function, body, running.base, given)?;
        }
        self.fuel -= 1;
        self.depth += 1;
        let exit = self.execute(running);
        self.depth -= 1;
        for (position, (slot, _)) in body.captures.iter().enumerate() {
            self.stack.swap(running.base + count + position, running.base + *slot as usize);
        }
        self.end_call(function, exit)
    }

    /// Fills in defaults, and moves the outer variables of a lambda to their registers.
    #[inline(never)]
    fn complete_arguments(
        &mut self,
        function: &Arc<ScriptFunction>,
        body: &Body,
        base: usize,
        given: usize,
    ) -> Result<()> {
        let count = function.parameters.len();
        function.check_count(given, body.captures.len())?;
        let registers = &mut self.stack[base..];
        for (register, parameter) in registers.iter_mut().zip(&function.parameters) {
            if let (Value::Nothing, Some(default)) = (&register, &parameter.default) {
                *register = default.clone().stored()?;
            }
        }
        // A capture's register is never before its position, so going backwards overwrites none.
        for (position, (slot, _)) in body.captures.iter().enumerate().rev() {
            registers.swap(count + position, *slot as usize);
        }
        Ok(())
    }

    fn run_partial(&mut self, partial: &Partial, args: &mut [Value]) -> Result<Value> {
        self.check_depth()?;
        let open = || (0..).filter(|&position| partial.is_open(position));
        partial.check_gaps(args.len())?;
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
        let args =
            if args.iter().any(Expr::is_keyword) { &function.bind_written(args)? } else { args };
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

/// Names the built-in that an error is from.
#[cold]
pub fn in_builtin(builtin: &Builtin, error: Error) -> Error {
    // An error that has a place came from script code that the built-in ran.
    let is_own = error.span.source.is_none() && !error.is_interruption();
    let is_indexing = matches!(
        builtin.intrinsic,
        Some(Intrinsic::At | Intrinsic::Slice | Intrinsic::CellToUpdate)
    );
    if is_own && !is_indexing { error.context(builtin.name()) } else { error }
}
