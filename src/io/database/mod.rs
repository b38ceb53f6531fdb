//! Databases: a partition scheme, and tables whose partitions are Parquet files. `docs/storage.md`
//! has the layout.

pub mod backup;
pub mod catalogs;
mod index;
mod loading;
mod members;
mod moment;
mod partition;
mod restore;
mod scheme;
mod snapshot;
mod state;
mod table;
mod versions;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use loading::Loading;
pub use members::MemberTables;
pub use moment::{Moment, PartitionAddress};
use parking_lot::Mutex;
use partition::Layout;
pub use partition::{Definition, Keep, PartitionColumn};
pub use restore::Replacing;
pub use scheme::{Atom, Key, Kind, Level, path_of};
use serde::{Deserialize, Serialize};
use state::State;
pub use state::log_limit;
pub use table::{PartitionSize, StoredTable};
use versions::MANIFEST_FILE;

use super::checksummed::{self, Format};
use super::{Home, disk, failure, file_name, resolve};
use crate::column::Frame;
use crate::error::{Result, bail, unsupported};
use crate::function::Host;
use crate::runtime::Runtime;
use crate::value::{Object, TableProvider};

const FORMAT: Format = Format { magic: *b"VQDB", version: 1, name: "database file" };
const DATABASE_FILE: &str = "database.meta";
/// What dropping a database renames that file to, until its tables have been deleted.
const DROPPED_FILE: &str = "database.dropped";
const DATABASES_FOLDER: &str = "databases";
pub const DFS: &str = "dfs://";

/// What a database was created with.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Settings {
    pub url: String,
    pub engine: String,
    pub atomic: String,
    pub chunk_granularity: String,
    pub levels: Vec<Level>,
}

/// Where a database is and how it is partitioned: all that its tables need of it.
pub struct Site {
    pub url: String,
    pub engine: String,
    /// `None` for a database in memory.
    folder: Option<PathBuf>,
    home: Arc<Home>,
    scheme: Mutex<Arc<Vec<Level>>>,
}

impl Site {
    pub fn scheme(&self) -> Arc<Vec<Level>> {
        self.scheme.lock().clone()
    }

    pub fn is_dfs(&self) -> bool {
        self.url.starts_with(DFS)
    }

    fn claim(&self) -> Result<()> {
        match &self.folder {
            Some(_) if self.is_dfs() => self.home.claim(&self.home.folder()),
            Some(folder) => self.home.claim(folder),
            None => Ok(()),
        }
    }
}

/// An open database, with those of its tables that have been opened.
pub struct Database {
    pub site: Arc<Site>,
    /// `None` once it is dropped.
    settings: Mutex<Option<Settings>>,
    /// Those that have been opened.
    tables: Mutex<BTreeMap<String, Arc<StoredTable>>>,
}

/// The databases that this runtime has opened, by folder.
#[derive(Default)]
pub struct OpenDatabases(Mutex<BTreeMap<PathBuf, Arc<Database>>>);

fn folder_of(host: &dyn Host, url: &str) -> Result<PathBuf> {
    match url.strip_prefix(DFS).map(|name| name.trim_end_matches('/')) {
        Some(name) if name.split('/').any(|part| matches!(part, "" | "." | "..")) => {
            bail!("'{url}' is not a valid name for a database")
        }
        Some(name) => Ok(host.runtime().home.folder().join(DATABASES_FOLDER).join(file_name(name))),
        None if url.contains("://") => {
            unsupported!("'{url}' is not supported: a database is at dfs://, or in a folder")
        }
        None => resolve(host, url).map(|folder| std::path::absolute(&folder).unwrap_or(folder)),
    }
}

fn subfolders_with(folder: &Path, file: &str) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut found: Vec<_> =
        entries.map(|entry| entry.path()).filter(|path| path.join(file).exists()).collect();
    found.sort();
    found
}

/// Deletes what is left of a database that has been dropped, and nothing else that is in its
/// folder.
fn finish_dropping(folder: &Path) -> Result<()> {
    let mark = folder.join(DROPPED_FILE);
    if mark.exists() {
        subfolders_with(folder, MANIFEST_FILE)
            .iter()
            .try_for_each(|table| disk::remove_folder(table))?;
        disk::remove_file(&mark).map_err(failure("delete", &mark))?;
    }
    Ok(())
}

pub fn exists(host: &dyn Host, url: &str) -> bool {
    folder_of(host, url).is_ok_and(|folder| folder.join(DATABASE_FILE).exists())
}

/// Every `dfs://` database.
pub fn urls(host: &dyn Host) -> Result<Vec<String>> {
    let folders =
        subfolders_with(&host.runtime().home.folder().join(DATABASES_FOLDER), DATABASE_FILE);
    folders
        .iter()
        .map(|folder| {
            Ok(checksummed::read_json::<Settings>(&folder.join(DATABASE_FILE), &FORMAT)?.url)
        })
        .collect()
}

/// Leaves every row that this runtime has written in a Parquet file, but for the logs that have
/// provisional rows.
pub fn merge_logs(runtime: &Runtime) -> Result<()> {
    each_open_table(runtime, StoredTable::merge_log)
}

/// As [`merge_logs`], for those that provisional rows have kept from being merged in time.
pub fn merge_long_logs(runtime: &Runtime) -> Result<()> {
    each_open_table(runtime, StoredTable::merge_long_log)
}

/// As [`merge_logs`], at the end of a run.
pub fn close(runtime: &Runtime) -> Result<()> {
    each_open_table(runtime, StoredTable::close)
}

/// The logs that this runtime is appending to.
pub fn open_logs(runtime: &Runtime) -> Vec<PathBuf> {
    open_tables(runtime).iter().filter_map(|table| table.open_log()).collect()
}

fn open_tables(runtime: &Runtime) -> Vec<Arc<StoredTable>> {
    let databases: Vec<_> = runtime.databases.0.lock().values().cloned().collect();
    databases.iter().flat_map(|database| database.tables.lock().clone().into_values()).collect()
}

/// Goes on after a failure, and gives the first.
fn each_open_table(runtime: &Runtime, work: fn(&StoredTable) -> Result<()>) -> Result<()> {
    open_tables(runtime).iter().map(|table| work(table)).fold(Ok(()), Result::and)
}

/// Takes records out of the log of the table in a folder, which is not open. The caller has claimed
/// the home folder.
pub fn retain(host: &mut dyn Host, table: &Path, is_kept: &dyn Fn(&[u8]) -> bool) -> Result<()> {
    if !table.join(MANIFEST_FILE).exists() {
        return Ok(());
    }
    let home = host.runtime().home.clone();
    let is_dfs = table.starts_with(home.folder().join(DATABASES_FOLDER));
    let Some(database) = table.parent().filter(|_| !is_dfs) else {
        return State::retain(host, table, is_kept);
    };
    home.claim(database)?;
    let retained = State::retain(host, table, is_kept);
    // The script may spell the folder in another way, and would then be kept out by this claim.
    if database != home.folder() {
        home.release(database);
    }
    retained
}

impl Database {
    fn new(host: &dyn Host, folder: Option<PathBuf>, settings: Settings) -> Arc<Database> {
        let (home, scheme) =
            (host.runtime().home.clone(), Arc::new(settings.levels.clone()).into());
        let site = Arc::new(Site {
            url: settings.url.clone(),
            engine: settings.engine.clone(),
            folder,
            home,
            scheme,
        });
        Arc::new(Database { site, settings: Some(settings).into(), tables: Mutex::default() })
    }

    /// Opens the database at a URL, or else makes it with these settings. An empty URL makes one in
    /// memory.
    pub fn open_or_create(host: &dyn Host, settings: Settings) -> Result<Arc<Database>> {
        if settings.url.is_empty() {
            return Ok(Database::new(host, None, settings));
        }
        let (folder, opened) = (folder_of(host, &settings.url)?, &host.runtime().databases);
        let (database, mut opened) =
            (Database::new(host, Some(folder.clone()), settings.clone()), opened.0.lock());
        // Another process may make it before this one has its claim.
        if exists(host, &settings.url)
            || database.site.claim().map(|()| exists(host, &settings.url))?
        {
            drop(opened);
            return Database::open(host, &settings.url);
        }
        finish_dropping(&folder)?;
        disk::create_folder(&folder)?;
        checksummed::write_json(&folder.join(DATABASE_FILE), &FORMAT, &settings)?;
        opened.insert(folder, database.clone());
        Ok(database)
    }

    pub fn open(host: &dyn Host, url: &str) -> Result<Arc<Database>> {
        let (folder, opened) = (folder_of(host, url)?, &host.runtime().databases);
        let mut opened = opened.0.lock();
        if !exists(host, url) {
            bail!("the database {url} does not exist");
        }
        let read = || -> Result<_> {
            Ok(Settings {
                url: url.into(),
                ..checksummed::read_json(&folder.join(DATABASE_FILE), &FORMAT)?
            })
        };
        if let Some(database) = opened.get(&folder) {
            let _unchanging = database.tables.lock();
            if database.settings.lock().is_some() {
                database.adopt(read()?);
                return Ok(database.clone());
            }
        }
        let database = Database::new(host, Some(folder.clone()), read()?);
        opened.insert(folder, database.clone());
        Ok(database)
    }

    fn adopt(&self, settings: Settings) {
        *self.site.scheme.lock() = Arc::new(settings.levels.clone());
        *self.settings.lock() = Some(settings);
    }

    pub fn settings(&self) -> Result<Settings> {
        let Some(settings) = self.settings.lock().clone() else {
            bail!("the database {} has been dropped", self.site.url)
        };
        Ok(settings)
    }

    pub fn change_level<T>(
        &self,
        level: usize,
        change: impl FnOnce(&mut Level) -> Result<T>,
    ) -> Result<T> {
        let (_changing, mut settings) = (self.tables.lock(), self.settings()?);
        let Some(level) = settings.levels.get_mut(level) else {
            bail!("the scheme has no level {level}")
        };
        let result = change(level)?;
        self.site.claim()?;
        self.site.folder.iter().try_for_each(|at| {
            checksummed::write_json(&at.join(DATABASE_FILE), &FORMAT, &settings)
        })?;
        self.adopt(settings);
        Ok(result)
    }

    fn table_folder(&self, name: &str) -> Option<PathBuf> {
        self.site.folder.as_ref().map(|folder| folder.join(file_name(name)))
    }

    pub fn table_names(&self) -> Vec<String> {
        let Some(folder) = &self.site.folder else {
            return self.tables.lock().keys().cloned().collect();
        };
        let folders = subfolders_with(folder, MANIFEST_FILE);
        folders.iter().filter_map(|folder| Some(folder.file_name()?.to_str()?.to_owned())).collect()
    }

    pub fn has_table(&self, name: &str) -> bool {
        self.table_folder(name).is_some_and(|folder| folder.join(MANIFEST_FILE).exists())
    }

    fn check_new_name(&self, name: &str) -> Result<()> {
        let is_word = name.starts_with(char::is_alphabetic)
            && name.chars().all(|c| c.is_alphanumeric() || c == '_');
        if !is_word && self.site.folder.is_some() {
            bail!(
                "a table's name must be a letter followed by letters, digits or underscores, \
                 not '{name}'"
            );
        }
        if self.has_table(name) {
            bail!("the table '{name}' already exists in {}", self.site.url);
        }
        self.settings().and_then(|_| self.site.claim())
    }

    pub fn create_table(
        &self,
        host: &mut dyn Host,
        name: &str,
        definition: Definition,
    ) -> Result<Arc<StoredTable>> {
        let layout = Layout::new(definition)?;
        self.site.places(host, &layout.definition, &layout.schema)?;
        super::columnar::encode(&layout.schema)?;
        let mut tables = self.tables.lock();
        self.check_new_name(name)?;
        let state = State::create(layout, self.table_folder(name), Default::default())?;
        let table = StoredTable::new(self.site.clone(), name, state);
        tables.insert(name.into(), table.clone());
        Ok(table)
    }

    /// Makes a table that is not partitioned hold these rows, or with `append` its own and these,
    /// in one step.
    pub fn save_table(
        &self,
        host: &mut dyn Host,
        name: &str,
        rows: Frame,
        append: bool,
    ) -> Result<()> {
        super::columnar::encode(&rows.schema())?;
        let mut tables = self.tables.lock();
        if self.has_table(name) {
            drop(tables);
            let table = self.table(name)?;
            return if append {
                table.append(host, rows.into_columns()).map(drop)
            } else {
                table.overwrite(host, rows)
            };
        }
        self.check_new_name(name)?;
        let (layout, partitions) = table::unpartitioned(rows)?;
        let state = State::create(layout, self.table_folder(name), partitions)?;
        tables.insert(name.into(), StoredTable::new(self.site.clone(), name, state));
        Ok(())
    }

    pub fn table(&self, name: &str) -> Result<Arc<StoredTable>> {
        let mut tables = self.tables.lock();
        let table = match (tables.get(name), self.table_folder(name)) {
            (Some(table), _) => return Ok(table.clone()),
            (None, Some(folder)) if self.has_table(name) => {
                self.settings()?;
                let state = match self.site.home.task.get().and_then(|task| task.moment.as_ref()) {
                    Some(moment) => moment.load(&self.site, name, &folder)?,
                    None => State::load(&folder)?,
                };
                StoredTable::new(self.site.clone(), name, state)
            }
            _ => bail!("there is no table '{name}' in the database {}", self.site.url),
        };
        tables.insert(name.into(), table.clone());
        Ok(table)
    }

    /// Ends the handles on a table, once `remove` has moved or deleted its folder in one step.
    fn retire_table(&self, name: &str, remove: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let mut tables = self.tables.lock();
        self.settings().and_then(|_| self.site.claim())?;
        let remove = || match self.table_folder(name) {
            Some(folder) => remove(&folder),
            None => Ok(()),
        };
        match tables.get(name) {
            Some(table) => table.retire(remove)?,
            None if self.has_table(name) => remove()?,
            None => bail!("there is no table '{name}' in the database {}", self.site.url),
        }
        tables.remove(name);
        Ok(())
    }

    pub fn rename_table(&self, name: &str, new_name: &str) -> Result<()> {
        let Some(to) = self.table_folder(new_name) else {
            bail!("a table of a database in memory cannot be renamed")
        };
        self.check_new_name(new_name)?;
        let table = self.table(name)?;
        table.confirm_rows().and_then(|()| table.merge_log())?;
        self.retire_table(name, |from| {
            // Another session may have taken the name meanwhile.
            self.check_new_name(new_name)?;
            disk::rename(from, &to).map_err(failure("move", from))
        })
    }

    pub fn drop_table(&self, name: &str) -> Result<()> {
        self.retire_table(name, disk::remove_folder)
    }

    /// Drops the database in one step. If its files cannot all be deleted, they go when its name is
    /// next used.
    pub fn destroy(&self, host: &mut dyn Host) -> Result<()> {
        let runtime = host.runtime().clone();
        let (mut opened, mut tables) = (runtime.databases.0.lock(), self.tables.lock());
        self.settings().and_then(|_| self.site.claim())?;
        if let Some(folder) = &self.site.folder {
            disk::rename(&folder.join(DATABASE_FILE), &folder.join(DROPPED_FILE))
                .map_err(failure("delete", folder))?;
        }
        *self.settings.lock() = None;
        std::mem::take(&mut *tables).values().try_for_each(|table| table.retire(|| Ok(())))?;
        if let Some(folder) = &self.site.folder {
            opened.remove(folder);
            if let Err(error) = finish_dropping(folder) {
                host.warn(&format!(
                    "the database {} is dropped, but its files remain: {error}",
                    self.site.url
                ));
            }
            self.site.home.release(folder);
            fs::remove_dir(folder).ok();
        }
        if let Err(error) = catalogs::forget(host, &self.site.url) {
            host.warn(&format!("the database {} is dropped, but: {error}", self.site.url));
        }
        Ok(())
    }
}

impl std::fmt::Debug for Database {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "DB[{}]", self.site.url)
    }
}

impl Object for Database {
    fn type_name(&self) -> &'static str {
        "HANDLE"
    }

    fn describe(&self) -> String {
        format!("{self:?}")
    }
}
