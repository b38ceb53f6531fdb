//! A chart as a value: its series, labels and scales.

use std::sync::Arc;

use super::text;
use crate::column::{Column, Native, Scalar, Type};
use crate::error::{Result, bail};
use crate::value::{Dict, Matrix, Object, Value};

/// How a chart is drawn. The numbers are those of the script's constants.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Line = 4,
    Scatter = 6,
    /// Lying bars.
    Bar = 1,
    /// Standing bars.
    Column = 2,
}

/// One line, or one set of points or bars.
#[derive(Debug)]
pub struct Series {
    pub name: String,
    /// NaN where there is nothing to draw.
    pub values: Vec<f64>,
}

/// Series over one axis of labels.
#[derive(Debug)]
pub struct Chart {
    pub kind: Kind,
    /// Of the chart, its X axis and its Y axis.
    pub titles: [String; 3],
    pub series: Vec<Series>,
    pub labels: Column,
    /// Where each point lies along the axis of labels, from 0 to 1.
    pub positions: Vec<f64>,
    pub has_panel_per_series: bool,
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

    pub fn value(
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

    /// The series that share a Y axis, each group with the number of its first series and its
    /// scale.
    pub fn panels(&self) -> impl Iterator<Item = (usize, &[Series], Scale)> {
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
    pub fn runs(&self, series: &Series, scale: Scale) -> Vec<Vec<(f64, f64)>> {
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
    pub fn label_near(&self, position: f64) -> Option<(f64, String)> {
        let known = self.positions.iter().enumerate().filter(|(_, at)| !at.is_nan());
        let (point, &at) =
            known.min_by(|a, b| (a.1 - position).abs().total_cmp(&(b.1 - position).abs()))?;
        Some((at, self.label(point)))
    }

    pub fn label(&self, point: usize) -> String {
        match self.labels.get(point) {
            label @ Scalar::Float(_, value) if !label.is_null() => rounded(value),
            label => label.to_string(),
        }
    }
}

/// The range of values that an axis spans.
#[derive(Debug, Clone, Copy)]
pub struct Scale {
    pub low: f64,
    pub high: f64,
}

impl Scale {
    pub fn of(values: impl Iterator<Item = f64>) -> Scale {
        let (low, high) = values
            .fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), v| (low.min(v), high.max(v)));
        match low.total_cmp(&high) {
            _ if low < high => Scale { low, high },
            std::cmp::Ordering::Greater if low.is_infinite() => Scale { low: 0.0, high: 1.0 },
            _ => Scale { low: low - 1.0, high: high + 1.0 },
        }
    }

    /// A scale that holds this one, and whose quarters are round numbers.
    pub fn with_round_ticks(self) -> Scale {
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
    pub fn fraction(self, value: f64) -> f64 {
        ((value / 2.0 - self.low / 2.0) / (self.high / 2.0 - self.low / 2.0).max(f64::MIN_POSITIVE))
            .clamp(0.0, 1.0)
    }

    pub fn at(self, fraction: f64) -> f64 {
        let value = self.low * (1.0 - fraction) + self.high * fraction;
        // What rounding leaves of a zero.
        if value.abs() < self.high.abs() * 1e-12 { 0.0 } else { value }
    }
}

/// A number to six digits, for an axis.
pub fn rounded(value: f64) -> String {
    let value: f64 = format!("{value:.5e}").parse().unwrap_or(value);
    if value == 0.0 || (1e-4..1e9).contains(&value.abs()) {
        (value + 0.0).to_string()
    } else {
        format!("{value:e}")
    }
}

pub fn numbers(column: &Column) -> Result<Vec<f64>> {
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
