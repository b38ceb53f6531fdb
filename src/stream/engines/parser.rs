//! `streamEngineParser`: a cascade of engines from nested metrics.

mod layout;
mod plan;

use layout::Layout;
use plan::{Calls, Kind, Plan};

use crate::column::{Column, Frame};
use crate::error::{Result, bail};
use crate::expr::BoundExpr;
use crate::function::{Call, Intrinsic, builtins};
use crate::ir::{Expr, ExprKind};
use crate::sql::Item;
use crate::stream::Streams;
use crate::stream::operator::SoleInput;
use crate::value::Value;

builtins! {
    /// Builds the cascade of reactive state, cross-sectional and time-series engines that nested
    /// metrics need, and returns the first. They are named `name` followed by 0, 1 and so on. A
    /// `row` function or `byRow` is computed across keys, and `rolling(func, X, window, step,
    /// fill)` over windows of time. The output has the keys and the time, in either order, and then
    /// the other metrics. Other arguments go to the engines that take them.
    /// > trades = table(`ore`tin`ore`tin as sym, 2024.03.01T09:30:00.000 + 0 0 1 1 as time,
    /// >     3.0 1 4 8 as qty)
    /// > out = table(1:0, `time`sym`place, [TIMESTAMP, SYMBOL, DOUBLE])
    /// > e = streamEngineParser("e", <[sym, rowRank(cumsum(qty))]>, trades, out, `sym, `time,
    /// >     triggeringPattern="keyCount", triggeringInterval=2)
    /// > e.append!(trades); out.place
    /// [1,0,0,1]
    "streamEngineParser(name: string, metrics, dummyTable: table, outputTable, keyColumn, \
        [timeColumn], [useSystemTime = false], [snapshotDir], [snapshotIntervalInMsgCount], \
        [raftGroup], [filter], [keepOrder], [keyPurgeFilter], [keyPurgeFreqInSecond], \
        [triggeringPattern = 'perBatch'], [triggeringInterval = 1000], [lastBatchOnly = false], \
        [contextByColumn], [updateTime], [useWindowStartTime = false], [roundTime = true], \
        [forceTriggerTime], [sessionBegin], [sessionEnd], [mergeSessionEnd = false], \
        [closed = 'left'], [fill = 'none'], [garbageSize], [forceTriggerSessionEndTime], \
        [keyPurgeFreqInSec = -1]) -> table", Effect, create;
}

/// The time column's name between engines, where the input has no such column.
const MADE_TIME: &str = "datatime";

fn create(call: &mut Call) -> Result<Value> {
    let on_clock = call.flag("useSystemTime")?;
    let has_time = on_clock || call.given("timeColumn");
    let input = SoleInput::new(call, on_clock || !has_time)?;
    let time_name = match &call.get("timeColumn", Call::strings)?.unwrap_or_default()[..] {
        [name] if !on_clock => name.clone(),
        _ => MADE_TIME.into(),
    };
    let metrics = call.code("metrics")?;
    let calls = Calls::new(call.host, input, time_name, &metrics)?;
    if !has_time && calls.plan(None).stages != [Kind::State] {
        bail!("timeColumn is needed unless useSystemTime is true");
    }
    let output = call.schema("outputTable")?;
    let has_contexts = call.given("contextByColumn") && *calls.plan(None).last() == Kind::Across;
    let layouts = match has_contexts {
        true => vec![Layout::AsWritten],
        false => Layout::fitting(&calls, &output, has_time),
    };
    // Only its engine can count the results of some functions, and may yet refuse a layout.
    let mut refusal = None;
    for layout in layouts {
        match (Pipeline { calls: &calls, plan: layout.plan(&calls), layout }).make(call) {
            Ok(first) => return Ok(first),
            Err(error) => refusal = refusal.or(Some(error)),
        }
    }
    Err(refusal.unwrap_or_else(|| Layout::misfit(&calls, &output, has_time)))
}

struct Pipeline<'a> {
    calls: &'a Calls,
    plan: Plan,
    layout: Layout,
}

impl Pipeline<'_> {
    /// Makes every engine or none, and gives the first.
    fn make(&self, call: &mut Call) -> Result<Value> {
        let (prefix, count) = (call.string(0)?, self.plan.stages.len());
        let mut output = call.arg("outputTable").clone();
        for stage in (0..count).rev() {
            output = match self.make_stage(call, stage, output) {
                Ok(engine) => engine,
                Err(error) => {
                    for made in stage + 1..count {
                        let engine = super::named(call.host, &format!("{prefix}{made}"))?;
                        Streams::of(call.host).drop_engine(&engine)?;
                    }
                    return Err(error);
                }
            };
        }
        Ok(output)
    }

    /// A stage's input, which has the registers `received` from the stage before.
    fn input_of(&self, stage: usize, received: &[usize]) -> Result<Frame> {
        let Calls { input, time_name, .. } = self.calls;
        let Some(before) = stage.checked_sub(1) else { return Ok(input.schema.clone()) };
        let time = vec![(time_name.clone(), Column::empty(input.time_type))];
        let keys = input.keys.values().iter();
        let keys = keys.map(|(name, column)| (name.to_owned(), column.clone())).collect();
        let value = |(at, &register): (usize, &usize)| {
            (format!("col_{at}_"), plan::empty_column(self.calls.type_of(register)))
        };
        let values = received.iter().enumerate().map(value).collect();
        let is_state = self.plan.stages[before] == Kind::State;
        Frame::from_pairs(
            if is_state { [keys, time, values] } else { [time, keys, values] }.concat(),
        )
    }

    /// The metrics that give the keys and the time, where a stage's engine does not.
    fn labels(&self, call: &Call, stage: usize, input: &Frame) -> Result<Vec<Expr>> {
        let names = |names: &[String]| names.iter().map(|name| Expr::name(name)).collect();
        let keys: Vec<Expr> = names(self.calls.input.keys.values().names());
        let time = vec![match input.position(&self.calls.time_name) {
            Some(_) => Expr::name(&self.calls.time_name),
            None if self.calls.input.stamps_arrival() => {
                Expr::call(call.host.intrinsic(Intrinsic::Now), Vec::new())
            }
            None => {
                let parts = names(&call.strings("timeColumn")?);
                Expr::call(call.host.intrinsic(Intrinsic::ConcatDateTime), parts)
            }
        }];
        Ok(match (&self.plan.stages[stage], self.layout) {
            (Kind::State, _) => time,
            (Kind::Across, _) => keys,
            (Kind::Rolling { .. }, _) => Vec::new(),
            (Kind::Arrange, Layout::KeysFirst) => [keys, time].concat(),
            (Kind::Arrange, _) => [time, keys].concat(),
        })
    }

    /// Makes one stage's engine, which writes to `output`.
    fn make_stage(&self, call: &mut Call, stage: usize, output: Value) -> Result<Value> {
        let Pipeline { calls, plan, layout } = self;
        let (kind, is_last) = (&plan.stages[stage], stage + 1 == plan.stages.len());
        if !is_last && *kind == Kind::Across && call.given("contextByColumn") {
            bail!(
                "contextByColumn is supported only when the last engine is the cross-sectional one"
            );
        }
        let received =
            stage.checked_sub(1).map_or(Vec::new(), |before| calls.passed_on(plan, before));
        let input = self.input_of(stage, &received)?;
        let has_labels = !is_last || *layout != Layout::AsWritten;
        let mut metrics = if has_labels { self.labels(call, stage, &input)? } else { Vec::new() };
        if is_last {
            let aliased = |item: &Item| ExprKind::Alias {
                value: calls.code(&item.formula, &received).into(),
                names: item.names.iter().map(|name| name.as_str().into()).collect(),
            };
            metrics.extend(layout.results(calls).map(|item| Expr::from(aliased(item))));
        } else {
            let passed = calls.passed_on(plan, stage).into_iter();
            metrics
                .extend(passed.map(|register| calls.code(&BoundExpr::Column(register), &received)));
        }
        let constructor = call.host.intrinsic(match kind {
            Kind::State | Kind::Arrange => Intrinsic::ReactiveStateEngine,
            Kind::Across => Intrinsic::CrossSectionalEngine,
            Kind::Rolling { .. } if call.given("sessionBegin") => Intrinsic::DailyTimeSeriesEngine,
            Kind::Rolling { .. } => Intrinsic::TimeSeriesEngine,
        });
        let name = format!("{}{stage}", call.string(0)?);
        let counts_keys = call.arg("triggeringPattern").as_str() == Some("keyCount");
        let argument = |(parameter, _): (&str, bool)| match (parameter, kind) {
            ("name", _) => name.as_str().into(),
            ("metrics", _) => Value::tuple(metrics.iter().cloned().map(Value::from).collect()),
            ("dummyTable", _) => input.clone().into(),
            ("outputTable", _) => output.clone(),
            ("snapshotDir" | "snapshotIntervalInMsgCount", _) => call.arg(parameter).clone(),
            (_, Kind::Arrange) => Value::Nothing,
            ("windowSize", Kind::Rolling { window, .. }) => (*window).into(),
            ("step", Kind::Rolling { step, .. }) => (*step).into(),
            ("fill", Kind::Rolling { fill: Some(fill), .. }) => fill.clone().into(),
            ("useSystemTime", _) => calls.input.stamps_arrival().into(),
            ("timeColumn", _) if stage > 0 && !calls.input.stamps_arrival() => {
                calls.time_name.as_str().into()
            }
            // Grouping a batch by key would put its times out of order for the next engine.
            ("keepOrder", _) if !is_last || has_labels && counts_keys => true.into(),
            _ => call.arg(parameter).clone(),
        };
        let mut args: Vec<Value> = constructor.parameters().into_iter().map(argument).collect();
        call.host.call(&constructor, &mut args)
    }
}
