//! The names that result columns get when they have no alias.

use crate::function::Intrinsic;
use crate::ir::query::Query;
use crate::ir::{Expr, ExprKind, Notation};
use crate::value::Value;

/// `sum(qty)` is `sum_qty`, `price * qty` is `price_mul`, and `sum(abs(qty))` is `sum`.
pub fn automatic(code: &Expr) -> String {
    match &code.kind {
        ExprKind::Call { callee, args, notation } => {
            let function = match &callee.kind {
                ExprKind::Const(Value::Function(function)) => function.name().to_owned(),
                _ if let Some((finder, [_, name, ..])) = callee.as_builtin_call()
                    && finder.is(Intrinsic::Method) =>
                {
                    automatic(name)
                }
                _ => automatic(callee),
            };
            match (notation, args.first()) {
                (Notation::Function, first) => match first.and_then(last_column) {
                    Some(column) => format!("{function}_{column}"),
                    None => function,
                },
                (_, Some(first)) => {
                    let operand = args
                        .iter()
                        .find(|arg| !matches!(arg.kind, ExprKind::Const(_)))
                        .unwrap_or(first);
                    format!("{}_{function}", automatic(operand))
                }
                (_, None) => function,
            }
        }
        ExprKind::Const(Value::Scalar(scalar)) if scalar.is_null() => "NULL".into(),
        ExprKind::Const(Value::Scalar(scalar)) => scalar.to_string(),
        ExprKind::Query(query) => match &**query {
            Query::Over(over) => over.function.to_string(),
            Query::Case { .. } => "case".into(),
            _ => "col".into(),
        },
        _ => code.label().map_or_else(|| "col".into(), ToString::to_string),
    }
}

/// The column that an argument is, or the last one that it combines with operators.
fn last_column(code: &Expr) -> Option<&str> {
    match &code.kind {
        ExprKind::Call { notation: Notation::Function, .. } => None,
        ExprKind::Call { args, .. } => args.iter().rev().find_map(last_column),
        _ => code.label().map(|name| &**name),
    }
}

/// `name`, or if that is taken `name_1`, `name_2` and so on.
pub fn unused(name: String, taken: impl Fn(&str) -> bool) -> String {
    if !taken(&name) {
        return name;
    }
    (1..).map(|number| format!("{name}_{number}")).find(|numbered| !taken(numbered)).unwrap_or(name)
}
