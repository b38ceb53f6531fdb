//! Compiling expressions and conditions.

use super::Compiler;
use crate::expr::bytecode::Target;
use crate::expr::shortcut::Shortcut;
use crate::expr::{BoundExpr, Callee, Destination, Invocation, Op, Operand, Register, Site, Write};
use crate::function::{Function, Intrinsic};
use crate::ir::{Expr, ExprKind, Notation};

impl Compiler<'_> {
    /// Constants, variables and columns are read where they are.
    pub(super) fn operand(&mut self, formula: &BoundExpr) -> Operand {
        match formula {
            BoundExpr::Const(value) => Operand::Constant(value.clone()),
            BoundExpr::Column(position) => Operand::Input(*position as Register),
            _ if let Some((slot, name)) = formula.as_variable() => {
                Operand::Variable(slot, Box::new(name.clone()))
            }
            _ => Operand::Temporary(self.in_temporary(formula)),
        }
    }

    pub(super) fn in_temporary(&mut self, formula: &BoundExpr) -> Register {
        // The operands may use the register of their result, since they are read first.
        let register = self.next_temporary;
        self.compute(formula, Destination { register, write: Write::Temporary });
        self.temporaries(1)
    }

    /// Operands that are evaluated from left to right. So a variable is copied if a later operand
    /// may change it.
    pub(super) fn operands(&mut self, formulas: &[BoundExpr]) -> Box<[Operand]> {
        self.operands_in_chain(formulas, false)
    }

    /// If they are those of a call that `can_link`, one that is such a call itself may be put off.
    /// None after it may have an effect, in case it fails.
    fn operands_in_chain(&mut self, formulas: &[BoundExpr], can_link: bool) -> Box<[Operand]> {
        let first_variable = formulas.iter().position(|formula| formula.as_variable().is_some());
        let last_change = first_variable.and_then(|first| {
            (first + 1..formulas.len()).rfind(|&later| formulas[later].may_change_variables())
        });
        let mut operands = Vec::with_capacity(formulas.len());
        for (position, formula) in formulas.iter().enumerate() {
            operands.push(if Some(position) < last_change && formula.as_variable().is_some() {
                Operand::Temporary(self.in_temporary(formula))
            } else {
                self.operand(formula)
            });
            if can_link
                && formula.can_link()
                && !formulas[position + 1..].iter().any(BoundExpr::may_have_effects)
                && let Some(Op::Call(call) | Op::Kernel(_, call) | Op::Extend(_, call)) =
                    self.code.ops.last_mut()
            {
                call.feeds_chain = true;
            }
        }
        operands.into()
    }

    pub(super) fn compute(&mut self, formula: &BoundExpr, to: Destination) {
        let free = self.next_temporary;
        match formula {
            BoundExpr::Call { function, args, site }
                if self.cell(function, args, &to, site).is_some() => {}
            BoundExpr::Call { function, args, site } => {
                let args = self.operands_in_chain(args, formula.can_link());
                self.call(function, args, to, site);
            }
            BoundExpr::Form { template, operands } if formula.as_variable().is_none() => {
                self.form(template, operands, to);
            }
            _ => {
                let value = self.operand(formula);
                self.assign(value, to);
            }
        }
        self.next_temporary = free;
    }

    /// `table.column[row]`, which need not make a vector of the column. `None`, with nothing
    /// emitted, for any other call.
    fn cell(
        &mut self,
        function: &Function,
        args: &[BoundExpr],
        to: &Destination,
        site: &Site,
    ) -> Option<()> {
        let [member @ BoundExpr::Form { template, operands }, row] = args else { return None };
        let (ExprKind::Member { name, .. }, [table]) = (&template.kind, &operands[..]) else {
            return None;
        };
        let (table, _) = table.as_variable()?;
        // The row is worked out before the column is read.
        if !function.is(Intrinsic::At) || !row.is_repeatable() {
            return None;
        }
        let row = match self.operand(row) {
            Operand::Constant(_) => Operand::Temporary(self.in_temporary(row)),
            row => row,
        };
        self.emit(Op::Cell { table, row: row.register()?, to: to.register, column: name.clone() });
        let column = self.operand(member);
        self.general_call(function, [column, row].into(), to.clone(), site);
        Some(())
    }

    pub(super) fn assign(&mut self, value: Operand, to: Destination) {
        let (args, site) = ([value].into(), Site::default());
        self.emit(Op::Pick(Invocation::new(Callee::Identity, args, to, site)));
    }

    fn form(&mut self, template: &Expr, operands: &[BoundExpr], to: Destination) {
        let (callee, args) = match (&template.kind, operands) {
            (ExprKind::Member { name, .. }, [_]) => {
                (Callee::Member(name.clone()), self.operands(operands))
            }
            (ExprKind::Vector(_), [_, ..]) => (Callee::Vector, self.operands(operands)),
            (ExprKind::Tuple(_), [_, ..]) => (Callee::Tuple, self.operands(operands)),
            (ExprKind::Conditional(_), [condition, yes, no]) => {
                let condition = self.in_temporary(condition);
                let [after_yes, after_no] = [self.label(), self.label()];
                self.emit(Op::Skip { condition, when: false, target: after_yes });
                let yes = self.in_temporary(yes);
                self.emit(Op::Skip { condition, when: true, target: after_no });
                self.place(after_yes);
                let no = self.in_temporary(no);
                self.place(after_no);
                (Callee::Conditional, [condition, yes, no].map(Operand::Temporary).into())
            }
            (ExprKind::Call { .. }, [callee, ..])
                if let Some((variable, _)) = callee.as_variable() =>
            {
                return self.call_variable(variable, template, operands, to);
            }
            _ => return self.emit(Op::Evaluate { code: Box::new(template.clone()), to }),
        };
        let picks = matches!(callee, Callee::Conditional);
        let call = Invocation::new(callee, args, to, Site::at(&template.span));
        self.emit(if picks { Op::Pick(call) } else { Op::Call(call) });
    }

    /// `f(x)`, where `f` is a variable. The tree walker makes any call that is not a plain one.
    fn call_variable(
        &mut self,
        variable: Register,
        code: &Expr,
        operands: &[BoundExpr],
        to: Destination,
    ) {
        let [other, end] = [self.label(), self.label()];
        let arguments = operands.len() as u32 - 1;
        self.emit(Op::UnlessPlainFunction { variable, arguments, target: other });
        let (args, site) = (self.operands(operands), Site::at(&code.span));
        self.emit(Op::Call(Invocation::new(Callee::Computed, args, to.clone(), site)));
        self.emit(Op::Jump(end));
        self.place(other);
        self.emit(Op::Evaluate { code: Box::new(code.clone()), to });
        self.place(end);
    }

    pub(super) fn call(
        &mut self,
        function: &Function,
        args: Box<[Operand]>,
        to: Destination,
        site: &Site,
    ) {
        let after = self.label();
        if let Some(builtin) = function.as_builtin()
            && let Some(shortcut) = Shortcut::of_call(builtin, &args, &to, after)
        {
            self.emit(Op::Shortcut(shortcut));
        }
        self.general_call(function, args, to, site);
        self.place(after);
    }

    /// Always one instruction, which a shortcut can count on.
    pub(super) fn general_call(
        &mut self,
        function: &Function,
        args: Box<[Operand]>,
        to: Destination,
        site: &Site,
    ) {
        let changes = (0..args.len()).any(|position| function.changes(position));
        let extends = function.is(Intrinsic::Add)
            && matches!(&*args, [left, _] if left.register() == Some(to.register))
            && !matches!(to.write, Write::Discard);
        let is_itself = matches!((function, self.owner),
            (Function::Script(own), Some(owner)) if std::ptr::eq(&**own, owner));
        let callee = Callee::Function(function.clone());
        let call = Invocation::new(callee, args, to, site.clone());
        self.emit(match function.as_builtin().and_then(|builtin| builtin.scalar) {
            _ if changes => Op::Change(call),
            Some(kernel) if extends => Op::Extend(kernel, call),
            Some(kernel) => Op::Kernel(kernel, call),
            None if is_itself => Op::CallItself(call),
            None => Op::Call(call),
        });
    }

    /// Jumps to `target` if the truth of the condition is `when`. The right of `&&` and `||` runs
    /// only if it matters.
    pub(super) fn branch(&mut self, condition: &Expr, when: bool, target: Target) {
        let (free, after) = (self.next_temporary, self.label());
        if let ExprKind::Call { notation: Notation::Operator(_), .. } = &condition.kind
            && let Some((operator, [left, right])) = condition.as_builtin_call()
            && (operator.is(Intrinsic::And) || operator.is(Intrinsic::Or))
        {
            let deciding = operator.is(Intrinsic::Or);
            self.branch(left, deciding, if deciding == when { target } else { after });
            self.branch(right, when, target);
        } else {
            let (then, or) = if when { (target, after) } else { (after, target) };
            let outcome = self.test(&BoundExpr::of_script(condition), then, or);
            let condition = Box::new((outcome, condition.span.clone()));
            self.emit(Op::Branch { condition, when, target });
        }
        self.place(after);
        self.next_temporary = free;
    }

    /// The value of a condition. A comparison of numbers jumps instead of giving one.
    fn test(&mut self, condition: &BoundExpr, then: Target, or: Target) -> Operand {
        use Intrinsic::{Eq, Ge, Gt, Le, Lt, Ne};
        let (
            BoundExpr::Call { function, args, site },
            Some(relation @ (Lt | Le | Eq | Ne | Ge | Gt)),
        ) = (condition, condition.intrinsic())
        else {
            return self.operand(condition);
        };
        let args = self.operands(args);
        if let Some(shortcut) = Shortcut::of_test(relation, &args, then, or) {
            self.emit(Op::Shortcut(shortcut));
        }
        let to = self.temporary();
        let outcome = Operand::Temporary(to.register);
        self.general_call(function, args, to, site);
        outcome
    }
}
