//! A batch that is large beside what the as-of join engine holds. It is joined by the kernels of
//! `aj`, on every core, and no row is chained.

use super::{AsofJoin, Late};
use crate::column::{NO_ROW, NULL_I64, PARALLEL_ROWS, gather};
use crate::kernels::groups::end_rows;
use crate::kernels::groups::{Members, invert, places};
use crate::kernels::join::asof;
use crate::stream::operator::{KeyId, LEFT, RIGHT, RowId};

impl AsofJoin {
    /// Brings each key's latest time up to date with the rows from `first` on.
    fn note_times(&mut self, side: usize, first: usize, late: &mut Late) {
        let own = &self.sides[side];
        let (keys, times) = (&own.index.keys[first..], &own.index.times[first..]);
        let mut latest: Vec<i64> = match side {
            LEFT => self.latest_left.to_vec(),
            _ => self.keys.iter().map(|state| state.latest).collect(),
        };
        if own.is_ordered {
            for (latest, row) in
                latest.iter_mut().zip(end_rows(KeyId::numbers(keys), self.keys.len(), true))
            {
                *latest = times.get(row as usize).copied().unwrap_or(*latest);
            }
        } else {
            for (&key, &time) in keys.iter().zip(times) {
                let latest = &mut latest[key.index()];
                if time < *latest {
                    late.note(key, time, *latest);
                }
                *latest = time.max(*latest);
            }
        }
        if side == LEFT {
            self.latest_left.change_all().copy_from_slice(&latest);
        } else {
            for (state, latest) in self.keys.iter_mut().zip(latest) {
                state.latest = latest;
            }
        }
    }

    /// Finds the due rows and their partners from the held rows alone. Every held left row must be
    /// waiting.
    pub(super) fn take_in_bulk(&mut self, side: usize, first: usize, late: &mut Late) {
        self.note_times(side, first, late);
        let [left, right] = self.sides.each_ref().map(|side| side.index.view());
        let count = self.keys.len();
        let watermarks: Vec<i64> = KeyId::range(0..count).map(|key| self.watermark(key)).collect();
        let is_due =
            |row: &u32| left.times[*row as usize] < watermarks[left.keys[*row as usize] as usize];
        if watermarks.iter().all(|&watermark| watermark == NULL_I64)
            || !(0..left.keys.len() as u32).any(|row| is_due(&row))
        {
            return;
        }
        let (rule, is_by_key) = (self.rule, self.is_by_key());
        let can_sweep = rule.takes_current_row() && self.sides.iter().all(|side| side.is_ordered);
        let partners = || {
            if can_sweep {
                asof::sweep(left, right, count)
            } else {
                asof::matches(left, right, count, rule)
            }
        };
        let keys_are_ordered =
            self.sides[LEFT].keys_are_ordered && (side == RIGHT || late.rows == 0);
        let batch = &[left, right][side].keys[first..];
        let due = || {
            let mut due = Vec::with_capacity(left.keys.len());
            due.extend((0..left.keys.len() as u32).filter(is_due));
            let places = is_by_key.then(|| {
                let ranks = gather(&ranks(batch, count), &pick(left.keys, &due), 0);
                if keys_are_ordered {
                    return places(ranks, count).0;
                }
                let mut members = Members::new(&ranks, count);
                members.sort_by(&gather(left.times, &due, 0));
                invert(&members.rows)
            });
            (due, places)
        };
        let ((due, places), partners) = if left.keys.len() < PARALLEL_ROWS {
            (due(), partners())
        } else {
            rayon::join(due, partners)
        };
        let partners =
            if due.len() == partners.len() { partners } else { gather(&partners, &due, NO_ROW) };
        self.released.places = places;
        self.released.right = RowId::from_numbers(partners);
        self.released.left = RowId::from_numbers(due);
    }
}

/// Each key's place among those of a batch, in order of their first rows. Others share the last.
fn ranks(keys: &[u32], count: usize) -> Vec<u32> {
    let (mut ranks, mut met) = (vec![NO_ROW; count], 0);
    for chunk in keys.chunks(4096) {
        for &key in chunk {
            let rank = &mut ranks[key as usize];
            let is_new = *rank == NO_ROW;
            *rank = (*rank).min(met);
            met += u32::from(is_new);
        }
        if met as usize == count {
            break;
        }
    }
    ranks.iter().map(|&rank| rank.min(met - 1)).collect()
}

/// `values[row]` for ascending rows, without a copy when that is all of them.
fn pick<'a>(values: &'a [u32], rows: &[u32]) -> std::borrow::Cow<'a, [u32]> {
    if rows.len() == values.len() { values.into() } else { gather(values, rows, 0).into() }
}
