//! Charts. One shows as a drawing in text, and can be saved as SVG.

mod svg;
mod text;

use std::io::Write;
use std::sync::Arc;

use super::Family;
use crate::column::{Column, Native, Scalar, Type};
use crate::error::{Result, bail, unsupported};
use crate::function::{Call, builtins};
use crate::io::{failure, replace_file, resolve};
use crate::ir::ExprKind;
use crate::value::{Dict, Matrix, Object, Value};

pub static FAMILIES: &[Family] = &[("Charts", &BUILTINS)];

const MOST_BINS: usize = 1000;

builtins! {
    /// A `LINE`, `SCATTER`, `BAR`, `COLUMN` or `HISTOGRAM` chart of a vector, or of each column of a tuple, matrix or
    /// table. `title` may go on to name the X and Y axes. `extras={multiYAxes: true}` gives each series its own panel.
    "plot(data, [labels], [title], [chartType=LINE], [stacking=false], [extras])", General, plot;
    /// A histogram of the values within `range`, in at most 1,000 bins.
    "plotHist(data, [binNum], [range], [title])", General, |call| {
        let bins = call.optional(1, Call::positive)?;
        if bins.is_some_and(|bins| bins > MOST_BINS) {
            return Err(call.wrong(1, "at most 1000"));
        }
        let range = match call.optional(2, Call::column)?.map(|ends| numbers(&ends)).transpose()?.as_deref() {
            None => None,
            Some(&[low, high]) if low < high => Some(Scale { low, high }),
            Some(_) => return Err(call.wrong(2, "a rising pair of numbers")),
        };
        histogram(&series(call)?, bins, range, titles(call, 3)?)
    };
    /// Writes a chart as an SVG file.
    "vaquita::savePlot(chart, filename)", Effect, |call| {
        let chart = call.arg(0).as_object::<Chart>().ok_or_else(|| call.wrong(0, "a chart from plot or plotHist"))?;
        let path = resolve(call.host, &call.string(1)?)?;
        replace_file(&path, |file| file.write_all(svg::draw(chart).as_bytes()).map_err(failure("write", &path)))?;
        Ok(Value::Nothing)
    };
}

/// The numbers are those of the script's constants.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Kind {
    Line = 4,
    Scatter = 6,
    /// Lying bars.
    Bar = 1,
    /// Standing bars.
    Column = 2,
}

#[derive(Debug)]
struct Series {
    name: String,
    /// NaN where there is nothing to draw.
    values: Vec<f64>,
}

#[derive(Debug)]
struct Chart {
    kind: Kind,
    /// Of the chart, its X axis and its Y axis.
    titles: [String; 3],
    series: Vec<Series>,
    labels: Column,
    /// Where each point lies along the axis of labels, from 0 to 1.
    positions: Vec<f64>,
    has_panel_per_series: bool,
}

impl Object for Chart {
    fn type_name(&self) -> &'static str {
        "CHART"
    }

    fn describe(&self) -> String {
        text::draw(self)
    }
}

/// If the value is a chart, the dictionary from which a client draws it.
pub fn chart_fields(value: &Value) -> Option<Result<Value>> {
    value.as_object::<Chart>().map(Chart::fields)
}

impl Chart {
    fn fields(&self) -> Result<Value> {
        let points = self.series.iter().flat_map(|each| &each.values);
        let points: Vec<f64> =
            points.map(|&point| if point.is_nan() { f64::NULL } else { point }).collect();
        let data = Matrix {
            row_labels: Some(self.labels.clone()),
            col_labels: Some(Column::from_strings(self.series.iter().map(|each| &each.name))?),
            ..Matrix::new(points.into(), self.labels.len(), self.series.len())?
        };
        let fields = [
            ("chartType", (self.kind as i32).into()),
            ("stacking", false.into()),
            ("title", Value::strings(&self.titles)?),
            ("extras", Dict::record([("multiYAxes", self.has_panel_per_series.into())]).into()),
            ("data", data.into()),
        ];
        Ok(Dict::record(fields).into())
    }

    fn value(
        kind: Kind,
        titles: [String; 3],
        series: Vec<Series>,
        labels: Column,
        panels: bool,
    ) -> Result<Value> {
        let is_measured = matches!(kind, Kind::Line | Kind::Scatter)
            && (labels.ty().is_numeric() || labels.ty().is_temporal());
        let places = if is_measured {
            numbers(&labels)?
        } else {
            (0..labels.len()).map(|at| at as f64).collect()
        };
        let scale = Scale::of(places.iter().copied());
        let positions = places.iter().map(|&place| scale.fraction(place)).collect();
        Ok(Value::Object(Arc::new(Chart {
            kind,
            titles,
            series,
            labels,
            positions,
            has_panel_per_series: panels,
        })))
    }

    /// The series that share a Y axis, each group with the number of its first series and its scale.
    fn panels(&self) -> impl Iterator<Item = (usize, &[Series], Scale)> {
        let size = if self.has_panel_per_series { 1 } else { self.series.len() };
        let base = matches!(self.kind, Kind::Bar | Kind::Column).then_some(0.0);
        self.series.chunks(size).enumerate().map(move |(panel, series)| {
            (
                panel * size,
                series,
                Scale::of(series.iter().flat_map(|each| &each.values).copied().chain(base)),
            )
        })
    }

    /// The points of a series that can be drawn, from 0 to 1 each way, in runs that a gap ends.
    fn runs(&self, series: &Series, scale: Scale) -> Vec<Vec<(f64, f64)>> {
        let points: Vec<_> = self
            .positions
            .iter()
            .zip(&series.values)
            .map(|(&x, &y)| (x, scale.fraction(y)))
            .collect();
        points
            .split(|(x, y)| x.is_nan() || y.is_nan())
            .filter(|run| !run.is_empty())
            .map(<[_]>::to_vec)
            .collect()
    }

    /// The point whose position is nearest, as its position and its label.
    fn label_near(&self, position: f64) -> Option<(f64, String)> {
        let known = self.positions.iter().enumerate().filter(|(_, at)| !at.is_nan());
        let (point, &at) =
            known.min_by(|a, b| (a.1 - position).abs().total_cmp(&(b.1 - position).abs()))?;
        Some((at, self.label(point)))
    }

    fn label(&self, point: usize) -> String {
        match self.labels.get(point) {
            label @ Scalar::Float(_, value) if !label.is_null() => rounded(value),
            label => label.to_string(),
        }
    }
}

#[derive(Debug, Clone, Copy)]
struct Scale {
    low: f64,
    high: f64,
}

impl Scale {
    fn of(values: impl Iterator<Item = f64>) -> Scale {
        let (low, high) = values
            .fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), v| (low.min(v), high.max(v)));
        match low.total_cmp(&high) {
            _ if low < high => Scale { low, high },
            std::cmp::Ordering::Greater if low.is_infinite() => Scale { low: 0.0, high: 1.0 },
            _ => Scale { low: low - 1.0, high: high + 1.0 },
        }
    }

    /// A scale that holds this one, and whose quarters are round numbers.
    fn with_round_ticks(self) -> Scale {
        let unit = 10_f64.powf((self.high / 4.0 - self.low / 4.0).log10().floor());
        let scales = [1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 6.0, 8.0, 10.0, 15.0].map(|units| {
            let first = (self.low / (units * unit)).floor();
            Scale { low: first * units * unit, high: (first + 4.0) * units * unit }
        });
        scales
            .into_iter()
            .find(|scale| scale.high >= self.high && (scale.high - scale.low).is_finite())
            .unwrap_or(self)
    }

    /// Halves keep the widest range from overflowing.
    fn fraction(self, value: f64) -> f64 {
        ((value / 2.0 - self.low / 2.0) / (self.high / 2.0 - self.low / 2.0).max(f64::MIN_POSITIVE))
            .clamp(0.0, 1.0)
    }

    fn at(self, fraction: f64) -> f64 {
        let value = self.low * (1.0 - fraction) + self.high * fraction;
        // What rounding leaves of a zero.
        if value.abs() < self.high.abs() * 1e-12 { 0.0 } else { value }
    }
}

/// A number to six digits, for an axis.
fn rounded(value: f64) -> String {
    let value: f64 = format!("{value:.5e}").parse().unwrap_or(value);
    if value == 0.0 || (1e-4..1e9).contains(&value.abs()) {
        (value + 0.0).to_string()
    } else {
        format!("{value:e}")
    }
}

fn numbers(column: &Column) -> Result<Vec<f64>> {
    let ty = column.ty();
    if !column.is_flat() || !(ty.is_numeric() || ty.is_temporal() || ty == Type::Bool) {
        bail!("only numbers can be drawn, not {}", column.column_type());
    }
    Ok(column
        .to_f64s()?
        .iter()
        .map(|&value| if value.is_null() || !value.is_finite() { f64::NAN } else { value })
        .collect())
}

fn series(call: &Call) -> Result<Vec<Series>> {
    let written = |item: usize| match &call.written.first()?.kind {
        ExprKind::Vector(items) | ExprKind::Tuple(items) => {
            Some(items.get(item)?.label()?.to_string())
        }
        _ => None,
    };
    let columns: Vec<(Option<String>, Column)> = match call.arg(0) {
        Value::Vector(values) => {
            vec![(call.label(0).map(|name| name.to_string()), (**values).clone())]
        }
        Value::Table(table) => {
            table.read()?.iter().map(|(name, values)| (Some(name.into()), values.clone())).collect()
        }
        Value::Tuple(tuple) => tuple
            .items
            .iter()
            .enumerate()
            .map(|(at, item)| Ok((written(at), item.to_column()?)))
            .collect::<Result<_>>()?,
        Value::Matrix(matrix) => {
            let name = |col| matrix.col_labels.as_ref().map(|labels| labels.get(col).to_string());
            (0..matrix.cols)
                .map(|col| {
                    (name(col), matrix.values.slice(col * matrix.rows..(col + 1) * matrix.rows))
                })
                .collect()
        }
        _ => return Err(call.wrong(0, "a vector, a tuple, a matrix or a table")),
    };
    match columns.first().map_or(0, |(_, first)| first.len()) {
        0 => bail!("there are no values to draw"),
        rows if columns.iter().any(|(_, values)| values.len() != rows) => {
            bail!("the series must be of one length")
        }
        _ => {}
    }
    let series = |(position, (name, values)): (usize, (Option<String>, Column))| {
        let name = name.unwrap_or_else(|| format!("series {}", position + 1));
        Ok(Series { values: numbers(&values).map_err(|error| error.context(&name))?, name })
    };
    columns.into_iter().enumerate().map(series).collect()
}

fn titles(call: &Call, index: usize) -> Result<[String; 3]> {
    let mut given = call.optional(index, Call::strings)?.unwrap_or_default().into_iter();
    Ok(std::array::from_fn(|_| given.next().unwrap_or_default()))
}

fn plot(call: &mut Call) -> Result<Value> {
    let (series, titles) = (series(call)?, titles(call, 2)?);
    if call.optional(4, Call::bool)?.unwrap_or(false) {
        call.unsupported(4)?;
    }
    // The numbers are those of the constants `AREA` to `SCATTER`.
    let kind = match call.optional(3, Call::int)?.unwrap_or(4) {
        0 => unsupported!("the chart type AREA is not supported"),
        1 => Kind::Bar,
        2 => Kind::Column,
        3 => return histogram(&series, None, None, titles),
        4 => Kind::Line,
        5 => unsupported!("the chart type PIE is not supported"),
        6 => Kind::Scatter,
        _ => return Err(call.wrong(3, "LINE, SCATTER, BAR, COLUMN or HISTOGRAM")),
    };
    let rows = series[0].values.len();
    let own_labels =
        if let Value::Matrix(matrix) = call.arg(0) { matrix.row_labels.clone() } else { None };
    let labels = call.optional(1, Call::column)?.or(own_labels);
    let labels = labels.unwrap_or_else(|| (0..rows as i64).collect::<Vec<_>>().into());
    if labels.len() != rows || !labels.is_flat() {
        bail!("labels must be a vector with one value for each of the {rows} points");
    }
    let panels = match call.arg(5) {
        Value::Dict(extras) => match &extras.read().entries.iter().collect::<Vec<_>>()[..] {
            [] => false,
            [(key, value)] if key.to_string() == "multiYAxes" => value.is_true()?,
            _ => bail!("the only key of extras is multiYAxes"),
        },
        _ if call.has(5) => return Err(call.wrong(5, "a dictionary")),
        _ => false,
    };
    Chart::value(kind, titles, series, labels, panels)
}

fn histogram(
    series: &[Series],
    bins: Option<usize>,
    range: Option<Scale>,
    titles: [String; 3],
) -> Result<Value> {
    let scale =
        range.unwrap_or_else(|| Scale::of(series.iter().flat_map(|each| &each.values).copied()));
    // Sturges' rule.
    let bins = bins.unwrap_or(series[0].values.len().ilog2() as usize + 1);
    let counted = series.iter().map(|Series { name, values }| {
        let mut counts = vec![0.0; bins];
        for &value in values.iter().filter(|value| (scale.low..=scale.high).contains(value)) {
            counts[((scale.fraction(value) * bins as f64) as usize).min(bins - 1)] += 1.0;
        }
        Series { name: name.clone(), values: counts }
    });
    let edge = |bin: usize| rounded(scale.at(bin as f64 / bins as f64));
    let labels =
        Column::from_strings((0..bins).map(|bin| format!("{} to {}", edge(bin), edge(bin + 1))))?;
    Chart::value(Kind::Column, titles, counted.collect(), labels, false)
}
