//! Metrics with state: each row's value may depend on the rows of its key before it.
//!
//! Metrics are first flattened into a list of single calls, with state functions written out in
//! place. Each window function in the list then gets an object that remembers what it needs for
//! each key.

mod flatten;
mod recurrence;

pub use flatten::Flat;
use recurrence::Recurrence;

use crate::column::{Column, Frame, Type};
use crate::error::{Result, bail};
use crate::expr::{BoundExpr, Input};
use crate::function::{Call, Class, Function, Host, WindowState};
use crate::sql::Relation;
use crate::value::Value;

enum Action {
    Stateless,
    /// A script function with branches, which only make sense for one row at a time.
    RowByRow,
    WindowState(Box<dyn WindowState>),
    Recurrence(Box<Recurrence>),
}

pub struct Program {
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
    /// Tries each call on no rows, which gives the types that state is made for. Gives those trial
    /// values too.
    pub fn new(host: &mut dyn Host, flat: Flat, schema: &Relation) -> Result<(Program, Registers)> {
        let columns: Vec<Column> =
            schema.fields.iter().map(|field| field.column().clone()).collect();
        let mut registers = Registers::new(&columns);
        let mut program = Program {
            calls: Vec::new(),
            is_fallible: columns.iter().any(|column| column.ty().is_decimal()),
        };
        for call in flat.calls {
            let mut args = registers.operands(host, &call)?;
            let mut action =
                Program::action(host, &call, &mut args).map_err(|error| call.locate(error))?;
            let is_opaque = !matches!(call.function(), Some(Function::Builtin(_)))
                || call.class() == Some(Class::Volatile);
            program.is_fallible |=
                is_opaque && call.function().is_some() || matches!(action, Action::Recurrence(_));
            let value = match action.run(host, &call, &[], &mut args) {
                // What a script function gives cannot always be learnt from no rows, and is most
                // often a number.
                Ok(Value::Vector(unknown)) if is_opaque && unknown.ty() == Type::Void => {
                    Column::empty(Type::Double).into()
                }
                Err(_) if is_opaque || call.class() == Some(Class::General) => {
                    Column::empty(Type::Double).into()
                }
                value => value?,
            };
            registers.values.push(value);
            program.calls.push((call, action));
        }
        Ok((program, registers))
    }

    fn action(host: &mut dyn Host, call: &BoundExpr, args: &mut [Value]) -> Result<Action> {
        Ok(match call.function() {
            Some(function) if call.class() == Some(Class::Aggregate) => {
                bail!(
                    "the aggregate function '{}' cannot be used here: use its cumulative or moving form",
                    function.name()
                )
            }
            Some(Function::Builtin(builtin)) if is_stateful(call) => {
                let call = &mut Call { host, builtin, args, written: &[] };
                match builtin.incremental {
                    Some(make) => make(call).map(Action::WindowState),
                    None => Recurrence::new(call)
                        .map(|recurrence| Action::Recurrence(Box::new(recurrence))),
                }
                .map_err(|error| error.context(builtin.name()))?
            }
            Some(Function::Script(function))
                if flatten::has_branches(function)
                    && args.iter().all(|arg| arg.as_vector().is_none_or(Column::is_flat)) =>
            {
                Action::RowByRow
            }
            _ => Action::Stateless,
        })
    }

    pub fn run(&mut self, host: &mut dyn Host, keys: &[u32], rows: &[Column]) -> Result<Registers> {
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
    pub fn save(&self, key: u32) -> Result<Vec<Vec<u8>>> {
        let save = |(_, action): &(BoundExpr, Action)| match action {
            Action::WindowState(scan) => scan.save(key),
            Action::Recurrence(recurrence) => recurrence.save(key),
            _ => Ok(Vec::new()),
        };
        self.calls.iter().map(save).collect()
    }

    pub fn restore(&mut self, key: u32, state: &[Vec<u8>]) -> Result<()> {
        self.calls.iter_mut().zip(state).try_for_each(|((_, action), state)| match action {
            Action::WindowState(scan) => scan.restore(key, state),
            Action::Recurrence(recurrence) => recurrence.restore(key, state),
            _ => Ok(()),
        })
    }

    pub fn forget(&mut self, key: u32) {
        self.calls.iter_mut().for_each(|(_, action)| match action {
            Action::WindowState(scan) => scan.forget(key),
            Action::Recurrence(recurrence) => recurrence.forget(key),
            _ => {}
        });
    }

    /// Runs `work`, which may run the program on these keys, and puts their state back if it fails.
    pub fn atomically<T>(
        &mut self,
        keys: &[u32],
        work: impl FnOnce(&mut Program) -> Result<T>,
    ) -> Result<T> {
        let distinct: ahash::AHashSet<u32> =
            if self.is_fallible { keys.iter().copied().collect() } else { Default::default() };
        let saved = distinct
            .into_iter()
            .map(|key| Ok((key, self.save(key)?)))
            .collect::<Result<Vec<_>>>()?;
        work(self).or_else(|error| {
            saved.iter().try_for_each(|(key, state)| self.restore(*key, state)).and(Err(error))
        })
    }

    /// The state of the first `keys` keys, for a snapshot.
    pub fn save_all(&self, keys: usize) -> Result<Frame> {
        super::operator::pack(
            &(0..keys as u32).map(|key| self.save(key)).collect::<Result<Vec<_>>>()?,
        )
    }

    pub fn restore_all(&mut self, saved: &Frame) -> Result<()> {
        let states: Vec<Vec<Vec<u8>>> = super::operator::unpack(saved)?;
        (0..).zip(&states).try_for_each(|(key, state)| self.restore(key, state))
    }
}

impl Action {
    fn run(
        &mut self,
        host: &mut dyn Host,
        call: &BoundExpr,
        keys: &[u32],
        args: &mut [Value],
    ) -> Result<Value> {
        match self {
            Action::Stateless => call.apply(host, args),
            Action::WindowState(scan) => scan.push(keys, args),
            Action::Recurrence(recurrence) => recurrence.push(host, keys, args),
            Action::RowByRow => {
                let cell = |row: usize, (arg, operand): (&Value, &BoundExpr)| match (arg, operand) {
                    (Value::Vector(column), BoundExpr::Column(_)) => Value::cell(column, row),
                    _ => arg.clone(),
                };
                let one = |row: usize| {
                    call.apply(
                        host,
                        &mut args
                            .iter()
                            .zip(call.operands())
                            .map(|arg| cell(row, arg))
                            .collect::<Vec<_>>(),
                    )
                };
                by_row((0..keys.len()).map(one).collect::<Result<_>>()?)
            }
        }
    }
}

/// One value for each row as a vector, or as a tuple of vectors if each is a tuple of results.
fn by_row(values: Vec<Value>) -> Result<Value> {
    let width = values.iter().find_map(|value| {
        if let Value::Tuple(tuple) = value { Some(tuple.items.len()) } else { None }
    });
    let Some(width) = width else { return Ok(crate::sql::stack(values)?.into()) };
    let part = |at: usize| {
        crate::sql::stack(
            values.iter().map(|value| value.items().get(at).cloned().unwrap_or_default()).collect(),
        )
        .map(Value::from)
    };
    Ok(Value::tuple((0..width).map(part).collect::<Result<_>>()?))
}
