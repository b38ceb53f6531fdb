//! The driver's side of `mr`, `peach` and their kin: calls leave as tasks, and their results are
//! taken in order.

use std::ops::Range;
use std::sync::Arc;

use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::Cluster;
use super::task::{Outcome, Said, Setting};
use super::wire::{self, Reader, Side, Writer};
use crate::error::Result;
use crate::function::{Function, Host};
use crate::sql::DataSource;
use crate::value::Value;

/// Calls of one function, none of which depends on another.
pub struct Calls<'a> {
    pub function: &'a Function,
    pub count: usize,
    /// The first argument is a data source, and the function gets what that reads.
    pub reads_sources: bool,
    /// Asked once for each call, in order.
    pub arguments: &'a mut dyn FnMut(usize) -> Vec<Value>,
}

type Take<'a> = &'a mut dyn FnMut(&mut dyn Host, Value) -> Result<()>;

impl Calls<'_> {
    /// Gives `take` each result in order, up to the first failure. The calls are tasks if there is
    /// a cluster.
    pub fn run(self, host: &mut dyn Host, take: Take) -> Result<()> {
        let runtime = host.runtime().clone();
        match runtime.cluster.get() {
            Some(cluster) if self.count > 0 => self.run_on(cluster, host, take),
            _ => self.run_here(host, take),
        }
    }

    pub fn run_here(self, host: &mut dyn Host, take: Take) -> Result<()> {
        for position in 0..self.count {
            host.poll()?;
            let result = call(host, self.function, (self.arguments)(position), self.reads_sources)?;
            take(host, result)?;
        }
        Ok(())
    }

    fn run_on(mut self, cluster: &Cluster, host: &mut dyn Host, take: Take) -> Result<()> {
        // The driver's own numbers stay as they are unless a task draws some.
        let seed = host.runtime().random.lock().clone().next_u64();
        // It holds the leases on the tables.
        let setting = Setting::of(host, self.reads_sources, seed)?;
        let mut common = Writer::new(host, Side::Driver);
        common.put(&setting)?;
        common.put(self.function)?;
        let sent = common.put_mentioned(host, &Default::default())?;
        common.put_functions(host)?;
        let common = Arc::new(common.finish());

        // A data source is worth a task. Other calls may be tiny, and share the tasks of one round.
        let share =
            if self.reads_sources { 1 } else { self.count.div_ceil(cluster.tasks_per_round()) };
        let mut starts = (0..self.count).step_by(share).peekable();
        while starts.peek().is_some() {
            let mut tasks = Vec::new();
            for start in starts.by_ref().take(cluster.tasks_per_round()) {
                tasks.push(self.task(host, start..self.count.min(start + share), &sent)?);
            }
            let label = self.function.name().to_owned();
            for outcome in cluster.run(host, label, common.clone(), tasks)? {
                accept(host, &outcome, seed, take)?;
            }
        }
        Ok(())
    }

    fn task(
        &mut self,
        host: &mut dyn Host,
        calls: Range<usize>,
        sent: &wire::Sent,
    ) -> Result<Vec<u8>> {
        let mut task = Writer::new(host, Side::Driver);
        task.put(&calls)?;
        for position in calls {
            host.poll()?;
            let mut arguments = (self.arguments)(position);
            if self.reads_sources {
                arguments[0] = wire::with_memory_read(host, &arguments[0])?;
            }
            task.put_arguments(&arguments)?;
        }
        task.put_mentioned(host, sent)?;
        Ok(task.finish())
    }
}

/// Does what the task would have done here, but for its calls.
fn accept(host: &mut dyn Host, outcome: &[u8], seed: u64, take: Take) -> Result<()> {
    let Outcome { said, has_drawn, results, failure } =
        Reader::new(host, Side::Driver, outcome).get()?;
    for line in said {
        match line {
            Said::Printed(text) => host.print(&text)?,
            Said::Logged(text) => host.log(&text),
        }
    }
    if has_drawn {
        *host.runtime().random.lock() = Xoshiro256PlusPlus::seed_from_u64(!seed);
    }
    results.into_iter().try_for_each(|result| take(host, result))?;
    failure.map_or(Ok(()), Err)
}

/// One call, in whichever process makes it.
pub(super) fn call(
    host: &mut dyn Host,
    function: &Function,
    mut arguments: Vec<Value>,
    reads_source: bool,
) -> Result<Value> {
    if reads_source {
        arguments[0] = DataSource::read(host, &arguments[0])?;
    }
    host.call(function, &mut arguments)
}
