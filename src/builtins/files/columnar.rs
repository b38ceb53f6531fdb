//! The `parquet` and `feather` plugins, which are built in.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use arrow::ipc::CompressionType;
use parquet::basic::Compression;

use super::path;
use super::text::{column_specs, type_table};
use crate::column::{Column, Frame};
use crate::error::{Result, bail, unsupported};
use crate::function::{Call, Progress, builtins};
use crate::io;
use crate::io::exchange::parquet::{ParquetFiles, Selection};
use crate::io::exchange::{self, feather};
use crate::value::Value;

builtins! {
    /// Succeeds for `parquet` and `feather`, which are built in. No other plugin can be loaded.
    /// > loadPlugin("parquet")
    /// > parquet::getReadThreadNum()
    /// 1
    "loadPlugin(filepath: string) -> nothing", Effect, load_plugin, aliases = "installPlugin";
    /// Loads a Parquet file, or a folder of them, as a table. `columnsToLoad` are positions;
    /// `schema` renames and retypes the loaded columns.
    /// > path = getHomeDir() + "/trades.parquet"
    /// > parquet::saveParquet(table(`A`B as sym, 3 5 as lots), path)
    /// > parquet::loadParquet(path, columnsToLoad=[1]).lots
    /// [3,5]
    "parquet::loadParquet(fileName: string, [schema: table], [columnsToLoad], \
        [startRowGroup: integer = 0], [rowGroupNum: integer]) -> table",
        Volatile, |call| load_parquet(call).map(Value::from);
    /// The names and types that a Parquet file or folder loads with.
    /// > path = getHomeDir() + "/trades.parquet"
    /// > parquet::saveParquet(table(`A`B as sym, 3 5 as lots), path)
    /// > parquet::extractParquetSchema(path)
    /// name type
    /// ---- ------
    /// sym  STRING
    /// lots INT
    "parquet::extractParquetSchema(fileName: string) -> table", Volatile, parquet_schema;
    /// Writes a table as Parquet, compressed with `"snappy"`, `"gzip"` or `"zstd"` if asked.
    /// > path = getHomeDir() + "/trades.parquet"
    /// > parquet::saveParquet(table(`A`B as sym, 3 5 as lots), path, "zstd")
    /// > parquet::loadParquet(path)
    /// sym lots
    /// --- ----
    /// A   3
    /// B   5
    "parquet::saveParquet(table: table, fileName: string, [compressMethod: string]) -> nothing",
        Effect, save_parquet;
    /// Sets what `parquet::getReadThreadNum` gives. It has no effect on reading.
    /// > parquet::setReadThreadNum(4)
    /// > parquet::getReadThreadNum()
    /// 4
    "parquet::setReadThreadNum(num: integer) -> nothing", Effect, set_threads;
    /// The number that `parquet::setReadThreadNum` has set, or 1.
    /// > parquet::getReadThreadNum()
    /// 1
    "parquet::getReadThreadNum() -> INT",
        Volatile, |call| Ok(call.runtime().parquet_threads.load(Relaxed).into());
    /// Loads an Arrow IPC (Feather version 2) file, or the named columns of it, as a table.
    /// > path = getHomeDir() + "/trades.arrow"
    /// > feather::save(table(`A`B as sym, 3 5 as lots), path)
    /// > feather::load(path, [`lots]).lots
    /// [3,5]
    "feather::load(filePath: string, [columns: strings]) -> table", Volatile, load_feather;
    /// The columns of an Arrow IPC file: `name`, the Arrow `type`, and the `DolphinDBType` that it
    /// loads as.
    /// > path = getHomeDir() + "/trades.arrow"
    /// > feather::save(table(`A`B as sym, 3 5 as lots), path)
    /// > feather::extractSchema(path).DolphinDBType
    /// ["STRING","INT"]
    "feather::extractSchema(filePath: string) -> table", Volatile, feather_schema;
    /// Writes a table as an Arrow IPC file: `"lz4"`, `"zstd"` or `"uncompressed"`. Only `"zstd"`
    /// has levels.
    /// > path = getHomeDir() + "/trades.arrow"
    /// > feather::save(table(`A`B as sym, 3 5 as lots), path)
    /// > feather::load(path)
    /// sym lots
    /// --- ----
    /// A   3
    /// B   5
    "feather::save(table: table, filePath: string, [compressMethod: string = 'lz4'], \
        [compressionLevel: integer]) -> nothing", Effect, save_feather;
}

fn load_plugin(call: &mut Call) -> Result<Value> {
    let name = call.string(0)?;
    let file = name.rsplit(['/', '\\']).next().unwrap_or_default().to_ascii_lowercase();
    if !["parquet", "feather"].contains(&file.trim_start_matches("plugin").trim_end_matches(".txt"))
    {
        unsupported!("the plugin '{name}' is not supported: only parquet and feather are built in");
    }
    Ok(Value::Nothing)
}

pub fn open_parquet(call: &Call) -> Result<ParquetFiles> {
    // A link in a folder may lead out of those that are allowed.
    let allow = |path: &Path| io::resolve(call.host, &path.to_string_lossy()).map(drop);
    ParquetFiles::open(&path(call, "fileName")?, &allow)
}

/// Reads whichever of the arguments of `loadParquet` this function has.
pub fn load_parquet(call: &mut Call) -> Result<Frame> {
    let files = open_parquet(call)?;
    let selection = selection(call, &files)?;
    let start = call.count("startRowGroup")?;
    if start > 0 && start >= files.row_groups() {
        return Err(call.wrong(
            "startRowGroup",
            &format!("below the file's {} row groups", files.row_groups()),
        ));
    }
    let count =
        call.optional("rowGroupNum", Call::count)?.filter(|&count| count > 0).unwrap_or(usize::MAX);
    let (groups, progress) = (
        start..start.saturating_add(count),
        Progress::new(format!("loading {}", call.string("fileName")?)),
    );
    Ok(files.read(&selection, groups, &|done, total| progress.set(done, total))?.warned(call.host))
}

/// The columns that the arguments ask for.
pub fn selection(call: &Call, files: &ParquetFiles) -> Result<Selection> {
    let wanted: Vec<usize> = match call.optional("columnsToLoad", Call::column)? {
        Some(positions) => positions.to_i64s()?.iter().map(|&position| position as usize).collect(),
        None => (0..files.width()).collect(),
    };
    if wanted.is_empty()
        || !wanted.is_sorted_by(|a, b| a < b)
        || wanted.iter().any(|&position| position >= files.width())
    {
        return Err(
            call.wrong("columnsToLoad", &format!("ascending positions below {}", files.width()))
        );
    }
    let Some(schema) = call.optional("schema", Call::frame)? else {
        return files.select(wanted, None);
    };
    let specs = column_specs(&schema)?;
    let chosen: Vec<_> = if specs.len() == files.width() {
        wanted.iter().map(|&position| &specs[position]).collect()
    } else {
        specs.iter().collect()
    };
    if chosen.len() != wanted.len() {
        bail!("schema has {} rows, but {} columns are to be loaded", specs.len(), wanted.len());
    }
    files.select(
        wanted,
        Some(Frame::from_pairs(
            chosen.into_iter().map(|spec| (&*spec.name, Column::empty(spec.ty))),
        )?),
    )
}

fn save_parquet(call: &mut Call) -> Result<Value> {
    let methods = [
        ("snappy", Compression::SNAPPY),
        ("gzip", Compression::GZIP(Default::default())),
        ("zstd", Compression::ZSTD(Default::default())),
    ];
    let method = if call.has("compressMethod") {
        call.choice("compressMethod", &methods)?
    } else {
        Compression::UNCOMPRESSED
    };
    let (rows, path) = (call.frame(0)?, super::path_to_change(call, "fileName")?);
    exchange::parquet::save(&path, &rows, method).map(|()| Value::Nothing)
}

fn parquet_schema(call: &mut Call) -> Result<Value> {
    let files = open_parquet(call)?;
    type_table(files.select((0..files.width()).collect(), None)?.schema())
}

fn set_threads(call: &mut Call) -> Result<Value> {
    call.runtime().parquet_threads.store(call.count("num")?, Relaxed);
    Ok(Value::Nothing)
}

fn load_feather(call: &mut Call) -> Result<Value> {
    let loaded = feather::load(&path(call, "filePath")?, call.optional("columns", Call::strings)?)?;
    Ok(loaded.warned(call.host).into())
}

fn feather_schema(call: &mut Call) -> Result<Value> {
    let fields = feather::fields(&path(call, "filePath")?)?;
    let part = |at: usize| Column::from_strings(fields.iter().map(|field| &field[at]));
    Ok(Frame::from_pairs([("name", part(0)?), ("type", part(1)?), ("DolphinDBType", part(2)?)])?
        .into())
}

fn save_feather(call: &mut Call) -> Result<Value> {
    let methods = [
        ("lz4", Some(CompressionType::LZ4_FRAME)),
        ("zstd", Some(CompressionType::ZSTD)),
        ("uncompressed", None),
    ];
    let method = call.choice("compressMethod", &methods)?;
    let level = call
        .optional("compressionLevel", Call::int)?
        .filter(|_| method == Some(CompressionType::ZSTD));
    // The library of zstd takes a level beyond its range for the nearest that it has.
    let level = level.map(|level| level.clamp(-999, 22) as i32);
    feather::save(&super::path_to_change(call, "filePath")?, &call.frame("table")?, method, level)?;
    Ok(Value::Nothing)
}
