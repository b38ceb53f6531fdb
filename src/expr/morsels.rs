//! Evaluating a row-wise formula on a long input: a morsel of rows at a time, on every core.
//!
//! The values in between then stay in the cache, and only the result is written to memory.

use std::ops::Range;

use parking_lot::Mutex;

use super::{BoundExpr, Input, Repeats};
use crate::column::{Column, MORSEL_ROWS, morsel_lens};
use crate::error::Result;
use crate::function::{Class, Function, Host};
use crate::value::Value;

/// Worker threads have small stacks.
pub const MAX_DEPTH: usize = 32;

/// Where the rows of a column come from.
pub enum Source<'a> {
    Whole(Column),
    /// The rows to gather from it.
    Gathered(Column, &'a [u32]),
    /// So many rows over and over. They are repeated far enough for any morsel to be a slice.
    Cycled(Column, usize),
}

impl Source<'_> {
    pub fn cycled(column: &Column) -> Result<Source<'static>> {
        let repeats = vec![column.clone(); MORSEL_ROWS.div_ceil(column.len()) + 1];
        Ok(Source::Cycled(Column::concat(&repeats)?, column.len()))
    }
}

/// Some rows of the columns that a formula reads, which are listed with their positions.
struct Morsel<'a>(&'a [(usize, Source<'a>)], Range<usize>);

impl Input for Morsel<'_> {
    fn rows(&self) -> usize {
        self.1.len()
    }

    fn value(&self, position: usize) -> Value {
        let Morsel(sources, rows) = self;
        match sources.iter().find(|(own, _)| *own == position).map(|(_, source)| source) {
            Some(Source::Whole(column)) => column.slice(rows.clone()).into(),
            Some(Source::Gathered(column, taken)) => column.take(&taken[rows.clone()]).into(),
            Some(Source::Cycled(column, period)) => {
                let start = rows.start % period;
                column.slice(start..start + rows.len()).into()
            }
            None => Value::Nothing,
        }
    }
}

fn can_split(formula: &BoundExpr, depth: usize) -> bool {
    match formula {
        BoundExpr::Call { function: Function::Builtin(_), args, .. } if depth < MAX_DEPTH => {
            formula.class() == Some(Class::Elementwise)
                && args.iter().all(|arg| can_split(arg, depth + 1))
        }
        other => matches!(
            other,
            BoundExpr::Column(_) | BoundExpr::Const(Value::Scalar(_) | Value::Nothing)
        ),
    }
}

/// `None` leaves it to be evaluated whole, which also reports any error.
#[inline(never)]
pub fn evaluate(host: &mut dyn Host, formula: &BoundExpr, input: &dyn Input) -> Option<Column> {
    if !formula.is_row_wise() {
        return None;
    }
    let rows = input.rows();
    // In the cache, working a value out twice costs less than a whole vector of it.
    let formula = &formula.with_calls_inlined(Repeats::Allowed);
    let source = |position: usize| match input.ungathered(position) {
        Some((column, taken)) => {
            column.is_flat().then(|| (position, Source::Gathered(column.clone(), taken)))
        }
        None => {
            let column = input.value(position).as_vector()?.clone();
            (column.is_flat() && column.len() == rows).then_some((position, Source::Whole(column)))
        }
    };
    let positions = can_split(formula, 0).then(|| formula.columns())?;
    let sources: Vec<_> = positions.into_iter().map(source).collect::<Option<_>>()?;
    run(host, formula, &sources, rows)
}

/// `None` if a morsel fails, or they do not all give a plain column of one type.
pub fn run(
    host: &mut dyn Host,
    formula: &BoundExpr,
    sources: &[(usize, Source)],
    rows: usize,
) -> Option<Column> {
    let lens = morsel_lens(rows);
    let seed = Mutex::new(host.fork());
    let part = |rows: Range<usize>| {
        let mut host = seed.lock().fork();
        host.poll().ok()?;
        formula.evaluate(&mut *host, &Morsel(sources, rows)).ok()?.as_vector().cloned()
    };
    let morsel = |index: usize| part(index * MORSEL_ROWS..index * MORSEL_ROWS + lens[index]);
    // A few rows show the type.
    part(0..rows.min(64))?.parts_like(&lens, &morsel)
}
