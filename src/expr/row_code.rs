//! Row-wise formulas as register code, for an engine that is fed one row at a time.

use super::compile::Compiler;
use super::number::number_in;
use super::{BoundExpr, Bytecode, Callee, Op, Progress, Register, Repeats};
use crate::column::Column;
use crate::error::Result;
use crate::function::Host;
use crate::value::Value;

/// Compiled formulas, with the registers that they run in.
pub struct RowCode {
    code: Bytecode,
    registers: Vec<Value>,
    /// The register that ends up with each formula's value.
    results: Vec<Register>,
}

impl RowCode {
    /// `None` unless the formulas are only calls, constants and the first `inputs` columns.
    pub fn compile(formulas: &[BoundExpr], inputs: usize) -> Option<RowCode> {
        let is_other = |part: &BoundExpr| {
            !matches!(part, BoundExpr::Const(_) | BoundExpr::Column(_)) && part.function().is_none()
        };
        if formulas.iter().any(|formula| formula.find(&is_other).is_some()) {
            return None;
        }
        let mut compiler = Compiler::new(None, inputs);
        let inlined = formulas.iter().map(|formula| formula.with_calls_inlined(Repeats::Allowed));
        let results = inlined.map(|formula| compiler.in_register(&formula)).collect();
        let code = compiler.finish();
        Some(RowCode { registers: vec![Value::Nothing; code.registers], code, results })
    }

    /// Takes the value of an input for the next run from a row of a column.
    #[inline]
    pub fn set_input(&mut self, input: usize, column: &Column, row: usize) {
        match number_in(column, row) {
            Some(number) => number.put(&mut self.registers[input]),
            None => self.registers[input] = column.get(row).into(),
        }
    }

    /// The value of each formula.
    #[inline]
    pub fn run(&mut self, host: &mut dyn Host) -> Result<impl Iterator<Item = &Value>> {
        let mut progress = Progress::default();
        loop {
            self.code.run_plain(&mut self.registers, &mut progress, &mut 0);
            let (Op::Call(call) | Op::Kernel(_, call) | Op::Extend(_, call) | Op::Pick(call)) =
                &self.code.ops[progress.position]
            else {
                return Ok(self.results.iter().map(|&result| &self.registers[result as usize]));
            };
            let args = call.args.iter().map(|arg| arg.peek(&self.registers).cloned());
            let mut args: Vec<Value> = args.map(Option::unwrap_or_default).collect();
            self.registers[call.to.register as usize] = match &call.callee {
                Callee::Function(function) => {
                    host.call(function, &mut args).map_err(|error| call.site.locate(error))?
                }
                _ => args.swap_remove(0),
            };
            progress.position += 1;
        }
    }
}
