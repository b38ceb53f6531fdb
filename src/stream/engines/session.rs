//! The session window engine: aggregates each key's runs of rows that are less than a gap apart.

use serde::{Deserialize, Serialize};

use crate::column::{Frame, NULL_I64, Scalar};
use crate::error::{Result, bail};
use crate::function::{Call, builtins};
use crate::kernels::span::edges;
use crate::stream::operator::{
    self, Definition, Due, Engine, KeyId, KeyedRows, Output, PerKey, RowId, SoleInput, Step,
    Transactional, WindowMetrics, Windows,
};
use crate::value::Value;

builtins! {
    /// Makes an engine that aggregates each key's sessions, which end when no row comes for
    /// `sessionGap`. A session is output when the key's next row comes, or on the clock with
    /// `useSystemTime`, `updateTime` or `forceTriggerTime`.
    /// > trades = table(09:30:00.000 + 0 3 20 40 as time, 3 1 5 2 as qty)
    /// > out = table(1:0, `time`total, [TIME, LONG])
    /// > e = createSessionWindowEngine("e", 10, <sum(qty)>, trades, out, `time)
    /// > e.append!(trades); out.total
    /// [4,5]
    "createSessionWindowEngine(name: string, sessionGap, metrics: code|tuple, dummyTable: table, \
        outputTable, [timeColumn], [useSystemTime: bool = false], [keyColumn], [updateTime], \
        [useSessionStartTime: bool = true], [snapshotDir], [snapshotIntervalInMsgCount], \
        [raftGroup], [forceTriggerTime]) -> table", Effect, create;
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
struct KeyState {
    /// The time of the open session's first row.
    start: Option<i64>,
    latest: Option<i64>,
    /// Whether the open session has been output as it now is.
    reported: bool,
    /// When the clock outputs it.
    due: Option<i64>,
}

struct Sessions {
    input: SoleInput,
    metrics: WindowMetrics,
    output: Output,
    gap: i64,
    labels_start: bool,
    update_time: Option<i64>,
    /// How long after a key's last row the clock ends its session.
    end_nanos: Option<i64>,
    held: KeyedRows,
    states: PerKey<KeyState>,
    due: Due,
}

#[derive(Default)]
struct Closed {
    keys: Vec<KeyId>,
    labels: Vec<i64>,
    windows: Windows,
}

fn create(call: &mut Call) -> Result<Value> {
    let input = SoleInput::new(call, call.flag("useSystemTime")?)?;
    let gap = call
        .ticks("sessionGap", input.time_type)?
        .ok_or_else(|| call.wrong(1, "a positive integer"))?;
    let update_time = call.get("updateTime", Call::count)?.map(|ticks| ticks as i64);
    let labels_start = call.flag("useSessionStartTime")?;
    if update_time.is_some() && (!labels_start || input.stamps_arrival()) {
        bail!("updateTime needs useSessionStartTime=true and useSystemTime=false");
    }
    let force = call.get("forceTriggerTime", Call::count)?.map(|ticks| ticks as i64);
    let end_nanos = if input.stamps_arrival() { Some(gap) } else { force }
        .map(|ticks| ticks.saturating_mul(input.tick_nanos()));
    let codes = call.code("metrics")?;
    let metrics =
        WindowMetrics::new(call, &codes, &input.relation(), Some(1 + input.key_columns.len()))?;
    let output = Output::new(
        call,
        &[input.leading_types(), metrics.types.clone()].concat(),
        "the time, the keys and the metrics",
    )?;
    let (held, inputs) = (KeyedRows::new(input.schema.clone()), vec![input.schema.clone()]);
    let engine = Sessions {
        input,
        metrics,
        output,
        gap,
        labels_start,
        update_time,
        end_nanos,
        held,
        states: PerKey::default(),
        due: Due::default(),
    };
    operator::register(
        call,
        Definition { kind: "SessionWindowEngine", inputs, engine: Box::new(engine) },
    )
}

impl Engine for Sessions {
    fn append(&mut self, step: &mut Step, _input: usize, rows: &Frame) -> Result<()> {
        if self.held.is_crowded() {
            self.collect();
        }
        self.step(step, |engine, step, closed| {
            let (keys, times) = (engine.input.ids(rows)?, engine.input.times(step, rows)?);
            for row in engine.held.store(rows.clone(), keys, times)? {
                engine.take_row(step, closed, row);
            }
            for key in engine.states.changed_keys() {
                engine.set_timer(step, closed, key);
            }
            Ok(())
        })
    }

    fn deadline(&self) -> Option<i64> {
        self.due.first()
    }

    fn tick(&mut self, step: &mut Step) -> Result<()> {
        self.step(step, |engine, step, closed| {
            while let Some((_, key)) = engine.due.take(step.now()) {
                match engine.states.get(key).due {
                    Some(due) if due > step.now() => engine.due.add(due, key),
                    _ => {
                        engine.states.get_mut(key).due = None;
                        engine.report(closed, key, engine.end_nanos.is_some());
                    }
                }
            }
            Ok(())
        })
    }

    fn flush(&mut self, step: &mut Step) -> Result<()> {
        self.step(step, |engine, _, closed| {
            for key in engine.input.keys.all() {
                engine.report(closed, key, true);
            }
            Ok(())
        })
    }

    fn waiting(&mut self) -> Result<Option<Frame>> {
        self.collect();
        let open = |(key, state): (KeyId, KeyState)| {
            let end =
                self.input.show(state.latest.filter(|_| !state.reported)?.saturating_add(self.gap));
            Some((key, self.held.of(key).count(), format!("the end of its session at {end}")))
        };
        self.input.keys.waiting(self.states.iter().filter_map(open))
    }

    fn statistics(&mut self) -> Result<Vec<(&'static str, Scalar)>> {
        self.collect();
        Ok(vec![
            ("sessionGap", self.gap.into()),
            ("useSystemTime", self.input.stamps_arrival().into()),
            ("numGroups", self.input.keys.count().into()),
            ("numRows", self.held.live().count().into()),
            ("numMetrics", self.metrics.types.len().into()),
            ("memoryUsed", (self.held.byte_size() as i64).into()),
        ])
    }

    fn save(&mut self) -> Result<Vec<Frame>> {
        self.collect();
        Ok(vec![self.input.keys.values().clone(), self.held.save()?, self.states.save()?])
    }

    fn restore(&mut self, _step: &mut Step, state: Vec<Frame>) -> Result<()> {
        let [keys, held, states] = operator::parts(state)?;
        self.input.keys.restore(&keys)?;
        self.states.restore(&states)?;
        self.reindex();
        self.held.restore(held)
    }
}

impl Sessions {
    fn step(
        &mut self,
        step: &mut Step,
        work: impl FnOnce(&mut Self, &mut Step, &mut Closed) -> Result<()>,
    ) -> Result<()> {
        let mut closed = Closed::default();
        let result = work(self, step, &mut closed).and_then(|()| {
            if closed.keys.is_empty() {
                return Ok(());
            }
            let results = closed.windows.evaluate(step.host, &self.held, &self.metrics.metrics)?;
            let times = edges(self.input.time_type, closed.labels);
            self.output
                .write(step, [vec![times], self.input.keys.take(&closed.keys), results].concat())
        });
        self.held.end_step(&result);
        self.states.end_step(&result);
        if result.is_err() {
            self.reindex();
        }
        result
    }

    fn reindex(&mut self) {
        self.due = self.states.iter().filter_map(|(key, state)| Some((state.due?, key))).collect();
    }

    fn take_row(&mut self, step: &mut Step, closed: &mut Closed, row: RowId) {
        let (key, time) = (self.held.key(row), self.held.time(row));
        let state = self.states.get(key);
        // A session that the clock has ended keeps its last time to itself.
        if time == NULL_I64
            || Some(time) < state.latest
            || state.start.is_none() && Some(time) == state.latest
        {
            return self.input.discard(step, key, time);
        }
        if let (Some(start), Some(latest)) = (state.start, state.latest) {
            if time >= latest.saturating_add(self.gap) {
                self.report(closed, key, true);
            } else if self
                .update_time
                .is_some_and(|every| every > 0 && (latest - start) / every < (time - start) / every)
            {
                self.report(closed, key, false);
            }
        }
        let state = self.states.get_mut(key);
        state.start.get_or_insert(time);
        state.latest = Some(time);
        state.reported = false;
        self.held.admit(row);
    }

    /// A key has one entry in the queue; a deadline that has moved on is found when that entry
    /// comes up.
    fn set_timer(&mut self, step: &Step, closed: &mut Closed, key: KeyId) {
        if self.update_time == Some(0) {
            self.report(closed, key, false);
        }
        let state = self.states.get_mut(key);
        let after = |wait: i64| step.now().saturating_add(wait);
        let update = self
            .update_time
            .map(|every| state.due.unwrap_or_else(|| after(self.input.update_wait(every))));
        if let Some(due) = self.end_nanos.map(after).or(update)
            && state.due.replace(due).is_none()
        {
            self.due.add(due, key);
        }
    }

    fn report(&mut self, closed: &mut Closed, key: KeyId, ends: bool) {
        let KeyState { start: Some(start), latest: Some(latest), reported, .. } =
            self.states.get(key)
        else {
            return;
        };
        if !reported {
            closed.windows.add(&mut self.held, key, (start, latest));
            closed.keys.push(key);
            closed.labels.push(if self.labels_start {
                start
            } else {
                latest.saturating_add(self.gap)
            });
        }
        let state = self.states.get_mut(key);
        state.reported = true;
        if ends {
            state.start = None;
        }
    }

    fn collect(&mut self) {
        self.held.retain(|held, row| {
            self.states.get(held.key(row)).start.is_some_and(|start| held.time(row) >= start)
        });
    }
}
