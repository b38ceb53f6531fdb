//! The `parquet` and `feather` plugins, which are built in.

use std::fs::File;
use std::path::Path;

use arrow::ipc::CompressionType;
use parquet::basic::Compression;

use super::progress::Progress;
use super::text::{column_specs, type_table};
use crate::column::{Column, Frame, bail, same_name};
use crate::io::columnar::{self, Parquet};
use crate::io::{self, failure};
use crate::value::{Call, Result, Value, builtins};

builtins! {
    /// Succeeds for `parquet` and `feather`, which are built in. No other plugin can be loaded.
    "loadPlugin(filepath)", Effect, load_plugin, aliases = "installPlugin";
    /// Loads a Parquet file as a table. `columnsToLoad` are positions; `schema` renames and retypes the loaded columns.
    "parquet::loadParquet(fileName, [schema], [columnsToLoad], [startRowGroup], [rowGroupNum])", Volatile, |call| Ok(load_parquet(call, 0)?.into());
    /// The names and types that a Parquet file loads with.
    "parquet::extractParquetSchema(fileName)", Volatile, |call| {
        let file = Parquet::open(&io::resolve(call.host, &call.string(0)?)?)?;
        type_table(&file.schema(&(0..file.width()).collect::<Vec<_>>())?)
    };
    /// Writes a table as Parquet, compressed with `"snappy"`, `"gzip"` or `"zstd"` if asked.
    "parquet::saveParquet(table, fileName, [compressMethod])", Effect, save_parquet;
    /// Accepted, and has no effect.
    "parquet::setReadThreadNum(num)", Effect, |call| call.count(0).map(|_| Value::Nothing);
    /// Loads an Arrow IPC (Feather version 2) file, or the named columns of it, as a table.
    "feather::load(filePath, [columns])", Volatile, load_feather;
    /// The columns of an Arrow IPC file: `name`, the Arrow `type`, and the `DolphinDBType` that it loads as.
    "feather::extractSchema(filePath)", Volatile, |call| {
        let fields = columnar::ipc_fields(&io::resolve(call.host, &call.string(0)?)?)?;
        let column = |(part, name)| Ok((name, Column::from_strings(fields.iter().map(|field: &[String; 3]| &field[part]))?));
        Ok(Frame::from_pairs(["name", "type", "DolphinDBType"].into_iter().enumerate().map(column).collect::<Result<Vec<_>>>()?)?.into())
    };
    /// Writes a table as an Arrow IPC file: `"lz4"` (the default), `"zstd"` or `"uncompressed"`. The level has no effect.
    "feather::save(table, filePath, [compressMethod], [compressionLevel])", Effect, |call| {
        let methods = [("lz4", Some(CompressionType::LZ4_FRAME)), ("zstd", Some(CompressionType::ZSTD)), ("uncompressed", None)];
        let method = if call.has(2) { call.choice(2, &methods)? } else { methods[0].1 };
        columnar::write_ipc(&io::resolve(call.host, &call.string(1)?)?, &call.frame(0)?, method).map(|()| Value::Nothing)
    };
}

fn load_plugin(call: &mut Call) -> Result<Value> {
    let name = call.string(0)?;
    let file = name.rsplit(['/', '\\']).next().unwrap_or_default().to_ascii_lowercase();
    if !["parquet", "feather"].contains(&file.trim_start_matches("plugin").trim_end_matches(".txt")) {
        bail!("the plugin '{name}' is not supported: only parquet and feather are built in");
    }
    Ok(Value::Nothing)
}

/// The arguments from `first` on are those of `loadParquet`.
pub fn load_parquet(call: &Call, first: usize) -> Result<Frame> {
    let path = io::resolve(call.host, &call.string(first)?)?;
    let file = Parquet::open(&path)?;
    let (wanted, schema) = wanted_columns(call, first, &file, &path)?;
    let start = call.optional(first + 3, Call::count)?.unwrap_or(0);
    if start > 0 && start >= file.row_groups() {
        return Err(call.wrong(first + 3, &format!("below the file's {} row groups", file.row_groups())));
    }
    let count = call.optional(first + 4, Call::count)?.filter(|&count| count > 0).unwrap_or(usize::MAX);
    let (groups, progress) = (start..file.row_groups().min(start.saturating_add(count)), Progress::new(&path));
    file.read(&wanted, &schema, groups, &|done, total| progress.set(done, total))
        .map_err(failure("read the Parquet file", &path))
}

/// The positions to load, and their names and types.
pub fn wanted_columns(call: &Call, first: usize, file: &Parquet<File>, path: &Path) -> Result<(Vec<usize>, Frame)> {
    let wanted: Vec<usize> = match call.optional(first + 2, Call::column)? {
        Some(positions) => positions.to_i64s()?.iter().map(|&position| position as usize).collect(),
        None => (0..file.width()).collect(),
    };
    if wanted.is_empty()
        || !wanted.is_sorted_by(|a, b| a < b)
        || wanted.iter().any(|&position| position >= file.width())
    {
        return Err(call.wrong(first + 2, &format!("ascending positions below {}", file.width())));
    }
    let schema = match call.optional(first + 1, Call::frame)? {
        None => file.schema(&wanted).map_err(failure("read", path))?,
        Some(schema) => {
            let specs = column_specs(&schema)?;
            let chosen: Vec<_> = if specs.len() == file.width() {
                wanted.iter().map(|&position| &specs[position]).collect()
            } else {
                specs.iter().collect()
            };
            if chosen.len() != wanted.len() {
                bail!("schema has {} rows, but {} columns are to be loaded", specs.len(), wanted.len());
            }
            Frame::from_pairs(chosen.into_iter().map(|spec| (&*spec.name, Column::empty(spec.ty))))?
        }
    };
    Ok((wanted, schema))
}

fn save_parquet(call: &mut Call) -> Result<Value> {
    let methods = [
        ("snappy", Compression::SNAPPY),
        ("gzip", Compression::GZIP(Default::default())),
        ("zstd", Compression::ZSTD(Default::default())),
    ];
    let method = if call.has(2) { call.choice(2, &methods)? } else { Compression::UNCOMPRESSED };
    let (rows, path) = (call.frame(0)?, io::resolve(call.host, &call.string(1)?)?);
    io::replace_file(&path, |file| columnar::write_parquet(file, &rows, method).map_err(failure("write", &path)))
        .map(|()| Value::Nothing)
}

fn load_feather(call: &mut Call) -> Result<Value> {
    let path = io::resolve(call.host, &call.string(0)?)?;
    let fields = columnar::ipc_fields(&path)?;
    let position = |name: &String| match fields.iter().position(|field| same_name(&field[0], name)) {
        Some(position) => Ok(position),
        None => bail!("{} has no column '{name}'", path.display()),
    };
    let columns = call
        .optional(1, Call::strings)?
        .map(|names| names.iter().map(position).collect::<Result<Vec<_>>>())
        .transpose()?;
    Ok(columnar::read_ipc(&path, columns)?.into())
}
