//! Rows that come in batches, and may not be read as a whole for a long time.

mod gather;

use std::collections::VecDeque;
use std::ops::Range;

use super::{Column, Frame, MORSEL_ROWS, memory};
use crate::error::Result;

/// A smaller batch is cheaper to copy than to keep track of.
const SHARED_ROWS: usize = 64;

/// A frame kept as the batches that it came in. They are shared, and copied into one frame only
/// when something needs that.
#[derive(Clone)]
pub struct ChunkedFrame {
    joined: Frame,
    batches: VecDeque<Frame>,
    batch_rows: usize,
    slices: Slices,
    directory: gather::Directory,
}

/// A slice keeps the whole of its source alive, and makes a write to that source copy it. So slices
/// are shared only for as long as they all come from one source.
#[derive(Clone)]
enum Slices {
    NoneYet,
    From(Vec<Option<usize>>),
    Copied,
}

impl From<Frame> for ChunkedFrame {
    fn from(joined: Frame) -> ChunkedFrame {
        let (batches, directory) = Default::default();
        ChunkedFrame { joined, batches, batch_rows: 0, slices: Slices::NoneYet, directory }
    }
}

impl ChunkedFrame {
    #[inline]
    pub fn rows(&self) -> usize {
        self.joined.rows() + self.batch_rows
    }

    pub fn byte_size(&self) -> usize {
        self.batches.iter().chain([&self.joined]).map(Frame::byte_size).sum()
    }

    /// A frame with the names and types, and any number of the rows.
    #[inline]
    pub fn shape(&self) -> &Frame {
        &self.joined
    }

    /// Appends rows that have the frame's names and types. On failure nothing changes.
    pub fn append(&mut self, rows: Frame) -> Result<()> {
        if rows.rows() < SHARED_ROWS || !self.may_share(&rows) {
            return self.whole()?.append(&rows);
        }
        memory::check_rows(self.rows() + rows.rows(), 0)?;
        self.batch_rows += rows.rows();
        self.batches.push_back(rows);
        Ok(())
    }

    /// As [`append`](Self::append), for a frame that will be read. Rows are copied now if there is
    /// room for them. Otherwise they wait, so that the frame moves once and not at each doubling.
    pub fn append_for_reading(&mut self, rows: Frame) -> Result<()> {
        let total = self.rows() + rows.rows();
        let has_room = self.batch_rows == 0
            && self.joined.columns().iter().all(|column| column.has_room(rows.rows()));
        // Near the memory limit, an append should fail and not the read after it.
        let may_wait = || memory::check_rows(total, 32 * rows.width()).is_ok();
        if has_room || total < MORSEL_ROWS || !may_wait() {
            return self.whole()?.append(&rows);
        }
        self.append(rows)
    }

    fn may_share(&mut self, rows: &Frame) -> bool {
        let sources = || rows.columns().iter().map(Column::larger_allocation);
        match &self.slices {
            _ if sources().all(|source| source.is_none()) => return true,
            Slices::NoneYet => self.slices = Slices::From(sources().collect()),
            Slices::From(known) if sources().eq(known.iter().copied()) => {}
            _ => self.slices = Slices::Copied,
        }
        !matches!(self.slices, Slices::Copied)
    }

    #[inline]
    pub fn whole(&mut self) -> Result<&mut Frame> {
        if self.batch_rows > 0 {
            self.join()?;
        }
        Ok(&mut self.joined)
    }

    fn join(&mut self) -> Result<()> {
        self.directory = Default::default();
        if self.batches.len() > 1 {
            self.joined.reserve(self.batch_rows)?;
        }
        while let Some(batch) = self.batches.front() {
            self.joined.append(batch)?;
            self.batch_rows -= batch.rows();
            self.batches.pop_front();
        }
        Ok(())
    }

    /// Some of the rows, which are copied only if they lie in several batches.
    pub fn slice(&self, rows: Range<usize>) -> Result<Frame> {
        let (mut pieces, mut end) = (Vec::new(), self.rows());
        // Readers are usually near the end.
        for part in self.batches.iter().rev().chain([&self.joined]) {
            let start = end - part.rows();
            if start < rows.end || start <= rows.start {
                let piece = part.slice(rows.start.max(start) - start..rows.end.min(end) - start);
                if start <= rows.start && pieces.is_empty() {
                    return Ok(piece);
                }
                pieces.push(piece);
            }
            if start <= rows.start {
                break;
            }
            end = start;
        }
        pieces.reverse();
        Frame::concat(&pieces)
    }

    /// The frame whose last row is the last of all.
    #[inline]
    pub fn newest(&self) -> &Frame {
        self.batches.back().unwrap_or(&self.joined)
    }

    /// Takes back the last append, which had so many rows.
    pub fn undo(&mut self, added: usize) {
        self.directory = Default::default();
        if added > 0 && self.batches.pop_back().is_some() {
            self.batch_rows -= added;
        } else {
            self.joined.truncate(self.joined.rows() - added);
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;

    fn frame(values: std::ops::Range<usize>) -> Frame {
        Frame::from_pairs([(
            "x",
            Column::from(values.map(|value| value as i64).collect::<Vec<_>>()),
        )])
        .unwrap()
    }

    #[test]
    fn any_mix_of_batches_reads_as_their_rows_in_order() {
        let (mut rng, source) = (Xoshiro256PlusPlus::seed_from_u64(1), frame(0..100_000));
        let mut chunked = ChunkedFrame::from(frame(0..0));
        for _ in 0..300 {
            let rows = chunked.rows()..chunked.rows() + rng.random_range(0..300);
            chunked
                .append(if rng.random() { frame(rows.clone()) } else { source.slice(rows.clone()) })
                .unwrap();
            if rng.random_range(0..5) == 0 {
                chunked.undo(rows.len());
            }
            let first = chunked.rows().saturating_sub(rng.random_range(0..900));
            let wanted = first..rng.random_range(first..=chunked.rows());
            assert_eq!(
                chunked.slice(wanted.clone()).unwrap().columns()[0].values::<i64>(),
                frame(wanted).columns()[0].values()
            );
        }
        let expected = frame(0..chunked.rows());
        assert_eq!(
            chunked.whole().unwrap().columns()[0].values::<i64>(),
            expected.columns()[0].values()
        );
    }

    #[test]
    fn slices_of_many_sources_keep_none_alive() {
        let mut chunked = ChunkedFrame::from(frame(0..0));
        for _ in 0..3 {
            chunked.append(frame(0..10_000).slice(0..100)).unwrap();
        }
        assert_eq!((chunked.batches.len(), chunked.rows()), (0, 300));
    }
}
