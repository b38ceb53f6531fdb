//! Rows divided into groups.

use std::ops::Range;

use rayon::prelude::*;

use super::keys::{KeyIndex, MANY_ROWS, is_mostly_distinct};
use super::packing::{Order, Packed, pack};
use super::sort::{order_keys, sort_distinct, sort_in_place, sort_rows};
use crate::column::{Column, Data, MORSEL_ROWS, NO_ROW, PARALLEL_ROWS, gather, prefetch};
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
        if keys.len() > 1 && is_worth_packing(keys) {
            return Groups::of(&[match pack(keys, Order::Any)? {
                Packed::Cells(cells, _) => bytemuck::cast_vec::<u32, i32>(cells).into(),
                Packed::Wide(numbers) => numbers,
            }]);
        }
        let mut index = KeyIndex::fitted_to(keys)?;
        Ok(Groups::counted(index.insert(keys)?, index.count()))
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
        match keys {
            _ if is_worth_packing(keys) => match pack(keys, Order::Kept)? {
                Packed::Cells(cells, count) => Ok(Groups::of_cells(cells, count)),
                Packed::Wide(numbers) => Groups::sorted_by_one(&numbers),
            },
            [key] => Groups::sorted_by_one(key),
            _ => {
                let groups = Groups::of(keys)?;
                let values: Vec<_> =
                    keys.iter().map(|key| (key.take(&groups.firsts), true)).collect();
                Ok(groups.reordered(&sort_rows(&values)?))
            }
        }
    }

    /// As [`sorted`](Self::sorted), for one key of any range.
    pub(super) fn sorted_by_one(key: &Column) -> Result<Groups> {
        if !is_mostly_distinct(key)? {
            let groups = Groups::of(std::slice::from_ref(key))?;
            let order = sort_distinct(&key.take(&groups.firsts), true)?;
            return Ok(groups.reordered(&order));
        }
        // Hashing would leave nearly as many values to sort.
        let order = sort_distinct(key, true)?;
        let is_new = differs_from_previous(&key.take(&order))?;
        let (mut ids, mut firsts) = (vec![0; order.len()], Vec::with_capacity(order.len()));
        for (place, (&row, is_new)) in order.iter().zip(is_new).enumerate() {
            prefetch(&ids, order.get(place + 32).map_or(0, |&row| row as usize));
            if is_new {
                firsts.push(row);
            }
            ids[row as usize] = firsts.len() as u32 - 1;
        }
        firsts.shrink_to_fit();
        Ok(Groups { ids, firsts })
    }

    /// A group for each cell that has rows.
    fn of_cells(mut cells: Vec<u32>, count: usize) -> Groups {
        let mut group_of = end_rows(&cells, count, false);
        let mut firsts = Vec::with_capacity(count);
        for cell in group_of.iter_mut().filter(|first| **first != NO_ROW) {
            firsts.push(std::mem::replace(cell, firsts.len() as u32));
        }
        if firsts.len() < count {
            renumber(&mut cells, &group_of);
        }
        Groups { ids: cells, firsts }
    }

    /// The same groups in another order.
    fn reordered(mut self, order: &[u32]) -> Groups {
        if !order.is_sorted() {
            renumber(&mut self.ids, &invert(order));
        }
        Groups { ids: self.ids, firsts: gather(&self.firsts, order, NO_ROW) }
    }

    /// One group of so many rows, if there are any.
    pub fn single(rows: usize) -> Groups {
        Groups { ids: vec![0; rows], firsts: vec![0; rows.min(1)] }
    }

    pub fn count(&self) -> usize {
        self.firsts.len()
    }

    pub fn members(&self) -> Members {
        Members::new(&self.ids, self.count())
    }

    /// The rows of each group, as they come in an order of all the rows.
    pub fn members_in(&self, order: &[u32]) -> Members {
        if order.is_sorted() {
            return self.members();
        }
        let mut members = Members::new(&gather(&self.ids, order, NO_ROW), self.count());
        members.rows = gather(order, &members.rows, NO_ROW);
        members
    }
}

fn is_worth_packing(keys: &[Column]) -> bool {
    let rows = keys.first().map_or(0, Column::len);
    rows >= MANY_ROWS && keys.iter().all(|key| key.is_flat() && key.len() == rows)
}

fn renumber(ids: &mut [u32], numbers: &[u32]) {
    let each = |ids: &mut [u32]| ids.iter_mut().for_each(|id| *id = numbers[*id as usize]);
    if ids.len() < PARALLEL_ROWS {
        each(ids)
    } else {
        ids.par_chunks_mut(MORSEL_ROWS).for_each(each)
    }
}

/// For each row, whether it starts a run of equal values.
pub fn differs_from_previous(values: &Column) -> Result<Vec<bool>> {
    let each = |differs: &(dyn Fn(usize) -> bool + Sync)| {
        (0..values.len())
            .into_par_iter()
            .with_min_len(PARALLEL_ROWS)
            .map(|row| row == 0 || differs(row))
            .collect()
    };
    Ok(match values.data() {
        Data::Symbol(codes) => each(&|row| codes[row] != codes[row - 1]),
        Data::Text(texts) => each(&|row| texts.bytes(row) != texts.bytes(row - 1)),
        Data::I128(wide) => each(&|row| wide[row] != wide[row - 1]),
        _ => {
            let keys = order_keys(values)?;
            keys.first()
                .map(|_| true)
                .into_iter()
                .chain(keys.windows(2).map(|pair| pair[0] != pair[1]))
                .collect()
        }
    })
}

/// The first or last row of each group. The search stops once every group has been met.
pub fn end_rows(groups: &[u32], count: usize, last: bool) -> Vec<u32> {
    if count > groups.len() / 256 {
        // With small groups it would not stop early, and overwriting needs no branch.
        let within = |part: Range<usize>| {
            let rows = groups[part.clone()].iter().zip(part.start as u32..part.end as u32);
            if last { latest_rows(rows, count) } else { latest_rows(rows.rev(), count) }
        };
        if groups.len() < (2 * PARALLEL_ROWS).max(4 * count) {
            return within(0..groups.len());
        }
        let (early, late) =
            rayon::join(|| within(0..groups.len() / 2), || within(groups.len() / 2..groups.len()));
        let (mut rows, others) = if last { (late, early) } else { (early, late) };
        for (row, other) in rows.iter_mut().zip(others) {
            *row = if *row == NO_ROW { other } else { *row };
        }
        return rows;
    }
    let (mut rows, mut missing) = (vec![NO_ROW; count], count);
    for step in 0..groups.len() {
        let row = if last { groups.len() - 1 - step } else { step };
        let found = &mut rows[groups[row] as usize];
        if *found == NO_ROW {
            *found = row as u32;
            missing -= 1;
            if missing == 0 {
                break;
            }
        }
    }
    rows
}

/// For each of `count` groups, the row that comes with it last.
fn latest_rows<'a>(rows: impl Iterator<Item = (&'a u32, u32)>, count: usize) -> Vec<u32> {
    let mut latest = vec![NO_ROW; count];
    for (&group, row) in rows {
        latest[group as usize] = row;
    }
    latest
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
    pub fn sort_by<T: Ord + Copy + Send + Sync>(&mut self, values: &[T]) {
        let ranges: Vec<_> = self.ranges().filter(|range| !range.is_empty()).collect();
        let mut rest = &mut self.rows[..];
        let groups: Vec<_> =
            ranges.iter().filter_map(|range| rest.split_off_mut(..range.len())).collect();
        let sort = |pairs: &mut Vec<(T, u32)>, rows: &mut [u32]| {
            pairs.clear();
            pairs.extend(rows.iter().map(|&row| (values[row as usize], row)));
            sort_in_place(pairs);
            rows.iter_mut().zip(pairs).for_each(|(row, pair)| *row = pair.1);
        };
        if values.len() < PARALLEL_ROWS {
            let mut pairs = Vec::new();
            groups.into_iter().for_each(|rows| sort(&mut pairs, rows));
        } else {
            groups.into_par_iter().for_each_init(Vec::new, sort);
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
    // Each thread's share of the rows has its own next place in each group.
    let share = ids.len().div_ceil(rayon::current_num_threads()).max(PARALLEL_ROWS).max(4 * count);
    let sizes = |ids: &[u32]| {
        let mut sizes = vec![0_u32; count];
        ids.iter().for_each(|&id| sizes[id as usize] += 1);
        sizes
    };
    let mut nexts: Vec<Vec<u32>> = ids.par_chunks(share).map(sizes).collect();
    let mut end = 0;
    let range = |group: usize| {
        let start = end;
        for next in &mut nexts {
            end += std::mem::replace(&mut next[group], end);
        }
        start as usize..end as usize
    };
    let ranges = (0..count).map(range).collect();
    ids.par_chunks_mut(share).zip(nexts).for_each(|(ids, mut next)| {
        for id in ids {
            let place = &mut next[*id as usize];
            (*id, *place) = (*place, *place + 1);
        }
    });
    (ids, ranges)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rand::{RngExt, SeedableRng};
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;
    use crate::column::{NULL_I64, Type};

    /// Keys of each kind that is packed in its own way, with numbers that order as they do.
    fn key(random: &mut Xoshiro256PlusPlus, rows: usize) -> (Column, Vec<i64>) {
        let distinct = [3, 70, 5000, 1 << 40][random.random_range(0..4)];
        let (step, run) =
            ([1, 60_000][random.random_range(0..2)], [1, 1, 700][random.random_range(0..3)]);
        let values = (0..rows).step_by(run).flat_map(|_| {
            let value = random.random_range(0..distinct);
            std::iter::repeat_n(if value == 0 { NULL_I64 } else { value * step }, run)
        });
        let values: Vec<i64> = values.take(rows).collect();
        let text =
            |&value: &i64| if value == NULL_I64 { String::new() } else { format!("{value:018}") };
        let column = match random.random_range(0..5) {
            0 => Column::from_symbols(values.iter().map(text)).unwrap(),
            1 => Column::from_strings(values.iter().map(text)).unwrap(),
            2 => Column::from(values.clone()).cast(Type::Double).unwrap(),
            _ => values.clone().into(),
        };
        (column, values)
    }

    #[test]
    fn groups_are_those_of_a_map_from_keys_to_rows() {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(3);
        for round in 0..80 {
            let rows = [50, MANY_ROWS + 9, MORSEL_ROWS + 77][round % 3];
            let (keys, values): (Vec<_>, Vec<_>) =
                (0..=round % 4).map(|_| key(&mut random, rows)).unzip();
            let mut model: BTreeMap<Vec<i64>, Vec<u32>> = BTreeMap::new();
            for row in 0..rows {
                model
                    .entry(values.iter().map(|key| key[row]).collect())
                    .or_default()
                    .push(row as u32);
            }
            let mut expected: Vec<Vec<u32>> = model.into_values().collect();
            for groups in [Groups::sorted(&keys).unwrap(), Groups::of(&keys).unwrap()] {
                let members = groups.members();
                assert!(
                    members.ranges().map(|range| &members.rows[range]).eq(&expected),
                    "{round}"
                );
                assert!(groups.firsts.iter().eq(expected.iter().map(|rows| &rows[0])), "{round}");
                expected.sort();
            }
        }
    }
}
