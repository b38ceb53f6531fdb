//! The rank of each value within its series.

use super::{order_keys, sorted_positions};
use crate::column::{Column, NULL_F64, NULL_I64, Offsets};
use crate::error::Result;
use crate::kernels::stats::order::{Ranking, Ties};

/// `groups` divides the ranks evenly into so many; numbers within `tolerance` of each other are
/// tied.
pub fn ranks(
    column: &Column,
    series: &Offsets,
    ranking: Ranking,
    groups: Option<usize>,
    tolerance: Option<f64>,
) -> Result<Vec<f64>> {
    let (keys, mut ranks) = (order_keys(column)?, vec![NULL_F64; column.len()]);
    let numbers = tolerance.map(|_| column.to_f64s()).transpose()?.unwrap_or_default();
    for rows in series.ranges() {
        let (keys, ranks) = (&keys[rows.clone()], &mut ranks[rows.clone()]);
        let order = sorted_positions(keys, ranking.ascending);
        let is_ignored = |&row: &u32| ranking.ignore_nulls && keys[row as usize] == NULL_I64;
        let order = if ranking.ascending {
            &order[order.partition_point(is_ignored)..]
        } else {
            &order[..order.partition_point(|row| !is_ignored(row))]
        };
        if let Some(tolerance) = tolerance {
            let numbers = &numbers[rows];
            let are_tied = |a: usize, b: usize| (numbers[a] - numbers[b]).abs() <= tolerance;
            assign(order, are_tied, ranking, groups, ranks);
        } else {
            assign(order, |a, b| keys[a] == keys[b], ranking, groups, ranks);
        }
    }
    Ok(ranks)
}

/// Gives the rows in `order` their ranks.
fn assign(
    order: &[u32],
    are_tied: impl Fn(usize, usize) -> bool + Copy,
    ranking: Ranking,
    groups: Option<usize>,
    ranks: &mut [f64],
) {
    let runs = order.chunk_by(move |&a, &b| are_tied(a as usize, b as usize));
    let is_dense = ranking.ties == Ties::Dense;
    let total = if is_dense { runs.clone().count() } else { order.len() };
    let scaled = |rank: f64| match groups {
        Some(groups) => {
            ranking.scaled(group_of(rank as usize, total, groups) as f64, groups as f64)
        }
        None => ranking.scaled(rank, total as f64),
    };
    let mut before = 0;
    for run in runs {
        // Every way to rank ties agrees on a value that has none.
        if let [row] = *run {
            ranks[row as usize] = scaled(f64::from(before as u32));
        } else {
            for (nth, &row) in run.iter().enumerate() {
                ranks[row as usize] =
                    scaled(ranking.rank(before as f64, run.len() as f64, nth as f64));
            }
        }
        before += if is_dense { 1 } else { run.len() };
    }
}

/// The first groups take one more each when the rows do not divide evenly.
fn group_of(rank: usize, total: usize, groups: usize) -> usize {
    let (size, larger) = (total / groups, total % groups);
    if rank < larger * (size + 1) { rank / (size + 1) } else { (rank - larger) / size }
}
