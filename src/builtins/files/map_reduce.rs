//! Calling functions on each of some data sources, and combining what they give.

use crate::error::{Result, bail};
use crate::function::{Call, Function, Host, builtins};
use crate::sql::DataSource;
use crate::value::Value;

builtins! {
    /// Calls `mapFunc` on each data source in turn, combines the results with `reduceFunc`, and
    /// gives that, or the tuple of results, to `finalFunc`. `parallel` has no effect.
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

/// The results of `map` for each source, as a tuple or as what `reduce` makes of them.
fn map_reduce(
    host: &mut dyn Host,
    sources: &[Value],
    reduce: Option<&Function>,
    mut map: impl FnMut(&mut dyn Host, usize, Value) -> Result<Value>,
) -> Result<Value> {
    let mut results: Vec<Value> = Vec::new();
    for (position, source) in sources.iter().enumerate() {
        host.poll()?;
        let data = DataSource::read(host, source)?;
        let mut result = map(host, position, data)?;
        if let Some(reduce) = reduce
            && let Some(so_far) = results.pop()
        {
            result = host.call(reduce, &mut [so_far, result])?;
        }
        results.push(result);
    }
    Ok(if reduce.is_some() { results.pop().unwrap_or(Value::NULL) } else { Value::tuple(results) })
}

/// The arguments that `mr` and `imr` share.
struct Stages {
    sources: Vec<Value>,
    map: Function,
    reduce: Option<Function>,
    last: Option<Function>,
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
        })
    }
}

fn once(call: &mut Call) -> Result<Value> {
    let Stages { sources, map, reduce, last } = Stages::read(call)?;
    let result = map_reduce(call.host, &sources, reduce.as_ref(), |host, _, data| {
        host.call(&map, &mut [data])
    })?;
    match last {
        Some(last) => call.host.call(&last, &mut [result]),
        None => Ok(result),
    }
}

fn repeatedly(call: &mut Call) -> Result<Value> {
    let Stages { sources, map, reduce, last } = Stages::read(call)?;
    let test = call.function("terminateFunc").ok();
    let rounds = match call.positive("terminateFunc") {
        _ if test.is_some() => usize::MAX,
        Ok(rounds) => rounds,
        Err(_) => return Err(call.wrong("terminateFunc", "a function or a positive integer")),
    };
    let mut carried = call.flag("carryover")?.then(|| vec![Value::NULL; sources.len()]);
    let mut value = call.arg("initValue").clone();
    for _ in 0..rounds {
        call.host.poll()?;
        let mut next = map_reduce(call.host, &sources, reduce.as_ref(), |host, at, data| {
            let Some(carried) = &mut carried else {
                return host.call(&map, &mut [data, value.clone()]);
            };
            let before = std::mem::take(&mut carried[at]);
            let result = host.call(&map, &mut [data, value.clone(), before])?;
            split_carryover(&result, &mut carried[at])
        })?;
        if let Some(last) = &last {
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
fn split_carryover(result: &Value, carried: &mut Value) -> Result<Value> {
    let mut items = if let Value::Tuple(tuple) = result { tuple.items.clone() } else { Vec::new() };
    let Some(last) = items.pop().filter(|_| !items.is_empty()) else {
        bail!("with carryover, mapFunc must return a tuple of its result and what is carried over")
    };
    *carried = last;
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
