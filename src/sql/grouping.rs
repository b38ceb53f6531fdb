//! `group by`, `cgroup by` and `context by`.

use std::ops::Range;

use super::aggregate::stack;
use super::interval::Interval;
use super::relation::Slice;
use super::select::{self, Selected};
use super::{Binder, Item, Relation, Scope, Segments, aggregate, per_segment};
use crate::column::{Column, Frame, PARALLEL_ROWS, Type, same_name};
use crate::error::{Result, bail};
use crate::expr::{BoundExpr, Input, spread, true_rows};
use crate::function::{Class, Host, parallel};
use crate::ir::query::{Select, SortKey};
use crate::ir::{Expr, ExprKind};
use crate::kernels::groups::{Groups, invert, places};
use crate::value::Value;

pub fn run(
    host: &mut dyn Host,
    scope: &Scope,
    select: &Select,
    rows: &Relation,
) -> Result<Selected> {
    let codes: Vec<Expr> = select
        .group_by
        .iter()
        .chain(&select.cgroup_by)
        .map(|key| resolve_alias(key, select, rows))
        .collect();
    let keys = Binder::new(host, scope, rows).items(&codes)?;
    let interval = Interval::find(host, scope, select, &keys, rows)?;
    let mut values = Vec::new();
    for (position, key) in keys.iter().enumerate() {
        if interval.as_ref().is_none_or(|interval| interval.position != position) {
            values.push(key.formula.column(host, rows)?);
        }
    }
    if let Some(interval) = interval {
        let windows = interval.windows(&values, rows)?;
        let segments = Segments::ranges(&windows.rows, &windows.ranges);
        let fill = |column| interval.fill(&windows, column);
        return project(host, scope, select, &keys, windows.keys.clone(), segments, &fill);
    }
    if !select.cgroup_by.is_empty() {
        let (ordered, ranges, values) = cumulative(select, &keys, &values, rows)?;
        return project(
            host,
            scope,
            select,
            &keys,
            values,
            Segments::ranges(&ordered, &ranges),
            &Ok,
        );
    }
    let groups = if values.iter().any(|key| key.ty().is_text()) {
        Groups::of(&values)?
    } else {
        Groups::sorted(&values)?
    };
    let values = values.iter().map(|key| key.take(&groups.firsts)).collect();
    project(host, scope, select, &keys, values, Segments::groups(rows, &groups), &Ok)
}

/// A key that is no column may be an alias from the select list.
fn resolve_alias(key: &Expr, select: &Select, rows: &Relation) -> Expr {
    let aliased = |name: &str| {
        let has_alias = |item: &&Expr| match &item.kind {
            ExprKind::Alias { names, .. } => same_name(&names[0], name),
            _ => false,
        };
        select.items.iter().find(has_alias).filter(|_| rows.position(None, name).is_none())
    };
    if let ExprKind::Name { name, .. } = &key.kind {
        aliased(name).unwrap_or(key).clone()
    } else {
        key.clone()
    }
}

/// One row for each segment: the keys that the select list leaves out, then the select list.
fn project(
    host: &mut dyn Host,
    scope: &Scope,
    select: &Select,
    keys: &[Item],
    key_values: Vec<Column>,
    mut segments: Segments,
    fill: &dyn Fn(Column) -> Result<Column>,
) -> Result<Selected> {
    let mut visible = segments.relation().take(Vec::new());
    for (key, values) in keys.iter().zip(&key_values) {
        segments.known.push((key.formula.clone(), values.clone()));
        // A key's alias can be used like a column.
        if key.aliased && visible.position(None, key.name()).is_none() {
            segments.known.push((BoundExpr::Column(visible.fields.len()), values.clone()));
            visible.push(&[].into(), key.name().into(), false, values.slice(0..0));
        }
    }
    let mut items = Binder::new(host, scope, &visible).items(&select.items)?;
    for item in &mut items {
        segments.reduce_subqueries(host, &mut item.formula);
    }
    let key_named = |item: &Item| match item.formula {
        BoundExpr::Column(at) => keys
            .iter()
            .position(|key| key.aliased && same_name(key.name(), &visible.fields[at].name)),
        _ => None,
    };
    let key_of = |item: &Item| {
        keys.iter().position(|key| key.formula.same_as(&item.formula)).or_else(|| key_named(item))
    };
    let mut columns = Vec::new();
    for (position, (key, values)) in keys.iter().zip(&key_values).enumerate() {
        if !items
            .iter()
            .any(|item| key_of(item) == Some(position) || same_name(item.name(), key.name()))
        {
            columns.push((key.name().to_owned(), values.clone()));
        }
    }
    for item in &items {
        if let Some(position) = key_of(item) {
            columns.push((item.name().to_owned(), key_values[position].clone()));
            continue;
        }
        if let Some(position) = segments.unreduced_column(&item.formula) {
            bail!(
                "column '{}' must be in group by or inside an aggregate function",
                visible.fields[position].name
            );
        }
        for (name, column) in item.reduce(host, &segments)? {
            columns.push((name, fill(column)?));
        }
    }
    let mut frame = Frame::from_pairs(columns)?;
    // Likewise a result's name, in `having` and `order by`.
    for (name, column) in frame.iter() {
        if visible.position(None, name).is_none() {
            segments.known.push((BoundExpr::Column(visible.fields.len()), column.clone()));
            visible.push(&[].into(), name.into(), false, column.slice(0..0));
        }
    }
    let mut per_group = |code: &Expr| -> Result<Column> {
        let mut formula = Binder::new(host, scope, &visible).bind(code)?;
        segments.reduce_subqueries(host, &mut formula);
        if let Some(position) = segments.unreduced_column(&formula) {
            bail!(
                "column '{}' must be in group by or inside an aggregate function",
                visible.fields[position].name
            );
        }
        aggregate(host, &formula, &segments)
    };
    let is_result = |key: &SortKey| match &key.key.kind {
        ExprKind::Name { name, .. } => frame.position(name).is_some(),
        _ => false,
    };
    let sort_values = select
        .order_by
        .iter()
        .map(|key| (!is_result(key)).then(|| per_group(&key.key)).transpose());
    let mut sort_values = sort_values.collect::<Result<Vec<_>>>()?;
    if let Some(having) = &select.having {
        let kept = true_rows(&per_group(having).map_err(|error| error.at(&having.span))?)?;
        frame = frame.take(&kept);
        sort_values.iter_mut().flatten().for_each(|column| *column = column.take(&kept));
    }
    Ok(Selected { sort_values, ..frame.into() })
}

impl Item {
    /// The named columns that this item gives, with a row for each segment.
    pub fn reduce(
        &self,
        host: &mut dyn Host,
        segments: &Segments,
    ) -> Result<Vec<(String, Column)>> {
        if self.names.len() == 1 {
            return Ok(vec![(self.name().to_owned(), aggregate(host, &self.formula, segments)?)]);
        }
        let mut results = vec![Vec::new(); self.names.len()];
        for value in per_segment(host, &self.formula, segments)? {
            let parts =
                if value.is_void() { vec![value; self.names.len()] } else { self.split(value)? };
            results.iter_mut().zip(parts).for_each(|(result, part)| result.push(part));
        }
        let named = self.names.iter().zip(results).filter(|(name, _)| !name.is_empty());
        named.map(|(name, values)| Ok((name.clone(), stack(values)?))).collect()
    }
}

/// The rows in order, a range for each group that reaches back to the start of its `group by`
/// group, and the keys.
type Cumulative = (Relation, Vec<Range<usize>>, Vec<Column>);

fn cumulative(
    select: &Select,
    keys: &[Item],
    values: &[Column],
    rows: &Relation,
) -> Result<Cumulative> {
    if select.order_by.is_empty() {
        bail!("cgroup by needs an order by clause");
    }
    let outer = select.group_by.len();
    let mut sort_keys: Vec<(Column, bool)> =
        values[..outer].iter().map(|key| (key.clone(), true)).collect();
    for SortKey { key, descending, .. } in &select.order_by {
        let name = super::naming::automatic(key);
        match keys.iter().position(|key| same_name(key.name(), &name)) {
            Some(position) => sort_keys.push((values[position].clone(), !descending)),
            None => bail!(
                "with cgroup by, order by must name group by or cgroup by columns, not '{name}'"
            ),
        }
    }
    sort_keys.extend(values[outer..].iter().map(|key| (key.clone(), true)));
    let order = crate::kernels::sort::sort_rows(&sort_keys)?;
    let ordered: Vec<Column> = values.iter().map(|key| key.take(&order)).collect();
    let (groups, outer_groups) = (Groups::of(&ordered)?, Groups::of(&ordered[..outer])?);
    let start = |first: u32| {
        outer_groups
            .ids
            .get(first as usize)
            .map_or(0, |&id| outer_groups.firsts[id as usize] as usize)
    };
    let ranges = groups
        .firsts
        .iter()
        .zip(groups.members().ranges())
        .map(|(&first, range)| start(first)..range.end)
        .collect();
    Ok((rows.take(order), ranges, ordered.iter().map(|key| key.take(&groups.firsts)).collect()))
}

/// Rows in the order of `context by` and `csort`. Functions see all of them, whatever `having`
/// keeps.
pub struct Contexts {
    pub rows: Relation,
    ranges: Vec<Range<usize>>,
    kept: Option<Vec<u32>>,
}

impl Contexts {
    pub fn new(
        host: &mut dyn Host,
        scope: &Scope,
        rows: &Relation,
        keys: &[Expr],
        csort: &[SortKey],
        having: Option<&Expr>,
    ) -> Result<Contexts> {
        let mut binder = Binder::new(host, scope, rows);
        let groups = Groups::sorted(
            &keys.iter().map(|key| binder.column(key)).collect::<Result<Vec<_>>>()?,
        )?;
        let mut contexts = if csort.is_empty() {
            let count = groups.count();
            let (places, ranges) = places(groups.ids, count);
            Contexts { ranges, rows: rows.permute(places), kept: None }
        } else {
            let (mut members, values) = (
                groups.members(),
                csort.iter().map(|key| binder.column(&key.key)).collect::<Result<_>>()?,
            );
            members.sort_by(&invert(&select::order(csort, values)?));
            Contexts {
                ranges: members.ranges().collect(),
                rows: rows.take(members.rows),
                kept: None,
            }
        };
        if let Some(having) = having {
            let condition = Binder::new(host, scope, &contexts.rows).bind(having)?;
            contexts.kept = Some(true_rows(&contexts.column(host, &condition)?)?);
        }
        Ok(contexts)
    }

    pub fn ranges(&self) -> &[Range<usize>] {
        &self.ranges
    }

    /// The rows that `having` keeps; with a count, only the first so many of each context, or the
    /// last if it is negative.
    pub fn chosen(&self, count: Option<i64>) -> Option<Vec<u32>> {
        let Some(count) = count else { return self.kept.clone() };
        let kept = self.kept.clone().unwrap_or_else(|| (0..self.rows.rows() as u32).collect());
        let place = |row: usize| kept.partition_point(|&kept| (kept as usize) < row);
        let ends = self.ranges.iter().flat_map(|range| {
            let rows = &kept[place(range.start)..place(range.end)];
            let len = rows.len().min(count.unsigned_abs() as usize);
            if count < 0 { &rows[rows.len() - len..] } else { &rows[..len] }
        });
        Some(ends.copied().collect())
    }

    /// The named columns that the items give, with a value for every row.
    pub fn evaluate_all(
        &self,
        host: &mut dyn Host,
        items: &[Item],
    ) -> Result<Vec<(String, Column)>> {
        self.rows
            .prepare(&items.iter().flat_map(|item| item.formula.columns()).collect::<Vec<_>>());
        Ok(items.iter().map(|item| self.evaluate(host, item)).collect::<Result<Vec<_>>>()?.concat())
    }

    pub fn evaluate(&self, host: &mut dyn Host, item: &Item) -> Result<Vec<(String, Column)>> {
        if item.names.len() == 1 {
            return Ok(vec![(item.name().to_owned(), self.column(host, &item.formula)?)]);
        }
        let columns =
            self.each(host, &item.formula, item.names.len(), &|value| item.split(value))?;
        Ok(item.names.iter().cloned().zip(columns).filter(|(name, _)| !name.is_empty()).collect())
    }

    pub fn column(&self, host: &mut dyn Host, formula: &BoundExpr) -> Result<Column> {
        match formula {
            BoundExpr::Column(position) => Ok(self.rows.column(*position).clone()),
            _ => spread(&self.value(host, formula)?, self.rows.rows()),
        }
    }

    fn value(&self, host: &mut dyn Host, formula: &BoundExpr) -> Result<Value> {
        let is_flat = |operand: &BoundExpr| !matches!(operand, BoundExpr::Form { .. });
        if formula.is_row_wise() {
            formula.evaluate(host, &self.rows)
        } else if formula.class() == Some(Class::Elementwise)
            && formula.operands().iter().all(is_flat)
        {
            let mut operands = formula
                .operands()
                .iter()
                .map(|operand| self.value(host, operand))
                .collect::<Result<Vec<_>>>()?;
            match formula.apply(host, &mut operands) {
                // An operand may have to be a scalar, as an aggregate is within one context.
                Err(_) if formula.is_pure() => self.value_in_each(host, formula),
                value => value,
            }
        } else if formula.class() == Some(Class::Aggregate) && formula.operands().len() == 1 {
            let group_of = self
                .ranges
                .iter()
                .zip(0..)
                .flat_map(|(range, group)| std::iter::repeat_n(group, range.len()));
            let values = aggregate(host, formula, &Segments::ranges(&self.rows, &self.ranges))?;
            Ok(values.take(&group_of.collect::<Vec<u32>>()).into())
        } else {
            self.value_in_each(host, formula)
        }
    }

    fn value_in_each(&self, host: &mut dyn Host, formula: &BoundExpr) -> Result<Value> {
        Ok(self.each(host, formula, 1, &|value| Ok(vec![value]))?.swap_remove(0).into())
    }

    /// Evaluates a formula context by context, and joins up each of its `width` results.
    fn each(
        &self,
        host: &mut dyn Host,
        formula: &BoundExpr,
        width: usize,
        split: &Split,
    ) -> Result<Vec<Column>> {
        let in_context = |host: &mut dyn Host, range: &Range<usize>| -> Result<Vec<Column>> {
            host.poll()?;
            split(formula.evaluate(host, &Slice(&self.rows, range.clone()))?)?
                .iter()
                .map(|part| spread(part, range.len()))
                .collect()
        };
        if self.ranges.is_empty() {
            // A script function may fail on no rows, or do something.
            if formula.find(&BoundExpr::is_script_call).is_some()
                && let (Some(ty), 1) = (formula.result_type(host, &self.rows), width)
            {
                return Ok(vec![Column::empty(ty)]);
            }
            // No rows may be more than a function can take, but they often show the types.
            return Ok(in_context(host, &(0..0))
                .unwrap_or_else(|_| vec![Column::empty(Type::Void); width]));
        }
        let results: Vec<Vec<Column>> = if self.rows.rows() >= PARALLEL_ROWS && formula.is_pure() {
            self.rows.prepare(&formula.columns());
            parallel::map(host, self.ranges.len(), &|host, at| in_context(host, &self.ranges[at]))?
        } else {
            self.ranges.iter().map(|range| in_context(host, range)).collect::<Result<_>>()?
        };
        let join = |result: usize| {
            let parts = || results.iter().map(|columns| columns[result].clone());
            let rank = |part: &Column| {
                u8::from(part.ty() != Type::Void) + u8::from(part.ty().is_floating())
            };
            let widest = parts().rev().max_by_key(rank).map(|part| part.slice(0..0));
            Column::concat(&widest.into_iter().chain(parts()).collect::<Vec<_>>())
        };
        (0..width).map(join).collect()
    }
}

/// Divides a value into an item's results.
type Split<'a> = dyn Fn(Value) -> Result<Vec<Value>> + Sync + 'a;
