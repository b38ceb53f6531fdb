//! The `parquet` and `feather` plugins, which are built in.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use arrow::ipc::CompressionType;
use parquet::basic::Compression;

use super::progress::Progress;
use super::text::{column_specs, type_table};
use crate::column::{Column, Frame};
use crate::error::{Result, bail, unsupported};
use crate::function::{Call, Host, builtins};
use crate::io;
use crate::io::exchange::parquet::{ParquetFiles, Selection};
use crate::io::exchange::{self, Loaded, feather};
use crate::value::Value;

builtins! {
    /// Succeeds for `parquet` and `feather`, which are built in. No other plugin can be loaded.
    "loadPlugin(filepath)", Effect, load_plugin, aliases = "installPlugin";
    /// Loads a Parquet file, or a folder of them, as a table. `columnsToLoad` are positions; `schema` renames and retypes the loaded columns.
    "parquet::loadParquet(fileName, [schema], [columnsToLoad], [startRowGroup], [rowGroupNum])", Volatile, |call| Ok(load_parquet(call, 0)?.into());
    /// The names and types that a Parquet file or folder loads with.
    "parquet::extractParquetSchema(fileName)", Volatile, |call| {
        let files = open_parquet(call, 0)?;
        type_table(files.select((0..files.width()).collect(), None)?.schema())
    };
    /// Writes a table as Parquet, compressed with `"snappy"`, `"gzip"` or `"zstd"` if asked.
    "parquet::saveParquet(table, fileName, [compressMethod])", Effect, save_parquet;
    /// Sets what `parquet::getReadThreadNum` gives. It has no effect on reading.
    "parquet::setReadThreadNum(num)", Effect, |call| {
        call.runtime().parquet_threads.store(call.count(0)?, Relaxed);
        Ok(Value::Nothing)
    };
    /// The number that `parquet::setReadThreadNum` has set, or 1.
    "parquet::getReadThreadNum()", Volatile, |call| Ok(call.runtime().parquet_threads.load(Relaxed).into());
    /// Loads an Arrow IPC (Feather version 2) file, or the named columns of it, as a table.
    "feather::load(filePath, [columns])", Volatile, |call| {
        let loaded = feather::load(&io::resolve(call.host, &call.string(0)?)?, call.optional(1, Call::strings)?)?;
        Ok(warned(call.host, loaded).into())
    };
    /// The columns of an Arrow IPC file: `name`, the Arrow `type`, and the `DolphinDBType` that it loads as.
    "feather::extractSchema(filePath)", Volatile, |call| {
        let fields = feather::fields(&io::resolve(call.host, &call.string(0)?)?)?;
        let column = |(part, name)| Ok((name, Column::from_strings(fields.iter().map(|field: &[String; 3]| &field[part]))?));
        Ok(Frame::from_pairs(["name", "type", "DolphinDBType"].into_iter().enumerate().map(column).collect::<Result<Vec<_>>>()?)?.into())
    };
    /// Writes a table as an Arrow IPC file: `"lz4"` (the default), `"zstd"` or `"uncompressed"`. Only `"zstd"` has levels.
    "feather::save(table, filePath, [compressMethod], [compressionLevel])", Effect, |call| {
        let methods = [("lz4", Some(CompressionType::LZ4_FRAME)), ("zstd", Some(CompressionType::ZSTD)), ("uncompressed", None)];
        let method = if call.has(2) { call.choice(2, &methods)? } else { methods[0].1 };
        let level = call.optional(3, Call::int)?.filter(|_| method == Some(CompressionType::ZSTD));
        // The library of zstd takes a level beyond its range for the nearest that it has.
        let level = level.map(|level| level.clamp(-999, 22) as i32);
        feather::save(&io::resolve(call.host, &call.string(1)?)?, &call.frame(0)?, method, level).map(|()| Value::Nothing)
    };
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

/// The rows that were loaded, once the user has been told what happened to them.
pub fn warned(host: &mut dyn Host, loaded: Loaded) -> Frame {
    loaded.warnings.iter().for_each(|warning| host.warn(warning));
    loaded.rows
}

pub fn open_parquet(call: &Call, index: usize) -> Result<ParquetFiles> {
    // A link in a folder may lead out of those that are allowed.
    let allow = |path: &Path| io::resolve(call.host, &path.to_string_lossy()).map(drop);
    ParquetFiles::open(&io::resolve(call.host, &call.string(index)?)?, &allow)
}

/// The arguments from `first` on are those of `loadParquet`.
pub fn load_parquet(call: &mut Call, first: usize) -> Result<Frame> {
    let files = open_parquet(call, first)?;
    let selection = selection(call, first, &files)?;
    let start = call.optional(first + 3, Call::count)?.unwrap_or(0);
    if start > 0 && start >= files.row_groups() {
        return Err(
            call.wrong(first + 3, &format!("below the file's {} row groups", files.row_groups()))
        );
    }
    let count =
        call.optional(first + 4, Call::count)?.filter(|&count| count > 0).unwrap_or(usize::MAX);
    let (groups, progress) =
        (start..start.saturating_add(count), Progress::new(call.string(first)?.as_ref()));
    Ok(warned(call.host, files.read(&selection, groups, &|done, total| progress.set(done, total))?))
}

/// The columns that the arguments ask for.
pub fn selection(call: &Call, first: usize, files: &ParquetFiles) -> Result<Selection> {
    let wanted: Vec<usize> = match call.optional(first + 2, Call::column)? {
        Some(positions) => positions.to_i64s()?.iter().map(|&position| position as usize).collect(),
        None => (0..files.width()).collect(),
    };
    if wanted.is_empty()
        || !wanted.is_sorted_by(|a, b| a < b)
        || wanted.iter().any(|&position| position >= files.width())
    {
        return Err(call.wrong(first + 2, &format!("ascending positions below {}", files.width())));
    }
    let Some(schema) = call.optional(first + 1, Call::frame)? else {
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
    let method = if call.has(2) { call.choice(2, &methods)? } else { Compression::UNCOMPRESSED };
    let (rows, path) = (call.frame(0)?, io::resolve(call.host, &call.string(1)?)?);
    exchange::parquet::save(&path, &rows, method).map(|()| Value::Nothing)
}
