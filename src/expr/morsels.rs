//! Evaluating a row-wise formula on a long input: a morsel of rows at a time, on every core.
//!
//! The values in between then stay in the cache, and only the result is written to memory.

use std::ops::Range;

use parking_lot::Mutex;

use super::{BoundExpr, Input, Repeats};
use crate::column::{Column, MORSEL_ROWS, morsel_lens};
use crate::function::{Class, Function, Host};
use crate::value::Value;

/// Worker threads have small stacks.
const MAX_DEPTH: usize = 32;

/// A column that the formula reads, by its position, with the rows to gather if it has not been
/// gathered.
type Source<'a> = (usize, Column, Option<&'a [u32]>);

struct Morsel<'a>(&'a [Source<'a>], Range<usize>);

impl Input for Morsel<'_> {
    fn rows(&self) -> usize {
        self.1.len()
    }

    fn value(&self, position: usize) -> Value {
        match self.0.iter().find(|source| source.0 == position) {
            Some((_, column, Some(rows))) => column.take(&rows[self.1.clone()]).into(),
            Some((_, column, None)) => column.slice(self.1.clone()).into(),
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
    let source = |position: usize| {
        let (column, taken) = match input.ungathered(position) {
            Some((column, taken)) => (column.clone(), Some(taken)),
            None => (
                input.value(position).as_vector().filter(|column| column.len() == rows)?.clone(),
                None,
            ),
        };
        column.is_flat().then_some((position, column, taken))
    };
    let positions = can_split(formula, 0).then(|| formula.columns())?;
    let sources: Vec<Source> = positions.into_iter().map(source).collect::<Option<_>>()?;
    let lens = morsel_lens(rows);
    let seed = Mutex::new(host.fork());
    let part = |index: usize| {
        let (mut host, start) = (seed.lock().fork(), index * MORSEL_ROWS);
        host.poll().ok()?;
        formula
            .evaluate(&mut *host, &Morsel(&sources, start..start + lens[index]))
            .ok()?
            .as_vector()
            .cloned()
    };
    part(0)?.parts_like(&lens, &part)
}
