//! The as-of join engine: each left row meets the right row of its key that was current at its time.
//!
//! Both inputs are kept in order of arrival. A small batch walks its keys' chains through them. A batch that is large
//! beside what is held is joined in one sweep instead, and chains are made only if a small one follows.

use crate::column::calendar::NANOS_PER_SECOND;
use crate::column::{Column, Frame, NO_ROW, NULL_I64, Scalar, Type, bail, gather};
use crate::kernels::groups::Members;
use crate::kernels::join::asof;
use crate::stream::engine::{
    self, Arguments, Chain, Definition, Engine, JoinMetrics, Joining, LEFT, Output, RIGHT, Step, Timeline,
};
use crate::value::{Call, Result, Value, builtins};

builtins! {
    /// Makes an engine that joins each left row to the latest right row of the same key at or before its time. A left
    /// row is output once its key has a later right row, or when `delayedTime` runs out. The output has the time, the
    /// matching columns and the metrics.
    "createAsofJoinEngine(name, leftTable, rightTable, outputTable, metrics, matchingColumn, [timeColumn], [useSystemTime=false], [delayedTime], [garbageSize=5000], [sortByTime=false], [outputElapsedMicroseconds=false], [snapshotDir], [snapshotIntervalInMsgCount])", Effect, create;
}

/// A batch of fewer rows is never worth a sweep.
const SWEEP_ROWS: usize = 64;
const SHORTEST_WAIT: i64 = 2 * NANOS_PER_SECOND;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Mode {
    /// A left row waits for a later right row of its key, or for its key's left rows to be `delay` ahead.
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
    /// For each key, the right row that its last left row met, where the next search starts.
    cursors: Vec<u32>,
    right_latest: i64,
    chained: bool,
    scratch: Scratch,
}

struct Side {
    held: Timeline,
    chains: Vec<Chain>,
    /// For each key, the greatest time so far.
    latest: Vec<i64>,
    /// Garbage is collected when this many rows are held.
    collect_at: usize,
}

/// Buffers for one step, kept so that a one-row append allocates nothing.
#[derive(Default)]
struct Scratch {
    /// The batch's keys in order of their first row, each with its latest time before the batch.
    touched: Vec<(u32, i64)>,
    is_touched: Vec<bool>,
    left: Vec<u32>,
    right: Vec<u32>,
}

fn create(call: &mut Call) -> Result<Value> {
    let arguments = &mut Arguments(call);
    let mut joining = Joining::new(arguments, arguments.schema("rightTable")?)?;
    let delay = arguments.ticks("delayedTime", joining.time_type())?;
    let mode = match (arguments.is_set("useSystemTime")?, arguments.is_set("sortByTime")?, delay) {
        (_, _, Some(_)) if !arguments.given("timeColumn") => bail!("delayedTime needs timeColumn"),
        (_, true, Some(_)) => bail!("delayedTime cannot be used with sortByTime"),
        (true, ..) => Mode::SystemTime,
        _ if !arguments.given("timeColumn") => bail!("timeColumn is needed unless useSystemTime is true"),
        (_, true, _) => Mode::SortedByTime,
        _ => Mode::ByKey { delay },
    };
    if mode == Mode::SystemTime {
        joining.inputs.iter_mut().for_each(|input| input.time_column = None);
    }
    // A time column with no unit of its own counts milliseconds.
    let tick = joining.time_type().tick_nanos().unwrap_or(NANOS_PER_SECOND / 1000);
    let wait_nanos =
        delay.filter(|_| mode != Mode::SystemTime).map(|delay| delay.saturating_mul(2 * tick).max(SHORTEST_WAIT));
    let garbage_size = arguments.get("garbageSize", Call::positive)?.unwrap_or(5000);
    let metrics = JoinMetrics::new(arguments, &joining)?;
    let types: Vec<_> = [Some(joining.time_type().into())]
        .into_iter()
        .chain(joining.keys.types())
        .chain(metrics.types.clone())
        .collect();
    let output = Output::new(arguments, &types, "the time, the matching columns and the metrics")?;
    let side = |side: usize| -> Result<Side> {
        let held = Timeline::new(metrics.held(side, &joining.inputs[side].schema)?);
        Ok(Side { held, chains: Vec::new(), latest: Vec::new(), collect_at: garbage_size })
    };
    let (sides, inputs) = ([side(LEFT)?, side(RIGHT)?], joining.schemas());
    let engine = AsofJoin {
        joining,
        metrics,
        output,
        mode,
        garbage_size,
        wait_nanos,
        sides,
        done: Vec::new(),
        arrivals: Vec::new(),
        oldest: 0,
        cursors: Vec::new(),
        right_latest: NULL_I64,
        chained: true,
        scratch: Scratch::default(),
    };
    engine::register(arguments, Definition { kind: "AsofJoinEngine", inputs, engine: Box::new(engine) })
}

impl Engine for AsofJoin {
    fn append(&mut self, step: &mut Step, side: usize, rows: &Frame) -> Result<()> {
        let keys = self.joining.ids(side, rows)?;
        let times = match self.joining.inputs[side].time_column {
            Some(time) => rows.columns()[time].to_i64_buf()?,
            None => vec![0; rows.rows()].into(),
        };
        let held = self.sides[LEFT].held.len() + self.sides[RIGHT].held.len();
        let sweeps = rows.rows() >= SWEEP_ROWS.max(held.max(self.joining.keys.count()) / 4);
        self.prepare(sweeps);
        let first = self.sides[side].held.len();
        self.sides[side].held.append(self.metrics.held(side, rows)?, keys, times)?;
        self.take_in(step, side, first, sweeps)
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
        self.release_before(
            step,
            self.oldest + self.arrivals[self.oldest..].partition_point(|&arrival| arrival <= expired),
        )
    }

    fn flush(&mut self, step: &mut Step) -> Result<()> {
        self.release_before(step, self.done.len())
    }

    fn waiting(&mut self) -> Result<Option<Frame>> {
        let left = &self.sides[LEFT].held;
        let mut held = vec![(0, i64::MAX); self.joining.keys.count()];
        for row in self.waiting_rows(left.len()) {
            let (rows, earliest) = &mut held[left.keys[row as usize] as usize];
            (*rows, *earliest) = (*rows + 1, left.time(row).min(*earliest));
        }
        let whose = if self.mode == Mode::SortedByTime { "any" } else { "this" };
        let reason =
            |time| format!("a right row of {whose} key later than {}", Scalar::Int(self.joining.time_type(), time));
        self.joining.keys.waiting(
            (0..).zip(held).filter(|(_, held)| held.0 > 0).map(|(key, (rows, time))| (key, rows, reason(time))),
        )
    }

    fn statistics(&mut self) -> Result<Vec<(&'static str, Scalar)>> {
        self.collect_left();
        self.collect_right();
        let [left, right] = self.sides.each_ref().map(|side| &side.held);
        let delay = if let Mode::ByKey { delay: Some(delay) } = self.mode { delay } else { NULL_I64 };
        Ok(vec![
            ("useSystemTime", (self.mode == Mode::SystemTime).into()),
            ("delayedTime", delay.into()),
            ("garbageSize", self.garbage_size.into()),
            ("leftTableNumRows", left.len().into()),
            ("rightTableNumRows", right.len().into()),
            ("numMetrics", self.metrics.count().into()),
            (
                "memoryUsed",
                ((left.byte_size() + right.byte_size() + self.joining.keys.values().byte_size()) as i64).into(),
            ),
        ])
    }

    fn save(&mut self) -> Result<Vec<Frame>> {
        self.prepare(true);
        let latest = engine::unnamed(self.sides.iter().map(|side| side.latest.clone().into()).collect())?;
        Ok(vec![
            self.joining.keys.values().clone(),
            latest,
            self.sides[LEFT].held.save()?,
            self.sides[RIGHT].held.save()?,
        ])
    }

    fn restore(&mut self, step: &mut Step, state: Vec<Frame>) -> Result<()> {
        let [keys, latest, left, right] = engine::parts(state)?;
        self.joining.keys.restore(&keys)?;
        for ((side, rows), latest) in self.sides.iter_mut().zip([left, right]).zip(latest.columns()) {
            side.held.restore(rows)?;
            side.latest = latest.to_i64s()?.into_owned();
        }
        self.right_latest = self.sides[RIGHT].latest.iter().copied().max().unwrap_or(NULL_I64);
        self.chained = false;
        self.stamp_left(step);
        Ok(())
    }
}

impl AsofJoin {
    /// Makes room for new keys, collects garbage if it is time, and has the chains ready unless a sweep is coming.
    #[inline]
    fn prepare(&mut self, sweeps: bool) {
        let keys = self.joining.keys.count().max(1);
        if self.cursors.len() < keys {
            self.cursors.resize(keys, NO_ROW);
            self.scratch.is_touched.resize(keys, false);
            for side in &mut self.sides {
                side.chains.resize(keys, Chain::default());
                side.latest.resize(keys, NULL_I64);
            }
        }
        if sweeps || self.sides[LEFT].held.len() > self.sides[LEFT].collect_at {
            self.collect_left();
        }
        if self.sides[RIGHT].held.len() > self.sides[RIGHT].collect_at {
            self.collect_right();
        }
        if !sweeps && !self.chained {
            self.chained = true;
            self.collect_left();
            self.chain_right();
        }
    }

    /// With `sortByTime`, rows of all keys wait in one chain.
    #[inline]
    fn left_chain(&self, key: u32) -> usize {
        if matches!(self.mode, Mode::ByKey { .. }) { key as usize } else { 0 }
    }

    /// Left rows of this key with an earlier time are due.
    #[inline]
    fn horizon(&self, key: u32) -> i64 {
        let latest = |side: usize| self.sides[side].latest[key as usize];
        match self.mode {
            Mode::ByKey { delay: None } => latest(RIGHT),
            Mode::ByKey { delay: Some(delay) } => latest(RIGHT).max(latest(LEFT).saturating_sub(delay)),
            Mode::SortedByTime => self.right_latest,
            Mode::SystemTime => i64::MAX,
        }
    }

    fn waiting_rows(&self, end: usize) -> impl Iterator<Item = u32> {
        (self.oldest..end).filter(|&row| !self.done[row]).map(|row| row as u32)
    }

    fn stamp_left(&mut self, step: &Step) {
        self.done.resize(self.sides[LEFT].held.len(), false);
        if self.wait_nanos.is_some() {
            self.arrivals.resize(self.done.len(), step.now());
        }
    }

    /// Joins and outputs what the rows from `first` on release. If that fails, it takes them out again.
    fn take_in(&mut self, step: &mut Step, side: usize, first: usize, sweeps: bool) -> Result<()> {
        let right_latest = self.right_latest;
        self.note_times(step, side, first);
        if side == LEFT {
            self.stamp_left(step);
        }
        if sweeps {
            self.sweep()
        } else {
            self.walk(side, first)
        }
        let written = self.write(step);
        if written.is_err() {
            let Side { held, latest, .. } = &mut self.sides[side];
            held.truncate(first);
            self.scratch.touched.iter().for_each(|&(key, before)| latest[key as usize] = before);
            self.right_latest = right_latest;
            self.done.truncate(self.sides[LEFT].held.len());
            self.arrivals.truncate(self.done.len());
        }
        written
    }

    /// Brings each key's latest time up to date, and counts the rows that are out of order.
    #[inline]
    fn note_times(&mut self, step: &mut Step, side: usize, first: usize) {
        let (Side { held, latest, .. }, Scratch { touched, is_touched, .. }) =
            (&mut self.sides[side], &mut self.scratch);
        touched.clear();
        let (mut late, mut first_late) = (0, None);
        for (&key, &time) in held.keys[first..].iter().zip(&held.times[first..]) {
            let latest = &mut latest[key as usize];
            if !is_touched[key as usize] {
                is_touched[key as usize] = true;
                touched.push((key, *latest));
            }
            if time < *latest {
                late += 1;
                first_late.get_or_insert((key, time, *latest));
            } else {
                *latest = time;
            }
        }
        for &(key, _) in touched.iter() {
            is_touched[key as usize] = false;
            if side == RIGHT {
                self.right_latest = self.right_latest.max(latest[key as usize]);
            }
        }
        if let Some((key, time, latest)) = first_late {
            let show = |time| Scalar::Int(self.joining.time_type(), time);
            step.note_late(late, || {
                let (side, key) = (["left", "right"][side], self.joining.keys.describe(key));
                format!("a {side} row of key {key} is out of time order: {} came after {}", show(time), show(latest))
            });
        }
    }

    /// Chains the new rows, and takes those that are due off the front of their keys' chains.
    #[inline]
    fn walk(&mut self, side: usize, first: usize) {
        for row in first..self.sides[side].held.len() {
            let key = self.sides[side].held.keys[row];
            let chain = if side == LEFT { self.left_chain(key) } else { key as usize };
            let Side { held, chains, .. } = &mut self.sides[side];
            held.link(&mut chains[chain], row as u32);
        }
        self.scratch.left.clear();
        for touched in 0..self.scratch.touched.len() {
            let key = self.scratch.touched[touched].0;
            let (horizon, chain) = (self.horizon(key), self.left_chain(key));
            let Side { held, chains, .. } = &mut self.sides[LEFT];
            while let row = chains[chain].first
                && row != NO_ROW
                && held.time(row) < horizon
            {
                held.unlink(&mut chains[chain], row);
                self.scratch.left.push(row);
            }
        }
        if !matches!(self.mode, Mode::ByKey { .. }) {
            self.scratch.left.sort_unstable();
        }
        self.match_by_chains();
    }

    #[inline]
    fn match_by_chains(&mut self) {
        let [left, right] = &self.sides;
        let find = |&row: &u32| {
            let key = left.held.keys[row as usize] as usize;
            self.cursors[key] = right.held.seek(right.chains[key], self.cursors[key], left.held.time(row));
            self.cursors[key]
        };
        self.scratch.right.clear();
        self.scratch.right.extend(self.scratch.left.iter().map(find));
    }

    /// Finds the due rows and their matches from the held rows alone. Every held left row must be waiting.
    fn sweep(&mut self) {
        self.chained = false;
        let [left, right] = self.sides.each_ref().map(|side| side.held.view());
        let horizons: Vec<i64> = (0..self.cursors.len() as u32).map(|key| self.horizon(key)).collect();
        let is_due = |row: &u32| left.times[*row as usize] < horizons[left.keys[*row as usize] as usize];
        self.scratch.left = match self.mode {
            _ if horizons.iter().all(|&horizon| horizon == NULL_I64) => Vec::new(),
            Mode::ByKey { .. } => self.grouped(self.scratch.touched.iter().map(|touched| touched.0), is_due),
            _ => (0..left.keys.len() as u32).filter(is_due).collect(),
        };
        let matches =
            if self.scratch.left.is_empty() { Vec::new() } else { asof::matches(left, right, horizons.len()) };
        self.scratch.right = gather(&matches, &self.scratch.left, NO_ROW);
    }

    /// The chosen left rows, key by key in the order given, and in time order within a key.
    fn grouped(&self, keys: impl Iterator<Item = u32>, is_chosen: impl Fn(&u32) -> bool) -> Vec<u32> {
        let left = self.sides[LEFT].held.view();
        let mut ranks = vec![NO_ROW; self.cursors.len()];
        let count = keys.zip(0..).map(|(key, rank)| ranks[key as usize] = rank).count();
        let rank_of = |(row, &key): (u32, &u32)| if is_chosen(&row) { ranks[key as usize] } else { NO_ROW };
        let mut members = Members::new(&(0..).zip(left.keys).map(rank_of).collect::<Vec<_>>(), count);
        if !asof::is_ascending(left.times) {
            members.sort_by(left.times);
        }
        members.rows
    }

    /// Outputs the waiting rows among the first `end`, whatever the right side has.
    fn release_before(&mut self, step: &mut Step, end: usize) -> Result<()> {
        let count = self.waiting_rows(end).count();
        self.prepare(false);
        let mut rows: Vec<u32> = self.waiting_rows(self.done.len()).take(count).collect();
        if matches!(self.mode, Mode::ByKey { .. }) {
            let left = &self.sides[LEFT].held;
            let mut firsts = ahash::AHashMap::new();
            rows.sort_by_cached_key(|&row| (*firsts.entry(left.keys[row as usize]).or_insert(row), left.time(row)));
        }
        for &row in &rows {
            let chain = self.left_chain(self.sides[LEFT].held.keys[row as usize]);
            let Side { held, chains, .. } = &mut self.sides[LEFT];
            held.unlink(&mut chains[chain], row);
        }
        self.scratch.left = rows;
        self.match_by_chains();
        self.write(step)
    }

    /// Outputs the pairs in the scratch buffers. On failure the chains no longer match the rows, and will be made afresh.
    #[inline]
    fn write(&mut self, step: &mut Step) -> Result<()> {
        if self.scratch.left.is_empty() {
            return Ok(());
        }
        self.write_pairs(step).inspect_err(|_| self.chained = false)?;
        if self.scratch.left.len() == self.done.len() {
            self.done.fill(true);
        } else {
            self.scratch.left.iter().for_each(|&row| self.done[row as usize] = true);
        }
        self.oldest += self.done[self.oldest..].iter().take_while(|&&done| done).count();
        if !self.chained {
            (self.scratch.left, self.scratch.right) = Default::default();
        }
        Ok(())
    }

    fn write_pairs(&self, step: &mut Step) -> Result<()> {
        let (left, rows) = (&self.sides[LEFT].held, [&self.scratch.left[..], &self.scratch.right[..]]);
        let (sides, ty) = ([&left.rows, &self.sides[RIGHT].held.rows], self.joining.time_type());
        let now = (self.mode == Mode::SystemTime).then(|| Scalar::Int(Type::Timestamp, step.timestamp()));
        if let [&[row], &[right]] = rows {
            let time = now.clone().unwrap_or(Scalar::Int(ty, left.time(row)));
            let keys = self.joining.keys.values().columns().iter().map(|key| key.get(left.keys[row as usize] as usize));
            if self.metrics.write_pair(step, &self.output, std::iter::once(time).chain(keys), sides, [row, right])? {
                return Ok(());
            }
        }
        let mut columns = vec![match now {
            Some(now) => Column::repeat(&now, rows[LEFT].len())?,
            None => Column::from_i64s(ty, gather(&left.times, rows[LEFT], NULL_I64)),
        }];
        columns.extend(self.joining.keys.take(&gather(&left.keys, rows[LEFT], NO_ROW)));
        columns.extend(self.metrics.evaluate(step.host, sides, rows)?);
        self.output.write(step, columns)
    }

    /// Drops the left rows that have been output.
    fn collect_left(&mut self) {
        let waiting: Vec<u32> = self.waiting_rows(self.done.len()).collect();
        let by_key = matches!(self.mode, Mode::ByKey { .. });
        let Side { held, chains, collect_at, .. } = &mut self.sides[LEFT];
        if waiting.len() < held.len() {
            *held = held.take(&waiting);
            self.arrivals = gather(&self.arrivals, if self.wait_nanos.is_some() { &waiting } else { &[] }, 0);
            (self.done, self.oldest) = (vec![false; waiting.len()], 0);
        }
        *collect_at = 2 * held.len().max(chains.len()) + self.garbage_size;
        if self.chained {
            held.link_all(chains, |key| if by_key { key as usize } else { 0 });
        }
    }

    /// Drops, from each key that holds more than `garbageSize` right rows, those that no left row in time order can meet.
    fn collect_right(&mut self) {
        let [left, right] = &self.sides;
        // The earliest time that a waiting or future left row of each key can have.
        let floor = if self.mode == Mode::SortedByTime { left.latest.iter().copied().max() } else { None };
        let mut earliest: Vec<i64> = left.latest.iter().map(|&latest| floor.unwrap_or(latest)).collect();
        for row in self.waiting_rows(self.done.len()) {
            let earliest = &mut earliest[left.held.keys[row as usize] as usize];
            *earliest = left.held.time(row).min(*earliest);
        }
        if self.mode == Mode::SystemTime {
            earliest.fill(0);
        }
        // Each key's count, and the time and row that are current at its earliest time.
        let mut keys = vec![(0_usize, (NULL_I64, 0_u32)); earliest.len()];
        let rows = || (0_u32..).zip(right.held.keys.iter().zip(right.held.times.iter()));
        for (row, (&key, &time)) in rows() {
            let (count, current) = &mut keys[key as usize];
            *count += 1;
            if time <= earliest[key as usize] && time >= current.0 {
                *current = (time, row);
            }
        }
        let is_kept = |&(row, (&key, &time)): &(u32, (&u32, &i64))| {
            keys[key as usize].0 <= self.garbage_size || (time, row) >= keys[key as usize].1
        };
        let kept: Vec<u32> = rows().filter(is_kept).map(|(row, _)| row).collect();
        let right = &mut self.sides[RIGHT];
        right.collect_at = 2 * kept.len().max(keys.len()) + self.garbage_size;
        if kept.len() < right.held.len() {
            right.held = right.held.take(&kept);
            if self.chained {
                self.chain_right();
            }
        }
    }

    fn chain_right(&mut self) {
        let Side { held, chains, .. } = &mut self.sides[RIGHT];
        held.link_all(chains, |key| key as usize);
        self.cursors.fill(NO_ROW);
    }
}
