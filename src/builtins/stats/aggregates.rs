//! Aggregates that treat some forms in their own way, or that give more than one number.

use super::arguments::interpolation;
use super::catalogue::{self, End, Statistic};
use super::{TypedCall, forms};
use crate::builtins::shared::columns_at;
use crate::column::{
    Arrays, Column, ColumnType, Frame, NO_ROW, NULL_F64, Native, Scalar, Type, memory,
};
use crate::error::{Result, bail};
use crate::function::lift::{self, Over, Shape};
use crate::function::{Call, Intrinsic, builtins};
use crate::kernels::arithmetic::Arithmetic::{Mul, Ratio, Sub};
use crate::kernels::compare::{Comparison, Logic, not, true_rows};
use crate::kernels::elementwise::{finite_or_null, merged_type};
use crate::kernels::groups::end_rows;
use crate::kernels::linear::dot;
use crate::kernels::search::distinct_rows;
use crate::kernels::select::{are_null, extreme, has_null, mask};
use crate::kernels::sort::sorted;
use crate::kernels::stats::association::autocorrelations;
use crate::kernels::stats::compute_type::ComputeType;
use crate::kernels::stats::order::{Quantile, valid};
use crate::value::{Dict, Value};

builtins! {
    /// The first element, null or not.
    /// > first(3 1 4)
    /// 3
    "first(X) -> X", Aggregate, |call| end(call, End::First), intrinsic = Intrinsic::First,
        grouped = |call, groups, count| group_ends(call, groups, count, End::First),
        measure = |call| forms::measure(call, catalogue::FIRST),
        scalar = |args| end_of_vector(args, End::First);
    /// The last element, null or not.
    /// > last(3 1 4)
    /// 4
    "last(X) -> X", Aggregate, |call| end(call, End::Last), intrinsic = Intrinsic::Last,
        grouped = |call, groups, count| group_ends(call, groups, count, End::Last),
        measure = |call| forms::measure(call, catalogue::LAST),
        scalar = |args| end_of_vector(args, End::Last);
    /// The last element less the first.
    /// > difference(3 1 4 8)
    /// 5
    "difference(X) -> any", Aggregate, difference, result_type = difference_type;
    /// The element of `value` where `location` is first greatest.
    /// > atImax(3 8 4, `a`b`c)
    /// b
    "atImax(location, value) -> value", Aggregate, |call| value_at(call, catalogue::MAX_AT);
    /// The element of `value` where `location` is first least.
    /// > atImin(3 8 4, `a`b`c)
    /// a
    "atImin(location, value) -> value", Aggregate, |call| value_at(call, catalogue::MIN_AT);
    /// The sum of the squares of `X`, each times `Y`.
    /// > wsum2(3 1 4, 2 1 1)
    /// 35
    "wsum2(X: numbers, Y: numbers) -> DOUBLE", Aggregate, weighted_squares;
    /// How many rows have a value in both `X` and `Y`.
    /// > contextCount(3 NULL 4 8, 1 1 NULL 1)
    /// 2
    "contextCount(X, Y) -> INT", Aggregate, context_count;
    /// The sum of `X` over the rows that also have a `Y`.
    /// > contextSum(3 1 4, 1 NULL 1)
    /// 7
    "contextSum(X: numbers, Y) -> numbers", Aggregate,
        |call| of_complete_rows(call, |x| total(&x[0])),
        result_type = |call| forms::aggregate_type(call, catalogue::SUM);
    /// The sum of the squares of `X` over the rows that also have a `Y`.
    /// > contextSum2(3 1 4, 1 NULL 1)
    /// 25
    "contextSum2(X: numbers, Y) -> DOUBLE", Aggregate,
        |call| of_complete_rows(call, |x| total(&squares(&x[0])?));
    /// Over the rows that have both: their count, the sums of `X` and `Y`, of their squares, and of
    /// their products.
    /// > crossStat(1 2 3, 4 NULL 5)
    /// (2,4,9,10,41,19)
    "crossStat(X: vector, Y: vector) -> tuple", Aggregate, cross_statistics;
    /// The sample covariance, with each row weighted by `W`.
    /// > wcovar(3 1 4 8, 2 1 5 4, 1 2 2 1).round(3)
    /// 3.778
    "wcovar(X: numbers, Y: numbers, W: numbers) -> DOUBLE", Aggregate, weighted_covariance;
    /// The intercept and slope, and if asked the mean squared error, of a weighted least-squares
    /// line.
    /// > wslr(3 5 9, 1 2 4, 1 2 1).round(3)
    /// (1,2)
    "wslr(Y: vector, X: vector, W: vector, [mse: bool = false]) -> tuple", Aggregate, weighted_line;
    /// Several quantiles at once.
    /// > quantileSeries(3 1 4 8, 0.25 0.5 1)
    /// [2.5,3.5,8]
    "quantileSeries(X: vector, q: numbers, [interpolation: string = 'linear']) -> DOUBLE", General,
        quantile_series;
    /// The correlation of a series with itself `lag` rows earlier.
    /// > autocorr(3 1 4 8, 1).round(3)
    /// 0.115
    "autocorr(X: numbers, lag: integer) -> DOUBLE", Aggregate, autocorrelation;
    /// The autocorrelations at each lag from 0 to `maxLag`.
    /// > acf(3 1 4 8, 2).round(3)
    /// [1,0.115,-0.462]
    "acf(X: vector, maxLag: integer) -> DOUBLE", General, autocorrelation_series;
    /// Each value less the mean.
    /// > demean(3 1 4 8)
    /// [-1,-3,0,4]
    "demean(X: numbers) -> DOUBLE", Window,
        |call| lift::columnwise(call.arg(0), Over::Numbers, |x| centred(call, x));
    /// How many sample standard deviations each value is from the mean.
    /// > zscore(2 4 6)
    /// [-1,0,1]
    "zscore(X: numbers) -> DOUBLE", Window, standard_scores;
    /// A dictionary of the size, count, mean, median, extremes and standard deviation.
    /// > s = stat(3 1 NULL 8); [s.Size, s.Count, s.Median]
    /// [4,3,3]
    "stat(X: numbers) -> dictionary", General, stat;
    /// A table of the extremes, counts, mean, standard deviation and exact percentiles of each
    /// numeric column.
    /// > select name, max, avg from summary(table(3 1 8 as qty))
    /// name max avg
    /// ---- --- ---
    /// qty  8   4
    "summary(X: table, [interpolation: string = 'linear'], [characteristic: strings], \
        [percentile], [precision], [partitionSampling]) -> table", General, summary;
}

fn difference(call: &mut Call) -> Result<Value> {
    lift::reduce(call.args, Over::Numbers, |x| {
        Sub.scalars(&x[0].get(x[0].len().wrapping_sub(1)), &x[0].get(0))
    })
}

fn context_count(call: &mut Call) -> Result<Value> {
    lift::reduce(call.args, Over::Anything, |x| Ok(complete_rows(x)?[0].len().into()))
}

fn weighted_covariance(call: &mut Call) -> Result<Value> {
    of_complete_rows(call, |x| Ok(finite_or_null(WeightedPairs::of(x)?.covariance()).into()))
}

fn quantile_series(call: &mut Call) -> Result<Value> {
    Ok(quantiles(call, call.vector(0)?, &call.column(1)?, 1.0)?.into())
}

fn autocorrelation(call: &mut Call) -> Result<Value> {
    let lag = call.count(1)?;
    lift::reduce(&call.args[..1], Over::Numbers, |x| {
        Ok(autocorrelations(&x[0].to_f64s()?, std::iter::once(lag))[0].into())
    })
}

fn autocorrelation_series(call: &mut Call) -> Result<Value> {
    let (values, lags) = (call.vector(0)?, call.count(1)?);
    if has_null(values) {
        return Err(call.wrong(0, "a vector without nulls"));
    }
    memory::check_rows(lags, 8)?;
    Ok(Column::from(autocorrelations(&values.to_f64s()?, 0..=lags)).into())
}

fn standard_scores(call: &mut Call) -> Result<Value> {
    lift::columnwise(call.arg(0), Over::Numbers, |x| {
        Ratio.columns(&centred(call, x)?, &measured(call, catalogue::DEVIATION, x)?)
    })
}

fn difference_type(call: &Call) -> Result<ColumnType> {
    let no_rows = Column::empty(call.type_of(0)?.element);
    Ok(Sub.columns(&no_rows, &no_rows)?.column_type())
}

fn weighted_squares(call: &mut Call) -> Result<Value> {
    of_complete_rows(call, |x| total(&Mul.columns(&squares(&x[0])?, &x[1])?))
}

pub fn total(values: &Column) -> Result<Scalar> {
    Ok(catalogue::sum(values.ty())?.of_all(std::slice::from_ref(values))?.get(0))
}

fn measured(call: &Call, statistic: Statistic, values: &Column) -> Result<Column> {
    (statistic.make)(&TypedCall::new(call, values.ty()))?.of_all(std::slice::from_ref(values))
}

fn centred(call: &Call, values: &Column) -> Result<Column> {
    Sub.columns(values, &measured(call, catalogue::MEAN, values)?)
}

fn squares(values: &Column) -> Result<Column> {
    Mul.columns(&values.cast(Type::Double)?, values)
}

/// A table counts its rows, and a matrix or tuple all of its values together.
pub fn count(call: &mut Call) -> Result<Value> {
    let statistic = catalogue::COUNT;
    let is_null = |item: &&Value| item.is_void() || item.as_scalar().is_some_and(Scalar::is_null);
    Ok(match call.arg(0) {
        Value::Table(table) => table.rows()?.into(),
        Value::Dict(dict) => dict.read().entries.len().into(),
        Value::Tuple(tuple) => {
            (tuple.items.len() - tuple.items.iter().filter(is_null).count()).into()
        }
        Value::Matrix(matrix) => measured(call, statistic, &matrix.values)?.get(0).into(),
        _ => forms::aggregate(call, statistic)?,
    })
}

pub fn count_of_scalar(args: &[&Value]) -> Option<Value> {
    let [Value::Scalar(scalar)] = args else { return None };
    Some(i32::from(!scalar.is_null()).into())
}

/// Which of `max` and `min` is meant.
#[derive(Clone, Copy, PartialEq)]
pub enum Extremum {
    Greatest,
    Least,
}

impl Extremum {
    /// What holds if the first of two values is chosen.
    #[inline]
    fn comparison(self) -> Comparison {
        match self {
            Extremum::Greatest => Comparison::Ge,
            Extremum::Least => Comparison::Le,
        }
    }

    #[inline]
    fn of<T: PartialOrd>(self, a: T, b: T) -> T {
        if self.comparison().holds(&a, &b) { a } else { b }
    }
}

pub fn extreme_of(call: &Call, which: Extremum) -> Result<Value> {
    let greatest = which == Extremum::Greatest;
    match &*call.args {
        [_] | [_, Value::Nothing] => {
            forms::aggregate(call, if greatest { catalogue::MAX } else { catalogue::MIN })
        }
        [Value::Scalar(a), Value::Scalar(b)] if a.ty() == b.ty() => {
            let first_wins = which.comparison().scalars(a, b)? == true.into();
            Ok(if first_wins { a } else { b }.clone().into())
        }
        _ => lift::zip(call.args, |pair| extreme(&pair[0], &pair[1], greatest, false)),
    }
}

#[inline]
pub fn extreme_of_scalars(args: &[&Value], which: Extremum) -> Option<Value> {
    use Scalar::{Float, Int};
    let [Value::Scalar(a), Value::Scalar(b)] = args else { return None };
    Some(Value::Scalar(match (a, b) {
        (&Int(ty, a), &Int(other, b)) if ty == other => Int(ty, which.of(a, b)),
        (&Float(ty, a), &Float(other, b)) if ty == other => Float(ty, which.of(a, b)),
        (&Int(Type::Int | Type::Long, a), &Int(Type::Int | Type::Long, b)) => which.of(a, b).into(),
        (&Float(Type::Double, a), &Int(Type::Int | Type::Long, b)) => {
            which.of(a, b.to_f64()).into()
        }
        (&Int(Type::Int | Type::Long, a), &Float(Type::Double, b)) => {
            which.of(a.to_f64(), b).into()
        }
        _ => return None,
    }))
}

pub fn extreme_type(call: &Call) -> Result<ColumnType> {
    let x = call.type_of(0)?;
    if matches!(call.arg(1), Value::Nothing) {
        return Ok(x.element.into());
    }
    let y = call.type_of(1)?;
    // A string beside symbols becomes one only if it is a scalar, so the lengths matter.
    let values = |at: usize, ty: Type| Column::nulls(ty, call.arg(at).as_scalar().map_or(0, |_| 1));
    let element = merged_type(&values(0, x.element)?, &values(1, y.element)?)?;
    Ok(ColumnType { element, array: x.array || y.array })
}

/// For a tuple, a row counts only if every vector has a value there.
pub fn valid_at(call: &Call, statistic: Statistic) -> Result<Value> {
    if lift::tuple(call.arg(0)).is_none() {
        return forms::aggregate(call, statistic);
    }
    let complete = are_complete(&columns_at(call, 0)?)?;
    Ok(measured(call, statistic, &mask(&complete, &not(&complete)?)?)?.get(0).into())
}

/// For a tuple, the distinct rows of its vectors taken together.
pub fn nunique(call: &mut Call) -> Result<Value> {
    let ignore_nulls = call.flag("ignoreNull")?;
    if lift::tuple(call.arg(0)).is_some() {
        if ignore_nulls {
            return Err(call.wrong(1, "false when X is a tuple"));
        }
        return Ok(distinct_rows(&columns_at(call, 0)?)?.len().into());
    }
    lift::reduce(&call.args[..1], Over::Anything, |x| {
        Ok((distinct_rows(x)?.len() - usize::from(ignore_nulls && has_null(&x[0]))).into())
    })
}

/// With a function first, the values are what it gives for each element of the other arguments.
pub fn quantify(call: &mut Call, statistic: Statistic) -> Result<Value> {
    if let Value::Function(_) = call.arg(0) {
        let results = call.host.call(&call.host.intrinsic(Intrinsic::Each), call.args)?;
        let results = if let Value::Table(table) = &results {
            Value::tuple(table.read()?.into_columns().into_iter().map(Value::from).collect())
        } else {
            results
        };
        return Ok(measured(call, statistic, &lift::as_arrays(&results.items())?.1)?.get(0).into());
    }
    match call.arg(0) {
        _ if call.args.len() > 1 => Err(call.wrong(0, "a function when other arguments follow")),
        Value::Matrix(matrix) if !call.builtin.is(Intrinsic::All) => {
            Ok(measured(call, statistic, &matrix.values)?.get(0).into())
        }
        _ => forms::aggregate(call, statistic),
    }
}

impl End {
    /// The row at this end, which is out of range if there are none.
    fn row(self, len: usize) -> usize {
        match self {
            End::First => 0,
            End::Last => len.wrapping_sub(1),
        }
    }
}

fn end_of_vector(args: &[&Value], end: End) -> Option<Value> {
    let [Value::Vector(column)] = args else { return None };
    Some(Value::cell(column, end.row(column.len())))
}

fn end(call: &Call, end: End) -> Result<Value> {
    let row = |len: usize| end.row(len);
    match call.arg(0) {
        Value::Tuple(tuple) => {
            Ok(tuple.items.get(row(tuple.items.len())).cloned().unwrap_or(Value::NULL))
        }
        Value::Vector(column) => Ok(Value::cell(column, row(column.len()))),
        Value::Table(table) => {
            table.read().map(|frame| frame.take(&[row(frame.rows()) as u32]).into())
        }
        _ => lift::reduce(call.args, Over::Anything, |x| Ok(x[0].get(row(x[0].len())))),
    }
}

fn group_ends(call: &Call, groups: &[u32], count: usize, end: End) -> Result<Option<Column>> {
    let column = call.arg(0).as_vector().filter(|column| column.len() == groups.len());
    Ok(column.map(|column| column.take(&end_rows(groups, count, end == End::Last))))
}

fn value_at(call: &Call, position: Statistic) -> Result<Value> {
    let pick = |location: &Column, values: &Column| -> Result<Column> {
        Ok(values.take(&[measured(call, position, location)?
            .get(0)
            .as_i64()
            .map_or(NO_ROW, |row| row as u32)]))
    };
    match (call.arg(0), call.arg(1)) {
        (Value::Vector(location), Value::Vector(values))
            if values.is_array() && values.len() == location.len() =>
        {
            Ok(Value::cell(&pick(location, values)?, 0))
        }
        _ => lift::apply(Shape::Aggregate, Over::Anything, call.args, &mut |x| pick(&x[0], &x[1])),
    }
}

fn are_complete(columns: &[Column]) -> Result<Column> {
    columns.iter().try_fold(Column::from_bools([true]), |all, column| {
        Logic::And.columns(&all, &are_null(column, false))
    })
}

/// The rows in which no column is null.
fn complete_rows(columns: &[Column]) -> Result<Vec<Column>> {
    let rows = true_rows(&are_complete(columns)?);
    Ok(columns.iter().map(|column| column.take(&rows)).collect())
}

fn of_complete_rows(call: &Call, statistic: impl Fn(&[Column]) -> Result<Scalar>) -> Result<Value> {
    lift::reduce(call.args, Over::Numbers, |columns| statistic(&complete_rows(columns)?))
}

fn cross_statistics(call: &mut Call) -> Result<Value> {
    let both = complete_rows(&[call.vector(0)?.clone(), call.vector(1)?.clone()])?;
    let (x, y) = (&both[0], &both[1]);
    let sums = [x, y, &squares(x)?, &squares(y)?, &Mul.columns(&x.cast(Type::Double)?, y)?]
        .map(|terms| total(terms).map(Value::from));
    Ok(Value::tuple(std::iter::once(Ok(x.len().into())).chain(sums).collect::<Result<_>>()?))
}

/// Two series about their weighted means.
struct WeightedPairs {
    means: [f64; 2],
    centred: [Vec<f64>; 2],
    weights: Vec<f64>,
}

impl WeightedPairs {
    fn of(columns: &[Column]) -> Result<Self> {
        let weights = columns[2].to_f64s()?.into_owned();
        let mut centred = [columns[0].to_f64s()?.into_owned(), columns[1].to_f64s()?.into_owned()];
        let means = centred.each_mut().map(|values| {
            let mean = dot(values, &weights) / weights.iter().sum::<f64>();
            for value in values {
                *value -= mean;
            }
            mean
        });
        Ok(Self { means, centred, weights })
    }

    fn products(&self, a: usize, b: usize) -> f64 {
        self.centred[a]
            .iter()
            .zip(&self.centred[b])
            .zip(&self.weights)
            .map(|((a, b), weight)| a * b * weight)
            .sum()
    }

    fn covariance(&self) -> f64 {
        let count = self.weights.len() as f64;
        self.products(0, 1) / self.weights.iter().sum::<f64>() * count / (count - 1.0)
    }
}

fn weighted_line(call: &mut Call) -> Result<Value> {
    let pairs = WeightedPairs::of(&complete_rows(&[
        call.vector(0)?.clone(),
        call.vector(1)?.clone(),
        call.vector(2)?.clone(),
    ])?)?;
    let slope = pairs.products(0, 1) / pairs.products(1, 1);
    let error =
        (pairs.products(0, 0) - slope * pairs.products(0, 1)) / (pairs.weights.len() as f64 - 2.0);
    let results = [pairs.means[0] - slope * pairs.means[1], slope, error];
    let shown = if call.flag("mse")? { &results[..] } else { &results[..2] };
    Ok(Value::tuple(shown.iter().map(|&value| finite_or_null(value).into()).collect()))
}

fn quantiles(call: &Call, values: &Column, points: &Column, whole: f64) -> Result<Column> {
    let interpolation = interpolation(call)?;
    let mut ascending = valid(&values.to_f64s()?);
    ascending.sort_unstable_by(f64::order);
    let points = points.to_f64s()?;
    if points.iter().any(|point| !(0.0..=whole).contains(point)) {
        bail!("each quantile must be from 0 to {whole}");
    }
    Ok(points
        .iter()
        .map(|point| Quantile { fraction: point / whole, interpolation }.of_sorted(&ascending))
        .collect::<Vec<_>>()
        .into())
}

fn stat(call: &mut Call) -> Result<Value> {
    let of = |statistic| forms::aggregate(call, statistic);
    let size = lift::reduce(call.args, Over::Anything, |x| Ok(x[0].len().into()))?;
    let name = call.label(0).map_or(String::new(), |name| name.to_string());
    let fields = [
        ("Name", name.into()),
        ("Size", size),
        ("Count", of(catalogue::COUNT)?),
        ("Avg", of(catalogue::MEAN)?),
        ("Median", of(catalogue::MEDIAN)?),
        ("Min", of(catalogue::MIN)?),
        ("Max", of(catalogue::MAX)?),
        ("Stdev", of(catalogue::DEVIATION)?),
    ];
    Ok(Dict::record(fields).into())
}

fn summary(call: &mut Call) -> Result<Value> {
    let frame = call.frame(0)?;
    let (names, columns): (Vec<&str>, Vec<&Column>) =
        frame.iter().filter(|(_, column)| column.is_flat() && column.ty().is_numeric()).unzip();
    let mut statistics = vec![
        ("min", catalogue::MIN),
        ("max", catalogue::MAX),
        ("nonNullCount", catalogue::COUNT),
        ("count", catalogue::SIZE),
    ];
    for name in call
        .optional("characteristic", Call::strings)?
        .unwrap_or_else(|| vec!["avg".into(), "std".into()])
    {
        statistics.push(match name.as_str() {
            "avg" => ("avg", catalogue::MEAN),
            "std" => ("std", catalogue::DEVIATION),
            _ => return Err(call.wrong("characteristic", "\"avg\", \"std\" or both")),
        });
    }
    let mut results = vec![("name", Column::from_strings(names)?)];
    for (name, statistic) in statistics {
        let values = columns.iter().map(|column| {
            Ok(measured(call, statistic, column)?.get(0).as_f64().unwrap_or(NULL_F64))
        });
        results.push((name, values.collect::<Result<Vec<_>>>()?.into()));
    }
    let points =
        call.optional("percentile", Call::column)?.unwrap_or_else(|| vec![25, 50, 75].into());
    let (points, mut percentiles) = (sorted(&points, true)?, Arrays::empty(Type::Double));
    for column in columns {
        percentiles.push(&quantiles(call, column, &points, 100.0)?)?;
    }
    results.push(("percentile", Column::from_arrays(percentiles)));
    Ok(Frame::from_pairs(results)?.into())
}
