//! Tables as another process is to read them: in the versions that this one leases meanwhile.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::partition::{DataFile, FileEntry, Layout, StoredPartition};
use super::scheme::{Atom, Key, Level};
use super::snapshot::Snapshot;
use super::state::State;
use super::versions::{self, Lease, MANIFEST_FILE, Seal};
use super::{DATABASE_FILE, DATABASES_FOLDER, Site, StoredTable, subfolders_with};
use crate::column::Frame;
use crate::error::{Result, bail};
use crate::io::{Home, failure, file_name};
use crate::runtime::Runtime;
use crate::value::Partition;

/// The version of every table at one moment.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Moment {
    /// By folder: the manifest, and the length of each log.
    versions: BTreeMap<PathBuf, (Seal, Vec<(u64, u64)>)>,
    #[serde(skip)]
    leases: Vec<Arc<Lease>>,
}

impl Moment {
    /// Leases the tables of the home folder, and of the other databases that are open.
    pub fn now(runtime: &Runtime) -> Result<Moment> {
        let home = runtime.home.folder().join(DATABASES_FOLDER);
        let mut databases = subfolders_with(&home, DATABASE_FILE);
        let open = runtime.databases.0.lock();
        databases.extend(open.keys().filter(|folder| !folder.starts_with(&home)).cloned());
        drop(open);
        Moment::of(databases.iter().flat_map(|own| subfolders_with(own, MANIFEST_FILE)))
    }

    /// Leases the tables that have been opened.
    pub fn of_open_tables(runtime: &Runtime) -> Result<Moment> {
        let folder = |table: &Arc<StoredTable>| {
            Some(table.site.folder.as_ref()?.join(file_name(&table.name)))
        };
        Moment::of(super::open_tables(runtime).iter().filter_map(folder))
    }

    fn of(tables: impl Iterator<Item = PathBuf>) -> Result<Moment> {
        let mut moment = Moment::default();
        for table in tables {
            let lease = match Lease::take(&table) {
                Err(_) if !table.join(MANIFEST_FILE).exists() => continue,
                lease => lease?,
            };
            let logs = versions::log_lengths(&table);
            moment.versions.insert(table, (lease.seal, logs));
            moment.leases.push(lease.into());
        }
        Ok(moment)
    }

    pub fn has_tables_in(&self, folder: &Path) -> bool {
        self.versions.keys().any(|table| table.starts_with(folder))
    }

    pub(super) fn load(&self, site: &Site, name: &str, folder: &Path) -> Result<State> {
        let url = &site.url;
        let Some((seal, logs)) = self.versions.get(folder) else {
            if site.is_dfs() {
                bail!("the table '{name}' of {url} did not exist when the tasks began");
            }
            bail!(
                "a Spark task can read the database {url} only if the driver has opened it: call \
                 database first"
            )
        };
        let Some(lease) = Lease::share(folder, *seal) else {
            bail!("the table '{name}' of {url} has been dropped or renamed since the tasks began")
        };
        State::load_fixed(folder, &lease, logs)
    }
}

/// What another process needs to read one partition, with no manifest and no log.
#[derive(Serialize, Deserialize)]
pub struct PartitionAddress {
    url: String,
    engine: String,
    database: PathBuf,
    scheme: Arc<Vec<Level>>,
    table: String,
    /// As in a manifest, since its form leaves out what is empty.
    definition: String,
    key: Key,
    bounds: Vec<[Atom; 2]>,
    files: Vec<FileEntry>,
    recent: Frame,
}

impl PartitionAddress {
    /// `None` for a table in memory.
    pub fn of(table: &StoredTable, partition: &dyn Partition) -> Option<PartitionAddress> {
        let Snapshot { part, layout, .. } = (partition as &dyn std::any::Any).downcast_ref()?;
        let (key, stored) = &**part;
        Some(PartitionAddress {
            url: table.site.url.clone(),
            engine: table.site.engine.clone(),
            database: table.site.folder.clone()?,
            scheme: table.site.scheme(),
            table: table.name.clone(),
            definition: serde_json::to_string(&layout.definition).ok()?,
            key: key.clone(),
            bounds: stored.bounds.clone(),
            files: stored.files.iter().map(|file| file.entry.clone()).collect(),
            recent: stored.recent.clone(),
        })
    }

    /// A table that has just this partition.
    pub fn open(self, home: Arc<Home>) -> Result<Arc<StoredTable>> {
        let folder = self.database.join(file_name(&self.table));
        let files = self.files.into_iter().map(|entry| DataFile::new(&folder, entry)).collect();
        let partition = StoredPartition { files, recent: self.recent, bounds: self.bounds };
        let only = BTreeMap::from([(self.key, partition)]);
        let definition =
            serde_json::from_str(&self.definition).map_err(failure("read", &folder))?;
        let state = State::fixed(Layout::new(definition)?, &folder, only);
        let site = Site {
            url: self.url,
            engine: self.engine,
            folder: Some(self.database),
            home,
            scheme: self.scheme.into(),
        };
        Ok(StoredTable::new(site.into(), &self.table, state))
    }
}
