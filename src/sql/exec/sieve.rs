//! An as-of join gives each left row at most one right row. So a right side that is too large to
//! hold can be read in parts, keeping only the rows that are some left row's best so far.

use super::batches::{Batch, Batches, Size, allowance};
use crate::column::NULL_I64;
use crate::error::Result;
use crate::expr::Input;
use crate::function::Host;
use crate::sql::Relation;
use crate::sql::join::{Join, Method, Pass};

/// Reading the right side more often than this costs more than dividing both sides on disk.
const MAX_READINGS: usize = 4;

/// Consecutive batches, in runs that each cost at most `room` or are one batch.
fn runs<'b, 'p>(
    batches: &'b [Batch<'p>],
    room: usize,
    cost: impl Fn(Size) -> usize,
) -> Vec<&'b [Batch<'p>]> {
    let (mut runs, mut start, mut used) = (Vec::new(), 0, 0);
    for (position, batch) in batches.iter().enumerate() {
        if used + cost(batch.size) > room && position > start {
            runs.push(&batches[start..position]);
            (start, used) = (position, 0);
        }
        used += cost(batch.size);
    }
    runs.push(&batches[start..]);
    runs
}

/// The left side in runs that can each be held with their matches, unless the join is no such one
/// or they would be too many.
pub fn left_runs<'b, 'p>(
    join: &Join,
    left: &'b [Batch<'p>],
    right: Size,
) -> Option<Vec<&'b [Batch<'p>]>> {
    let row_bytes = 20 + 2 * right.bytes / right.rows.max(1);
    let runs = runs(left, allowance(0) / 2 * 5, |size| size.bytes + size.rows * row_bytes);
    (matches!(join.method, Method::AsOf(..)) && runs.len() <= MAX_READINGS).then_some(runs)
}

/// The right rows that match some left row, in their order.
pub fn matched_rows(
    host: &mut dyn Host,
    join: &Join,
    pass: &Pass,
    left: &Batches,
    right: &Batches,
) -> Result<Relation> {
    let (left, mut kept) = (left.whole(host)?, Vec::new());
    if left.rows() == 0 {
        return (right.empty)(host);
    }
    for part in runs(&right.list, allowance(0).min(64 << 20), |size| size.bytes) {
        kept.extend(right.with_list(part.to_vec()).parts(host)?);
        if kept.is_empty() {
            continue;
        }
        let rows = Relation::concat(std::mem::take(&mut kept))?;
        let mut numbered = rows.clone();
        numbered.push_unnamed(Vec::from_iter(0..rows.rows() as i64).into());
        let held = join.hold(host, pass, numbered, &left);
        let joined = held.and_then(|held| held.probe(host, left.clone()));
        let joined = joined.map_err(|error| join.locate(error))?;
        let mut is_matched = vec![false; rows.rows()];
        let numbers = joined.column(join.widths[0] + rows.width()).to_i64s()?;
        for &number in numbers.iter().filter(|&&number| number != NULL_I64) {
            is_matched[number as usize] = true;
        }
        let matched = (0..rows.rows() as u32).filter(|&row| is_matched[row as usize]);
        kept.push(rows.take(matched.collect()).gathered()?);
    }
    kept.pop().map_or_else(|| (right.empty)(host), Ok)
}
