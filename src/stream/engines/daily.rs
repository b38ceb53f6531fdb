//! The time-series engine on steps that repeat each day: trading sessions, or buckets with chosen
//! edges.

use super::time_series::{self, is_closed_right};
use crate::column::calendar::NANOS_PER_DAY;
use crate::column::{NULL_I64, Type, memory};
use crate::error::{Result, bail};
use crate::function::{Call, Intrinsic, builtins};
use crate::stream::operator::{DayStep, Grid, SoleInput};
use crate::value::Value;

builtins! {
    /// As `createTimeSeriesEngine`, with windows only inside each day's sessions. Rows before a
    /// session join its first window, and rows after the day's last session are discarded.
    /// > trades = table(09:30:00 + [-20, 10, 70] as time, 3 1 4 as qty)
    /// > out = table(1:0, `time`total, [SECOND, LONG])
    /// > e = createDailyTimeSeriesEngine("e", 60, 60, <sum(qty)>, trades, out, `time,
    /// >     sessionBegin=09:30:00, sessionEnd=11:30:00)
    /// > e.append!(trades); out.total
    /// [4]
    "createDailyTimeSeriesEngine(name: string, windowSize, step, metrics: code|tuple, \
        dummyTable: table, outputTable, [timeColumn], [useSystemTime: bool = false], [keyColumn], \
        [garbageSize], [updateTime], [useWindowStartTime], [roundTime = true], [snapshotDir], \
        [snapshotIntervalInMsgCount], [fill = 'none'], [sessionBegin], [sessionEnd], \
        [mergeSessionEnd = false], [forceTriggerTime], [raftGroup], [forceTriggerSessionEndTime], \
        [keyPurgeFreqInSec], [closed = 'left'], [outputElapsedMicroseconds = false], [subWindow], \
        [parallelism = 1], [acceptedDelay = 0], [outputHandler], [msgAsTable = false], \
        [keyPurgeDaily = true], [mergeLastWindow = false], [mergeSession]) -> table", Effect, daily,
        intrinsic = Intrinsic::DailyTimeSeriesEngine;
    /// Makes an engine that aggregates each key's rows between the times of day in `timeCutPoints`.
    /// A bucket is output as soon as a row in its last minute or second comes.
    /// > trades = table(2024.03.01T09:30:00.000 + 60000 * 0 3 7 as time, 3 1 4 as qty)
    /// > out = table(1:0, `time`total, [TIMESTAMP, LONG])
    /// > e = createTimeBucketEngine("e", 09:30m + 0 5 30, <sum(qty)>, trades, out, `time)
    /// > e.append!(trades); out.total
    /// [4]
    "createTimeBucketEngine(name: string, timeCutPoints, metrics: code|tuple, dummyTable: table, \
        outputTable, timeColumn, [keyColumn], [useWindowStartTime], [closed = 'left'], \
        [fill = 'none'], [keyPurgeFreqInSec = -1], [outputElapsedMicroseconds = false], \
        [parallelism = 1], [outputHandler], [msgAsTable = false], [snapshotDir], \
        [snapshotIntervalInMsgCount]) -> table", Effect, buckets;
}

/// The length of a day in steps of the input's time.
fn day_length(input: &SoleInput) -> Result<i64> {
    if !input.time_type.has_time() {
        bail!("timeColumn must have a time of day, which {} has not", input.time_type);
    }
    Ok(NANOS_PER_DAY / input.tick_nanos())
}

/// Times of day in steps of the input's time, and the length of their own unit in those steps.
fn times_of_day(call: &Call, name: &str, input: &SoleInput) -> Result<(Vec<i64>, i64)> {
    let times = call.column(name)?;
    let unit = times
        .ty()
        .tick_nanos()
        .filter(|_| times.ty().is_time_of_day())
        .map(|unit| unit / input.tick_nanos());
    match (unit, times.to_i64s()) {
        (Some(unit @ 1..), Ok(values)) if !values.is_empty() && !values.contains(&NULL_I64) => {
            Ok((values.iter().map(|value| value * unit).collect(), unit))
        }
        _ => Err(call.wrong(name, "times of day that are no finer than timeColumn")),
    }
}

/// Each session's start and end, counted from the midnight before the first.
fn sessions(call: &Call, input: &SoleInput, day: i64) -> Result<Vec<(i64, i64)>> {
    let (begins, ends) = match (call.given("sessionBegin"), call.given("sessionEnd")) {
        (false, false) => return Ok(vec![(0, day)]),
        _ => (
            times_of_day(call, "sessionBegin", input)?.0,
            times_of_day(call, "sessionEnd", input)?.0,
        ),
    };
    if begins.len() != ends.len() {
        bail!("sessionBegin and sessionEnd must have the same length");
    }
    let mut given: Vec<(i64, i64)> = begins.into_iter().zip(ends).collect();
    // A session that is written as two, either side of midnight, is the day's first.
    if let [(0, morning), .., (evening, 0)] = given[..] {
        given[0] = (evening, morning);
        given.pop();
    }
    let (mut sessions, mut reached) = (Vec::new(), 0);
    for (begin, end) in given {
        let begin = reached + (begin - reached).rem_euclid(day);
        reached = begin + (end - begin - 1).rem_euclid(day) + 1;
        sessions.push((begin, reached));
    }
    if reached - sessions[0].0 > day {
        bail!("the sessions must be in order and fit in one day");
    }
    Ok(sessions)
}

fn daily(call: &mut Call) -> Result<Value> {
    let input = SoleInput::new(call, call.flag("useSystemTime")?)?;
    let (day, uniform) = (day_length(&input)?, time_series::uniform(call, &input)?);
    let sessions = sessions(call, &input, day)?;
    let (merges_end, merges_last) = (call.flag("mergeSessionEnd")?, call.flag("mergeLastWindow")?);
    let joined = call
        .get("mergeSession", Call::column)?
        .map(|flags| flags.to_i64s().map(|flags| flags.into_owned()))
        .transpose()?;
    if joined.as_ref().is_some_and(|joined| joined.len() + 1 != sessions.len()) {
        bail!("mergeSession must have one flag for each gap between sessions");
    }
    if merges_last && uniform.part.is_some() {
        bail!("mergeLastWindow cannot be used with subWindow");
    }
    let (length, shift) = (uniform.length, i64::from(uniform.closed_right));
    memory::check_rows(
        sessions.iter().map(|(begin, end)| ((end - begin) / length) as usize).sum(),
        size_of::<DayStep>(),
    )?;
    let (first_begin, last_end) = (sessions[0].0, sessions[sessions.len() - 1].1);
    // With a night session, the day turns over in the gap before it. Rows in that gap are
    // discarded.
    let offset = if last_end > day { last_end - day + i64::from(merges_end) } else { 0 };
    let (mut steps, mut ordinal, mut carried) = (Vec::<DayStep>::new(), 0, 0);
    for (index, &(begin, end)) in sessions.iter().enumerate() {
        let continues =
            joined.as_ref().is_some_and(|joined| joined.get(index).is_some_and(|&flag| flag > 0));
        let mut start = begin;
        while start < end {
            let mut stop = end.min(start + length - carried);
            if merges_last && !continues && end - stop < length {
                stop = end;
            }
            let from = steps
                .last()
                .map_or(if offset > 0 { first_begin } else { 0 }, |before| before.takes.1 + 1);
            let to = stop - 1 + if stop == end && merges_end && !continues { 1 } else { shift };
            let session_end = (stop == end && !continues).then_some(end);
            let step = DayStep {
                start,
                end: stop,
                takes: (from, to),
                complete_at: None,
                ordinal,
                session_end,
            };
            match steps.last_mut() {
                // A window that the end of a merged session cut short goes on in the next.
                Some(before) if carried > 0 => {
                    *before = DayStep {
                        start: before.start,
                        takes: (before.takes.0, to),
                        ordinal: before.ordinal,
                        ..step
                    }
                }
                _ => {
                    steps.push(step);
                    ordinal += 1;
                }
            }
            carried = if continues && stop == end { (carried + stop - start) % length } else { 0 };
            start = stop;
        }
        ordinal = if continues { ordinal } else { 0 };
    }
    if let Some((from, to)) = uniform.part {
        for step in &mut steps {
            (step.start, step.end) = (step.start + from, step.end.min(step.start + to));
            step.takes = (step.start + shift, step.end - 1 + shift);
        }
    }
    time_series::create(call, "DailyTimeSeriesEngine", input, Grid::Daily { steps, day, offset })
}

fn buckets(call: &mut Call) -> Result<Value> {
    let input = SoleInput::new(call, false)?;
    let (day, (cuts, unit)) = (day_length(&input)?, times_of_day(call, "timeCutPoints", &input)?);
    let ty = call.column("timeCutPoints")?.ty();
    if cuts.len() < 2
        || !cuts.is_sorted_by(|a, b| a < b)
        || !matches!(ty, Type::Minute | Type::Second)
    {
        bail!("timeCutPoints must be at least two ascending MINUTE or SECOND values");
    }
    let closed_right = is_closed_right(call)?;
    let bucket = |edges: &[i64]| {
        let (start, end) = (edges[0], edges[1]);
        let takes = if closed_right { (start + 1, end) } else { (start, end - unit) };
        DayStep { start, end, takes, complete_at: Some(takes.1), ordinal: 0, session_end: None }
    };
    let steps = cuts.windows(2).map(bucket).collect();
    time_series::create(call, "TimeBucketEngine", input, Grid::Daily { steps, day, offset: 0 })
}
