//! What a function among the metrics needs of its engine, read from its body.

use crate::expr::BoundExpr;
use crate::function::{Class, Function, Intrinsic, ScriptFunction};
use crate::ir::{Expr, Stmt, StmtKind};
use crate::value::Value;

fn has_statement(function: &ScriptFunction, test: impl Fn(&StmtKind) -> bool) -> bool {
    let Some(body) = function.body() else { return false };
    Stmt::all_in(&body.statements).iter().any(|statement| test(&statement.kind))
}

/// Whether its body, outside metacode, names a function that passes a test.
fn names_any(function: &ScriptFunction, test: &dyn Fn(&Function) -> bool) -> bool {
    fn is_in(code: &Expr, test: &dyn Fn(&Function) -> bool) -> bool {
        matches!(code.as_constant(), Some(Value::Function(named)) if test(named))
            || code.parts().into_iter().any(|part| is_in(part, test))
    }
    let Some(body) = function.body() else { return false };
    Stmt::expressions_in(&body.statements).any(|code| is_in(code, test))
}

pub fn has_branches(function: &ScriptFunction) -> bool {
    let branches = |kind: &StmtKind| match kind {
        StmtKind::If { .. } | StmtKind::DoWhile { .. } => true,
        StmtKind::For { .. } => function.stateful,
        _ => false,
    };
    has_statement(function, branches)
}

pub fn is_straight(function: &ScriptFunction) -> bool {
    let is_other = |kind: &StmtKind| {
        !matches!(kind, StmtKind::Assign { .. } | StmtKind::Unpack { .. } | StmtKind::Return(_))
    };
    !function.aggregate && function.body().is_some() && !has_statement(function, is_other)
}

/// Whether a function calls a `row` function, `byRow` or `rolling`, itself or through another.
pub fn crosses_keys(function: &ScriptFunction, depth: usize) -> bool {
    let crosses = |named: &Function| match named {
        Function::Builtin(own) => {
            own.of_row.is_some() || own.is(Intrinsic::ByRow) || own.is(Intrinsic::Rolling)
        }
        Function::Script(callee) => depth < 8 && crosses_keys(callee, depth + 1),
        Function::Partial(_) => false,
    };
    !function.aggregate && names_any(function, &crosses)
}

/// Whether a call needs earlier rows.
pub fn calls_state(call: &BoundExpr) -> bool {
    let mut function = call.function();
    while let Some(Function::Partial(partial)) = function {
        function = Some(&partial.function);
    }
    match function {
        Some(Function::Script(function)) => needs_state(function, 0),
        Some(Function::Builtin(builtin)) => {
            builtin.incremental.is_some() || super::is_stateful(call)
        }
        _ => false,
    }
}

/// Whether a function needs earlier rows: it says so, or it calls one that does.
pub fn needs_state(function: &ScriptFunction, depth: usize) -> bool {
    function.stateful || !function.aggregate && depth < 8 && uses_state(function, depth)
}

fn uses_state(function: &ScriptFunction, depth: usize) -> bool {
    fn mentions_state(code: &Expr, depth: usize) -> bool {
        match code.as_constant() {
            Some(Value::Function(Function::Builtin(builtin))) => builtin.incremental.is_some(),
            Some(Value::Function(Function::Script(function))) => needs_state(function, depth + 1),
            _ => code.operands().into_iter().any(|operand| mentions_state(operand, depth)),
        }
    }
    let uses_state = |kind: &StmtKind| match kind {
        StmtKind::Assign { value, .. }
        | StmtKind::Unpack { value, .. }
        | StmtKind::Update { result: value, .. }
        | StmtKind::Return(value) => mentions_state(value, depth),
        _ => false,
    };
    has_statement(function, uses_state)
}

/// Whether a function surely has no call that depends on other rows.
pub fn is_stateless(function: &ScriptFunction) -> bool {
    let has_state = |named: &Function| match named {
        Function::Builtin(own) => own.class == Class::Window || own.incremental.is_some(),
        Function::Script(callee) => needs_state(callee, 1),
        Function::Partial(_) => false,
    };
    let has_statements = function.body().is_some_and(|body| !body.statements.is_empty());
    has_statements && !names_any(function, &has_state)
}
