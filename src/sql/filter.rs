//! `where`: conditions that are applied in turn, each to the rows that those before it kept.

use super::{Binder, Relation, is_per_row};
use crate::column::{Column, MORSEL_ROWS, NO_ROW, PARALLEL_ROWS, from_parts, gather, memory};
use crate::error::{Result, Span};
use crate::expr::{BoundExpr, Input, Repeats, true_rows};
use crate::function::{Host, Intrinsic, parallel};
use crate::ir::Expr;
use crate::kernels::compare::keep_both;
use crate::value::Value;

/// One condition, with its place in the script.
#[derive(Debug, Clone)]
pub struct Condition {
    pub formula: BoundExpr,
    pub span: Span,
    /// Whether it only saves later steps work, and so keeps every row if it fails.
    pub is_tentative: bool,
}

impl Condition {
    pub fn bind(binder: &mut Binder, code: &Expr) -> Result<Condition> {
        Ok(Condition { formula: binder.bind(code)?, span: code.span.clone(), is_tentative: false })
    }

    pub fn is_per_row(&self) -> bool {
        is_per_row(&self.formula)
    }

    /// The conditions that `and` joins in it.
    pub fn conjuncts(self) -> Vec<Condition> {
        match (self.formula.intrinsic(), self.formula.operands()) {
            (Some(Intrinsic::And), both @ [_, _]) => {
                let part = |part: &BoundExpr| Condition { formula: part.clone(), ..self.clone() };
                both.iter().map(part).flat_map(Condition::conjuncts).collect()
            }
            _ => vec![self],
        }
    }

    /// With a formula in the place of each column.
    pub fn substituted(mut self, formula: &dyn Fn(usize) -> BoundExpr) -> Condition {
        self.formula.substitute(formula);
        self
    }
}

/// The rows that pass, with a further column for each of `computed`, which go by their row alone.
pub fn filter(
    host: &mut dyn Host,
    rows: Relation,
    conditions: &[Condition],
    computed: &[BoundExpr],
) -> Result<Relation> {
    // A long list would be hashed again for each morsel.
    let is_long = |part: &BoundExpr| matches!(part, BoundExpr::Const(value) if value.size().is_ok_and(|size| size > MORSEL_ROWS / 64));
    let suits_morsels =
        |formula: &BoundExpr| is_per_row(formula) && formula.find(&is_long).is_none();
    let mut formulas = conditions.iter().map(|condition| &condition.formula).chain(computed);
    let (kept, values) =
        if rows.rows() >= PARALLEL_ROWS && !conditions.is_empty() && formulas.all(suits_morsels) {
            in_morsels(host, &rows, conditions, computed)?
        } else {
            at_once(host, &rows, conditions, computed)?
        };
    let mut rows = match kept {
        Some(kept) if kept.len() < rows.rows() => rows.take(kept),
        _ => rows,
    };
    values.into_iter().for_each(|column| rows.push_unnamed(column));
    Ok(rows)
}

/// The rows that pass, unless all do, and the computed columns.
type Passed = (Option<Vec<u32>>, Vec<Column>);

fn at_once(
    host: &mut dyn Host,
    rows: &Relation,
    conditions: &[Condition],
    computed: &[BoundExpr],
) -> Result<Passed> {
    let (mut kept, mut narrowed): (Option<Vec<u32>>, Option<Relation>) = (None, None);
    let mut conditions = conditions.iter().peekable();
    while let Some(condition) = conditions.next() {
        let rows = narrowed.as_ref().unwrap_or(rows);
        let passed = condition.formula.column(host, rows).and_then(|mut mask| {
            // While many rows pass, testing all of them again is cheaper than gathering those that
            // did.
            while let Some(next) = conditions.peek()
                && is_plain_comparison(&next.formula)
                && mask.ty() == crate::column::Type::Bool
                && mask.values::<i8>().is_some_and(keeps_many)
                && let Ok(more) = next.formula.column(host, rows)
                && let (Some(mask), Some(more)) = (mask.values_mut::<i8>(), more.values::<i8>())
            {
                keep_both(mask, more);
                conditions.next();
            }
            true_rows(&mask)
        });
        let passed = match passed {
            Err(error) if condition.is_tentative && !error.is_interruption() => continue,
            passed => passed.map_err(|error| error.at(&condition.span))?,
        };
        if passed.len() < rows.rows() {
            if conditions.peek().is_some() || !computed.is_empty() {
                narrowed = Some(rows.take(passed.clone()));
            }
            kept = Some(match kept {
                Some(earlier) => gather(&earlier, &passed, NO_ROW),
                None => passed,
            });
        }
    }
    let rows = narrowed.as_ref().unwrap_or(rows);
    Ok((kept, computed.iter().map(|formula| formula.column(host, rows)).collect::<Result<_>>()?))
}

/// A morsel at a time and on every core, so that nothing in between leaves the cache.
fn in_morsels(
    host: &mut dyn Host,
    rows: &Relation,
    conditions: &[Condition],
    computed: &[BoundExpr],
) -> Result<Passed> {
    let formulas = conditions.iter().map(|condition| &condition.formula).chain(computed);
    let mut used: Vec<usize> = formulas.flat_map(BoundExpr::columns).collect();
    used.sort_unstable();
    used.dedup();
    let narrow = |formula: &BoundExpr| {
        let mut formula = formula.with_calls_inlined(Repeats::Allowed);
        formula.move_columns(&|column| used.partition_point(|&other| other < column));
        formula
    };
    let conditions: Vec<Condition> = conditions
        .iter()
        .map(|own| Condition { formula: narrow(&own.formula), ..own.clone() })
        .collect();
    let computed: Vec<BoundExpr> = computed.iter().map(narrow).collect();
    let parts = parallel::map(host, rows.rows().div_ceil(MORSEL_ROWS), &|host, index| {
        host.poll()?;
        let range = index * MORSEL_ROWS..rows.rows().min((index + 1) * MORSEL_ROWS);
        let (kept, values) =
            at_once(host, &rows.morsel(&used, range.clone()), &conditions, &computed)?;
        let mut kept = kept.unwrap_or_else(|| (0..range.len() as u32).collect());
        kept.iter_mut().for_each(|row| *row += range.start as u32);
        Ok((crate::column::Buf::from(kept), values))
    })?;
    let lens: Vec<usize> = parts.iter().map(|(kept, _)| kept.len()).collect();
    memory::check_rows(lens.iter().sum(), size_of::<u32>())?;
    let kept = from_parts(&lens, &|index| Some(parts[index].0.clone()));
    let kept =
        kept.ok_or_else(|| crate::error::error!("out of memory: cannot list the rows that pass"))?;
    let column = |position: usize| {
        super::relation::end_to_end(
            parts.iter().map(|(_, values)| values[position].clone()).collect(),
        )
    };
    Ok((Some(kept), (0..computed.len()).map(column).collect::<Result<_>>()?))
}

/// Whether more than a sixteenth of a sample of the rows pass.
fn keeps_many(mask: &[i8]) -> bool {
    let sample = mask.iter().step_by(mask.len() / 251 + 1);
    sample.clone().filter(|&&kept| kept > 0).count() * 16 > sample.len()
}

fn is_plain_comparison(formula: &BoundExpr) -> bool {
    formula.intrinsic().and_then(Intrinsic::comparison).is_some()
        && formula.operands().iter().all(|operand| {
            matches!(operand, BoundExpr::Column(_) | BoundExpr::Const(Value::Scalar(_)))
        })
}
