//! The reactive state engine: one output row for each input row, from metrics that remember their
//! key's past.

use crate::column::calendar::NANOS_PER_SECOND;
use crate::column::{Column, Frame, NO_ROW, Scalar, gather};
use crate::error::{Result, bail, error};
use crate::expr::BoundExpr;
use crate::function::{Call, Intrinsic, builtins};
use crate::kernels::groups::Groups;
use crate::sql::Relation;
use crate::stream::operator::{
    self, Definition, Each, Engine, KeyId, KeyedRows, Metrics, Output, OutputRow, RowId,
    RowMetrics, Rows, SoleInput, Step, Transactional,
};
use crate::stream::state::Registers;
use crate::value::Value;

builtins! {
    /// Makes an engine that outputs a row for each input row: the keys, then metrics in which
    /// window functions and `@state` functions see that key's earlier rows. `filter` chooses the
    /// rows to output. Without `keepOrder` a batch comes out grouped by key. `keyCapacity` and
    /// `parallelism` have no effect.
    /// > trades = table(`ore`tin`ore as sym, 3 1 4 as qty)
    /// > out = table(1:0, `sym`total, [SYMBOL, LONG])
    /// > e = createReactiveStateEngine("e", <cumsum(qty)>, trades, out, `sym, keepOrder=true)
    /// > e.append!(trades); out.total
    /// [3,1,7]
    "createReactiveStateEngine(name: string, metrics: code|tuple, dummyTable: table, outputTable, \
        [keyColumn], [filter], [snapshotDir], [snapshotIntervalInMsgCount], [keepOrder: bool], \
        [keyPurgeFilter], [keyPurgeFreqInSecond = 0], [raftGroup], \
        [outputElapsedMicroseconds = false], [keyCapacity = 1024], [parallelism = 1], \
        [outputHandler], [msgAsTable = false]) -> table", Effect, create,
        intrinsic = Intrinsic::ReactiveStateEngine;
    /// In a state engine: `initial` for the first rows, then a blend of `X` and `iterateFunc` of
    /// the earlier results.
    /// > trades = table(8.0 4 2 as x); out = table(1:0, [`r], [DOUBLE])
    /// > metric = <stateIterate(x, x, 1, mavg{, 1}, [0.5, 0.5])>
    /// > createReactiveStateEngine("e", metric, trades, out).append!(trades); out.r
    /// [8,6,4]
    "stateIterate(X, initial, initialWindow, iterateFunc, combineCoeff) -> DOUBLE", Window,
        only_in_engine, intrinsic = Intrinsic::StateIterate;
    /// In a state engine: `trueValue` where `cond` holds, and elsewhere `falseIterFunc` of the
    /// earlier results.
    /// > trades = table(8.0 1 6 2 as x); out = table(1:0, [`r], [DOUBLE])
    /// > metric = <conditionalIterate(x > 5, x, cumlastNot)>
    /// > createReactiveStateEngine("e", metric, trades, out).append!(trades); out.r
    /// [8,8,6,6]
    "conditionalIterate(cond, trueValue, falseIterFunc) -> any", Window, only_in_engine,
        intrinsic = Intrinsic::ConditionalIterate;
    /// In a state engine: `initial` for the first `window` rows, then `func` of the last `window`
    /// results and the row's `X`.
    /// > def grow(earlier, x): sum(earlier) + x
    /// > trades = table(1.0 1 0 0 as x); out = table(1:0, [`r], [DOUBLE])
    /// > metric = <genericStateIterate([x], x, 2, grow)>
    /// > createReactiveStateEngine("e", metric, trades, out).append!(trades); out.r
    /// [1,1,2,3]
    "genericStateIterate(X, initial, window, func) -> any", Window, only_in_engine,
        intrinsic = Intrinsic::GenericStateIterate;
    /// As `genericStateIterate`, with a window of time over `T`.
    /// > def grow(earlier, x): sum(earlier) + x
    /// > trades = table(09:30:00 + 0 1 2 3 as time, 1.0 1 5 0 as x)
    /// > out = table(1:0, [`r], [DOUBLE])
    /// > metric = <genericTStateIterate(time, [x], x, 2, grow, true)>
    /// > createReactiveStateEngine("e", metric, trades, out).append!(trades); out.r
    /// [1,1,7,9]
    "genericTStateIterate(T, X, initial, window, func, [leftClosed = false]) -> any", Window,
        only_in_engine, intrinsic = Intrinsic::GenericTimeStateIterate;
    /// In a state engine: the mean of `X` and the last `window - 1` results.
    /// > trades = table(8.0 4 2 as x); out = table(1:0, [`r], [DOUBLE])
    /// > metric = <stateMavg(x, 2)>
    /// > createReactiveStateEngine("e", metric, trades, out).append!(trades); out.r
    /// [8,6,4]
    "stateMavg(X, window) -> DOUBLE", Window, only_in_engine, intrinsic = Intrinsic::StateMavg;
}

fn only_in_engine(_: &mut Call) -> Result<Value> {
    Err(error!("it can be used only in the metrics of a reactive state engine"))
}

struct Purge {
    /// A condition on the output's columns.
    filter: BoundExpr,
    every_nanos: i64,
    checked_at: i64,
    /// Each key's last output row.
    latest: KeyedRows,
}

struct Reactive {
    input: SoleInput,
    metrics: RowMetrics,
    /// It reads the registers of the metrics' program.
    filter: Option<BoundExpr>,
    output: Output,
    keeps_order: bool,
    purge: Option<Purge>,
    rows: usize,
}

fn create(call: &mut Call) -> Result<Value> {
    let input = SoleInput::new(call, true)?;
    let (schema, codes) = (input.relation(), call.code("metrics")?);
    let items = Metrics::bind(call.host, &codes, &schema)?.items;
    let mut filter = call.condition("filter", &schema)?;
    let metrics =
        RowMetrics::new(call.host, items, input.schema.columns().to_vec(), filter.as_mut())?;
    let types: Vec<_> = input.keys.types().chain(metrics.types.iter().copied()).collect();
    let leading = input.key_columns.len();
    let output = Output::timed_at(call, &types, "the keys and the metrics", leading, true)?;
    let output_schema = output.named_result_columns();
    let purge = match call.condition("keyPurgeFilter", &Relation::new(&output_schema, &[]))? {
        Some(_) if input.key_columns.is_empty() => bail!("keyPurgeFilter needs keyColumn"),
        Some(filter) => {
            let every_nanos = (call.get("keyPurgeFreqInSecond", Call::count)?.unwrap_or(0) as i64)
                .saturating_mul(NANOS_PER_SECOND);
            Some(Purge {
                filter,
                every_nanos,
                checked_at: call.runtime().clock.utc_nanos(),
                latest: KeyedRows::new(output_schema),
            })
        }
        None => None,
    };
    let has_time_key = input.keys.values().columns().iter().any(|key| key.ty().is_temporal());
    let keeps_order = call.optional("keepOrder", Call::bool)?.unwrap_or(has_time_key);
    let inputs = vec![input.schema.clone()];
    let engine = Reactive { input, metrics, filter, output, keeps_order, purge, rows: 0 };
    operator::register(
        call,
        Definition { kind: "ReactiveStreamEngine", inputs, engine: Box::new(engine) },
    )
}

impl Engine for Reactive {
    fn append(&mut self, step: &mut Step, _input: usize, rows: &Frame) -> Result<()> {
        self.step(step, rows.rows(), |engine, step| engine.take_batch(step, rows))
    }

    fn append_row(&mut self, step: &mut Step, _input: usize, row: &[Scalar]) -> Result<bool> {
        self.step(step, 1, |engine, step| engine.take_row(step, row)).map(|()| true)
    }

    fn statistics(&mut self) -> Result<Vec<(&'static str, Scalar)>> {
        let bytes = self.metrics.program.byte_size()
            + self.input.keys.values().byte_size()
            + self.purge.as_ref().map_or(0, |purge| purge.latest.byte_size());
        Ok(vec![
            ("numGroups", self.input.keys.count().into()),
            ("numRows", self.rows.into()),
            ("numMetrics", self.metrics.types.len().into()),
            ("memoryUsed", (bytes as i64).into()),
        ])
    }

    fn save(&mut self) -> Result<Vec<Frame>> {
        let latest = match &self.purge {
            Some(purge) => purge.latest.save()?,
            None => Frame::default(),
        };
        Ok(vec![
            self.input.keys.values().clone(),
            self.metrics.program.save_all(self.input.keys.count())?,
            latest,
        ])
    }

    fn restore(&mut self, step: &mut Step, state: Vec<Frame>) -> Result<()> {
        let [keys, program, latest] = operator::parts(state)?;
        self.input.keys.restore(&keys)?;
        if let Some(purge) = &mut self.purge {
            purge.latest.restore(latest)?;
        }
        self.metrics.program.restore_all(step.host, &program)
    }
}

impl Reactive {
    #[inline]
    fn step(
        &mut self,
        step: &mut Step,
        rows: usize,
        work: impl FnOnce(&mut Self, &mut Step) -> Result<()>,
    ) -> Result<()> {
        if self.purge.is_some() {
            self.purge_keys(step)?;
        }
        let result = work(self, step);
        self.metrics.end_step(&result);
        if let Some(purge) = &mut self.purge {
            purge.latest.end_step(&result);
        }
        result.map(|()| self.rows += rows)
    }

    fn take_batch(&mut self, step: &mut Step, rows: &Frame) -> Result<()> {
        let keys = self.input.ids(Rows::Batch(rows))?;
        let registers = self.metrics.program.run(step.host, &keys, rows.columns())?;
        self.write(step, keys, rows.columns_at(&self.input.key_columns), &registers)
    }

    #[inline]
    fn take_row(&mut self, step: &mut Step, row: &[Scalar]) -> Result<()> {
        let key = self.input.keys.id(row, &self.input.key_columns)?;
        let program = &mut self.metrics.program;
        program.set_inputs(row);
        program.run_row(step.host, key)?;
        if self.purge.is_some() {
            let registers = program.row_as_batch()?;
            return self.write(step, Each::One(key), self.input.keys.take(&[key]), &registers);
        }
        if let Some(filter) = &self.filter
            && !program.holds(step.host, filter)?
        {
            return Ok(());
        }
        let mut values = OutputRow::new();
        self.input.keys.push_values(key, &mut values);
        self.metrics.write_row(step, &self.output, &mut values)
    }

    /// Outputs the key columns and the results of the rows that pass the filter.
    fn write(
        &mut self,
        step: &mut Step,
        keys: Each<KeyId>,
        mut columns: Vec<Column>,
        registers: &Registers,
    ) -> Result<()> {
        columns.extend(self.metrics.results.per_row(step.host, registers)?);
        if let Some(Purge { latest, .. }) = &mut self.purge {
            let results = latest.rows().conform(columns.clone())?;
            let results = Rows::Batch(&results);
            for row in latest.store(results, keys.clone(), results.repeat(0))? {
                latest.admit(row);
            }
        }
        let filter = self.filter.as_ref();
        let mut chosen = filter.map(|filter| filter.true_rows(step.host, registers)).transpose()?;
        if !self.keeps_order && keys.len() > 2 && self.input.keys.count() > 1 {
            let numbers = KeyId::numbers(&keys);
            let kept = match &chosen {
                Some(chosen) => gather(numbers, chosen, NO_ROW),
                None => numbers.to_vec(),
            };
            let grouped = Groups::of(&[Column::from_codes(kept)])?.members().rows;
            chosen = Some(match chosen {
                Some(chosen) => gather(&chosen, &grouped, NO_ROW),
                None => grouped,
            });
        }
        if let Some(chosen) = chosen {
            columns = columns.iter().map(|column| column.take(&chosen)).collect();
        }
        self.output.write(step, columns)
    }

    /// Forgets the keys whose last row passes the purge filter, if they are at least a tenth of
    /// all.
    fn purge_keys(&mut self, step: &mut Step) -> Result<()> {
        let Some(Purge { filter, every_nanos, checked_at, latest }) = &mut self.purge else {
            return Ok(());
        };
        latest.keep_latest();
        if step.now() - *checked_at < *every_nanos {
            return Ok(());
        }
        *checked_at = step.now();
        let count = self.input.keys.count();
        let last_rows = self.input.keys.all().map(|key| latest.last(key)).collect();
        let last_rows = Relation::new(latest.rows(), &[]).take(RowId::into_numbers(last_rows));
        let stale = filter
            .true_rows(step.host, &last_rows)
            .map_err(|error| error.context("keyPurgeFilter"))?;
        let stale = KeyId::from_numbers(stale);
        if stale.is_empty() || stale.len() * 10 < count {
            return Ok(());
        }
        let kept: Vec<KeyId> =
            self.input.keys.all().filter(|key| stale.binary_search(key).is_err()).collect();
        self.metrics.program.retain_keys(&kept, count)?;
        latest.renumber(&self.input.keys.retain(&kept)?);
        Ok(())
    }
}
