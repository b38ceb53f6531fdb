//! A table's partitions and the files that hold them. A write takes effect in one step: either a record is added to
//! the log, or a new manifest replaces the old one and names a new log.

use std::collections::BTreeMap;
use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::partition::{DataFile, Definition, FileEntry, Layout, Partition};
use super::scheme::{Atom, Key};
use crate::column::Frame;
use crate::io::log::{self, Log};
use crate::io::sealed::{self, Format};
use crate::io::{columnar, failure};
use crate::value::{Host, Result};

pub const MANIFEST_FILE: &str = "manifest";
const MANIFEST: Format = Format { magic: *b"VQTB", version: 1, name: "table manifest" };
const LOG: Format = Format { magic: *b"VQTL", version: 1, name: "table log" };
/// A log longer than this is moved into Parquet files.
const LOG_BYTES: u64 = 64 << 20;

#[derive(Serialize, Deserialize)]
struct Manifest {
    definition: Definition,
    /// Numbers the log. Every data file has a lower number.
    generation: u64,
    partitions: Vec<(Key, Vec<[Atom; 2]>, Vec<FileEntry>)>,
}

pub type Partitions = BTreeMap<Key, Partition>;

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

    fn add_to(&self, partitions: &mut Partitions, layout: &Layout) -> Result<()> {
        for (key, rows) in self.pieces() {
            let more = Partition::of(layout, rows);
            match partitions.get_mut(key) {
                Some(partition) => partition.append(&more)?,
                None => drop(partitions.insert(key.clone(), more)),
            }
        }
        Ok(())
    }
}

pub struct State {
    pub layout: Arc<Layout>,
    pub partitions: Partitions,
    /// `None` for a table in memory.
    pub folder: Option<PathBuf>,
    pub generation: u64,
    /// Data files take their numbers from here, even those of a write that fails.
    next_number: u64,
    log: Option<Log>,
    log_end: u64,
    /// What the files looked like when they were read. `None` once no other process can change them.
    stamp: Option<Stamp>,
}

type Stamp = [Option<(SystemTime, u64)>; 2];

fn log_path(folder: &Path, generation: u64) -> PathBuf {
    folder.join(format!("{generation:08}.log"))
}

fn stamp(folder: &Path, generation: u64) -> Stamp {
    [folder.join(MANIFEST_FILE), log_path(folder, generation)]
        .map(|path| path.metadata().and_then(|file| Ok((file.modified()?, file.len()))).ok())
}

impl State {
    fn empty(layout: Arc<Layout>, folder: Option<PathBuf>, generation: u64) -> State {
        let (partitions, next_number) = (Partitions::new(), generation + 1);
        State { layout, partitions, folder, generation, next_number, log: None, log_end: 0, stamp: None }
    }

    pub fn create(layout: Arc<Layout>, folder: Option<PathBuf>) -> Result<State> {
        folder.iter().try_for_each(|folder| fs::create_dir_all(folder).map_err(failure("make the folder", folder)))?;
        // Numbers start at the time, so that no file is named like one of a dropped table that a query still holds.
        let first = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_micros() as u64);
        let mut state = State::empty(layout.clone(), folder, first);
        state.commit(layout, Partitions::new()).map(|()| state)
    }

    /// Reads a table's manifest and log, and changes nothing on disk.
    pub fn load(folder: &Path) -> Result<State> {
        // Taken first, so that a change during the reading is noticed afterwards.
        let [manifest_stamp, _] = stamp(folder, 0);
        let manifest: Manifest = sealed::read_json(&folder.join(MANIFEST_FILE), &MANIFEST)?;
        let mut state = State::empty(Layout::new(manifest.definition)?, Some(folder.to_owned()), manifest.generation);
        state.stamp = Some([manifest_stamp, stamp(folder, state.generation)[1]]);
        for (key, bounds, files) in manifest.partitions {
            let files = files.into_iter().map(|entry| DataFile::new(folder, entry)).collect();
            state.partitions.insert(key, Partition { files, recent: state.layout.schema.clone(), bounds });
        }
        let path = log_path(folder, state.generation);
        if path.exists() {
            state.log_end = log::scan(&path, &LOG, log::FIRST_RECORD, |_, record| {
                let (runs, rows) = postcard::take_from_bytes(record).map_err(failure("read", &path))?;
                let rows = columnar::decode(rows).map_err(failure("read", &path))?;
                Batch { runs, rows }.add_to(&mut state.partitions, &state.layout).map(ControlFlow::Continue)
            })?;
        }
        Ok(state)
    }

    pub fn warn_if_torn(&self, host: &mut dyn Host) {
        self.folder.iter().for_each(|folder| log::warn_if_torn(host, &log_path(folder, self.generation), self.log_end));
    }

    /// Catches up with what another process has written.
    pub fn refresh(&mut self) -> Result<()> {
        if let (Some(folder), Some(seen)) = (&self.folder, self.stamp)
            && seen != stamp(folder, self.generation)
        {
            *self = State::load(folder)?;
        }
        Ok(())
    }

    pub fn is_writer(&self) -> bool {
        self.stamp.is_none()
    }

    /// Tidies up after a writer that was killed. The caller has the lock that keeps other writers out.
    pub fn become_writer(&mut self) -> Result<()> {
        let Some(folder) = self.folder.clone() else { return Ok(()) };
        *self = State::load(&folder)?;
        self.sweep()?;
        self.log =
            (self.log_end > 0).then(|| Log::resume(&log_path(&folder, self.generation), self.log_end)).transpose()?;
        self.stamp = None;
        Ok(())
    }

    /// Deletes the files that the manifest does not list. Only the writer may.
    pub fn sweep(&self) -> Result<()> {
        let Some(folder) = &self.folder else { return Ok(()) };
        let log = log_path(folder, self.generation);
        let files = self.partitions.values().flat_map(|partition| &partition.files);
        let listed: ahash::AHashSet<&PathBuf> = files.map(|file| &file.path).chain([&log]).collect();
        for path in folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()) {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let is_numbered = name.split_once('.').is_some_and(|(number, _)| number.parse::<u64>().is_ok());
            if (is_numbered || name.ends_with(".tmp")) && !listed.contains(&path) {
                fs::remove_file(&path).map_err(failure("delete", &path))?;
            }
        }
        Ok(())
    }

    pub fn append(&mut self, batch: &Batch) -> Result<()> {
        let Some(folder) = &self.folder else { return batch.add_to(&mut self.partitions, &self.layout) };
        if self.log.as_ref().map_or(0, Log::bytes) + batch.rows.byte_size() as u64 > LOG_BYTES {
            let mut partitions = self.partitions.clone();
            batch.add_to(&mut partitions, &self.layout)?;
            return self.commit(self.layout.clone(), partitions);
        }
        let mut record = postcard::to_stdvec(&batch.runs).map_err(failure("write to", folder))?;
        record.extend(columnar::encode(&batch.rows)?);
        let log = match &mut self.log {
            Some(log) => log,
            none => none.insert(Log::create(&log_path(folder, self.generation), &LOG, &[])?),
        };
        log.append(&record, false)?;
        batch.add_to(&mut self.partitions, &self.layout)
    }

    /// Moves the log's rows into Parquet files.
    pub fn checkpoint(&mut self) -> Result<()> {
        if self.log.is_some() { self.commit(self.layout.clone(), self.partitions.clone()) } else { Ok(()) }
    }

    /// Writes out a partition's recent rows for a commit to come, so that they need not stay in memory until then.
    pub fn stage(&mut self, layout: &Layout, partition: Partition) -> Result<Partition> {
        self.next_number += 1;
        match &self.folder {
            Some(folder) if partition.recent.rows() > 0 => partition.settled(layout, folder, self.next_number - 1),
            _ => Ok(partition),
        }
    }

    /// Makes these the table's definition and partitions, or fails and changes nothing.
    pub fn commit(&mut self, layout: Arc<Layout>, mut partitions: Partitions) -> Result<()> {
        partitions.retain(|_, partition| partition.recent.rows() > 0 || !partition.files.is_empty());
        let unsettled: Vec<_> = partitions.values_mut().filter(|partition| partition.recent.rows() > 0).collect();
        let first = self.next_number;
        let generation = first + unsettled.len() as u64;
        self.next_number = generation + 1;
        if let Some(folder) = &self.folder {
            unsettled.into_par_iter().enumerate().try_for_each(|(index, partition)| {
                partition.settled(&layout, folder, first + index as u64).map(|settled| *partition = settled)
            })?;
            let entry = |(key, partition): (&Key, &Partition)| {
                (key.clone(), partition.bounds.clone(), partition.files.iter().map(|file| file.entry.clone()).collect())
            };
            let listed = partitions.iter().map(entry).collect();
            let manifest = Manifest { definition: layout.definition.clone(), generation, partitions: listed };
            sealed::write_json(&folder.join(MANIFEST_FILE), &MANIFEST, &manifest)?;
            let files = |all: &Partitions| all.values().flat_map(|own| own.files.clone()).collect::<Vec<_>>();
            let kept: ahash::AHashSet<u64> = files(&partitions).iter().map(|file| file.entry.number).collect();
            for file in files(&self.partitions).iter().chain(&files(&partitions)) {
                file.is_obsolete.store(!kept.contains(&file.entry.number), Relaxed);
            }
            if self.log.take().is_some() {
                fs::remove_file(log_path(folder, self.generation)).ok();
            }
        }
        (self.layout, self.partitions, self.generation, self.log_end) = (layout, partitions, generation, 0);
        Ok(())
    }
}
