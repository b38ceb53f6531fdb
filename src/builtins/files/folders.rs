//! Looking at and tidying the file system.

use std::fs;
use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use crate::column::{Column, Frame, Type};
use crate::error::Result;
use crate::function::{Call, Intrinsic, builtins};
use crate::io::{self, failure};
use crate::value::Value;

builtins! {
    /// The folder that holds databases and persisted streams.
    "getHomeDir()", Volatile, |call| {
        let home = call.runtime().home.folder();
        // Scripts write files straight into it.
        fs::create_dir_all(&home).map_err(failure("make the folder", &home))?;
        Ok(home.display().to_string().into())
    };
    /// Whether each file or folder exists.
    "exists(path)", Volatile, |call| {
        let found = call.strings(0)?.iter().map(|path| Ok(!path.is_empty() && io::resolve(call.host, path)?.exists())).collect::<Result<Vec<_>>>()?;
        Ok(if call.arg(0).as_scalar().is_some() { found[0].into() } else { Column::from_bools(found).into() })
    };
    /// A table of a folder's entries by name, or of those whose name is `like` the pattern.
    "files(directory, [pattern])", Volatile, files;
    /// Makes a folder, and any that it needs above it.
    "mkdir(directory)", Effect, |call| path(call).and_then(|path| fs::create_dir_all(&path).map_err(failure("make the folder", &path))).map(|()| Value::Nothing);
    /// Deletes a file.
    "rm(filename)", Effect, |call| path(call).and_then(|path| fs::remove_file(&path).map_err(failure("delete", &path))).map(|()| Value::Nothing);
    /// Deletes an empty folder, or with `recursive` a folder and all that it holds. `keepRootDir` only empties it.
    "rmdir(directory, [recursive=false], [keepRootDir=false])", Effect, |call| {
        let (path, keeps_root) = (path(call)?, call.optional(2, Call::bool)?.unwrap_or(false));
        if call.optional(1, Call::bool)?.unwrap_or(false) { fs::remove_dir_all(&path) } else { fs::remove_dir(&path) }
            .and_then(|()| if keeps_root { fs::create_dir(&path) } else { Ok(()) })
            .map(|()| Value::Nothing)
            .map_err(failure("delete", &path))
    };
}

fn path(call: &Call) -> Result<PathBuf> {
    io::resolve(call.host, &call.string(0)?)
}

fn files(call: &mut Call) -> Result<Value> {
    let folder = path(call)?;
    let entries = fs::read_dir(&folder).map_err(failure("list", &folder))?.flatten();
    let mut entries: Vec<_> = entries
        .filter(|entry| io::resolve(call.host, &entry.path().to_string_lossy()).is_ok())
        .filter_map(|entry| {
            Some((
                entry.file_name().to_string_lossy().into_owned(),
                fs::metadata(entry.path()).ok()?,
            ))
        })
        .collect();
    entries.sort_by(|a, b| a.0.cmp(&b.0));
    let numbers = |ty: Type, number: &dyn Fn(&fs::Metadata) -> Option<u128>| {
        Column::from_i64s(
            ty,
            entries
                .iter()
                .map(|entry| {
                    number(&entry.1).map_or(crate::column::NULL_I64, |number| number as i64)
                })
                .collect(),
        )
    };
    let millis = |time: std::io::Result<std::time::SystemTime>| {
        Some(time.ok()?.duration_since(UNIX_EPOCH).ok()?.as_millis())
    };
    let table = Frame::from_pairs([
        ("filename", Column::from_strings(entries.iter().map(|entry| &entry.0))?),
        ("isDir", Column::from_bools(entries.iter().map(|entry| entry.1.is_dir()))),
        (
            "fileSize",
            numbers(Type::Long, &|file| Some(if file.is_dir() { 0 } else { file.len().into() })),
        ),
        ("lastAccessed", numbers(Type::Long, &|file| millis(file.accessed()))),
        ("lastModified", numbers(Type::Long, &|file| millis(file.modified()))),
    ])?;
    let Some(pattern) = call.optional(1, Call::string)? else { return Ok(table.into()) };
    let (scope, rows) = (crate::sql::Scope::default(), crate::sql::Relation::new(&table, &[]));
    let operands =
        vec![crate::expr::BoundExpr::Column(0), crate::expr::BoundExpr::Const(pattern.into())];
    let matches =
        crate::sql::Binder::new(call.host, &scope, &rows).builtin(Intrinsic::Like, operands)?;
    Ok(table.take(&matches.true_rows(call.host, &rows)?).into())
}
