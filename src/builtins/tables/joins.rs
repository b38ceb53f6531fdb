//! Joins called as functions. In a `from` clause the SQL executor opens them itself.

use crate::error::{Result, error};
use crate::function::{Call, Intrinsic, builtins};
use crate::ir::Expr;
use crate::sql::join::{JoinCall, table_names};
use crate::sql::{Relation, Scope};
use crate::value::Value;

builtins! {
    /// The pairs of rows whose matching columns are equal, and that pass the filters.
    "ej(leftTable, rightTable, matchingCols, [rightMatchingCols], [leftFilter], [rightFilter])", Volatile, join,
        intrinsic = Intrinsic::EqualJoin;
    /// As `ej`, sorted by the matching columns.
    "sej(leftTable, rightTable, matchingCols, [rightMatchingCols], [leftFilter], [rightFilter])", Volatile, join,
        intrinsic = Intrinsic::SortedEqualJoin;
    /// As `ej`, and every left row without a match beside nulls.
    "lj(leftTable, rightTable, matchingCols, [rightMatchingCols], [leftFilter], [rightFilter])", Volatile, join,
        intrinsic = Intrinsic::LeftJoin;
    /// Every left row once, beside its first match or nulls.
    "lsj(leftTable, rightTable, matchingCols, [rightMatchingCols], [leftFilter], [rightFilter])", Volatile, join,
        intrinsic = Intrinsic::LeftSemiJoin;
    /// As `ej`, and every row of either table that has no match beside nulls.
    "fj(leftTable, rightTable, matchingCols, [rightMatchingCols])", Volatile, join,
        intrinsic = Intrinsic::FullJoin;
    /// Every left row beside every right row.
    "cj(leftTable, rightTable)", Volatile, join, intrinsic = Intrinsic::CrossJoin;
    /// The pairs of rows where the left text starts with the right text.
    "pj(leftTable, rightTable, matchingCols, [rightMatchingCols])", Volatile, join,
        intrinsic = Intrinsic::PrefixJoin;
    /// Every left row beside the last right row that is not later in the last matching column and equal in the others.
    /// Neither table needs to be sorted.
    "aj(leftTable, rightTable, matchingCols, [rightMatchingCols])", Volatile, join,
        intrinsic = Intrinsic::AsOfJoin;
    /// Every left row beside aggregates of the right rows whose time is within `window` of its own, both ends included.
    "wj(leftTable, rightTable, window, aggs, matchingCols, [rightMatchingCols])", Volatile, join,
        intrinsic = Intrinsic::WindowJoin;
    /// As `wj`, but each window starts with the one row that was current at its start.
    "pwj(leftTable, rightTable, window, aggs, matchingCols, [rightMatchingCols])", Volatile, join,
        intrinsic = Intrinsic::PrevailingWindowJoin;
    /// In `group by`, consecutive windows of `duration` over `X`. Windows without a result are filled by `fill`:
    /// `"prev"`, `"post"`, `"linear"`, `"null"`, `"none"` or a number.
    "interval(X, duration, fill, [step], [explicitOffset=false], [closed], [label], [origin])", Volatile, |_| {
        Err(error!("it can be used only as a key of group by"))
    }, intrinsic = Intrinsic::Interval;
    /// First in a select list with `context by`, gives a row for each `step` of time, rows or volume, or for each listed
    /// window. An aggregate covers the step, a moving function its own window, and a plain column gives its last value.
    "roll(X, step, [stepType='time'], [fill='none'], [closed='left'], [origin='start_day'], [exclude], [label])", Volatile, |_| {
        Err(error!("it can be used only as the first item of a select list, with context by"))
    }, intrinsic = Intrinsic::Roll;
}

fn join(call: &mut Call) -> Result<Value> {
    let side = |index: usize| -> Result<Relation> {
        let table = call.table(index)?;
        Ok(Relation::new(&table.read()?, &table_names(table, call.label(index))))
    };
    let (left, right) = (side(0)?, side(1)?);
    let kind = JoinCall::of(call.builtin).ok_or_else(|| error!("this is not a join"))?;
    let is_filter = |index: usize| index >= 4 && !matches!(kind, JoinCall::Window { .. });
    let code = |(index, value): (usize, &Value)| match (value, call.written.get(index)) {
        (Value::Code(condition), _) if is_filter(index) => Expr::clone(condition),
        (_, Some(condition)) if is_filter(index) => condition.clone(),
        _ => Expr::constant(value.clone()),
    };
    let rest: Vec<Expr> = call.args.iter().enumerate().skip(2).map(code).collect();
    Ok(kind.run(call.host, &Scope::default(), call.builtin, left, right, &rest)?.to_frame()?.into())
}
