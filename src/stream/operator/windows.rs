//! Windows that a step has closed: their rows, their metrics, and what stands in for a window
//! without rows.

use std::ops::Range;

use super::{KeyId, KeyedRows, Metrics, RowId, unnamed};
use crate::column::{Column, NO_ROW, Scalar, memory};
use crate::error::{Result, bail};
use crate::expr::BoundExpr;
use crate::function::{Call, Class, Host};
use crate::ir::Expr;
use crate::sql::{Relation, Segments};

/// Metrics that give one result for each window.
pub struct WindowMetrics {
    pub metrics: Metrics,
    pub types: Vec<Option<crate::column::ColumnType>>,
}

impl WindowMetrics {
    /// With `leading`, these are all the results of an output that has so many columns before them.
    pub fn new(
        call: &mut Call,
        codes: &[Expr],
        schema: &Relation,
        leading: Option<usize>,
    ) -> Result<WindowMetrics> {
        let mut metrics = Metrics::bind(call.host, codes, schema)?;
        if let Some(leading) = leading {
            metrics.spread_over(call, leading)?;
        }
        let none = Segments::ranges(schema, &[]);
        let is_aggregate = |part: &BoundExpr| part.class() == Some(Class::Aggregate);
        for formula in metrics.formulas() {
            if let Some(position) = none
                .unreduced_column(formula)
                .filter(|&position| !schema.column(position).is_array())
            {
                bail!(
                    "metrics must aggregate each window, but the column '{}' is in no aggregate \
                     function",
                    schema.fields[position].name
                );
            }
            let nests = |part: &BoundExpr| {
                matches!(part.function(), Some(crate::function::Function::Builtin(_)))
                    && is_aggregate(part)
                    && part.operands().iter().any(is_aggregate)
            };
            if let Some(function) = formula.find(&nests).and_then(BoundExpr::function) {
                bail!(
                    "metrics cannot put one aggregate function directly inside another, as in '{}'",
                    function.name()
                );
            }
        }
        let types = metrics.types(|metric| metric.per_segment(call.host, &none))?;
        Ok(WindowMetrics { metrics, types })
    }
}

/// The rows of several windows, end to end.
#[derive(Default)]
pub struct Windows {
    pub rows: Vec<RowId>,
    pub ranges: Vec<Range<usize>>,
}

impl Windows {
    /// Adds the window of a key's rows between two times, and says whether it has any.
    #[inline]
    pub fn add(&mut self, held: &mut KeyedRows, key: KeyId, times: (i64, i64)) -> bool {
        let range = held.between(key, times, usize::MAX, &mut self.rows);
        self.ranges.push(range.clone());
        !range.is_empty()
    }

    /// The same windows without the rows that were held before `first`.
    pub fn starting_at(mut self, first: RowId) -> Windows {
        if first > RowId::FIRST {
            for range in &mut self.ranges {
                range.start += self.rows[range.clone()].partition_point(|&row| row < first);
            }
        }
        self
    }

    /// The metrics of each window; null for one without rows.
    pub fn evaluate(
        self,
        host: &mut dyn Host,
        held: &KeyedRows,
        metrics: &Metrics,
    ) -> Result<Vec<Column>> {
        memory::check_rows(self.rows.len(), 16)?;
        let filled: Vec<Range<usize>> =
            self.ranges.iter().filter(|range| !range.is_empty()).cloned().collect();
        let rows = Relation::new(held.rows(), &[]).take(RowId::into_numbers(self.rows));
        let columns = metrics.per_segment(host, &Segments::ranges(&rows, &filled))?;
        if filled.len() == self.ranges.len() {
            return Ok(columns);
        }
        let mut next = 0..;
        let places: Vec<u32> = self
            .ranges
            .iter()
            .map(|range| if range.is_empty() { NO_ROW } else { next.next().unwrap_or(NO_ROW) })
            .collect();
        Ok(columns.iter().map(|column| column.take(&places)).collect())
    }
}

/// What stands in for one result of a window without rows.
#[derive(Debug, Clone, PartialEq)]
pub enum Fill {
    Null,
    Previous,
    Value(Scalar),
}

/// Reads `fill` for some result columns. `None` means that empty windows are not output.
pub fn fills(call: &Call, count: usize) -> Result<Option<Vec<Fill>>> {
    if !call.given("fill") || call.arg("fill").as_str() == Some("none") {
        return Ok(None);
    }
    let one = |value: &crate::value::Value| match (value.as_str(), value.as_scalar()) {
        (Some("null"), _) => Some(Fill::Null),
        (Some("ffill"), _) => Some(Fill::Previous),
        (Some("none"), _) | (_, None) => None,
        (_, Some(value)) => Some(Fill::Value(value.clone())),
    };
    match call.arg("fill").items().iter().map(one).collect::<Option<Vec<_>>>() {
        Some(fills) if fills.len() == count => Ok(Some(fills)),
        Some(fills) if fills.len() == 1 => Ok(Some(vec![fills[0].clone(); count])),
        _ => Err(call.wrong(
            call.position("fill"),
            "'none', or 'null', 'ffill' or a value for all metrics or for each",
        )),
    }
}

/// The [`Fill`] of each result column, with each key's last results for `ffill`.
pub struct Filler {
    pub fills: Vec<Fill>,
    pub previous: KeyedRows,
}

impl Filler {
    /// `schema` is the output's result columns.
    pub fn new(fills: Vec<Fill>, schema: Vec<Column>) -> Result<Filler> {
        for (fill, column) in fills.iter().zip(&schema) {
            if let Fill::Value(value) = fill {
                value.coerce(column.ty()).map_err(|cause| cause.context("fill"))?;
            }
        }
        Ok(Filler { fills, previous: KeyedRows::new(unnamed(schema)?) })
    }

    /// Takes on the result columns of another, which have no earlier results.
    pub fn extend(&mut self, added: Filler) -> Result<()> {
        let saved = self.previous.save()?;
        let schema =
            [self.previous.rows().schema().columns(), added.previous.rows().columns()].concat();
        let nulls = added.previous.rows().take(&vec![NO_ROW; saved.rows()]);
        self.fills.extend(added.fills);
        self.previous = KeyedRows::new(unnamed(schema)?);
        self.previous.restore(unnamed([saved.columns(), nulls.columns()].concat())?)
    }

    pub fn apply(
        &mut self,
        keys: &[KeyId],
        is_empty: &[bool],
        results: Vec<Column>,
    ) -> Result<Vec<Column>> {
        let results = self.previous.rows().conform(results)?;
        let empty: Vec<u32> =
            (0..).zip(is_empty).filter(|(_, empty)| **empty).map(|(row, _)| row).collect();
        let mut sources = Vec::with_capacity(empty.len());
        if self.fills.contains(&Fill::Previous) {
            let times = vec![0; keys.len()].into();
            let stored = self.previous.store(results.clone(), keys.to_vec(), times)?;
            for (row, &is_empty) in stored.zip(is_empty) {
                if is_empty {
                    sources.push(self.previous.last(self.previous.key(row)))
                } else {
                    self.previous.admit(row)
                }
            }
        }
        let mut columns = results.into_columns();
        for ((column, fill), previous) in
            columns.iter_mut().zip(&self.fills).zip(self.previous.rows().columns())
        {
            match fill {
                Fill::Null => {}
                Fill::Previous => column.put(&empty, &previous.take(RowId::numbers(&sources)))?,
                Fill::Value(value) => column.put(&empty, &Column::repeat(value, empty.len())?)?,
            }
        }
        Ok(columns)
    }
}
