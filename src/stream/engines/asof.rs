//! The as-of join engine: each left row meets the right row of its key that was current at its
//! time.
//!
//! Both inputs are kept in order of arrival. A small batch chains its left rows by key and releases
//! those that are due. A batch that is large beside what is held finds them in one pass instead,
//! and chains are made only if a small one follows. [`Matcher`] finds each released row's partner.

mod creation;
mod matcher;
mod side;

use matcher::Matcher;
use side::{Side, Touched};

use crate::column::{Column, Frame, NO_ROW, NULL_I64, PARALLEL_ROWS, Scalar, Type, gather};
use crate::error::Result;
use crate::function::builtins;
use crate::kernels::groups::{Members, invert, places};
use crate::kernels::join::asof;
use crate::stream::operator::{
    self, Chain, Engine, JoinMetrics, Joining, KeyId, LEFT, Output, OutputRow, RIGHT, RowId, Step,
    Transactional,
};

builtins! {
    /// Makes an engine that joins each left row to the latest right row of the same key at or
    /// before its time. A left row is output once its key has a later right row, or when
    /// `delayedTime` runs out. The output has the time, the matching columns and the metrics.
    /// > trades = table(`ore`ore as sym, 09:30:00.000 + 4 9 as time, 3 1 as qty)
    /// > quotes = table(`ore`ore`ore as sym, 09:30:00.000 + 1 3 8 as time, 10 20 30 as bid)
    /// > out = table(1:0, `time`sym`bid, [TIME, SYMBOL, INT])
    /// > e = createAsofJoinEngine("e", trades, quotes, out, <bid>, `sym, `time)
    /// > appendForJoin(e, false, quotes); appendForJoin(e, true, trades); out.bid
    /// [20]
    "createAsofJoinEngine(name: string, leftTable: table, rightTable: table, outputTable, \
        metrics: code|tuple, matchingColumn, [timeColumn], [useSystemTime: bool = false], \
        [delayedTime], [garbageSize = 5000], [sortByTime = false], \
        [outputElapsedMicroseconds = false], [snapshotDir], [snapshotIntervalInMsgCount]) -> table",
        Effect, creation::create;
}

/// For late left rows, `garbageSize` right rows are kept for each key, up to this many keys' worth
/// in all.
const KEYS_WITH_SPARE_ROWS: usize = 4;
/// A batch of fewer rows is never worth a pass over all that is held.
const BULK_ROWS: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Mode {
    /// A left row waits for a later right row of its key, or for its key's left rows to be `delay`
    /// ahead.
    ByKey { delay: Option<i64> },
    /// A left row waits for a later right row of any key.
    SortedByTime,
    /// A left row does not wait.
    SystemTime,
}

struct AsofJoin {
    joining: Joining,
    metrics: JoinMetrics,
    output: Output,
    mode: Mode,
    garbage_size: usize,
    /// With `delayedTime`, how long a left row waits on the clock.
    wait_nanos: Option<i64>,
    sides: [Side; 2],
    /// For each left row, whether it has been output.
    done: Vec<bool>,
    /// With `delayedTime`, when each left row arrived.
    arrivals: Vec<i64>,
    /// No left row before this one is waiting.
    oldest: usize,
    /// The waiting left rows of each key, if `chained`.
    waiting: Vec<Chain>,
    chained: bool,
    matcher: Matcher,
    touched: Touched,
    released: Released,
}

/// The rows that a step outputs. The buffers are kept, so that a one-row append allocates nothing.
#[derive(Default)]
struct Released {
    left: Vec<RowId>,
    right: Vec<RowId>,
    /// Where each pair goes in the output, if they are not in that order already.
    places: Option<Vec<u32>>,
}

impl Engine for AsofJoin {
    fn append(&mut self, step: &mut Step, side: usize, rows: &Frame) -> Result<()> {
        let keys = self.joining.keys.ids(rows, &self.joining.inputs[side].key_columns)?.into();
        let times = match self.joining.inputs[side].time_column {
            Some(time) => rows.columns()[time].to_i64_buf()?,
            None => vec![0; rows.rows()].into(),
        };
        let held = self.sides[LEFT].held.len() + self.sides[RIGHT].held.len();
        let in_bulk = rows.rows() >= BULK_ROWS.max(held.max(self.joining.keys.count()) / 4);
        self.prepare(in_bulk);
        let first = self.sides[side].held.len();
        let held = &mut self.sides[side].held;
        held.append(
            held.rows.with_columns(rows.columns_at(&self.metrics.used[side]))?,
            keys,
            times,
        )?;
        self.take_in(step, side, first, in_bulk)
    }

    fn append_row(&mut self, step: &mut Step, side: usize, row: &[Scalar]) -> Result<bool> {
        let input = &self.joining.inputs[side];
        let key = self.joining.keys.id(row, &input.key_columns)?;
        let time = input.time_column.map_or(0, |time| row[time].as_i64().unwrap_or(NULL_I64));
        self.prepare(false);
        let first = self.sides[side].held.len();
        self.sides[side].held.push(row, &self.metrics.used[side], key, time)?;
        self.take_in(step, side, first, false).map(|()| true)
    }

    fn deadline(&self) -> Option<i64> {
        Some(self.arrivals.get(self.oldest)?.saturating_add(self.wait_nanos?))
    }

    fn tick(&mut self, step: &mut Step) -> Result<()> {
        let expired = step.now().saturating_sub(self.wait_nanos.unwrap_or(0));
        let count = self.arrivals[self.oldest..].partition_point(|&arrival| arrival <= expired);
        self.release_before(step, self.oldest + count)
    }

    fn flush(&mut self, step: &mut Step) -> Result<()> {
        self.release_before(step, self.done.len())
    }

    fn waiting(&mut self) -> Result<Option<Frame>> {
        let left = &self.sides[LEFT].held;
        let mut held = vec![(0, i64::MAX); self.joining.keys.count()];
        for row in self.waiting_rows(left.len()) {
            let (rows, earliest) = &mut held[left.keys[row.index()].index()];
            *rows += 1;
            *earliest = left.time(row).min(*earliest);
        }
        let whose = if self.mode == Mode::SortedByTime { "any" } else { "this" };
        let reason = |time| {
            format!(
                "a right row of {whose} key later than {}",
                Scalar::Int(self.joining.time_type(), time)
            )
        };
        self.joining.keys.waiting(
            self.joining
                .keys
                .all()
                .zip(held)
                .filter(|(_, held)| held.0 > 0)
                .map(|(key, (rows, time))| (key, rows, reason(time))),
        )
    }

    fn statistics(&mut self) -> Result<Vec<(&'static str, Scalar)>> {
        self.collect_left();
        self.collect_right();
        let [left, right] = self.sides.each_ref().map(|side| &side.held);
        let delay =
            if let Mode::ByKey { delay: Some(delay) } = self.mode { delay } else { NULL_I64 };
        let bytes = left.byte_size() + right.byte_size() + self.joining.keys.values().byte_size();
        Ok(vec![
            ("useSystemTime", (self.mode == Mode::SystemTime).into()),
            ("delayedTime", delay.into()),
            ("garbageSize", self.garbage_size.into()),
            ("leftTableNumRows", left.len().into()),
            ("rightTableNumRows", right.len().into()),
            ("numMetrics", self.metrics.types().len().into()),
            ("memoryUsed", (bytes as i64).into()),
        ])
    }

    fn save(&mut self) -> Result<Vec<Frame>> {
        self.prepare(true);
        let latest =
            operator::unnamed(self.sides.iter().map(|side| side.latest.clone().into()).collect())?;
        Ok(vec![
            self.joining.keys.values().clone(),
            latest,
            self.sides[LEFT].held.save()?,
            self.sides[RIGHT].held.save()?,
            self.metrics.save(&self.joining.keys)?,
        ])
    }

    fn restore(&mut self, step: &mut Step, mut state: Vec<Frame>) -> Result<()> {
        self.metrics.restore(step.host, &mut state, 4)?;
        let [keys, latest, left, right] = operator::parts(state)?;
        self.joining.keys.restore(&keys)?;
        for ((side, rows), latest) in self.sides.iter_mut().zip([left, right]).zip(latest.columns())
        {
            side.restore(rows, latest)?;
        }
        self.chained = false;
        self.stamp_left(step);
        Ok(())
    }
}

impl AsofJoin {
    /// Makes room for new keys, collects garbage if it is time, and has the chains ready unless a
    /// large batch is coming.
    #[inline]
    fn prepare(&mut self, in_bulk: bool) {
        let keys = self.joining.keys.count();
        if self.waiting.len() < keys {
            self.waiting.resize(keys, Chain::default());
            for side in &mut self.sides {
                side.latest.resize(keys, NULL_I64);
            }
        }
        if in_bulk || !self.chained || self.sides[LEFT].is_crowded() {
            self.chained = !in_bulk;
            self.collect_left();
        }
        if self.sides[RIGHT].is_crowded() {
            self.collect_right();
        }
    }

    #[inline]
    fn is_by_key(&self) -> bool {
        matches!(self.mode, Mode::ByKey { .. })
    }

    /// Where rows come out in order of arrival, those of all keys wait in one chain.
    #[inline]
    fn chain_of(&self, key: KeyId) -> usize {
        if self.is_by_key() { key.index() } else { 0 }
    }

    /// Left rows of this key with an earlier time are due.
    #[inline]
    fn watermark(&self, key: KeyId) -> i64 {
        let latest = |side: usize| self.sides[side].latest[key.index()];
        match self.mode {
            Mode::ByKey { delay: None } => latest(RIGHT),
            Mode::ByKey { delay: Some(delay) } => {
                latest(RIGHT).max(latest(LEFT).saturating_sub(delay))
            }
            Mode::SortedByTime => self.sides[RIGHT].reached,
            Mode::SystemTime => i64::MAX,
        }
    }

    fn waiting_rows(&self, end: usize) -> impl Iterator<Item = RowId> {
        (self.oldest..end).filter(|&row| !self.done[row]).map(RowId::new)
    }

    #[inline]
    fn stamp_left(&mut self, step: &Step) {
        self.done.resize(self.sides[LEFT].held.len(), false);
        if self.wait_nanos.is_some() {
            self.arrivals.resize(self.done.len(), step.now());
        }
    }

    /// Joins and outputs what the rows from `first` on release. If that fails, it takes them out
    /// again.
    #[inline]
    fn take_in(&mut self, step: &mut Step, side: usize, first: usize, in_bulk: bool) -> Result<()> {
        let reached = self.sides[side].reached;
        if let Some(late) = self.sides[side].note_times(first, &mut self.touched) {
            let show = |time| Scalar::Int(self.joining.time_type(), time);
            step.note_late(late.rows, || {
                let (side, key) = (["left", "right"][side], self.joining.keys.describe(late.key));
                format!(
                    "a {side} row of key {key} is out of time order: {} came after {}",
                    show(late.time),
                    show(late.after)
                )
            });
        }
        if side == LEFT {
            self.stamp_left(step);
        }
        if in_bulk {
            self.release_in_bulk()
        } else {
            self.release_from_chains(side, first)
        }
        let written = self.write(step);
        if written.is_err() {
            self.sides[side].undo(first, reached, &self.touched);
            self.done.truncate(self.sides[LEFT].held.len());
            self.arrivals.truncate(self.done.len());
        }
        written
    }

    /// Chains the new left rows, and takes the rows that are due off the front of their chains.
    #[inline]
    fn release_from_chains(&mut self, side: usize, first: usize) {
        if side == LEFT {
            for row in first..self.done.len() {
                let chain = self.chain_of(self.sides[LEFT].held.keys[row]);
                self.sides[LEFT].held.link(&mut self.waiting[chain], RowId::new(row));
            }
        }
        self.released.left.clear();
        let [left, right] = &self.sides;
        if side == LEFT
            && self.mode == (Mode::ByKey { delay: None })
            && left.is_ordered
            && left.held.times[first] >= right.reached
        {
            // The usual left batch is ahead of every right row.
            return;
        }
        for key in self.touched.keys() {
            let (watermark, chain) = (self.watermark(key), self.chain_of(key));
            let (held, chain) = (&mut self.sides[LEFT].held, &mut self.waiting[chain]);
            while let row = chain.first
                && row != RowId::NONE
                && held.time(row) < watermark
            {
                held.unlink(chain, row);
                self.released.left.push(row);
            }
        }
        if !self.released.left.is_empty() {
            if !self.is_by_key() {
                self.released.left.sort_unstable();
            }
            self.matcher.find(&mut self.sides, &self.released.left, &mut self.released.right);
        }
    }

    /// Finds the due rows and their partners from the held rows alone. Every held left row must be
    /// waiting.
    fn release_in_bulk(&mut self) {
        let [left, right] = self.sides.each_ref().map(|side| side.held.view());
        let watermarks: Vec<i64> =
            KeyId::range(0..self.waiting.len()).map(|key| self.watermark(key)).collect();
        self.released = Released::default();
        if watermarks.iter().all(|&watermark| watermark == NULL_I64) {
            return;
        }
        let is_due =
            |row: &u32| left.times[*row as usize] < watermarks[left.keys[*row as usize] as usize];
        let is_ordered = self.sides.iter().all(|side| side.is_ordered);
        let partners = || {
            if is_ordered {
                asof::sweep(left, right, watermarks.len())
            } else {
                asof::matches(left, right, watermarks.len())
            }
        };
        if !(0..left.keys.len() as u32).any(|row| is_due(&row)) {
            return;
        }
        let by_key = self.is_by_key();
        let keys_are_ordered = self.sides[LEFT].keys_are_ordered;
        let touched = &self.touched;
        let due = || {
            let mut due = Vec::with_capacity(left.keys.len());
            due.extend((0..left.keys.len() as u32).filter(is_due));
            let places = by_key.then(|| {
                let ranks = gather(&touched.ranks(watermarks.len()), &pick(left.keys, &due), 0);
                if keys_are_ordered {
                    return places(ranks, watermarks.len()).0;
                }
                let mut members = Members::new(&ranks, watermarks.len());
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
        self.released.places = places;
        let partners =
            if due.len() == partners.len() { partners } else { gather(&partners, &due, NO_ROW) };
        self.released.right = RowId::from_numbers(partners);
        self.released.left = RowId::from_numbers(due);
    }

    /// Outputs the waiting rows among the first `end`, whatever the right side has.
    fn release_before(&mut self, step: &mut Step, end: usize) -> Result<()> {
        let count = self.waiting_rows(end).count();
        self.prepare(false);
        let mut rows: Vec<RowId> = self.waiting_rows(self.done.len()).take(count).collect();
        if self.is_by_key() {
            let left = &self.sides[LEFT].held;
            let mut firsts = ahash::AHashMap::new();
            rows.sort_by_cached_key(|&row| {
                (*firsts.entry(left.keys[row.index()]).or_insert(row), left.time(row))
            });
        }
        for &row in &rows {
            let chain = self.chain_of(self.sides[LEFT].held.keys[row.index()]);
            self.sides[LEFT].held.unlink(&mut self.waiting[chain], row);
        }
        self.released.left = rows;
        self.matcher.find(&mut self.sides, &self.released.left, &mut self.released.right);
        self.write(step)
    }

    /// Outputs the released pairs. On failure the chains no longer match the rows, and will be made
    /// afresh.
    #[inline]
    fn write(&mut self, step: &mut Step) -> Result<()> {
        if self.released.left.is_empty() {
            return Ok(());
        }
        let written = self.write_pairs(step);
        self.metrics.end_step(&written);
        if let Err(error) = written {
            self.chained = false;
            self.matcher = Matcher::default();
            self.released = Released::default();
            return Err(error);
        }
        if self.released.left.len() == self.done.len() {
            self.done.fill(true);
            self.oldest = self.done.len();
        } else {
            for row in &self.released.left {
                self.done[row.index()] = true;
            }
            self.oldest += self.done[self.oldest..].iter().take_while(|&&done| done).count();
        }
        if !self.chained {
            self.released = Released::default();
        }
        Ok(())
    }

    fn write_pairs(&mut self, step: &mut Step) -> Result<()> {
        let Released { left: rows, right: partners, places } = &self.released;
        let (left, right) = (&self.sides[LEFT].held, &self.sides[RIGHT].held.rows);
        let ty = self.joining.time_type();
        let now =
            (self.mode == Mode::SystemTime).then(|| Scalar::Int(Type::Timestamp, step.timestamp()));
        if let (&[row], &[partner]) = (&rows[..], &partners[..]) {
            let time = now.clone().unwrap_or(Scalar::Int(ty, left.time(row)));
            let (key, mut values) = (left.keys[row.index()], OutputRow::new());
            values.push(time);
            self.joining.keys.push_values(key, &mut values);
            let pair = [(&left.rows, row), (right, partner)];
            return self.metrics.write_pair(step, &self.output, &mut values, key, pair);
        }
        let is_whole = !self.chained && rows.len() == left.len();
        let left = &if is_whole { left.shared() } else { left.take(rows) };
        let mut columns = vec![match now {
            Some(now) => Column::repeat(&now, rows.len())?,
            None if ty.width() == size_of::<i64>() => Column::new(ty, left.times.clone()),
            None => Column::from_i64s(ty, left.times.to_vec()),
        }];
        columns.extend(self.joining.keys.take(&left.keys));
        let leading = columns.len();
        columns.extend_from_slice(left.rows.columns());
        columns.extend(right.take(RowId::numbers(partners)).into_columns());
        let (mut places, mut keys) = (places.as_deref(), left.keys.clone());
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

    /// Drops the left rows that have been output.
    fn collect_left(&mut self) {
        let by_key = self.is_by_key();
        if self.done.contains(&true) {
            let waiting: Vec<RowId> = self.waiting_rows(self.done.len()).collect();
            self.sides[LEFT].retain(&waiting);
            self.matcher.retain_left(&waiting);
            if self.wait_nanos.is_some() {
                self.arrivals = gather(&self.arrivals, RowId::numbers(&waiting), 0);
            }
            self.done = vec![false; waiting.len()];
            self.oldest = 0;
        }
        self.sides[LEFT].collected(self.garbage_size);
        if self.chained {
            self.sides[LEFT]
                .held
                .link_all(&mut self.waiting, |key| if by_key { key.index() } else { 0 });
        }
    }

    /// Drops the right rows that no waiting or later left row in time order can meet. The newest
    /// stay even so, for late ones.
    fn collect_right(&mut self) {
        let left = &self.sides[LEFT];
        let mut earliest = match self.mode {
            Mode::ByKey { .. } => left.latest.clone(),
            Mode::SortedByTime => vec![left.reached; left.latest.len()],
            Mode::SystemTime => vec![0; left.latest.len()],
        };
        for row in self.waiting_rows(self.done.len()) {
            let earliest = &mut earliest[left.held.keys[row.index()].index()];
            *earliest = left.held.time(row).min(*earliest);
        }
        let right = &mut self.sides[RIGHT];
        right.retain_from(
            &earliest,
            self.garbage_size.saturating_mul(earliest.len().min(KEYS_WITH_SPARE_ROWS)),
        );
        right.collected(self.garbage_size);
        self.matcher = Matcher::default();
    }
}

/// `values[row]` for ascending rows, without a copy when that is all of them.
fn pick<'a>(values: &'a [u32], rows: &[u32]) -> std::borrow::Cow<'a, [u32]> {
    if rows.len() == values.len() { values.into() } else { gather(values, rows, 0).into() }
}
