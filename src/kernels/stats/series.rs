//! Runs a scan along whole series that lie end to end, on every core: one long vector, the columns
//! of a matrix, or the contexts of a query.
//!
//! Where each result depends on a window of rows, a long series is cut into strands too. Each first
//! takes in the window before it, and starts where a round of `ring` would, so no cut changes a
//! result.

use std::ops::Range;

use super::compute_type::{ComputeType, Row, check_arguments, in_morsels};
use super::scan::{Stepper, WarmUp};
use crate::column::{Column, MORSEL_ROWS, Offsets, Type};
use crate::error::Result;

/// What a scan whose results each depend on a window of rows says of itself.
#[derive(Clone, Copy)]
pub struct Reach {
    pub length: usize,
    pub warm_up: WarmUp,
    /// How many strands it takes at once.
    pub lanes: usize,
}

/// Some rows of a series, after those that lead up to them.
pub struct Strand<'a, T> {
    pub rows: &'a [T],
    /// How many of the rows only fill the window.
    lead: usize,
    /// Where the result of the first of the others goes.
    place: usize,
}

impl<T: Row> Strand<'_, T> {
    /// Which of its rows have results.
    pub fn reported(&self) -> Range<usize> {
        self.lead..self.rows.len()
    }

    /// Adds its results to those of the strands before it.
    #[inline]
    pub fn emit<O: ComputeType>(&self, own: impl Iterator<Item = O>, results: &mut Vec<O>) {
        results.resize(self.place, O::null());
        results.extend(own);
    }

    /// Nulls those of the results just emitted whose windows have seen too little.
    pub fn withhold<O: ComputeType>(&self, length: usize, warm_up: WarmUp, results: &mut [O]) {
        let results = &mut results[self.place..];
        let least = match warm_up {
            WarmUp::Rows(least) => least,
            WarmUp::FullAfterNulls => length,
            WarmUp::Valid(least) => {
                let mut valid = 0;
                for (at, row) in self.rows.iter().enumerate() {
                    valid += usize::from(!row.is_null());
                    valid -= usize::from(at >= length && !self.rows[at - length].is_null());
                    if valid < least && at >= self.lead {
                        results[at - self.lead] = O::null();
                    }
                }
                return;
            }
        };
        let early = least.saturating_sub(1 + self.lead).min(results.len());
        results[..early].fill(O::null());
    }

    /// Emits what a scan gives, a step at a time.
    pub fn step_through<S: Stepper<In = T>>(&self, scan: &S, results: &mut Vec<S::Out>) {
        let (mut state, (lead, own)) = (S::State::default(), self.rows.split_at(self.lead));
        scan.steps(&mut state, lead, &mut Vec::new());
        results.resize(self.place, S::Out::null());
        scan.steps(&mut state, own, results);
    }
}

/// The result for each row. `columns` are the scan's vector arguments, in order.
pub fn run<S: Stepper>(
    scan: &S,
    result: Type,
    columns: &[Column],
    series: &Offsets,
) -> Result<Column> {
    check_arguments(columns, usize::from(scan.is_timed()) + S::In::COLUMNS)?;
    // A few rows do not repay cutting, and the strands of a long window would take much memory.
    let is_worth_cutting = |reach: &Reach| series.total() >= 64 && reach.length <= MORSEL_ROWS;
    let Some(reach) = scan.reach().filter(is_worth_cutting) else {
        return Column::from_ranges(result, series, &|series, rows| {
            S::Out::write(result, step_along(scan, &Column::slice_all(columns, rows), series)?)
        });
    };
    let cuts = cut(series, reach, &columns[0]);
    let shares = shares(&cuts, reach, series.total());
    let lens: Vec<usize> = shares.iter().map(|(_, reported)| reported.len()).collect();
    Column::from_parts(result, &lens, &|index| {
        let (cuts, reported) = &shares[index];
        let first = cuts.first().map_or(reported.end, |cut| cut.read.start);
        let columns = Column::slice_all(columns, first..reported.end);
        let rows = S::In::read(&columns)?;
        let strand = |Cut { read, lead }: &Cut| Strand {
            rows: &rows[read.start - first..read.end - first],
            lead: *lead,
            place: read.start + lead - reported.start,
        };
        let mut results = Vec::with_capacity(reported.len());
        scan.strands(&cuts.iter().map(strand).collect::<Vec<_>>(), &mut results);
        results.resize(reported.len(), S::Out::null());
        S::Out::write(result, results)
    })
}

/// A step for each row, with a new state for each series.
fn step_along<S: Stepper>(scan: &S, columns: &[Column], series: &Offsets) -> Result<Vec<S::Out>> {
    let clocks = usize::from(scan.is_timed());
    let mut results = Vec::with_capacity(series.total());
    let (mut ranges, mut end, mut state) = (series.ranges(), 0, S::State::default());
    in_morsels(columns, clocks + S::In::COLUMNS, &mut |morsel, start| {
        let times = if clocks == 1 { morsel[0].to_i64s()? } else { Default::default() };
        let rows = S::In::read(&morsel[clocks..])?;
        while results.len() < start + rows.len() {
            // A local state can stay in registers.
            let mut own = std::mem::take(&mut state);
            if results.len() == end {
                (end, own) =
                    (ranges.next().map_or(usize::MAX, |next| next.end), Default::default());
            }
            let part = results.len() - start..rows.len().min(end - start);
            if clocks == 0 {
                scan.steps(&mut own, &rows[part], &mut results);
            } else {
                results.extend(part.map(|row| scan.step(&mut own, times[row], &rows[row])));
            }
            state = own;
        }
        Ok(())
    })?;
    Ok(results)
}

/// Where a strand lies in the columns.
struct Cut {
    read: Range<usize>,
    lead: usize,
}

fn cut(series: &Offsets, Reach { length, warm_up, lanes }: Reach, values: &Column) -> Vec<Cut> {
    /// Strands side by side should stay in the cache.
    const TILE_ROWS: usize = 512;
    // A strand is long enough to repay its lead, unless that would leave lanes empty.
    let longest = if lanes == 1 { MORSEL_ROWS } else { TILE_ROWS }
        .max(8 * length)
        .min(series.total().div_ceil(lanes))
        .max(2 * length);
    let mut cuts = Vec::with_capacity(series.len());
    for mut rows in series.ranges() {
        if let WarmUp::FullAfterNulls = warm_up {
            rows.start = rows.clone().find(|&row| !values.is_null(row)).unwrap_or(rows.end);
        }
        if rows.len() <= longest {
            cuts.push(Cut { read: rows, lead: 0 });
            continue;
        }
        let step = rows.len().div_ceil(rows.len().div_ceil(longest)).next_multiple_of(length);
        cuts.extend(rows.clone().step_by(step).map(|start| {
            let lead = if start == rows.start { 0 } else { length };
            Cut { read: start - lead..rows.end.min(start + step), lead }
        }));
    }
    cuts
}

/// The cuts that a thread takes at a time, with the rows that it reports. There is at least one.
fn shares(cuts: &[Cut], reach: Reach, total: usize) -> Vec<(&[Cut], Range<usize>)> {
    let (mut shares, mut first, mut start) = (Vec::new(), 0, 0);
    for next in (reach.lanes..cuts.len()).step_by(reach.lanes) {
        let end = cuts[next - 1].read.end;
        if end - start >= MORSEL_ROWS {
            shares.push((&cuts[first..next], start..end));
            (first, start) = (next, end);
        }
    }
    shares.push((&cuts[first..], start..total));
    shares
}
