//! Compiling statements and bound expressions to register code.

mod expression;
mod statement;

use super::bytecode::Target;
use super::{Bytecode, Destination, Op, Register, Write};
use crate::error::Span;
use crate::function::ScriptFunction;
use crate::ir::Stmt;

/// The state of turning statements or formulas into register code.
pub(super) struct Compiler<'a> {
    /// The function whose body this is.
    owner: Option<&'a ScriptFunction>,
    code: Bytecode,
    /// The position of each label.
    labels: Vec<Target>,
    /// Temporaries are taken and given back like a stack, whose top this is.
    next_temporary: Register,
    /// The statement being compiled.
    span: Span,
    /// The loops and timers around it, outermost first.
    enclosing: Vec<statement::Enclosing>,
}

impl Bytecode {
    /// The body of a function, or with no owner, statements among a session's variables.
    pub fn compile(
        owner: Option<&ScriptFunction>,
        statements: &[Stmt],
        variables: usize,
    ) -> Bytecode {
        let mut compiler = Compiler::new(owner, variables);
        compiler.block(statements);
        compiler.finish()
    }
}

impl<'a> Compiler<'a> {
    fn new(owner: Option<&'a ScriptFunction>, variables: usize) -> Compiler<'a> {
        Compiler {
            owner,
            code: Bytecode { registers: variables, ..Bytecode::default() },
            labels: Vec::new(),
            next_temporary: variables as Register,
            span: Span::default(),
            enclosing: Vec::new(),
        }
    }

    pub fn finish(mut self) -> Bytecode {
        self.emit(Op::End);
        // A jump to a jump goes straight on.
        let position = |label: Target| self.labels[label as usize];
        let ends: Vec<Target> = self
            .labels
            .iter()
            .map(|&first| match self.code.ops[first as usize] {
                Op::Jump(label) => position(label),
                _ => first,
            })
            .collect();
        for target in self.code.ops.iter_mut().flat_map(Op::targets_mut) {
            *target = ends[*target as usize];
        }
        self.code
    }

    fn emit(&mut self, op: Op) {
        self.code.ops.push(op);
        self.code.spans.push(self.span.clone());
    }

    fn here(&self) -> Target {
        self.code.ops.len() as Target
    }

    /// A new label, which stands here until it is placed.
    fn label(&mut self) -> Target {
        self.labels.push(self.here());
        self.labels.len() as Target - 1
    }

    fn place(&mut self, label: Target) {
        self.labels[label as usize] = self.here();
    }

    /// The first of some consecutive temporaries.
    fn temporaries(&mut self, count: u32) -> Register {
        self.next_temporary += count;
        self.code.registers = self.code.registers.max(self.next_temporary as usize);
        self.next_temporary - count
    }

    fn temporary(&mut self) -> Destination {
        Destination { register: self.temporaries(1), write: Write::Temporary }
    }
}
