//! Restoring databases from backups.

use std::sync::Arc;

use super::backups::{folder, matching, named};
use super::chunks::chunk_path;
use crate::builtins::streams::status::{Record, table as record_table};
use crate::error::{Result, bail};
use crate::function::{Call, Host, builtins};
use crate::io::database::backup::{Backup, Backups, Found};
use crate::io::database::{Replacing, StoredTable};
use crate::value::{TableProvider, Value};

builtins! {
    /// Gives a table the rows that a backup has in the partitions whose path fits a pattern with
    /// `%` and `?`, and returns the paths of those that differed, or with `force` of all. With
    /// `snapshot` and the pattern `%`, other partitions are dropped. The rows of a query's backup
    /// are appended to an `outputTable`. `parallel` has no effect.
    /// > db = database("dfs://shop", VALUE, `A`B)
    /// > rows = table(`A`B as sym, 3 5 as lots)
    /// > trades = createPartitionedTable(db, rows, `trades, `sym).append!(rows)
    /// > saved = getHomeDir() + "/saved"; n = backupDB(saved, "dfs://shop")
    /// > delete from trades where lots = 5
    /// > restore(saved, "dfs://shop", `trades, "%")
    /// ["dfs://shop/B/trades"]
    "restore(backupDir: string, dbPath: string, tableName: string, partition: string, \
        [force: bool = false], [outputTable: table], [parallel: bool = false], \
        [snapshot: bool = false], [keyPath: string]) -> STRING", Volatile, restore;
    /// Restores every table of a database, making what is missing, and returns a table of their
    /// names.
    /// > db = database("dfs://shop", VALUE, `A`B)
    /// > rows = table(`A`B as sym, 3 5 as lots)
    /// > trades = createPartitionedTable(db, rows, `trades, `sym).append!(rows)
    /// > saved = getHomeDir() + "/saved"; n = backupDB(saved, "dfs://shop")
    /// > restoreDB(saved, "dfs://shop", "dfs://copy")
    /// dbName     tableName
    /// ---------- ---------
    /// dfs://copy trades
    "restoreDB(backupDir: string, dbPath: string, [newDBPath: string], [keyPath: string]) -> table",
        Volatile, restore_tables;
    /// As `restoreDB`, for one table.
    /// > db = database("dfs://shop", VALUE, `A`B)
    /// > rows = table(`A`B as sym, 3 5 as lots)
    /// > trades = createPartitionedTable(db, rows, `trades, `sym).append!(rows)
    /// > saved = getHomeDir() + "/saved"; n = backupDB(saved, "dfs://shop")
    /// > restoreTable(saved, "dfs://shop", `trades, , `earlier).tableName
    /// ["earlier"]
    "restoreTable(backupDir: string, dbPath: string, tableName: string, [newDBPath: string], \
        [newTableName: string], [keyPath: string]) -> table", Volatile, restore_tables;
    /// Restores a folder's backups, or those of one database or table, to tables that are missing
    /// or empty. It returns a table that says of each whether it succeeded, and warns if not.
    /// > db = database("dfs://shop", VALUE, `A`B)
    /// > rows = table(`A`B as sym, 3 5 as lots)
    /// > trades = createPartitionedTable(db, rows, `trades, `sym).append!(rows)
    /// > saved = getHomeDir() + "/saved"; n = backupDB(saved, "dfs://shop")
    /// > dropDatabase("dfs://shop")
    /// > migrate(saved).success
    /// [true]
    "migrate(backupDir: string, [backupDBPath: string], [backupTableName: string], \
        [newDBPath: string], [newTableName: string], [keyPath: string]) -> table", Volatile,
        migrate;
}

fn restore(call: &mut Call) -> Result<Value> {
    let _turn = Backups::take_turn(call.host)?;
    let (url, name) = (call.string("dbPath")?, call.string("tableName")?);
    let (backup, pattern) = (named(call)?, call.string("partition")?);
    let (entries, is_snapshot) = (matching(&backup, &pattern), call.flag("snapshot")?);
    if is_snapshot && backup.is_by_query {
        bail!("snapshot cannot be used with the backup of a query");
    }
    let how = Replacing { force: call.flag("force")?, drops_others: is_snapshot && pattern == "%" };
    let output = call.optional("outputTable", Call::table)?.map(|own| own.store::<StoredTable>());
    let restored = match output {
        Some(None) => return Err(call.wrong("outputTable", "a table of a database")),
        Some(Some(table)) if backup.is_by_query => {
            backup.append(call.host, table, &entries).map(|()| entries)?
        }
        Some(Some(table)) => backup.replace(call.host, &table, &entries, how)?,
        None => backup.with_table(call.host, &url, &name, |host, table| {
            backup.replace(host, &table, &entries, how)
        })?,
    };
    Value::strings(restored.iter().map(|entry| chunk_path(&url, &backup.path(entry), &name)))
}

/// The backups that the second argument and `table` name, each with the database and table that it
/// is to go to.
fn destinations(call: &Call, table: &str) -> Result<Vec<(Found, String, String)>> {
    let (root, url) = (folder(call)?, call.optional(1, Call::string)?);
    let (new_url, new_name) =
        (call.optional("newDBPath", Call::string)?, call.optional("newTableName", Call::string)?);
    let home = &call.runtime().home;
    let backups = match (&url, call.optional(table, Call::string)?) {
        (Some(url), Some(name)) => vec![Backup::find(home, &root, url, &name)?],
        (Some(_), None) if new_name.is_none() => Backup::all(home, &root, url.as_deref())?,
        (None, None) if new_url.is_none() && new_name.is_none() => Backup::all(home, &root, None)?,
        _ => bail!("a table needs its backupDBPath, and a new name the one that it replaces"),
    };
    let destination = |found: Found| {
        let (url, name) = source(&found);
        (found, new_url.clone().unwrap_or(url), new_name.clone().unwrap_or(name))
    };
    Ok(backups.into_iter().map(destination).collect())
}

/// The database and table that were backed up.
fn source(found: &Found) -> (String, String) {
    match found {
        Ok(backup) => (backup.settings.url.clone(), backup.table.clone()),
        Err(unreadable) => (unreadable.url.clone(), unreadable.table.clone()),
    }
}

fn restore_whole(host: &mut dyn Host, backup: &Backup, table: Arc<StoredTable>) -> Result<()> {
    let entries: Vec<_> = backup.partitions.iter().collect();
    backup.replace(host, &table, &entries, Replacing::default()).map(drop)
}

fn names(url: &str, table: &str) -> Record {
    vec![("dbName", url.into()), ("tableName", table.into())]
}

fn restore_tables(call: &mut Call) -> Result<Value> {
    let (_turn, mut wanted) = (Backups::take_turn(call.host)?, Vec::new());
    for (found, url, name) in destinations(call, "tableName")? {
        wanted.push((found.map_err(|unreadable| unreadable.cause)?, url, name));
    }
    if let Some((backup, ..)) = wanted.iter().find(|(backup, ..)| backup.is_by_query) {
        bail!("'{}' was backed up by a query: use restore or migrate", backup.table);
    }
    let mut records = Vec::new();
    for (backup, url, name) in &wanted {
        backup
            .with_table(call.host, url, name, |host, table| restore_whole(host, backup, table))?;
        records.push(names(url, name));
    }
    record_table(&names("", ""), &records)
}

fn migrate(call: &mut Call) -> Result<Value> {
    let _turn = Backups::take_turn(call.host)?;
    let record = |url: &str, table: &str, failure: Option<String>| -> Record {
        let outcome = [
            ("success", failure.is_none().into()),
            ("errorMsg", failure.unwrap_or_default().into()),
        ];
        names(url, table).into_iter().chain(outcome).collect()
    };
    let mut records = Vec::new();
    for (found, url, name) in destinations(call, "backupTableName")? {
        let (old_url, old_name) = source(&found);
        let outcome = found.map_err(|unreadable| unreadable.cause).and_then(|backup| {
            backup.with_table(call.host, &url, &name, |host, table| {
                if table.rows()? > 0 {
                    bail!("the table '{name}' already exists in {url}");
                }
                restore_whole(host, &backup, table)
            })
        });
        call.host.poll()?;
        if let Err(error) = &outcome {
            call.host.warn(&format!("migrate did not restore '{old_name}': {error}"));
        }
        let failure = outcome.err().map(|error| error.to_string());
        records.push(record(&old_url, &old_name, failure));
    }
    record_table(&record("", "", None), &records)
}
