//! Working through large inputs a piece at a time.

use std::sync::Arc;

use parking_lot::Mutex;

use super::databases::{handle, levels};
use super::progress::Progress;
use super::{columnar, stored, text};
use crate::column::{Frame, Scalar, bail};
use crate::io::columnar::Parquet;
use crate::io::database::Kind;
use crate::io::{self, failure};
use crate::sql::{self, DataSource};
use crate::value::{Call, Expr, Function, Result, Table, Value, builtins};

builtins! {
    /// Splits a query into a data source for each partition that it reads.
    "sqlDS(sqlObj, [forcePartition=false])", Volatile, |call| {
        let (Value::Code(code), force) = (call.arg(0).clone(), call.flag(1, false)?) else { return Err(call.wrong(0, "SQL metacode")) };
        Ok(Value::tuple(sql::data_sources(call.host, &code, force)?))
    };
    /// Splits a query into data sources by the values, ranges or hash buckets of a column, or makes a data source of
    /// each query in a tuple. `local` has no effect.
    "repartitionDS(query, [column], [partitionType], [partitionScheme], [local=true])", Volatile, repartition;
    /// Makes a data source, or each in a tuple, apply a function to what it reads.
    "transDS!(ds, transFunc)", Mutating, transform;
    /// Calls `mapFunc` on each data source in turn, combines the results with `reduceFunc`, and gives that, or the tuple
    /// of results, to `finalFunc`. `parallel` has no effect.
    "mr(ds, mapFunc, [reduceFunc], [finalFunc], [parallel=true])", Volatile, map_reduce;
    /// Splits a text file into data sources of about `chunkSize` megabytes.
    "textChunkDS(filename, chunkSize, [delimiter], [schema], [skipRows=0], [arrayDelimiter], [containHeader], [arrayMarker])", Volatile, text_sources;
    /// A data source for each row group of a Parquet file.
    "parquet::parquetDS(fileName, [schema])", Volatile, parquet_sources;
    /// Loads a text file into a database table, which is made if it is missing, and returns the table. `transform` is
    /// applied to each piece of the file. With `atomic` the whole file is one write.
    "loadTextEx(dbHandle, [tableName], [partitionColumns], [filename], [delimiter], [schema], [skipRows=0], [transform], [sortColumns], [atomic=false], [arrayDelimiter], [containHeader], [arrayMarker])", Effect, load_text;
    /// Loads a Parquet file into a database table in one write, as `loadTextEx` does text.
    "parquet::loadParquetEx(dbHandle, tableName, [partitionColumns], [fileName], [schema], [columnsToLoad], [startRowGroup], [rowGroupNum], [transform])", Effect, |call| {
        let rows = columnar::load_parquet(call, 3)?;
        Ok(store(call, None, rows)?.into())
    };
}

/// How much of a file `loadTextEx` holds in memory at once.
const LOAD_BYTES: usize = 256 << 20;

fn repartition(call: &mut Call) -> Result<Value> {
    let code = match call.arg(0).clone() {
        Value::Code(code) => code,
        queries => {
            let queries = sql::metric_list(&queries).ok_or_else(|| call.wrong(0, "SQL metacode, or a tuple of it"))?;
            let sources = queries.iter().map(|code| sql::restricted_source(call.host, code, Vec::new()));
            return sources.collect::<Result<_>>().map(Value::tuple);
        }
    };
    let apply = |name: &str, args: Vec<Expr>| match crate::builtins::find(name) {
        Some(builtin) => Result::<Expr>::Ok(Expr::call(Function::Builtin(builtin), args)),
        None => bail!("there is no function '{name}'"),
    };
    let (level, mut tested) = (levels(call, 2)?.swap_remove(0), Expr::name(&call.string(1)?));
    if level.ty().is_temporal() {
        tested = apply(&level.ty().name().to_lowercase(), vec![tested])?;
    }
    let values: Vec<_> = level.values()?.scalars().collect();
    let test = |name: &str, value: &Scalar| apply(name, vec![tested.clone(), Expr::constant(value.clone())]);
    let conditions: Result<Vec<_>> = match level.kind {
        Kind::Value => values.iter().map(|value| Ok(vec![test("eq", value)?])).collect(),
        Kind::Range => values.windows(2).map(|ends| Ok(vec![test("ge", &ends[0])?, test("lt", &ends[1])?])).collect(),
        Kind::Hash => {
            let bucket = test("hashBucket", &(level.count as i32).into())?;
            // A null hashes to -1, and goes with the first bucket.
            let is = |number: i32| {
                apply(if number == 0 { "le" } else { "eq" }, vec![bucket.clone(), Expr::constant(number)])
            };
            (0..level.count as i32).map(|number| Ok(vec![is(number)?])).collect()
        }
        _ => Err(call.wrong(2, "VALUE, RANGE or HASH")),
    };
    let sources = conditions?.into_iter().map(|conditions| sql::restricted_source(call.host, &code, conditions));
    sources.collect::<Result<_>>().map(Value::tuple)
}

fn transform(call: &mut Call) -> Result<Value> {
    let function = call.function(1)?;
    let transformed = |source: &Value| {
        let found =
            source.as_object::<DataSource>().ok_or_else(|| call.wrong(0, "a data source or a tuple of them"))?;
        let (source, function) = (source.clone(), function.clone());
        Ok(DataSource::value(format!("{} of {found:?}", function.name()), move |host| {
            let data = DataSource::read(host, &source)?;
            host.call(&function, &mut [data])
        }))
    };
    call.args[0] = match call.arg(0) {
        Value::Tuple(sources) => Value::tuple(sources.items.iter().map(transformed).collect::<Result<_>>()?),
        source => transformed(source)?,
    };
    Ok(call.arg(0).clone())
}

fn map_reduce(call: &mut Call) -> Result<Value> {
    let Value::Tuple(sources) = call.arg(0).clone() else { return Err(call.wrong(0, "a tuple of data sources")) };
    let (map, reduce, last) = (call.function(1)?, call.optional(2, Call::function)?, call.optional(3, Call::function)?);
    let mut results: Vec<Value> = Vec::new();
    for source in &sources.items {
        call.host.poll()?;
        let data = DataSource::read(call.host, source)?;
        let mut result = call.host.call(&map, &mut [data])?;
        if let Some(reduce) = &reduce
            && let Some(so_far) = results.pop()
        {
            result = call.host.call(reduce, &mut [so_far, result])?;
        }
        results.push(result);
    }
    let result = if reduce.is_some() { results.pop().unwrap_or(Value::NULL) } else { Value::tuple(results) };
    match last {
        Some(last) => call.host.call(&last, &mut [result]),
        None => Ok(result),
    }
}

fn text_sources(call: &mut Call) -> Result<Value> {
    let megabytes = call.positive(1).ok().filter(|&size| size < 2048).ok_or_else(|| call.wrong(1, "from 1 to 2047"))?;
    let (file, specs, name) = (text::open(call)?, text::given_schema(call)?.unwrap_or_default(), call.string(0)?);
    let (pieces, shared) = (file.pieces(file.body(), megabytes << 20)?, Arc::new((Mutex::new(file), specs)));
    let source = |piece: std::ops::Range<usize>| {
        let shared = shared.clone();
        DataSource::value(format!("bytes {piece:?} of {name}"), move |host| {
            let rows = shared.0.lock().load(piece.clone(), &|_| {})?;
            Ok(text::apply_patterns(host, rows, &shared.1)?.into())
        })
    };
    Ok(Value::tuple(pieces.into_iter().map(source).collect()))
}

fn parquet_sources(call: &mut Call) -> Result<Value> {
    let path = io::resolve(call.host, &call.string(0)?)?;
    let file = Parquet::open(&path)?;
    let (columns, schema) = columnar::wanted_columns(call, 0, &file, &path)?;
    let source = |group: usize| {
        let (path, columns, schema) = (path.clone(), columns.clone(), schema.clone());
        DataSource::value(format!("row group {group} of {}", path.display()), move |_| {
            let file = Parquet::open(&path)?;
            if group >= file.row_groups() || file.width() != columns.len() {
                bail!("{} has changed since parquetDS was called", path.display());
            }
            Ok(file.read(&columns, &schema, group..group + 1, &|_, _| {}).map_err(failure("read", &path))?.into())
        })
    };
    Ok(Value::tuple((0..file.row_groups()).map(source).collect()))
}

fn load_text(call: &mut Call) -> Result<Value> {
    let (mut file, specs) = (text::open(call)?, text::given_schema(call)?.unwrap_or_default());
    let (progress, body, mut table) = (Progress::new(call.string(3)?.as_ref()), file.body(), None);
    let pieces = if call.flag(9, false)? || body.is_empty() {
        vec![body.clone()]
    } else {
        file.pieces(body.clone(), LOAD_BYTES)?
    };
    let mut types = None;
    for piece in pieces {
        let rows = file.load(piece, &|bytes| progress.add(bytes, body.len()))?;
        let now: Vec<_> = rows.columns().iter().map(|column| column.column_type()).collect();
        if let Some(at) =
            types.get_or_insert_with(|| now.clone()).iter().zip(&now).position(|(first, now)| first != now)
        {
            bail!(
                "column '{}' turns out to be {} after earlier rows were written: give a schema",
                rows.names()[at],
                now[at]
            );
        }
        let rows = text::apply_patterns(call.host, rows, &specs)?;
        text::warn_of_oddities(call, &rows)?;
        table = Some(store(call, table, rows)?);
    }
    Ok(table.map_or(Value::Nothing, Value::from))
}

/// Transforms rows and appends them to `table`, or to the one that the arguments name, which is made if it is missing.
fn store(call: &mut Call, table: Option<Table>, mut rows: Frame) -> Result<Table> {
    if let Some(transform) = call.optional(call.builtin.position("transform"), Call::function)? {
        rows = match call.host.call(&transform, &mut [rows.into()])? {
            Value::Table(table) => table.read()?,
            other => bail!("transform must return a table, not {}", other.describe()),
        };
    }
    let (database, name) = (handle(call, 0)?, call.optional(1, Call::string)?.unwrap_or_default());
    let table = match table {
        Some(table) => table,
        None if database.has_table(&name) => Table::new(database.table(&name)?),
        None => Table::new(stored::create(call, &database, &rows)?),
    };
    table.append(call.host, rows.into_columns()).map(|_| table)
}
