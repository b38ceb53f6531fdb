//! Running register code: the instructions that need the session, around the machine's inner loop.

use std::sync::Arc;
use std::time::Instant;

use super::Session;
use super::call::in_builtin;
use super::expression::as_element;
use super::host::MAX_CALLS;
use super::statement::caught;
use crate::column::{Scalar, Type};
use crate::error::{Error, Result, Span, bail};
use crate::expr::{
    Bytecode, Callee, Destination, Invocation, LoopState, Op, Operand, Progress, Write, chain,
    clear, copy_to, move_to,
};
use crate::function::{Body, Builtin, Function, Host, Intrinsic, ScriptFunction};
use crate::ir::Stmt;
use crate::value::{Object, Records, Value};

/// Code that is running, and where its registers are.
#[derive(Clone, Copy)]
pub(super) struct Running<'a> {
    pub code: &'a Bytecode,
    /// With none, the registers are the session's variables.
    pub function: Option<(&'a Arc<ScriptFunction>, &'a Body)>,
    /// Where a function's registers start on the stack.
    pub base: usize,
}

/// How code ended. The value of a `return` is left in the session, which keeps this small.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Exit {
    End,
    Return,
}

/// Where code goes after an instruction.
enum Flow {
    To(usize),
    Out(Exit),
}

/// The start of a `timer` statement, by the real clock and by the session's.
#[derive(Debug)]
struct Stopwatch(Instant, i64);

impl Object for Stopwatch {
    fn type_name(&self) -> &'static str {
        "TIMER"
    }

    fn describe(&self) -> String {
        self.type_name().into()
    }
}

impl Session {
    /// Runs statements among the session's variables.
    pub(super) fn run_at_top_level(&mut self, statements: &[Stmt]) -> Result<Exit> {
        let variables = self.globals.len();
        let code = Bytecode::compile(None, statements, variables);
        self.declare_temporaries(code.registers);
        let running = Running { code: &code, function: None, base: 0 };
        let exit = self.in_new_frame(|session| session.execute(&running));
        self.forget_temporaries(variables..code.registers);
        exit
    }

    #[inline(always)]
    fn registers(&mut self, running: &Running) -> &mut [Value] {
        match running.function {
            Some(_) => &mut self.stack[running.base..],
            None => &mut self.global_values,
        }
    }

    pub(super) fn execute(&mut self, outermost: &Running) -> Result<Exit> {
        let (code, top, depth) = (outermost.code, self.top, self.depth);
        let mut progress =
            Progress { max_calls: MAX_CALLS.saturating_sub(depth), ..Progress::default() };
        let mut outcome = Ok(Flow::To(0));
        let mut running = *outermost;
        loop {
            let exit = match outcome {
                Ok(Flow::To(position)) => {
                    progress.position = position;
                    let registers = match outermost.function {
                        Some(_) => &mut self.stack[outermost.base..],
                        None => &mut self.global_values[..],
                    };
                    code.run_plain(registers, &mut progress, &mut self.fuel);
                    let nested = progress.calls.len();
                    running.base = outermost.base + nested * code.registers;
                    self.top = top + nested * code.registers;
                    self.depth = depth + nested;
                    outcome = self.instruction(&running, progress.position);
                    continue;
                }
                Ok(Flow::Out(exit)) => Ok(exit),
                Err(error) => match self.recover(&running, progress.position, error) {
                    Ok(handler) => {
                        outcome = Ok(Flow::To(handler));
                        continue;
                    }
                    Err(error) => Err(error),
                },
            };
            let Some(caller) = progress.calls.pop() else { return exit };
            progress.position = caller;
            outcome = self.return_to_itself(&mut running, caller, exit);
        }
    }

    /// Does what the inner loop has stopped at.
    #[inline(always)]
    fn instruction(&mut self, running: &Running, position: usize) -> Result<Flow> {
        let result = match &running.code.ops[position] {
            Op::End => return Ok(Flow::Out(Exit::End)),
            Op::Return(result) => result,
            Op::Call(call)
                if let Callee::Function(Function::Builtin(builtin)) = call.callee
                    && builtin.is(Intrinsic::TableInsert)
                    && self.insert_row(running, builtin, call)? =>
            {
                return Ok(Flow::To(position + 1));
            }
            _ => return self.perform(running, position).map(Flow::To),
        };
        let registers = match running.function {
            Some(_) => &self.stack[running.base..],
            None => &self.global_values[..],
        };
        match result.peek(registers) {
            Some(value) => copy_to(&mut self.returned, value),
            None => self.return_reference(running, result)?,
        }
        Ok(Flow::Out(Exit::Return))
    }

    /// Takes a row of scalars straight from registers to a table, or gives `false` for any other
    /// call of `tableInsert`. A feed makes one such call for each tick.
    #[inline(never)]
    fn insert_row(
        &mut self,
        running: &Running,
        builtin: &Builtin,
        call: &Invocation,
    ) -> Result<bool> {
        self.show_variables(running);
        self.step()?;
        let mut row = std::mem::take(&mut self.spare_row);
        let table = call.table_and_row(self.registers(running), &mut row);
        let added = table.map(|table| table.append_row(self, &mut row));
        // A BLOB may be too large to leave there.
        if !row.iter().all(Scalar::is_plain) {
            row.clear();
        }
        self.spare_row = row;
        let Some(added) = added else { return Ok(false) };
        let added = added.map_err(|error| call.site.locate(in_builtin(builtin, error)))?;
        if !matches!(call.to.write, Write::Discard) {
            self.write(running, &call.to, added.into())?;
        }
        Ok(true)
    }

    /// Ends a call that the inner loop has started, and makes `running` its caller.
    #[inline(never)]
    fn return_to_itself(
        &mut self,
        running: &mut Running,
        position: usize,
        exit: Result<Exit>,
    ) -> Result<Flow> {
        let (Op::CallItself(call), Some((function, _))) =
            (&running.code.ops[position], running.function)
        else {
            return exit.map(Flow::Out);
        };
        self.pop_frame(running.base);
        self.depth -= 1;
        running.base -= running.code.registers;
        self.end_call(function, exit).map_err(|error| call.site.locate(error))?;
        self.take_result(running, &call.to)?;
        Ok(Flow::To(position + 1))
    }

    /// Leaves a call's result in `returned`.
    #[inline(always)]
    pub(super) fn end_call(&mut self, function: &ScriptFunction, exit: Result<Exit>) -> Result<()> {
        if exit.map_err(|error| error.leaving(&function.name))? == Exit::End {
            clear(&mut self.returned);
        }
        Ok(())
    }

    #[cold]
    fn return_reference(&mut self, running: &Running, result: &Operand) -> Result<()> {
        self.returned = self.read(running, result)?;
        Ok(())
    }

    /// The handler that catches an error, if there is one.
    #[cold]
    fn recover(&mut self, running: &Running, position: usize, error: Error) -> Result<usize> {
        let error = error.at(&running.code.spans[position]);
        let Some(catch) = running.code.catch_at(position).filter(|_| error.can_be_caught()) else {
            return Err(error);
        };
        let registers = self.registers(running);
        registers[catch.first_temporary as usize..running.code.registers].fill(Value::Nothing);
        registers[catch.variable as usize] = caught(&error)?;
        Ok(catch.handler as usize)
    }

    /// Makes the running code's variables those that the tree walker and built-ins see. Code that
    /// calls on neither never pays for that.
    #[inline]
    fn show_variables(&mut self, running: &Running) {
        let function = running.function.map(|(function, _)| function);
        if self.frame.function.as_ref().map(Arc::as_ptr) != function.map(Arc::as_ptr) {
            self.frame.function = function.cloned();
        }
        self.frame.base = running.base;
    }

    /// Does what the inner loop has left, and gives the position to go on from.
    #[inline(never)]
    fn perform(&mut self, running: &Running, position: usize) -> Result<usize> {
        let op = &running.code.ops[position];
        if let Op::Call(call) | Op::CallItself(call) = op {
            let computed;
            let (function, args) = match (&call.callee, &*call.args) {
                (Callee::Function(function), args) => (Some(function), args),
                (Callee::Computed, [callee, args @ ..]) if let Operand::Variable(..) = callee => {
                    computed = self.read(running, callee)?;
                    (if let Value::Function(own) = &computed { Some(own) } else { None }, args)
                }
                (_, args) => (None, args),
            };
            if let Some(Function::Script(function)) = function
                && let Some(body) = function.body()
            {
                let code = body.bytecode(function);
                let callee = Running { code, function: Some((function, &body)), base: self.top };
                return self.call_script(running, call, args, &callee).map(|()| position + 1);
            }
        }
        self.show_variables(running);
        self.step()?;
        match op {
            Op::Call(call)
            | Op::CallItself(call)
            | Op::Kernel(_, call)
            | Op::Extend(_, call)
            | Op::Change(call)
            | Op::Pick(call) => {
                let result = self.with_values(running, &call.args, |session, values| {
                    if let Callee::Function(Function::Builtin(builtin)) = call.callee
                        && let Some(result) =
                            chain::call(session, builtin, &call.site, values, call.feeds_chain)?
                    {
                        return Ok(result);
                    }
                    let result = session.apply(call, values, matches!(op, Op::Change(_)));
                    result.map_err(|error| call.site.locate(error))
                })?;
                self.write(running, &call.to, result)?;
            }
            Op::Store { base, operands } => {
                self.with_values(running, operands, |session, values| {
                    let value = std::mem::take(&mut values[0]);
                    session.assign_element(base, &values[1..], value)
                })?;
            }
            Op::Evaluate { code, to } => {
                let result = self.value(code)?;
                self.write(running, to, result)?;
            }
            Op::Execute(statement) => self.simple_statement(statement)?,
            Op::UpdateOnce { target, result } => self.update_once(target, result)?,
            Op::Branch { condition, when, target } => {
                let (condition, span) = &**condition;
                let truth = self.read(running, condition)?.is_true();
                if truth.map_err(|error| error.at(span))? == *when {
                    return Ok(*target as usize);
                }
            }
            Op::StartLoop { over, state } => {
                let sequence = self.read(running, &over.0)?;
                start_loop(self.registers(running), *state, sequence, &over.1)?;
            }
            Op::StartTimer { repeats, state, stopwatch } => {
                let repeats = self.read(running, repeats)?;
                let Some(count @ 1..) = repeats.as_scalar().and_then(Scalar::as_i64) else {
                    bail!("timer needs a positive number of repeats, not {}", repeats.literal());
                };
                let started = Stopwatch(Instant::now(), self.runtime.clock.utc_nanos());
                let registers = self.registers(running);
                state.count(registers, Type::Long, 0, count);
                registers[*stopwatch as usize] = Value::Object(Arc::new(started));
            }
            Op::StopTimer { stopwatch } => {
                let stopwatch = std::mem::take(&mut self.registers(running)[*stopwatch as usize]);
                if let Some(stopwatch) = stopwatch.as_object() {
                    self.print_elapsed(stopwatch)?;
                }
            }
            // A jump backwards that had no fuel.
            _ => return Ok(position),
        }
        Ok(position + 1)
    }

    fn apply(&mut self, call: &Invocation, values: &mut [Value], changes: bool) -> Result<Value> {
        let written = call.site.written.as_deref().unwrap_or_default();
        let elements = |values: &mut [Value]| {
            values.iter_mut().map(|value| as_element(std::mem::take(value))).collect()
        };
        match &call.callee {
            Callee::Function(function) if changes => {
                let mut places = super::call::Places::new();
                for (position, arg) in written.iter().enumerate() {
                    if function.changes(position) {
                        places.push((position, self.place(arg)?));
                    }
                }
                self.call_changing(function, written, values, &mut places)
            }
            Callee::Function(function) => self.invoke(function, values, written),
            Callee::Member(name) => values[0].member(name),
            Callee::Vector => Value::collect(elements(values)),
            Callee::Tuple => Ok(Value::tuple(elements(values))),
            Callee::Conditional => self.conditional(values),
            Callee::Computed => {
                let callee = std::mem::take(&mut values[0]);
                self.call_value(&callee, &mut values[1..])
            }
            Callee::Identity => Ok(std::mem::take(&mut values[0])),
        }
    }

    #[inline]
    fn with_values<T>(
        &mut self,
        running: &Running,
        operands: &[Operand],
        action: impl FnOnce(&mut Session, &mut [Value]) -> Result<T>,
    ) -> Result<T> {
        let mut values = self.spare.pop().unwrap_or_default();
        for operand in operands {
            self.read_into(running, operand, values.push_mut(Value::Nothing))?;
        }
        let outcome = action(self, &mut values);
        self.give_back(values);
        outcome
    }

    fn read(&mut self, running: &Running, operand: &Operand) -> Result<Value> {
        let mut value = Value::Nothing;
        self.read_into(running, operand, &mut value)?;
        Ok(value)
    }

    #[inline(always)]
    fn read_into(&mut self, running: &Running, operand: &Operand, to: &mut Value) -> Result<()> {
        let registers = self.registers(running);
        match (operand, operand.peek(registers)) {
            (Operand::Temporary(from), _) => move_to(to, &mut registers[*from as usize]),
            (_, Some(value)) => copy_to(to, value),
            (Operand::Variable(_, name), None) => {
                self.show_variables(running);
                *to = self.value(name)?;
            }
            (_, None) => {}
        }
        Ok(())
    }

    fn write(&mut self, running: &Running, to: &Destination, value: Value) -> Result<()> {
        let value = match (&to.write, value) {
            (Write::Temporary, value) => value,
            (Write::Discard, _) => return Ok(()),
            (Write::AssignCopy, Value::Table(table)) => table.assigned().into(),
            (Write::Assign | Write::AssignCopy, value) => value.stored()?,
            (Write::Update(target), value) => {
                self.show_variables(running);
                return self.assign(target, value, true);
            }
        };
        self.registers(running)[to.register as usize] = value;
        Ok(())
    }

    /// The arguments go straight into the callee's registers.
    #[inline(always)]
    fn call_script(
        &mut self,
        running: &Running,
        call: &Invocation,
        args: &[Operand],
        callee: &Running,
    ) -> Result<()> {
        self.push_frame(callee.code.registers.max(args.len()));
        let outcome = match self.pass(running, args, callee.base) {
            Ok(()) => self.run_frame(callee, args.len()).map_err(|error| call.site.locate(error)),
            failure => failure,
        };
        self.pop_frame(callee.base);
        outcome?;
        self.take_result(running, &call.to)
    }

    #[inline(always)]
    fn take_result(&mut self, running: &Running, to: &Destination) -> Result<()> {
        let registers = match running.function {
            Some(_) => &mut self.stack[running.base..],
            None => &mut self.global_values[..],
        };
        if to.takes_as_it_is(&self.returned, registers) {
            move_to(&mut registers[to.register as usize], &mut self.returned);
            return Ok(());
        }
        let result = std::mem::take(&mut self.returned);
        self.write(running, to, result)
    }

    #[inline(always)]
    fn pass(&mut self, running: &Running, args: &[Operand], base: usize) -> Result<()> {
        for (position, arg) in args.iter().enumerate() {
            let (below, parameters) = self.stack.split_at_mut(base);
            let registers = match running.function {
                Some(_) => &mut below[running.base..],
                None => &mut self.global_values[..],
            };
            match (arg, arg.peek(registers)) {
                (Operand::Temporary(from), _) => {
                    move_to(&mut parameters[position], &mut registers[*from as usize]);
                }
                (_, Some(value)) => copy_to(&mut parameters[position], value),
                (_, None) => self.stack[base + position] = self.read(running, arg)?,
            }
        }
        Ok(())
    }

    /// Takes empty registers from the top of the stack.
    #[inline(always)]
    pub(super) fn push_frame(&mut self, registers: usize) {
        self.top += registers;
        if self.top > self.stack.len() {
            self.stack.resize(2 * self.top, Value::Nothing);
        }
    }

    #[inline(always)]
    pub(super) fn pop_frame(&mut self, base: usize) {
        self.stack[base..self.top].iter_mut().for_each(clear);
        self.top = base;
    }

    /// Runs `action`, which may run other code, and then shows the same variables as before.
    #[inline]
    pub(super) fn in_new_frame<T>(&mut self, action: impl FnOnce(&mut Session) -> T) -> T {
        let outer = std::mem::take(&mut self.frame);
        let outcome = action(self);
        self.frame = outer;
        outcome
    }

    fn print_elapsed(&mut self, Stopwatch(real, by_session): &Stopwatch) -> Result<()> {
        let clock = &self.runtime.clock;
        let micros = if clock.is_virtual() {
            (clock.utc_nanos() - by_session) / 1000
        } else {
            real.elapsed().as_micros() as i64
        };
        self.print(&format!("Time elapsed: {} ms", micros as f64 / 1000.0))
    }
}

fn start_loop(
    registers: &mut [Value],
    state: LoopState,
    sequence: Value,
    span: &Span,
) -> Result<()> {
    let (sequence, items) = match sequence {
        Value::Pair(range) => {
            let (Some(first), Some(last)) = (range.get(0).as_i64(), range.get(1).as_i64()) else {
                bail!(
                    "a loop needs both ends of its range to be integers or times that are not null"
                )
            };
            state.count_between(registers, range.ty(), first, last);
            return Ok(());
        }
        Value::Scalar(_) => (sequence, 1),
        Value::Vector(ref column) => (sequence.clone(), column.len()),
        Value::Tuple(ref tuple) => (sequence.clone(), tuple.items.len()),
        Value::Matrix(ref matrix) => (sequence.clone(), matrix.cols),
        Value::Set(set) => {
            let members = set.read().to_column()?;
            let count = members.len();
            (members.into(), count)
        }
        Value::Table(table) => {
            let rows = table.read()?;
            let count = rows.rows();
            (Value::Object(Arc::new(Records(rows))), count)
        }
        _ => return Err(Error::new(format!("cannot loop over {}", sequence.describe())).at(span)),
    };
    state.count(registers, Type::Long, 0, items as i64);
    registers[state.sequence()] = sequence;
    Ok(())
}
