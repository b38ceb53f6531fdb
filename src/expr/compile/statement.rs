//! Compiling statements. All control flow becomes jumps, and any other statement that has no
//! instructions of its own is left to the tree walker.

use super::Compiler;
use crate::expr::bytecode::{Catch, Target};
use crate::expr::{BoundExpr, Destination, LoopState, Op, Operand, Register, Write};
use crate::function::Intrinsic;
use crate::ir::{Expr, ExprKind, Notation, Slot, Stmt, StmtKind};

/// A statement that `break`, `continue` and `return` must know of to leave it.
pub(super) enum Enclosing {
    Loop { next: Target, end: Target },
    Timer { stopwatch: Register },
}

/// The register of a variable of the running function.
fn variable(code: &Expr) -> Option<Register> {
    match code.kind {
        ExprKind::Name { slot: Slot::Local(slot), .. } => Some(slot),
        _ => None,
    }
}

/// The variable that a place lies in.
fn root_variable(mut place: &Expr) -> Option<Register> {
    while let Some(container) = place.container() {
        place = container;
    }
    variable(place)
}

impl Compiler<'_> {
    pub(super) fn block(&mut self, statements: &[Stmt]) {
        let (outer, free) = (self.span.clone(), self.next_temporary);
        for statement in statements {
            self.span = statement.span.clone();
            if self.statement(statement).is_none() {
                self.emit(Op::Execute(Box::new(statement.clone())));
            }
            self.next_temporary = free;
        }
        self.span = outer;
    }

    /// `None`, with nothing emitted, if it is for the tree walker.
    fn statement(&mut self, statement: &Stmt) -> Option<()> {
        match &statement.kind {
            StmtKind::Expr(code) => self.for_effect(statement, code)?,
            StmtKind::Assign { target, value } => match variable(target) {
                Some(register) => {
                    let write = if value.is_read() { Write::AssignCopy } else { Write::Assign };
                    self.compute(&BoundExpr::of_script(value), Destination { register, write });
                }
                None => self.store(statement, target, value)?,
            },
            StmtKind::Update { target, result } => match variable(target) {
                Some(register) => self.update(register, target, result)?,
                // The target is both read and written, so its indices are evaluated twice.
                None if target.stays_during(result) => self.store(statement, target, result)?,
                None => self.emit(Op::UpdateOnce {
                    target: Box::new(target.clone()),
                    result: Box::new(result.clone()),
                }),
            },
            StmtKind::Unpack { targets, value } => self.unpack(targets, value)?,
            StmtKind::If { arms, otherwise } => self.choose(arms, otherwise),
            StmtKind::For { slot, over, body } => {
                let state = LoopState(self.temporaries(LoopState::REGISTERS));
                self.start_loop(over, state);
                let [top, next, end] = [(); 3].map(|()| self.label());
                self.emit(Op::Jump(next));
                self.place(top);
                self.inside(Enclosing::Loop { next, end }, body);
                self.place(next);
                self.emit(Op::Next { state, variable: *slot, body: top });
                self.place(end);
                self.emit(Op::Release(state.sequence() as Register));
            }
            StmtKind::DoWhile { body, condition } => {
                let [top, next, end] = [(); 3].map(|()| self.label());
                self.inside(Enclosing::Loop { next, end }, body);
                self.place(next);
                self.branch(condition, false, end);
                self.emit(Op::Repeat(top));
                self.place(end);
            }
            StmtKind::Try { body, slot, handler } => {
                let (start, end) = (self.here(), self.label());
                self.block(body);
                self.emit(Op::Jump(end));
                let first_temporary = self.next_temporary;
                let catch = Catch { start, handler: self.here(), variable: *slot, first_temporary };
                self.code.catches.push(catch);
                self.block(handler);
                self.place(end);
            }
            StmtKind::Timer { repeats, body } => self.timer(repeats.as_ref(), body),
            StmtKind::Return(value) => {
                let result = self.operand(&BoundExpr::of_script(value));
                self.stop_timers(0);
                self.emit(Op::Return(result));
            }
            StmtKind::Break | StmtKind::Continue => {
                let is_loop = |around: &Enclosing| matches!(around, Enclosing::Loop { .. });
                let depth = self.enclosing.iter().rposition(is_loop)?;
                let Enclosing::Loop { next, end } = self.enclosing[depth] else { return None };
                self.stop_timers(depth);
                let leaves = matches!(statement.kind, StmtKind::Break);
                self.emit(Op::Jump(if leaves { end } else { next }));
            }
            StmtKind::Reference { .. } | StmtKind::Throw(_) | StmtKind::Assert { .. } => {
                return None;
            }
        }
        Some(())
    }

    fn inside(&mut self, statement: Enclosing, body: &[Stmt]) {
        self.enclosing.push(statement);
        self.block(body);
        self.enclosing.pop();
    }

    fn choose(&mut self, arms: &[(Expr, Vec<Stmt>)], otherwise: &[Stmt]) {
        let end = self.label();
        for (position, (condition, body)) in arms.iter().enumerate() {
            let next = self.label();
            self.branch(condition, false, next);
            self.block(body);
            if position + 1 < arms.len() || !otherwise.is_empty() {
                self.emit(Op::Jump(end));
            }
            self.place(next);
        }
        self.block(otherwise);
        self.place(end);
    }

    /// The tree walker takes the turn of a shared table or dictionary for the whole statement, so
    /// that is left to it if `variable` holds one.
    fn unless_shared(
        &mut self,
        variable: Register,
        statement: &Stmt,
        compile: impl FnOnce(&mut Self),
    ) {
        let [shared, end] = [self.label(), self.label()];
        self.emit(Op::IfShared { variable, target: shared });
        compile(self);
        self.emit(Op::Jump(end));
        self.place(shared);
        self.emit(Op::Execute(Box::new(statement.clone())));
        self.place(end);
    }

    fn for_effect(&mut self, statement: &Stmt, code: &Expr) -> Option<()> {
        let to = Destination { write: Write::Discard, ..self.temporary() };
        if code.may_read_what_it_changes() {
            let variable = root_variable(code.as_builtin_call()?.1.first()?)?;
            let call = BoundExpr::script_call(code)?;
            self.unless_shared(variable, statement, |this| this.compute(&call, to));
        } else {
            self.compute(&BoundExpr::of_script(code), to);
        }
        Some(())
    }

    /// `x += value`. The variable is read in its place, so that text can grow there.
    fn update(&mut self, register: Register, target: &Expr, result: &Expr) -> Option<()> {
        let BoundExpr::Call { function, args, site } = BoundExpr::of_script(result) else {
            return None;
        };
        let [old, change] = &args[..] else { return None };
        if change.may_change(register) {
            return None;
        }
        let args = [self.operand(old), self.operand(change)].into();
        let to = Destination { register, write: Write::Update(Box::new(target.clone())) };
        self.call(&function, args, to, &site);
        Some(())
    }

    /// `x[i] = value`
    fn store(&mut self, statement: &Stmt, target: &Expr, value: &Expr) -> Option<()> {
        let ExprKind::Call { args, notation: Notation::INDEX, .. } = &target.kind else {
            return None;
        };
        let (base, indices) = args.split_first()?;
        let formulas: Vec<_> =
            [value].into_iter().chain(indices).map(BoundExpr::of_script).collect();
        self.unless_shared(root_variable(base)?, statement, |this| {
            let operands = this.operands(&formulas);
            this.emit(Op::Store { base: Box::new(base.clone()), operands });
        });
        Some(())
    }

    /// `a, b = b, a + b`
    fn unpack(&mut self, targets: &[Expr], value: &Expr) -> Option<()> {
        let ExprKind::Tuple(items) = &value.kind else { return None };
        let variables: Vec<Register> = targets.iter().map(variable).collect::<Option<_>>()?;
        if variables.len() != items.len() {
            return None;
        }
        let values: Vec<Register> =
            items.iter().map(|item| self.in_temporary(&BoundExpr::of_script(item))).collect();
        for (register, value) in variables.into_iter().zip(values) {
            self.assign(Operand::Temporary(value), Destination { register, write: Write::Assign });
        }
        Some(())
    }

    /// A range of integers is counted through, never built.
    fn start_loop(&mut self, over: &Expr, state: LoopState) {
        let formula = BoundExpr::of_script(over);
        let sequence = match (&formula, formula.intrinsic()) {
            (BoundExpr::Call { function, args, site }, Some(range))
                if matches!(range, Intrinsic::Pair | Intrinsic::Seq) && args.len() == 2 =>
            {
                let ends = self.operands(args);
                self.emit(Op::CountThrough {
                    ends: Box::new([ends[0].clone(), ends[1].clone()]),
                    includes_last: range == Intrinsic::Seq,
                    state,
                });
                let to = self.temporary();
                let sequence = Operand::Temporary(to.register);
                self.general_call(function, ends, to, site);
                sequence
            }
            _ => self.operand(&formula),
        };
        self.emit(Op::StartLoop { over: Box::new((sequence, over.span.clone())), state });
    }

    fn timer(&mut self, repeats: Option<&Expr>, body: &[Stmt]) {
        let state = LoopState(self.temporaries(LoopState::REGISTERS));
        let [stopwatch, count] = [self.temporaries(1), self.temporaries(1)];
        let repeats = match repeats {
            Some(repeats) => self.operand(&BoundExpr::of_script(repeats)),
            None => Operand::Constant(1.into()),
        };
        self.emit(Op::StartTimer { repeats: Box::new(repeats), state, stopwatch });
        let [top, next] = [self.label(), self.label()];
        self.emit(Op::Jump(next));
        self.place(top);
        self.inside(Enclosing::Timer { stopwatch }, body);
        self.place(next);
        self.emit(Op::Next { state, variable: count, body: top });
        self.emit(Op::StopTimer { stopwatch });
    }

    /// Stops the timers that a jump out of the enclosing statements from `depth` on would leave.
    fn stop_timers(&mut self, depth: usize) {
        for around in (depth..self.enclosing.len()).rev() {
            if let Enclosing::Timer { stopwatch } = self.enclosing[around] {
                self.emit(Op::StopTimer { stopwatch });
            }
        }
    }
}
