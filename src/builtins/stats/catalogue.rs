//! Each statistic: which accumulator computes it for a given type and options, and the type of its
//! result.

use std::marker::PhantomData;

use super::arguments::{TypedCall, named_quantile, ranking};
use crate::column::{Column, NULL_I64, Type};
use crate::error::{Result, bail};
use crate::function::Call;
use crate::function::lift::Over;
use crate::kernels::compare::{Comparison, truths};
use crate::kernels::select::{are_null, mask};
use crate::kernels::stats::accumulator::Recomputed;
use crate::kernels::stats::association::{kendall, spearman};
use crate::kernels::stats::compute_type::{Amount, ComputeType, with_compute_type};
use crate::kernels::stats::extremes::{Extreme, ExtremeAt};
use crate::kernels::stats::measure::{
    Measure, Needs, accumulated, prepared, recomputed, summarised,
};
use crate::kernels::stats::moments::{Comoments, Geometry, Moments, Weighted, root};
use crate::kernels::stats::order::{self, DistinctCount, NewestRank, Quantile, RecordRun, Ties};
use crate::kernels::stats::summary::*;

type Made = Result<Box<dyn Measure>>;

/// A statistic, whatever form it is used in.
#[derive(Clone, Copy)]
pub struct Statistic {
    /// How many of the leading arguments are its data.
    pub arity: usize,
    pub over: Over,
    /// Whether a window reports before it is full.
    pub eager: bool,
    /// Whether it only tells values from nulls, so that columns of any types can be mixed.
    pub ignores_type: bool,
    pub make: fn(&TypedCall) -> Made,
}

const fn of_numbers(arity: usize, make: fn(&TypedCall) -> Made) -> Statistic {
    Statistic { arity, over: Over::Numbers, eager: false, ignores_type: false, make }
}

const fn of_anything(make: fn(&TypedCall) -> Made) -> Statistic {
    Statistic { over: Over::Anything, ..of_numbers(1, make) }
}

fn real<S: Summary>(report: impl Fn(&S) -> f64 + Send + Sync + 'static) -> Made {
    Ok(summarised(Type::Double, report))
}

/// The type of a sum of integers or decimals.
fn sum_type(ty: Type) -> Result<Type> {
    Ok(match ty {
        Type::Decimal32(scale) => Type::Decimal64(scale),
        Type::Decimal64(scale) | Type::Decimal128(scale) => Type::Decimal128(scale),
        Type::Bool => Type::Int,
        // It is stored as an integer, with its unit packed in.
        Type::Duration => bail!("expected numbers, not {ty}"),
        _ => Type::Long,
    })
}

pub fn sum(ty: Type) -> Made {
    Ok(match sum_type(ty)? {
        _ if ty.is_floating() => summarised(Type::Double, Total::<1>::sum),
        wide @ Type::Decimal128(_) => summarised(wide, ExactSum::<i128>::sum),
        narrow => summarised(narrow, ExactSum::<i64>::sum),
    })
}

pub const SUM: Statistic = of_numbers(1, |typed| sum(typed.ty));
pub const SUM2: Statistic = of_numbers(1, |_| real(Total::<2>::sum));
pub const SUM3: Statistic = of_numbers(1, |_| real(Total::<3>::sum));
pub const SUM4: Statistic = of_numbers(1, |_| real(Total::<4>::sum));
pub const MEAN: Statistic = of_numbers(1, |typed| {
    if !typed.ty.is_decimal() {
        return real(Total::<1>::mean);
    }
    let unit = 10_f64.powi(typed.ty.scale().into());
    real(move |total: &Total| total.mean_of_decimals(unit))
});
pub const ROOT_MEAN_SQUARE: Statistic = of_numbers(1, |_| real(Total::<2>::root_mean));
pub const PRODUCT: Statistic = of_numbers(1, |typed| {
    if typed.ty.is_integral() || typed.ty == Type::Bool {
        Ok(summarised(Type::Long, Product::<i64>::product))
    } else {
        real(Product::<f64>::product)
    }
});

/// Zero where there is a value, and null where there is none.
fn presence(column: &Column) -> Result<Column> {
    mask(&Column::from_bools([false]), &are_null(column, true))
}

pub const COUNT: Statistic = Statistic {
    eager: true,
    ignores_type: true,
    ..of_anything(|typed| {
        let of_integers = || summarised(Type::Int, |count: &Count<i64>| count.0);
        Ok(match typed.ty {
            ty if ty.is_floating() => summarised(Type::Int, |count: &Count<f64>| count.0),
            ty if ty.is_integral() || ty.is_temporal() => of_integers(),
            _ => prepared(of_integers(), presence),
        })
    })
};
pub const SIZE: Statistic = Statistic {
    ignores_type: true,
    ..of_anything(|_| {
        Ok(prepared(summarised(Type::Int, |rows: &Truths| rows.falses + rows.nulls), presence))
    })
};

/// One end of some rows.
#[derive(Clone, Copy, PartialEq)]
pub enum End {
    First,
    Last,
}

fn extreme<const MAX: bool>(typed: &TypedCall) -> Made {
    Ok(with_compute_type!(typed.ty, T => summarised(typed.ty, Extreme::<T, MAX>::value)))
}

fn extreme_at<const MAX: bool>(typed: &TypedCall, end: End) -> Made {
    Ok(with_compute_type!(typed.ty, T => match end {
        End::First => summarised(Type::Int, ExtremeAt::<T, MAX>::first),
        End::Last => summarised(Type::Int, ExtremeAt::<T, MAX>::last),
    }))
}

pub const MAX: Statistic = of_anything(extreme::<true>);
pub const MIN: Statistic = of_anything(extreme::<false>);
pub const MAX_AT: Statistic = of_anything(|typed| extreme_at::<true>(typed, End::First));
pub const MIN_AT: Statistic = of_anything(|typed| extreme_at::<false>(typed, End::First));
pub const LAST_MAX_AT: Statistic = of_anything(|typed| extreme_at::<true>(typed, End::Last));
pub const LAST_MIN_AT: Statistic = of_anything(|typed| extreme_at::<false>(typed, End::Last));
pub const FIRST_VALID_AT: Statistic =
    of_anything(|_| Ok(prepared(summarised(Type::Int, ExtremeAt::<i64, true>::first), presence)));
pub const LAST_VALID_AT: Statistic =
    of_anything(|_| Ok(prepared(summarised(Type::Int, ExtremeAt::<i64, true>::last), presence)));

fn end<const VALID: bool>(typed: &TypedCall, end: End) -> Made {
    let measure = with_compute_type!(typed.ty, T => match end {
        End::First => summarised(typed.ty, EndRow::<T, false, VALID>::value),
        End::Last => summarised(typed.ty, EndRow::<T, true, VALID>::value),
    });
    let Some(unwanted) = typed.call.optional("k", Call::scalar)? else { return Ok(measure) };
    let unwanted = Column::repeat(unwanted, 1)?;
    Ok(prepared(measure, move |values| mask(values, &Comparison::Eq.columns(values, &unwanted)?)))
}

pub const FIRST: Statistic = of_anything(|typed| end::<false>(typed, End::First));
pub const LAST: Statistic = of_anything(|typed| end::<false>(typed, End::Last));
pub const FIRST_VALID: Statistic = of_anything(|typed| end::<true>(typed, End::First));
pub const LAST_VALID: Statistic = of_anything(|typed| end::<true>(typed, End::Last));

type Spread = Moments<false>;

pub const VARIANCE: Statistic = of_numbers(1, |_| real(Spread::variance));
pub const POPULATION_VARIANCE: Statistic = of_numbers(1, |_| real(Spread::population_variance));
pub const DEVIATION: Statistic = of_numbers(1, |_| real(|spread: &Spread| root(spread.variance())));
pub const POPULATION_DEVIATION: Statistic =
    of_numbers(1, |_| real(|spread: &Spread| root(spread.population_variance())));
pub const STANDARD_ERROR: Statistic = of_numbers(1, |_| real(Spread::standard_error));
pub const SKEW: Statistic = of_numbers(1, |typed| {
    let biased = typed.call.flag("biased")?;
    real(move |shape: &Moments<true>| shape.skew(biased))
});
pub const KURTOSIS: Statistic = of_numbers(1, |typed| {
    let biased = typed.call.flag("biased")?;
    real(move |shape: &Moments<true>| shape.kurtosis(biased))
});

pub const CORRELATION: Statistic = of_numbers(2, |_| real(Comoments::correlation));
pub const COVARIANCE: Statistic = of_numbers(2, |_| real(Comoments::covariance));
pub const POPULATION_COVARIANCE: Statistic =
    of_numbers(2, |_| real(Comoments::population_covariance));
pub const SLOPE: Statistic = of_numbers(2, |_| real(Comoments::slope));
pub const WEIGHTED_SUM: Statistic = of_numbers(2, |_| real(Weighted::sum));
pub const WEIGHTED_MEAN: Statistic = of_numbers(2, |_| real(Weighted::mean));
pub const EUCLIDEAN: Statistic = of_numbers(2, |_| real(Geometry::euclidean));
pub const TANIMOTO: Statistic = of_numbers(2, |_| real(Geometry::tanimoto));
pub const COSINE: Statistic = of_numbers(2, |_| real(Geometry::cosine));
pub const SPEARMAN: Statistic = of_numbers(2, |_| Ok(recomputed(Type::Double, spearman)));
pub const KENDALL: Statistic = of_numbers(2, |_| Ok(recomputed(Type::Double, kendall)));

fn quantile(quantile: Quantile) -> Made {
    Ok(accumulated(
        Type::Double,
        Needs::Ranks(quantile),
        Recomputed::new(move |values| quantile.of(values)),
        quantile,
        quantile,
    ))
}

pub const MEDIAN: Statistic = of_numbers(1, |_| quantile(Quantile::MEDIAN));
pub const PERCENTILE: Statistic =
    of_numbers(1, |typed| quantile(named_quantile(typed.call, "percent", 100.0)?));
pub const QUANTILE: Statistic =
    of_numbers(1, |typed| quantile(named_quantile(typed.call, "q", 1.0)?));
pub const ABSOLUTE_DEVIATION: Statistic = of_numbers(1, |typed| {
    let about_median = typed.call.flag("useMedian")?;
    Ok(recomputed(Type::Double, move |values| order::absolute_deviation(values, about_median)))
});
pub const MODE: Statistic = of_anything(|typed| {
    Ok(with_compute_type!(typed.ty, T => recomputed(typed.ty, order::mode::<T>)))
});
pub const DISTINCT_COUNT: Statistic = of_anything(|typed| {
    let ignore_nulls = typed.call.flag("ignoreNull")?;
    with_compute_type!(typed.ty, T => distinct_count::<T>(ignore_nulls))
});

fn distinct_count<T: ComputeType>(ignore_nulls: bool) -> Made {
    let whole = Recomputed::new(move |values: &[T]| {
        let mut values = if ignore_nulls { order::valid(values) } else { values.to_vec() };
        values.sort_unstable_by(T::order);
        values.chunk_by(|a, b| a.order(b).is_eq()).count() as i64
    });
    let growing = DistinctCount::<T> { ignore_nulls, values: PhantomData };
    Ok(accumulated(Type::Int, Needs::DistinctValues, whole.clone(), growing, whole))
}

fn newest_rank(typed: &TypedCall, ties: Ties) -> Made {
    let ranking = ranking(typed.call, ties)?;
    let result = if ranking.is_whole() { Type::Int } else { Type::Double };
    Ok(with_compute_type!(typed.ty, T => {
        let rank = || NewestRank::<T>(ranking, PhantomData);
        accumulated(result, Needs::Rows, rank(), rank(), rank())
    }))
}

pub const RANK: Statistic = of_anything(|typed| newest_rank(typed, Ties::Min));
pub const DENSE_RANK: Statistic = of_anything(|typed| newest_rank(typed, Ties::Dense));

fn record_run(typed: &TypedCall, highest: bool) -> Made {
    fn of<T: ComputeType>(highest: bool) -> Made {
        let run = || RecordRun::<T> { highest, values: PhantomData };
        Ok(accumulated(Type::Int, Needs::Rows, run(), run(), run()))
    }
    if typed.ty.is_integral() || typed.ty.is_temporal() {
        of::<i64>(highest)
    } else {
        of::<f64>(highest)
    }
}

pub const HIGHEST_FOR: Statistic = of_numbers(1, |typed| record_run(typed, true));
pub const LOWEST_FOR: Statistic = of_numbers(1, |typed| record_run(typed, false));

fn streak(ty: Type, best: bool) -> Made {
    fn of<T: Amount>(result: Type, best: bool) -> Made {
        Ok(summarised(result, move |runs: &Streaks<T>| if best { runs.best } else { runs.current }))
    }
    match sum_type(ty)? {
        _ if ty.is_floating() => of::<f64>(Type::Double, best),
        wide @ Type::Decimal128(_) => of::<i128>(wide, best),
        narrow => of::<i64>(narrow, best),
    }
}

pub const STREAK: Statistic = of_numbers(1, |typed| streak(typed.ty, false));
pub const BEST_STREAK: Statistic = of_numbers(1, |typed| streak(typed.ty, true));
pub const DRAWDOWN: Statistic = of_numbers(1, |typed| {
    if typed.call.flag("ratio")? { real(Drawdown::ratio) } else { real(Drawdown::amount) }
});

fn logical(report: fn(&Truths) -> i64) -> Made {
    Ok(prepared(summarised(Type::Bool, report), |values| Ok(truths(values)?.into_owned())))
}

fn unless_all_null(rows: &Truths, truth: bool) -> i64 {
    if rows.trues + rows.falses == 0 { NULL_I64 } else { truth.into() }
}

pub const ALL: Statistic = of_numbers(1, |_| logical(|rows| (rows.falses == 0).into()));
pub const ANY: Statistic = of_numbers(1, |_| logical(|rows| (rows.trues > 0).into()));
pub const AND: Statistic =
    of_numbers(1, |_| logical(|rows| unless_all_null(rows, rows.falses == 0)));
pub const OR: Statistic = of_numbers(1, |_| logical(|rows| unless_all_null(rows, rows.trues > 0)));
pub const XOR: Statistic =
    of_numbers(1, |_| logical(|rows| unless_all_null(rows, rows.trues % 2 == 1)));
