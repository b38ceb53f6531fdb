//! The inner loop of the register machine: the instructions that need only registers.
//!
//! It stops at one that needs the session or may fail, which its caller then performs. So it has no
//! errors to handle and no borrow to renew, and its state stays in machine registers.

use std::sync::Arc;

use super::bytecode::Target;
use super::number::{Number, free, integer, is_free, number_in, wider};
use super::{Bytecode, Callee, Destination, Invocation, LoopState, Op, Operand, Write};
use crate::column::{Scalar, Type, memory};
use crate::function::{Function, Intrinsic, ScalarKernel};
use crate::ir::{Expr, ExprKind, Slot};
use crate::value::{Records, Table, Value};

/// Empties a register. Most hold a number, and skipping the drop of that saves a call.
#[inline(always)]
pub fn clear(register: &mut Value) {
    if !is_free(register) {
        free(register);
    }
    std::mem::forget(std::mem::take(register));
}

#[inline(always)]
pub fn copy_to(to: &mut Value, from: &Value) {
    match Number::of(from) {
        Some(number) => number.put(to),
        None => to.clone_from(from),
    }
}

/// A number also stays where it was, which does no harm.
#[inline(always)]
pub fn move_to(to: &mut Value, from: &mut Value) {
    match Number::of(from) {
        Some(number) => number.put(to),
        None => {
            clear(to);
            std::mem::swap(to, from);
        }
    }
}

impl Operand {
    /// The value, unless the session is needed to find it: a variable may be unset, or a reference.
    #[inline(always)]
    pub fn peek<'a>(&'a self, registers: &'a [Value]) -> Option<&'a Value> {
        match self {
            Operand::Constant(value) => Some(value),
            Operand::Variable(register, _) => match &registers[*register as usize] {
                Value::Nothing | Value::Object(_) => None,
                value => Some(value),
            },
            Operand::Input(register) | Operand::Temporary(register) => {
                Some(&registers[*register as usize])
            }
        }
    }

    #[inline(always)]
    fn release(&self, registers: &mut [Value]) {
        if let Operand::Temporary(register) = self {
            clear(&mut registers[*register as usize]);
        }
    }
}

impl Destination {
    /// Whether writing the value there is no more than putting it into the register.
    #[inline(always)]
    pub fn takes_as_it_is(&self, value: &Value, registers: &[Value]) -> bool {
        let is_data = matches!(value, Value::Scalar(_) | Value::Vector(_));
        match self.write {
            Write::Temporary => true,
            Write::Discard => matches!(value, Value::Scalar(_)),
            Write::Assign | Write::AssignCopy => is_data,
            Write::Update(_) => {
                is_data && matches!(registers[self.register as usize], Value::Scalar(_))
            }
        }
    }
}

impl Invocation {
    #[inline(always)]
    fn finish(&self, registers: &mut [Value], result: &mut Value) -> Option<()> {
        if !self.to.takes_as_it_is(result, registers) {
            return None;
        }
        for arg in &self.args {
            arg.release(registers);
        }
        move_to(&mut registers[self.to.register as usize], result);
        Some(())
    }

    /// Puts the arguments into the registers after the caller's, if there is room for a frame.
    #[inline(always)]
    fn pass(&self, registers: &mut [Value], count: usize) -> Option<()> {
        let (own, parameters) = registers.get_mut(..2 * count)?.split_at_mut(count);
        let is_unknown =
            |arg: &Operand| matches!(arg, Operand::Variable(..)) && arg.peek(own).is_none();
        if self.args.iter().any(is_unknown) {
            return None;
        }
        for (arg, parameter) in self.args.iter().zip(parameters) {
            match arg {
                Operand::Temporary(from) => move_to(parameter, &mut own[*from as usize]),
                _ => copy_to(parameter, arg.peek(own)?),
            }
        }
        Some(())
    }

    #[inline(never)]
    fn by_kernel(&self, kernel: ScalarKernel, registers: &mut [Value]) -> Option<()> {
        let mut result = match &*self.args {
            [x] => kernel(&[x.peek(registers)?]),
            [x, y] => kernel(&[x.peek(registers)?, y.peek(registers)?]),
            [x, y, z] => kernel(&[x.peek(registers)?, y.peek(registers)?, z.peek(registers)?]),
            _ => None,
        };
        self.finish(registers, result.as_mut()?)
    }

    /// The forms that only pick one of their operands.
    #[inline(always)]
    fn by_picking(&self, registers: &mut [Value]) -> Option<()> {
        let picked =
            match (&self.callee, &*self.args) {
                (Callee::Identity, [only]) => only,
                (Callee::Conditional, [condition, yes, no]) => {
                    if truth(condition.peek(registers)?)? { yes } else { no }
                }
                _ => return None,
            };
        let value = picked.peek(registers)?;
        match Number::of(value) {
            Some(number) if self.to.takes_as_it_is(value, registers) => {
                number.put(&mut registers[self.to.register as usize]);
                Some(())
            }
            _ => self.finish(registers, &mut value.clone()),
        }
    }

    /// `text += more`
    fn by_extending(&self, registers: &mut [Value]) -> Option<()> {
        let to = self.to.register as usize;
        let Value::Scalar(Scalar::String(text)) = &registers[to] else { return None };
        let more = self.args[1].peek(registers)?.as_scalar()?.clone();
        let more = more.as_string().filter(|more| !more.is_empty() && !text.is_empty())?;
        // Growing may double the text's room.
        memory::check(2 * (text.len() + more.len())).ok()?;
        let Value::Scalar(Scalar::String(text)) = &mut registers[to] else { return None };
        text.push_str(more);
        self.args[1].release(registers);
        Some(())
    }

    /// If the arguments are a table and then scalars, takes those into `row` and gives the table.
    #[inline]
    pub fn table_and_row(&self, registers: &mut [Value], row: &mut Vec<Scalar>) -> Option<Table> {
        let (table, values) = self.args.split_first().filter(|(_, values)| !values.is_empty())?;
        let Value::Table(table) = table.peek(registers)? else { return None };
        if row.len() != values.len() {
            row.resize(values.len(), Scalar::Void);
        }
        for (value, operand) in row.iter_mut().zip(values) {
            value.assign(operand.peek(registers)?.as_scalar()?);
        }
        let table = table.clone();
        self.args.iter().for_each(|arg| arg.release(registers));
        Some(table)
    }

    /// `vector.append!(scalar)` as a statement.
    #[inline]
    fn by_pushing(&self, registers: &mut [Value]) -> Option<()> {
        let (Callee::Function(Function::Builtin(builtin)), [_, item], Write::Discard) =
            (&self.callee, &*self.args, &self.to.write)
        else {
            return None;
        };
        let vector = variable(self.site.written.as_ref()?.first()?)?;
        let scalar = item.peek(registers)?.as_scalar()?.clone();
        match &mut registers[vector] {
            Value::Vector(column)
                if builtin.is(Intrinsic::Append)
                    && column.is_flat()
                    && column.ty().holds(&scalar) =>
            {
                Arc::make_mut(column).push(&scalar).ok()?
            }
            _ => return None,
        }
        item.release(registers);
        Some(())
    }
}

fn variable(code: &Expr) -> Option<usize> {
    match code.kind {
        ExprKind::Name { slot: Slot::Local(slot), .. } => Some(slot as usize),
        _ => None,
    }
}

#[inline(always)]
fn truth(condition: &Value) -> Option<bool> {
    match condition {
        Value::Scalar(Scalar::Int(Type::Bool, truth)) => Some(*truth > 0),
        Value::Scalar(_) => condition.is_true().ok(),
        _ => None,
    }
}

/// `table.column[row]`
fn cell(table: &Value, column: &str, row: &Value) -> Option<Scalar> {
    let Value::Table(table) = table else { return None };
    table.cell(column, integer(row)?.1.try_into().ok()?)
}

/// `variable[index] = scalar`
#[inline]
fn store(base: &Expr, operands: &[Operand], registers: &mut [Value]) -> Option<()> {
    let [value, index] = operands else { return None };
    let base = variable(base)?;
    // The container is taken out meanwhile, since the operands are in registers too.
    let mut container = std::mem::take(&mut registers[base]);
    let scalar = |operand| Operand::peek(operand, registers)?.as_scalar();
    let done =
        scalar(index).zip(scalar(value)).and_then(|(key, new)| container.set_scalar(key, new));
    std::mem::forget(std::mem::replace(&mut registers[base], container));
    done?;
    value.release(registers);
    index.release(registers);
    Some(())
}

/// Whether no other thread can be changing the value.
#[inline]
fn is_private(value: &Value) -> bool {
    match value {
        Value::Nothing | Value::Object(_) => false,
        Value::Dict(dict) if dict.is_unique() => true,
        Value::Dict(_) | Value::Table(_) => value.shared_turn().is_none(),
        _ => true,
    }
}

/// Whether a call needs only the values of its arguments, and not their places or names.
#[inline(never)]
fn is_plain_function(value: &Value, arguments: u32) -> bool {
    match value {
        Value::Function(Function::Builtin(builtin)) => {
            builtin.scalar.is_some() && builtin.is_pure()
        }
        Value::Function(function) => !(0..arguments as usize).any(|at| function.changes(at)),
        _ => false,
    }
}

impl LoopState {
    /// Makes the loop count from `first` up or down to `end`, which it leaves out.
    #[inline(always)]
    pub fn count(self, registers: &mut [Value], ty: Type, first: i64, end: i64) {
        clear(&mut registers[self.sequence()]);
        Number::Int(ty, first).put(&mut registers[self.cursor()]);
        Number::Int(ty, end).put(&mut registers[self.end()]);
    }

    /// As [`count`](Self::count) for `first:last`, which leaves out its larger end.
    #[inline(always)]
    pub fn count_between(self, registers: &mut [Value], ty: Type, first: i64, last: i64) {
        let back = i64::from(first > last);
        self.count(registers, ty, first - back, last - back);
    }

    #[inline]
    fn count_through(
        self,
        registers: &mut [Value],
        ends: &[Operand; 2],
        includes_last: bool,
    ) -> Option<()> {
        let (first_type, first) = integer(ends[0].peek(registers)?)?;
        let (last_type, last) = integer(ends[1].peek(registers)?)?;
        let ty = wider(first_type, last_type);
        if includes_last {
            self.count(registers, ty, first, last.checked_add(if first <= last { 1 } else { -1 })?);
        } else {
            self.count_between(registers, ty, first, last);
        }
        Some(())
    }

    /// Puts the next item into a variable, if there is one.
    #[inline(always)]
    fn advance(self, registers: &mut [Value], variable: usize) -> Option<()> {
        let [sequence, Value::Scalar(Scalar::Int(ty, cursor)), Value::Scalar(Scalar::Int(_, end))] =
            registers.get_mut(self.sequence()..=self.end())?
        else {
            return None;
        };
        let (ty, position) = (*ty, *cursor);
        if position == *end {
            return None;
        }
        *cursor += if position < *end { 1 } else { -1 };
        match &*sequence {
            Value::Nothing => Number::Int(ty, position).put(&mut registers[variable]),
            sequence => {
                match sequence.as_vector().and_then(|all| number_in(all, position as usize)) {
                    Some(number) => number.put(&mut registers[variable]),
                    None => registers[variable] = item(sequence, position as usize),
                }
            }
        }
        Some(())
    }
}

#[inline(never)]
fn item(sequence: &Value, position: usize) -> Value {
    match sequence {
        Value::Vector(column) => Value::cell(column, position),
        Value::Tuple(tuple) => tuple.items[position].clone(),
        Value::Matrix(matrix) => matrix.column(position).into(),
        _ if let Some(Records(rows)) = sequence.as_object() => Value::record(rows, position),
        _ => sequence.clone(),
    }
}

/// How far code has got.
#[derive(Default)]
pub struct Progress {
    /// The next instruction.
    pub position: usize,
    /// The position of each unfinished call that the function has made of itself. These do not
    /// leave the inner loop. Each one's registers follow those of its caller.
    pub calls: Vec<usize>,
    /// How many such calls there may be.
    pub max_calls: usize,
}

impl Bytecode {
    /// Runs up to the first instruction that is left to the caller. Each call and each jump
    /// backwards takes one of `fuel`, and is left to the caller when there is none.
    #[inline(never)]
    pub fn run_plain(&self, stack: &mut [Value], progress: &mut Progress, fuel: &mut u32) {
        let (ops, mut position) = (&self.ops[..], progress.position);
        let mut registers = &mut stack[progress.calls.len() * self.registers..];
        loop {
            while let Op::Shortcut(shortcut) = &ops[position] {
                position = if let Some(next) = shortcut.run(registers) {
                    next as usize
                } else {
                    std::hint::cold_path();
                    position + 1
                };
            }
            position = match &ops[position] {
                &Op::Jump(target) => target as usize,
                &Op::Repeat(target) if *fuel > 0 => {
                    *fuel -= 1;
                    target as usize
                }
                &Op::Next { state, variable, body } if *fuel > 0 => {
                    *fuel -= 1;
                    match state.advance(registers, variable as usize) {
                        Some(()) => body as usize,
                        None => position + 1,
                    }
                }
                Op::CallItself(call) => {
                    if *fuel == 0
                        || progress.calls.len() >= progress.max_calls
                        || self.plain_arguments != Some(call.args.len())
                        || call.pass(registers, self.registers).is_none()
                    {
                        break;
                    }
                    *fuel -= 1;
                    progress.calls.push(position);
                    registers = &mut registers[self.registers..];
                    0
                }
                Op::Return(result) => {
                    let Some(&caller) = progress.calls.last() else { break };
                    let Op::CallItself(call) = &ops[caller] else { break };
                    let Some(number) = result.peek(registers).and_then(Number::of) else { break };
                    registers[..self.registers].iter_mut().for_each(clear);
                    progress.calls.pop();
                    registers = &mut stack[progress.calls.len() * self.registers..];
                    number.put(&mut registers[call.to.register as usize]);
                    caller + 1
                }
                Op::Call(_) | Op::End => break,
                op => match op.run_plain(registers, position) {
                    Some(next) => next,
                    None => break,
                },
            };
        }
        progress.position = position;
    }
}

impl Op {
    /// Runs one of the less common instructions, and gives the next position. In the inner loop
    /// itself they would take machine registers from the others.
    #[inline(never)]
    fn run_plain(&self, registers: &mut [Value], position: usize) -> Option<usize> {
        let next = position + 1;
        let jump = |jumps: bool, target: Target| Some(if jumps { target as usize } else { next });
        match self {
            Op::Cell { table, column, row, to } => {
                let Some(cell) =
                    cell(&registers[*table as usize], column, &registers[*row as usize])
                else {
                    return Some(next);
                };
                move_to(&mut registers[*to as usize], &mut cell.into());
                return Some(position + 3);
            }
            Op::CountThrough { ends, includes_last, state } => {
                let is_started = state.count_through(registers, ends, *includes_last).is_some();
                return Some(if is_started { position + 3 } else { next });
            }
            Op::Branch { condition, when, target } => {
                return jump(truth(condition.0.peek(registers)?)? == *when, *target);
            }
            &Op::Skip { condition, when, target } => {
                return jump(truth(&registers[condition as usize]) == Some(when), target);
            }
            &Op::IfShared { variable, target } => {
                return jump(!is_private(&registers[variable as usize]), target);
            }
            &Op::UnlessPlainFunction { variable, arguments, target } => {
                return jump(!is_plain_function(&registers[variable as usize], arguments), target);
            }
            &Op::Release(register) => clear(&mut registers[register as usize]),
            Op::Kernel(kernel, call) => call.by_kernel(*kernel, registers)?,
            Op::Extend(kernel, call) => {
                call.by_extending(registers).or_else(|| call.by_kernel(*kernel, registers))?
            }
            Op::Pick(call) => call.by_picking(registers)?,
            Op::Change(call) => call.by_pushing(registers)?,
            Op::Store { base, operands } => store(base, operands, registers)?,
            _ => return None,
        }
        Some(next)
    }
}
