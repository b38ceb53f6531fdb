//! Open files.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::column::memory;
use crate::error::{Result, bail};
use crate::function::{Call, builtins};
use crate::io::failure;
use crate::value::{Object, Value};

builtins! {
    /// Opens a file. The mode is `r`, `w` or `a`, with `+` to both read and write.
    /// `isLittleEndian` is the byte order of the numbers that `read!` and `readRecord!` find.
    /// > path = getHomeDir() + "/notes.txt"
    /// > out = file(path, "w"); writeLine(out, "one"); close(out)
    /// > readLine(file(path))
    /// one
    "file(name: string, [mode: string = 'r'], [isLittleEndian: bool = true]) -> handle",
        Volatile, open;
    /// Closes a file.
    /// > out = file(getHomeDir() + "/notes.txt", "w")
    /// > close(out)
    /// > try { writeLine(out, "late") } catch (fault) { print("refused") }
    /// refused
    "close(X: handle) -> nothing", Effect, close;
    /// Checks that a file is open. Every write has already reached the operating system.
    /// > path = getHomeDir() + "/notes.txt"
    /// > out = file(path, "w"); writeLine(out, "one"); fflush(out)
    /// > readLine(file(path))
    /// one
    "fflush(obj: handle) -> nothing",
        Effect, |call| OpenFile::of(call)?.with(|_| Ok(Value::Nothing));
    /// Moves to `offset` bytes from the `HEAD`, the `TAIL` or by default the `CURRENT` place in a
    /// file, and returns the new place.
    /// > notes = file(getHomeDir() + "/notes.txt", "w+")
    /// > writeLine(notes, "one two", false);
    /// > seek(notes, -4, TAIL)
    /// 4
    "seek(handle: handle, offset: integer, [mode: integer]) -> integer", Effect, seek;
}

#[derive(Debug)]
pub struct OpenFile {
    pub path: PathBuf,
    pub is_big_endian: bool,
    /// `None` once it is closed.
    file: Mutex<Option<BufReader<File>>>,
}

impl Object for OpenFile {
    fn type_name(&self) -> &'static str {
        "HANDLE"
    }

    fn describe(&self) -> String {
        self.path.display().to_string()
    }
}

impl OpenFile {
    /// The file in the first argument.
    pub fn of<'a>(call: &'a Call) -> Result<&'a OpenFile> {
        call.arg(0).as_object().ok_or_else(|| call.wrong(0, "a file handle"))
    }

    pub fn with<T>(&self, work: impl FnOnce(&mut BufReader<File>) -> Result<T>) -> Result<T> {
        match &mut *self.file.lock() {
            Some(file) => work(file),
            None => bail!("the file {} has been closed", self.path.display()),
        }
    }

    /// If `work` fails, the file is left at the place where it was.
    pub fn read<T>(&self, work: impl FnOnce(&mut BufReader<File>) -> Result<T>) -> Result<T> {
        self.with(|file| {
            let start = file.stream_position();
            work(file).inspect_err(|_| drop(start.and_then(|at| file.seek(SeekFrom::Start(at)))))
        })
    }

    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        let write = |file: &mut BufReader<File>| {
            // What was read ahead is given back, so that this goes where the script has read up to.
            if !file.buffer().is_empty() {
                let position = file.stream_position()?;
                file.seek(SeekFrom::Start(position))?;
            }
            file.get_mut().write_all(bytes)
        };
        self.with(|file| write(file).map_err(failure("write", &self.path)))
    }
}

/// Reads `most` bytes, or as many as are left. Memory is taken only as they come.
pub fn read_up_to(file: &mut dyn Read, most: usize, path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    loop {
        let more = bytes.len().max(1 << 16).min(most - bytes.len());
        memory::check(more)?;
        bytes.reserve_exact(more);
        let read = file.take(more as u64).read_to_end(&mut bytes).map_err(failure("read", path))?;
        if read < more || bytes.len() == most {
            return Ok(bytes);
        }
    }
}

/// The part of so many items that the arguments `offset` and `length` choose for writing.
pub fn chosen(call: &Call, count: usize, items: &str) -> Result<Range<usize>> {
    let (start, length) = (call.count("offset")?, call.optional("length", Call::count)?);
    let end = length.map_or(count, |length| start.saturating_add(length));
    if start > end || end > count {
        bail!("offset and length must be within the {count} {items}");
    }
    Ok(start..end)
}

fn open(call: &mut Call) -> Result<Value> {
    let modes = ["r", "r+", "w", "w+", "a", "a+"].map(|mode| (mode, mode));
    let (mode, path) = (call.choice("mode", &modes)?, super::path(call, "name")?);
    if mode != "r" {
        call.runtime().home.allow_change(&path)?;
    }
    let (is_big_endian, mut options) = (!call.flag("isLittleEndian")?, File::options());
    options.read(mode.contains(['r', '+'])).write(mode != "r").create(!mode.starts_with('r'));
    let mut file = options
        .truncate(mode.starts_with('w'))
        .append(mode.starts_with('a'))
        .open(&path)
        .map_err(failure("open", &path))?;
    if mode.starts_with('a') {
        // A pipe has no end to go to, and needs none.
        file.seek(SeekFrom::End(0)).ok();
    }
    let file = Some(BufReader::new(file)).into();
    Ok(Value::Object(Arc::new(OpenFile { path, is_big_endian, file })))
}

fn close(call: &mut Call) -> Result<Value> {
    *OpenFile::of(call)?.file.lock() = None;
    Ok(Value::Nothing)
}

fn seek(call: &mut Call) -> Result<Value> {
    let (open, offset) = (OpenFile::of(call)?, call.int("offset")?);
    let place = match call.optional("mode", Call::int)? {
        Some(0) => SeekFrom::Start(call.count("offset")? as u64),
        Some(1) | None => SeekFrom::Current(offset),
        Some(2) => SeekFrom::End(offset),
        _ => return Err(call.wrong("mode", "HEAD, CURRENT or TAIL")),
    };
    let explain = |cause: io::Error| match cause.kind() {
        io::ErrorKind::InvalidInput => io::Error::other("that is outside any file"),
        _ => cause,
    };
    let place = open
        .with(|file| file.seek(place).map_err(explain).map_err(failure("seek in", &open.path)))?;
    Ok((place as usize).into())
}
