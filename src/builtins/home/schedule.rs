//! Jobs that run at set times of the day.

use crate::builtins::streams::status::{Record, table_of};
use crate::builtins::streams::tuning::within;
use crate::column::{NULL_I64, Scalar, Type};
use crate::error::{Result, bail};
use crate::function::{Call, builtins};
use crate::io::stored_function::StoredFunction;
use crate::kernels::wildcards::Wildcards;
use crate::runtime::clients::ADMIN;
use crate::stream::jobs::schedule::{self, Frequency, ScheduledJob, Timetable};
use crate::value::Value;

const LEAST_GAP_MINUTES: i64 = 5;

builtins! {
    /// Stores a job in the home folder, and returns its id. It runs at some minutes of each day
    /// ('D'), of some weekdays from 0 for Sunday ('W') or of some days of the month ('M'), while
    /// this process lives and whenever the folder is served. `onComplete` gets the run's id, the
    /// description, whether it succeeded, and its result or error. `priority` and `parallelism`
    /// have no effect.
    /// > id = scheduleJob("stamp", "", def(): now(), 17:00m, today(), today() + 30, 'D')
    /// > sleep(8 * 3600 * 1000); getJobReturn(id)
    /// 2024.01.02T17:00:00.000
    "scheduleJob(jobId: string, jobDesc: string, jobFunc: function, scheduleTime: times, \
        startDate: time, endDate: time, frequency: strings, [days: numbers], \
        [onComplete: function], [priority: integer = 4], [parallelism: integer = 2]) -> STRING",
        Effect, add;
    /// A table of the home folder's scheduled jobs, or of those whose ids fit a pattern with `%`
    /// and `?`.
    /// > id = scheduleJob("stamp", "", now, 17:00m 09:00m, today(), today() + 30, 'W', 1 5)
    /// > select scheduledTime, days from getScheduledJobs("st%")
    /// scheduledTime days
    /// ------------- ----
    /// 09:00m 17:00m 1 5
    "getScheduledJobs([jobIdPattern: string = '%']) -> table", Volatile, list;
    /// Removes a scheduled job. A run that has started goes on.
    /// > id = scheduleJob("stamp", "", now, 17:00m, today(), today() + 30, 'D')
    /// > deleteScheduledJob(id); size(getScheduledJobs())
    /// 0
    "deleteScheduledJob(jobId: string) -> nothing", Effect,
        |call| schedule::remove(call.host, &call.string(0)?).map(|()| Value::Nothing);
    /// Lets the jobs that earlier processes scheduled run in this one, as a server does by itself.
    /// It returns how many there are.
    /// > vaquita::startScheduledJobs()
    /// 0
    "vaquita::startScheduledJobs() -> INT", Effect,
        |call| schedule::start_stored(call.host).map(Value::from);
}

fn ascending(call: &Call, name: &str, is_valid: fn(Type) -> bool, what: &str) -> Result<Vec<i64>> {
    let values = call.column(name)?;
    if !is_valid(values.ty()) || !values.is_flat() || values.is_empty() {
        return Err(call.wrong(name, what));
    }
    let mut values = values.to_i64s()?.into_owned();
    values.sort_unstable();
    if values[0] == NULL_I64 { Err(call.wrong(name, what)) } else { Ok(values) }
}

fn timetable(call: &Call) -> Result<Timetable> {
    let minutes = ascending(call, "scheduleTime", |ty| ty == Type::Minute, "one or more MINUTEs")?;
    if minutes.windows(2).any(|pair| pair[1] - pair[0] < LEAST_GAP_MINUTES) {
        bail!("the times in scheduleTime must be at least {LEAST_GAP_MINUTES} minutes apart");
    }
    let day = |name: &str| {
        let date = Some(call.scalar(name)?).filter(|date| date.ty() == Type::Date);
        date.and_then(Scalar::as_i64).ok_or_else(|| call.wrong(name, "a DATE"))
    };
    let (first_day, last_day) = (day("startDate")?, day("endDate")?);
    if first_day > last_day {
        bail!("startDate must not be after endDate");
    }
    // Scripts close the quote, as in `W`, which adds an empty string.
    let letter = call.strings("frequency")?.concat();
    let named = Frequency::NAMES.iter().find(|(name, _)| name.eq_ignore_ascii_case(&letter));
    let Some(&(_, frequency)) = named else { return Err(call.wrong("frequency", "D, W or M")) };
    let (allowed, what) = match frequency {
        Frequency::Daily => {
            return Ok(Timetable { minutes, first_day, last_day, frequency, days: Vec::new() });
        }
        Frequency::Weekly => (0..=6, "one or more weekdays from 0 to 6"),
        Frequency::Monthly => (1..=31, "one or more days of the month from 1 to 31"),
    };
    let mut days = ascending(call, "days", Type::is_integral, what)?;
    days.dedup();
    if !days.iter().all(|day| allowed.contains(day)) {
        return Err(call.wrong("days", what));
    }
    Ok(Timetable { minutes, first_day, last_day, frequency, days })
}

fn add(call: &mut Call) -> Result<Value> {
    let (id, description) = (call.string("jobId")?, call.string("jobDesc")?);
    let (function, timetable) = (call.function("jobFunc")?, timetable(call)?);
    let on_complete = call.optional("onComplete", Call::function)?;
    if id.is_empty() {
        bail!("jobId cannot be empty");
    }
    if function.required() > 0 {
        bail!("jobFunc must need no arguments: give them in braces, as in f{{1, 2}}");
    }
    if on_complete.as_ref().is_some_and(|own| own.required() > 4 || own.parameters().len() < 4) {
        bail!("onComplete must take four arguments: jobId, jobDesc, success and result");
    }
    within(call, call.position("priority"), 0..=8)?;
    within(call, call.position("parallelism"), 0..=8)?;
    let function = StoredFunction::of(call.host, &function)?;
    let on_complete = on_complete.map(|own| StoredFunction::of(call.host, &own)).transpose()?;
    let job = ScheduledJob { id, description, function, on_complete, timetable };
    schedule::add(call.host, job).map(Value::from)
}

fn list(call: &mut Call) -> Result<Value> {
    let record = |job: Option<&ScheduledJob>| -> Record {
        let times = job.map(|job| &job.timetable);
        let date = |day: Option<i64>| Scalar::Int(Type::Date, day.unwrap_or(NULL_I64));
        let spaced = |ty: Type, values: Option<&Vec<i64>>| {
            let shown = values.into_iter().flatten().map(|&own| Scalar::Int(ty, own).to_string());
            Scalar::from(shown.collect::<Vec<_>>().join(" "))
        };
        vec![
            ("userId", ADMIN.into()),
            ("jobId", job.map_or("", |job| &job.id).into()),
            ("jobDesc", job.map_or("", |job| &job.description).into()),
            ("startDate", date(times.map(|times| times.first_day))),
            ("endDate", date(times.map(|times| times.last_day))),
            (
                "frequency",
                times.map_or("", |own| Frequency::NAMES[own.frequency as usize].0).into(),
            ),
            ("scheduledTime", spaced(Type::Minute, times.map(|times| &times.minutes))),
            ("days", spaced(Type::Int, times.map(|times| &times.days))),
        ]
    };
    let (pattern, mut jobs) = (call.string(0)?, schedule::all(call.runtime())?);
    let pattern = Wildcards::new(&pattern);
    jobs.retain(|job| pattern.matches(&job.id));
    table_of(&jobs, record)
}
