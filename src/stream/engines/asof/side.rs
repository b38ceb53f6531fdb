//! One input of the as-of join engine: its rows, and what is known of their times.

use crate::column::{Buf, ChunkedFrame, Frame, NULL_I64, Scalar};
use crate::error::Result;
use crate::kernels::join::asof::is_ascending;
use crate::kernels::marks::Marks;
use crate::stream::operator::{KeyId, RowId, Timeline, unnamed};

/// The held rows of one input, in order of arrival.
pub struct Side {
    /// Their keys and times.
    pub index: Timeline,
    /// The columns that the metrics read. A batch is shared with the table that it came from, and
    /// only the rows that outlive a collection are copied.
    pub rows: ChunkedFrame,
    /// The greatest time so far.
    pub reached: i64,
    /// Whether the held rows are in time order over all keys.
    pub is_ordered: bool,
    /// Whether each key's held rows are.
    pub keys_are_ordered: bool,
    collect_at: usize,
}

impl Side {
    pub fn new(schema: Frame, garbage_size: usize) -> Side {
        Side {
            index: Timeline::new(Frame::default()),
            rows: schema.into(),
            reached: NULL_I64,
            is_ordered: true,
            keys_are_ordered: true,
            collect_at: garbage_size,
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.index.len()
    }

    /// Adds a batch, or fails and adds nothing.
    pub fn append(&mut self, rows: Frame, keys: Buf<KeyId>, times: Buf<i64>) -> Result<()> {
        let first = self.len();
        let is_ordered = times[0] >= self.reached && is_ascending(&times);
        let latest = if is_ordered { times.last() } else { times.iter().max() }.copied();
        self.index.append(Frame::default(), keys, times)?;
        self.rows.append(rows).inspect_err(|_| self.index.truncate(first))?;
        self.is_ordered &= is_ordered;
        self.reached = self.reached.max(latest.unwrap_or(NULL_I64));
        Ok(())
    }

    /// Adds the columns of a row at `positions`, or fails and adds nothing.
    #[inline]
    pub fn push(
        &mut self,
        row: &[Scalar],
        positions: &[usize],
        key: KeyId,
        time: i64,
    ) -> Result<()> {
        self.index.keys.reserve(1)?;
        self.index.times.reserve(1)?;
        self.rows.whole()?.push_scalars(positions.iter().map(|&position| &row[position]))?;
        self.is_ordered &= time >= self.reached;
        self.reached = self.reached.max(time);
        self.index.keys.push(key)?;
        self.index.times.push(time)
    }

    /// Takes out the rows from `first` on, which came last and together.
    pub fn undo(&mut self, first: usize, reached: i64) {
        self.rows.undo(self.rows.rows().saturating_sub(first));
        self.index.truncate(first);
        self.reached = reached;
    }

    #[inline]
    pub fn is_crowded(&self) -> bool {
        self.len() > self.collect_at
    }

    /// Puts the next collection far enough ahead that its cost is small beside that of the rows
    /// until then.
    pub fn collected(&mut self, keys: usize, garbage_size: usize) {
        const ROOMY: usize = 1 << 18;
        let cost = self.len().max(keys);
        self.collect_at = (3 * cost + (6 * cost).min(ROOMY)).saturating_add(garbage_size);
    }

    pub fn retain(&mut self, rows: &[RowId]) -> Result<()> {
        self.rows = self.rows.take(RowId::numbers(rows))?.into();
        self.index.retain(rows);
        self.is_ordered = self.is_ordered || is_ascending(&self.index.times);
        self.keys_are_ordered |= self.is_ordered;
        Ok(())
    }

    /// Keeps the last `spare` rows, and each key's rows from the one that is current at
    /// `earliest[key]`.
    pub fn retain_from(&mut self, earliest: &[i64], spare: usize) -> Result<()> {
        let len = self.len();
        if len <= spare {
            return Ok(());
        }
        if !self.keys_are_ordered {
            let mut order: Vec<RowId> = RowId::range(0..len).collect();
            order.sort_by_key(|&row| self.index.time(row));
            self.retain(&order)?;
        }
        // From the newest row back, a key's rows are needed up to the first that is not after its
        // earliest time.
        let mut is_needed = vec![true; earliest.len()];
        let blocks = self.index.keys.chunks(Marks::ROWS).zip(self.index.times.chunks(Marks::ROWS));
        let mark = |(keys, times): (&[KeyId], &[i64])| {
            let mut needed = Marks::default();
            for (row, (key, &time)) in keys.iter().zip(times).enumerate().rev() {
                needed.mark_if(row, is_needed[key.index()]);
                is_needed[key.index()] &= time > earliest[key.index()];
            }
            needed
        };
        let needed: Vec<Marks> = blocks.rev().map(mark).collect();
        let mut kept = Vec::new();
        for (block, &marks) in needed.iter().rev().enumerate() {
            let rows = marks.into_iter().map(|row| block * Marks::ROWS + row);
            kept.extend(rows.filter(|&row| row < len - spare).map(RowId::new));
        }
        kept.extend(RowId::range(len - spare..len));
        self.retain(&kept)
    }

    pub fn byte_size(&mut self) -> Result<usize> {
        Ok(self.index.byte_size() + self.rows.whole()?.byte_size())
    }

    pub fn save(&mut self) -> Result<Frame> {
        unnamed([self.index.save()?.columns(), self.rows.whole()?.columns()].concat())
    }

    pub fn restore(&mut self, saved: Frame, reached: i64, key_count: usize) -> Result<()> {
        let mut index = saved.into_columns();
        let rows = self.rows.shape().conform(index.split_off(2.min(index.len())))?;
        self.index.restore(unnamed(index)?, key_count)?;
        self.rows = rows.into();
        self.reached = reached;
        self.is_ordered = is_ascending(&self.index.times);
        self.keys_are_ordered = self.is_ordered;
        Ok(())
    }

    /// What decides when the next collection comes, and which rows it spares.
    pub fn pace(&self) -> (usize, bool) {
        (self.collect_at, self.keys_are_ordered)
    }

    pub fn resume(&mut self, pace: (usize, bool)) {
        (self.collect_at, self.keys_are_ordered) = pace;
    }
}
