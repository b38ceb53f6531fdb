//! Metrics with state: each row's value may depend on the rows of its key before it.
//!
//! Metrics are first flattened into a list of single calls, with state functions written out in
//! place. Each window function in the list then gets an object that remembers what it needs for
//! each key.

mod flatten;
mod recurrence;

pub use flatten::Flat;
use recurrence::Recurrence;

use crate::column::{Column, Frame, NULL_I64, Type};
use crate::error::{Result, bail, error};
use crate::expr::{BoundExpr, Input, infer};
use crate::function::{Call, Class, Function, Host, Returns, WindowState};
use crate::sql::Relation;
use crate::stream::operator::KeyId;
use crate::value::Value;

enum Action {
    Stateless,
    /// A script function with branches, which only make sense for one row at a time. With a sample
    /// of its result, or nothing if that is not known.
    RowByRow(Value),
    /// With the samples of the arguments that it was made for.
    WindowState(Box<dyn WindowState>, Vec<Value>),
    Recurrence(Box<Recurrence>),
}

/// What is known of a call's result before any row has come.
enum Sample {
    /// An empty column of its type, or a tuple of them.
    Known(Value),
    Unknown,
}

/// How the results of functions that are called for each row are typed.
#[derive(Clone, Copy, PartialEq)]
enum Branches {
    Inferred,
    /// As in version 1 of snapshots, whose state goes on in the types that it has.
    Double,
}

/// The name of the column of a snapshot whose state has inferred types.
const TYPED: &str = "typed";

/// Flattened metrics, with the state of each call for each key.
pub struct Program {
    /// An empty column for each input.
    inputs: Vec<Column>,
    branches: Branches,
    /// Each call's operands are constants, input columns, and calls before it, numbered on from the
    /// inputs.
    calls: Vec<(BoundExpr, Action)>,
    /// Whether a batch can fail for its values alone, so that state must be saved before it to be
    /// put back.
    pub is_fallible: bool,
}

/// The input's columns, then the value of each call.
pub struct Registers {
    rows: usize,
    values: Vec<Value>,
}

impl Input for Registers {
    fn rows(&self) -> usize {
        self.rows
    }

    fn value(&self, position: usize) -> Value {
        self.values[position].clone()
    }
}

impl Registers {
    fn new(rows: &[Column]) -> Registers {
        Registers {
            rows: rows.first().map_or(0, Column::len),
            values: rows.iter().cloned().map(Value::from).collect(),
        }
    }

    fn operands(&self, host: &mut dyn Host, call: &BoundExpr) -> Result<Vec<Value>> {
        call.operands().iter().map(|operand| operand.evaluate(host, self)).collect()
    }
}

/// Whether a call needs the rows before it.
pub fn is_stateful(call: &BoundExpr) -> bool {
    match call.function() {
        Some(Function::Builtin(builtin)) => {
            call.class() == Some(Class::Window) || builtin.incremental.is_some()
        }
        _ => false,
    }
}

impl Program {
    /// Gives a sample of each register too: an empty column of its type.
    pub fn new(host: &mut dyn Host, flat: Flat, schema: &Relation) -> Result<(Program, Registers)> {
        let inputs = schema.fields.iter().map(|field| field.column().clone()).collect();
        Program::typed(host, flat.calls, inputs, Branches::Inferred)
    }

    fn typed(
        host: &mut dyn Host,
        calls: Vec<BoundExpr>,
        inputs: Vec<Column>,
        branches: Branches,
    ) -> Result<(Program, Registers)> {
        let mut samples = Registers::new(&inputs);
        let is_fallible = inputs.iter().any(|column| column.ty().is_decimal());
        let mut program = Program { inputs, branches, calls: Vec::new(), is_fallible };
        let mut guesses = Vec::new();
        for call in calls {
            let mut args = samples.operands(host, &call)?;
            let mut action =
                Program::action(host, &call, &mut args).map_err(|error| call.locate(error))?;
            let reads_guess = call.columns().iter().any(|register| guesses.contains(register));
            let sample = match program.sample(host, &call, &mut action, &mut args, reads_guess)? {
                Sample::Known(sample) => sample,
                // It is most often a number. State refuses what that would not hold.
                Sample::Unknown => {
                    guesses.push(samples.values.len());
                    Column::empty(Type::Double).into()
                }
            };
            samples.values.push(sample);
            program.calls.push((call, action));
        }
        Ok((program, samples))
    }

    /// A script function's result is inferred. A built-in is applied to no rows, which also checks
    /// its arguments, and so is a function whose body does not show its type.
    fn sample(
        &mut self,
        host: &mut dyn Host,
        call: &BoundExpr,
        action: &mut Action,
        args: &mut [Value],
        reads_guess: bool,
    ) -> Result<Sample> {
        let script = call.function().filter(|function| function.as_builtin().is_none());
        let is_double = self.branches == Branches::Double && matches!(action, Action::RowByRow(_));
        if let Some(function) = script.filter(|_| !is_double) {
            let inferred = infer(host, function, args);
            self.is_fallible |= inferred.may_fail;
            if let Some(sample) = inferred.sample {
                if let Action::RowByRow(own) = action {
                    own.clone_from(&sample);
                }
                return Ok(Sample::Known(sample));
            }
        }
        if let (Action::Recurrence(recurrence), Branches::Inferred) = (&mut *action, self.branches)
        {
            recurrence.infer_type(host, args);
        }
        let is_opaque = call.builtin().is_none() || call.class() == Some(Class::Volatile);
        self.is_fallible |=
            is_opaque && call.function().is_some() || matches!(action, Action::Recurrence(_));
        match action.run(host, call, &[], args) {
            Ok(Value::Vector(none)) if is_opaque && none.ty() == Type::Void => Ok(Sample::Unknown),
            Ok(Value::Tuple(none)) if is_opaque && none.items.is_empty() => Ok(Sample::Unknown),
            Err(_) if reads_guess && matches!(action, Action::Stateless) => {
                self.is_fallible = true;
                Ok(match call.builtin().map(|builtin| builtin.signature().returns) {
                    Some(Returns::Elements(ty)) => Sample::Known(Column::empty(ty).into()),
                    _ => Sample::Unknown,
                })
            }
            Err(_) if is_opaque || call.class() == Some(Class::General) => Ok(Sample::Unknown),
            value => value.map(Sample::Known),
        }
    }

    fn action(host: &mut dyn Host, call: &BoundExpr, args: &mut [Value]) -> Result<Action> {
        Ok(match call.function() {
            Some(function) if call.class() == Some(Class::Aggregate) => {
                bail!(
                    "the aggregate function '{}' cannot be used here: use its cumulative or moving \
                     form",
                    function.name()
                )
            }
            Some(Function::Builtin(builtin)) if is_stateful(call) => {
                let call = &mut Call { host, builtin, args, written: &[] };
                match builtin.incremental {
                    Some(make) => {
                        make(call).map(|state| Action::WindowState(state, call.args.to_vec()))
                    }
                    None => Recurrence::new(call)
                        .map(|recurrence| Action::Recurrence(Box::new(recurrence))),
                }
                .map_err(|error| error.context(builtin.name()))?
            }
            Some(Function::Script(function))
                if flatten::has_branches(function)
                    && args.iter().all(|arg| arg.as_vector().is_none_or(Column::is_flat)) =>
            {
                Action::RowByRow(Value::Nothing)
            }
            _ => Action::Stateless,
        })
    }

    pub fn run(
        &mut self,
        host: &mut dyn Host,
        keys: &[KeyId],
        rows: &[Column],
    ) -> Result<Registers> {
        let mut registers = Registers::new(rows);
        for (call, action) in &mut self.calls {
            let mut args = registers.operands(host, call)?;
            registers
                .values
                .push(action.run(host, call, keys, &mut args).map_err(|error| call.locate(error))?);
        }
        Ok(registers)
    }

    /// One key's state, as a blob for each call.
    pub fn save(&self, key: KeyId) -> Result<Vec<Vec<u8>>> {
        let save = |(_, action): &(BoundExpr, Action)| match action {
            Action::WindowState(scan, _) => scan.save(key.into()),
            Action::Recurrence(recurrence) => recurrence.save(key),
            _ => Ok(Vec::new()),
        };
        self.calls.iter().map(save).collect()
    }

    pub fn restore(&mut self, key: KeyId, state: &[Vec<u8>]) -> Result<()> {
        let actions = self.calls.iter_mut().map(|(_, action)| action);
        // An earlier version may have listed other calls among those that have state.
        let is_alike = actions.len() == state.len();
        let actions = actions.filter(|action| {
            is_alike || matches!(action, Action::WindowState(..) | Action::Recurrence(_))
        });
        let state = state.iter().filter(|state| is_alike || !state.is_empty());
        actions.zip(state).try_for_each(|(action, state)| match action {
            Action::WindowState(scan, _) => scan.restore(key.into(), state),
            Action::Recurrence(recurrence) => recurrence.restore(key, state),
            _ => Ok(()),
        })
    }

    pub fn forget(&mut self, key: KeyId) {
        for (_, action) in &mut self.calls {
            match action {
                Action::WindowState(scan, _) => scan.forget(key.into()),
                Action::Recurrence(recurrence) => recurrence.forget(key),
                _ => {}
            }
        }
    }

    /// Runs `work`, which may run the program on these keys, and puts their state back if it fails.
    pub fn atomically<T>(
        &mut self,
        keys: &[KeyId],
        work: impl FnOnce(&mut Program) -> Result<T>,
    ) -> Result<T> {
        let distinct: ahash::AHashSet<KeyId> =
            if self.is_fallible { keys.iter().copied().collect() } else { Default::default() };
        let saved = distinct
            .into_iter()
            .map(|key| Ok((key, self.save(key)?)))
            .collect::<Result<Vec<_>>>()?;
        let result = work(self);
        if result.is_err() {
            for (key, state) in &saved {
                self.restore(*key, state)?;
            }
        }
        result
    }

    /// The state of the first `keys` keys, for a snapshot.
    pub fn save_all(&self, keys: usize) -> Result<Frame> {
        let states = KeyId::range(0..keys).map(|key| self.save(key)).collect::<Result<Vec<_>>>()?;
        let saved = super::operator::pack(&states)?;
        match self.branches {
            Branches::Inferred => Frame::new(vec![TYPED.into()], saved.into_columns()),
            Branches::Double => Ok(saved),
        }
    }

    pub fn restore_all(&mut self, host: &mut dyn Host, saved: &Frame) -> Result<()> {
        let has_branches = self
            .calls
            .iter()
            .any(|(_, action)| matches!(action, Action::RowByRow(_) | Action::Recurrence(_)));
        if has_branches && saved.position(TYPED).is_none() {
            let calls = self.calls.iter().map(|(call, _)| call.clone()).collect();
            *self = Program::typed(host, calls, self.inputs.clone(), Branches::Double)?.0;
        }
        let states: Vec<Vec<Vec<u8>>> = super::operator::unpack(saved)?;
        KeyId::range(0..states.len())
            .zip(&states)
            .try_for_each(|(key, state)| self.restore(key, state))
    }
}

impl Action {
    fn run(
        &mut self,
        host: &mut dyn Host,
        call: &BoundExpr,
        keys: &[KeyId],
        args: &mut [Value],
    ) -> Result<Value> {
        match self {
            Action::Stateless => call.apply(host, args),
            Action::WindowState(scan, samples) => {
                args.iter().zip(samples).try_for_each(|(arg, sample)| check_fits(arg, sample))?;
                scan.push(KeyId::numbers(keys), args)
            }
            Action::Recurrence(recurrence) => recurrence.push(host, keys, args),
            Action::RowByRow(sample) => {
                let (mut row_args, mut results) = (args.to_vec(), Vec::with_capacity(keys.len()));
                for row in 0..keys.len() {
                    for (at, operand) in call.operands().iter().enumerate() {
                        row_args[at] = match (&args[at], operand) {
                            (Value::Vector(all), BoundExpr::Column(_)) => Value::cell(all, row),
                            (same, _) => same.clone(),
                        };
                    }
                    results.push(call.apply(host, &mut row_args)?);
                }
                by_row(results, sample)
            }
        }
    }
}

/// Refuses integers that state made for DOUBLE would round.
fn check_fits(arg: &Value, sample: &Value) -> Result<()> {
    let (Some(arg), Some(sample)) = (arg.as_vector(), sample.as_vector()) else { return Ok(()) };
    let is_rounded = |&number: &i64| number != NULL_I64 && number.unsigned_abs() > 1 << 53;
    if sample.ty() == Type::Double && arg.values().is_some_and(|all| all.iter().any(is_rounded)) {
        return Err(error!("its state is DOUBLE, which would round these {} values", arg.ty())
            .with_help(Some("state the type of what it is given, as in long(f(x))".into())));
    }
    Ok(())
}

/// One value for each row as a vector, or as a tuple of vectors if each is a tuple of results.
fn by_row(values: Vec<Value>, sample: &Value) -> Result<Value> {
    let width = values.iter().find_map(|value| {
        if let Value::Tuple(tuple) = value { Some(tuple.items.len()) } else { None }
    });
    let Some(width) = width else { return stacked(values, sample) };
    let item = |value: &Value, at: usize| value.items().get(at).cloned().unwrap_or_default();
    let part = |at: usize| {
        stacked(values.iter().map(|value| item(value, at)).collect(), &item(sample, at))
    };
    Ok(Value::tuple((0..width).map(part).collect::<Result<_>>()?))
}

/// The values take the sample's type, so that it does not matter which branches a batch has gone
/// through. If that would round one of them, they keep their own.
fn stacked(mut values: Vec<Value>, sample: &Value) -> Result<Value> {
    let ty = sample.as_vector().filter(|sample| sample.is_flat()).map(Column::ty);
    if let Some(ty) = ty.filter(|ty| *ty != Type::Void)
        && values.iter().filter_map(Value::as_scalar).any(|value| !ty.holds(value))
        && let Some(cast) = values.iter().map(|value| cast_exactly(value, ty)).collect()
    {
        values = cast;
    }
    Ok(crate::sql::stack(values)?.into())
}

fn cast_exactly(value: &Value, ty: Type) -> Option<Value> {
    let own = value.as_scalar()?;
    let cast = own.cast(ty).ok()?;
    (own.is_null() || cast.cast(own.ty()).ok()? == *own).then(|| cast.into())
}
