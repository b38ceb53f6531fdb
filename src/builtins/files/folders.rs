//! Looking at and tidying the file system.

use std::fs;
use std::time::{SystemTime, UNIX_EPOCH};

use super::path;
use crate::column::{Column, Frame, NULL_I64};
use crate::error::Result;
use crate::function::{Call, builtins};
use crate::io::{self, failure};
use crate::kernels::wildcards::is_like;
use crate::value::Value;

builtins! {
    /// The folder that holds databases and persisted streams.
    /// > exists(getHomeDir())
    /// true
    "getHomeDir() -> STRING", Volatile, home_folder;
    /// Whether each file or folder exists.
    /// > exists([getHomeDir(), getHomeDir() + "/missing"])
    /// [true,false]
    "exists(path: strings) -> BOOL", Volatile, exists;
    /// A table of a folder's entries by name, or of those whose name is `like` the pattern.
    /// > saveText(1 2 3, getHomeDir() + "/lots.csv")
    /// > select filename, isDir from files(getHomeDir(), "%.csv")
    /// filename isDir
    /// -------- -----
    /// lots.csv false
    "files(directory: string, [pattern: string]) -> table", Volatile, files;
    /// Makes a folder, and any that it needs above it.
    /// > mkdir(getHomeDir() + "/2024/05")
    /// > exists(getHomeDir() + "/2024")
    /// true
    "mkdir(directory: string) -> nothing", Effect, make_folder;
    /// Deletes a file.
    /// > path = getHomeDir() + "/lots.csv"
    /// > saveText(1 2 3, path); rm(path)
    /// > exists(path)
    /// false
    "rm(filename: string) -> nothing", Effect, delete_file;
    /// Deletes an empty folder, or with `recursive` a folder and all that it holds. `keepRootDir`
    /// only empties it.
    /// > path = getHomeDir() + "/2024"
    /// > mkdir(path + "/05"); rmdir(path, true)
    /// > exists(path)
    /// false
    "rmdir(directory: string, [recursive: bool = false], [keepRootDir: bool = false]) -> nothing",
        Effect, delete_folder;
}

fn home_folder(call: &mut Call) -> Result<Value> {
    let home = call.runtime().home.folder();
    // Scripts write files straight into it.
    fs::create_dir_all(&home).map_err(failure("make the folder", &home))?;
    Ok(home.display().to_string().into())
}

fn exists(call: &mut Call) -> Result<Value> {
    let mut found = Vec::new();
    for path in call.strings("path")? {
        found.push(!path.is_empty() && io::resolve(call.host, &path)?.exists());
    }
    Ok(if call.arg(0).as_scalar().is_some() {
        found[0].into()
    } else {
        Column::from_bools(found).into()
    })
}

fn make_folder(call: &mut Call) -> Result<Value> {
    let path = super::path_to_change(call, "directory")?;
    fs::create_dir_all(&path).map_err(failure("make the folder", &path))?;
    Ok(Value::Nothing)
}

fn delete_file(call: &mut Call) -> Result<Value> {
    let path = super::path_to_change(call, "filename")?;
    fs::remove_file(&path).map_err(failure("delete", &path))?;
    Ok(Value::Nothing)
}

fn delete_folder(call: &mut Call) -> Result<Value> {
    let (path, keeps_root) = (super::path_to_change(call, "directory")?, call.flag("keepRootDir")?);
    let deleted =
        if call.flag("recursive")? { fs::remove_dir_all(&path) } else { fs::remove_dir(&path) };
    deleted.map_err(failure("delete", &path))?;
    if keeps_root {
        fs::create_dir(&path).map_err(failure("delete", &path))?;
    }
    Ok(Value::Nothing)
}

fn millis(time: std::io::Result<SystemTime>) -> Option<i64> {
    i64::try_from(time.ok()?.duration_since(UNIX_EPOCH).ok()?.as_millis()).ok()
}

fn files(call: &mut Call) -> Result<Value> {
    let (folder, pattern) = (path(call, "directory")?, call.optional("pattern", Call::string)?);
    let mut entries = Vec::new();
    for entry in fs::read_dir(&folder).map_err(failure("list", &folder))?.flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if pattern.as_ref().is_none_or(|pattern| is_like(&name, pattern))
            && io::resolve(call.host, &entry.path().to_string_lossy()).is_ok()
            && let Ok(metadata) = fs::metadata(entry.path())
        {
            entries.push((name, metadata));
        }
    }
    entries.sort_by(|a, b| a.0.cmp(&b.0));
    let numbers = |number: fn(&fs::Metadata) -> Option<i64>| {
        let numbers = entries.iter().map(|entry| number(&entry.1).unwrap_or(NULL_I64));
        Column::from(numbers.collect::<Vec<_>>())
    };
    let table = Frame::from_pairs([
        ("filename", Column::from_strings(entries.iter().map(|entry| &entry.0))?),
        ("isDir", Column::from_bools(entries.iter().map(|entry| entry.1.is_dir()))),
        (
            "fileSize",
            numbers(|file| if file.is_dir() { Some(0) } else { file.len().try_into().ok() }),
        ),
        ("lastAccessed", numbers(|file| millis(file.accessed()))),
        ("lastModified", numbers(|file| millis(file.modified()))),
    ])?;
    Ok(table.into())
}
