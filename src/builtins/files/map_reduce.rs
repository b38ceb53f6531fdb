//! Calling functions on each of some data sources, and combining what they give.

use crate::column::Scalar;
use crate::error::{Result, bail};
use crate::function::{Call, Function, Host, builtins};
use crate::scale::Calls;
use crate::sql::DataSource;
use crate::value::Value;

builtins! {
    /// Calls `mapFunc` on each data source in turn, combines the results with `reduceFunc`, and
    /// gives that, or the tuple of results, to `finalFunc`. On Spark each call is a task, unless
    /// `parallel` is false.
    /// > db = database("dfs://shop", VALUE, `A`B)
    /// > rows = table(`A`B as sym, 3 5 as lots)
    /// > trades = createPartitionedTable(db, rows, `trades, `sym).append!(rows)
    /// > mr(sqlDS(<select * from trades>), part -> sum(part.lots), add)
    /// 8
    "mr(ds: tuple, mapFunc: function, [reduceFunc: function], [finalFunc: function], \
        [parallel = true]) -> any", Volatile, once;
    /// Repeats `mr` to refine a value. `mapFunc` gets a source's data and the value, and
    /// `finalFunc` the value and the combined results, from which it makes the next value.
    /// `terminateFunc` is a number of rounds, or a test of the last two values. With `carryover`,
    /// `mapFunc` also gets what it put at the end of its last result, which is a tuple.
    /// > parts = sqlDS(<select * from table(3 5 as lots)>)
    /// > imr(parts, 1, def(part, n): n * sum(part.lots), add, def(old, new): new, 2)
    /// 64
    "imr(ds: tuple, initValue, mapFunc: function, [reduceFunc: function], [finalFunc: function], \
        [terminateFunc: function|integer], [carryover: bool = false]) -> any", Volatile, repeatedly;
    /// Returns true, and has no other effect: a data source is read whenever it is used.
    /// > cacheDS!(sqlDS(<select * from table(3 5 as lots)>))
    /// true
    "cacheDS!(ds: handle|tuple) -> BOOL", Volatile, |call| sources(call).map(|_| true.into());
    /// Reads data sources, and returns how many rows they have. Nothing is kept.
    /// > cacheDSNow(sqlDS(<select * from table(3 5 as lots)>))
    /// 2
    "cacheDSNow(ds: handle|tuple) -> INT", Volatile, count_rows;
    /// Has no effect, since no data source is cached.
    /// > isVoid(clearDSCacheNow(sqlDS(<select * from table(3 5 as lots)>)))
    /// true
    "clearDSCacheNow(ds: handle|tuple) -> nothing", Effect,
        |call| sources(call).map(|_| Value::Nothing), aliases = "clearDSCache!";
}

/// The arguments that `mr` and `imr` share.
struct Stages {
    sources: Vec<Value>,
    map: Function,
    reduce: Option<Function>,
    last: Option<Function>,
    /// Scripts turn this off for a function that writes.
    is_parallel: bool,
}

impl Stages {
    fn read(call: &Call) -> Result<Stages> {
        let Value::Tuple(sources) = call.arg("ds") else {
            return Err(call.wrong("ds", "a tuple of data sources"));
        };
        Ok(Stages {
            sources: sources.items.clone(),
            map: call.function("mapFunc")?,
            reduce: call.optional("reduceFunc", Call::function)?,
            last: call.optional("finalFunc", Call::function)?,
            is_parallel: call.arg("parallel").as_scalar().and_then(Scalar::as_i64) != Some(0),
        })
    }

    /// The results of `map` for each source, as a tuple or as what `reduce` makes of them. `more`
    /// gives the arguments after a source's data, and `kept` the part of a result that counts.
    fn map_reduce(
        &self,
        host: &mut dyn Host,
        mut more: impl FnMut(usize) -> Vec<Value>,
        mut kept: impl FnMut(Value) -> Result<Value>,
    ) -> Result<Value> {
        let calls = Calls {
            function: &self.map,
            count: self.sources.len(),
            reads_sources: true,
            arguments: &mut |at| [self.sources[at].clone()].into_iter().chain(more(at)).collect(),
        };
        let mut results: Vec<Value> = Vec::new();
        let run = if self.is_parallel { Calls::run } else { Calls::run_here };
        run(calls, host, &mut |host, result| {
            let mut result = kept(result)?;
            if let Some(reduce) = &self.reduce
                && let Some(so_far) = results.pop()
            {
                result = host.call(reduce, &mut [so_far, result])?;
            }
            results.push(result);
            Ok(())
        })?;
        Ok(match self.reduce {
            Some(_) => results.pop().unwrap_or(Value::NULL),
            None => Value::tuple(results),
        })
    }
}

fn once(call: &mut Call) -> Result<Value> {
    let stages = Stages::read(call)?;
    let result = stages.map_reduce(call.host, |_| Vec::new(), Ok)?;
    match &stages.last {
        Some(last) => call.host.call(last, &mut [result]),
        None => Ok(result),
    }
}

fn repeatedly(call: &mut Call) -> Result<Value> {
    let stages = Stages::read(call)?;
    let test = call.function("terminateFunc").ok();
    let rounds = match call.positive("terminateFunc") {
        _ if test.is_some() => usize::MAX,
        Ok(rounds) => rounds,
        Err(_) => return Err(call.wrong("terminateFunc", "a function or a positive integer")),
    };
    let (carries, mut carried) = (call.flag("carryover")?, vec![Value::NULL; stages.sources.len()]);
    let mut value = call.arg("initValue").clone();
    for _ in 0..rounds {
        call.host.poll()?;
        let mut next = if carries {
            let mut before = std::mem::take(&mut carried);
            let more = |at: usize| vec![value.clone(), std::mem::take(&mut before[at])];
            stages.map_reduce(call.host, more, |result| split_carryover(&result, &mut carried))?
        } else {
            stages.map_reduce(call.host, |_| vec![value.clone()], Ok)?
        };
        if let Some(last) = &stages.last {
            next = call.host.call(last, &mut [value.clone(), next])?;
        }
        let previous = std::mem::replace(&mut value, next);
        if let Some(test) = &test
            && call.host.call(test, &mut [previous, value.clone()])?.is_true()?
        {
            break;
        }
    }
    Ok(value)
}

/// Moves the last item of a result to `carried`, and gives the rest.
fn split_carryover(result: &Value, carried: &mut Vec<Value>) -> Result<Value> {
    let mut items = if let Value::Tuple(tuple) = result { tuple.items.clone() } else { Vec::new() };
    let Some(last) = items.pop().filter(|_| !items.is_empty()) else {
        bail!("with carryover, mapFunc must return a tuple of its result and what is carried over")
    };
    carried.push(last);
    Ok(if items.len() == 1 { items.remove(0) } else { Value::tuple(items) })
}

fn sources(call: &Call) -> Result<Vec<Value>> {
    let sources = DataSource::list(call.arg("ds"));
    if sources.iter().any(|source| source.as_object::<DataSource>().is_none()) {
        return Err(call.wrong("ds", "a data source or a tuple of them"));
    }
    Ok(sources)
}

fn count_rows(call: &mut Call) -> Result<Value> {
    let mut rows = 0;
    for source in sources(call)? {
        call.host.poll()?;
        rows += DataSource::rows_of(call.host, &source)?.rows();
    }
    Ok(rows.into())
}
