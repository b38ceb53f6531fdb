//! Histograms of one or two dimensions.

use crate::column::{Column, Native, Scalar, Type, memory};
use crate::error::{Result, bail};
use crate::function::Call;
use crate::kernels::arithmetic::Arithmetic;
use crate::kernels::stats::order::valid;
use crate::value::{Dict, Matrix, Value};

pub fn even_steps(low: f64, high: f64, steps: usize) -> Result<Vec<f64>> {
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
        let range = if range.is_void() { None } else { Some(range.to_column()?) };
        let (low, high) = match range {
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

/// The weight in each cell, with the first axis varying fastest.
fn tally(call: &Call, axes: &[Axis]) -> Result<Column> {
    let rows = axes[0].bins.len();
    let weights = call.optional("weights", Call::vector)?.map(Column::to_f64s).transpose()?;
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
    if call.flag("density")? {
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
    Column::from(totals).cast(if call.has("weights") { Type::Double } else { Type::Int })
}

pub fn histogram(call: &mut Call) -> Result<Value> {
    let axis = Axis::new(call.vector(0)?, call.or_default("bins"), call.arg("range"))?;
    let counts = tally(call, std::slice::from_ref(&axis))?;
    Ok(Dict::record([("H", counts.into()), ("edges", Column::from(axis.edges).into())]).into())
}

pub fn histogram2d(call: &mut Call) -> Result<Value> {
    let axis = |index: usize| {
        let own = |value: &Value| match value {
            Value::Tuple(tuple) if tuple.items.len() == 2 => tuple.items[index].clone(),
            Value::Matrix(matrix) if matrix.rows == 2 => matrix.row(index).into(),
            shared => shared.clone(),
        };
        Axis::new(call.vector(index)?, &own(call.or_default("bins")), &own(call.arg("range")))
    };
    let axes = [axis(0)?, axis(1)?];
    let counts =
        Matrix::new(tally(call, &axes)?, axes[0].edges.len() - 1, axes[1].edges.len() - 1)?;
    let [x, y] = axes.map(|axis| Value::from(Column::from(axis.edges)));
    Ok(Dict::record([("H", counts.into()), ("xedges", x), ("yedges", y)]).into())
}
