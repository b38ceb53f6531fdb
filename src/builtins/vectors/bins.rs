//! Putting values into bins, and counting them.

use super::histograms::{even_steps, histogram, histogram2d};
use crate::column::{Column, ColumnType, Frame, NO_ROW, Native, Scalar, Type, memory};
use crate::error::{Result, bail};
use crate::function::{Call, Intrinsic, Property, builtins, lift};
use crate::kernels::arithmetic::Arithmetic;
use crate::kernels::compare::Comparison;
use crate::kernels::hash;
use crate::kernels::search::{count_below, distinct_rows, positions};
use crate::kernels::select::{has_null, reversed};
use crate::kernels::sort::{is_sorted, sort_rows};
use crate::kernels::stats::compute_type::ComputeType;
use crate::kernels::stats::order::{Interpolation, Quantile, valid};
use crate::value::Value;

builtins! {
    /// Which of `bucketNum` equal parts of a range each value is in. With `includeOutbound`, those
    /// outside it get the first and last numbers.
    /// > bucket(3 12 29 30, 0:30, 3)
    /// [0,1,2,]
    "bucket(vector: numbers, dataRange, bucketNum: integer, \
        [includeOutbound: bool = false]) -> INT", Elementwise, bucket,
        properties = &[Property::TakesWhole(1)];
    /// How many values each `bucket` has.
    /// > bucketCount(3 5 29 30, 0:30, 3)
    /// [2,0,1]
    "bucketCount(vector: vector, dataRange, bucketNum: integer, \
        [includeOutbound: bool = false]) -> INT", General, count_buckets;
    /// A number below `buckets` that is the same for equal values.
    /// > hashBucket(7 14 23, 10)
    /// [7,4,3]
    "hashBucket(X, buckets: integer) -> INT", Elementwise, hash_bucket,
        intrinsic = Intrinsic::HashBucket;
    /// Which of the intervals between rising or falling `bins` each value is in.
    /// > digitize(5 10 25, 10 20)
    /// [0,1,2]
    "digitize(x, bins: vector, [right: bool = false]) -> INT", Elementwise, digitize,
        properties = &[Property::TakesWhole(1)];
    /// `binNum + 1` boundaries that divide the values into bins of about equal size.
    /// > cutPoints(1..6, 3)
    /// [1,3,5,7]
    "cutPoints(X: vector, binNum: integer, [freq: vector]) -> X", General, cut_points;
    /// Which quantile interval each value is in. `q` is their number, or their boundaries from 0 to
    /// 1.
    /// > qcut(40 10 30 20, 2, `low`high)
    /// ["high","low","high","low"]
    "qcut(X: vector, q: integer|vector, [labels: vector], [dropDuplicates: bool = false]) -> any",
        Window, qcut, result_type = interval_type;
    /// A dictionary of the count in each bin, `H`, and the bins' `edges`.
    /// > histogram(0 1 1 4, 2)
    /// H->[3,1]
    /// edges->[0,2,4]
    "histogram(X: vector, [bins = 10], [range], [density: bool = false], \
        [weights: vector]) -> dictionary", General, histogram;
    /// A dictionary of the matrix of counts, `H`, and the bins' `xedges` and `yedges`.
    /// > histogram2d(0 0 4, 0 1 4, 2).H
    /// #0 #1
    /// -- --
    /// 2  0
    /// 0  1
    "histogram2d(X: vector, Y: vector, [bins = 10], [range], [density: bool = false], \
        [weights: vector]) -> dictionary", General, histogram2d;
    /// Replaces columns with a 0 or 1 column for each of their values.
    /// > oneHot(table(`B`S as side, 3 5 as lots), `side)
    /// side_B side_S lots
    /// ------ ------ ----
    /// true   false  3
    /// false  true   5
    "oneHot(obj: table, encodingColumns: strings) -> table", General, one_hot;
}

/// Equal parts of a range.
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
            outbound: call.flag("includeOutbound")?,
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

fn bucket(call: &mut Call) -> Result<Value> {
    let buckets = Buckets::new(call)?;
    lift::map(call.arg(0), |values| Ok(buckets.of(values)?.into()))
}

fn count_buckets(call: &mut Call) -> Result<Value> {
    let buckets = Buckets::new(call)?;
    let mut counts = vec![0; buckets.count + 2 * usize::from(buckets.outbound)];
    for bucket in buckets.of(call.vector(0)?)? {
        if !bucket.is_null() {
            counts[bucket as usize] += 1;
        }
    }
    Ok(Column::from(counts).into())
}

fn hash_bucket(call: &mut Call) -> Result<Value> {
    let buckets =
        i32::try_from(call.positive("buckets")?).map_err(|_| call.wrong("buckets", "an INT"))?;
    lift::map(call.arg(0), |values| Ok(hash::buckets(values, buckets.cast_unsigned()).into()))
}

fn digitize(call: &mut Call) -> Result<Value> {
    let (bins, right) = (call.vector(1)?, call.flag("right")?);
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
    let weights = call.optional("freq", Call::vector)?.map(Column::to_f64s).transpose()?;
    let weights = weights.unwrap_or_else(|| vec![1.0; values.len()].into());
    if weights.len() != values.len() {
        return Err(call.wrong("freq", "as long as X"));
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
    if !call.flag("dropDuplicates")? && edges.windows(2).any(|pair| pair[0] == pair[1]) {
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
    Ok(match call.optional("labels", Call::vector)? {
        Some(labels) if labels.len() + 1 != fractions.len() => {
            return Err(call.wrong("labels", "one label for each interval"));
        }
        Some(labels) => labels.take(&bins).into(),
        None => positions(lift::matrices::all_rows(edges.len())).take(&bins).into(),
    })
}

fn interval_type(call: &Call) -> Result<ColumnType> {
    if call.has("labels") { call.type_of("labels") } else { Ok(Type::Int.into()) }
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
