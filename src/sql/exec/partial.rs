//! Aggregating rows that come in batches. Each statistic keeps only what it needs: a summary that
//! is merged from those of the batches, values to rank or count, or failing those the rows.

use super::batches::{Batches, Rows};
use super::ranges::{Spool, Ties};
use crate::column::{Column, Frame, NO_ROW, Type, gather};
use crate::error::{Result, bail, error};
use crate::expr::{BoundExpr, Input};
use crate::function::{Builtin, Call, Class, Host, Intrinsic};
use crate::kernels::compare::true_rows;
use crate::kernels::groups::{Groups, end_rows};
use crate::kernels::keys::KeyIndex;
use crate::kernels::select::are_null;
use crate::kernels::sort::sort_rows;
use crate::kernels::stats::measure::{Batch, Measure, Needs};
use crate::kernels::stats::order::Quantile;
use crate::kernels::stats::partial::Partial;
use crate::sql::grouping::{Grouping, Known, are_in_key_order};
use crate::sql::order::{OrderKey, sort};
use crate::sql::project::Project;
use crate::sql::relation::end_to_end;
use crate::sql::{Item, Relation, Segments, is_per_row};
use crate::value::Value;

/// `group by`.
pub fn group(host: &mut dyn Host, grouping: &Grouping, batches: Batches) -> Result<Relation> {
    let (empty, mut rewritten) = ((batches.empty)(host)?, grouping.clone());
    let mut split = Split::new(&empty, grouping.no_groups(&empty), grouping.visible_width());
    rewritten.reducing_formulas_mut().for_each(|formula| split.rewrite(host, formula));
    let keys: Vec<BoundExpr> = grouping.keys.iter().map(|key| key.formula.clone()).collect();
    let Some(totals) = split.run(host, &keys, &batches)? else { return grouping.run(host, &empty) };
    let mut reduce =
        |host: &mut dyn Host, item: &Item, known: &Known| totals.reduce(host, &split, item, known);
    // The groups are worked out in the order of their first rows.
    let (rows, kept) = rewritten.results(host, &totals.keys, &mut reduce, &Ok)?;
    if !are_in_key_order(&totals.keys) {
        return Ok(rows.keep(kept));
    }
    let kept = kept.unwrap_or_else(|| (0..rows.rows() as u32).collect());
    let order =
        sort_rows(&totals.keys.iter().map(|key| (key.take(&kept), true)).collect::<Vec<_>>())?;
    Ok(rows.take(gather(&kept, &order, NO_ROW)))
}

/// The one row of a select list of aggregates. `None` if it needs all the rows at once.
pub fn total(
    host: &mut dyn Host,
    project: &Project,
    batches: &Batches,
) -> Result<Option<Relation>> {
    let (empty, mut rewritten) = ((batches.empty)(host)?, project.clone());
    let mut split = Split::new(&empty, Segments::ranges(&empty, &[]), empty.width());
    rewritten.items.iter_mut().for_each(|item| split.rewrite(host, &mut item.formula));
    let has_shape = |item: &Item| item.formula.is_shaped() || item.names.len() > 1;
    if split.held.is_some()
        || split.statistics.is_empty()
        || project.items.iter().any(has_shape)
        || !project.carried.is_empty()
    {
        return Ok(None);
    }
    let Some(totals) = split.run(host, &[], batches)? else {
        return Ok(Some(project.run(host, &empty, None)?.0));
    };
    for item in &mut rewritten.items {
        item.formula.substitute(&|column| {
            BoundExpr::Const(Value::cell(&totals.values[column - split.first], 0))
        });
    }
    Ok(Some(rewritten.run(host, &Relation::without_columns(1), None)?.0))
}

/// A call of a built-in aggregate that does not need its rows at once.
struct Statistic {
    call: BoundExpr,
    builtin: &'static Builtin,
    /// As it is for no rows.
    measure: Box<dyn Measure>,
    /// Whether it is a count that may be too large for an INT.
    is_long: bool,
}

/// Formulas whose statistics have been taken out, and are read as columns from `first` on.
struct Split<'a> {
    empty: &'a Relation,
    /// Says which formulas are known for each group.
    known: Segments<'a>,
    first: usize,
    statistics: Vec<Statistic>,
    /// For each column, whether something else needs its rows, if anything does.
    held: Option<Vec<bool>>,
}

/// What one batch gives for its own groups.
struct Reduced {
    keys: Vec<Column>,
    parts: Vec<Part>,
    /// The held columns, and last each row's group.
    held: Option<Relation>,
}

/// What a statistic keeps of one batch.
enum Part {
    Summaries(Box<dyn Partial>),
    /// Some values, and last the group of each.
    Values(Relation),
}

/// What a statistic keeps of all batches so far.
enum Kept {
    Nothing,
    Summaries(Box<dyn Partial>),
    /// With how many each group has.
    Values(Box<Spool>, Vec<usize>),
}

/// For each group, its keys and statistics.
struct Totals<'a> {
    count: usize,
    keys: Vec<Column>,
    values: Vec<Column>,
    /// The held rows, where no batch divides a group.
    held: Option<Rows<'a>>,
}

impl<'a> Split<'a> {
    fn new(empty: &'a Relation, known: Segments<'a>, first: usize) -> Split<'a> {
        Split { empty, known, first, statistics: Vec::new(), held: None }
    }

    fn is_known(&self, formula: &BoundExpr) -> bool {
        self.known.known(formula).is_some()
            || matches!(formula, BoundExpr::Const(_))
            || matches!(formula, BoundExpr::Column(column) if *column >= self.first)
    }

    /// Whether a formula combines the values of its operands for each group.
    fn combines(formula: &BoundExpr) -> bool {
        formula.class() == Some(Class::Elementwise) && !formula.pairs_rows_with_constant()
    }

    fn needs_rows(&self, formula: &BoundExpr) -> bool {
        !self.is_known(formula)
            && (!Split::combines(formula)
                || formula.operands().iter().any(|own| self.needs_rows(own)))
    }

    fn rewrite(&mut self, host: &mut dyn Host, formula: &mut BoundExpr) {
        if self.is_known(formula) {
            return;
        }
        let has_key =
            || formula.operands().iter().any(|operand| self.known.known(operand).is_some());
        if let Some(statistic) = self.statistic(host, formula) {
            *formula = BoundExpr::Column(self.first + self.statistics.len());
            self.statistics.push(statistic);
        } else if Split::combines(formula) {
            formula.operands_mut().iter_mut().for_each(|operand| self.rewrite(host, operand));
        } else if let Some(body) = self.known.inlined(formula).filter(|_| !has_key()) {
            *formula = body;
            self.rewrite(host, formula);
        } else {
            let held = self.held.get_or_insert_with(|| vec![false; self.empty.width()]);
            formula
                .columns()
                .into_iter()
                .filter(|&column| column < self.empty.width())
                .for_each(|column| held[column] = true);
        }
    }

    fn statistic(&self, host: &mut dyn Host, formula: &BoundExpr) -> Option<Statistic> {
        if let (Some(Intrinsic::ToLong), [count]) = (formula.intrinsic(), formula.operands())
            && count.intrinsic() == Some(Intrinsic::Count)
        {
            return Some(Statistic { is_long: true, ..self.statistic(host, count)? });
        }
        let builtin = formula.builtin().filter(|_| formula.class() == Some(Class::Aggregate))?;
        let is_own = |arg: &BoundExpr| {
            is_per_row(arg) && arg.columns().iter().all(|&column| column < self.empty.width())
        };
        let (measure, _) = formula
            .operands()
            .iter()
            .all(is_own)
            .then(|| measured(host, formula, builtin, self.empty))?
            .ok()?;
        let is_partial = !matches!(measure.needs(), Needs::Rows);
        is_partial.then(|| Statistic { call: formula.clone(), builtin, measure, is_long: false })
    }

    fn reduce(&self, host: &mut dyn Host, keys: &[BoundExpr], rows: Relation) -> Result<Reduced> {
        let keys = keys.iter().map(|key| key.column(host, &rows)).collect::<Result<Vec<_>>>()?;
        let groups = if keys.is_empty() { Groups::single(rows.rows()) } else { Groups::of(&keys)? };
        let part = |statistic: &Statistic| {
            statistic.part(host, &rows, &groups).map_err(|error| statistic.call.locate(error))
        };
        let parts = self.statistics.iter().map(part).collect::<Result<_>>()?;
        let keys =
            keys.iter().map(|key| key.take(&groups.firsts).compacted()).collect::<Result<_>>()?;
        let held =
            self.held.as_ref().map(|held| with_groups(rows.keeping(held), groups.ids).gathered());
        Ok(Reduced { keys, parts, held: held.transpose()? })
    }

    /// `None` if there are no rows.
    fn run<'t>(
        &self,
        host: &mut dyn Host,
        keys: &[BoundExpr],
        batches: &Batches,
    ) -> Result<Option<Totals<'t>>> {
        let mut groups: Option<(KeyIndex, Frame)> = None;
        let mut kept: Vec<Kept> = self.statistics.iter().map(|_| Kept::Nothing).collect();
        let mut held = self
            .held
            .as_ref()
            .map(|held| Spool::new(with_groups(self.empty.clone().keeping(held), Vec::new())));
        batches.for_each(
            host,
            &|host, _, rows| self.reduce(host, keys, rows),
            &mut |_, reduced| {
                let own = Frame::from_pairs(
                    reduced.keys.into_iter().enumerate().map(|(at, key)| (at.to_string(), key)),
                )?;
                let (index, values) =
                    groups.get_or_insert_with(|| (KeyIndex::like(own.columns()), own.schema()));
                let own = values.conform(own.into_columns())?;
                let ids = if keys.is_empty() { vec![0] } else { index.insert(own.columns())? };
                let new: Vec<u32> = (0..own.rows() as u32)
                    .filter(|&group| ids[group as usize] as usize >= values.rows())
                    .collect();
                values.append(&own.take(&new))?;
                for (kept, part) in kept.iter_mut().zip(reduced.parts) {
                    kept.add(part, &ids)?;
                }
                match (&mut held, reduced.held) {
                    (Some(spool), Some(rows)) => spool.push(regrouped(rows, &ids)),
                    _ => Ok(()),
                }
            },
        )?;
        let Some((_, keys)) = groups else { return Ok(None) };
        let count = keys.rows().max(1);
        let values = self
            .statistics
            .iter()
            .zip(kept)
            .map(|(statistic, kept)| statistic.finish(host, kept, count));
        let values = values.collect::<Result<_>>()?;
        let by_group = [OrderKey::ascending(BoundExpr::Column(self.empty.width()))];
        let held =
            held.map(|spool| spool.into_ranges(host, &by_group, Ties::Together)).transpose()?;
        Ok(Some(Totals { count, keys: keys.into_columns(), values, held }))
    }
}

/// A call's statistic, and the columns that it is of.
fn measured(
    host: &mut dyn Host,
    call: &BoundExpr,
    builtin: &'static Builtin,
    rows: &Relation,
) -> Result<(Box<dyn Measure>, Vec<Column>)> {
    let args =
        call.operands().iter().map(|arg| arg.evaluate(host, rows)).collect::<Result<Vec<_>>>()?;
    let typed =
        |arg: &Value| arg.as_vector().map_or_else(|| arg.clone(), |own| own.slice(0..0).into());
    let call =
        Call { host, builtin, args: &mut args.iter().map(typed).collect::<Vec<_>>(), written: &[] };
    match builtin
        .measure
        .filter(|_| builtin.takes_count(args.len()))
        .map(|make| make(&call))
        .transpose()?
        .flatten()
    {
        Some(measure) => Ok((measure, args.iter().filter_map(Value::as_vector).cloned().collect())),
        None => bail!("{} cannot be merged from batches of such values", builtin.name()),
    }
}

fn with_groups(mut rows: Relation, ids: Vec<u32>) -> Relation {
    rows.push_unnamed(bytemuck::cast_vec::<u32, i32>(ids).into());
    rows
}

/// The last column, as each row's group.
fn groups_of(rows: &Relation) -> &[u32] {
    bytemuck::cast_slice(rows.column(rows.width() - 1).values::<i32>().unwrap_or_default())
}

/// With each of a batch's own groups replaced by one of `ids`.
fn regrouped(mut rows: Relation, ids: &[u32]) -> Relation {
    let ids = gather(ids, groups_of(&rows), NO_ROW);
    rows.fields.pop();
    with_groups(rows, ids)
}

impl Statistic {
    fn part(&self, host: &mut dyn Host, rows: &Relation, groups: &Groups) -> Result<Part> {
        let (measure, mut columns) = measured(host, &self.call, self.builtin, rows)?;
        let count = groups.count();
        let values = |values: Column, kept: Vec<u32>| {
            let mut rows = Relation::without_columns(kept.len());
            rows.push_unnamed(values.take(&kept).compacted()?);
            Ok(Part::Values(with_groups(rows, gather(&groups.ids, &kept, NO_ROW))))
        };
        match self.measure.needs() {
            Needs::Ranks(_) => {
                let numbers = Column::from(columns[0].to_f64s()?.into_owned());
                return values(numbers, true_rows(&are_null(&columns[0], false)));
            }
            Needs::DistinctValues => {
                let ids = bytemuck::cast_vec::<u32, i32>(groups.ids.clone()).into();
                return values(columns[0].clone(), Groups::of(&[ids, columns[0].clone()])?.firsts);
            }
            Needs::Summary | Needs::Rows => {}
        }
        let mut ids = std::borrow::Cow::Borrowed(&groups.ids[..]);
        if let Some(end @ (Intrinsic::First | Intrinsic::Last)) = self.builtin.intrinsic {
            // Only one row of each group matters, and texts are slow to summarise.
            columns[0] = columns[0].take(&end_rows(&ids, count, end == Intrinsic::Last));
            ids = (0..count as u32).collect();
        }
        let batch = Batch { columns: &columns, groups: (count > 1).then_some(&ids) };
        let summaries =
            measure.partial(batch, count).map_err(|error| error.context(self.builtin.name()))?;
        summaries
            .map(Part::Summaries)
            .ok_or_else(|| error!("{} cannot be merged", self.builtin.name()))
    }

    fn finish(&self, host: &mut dyn Host, kept: Kept, count: usize) -> Result<Column> {
        let (spool, sizes) = match kept {
            Kept::Nothing => return Column::nulls(self.measure.result_type(), count),
            Kept::Summaries(mut summaries) => {
                return summaries.finish(if self.is_long {
                    Type::Long
                } else {
                    summaries.result_type()
                });
            }
            Kept::Values(spool, sizes) => (spool, sizes),
        };
        let of_rows = |rows: &Relation| {
            let batch = Batch {
                columns: std::slice::from_ref(rows.column(0)),
                groups: (count > 1).then(|| groups_of(rows)),
            };
            self.measure.reduce(batch, count)
        };
        let keys = [1, 0].map(|column| OrderKey::ascending(BoundExpr::Column(column)));
        let ties =
            if let Needs::Ranks(_) = self.measure.needs() { Ties::Split } else { Ties::Together };
        match (spool.into_ranges(host, &keys, ties)?, self.measure.needs()) {
            (Rows::Whole(rows), _) => of_rows(&rows),
            (Rows::Batches(ranges), Needs::Ranks(quantile)) => {
                let sorted = ranges.map(|host, rows| sort(host, rows, &keys, None));
                quantiles(host, quantile, &sorted, &sizes, count)
            }
            // No value is in two ranges, so their counts add up.
            (Rows::Batches(ranges), _) => {
                let mut totals = vec![0; count];
                ranges.for_each(host, &|_, _, rows| of_rows(&rows), &mut |_, counts| {
                    totals
                        .iter_mut()
                        .zip(counts.to_i64s()?.iter())
                        .for_each(|(total, more)| *total += more);
                    Ok(())
                })?;
                Ok(Column::from_i64s(self.measure.result_type(), totals))
            }
        }
    }
}

/// Each group's quantile, from values that are sorted by group and then by value.
fn quantiles(
    host: &mut dyn Host,
    quantile: Quantile,
    sorted: &Batches,
    sizes: &[usize],
    count: usize,
) -> Result<Column> {
    let sizes = || (0..count).map(|group| sizes.get(group).copied().unwrap_or(0));
    let (mut wanted, mut start) = (Vec::new(), 0);
    for size in sizes() {
        quantile.pick(size, |rank| {
            wanted.push(start + rank);
            0.0
        });
        start += size;
    }
    let (mut found, mut passed) = (Vec::new(), 0);
    sorted.for_each(host, &|_, _, rows| Ok(rows.column(0).clone()), &mut |_, values| {
        let values = values.to_f64s()?;
        let here = wanted[found.len()..].iter().map_while(|position| values.get(position - passed));
        found.extend(here.copied().collect::<Vec<f64>>());
        passed += values.len();
        Ok(())
    })?;
    // It asks for the same ranks again, in the same order.
    let mut found = found.into_iter();
    Ok(sizes()
        .map(|size| quantile.pick(size, |_| found.next().unwrap_or(f64::NAN)))
        .collect::<Vec<f64>>()
        .into())
}

impl Kept {
    /// `ids` has the group among all of each of the batch's own.
    fn add(&mut self, part: Part, ids: &[u32]) -> Result<()> {
        match (&mut *self, part) {
            // The first batch's groups are the first of all.
            (Kept::Nothing, Part::Summaries(first)) => *self = Kept::Summaries(first),
            (Kept::Summaries(summaries), Part::Summaries(later)) => {
                summaries.merge(&*later, ids)?
            }
            (Kept::Nothing, Part::Values(rows)) => {
                *self = Kept::Values(Box::new(Spool::new(rows.schema())), Vec::new());
                self.add(Part::Values(rows), ids)?;
            }
            (Kept::Values(spool, sizes), Part::Values(rows)) => {
                let rows = regrouped(rows, ids);
                sizes.resize(
                    sizes.len().max(ids.iter().max().map_or(0, |&last| last as usize + 1)),
                    0,
                );
                groups_of(&rows).iter().for_each(|&group| sizes[group as usize] += 1);
                spool.push(rows)?;
            }
            _ => bail!("an aggregate keeps one thing of some batches and another of others"),
        }
        Ok(())
    }
}

impl Totals<'_> {
    fn reduce(
        &self,
        host: &mut dyn Host,
        split: &Split,
        item: &Item,
        known: &Known,
    ) -> Result<Vec<Column>> {
        let statistics = (split.first..).map(BoundExpr::Column).zip(self.values.iter().cloned());
        let known: Vec<_> = known.iter().cloned().chain(statistics).collect();
        let of_rows = |host: &mut dyn Host, mut rows: Relation| {
            let numbers = groups_of(&rows).to_vec();
            let groups = Groups::sorted(&[rows.column(rows.width() - 1).clone()])?;
            let own = gather(&numbers, &groups.firsts, NO_ROW);
            rows.fields.pop();
            let mut segments = Segments::groups(&rows, &groups).forgiving();
            segments.known = known
                .iter()
                .map(|(formula, values)| (formula.clone(), values.take(&own)))
                .collect();
            item.reduce(host, &segments)
        };
        match self.held.as_ref().filter(|_| split.needs_rows(&item.formula)) {
            Some(Rows::Whole(rows)) => of_rows(host, rows.clone()),
            Some(Rows::Batches(ranges)) => {
                let (ranges, mut parts) =
                    (Batches { is_serial: !item.formula.is_pure(), ..ranges.clone() }, Vec::new());
                ranges.for_each(
                    host,
                    &|host, _, rows| of_rows(host, rows),
                    &mut |_, columns| {
                        parts.resize(columns.len(), Vec::new());
                        parts.iter_mut().zip(columns).for_each(|(own, column)| own.push(column));
                        Ok(())
                    },
                )?;
                parts.into_iter().map(end_to_end).collect()
            }
            None => {
                let ranges = vec![0..0; self.count];
                let mut segments = Segments::ranges(split.empty, &ranges).forgiving();
                segments.known = known;
                item.reduce(host, &segments)
            }
        }
    }
}
