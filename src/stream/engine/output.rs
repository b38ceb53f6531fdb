//! An engine's metrics, and the table that their results go to.

use smallvec::SmallVec;

use super::{Arguments, Step};
use crate::column::{Column, ColumnType, Frame, Scalar, Type, bail};
use crate::sql::{Binder, Formula, Input, Item, Relation, Scope, Segments, spread};
use crate::value::{Class, Expr, Function, Host, Result, Table, Value};

pub struct Metrics {
    pub items: Vec<Item>,
}

impl Metrics {
    pub fn bind(host: &mut dyn Host, codes: &[Expr], schema: &Relation) -> Result<Metrics> {
        let items =
            Binder::new(host, &Scope::default(), schema).items(codes).map_err(|error| error.context("metrics"))?;
        Ok(Metrics { items })
    }

    pub fn width(&self) -> usize {
        self.items.iter().map(|item| item.names.len()).sum()
    }

    pub fn formulas(&self) -> impl Iterator<Item = &Formula> {
        self.items.iter().map(|item| &item.formula)
    }

    pub fn refuse_aggregates(&self) -> Result<()> {
        let is_aggregate = |part: &Formula| part.class() == Some(Class::Aggregate);
        match self.formulas().find_map(|formula| formula.find(&is_aggregate)?.function()) {
            Some(function) => bail!("metrics cannot use the aggregate function '{}' in this engine", function.name()),
            None => Ok(()),
        }
    }

    /// A column for each result, with a value for each row of the input.
    pub fn per_row(&self, host: &mut dyn Host, input: &dyn Input) -> Result<Vec<Column>> {
        let mut columns = Vec::with_capacity(self.width());
        self.items
            .iter()
            .try_for_each(|item| push_rows(item, item.formula.evaluate(host, input)?, input.rows(), &mut columns))?;
        Ok(columns)
    }

    /// A column for each result, with a value for each segment.
    pub fn per_segment(&self, host: &mut dyn Host, segments: &Segments) -> Result<Vec<Column>> {
        let mut columns = Vec::with_capacity(self.width());
        for item in &self.items {
            columns.extend(item.reduce(host, segments)?.into_iter().map(|(_, column)| column));
        }
        Ok(columns)
    }

    /// The type of each result, as far as it shows without running the script's own functions, which may have effects.
    pub fn types(&self, mut trial: impl FnMut(&Metrics) -> Result<Vec<Column>>) -> Result<Vec<Option<ColumnType>>> {
        let has_effects = |part: &Formula| {
            part.function().is_some_and(|function| !matches!(function, Function::Builtin(_)))
                || matches!(part.class(), Some(Class::General | Class::Volatile | Class::Effect | Class::Mutating))
                || matches!(part, Formula::Form { .. })
        };
        let mut types = Vec::new();
        for item in &self.items {
            let known = types.len();
            if item.formula.find(&has_effects).is_none() {
                let columns =
                    trial(&Metrics { items: vec![item.clone()] }).map_err(|error| error.context("metrics"))?;
                types.extend(columns.iter().map(|column| Some(column.column_type())));
            }
            types.resize(known + item.names.len(), None);
        }
        Ok(types)
    }
}

/// Adds the columns of one item's value. A constant vector is a row of an array vector, the same in every row.
pub fn push_rows(item: &Item, value: Value, rows: usize, columns: &mut Vec<Column>) -> Result<()> {
    if let (Formula::Const(Value::Vector(row)), 1) = (&item.formula, item.names.len()) {
        let array = ColumnType { element: row.ty(), array: true };
        columns.push(Value::tuple(vec![value]).to_column_of(array)?.repeat_row(0, rows)?);
        return Ok(());
    }
    for part in item.split(value)? {
        columns.push(spread(&part, rows).map_err(|error| error.context(format!("metric '{}'", item.name())))?);
    }
    Ok(())
}

pub struct Output {
    pub table: Table,
    name: String,
    /// Whether each row ends with the microseconds taken and the size of its batch.
    timed: bool,
}

impl Output {
    /// Checks the output table against the engine's columns. `layout` words them for the error.
    pub fn new(arguments: &Arguments, types: &[Option<ColumnType>], layout: &str) -> Result<Output> {
        let index = arguments.at("outputTable");
        let table = arguments.table(index)?.clone();
        let name = table.shared_name().or_else(|| arguments.label(index).cloned());
        let name = name.map_or_else(|| "outputTable".into(), |name| format!("outputTable '{name}'"));
        let output = Output { table, name, timed: arguments.is_set("outputElapsedMicroseconds")? };
        output.check(types, layout)?;
        Ok(output)
    }

    pub fn check(&self, types: &[Option<ColumnType>], layout: &str) -> Result<()> {
        let (schema, name) = (self.table.schema(), &self.name);
        let timing = if self.timed { &[Some(Type::Long.into()), Some(Type::Int.into())][..] } else { &[] };
        let width = types.len() + timing.len();
        if schema.width() != width {
            let timing = if self.timed { ", then a LONG and an INT for outputElapsedMicroseconds" } else { "" };
            bail!("{name} has {} columns, but the engine outputs {width}: {layout}{timing}", schema.width());
        }
        for ((column_name, column), ty) in schema.iter().zip(types.iter().chain(timing)) {
            if let Some(ty) = ty.filter(|_| column.ty() != Type::Any)
                && Column::empty(ty).coerce(column.column_type()).is_err()
                && ty.element != Type::Any
            {
                bail!(
                    "column '{column_name}' of {name} is {}, but the engine outputs {ty} there",
                    column.column_type()
                );
            }
        }
        Ok(())
    }

    fn timing(&self, step: &Step, rows: usize) -> impl Iterator<Item = Scalar> {
        let elapsed = step
            .started
            .filter(|_| !step.host.world().clock.is_virtual())
            .map_or(0, |started| started.elapsed().as_micros());
        [Scalar::from(elapsed as i64), Scalar::from(rows as i32)].into_iter().take(if self.timed { 2 } else { 0 })
    }

    pub fn write(&self, step: &mut Step, mut columns: Vec<Column>) -> Result<()> {
        let rows = columns.first().map_or(0, Column::len);
        if rows == 0 || step.muted {
            return Ok(());
        }
        for value in self.timing(step, rows) {
            columns.push(Column::repeat(&value, rows)?);
        }
        self.table.append(step.host, columns).map_err(|error| error.context(&self.name))?;
        step.written += rows;
        Ok(())
    }

    pub fn write_row(&self, step: &mut Step, row: &mut SmallVec<[Scalar; 12]>) -> Result<()> {
        if self.timed {
            row.extend(self.timing(step, 1));
        }
        self.table.append_row(step.host, row).map_err(|error| error.context(&self.name))?;
        step.written += 1;
        Ok(())
    }

    /// Adds columns to the output table, for `addMetrics`.
    pub fn widen(&self, schema: &Frame, metrics: &Metrics) -> Result<()> {
        if self.timed {
            bail!("metrics cannot be added to an engine with outputElapsedMicroseconds");
        }
        if schema.width() != metrics.width() {
            bail!("newMetricsSchema has {} columns, but newMetrics gives {}", schema.width(), metrics.width());
        }
        self.table.add_columns(schema)
    }
}
