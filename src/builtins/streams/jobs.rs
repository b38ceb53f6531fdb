//! Batch jobs, and waiting.

use std::sync::Arc;

use super::status::{Record, table, timestamp};
use crate::column::calendar::NANOS_PER_MILLI;
use crate::column::{Scalar, Type};
use crate::error::{Result, bail};
use crate::function::{Call, builtins};
use crate::stream::jobs::{self, Job};
use crate::stream::subscription::NODE_ALIAS;
use crate::stream::{Streams, scheduler};
use crate::value::Value;

builtins! {
    /// Waits `X` milliseconds while timers and jobs go on. On the virtual clock it takes no real time.
    "sleep(X)", Effect, |call| {
        let millis = Some(call.float(0)?).filter(|&millis| millis >= 0.0).ok_or_else(|| call.wrong(0, "zero or more"))?;
        let deadline = call.runtime().clock.utc_nanos().saturating_add((millis * NANOS_PER_MILLI as f64) as i64);
        scheduler::sleep_until(call.host, deadline).map(|()| Value::Nothing)
    };
    /// Calls a function in the background, and returns the job's id. A run waits for its jobs, and fails if one does.
    "submitJob(jobId, jobDesc, jobDef, [args...])", Effect, |call| submit(call, 2);
    /// As `submitJob`. The priority and parallelism have no effect.
    "submitJobEx(jobId, jobDesc, priority, parallelism, jobDef, [args...])", Effect, |call| submit(call, 4);
    /// A job's result. If the job is still running this fails, or with `blocking` waits.
    "getJobReturn(jobId, [blocking=false])", Volatile, |call| {
        let job = find(call, &call.string(0)?)?;
        if call.optional(1, Call::bool)?.unwrap_or(false) {
            job.wait(call.host)?;
        }
        job.result().unwrap_or_else(|| bail!("the job '{}' has not finished: pass blocking=true to wait for it", job.id))
    };
    /// A one-row table with a job's times and its error, if any.
    "getJobStatus(jobId)", Volatile, |call| table(&record(None), &[record(Some(&*find(call, &call.string(0)?)?))]);
    /// The status of all jobs, or of the last `n`.
    "getRecentJobs([n])", Volatile, |call| {
        let latest = Streams::of(call.host).jobs.latest(call.optional(0, Call::positive)?.unwrap_or(usize::MAX));
        table(&record(None), &latest.iter().map(|job| record(Some(job))).collect::<Vec<_>>())
    };
    /// Stops jobs at their next loop iteration or sleep. An unknown id is ignored.
    "cancelJob(jobId)", Effect, |call| {
        call.strings(0)?.iter().filter_map(|id| find(call, id).ok()).for_each(|job| job.cancel());
        Ok(Value::Nothing)
    };
}

fn submit(call: &mut Call, function: usize) -> Result<Value> {
    let (id, description, args) =
        (call.string(0)?, call.string(1)?, call.args[function + 1..].to_vec());
    let function = call.function(function)?;
    Ok(jobs::submit(call.host, &id, description, function, args)?.into())
}

fn find(call: &Call, id: &str) -> Result<Arc<Job>> {
    Streams::of(call.host).jobs.find(id)
}

fn record(job: Option<&Job>) -> Record {
    let outcome = job.and_then(Job::ending);
    let (id, started) = (job.map_or("", |job| &job.id), timestamp(job.map(|job| job.started)));
    vec![
        ("node", NODE_ALIAS.into()),
        ("userID", "admin".into()),
        ("jobId", id.into()),
        ("rootJobId", id.into()),
        ("jobDesc", job.map_or("", |job| &job.description).into()),
        ("priority", 4.into()),
        ("parallelism", 1.into()),
        ("clientIp", Scalar::null(Type::IpAddr)),
        ("clientPort", Scalar::null(Type::Int)),
        ("receivedTime", started.clone()),
        ("startTime", started),
        ("endTime", timestamp(outcome.as_ref().map(|outcome| outcome.0))),
        (
            "errorMsg",
            outcome
                .and_then(|outcome| outcome.1)
                .map(|error| error.to_string())
                .unwrap_or_default()
                .into(),
        ),
    ]
}
