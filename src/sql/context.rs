//! `context by`: every row, with functions applied within its group.

use std::ops::Range;

use super::failures::{forgive, judge};
use super::order::{OrderKey, order};
use super::relation::{Slice, end_to_end};
use super::{Binder, Item, Relation, Segments, aggregate, is_per_row};
use crate::column::{Column, Offsets, PARALLEL_ROWS, Type, gather};
use crate::error::Result;
use crate::expr::{BoundExpr, Input, chain, spread, true_rows};
use crate::function::parallel::{self, interruptibly};
use crate::function::{Call, Class, Host, Intrinsic};
use crate::ir::Expr;
use crate::ir::query::SortKey;
use crate::kernels::groups::{Groups, places};
use crate::kernels::sort::{leaders, sort_rows};
use crate::value::Value;

/// The clauses that make contexts.
pub struct ContextBy {
    pub keys: Vec<BoundExpr>,
    pub csort: Vec<OrderKey>,
    pub having: Option<BoundExpr>,
}

impl ContextBy {
    pub fn bind(
        binder: &mut Binder,
        keys: &[Expr],
        csort: &[SortKey],
        having: Option<&Expr>,
    ) -> Result<ContextBy> {
        Ok(ContextBy {
            keys: keys.iter().map(|key| binder.bind(key)).collect::<Result<_>>()?,
            csort: OrderKey::bind_all(binder, csort)?,
            having: having.map(|having| binder.bind(having)).transpose()?,
        })
    }

    pub fn formulas(&self) -> impl Iterator<Item = &BoundExpr> {
        self.keys.iter().chain(self.csort.iter().map(|key| &key.formula)).chain(&self.having)
    }

    /// Whether a row's context, and its place among two rows of that, need no other row.
    pub fn has_plain_keys(&self) -> bool {
        self.keys.iter().all(is_per_row) && self.csort.iter().all(OrderKey::is_per_row)
    }

    fn key_values(&self, host: &mut dyn Host, rows: &Relation) -> Result<Vec<Column>> {
        self.keys.iter().map(|key| key.column(host, rows)).collect()
    }
}

/// A select list over contexts: the items' columns, and after them some hidden ones of the input.
pub struct Context {
    pub by: ContextBy,
    pub items: Vec<Item>,
    /// The input's columns that `order by` may name.
    pub carried: Vec<usize>,
    /// Only the first so many rows of each context, or the last if it is negative.
    pub count: Option<i64>,
    /// Whether rows return to the order of the input.
    pub keeps_order: bool,
    /// Whether the rows that `count` will cut may go before anything is worked out.
    pub cuts_first: bool,
}

impl Context {
    pub fn formulas(&self) -> impl Iterator<Item = &BoundExpr> {
        self.by.formulas().chain(self.items.iter().map(|item| &item.formula))
    }

    /// Whether leaving out one context changes nothing for the others.
    pub fn has_independent_groups(&self) -> bool {
        let spans_contexts = |part: &BoundExpr| {
            part.class() == Some(Class::Elementwise) && part.pairs_rows_with_constant()
        };
        let is_alone = |formula: &BoundExpr| {
            formula.is_pure() && !formula.is_shaped() && formula.find(&spans_contexts).is_none()
        };
        self.by.has_plain_keys() && self.formulas().all(is_alone)
    }

    /// The key that a result column is.
    pub fn key_at(&self, column: usize) -> Option<&BoundExpr> {
        let item = self
            .items
            .get(column)
            .filter(|_| self.items.iter().all(|item| item.names.len() == 1))?;
        self.by.keys.iter().find(|key| key.same_as(&item.formula))
    }

    /// The rows in their order, less some that `count` is sure to cut.
    pub fn candidates(&self, host: &mut dyn Host, rows: Relation) -> Result<Relation> {
        let Some(count) = self.count.filter(|_| self.cuts_first) else { return Ok(rows) };
        let groups = Groups::of(&self.by.key_values(host, &rows)?)?;
        let kept = match self.by.csort.first() {
            Some(key) => key.candidates(host, &rows, Some(&groups), count)?,
            None => Some(leaders::ends(
                &groups,
                (count.unsigned_abs() as usize).min(rows.rows()),
                count < 0,
            )),
        };
        Ok(rows.keep(kept))
    }

    pub fn run(&self, host: &mut dyn Host, rows: Relation) -> Result<Relation> {
        let mut rows = self.candidates(host, rows)?;
        if self.keeps_order {
            rows.number_rows();
        }
        let contexts = Contexts::new(host, &rows, &self.by, true)?;
        let mut result = Relation::without_columns(rows.rows());
        contexts
            .evaluate_all(host, &self.items)?
            .into_iter()
            .for_each(|column| result.push_unnamed(column));
        result.carry(&contexts.rows, &self.carried);
        let mut chosen = contexts.chosen(self.count);
        if self.keeps_order {
            let numbers = contexts.rows.row_numbers()?;
            let kept = chosen.unwrap_or_else(|| (0..numbers.len() as u32).collect());
            let order = sort_rows(&[(numbers.take(&kept), true)])?;
            chosen = Some(gather(&kept, &order, 0));
        }
        Ok(result.keep(chosen))
    }
}

/// Rows in the order of `context by` and `csort`. Functions see all of them, whatever `having`
/// keeps.
pub struct Contexts {
    pub rows: Relation,
    ranges: Vec<Range<usize>>,
    /// The columns that are keys, each with its value for each context.
    key_columns: Vec<(usize, Column)>,
    kept: Option<Vec<u32>>,
    /// Whether a context that fails may be null.
    forgives: bool,
}

impl Contexts {
    pub fn new(
        host: &mut dyn Host,
        rows: &Relation,
        by: &ContextBy,
        forgives: bool,
    ) -> Result<Contexts> {
        let keys = by.key_values(host, rows)?;
        let groups = interruptibly(host, rows.rows(), move || Groups::sorted(&keys))?;
        let key_column = |key: &BoundExpr| match *key {
            // 0 and -0 are one key.
            BoundExpr::Column(at) if !rows.column(at).ty().is_floating() => {
                Some((at, rows.column(at).take(&groups.firsts)))
            }
            _ => None,
        };
        let key_columns = by.keys.iter().filter_map(key_column).collect();
        let values = OrderKey::values(host, &by.csort, rows)?;
        let order = order(host, &by.csort, values)?;
        let (rows, ranges) = if order.is_sorted() {
            let count = groups.count();
            let (places, ranges) = places(groups.ids, count);
            (rows.permute(places), ranges)
        } else {
            let members = groups.members_in(&order);
            let ranges = members.ranges().collect();
            (rows.take(members.rows), ranges)
        };
        let mut contexts = Contexts { rows, ranges, key_columns, kept: None, forgives };
        if let Some(having) = &by.having {
            contexts.kept = Some(true_rows(&contexts.column(host, having)?)?);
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

    /// The columns that the items give, with a value for every row.
    fn evaluate_all(&self, host: &mut dyn Host, items: &[Item]) -> Result<Vec<Column>> {
        let moved = items.iter().filter(|item| self.key_column(&item.formula).is_none());
        self.rows.prepare(&moved.flat_map(|item| item.formula.columns()).collect::<Vec<_>>());
        Ok(items.iter().map(|item| self.evaluate(host, item)).collect::<Result<Vec<_>>>()?.concat())
    }

    fn evaluate(&self, host: &mut dyn Host, item: &Item) -> Result<Vec<Column>> {
        host.poll()?;
        if item.names.len() == 1 {
            return Ok(vec![self.column(host, &item.formula)?]);
        }
        let columns =
            self.each(host, &item.formula, item.names.len(), &|value| item.split(value))?;
        let named = item.names.iter().zip(columns).filter(|(name, _)| !name.is_empty());
        Ok(named.map(|(_, column)| column).collect())
    }

    fn key_column(&self, formula: &BoundExpr) -> Option<&Column> {
        let is_it =
            |(at, _): &&(usize, Column)| matches!(formula, BoundExpr::Column(own) if own == at);
        self.key_columns.iter().find(is_it).map(|(_, values)| values)
    }

    pub fn column(&self, host: &mut dyn Host, formula: &BoundExpr) -> Result<Column> {
        match formula {
            _ if let Some(values) = self.key_column(formula) => Ok(values.repeated(&self.ranges)),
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
            match chain::evaluate(host, formula, &|host, operand| self.value(host, operand)) {
                // An operand may have to be a scalar, as an aggregate is within one context.
                Err(_) if formula.is_pure() => self.value_in_each(host, formula),
                value => value,
            }
        } else if formula.class() == Some(Class::Aggregate) && formula.operands().len() == 1 {
            let segments = Segments::ranges(&self.rows, &self.ranges);
            let segments = if self.forgives { segments.forgiving() } else { segments };
            Ok(aggregate(host, formula, &segments)?.repeated(&self.ranges).into())
        } else if let Some(column) = self.along_all(host, formula) {
            Ok(column.into())
        } else {
            self.value_in_each(host, formula)
        }
    }

    /// A window function over all contexts at once. `None` leaves it to be called for each, which
    /// also reports any error.
    fn along_all(&self, host: &mut dyn Host, formula: &BoundExpr) -> Option<Column> {
        let builtin = formula.builtin().filter(|builtin| !builtin.gives_tuple())?;
        let (segmented, operands) = (builtin.segmented?, formula.operands());
        let is_plain =
            |operand: &BoundExpr| matches!(operand, BoundExpr::Const(_)) || gives_each_row(operand);
        if self.ranges.is_empty()
            || !builtin.takes_count(operands.len())
            || !formula.is_pure()
            || formula.find(&BoundExpr::is_shaped).is_some()
            || !operands.iter().all(is_plain)
        {
            return None;
        }
        let values = operands.iter().map(|operand| self.value(host, operand).ok());
        let call =
            Call { args: &mut values.collect::<Option<Vec<_>>>()?, host, builtin, written: &[] };
        call.check_kinds().ok()?;
        let ends: Vec<u32> = self.ranges.iter().map(|range| range.end as u32).collect();
        segmented(&call, &Offsets::new(ends)).ok()?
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
        let in_context = |host: &mut dyn Host,
                          range: &Range<usize>|
         -> Result<Result<Vec<Column>>> {
            host.poll()?;
            match judge(formula.evaluate(host, &Slice(&self.rows, range.clone())), self.forgives)? {
                Ok(value) => split(value)?
                    .iter()
                    .map(|part| spread(part, range.len()))
                    .collect::<Result<_>>()
                    .map(Ok),
                Err(error) => Ok(Err(error)),
            }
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
                .flatten()
                .unwrap_or_else(|_| vec![Column::empty(Type::Void); width]));
        }
        let outcomes = if self.rows.rows() >= PARALLEL_ROWS && formula.is_pure() {
            self.rows.prepare(&formula.columns());
            parallel::map(host, self.ranges.len(), &|host, at| in_context(host, &self.ranges[at]))?
        } else {
            self.ranges.iter().map(|range| in_context(host, range)).collect::<Result<_>>()?
        };
        let results = forgive(host, outcomes);
        let join = |result: usize| {
            let part = |(columns, range): (&Option<Vec<Column>>, &Range<usize>)| match columns {
                Some(columns) => Ok(columns[result].clone()),
                None => Column::nulls(Type::Void, range.len()),
            };
            end_to_end(results.iter().zip(&self.ranges).map(part).collect::<Result<_>>()?)
        };
        (0..width).map(join).collect()
    }
}

/// Whether a formula is sure to give a context a vector, and not one value to be repeated.
fn gives_each_row(formula: &BoundExpr) -> bool {
    let (Some(builtin), operands) = (formula.builtin(), formula.operands()) else {
        return matches!(formula, BoundExpr::Column(_));
    };
    match formula.class() {
        // With one condition for all the rows, it gives either branch as it is.
        _ if builtin.is(Intrinsic::Iif) => operands.first().is_some_and(gives_each_row),
        Some(Class::Window) if builtin.segmented.is_none() || builtin.gives_tuple() => false,
        Some(Class::Window | Class::Elementwise) => operands.iter().any(gives_each_row),
        _ => false,
    }
}

/// Divides a value into an item's results.
type Split<'a> = dyn Fn(Value) -> Result<Vec<Value>> + Sync + 'a;
