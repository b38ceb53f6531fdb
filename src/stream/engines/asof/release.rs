//! Outputting the pairs that a step of the as-of join engine has released.

use super::{AsofJoin, Matcher, Mode};
use crate::column::{Buf, Column, Scalar, Type, gather};
use crate::error::Result;
use crate::kernels::groups::invert;
use crate::kernels::join::rule::distance;
use crate::stream::operator::{KeyId, LEFT, OutputRow, RowId, Step, Transactional};

/// So many pairs are quicker to compute one by one than as columns.
const FEW: usize = 4;

/// The rows that a step outputs. The buffers are kept, so that a one-row append allocates nothing.
#[derive(Default)]
pub struct Released {
    pub left: Vec<RowId>,
    pub right: Vec<RowId>,
    /// Those that a small right batch has released, before they are put in order.
    pub pairs: Vec<Pair>,
    starts: Vec<u32>,
    /// Where each pair goes in the output, if they are not in that order already.
    pub places: Option<Vec<u32>>,
}

#[derive(Clone, Copy)]
pub struct Pair {
    pub left: RowId,
    pub right: RowId,
    /// The place in the batch of its key's first row.
    pub rank: u32,
}

impl Released {
    /// Moves `pairs` to `left` and `right`, in order of their ranks in a batch of so many rows.
    #[inline]
    pub fn put_pairs_in_order(&mut self, batch_rows: usize) {
        let Released { left, right, pairs, starts, .. } = self;
        left.extend(pairs.iter().map(|pair| pair.left));
        right.extend(pairs.iter().map(|pair| pair.right));
        if !pairs.is_sorted_by_key(|pair| pair.rank) {
            starts.clear();
            starts.resize(batch_rows, 0);
            let (left, right, starts) = (&mut left[..], &mut right[..], &mut starts[..]);
            pairs.iter().for_each(|pair| starts[pair.rank as usize] += 1);
            let mut next = 0;
            for start in starts.iter_mut() {
                (*start, next) = (next, next + *start);
            }
            for pair in pairs.iter() {
                let place = starts[pair.rank as usize];
                starts[pair.rank as usize] = place + 1;
                (left[place as usize], right[place as usize]) = (pair.left, pair.right);
            }
        }
        pairs.clear();
    }
}

impl AsofJoin {
    /// Outputs the waiting rows among the first `end`, whatever the right side has.
    pub(super) fn release_before(&mut self, step: &mut Step, end: usize) -> Result<()> {
        let count = self.waiting_rows(end).count();
        self.prepare(false)?;
        let mut rows: Vec<RowId> = self.waiting_rows(self.done.len()).take(count).collect();
        if self.is_by_key() {
            let left = &self.sides[LEFT].index;
            let mut firsts = ahash::AHashMap::new();
            rows.sort_by_cached_key(|&row| {
                (*firsts.entry(left.keys[row.index()]).or_insert(row), left.time(row))
            });
        }
        for &row in &rows {
            self.unchain(row);
        }
        self.released.left = rows;
        self.find_partners();
        self.write(step)
    }

    /// Outputs the released pairs. On failure the chains no longer match the rows, and will be made
    /// afresh.
    #[inline]
    pub(super) fn write(&mut self, step: &mut Step) -> Result<()> {
        if self.released.left.is_empty() { Ok(()) } else { self.write_released(step) }
    }

    fn write_released(&mut self, step: &mut Step) -> Result<()> {
        if self.rule.tolerance.is_some() {
            self.drop_distant_partners();
        }
        let written = match (&self.released.left[..], &self.released.right[..]) {
            (&[row], &[partner]) => self.write_pair(step, row, partner),
            (rows, _) if rows.len() <= FEW && self.chained && self.metrics.is_row_wise() => {
                self.write_few_pairs(step)
            }
            _ => self.write_pairs(step),
        };
        self.metrics.end_step(&written);
        if written.is_err() {
            self.chained = false;
            self.matcher = Matcher::default();
        } else if self.released.left.len() == self.done.len() {
            self.done.fill(true);
            self.oldest = self.done.len();
        } else {
            for row in &self.released.left {
                self.done[row.index()] = true;
            }
            self.oldest += self.done[self.oldest..].iter().take_while(|&&done| done).count();
        }
        if self.chained {
            self.released.left.clear();
            self.released.right.clear();
        } else {
            self.released = Released::default();
        }
        written
    }

    fn drop_distant_partners(&mut self) {
        let [left, right] = self.sides.each_ref().map(|side| &side.index);
        for (&row, partner) in self.released.left.iter().zip(&mut self.released.right) {
            if *partner != RowId::NONE
                && !self.rule.tolerates(distance(left.time(row), right.time(*partner)))
            {
                *partner = RowId::NONE;
            }
        }
    }

    /// Runs the metrics on a pair, and puts the time and the key of its output row in `values`.
    #[inline]
    fn run_pair(
        &mut self,
        step: &mut Step,
        (row, partner): (RowId, RowId),
        values: &mut OutputRow,
    ) -> Result<()> {
        let [left, right] = &mut self.sides;
        let key = left.index.keys[row.index()];
        values.push(match self.mode {
            Mode::SystemTime => Scalar::Int(Type::Timestamp, step.timestamp()),
            _ => Scalar::Int(self.joining.time_type(), left.index.time(row)),
        });
        self.joining.keys.push_values(key, values);
        let pair = [left.rows.locate(row.into()), right.rows.locate(partner.into())];
        self.metrics.run_pair(step.host, key, pair)
    }

    #[inline]
    fn write_pair(&mut self, step: &mut Step, row: RowId, partner: RowId) -> Result<()> {
        let mut values = OutputRow::new();
        self.run_pair(step, (row, partner), &mut values)?;
        self.metrics.write_row(step, &self.output, &mut values)
    }

    /// They go out as one append, which cannot fail halfway.
    fn write_few_pairs(&mut self, step: &mut Step) -> Result<()> {
        let mut rows: [OutputRow; FEW] = Default::default();
        let rows = &mut rows[..self.released.left.len()];
        for (index, values) in rows.iter_mut().enumerate() {
            self.run_pair(step, (self.released.left[index], self.released.right[index]), values)?;
            if !self.metrics.push_scalars(values) {
                return self.write_pairs(step);
            }
        }
        if rows.iter().all(|row| row.iter().map(Scalar::ty).eq(rows[0].iter().map(Scalar::ty))) {
            self.output.write_rows(step, rows)
        } else {
            self.write_pairs(step)
        }
    }

    fn write_pairs(&mut self, step: &mut Step) -> Result<()> {
        let (rows, [left, right]) = (RowId::numbers(&self.released.left), &mut self.sides);
        let is_whole = !self.chained && rows.len() == left.len();
        let (mut keys, times, held): (Buf<KeyId>, Buf<i64>, _) = if is_whole {
            (left.index.keys.clone(), left.index.times.clone(), left.rows.whole()?.clone())
        } else {
            let keys = gather(&left.index.keys, rows, KeyId::FIRST);
            (keys.into(), gather(&left.index.times, rows, 0).into(), left.rows.take(rows)?)
        };
        let ty = self.joining.time_type();
        let mut columns = vec![match self.mode {
            Mode::SystemTime => {
                Column::repeat(&Scalar::Int(Type::Timestamp, step.timestamp()), rows.len())?
            }
            _ if ty.width() == size_of::<i64>() => Column::new(ty, times),
            _ => Column::from_i64s(ty, times.to_vec()),
        }];
        columns.extend(self.joining.keys.take(&keys));
        let leading = columns.len();
        columns.extend(held.into_columns());
        columns.extend(right.rows.take(RowId::numbers(&self.released.right))?.into_columns());
        // Rows are put in order before or after the metrics, whichever moves fewer columns.
        let mut places = self.released.places.as_deref();
        let is_cheaper = columns.len() - leading < self.metrics.types().len();
        if let Some(places) = places.take_if(|_| is_cheaper || !self.metrics.is_row_wise()) {
            columns = Column::permute_all(&columns, places);
            if !self.metrics.is_row_wise() {
                keys = gather(&keys, &invert(places), KeyId::FIRST).into();
            }
        }
        let inputs = columns.split_off(leading);
        columns.extend(self.metrics.evaluate(step.host, &keys, &inputs)?);
        if let Some(places) = places {
            columns = Column::permute_all(&columns, places);
        }
        self.output.write(step, columns)
    }
}
