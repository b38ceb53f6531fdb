//! Where each key's sliding window lies among the held rows, and how it moves to the next.

use super::held::Selection;
use crate::kernels::stats::slider::Move;
use crate::stream::operator::{KeyId, KeyedRows, RowId};

/// A window that has rows.
#[derive(Clone, Copy)]
struct Extent {
    first: RowId,
    last: RowId,
    len: usize,
    /// The least position that it was asked for with.
    from: i64,
}

/// Each key's last window.
#[derive(Default)]
pub struct Extents(Vec<Option<Extent>>);

impl Extents {
    /// Learns of a new row. One that comes before the end of its key's window spoils that.
    #[inline]
    pub fn note_row(&mut self, held: &KeyedRows, key: KeyId, position: i64) {
        if let Some(extent) = self.0.get_mut(key.index()) {
            extent.take_if(|extent| position < held.time(extent.last));
        }
    }

    /// The move to a window. The rows that it takes in are added to `rows`.
    pub fn move_to(
        &mut self,
        held: &mut KeyedRows,
        window: &Selection,
        rows: &mut Vec<RowId>,
    ) -> Move {
        let Selection { key, span, most, before } = *window;
        if self.0.len() <= key.index() {
            self.0.resize(key.index() + 1, None);
        }
        let slides = |old: &Extent| {
            old.from <= span.first && (span.first..=span.last).contains(&held.time(old.last))
        };
        let start = rows.len();
        let Some(mut extent) = self.0[key.index()].filter(slides) else {
            let added = held.between(key, (span.first, span.last), most, before, rows).len();
            let extent = |&first| Extent {
                first,
                last: rows[start + added - 1],
                len: added,
                from: span.first,
            };
            self.0[key.index()] = rows.get(start).map(extent);
            return Move { key: key.into(), restarts: true, added, dropped: 0 };
        };
        while let next = held.next(extent.last)
            && next < before
            && held.time(next) <= span.last
        {
            rows.push(next);
            extent.last = next;
        }
        let (added, mut dropped) = (rows.len() - start, 0);
        extent.len += added;
        while extent.len > most || held.time(extent.first) < span.first {
            extent.first = held.next(extent.first);
            extent.len -= 1;
            dropped += 1;
        }
        self.0[key.index()] = Some(Extent { from: span.first, ..extent });
        Move { key: key.into(), restarts: false, added, dropped }
    }

    /// The position of the first row in a key's window.
    pub fn start(&self, held: &KeyedRows, key: KeyId) -> Option<i64> {
        self.0.get(key.index())?.map(|extent| held.time(extent.first))
    }

    /// Follows the rows when only these are kept, and calls `forget` for each window that is lost.
    pub fn retain(&mut self, kept: &[RowId], mut forget: impl FnMut(KeyId)) {
        let moved = |row: RowId| kept.binary_search(&row).ok().map(RowId::new);
        for (key, extent) in KeyId::range(0..self.0.len()).zip(&mut self.0) {
            let Some(old) = *extent else { continue };
            *extent = moved(old.first).zip(moved(old.last)).map(|(first, last)| Extent {
                first,
                last,
                ..old
            });
            if extent.is_none() {
                forget(key);
            }
        }
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}
