//! Every operation that changes a stored file. They go through here so that tests can fail each in
//! turn.

#[cfg(test)]
mod faults;
#[cfg(test)]
mod tests;

use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};

#[cfg(test)]
use faults::before_operation;
use parking_lot::Mutex;

use super::failure;
use crate::error::Result;

#[cfg(not(test))]
fn before_operation(_path: &Path) -> io::Result<()> {
    Ok(())
}

/// A file that is open for writing.
pub struct Writer {
    file: File,
    path: PathBuf,
    /// For a file that is sure to be synced.
    ahead: Option<EarlySync>,
}

/// Has the disk take the start of a long file while the rest is still being made.
#[derive(Default)]
struct EarlySync {
    unsynced: usize,
    running: Option<JoinHandle<io::Result<()>>>,
}

impl EarlySync {
    fn note(&mut self, file: &File, written: usize) -> io::Result<()> {
        self.unsynced += written;
        if self.unsynced >= 4 << 20 && self.running.as_ref().is_none_or(JoinHandle::is_finished) {
            self.wait()?;
            let file = file.try_clone()?;
            // Without a thread, the last sync does it all.
            self.running = thread::Builder::new().spawn(move || file.sync_data()).ok();
            self.unsynced = 0;
        }
        Ok(())
    }

    /// The system reports a failed write to only one sync.
    fn wait(&mut self) -> io::Result<()> {
        self.running.take().and_then(|thread| thread.join().ok()).unwrap_or(Ok(()))
    }
}

impl Writer {
    pub fn create(path: &Path) -> io::Result<Writer> {
        before_operation(path)?;
        Ok(Writer { file: File::create(path)?, path: path.to_owned(), ahead: None })
    }

    /// Opens a file to write on from `len`, and cuts off whatever follows that.
    pub fn resume(path: &Path, len: u64) -> io::Result<Writer> {
        before_operation(path)?;
        // Windows cannot shorten a file that is open only for appending.
        let mut file = File::options().write(true).open(path)?;
        file.set_len(len)?;
        file.seek(SeekFrom::Start(len))?;
        Ok(Writer { file, path: path.to_owned(), ahead: None })
    }

    pub fn sync(&self) -> io::Result<()> {
        before_operation(&self.path)?;
        self.file.sync_data()
    }
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // A write that fails has usually written a part.
        before_operation(&self.path)
            .inspect_err(|_| drop(self.file.write(&bytes[..bytes.len() / 2])))?;
        let written = self.file.write(bytes)?;
        if let Some(ahead) = &mut self.ahead {
            ahead.note(&self.file, written)?;
        }
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// Makes a folder, and any that it needs above it.
pub fn create_folder(path: &Path) -> Result<()> {
    before_operation(path)
        .and_then(|()| fs::create_dir_all(path))
        .map_err(failure("make the folder", path))
}

pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    before_operation(from).and_then(|()| fs::rename(from, to))
}

pub fn hard_link(file: &Path, link: &Path) -> io::Result<()> {
    before_operation(link).and_then(|()| fs::hard_link(file, link))
}

pub fn remove_file(path: &Path) -> io::Result<()> {
    before_operation(path).and_then(|()| fs::remove_file(path))
}

/// Waits until the disk has all that was written to a file, if it is still there.
pub fn sync(path: &Path) -> Result<()> {
    let synced =
        before_operation(path).and_then(|()| File::options().write(true).open(path)?.sync_data());
    match synced {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        synced => synced.map_err(failure("write", path)),
    }
}

/// Deletes what killed writers have left of their replacements for a file.
pub fn remove_drafts(path: &Path) {
    let prefix = format!("{}.", path.file_name().unwrap_or_default().display());
    let is_draft = |name: &str| {
        let numbers = name.strip_prefix(&prefix).and_then(|rest| rest.strip_suffix(".tmp"));
        numbers.is_some_and(|numbers| numbers.chars().all(|c| c.is_ascii_digit() || c == '-'))
    };
    for entry in path.parent().into_iter().flat_map(fs::read_dir).flatten().flatten() {
        if entry.file_name().to_str().is_some_and(is_draft) {
            remove_file(&entry.path()).ok();
        }
    }
}

/// Deletes a folder in one step, by moving it aside. What cannot then be deleted goes with the next
/// such folder.
pub fn remove_folder(path: &Path) -> Result<()> {
    static BIN: Mutex<()> = Mutex::new(());
    let (_alone, bin) = (BIN.lock(), path.with_file_name(".dropped"));
    let empty_bin = || before_operation(&bin).and_then(|()| fs::remove_dir_all(&bin)).ok();
    empty_bin();
    create_folder(&bin)?;
    // It lies a level down, where a crash cannot leave it looking like a table.
    let moved = rename(path, &bin.join("folder")).map_err(failure("delete", path));
    empty_bin();
    moved
}

/// Writes a whole file beside its place, syncs it, and renames it into place.
pub fn replace_file(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<Writer>) -> Result<()>,
) -> Result<()> {
    let write_whole = |file: Writer| {
        let mut buffered = BufWriter::new(file);
        let written =
            write(&mut buffered).and_then(|()| buffered.flush().map_err(failure("write", path)));
        written.map(|()| buffered.into_parts().0)
    };
    let old = fs::metadata(path).ok();
    // A device or a pipe cannot be replaced.
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return write_whole(Writer::create(path).map_err(failure("write", path))?).map(drop);
    }
    // A link should keep pointing at its file, and two sessions may write one file at once.
    static DRAFTS: AtomicU64 = AtomicU64::new(0);
    let target = path
        .canonicalize()
        .or_else(|_| std::path::absolute(path))
        .map_err(failure("write", path))?;
    let draft = target.with_added_extension(format!(
        "{}-{}.tmp",
        std::process::id(),
        DRAFTS.fetch_add(1, Relaxed)
    ));
    let place = || {
        let file = Writer::create(&draft).map_err(failure("write", path))?;
        if let Some(old) = old {
            // A file system that refuses this has no modes to keep.
            file.file.set_permissions(old.permissions()).ok();
        }
        let mut file = write_whole(Writer { ahead: Some(EarlySync::default()), ..file })?;
        file.sync()
            .and(file.ahead.as_mut().map_or(Ok(()), EarlySync::wait))
            .and_then(|()| rename(&draft, &target))
            .map_err(failure("write", path))
    };
    place().inspect_err(|_| drop(remove_file(&draft)))?;
    // Not every system can sync a folder, and the file is in place by now.
    target
        .parent()
        .map(|folder| before_operation(folder).and_then(|()| File::open(folder)?.sync_all()));
    Ok(())
}

/// Adds to the end of a file, or fails and cuts off what was added.
pub fn append_to_file(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<Writer>) -> io::Result<()>,
) -> Result<()> {
    before_operation(path).map_err(failure("write", path))?;
    let file = File::options().append(true).open(path).map_err(failure("write", path))?;
    // Without the lock, two sessions' rows would interleave, and one's failure would cut off the
    // other's.
    file.lock().ok();
    let len = file.metadata().map_err(failure("write", path))?.len();
    let mut buffered = BufWriter::new(Writer { file, path: path.to_owned(), ahead: None });
    let written = write(&mut buffered).and_then(|()| buffered.flush());
    let _locked = buffered.into_parts();
    written.inspect_err(|_| drop(Writer::resume(path, len))).map_err(failure("write", path))
}
