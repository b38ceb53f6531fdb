//! `select` and `exec`, and joins that are called as functions: plan, run, and shape the result.

use std::time::Instant;

use super::Scope;
use super::plan::{Node, Planned, Planner, explain, table_names};
use crate::column::Frame;
use crate::error::Result;
use crate::function::{Builtin, Host};
use crate::ir::query::Select;
use crate::ir::{Expr, Name};
use crate::value::{Table, Value};

pub fn run(host: &mut dyn Host, scope: &Scope, select: &Select) -> Result<Value> {
    let started = select.explains.then(Instant::now);
    let mut planner = Planner::new(host, scope);
    let mut planned = planner.select(select)?;
    let result = finish(&mut planner, select, &mut planned)?;
    let Some(started) = started else { return Ok(result) };
    let rows = if let Value::Matrix(matrix) = &result { matrix.rows } else { result.size()? };
    let rules = Vec::from_iter(planner.rules);
    Ok(explain::report(&planned.node, &rules, rows, started.elapsed()).into())
}

pub(super) fn finish(
    planner: &mut Planner,
    select: &Select,
    planned: &mut Planned,
) -> Result<Value> {
    if let Some(matrix) = planned.matrix.take() {
        return Ok(matrix);
    }
    let frame = shown(planner, &mut planned.node)?;
    Ok(match frame.columns() {
        [only] if select.exec && planner.is_scalar => Value::cell(only, 0),
        [only] if select.exec && select.pivot_by.is_empty() => only.clone().into(),
        _ => frame.into(),
    })
}

/// Runs a plan for what `select *` would give of it.
fn shown(planner: &mut Planner, node: &mut Node) -> Result<Frame> {
    node.needed = node.schema.fields.iter().map(|field| field.shown_as.is_some()).collect();
    let rows = planner.run(node)?;
    let mut columns = Vec::new();
    for (position, field) in node.schema.fields.iter().enumerate() {
        if let Some(name) = &field.shown_as {
            planner.host.poll()?;
            columns.push((&**name, rows.column(position).clone()));
        }
    }
    Frame::from_pairs(columns)
}

/// A join of two tables, each with the name that it was written as. `rest` is the other arguments.
pub fn join(
    host: &mut dyn Host,
    builtin: &'static Builtin,
    tables: [(Table, Option<Name>); 2],
    rest: &[Expr],
) -> Result<Value> {
    let scope = Scope { has_several_sources: true, ..Scope::of_statement() };
    let mut planner = Planner::new(host, &scope);
    let [left, right] = tables
        .map(|(table, name)| planner.scan(table.clone(), &table_names(&table, name.as_ref())));
    let mut node = planner.called_join(builtin, [left?, right?], rest, None)?;
    Ok(shown(&mut planner, &mut node)?.into())
}
