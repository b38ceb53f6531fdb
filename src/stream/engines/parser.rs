//! `streamEngineParser`: a cascade of engines from nested metrics.
//!
//! `row` functions are computed across keys, `rolling` over windows of time, and other window
//! functions along each key. Every call goes to the first engine of its kind that comes no earlier
//! than its operands.

use crate::column::{Column, Frame, Type};
use crate::error::{Result, bail, error};
use crate::expr::BoundExpr;
use crate::function::{Call, Function, Host, Intrinsic, builtins};
use crate::ir::{Expr, ExprKind};
use crate::sql::Item;
use crate::stream::Streams;
use crate::stream::operator::{Metrics, SoleInput};
use crate::stream::state::{self, Flat, Program};
use crate::value::Value;

builtins! {
    /// Builds the cascade of reactive state, cross-sectional and time-series engines that nested
    /// metrics need, and returns the first. They are named `name` followed by 0, 1 and so on. A
    /// `row` function or `byRow` is computed across keys, and `rolling(func, X, window, step)` over
    /// windows of time. Other arguments go to the engines that take them.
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

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    State,
    Across,
    Rolling { window: i64, step: i64 },
}

struct Plan {
    input: SoleInput,
    time_name: String,
    /// Each call, with `row` functions and `rolling` rewritten for their engine, and the stage that
    /// computes it.
    calls: Vec<(BoundExpr, usize)>,
    stages: Vec<Kind>,
}

/// The engine that a call needs, if any, and the call as that engine has it.
fn classify(call: &BoundExpr) -> Result<(Option<Kind>, BoundExpr)> {
    let BoundExpr::Call { function: Function::Builtin(builtin), args, site } = call else {
        return Ok((None, call.clone()));
    };
    let applying = |function: &Function, args: &[BoundExpr]| BoundExpr::Call {
        function: function.clone(),
        args: args.to_vec(),
        site: site.clone(),
    };
    let count = |index: usize| match args.get(index) {
        Some(BoundExpr::Const(Value::Scalar(count))) => count.as_i64(),
        _ => None,
    };
    let across = builtin.of_row.and_then(|link| link()).map(Function::Builtin);
    Ok(match (builtin.intrinsic, &args[..], across) {
        (Some(Intrinsic::ByRow), [BoundExpr::Const(Value::Function(function)), args @ ..], _) => {
            (Some(Kind::Across), applying(function, args))
        }
        (
            Some(Intrinsic::Rolling),
            [BoundExpr::Const(Value::Function(function)), series, ..],
            _,
        ) => {
            let window =
                count(2).ok_or_else(|| error!("the window of rolling must be an integer"))?;
            (
                Some(Kind::Rolling { window, step: count(3).unwrap_or(1) }),
                applying(function, std::slice::from_ref(series)),
            )
        }
        (Some(Intrinsic::Count), ..) => (Some(Kind::Across), call.clone()),
        (_, _, Some(function)) => (Some(Kind::Across), applying(&function, args)),
        _ => (state::is_stateful(call).then_some(Kind::State), call.clone()),
    })
}

impl Plan {
    fn width(&self) -> usize {
        self.input.schema.width()
    }

    /// The stage that computes a register; `None` for an input column.
    fn stage_of(&self, register: usize) -> Option<usize> {
        register.checked_sub(self.width()).map(|call| self.calls[call].1)
    }

    fn add(&mut self, kind: Option<Kind>, call: BoundExpr) {
        let ready = call.columns().into_iter().filter_map(|register| self.stage_of(register)).max();
        // What a rolling stage computes is there only for the stages after it.
        let after_rolling = |stage: usize| {
            stage
                + usize::from(
                    kind.is_some() && matches!(self.stages.get(stage), Some(Kind::Rolling { .. })),
                )
        };
        let earliest = ready.map_or(0, after_rolling);
        let stage = kind.map_or(earliest, |kind| {
            (earliest..self.stages.len()).find(|&stage| self.stages[stage] == kind).unwrap_or_else(
                || {
                    self.stages.push(kind);
                    self.stages.len() - 1
                },
            )
        });
        self.calls.push((call, stage));
    }

    /// Whether a register is a key or the time, which every engine passes on under its own name.
    fn is_carried(&self, register: usize) -> bool {
        self.input.key_columns.contains(&register)
            || self.input.schema.position(&self.time_name) == Some(register)
    }

    /// The registers that the stages after `stage` need from it or before it.
    fn passed_on(&self, stage: usize, results: &[Item]) -> Vec<usize> {
        let later = self
            .calls
            .iter()
            .filter(|call| call.1 > stage)
            .map(|call| &call.0)
            .chain(results.iter().map(|item| &item.formula));
        let mut needed: Vec<usize> = later
            .flat_map(BoundExpr::columns)
            .filter(|&register| {
                self.stage_of(register) <= Some(stage) && !self.is_carried(register)
            })
            .collect();
        needed.sort_unstable();
        needed.dedup();
        needed
    }

    /// A formula as code for a stage, which is given the registers `received` as `col_0_` and so
    /// on.
    fn code(&self, formula: &BoundExpr, received: &[usize]) -> Expr {
        let operands = || formula.operands().iter().map(|operand| self.code(operand, received));
        match formula {
            BoundExpr::Column(register) => {
                match (
                    received.iter().position(|known| known == register),
                    self.stage_of(*register),
                ) {
                    (Some(position), _) => Expr::name(&format!("col_{position}_")),
                    (None, Some(_)) => self.code(&self.calls[register - self.width()].0, received),
                    (None, None) => Expr::name(&self.input.schema.names()[*register]),
                }
            }
            BoundExpr::Call { function, .. } => Expr::call(function.clone(), operands().collect()),
            BoundExpr::Form { template, .. } => {
                let mut code = Expr::clone(template);
                code.operands_mut()
                    .into_iter()
                    .zip(operands())
                    .for_each(|(place, operand)| *place = operand);
                code
            }
            BoundExpr::Const(value) => Expr::constant(value.clone()),
            _ => Expr::omitted(),
        }
    }

    /// An empty column of each register's type. A value that no trial shows is taken for a DOUBLE.
    fn trial(&self, host: &mut dyn Host) -> Vec<Column> {
        let mut columns = self.input.schema.columns().to_vec();
        for (call, _) in &self.calls {
            let registers = Frame::from_pairs(
                columns.iter().enumerate().map(|(at, column)| (at.to_string(), column.clone())),
            )
            .unwrap_or_default();
            let mut flat = Flat::new(columns.len());
            let streamed = flat.add(host, call).and_then(|value| {
                let (_, trial) =
                    Program::new(host, flat, &crate::sql::Relation::new(&registers, &[]))?;
                value.evaluate(host, &trial)
            });
            let value = streamed
                .or_else(|_| call.evaluate(host, &columns))
                .and_then(|value| value.to_column());
            columns.push(
                value
                    .ok()
                    .filter(|column| !matches!(column.ty(), Type::Void | Type::Any))
                    .map_or(Column::empty(Type::Double), |column| column.slice(0..0)),
            );
        }
        columns
    }
}

fn create(call: &mut Call) -> Result<Value> {
    let on_clock = call.flag("useSystemTime")?;
    let input = SoleInput::new(call, on_clock || !call.given("timeColumn"))?;
    let time_name = call
        .get("timeColumn", Call::string)?
        .filter(|_| !on_clock)
        .unwrap_or_else(|| "datatime".into());
    let (codes, mut flat) =
        (call.code("metrics")?, Flat::new(input.schema.width()).writing_out_all());
    let mut results = Metrics::bind(call.host, &codes, &input.relation())?.items;
    for item in &mut results {
        item.formula = flat.add(call.host, &item.formula)?;
    }
    let mut plan = Plan { input, time_name, calls: Vec::new(), stages: Vec::new() };
    for listed in &flat.calls {
        let (kind, call) = classify(listed)?;
        plan.add(kind, call);
    }
    if plan.stages.is_empty() {
        plan.stages.push(Kind::State);
    }
    if plan.stages != [Kind::State] && !on_clock && !call.given("timeColumn") {
        bail!("timeColumn is needed unless useSystemTime is true");
    }
    let (prefix, types) = (call.string(0)?, plan.trial(call.host));
    let mut output = call.arg("outputTable").clone();
    for stage in (0..plan.stages.len()).rev() {
        output = build(call, &plan, stage, &results, &types, output).inspect_err(|_| {
            let streams = Streams::of(call.host);
            (stage + 1..plan.stages.len()).for_each(|made| {
                drop(streams.engines.lock().shift_remove(&format!("{prefix}{made}")))
            });
        })?;
    }
    Ok(output)
}

/// Makes one stage's engine, which writes to `output`.
fn build(
    call: &mut Call,
    plan: &Plan,
    stage: usize,
    results: &[Item],
    types: &[Column],
    output: Value,
) -> Result<Value> {
    let (kind, is_last) = (plan.stages[stage], stage + 1 == plan.stages.len());
    let received =
        stage.checked_sub(1).map_or(Vec::new(), |before| plan.passed_on(before, results));
    let keys = plan.input.keys.values().schema();
    let dummy = match stage.checked_sub(1).map(|before| plan.stages[before]) {
        None => plan.input.schema.clone(),
        Some(before) => {
            let time = vec![(plan.time_name.clone(), Column::empty(plan.input.time_type))];
            let keys: Vec<_> =
                keys.iter().map(|(name, column)| (name.to_owned(), column.clone())).collect();
            let values = received
                .iter()
                .enumerate()
                .map(|(at, &register)| (format!("col_{at}_"), types[register].clone()))
                .collect();
            Frame::from_pairs(
                if before == Kind::State { [keys, time, values] } else { [time, keys, values] }
                    .concat(),
            )?
        }
    };
    let mut metrics: Vec<Expr> = match kind {
        _ if is_last => Vec::new(),
        Kind::State if dummy.position(&plan.time_name).is_some() => {
            vec![Expr::name(&plan.time_name)]
        }
        Kind::State => vec![Expr::call(call.host.intrinsic(Intrinsic::Now), Vec::new())],
        Kind::Across => keys.names().iter().map(|name| Expr::name(name)).collect(),
        Kind::Rolling { .. } => Vec::new(),
    };
    if is_last {
        let aliased = |item: &Item| ExprKind::Alias {
            value: plan.code(&item.formula, &received).into(),
            names: item.names.iter().map(|name| name.as_str().into()).collect(),
        };
        metrics.extend(results.iter().map(|item| Expr::from(aliased(item))));
    } else {
        metrics.extend(
            plan.passed_on(stage, results)
                .into_iter()
                .map(|register| plan.code(&BoundExpr::Column(register), &received)),
        );
    }
    let constructor = match kind {
        Kind::State => Intrinsic::ReactiveStateEngine,
        Kind::Across => Intrinsic::CrossSectionalEngine,
        Kind::Rolling { .. } if call.given("sessionBegin") => Intrinsic::DailyTimeSeriesEngine,
        Kind::Rolling { .. } => Intrinsic::TimeSeriesEngine,
    };
    let constructor = call.host.intrinsic(constructor);
    let name = format!("{}{stage}", call.string(0)?);
    let argument = |(parameter, _): (&str, bool)| match (parameter, kind) {
        ("name", _) => name.as_str().into(),
        ("metrics", _) => Value::tuple(metrics.iter().cloned().map(Value::from).collect()),
        ("dummyTable", _) => dummy.clone().into(),
        ("outputTable", _) => output.clone(),
        ("windowSize", Kind::Rolling { window, .. }) => window.into(),
        ("step", Kind::Rolling { step, .. }) => step.into(),
        ("useSystemTime", _) => plan.input.stamps_arrival().into(),
        // Grouping a batch by key would put its times out of order for the next engine.
        ("keepOrder", _) if !is_last => true.into(),
        (name, _) => call.arg(name).clone(),
    };
    if !is_last && kind == Kind::Across && call.given("contextByColumn") {
        bail!("contextByColumn is supported only when the last engine is the cross-sectional one");
    }
    let mut args: Vec<Value> = constructor.parameters().into_iter().map(argument).collect();
    call.host.call(&constructor, &mut args)
}
