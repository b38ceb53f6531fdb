//! A summary over a window of so many rows, in constant time for each row.
//!
//! The rows lie in a ring. Each time that it comes round, every cell is given the summary of its
//! row and those after it. The window is then one of those, merged with the rows that came since.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::accumulator::{Report, Stacks};
use super::compute_type::{ComputeType, Row};
use super::lanes::{LANES, Tile};
use super::scan::{Contents, Stepper, WarmUp};
use super::series::{Reach, Strand};
use super::summary::Summary;
use crate::column::prefetch;

/// A summary of the last `length` rows.
pub struct LastRows<S: Summary, O> {
    pub report: Arc<dyn Report<S, O>>,
    pub length: usize,
    pub warm_up: WarmUp,
}

/// The state of [`LastRows`]. Snapshots hold it as they do a window of time.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(bound = "", from = "Contents<S::In, Stacks<S>>", into = "Contents<S::In, Stacks<S>>")]
pub struct Ring<S: Summary> {
    /// Each row, and from `next` on the summary of it and the rest of its round.
    cells: Vec<(S::In, S)>,
    next: usize,
    /// How many of the rows are not null.
    valid: usize,
    /// The summary of the rows before `next`.
    newer: S,
}

/// What a step overwrites in a [`Ring`]. All else follows from the rows.
pub struct Cell<T> {
    next: u32,
    len: u32,
    row: T,
}

impl<S: Summary> Ring<S> {
    fn summarise_from(&mut self, first: usize) {
        let mut later = S::default();
        for (row, suffix) in self.cells[first..].iter_mut().rev() {
            let mut summary = S::default();
            summary.push(row);
            summary.merge(&later);
            later = summary;
            suffix.clone_from(&later);
        }
    }

    #[inline(never)]
    fn start_round(&mut self) {
        self.summarise_from(1);
        self.newer = S::default();
        self.next = 0;
    }

    /// Adds a cell to a ring that is not yet `length` long.
    #[cold]
    fn lengthen(&mut self, row: &S::In, length: usize) {
        if self.cells.len() == self.cells.capacity() {
            self.cells.reserve_exact(self.next.max(4).min(length - self.next));
        }
        self.cells.push((row.clone(), S::default()));
    }

    fn count_valid(&mut self) {
        self.valid = self.cells.iter().filter(|(row, _)| !row.is_null()).count();
    }

    /// Works out all that follows from the rows and `next`.
    fn rebuild(&mut self) {
        self.summarise_from(self.next);
        self.newer = S::default();
        for (row, _) in &self.cells[..self.next] {
            self.newer.push(row);
        }
        self.count_valid();
    }
}

impl<S: Summary, O: ComputeType> LastRows<S, O> {
    #[inline(always)]
    fn report(&self, older: Option<&(S::In, S)>, newer: &S) -> O {
        let merged = |mut window: S| {
            window.merge(newer);
            self.report.of(&window)
        };
        // Merging with no rows can turn an infinite sum into NaN, and `lanes` always merges.
        match older {
            Some((_, older)) => merged(older.clone()),
            None => merged(S::default()),
        }
    }

    /// The lanes of a longer window would not stay in the cache.
    fn goes_in_lanes(&self) -> bool {
        S::FITS && O::WORDS == 1 && self.length <= 4096
    }

    /// Whether a full window reports, whichever of these rows it comes to hold.
    fn always_reports(&self, ring: &Ring<S>, rows: &[S::In]) -> bool {
        match self.warm_up {
            WarmUp::FullAfterNulls => true,
            WarmUp::Rows(least) => least <= self.length,
            WarmUp::Valid(least) => {
                least <= ring.valid && ring.valid == self.length && !rows.iter().any(Row::is_null)
            }
        }
    }
}

impl<S: Summary, O: ComputeType> Stepper for LastRows<S, O> {
    type In = S::In;
    type Out = O;
    type State = Ring<S>;
    type Overwritten = Cell<S::In>;

    #[inline(always)]
    fn step(&self, ring: &mut Ring<S>, _: i64, row: &S::In) -> O {
        if ring.cells.len() < self.length {
            if matches!(self.warm_up, WarmUp::FullAfterNulls) && ring.next == 0 && row.is_null() {
                return O::null();
            }
            ring.lengthen(row, self.length);
        } else {
            if ring.next == ring.cells.len() {
                ring.start_round();
            }
            let oldest = &mut ring.cells[ring.next].0;
            ring.valid -= usize::from(!oldest.is_null());
            oldest.clone_from(row);
        }
        ring.next += 1;
        ring.valid += usize::from(!row.is_null());
        ring.newer.push(row);
        let is_ready = match self.warm_up {
            WarmUp::Valid(least) => ring.valid >= least,
            WarmUp::Rows(least) => ring.cells.len() >= least,
            WarmUp::FullAfterNulls => ring.cells.len() >= self.length,
        };
        if is_ready { self.report(ring.cells.get(ring.next), &ring.newer) } else { O::null() }
    }

    /// A whole round needs none of the tests that a single step makes.
    fn steps(&self, ring: &mut Ring<S>, mut rows: &[S::In], results: &mut Vec<O>) {
        while let Some((row, later)) = rows.split_first() {
            let round = rows.get(..self.length).filter(|_| ring.next == self.length);
            let Some(round) = round.filter(|round| self.always_reports(ring, round)) else {
                results.push(self.step(ring, 0, row));
                rows = later;
                continue;
            };
            ring.summarise_from(1);
            let mut newer = S::default();
            results.extend(round.iter().enumerate().map(|(place, row)| {
                newer.push(row);
                ring.cells[place].0.clone_from(row);
                self.report(ring.cells.get(place + 1), &newer)
            }));
            ring.newer = newer;
            ring.count_valid();
            rows = &rows[self.length..];
        }
    }

    fn reach(&self) -> Option<Reach> {
        let lanes = if self.goes_in_lanes() { LANES } else { 1 };
        Some(Reach { length: self.length, warm_up: self.warm_up, lanes })
    }

    fn strands(&self, strands: &[Strand<S::In>], results: &mut Vec<O>) {
        let (length, mut tile) = (self.length, Tile::default());
        for group in strands.chunks(LANES) {
            let mut series = [&[][..]; LANES];
            for (rows, strand) in series.iter_mut().zip(group) {
                *rows = strand.rows;
            }
            // Each lane takes as long as the longest, or as setting up a whole window.
            let lens = series.map(<[S::In]>::len);
            let steps = lens.into_iter().fold(length, usize::max);
            if self.goes_in_lanes() && lens.iter().sum::<usize>() > steps {
                tile.fill(series);
                self.report.windows(&mut tile, length);
                for (lane, strand) in group.iter().enumerate() {
                    strand.emit(tile.results(lane, strand.reported()), results);
                    strand.withhold(length, self.warm_up, results);
                }
            } else {
                // A strand comes after the leading nulls of its series, and keeps any of its own.
                let warm_up = match self.warm_up {
                    WarmUp::FullAfterNulls => WarmUp::Rows(length),
                    other => other,
                };
                let plain = LastRows { report: self.report.clone(), length, warm_up };
                group.iter().for_each(|strand| strand.step_through(&plain, results));
            }
        }
    }

    #[inline(always)]
    fn prefetch(&self, ring: &Ring<S>) {
        prefetch(&ring.cells, ring.next);
        prefetch(&ring.cells, ring.next + 1);
    }

    #[inline(always)]
    fn overwritten(&self, ring: &Ring<S>, _: i64, _: &S::In) -> Cell<S::In> {
        let place = if ring.next == self.length { 0 } else { ring.next };
        let row = ring.cells.get(place).map(|(row, _)| row.clone()).unwrap_or_default();
        Cell { next: ring.next as u32, len: ring.cells.len() as u32, row }
    }

    fn undo(&self, ring: &mut Ring<S>, steps: Vec<Cell<S::In>>) {
        for Cell { next, len, row } in steps.into_iter().rev() {
            ring.next = next as usize;
            ring.cells.truncate(len as usize);
            if let Some(cell) = ring.cells.get_mut(ring.next % self.length) {
                cell.0 = row;
            }
        }
        ring.rebuild();
    }

    fn held(&self, ring: &Ring<S>) -> usize {
        ring.cells.len()
    }
}

impl<S: Summary> From<Contents<S::In, Stacks<S>>> for Ring<S> {
    fn from(Contents { rows, statistic, .. }: Contents<S::In, Stacks<S>>) -> Ring<S> {
        let next = rows.len().saturating_sub(statistic.older.len());
        let mut cells: Vec<_> = rows.into_iter().map(|row| (row, S::default())).collect();
        cells.rotate_right(next);
        let mut ring = Ring { cells, next, valid: 0, newer: S::default() };
        ring.rebuild();
        ring
    }
}

impl<S: Summary> From<Ring<S>> for Contents<S::In, Stacks<S>> {
    fn from(Ring { mut cells, next, valid, newer }: Ring<S>) -> Self {
        let older = cells[next..].iter().rev().map(|(_, suffix)| suffix.clone()).collect();
        cells.rotate_left(next);
        let rows = cells.into_iter().map(|(row, _)| row).collect();
        Contents { rows, times: Default::default(), valid, statistic: Stacks { older, newer } }
    }
}
