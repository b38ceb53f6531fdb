//! `select` and `exec`: the order of the clauses, and the forms that keep one row for each row.

use super::grouping::{self, Contexts};
use super::{Binder, Item, Relation, Scope, lookup, partitioned, pivot, roll, source};
use crate::column::{Column, Frame};
use crate::error::{Result, bail};
use crate::expr::{BoundExpr, Input, spread, true_rows};
use crate::function::{Host, Intrinsic};
use crate::ir::Expr;
use crate::ir::query::{Select, SortKey};
use crate::kernels::sort::sort_rows;
use crate::value::{Snapshot, Value};

/// A result before `distinct`, `order by` and `limit`.
pub struct Selected {
    pub frame: Frame,
    /// The columns of the source that `order by` may still name, row for row.
    pub source: Option<Relation>,
    /// The values of the `order by` keys that only the grouping could evaluate.
    pub sort_values: Vec<Option<Column>>,
    /// Whether the rows were reduced to one, which `exec` gives as a scalar.
    pub is_scalar: bool,
}

impl From<Frame> for Selected {
    fn from(frame: Frame) -> Selected {
        Selected { frame, source: None, sort_values: Vec::new(), is_scalar: false }
    }
}

pub fn run(host: &mut dyn Host, scope: &Scope, select: &Select) -> Result<Value> {
    let from = match &select.from {
        None => Relation::without_columns(1),
        Some(from) => match source::single_table(host, scope, from)? {
            Some((table, names))
                if let Some(rows) =
                    lookup::candidates(host, scope, &table, &names, &select.filters)? =>
            {
                Relation::new(&rows, &names)
            }
            Some((table, names)) => match scope.snapshot(&table)? {
                Snapshot::Partitions(parts) => {
                    return partitioned::run(host, scope, select, parts, &names);
                }
                Snapshot::Rows(rows) => Relation::new(&rows, &names),
            },
            None => source::open(host, scope, from)?,
        },
    };
    let rows = filter(host, scope, from, &select.filters)?;
    run_on(host, scope, select, rows)
}

/// Every clause after `where`.
pub fn run_on(
    host: &mut dyn Host,
    scope: &Scope,
    select: &Select,
    rows: Relation,
) -> Result<Value> {
    let groupings = [
        &select.context_by,
        &select.pivot_by,
        if select.cgroup_by.is_empty() { &select.group_by } else { &select.cgroup_by },
    ];
    let mut limit = Limit::of(host, scope, select)?;
    let selected = match groupings.map(|keys| !keys.is_empty()) {
        [false, false, false] if select.having.is_some() => {
            bail!("having needs group by or context by")
        }
        [false, false, false] => plain(host, scope, select, rows)?,
        [true, false, false] if roll::is_used(select) => roll::run(host, scope, select, &rows)?,
        [true, false, false] => by_context(host, scope, select, &rows, limit.take())?,
        [false, true, false] => match pivot::run(host, scope, select, &rows)? {
            Value::Table(table) => table.read()?.into(),
            matrix => return Ok(matrix),
        },
        [false, false, true] => grouping::run(host, scope, select, &rows)?,
        _ => bail!("a query can have only one of group by, context by and pivot by"),
    };
    let is_scalar = selected.is_scalar;
    let frame = finish(host, scope, select, selected, limit)?;
    let value_columns =
        if select.group_by.is_empty() || select.items.len() > 1 { frame.width() } else { 1 };
    Ok(match frame.columns() {
        [only] if select.exec && is_scalar => Value::cell(only, 0),
        [.., last] if select.exec && value_columns == 1 && select.pivot_by.is_empty() => {
            last.clone().into()
        }
        _ => frame.into(),
    })
}

/// Applies each condition to the rows that those before it kept.
pub fn filter(
    host: &mut dyn Host,
    scope: &Scope,
    mut rows: Relation,
    conditions: &[Expr],
) -> Result<Relation> {
    let mut conditions = conditions.iter().peekable();
    while let Some(condition) = conditions.next() {
        let mut binder = Binder::new(host, scope, &rows).on_all_rows();
        let mut mask = binder.column(condition)?;
        // While many rows pass, testing all of them again is cheaper than gathering those that did.
        while let Some(next) = conditions.peek()
            && mask.values::<i8>().is_some_and(keeps_many)
            && let Ok(formula) = Binder::new(binder.host, scope, &rows).bind(next)
            && is_plain_comparison(&formula)
            && let Ok(more) = formula.column(binder.host, &rows)
            && let (Some(mask), Some(more)) = (mask.values_mut::<i8>(), more.values::<i8>())
        {
            crate::kernels::compare::keep_both(mask, more);
            conditions.next();
        }
        let kept = true_rows(&mask).map_err(|error| error.at(&condition.span))?;
        if kept.len() < rows.rows() {
            rows = rows.take(kept);
        }
    }
    Ok(rows)
}

/// Whether more than a sixteenth of a sample of the rows pass.
fn keeps_many(mask: &[i8]) -> bool {
    let sample = mask.iter().step_by(mask.len() / 1021 + 1);
    sample.clone().filter(|&&kept| kept > 0).count() * 16 > sample.len()
}

fn is_plain_comparison(formula: &BoundExpr) -> bool {
    formula.intrinsic().and_then(Intrinsic::comparison).is_some()
        && formula.operands().iter().all(|operand| {
            matches!(operand, BoundExpr::Column(_) | BoundExpr::Const(Value::Scalar(_)))
        })
}

fn plain(host: &mut dyn Host, scope: &Scope, select: &Select, rows: Relation) -> Result<Selected> {
    let items = Binder::new(host, scope, &rows).on_all_rows().items(&select.items)?;
    let mut values = Vec::new();
    for item in &items {
        match item.formula {
            BoundExpr::Column(position) if item.names.len() == 1 => {
                values.push((item.name().to_owned(), Cell::Column(position)))
            }
            _ => {
                let value = item.formula.evaluate(host, &rows)?;
                values.extend(
                    named(item, value)?.into_iter().map(|(name, value)| (name, Cell::Value(value))),
                );
            }
        }
    }
    let length = |cell: &Cell| match cell {
        Cell::Column(_) => Some(rows.rows()),
        Cell::Value(Value::Vector(column)) => Some(column.len()),
        Cell::Value(Value::Tuple(tuple)) => Some(tuple.items.len()),
        Cell::Value(Value::Matrix(matrix)) => Some(matrix.values.len()),
        Cell::Value(_) => None,
    };
    let lengths = || values.iter().filter_map(|(_, cell)| length(cell));
    let len = lengths().find(|&len| len != 1).or_else(|| lengths().next());
    let columns = values.iter().map(|(name, cell)| match cell {
        Cell::Column(position) if len == Some(rows.rows()) => {
            Ok((name, rows.column(*position).clone()))
        }
        Cell::Column(position) => Ok((name, spread(&rows.value(*position), len.unwrap_or(1))?)),
        Cell::Value(value) => Ok((
            name,
            spread(value, len.unwrap_or(1))
                .map_err(|error| error.context(format!("column '{name}'")))?,
        )),
    });
    let frame = Frame::from_pairs(columns.collect::<Result<Vec<_>>>()?)?;
    Ok(Selected {
        source: (frame.rows() == rows.rows()).then_some(rows),
        is_scalar: len.is_none(),
        ..frame.into()
    })
}

enum Cell {
    Column(usize),
    Value(Value),
}

/// An item's value as named results. Without an alias, a table or a tuple of columns gives several.
pub fn named(item: &Item, value: Value) -> Result<Vec<(String, Value)>> {
    match &value {
        Value::Table(table) if !item.aliased => {
            return Ok(table
                .read()?
                .iter()
                .map(|(name, column)| (name.to_owned(), column.clone().into()))
                .collect());
        }
        Value::Matrix(matrix) if !item.aliased && matrix.cols > 1 => {
            return Ok((0..matrix.cols)
                .map(|col| (format!("{}_{col}", item.name()), matrix.column(col).into()))
                .collect());
        }
        _ => {}
    }
    Ok(item
        .names
        .iter()
        .cloned()
        .zip(item.split(value)?)
        .filter(|(name, _)| !name.is_empty())
        .collect())
}

fn by_context(
    host: &mut dyn Host,
    scope: &Scope,
    select: &Select,
    rows: &Relation,
    limit: Option<Limit>,
) -> Result<Selected> {
    let mut rows = rows.clone();
    if select.keeps_order {
        rows.number_rows();
    }
    let contexts = Contexts::new(
        host,
        scope,
        &rows,
        &select.context_by,
        &select.csort,
        select.having.as_ref(),
    )?;
    let items = Binder::new(host, scope, &contexts.rows).items(&select.items)?;
    let columns = contexts.evaluate_all(host, &items)?;
    if limit.is_some_and(|limit| limit.offset != 0) {
        bail!("with context by, top and limit take a count for each group, not a range");
    }
    let chosen = contexts.chosen(limit.map(|limit| limit.count));
    let (mut frame, mut source) = (Frame::from_pairs(columns)?, contexts.rows);
    if let Some(chosen) = chosen {
        (frame, source) = (frame.take(&chosen), source.take(chosen));
    }
    if select.keeps_order {
        let order = sort_rows(&[(source.row_numbers()?.clone(), true)])?;
        (frame, source) = (frame.take(&order), source.take(order));
    }
    Ok(Selected { source: Some(source), ..frame.into() })
}

#[derive(Clone, Copy)]
struct Limit {
    offset: usize,
    count: i64,
}

impl Limit {
    fn of(host: &mut dyn Host, scope: &Scope, select: &Select) -> Result<Option<Limit>> {
        let mut integers = |code: &Expr| -> Result<Vec<i64>> {
            let value = super::evaluate(host, scope, code)?;
            match value.to_column()?.scalars().map(|number| number.as_i64()).collect() {
                Some(numbers) if matches!(value, Value::Scalar(_) | Value::Pair(_)) => Ok(numbers),
                _ => bail!("top and limit need an integer, not {}", value.describe()),
            }
        };
        let (offset, count) = match (&select.top, &select.limit) {
            (None, None) => return Ok(None),
            (Some(_), Some(_)) => bail!("a query cannot have both top and limit"),
            (Some(top), None) => match integers(top)?[..] {
                [count] if count >= 0 => (0, count),
                [start, end] if start <= end => (start, end.saturating_sub(start)),
                _ => bail!("top needs a count that is not negative, or an ascending range"),
            },
            (None, Some(limit)) => (
                limit.offset.as_ref().map_or(Ok(vec![0]), &mut integers)?[0],
                integers(&limit.count)?[0],
            ),
        };
        if offset < 0 || count < 0 && select.context_by.is_empty() {
            bail!("limit can be negative only with context by");
        }
        Ok(Some(Limit { offset: offset as usize, count }))
    }
}

/// The position after the last row that `top` or `limit` takes, in a query without `context by`.
pub fn limit_end(host: &mut dyn Host, scope: &Scope, select: &Select) -> Result<Option<usize>> {
    Ok(Limit::of(host, scope, select)?
        .map(|limit| limit.offset.saturating_add(limit.count as usize)))
}

fn finish(
    host: &mut dyn Host,
    scope: &Scope,
    select: &Select,
    selected: Selected,
    limit: Option<Limit>,
) -> Result<Frame> {
    let Selected { mut frame, mut source, mut sort_values, .. } = selected;
    if select.distinct {
        frame = super::distinct(&frame)?;
        source = None;
        sort_values = Vec::new();
    }
    let Limit { offset, count } = limit.unwrap_or(Limit { offset: 0, count: i64::MAX });
    let kept = offset.min(frame.rows())..offset.saturating_add(count as usize).min(frame.rows());
    if select.order_by.is_empty() {
        return Ok(frame.slice(kept));
    }
    let mut visible = Relation::new(&frame, &[]);
    visible.fields.extend(source.into_iter().flat_map(|source| source.fields));
    let mut binder = Binder::new(host, scope, &visible).on_all_rows();
    sort_values.resize(select.order_by.len(), None);
    let values = select
        .order_by
        .iter()
        .zip(sort_values)
        .map(|(key, known)| known.map_or_else(|| binder.column(&key.key), Ok));
    Ok(frame.take(&order(&select.order_by, values.collect::<Result<_>>()?)?[kept]))
}

/// The rows in the order of some sort keys, given their values.
pub fn order(keys: &[SortKey], values: Vec<Column>) -> Result<Vec<u32>> {
    let mut columns = Vec::new();
    for (key, column) in keys.iter().zip(values) {
        if let Some(nulls_first) = key.nulls_first {
            columns.push((
                Column::from_bools((0..column.len()).map(|row| column.is_null(row))),
                !nulls_first,
            ));
        }
        columns.push((column, !key.descending));
    }
    sort_rows(&columns)
}
