//! Sorting and ranking.

use super::{columns_at, in_form_of, in_place, typed_elements};
use crate::builtins::find;
use crate::builtins::stats::{ranking, within_each_row};
use crate::column::{Column, Native, Scalar, Type};
use crate::error::Result;
use crate::function::lift::{self, Over};
use crate::function::{Call, Property, builtins};
use crate::kernels::compare::true_rows;
use crate::kernels::search::positions;
use crate::kernels::select::are_null;
use crate::kernels::sort::{self, ranks, sort_rows, sorted};
use crate::kernels::stats::order::Ties;
use crate::value::Value;

builtins! {
    /// The elements in order. Null is lowest.
    "sort(X, [ascending=true])", Window, sort_values;
    /// Sorts in place.
    "sort!(X, [ascending=true])", Mutating, |call| in_place(call, sort_values);
    /// The positions that would sort a vector, or several vectors of a tuple together. Equal elements keep their order.
    "isort(X, [ascending=true])", Window, |call| Ok(positions(order(call, 1)?).into());
    /// The elements of `indices`, in the order that would sort `X`.
    "isort!(X, ascending, indices)", General, |call| {
        let (rows, indices) = (order(call, 1)?, call.vector(2)?);
        if rows.len() == indices.len() { Ok(indices.take(&rows).into()) } else { Err(call.wrong(2, "as long as X")) }
    };
    /// The first `top` positions that `isort` gives.
    "isortTop(X, top, [ascending=true])", General, |call| {
        let mut rows = order(call, 2)?;
        rows.truncate(call.positive(1)?);
        Ok(positions(rows).into())
    };
    /// Whether the elements are in order.
    "isSorted(X, [ascending=true])", Aggregate, |call| is_sorted(call, call.optional(1, Call::bool)?.unwrap_or(true));
    /// Whether the elements never fall.
    "isMonotonicIncreasing(X)", Aggregate, |call| is_sorted(call, true), aliases = "isMonotonic";
    /// Whether the elements never rise.
    "isMonotonicDecreasing(X)", Aggregate, |call| is_sorted(call, false);
    /// The `k`th least value, counting from 1 and passing over nulls.
    "searchK(X, k)", Aggregate, |call| {
        let rank = call.positive(1)? - 1;
        lift::reduce(&call.args[..1], Over::Anything, |x| Ok(sorted(&x[0].take(&true_rows(&are_null(&x[0], false))), true)?.get(rank)))
    };
    /// Each element's rank from 0, or its group among `groupNum`. Ties get the "min", "max", "average" or "first" rank.
    "rank(X, [ascending=true], [groupNum], [ignoreNA=true], [tiesMethod='min'], [percent=false], [precision])", Window, |call| rank(call, Ties::Min);
    /// Each element's rank from 0, with no gaps after ties.
    "denseRank(X, [ascending=true], [ignoreNA=true], [percent=false])", Window, |call| rank(call, Ties::Dense);
    /// As `rank`, within each row.
    "rowRank(X, [ascending=true], [groupNum], [ignoreNA=true], [tiesMethod='min'], [percent=false], [precision])", Elementwise, |call| row_rank(call, Ties::Min),
        properties = &[Property::AfterPivot], of_row = || find("rank");
    /// As `denseRank`, within each row.
    "rowDenseRank(X, [ascending=true], [ignoreNA=true], [percent=false])", Elementwise, |call| row_rank(call, Ties::Dense),
        properties = &[Property::AfterPivot], of_row = || find("denseRank");
    /// Where `score` stands among the values, from 0 to 100, by the method "excel", "rank", "strict", "weak" or "mean".
    "percentileRank(X, score, [method='excel'])", Aggregate, percentile_rank;
    /// Replaces the lowest and highest shares of the values with the nearest that remain.
    "winsorize(X, limit, [inclusive=true], [nanPolicy='upper'])", Window, winsorize;
    /// As `winsorize`, in place.
    "winsorize!(X, limit, [inclusive=true], [nanPolicy='upper'])", Mutating, |call| in_place(call, winsorize);
}

fn sort_values(call: &mut Call) -> Result<Value> {
    let ascending = call.optional(1, Call::bool)?.unwrap_or(true);
    match call.arg(0) {
        scalar @ Value::Scalar(_) => Ok(scalar.clone()),
        other => in_form_of(other, sorted(&typed_elements(call, 0)?, ascending)?),
    }
}

/// Reads one direction for all the keys, or one for each.
pub(in crate::builtins) fn sort_keys(
    call: &Call,
    columns: Vec<Column>,
    ascending_at: usize,
) -> Result<Vec<(Column, bool)>> {
    let directions =
        call.optional(ascending_at, Call::column)?.unwrap_or_else(|| Column::from_bools([true]));
    if directions.len() != 1 && directions.len() != columns.len() {
        return Err(call.wrong(ascending_at, "true or false, or one of them for each vector"));
    }
    Ok(columns
        .into_iter()
        .zip(directions.to_i64s()?.iter().cycle().map(|&direction| direction != 0))
        .collect())
}

fn order(call: &Call, ascending_at: usize) -> Result<Vec<u32>> {
    let columns = if lift::matrix(call.arg(0)).is_some() {
        vec![call.column(0)?]
    } else {
        columns_at(call, 0)?
    };
    sort_rows(&sort_keys(call, columns, ascending_at)?)
}

fn is_sorted(call: &Call, ascending: bool) -> Result<Value> {
    lift::reduce(&call.args[..1], Over::Anything, |x| Ok(sort::is_sorted(&x[0], ascending)?.into()))
}

fn ranker(call: &Call, ties: Ties) -> Result<impl Fn(&Column) -> Result<Column> + use<>> {
    let ranking = ranking(call, ties)?;
    let groups = call.optional("groupNum", Call::positive)?;
    let tolerance = match call.optional("precision", Call::int)? {
        Some(places @ 1..=15) if ranking.ties != Ties::First => Some(10_f64.powi(-places as i32)),
        Some(_) => {
            return Err(
                call.wrong("precision", "from 1 to 15, with a tiesMethod other than \"first\"")
            );
        }
        None => None,
    };
    let ty = if ranking.is_whole() { Type::Int } else { Type::Double };
    Ok(move |values: &Column| Column::from(ranks(values, ranking, groups, tolerance)?).cast(ty))
}

fn rank(call: &Call, ties: Ties) -> Result<Value> {
    let values = if let Value::Dict(dict) = call.arg(0) {
        lift::dict_values(&dict.read())?
    } else {
        call.arg(0).clone()
    };
    lift::columnwise(&values, Over::Anything, ranker(call, ties)?)
}

fn row_rank(call: &Call, ties: Ties) -> Result<Value> {
    within_each_row(call, ranker(call, ties)?)
}

fn percentile_rank(call: &mut Call) -> Result<Value> {
    let score = call.float(1)?;
    let methods = ["excel", "rank", "strict", "weak", "mean"].map(|method| (method, method));
    let method = if call.has(2) { call.choice(2, &methods)? } else { "excel" };
    lift::reduce(&call.args[..1], Over::Numbers, |x| {
        let ascending = sorted(&x[0], true)?;
        let values: Vec<f64> =
            ascending.to_f64s()?.iter().copied().filter(|value| !value.is_null()).collect();
        let count = values.len() as f64;
        let around = |score: f64| {
            (values.partition_point(|&x| x < score), values.partition_point(|&x| x <= score))
        };
        let excel = |score: f64| match around(score) {
            (0, end) if end == values.len() => 1.0,
            (start, end) => start as f64 / (count - (end - start) as f64),
        };
        let (start, end) = around(score);
        let share = match method {
            "strict" => start as f64 / count,
            "weak" => end as f64 / count,
            "mean" => (start + end) as f64 / 2.0 / count,
            "rank" => (start + end + usize::from(end > start)) as f64 / 2.0 / count,
            _ if start < end => excel(score),
            _ if start == 0 || start == values.len() => f64::NAN,
            _ => {
                let (low, high) = (values[start - 1], values[start]);
                excel(low) + (excel(high) - excel(low)) * (score - low) / (high - low)
            }
        };
        Ok(if share.is_finite() { (share * 100.0).into() } else { Scalar::null(Type::Double) })
    })
}

fn winsorize(call: &mut Call) -> Result<Value> {
    let sides = |index: usize| match *call.column(index)?.to_f64s()? {
        [both] if (0.0..=1.0).contains(&both) => Ok([both; 2]),
        [low, high] if [low, high].iter().all(|side| (0.0..=1.0).contains(side)) => Ok([low, high]),
        _ => Err(call.wrong(index, "one or two values from 0 to 1")),
    };
    let (limits, inclusive) = (sides(1)?, if call.has(2) { sides(2)? } else { [1.0; 2] });
    let policies = ["upper", "lower", "raise", "omit"].map(|policy| (policy, policy));
    let policy = if call.has(3) { call.choice(3, &policies)? } else { "upper" };
    lift::columnwise(call.arg(0), Over::Numbers, |values| {
        let mut order = sort_rows(&[(values.clone(), true)])?;
        let nulls = true_rows(&are_null(values, true)).len();
        match policy {
            "upper" => order.rotate_left(nulls),
            "omit" => order = order.split_off(nulls),
            "raise" if nulls > 0 => {
                return Err(call.wrong(0, "without nulls when nanPolicy is \"raise\""));
            }
            _ => {}
        }
        let mut sources = lift::matrices::all_rows(values.len());
        for (limit, inclusive) in limits.into_iter().zip(inclusive) {
            let exact = limit * order.len() as f64;
            let masked = (if inclusive == 0.0 { exact.round() } else { exact } as usize)
                .min(order.len().saturating_sub(1));
            order[..masked]
                .iter()
                .for_each(|&row| sources[row as usize] = sources[order[masked] as usize]);
            order.reverse();
        }
        Ok(values.take(&sources))
    })
}
