//! Where files live, and which process may write there.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};

use super::database::Moment;
use super::disk;
use super::provisional::Checkpointer;
use crate::error::{Error, Result, bail, error};
use crate::function::Host;

/// The folder for databases and persisted streams, and the folders that file functions are kept
/// within.
#[derive(Default)]
pub struct Home {
    folder: RwLock<Option<PathBuf>>,
    /// `None` allows every path.
    allowed: RwLock<Option<Vec<PathBuf>>>,
    /// The locks on the folders that this process writes to. The system frees them however the
    /// process ends.
    claims: Mutex<BTreeMap<PathBuf, File>>,
    /// Set by `--checkpoint`.
    pub checkpointer: OnceLock<Arc<dyn Checkpointer>>,
    /// Set in a Spark task, which only reads.
    pub task: OnceLock<TaskView>,
}

/// How a task sees the driver's files.
pub struct TaskView {
    /// Where the driver's relative paths start.
    pub working_folder: PathBuf,
    /// The versions in which a task reads tables. A pipeline's trial reads the present ones.
    pub moment: Option<Moment>,
    /// Spark keeps a shard's offsets and state, so the script's own persistence has no effect.
    pub is_shard: bool,
}

const LOCK_FILE: &str = "writer.lock";
const PATIENCE: Duration = Duration::from_millis(500);

impl Home {
    pub fn set_folder(&self, folder: &Path) {
        *self.folder.write() =
            Some(std::path::absolute(folder).unwrap_or_else(|_| folder.to_owned()));
    }

    /// It may not exist yet: it is made when something is first stored.
    pub fn folder(&self) -> PathBuf {
        let default = || std::env::home_dir().unwrap_or_default().join(".vaquita");
        self.folder.read().clone().unwrap_or_else(default)
    }

    /// Whether the folder was named, and is not the one that every run has by default.
    pub fn is_chosen(&self) -> bool {
        self.folder.read().is_some()
    }

    pub fn is_shard(&self) -> bool {
        self.task.get().is_some_and(|task| task.is_shard)
    }

    /// A path that may be relative, for a process that may have another working folder.
    pub fn as_driver_sees(&self, path: &Path) -> PathBuf {
        self.task.get().map_or_else(|| path.to_owned(), |task| task.working_folder.join(path))
    }

    /// Comes before any change to a file or a folder.
    pub fn allow_change(&self, path: &Path) -> Result<()> {
        match self.task.get() {
            Some(_) => Err(Error::refused_in_task(format!("write to {}", path.display()))),
            None => Ok(()),
        }
    }

    /// Makes this the only process that writes to a folder, making the folder if need be.
    pub fn claim(&self, folder: &Path) -> Result<()> {
        self.allow_change(folder)?;
        let (mut claims, path) = (self.claims.lock(), folder.join(LOCK_FILE));
        if claims.contains_key(folder) {
            return Ok(());
        }
        disk::create_folder(folder)?;
        let lock = File::create(&path).map_err(failure("write", &path))?;
        // The threads of a session that has just been closed may take a moment to end.
        let started = Instant::now();
        let mut locked = lock.try_lock();
        while matches!(locked, Err(TryLockError::WouldBlock)) && started.elapsed() < PATIENCE {
            std::thread::sleep(PATIENCE / 100);
            locked = lock.try_lock();
        }
        match locked {
            Ok(()) => {
                claims.insert(folder.to_owned(), lock);
                Ok(())
            }
            Err(TryLockError::WouldBlock) => bail!(
                "another vaquita process is writing to {}: wait for it to end, or choose another \
                 folder with --home",
                folder.display()
            ),
            Err(TryLockError::Error(cause)) => Err(failure("lock", &path)(cause)),
        }
    }

    /// Gives up a folder that is being deleted.
    pub fn release(&self, folder: &Path) {
        if let Some(_lock) = self.claims.lock().remove(folder) {
            disk::remove_file(&folder.join(LOCK_FILE)).ok();
        }
    }

    /// Keeps file functions inside the home folder and some others. Relative paths then start at
    /// the home folder.
    pub fn confine(&self, others: &[PathBuf]) {
        *self.allowed.write() = Some(
            others.iter().chain([&self.folder()]).filter_map(|folder| real_path(folder)).collect(),
        );
    }

    /// Fails if a path that was made from an allowed one leads out of the allowed folders, as it
    /// may through a link.
    pub fn check(&self, path: &Path) -> Result<()> {
        let Some(allowed) = &*self.allowed.read() else { return Ok(()) };
        within(allowed, path).map(drop).ok_or_else(|| outside(path.display()))
    }

    /// As [`check`](Home::check), for a folder and all that is directly in it.
    pub fn check_folder(&self, folder: &Path) -> Result<()> {
        self.check(folder)?;
        let entries = folder.read_dir().into_iter().flatten().flatten();
        entries
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()))
            .try_for_each(|link| self.check(&link.path()))
    }
}

/// A script's name for something as one part of a path, whatever it holds. Different names stay
/// different.
pub fn file_name(name: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
    name.chars()
        .map(|c| if is_plain(c) { c.to_string() } else { format!("~{:X}~", u32::from(c)) })
        .collect::<String>()
}

/// The name that [`file_name`] made this from.
pub fn name_in(file_name: &str) -> String {
    let unescaped = |(at, part): (usize, &str)| {
        let code = u32::from_str_radix(part, 16).ok().filter(|_| at % 2 == 1);
        code.and_then(char::from_u32).map_or_else(|| part.to_owned(), String::from)
    };
    file_name.split('~').enumerate().map(unescaped).collect()
}

/// The path that a script means. Every file function goes through here.
pub fn resolve(host: &dyn Host, path: &str) -> Result<PathBuf> {
    if path.is_empty() || path.contains('\0') {
        bail!("a file name cannot be empty or hold a zero byte");
    }
    let home = host.runtime().home.clone();
    let Some(allowed) = &*home.allowed.read() else {
        return Ok(home.as_driver_sees(path.as_ref()));
    };
    within(allowed, &home.folder().join(path)).ok_or_else(|| outside(path))
}

/// As [`resolve`], for a file or folder that is to be written or deleted.
pub fn resolve_to_change(host: &dyn Host, path: &str) -> Result<PathBuf> {
    let path = resolve(host, path)?;
    host.runtime().home.allow_change(&path).map(|()| path)
}

fn within(allowed: &[PathBuf], path: &Path) -> Option<PathBuf> {
    real_path(path).filter(|real| allowed.iter().any(|folder| real.starts_with(folder)))
}

fn outside(path: impl std::fmt::Display) -> Error {
    error!("the path '{path}' is outside the folders that this server allows: see --allow-path")
}

/// The path without links or `..`, whether or not it exists. `None` if its links go round in a
/// circle.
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
