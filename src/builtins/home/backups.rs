//! Backing up databases, and looking into backups.

use std::path::PathBuf;

use super::chunks::{chunk_id, chunk_path};
use crate::builtins::files::databases::{PartitionChoice, handle};
use crate::builtins::streams::status::{Record, table as record_table, table_of, timestamp};
use crate::builtins::tables::create::column_definitions;
use crate::column::{Column, Type};
use crate::error::{Result, bail, error, unsupported};
use crate::function::{Call, builtins};
use crate::io::database::StoredTable;
use crate::io::database::backup::{Backup, Backups, Entry, Request, Task, Unreadable};
use crate::ir::Expr;
use crate::kernels::wildcards::Wildcards;
use crate::runtime::clients::ADMIN;
use crate::sql::{self, DataSource};
use crate::value::{Dict, TableProvider, Value};

builtins! {
    /// Copies a database's tables, or the rows of a query, to a folder, and returns how many
    /// partitions it wrote. Those that the folder has already are passed over, unless `force`. With
    /// `snapshot`, the folder loses what the database has lost. `parallel` has no effect.
    /// > db = database("dfs://shop", VALUE, `A`B)
    /// > rows = table(`A`B as sym, 3 5 as lots)
    /// > trades = createPartitionedTable(db, rows, `trades, `sym).append!(rows)
    /// > backup(getHomeDir() + "/saved", <select * from trades where lots > 4>)
    /// 1
    "backup(backupDir: string, dbPath|sqlObj: string|code, [force: bool = false], \
        [parallel: bool = false], [snapshot: bool = true], [tableName: strings], [partition], \
        [keyPath: string]) -> INT", Volatile, back_up;
    /// As `backup`, for a whole database.
    /// > db = database("dfs://shop", VALUE, `A`B)
    /// > rows = table(`A`B as sym, 3 5 as lots)
    /// > trades = createPartitionedTable(db, rows, `trades, `sym).append!(rows)
    /// > backupDB(getHomeDir() + "/saved", "dfs://shop")
    /// 2
    "backupDB(backupDir: string, dbPath: string, [keyPath: string]) -> INT", Volatile, back_up;
    /// As `backup`, for a whole table.
    /// > db = database("dfs://shop", VALUE, `A`B)
    /// > rows = table(`A`B as sym, 3 5 as lots)
    /// > trades = createPartitionedTable(db, rows, `trades, `sym).append!(rows)
    /// > backupTable(getHomeDir() + "/saved", "dfs://shop", `trades)
    /// 2
    "backupTable(backupDir: string, dbPath: string, tableName: string, [keyPath: string]) -> INT",
        Volatile, back_up;
    /// A table of a backup's partitions whose files are missing or damaged. `partition` is a path
    /// with `%` and `?`.
    /// > db = database("dfs://shop", VALUE, `A`B)
    /// > rows = table(`A`B as sym, 3 5 as lots)
    /// > trades = createPartitionedTable(db, rows, `trades, `sym).append!(rows)
    /// > saved = getHomeDir() + "/saved"; n = backupDB(saved, "dfs://shop")
    /// > size(checkBackup(saved, "dfs://shop"))
    /// 0
    "checkBackup(backupDir: string, dbPath: string, [tableName: strings], \
        [partition: string = '%']) -> table", Volatile, check;
    /// A table of the partitions in a table's backup.
    /// > db = database("dfs://shop", VALUE, `A`B)
    /// > rows = table(`A`B as sym, 3 5 as lots)
    /// > trades = createPartitionedTable(db, rows, `trades, `sym).append!(rows)
    /// > saved = getHomeDir() + "/saved"; n = backupDB(saved, "dfs://shop")
    /// > getBackupList(saved, "dfs://shop", `trades).chunkPath
    /// ["dfs://shop/A/trades","dfs://shop/B/trades"]
    "getBackupList(backupDir: string, dbPath: string, tableName: string) -> table", Volatile, list;
    /// A dictionary with the columns and the number of rows of one partition in a backup.
    /// > db = database("dfs://shop", VALUE, `A`B)
    /// > rows = table(`A`B as sym, 3 5 as lots)
    /// > trades = createPartitionedTable(db, rows, `trades, `sym).append!(rows)
    /// > saved = getHomeDir() + "/saved"; n = backupDB(saved, "dfs://shop")
    /// > getBackupMeta(saved, "dfs://shop", "/B", `trades)[`rows]
    /// 1
    "getBackupMeta(backupDir: string, dbPath: string, partition: string, tableName: string) \
        -> dictionary", Volatile, describe;
    /// The rows of one partition in a backup.
    /// > db = database("dfs://shop", VALUE, `A`B)
    /// > rows = table(`A`B as sym, 3 5 as lots)
    /// > trades = createPartitionedTable(db, rows, `trades, `sym).append!(rows)
    /// > saved = getHomeDir() + "/saved"; n = backupDB(saved, "dfs://shop")
    /// > loadBackup(saved, "dfs://shop", "/B", `trades).lots
    /// [5]
    "loadBackup(backupDir: string, dbPath: string, partition: string, tableName: string) -> table",
        Volatile, |call| with_partition(call, |backup, entry| Ok(backup.rows(entry)?.into()));
    /// A table of this process's backups and restores, latest first, with a row for each table.
    /// > db = database("dfs://shop", VALUE, `A`B)
    /// > rows = table(`A`B as sym, 3 5 as lots)
    /// > trades = createPartitionedTable(db, rows, `trades, `sym).append!(rows)
    /// > n = backupDB(getHomeDir() + "/saved", "dfs://shop")
    /// > getBackupStatus().completedPartitions
    /// [2]
    "getBackupStatus([userName: string]) -> table", Volatile, status;
}

/// The folder that `backupDir` names.
pub fn folder(call: &Call) -> Result<PathBuf> {
    if call.optional("keyPath", Call::string)?.is_some_and(|path| !path.is_empty()) {
        unsupported!("the argument keyPath is not supported: backups are not encrypted");
    }
    let folder = call.string("backupDir")?;
    if folder.contains("://") {
        unsupported!("'{folder}' is not supported: a backup goes to a folder of this machine");
    }
    crate::builtins::files::path(call, "backupDir")
}

/// The partitions whose path fits a pattern, with or without the database and the table.
pub fn matching<'a>(backup: &'a Backup, pattern: &str) -> Vec<&'a Entry> {
    let (pattern, url) = (Wildcards::new(pattern), &backup.settings.url);
    let fits = |entry: &&Entry| {
        let path = backup.path(entry);
        ["", url.trim_start_matches("dfs:/"), url].iter().any(|start| {
            pattern.matches(&format!("{start}{path}"))
                || pattern.matches(&chunk_path(start, &path, &backup.table))
        })
    };
    backup.partitions.iter().filter(fits).collect()
}

fn back_up(call: &mut Call) -> Result<Value> {
    let (root, force) = (folder(call)?, call.flag("force")?);
    if let Value::Code(query) = call.arg(1).clone() {
        let (table, request) = query_request(call, &query)?;
        return Ok(Backup::write(call.host, &root, &table, Request { force, ..request })?.into());
    }
    let database = handle(call, 1)?;
    let choice = call.has("partition").then(|| PartitionChoice::read(call, "partition", &database));
    let choice = choice.transpose()?;
    let drops_others = choice.is_none() && (!call.takes("snapshot") || call.flag("snapshot")?);
    let names =
        call.optional("tableName", Call::strings)?.unwrap_or_else(|| database.table_names());
    // Every table is taken as it is now, however long the copying takes.
    let mut requests = Vec::new();
    for name in names {
        let table = database.table(&name)?;
        let request = Request::of(&table, &|key| choice.as_ref().is_none_or(|own| own.has(key)))?;
        requests.push((table, Request { force, drops_others, ..request }));
    }
    let mut written = 0;
    for (table, request) in requests {
        written += Backup::write(call.host, &root, &table, request)?;
    }
    if drops_others && !call.has("tableName") {
        Backup::forget_dropped(call.host, &root, &database)?;
    }
    Ok(written.into())
}

fn query_request(call: &mut Call, query: &Expr) -> Result<(std::sync::Arc<StoredTable>, Request)> {
    if call.has("tableName") || call.has("partition") {
        bail!("tableName and partition go with dbPath, not with sqlObj");
    }
    let table = sql::table_of_query(call.host, query)?.and_then(|own| own.store::<StoredTable>());
    let Some(table) = table.filter(|table| !table.site.url.is_empty()) else {
        bail!("sqlObj must select from one table of a database on disk")
    };
    let sources = sql::partition_sources(call.host, query, false)?;
    let pieces = sources.into_iter().filter_map(|(part, source)| Some((part?, Some(source))));
    // The query gives its columns, and reads nothing, when no row passes.
    let no_rows = sql::restricted_source(call.host, query, vec![Expr::constant(false)])?;
    let schema = DataSource::rows_of(call.host, &no_rows)?.schema();
    // A symbol that passes through a query may come out as a string.
    let is_whole = schema.names() == table.schema().names();
    let request = Request {
        pieces: pieces.collect(),
        schema: if is_whole { table.schema() } else { schema },
        is_by_query: true,
        force: false,
        drops_others: false,
    };
    Ok((table, request))
}

pub fn named(call: &Call) -> Result<Backup> {
    let (url, table) = (call.string("dbPath")?, call.string("tableName")?);
    Backup::open(&call.runtime().home, &folder(call)?, &url, &table)
}

fn full_path(backup: &Backup, entry: &Entry) -> String {
    chunk_path(&backup.settings.url, &backup.path(entry), &backup.table)
}

fn check(call: &mut Call) -> Result<Value> {
    let (_turn, root, url) =
        (Backups::take_turn(call.host)?, folder(call)?, call.string("dbPath")?);
    let home = &call.runtime().home;
    let backups = match call.optional("tableName", Call::strings)? {
        Some(names) => names.iter().map(|name| Backup::find(home, &root, &url, name)).collect(),
        None => Backup::all(home, &root, Some(&url)),
    };
    let record = |table: &str, full: &str, path: &str| -> Record {
        vec![
            ("dbName", url.as_str().into()),
            ("tableName", table.into()),
            ("chunkPath", full.trim_start_matches("dfs:/").into()),
            ("chunkID", chunk_id(full)),
            ("partitionPath", path.into()),
        ]
    };
    let mut damaged = Vec::new();
    for found in backups? {
        let backup = match found {
            Ok(backup) => backup,
            Err(Unreadable { table, cause, .. }) => {
                call.host.warn(&cause.to_string());
                damaged.push(record(&table, &chunk_path(&url, "", &table), ""));
                continue;
            }
        };
        for entry in matching(&backup, &call.string("partition")?) {
            call.host.poll()?;
            if backup.verify(entry).is_err() {
                damaged.push(record(
                    &backup.table,
                    &full_path(&backup, entry),
                    &backup.path(entry),
                ));
            }
        }
    }
    record_table(&record("", "", ""), &damaged)
}

fn list(call: &mut Call) -> Result<Value> {
    let backup = named(call)?;
    let record = |entry: Option<&Entry>| -> Record {
        let path = entry.map(|entry| full_path(&backup, entry)).unwrap_or_default();
        vec![
            ("chunkID", chunk_id(&path)),
            ("chunkPath", path.into()),
            ("cid", entry.map_or(0, |entry| entry.file.number as i64).into()),
            ("rows", entry.map_or(0, |entry| entry.file.rows as i64).into()),
            ("updateTime", timestamp(entry.map(|entry| entry.written))),
        ]
    };
    table_of(&backup.partitions, record)
}

fn with_partition(call: &mut Call, work: fn(&Backup, &Entry) -> Result<Value>) -> Result<Value> {
    let (_turn, backup) = (Backups::take_turn(call.host)?, named(call)?);
    let wanted = call.string("partition")?;
    let is_wanted = |entry: &&Entry| {
        let path = backup.path(entry);
        wanted.trim_end_matches('/') == path || wanted == chunk_path("", &path, &backup.table)
    };
    let entry = backup.partitions.iter().find(is_wanted);
    let missing = || error!("the backup of '{}' has no partition {wanted}", backup.table);
    work(&backup, entry.ok_or_else(missing)?)
}

fn describe(call: &mut Call) -> Result<Value> {
    with_partition(call, |backup, entry| {
        let comments = backup.definition.columns.iter().map(|column| &column.comment);
        let columns = column_definitions(&backup.schema()?, Column::from_strings(comments)?)?;
        let path = full_path(backup, entry);
        let fields = [
            ("schema", columns.into()),
            ("dfsPath", path.as_str().into()),
            ("rows", (entry.file.rows as i64).into()),
            ("chunkID", chunk_id(&path).cast(Type::String)?.into()),
            ("cid", (entry.file.number as i64).into()),
        ];
        Ok(Dict::record(fields).into())
    })
}

fn status(call: &mut Call) -> Result<Value> {
    let record = |task: Option<&Task>| -> Record {
        let (total, done) = task.map_or((0, 0), |task| (task.total, task.done));
        let ended = task.and_then(|task| task.ended);
        vec![
            ("userName", ADMIN.into()),
            ("type", task.map_or("", |task| &task.kind).into()),
            ("startTime", timestamp(task.map(|task| task.started))),
            ("dbName", task.map_or("", |task| &task.url).into()),
            ("tableName", task.map_or("", |task| &task.table).into()),
            ("totalPartitions", total.into()),
            ("completedPartitions", done.into()),
            (
                "percentComplete",
                if total == 0 { 100.0 } else { 100.0 * done as f64 / total as f64 }.into(),
            ),
            ("endTime", timestamp(ended)),
            ("completed", ended.is_some().into()),
        ]
    };
    let mut tasks = call.runtime().backups.tasks();
    if call.optional("userName", Call::string)?.is_some_and(|user| user != ADMIN) {
        tasks.clear();
    }
    table_of(&tasks, record)
}
