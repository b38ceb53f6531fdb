//! Rows divided into groups.

use std::ops::Range;

use rayon::prelude::*;

use super::keys::KeyIndex;
use super::sort::sort_rows;
use crate::column::{Column, NO_ROW, PARALLEL_ROWS, gather, prefetch};
use crate::error::Result;

/// Each row's group. No group is empty.
#[derive(Debug, Clone)]
pub struct Groups {
    pub ids: Vec<u32>,
    /// The first row of each group.
    pub firsts: Vec<u32>,
}

impl Groups {
    /// Groups in the order of their first rows.
    pub fn of(keys: &[Column]) -> Result<Groups> {
        let number = |key: &Column| {
            let mut index = KeyIndex::new([key.ty()]);
            index.insert(std::slice::from_ref(key)).map(|ids| (ids, index.count()))
        };
        let is_large = keys.first().is_some_and(|key| key.len() >= PARALLEL_ROWS);
        let numbered: Vec<_> = if is_large {
            keys.par_iter().map(number).collect()
        } else {
            keys.iter().map(number).collect()
        };
        let mut numbered = numbered.into_iter();
        let (ids, count) = numbered.next().transpose()?.unwrap_or_default();
        let mut groups = Groups::counted(ids, count);
        for next in numbered {
            let (values, count) = next?;
            groups = groups.split_by(&values, count);
        }
        Ok(groups)
    }

    /// Divides each group by some values that are below `count`.
    fn split_by(self, values: &[u32], count: usize) -> Groups {
        let (groups, mut ids, mut firsts) = (self.count(), self.ids, Vec::new());
        // Later keys are often times. While no group's value falls, a row is in its group's last
        // part or in a new one.
        let (mut latest, mut parents, mut done) = (vec![(0, NO_ROW); groups], Vec::new(), 0);
        for (id, &value) in ids.iter_mut().zip(values) {
            let (seen, part) = &mut latest[*id as usize];
            if value < *seen {
                break;
            }
            if value > *seen || *part == NO_ROW {
                (*seen, *part) = (value, firsts.len() as u32);
                firsts.push(done as u32);
                parents.push(*id);
            }
            (*id, done) = (*part, done + 1);
        }
        if done == ids.len() {
            return Groups { ids, firsts };
        }
        let known: Vec<_> = parents.into_iter().zip(gather(values, &firsts, 0)).zip(0..).collect();
        let mut number = |known: &mut u32, row: usize| {
            if *known == NO_ROW {
                *known = firsts.len() as u32;
                firsts.push(row as u32);
            }
            *known
        };
        let rows = ids.iter_mut().zip(values).enumerate().skip(done);
        if groups.saturating_mul(count) <= 2 * values.len() {
            let (mut table, cell) =
                (vec![NO_ROW; groups * count], |id, value| value as usize * groups + id as usize);
            for ((id, value), part) in known {
                table[cell(id, value)] = part;
            }
            for (row, (id, &value)) in rows {
                *id = number(&mut table[cell(*id, value)], row);
            }
        } else {
            let mut table: ahash::AHashMap<_, _> = known.into_iter().collect();
            for (row, (id, &value)) in rows {
                *id = number(table.entry((*id, value)).or_insert(NO_ROW), row);
            }
        }
        Groups { ids, firsts }
    }

    /// From ids that count up from zero in order of first appearance.
    pub fn from_ids(ids: Vec<u32>) -> Groups {
        Groups::counted(ids, usize::MAX)
    }

    /// Knowing the number of groups, the search for first rows can stop early.
    fn counted(ids: Vec<u32>, count: usize) -> Groups {
        let mut rows = ids.iter().zip(0..);
        let first_of =
            |group: usize| rows.find(|(id, _)| **id as usize == group).map(|(_, row)| row);
        Groups { firsts: (0..count).map_while(first_of).collect(), ids }
    }

    /// Groups in ascending order of their keys.
    pub fn sorted(keys: &[Column]) -> Result<Groups> {
        let Groups { mut ids, firsts } = Groups::of(keys)?;
        let order =
            sort_rows(&keys.iter().map(|key| (key.take(&firsts), true)).collect::<Vec<_>>())?;
        if !order.is_sorted() {
            ids = gather(&invert(&order), &ids, NO_ROW);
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
    for (&row, place) in order.iter().zip(0..) {
        places[row as usize] = place;
    }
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
        let starts = group_starts(ids, count);
        Members { rows: by_group(ids, &starts, 0..), starts }
    }

    /// As [`new`](Self::new), with the value of each member.
    pub fn with_values(ids: &[u32], count: usize, values: &[i64]) -> (Members, Vec<i64>) {
        let starts = group_starts(ids, count);
        let (rows, values) =
            (|| by_group(ids, &starts, 0..), || by_group(ids, &starts, values.iter().copied()));
        let (rows, values) =
            if ids.len() < PARALLEL_ROWS { (rows(), values()) } else { rayon::join(rows, values) };
        (Members { rows, starts }, values)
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

fn group_starts(ids: &[u32], count: usize) -> Vec<u32> {
    let mut starts = vec![0_u32; count + 1];
    for &id in ids {
        if id != NO_ROW {
            starts[id as usize + 1] += 1;
        }
    }
    for group in 1..starts.len() {
        starts[group] += starts[group - 1];
    }
    starts
}

fn by_group<T: Copy + Default>(
    ids: &[u32],
    starts: &[u32],
    values: impl Iterator<Item = T>,
) -> Vec<T> {
    let (mut next, mut moved) =
        (starts.to_vec(), vec![T::default(); starts[starts.len() - 1] as usize]);
    for (&id, value) in ids.iter().zip(values).filter(|(id, _)| **id != NO_ROW) {
        let place = &mut next[id as usize];
        prefetch(&moved, *place as usize + 64 / size_of::<T>());
        moved[*place as usize] = value;
        *place += 1;
    }
    moved
}

/// Where each row goes when rows are put in order of their ids, which are below `count`; and each
/// group's range there.
///
/// Moving a column by these places reads it in order and writes to one spot for each group, which
/// is several times faster than gathering the rows of [`Members`].
pub fn places(mut ids: Vec<u32>, count: usize) -> (Vec<u32>, Vec<Range<usize>>) {
    let mut next = vec![0_u32; count];
    for &id in &ids {
        next[id as usize] += 1;
    }
    let mut end = 0;
    let range = |size: &mut u32| {
        let start = end;
        end += std::mem::replace(size, start);
        start as usize..end as usize
    };
    let ranges = next.iter_mut().map(range).collect();
    for id in &mut ids {
        let place = &mut next[*id as usize];
        (*id, *place) = (*place, *place + 1);
    }
    (ids, ranges)
}
