//! Where files live, and writing one so that a crash leaves the old or the new and never a part.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{BufWriter, Write};
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::{Mutex, RwLock};

use crate::column::bail;
use crate::value::{Error, Host, Result};

/// The folder for databases and persisted streams, and the folders that file functions are kept within.
#[derive(Default)]
pub struct Home {
    folder: RwLock<Option<PathBuf>>,
    /// `None` allows every path.
    allowed: RwLock<Option<Vec<PathBuf>>>,
    /// The locks on the folders that this process writes to. The system frees them however the process ends.
    claims: Mutex<BTreeMap<PathBuf, File>>,
}

const LOCK_FILE: &str = "writer.lock";

impl Home {
    pub fn set_folder(&self, folder: &Path) {
        *self.folder.write() = Some(std::path::absolute(folder).unwrap_or_else(|_| folder.to_owned()));
    }

    /// It may not exist yet: it is made when something is first stored.
    pub fn folder(&self) -> PathBuf {
        let default = || std::env::home_dir().unwrap_or_default().join(".vaquita");
        self.folder.read().clone().unwrap_or_else(default)
    }

    /// Makes this the only process that writes to a folder, making the folder if need be.
    pub fn claim(&self, folder: &Path) -> Result<()> {
        let (mut claims, path) = (self.claims.lock(), folder.join(LOCK_FILE));
        if claims.contains_key(folder) {
            return Ok(());
        }
        let lock = fs::create_dir_all(folder).and_then(|()| File::create(&path)).map_err(failure("write", &path))?;
        match lock.try_lock() {
            Ok(()) => {
                claims.insert(folder.to_owned(), lock);
                Ok(())
            }
            Err(TryLockError::WouldBlock) => bail!(
                "another vaquita process is writing to {}: wait for it to end, or choose another folder with --home",
                folder.display()
            ),
            Err(TryLockError::Error(cause)) => Err(failure("lock", &path)(cause)),
        }
    }

    /// Gives up a folder that is being deleted.
    pub fn release(&self, folder: &Path) {
        if let Some(_lock) = self.claims.lock().remove(folder) {
            fs::remove_file(folder.join(LOCK_FILE)).ok();
        }
    }

    /// Keeps file functions inside the home folder and some others. Relative paths then start at the home folder.
    pub fn confine(&self, others: &[PathBuf]) {
        *self.allowed.write() =
            Some(others.iter().chain([&self.folder()]).filter_map(|folder| real_path(folder)).collect());
    }
}

/// A script's name for something as one part of a path, whatever it holds. Different names stay different.
pub fn file_name(name: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
    name.chars().map(|c| if is_plain(c) { c.to_string() } else { format!("~{:X}~", u32::from(c)) }).collect::<String>()
}

/// The path that a script means. Every file function goes through here.
pub fn resolve(host: &dyn Host, path: &str) -> Result<PathBuf> {
    if path.is_empty() || path.contains('\0') {
        bail!("a file name cannot be empty or hold a zero byte");
    }
    let home = host.world().service::<Home>();
    let Some(allowed) = &*home.allowed.read() else { return Ok(path.into()) };
    match real_path(&home.folder().join(path)) {
        Some(real) if allowed.iter().any(|folder| real.starts_with(folder)) => Ok(real),
        _ => bail!("the path '{path}' is outside the folders that this server allows: see --allow-path"),
    }
}

/// The path without links or `..`, whether or not it exists. `None` if its links go round in a circle.
fn real_path(path: &Path) -> Option<PathBuf> {
    fn walk(real: &mut PathBuf, path: &Path, links_left: &mut usize) -> Option<()> {
        for part in path.components() {
            match part {
                Component::CurDir => {}
                Component::ParentDir => drop(real.pop()),
                _ => real.push(part),
            }
            // Even a link to nowhere counts, because writing to it would follow it.
            if let Ok(target) = fs::read_link(&real) {
                *links_left = links_left.checked_sub(1)?;
                real.pop();
                walk(real, &target, links_left)?;
            }
        }
        Some(())
    }
    let mut real = PathBuf::new();
    walk(&mut real, &std::path::absolute(path).ok()?, &mut 40).map(|()| real)
}

/// Words an operating system error: `cannot <action> <path>: <cause>`.
pub fn failure<E: std::fmt::Display>(action: &str, path: &Path) -> impl FnOnce(E) -> Error {
    move |cause| Error::new(format!("cannot {action} {}: {cause}", path.display()))
}

/// Writes a whole file beside its place, syncs it, and renames it into place.
pub fn replace_file(path: &Path, write: impl FnOnce(&mut BufWriter<File>) -> Result<()>) -> Result<()> {
    // A device or a pipe cannot be replaced, and a link should keep pointing at its file.
    let in_place = fs::metadata(path).is_ok_and(|found| !found.is_file());
    let target = if in_place { path.to_owned() } else { path.canonicalize().unwrap_or_else(|_| path.to_owned()) };
    let mut draft = target.clone().into_os_string();
    if !in_place {
        // Two sessions may write one file at once.
        static DRAFTS: AtomicU64 = AtomicU64::new(0);
        draft.push(format!(".{}-{}.tmp", std::process::id(), DRAFTS.fetch_add(1, Relaxed)));
    }
    let mut file = BufWriter::new(File::create(&draft).map_err(failure("write", path))?);
    let written = write(&mut file).and_then(|()| file.flush().map_err(failure("write", path)));
    if in_place {
        return written;
    }
    let placed =
        || file.get_ref().sync_data().and_then(|()| fs::rename(&draft, &target)).map_err(failure("write", path));
    written.and_then(|()| placed()).inspect_err(|_| drop(fs::remove_file(&draft)))?;
    // Not every system can sync a folder, and the file itself is safe by now.
    File::open(target.parent().unwrap_or(Path::new("."))).and_then(|folder| folder.sync_all()).ok();
    Ok(())
}
