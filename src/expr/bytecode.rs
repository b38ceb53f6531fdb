//! Register code: what statements and bound expressions compile to.
//!
//! Registers hold any value. The first are a function's variables, a session's variables or a
//! formula's inputs, and the rest are temporaries.

use super::Site;
use super::shortcut::Shortcut;
use crate::error::Span;
use crate::function::{Function, ScalarKernel};
use crate::ir::{Expr, Name, Stmt};
use crate::value::Value;

/// The number of a slot in a frame, which holds a variable, an input or a temporary.
pub type Register = u32;

/// The position of an instruction. While compiling, it is the number of a label.
pub type Target = u32;

/// Compiled code.
#[derive(Debug, Default)]
pub struct Bytecode {
    pub ops: Vec<Op>,
    /// The statement that each instruction is part of.
    pub spans: Vec<Span>,
    /// The `try` statements, inner ones before those around them.
    pub catches: Vec<Catch>,
    /// How many registers it uses, variables included.
    pub registers: usize,
    /// How many arguments a call must have to need no defaults filled in and no captures placed.
    pub plain_arguments: Option<usize>,
}

/// A `try` statement.
#[derive(Debug)]
pub struct Catch {
    /// Its body starts here, and ends where the handler starts.
    pub start: Target,
    pub handler: Target,
    /// The variable that gets the error.
    pub variable: Register,
    /// The temporaries from here on may hold the parts of an unfinished expression.
    pub first_temporary: Register,
}

/// Where an instruction finds a value.
#[derive(Debug, Clone)]
#[repr(u8)]
pub enum Operand {
    Constant(Value),
    /// With the name as it was written, for the tree walker to look up if the variable is not set.
    Variable(Register, Box<Expr>),
    /// A column of the row that a formula runs on.
    Input(Register),
    /// It is read once, and then let go: a second reference to a vector would make the next change
    /// of that vector copy it.
    Temporary(Register),
}

/// Where an instruction leaves its result.
#[derive(Debug, Clone)]
pub struct Destination {
    pub register: Register,
    pub write: Write,
}

/// What writing to a register means.
#[derive(Debug, Clone)]
#[repr(u8)]
pub enum Write {
    Temporary,
    /// The result of a statement, which nothing reads.
    Discard,
    /// `x = value`
    Assign,
    /// `x = y` or `x = y[i]`, which copies a table.
    AssignCopy,
    /// `x += value`, which goes through a reference.
    Update(Box<Expr>),
}

/// What an [`Invocation`] applies to its arguments.
#[derive(Debug)]
#[repr(u8)]
pub enum Callee {
    Function(Function),
    /// The function that the first argument is, which changes none of the others.
    Computed,
    /// The one argument is the result.
    Identity,
    /// `x.name`
    Member(Name),
    /// `[a, b]`
    Vector,
    /// `(a, b)`
    Tuple,
    /// `condition ? a : b`, where a scalar condition has had the other branch skipped.
    Conditional,
}

/// A call in its general form.
#[derive(Debug)]
pub struct Invocation {
    pub callee: Callee,
    pub args: Box<[Operand]>,
    pub to: Destination,
    pub site: Site,
    /// Whether the result goes straight to an element-wise call, which may take it as a chain.
    pub feeds_chain: bool,
}

impl Invocation {
    pub(super) fn new(
        callee: Callee,
        args: Box<[Operand]>,
        to: Destination,
        site: Site,
    ) -> Box<Invocation> {
        Box::new(Invocation { callee, args, to, site, feeds_chain: false })
    }
}

/// Three registers that hold the progress of a loop.
#[derive(Debug, Clone, Copy)]
pub struct LoopState(pub Register);

impl LoopState {
    pub const REGISTERS: u32 = 3;

    /// What the loop goes through, or nothing if it only counts.
    pub fn sequence(self) -> usize {
        self.0 as usize
    }

    /// The next count, or the next position in the sequence.
    pub fn cursor(self) -> usize {
        self.0 as usize + 1
    }

    /// The cursor moves towards this, up or down, and the loop ends when it gets there.
    pub fn end(self) -> usize {
        self.0 as usize + 2
    }
}

/// An instruction.
#[derive(Debug)]
#[repr(u8)]
pub enum Op {
    Shortcut(Shortcut),
    /// A shortcut for two calls: `table.column[row]`.
    Cell {
        table: Register,
        row: Register,
        to: Register,
        column: Name,
    },
    /// A shortcut for making the range `first:last` or `first..last`, and starting a loop over it.
    CountThrough {
        ends: Box<[Operand; 2]>,
        includes_last: bool,
        state: LoopState,
    },

    Call(Box<Invocation>),
    /// A call of the function that is running.
    CallItself(Box<Invocation>),
    /// A form whose result is one of its operands.
    Pick(Box<Invocation>),
    /// A call of a built-in that has a scalar kernel.
    Kernel(ScalarKernel, Box<Invocation>),
    /// A call of `+` whose result replaces its left side, so that text can grow in place.
    Extend(ScalarKernel, Box<Invocation>),
    /// A call that changes some of its arguments. The site has the places that those are in.
    Change(Box<Invocation>),
    /// `base[indices] = value`. The first operand is the value.
    Store {
        base: Box<Expr>,
        operands: Box<[Operand]>,
    },
    /// Has the tree walker evaluate an expression.
    Evaluate {
        code: Box<Expr>,
        to: Destination,
    },
    /// Has the tree walker run a statement that has no others inside it.
    Execute(Box<Stmt>),
    /// Has the tree walker run `target += value`, where finding the target a second time could
    /// have an effect or find another.
    UpdateOnce {
        target: Box<Expr>,
        result: Box<Expr>,
    },

    Jump(Target),
    /// A jump backwards, at which a run can be interrupted.
    Repeat(Target),
    /// Jumps if the truth of the condition is `when`.
    Branch {
        condition: Box<(Operand, Span)>,
        when: bool,
        target: Target,
    },
    /// Jumps if the condition is a scalar whose truth is `when`.
    Skip {
        condition: Register,
        when: bool,
        target: Target,
    },
    /// Jumps if the variable is not set, or holds something that other threads may be changing.
    IfShared {
        variable: Register,
        target: Target,
    },
    /// Jumps unless the variable holds a function that changes none of its first arguments.
    UnlessPlainFunction {
        variable: Register,
        arguments: u32,
        target: Target,
    },
    StartLoop {
        over: Box<(Operand, Span)>,
        state: LoopState,
    },
    /// Puts the loop's next item into `variable` and jumps back, if there is one.
    Next {
        state: LoopState,
        variable: Register,
        body: Target,
    },
    /// Starts a loop over the repeats of `timer`, and a stopwatch in a register.
    StartTimer {
        repeats: Box<Operand>,
        state: LoopState,
        stopwatch: Register,
    },
    /// Prints the time that has passed.
    StopTimer {
        stopwatch: Register,
    },
    Release(Register),
    Return(Operand),
    /// The end of the code, reached without `return`.
    End,
}

impl Op {
    pub(super) fn targets_mut(&mut self) -> Vec<&mut Target> {
        match self {
            Op::Shortcut(Shortcut { then, or, .. }) => vec![then, or],
            Op::Jump(target)
            | Op::Repeat(target)
            | Op::Branch { target, .. }
            | Op::Skip { target, .. }
            | Op::IfShared { target, .. }
            | Op::UnlessPlainFunction { target, .. }
            | Op::Next { body: target, .. } => vec![target],
            _ => Vec::new(),
        }
    }
}

impl Operand {
    pub(super) fn register(&self) -> Option<Register> {
        match *self {
            Operand::Constant(_) => None,
            Operand::Variable(register, _)
            | Operand::Input(register)
            | Operand::Temporary(register) => Some(register),
        }
    }
}

impl Bytecode {
    /// The innermost `try` whose body has the instruction.
    pub fn catch_at(&self, position: usize) -> Option<&Catch> {
        self.catches.iter().find(|catch| (catch.start..catch.handler).contains(&(position as u32)))
    }
}
