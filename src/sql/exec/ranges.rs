//! Rows that must all be seen before any can go on. They stay in memory if they fit, and are
//! otherwise divided on disk into ranges of their keys that do.

use super::batches::{Batches, Rows, allowance};
use super::spill::{self, MAX_BUCKETS, Piece, SpillFile};
use crate::column::{Column, memory};
use crate::error::Result;
use crate::expr::{BoundExpr, Input};
use crate::function::Host;
use crate::sql::Relation;
use crate::sql::order::{OrderKey, order};
use crate::sql::relation::end_to_end;

/// So many rows are sampled from each allowance's worth.
const SAMPLES: usize = 256;
/// Ranges larger than this are only slower.
const RANGE_BYTES: usize = 32 << 20;

/// Whether rows with equal keys may be in different ranges.
#[derive(Clone, Copy, PartialEq)]
pub enum Ties {
    Split,
    Together,
}

/// Rows as they arrive.
pub struct Spool {
    empty: Relation,
    held: Vec<Relation>,
    rows: usize,
    bytes: usize,
    spilled: Option<Spilled>,
}

struct Spilled {
    file: SpillFile,
    /// Each with the number of its first row.
    pieces: Vec<(usize, Piece)>,
    rows: usize,
    /// Every so many rows are in the sample, with their numbers.
    stride: usize,
    sample: Vec<Relation>,
    numbers: Vec<i64>,
}

impl Spool {
    /// `empty` has the columns.
    pub fn new(empty: Relation) -> Spool {
        Spool { empty, held: Vec::new(), rows: 0, bytes: 0, spilled: None }
    }

    pub fn of(host: &mut dyn Host, batches: Batches) -> Result<Spool> {
        let mut spool = Spool::new((batches.empty)(host)?);
        batches.for_each(host, &|_, _, rows| rows.gathered(), &mut |_, rows| spool.push(rows))?;
        Ok(spool)
    }

    pub fn push(&mut self, rows: Relation) -> Result<()> {
        self.rows += rows.rows();
        self.bytes += rows.byte_size();
        self.held.push(rows);
        // Sorting or grouping a row takes a few numbers, however narrow it is.
        let working = self.bytes + 8 * self.rows;
        if self.spilled.is_none()
            && (working > allowance(self.bytes) || self.rows > memory::MAX_ROWS)
        {
            let (file, stride) = (SpillFile::new()?, (self.rows / SAMPLES).clamp(1, 1 << 12));
            self.spilled = Some(Spilled {
                file,
                pieces: Vec::new(),
                rows: 0,
                stride,
                sample: Vec::new(),
                numbers: Vec::new(),
            });
        }
        match &mut self.spilled {
            Some(spilled) => self.held.drain(..).try_for_each(|rows| spilled.write(&rows)),
            None => Ok(()),
        }
    }

    /// The rows whole, or in batches that ascend by some keys. Within one they keep their order.
    pub fn into_ranges<'a>(
        self,
        host: &mut dyn Host,
        keys: &[OrderKey],
        ties: Ties,
    ) -> Result<Rows<'a>> {
        let Some(Spilled { pieces, sample, numbers, .. }) = self.spilled else {
            return Ok(Rows::Whole(if self.held.is_empty() {
                self.empty
            } else {
                Relation::concat(self.held)?
            }));
        };
        let mut all_keys = keys.to_vec();
        all_keys.extend((ties == Ties::Split).then(|| OrderKey::ascending(BoundExpr::EveryRow)));
        let values = |host: &mut dyn Host,
                      rows: &Relation,
                      numbers: &dyn Fn() -> Vec<i64>|
         -> Result<Vec<Column>> {
            let mut values = OrderKey::values(host, keys, rows)?;
            values.extend((ties == Ties::Split).then(|| numbers().into()));
            Ok(values)
        };
        let sample = values(host, &Relation::concat(sample)?, &|| numbers.clone())?;
        let sorted = order(host, &all_keys, sample.clone())?;
        let count = (self.bytes + 8 * self.rows).div_ceil((allowance(0) / 3).clamp(1, RANGE_BYTES));
        let count = count.min(MAX_BUCKETS).min(sorted.len());
        let starts: Vec<u32> =
            (1..count).map(|range| sorted[range * sorted.len() / count]).collect();
        let starts: Vec<Column> = sample.iter().map(|key| key.take(&starts)).collect();
        // A row's range is the number of starts that sort before it.
        let assign = |host: &mut dyn Host, position: usize, rows: &Relation| {
            let first = pieces[position].0 as i64;
            let own = values(host, rows, &|| (first..first + rows.rows() as i64).collect())?;
            let both =
                starts.iter().zip(own).map(|(starts, own)| end_to_end(vec![starts.clone(), own]));
            let (mut ranges, mut passed) = (vec![0; rows.rows()], 0);
            for row in order(host, &all_keys, both.collect::<Result<_>>()?)? {
                match (row as usize).checked_sub(count - 1) {
                    Some(row) => ranges[row] = passed,
                    None => passed += 1,
                }
            }
            Ok(ranges)
        };
        let written = pieces.iter().map(|(_, piece)| spill::batch(vec![piece.clone()]));
        let ranges = spill::scatter(
            host,
            &Batches::new(written.collect(), self.empty.clone()),
            count,
            &assign,
        )?;
        let range = |pieces: Vec<Piece>| {
            let batch = spill::batch(pieces);
            super::batches::Batch { shared_bytes: 8 * batch.size.rows, ..batch }
        };
        Ok(Rows::Batches(Batches::new(ranges.into_iter().map(range).collect(), self.empty)))
    }
}

impl Spilled {
    fn write(&mut self, rows: &Relation) -> Result<()> {
        let (first, end) = (self.rows, self.rows + rows.rows());
        // Rows that repeat with the stride would all give the same sample, so each is shifted.
        let shifted = |stretch: usize| {
            stretch * self.stride + (stretch.wrapping_mul(0x9e37_79b9) >> 12) % self.stride
        };
        let numbers = (first / self.stride..end.div_ceil(self.stride))
            .map(shifted)
            .filter(|number| (first..end).contains(number));
        let numbers: Vec<usize> = numbers.collect();
        self.sample.push(
            rows.take(numbers.iter().map(|number| (number - first) as u32).collect()).gathered()?,
        );
        self.numbers.extend(numbers.into_iter().map(|number| number as i64));
        let pieces = self.file.write(rows, std::iter::once(0..rows.rows()))?;
        self.pieces.extend(pieces.into_iter().map(|piece| (first, piece)));
        self.rows = end;
        Ok(())
    }
}
