//! Skipping the partitions in which a condition cannot hold.

use std::sync::Arc;

use super::{Binder, BoundExpr, Relation, Scope};
use crate::column::{Column, Scalar};
use crate::error::Result;
use crate::function::{Class, Host};
use crate::ir::Expr;
use crate::value::{Partition, Value};

/// Functions of a time that never decrease as it grows.
const MONOTONIC: [&str; 6] = ["date", "month", "year", "datehour", "datetime", "timestamp"];

/// Whether a row's value is the same whichever other rows are evaluated with it.
pub fn is_per_row(formula: &BoundExpr) -> bool {
    match (formula, formula.function().map(|function| function.name()), formula.operands()) {
        (_, Some("in" | "notIn" | "between"), [tested, BoundExpr::Const(_)]) => is_per_row(tested),
        (BoundExpr::Call { .. }, _, args) => {
            formula.class() == Some(Class::Elementwise) && args.iter().all(is_per_row)
        }
        (BoundExpr::Const(value), ..) => matches!(value, Value::Scalar(_) | Value::Nothing),
        _ => matches!(formula, BoundExpr::Column(_) | BoundExpr::EveryRow),
    }
}

/// The first conditions of `where`, as far as they can be tested a partition at a time.
pub fn leading_conditions(
    host: &mut dyn Host,
    scope: &Scope,
    schema: &Relation,
    filters: &[Expr],
) -> Vec<BoundExpr> {
    filters
        .iter()
        .map_while(|code| Binder::new(host, scope, schema).bind(code).ok().filter(is_per_row))
        .collect()
}

/// The parts that may have a row in which all the conditions hold.
pub fn prune(
    host: &mut dyn Host,
    mut parts: Vec<Arc<dyn Partition>>,
    conditions: &[BoundExpr],
) -> Vec<Arc<dyn Partition>> {
    for condition in conditions {
        // A test that fails only means that nothing is skipped; the query itself reports what is
        // wrong.
        parts.retain(|part| may_hold(host, &**part, condition).unwrap_or(true));
    }
    parts
}

fn may_hold(host: &mut dyn Host, part: &dyn Partition, condition: &BoundExpr) -> Option<bool> {
    let name = condition.function()?.name();
    let (name, tested, constant) = match (name, condition.operands()) {
        ("and" | "or", [left, right]) => {
            let [left, right] =
                [left, right].map(|side| may_hold(host, part, side).unwrap_or(true));
            return Some(if name == "and" { left && right } else { left || right });
        }
        (_, [tested, BoundExpr::Const(constant)]) => (name, tested, constant),
        ("lt" | "le", [BoundExpr::Const(constant), tested]) => ("ge", tested, constant),
        ("gt" | "ge", [BoundExpr::Const(constant), tested]) => ("le", tested, constant),
        ("eq", [BoundExpr::Const(constant), tested]) => (name, tested, constant),
        _ => return None,
    };
    let values = constant
        .to_column()
        .ok()
        .filter(|_| !matches!(constant, Value::Dict(_) | Value::Table(_)))?;
    if let ("eq" | "in", BoundExpr::Column(column)) = (name, tested)
        && !part.may_hold(*column, &values)
    {
        return Some(false);
    }
    let [low, high] = range(host, part, tested)?;
    let (own, given) = (low.ty(), values.ty());
    let is_ordered_alike = own.is_text() == given.is_text() && own.has_date() == given.has_date();
    if !is_ordered_alike || !values.is_flat() || (0..values.len()).any(|row| values.is_null(row)) {
        return None;
    }
    let mut compare = |name: &str, end: &Scalar, values: Column| -> Option<Vec<bool>> {
        let result =
            host.call(&host.function(name)?, &mut [end.clone().into(), values.into()]).ok()?;
        Some(result.to_column().ok()?.values::<i8>()?.iter().map(|&holds| holds != 0).collect())
    };
    let (from, to) = match name {
        "lt" | "le" => return compare(name, &low, values)?.first().copied(),
        "gt" | "ge" => return compare(name, &high, values)?.first().copied(),
        "between" if values.len() == 2 => (values.slice(0..1), values.slice(1..2)),
        "eq" | "in" => (values.clone(), values),
        _ => return None,
    };
    Some(
        compare("ge", &high, from)?
            .into_iter()
            .zip(compare("le", &low, to)?)
            .any(|(above, below)| above && below),
    )
}

/// The lowest and highest value that a formula has in a part.
fn range(host: &mut dyn Host, part: &dyn Partition, formula: &BoundExpr) -> Option<[Scalar; 2]> {
    match (formula, formula.operands()) {
        (BoundExpr::Column(column), _) => part.bounds(*column),
        (BoundExpr::Call { function, .. }, [time]) if MONOTONIC.contains(&function.name()) => {
            let ends = range(host, part, time).filter(|[low, _]| low.ty().has_date())?;
            let [low, high]: [Result<Value>; 2] =
                ends.map(|end| host.call(function, &mut [end.into()]));
            Some([low.ok()?.as_scalar()?.clone(), high.ok()?.as_scalar()?.clone()])
        }
        _ => None,
    }
}
