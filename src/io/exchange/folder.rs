//! A table kept as a folder of files, where a subfolder such as `venue=x` gives the files in it one
//! more column.

use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use walkdir::{DirEntry, WalkDir};

use crate::column::{Column, Frame, Scalar, Type};
use crate::error::{Result, bail, unsupported};
use crate::io::failure;

const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";
/// Tables whose folders also hold the files that their logs have replaced or deleted.
const LOGS: [(&str, &str); 2] = [("_delta_log", "Delta Lake"), (".hoodie", "Hudi")];

/// The data files at any depth, in the order of their names. `allow` may refuse a path before it is
/// used.
pub fn files(folder: &Path, allow: &dyn Fn(&Path) -> Result<()>) -> Result<Vec<PathBuf>> {
    // Writers keep their markers, checksums and unfinished work under such names.
    let is_data = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0
            || !name.starts_with('.') && (!name.starts_with('_') || name.contains('='))
    };
    let mut files = Vec::new();
    for entry in WalkDir::new(folder)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_data)
    {
        let entry = entry.map_err(failure("list", folder))?;
        allow(entry.path())?;
        if entry.file_type().is_file() {
            files.push(entry.into_path());
        } else if let Some((_, format)) =
            LOGS.iter().find(|(log, _)| entry.path().join(log).exists())
        {
            unsupported!("{} is a {format} table, which is not supported", entry.path().display());
        }
    }
    if files.is_empty() {
        bail!("the folder {} holds no data files", folder.display());
    }
    Ok(files)
}

/// The partition columns as text, with a row for each file.
pub fn partitions(folder: &Path, files: &[PathBuf]) -> Result<Frame> {
    let keys = |file: &PathBuf| -> Result<(Vec<String>, Vec<String>)> {
        let decoded = |text: &str| {
            percent_decode_str(text)
                .decode_utf8()
                .map(String::from)
                .map_err(failure("read the name of", file))
        };
        let subfolders =
            file.strip_prefix(folder).ok().and_then(Path::parent).into_iter().flatten();
        let pairs = subfolders.filter_map(|name| name.to_str()?.split_once('='));
        pairs
            .map(|(key, value)| {
                Ok((decoded(key)?, decoded(if value == NULL_PARTITION { "" } else { value })?))
            })
            .collect()
    };
    let rows = files.iter().map(keys).collect::<Result<Vec<_>>>()?;
    let names = rows.first().map_or(Vec::new(), |row| row.0.clone());
    if let Some(odd) = rows.iter().position(|row| row.0 != names) {
        bail!(
            "{} and {} are not partitioned by the same columns",
            files[0].display(),
            files[odd].display()
        );
    }
    let columns =
        (0..names.len()).map(|key| Column::from_strings(rows.iter().map(|row| &row.1[key])));
    let columns = columns.collect::<Result<_>>()?;
    Frame::new(names, columns)
}

/// The first type that spells every value of a partition column as its folder does, so that `007`
/// stays text.
pub fn partition_type(values: &Column) -> Type {
    let spells = |ty: Type, text: &str| {
        let shown = Scalar::from(text).cast(ty).map(|value| value.to_string()).unwrap_or_default();
        if ty.is_temporal() {
            shown == text.replace('-', ".").replace(' ', "T")
        } else {
            shown == text
        }
    };
    let types = [Type::Int, Type::Long, Type::Bool, Type::Date, Type::DateTime, Type::Timestamp];
    types
        .into_iter()
        .find(|&ty| values.texts().all(|text| spells(ty, text)))
        .unwrap_or(Type::Symbol)
}
