//! An append-only file of checksummed records. A record is there whole or not at all.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use super::checksummed::Format;
use super::disk::Writer;
use super::{failure, replace_file};
use crate::error::{Result, bail};
use crate::function::Host;

/// The body's length, its checksum, and a checksum of those two, which tells a damaged length from
/// a torn tail.
const PREFIX_BYTES: usize = 16;
pub const FIRST_RECORD: u64 = Format::HEADER_BYTES as u64;

fn prefix(len: u64, checksum: u32) -> Vec<u8> {
    let mut prefix = [&len.to_le_bytes()[..], &checksum.to_le_bytes()].concat();
    prefix.extend(crc32fast::hash(&prefix).to_le_bytes());
    prefix
}

fn record(body: &[u8]) -> Vec<u8> {
    [&prefix(body.len() as u64, crc32fast::hash(body)), body].concat()
}

/// Gives `each` the position and body of every whole record from `position` on, and tells where
/// they end.
pub fn scan(
    path: &Path,
    format: &Format,
    mut position: u64,
    mut each: impl FnMut(u64, &[u8]) -> Result<ControlFlow<()>>,
) -> Result<u64> {
    let file = File::open(path).map_err(failure("read", path))?;
    let size = file.metadata().map_err(failure("read", path))?.len();
    let (mut file, mut body) = (BufReader::new(file), Vec::new());
    file.by_ref().take(FIRST_RECORD).read_to_end(&mut body).map_err(failure("read", path))?;
    format.body(path, &body)?;
    file.seek(SeekFrom::Start(position)).map_err(failure("read", path))?;
    while let Some(room) = size.checked_sub(position + PREFIX_BYTES as u64) {
        let mut found = [0; PREFIX_BYTES];
        file.read_exact(&mut found).map_err(failure("read", path))?;
        let (len, checksum) =
            (u128::from_le_bytes(found) as u64, (u128::from_le_bytes(found) >> 64) as u32);
        let is_sound = prefix(len, checksum) == found;
        // A power cut can leave a tail of zeros.
        let is_blank =
            found == [0; PREFIX_BYTES] && file.by_ref().bytes().all(|byte| matches!(byte, Ok(0)));
        if is_blank || is_sound && len > room {
            break;
        }
        body.resize(if is_sound { len as usize } else { 0 }, 0);
        file.read_exact(&mut body).map_err(failure("read", path))?;
        if !is_sound || crc32fast::hash(&body) != checksum {
            bail!(
                "the {} {} is damaged at byte {position}: a checksum does not match",
                format.name,
                path.display()
            );
        }
        if each(position, &body)?.is_break() {
            break;
        }
        position = end_of(position, &body);
    }
    Ok(position)
}

/// Where a record ends, given where it starts.
pub fn end_of(start: u64, body: &[u8]) -> u64 {
    start + (PREFIX_BYTES + body.len()) as u64
}

/// Takes the records that are not to be kept out of a log, in one step, and tells whether there
/// were any.
pub fn retain(path: &Path, format: &Format, is_kept: &dyn Fn(&[u8]) -> bool) -> Result<bool> {
    let (mut first_dropped, mut has_later_kept) = (None, false);
    scan(path, format, FIRST_RECORD, |position, body| {
        if is_kept(body) {
            has_later_kept |= first_dropped.is_some();
        } else {
            first_dropped.get_or_insert(position);
        }
        Ok(ControlFlow::Continue(()))
    })?;
    let Some(first_dropped) = first_dropped else { return Ok(false) };
    if !has_later_kept {
        let cut = Writer::resume(path, first_dropped).and_then(|file| file.sync());
        return cut.map(|()| true).map_err(failure("write", path));
    }
    super::disk::remove_drafts(path);
    replace_file(path, |file| {
        let mut before = File::open(path).map_err(failure("read", path))?.take(first_dropped);
        std::io::copy(&mut before, file).map_err(failure("write", path))?;
        scan(path, format, first_dropped, |_, body| {
            if is_kept(body) {
                file.write_all(&record(body)).map_err(failure("write", path))?;
            }
            Ok(ControlFlow::Continue(()))
        })
        .map(drop)
    })?;
    Ok(true)
}

/// Warns if the file goes on after its last whole record, which ends at `end`.
pub fn warn_if_torn(host: &mut dyn Host, path: &Path, end: u64) {
    if path.metadata().is_ok_and(|file| file.len() > end) {
        host.warn(&format!(
            "{} ends in a write that was cut short, which is dropped",
            path.display()
        ));
    }
}

/// An append-only file of checksummed records.
pub struct Log {
    path: PathBuf,
    /// Opened when needed, which also cuts off whatever a failed write has left past `len`.
    file: Option<Writer>,
    len: u64,
}

impl Log {
    /// Replaces any file at `path`, in one step, by a log of these records.
    pub fn create(path: &Path, format: &Format, bodies: &[&[u8]]) -> Result<Log> {
        let write = |file: &mut dyn Write| {
            file.write_all(&format.header())?;
            bodies.iter().try_for_each(|body| {
                file.write_all(&prefix(body.len() as u64, crc32fast::hash(body)))?;
                file.write_all(body)
            })
        };
        replace_file(path, |file| write(file).map_err(failure("write", path)))?;
        let records: usize = bodies.iter().map(|body| PREFIX_BYTES + body.len()).sum();
        Ok(Log { path: path.to_owned(), file: None, len: FIRST_RECORD + records as u64 })
    }

    /// Opens a log for appending, cut back to the end that [`scan`] found.
    pub fn resume(path: &Path, len: u64) -> Result<Log> {
        let file = Writer::resume(path, len).map_err(failure("write", path))?;
        Ok(Log { path: path.to_owned(), file: Some(file), len })
    }

    /// Closes the file until the next append, because Windows cannot move a folder that holds an
    /// open file.
    pub fn close(&mut self) {
        self.file = None;
    }

    pub fn bytes(&self) -> u64 {
        self.len
    }

    /// On return the operating system has the record, and with `sync` so has the disk.
    pub fn append(&mut self, body: &[u8], sync: bool) -> Result<()> {
        let record = record(body);
        let mut write = || {
            let mut file =
                self.file.take().map_or_else(|| Writer::resume(&self.path, self.len), Ok)?;
            file.write_all(&record)?;
            if sync { file.sync().map(|()| file) } else { Ok(file) }
        };
        match write() {
            Ok(file) => (self.file, self.len) = (Some(file), self.len + record.len() as u64),
            Err(cause) => {
                self.file = Writer::resume(&self.path, self.len).ok();
                return Err(failure("write", &self.path)(cause));
            }
        }
        Ok(())
    }
}
