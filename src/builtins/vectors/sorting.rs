//! Sorting and ranking.

use super::typed_elements;
use crate::builtins::find;
use crate::builtins::shared::{columns_at, in_form_of, in_place, lifted_type, sort_keys};
use crate::builtins::stats::{ranking, series_columns, within_each_row};
use crate::column::{Column, ColumnType, Native, Offsets, Scalar, Type};
use crate::error::Result;
use crate::function::lift::{self, Over, Shape};
use crate::function::{Call, Property, builtins};
use crate::kernels::compare::true_rows;
use crate::kernels::search::positions;
use crate::kernels::select::are_null;
use crate::kernels::sort::ranks::ranks;
use crate::kernels::sort::{self, sort_rows, sorted};
use crate::kernels::stats::order::Ties;
use crate::value::Value;

builtins! {
    /// The elements in order. Null is lowest.
    /// > sort([3, NULL, 1])
    /// [,1,3]
    "sort(X, [ascending: bool = true]) -> X", Window, sort_values;
    /// Sorts in place.
    /// > lots = 3 9 1
    /// > sort!(lots, false); lots
    /// [9,3,1]
    "sort!(X, [ascending: bool = true]) -> X", Mutating, |call| in_place(call, sort_values);
    /// The positions that would sort a vector, or several vectors of a tuple together. Equal
    /// elements keep their order.
    /// > isort(30 10 20 10)
    /// [1,3,2,0]
    "isort(X, [ascending: numbers = true]) -> INT",
        Window, |call| Ok(positions(order(call)?).into()), result_type = |_| Ok(Type::Int.into());
    /// The elements of `indices`, in the order that would sort `X`.
    /// > isort!(30 10 20, true, 0 1 2)
    /// [1,2,0]
    "isort!(X, ascending: numbers, indices: vector) -> indices", General, reorder_indices;
    /// The first `top` positions that `isort` gives.
    /// > isortTop(30 10 20, 2, false)
    /// [0,2]
    "isortTop(X, top: integer, [ascending: numbers = true]) -> INT", General, top_positions;
    /// Whether the elements are in order.
    /// > isSorted(9 5 5, false)
    /// true
    "isSorted(X, [ascending: bool = true]) -> BOOL",
        Aggregate, |call| is_sorted(call, call.flag("ascending")?);
    /// Whether the elements never fall.
    /// > isMonotonicIncreasing(1 1 4)
    /// true
    "isMonotonicIncreasing(X) -> BOOL", Aggregate, |call| is_sorted(call, true),
        aliases = "isMonotonic";
    /// Whether the elements never rise.
    /// > isMonotonicDecreasing(4 1 2)
    /// false
    "isMonotonicDecreasing(X) -> BOOL", Aggregate, |call| is_sorted(call, false);
    /// The `k`th least value, counting from 1 and passing over nulls.
    /// > searchK([30, NULL, 10, 20], 2)
    /// 20
    "searchK(X, k: integer) -> X", Aggregate, kth_least;
    /// Each element's rank from 0, or its group among `groupNum`. Ties get the "min", "max",
    /// "average" or "first" rank.
    /// > rank(30 10 30 40)
    /// [1,0,1,3]
    "rank(X, [ascending: bool = true], [groupNum: integer], [ignoreNA: bool = true], \
        [tiesMethod: string = 'min'], [percent: bool = false], [precision: integer]) -> numbers",
        Window, |call| rank(call, Ties::Min),
        segmented = |call, series| rank_series(call, series, Ties::Min),
        result_type = |call| rank_type(call, Ties::Min);
    /// Each element's rank from 0, with no gaps after ties.
    /// > denseRank(30 10 30 40)
    /// [1,0,1,2]
    "denseRank(X, [ascending: bool = true], [ignoreNA: bool = true], \
        [percent: bool = false]) -> numbers", Window, |call| rank(call, Ties::Dense),
        segmented = |call, series| rank_series(call, series, Ties::Dense),
        result_type = |call| rank_type(call, Ties::Dense);
    /// As `rank`, within each row.
    /// > rowRank(arrayVector(3 5, 30 10 30 2 1))
    /// [[1,0,1],[1,0]]
    "rowRank(X, [ascending: bool = true], [groupNum: integer], [ignoreNA: bool = true], \
        [tiesMethod: string = 'min'], [percent: bool = false], [precision: integer]) -> numbers",
        Elementwise, |call| row_rank(call, Ties::Min), properties = &[Property::AfterPivot],
        of_row = || find("rank"), result_type = |call| row_rank_type(call, Ties::Min);
    /// As `denseRank`, within each row.
    /// > rowDenseRank(arrayVector(3 5, 10 10 30 2 1))
    /// [[0,0,1],[1,0]]
    "rowDenseRank(X, [ascending: bool = true], [ignoreNA: bool = true], \
        [percent: bool = false]) -> numbers", Elementwise, |call| row_rank(call, Ties::Dense),
        properties = &[Property::AfterPivot], of_row = || find("denseRank"),
        result_type = |call| row_rank_type(call, Ties::Dense);
    /// Where `score` stands among the values, from 0 to 100, by the method "excel", "rank",
    /// "strict", "weak" or "mean".
    /// > percentileRank(10 20 30 40, 30, "weak")
    /// 75
    "percentileRank(X: numbers, score: number, [method: string = 'excel']) -> DOUBLE",
        Aggregate, percentile_rank;
    /// Replaces the lowest and highest shares of the values with the nearest that remain.
    /// > winsorize(1 20 30 40 900, 0.2)
    /// [20,20,30,40,40]
    "winsorize(X, limit: numbers, [inclusive: numbers = true], [nanPolicy: string = 'upper']) -> X",
        Window, winsorize;
    /// As `winsorize`, in place.
    /// > lots = 1 20 30 40 900
    /// > winsorize!(lots, [0, 0.2]); lots
    /// [1,20,30,40,40]
    "winsorize!(X, limit: numbers, [inclusive: numbers = true], \
        [nanPolicy: string = 'upper']) -> X", Mutating, |call| in_place(call, winsorize);
}

fn sort_values(call: &mut Call) -> Result<Value> {
    let ascending = call.flag("ascending")?;
    match call.arg(0) {
        scalar @ Value::Scalar(_) => Ok(scalar.clone()),
        other => in_form_of(other, sorted(&typed_elements(call, 0)?, ascending)?),
    }
}

fn order(call: &Call) -> Result<Vec<u32>> {
    let columns = if lift::matrix(call.arg(0)).is_some() {
        vec![call.column(0)?]
    } else {
        columns_at(call, 0)?
    };
    sort_rows(&sort_keys(call, columns, call.position("ascending"))?)
}

fn reorder_indices(call: &mut Call) -> Result<Value> {
    let (rows, indices) = (order(call)?, call.vector("indices")?);
    if rows.len() != indices.len() {
        return Err(call.wrong("indices", "as long as X"));
    }
    Ok(indices.take(&rows).into())
}

fn top_positions(call: &mut Call) -> Result<Value> {
    let mut rows = order(call)?;
    rows.truncate(call.positive("top")?);
    Ok(positions(rows).into())
}

fn kth_least(call: &mut Call) -> Result<Value> {
    let rank = call.positive("k")? - 1;
    lift::reduce(&call.args[..1], Over::Anything, |x| {
        let known = x[0].take(&true_rows(&are_null(&x[0], false)));
        Ok(sorted(&known, true)?.get(rank))
    })
}

fn is_sorted(call: &Call, ascending: bool) -> Result<Value> {
    lift::reduce(&call.args[..1], Over::Anything, |x| Ok(sort::is_sorted(&x[0], ascending)?.into()))
}

fn ranker(call: &Call, ties: Ties) -> Result<impl Fn(&Column, &Offsets) -> Result<Column> + use<>> {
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
    let ty = rank_type(call, ties)?.element;
    Ok(move |values: &Column, series: &Offsets| {
        Column::from_ranges(ty, series, &|series, rows| {
            Column::from(ranks(&values.slice(rows), series, ranking, groups, tolerance)?).cast(ty)
        })
    })
}

fn rank_type(call: &Call, ties: Ties) -> Result<ColumnType> {
    Ok(if ranking(call, ties)?.is_whole() { Type::Int } else { Type::Double }.into())
}

fn row_rank_type(call: &Call, ties: Ties) -> Result<ColumnType> {
    lifted_type(&call.args[..1], rank_type(call, ties)?.element)
}

fn rank(call: &Call, ties: Ties) -> Result<Value> {
    let values = if let Value::Dict(dict) = call.arg(0) {
        lift::dict_values(&dict.read())?
    } else {
        call.arg(0).clone()
    };
    let ranker = ranker(call, ties)?;
    lift::series(Shape::Window, Over::Anything, &[values], &mut |x, series| ranker(&x[0], series))
}

fn rank_series(call: &Call, series: &Offsets, ties: Ties) -> Result<Option<Column>> {
    series_columns(call, series).map(|x| ranker(call, ties)?(&x[0], series)).transpose()
}

fn row_rank(call: &Call, ties: Ties) -> Result<Value> {
    within_each_row(call, ranker(call, ties)?)
}

/// How `percentileRank` counts the values that equal the score.
#[derive(Clone, Copy)]
enum Standing {
    Excel,
    Rank,
    Strict,
    Weak,
    Mean,
}

fn percentile_rank(call: &mut Call) -> Result<Value> {
    let methods = [
        ("excel", Standing::Excel),
        ("rank", Standing::Rank),
        ("strict", Standing::Strict),
        ("weak", Standing::Weak),
        ("mean", Standing::Mean),
    ];
    let (score, method) = (call.float("score")?, call.choice("method", &methods)?);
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
            Standing::Strict => start as f64 / count,
            Standing::Weak => end as f64 / count,
            Standing::Mean => (start + end) as f64 / 2.0 / count,
            Standing::Rank => (start + end + usize::from(end > start)) as f64 / 2.0 / count,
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

/// Where `winsorize` puts nulls among the values.
#[derive(Clone, Copy)]
enum Nulls {
    Highest,
    Lowest,
    Refused,
    Omitted,
}

fn winsorize(call: &mut Call) -> Result<Value> {
    let sides = |name: &str| match *call.column(name)?.to_f64s()? {
        [both] if (0.0..=1.0).contains(&both) => Ok([both; 2]),
        [low, high] if [low, high].iter().all(|side| (0.0..=1.0).contains(side)) => Ok([low, high]),
        _ => Err(call.wrong(name, "one or two values from 0 to 1")),
    };
    let limits = sides("limit")?;
    let inclusive = if call.has("inclusive") { sides("inclusive")? } else { [1.0; 2] };
    let policies = [
        ("upper", Nulls::Highest),
        ("lower", Nulls::Lowest),
        ("raise", Nulls::Refused),
        ("omit", Nulls::Omitted),
    ];
    let policy = call.choice("nanPolicy", &policies)?;
    lift::columnwise(call.arg(0), Over::Numbers, |values| {
        let mut order = sort_rows(&[(values.clone(), true)])?;
        let nulls = true_rows(&are_null(values, true)).len();
        match policy {
            Nulls::Highest => order.rotate_left(nulls),
            Nulls::Omitted => order = order.split_off(nulls),
            Nulls::Refused if nulls > 0 => {
                return Err(call.wrong(0, "without nulls when nanPolicy is \"raise\""));
            }
            _ => {}
        }
        let mut sources = lift::matrices::all_rows(values.len());
        for (limit, inclusive) in limits.into_iter().zip(inclusive) {
            let exact = limit * order.len() as f64;
            let masked = (if inclusive == 0.0 { exact.round() } else { exact } as usize)
                .min(order.len().saturating_sub(1));
            for &row in &order[..masked] {
                sources[row as usize] = sources[order[masked] as usize];
            }
            order.reverse();
        }
        Ok(values.take(&sources))
    })
}
