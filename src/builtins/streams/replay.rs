//! Replaying history.

use crate::column::{Column, Scalar};
use crate::error::{Result, bail};
use crate::function::{Call, Intrinsic, builtins};
use crate::ir::query::{Query, Select, Source};
use crate::ir::{Expr, ExprKind};
use crate::kernels::groups::Groups;
use crate::sql::{self, DataSource, QueryReader};
use crate::stream::replay::{Pace, Replay, Track};
use crate::value::{Table, Value};

builtins! {
    /// Appends the rows of tables or data sources to other tables in time order: one to one, a
    /// tuple to a tuple, a tuple to one, or a dictionary to one merged stream for `streamFilter`.
    /// `replayRate` is rows a second, or without `absoluteRate` how many times faster than the
    /// data; left out, it is full speed. `parallelLevel` has no effect.
    /// > a = table(09:30:00 + 0 2 as time, 1 3 as qty); b = table([09:30:01] as time, [2] as qty)
    /// > out = table(1:0, `time`qty, [SECOND, INT]); replay([a, b], out, `time, `time); out.qty
    /// [1,2,3]
    "replay(inputTables, outputTables, [dateColumn], [timeColumn], [replayRate: integer], \
        [absoluteRate = true], [parallelLevel = 1], [sortColumns: strings], \
        [preciseRate = false]) -> nothing", Effect, replay;
    /// Splits a query into data sources for `replay`: one for each value of `dateColumn`, or with
    /// `timeRepartitionSchema` one for each part of each day.
    /// > t = table(2024.03.01 + 0 0 1 as day, 3 1 4 as qty)
    /// > size(replayDS(<select * from t>, `day))
    /// 2
    "replayDS(sqlObj: code, [dateColumn: string], [timeColumn], [timeRepartitionSchema]) -> tuple",
        Volatile, replay_sources;
}

fn output(call: &Call, value: &Value) -> Result<Table> {
    match value
        .as_str()
        .and_then(|name| call.runtime().shared.read().get(name).cloned())
        .as_ref()
        .unwrap_or(value)
    {
        Value::Table(table) => Ok(table.clone()),
        _ => Err(call.wrong(1, "a table, the name of a shared one, or a tuple of them")),
    }
}

fn replay(call: &mut Call) -> Result<Value> {
    let is_source_list =
        |value: &Value| value.items().iter().all(|item| item.as_object::<DataSource>().is_some());
    let inputs: Vec<(Option<Scalar>, Value)> = match call.arg(0) {
        Value::Dict(inputs) => inputs
            .read()
            .entries
            .iter()
            .map(|(label, input)| (Some(label.clone()), input.clone()))
            .collect(),
        one if is_source_list(one) => vec![(None, one.clone())],
        several => several.items().into_iter().map(|input| (None, input)).collect(),
    };
    let outputs =
        call.arg(1).items().iter().map(|value| output(call, value)).collect::<Result<Vec<_>>>()?;
    if outputs.len() != 1
        && (outputs.len() != inputs.len() || inputs.iter().any(|input| input.0.is_some()))
    {
        bail!("outputTables must be one table, or one for each of a tuple of inputs");
    }
    let track = |(position, (label, input)): (usize, (Option<Scalar>, Value))| {
        let name = |parameter: &str| match (call.arg(parameter), &label) {
            (Value::Dict(names), Some(label)) => {
                names.read().entries.get(label).and_then(Value::as_str).map(str::to_owned)
            }
            (Value::Vector(names), _) => Some(names.get(position).to_string()),
            (name, _) => name.as_str().map(str::to_owned),
        };
        let mut time_names: Vec<String> = [name("dateColumn"), name("timeColumn")]
            .into_iter()
            .flatten()
            .filter(|name| !name.is_empty())
            .collect();
        time_names.dedup();
        Track {
            parts: input.items().into(),
            time_names,
            label,
            output: position.min(outputs.len() - 1),
        }
    };
    let tracks: Vec<Track> = inputs.into_iter().enumerate().map(track).collect();
    let pace = match call
        .optional("replayRate", Call::int)?
        .and_then(|rate| usize::try_from(rate).ok())
        .filter(|&rate| rate > 0)
    {
        None => Pace::FullSpeed,
        Some(rate) if call.flag("preciseRate")? => Pace::Exact(rate),
        Some(rate) if call.flag("absoluteRate")? => Pace::RowsPerSecond(rate),
        Some(rate) => Pace::Faster(rate),
    };
    let needs_times = matches!(pace, Pace::Exact(_) | Pace::Faster(_))
        || tracks.iter().any(|track| track.label.is_some());
    if needs_times && tracks.iter().any(|track| track.time_names.is_empty()) {
        bail!("this kind of replay needs dateColumn or timeColumn for every input");
    }
    let tie_breaks = call.optional("sortColumns", Call::strings)?.unwrap_or_default();
    Replay { tracks, outputs, pace, tie_breaks }.run(call.host).map(|()| Value::Nothing)
}

fn replay_sources(call: &mut Call) -> Result<Value> {
    let Value::Code(code) = call.arg(0).clone() else {
        return Err(call.wrong(0, "the metacode of a select"));
    };
    let ExprKind::Query(query) = &code.kind else {
        return Err(call.wrong(0, "the metacode of a select"));
    };
    let Query::Select(select) = &**query else {
        return Err(call.wrong(0, "the metacode of a select"));
    };
    let mut select = Select::clone(select);
    // A source may be read by a job, which has no variables, so the table is looked up now.
    let Some(Source::Table { table, alias }) = &mut select.from else {
        bail!("the query must read one table")
    };
    let (source, label) = (call.host.evaluate(table)?, table.label().cloned());
    let Value::Table(schema) = &source else { bail!("the query must read one table") };
    let date = call
        .optional("dateColumn", Call::string)?
        .unwrap_or_else(|| schema.schema().names()[0].clone());
    (*table, *alias) = (Expr::constant(source.clone()), alias.take().or(label));
    for filter in &mut select.filters {
        sql::freeze_variables(call.host, filter, &schema.schema());
    }
    let builtin = |intrinsic, args| Expr::call(call.host.intrinsic(intrinsic), args);
    let is_instant = schema.schema().column(&date)?.ty().has_date()
        && schema.schema().column(&date)?.ty().has_time();
    let day = if is_instant {
        builtin(Intrinsic::ToDate, vec![Expr::name(&date)])
    } else {
        Expr::name(&date)
    };
    let mut spans = vec![Vec::new()];
    if let Some(cuts) = call.optional("timeRepartitionSchema", Call::column)? {
        let time = builtin(
            Intrinsic::Cast,
            vec![
                Expr::name(&call.string("timeColumn")?),
                Expr::constant(cuts.column_type().code()),
            ],
        );
        spans.resize(cuts.len() + 1, Vec::new());
        for (span, cut) in cuts.scalars().enumerate() {
            spans[span]
                .push(builtin(Intrinsic::Lt, vec![time.clone(), Expr::constant(cut.clone())]));
            spans[span + 1].push(builtin(Intrinsic::Ge, vec![time.clone(), Expr::constant(cut)]));
        }
    }
    let equal = call.host.intrinsic(Intrinsic::Eq);
    let distinct_days = Select {
        items: vec![Expr::constant(1)],
        from: select.from.clone(),
        filters: select.filters.clone(),
        group_by: vec![day.clone()],
        ..Select::default()
    };
    let days = sql::execute(call.host, &Query::Select(Box::new(distinct_days)))?;
    let days: Column = DataSource::rows_of(call.host, &days)?.columns()[0].clone();
    let mut sources = Vec::new();
    for value in days.take(&Groups::sorted(std::slice::from_ref(&days))?.firsts).scalars() {
        for span in &spans {
            let mut part = select.clone();
            part.filters.splice(
                0..0,
                [Expr::call(equal.clone(), vec![day.clone(), Expr::constant(value.clone())])],
            );
            part.filters.extend(span.iter().cloned());
            let part = Query::Select(Box::new(part));
            sources.push(DataSource::value(format!("{code} on {value}"), QueryReader(part)));
        }
    }
    Ok(Value::tuple(sources))
}
