//! The as-of join engine: each left row meets the right row of its key that was current at its
//! time.
//!
//! Both inputs are kept in order of arrival. A small batch is taken in `by_key`, and one that is
//! large beside what is held in `bulk`. Either gives the pairs to output.

mod bulk;
mod by_key;
mod creation;
mod matcher;
mod release;
mod side;

use by_key::KeyState;
use matcher::Matcher;
use release::Released;
use side::Side;

use crate::column::{Frame, NULL_I64, Scalar, gather};
use crate::error::{Result, bail};
use crate::function::builtins;
use crate::kernels::join::rule::Rule;
use crate::kernels::store::Store;
use crate::stream::operator::{
    self, Engine, Flow, JoinMetrics, Joining, KeyId, LEFT, Output, RIGHT, RowId, Rows, Step,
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
    /// As `createAsofJoinEngine`, with the options of `vaquita::aj`. `maxLeftLag` promises that no
    /// left row is more than so far behind its key's latest right row, so that older right rows can
    /// be dropped.
    /// > trades = table(`ore`ore as sym, 09:30:00.000 + 4 9 as time, 3 1 as qty)
    /// > quotes = table(`ore`ore`ore as sym, 09:30:00.000 + 1 3 8 as time, 10 20 30 as bid)
    /// > out = table(1:0, `time`sym`bid, [TIME, SYMBOL, INT])
    /// > e = vaquita::createAsofJoinEngine("e", trades, quotes, out, <bid>, `sym, `time,
    /// >     direction="forward")
    /// > appendForJoin(e, false, quotes); appendForJoin(e, true, trades); out.bid
    /// [30]
    "vaquita::createAsofJoinEngine(name: string, leftTable: table, rightTable: table, outputTable, \
        metrics: code|tuple, matchingColumn, [timeColumn], [useSystemTime: bool = false], \
        [delayedTime], [garbageSize = 5000], [sortByTime = false], \
        [outputElapsedMicroseconds = false], [snapshotDir], [snapshotIntervalInMsgCount], \
        [direction: string = 'backward'], [tolerance], [allowExactMatches: bool = true], \
        [maxLeftLag]) -> table", Effect, creation::create;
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
    /// A left row waits for a right row of any key that is more than `ahead` later.
    SortedByTime { ahead: u64 },
    /// A left row does not wait.
    SystemTime,
}

struct AsofJoin {
    joining: Joining,
    metrics: JoinMetrics,
    output: Output,
    mode: Mode,
    rule: Rule,
    max_left_lag: Option<i64>,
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
    /// Each key's greatest left time so far.
    latest_left: Store<i64>,
    /// Unless `chained`, only their latest times are right.
    keys: Vec<KeyState>,
    chained: bool,
    matcher: Matcher,
    released: Released,
}

/// How many of a batch's rows were earlier than they should be, and the first of them with the time
/// that it came after.
#[derive(Default)]
struct Late {
    rows: usize,
    first: Option<(KeyId, i64, i64)>,
}

impl Late {
    #[cold]
    fn note(&mut self, key: KeyId, time: i64, after: i64) {
        self.rows += 1;
        self.first.get_or_insert((key, time, after));
    }
}

impl Engine for AsofJoin {
    fn append(&mut self, step: &mut Step, side: usize, rows: &Frame) -> Result<()> {
        let keys = self.joining.ids(side, Rows::Batch(rows))?;
        let times = self.joining.times(side, Rows::Batch(rows), || 0)?;
        let held = self.sides[LEFT].len() + self.sides[RIGHT].len();
        let in_bulk = rows.rows() >= BULK_ROWS.max(held.max(self.joining.keys.count()) / 4);
        self.prepare(in_bulk)?;
        let own = &mut self.sides[side];
        let before = (own.len(), own.reached);
        let columns = own.rows.shape().with_columns(rows.columns_at(&self.metrics.used[side]))?;
        own.append(columns, keys.into_buf(), times.into_buf())?;
        self.take_in(step, side, before)
    }

    fn append_row(&mut self, step: &mut Step, side: usize, row: &[Scalar]) -> Result<bool> {
        let key = self.joining.keys.id(row, &self.joining.inputs[side].key_columns)?;
        let time = self.joining.times(side, Rows::One(row), || 0)?[0];
        self.prepare(false)?;
        let own = &mut self.sides[side];
        let before = (own.len(), own.reached);
        own.push(row, &self.metrics.used[side], key, time)?;
        if side == RIGHT && self.take_quietly(key, time) {
            return Ok(true);
        }
        self.take_in(step, side, before).map(|()| true)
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
        let left = &self.sides[LEFT].index;
        let mut held = vec![(0, i64::MAX); self.joining.keys.count()];
        for row in self.waiting_rows(left.len()) {
            let (rows, earliest) = &mut held[left.keys[row.index()].index()];
            *rows += 1;
            *earliest = left.time(row).min(*earliest);
        }
        let (whose, ahead) = match self.mode {
            Mode::SortedByTime { ahead } => ("any", ahead),
            _ => ("this", 0),
        };
        let reason = |time: i64| {
            let time = Scalar::Int(self.joining.time_type(), time.saturating_add_unsigned(ahead));
            format!("a right row of {whose} key later than {time}")
        };
        let keys = self.joining.keys.all().zip(held).filter(|(_, held)| held.0 > 0);
        self.joining.keys.waiting(keys.map(|(key, (rows, time))| (key, rows, reason(time))))
    }

    fn flow(&self) -> Flow {
        let (obstacle, is_delayed) = match self.mode {
            Mode::ByKey { delay } => (None, delay.is_some()),
            Mode::SortedByTime { .. } => (Some(Flow::SORTED_BY_TIME), false),
            Mode::SystemTime => (Some(Flow::SYSTEM_TIME), false),
        };
        let sources = [vec![None], self.joining.key_sources(), self.metrics.sources()].concat();
        Flow {
            obstacle,
            keyings: vec![self.joining.keying()],
            // Whether a left row keeps the promise of `maxLeftLag` depends on when it comes.
            pairing: Some(self.joining.pairing(is_delayed || self.max_left_lag.is_some())),
            computations: vec![self.metrics.computation()],
            outlets: vec![self.output.outlet(sources)],
        }
    }

    fn statistics(&mut self) -> Result<Vec<(&'static str, Scalar)>> {
        self.collect_left()?;
        self.collect_right()?;
        let delay =
            if let Mode::ByKey { delay: Some(delay) } = self.mode { delay } else { NULL_I64 };
        let bytes = self.sides[LEFT].byte_size()?
            + self.sides[RIGHT].byte_size()?
            + size_of_val(&self.keys[..])
            + self.joining.keys.values().byte_size()
            + self.metrics.byte_size();
        Ok(vec![
            ("useSystemTime", (self.mode == Mode::SystemTime).into()),
            ("delayedTime", delay.into()),
            ("garbageSize", self.garbage_size.into()),
            ("leftTableNumRows", self.sides[LEFT].len().into()),
            ("rightTableNumRows", self.sides[RIGHT].len().into()),
            ("numMetrics", self.metrics.types().len().into()),
            ("memoryUsed", (bytes as i64).into()),
        ])
    }

    fn shrink(&mut self) -> Result<()> {
        self.make_room();
        self.collect_left()?;
        self.collect_right()
    }

    fn save(&mut self) -> Result<Vec<Frame>> {
        self.make_room();
        self.collect_left()?;
        let latest_right: Vec<i64> = self.keys.iter().map(|state| state.latest).collect();
        Ok(vec![
            self.joining.keys.values().clone(),
            operator::unnamed(vec![self.latest_left.to_vec().into(), latest_right.into()])?,
            self.sides[LEFT].save()?,
            self.sides[RIGHT].save()?,
            self.metrics.save(&self.joining.keys)?,
        ])
    }

    fn restore(&mut self, step: &mut Step, mut state: Vec<Frame>) -> Result<()> {
        self.metrics.restore(step.host, &mut state, 4)?;
        let [keys, latest, left, right] = operator::parts(state)?;
        self.joining.keys.restore(&keys)?;
        let (count, [latest_left, latest_right]) = (self.joining.keys.count(), latest.columns())
        else {
            bail!("its latest times cannot be read")
        };
        if latest.rows() > count {
            bail!("it has the state of an unknown key");
        }
        let (latest_left, latest_right) = (latest_left.to_i64s()?, latest_right.to_i64s()?);
        let reached = |latest: &[i64]| latest.iter().copied().max().unwrap_or(NULL_I64);
        self.sides[LEFT].restore(left, reached(&latest_left), count)?;
        self.sides[RIGHT].restore(right, reached(&latest_right), count)?;
        self.latest_left = latest_left.into_owned().into();
        (self.keys, self.done, self.arrivals, self.oldest) = Default::default();
        (self.matcher, self.chained) = (Matcher::default(), false);
        self.make_room();
        self.index_right();
        self.stamp_left(step);
        Ok(())
    }

    fn save_schedule(&self) -> Result<Frame> {
        operator::pack(&(&self.arrivals, self.sides[RIGHT].pace()))
    }

    fn restore_schedule(&mut self, saved: &Frame) -> Result<()> {
        let (arrivals, pace): (Vec<i64>, _) = operator::unpack(saved)?;
        if arrivals.len() != self.arrivals.len() {
            bail!("it has the arrival times of other rows");
        }
        self.arrivals = arrivals;
        self.sides[RIGHT].resume(pace);
        Ok(())
    }
}

impl AsofJoin {
    #[inline]
    fn make_room(&mut self) {
        let count = self.joining.keys.count();
        if self.keys.len() < count {
            self.keys.resize(count, KeyState::NEW);
            self.latest_left.grow(count, || NULL_I64);
        }
    }

    /// Collects garbage if it is time, and has the chains ready unless a large batch is coming.
    #[inline]
    fn prepare(&mut self, in_bulk: bool) -> Result<()> {
        self.make_room();
        if in_bulk || !self.chained || self.sides[LEFT].is_crowded() {
            let was_chained = std::mem::take(&mut self.chained);
            self.collect_left()?;
            if !in_bulk {
                self.chain_left();
                if !was_chained {
                    self.index_right();
                }
                self.chained = true;
            }
        }
        if self.sides[RIGHT].is_crowded() { self.collect_right() } else { Ok(()) }
    }

    #[inline]
    fn is_by_key(&self) -> bool {
        matches!(self.mode, Mode::ByKey { .. })
    }

    /// Left rows of this key with an earlier time are due.
    #[inline]
    fn watermark(&self, key: KeyId) -> i64 {
        let latest = self.keys[key.index()].latest;
        match self.mode {
            Mode::ByKey { delay: None } => latest,
            Mode::ByKey { delay: Some(delay) } => {
                latest.max(self.latest_left[key.index()].saturating_sub(delay))
            }
            Mode::SortedByTime { ahead } => {
                self.sides[RIGHT].reached.saturating_sub_unsigned(ahead)
            }
            Mode::SystemTime => i64::MAX,
        }
    }

    fn waiting_rows(&self, end: usize) -> impl Iterator<Item = RowId> {
        (self.oldest..end).filter(|&row| !self.done[row]).map(RowId::new)
    }

    #[inline]
    fn stamp_left(&mut self, step: &Step) {
        self.done.resize(self.sides[LEFT].len(), false);
        if self.wait_nanos.is_some() {
            self.arrivals.resize(self.done.len(), step.now());
        }
    }

    /// Joins and outputs what a side's new rows release. If that fails, it takes them out again.
    /// `first` and `reached` are its number of rows and its greatest time before them.
    #[inline]
    fn take_in(
        &mut self,
        step: &mut Step,
        side: usize,
        (first, reached): (usize, i64),
    ) -> Result<()> {
        let mut late = Late::default();
        if side == LEFT {
            self.stamp_left(step);
        }
        match side {
            _ if !self.chained => self.take_in_bulk(side, first, &mut late),
            LEFT => self.take_left(first, &mut late),
            _ => self.take_right(first, &mut late),
        }
        self.sides[side].keys_are_ordered &= late.rows == 0;
        if !self.sides[side].is_ordered || self.max_left_lag.is_some() {
            self.report_late(step, side, (first, reached), late);
        }
        let written = self.write(step);
        self.latest_left.end_step(&written);
        if written.is_err() {
            self.latest_left.grow(self.keys.len(), || NULL_I64);
            self.sides[side].undo(first, reached);
            self.done.truncate(self.sides[LEFT].len());
            self.arrivals.truncate(self.done.len());
            self.index_right();
        }
        written
    }

    /// `late` has the rows that are out of their key's order.
    #[inline(never)]
    fn report_late(
        &self,
        step: &mut Step,
        side: usize,
        (first, mut reached): (usize, i64),
        mut late: Late,
    ) {
        let own = &self.sides[side].index;
        let rows = || own.keys[first..].iter().copied().zip(own.times[first..].iter().copied());
        if let Mode::SortedByTime { .. } = self.mode {
            late = Late::default();
            for (key, time) in rows() {
                if time < reached {
                    late.note(key, time, reached);
                }
                reached = reached.max(time);
            }
        }
        let mut fault = "out of time order";
        if let (LEFT, Some(lag), 0) = (side, self.max_left_lag, late.rows) {
            fault = "further behind the right rows than maxLeftLag";
            for (key, time) in rows() {
                let latest = self.keys[key.index()].latest;
                if time < latest.saturating_sub(lag) {
                    late.note(key, time, latest);
                }
            }
        }
        let Some((key, time, after)) = late.first else { return };
        step.note_late(late.rows, || {
            let [time, after] =
                [time, after].map(|time| Scalar::Int(self.joining.time_type(), time));
            let (side, key) = (["left", "right"][side], self.joining.keys.describe(key));
            format!("a {side} row of key {key} is {fault}: {time} came after {after}")
        });
    }

    /// Drops the left rows that have been output.
    fn collect_left(&mut self) -> Result<()> {
        if self.done.contains(&true) {
            let waiting: Vec<RowId> = self.waiting_rows(self.done.len()).collect();
            self.sides[LEFT].retain(&waiting)?;
            self.matcher.retain_left(&waiting);
            if self.wait_nanos.is_some() {
                self.arrivals = gather(&self.arrivals, RowId::numbers(&waiting), 0);
            }
            self.done = vec![false; waiting.len()];
            self.oldest = 0;
        }
        self.sides[LEFT].collected(self.keys.len(), self.garbage_size);
        if self.chained {
            self.chain_left();
        }
        Ok(())
    }

    /// Drops the right rows that no waiting or later left row in time order can meet. The newest
    /// stay even so, for late ones.
    fn collect_right(&mut self) -> Result<()> {
        let left = &self.sides[LEFT];
        let mut earliest = match self.mode {
            Mode::ByKey { .. } => self.latest_left.to_vec(),
            Mode::SortedByTime { .. } => vec![left.reached; self.keys.len()],
            Mode::SystemTime => vec![0; self.keys.len()],
        };
        if let Some(lag) = self.max_left_lag {
            for (earliest, state) in earliest.iter_mut().zip(&self.keys) {
                *earliest = state.latest.saturating_sub(lag).max(*earliest);
            }
        }
        for row in self.waiting_rows(self.done.len()) {
            let earliest = &mut earliest[left.index.keys[row.index()].index()];
            *earliest = left.index.time(row).min(*earliest);
        }
        if !self.rule.takes_current_row() {
            // The rows at that time may all be needed, or the one before them.
            earliest.iter_mut().for_each(|time| *time = time.saturating_sub(1));
        }
        let spare = self.garbage_size.saturating_mul(earliest.len().min(KEYS_WITH_SPARE_ROWS));
        let kept = self.sides[RIGHT].retain_from(&earliest, spare);
        self.sides[RIGHT].collected(self.keys.len(), self.garbage_size);
        self.matcher = Matcher::default();
        if self.chained {
            self.index_right();
        }
        kept
    }
}
