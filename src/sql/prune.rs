//! Ruling out the partitions and row groups in which a condition cannot hold.

use std::sync::Arc;

use super::{Binder, Relation, Scope};
use crate::column::{Column, Scalar};
use crate::error::Result;
use crate::expr::BoundExpr;
use crate::function::Intrinsic::{self, And, Between, Eq, Ge, Gt, In, Le, Lt, Or};
use crate::function::{Host, Property};
use crate::ir::Expr;
use crate::value::{Extent, Partition, Partitions, Value};

/// Whether a row's value is the same whichever other rows are evaluated with it.
pub fn is_per_row(formula: &BoundExpr) -> bool {
    let depends_on_others = |part: &BoundExpr| {
        matches!(part, BoundExpr::Subquery(_)) || part.pairs_rows_with_constant()
    };
    formula.is_row_wise() && !formula.is_shaped() && formula.find(&depends_on_others).is_none()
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

/// The partitions that may have a row in which all the conditions hold.
pub fn prune(
    host: &mut dyn Host,
    table: &Partitions,
    conditions: &[BoundExpr],
) -> Vec<Arc<dyn Partition>> {
    let is_partition_column = |column: &usize| table.partition_columns.contains(column);
    let mut conditions = conditions.to_vec();
    conditions.retain(|condition| condition.columns().iter().any(is_partition_column));
    table.index.find(&mut |extent| may_all_hold(host, extent, &conditions))
}

pub fn may_all_hold(host: &mut dyn Host, rows: &dyn Extent, conditions: &[BoundExpr]) -> bool {
    // A test that fails only means that nothing is skipped; the query itself reports what is wrong.
    conditions.iter().all(|condition| may_hold(host, rows, condition).unwrap_or(true))
}

fn may_hold(host: &mut dyn Host, part: &dyn Extent, condition: &BoundExpr) -> Option<bool> {
    let test = condition.intrinsic()?;
    let (test, tested, constant) = match (test, condition.operands()) {
        (And | Or, [left, right]) => {
            let [left, right] =
                [left, right].map(|side| may_hold(host, part, side).unwrap_or(true));
            return Some(if test == And { left && right } else { left || right });
        }
        (_, [tested, BoundExpr::Const(constant)]) => (test, tested, constant),
        (_, [BoundExpr::Const(constant), tested]) => (test.mirrored()?, tested, constant),
        _ => return None,
    };
    let values = constant
        .to_column()
        .ok()
        .filter(|_| !matches!(constant, Value::Dict(_) | Value::Table(_)))?;
    if let (Eq | In, BoundExpr::Column(column)) = (test, tested)
        && !part.may_hold(*column, &values)
    {
        return Some(false);
    }
    let [mut low, mut high] = range(host, part, tested)?;
    let (own, given) = (low.ty(), values.ty());
    let is_ordered_alike = own.is_text() == given.is_text() && own.has_date() == given.has_date();
    if !is_ordered_alike || !values.is_flat() || (0..values.len()).any(|row| values.is_null(row)) {
        return None;
    }
    // Unlike `=`, `in` first converts times and fractions to the type of its list.
    if test == In && own != given && (own.is_temporal() && given.is_temporal() || own.is_floating())
    {
        let convert =
            |end: &Scalar| end.coerce(given).ok().filter(|own| own.is_null() == end.is_null());
        (low, high) = (convert(&low)?, convert(&high)?);
    }
    let mut compare = |test: Intrinsic, end: &Scalar, values: Column| -> Option<Vec<bool>> {
        let result =
            host.call(&host.intrinsic(test), &mut [end.clone().into(), values.into()]).ok()?;
        Some(result.to_column().ok()?.values::<i8>()?.iter().map(|&holds| holds != 0).collect())
    };
    let (from, to) = match test {
        Lt | Le => return compare(test, &low, values)?.first().copied(),
        Gt | Ge => return compare(test, &high, values)?.first().copied(),
        Between if values.len() == 2 => (values.slice(0..1), values.slice(1..2)),
        Eq | In => (values.clone(), values),
        _ => return None,
    };
    Some(
        compare(Ge, &high, from)?
            .into_iter()
            .zip(compare(Le, &low, to)?)
            .any(|(above, below)| above && below),
    )
}

/// The lowest and highest value that a formula has in a part.
fn range(host: &mut dyn Host, part: &dyn Extent, formula: &BoundExpr) -> Option<[Scalar; 2]> {
    match (formula, formula.operands()) {
        (BoundExpr::Column(column), _) => part.bounds(*column),
        (BoundExpr::Call { function, .. }, [time])
            if function.as_builtin()?.has(Property::Monotonic) =>
        {
            let ends = range(host, part, time).filter(|[low, _]| low.ty().has_date())?;
            let [low, high]: [Result<Value>; 2] =
                ends.map(|end| host.call(function, &mut [end.into()]));
            Some([low.ok()?.as_scalar()?.clone(), high.ok()?.as_scalar()?.clone()])
        }
        _ => None,
    }
}
