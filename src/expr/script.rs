//! Binding the expressions of a script, whose names are variables and not columns.

use super::inline::inline;
use super::{BoundExpr, Register, Repeats, Site};
use crate::function::{Class, Function, Intrinsic};
use crate::ir::{Expr, ExprKind, Notation, Slot};
use crate::value::Value;

/// Longer lists are data, which the tree walker reads once with no need for a register each.
const MAX_ITEMS: usize = 64;

impl BoundExpr {
    /// A variable, and any form that register code has no instructions for, is bound as a form
    /// without operands: the tree walker can evaluate it where it stands.
    pub(super) fn of_script(code: &Expr) -> BoundExpr {
        let form = |template: ExprKind, operands: &[Expr]| BoundExpr::Form {
            template: Box::new(Expr { kind: template, span: code.span.clone() }),
            operands: operands.iter().map(BoundExpr::of_script).collect(),
        };
        let holes = |items: &[Expr]| vec![Expr::omitted(); items.len()];
        match &code.kind {
            ExprKind::Const(value) => BoundExpr::Const(value.clone()),
            ExprKind::Alias { value, .. } => BoundExpr::of_script(value),
            ExprKind::Member { base, name } => {
                let member = ExprKind::Member { base: Expr::omitted().into(), name: name.clone() };
                form(member, std::slice::from_ref(base))
            }
            ExprKind::Vector(items) if items.len() <= MAX_ITEMS => {
                form(ExprKind::Vector(holes(items)), items)
            }
            ExprKind::Tuple(items) if items.len() <= MAX_ITEMS => {
                form(ExprKind::Tuple(holes(items)), items)
            }
            ExprKind::Conditional(parts) => {
                form(ExprKind::Conditional([(); 3].map(|()| Expr::omitted()).into()), &**parts)
            }
            // The template is the whole call, for the tree walker to make if it is not a plain one.
            ExprKind::Call { callee, args, .. }
                if matches!(callee.kind, ExprKind::Name { slot: Slot::Local(_), .. })
                    && !args.iter().any(|arg| matches!(arg.kind, ExprKind::Keyword { .. })) =>
            {
                let operands = std::iter::once(&**callee).chain(args).map(BoundExpr::of_script);
                BoundExpr::Form { template: Box::new(code.clone()), operands: operands.collect() }
            }
            _ if code.may_read_what_it_changes() => BoundExpr::left_whole(code),
            _ => BoundExpr::script_call(code).unwrap_or_else(|| BoundExpr::left_whole(code)),
        }
    }

    fn left_whole(code: &Expr) -> BoundExpr {
        BoundExpr::Form { template: Box::new(code.clone()), operands: Vec::new() }
    }

    /// A call of a function that is known already. An argument that it changes is left out, since
    /// that is a place and not a value.
    pub(super) fn script_call(code: &Expr) -> Option<BoundExpr> {
        let ExprKind::Call { callee, args: written, .. } = &code.kind else { return None };
        let Value::Function(function) = callee.as_constant()? else { return None };
        let (mut args, mut places) = (Vec::new(), Vec::new());
        for (position, arg) in written.iter().enumerate() {
            if function.changes(position) {
                places.push(arg);
                args.push(BoundExpr::Const(Value::Nothing));
            } else {
                args.push(BoundExpr::of_script(arg));
            }
        }
        // Places are found after the other arguments, which must then make no difference.
        let is_name = |place: &&Expr| matches!(place.kind, ExprKind::Name { .. });
        let is_inert = |place: &&Expr| !BoundExpr::of_script(place).may_have_effects();
        if !places.iter().all(is_name)
            && (args.iter().any(BoundExpr::may_have_effects) || !places.iter().all(is_inert))
        {
            return None;
        }
        let mut site = Site::at(&code.span);
        let may_use_names = function
            .as_builtin()
            .is_some_and(|builtin| builtin.class != Class::Elementwise && builtin.scalar.is_none());
        let may_name_type = matches!(function.intrinsic(), Some(Intrinsic::Eq | Intrinsic::Ne))
            && written.iter().any(|arg| arg.constant_name().is_some());
        if may_use_names || may_name_type || !places.is_empty() {
            site.written = Some(written.as_slice().into());
        }
        if let Function::Script(function) = function
            && args.iter().all(BoundExpr::only_computes)
            && let Some(body) = inline(function, &args, &site, Repeats::Never)
        {
            return Some(body);
        }
        Some(BoundExpr::Call { function: function.clone(), args, site })
    }

    /// The variable that this reads, if that is all it does.
    pub(super) fn as_variable(&self) -> Option<(Register, &Expr)> {
        let BoundExpr::Form { template, .. } = self else { return None };
        match template.kind {
            ExprKind::Name { slot: Slot::Local(slot), .. } => Some((slot, template)),
            _ => None,
        }
    }

    /// Whether the tree walker has to evaluate it.
    pub(super) fn is_left_whole(&self) -> bool {
        matches!(self, BoundExpr::Form { operands, .. } if operands.is_empty())
    }

    fn is_name(&self) -> bool {
        matches!(self, BoundExpr::Form { template, .. }
            if matches!(template.kind, ExprKind::Name { .. }))
    }

    /// Whether it may change a variable of the running function. A script function can do so only
    /// through its arguments.
    pub(super) fn may_change_variables(&self) -> bool {
        let changes = |part: &BoundExpr| match part {
            BoundExpr::Call { function: Function::Builtin(builtin), .. } => !builtin.is_pure(),
            BoundExpr::Call { function, args, .. } => {
                (0..args.len()).any(|position| function.changes(position))
            }
            BoundExpr::Form { template, .. } if matches!(template.kind, ExprKind::Call { .. }) => {
                true
            }
            _ => part.is_left_whole() && !part.is_name(),
        };
        self.find(&changes).is_some()
    }

    /// Whether it passes a variable to something that may change it.
    pub(super) fn may_change(&self, variable: Register) -> bool {
        let is_passed = |part: &BoundExpr| match part {
            BoundExpr::Call { function, site, .. } => {
                let mut written = site.written.iter().flat_map(|all| all.iter()).enumerate();
                written.any(|(at, arg)| function.changes(at) && arg.mentions(variable))
            }
            BoundExpr::Form { template, .. } => !part.is_name() && template.mentions(variable),
            _ => false,
        };
        self.find(&is_passed).is_some()
    }

    /// Whether it gives the same value, and does no more, if it is evaluated again.
    pub(super) fn is_repeatable(&self) -> bool {
        let is_other = |part: &BoundExpr| part.function().is_some() && !part.is_pure_itself();
        !self.may_change_variables() && self.find(&is_other).is_none()
    }

    pub(super) fn may_have_effects(&self) -> bool {
        !self.only_computes()
    }

    /// Whether it makes no difference when it is evaluated among others of its kind.
    fn only_computes(&self) -> bool {
        let is_script = |part: &BoundExpr| part.function().is_some() && part.builtin().is_none();
        !self.may_change_variables() && self.find(&is_script).is_none()
    }
}

impl Expr {
    /// Whether this place can be found a second time after `value`, and is then the same.
    pub(super) fn stays_during(&self, value: &Expr) -> bool {
        let (place, value) = (BoundExpr::of_script(self), BoundExpr::of_script(value));
        let is_changed =
            |part: &BoundExpr| part.as_variable().is_some_and(|(slot, _)| value.may_change(slot));
        place.is_repeatable() && place.find(&is_changed).is_none()
    }
    /// A quick test for a call such as ``t.replaceColumn!(`n, t.n + 1)``, which must be one step if
    /// `t` is shared. The calls of tick-by-tick loops fail it.
    pub fn may_read_what_it_changes(&self) -> bool {
        let Some((builtin, [target, rest @ ..])) = self.as_builtin_call() else { return false };
        let may_read_target = |arg: &Expr| match &arg.kind {
            ExprKind::Const(_) | ExprKind::Name { .. } => false,
            ExprKind::Call { args, notation: Notation::INDEX, .. } => {
                args[0].label() == target.label()
            }
            _ => true,
        };
        let changes = builtin.class == Class::Mutating
            || builtin.class == Class::Effect && target.container().is_none();
        changes && rest.iter().any(may_read_target)
    }
}
