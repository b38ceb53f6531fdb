//! Script functions that only compute with scalar numbers, as instructions over registers.
//!
//! Such a function has no effects. So when it meets anything that a [`Number`] does not cover, such
//! as a null, the attempt is dropped and the evaluator starts the call again. The bytecode is then
//! retired, which bounds the waste.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::Number;
use super::number::BinaryOp;
use crate::error::Result;
use crate::function::{Function, Host, ScriptFunction};
use crate::ir::{Expr, ExprKind, Notation, Slot, Stmt, StmtKind};
use crate::value::Value;

type Register = u32;

#[derive(Debug)]
enum Op {
    Apply {
        operator: BinaryOp,
        left: Register,
        right: Register,
        to: Register,
    },
    Copy {
        from: Register,
        to: Register,
    },
    /// Jumps if the truth of `left operator right` is `when`.
    Branch {
        operator: BinaryOp,
        left: Register,
        right: Register,
        when: bool,
        label: usize,
    },
    /// Gives up unless `first` and `last` are integers in ascending order. The counter gets the
    /// wider of their types.
    StartLoop {
        first: Register,
        last: Register,
        counter: Register,
    },
    /// Advances a loop's counter, and jumps back with it in `slot` while `counter operator last`
    /// holds.
    Repeat {
        operator: BinaryOp,
        counter: Register,
        last: Register,
        slot: Register,
        label: usize,
    },
    Jump {
        label: usize,
    },
    /// With no function, the bytecode calls itself.
    Call {
        function: Option<Arc<ScriptFunction>>,
        args: Box<[Register]>,
        to: Register,
    },
    Return(Register),
}

#[derive(Debug, Default)]
pub struct Bytecode {
    ops: Vec<Op>,
    /// The position in `ops` of each label.
    labels: Vec<usize>,
    /// The registers as a call finds them: the variables, which are not set, then constants and
    /// temporaries.
    registers: Vec<Number>,
    parameters: usize,
    retired: AtomicBool,
}

/// Where `continue` and `break` go.
type Exits = Option<(usize, usize)>;

impl Bytecode {
    /// `None` if the statements do anything but compute with numbers and call script functions.
    pub fn compile(
        owner: &ScriptFunction,
        statements: &[Stmt],
        variables: usize,
    ) -> Option<Bytecode> {
        let (registers, parameters) = (vec![Number::MISS; variables], owner.parameters.len());
        let mut bytecode = Bytecode { registers, parameters, ..Bytecode::default() };
        bytecode.block(statements, None)?;
        for op in &mut bytecode.ops {
            if let Op::Call { function, .. } = op {
                function.take_if(|function| std::ptr::eq(&**function, owner));
            }
        }
        Some(bytecode)
    }

    pub fn callees(&self) -> impl Iterator<Item = &Arc<ScriptFunction>> {
        self.ops.iter().filter_map(|op| {
            if let Op::Call { function, .. } = op { function.as_ref() } else { None }
        })
    }

    fn register(&mut self, contents: Number) -> Register {
        self.registers.push(contents);
        self.registers.len() as Register - 1
    }

    fn label(&mut self) -> usize {
        self.labels.push(self.ops.len());
        self.labels.len() - 1
    }

    fn place(&mut self, label: usize) {
        self.labels[label] = self.ops.len();
    }

    fn block(&mut self, statements: &[Stmt], exits: Exits) -> Option<()> {
        statements.iter().try_for_each(|statement| self.statement(&statement.kind, exits))
    }

    fn statement(&mut self, statement: &StmtKind, exits: Exits) -> Option<()> {
        match statement {
            StmtKind::Assign { target, value } | StmtKind::Update { target, result: value } => {
                let ExprKind::Name { slot: Slot::Local(slot), .. } = target.kind else {
                    return None;
                };
                self.compute(value, slot)?;
            }
            StmtKind::If { arms, otherwise } => {
                let end = self.label();
                for (condition, body) in arms {
                    let next = self.label();
                    self.branch(condition, false, next)?;
                    self.block(body, exits)?;
                    self.ops.push(Op::Jump { label: end });
                    self.place(next);
                }
                self.block(otherwise, exits)?;
                self.place(end);
            }
            StmtKind::For { slot, over, body } => self.counted_loop(*slot, over, body)?,
            StmtKind::DoWhile { body, condition } => {
                let [top, next, end] = [(); 3].map(|()| self.label());
                self.block(body, Some((next, end)))?;
                self.place(next);
                self.branch(condition, false, end)?;
                self.ops.push(Op::Jump { label: top });
                self.place(end);
            }
            StmtKind::Return(value) => {
                let result = self.operand(value)?;
                self.ops.push(Op::Return(result));
            }
            StmtKind::Continue => self.ops.push(Op::Jump { label: exits?.0 }),
            StmtKind::Break => self.ops.push(Op::Jump { label: exits?.1 }),
            _ => return None,
        }
        Some(())
    }

    fn counted_loop(&mut self, slot: Register, over: &Expr, body: &[Stmt]) -> Option<()> {
        let (operator, [first, end_of_range]) = match binary(over)? {
            (":", ends) => (BinaryOp::Less, ends),
            ("..", ends) => (BinaryOp::AtMost, ends),
            _ => return None,
        };
        let [counter, last] = [Number::MISS; 2].map(|unset| self.register(unset));
        let first = self.operand(first)?;
        self.compute(end_of_range, last)?;
        let [top, next, end] = [(); 3].map(|()| self.label());
        self.ops.extend([
            Op::StartLoop { first, last, counter },
            Op::Branch { operator, left: counter, right: last, when: false, label: end },
            Op::Copy { from: counter, to: slot },
        ]);
        self.place(top);
        self.block(body, Some((next, end)))?;
        self.place(next);
        self.ops.push(Op::Repeat { operator, counter, last, slot, label: top });
        self.place(end);
        Some(())
    }

    /// Jumps to `label` if the condition's truth is `when`. The right of `&&` and `||` runs only if
    /// it matters.
    fn branch(&mut self, condition: &Expr, when: bool, label: usize) -> Option<()> {
        if let Some((symbol @ ("&&" | "||"), [left, right])) = binary(condition) {
            let (deciding, after) = (symbol == "||", self.label());
            self.branch(left, deciding, if deciding == when { label } else { after })?;
            self.branch(right, when, label)?;
            self.place(after);
        } else {
            let (operator, left, right) = match basic(condition) {
                Some((operator, [left, right])) => {
                    (operator, self.operand(left)?, self.operand(right)?)
                }
                None => (BinaryOp::Add, self.operand(condition)?, self.register(Number::int(0))),
            };
            self.ops.push(Op::Branch { operator, left, right, when, label });
        }
        Some(())
    }

    fn operand(&mut self, expr: &Expr) -> Option<Register> {
        match &expr.kind {
            ExprKind::Const(Value::Scalar(scalar)) => Some(self.register(Number::of(scalar))),
            ExprKind::Name { slot: Slot::Local(slot), .. } => Some(*slot),
            ExprKind::Call { .. } => {
                let to = self.register(Number::MISS);
                self.compute(expr, to).map(|()| to)
            }
            _ => None,
        }
    }

    fn compute(&mut self, expr: &Expr, to: Register) -> Option<()> {
        let op = match &expr.kind {
            _ if let Some((operator, [left, right])) = basic(expr) => {
                Op::Apply { operator, left: self.operand(left)?, right: self.operand(right)?, to }
            }
            ExprKind::Call { callee, args, .. } => {
                let Some(Value::Function(Function::Script(function))) = callee.as_constant() else {
                    return None;
                };
                let args = args.iter().map(|arg| self.operand(arg)).collect::<Option<_>>()?;
                Op::Call { function: Some(function.clone()), args, to }
            }
            _ => Op::Copy { from: self.operand(expr)?, to },
        };
        self.ops.push(op);
        Some(())
    }
}

fn binary(expr: &Expr) -> Option<(&'static str, &[Expr; 2])> {
    let ExprKind::Call { notation: Notation::Operator(symbol), args, .. } = &expr.kind else {
        return None;
    };
    Some((symbol, args.as_slice().try_into().ok()?))
}

fn basic(expr: &Expr) -> Option<(BinaryOp, &[Expr; 2])> {
    binary(expr).and_then(|(symbol, operands)| Some((BinaryOp::of(symbol)?, operands)))
}

impl Bytecode {
    #[inline]
    fn ready_for(&self, arguments: usize) -> Option<&Bytecode> {
        (arguments == self.parameters && !self.retired.load(Relaxed)).then_some(self)
    }

    /// The result of a call, if it can be had in registers with at most `depth` calls in progress.
    pub fn try_in_registers(
        &self,
        host: &mut dyn Host,
        args: &[Value],
        depth: usize,
    ) -> Result<Option<Value>> {
        let number = |arg: &Value| arg.as_scalar().map_or(Number::MISS, Number::of);
        let Some(bytecode) =
            self.ready_for(args.len()).filter(|_| !args.iter().any(|arg| number(arg).is_miss()))
        else {
            return Ok(None);
        };
        let mut machine = Machine { host, stack: STACK.take(), steps: 0, stopped: Ok(()) };
        machine.stack.clear();
        machine.stack.extend(&bytecode.registers);
        machine.stack.iter_mut().zip(args).for_each(|(register, arg)| *register = number(arg));
        let result = machine.run(bytecode, 0, depth).scalar();
        STACK.set(machine.stack);
        machine.stopped?;
        if result.is_none() {
            bytecode.retired.store(true, Relaxed);
        }
        Ok(result.map(Value::from))
    }
}

thread_local!(static STACK: std::cell::Cell<Vec<Number>> = const { std::cell::Cell::new(Vec::new()) });

struct Machine<'a> {
    host: &'a mut dyn Host,
    stack: Vec<Number>,
    steps: u32,
    stopped: Result<()>,
}

impl Machine<'_> {
    #[inline]
    fn may_go_on(&mut self) -> bool {
        self.steps = self.steps.wrapping_add(1);
        if self.steps.is_multiple_of(4096) {
            self.stopped = self.host.poll();
            return self.stopped.is_ok();
        }
        true
    }

    /// Runs a bytecode whose registers start at `base`.
    fn run(&mut self, bytecode: &Bytecode, base: usize, depth: usize) -> Number {
        let at = |register: &Register| base + *register as usize;
        let mut position = 0;
        while let Some(op) = bytecode.ops.get(position) {
            position += 1;
            let (to, result) = match op {
                Op::Apply { operator, left, right, to } => {
                    (to, self.stack[at(left)].combine(*operator, self.stack[at(right)]))
                }
                Op::Copy { from, to } => (to, self.stack[at(from)]),
                Op::StartLoop { first, last, counter } => {
                    (counter, self.stack[at(first)].counting_up_to(self.stack[at(last)]))
                }
                Op::Repeat { operator, counter, last, slot, label } if self.may_go_on() => {
                    let next = self.stack[at(counter)].combine(BinaryOp::Add, Number::int(1));
                    let Some(goes_on) = next.combine(*operator, self.stack[at(last)]).is_true()
                    else {
                        break;
                    };
                    if goes_on {
                        (self.stack[at(counter)], self.stack[at(slot)], position) =
                            (next, next, bytecode.labels[*label]);
                    }
                    continue;
                }
                Op::Branch { operator, left, right, when, label } => {
                    let test = self.stack[at(left)].combine(*operator, self.stack[at(right)]);
                    let Some(truth) = test.is_true() else { break };
                    if truth == *when {
                        position = bytecode.labels[*label];
                    }
                    continue;
                }
                Op::Jump { label } if self.may_go_on() => {
                    position = bytecode.labels[*label];
                    continue;
                }
                Op::Call { function, args, to } if depth > 1 && self.may_go_on() => {
                    let are_set = args.iter().all(|arg| !self.stack[at(arg)].is_miss());
                    let body = function.as_ref().map(|function| function.body());
                    let callee = body
                        .as_ref()
                        .map_or(Some(bytecode), |body| body.as_ref()?.bytecode.as_ref());
                    let Some(callee) =
                        callee.and_then(|callee| callee.ready_for(args.len())).filter(|_| are_set)
                    else {
                        break;
                    };
                    let top = self.stack.len();
                    self.stack.extend(&callee.registers);
                    args.iter()
                        .zip(top..)
                        .for_each(|(arg, parameter)| self.stack[parameter] = self.stack[at(arg)]);
                    let result = self.run(callee, top, depth - 1);
                    self.stack.truncate(top);
                    (to, result)
                }
                Op::Return(result) => return self.stack[at(result)],
                Op::Jump { .. } | Op::Repeat { .. } | Op::Call { .. } => break,
            };
            if result.is_miss() {
                break;
            }
            self.stack[at(to)] = result;
        }
        Number::MISS
    }
}
