//! A table's partitions and the files that hold them. A write takes effect in one step: either a
//! record is added to the log, or a new manifest replaces the old one and names a new log.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};
use std::time::SystemTime;

use ahash::AHashSet;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::index::Listing;
use super::partition::{DataFile, Definition, FileEntry, Keep, Layout, StoredPartition};
use super::scheme::{Atom, Key};
use super::versions::{self, Lease, MANIFEST_FILE, OldVersion, Seal, numbered};
use crate::column::{Frame, memory};
use crate::error::Result;
use crate::function::Host;
use crate::io::checksummed::{self, Format};
use crate::io::log::{self, Log};
use crate::io::provisional::Note;
use crate::io::{columnar, disk, failure};

const MANIFEST: Format = Format { magic: *b"VQTB", version: 1, name: "table manifest" };
const LOG: Format = Format { magic: *b"VQTL", version: 1, name: "table log" };

/// A log longer than this is moved into Parquet files. Its rows are in memory too.
pub fn log_limit() -> usize {
    (64 << 20).min(memory::limit() / 8)
}

#[derive(Serialize, Deserialize)]
struct Manifest {
    definition: Definition,
    /// Numbers the log. Every data file has a lower number.
    generation: u64,
    partitions: Vec<(Key, Vec<[Atom; 2]>, Vec<FileEntry>)>,
}

/// A table's partitions, in order of their keys.
pub type StoredPartitions = BTreeMap<Key, StoredPartition>;

/// Rows in the order of their partitions, with each partition's key and number of rows.
pub struct Batch {
    pub runs: Vec<(Key, usize)>,
    pub rows: Frame,
}

impl Batch {
    pub fn pieces(&self) -> impl Iterator<Item = (&Key, Frame)> {
        self.runs.iter().scan(0, |end, (key, rows)| {
            *end += rows;
            Some((key, self.rows.slice(*end - rows..*end)))
        })
    }

    /// Whether it makes files of a good size by itself, so that the log would only copy it.
    fn fills_files(&self) -> bool {
        self.rows.byte_size() >= log_limit() / 4 && self.rows.rows() >= self.runs.len() << 16
    }

    /// Makes room, so that [`add_to`](Self::add_to) cannot fail part of the way through.
    fn reserve_in(&self, partitions: &mut StoredPartitions) -> Result<()> {
        for (key, rows) in self.pieces() {
            if let Some(partition) = partitions.get_mut(key) {
                partition.recent.reserve_for(&rows)?;
            }
        }
        Ok(())
    }

    pub fn add_to(&self, partitions: &mut StoredPartitions, layout: &Layout) -> Result<()> {
        for (key, rows) in self.pieces() {
            let more = StoredPartition::of(layout, rows);
            match partitions.get_mut(key) {
                Some(partition) => partition.append(&more)?,
                None => drop(partitions.insert(key.clone(), more)),
            }
        }
        Ok(())
    }
}

/// One version of a stored table, and the log that appends to it go to.
pub struct State {
    pub layout: Arc<Layout>,
    pub partitions: StoredPartitions,
    /// The same, made for the first query after a write.
    listing: OnceLock<Arc<Listing>>,
    /// `None` for a table in memory.
    pub folder: Option<PathBuf>,
    generation: u64,
    /// Data files take their numbers from here, even those of a write that fails.
    next_number: u64,
    log: Option<Log>,
    /// The checkpoint after which a pipeline last added to the log. While it is the latest, a
    /// restart takes those records back, so they must stay in the log.
    pub written_after: Option<u64>,
    /// How much of the log has been read.
    log_end: u64,
    /// Which manifest was read. `None` once no other process can change the files.
    seal: Option<Seal>,
    /// In a task, which stays with one version while the driver leases it.
    is_fixed: bool,
    /// The queries on the present version share one lease.
    lease: Weak<Lease>,
    old_versions: Vec<OldVersion>,
    /// Files for a commit to come, which no sweep may delete while they are held.
    staged: Vec<Weak<DataFile>>,
}

impl State {
    fn empty(layout: Arc<Layout>, folder: Option<PathBuf>, generation: u64) -> State {
        let (partitions, log, log_end, seal, lease, old_versions, staged) = Default::default();
        let next_number = generation + 1;
        State {
            layout,
            partitions,
            listing: OnceLock::new(),
            folder,
            generation,
            next_number,
            log,
            written_after: None,
            log_end,
            seal,
            is_fixed: false,
            lease,
            old_versions,
            staged,
        }
    }

    pub fn create(
        layout: Arc<Layout>,
        folder: Option<PathBuf>,
        partitions: StoredPartitions,
    ) -> Result<State> {
        if let Some(folder) = &folder {
            disk::create_folder(folder)?;
        }
        // Numbers start at the time, so that no file is named like one of a dropped table that a
        // query still holds.
        let first = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_micros() as u64);
        let mut state = State::empty(layout.clone(), folder, first);
        state.commit(layout, partitions).map(|()| state)
    }

    /// Reads a table's manifest and log, and changes nothing on disk.
    pub fn load(folder: &Path) -> Result<State> {
        State::read(folder, &Lease::take(folder)?)
    }

    /// Reads a table as it was when its logs had some lengths, and for good.
    pub fn load_fixed(folder: &Path, lease: &Lease, logs: &[(u64, u64)]) -> Result<State> {
        let mut state = State::read_manifest(folder, lease)?;
        if let Some(&(_, length)) = logs.iter().find(|(number, _)| *number == state.generation) {
            state.read_log_until(folder, length)?;
        }
        Ok(State { is_fixed: true, ..state })
    }

    /// A table of just these partitions, whose files another process leases.
    pub fn fixed(layout: Arc<Layout>, folder: &Path, partitions: StoredPartitions) -> State {
        let empty = State::empty(layout, Some(folder.to_owned()), 0);
        State { partitions, seal: Some(Seal::default()), is_fixed: true, ..empty }
    }

    /// Takes records out of the log of a table that is not open. The caller keeps other writers
    /// out.
    pub fn retain(
        host: &mut dyn Host,
        folder: &Path,
        is_kept: &dyn Fn(&[u8]) -> bool,
    ) -> Result<()> {
        let manifest: Manifest = checksummed::read_json(&folder.join(MANIFEST_FILE), &MANIFEST)?;
        let path = numbered(folder, manifest.generation, "log");
        if path.exists() && log::retain(&path, &LOG, is_kept)? {
            // A new manifest tells readers in other processes that their rows are out of date.
            let mut state = State::load(folder)?;
            state.become_writer(host)?;
            state.close()?;
        }
        Ok(())
    }

    fn read(folder: &Path, lease: &Lease) -> Result<State> {
        let mut state = State::read_manifest(folder, lease)?;
        state.read_log(folder).map(|()| state)
    }

    fn read_manifest(folder: &Path, lease: &Lease) -> Result<State> {
        let path = folder.join(MANIFEST_FILE);
        let bytes = lease.read_manifest().map_err(failure("read", &path))?;
        let manifest: Manifest = checksummed::parse_json(&path, &MANIFEST, &bytes)?;
        let mut state = State::empty(
            Layout::new(manifest.definition)?,
            Some(folder.to_owned()),
            manifest.generation,
        );
        state.seal = Some(lease.seal);
        for (key, bounds, files) in manifest.partitions {
            let files = files.into_iter().map(|entry| DataFile::new(folder, entry)).collect();
            state.partitions.insert(
                key,
                StoredPartition { files, recent: state.layout.schema.clone(), bounds },
            );
        }
        Ok(state)
    }

    /// Takes in the records that have not been read yet.
    fn read_log(&mut self, folder: &Path) -> Result<()> {
        self.read_log_until(folder, u64::MAX)
    }

    fn read_log_until(&mut self, folder: &Path, end: u64) -> Result<()> {
        let path = numbered(folder, self.generation, "log");
        if path.try_exists().map_err(failure("read", &path))? {
            self.log_end =
                log::scan(&path, &LOG, self.log_end.max(log::FIRST_RECORD), |start, record| {
                    if log::end_of(start, record) > end {
                        return Ok(ControlFlow::Break(()));
                    }
                    let (runs, rows) =
                        postcard::take_from_bytes(record).map_err(failure("read", &path))?;
                    let rows = columnar::decode(rows).map_err(failure("read", &path))?;
                    self.listing.take();
                    Batch { runs, rows }
                        .add_to(&mut self.partitions, &self.layout)
                        .map(ControlFlow::Continue)
                })?;
        }
        Ok(())
    }

    /// Catches up with what another process has written. The lease keeps the files of the
    /// partitions as they then are.
    pub fn refresh(&mut self) -> Result<Option<Arc<Lease>>> {
        let Some(folder) = self.folder.clone().filter(|_| !self.is_fixed) else { return Ok(None) };
        if let Some(lease) = self.lease.upgrade().filter(|_| self.is_writer()) {
            return Ok(Some(lease));
        }
        let lease = Lease::take(&folder)?;
        // Reading on also fails if the writer cuts back a torn record meanwhile.
        if !self.is_writer() && (self.seal != Some(lease.seal) || self.read_log(&folder).is_err()) {
            self.seal = Some(Seal::default());
            *self = State::read(&folder, &lease)?;
        }
        let lease = self.lease.upgrade().unwrap_or_else(|| Arc::new(lease));
        self.lease = Arc::downgrade(&lease);
        Ok(Some(lease))
    }

    pub fn listing(&self) -> Arc<Listing> {
        self.listing.get_or_init(|| Arc::new(Listing::new(&self.partitions))).clone()
    }

    pub fn is_writer(&self) -> bool {
        self.seal.is_none()
    }

    /// Takes over from the last writer, which may have been killed. The caller has the lock that
    /// keeps others out.
    pub fn become_writer(&mut self, host: &mut dyn Host) -> Result<()> {
        let Some(folder) = self.folder.clone() else { return Ok(()) };
        self.refresh()?;
        let old_version = |link: PathBuf| {
            let manifest: Manifest = checksummed::read_json(&link, &MANIFEST)?;
            let files =
                manifest.partitions.iter().flat_map(|(_, _, files)| files).map(|file| file.number);
            OldVersion::open(&link, files.chain([manifest.generation]).collect(), Weak::new())
        };
        self.old_versions = OldVersion::links(&folder).flat_map(old_version).collect();
        if self.log_end > 0 {
            let path = numbered(&folder, self.generation, "log");
            log::warn_if_torn(host, &path, self.log_end);
            self.log = Some(Log::resume(&path, self.log_end)?);
        }
        self.seal = None;
        self.tidy();
        Ok(())
    }

    fn file_numbers(&self) -> impl Iterator<Item = u64> {
        self.partitions
            .values()
            .flat_map(|partition| &partition.files)
            .map(|file| file.entry.number)
    }

    /// Deletes the files that neither the manifest nor any query needs. Only the writer may.
    fn sweep(&mut self) -> Result<()> {
        let Some(folder) = &self.folder else { return Ok(()) };
        let mut needed: AHashSet<u64> = self.file_numbers().collect();
        // A file that the manifest lists is staged no more, so only a lease will keep it once it is
        // replaced.
        self.staged
            .retain(|file| file.upgrade().is_some_and(|file| needed.insert(file.entry.number)));
        versions::sweep(folder, self.generation, &needed, &mut self.old_versions)
    }

    /// As [`sweep`](Self::sweep), where a failure is not the statement's. The next sweep tries
    /// again.
    pub fn tidy(&mut self) {
        self.sweep().ok();
    }

    /// Leaves the manifest and its Parquet files, and beside them only what another process still
    /// reads.
    pub fn close(&mut self) -> Result<()> {
        self.merge_log()?;
        self.old_versions.iter().for_each(OldVersion::end_own_lease);
        self.sweep()
    }

    pub fn close_log(&mut self) {
        self.log.iter_mut().for_each(Log::close);
    }

    /// The log that this process appends to.
    pub fn open_log(&self) -> Option<PathBuf> {
        self.log.as_ref()?;
        Some(numbered(self.folder.as_ref()?, self.generation, "log"))
    }

    /// Whether the log would be too long with so many bytes more.
    pub fn is_log_full(&self, more: usize) -> bool {
        self.log.as_ref().map_or(0, Log::bytes) + more as u64 > log_limit() as u64
    }

    /// `after` is the checkpoint that provisional rows follow. Without `may_merge` the rows go to
    /// the log however long it is.
    pub fn append(&mut self, batch: &Batch, after: Option<u64>, may_merge: bool) -> Result<()> {
        self.listing.take();
        let Some(folder) = &self.folder else {
            batch.reserve_in(&mut self.partitions)?;
            return batch.add_to(&mut self.partitions, &self.layout);
        };
        if may_merge && (self.is_log_full(batch.rows.byte_size()) || batch.fills_files()) {
            let mut partitions = self.partitions.clone();
            batch.add_to(&mut partitions, &self.layout)?;
            return self.commit(self.layout.clone(), partitions);
        }
        let mut record = postcard::to_stdvec(&batch.runs).map_err(failure("write to", folder))?;
        record.extend(columnar::encode(&batch.rows)?);
        Note { after, arrivals: Vec::new() }.add_to(&mut record, folder)?;
        batch.reserve_in(&mut self.partitions)?;
        let log = match &mut self.log {
            Some(log) => log,
            none => none.insert(Log::create(&numbered(folder, self.generation, "log"), &LOG, &[])?),
        };
        log.append(&record, false)?;
        self.written_after = after.or(self.written_after);
        batch.add_to(&mut self.partitions, &self.layout)
    }

    /// Moves the log's rows into Parquet files.
    pub fn merge_log(&mut self) -> Result<()> {
        if self.log.is_some() {
            self.commit(self.layout.clone(), self.partitions.clone())
        } else {
            Ok(())
        }
    }

    /// Writes out partitions' recent rows for a commit to come, so that they need not stay in
    /// memory until then.
    pub fn stage(&mut self, layout: &Layout, partitions: &mut StoredPartitions) -> Result<()> {
        let Some(folder) = &self.folder else { return Ok(()) };
        // Rows that replace one another are counted as the manifest says, which needs them in one
        // file.
        let has_duplicates = |partition: &StoredPartition| {
            layout.definition.keep != Keep::All && partition.files.len() > 1
        };
        let unsettled =
            partitions.values_mut().filter(|own| own.recent.rows() > 0 || has_duplicates(own));
        let unsettled: Vec<_> = unsettled.zip(self.next_number..).collect();
        self.next_number += unsettled.len() as u64;
        let settle = |(partition, number): (&mut StoredPartition, u64)| {
            *partition = partition.settled(layout, folder, number)?;
            Ok(partition.files.last().map(Arc::downgrade))
        };
        let written = unsettled.into_par_iter().map(settle).collect::<Result<Vec<_>>>()?;
        self.staged.extend(written.into_iter().flatten());
        Ok(())
    }

    /// Puts the rows of staged partitions after the table's own, or fails and changes nothing.
    pub fn append_staged(&mut self, staged: StoredPartitions) -> Result<()> {
        let (layout, mut partitions) = (self.layout.clone(), self.partitions.clone());
        self.stage(&layout, &mut partitions)?;
        for (key, more) in staged {
            match partitions.entry(key) {
                Entry::Occupied(partition) => partition.into_mut().append(&more)?,
                Entry::Vacant(place) => drop(place.insert(more)),
            }
        }
        self.commit(layout, partitions)
    }

    /// Makes these the table's definition and partitions, or fails and changes nothing.
    pub fn commit(&mut self, layout: Arc<Layout>, mut partitions: StoredPartitions) -> Result<()> {
        partitions
            .retain(|_, partition| partition.recent.rows() > 0 || !partition.files.is_empty());
        self.stage(&layout, &mut partitions)?;
        let generation = self.next_number;
        self.next_number += 1;
        if let Some(folder) = &self.folder {
            let entry = |(key, partition): (&Key, &StoredPartition)| {
                (
                    key.clone(),
                    partition.bounds.clone(),
                    partition.files.iter().map(|file| file.entry.clone()).collect(),
                )
            };
            let listed = partitions.iter().map(entry).collect();
            let manifest =
                Manifest { definition: layout.definition.clone(), generation, partitions: listed };
            let (path, numbers) = (
                folder.join(MANIFEST_FILE),
                self.file_numbers().chain([self.generation]).collect(),
            );
            let old_version = path
                .exists()
                .then(|| OldVersion::open(&path, numbers, self.lease.clone()))
                .transpose()?;
            old_version.iter().for_each(|_| OldVersion::link(folder, self.generation));
            checksummed::write_json(&path, &MANIFEST, &manifest)?;
            self.old_versions.extend(old_version);
        }
        self.layout = layout;
        self.partitions = partitions;
        self.listing.take();
        self.generation = generation;
        self.log = None;
        self.log_end = 0;
        self.lease = Weak::new();
        self.tidy();
        Ok(())
    }
}
