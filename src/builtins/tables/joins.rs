//! Joins called as functions. In a `from` clause the planner takes them itself.

use crate::error::{Result, error};
use crate::function::{Call, Intrinsic, builtins};
use crate::ir::Expr;
use crate::sql::{self, JoinCall};
use crate::value::Value;

builtins! {
    /// The pairs of rows whose matching columns are equal, and that pass the filters.
    /// > a = table(2 1 3 as id); b = table(1 2 2 as id, 10 20 25 as qty)
    /// > ej(a, b, `id).qty
    /// [20,25,10]
    "ej(leftTable: table, rightTable: table, matchingCols, [rightMatchingCols], [leftFilter], \
        [rightFilter]) -> table", Volatile, join, intrinsic = Intrinsic::EqualJoin;
    /// As `ej`, sorted by the matching columns.
    /// > a = table(2 1 3 as id); b = table(1 2 2 as id, 10 20 25 as qty)
    /// > sej(a, b, `id).qty
    /// [10,20,25]
    "sej(leftTable: table, rightTable: table, matchingCols, [rightMatchingCols], [leftFilter], \
        [rightFilter]) -> table", Volatile, join, intrinsic = Intrinsic::SortedEqualJoin;
    /// As `ej`, and every left row without a match beside nulls.
    /// > a = table(2 1 3 as id); b = table(1 2 2 as id, 10 20 25 as qty)
    /// > lj(a, b, `id).qty
    /// [20,25,10,]
    "lj(leftTable: table, rightTable: table, matchingCols, [rightMatchingCols], [leftFilter], \
        [rightFilter]) -> table", Volatile, join, intrinsic = Intrinsic::LeftJoin;
    /// Every left row once, beside its first match or nulls.
    /// > a = table(2 1 3 as id); b = table(1 2 2 as id, 10 20 25 as qty)
    /// > lsj(a, b, `id).qty
    /// [20,10,]
    "lsj(leftTable: table, rightTable: table, matchingCols, [rightMatchingCols], [leftFilter], \
        [rightFilter]) -> table", Volatile, join, intrinsic = Intrinsic::LeftSemiJoin;
    /// As `ej`, and every row of either table that has no match beside nulls.
    /// > fj(table(1 2 as id), table(2 3 as id, 20 30 as qty), `id).qty
    /// [,20,30]
    "fj(leftTable: table, rightTable: table, matchingCols, [rightMatchingCols]) -> table", Volatile,
        join, intrinsic = Intrinsic::FullJoin;
    /// Every left row beside every right row.
    /// > exec x * y from cj(table(1 2 as x), table(10 100 as y))
    /// [10,100,20,200]
    "cj(leftTable: table, rightTable: table) -> table", Volatile, join,
        intrinsic = Intrinsic::CrossJoin;
    /// The pairs of rows where the left text starts with the right text.
    /// > pj(table(`ORE1`TIN2 as code), table(`TIN`ZINC as code, 20 30 as qty), `code).qty
    /// [20]
    "pj(leftTable: table, rightTable: table, matchingCols, [rightMatchingCols]) -> table", Volatile,
        join, intrinsic = Intrinsic::PrefixJoin;
    /// Every left row beside the last right row that is not later in the last matching column and
    /// equal in the others. Neither table needs to be sorted.
    /// > trades = table(`a`a as sym, 4 9 as time)
    /// > quotes = table(`a`a`a as sym, 1 3 8 as time, 10 20 30 as bid)
    /// > aj(trades, quotes, `sym`time).bid
    /// [20,30]
    "aj(leftTable: table, rightTable: table, matchingCols, [rightMatchingCols]) -> table", Volatile,
        join, intrinsic = Intrinsic::AsOfJoin;
    /// As `aj`, with the options of pandas' `merge_asof`. `direction` is `backward`, `forward` (the
    /// first right row that is not earlier) or `nearest` (the earlier of two that are equally far).
    /// A row further away than `tolerance` does not match, and without `allowExactMatches` nor does
    /// one of the same time.
    /// > trades = table(`a`a`a as sym, 4 7 20 as time)
    /// > quotes = table(`a`a`a as sym, 1 3 8 as time, 10 20 30 as bid)
    /// > vaquita::aj(trades, quotes, `sym`time, direction="nearest", tolerance=5).bid
    /// [20,30,]
    "vaquita::aj(leftTable: table, rightTable: table, matchingCols: strings, \
        [rightMatchingCols: strings], [direction: string = 'backward'], [tolerance], \
        [allowExactMatches: bool = true]) -> table", Volatile, join,
        intrinsic = Intrinsic::AsOfJoinWithOptions;
    /// Every left row beside aggregates of the right rows whose time is within `window` of its own,
    /// both ends included.
    /// > trades = table(`a`a as sym, 4 9 as time)
    /// > quotes = table(`a`a`a as sym, 1 3 8 as time, 10 20 30 as bid)
    /// > wj(trades, quotes, -2:0, <sum(bid) as total>, `sym`time).total
    /// [20,30]
    "wj(leftTable: table, rightTable: table, window: pair, aggs, matchingCols, \
        [rightMatchingCols]) -> table", Volatile, join, intrinsic = Intrinsic::WindowJoin;
    /// As `wj`, but each window starts with the one row that was current at its start.
    /// > trades = table(`a`a as sym, 4 9 as time)
    /// > quotes = table(`a`a`a as sym, 1 3 8 as time, 10 20 30 as bid)
    /// > pwj(trades, quotes, -2:0, <sum(bid) as total>, `sym`time).total
    /// [30,50]
    "pwj(leftTable: table, rightTable: table, window: pair, aggs, matchingCols, \
        [rightMatchingCols]) -> table", Volatile, join, intrinsic = Intrinsic::PrevailingWindowJoin;
    /// In `group by`, consecutive windows of `duration` over `X`. Windows without a result are
    /// filled by `fill`: `"prev"`, `"post"`, `"linear"`, `"null"`, `"none"` or a number.
    /// > t = table(09:30m + 0 0 2 as minute, 10 20 5 as qty)
    /// > (select sum(qty) as total from t group by interval(minute, 1m, 0)).total
    /// [30,0,5]
    "interval(X, duration, fill, [step], [explicitOffset = false], [closed], [label], \
        [origin]) -> X", Volatile, |_| Err(error!("it can be used only as a key of group by")),
        intrinsic = Intrinsic::Interval;
    /// First in a select list with `context by`, gives a row for each `step` of time, rows or
    /// volume, or for each listed window. An aggregate covers the step, a moving function its own
    /// window, and a plain column gives its last value.
    /// > t = table(`a`a`a as sym, 09:30:00 + 0 30 70 as time, 10 20 5 as qty)
    /// > (select roll(time, 1m), sum(qty) as total from t context by sym).total
    /// [30,5]
    "roll(X, step, [stepType = 'time'], [fill = 'none'], [closed = 'left'], \
        [origin = 'start_day'], [exclude], [label]) -> X", Volatile, roll,
        intrinsic = Intrinsic::Roll;
}

fn roll(_: &mut Call) -> Result<Value> {
    Err(error!("it can be used only as the first item of a select list, with context by"))
}

fn join(call: &mut Call) -> Result<Value> {
    let side =
        |index: usize| call.table(index).map(|table| (table.clone(), call.label(index).cloned()));
    let tables = [side(0)?, side(1)?];
    let kind = JoinCall::of(call.builtin).ok_or_else(|| error!("this is not a join"))?;
    let is_filter = |index: usize| index >= 4 && kind.takes_filters();
    let code = |(index, value): (usize, &Value)| match (value, call.written.get(index)) {
        (Value::Code(condition), _) if is_filter(index) => Expr::clone(condition),
        (_, Some(condition)) if is_filter(index) => condition.clone(),
        _ => Expr::constant(value.clone()),
    };
    let rest: Vec<Expr> = call.args.iter().enumerate().skip(2).map(code).collect();
    sql::join(call.host, call.builtin, tables, &rest)
}
