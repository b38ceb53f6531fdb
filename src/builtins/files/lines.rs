//! Reading and writing a file a line at a time, or all at once.

use std::fs::File;
use std::io::{BufRead, Read, Write};
use std::time::{Duration, UNIX_EPOCH};

use super::binary::fill_holder;
use super::handle::{OpenFile, chosen};
use crate::column::{Column, Scalar, foreign, memory};
use crate::error::{Result, bail};
use crate::function::{Call, Property, builtins};
use crate::io::disk::append_to_file;
use crate::io::{failure, replace_file};
use crate::value::Value;

builtins! {
    /// The next line without its ending, or NULL at the end of the file.
    /// > path = getHomeDir() + "/notes.txt"
    /// > out = file(path, "w"); writeLines(out, ["one", "two", "three"]); close(out)
    /// > notes = file(path)
    /// > [readLine(notes), readLine(notes)]
    /// ["one","two"]
    "readLine(handle: handle) -> STRING",
        Volatile, |call| Ok(read(OpenFile::of(call)?, 1)?.pop().map_or(Value::NULL, Value::from));
    /// The next lines, or as many as are left.
    /// > path = getHomeDir() + "/notes.txt"
    /// > out = file(path, "w"); writeLines(out, ["one", "two", "three"]); close(out)
    /// > readLines(file(path), 2)
    /// ["one","two"]
    "readLines(handle: handle, [length: integer = 1024]) -> STRING",
        Volatile, |call| Value::strings(read(OpenFile::of(call)?, call.count("length")?)?);
    /// Reads up to `length` lines into `holder`, from `offset` on, and returns how many there were.
    /// > path = getHomeDir() + "/notes.txt"
    /// > saveTextFile("one\ntwo\n", path)
    /// > held = `a`b`c
    /// > readLines!(file(path), held, 1, 5);
    /// > held
    /// ["a","one","two"]
    "readLines!(handle: handle, holder: strings, [offset: integer = 0], [length: integer = 1]) \
        -> INT", Effect, read_into, properties = &[Property::Fills(1)];
    /// Writes a line and its ending, and returns 1.
    /// > writeLine(file(getHomeDir() + "/notes.txt", "w"), "one")
    /// 1
    "writeLine(handle: handle, string: string, [windowsLineEnding: bool]) -> INT",
        Effect, |call| write(call, &[call.string(1)?]);
    /// Writes `length` strings of a vector as lines, from `offset` on, and returns how many.
    /// > writeLines(file(getHomeDir() + "/notes.txt", "w"), ["one", "two", "three"], 1)
    /// 2
    "writeLines(handle: handle, object: strings, [offset: integer = 0], [length: integer], \
        [windowsLineEnding: bool]) -> INT", Effect, write_lines;
    /// Writes a string as a whole file, or at its end. `lastModified` sets the file's time, in
    /// milliseconds since 1970, or in seconds if it is below 100,000,000,000.
    /// > path = getHomeDir() + "/notes.txt"
    /// > saveTextFile("one\nt", path); saveTextFile("wo", path, true)
    /// > readLines(file(path))
    /// ["one","two"]
    "saveTextFile(content: string, filename: string, [append: bool = false], \
        [lastModified: integer]) -> nothing", Effect, save;
}

/// The next line with its ending, which is empty at the end of the file.
fn next_line(open: &OpenFile, file: &mut dyn BufRead) -> Result<Vec<u8>> {
    const STEP: usize = 1 << 20;
    let mut line = Vec::new();
    loop {
        memory::check(line.len())?;
        let read = file.take(STEP as u64).read_until(b'\n', &mut line);
        if read.map_err(failure("read", &open.path))? < STEP || line.ends_with(b"\n") {
            return Ok(line);
        }
    }
}

fn read(open: &OpenFile, count: usize) -> Result<Vec<String>> {
    open.with(|file| {
        let mut lines = Vec::new();
        while lines.len() < count {
            let line = next_line(open, file)?;
            if line.is_empty() {
                break;
            }
            let text = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(&line);
            // The byte order mark of a UTF-8 file is no part of its first line, nor of a later one
            // where files were joined.
            let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
            lines.push(foreign::from_bytes(text).into_owned());
        }
        Ok(lines)
    })
}

fn read_into(call: &mut Call) -> Result<Value> {
    fill_holder(call, |open, ty, count| {
        if !ty.is_text() {
            bail!("holder must be of STRING, not {ty}");
        }
        Column::from_strings(read(open, count)?)?.cast(ty)
    })
}

/// The bytes of a string, a BLOB or a CHAR.
fn bytes_of(text: &Scalar) -> Vec<u8> {
    match text {
        Scalar::Blob(bytes) => bytes.to_vec(),
        _ => foreign::to_bytes(&text.to_string()).into_owned(),
    }
}

fn write_lines(call: &mut Call) -> Result<Value> {
    let lines = call.strings("object")?;
    write(call, &lines[chosen(call, lines.len(), "lines")?])
}

fn write(call: &Call, lines: &[String]) -> Result<Value> {
    let ending = if call.optional("windowsLineEnding", Call::bool)?.unwrap_or(cfg!(windows)) {
        "\r\n"
    } else {
        "\n"
    };
    let text: String = lines.iter().flat_map(|line| [line, ending]).collect();
    OpenFile::of(call)?.write(&foreign::to_bytes(&text)).map(|()| lines.len().into())
}

fn save(call: &mut Call) -> Result<Value> {
    /// As seconds this is the year 5138, and as milliseconds 1973.
    const LEAST_MILLISECONDS: u64 = 100_000_000_000;
    let (bytes, path) =
        (bytes_of(call.scalar("content")?), super::path_to_change(call, "filename")?);
    let time = |count: usize| {
        let unit = if (count as u64) < LEAST_MILLISECONDS { 1000 } else { 1 };
        let time = UNIX_EPOCH.checked_add(Duration::from_millis(count as u64 * unit));
        time.ok_or_else(|| call.wrong("lastModified", "a time that files can have"))
    };
    let modified = call.optional("lastModified", Call::count)?.map(time).transpose()?;
    if call.flag("append")? && path.exists() {
        append_to_file(&path, |file| file.write_all(&bytes))?;
    } else {
        replace_file(&path, |file| file.write_all(&bytes).map_err(failure("write", &path)))?;
    }
    if let Some(modified) = modified {
        let file = File::options().append(true).open(&path);
        file.and_then(|file| file.set_modified(modified)).map_err(failure("date", &path))?;
    }
    Ok(Value::Nothing)
}
