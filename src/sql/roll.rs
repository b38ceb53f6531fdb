//! `select roll(...), ... context by`: a result row for each step, where each item has a window of
//! its own length.

mod steps;

use std::ops::Range;

use steps::Steps;

use super::context::{ContextBy, Contexts};
use super::{Item, Relation, Segments, aggregate};
use crate::column::{Column, Frame, NO_ROW};
use crate::error::{Result, bail, unsupported};
use crate::expr::{BoundExpr, spread};
use crate::function::{Builtin, Call, Class, Function, Host, Intrinsic};
use crate::ir::query::Select;
use crate::ir::{Expr, ExprKind};
use crate::kernels::windows::Fill;
use crate::value::Value;

/// Whether the select list starts with `roll`.
pub fn is_used(select: &Select) -> bool {
    let first = select.items.first().map(|item| match &item.kind {
        ExprKind::Alias { value, .. } => value,
        _ => item,
    });
    first.and_then(Expr::as_builtin_call).is_some_and(|(builtin, _)| builtin.is(Intrinsic::Roll))
}

pub fn run(
    host: &mut dyn Host,
    select: &Select,
    by: &ContextBy,
    items: &[Item],
    rows: &Relation,
) -> Result<Frame> {
    if select.having.is_some() || select.top.is_some() || select.limit.is_some() {
        unsupported!("having, top and limit are not supported with roll");
    }
    let contexts = Contexts::new(host, rows, by, false)?;
    let BoundExpr::Call { function: Function::Builtin(builtin), args, site } = &items[0].formula
    else {
        bail!("the first argument of roll must be a column")
    };
    let mut args =
        args.iter().map(|arg| arg.evaluate(host, &contexts.rows)).collect::<Result<Vec<_>>>()?;
    let steps =
        Steps::new(&Call { host, builtin, args: &mut args, written: &[] }, contexts.ranges());
    let steps = steps.map_err(|error| error.context("roll").at(&site.span))?;
    let firsts: Vec<u32> = steps.contexts().map(|context| context.start as u32).collect();
    let mut columns = vec![(items[0].name().to_owned(), steps.labels.clone())];
    for item in &items[1..] {
        if item.names.len() > 1 {
            unsupported!("a function with several results is not supported with roll");
        }
        let column = if by.keys.iter().any(|key| key.same_as(&item.formula)) {
            contexts.column(host, &item.formula)?.take(&firsts)
        } else {
            filled(
                &steps,
                spread(&evaluate(host, &item.formula, &contexts.rows, &steps)?, firsts.len())?,
            )
        };
        columns.push((item.name().to_owned(), column));
    }
    Frame::from_pairs(columns)
}

/// A formula's value for each step.
fn evaluate(
    host: &mut dyn Host,
    formula: &BoundExpr,
    rows: &Relation,
    steps: &Steps,
) -> Result<Value> {
    match (formula, formula.class()) {
        (BoundExpr::Const(value), _) => Ok(value.clone()),
        (BoundExpr::Column(position), _) => {
            Ok(rows.column(*position).take(&last_rows(&steps.windows(None)?)).into())
        }
        (_, Some(Class::Elementwise)) => {
            let operands =
                formula.operands().iter().map(|operand| evaluate(host, operand, rows, steps));
            let mut operands = operands.collect::<Result<Vec<_>>>()?;
            formula.apply(host, &mut operands)
        }
        (
            BoundExpr::Call { function: Function::Builtin(builtin), args, site },
            Some(Class::Window),
        ) => {
            let located = |error: crate::error::Error| error.context(builtin.name()).at(&site.span);
            let (function, args, length) = as_aggregate(builtin, args).map_err(located)?;
            let windows = steps.windows(Some(&length)).map_err(located)?;
            reduce(host, &BoundExpr::Call { function, args, site: site.clone() }, rows, &windows)
        }
        _ => reduce(host, formula, rows, &steps.windows(None)?),
    }
}

/// The aggregate behind an `m` or `tm` function, its arguments, and the length of its window.
fn as_aggregate(moving: &Builtin, args: &[BoundExpr]) -> Result<(Function, Vec<BoundExpr>, Value)> {
    let Some(aggregate) = moving.of_window.and_then(|link| link()) else {
        bail!("only the moving forms of aggregate functions are supported with roll")
    };
    let (mut kept, mut length) = (Vec::new(), None);
    for (parameter, arg) in moving.parameters().iter().zip(args) {
        match (parameter.name.split('|').next().unwrap_or_default(), arg) {
            ("window", BoundExpr::Const(value)) => length = Some(value.clone()),
            ("T", _) | ("minPeriods", BoundExpr::Const(Value::Nothing)) => {}
            ("minPeriods", _) => unsupported!("minPeriods is not supported with roll"),
            _ => kept.push(arg.clone()),
        }
    }
    let Some(length) = length else { bail!("window must be a constant") };
    Ok((Function::Builtin(aggregate), kept, length))
}

/// Null for a window without rows.
fn reduce(
    host: &mut dyn Host,
    formula: &BoundExpr,
    rows: &Relation,
    windows: &[Range<usize>],
) -> Result<Value> {
    let mut filled = Vec::new();
    let place = |window: &Range<usize>| {
        if window.is_empty() {
            return NO_ROW;
        }
        filled.push(window.clone());
        filled.len() as u32 - 1
    };
    let places: Vec<u32> = windows.iter().map(place).collect();
    Ok(aggregate(host, formula, &Segments::ranges(rows, &filled))?.take(&places).into())
}

fn last_rows(windows: &[Range<usize>]) -> Vec<u32> {
    windows
        .iter()
        .map(|window| window.clone().next_back().map_or(NO_ROW, |row| row as u32))
        .collect()
}

fn filled(steps: &Steps, column: Column) -> Column {
    if steps.fill != Some(Fill::Previous) {
        return column;
    }
    let mut known = (None, NO_ROW);
    let source = |(row, (context, is_empty)): (usize, (Range<usize>, bool))| {
        if known.0 != Some(context.start) || !column.is_null(row) {
            known = (Some(context.start), row as u32);
        }
        if is_empty { known.1 } else { row as u32 }
    };
    column
        .take(&steps.contexts().zip(steps.emptiness()).enumerate().map(source).collect::<Vec<_>>())
}
