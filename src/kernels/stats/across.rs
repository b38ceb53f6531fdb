//! A statistic of each of many short rows: those of array vectors, of matrices, or of vectors side
//! by side.

use std::borrow::Cow;
use std::ops::Range;

use super::accumulator::Accumulator;
use super::compute_type::{ComputeType, Row, check_arguments};
use crate::column::{Column, MORSEL_ROWS, Offsets, Type};
use crate::error::Result;

/// Some values of every row, in a column for each of the statistic's arguments.
#[derive(Clone)]
pub struct Cells {
    pub columns: Vec<Column>,
    /// Where each row's values are. Without, they are a value of each row, then another, and so on.
    pub rows: Option<Offsets>,
}

/// A row has its values of the first part, then those of the second, and so on.
pub fn reduce<A: Accumulator>(
    statistic: &A,
    result: Type,
    parts: &[Cells],
    rows: usize,
) -> Result<Column> {
    /// Fewer rows of a matrix would use too little of each page.
    const LEAST_BAND: usize = 128;
    // A matrix that needs no converting is read once, and not for each band of each column.
    let (mut as_they_are, mut least) = (Vec::with_capacity(parts.len()), 1);
    for Cells { columns, rows: offsets } in parts {
        check_arguments(columns, A::In::COLUMNS)?;
        let is_matrix = offsets.is_none() && columns[0].len() != rows;
        let is_ready = is_matrix
            && matches!(A::In::read(&Column::slice_all(columns, 0..0))?, Cow::Borrowed(_));
        as_they_are.push(is_ready.then(|| A::In::read(columns)).transpose()?);
        least = if is_matrix { LEAST_BAND } else { least };
    }
    let cells: usize = parts.iter().map(|part| part.columns[0].len()).sum();
    let height = (MORSEL_ROWS / (cells / rows.max(1)).max(1)).max(least);
    let of_band = |band: Range<usize>| {
        if let [Cells { columns, rows: Some(offsets) }] = parts {
            let (offsets, cells) = offsets.slice(band);
            return A::Out::write(
                result,
                of_ranges(statistic, &Column::slice_all(columns, cells), &offsets)?,
            );
        }
        let mut states = vec![A::State::default(); band.len()];
        for (part, ready) in parts.iter().zip(&as_they_are) {
            if let Some(offsets) = &part.rows {
                let (offsets, cells) = offsets.slice(band.clone());
                let columns = Column::slice_all(&part.columns, cells);
                let values = A::In::read(&columns)?;
                for (state, row) in states.iter_mut().zip(offsets.ranges()) {
                    statistic.add_all(state, &values[row]);
                }
                continue;
            }
            for start in (0..part.columns[0].len()).step_by(rows.max(1)) {
                let cells = start + band.start..start + band.end;
                if let Some(values) = ready {
                    add_one_each(statistic, &mut states, &values[cells]);
                } else {
                    let columns = Column::slice_all(&part.columns, cells);
                    add_one_each(statistic, &mut states, &A::In::read(&columns)?);
                }
            }
        }
        A::Out::write(result, states.iter_mut().map(|state| statistic.report(state)).collect())
    };
    if rows <= height {
        return of_band(0..rows);
    }
    let band = |index: usize| index * height..rows.min((index + 1) * height);
    let lens: Vec<usize> = (0..rows.div_ceil(height)).map(|index| band(index).len()).collect();
    Column::from_parts(result, &lens, &|index| of_band(band(index)))
}

fn of_ranges<A: Accumulator>(
    statistic: &A,
    columns: &[Column],
    rows: &Offsets,
) -> Result<Vec<A::Out>> {
    let values = A::In::read(columns)?;
    // An order book has as many levels in every row.
    let mut results = match rows.common_len() {
        Some(width) => statistic.of_equal_groups(&values, width),
        None => Vec::with_capacity(rows.len()),
    };
    for row in results.len()..rows.len() {
        let mut state = A::State::default();
        statistic.add_all(&mut state, &values[rows.range(row)]);
        results.push(statistic.report(&mut state));
    }
    Ok(results)
}

fn add_one_each<A: Accumulator>(statistic: &A, states: &mut [A::State], values: &[A::In]) {
    for (state, value) in states.iter_mut().zip(values) {
        statistic.add(state, value);
    }
}
