//! The rows of open windows, for the aggregates that cannot be merged from panes.

use std::ops::Range;

use crate::column::{Column, Frame, NO_ROW, Type, memory};
use crate::error::Result;
use crate::expr::BoundExpr;
use crate::function::Host;
use crate::sql::{Item, Relation, Segments};
use crate::stream::operator::{KeyId, KeyedRows, RowId, Span};
use crate::value::Value;

/// Windows that overlap are laid end to end only this many rows at a time.
const LISTED_ROWS: usize = 1 << 18;

/// The rows of one window.
#[derive(Clone, Copy)]
pub struct Selection {
    pub key: KeyId,
    pub span: Span,
    /// The most rows, counted from the end.
    pub most: usize,
    /// Rows from this one on came after the window was reported.
    pub before: RowId,
}

/// The results of some items for each window, and how many rows each window has. `values` has a
/// row for each window, which the items read after the columns of the rows.
pub fn evaluate(
    host: &mut dyn Host,
    held: &mut KeyedRows,
    items: &[&Item],
    windows: &[Selection],
    values: &[Column],
) -> Result<(Vec<Vec<Column>>, Vec<usize>)> {
    let (mut parts, mut sizes) = (Vec::new(), Vec::with_capacity(windows.len()));
    let (mut rows, mut ranges) = (Vec::new(), Vec::new());
    for (index, window) in windows.iter().enumerate() {
        let times = (window.span.first, window.span.last);
        ranges.push(held.between(window.key, times, window.most, window.before, &mut rows));
        memory::check_rows(rows.len(), 16)?;
        if rows.len() >= LISTED_ROWS || index + 1 == windows.len() {
            host.poll()?;
            let own = index + 1 - ranges.len()..index + 1;
            let values: Vec<Column> = values.iter().map(|all| all.slice(own.clone())).collect();
            parts.push(reduce(
                host,
                held.rows(),
                items,
                std::mem::take(&mut rows),
                &ranges,
                values,
            )?);
            sizes.extend(ranges.drain(..).map(|range| range.len()));
        }
    }
    let item = |item: usize| {
        let result = |result: usize| joined(parts.iter().map(|part| &part[item][result]).collect());
        (0..parts.first().map_or(0, |first| first[item].len())).map(result).collect()
    };
    Ok(((0..items.len()).map(item).collect::<Result<_>>()?, sizes))
}

fn reduce(
    host: &mut dyn Host,
    held: &Frame,
    items: &[&Item],
    rows: Vec<RowId>,
    ranges: &[Range<usize>],
    values: Vec<Column>,
) -> Result<Vec<Vec<Column>>> {
    let rows = Relation::new(held, &[]).take(RowId::into_numbers(rows));
    let mut segments = Segments::ranges(&rows, ranges);
    segments.known = (held.width()..).map(BoundExpr::Column).zip(values).collect();
    let results = |item: &&Item| item.reduce(host, &segments);
    items.iter().map(results).collect()
}

/// Parts end to end. Those of a script function may differ in type.
pub fn joined(parts: Vec<&Column>) -> Result<Column> {
    let mut types =
        parts.iter().map(|part| part.column_type()).filter(|ty| ty.element != Type::Void);
    let Some(ty) = types.next().filter(|&ty| types.all(|other| other == ty)) else {
        let cells = parts.iter().flat_map(|part| (0..part.len()).map(|row| Value::cell(part, row)));
        return crate::sql::stack(cells.collect());
    };
    let typed = |part: &&Column| match part.ty() {
        Type::Void => Column::empty(ty).take(&vec![NO_ROW; part.len()]),
        _ => Column::clone(part),
    };
    Column::concat(&parts.iter().map(typed).collect::<Vec<_>>())
}
