//! Where each of some consecutive runs of a column lies: the rows of an array vector, the columns
//! of a matrix, or the contexts of a query.

use std::ops::Range;

use super::{Buf, MORSEL_ROWS};

/// Ranges of a column that follow one another from its start.
#[derive(Debug, Clone, Default)]
pub struct Offsets {
    /// Positions in the column that this one was sliced from, where it began at `base`.
    pub(super) ends: Buf<u32>,
    pub(super) base: u32,
}

impl Offsets {
    /// The ends must not fall.
    pub fn new(ends: impl Into<Buf<u32>>) -> Offsets {
        Offsets { ends: ends.into(), base: 0 }
    }

    /// So many ranges of one length.
    pub fn regular(count: usize, len: usize) -> Offsets {
        Offsets::new((1..=count).map(|range| (range * len) as u32).collect::<Vec<_>>())
    }

    /// The number of ranges.
    #[inline]
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Where a range starts, or for one past the last, where that ends.
    #[inline]
    pub fn start(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |before| (self.ends[before] - self.base) as usize)
    }

    /// The length of the column.
    pub fn total(&self) -> usize {
        self.start(self.len())
    }

    #[inline]
    pub fn range(&self, index: usize) -> Range<usize> {
        self.start(index)..self.start(index + 1)
    }

    #[inline]
    pub fn ranges(&self) -> impl ExactSizeIterator<Item = Range<usize>> + '_ {
        let mut start = 0;
        self.ends.iter().map(move |&end| {
            let end = (end - self.base) as usize;
            std::mem::replace(&mut start, end)..end
        })
    }

    /// The length of every range, if there are some and they all have one.
    pub fn common_len(&self) -> Option<usize> {
        let len = self.ends.first()? - self.base;
        let pairs = self.ends.iter().zip(&self.ends[1..]);
        pairs.fold(true, |all, (start, end)| all & (end - start == len)).then_some(len as usize)
    }

    /// The range that has a position.
    pub fn containing(&self, position: usize) -> usize {
        self.ends.partition_point(|&end| (end - self.base) as usize <= position)
    }

    /// Some of the ranges, and the part of the column that they are then ranges of.
    pub fn slice(&self, indices: Range<usize>) -> (Offsets, Range<usize>) {
        let part = self.start(indices.start)..self.start(indices.end);
        (Offsets { ends: self.ends.slice(indices), base: self.base + part.start as u32 }, part)
    }

    /// Slices of whole ranges, of about a morsel each, for threads to take. There is at least one.
    pub fn shares(&self) -> Vec<(Offsets, Range<usize>)> {
        let (mut shares, mut first) = (Vec::new(), 0);
        loop {
            let end = self.len().min(self.containing(self.start(first) + MORSEL_ROWS - 1) + 1);
            shares.push(self.slice(first..end));
            if end == self.len() {
                return shares;
            }
            first = end;
        }
    }
}

impl PartialEq for Offsets {
    fn eq(&self, other: &Offsets) -> bool {
        if self.base == other.base {
            self.ends[..] == other.ends[..]
        } else {
            self.ranges().eq(other.ranges())
        }
    }
}
