//! Keeping a table's files for as long as a query in any process reads them.
//!
//! A reader holds a shared lock on the manifest that it has read. The writer deletes a replaced
//! manifest's files only once it can lock that manifest. Neither waits for the other, and the
//! system frees a lock however a process ends.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::Weak;

use ahash::AHashSet;

use crate::error::Result;
use crate::io::{disk, failure};

pub const MANIFEST_FILE: &str = "manifest";
/// The ending of a data file that only older versions list. Tools that read `*.parquet` must not
/// count its rows.
pub const REPLACED: &str = "replaced";

/// The start of a manifest, which holds the checksum of the rest and so tells one version from
/// another.
pub type Seal = [u8; 12];

pub fn numbered(folder: &Path, number: u64, ending: &str) -> PathBuf {
    folder.join(format!("{number:08}.{ending}"))
}

/// A reader's hold on one version of a table, whose files stay while it lives.
pub struct Lease {
    manifest: File,
    pub seal: Seal,
}

impl Lease {
    /// A lease on the present version.
    pub fn take(folder: &Path) -> Result<Lease> {
        let path = folder.join(MANIFEST_FILE);
        let take = || loop {
            let manifest = File::open(&path)?;
            // Where files cannot be locked, nobody can be the writer.
            manifest.lock_shared().ok();
            let seal = seal_of(&manifest)?;
            // The writer may have replaced it, and found it free, just before the lock was taken.
            if seal == seal_of(&File::open(&path)?)? {
                return io::Result::Ok(Lease { manifest, seal });
            }
        };
        take().map_err(failure("read", &path))
    }

    /// The version that another process leases, if it is still there.
    pub fn share(folder: &Path, seal: Seal) -> Option<Lease> {
        // A manifest is linked before it is replaced, so the links are listed afterwards.
        let links = std::iter::once(folder).flat_map(OldVersion::links);
        let mut manifests = std::iter::once(folder.join(MANIFEST_FILE)).chain(links);
        let is_wanted = |manifest: &File| seal_of(manifest).is_ok_and(|own| own == seal);
        let manifest = manifests.find_map(|path| File::open(path).ok().filter(is_wanted))?;
        Some(Lease { manifest, seal })
    }

    pub fn read_manifest(&self) -> io::Result<Vec<u8>> {
        let (mut file, mut bytes) = (&self.manifest, Vec::new());
        file.rewind().and_then(|()| file.read_to_end(&mut bytes)).map(|_| bytes)
    }
}

/// A file that is too short is padded, and refused when it is read.
fn seal_of(mut manifest: &File) -> io::Result<Seal> {
    let mut seal = Seal::default();
    manifest.read(&mut seal).map(|_| seal)
}

/// A version that has been replaced, as the writer knows it.
pub struct OldVersion {
    manifest: File,
    /// The numbers of its data files, and its generation, which numbers its log and the link to its
    /// manifest.
    numbers: Vec<u64>,
    /// The lease of the writer's own queries.
    own_lease: Weak<Lease>,
}

impl OldVersion {
    pub fn open(manifest: &Path, numbers: Vec<u64>, own_lease: Weak<Lease>) -> Result<OldVersion> {
        Ok(OldVersion {
            manifest: File::open(manifest).map_err(failure("read", manifest))?,
            numbers,
            own_lease,
        })
    }

    /// At the end of a run, a data source that is still in a variable will never be read.
    pub fn end_own_lease(&self) {
        self.own_lease.upgrade().map(|lease| lease.manifest.unlock());
    }

    /// Gives the present manifest a second name, by which a later writer finds it if it is still
    /// leased then.
    pub fn link(folder: &Path, generation: u64) {
        disk::hard_link(&folder.join(MANIFEST_FILE), &numbered(folder, generation, MANIFEST_FILE))
            .ok();
    }

    /// The links that earlier writers have left.
    pub fn links(folder: &Path) -> impl Iterator<Item = PathBuf> {
        entries(folder).filter(|path| matches!(number_and_ending(path), Some((_, MANIFEST_FILE))))
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The number and the length of each log in a table's folder.
pub fn log_lengths(folder: &Path) -> Vec<(u64, u64)> {
    let length = |path: PathBuf| match number_and_ending(&path)? {
        (number, "log") => Some((number, path.metadata().ok()?.len())),
        _ => None,
    };
    entries(folder).filter_map(length).collect()
}

fn number_and_ending(path: &Path) -> Option<(u64, &str)> {
    let (number, ending) = path.file_name()?.to_str()?.split_once('.')?;
    Some((number.parse().ok().filter(|_| number.len() >= 8)?, ending))
}

/// Forgets the old versions that nobody leases, and deletes the files that neither the rest nor the
/// present one need. Only the writer may. It goes on after a failure, and gives the first.
pub fn sweep(
    folder: &Path,
    generation: u64,
    files: &AHashSet<u64>,
    old: &mut Vec<OldVersion>,
) -> Result<()> {
    old.retain(|version| version.manifest.try_lock().is_err());
    let leased: AHashSet<u64> =
        old.iter().flat_map(|version| version.numbers.iter().copied()).collect();
    let tidy = |path: PathBuf| {
        let tidied = match number_and_ending(&path) {
            _ if path.extension().is_some_and(|ending| ending == "tmp") => disk::remove_file(&path),
            Some((number, "parquet")) if files.contains(&number) => Ok(()),
            Some((number, "log")) if number == generation => Ok(()),
            Some((number, "parquet")) if leased.contains(&number) => {
                disk::rename(&path, &path.with_extension(REPLACED))
            }
            Some((number, "parquet" | "log" | REPLACED | MANIFEST_FILE))
                if !leased.contains(&number) =>
            {
                disk::remove_file(&path)
            }
            _ => Ok(()),
        };
        tidied.map_err(failure("delete", &path))
    };
    entries(folder).collect::<Vec<_>>().into_iter().map(tidy).fold(Ok(()), Result::and)
}
