//! Ruling out, in one pass and with no sort, the rows that cannot be among the first few.

use std::borrow::Cow;
use std::ops::Range;

use rayon::prelude::*;

use super::order_keys;
use crate::column::{Column, Data, MORSEL_ROWS, PARALLEL_ROWS};
use crate::error::Result;
use crate::kernels::groups::Groups;

/// The first key of a sort.
pub struct Key<'a> {
    pub values: &'a Column,
    pub descending: bool,
    /// Left out, null is the lowest value.
    pub nulls_first: Option<bool>,
}

impl Key<'_> {
    /// For some rows, numbers that never put two in the wrong order, though they may tie.
    fn places(&self, rows: Range<usize>) -> Result<Vec<i64>> {
        let values = self.values.slice(rows);
        let first_bytes = |row: usize| {
            let text = values.bytes(row);
            let bytes = std::array::from_fn(|at| text.get(at).copied().unwrap_or(0));
            i64::from_be_bytes(bytes) ^ i64::MIN
        };
        let mut places: Vec<i64> = match values.data() {
            Data::Symbol(_) | Data::Text(_) => (0..values.len()).map(first_bytes).collect(),
            Data::I128(wide) => {
                wide.iter().map(|&own| own.clamp(i64::MIN.into(), i64::MAX.into()) as i64).collect()
            }
            _ => order_keys(&values).map(Cow::into_owned)?,
        };
        if self.descending {
            places.iter_mut().for_each(|place| *place = !*place);
        }
        if let Some(nulls_first) = self.nulls_first {
            for row in (0..values.len()).filter(|&row| values.is_null(row)) {
                places[row] = if nulls_first { i64::MIN } else { i64::MAX };
            }
        }
        Ok(places)
    }
}

/// Ascending rows among which are the first `count` by a key, of each group or of all, and all that
/// tie with those. `count` must not be zero.
pub fn leaders(key: &Key, groups: Option<&Groups>, count: usize) -> Result<Vec<u32>> {
    let rows = key.values.len();
    let share = rows.div_ceil(rayon::current_num_threads()).max(PARALLEL_ROWS);
    let of_share = |start: usize| among(key, groups, count, start..rows.min(start + share));
    let shares: Result<Vec<_>> = (0..rows).into_par_iter().step_by(share).map(of_share).collect();
    Ok(shares?.concat())
}

fn among(key: &Key, groups: Option<&Groups>, count: usize, rows: Range<usize>) -> Result<Vec<u32>> {
    // Each group's best places so far are a heap, with the worst of them on top.
    let mut heaps = vec![i64::MAX; groups.map_or(1, Groups::count) * count];
    let top = |row: usize| groups.map_or(0, |groups| groups.ids[row] as usize * count);
    let mut found = Vec::new();
    for start in rows.clone().step_by(MORSEL_ROWS) {
        let places = key.places(start..rows.end.min(start + MORSEL_ROWS))?;
        for (row, place) in (start..).zip(places) {
            if place <= heaps[top(row)] {
                replace_top(&mut heaps[top(row)..][..count], place);
                found.push((row as u32, place));
            }
        }
    }
    found.retain(|&(row, place)| place <= heaps[top(row as usize)]);
    Ok(found.into_iter().map(|(row, _)| row).collect())
}

fn replace_top(heap: &mut [i64], place: i64) {
    let mut hole = 0;
    while 2 * hole + 1 < heap.len() {
        let left = 2 * hole + 1;
        let child = left + usize::from(heap.get(left + 1) > Some(&heap[left]));
        if heap[child] <= place {
            break;
        }
        heap[hole] = heap[child];
        hole = child;
    }
    heap[hole] = place;
}

/// The first `count` rows of each group, or the last, in ascending order.
pub fn ends(groups: &Groups, count: usize, last: bool) -> Vec<u32> {
    let (rows, mut wanted) = (groups.ids.len(), vec![count; groups.count()]);
    let mut found = Vec::new();
    for step in 0..rows {
        let row = if last { rows - 1 - step } else { step };
        let wanted = &mut wanted[groups.ids[row] as usize];
        if *wanted > 0 {
            *wanted -= 1;
            found.push(row as u32);
            if found.len() == count * groups.count() {
                break;
            }
        }
    }
    if last {
        found.reverse();
    }
    found
}
