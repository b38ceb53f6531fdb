//! Rows divided into groups.

use std::ops::Range;

use super::keys::KeyIndex;
use super::sort::sort_rows;
use crate::column::{Column, Fallible, NO_ROW};

/// Each row's group. No group is empty.
#[derive(Debug, Clone)]
pub struct Groups {
    pub ids: Vec<u32>,
    /// The first row of each group.
    pub firsts: Vec<u32>,
}

impl Groups {
    /// Groups in the order of their first rows.
    pub fn of(keys: &[Column]) -> Fallible<Groups> {
        Ok(Groups::from_ids(KeyIndex::like(keys).insert(keys)?))
    }

    /// From ids that count up from zero in order of first appearance.
    pub fn from_ids(ids: Vec<u32>) -> Groups {
        let mut firsts = Vec::new();
        for (row, &id) in ids.iter().enumerate() {
            if id as usize == firsts.len() {
                firsts.push(row as u32);
            }
        }
        Groups { ids, firsts }
    }

    /// Groups in ascending order of their keys.
    pub fn sorted(keys: &[Column]) -> Fallible<Groups> {
        let Groups { mut ids, firsts } = Groups::of(keys)?;
        let order = sort_rows(&keys.iter().map(|key| (key.take(&firsts), true)).collect::<Vec<_>>())?;
        if !order.is_sorted() {
            let rank = invert(&order);
            ids.iter_mut().for_each(|id| *id = rank[*id as usize]);
        }
        Ok(Groups { ids, firsts: order.iter().map(|&group| firsts[group as usize]).collect() })
    }

    pub fn count(&self) -> usize {
        self.firsts.len()
    }

    pub fn members(&self) -> Members {
        Members::new(&self.ids, self.count())
    }
}

/// The permutation that undoes `order`.
pub fn invert(order: &[u32]) -> Vec<u32> {
    let mut places = vec![0; order.len()];
    order.iter().zip(0..).for_each(|(&row, place)| places[row as usize] = place);
    places
}

/// The rows of each group, group after group, each in its original order.
#[derive(Debug, Clone)]
pub struct Members {
    pub rows: Vec<u32>,
    /// Where each group starts in `rows`, and then the end of the last.
    starts: Vec<u32>,
}

impl Members {
    /// A counting sort. Rows whose id is `NO_ROW` belong to no group.
    pub fn new(ids: &[u32], count: usize) -> Members {
        let mut starts = vec![0_u32; count + 2];
        ids.iter().filter(|&&id| id != NO_ROW).for_each(|&id| starts[id as usize + 2] += 1);
        (2..starts.len()).for_each(|group| starts[group] += starts[group - 1]);
        let mut rows = vec![0; starts[count + 1] as usize];
        for (row, &id) in ids.iter().enumerate().filter(|(_, id)| **id != NO_ROW) {
            let next = &mut starts[id as usize + 1];
            rows[*next as usize] = row as u32;
            *next += 1;
        }
        starts.pop();
        Members { rows, starts }
    }

    /// Where a group lies in `rows`; nowhere for `NO_ROW`.
    #[inline]
    pub fn range(&self, group: u32) -> Range<usize> {
        match self.starts.get(group as usize..) {
            Some([start, end, ..]) => *start as usize..*end as usize,
            _ => 0..0,
        }
    }

    #[inline]
    pub fn of(&self, group: u32) -> &[u32] {
        &self.rows[self.range(group)]
    }

    pub fn ranges(&self) -> impl ExactSizeIterator<Item = Range<usize>> + '_ {
        self.starts.windows(2).map(|ends| ends[0] as usize..ends[1] as usize)
    }

    /// Orders each group's rows by a value, keeping the order of ties.
    pub fn sort_by<T: Ord + Copy>(&mut self, values: &[T]) {
        for ends in self.starts.windows(2) {
            self.rows[ends[0] as usize..ends[1] as usize].sort_by_key(|&row| values[row as usize]);
        }
    }
}

/// The rows where a BOOL column is true.
pub fn true_rows(mask: &[i8]) -> Vec<u32> {
    // Writing every row and advancing only past the true ones leaves no branch to mispredict.
    let mut rows = vec![0; mask.iter().filter(|&&value| value > 0).count() + 1];
    let mut kept = 0;
    for (row, &value) in mask.iter().enumerate() {
        rows[kept] = row as u32;
        kept += usize::from(value > 0);
    }
    rows.pop();
    rows
}
