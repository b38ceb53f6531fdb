//! Putting values into bins, and counting them.

use crate::column::{Column, Frame, NO_ROW, Native, Scalar, Type, memory};
use crate::error::{Result, bail};
use crate::function::{Call, Intrinsic, builtins, lift};
use crate::kernels::arithmetic::Arithmetic;
use crate::kernels::compare::Comparison;
use crate::kernels::hash;
use crate::kernels::search::{count_below, distinct_rows, positions};
use crate::kernels::select::{has_null, reversed};
use crate::kernels::sort::{is_sorted, sort_rows};
use crate::kernels::stats::compute_type::ComputeType;
use crate::kernels::stats::order::{Interpolation, Quantile, valid};
use crate::value::{Dict, Matrix, Value};

builtins! {
    /// Which of `bucketNum` equal parts of a range each value is in. With `includeOutbound`, those outside it get the first and last numbers.
    "bucket(vector, dataRange, bucketNum, [includeOutbound=false])", Elementwise, |call| {
        let buckets = Buckets::new(call)?;
        lift::map(call.arg(0), |values| Ok(buckets.of(values)?.into()))
    };
    /// How many values each `bucket` has.
    "bucketCount(vector, dataRange, bucketNum, [includeOutbound=false])", General, |call| {
        let buckets = Buckets::new(call)?;
        let mut counts = vec![0; buckets.count + 2 * usize::from(buckets.outbound)];
        buckets.of(call.vector(0)?)?.into_iter().filter(|bucket| !bucket.is_null()).for_each(|bucket| counts[bucket as usize] += 1);
        Ok(Column::from(counts).into())
    };
    /// A number below `buckets` that is the same for equal values.
    "hashBucket(X, buckets)", Elementwise, |call| {
        let buckets = i32::try_from(call.positive(1)?).map_err(|_| call.wrong(1, "an INT"))?;
        lift::map(call.arg(0), |values| Ok(hash::buckets(values, buckets as u32).into()))
    }, intrinsic = Intrinsic::HashBucket;
    /// Which of the intervals between rising or falling `bins` each value is in.
    "digitize(x, bins, [right=false])", Elementwise, digitize;
    /// `binNum + 1` boundaries that divide the values into bins of about equal size.
    "cutPoints(X, binNum, [freq])", General, cut_points;
    /// Which quantile interval each value is in. `q` is their number, or their boundaries from 0 to 1.
    "qcut(X, q, [labels], [dropDuplicates=false])", Window, qcut;
    /// A dictionary of the count in each bin, `H`, and the bins' `edges`.
    "histogram(X, [bins=10], [range], [density=false], [weights])", General, |call| {
        let axis = Axis::new(call.vector(0)?, call.arg(1), call.arg(2))?;
        let counts = tally(call, std::slice::from_ref(&axis))?;
        Ok(Dict::record([("H", counts.into()), ("edges", Column::from(axis.edges).into())]).into())
    };
    /// A dictionary of the matrix of counts, `H`, and the bins' `xedges` and `yedges`.
    "histogram2d(X, Y, [bins=10], [range], [density=false], [weights])", General, histogram2d;
    /// Replaces columns with a 0 or 1 column for each of their values.
    "oneHot(obj, encodingColumns)", General, one_hot;
}

struct Buckets {
    low: Column,
    width: f64,
    count: usize,
    outbound: bool,
}

impl Buckets {
    fn new(call: &Call) -> Result<Buckets> {
        let (range, count) = (call.column(1)?, call.positive(2)?);
        memory::check_rows(count, 4)?;
        let is_pair = range.len() == 2 && !has_null(&range);
        let span = if is_pair {
            Arithmetic::Sub.scalars(&range.get(1), &range.get(0))?.as_f64()
        } else {
            None
        };
        let span = span.filter(|&span| span > 0.0).ok_or_else(|| call.wrong(1, "a rising pair"))?;
        if range.get(0).as_i64().is_some() && span % count as f64 != 0.0 {
            return Err(call.wrong(2, "a divisor of the range's length"));
        }
        Ok(Buckets {
            low: range.slice(0..1),
            width: span / count as f64,
            count,
            outbound: call.optional(3, Call::bool)?.unwrap_or(false),
        })
    }

    fn of(&self, values: &Column) -> Result<Vec<i32>> {
        let bucket = |offset: &f64| match (offset / self.width).floor() {
            _ if offset.is_null() || offset.is_nan() => i32::NULL,
            bucket if self.outbound => bucket.clamp(-1.0, self.count as f64) as i32 + 1,
            bucket if (0.0..self.count as f64).contains(&bucket) => bucket as i32,
            _ => i32::NULL,
        };
        Ok(Arithmetic::Sub.columns(values, &self.low)?.to_f64s()?.iter().map(bucket).collect())
    }
}

fn digitize(call: &mut Call) -> Result<Value> {
    let (bins, right) = (call.vector(1)?, call.optional(2, Call::bool)?.unwrap_or(false));
    let rises = is_sorted(bins, true)?;
    if !rises && !is_sorted(bins, false)? {
        return Err(call.wrong(1, "rising or falling"));
    }
    let ascending = if rises { bins.clone() } else { reversed(bins) };
    lift::map(call.arg(0), |values| {
        let counts = count_below(&ascending, values, !right)?.into_iter();
        Ok(positions(
            counts.map(|below| if rises { below } else { bins.len() as u32 - below }).collect(),
        ))
    })
}

fn cut_points(call: &mut Call) -> Result<Value> {
    let (values, bins) = (call.vector(0)?, call.positive(1)?);
    let weights = call.optional(2, Call::vector)?.map(Column::to_f64s).transpose()?;
    let weights = weights.unwrap_or_else(|| vec![1.0; values.len()].into());
    if weights.len() != values.len() {
        return Err(call.wrong(2, "as long as X"));
    }
    let mut rows = sort_rows(&[(values.clone(), true)])?;
    rows.retain(|&row| !values.is_null(row as usize));
    let runs: Vec<&[u32]> =
        rows.chunk_by(|&a, &b| values.get(a as usize) == values.get(b as usize)).collect();
    if runs.len() < bins {
        return Err(call.wrong(1, "at most the number of distinct values"));
    }
    let weight = |rows: &[u32]| rows.iter().map(|&row| weights[row as usize]).sum::<f64>();
    let (mut starts, mut unassigned, mut filled) = (vec![rows[0]], weight(&rows), 0.0);
    for (at, run) in runs.iter().enumerate() {
        let later_bins = bins - starts.len();
        if at > 0
            && later_bins > 0
            && (filled >= unassigned / (later_bins + 1) as f64 || runs.len() - at == later_bins)
        {
            starts.push(run[0]);
            (unassigned, filled) = (unassigned - filled, 0.0);
        }
        filled += weight(run);
    }
    let greatest = values.get(rows[rows.len() - 1] as usize);
    let step = if values.ty().is_text() { Scalar::from("1") } else { Scalar::from(1) };
    let mut points = values.take(&starts);
    points.push(&Arithmetic::Add.scalars(&greatest, &step)?)?;
    Ok(points.into())
}

fn qcut(call: &mut Call) -> Result<Value> {
    let fractions = match call.arg(1).as_vector() {
        Some(fractions) => fractions.to_f64s()?.into_owned(),
        None => even_steps(0.0, 1.0, call.positive(1)?)?,
    };
    if fractions.len() < 2
        || !fractions.is_sorted()
        || fractions.iter().any(|fraction| !(0.0..=1.0).contains(fraction))
    {
        return Err(call.wrong(1, "a count, or at least two rising fractions from 0 to 1"));
    }
    let values = call.vector(0)?.to_f64s()?;
    let mut ascending = valid(&values);
    ascending.sort_unstable_by(f64::order);
    let quantile = |&fraction: &f64| {
        Quantile { fraction, interpolation: Interpolation::Linear }.of_sorted(&ascending)
    };
    let mut edges: Vec<f64> = fractions.iter().map(quantile).collect();
    if edges.windows(2).any(|pair| pair[0] == pair[1])
        && !call.optional(3, Call::bool)?.unwrap_or(false)
    {
        bail!("some quantiles are equal; set dropDuplicates to merge their intervals");
    }
    let lowest = edges.remove(0);
    edges.dedup();
    let is_inside =
        |value: f64| !value.is_null() && value >= lowest && value <= edges[edges.len() - 1];
    let bin = |&value: &f64| {
        if is_inside(value) { edges.partition_point(|&edge| edge < value) as u32 } else { NO_ROW }
    };
    let bins: Vec<u32> = values.iter().map(bin).collect();
    Ok(match call.optional(2, Call::vector)? {
        Some(labels) if labels.len() + 1 != fractions.len() => {
            return Err(call.wrong(2, "one label for each interval"));
        }
        Some(labels) => labels.take(&bins).into(),
        None => positions(lift::matrices::all_rows(edges.len())).take(&bins).into(),
    })
}

fn even_steps(low: f64, high: f64, steps: usize) -> Result<Vec<f64>> {
    memory::check_rows(steps, 16)?;
    Ok((0..steps)
        .map(|step| low + (high - low) * step as f64 / steps as f64)
        .chain([high])
        .collect())
}

/// One dimension of a histogram.
struct Axis {
    edges: Vec<f64>,
    bins: Vec<Option<usize>>,
}

impl Axis {
    fn new(values: &Column, bins: &Value, range: &Value) -> Result<Axis> {
        let values = values.to_f64s()?;
        let (low, high) = match (!range.is_void()).then(|| range.to_column()).transpose()? {
            Some(range)
                if let [low, high] = *range.to_f64s()?
                    && low <= high =>
            {
                (low, high)
            }
            Some(_) => bail!("range must be two rising numbers"),
            None => valid(&values)
                .iter()
                .map(|&x| (x, x))
                .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
                .unwrap_or((0.0, 1.0)),
        };
        let margin = if low == high { 0.5 } else { 0.0 };
        let edges = match (bins, bins.as_scalar().and_then(Scalar::as_i64)) {
            (_, Some(count @ 1..)) => even_steps(low - margin, high + margin, count as usize)?,
            _ if bins.is_void() => even_steps(low - margin, high + margin, 10)?,
            _ => bins.to_column()?.to_f64s()?.into_owned(),
        };
        if edges.len() < 2 || !edges.is_sorted_by(|a, b| a < b) {
            bail!("bins must be a positive integer, or at least two rising edges");
        }
        let inside = low.max(edges[0])..=high.min(edges[edges.len() - 1]);
        let bin = |value: &f64| {
            inside
                .contains(value)
                .then(|| edges[1..edges.len() - 1].partition_point(|edge| edge <= value))
        };
        Ok(Axis { bins: values.iter().map(bin).collect(), edges })
    }
}

/// The weight in each cell, with the first axis varying fastest. `density` and `weights` are the last two arguments.
fn tally(call: &Call, axes: &[Axis]) -> Result<Column> {
    let (density_at, weights_at, rows) = (axes.len() + 2, axes.len() + 3, axes[0].bins.len());
    let weights = call.optional(weights_at, Call::vector)?.map(Column::to_f64s).transpose()?;
    let weights = weights.unwrap_or_else(|| vec![1.0; rows].into());
    if weights.len() != rows || axes.iter().any(|axis| axis.bins.len() != rows) {
        bail!("the values and weights must have the same length");
    }
    let cells = axes.iter().fold(1_usize, |cells, axis| cells.saturating_mul(axis.edges.len() - 1));
    memory::check_rows(cells, 16)?;
    let mut totals = vec![0.0; cells];
    for (row, weight) in weights.iter().enumerate().filter(|(_, weight)| !weight.is_null()) {
        if let Some(cell) = axes
            .iter()
            .rev()
            .try_fold(0, |cell, axis| Some(cell * (axis.edges.len() - 1) + axis.bins[row]?))
        {
            totals[cell] += weight;
        }
    }
    if call.optional(density_at, Call::bool)?.unwrap_or(false) {
        let mut sizes = vec![totals.iter().sum::<f64>()];
        for axis in axes {
            sizes = axis
                .edges
                .windows(2)
                .flat_map(|edge| sizes.iter().map(|size| size * (edge[1] - edge[0])))
                .collect();
        }
        return Arithmetic::Div.columns(&totals.into(), &sizes.into());
    }
    Column::from(totals).cast(if call.has(weights_at) { Type::Double } else { Type::Int })
}

fn histogram2d(call: &mut Call) -> Result<Value> {
    let axis = |index: usize| {
        let own = |value: &Value| match value {
            Value::Tuple(tuple) if tuple.items.len() == 2 => tuple.items[index].clone(),
            Value::Matrix(matrix) if matrix.rows == 2 => matrix.row(index).into(),
            shared => shared.clone(),
        };
        Axis::new(call.vector(index)?, &own(call.arg(2)), &own(call.arg(3)))
    };
    let axes = [axis(0)?, axis(1)?];
    let counts =
        Matrix::new(tally(call, &axes)?, axes[0].edges.len() - 1, axes[1].edges.len() - 1)?;
    let [x, y] = axes.map(|axis| Value::from(Column::from(axis.edges)));
    Ok(Dict::record([("H", counts.into()), ("xedges", x), ("yedges", y)]).into())
}

fn one_hot(call: &mut Call) -> Result<Value> {
    let frame = call.frame(0)?;
    let encoded =
        call.strings(1)?.iter().map(|name| frame.find(name)).collect::<Result<Vec<_>>>()?;
    let mut columns = Vec::new();
    for &position in &encoded {
        let (name, column) = (&frame.names()[position], &frame.columns()[position]);
        let rows = distinct_rows(std::slice::from_ref(column))?;
        memory::check(rows.len().saturating_mul(column.len()))?;
        for value in rows.iter().map(|&row| column.take(&[row])) {
            let label =
                if value.ty() == Type::Bool { value.cast(Type::Int)?.get(0) } else { value.get(0) };
            columns.push((format!("{name}_{label}"), Comparison::Eq.columns(column, &value)?));
        }
    }
    let others = frame.iter().enumerate().filter(|(position, _)| !encoded.contains(position));
    columns.extend(others.map(|(_, (name, column))| (name.to_string(), column.clone())));
    Ok(Frame::from_pairs(columns)?.into())
}
