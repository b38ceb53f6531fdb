//! The anomaly detection engine: outputs a row whenever one of its conditions holds.
//!
//! A condition on columns is tested on each row, and one on aggregates on each window. One that has
//! both is tested on each row, with the aggregates of its key's last closed window.

use serde::{Deserialize, Serialize};

use crate::column::{Column, Frame, NULL_I64, Scalar, Type, gather};
use crate::error::{Result, bail};
use crate::expr::{BoundExpr, Input};
use crate::function::{Call, Class, builtins};
use crate::kernels::span::edges;
use crate::sql::{Item, Relation, Segments};
use crate::stream::operator::{
    self, Definition, Engine, KeyId, KeyedRows, Metrics, Output, PerKey, RowId, SoleInput, Step,
    Transactional, Uniform, Windows,
};
use crate::stream::state::{Flat, Program};
use crate::value::Value;

builtins! {
    /// Makes an engine that tests conditions on each row and on windows of `windowSize` that
    /// advance by `step`. For each one that holds it outputs the time, the keys, the condition's
    /// position, and its text or `anomalyDescription`. `garbageSize` has no effect.
    /// > trades = table(09:30:00.000 + 100 900 1200 as time, 3 1 4 as qty)
    /// > out = table(1:0, `time`kind`text, [TIME, INT, STRING])
    /// > e = createAnomalyDetectionEngine("e", <[qty > 2]>, trades, out, `time)
    /// > e.append!(trades); out.time
    /// [09:30:00.100,09:30:01.200]
    "createAnomalyDetectionEngine(name: string, metrics: code|tuple, dummyTable: table, \
        outputTable, timeColumn, [keyColumn], [windowSize], [step], [garbageSize], \
        [roundTime = true], [snapshotDir], [snapshotIntervalInMsgCount], [raftGroup], \
        [anomalyDescription]) -> table", Effect, create;
}

/// Conditions read the input's columns and then the aggregates.
enum Condition {
    OnWindows(BoundExpr),
    /// This one reads the program's registers.
    OnRows {
        test: BoundExpr,
        needs_window: bool,
    },
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
struct KeyState {
    /// The step that the key's next window ends with.
    open: Option<i64>,
    latest: Option<i64>,
}

struct Anomalies {
    input: SoleInput,
    conditions: Vec<Condition>,
    descriptions: Column,
    aggregates: Metrics,
    program: Program,
    output: Output,
    /// With aggregates: the steps, and how many make a window.
    grid: Option<(Uniform, i64)>,
    held: KeyedRows,
    /// The aggregates of closed windows.
    closed: KeyedRows,
    states: PerKey<KeyState>,
}

/// Moves a formula's aggregates to a list, leaving columns numbered on from `width` in their place.
fn extract_aggregates(formula: &mut BoundExpr, width: usize, aggregates: &mut Vec<Item>) {
    if formula.class() == Some(Class::Aggregate) {
        let formula = std::mem::replace(formula, BoundExpr::Column(width + aggregates.len()));
        aggregates.push(Item {
            formula,
            names: vec![format!("aggregate{}", aggregates.len())],
            aliased: true,
        });
    } else {
        for operand in formula.operands_mut() {
            extract_aggregates(operand, width, aggregates);
        }
    }
}

fn create(call: &mut Call) -> Result<Value> {
    let input = SoleInput::new(call, false)?;
    let mut schema = input.relation();
    let width = input.schema.width();
    let codes = call.code("metrics")?;
    let mut tests = Metrics::bind(call.host, &codes, &schema)?;
    let mut aggregates = Metrics { items: Vec::new() };
    for test in &mut tests.items {
        extract_aggregates(&mut test.formula, width, &mut aggregates.items);
    }
    let mut grid = None;
    if !aggregates.items.is_empty() {
        let size = call.ticks("windowSize", input.time_type)?;
        match (size, call.ticks("step", input.time_type)?) {
            (Some(size), Some(step)) if size % step == 0 => {
                grid = Some((super::time_series::uniform(call, &input)?, size / step))
            }
            _ => bail!(
                "metrics with aggregates need step, and a windowSize that is a multiple of it"
            ),
        }
    }
    let known = |column: Column| {
        if column.ty() == Type::Void { Column::empty(Type::Double) } else { column }
    };
    let results = operator::unnamed(
        aggregates
            .per_segment(call.host, &Segments::ranges(&schema, &[]))?
            .into_iter()
            .map(known)
            .collect(),
    )?;
    schema.fields.extend(Relation::new(&results, &[]).fields);
    let (mut flat, mut conditions) = (Flat::new(schema.fields.len()), Vec::new());
    for Item { formula, .. } in tests.items {
        let columns = formula.columns();
        let needs_window = columns.iter().any(|&column| column >= width);
        conditions.push(if needs_window && columns.iter().all(|&column| column >= width) {
            Condition::OnWindows(formula)
        } else {
            Condition::OnRows { test: flat.add(call.host, &formula)?, needs_window }
        });
    }
    let (mut program, _) =
        Program::new(call.host, flat, &schema).map_err(|error| error.context("metrics"))?;
    let descriptions = call
        .get("anomalyDescription", Call::strings)?
        .unwrap_or_else(|| codes.iter().map(ToString::to_string).collect());
    if descriptions.len() != conditions.len() {
        bail!(
            "anomalyDescription must have one entry for each of the {} metrics",
            conditions.len()
        );
    }
    let types =
        [input.leading_types(), vec![Some(Type::Int.into()), Some(Type::String.into())]].concat();
    let output = Output::new(call, &types, "the time, the keys, an INT and a STRING")?;
    program.is_fallible |= output.can_refuse();
    let engine = Anomalies {
        descriptions: Column::from_strings(descriptions)?,
        held: KeyedRows::new(input.schema.clone()),
        closed: KeyedRows::new(results),
        input,
        conditions,
        aggregates,
        program,
        output,
        grid,
        states: PerKey::default(),
    };
    operator::register(
        call,
        Definition {
            kind: "AnomalyDetectionEngine",
            inputs: vec![engine.input.schema.clone()],
            engine: Box::new(engine),
        },
    )
}

/// A window that a row closed: the row's place in the batch, the key, and the window's end.
type Closing = (u32, KeyId, i64);

impl Engine for Anomalies {
    fn append(&mut self, step: &mut Step, _input: usize, rows: &Frame) -> Result<()> {
        self.closed.keep_latest();
        if self.held.is_crowded() {
            self.collect();
        }
        let grid = self.grid;
        let result = self.detect(step, rows);
        self.held.end_step(&result);
        self.closed.end_step(&result);
        self.states.end_step(&result);
        if result.is_err() {
            self.grid = grid;
        }
        result
    }

    fn statistics(&mut self) -> Result<Vec<(&'static str, Scalar)>> {
        self.collect();
        Ok(vec![
            ("numGroups", self.input.keys.count().into()),
            ("numRows", self.held.live().count().into()),
            ("numMetrics", self.conditions.len().into()),
            ("memoryUsed", ((self.held.byte_size() + self.closed.byte_size()) as i64).into()),
        ])
    }

    fn save(&mut self) -> Result<Vec<Frame>> {
        self.collect();
        let program = self.program.save_all(self.input.keys.count())?;
        Ok(vec![
            self.input.keys.values().clone(),
            self.held.save()?,
            self.closed.save()?,
            self.states.save()?,
            program,
            operator::pack(&self.grid)?,
        ])
    }

    fn restore(&mut self, step: &mut Step, state: Vec<Frame>) -> Result<()> {
        let [keys, held, closed, states, program, grid] = operator::parts(state)?;
        self.grid = operator::unpack(&grid)?;
        self.input.keys.restore(&keys)?;
        self.held.restore(held)?;
        self.closed.restore(closed)?;
        self.states.restore(&states)?;
        self.program.restore_all(step.host, &program)
    }
}

impl Anomalies {
    fn collect(&mut self) {
        let steps = self.grid.map_or(1, |grid| grid.1);
        self.held.retain(|held, row| {
            self.states
                .get(held.key(row))
                .open
                .is_some_and(|open| held.time(row) > open.saturating_sub(steps))
        });
        self.closed.retain(|closed, row| closed.last(closed.key(row)) == row);
    }

    /// Holds the rows that are in time order. Gives their places in the batch, and the windows that
    /// they close.
    fn close_windows(
        &mut self,
        step: &mut Step,
        rows: &Frame,
        keys: &[KeyId],
        times: &[i64],
    ) -> Result<(Vec<u32>, Vec<Closing>, Windows)> {
        let (mut kept, mut closings, mut windows) = (Vec::new(), Vec::new(), Windows::default());
        let Some((uniform, length)) = &mut self.grid else {
            return Ok(((0..keys.len() as u32).collect(), closings, windows));
        };
        if let Some(&first) = times.iter().find(|&&time| time != NULL_I64) {
            uniform.start_at(first);
        }
        let steps = times.iter().map(|&time| uniform.place(time).step).collect();
        for ((row, &time), place) in
            self.held.store(rows.clone(), keys.to_vec(), steps)?.zip(times).zip(0..)
        {
            let (key, reached) = (self.held.key(row), self.held.time(row));
            let state = self.states.get_mut(key);
            if time == NULL_I64 || Some(time) < state.latest {
                self.input.discard(step, key, time);
                continue;
            }
            let open = state.open.unwrap_or(reached);
            for last in open..reached.min(open.saturating_add(*length)) {
                windows.add(&mut self.held, key, (last - *length + 1, last));
                closings.push((kept.len() as u32, key, uniform.start(last + 1)));
                crate::column::memory::check_rows(windows.rows.len(), 16)?;
            }
            *state = KeyState { open: Some(reached), latest: Some(time) };
            self.held.admit(row);
            kept.push(place);
        }
        Ok((kept, closings, windows))
    }

    fn detect(&mut self, step: &mut Step, rows: &Frame) -> Result<()> {
        let (keys, times) = (self.input.ids(rows)?, self.input.times(step, rows)?);
        let (kept, closings, windows) = self.close_windows(step, rows, &keys, &times)?;
        let (keys, times) = (gather(&keys, &kept, KeyId::FIRST), gather(&times, &kept, NULL_I64));
        let results = self.closed.rows().conform(windows.evaluate(
            step.host,
            &self.held,
            &self.aggregates,
        )?)?;
        let closed_keys = closings.iter().map(|closing| closing.1).collect();
        let stored =
            self.closed.store(results.clone(), closed_keys, vec![0; closings.len()].into())?;
        let mut stored = stored.zip(&closings).peekable();
        let mut last_windows = Vec::with_capacity(keys.len());
        for (place, &key) in (0..).zip(&keys) {
            while let Some((window, _)) = stored.next_if(|(_, closing)| closing.0 == place) {
                self.closed.admit(window);
            }
            last_windows.push(self.closed.last(key));
        }
        let row_columns = [
            rows.take(&kept).into_columns(),
            self.closed.rows().take(RowId::numbers(&last_windows)).into_columns(),
        ]
        .concat();
        let window_columns = [self.input.schema.columns(), results.columns()].concat();
        let Anomalies { input, conditions, descriptions, program, output, .. } = self;
        program.atomically(&keys, |program| {
            let registers = program.run(step.host, &keys, &row_columns)?;
            // Each is the row's place, the time, the condition and the key, which is also the order
            // of output.
            let mut found: Vec<(u32, i64, u32, KeyId)> = Vec::new();
            for (number, condition) in (0..).zip(conditions.iter()) {
                match condition {
                    Condition::OnWindows(test) if window_columns.rows() > 0 => {
                        let holding = test
                            .true_rows(step.host, &window_columns)?
                            .into_iter()
                            .map(|window| closings[window as usize]);
                        found
                            .extend(holding.map(|(place, key, end)| (2 * place, end, number, key)));
                    }
                    Condition::OnWindows(_) => {}
                    Condition::OnRows { test, needs_window } => {
                        let holding =
                            test.true_rows(step.host, &registers)?.into_iter().filter(|&row| {
                                !needs_window || last_windows[row as usize] != RowId::NONE
                            });
                        found.extend(holding.map(|row| {
                            (2 * row + 1, times[row as usize], number, keys[row as usize])
                        }));
                    }
                }
            }
            found.sort_unstable();
            let numbers: Vec<u32> = found.iter().map(|anomaly| anomaly.2).collect();
            let mut columns =
                vec![edges(input.time_type, found.iter().map(|anomaly| anomaly.1).collect())];
            columns.extend(
                input.keys.take(&found.iter().map(|anomaly| anomaly.3).collect::<Vec<_>>()),
            );
            columns.extend([
                numbers.iter().map(|&number| number as i32).collect::<Vec<_>>().into(),
                descriptions.take(&numbers),
            ]);
            output.write(step, columns)
        })
    }
}
