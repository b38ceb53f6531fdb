//! Running a plan. A table in memory goes through it whole, and its kernels share out the work. A
//! partitioned table goes through in batches, one to a thread, for as long as the steps allow.

mod batches;
mod join;
mod partial;
mod ranges;
mod scan;
mod sieve;
mod spill;

use batches::{Batches, Rows};
use ranges::{Spool, Ties};

use super::Relation;
use super::context::Context;
use super::filter::{Condition, filter};
use super::order::{OrderKey, sort};
use super::plan::{Node, Planner, Step};
use super::project::Project;
use crate::column::Column;
use crate::error::{Result, bail};
use crate::expr::{BoundExpr, Input};
use crate::function::Host;
use crate::function::parallel::interruptibly;
use crate::kernels::groups::Groups;

/// A node's rows. Batches are worked out only when they are read.
pub fn open<'p>(planner: &mut Planner, node: &'p mut Node) -> Result<Rows<'p>> {
    let Node { step, inputs, schema, needed } = node;
    let needed: &'p [bool] = needed;
    let rows = match (step, &mut inputs[..]) {
        (Step::Scan(scan), _) => scan::open(planner, scan, schema, needed)?,
        (Step::Rows { rows, .. }, _) => Rows::Whole(rows.clone()),
        (Step::Join(join), [left, right]) => join::open(planner, join, [left, right])?,
        (step, [input]) => {
            let input = open(planner, input)?;
            planner.host.poll()?;
            apply(planner, step, input, needed)?
        }
        _ => bail!("a step of the plan has the wrong inputs"),
    };
    rows.map(planner.host, move |_, rows| Ok(rows.keeping(needed)))
}

/// A step with one input.
fn apply<'p>(
    planner: &mut Planner,
    step: &'p Step,
    input: Rows<'p>,
    needed: &'p [bool],
) -> Result<Rows<'p>> {
    if matches!(step, Step::Group(_) | Step::Context(_)) {
        planner.is_scalar = false;
    }
    let host = &mut *planner.host;
    match (step, input) {
        (Step::Project(project), input) => {
            let (rows, is_scalar) = projected(host, project, input, needed)?;
            planner.is_scalar = is_scalar;
            Ok(rows)
        }
        (Step::Filter(conditions), input) => {
            let per_row = conditions.iter().take_while(|own| Condition::is_per_row(own)).count();
            let (leading, rest) = conditions.split_at(per_row);
            let rows = input.map(host, move |host, rows| filter(host, rows, leading, &[]))?;
            if rest.is_empty() {
                return Ok(rows);
            }
            let rows = rows.whole(host)?;
            filter(host, rows, rest, &[]).map(Rows::Whole)
        }
        (Step::Group(grouping), Rows::Batches(batches)) if grouping.takes_batches => {
            partial::group(host, grouping, batches).map(Rows::Whole)
        }
        (Step::Group(grouping), input) => {
            let rows = input.whole(host)?;
            grouping.run(host, &rows).map(Rows::Whole)
        }
        (Step::Context(context), Rows::Batches(batches))
            if context.by.has_plain_keys() && !context.keeps_order =>
        {
            by_context(host, context, batches)
        }
        (Step::Context(context), input) => {
            let rows = input.whole(host)?;
            context.run(host, rows).map(Rows::Whole)
        }
        (Step::Sort { keys, kept }, Rows::Batches(mut batches))
            if keys.iter().all(OrderKey::is_per_row) =>
        {
            if kept.is_some() {
                batches = batches.map(move |host, rows| sort(host, rows, keys, *kept));
            }
            let ranges = Spool::of(host, batches)?.into_ranges(host, keys, Ties::Split)?;
            ranges.map(host, move |host, rows| sort(host, rows, keys, *kept))
        }
        (Step::Sort { keys, kept }, input) => {
            let rows = input.whole(host)?;
            sort(host, rows, keys, *kept).map(Rows::Whole)
        }
        (Step::Distinct, Rows::Whole(rows)) => distinct(host, rows.width(), rows).map(Rows::Whole),
        (Step::Distinct, Rows::Batches(batches)) => distinct_batches(host, needed.len(), batches),
        (Step::Limit(range), input) => {
            let rows = input.first(host, range.end)?;
            let kept = range.start.min(rows.rows())..range.end.min(rows.rows());
            Ok(Rows::Whole(rows.slice(kept)))
        }
        (Step::Scan(_) | Step::Rows { .. } | Step::Join(_), _) => {
            bail!("a step of the plan has the wrong inputs")
        }
    }
}

/// Also tells whether the rows were reduced to one.
fn projected<'p>(
    host: &mut dyn Host,
    project: &'p Project,
    input: Rows<'p>,
    needed: &'p [bool],
) -> Result<(Rows<'p>, bool)> {
    let checked = move |rows: Relation| {
        if !needed.is_empty() && rows.width() != needed.len() {
            bail!("an item of the select list gives several columns: name them with as");
        }
        Ok(rows)
    };
    if project.is_per_row() {
        let rows =
            input.map(host, move |host, rows| checked(project.run(host, &rows, Some(needed))?.0));
        return Ok((rows?, false));
    }
    if let (Rows::Batches(batches), true) = (&input, project.takes_batches)
        && let Some(row) = partial::total(host, project, batches)?
    {
        return Ok((Rows::Whole(row), true));
    }
    let rows = input.whole(host)?;
    let (rows, is_scalar) = project.run(host, &rows, None)?;
    Ok((Rows::Whole(checked(rows)?), is_scalar))
}

/// Contexts come in the order of their keys, so ranges of keys give them one after another.
fn by_context<'p>(
    host: &mut dyn Host,
    context: &'p Context,
    batches: Batches<'p>,
) -> Result<Rows<'p>> {
    let keys: Vec<OrderKey> = context.by.keys.iter().cloned().map(OrderKey::ascending).collect();
    let spool = Spool::of(host, batches.map(move |host, rows| context.candidates(host, rows)))?;
    let mut ranges = spool.into_ranges(host, &keys, Ties::Together)?;
    if let Rows::Batches(batches) = &mut ranges {
        batches.is_serial = !context.formulas().all(BoundExpr::is_pure);
    }
    ranges.map(host, move |host, rows| context.run(host, rows))
}

/// The rows that repeat no earlier one in the first `width` columns.
fn distinct(host: &mut dyn Host, width: usize, rows: Relation) -> Result<Relation> {
    let columns: Vec<Column> = (0..width).map(|column| rows.column(column).clone()).collect();
    Ok(rows.take(interruptibly(host, rows.rows(), move || Groups::of(&columns))?.firsts))
}

fn distinct_batches<'p>(
    host: &mut dyn Host,
    width: usize,
    batches: Batches<'p>,
) -> Result<Rows<'p>> {
    let keys: Vec<OrderKey> = (0..width).map(BoundExpr::Column).map(OrderKey::ascending).collect();
    let numbered = spill::numbered(batches.map(move |host, rows| distinct(host, width, rows)));
    let ranges = Spool::of(host, numbered.clone())?.into_ranges(host, &keys, Ties::Together)?;
    match ranges.map(host, move |host, rows| distinct(host, width, rows))? {
        Rows::Whole(mut rows) => {
            rows.fields.truncate(width);
            Ok(Rows::Whole(rows))
        }
        Rows::Batches(unordered) => spill::restore(host, &unordered, &numbered).map(Rows::Batches),
    }
}
