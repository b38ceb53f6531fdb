//! Writing a call of a small, pure script function out as its body.

use std::sync::Arc;

use super::{BoundExpr, Site};
use crate::function::{Class, Function, ScriptFunction};
use crate::ir::{Expr, ExprKind, Slot, StmtKind};
use crate::value::Value;

/// How many calls the function may come to, with those that it calls written out too. This also
/// ends a recursion.
const MAX_CALLS: usize = 64;

/// Whether a value that the function names once and uses twice may be worked out twice.
#[derive(Clone, Copy, PartialEq)]
pub enum Repeats {
    Never,
    /// Worth it where the result then runs in the cache on every core, or on all groups at once.
    Allowed,
}

/// The result of a call as an expression of its arguments, if the function only assigns and
/// returns what pure built-ins give. The arguments must have no effects.
pub(super) fn inline(
    function: &ScriptFunction,
    args: &[BoundExpr],
    site: &Site,
    repeats: Repeats,
) -> Option<BoundExpr> {
    let result = Inliner { repeats, calls_left: MAX_CALLS }.call(function, args.to_vec(), site)?;
    // What a function passes on unchanged is no longer the variable or column that it was.
    let is_own = matches!(&result, BoundExpr::Call { site, .. } if site.inlined_from.is_some());
    is_own.then_some(result)
}

impl BoundExpr {
    /// This call written out, if it is of a script function that can be, on pure arguments.
    pub fn inlined(&self, repeats: Repeats) -> Option<BoundExpr> {
        let BoundExpr::Call { function: Function::Script(function), args, site } = self else {
            return None;
        };
        inline(function, args, site, repeats).filter(|_| args.iter().all(BoundExpr::is_pure))
    }

    /// With every call that can be written out.
    pub fn with_calls_inlined(&self, repeats: Repeats) -> BoundExpr {
        let mut formula = self.clone();
        formula.inline_calls(repeats);
        formula
    }

    fn inline_calls(&mut self, repeats: Repeats) {
        self.operands_mut().iter_mut().for_each(|operand| operand.inline_calls(repeats));
        if let Some(body) = self.inlined(repeats) {
            *self = body;
        }
    }
}

struct Inliner {
    repeats: Repeats,
    calls_left: usize,
}

struct Variable {
    value: BoundExpr,
    is_used: bool,
}

/// A function's variables, and the call that its body stands in for.
struct Scope {
    variables: Vec<Option<Variable>>,
    origin: Site,
}

impl Variable {
    fn new(value: BoundExpr) -> Variable {
        // Leaving anything else out could hide an error.
        let is_used = matches!(value, BoundExpr::Const(_) | BoundExpr::Column(_));
        Variable { value, is_used }
    }
}

fn calls_in(formula: &BoundExpr) -> usize {
    let operands = formula.operands();
    usize::from(!operands.is_empty()) + operands.iter().map(calls_in).sum::<usize>()
}

impl Inliner {
    fn spend(&mut self, calls: usize) -> Option<()> {
        self.calls_left = self.calls_left.checked_sub(calls)?;
        Some(())
    }

    fn call(
        &mut self,
        function: &ScriptFunction,
        args: Vec<BoundExpr>,
        site: &Site,
    ) -> Option<BoundExpr> {
        self.spend(1)?;
        let body = function.body()?;
        if function.stateful || !body.captures.is_empty() || args.len() > function.parameters.len()
        {
            return None;
        }
        let inlined_from = Some(Arc::new((function.name.clone(), site.clone())));
        let mut scope =
            Scope { variables: Vec::new(), origin: Site { inlined_from, ..Site::default() } };
        let mut args = args.into_iter();
        for parameter in &function.parameters {
            let value = match (args.next(), &parameter.default) {
                _ if parameter.mutable => return None,
                (None | Some(BoundExpr::Const(Value::Nothing)), default) => {
                    BoundExpr::Const(default.clone()?)
                }
                // It may turn out to be nothing, which then stands for the default.
                (Some(arg), Some(_)) if arg.is_left_whole() => return None,
                (Some(arg), _) => arg,
            };
            scope.variables.push(Some(Variable::new(value)));
        }
        scope.variables.resize_with(body.variables.len(), || None);

        for statement in &body.statements {
            match &statement.kind {
                StmtKind::Assign { target, value } | StmtKind::Update { target, result: value } => {
                    let ExprKind::Name { slot: Slot::Local(slot), .. } = target.kind else {
                        return None;
                    };
                    let value = Variable::new(self.expression(value, &mut scope)?);
                    if scope.variables[slot as usize].replace(value).is_some_and(|old| !old.is_used)
                    {
                        return None;
                    }
                }
                StmtKind::Return(value) => {
                    let result = self.expression(value, &mut scope)?;
                    let all_used = scope.variables.iter().flatten().all(|each| each.is_used);
                    return all_used.then_some(result);
                }
                _ => return None,
            }
        }
        None
    }

    fn expression(&mut self, code: &Expr, scope: &mut Scope) -> Option<BoundExpr> {
        match &code.kind {
            ExprKind::Const(value @ (Value::Nothing | Value::Scalar(_)))
            | ExprKind::Const(value @ (Value::Vector(_) | Value::Pair(_))) => {
                Some(BoundExpr::Const(value.clone()))
            }
            ExprKind::Name { slot: Slot::Local(slot), .. } => {
                let variable = scope.variables[*slot as usize].as_mut()?;
                let repeated = if variable.is_used { calls_in(&variable.value) } else { 0 };
                if repeated > 0 && self.repeats == Repeats::Never {
                    return None;
                }
                self.spend(repeated)?;
                variable.is_used = true;
                Some(variable.value.clone())
            }
            ExprKind::Call { callee, args, .. } => {
                let Value::Function(function) = callee.as_constant()? else { return None };
                let args = args.iter().map(|arg| self.expression(arg, scope));
                let args = args.collect::<Option<Vec<_>>>()?;
                let site = Site { span: code.span.clone(), ..scope.origin.clone() };
                match function {
                    Function::Script(function) => self.call(function, args, &site),
                    // Other general functions may name things after their arguments.
                    Function::Builtin(builtin)
                        if builtin.is_pure()
                            && (builtin.class != Class::General || builtin.scalar.is_some()) =>
                    {
                        self.spend(1)?;
                        Some(BoundExpr::Call { function: function.clone(), args, site })
                    }
                    _ => None,
                }
            }
            _ => None,
        }
    }
}
