//! Backups of database tables. Each table has a folder with a Parquet file for each partition, and
//! a manifest whose replacement is the one step in which a backup takes effect.

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use md5::{Digest, Md5};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::partition::{DataFile, Definition, FileEntry, StoredPartition};
use super::scheme::{Key, Level, path_of};
use super::snapshot::Snapshot;
use super::versions::numbered;
use super::{Database, Settings, StoredTable, subfolders_with};
use crate::column::{Column, Frame};
use crate::error::{Error, Result, bail};
use crate::function::Host;
use crate::io::checksummed::{self, Format};
use crate::io::{Home, disk, file_name, name_in, stored_parquet};
use crate::sql::DataSource;
use crate::value::{Held, Partition, Partitioned, Turn, Value};

const FORMAT: Format = Format { magic: *b"VQBK", version: 1, name: "backup manifest" };
const MANIFEST_FILE: &str = "backup.meta";
const KEPT_TASKS: usize = 10_000;

/// The backup of one table.
#[derive(Serialize, Deserialize)]
pub struct Backup {
    #[serde(skip)]
    folder: PathBuf,
    pub settings: Settings,
    pub table: String,
    /// Its columns are those that were backed up, which a query may have chosen.
    pub definition: Definition,
    pub is_by_query: bool,
    /// In the order of their keys.
    pub partitions: Vec<Entry>,
}

/// A table's backup whose manifest cannot be read. The names are those of its folders.
pub struct Unreadable {
    pub url: String,
    pub table: String,
    pub cause: Error,
}

/// What the folder of a table's backup holds.
pub type Found = Result<Backup, Unreadable>;

/// One partition of a backup.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub key: Key,
    pub file: FileEntry,
    /// The MD5 of the file, which tells whether other rows are the same.
    digest: String,
    /// The table's files that had just these rows, if any did. While it has them, it is not read.
    sources: Vec<FileEntry>,
    /// When it was written, as local time in nanoseconds.
    pub written: i64,
}

/// A backup or restore of one table, for `getBackupStatus`.
#[derive(Clone)]
pub struct Task {
    pub kind: String,
    pub url: String,
    pub table: String,
    pub started: i64,
    pub ended: Option<i64>,
    pub total: usize,
    pub done: usize,
}

/// A node's backups and restores. They take turns, since each may delete files that another needs.
#[derive(Default)]
pub struct Backups {
    turn: Turn,
    tasks: Mutex<VecDeque<Arc<Mutex<Task>>>>,
}

impl Backups {
    pub fn take_turn(host: &mut dyn Host) -> Result<Held> {
        let turn = host.runtime().backups.turn.clone();
        Turn::take(host, [&turn])
    }

    /// Latest first.
    pub fn tasks(&self) -> Vec<Task> {
        self.tasks.lock().iter().rev().map(|task| task.lock().clone()).collect()
    }
}

/// A task that is going on.
pub(super) struct Progress(Arc<Mutex<Task>>);

impl Progress {
    pub fn start(host: &dyn Host, action: &str, backup: &Backup, total: usize) -> Progress {
        let task = Arc::new(Mutex::new(Task {
            kind: format!("{action}_BY_{}", if backup.is_by_query { "SQL" } else { "COPY_FILE" }),
            url: backup.settings.url.clone(),
            table: backup.table.clone(),
            started: host.runtime().clock.local_nanos(),
            ended: None,
            total,
            done: 0,
        }));
        let mut tasks = host.runtime().backups.tasks.lock();
        if tasks.len() == KEPT_TASKS {
            tasks.pop_front();
        }
        tasks.push_back(task.clone());
        Progress(task)
    }

    pub fn step(&self, host: &mut dyn Host) -> Result<()> {
        self.0.lock().done += 1;
        host.poll()
    }

    pub fn finish(self, host: &dyn Host) {
        self.0.lock().ended = Some(host.runtime().clock.local_nanos());
    }
}

/// A partition of the table, and what gives its rows if not all of them are wanted.
pub type Piece = (Arc<dyn Partition>, Option<Value>);

/// What to back up of one table.
pub struct Request {
    pub pieces: Vec<Piece>,
    /// The columns that the pieces have.
    pub schema: Frame,
    pub is_by_query: bool,
    /// Whether to write partitions that have not changed, too.
    pub force: bool,
    /// Whether the backup is to lose the partitions that are not among the pieces.
    pub drops_others: bool,
}

impl Request {
    /// For whole partitions.
    pub fn of(table: &StoredTable, is_wanted: &dyn Fn(&Key) -> bool) -> Result<Request> {
        let parts = table.parts()?;
        let wanted = parts.all().into_iter();
        let wanted =
            wanted.filter(|part| Snapshot::of(&**part).is_some_and(|own| is_wanted(&own.0)));
        Ok(Request {
            pieces: wanted.map(|part| (part, None)).collect(),
            schema: parts.schema,
            is_by_query: false,
            force: false,
            drops_others: false,
        })
    }
}

fn database_folder(root: &Path, url: &str) -> PathBuf {
    let url = url.trim_end_matches('/');
    root.join(file_name(url.strip_prefix(super::DFS).unwrap_or(url)))
}

/// The name of the database or table that a folder is for.
fn name_of(folder: &Path) -> String {
    name_in(&folder.file_name().unwrap_or_default().to_string_lossy())
}

fn digest(bytes: &[u8]) -> String {
    Md5::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A partition's files, if they have all its rows.
fn files_of(partition: &StoredPartition) -> Vec<FileEntry> {
    let files = partition.files.iter().filter(|_| partition.recent.rows() == 0);
    files.map(|file| file.entry.clone()).collect()
}

impl Entry {
    fn was_read_from(&self, files: &[FileEntry]) -> bool {
        !files.is_empty() && self.sources == files
    }

    /// Whether a partition has the rows that were backed up.
    pub(super) fn matches(&self, part: &dyn Partition, width: usize) -> Result<bool> {
        if Snapshot::of(part).is_some_and(|own| self.was_read_from(&files_of(&own.1))) {
            return Ok(true);
        }
        let rows = part.read(&Vec::from_iter(0..width))?;
        Ok(rows.rows() == self.file.rows && digest(&stored_parquet::encode(&rows)?) == self.digest)
    }
}

impl Backup {
    fn read(folder: &Path) -> Result<Backup> {
        let backup = checksummed::read_json(&folder.join(MANIFEST_FILE), &FORMAT)?;
        Ok(Backup { folder: folder.to_owned(), ..backup })
    }

    pub fn open(home: &Home, root: &Path, url: &str, table: &str) -> Result<Backup> {
        Backup::find(home, root, url, table)?.map_err(|unreadable| unreadable.cause)
    }

    pub fn find(home: &Home, root: &Path, url: &str, table: &str) -> Result<Found> {
        let folder = database_folder(root, url).join(file_name(table));
        home.check_folder(&folder)?;
        if !folder.join(MANIFEST_FILE).exists() {
            bail!("{} has no backup of the table '{table}' of {url}", root.display());
        }
        Ok(Backup::found_in(&folder, url))
    }

    fn found_in(folder: &Path, url: &str) -> Found {
        let unreadable = |cause| Unreadable { url: url.into(), table: name_of(folder), cause };
        Backup::read(folder).map_err(unreadable)
    }

    /// The backups of one database's tables, or of every database's.
    pub fn all(home: &Home, root: &Path, url: Option<&str>) -> Result<Vec<Found>> {
        let mut databases: Vec<PathBuf> = match url {
            Some(url) => vec![database_folder(root, url)],
            None => root.read_dir().into_iter().flatten().flatten().map(|own| own.path()).collect(),
        };
        databases.sort();
        let mut backups = Vec::new();
        for database in databases.iter().filter(|folder| folder.is_dir()) {
            home.check(database)?;
            let own_url = match name_of(database) {
                path if Path::new(&path).is_absolute() => path,
                name => format!("{}{name}", super::DFS),
            };
            for folder in subfolders_with(database, MANIFEST_FILE) {
                home.check_folder(&folder)?;
                backups.push(Backup::found_in(&folder, url.unwrap_or(&own_url)));
            }
        }
        if backups.is_empty() {
            bail!("{} has no backup of {}", root.display(), url.unwrap_or("a database"));
        }
        Ok(backups)
    }

    /// Deletes the backups of tables that a database no longer has.
    pub fn forget_dropped(host: &mut dyn Host, root: &Path, database: &Database) -> Result<()> {
        let _turn = Backups::take_turn(host)?;
        let (home, names) = (&host.runtime().home, database.table_names());
        let tables = database_folder(root, &database.site.url);
        home.check(&tables)?;
        for folder in subfolders_with(&tables, MANIFEST_FILE) {
            if !names.contains(&name_of(&folder)) {
                home.check(&folder)?;
                disk::remove_folder(&folder)?;
            }
        }
        Ok(())
    }

    pub fn schema(&self) -> Result<Frame> {
        let columns = self.definition.columns.iter();
        Frame::from_pairs(columns.map(|own| (&own.name, Column::empty(own.ty))))
    }

    /// A partition's path within its database, such as `/20240102/0_50`.
    pub fn path(&self, entry: &Entry) -> String {
        path_of(&self.settings.levels, &entry.key)
    }

    pub fn rows(&self, entry: &Entry) -> Result<Frame> {
        let schema = self.schema()?;
        let file = DataFile::new(&self.folder, entry.file.clone());
        file.read(&Vec::from_iter(0..schema.width()), &schema)
    }

    /// Fails if a partition's file is missing or damaged.
    pub fn verify(&self, entry: &Entry) -> Result<()> {
        DataFile::new(&self.folder, entry.file.clone()).footer(&self.schema()?).map(drop)
    }

    /// Whether this backup's partitions mean the same under another scheme and definition.
    pub(super) fn has_keys_of(&self, levels: &[Level], other: &Definition) -> bool {
        let (own, own_levels) = (&self.definition, &self.settings.levels);
        own.partition_columns == other.partition_columns
            && (own.partition_columns.is_empty()
                || own_levels.len() == levels.len()
                    && own_levels.iter().zip(levels).all(|(own, other)| other.extends(own)))
    }

    pub(super) fn has_columns_of(&self, other: &Definition) -> bool {
        let columns = |definition: &Definition| -> Vec<_> {
            definition.columns.iter().map(|own| (own.name.to_lowercase(), own.ty)).collect()
        };
        columns(&self.definition) == columns(other)
    }

    /// Brings a table's backup up to date, and tells how many partitions it wrote.
    pub fn write(
        host: &mut dyn Host,
        root: &Path,
        table: &StoredTable,
        request: Request,
    ) -> Result<usize> {
        let (_turn, home) = (Backups::take_turn(host)?, host.runtime().home.clone());
        let mut backup = Backup {
            folder: database_folder(root, &table.site.url).join(file_name(&table.name)),
            settings: Database::open(host, &table.site.url)?.settings()?,
            table: table.name.clone(),
            definition: table.layout().definition.clone(),
            is_by_query: request.is_by_query,
            partitions: Vec::new(),
        };
        backup.definition.set_columns(&request.schema);
        home.check_folder(&backup.folder)?;
        if backup.folder.join(super::MANIFEST_FILE).exists() {
            bail!("{} holds the database itself: choose another folder", root.display());
        }
        home.claim(&backup.folder)?;
        let written = backup.update(host, &request);
        sweep(&backup.folder);
        home.release(&backup.folder);
        written
    }

    /// The partitions of the backup that is there, if they can stand beside new ones.
    fn earlier_partitions(&self, request: &Request) -> Result<(BTreeMap<Key, Entry>, u64)> {
        if !self.folder.join(MANIFEST_FILE).exists() {
            return Ok((BTreeMap::new(), 0));
        }
        let (manifest, folder) = (self.folder.join(MANIFEST_FILE), self.folder.display());
        let old = match Backup::read(&self.folder) {
            Ok(old) => old,
            Err(cause) if !std::fs::read(manifest).is_ok_and(|own| !FORMAT.is_newer(&own)) => {
                return Err(cause);
            }
            // The old files stay as they are until the new backup is complete.
            Err(_) if request.force && request.drops_others => {
                return Ok((BTreeMap::new(), file_numbers(&self.folder).max().unwrap_or(0)));
            }
            Err(cause) => bail!("{cause}; back up the whole table with force=true to replace it"),
        };
        if old.is_by_query != self.is_by_query {
            bail!("{folder} has a backup of the other kind: dbPath and sqlObj need two folders");
        }
        let last_number = old.partitions.iter().map(|entry| entry.file.number).max().unwrap_or(0);
        let fits = old.has_columns_of(&self.definition)
            && old.has_keys_of(&self.settings.levels, &self.definition);
        let mut entries: BTreeMap<_, _> =
            old.partitions.into_iter().map(|entry| (entry.key.clone(), entry)).collect();
        if !fits {
            for (key, _) in request.pieces.iter().filter_map(|(part, _)| Snapshot::of(&**part)) {
                entries.remove(key);
            }
            if !entries.is_empty() && !request.drops_others {
                bail!(
                    "{folder} has partitions with other columns or another scheme: back up the \
                     whole table, or choose another folder"
                );
            }
            entries.clear();
        }
        Ok((entries, last_number))
    }

    fn update(&mut self, host: &mut dyn Host, request: &Request) -> Result<usize> {
        let (mut old, last_number) = self.earlier_partitions(request)?;
        let (mut new, mut written) = (BTreeMap::new(), 0);
        let progress = Progress::start(host, "BACKUP", self, request.pieces.len());
        for (part, source) in &request.pieces {
            let Some((key, stored)) = Snapshot::of(&**part) else { continue };
            let sources = if source.is_none() { files_of(stored) } else { Vec::new() };
            let is_there =
                |entry: &Entry| numbered(&self.folder, entry.file.number, "parquet").exists();
            let earlier = old.get(key).filter(|entry| !request.force && is_there(entry));
            let entry = match (earlier, source) {
                (Some(entry), _) if entry.was_read_from(&sources) => Some(entry.clone()),
                (_, source) => {
                    let rows = match source {
                        Some(source) => DataSource::rows_of(host, source)?,
                        None => part.read(&Vec::from_iter(0..request.schema.width()))?,
                    };
                    let rows = request.schema.conform(rows.into_columns())?;
                    let number = last_number + 1 + written as u64;
                    let entry = self.write_partition(host, key, &rows, earlier, number)?;
                    written +=
                        usize::from(entry.as_ref().is_some_and(|own| own.file.number == number));
                    entry.map(|entry| Entry { sources, ..entry })
                }
            };
            new.extend(entry.map(|entry| (key.clone(), entry)));
            progress.step(host)?;
        }
        if request.drops_others {
            old.clear();
        }
        old.append(&mut new);
        self.partitions = old.into_values().collect();
        checksummed::write_json(&self.folder.join(MANIFEST_FILE), &FORMAT, self)?;
        progress.finish(host);
        Ok(written)
    }

    /// Gives the earlier entry if that has the same rows, and none if there are no rows.
    fn write_partition(
        &self,
        host: &dyn Host,
        key: &Key,
        rows: &Frame,
        earlier: Option<&Entry>,
        number: u64,
    ) -> Result<Option<Entry>> {
        if rows.rows() == 0 {
            return Ok(None);
        }
        let bytes = stored_parquet::encode(rows)?;
        let digest = digest(&bytes);
        if let Some(same) = earlier.filter(|entry| entry.digest == digest) {
            return Ok(Some(same.clone()));
        }
        let file =
            DataFile::write_encoded(&self.folder, number, rows.rows(), &bytes)?.entry.clone();
        let written = host.runtime().clock.local_nanos();
        Ok(Some(Entry { key: key.clone(), file, digest, sources: Vec::new(), written }))
    }
}

/// The numbers of the data files in a folder.
fn file_numbers(folder: &Path) -> impl Iterator<Item = u64> {
    folder.read_dir().into_iter().flatten().flatten().filter_map(move |entry| {
        let number: u32 = entry.path().file_stem()?.to_str()?.parse().ok()?;
        (entry.path() == numbered(folder, number.into(), "parquet")).then_some(number.into())
    })
}

/// Deletes the data files that the manifest does not list. What cannot be deleted goes next time.
fn sweep(folder: &Path) {
    let manifest = folder.join(MANIFEST_FILE);
    let listed = match Backup::read(folder) {
        Ok(backup) => backup.partitions,
        Err(_) if manifest.exists() => return,
        Err(_) => Vec::new(),
    };
    let needed: ahash::AHashSet<u64> = listed.iter().map(|entry| entry.file.number).collect();
    for number in file_numbers(folder).filter(|number| !needed.contains(number)) {
        disk::remove_file(&numbered(folder, number, "parquet")).ok();
    }
    disk::remove_drafts(&manifest);
}
