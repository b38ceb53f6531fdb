//! Lines up two sequences of labels, as a join of their positions.

use super::elementwise::merged_type;
use super::search::{count_below, find};
use super::sort::sort_rows;
use crate::column::{Column, NO_ROW, memory};
use crate::error::Result;

/// Which labels a join of two lists keeps.
#[derive(Clone, Copy, PartialEq)]
pub enum Keep {
    Either,
    Both,
    Left,
    Right,
    /// Each left label, with the last right label that is not after it.
    AsOf,
}

/// The joined labels, and the position of each on either side, or `NO_ROW`.
pub struct Lineup {
    pub labels: Column,
    pub left: Vec<u32>,
    pub right: Vec<u32>,
}

pub fn line_up(left: &Column, right: &Column, keep: Keep) -> Result<Lineup> {
    if keep == Keep::Right {
        return line_up(right, left, Keep::Left).map(|flipped| Lineup {
            left: flipped.right,
            right: flipped.left,
            ..flipped
        });
    }
    let order = sort_rows(&[(right.clone(), true)])?;
    let ascending = right.take(&order);
    let (starts, ends) =
        (count_below(&ascending, left, false)?, count_below(&ascending, left, true)?);
    memory::check_rows(
        starts.iter().zip(&ends).map(|(start, end)| end.saturating_sub(*start) as usize).sum(),
        24,
    )?;
    let mut pairs = Vec::new();
    for ((&start, &end), row) in starts.iter().zip(&ends).zip(0..) {
        let start = if keep == Keep::AsOf { end.saturating_sub(1) } else { start.min(end) };
        pairs.extend(order[start as usize..end as usize].iter().map(|&matching| (row, matching)));
        if start == end && keep != Keep::Both {
            pairs.push((row, NO_ROW));
        }
    }
    let mut labels = left.take(&pairs.iter().map(|pair| pair.0).collect::<Vec<_>>());
    if keep == Keep::Either {
        let unmatched: Vec<u32> = (0..)
            .zip(find(left, right)?)
            .filter(|(_, at)| *at == NO_ROW)
            .map(|(row, _)| row)
            .collect();
        pairs.extend(unmatched.iter().map(|&row| (NO_ROW, row)));
        labels =
            Column::concat(&[labels.cast(merged_type(left, right)?)?, right.take(&unmatched)])?;
        let order = sort_rows(&[(labels.clone(), true)])?;
        (labels, pairs) =
            (labels.take(&order), order.iter().map(|&at| pairs[at as usize]).collect());
    }
    let (left, right) = pairs.into_iter().unzip();
    Ok(Lineup { labels, left, right })
}
