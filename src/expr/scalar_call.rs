//! One call on registers that hold scalars, for an engine that is fed one row at a time.

use super::number::number_in;
use super::shortcut::Shortcut;
use super::{BoundExpr, Destination, Operand, Register, Write, move_to};
use crate::column::Column;
use crate::function::ScalarKernel;
use crate::value::Value;

/// A call of a built-in on constants and registers, done without the session.
pub struct ScalarCall {
    shortcut: Option<Shortcut>,
    kernel: ScalarKernel,
    args: Vec<Operand>,
    to: Register,
}

impl ScalarCall {
    /// `None` unless the built-in has a scalar kernel, and its operands need no computing.
    pub fn new(call: &BoundExpr, to: usize) -> Option<ScalarCall> {
        let operand = |operand: &BoundExpr| match operand {
            BoundExpr::Const(value) => Some(Operand::Constant(value.clone())),
            BoundExpr::Column(register) => Some(Operand::Input(*register as Register)),
            _ => None,
        };
        let args = call.operands().iter().map(operand).collect::<Option<Vec<_>>>()?;
        let (builtin, to) = (call.builtin()?, to as Register);
        let destination = Destination { register: to, write: Write::Temporary };
        let shortcut = Shortcut::of_call(builtin, &args, &destination, 0);
        Some(ScalarCall { shortcut, kernel: builtin.scalar?, args, to })
    }

    /// Puts the result into its register, or does nothing and gives `false`.
    #[inline]
    pub fn run(&self, registers: &mut [Value]) -> bool {
        self.shortcut.as_ref().is_some_and(|shortcut| shortcut.run(registers).is_some())
            || self.by_kernel(registers).is_some()
    }

    fn by_kernel(&self, registers: &mut [Value]) -> Option<()> {
        let mut result = match &self.args[..] {
            [x] => (self.kernel)(&[x.peek(registers)?]),
            [x, y] => (self.kernel)(&[x.peek(registers)?, y.peek(registers)?]),
            [x, y, z] => {
                (self.kernel)(&[x.peek(registers)?, y.peek(registers)?, z.peek(registers)?])
            }
            _ => None,
        };
        move_to(&mut registers[self.to as usize], result.as_mut()?);
        Some(())
    }
}

/// Puts a row of a column of scalars into a register.
#[inline]
pub fn load(register: &mut Value, column: &Column, row: usize) {
    match number_in(column, row) {
        Some(number) => number.put(register),
        None => *register = column.get(row).into(),
    }
}
