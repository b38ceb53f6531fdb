//! The inner loop of the register machine: the instructions that need only registers.
//!
//! It stops at one that needs the session or may fail, which its caller then performs. So it has no
//! errors to handle and no borrow to renew, and its state stays in machine registers.

use std::sync::Arc;

use super::number::{Number, integer, wider};
use super::{Bytecode, Callee, Destination, Invocation, LoopState, Op, Operand, Write};
use crate::column::{Column, Data, Native, Scalar, Type, memory};
use crate::function::{Function, Intrinsic, ScalarKernel};
use crate::ir::{Expr, ExprKind, Slot};
use crate::value::{Dict, Records, Value};

/// Empties a register. Most hold a number, and skipping the drop of that saves a call.
#[inline(always)]
pub fn clear(register: &mut Value) {
    #[cold]
    #[inline(never)]
    fn free(register: &mut Value) {
        *register = Value::Nothing;
    }
    if Number::of(register).is_none() && !matches!(register, Value::Nothing) {
        free(register);
    }
    std::mem::forget(std::mem::take(register));
}

#[inline(always)]
fn put(register: &mut Value, value: Value) {
    match Number::of(&value) {
        Some(number) => {
            std::mem::forget(value);
            number.put(register);
        }
        None => {
            clear(register);
            std::mem::forget(std::mem::replace(register, value));
        }
    }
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
        None => *to = std::mem::take(from),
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
    fn finish(&self, registers: &mut [Value], result: Value) -> Option<()> {
        if !self.to.takes_as_it_is(&result, registers) {
            return None;
        }
        for arg in &self.args {
            arg.release(registers);
        }
        put(&mut registers[self.to.register as usize], result);
        Some(())
    }

    #[inline(always)]
    fn by_kernel(&self, kernel: ScalarKernel, registers: &mut [Value]) -> Option<()> {
        let result = match &*self.args {
            [x] => kernel(&[x.peek(registers)?]),
            [x, y] => kernel(&[x.peek(registers)?, y.peek(registers)?]),
            [x, y, z] => kernel(&[x.peek(registers)?, y.peek(registers)?, z.peek(registers)?]),
            _ => None,
        };
        self.finish(registers, result?)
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
            _ => self.finish(registers, value.clone()),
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

/// The element of a vector of numbers or times.
#[inline(always)]
fn number_at(vector: &Value, position: usize) -> Option<Number> {
    number_in(vector.as_vector()?, position)
}

#[inline(always)]
pub(super) fn number_in(column: &Column, position: usize) -> Option<Number> {
    match (column.data(), column.ty()) {
        (Data::F64(all), ty) => Some(Number::Float(ty, *all.get(position)?)),
        (Data::I64(all), ty) => Some(Number::Int(ty, *all.get(position)?)),
        (Data::I32(all), ty) => Some(Number::Int(ty, all.get(position)?.to_i64())),
        _ => None,
    }
}

/// A dictionary that nothing else holds, and a key of its type.
#[inline(always)]
fn dict_and_key(registers: &mut [Value], dict: usize, key: usize) -> Option<(&Dict, &Scalar)> {
    let [dict, key] = registers.get_disjoint_mut([dict, key]).ok()?;
    let (dict, key) = (dict.own_dict()?, key.as_scalar()?);
    dict.key_type.holds(key).then_some((dict, key))
}

#[inline(never)]
fn entry(registers: &mut [Value], dict: usize, key: usize) -> Option<Number> {
    let (dict, key) = dict_and_key(registers, dict, key)?;
    // Finding any other value would be wasted.
    let may_be_number = !dict.value_type.is_text();
    Number::of(may_be_number.then(|| dict.entries.get(key))??)
}

#[inline(never)]
fn contains(registers: &mut [Value], dict: usize, key: usize) -> Option<Number> {
    let (dict, key) = dict_and_key(registers, dict, key)?;
    Some(Number::Int(Type::Bool, dict.entries.contains_key(key).into()))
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
        let Value::Scalar(Scalar::Int(_, end)) = registers[self.end()] else { return None };
        let Value::Scalar(Scalar::Int(ty, cursor)) = &mut registers[self.cursor()] else {
            return None;
        };
        let (ty, position) = (*ty, *cursor);
        if position == end {
            return None;
        }
        *cursor += if position < end { 1 } else { -1 };
        match &registers[self.sequence()] {
            Value::Nothing => Number::Int(ty, position).put(&mut registers[variable]),
            sequence => match number_at(sequence, position as usize) {
                Some(number) => number.put(&mut registers[variable]),
                None => registers[variable] = item(sequence, position as usize),
            },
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

impl Bytecode {
    /// Runs from `position`, and gives that of the first instruction that is left to the caller.
    /// Each jump backwards takes one of `fuel`, and is left to the caller when there is none.
    #[inline(always)]
    pub fn run_plain(&self, registers: &mut [Value], mut position: usize, fuel: &mut u32) -> usize {
        let ops = &self.ops[..];
        // After a shortcut for one call: past that call, or on to it.
        let skip = |result: Option<Number>, to: &mut Value| match result {
            Some(result) => {
                result.put(to);
                2
            }
            None => 1,
        };
        loop {
            let done = match &ops[position] {
                &Op::Arithmetic { operator, left, right, to } => {
                    let result =
                        operator.apply(&registers[left as usize], &registers[right as usize]);
                    position += skip(result, &mut registers[to as usize]);
                    continue;
                }
                &Op::ArithmeticByConstant { operator, left, to, ref right } => {
                    let result = operator.apply(&registers[left as usize], right);
                    position += skip(result, &mut registers[to as usize]);
                    continue;
                }
                &Op::ArithmeticOnConstant { operator, right, to, ref left } => {
                    let result = operator.apply(left, &registers[right as usize]);
                    position += skip(result, &mut registers[to as usize]);
                    continue;
                }
                &Op::Element { container, index, to } => {
                    let (container, index) = (container as usize, index as usize);
                    let result = match (&registers[container], integer(&registers[index])) {
                        (Value::Vector(column), Some((_, row))) => number_in(column, row as usize),
                        _ => entry(registers, container, index),
                    };
                    position += skip(result, &mut registers[to as usize]);
                    continue;
                }
                &Op::Contains { container, key, to } => {
                    let result = contains(registers, container as usize, key as usize);
                    position += skip(result, &mut registers[to as usize]);
                    continue;
                }
                &Op::Compare { ref relation, left, right, then, or } => {
                    position = match relation
                        .holds(&registers[left as usize], &registers[right as usize])
                    {
                        Some(true) => then as usize,
                        Some(false) => or as usize,
                        None => position + 1,
                    };
                    continue;
                }
                &Op::CompareConstant { ref relation, left, then, or, ref right } => {
                    position = match relation.holds(&registers[left as usize], right) {
                        Some(true) => then as usize,
                        Some(false) => or as usize,
                        None => position + 1,
                    };
                    continue;
                }
                Op::CountThrough { ends, includes_last, state } => {
                    let is_started = state.count_through(registers, ends, *includes_last).is_some();
                    position += if is_started { 3 } else { 1 };
                    continue;
                }
                &Op::Jump(target) => {
                    position = target as usize;
                    continue;
                }
                &Op::Repeat(target) if *fuel > 0 => {
                    *fuel -= 1;
                    position = target as usize;
                    continue;
                }
                &Op::Next { state, variable, body } if *fuel > 0 => {
                    *fuel -= 1;
                    position = match state.advance(registers, variable as usize) {
                        Some(()) => body as usize,
                        None => position + 1,
                    };
                    continue;
                }
                Op::Branch { condition, when, target } => {
                    match condition.0.peek(registers).and_then(truth) {
                        Some(truth) if truth == *when => position = *target as usize,
                        Some(_) => position += 1,
                        None => return position,
                    }
                    continue;
                }
                &Op::Skip { condition, when, target } => {
                    let skips = truth(&registers[condition as usize]) == Some(when);
                    position = if skips { target as usize } else { position + 1 };
                    continue;
                }
                &Op::IfShared { variable, target } => {
                    let is_private = is_private(&registers[variable as usize]);
                    position = if is_private { position + 1 } else { target as usize };
                    continue;
                }
                &Op::UnlessPlainFunction { variable, arguments, target } => {
                    let is_plain = is_plain_function(&registers[variable as usize], arguments);
                    position = if is_plain { position + 1 } else { target as usize };
                    continue;
                }
                &Op::Release(register) => {
                    clear(&mut registers[register as usize]);
                    Some(())
                }
                Op::Kernel(kernel, call) => call.by_kernel(*kernel, registers),
                Op::Extend(kernel, call) => {
                    call.by_extending(registers).or_else(|| call.by_kernel(*kernel, registers))
                }
                Op::Pick(call) => call.by_picking(registers),
                Op::Change(call) => call.by_pushing(registers),
                Op::Store { base, operands } => store(base, operands, registers),
                _ => None,
            };
            if done.is_none() {
                return position;
            }
            position += 1;
        }
    }
}
