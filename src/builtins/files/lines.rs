//! Reading and writing a file a line at a time.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::PathBuf;

use parking_lot::Mutex;

use crate::error::{Result, bail};
use crate::function::{Call, builtins};
use crate::io::failure;
use crate::value::{Object, Value};

builtins! {
    /// Opens a file for `readLine` and `writeLine`. The mode is `r`, `w` or `a`, with `+` to both
    /// read and write. `isLittleEndian` has no effect.
    /// > path = getHomeDir() + "/notes.txt"
    /// > out = file(path, "w"); writeLine(out, "one"); close(out)
    /// > readLine(file(path))
    /// one
    "file(name: string, [mode: string = 'r'], [isLittleEndian]) -> handle", Volatile, open;
    /// Closes a file.
    /// > out = file(getHomeDir() + "/notes.txt", "w")
    /// > close(out)
    /// > try { writeLine(out, "late") } catch (fault) { print("refused") }
    /// refused
    "close(X: handle) -> nothing", Effect, close;
    /// The next line without its ending, or NULL at the end of the file.
    /// > path = getHomeDir() + "/notes.txt"
    /// > out = file(path, "w"); writeLines(out, ["one", "two", "three"]); close(out)
    /// > notes = file(path)
    /// > [readLine(notes), readLine(notes)]
    /// ["one","two"]
    "readLine(handle: handle) -> STRING",
        Volatile, |call| Ok(read(call, 1)?.pop().map_or(Value::NULL, Value::from));
    /// The next lines, or as many as are left.
    /// > path = getHomeDir() + "/notes.txt"
    /// > out = file(path, "w"); writeLines(out, ["one", "two", "three"]); close(out)
    /// > readLines(file(path), 2)
    /// ["one","two"]
    "readLines(handle: handle, [length: integer = 1024]) -> STRING",
        Volatile, |call| Value::strings(read(call, call.count("length")?)?);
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
}

#[derive(Debug)]
struct OpenFile {
    path: PathBuf,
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

fn open(call: &mut Call) -> Result<Value> {
    let modes = ["r", "r+", "w", "w+", "a", "a+"].map(|mode| (mode, mode));
    let (mode, path) = (call.choice("mode", &modes)?, super::path(call, "name")?);
    let mut options = File::options();
    options.read(mode.contains(['r', '+'])).write(mode != "r").create(!mode.starts_with('r'));
    let mut file = options
        .truncate(mode.starts_with('w'))
        .append(mode.starts_with('a'))
        .open(&path)
        .map_err(failure("open", &path))?;
    if mode == "a+" {
        file.seek(SeekFrom::End(0)).map_err(failure("open", &path))?;
    }
    Ok(Value::Object(std::sync::Arc::new(OpenFile {
        path,
        file: Some(BufReader::new(file)).into(),
    })))
}

fn handle<'a>(call: &'a Call) -> Result<&'a OpenFile> {
    call.arg(0).as_object().ok_or_else(|| call.wrong(0, "a file handle"))
}

fn close(call: &mut Call) -> Result<Value> {
    *handle(call)?.file.lock() = None;
    Ok(Value::Nothing)
}

fn with_file<T>(
    call: &Call,
    action: &str,
    work: impl FnOnce(&mut BufReader<File>) -> io::Result<T>,
) -> Result<T> {
    let OpenFile { path, file } = handle(call)?;
    match &mut *file.lock() {
        Some(file) => work(file).map_err(failure(action, path)),
        None => bail!("the file {} has been closed", path.display()),
    }
}

fn read(call: &Call, count: usize) -> Result<Vec<String>> {
    let lines =
        |file: &mut BufReader<File>| file.lines().take(count).collect::<io::Result<Vec<_>>>();
    // The byte order mark of a UTF-8 file is no part of its first line, nor of a later one where
    // files were joined.
    let unmarked = |line: String| line.strip_prefix('\u{feff}').map(String::from).unwrap_or(line);
    Ok(with_file(call, "read", lines)?.into_iter().map(unmarked).collect())
}

fn write_lines(call: &mut Call) -> Result<Value> {
    let (lines, start) = (call.strings("object")?, call.count("offset")?);
    let length = call.optional("length", Call::count)?;
    let end = length.map_or(lines.len(), |length| start.saturating_add(length));
    let Some(lines) = lines.get(start..end) else {
        bail!("offset and length must be within the {} lines", lines.len())
    };
    write(call, lines)
}

fn write(call: &Call, lines: &[String]) -> Result<Value> {
    let ending = if call.optional("windowsLineEnding", Call::bool)?.unwrap_or(cfg!(windows)) {
        "\r\n"
    } else {
        "\n"
    };
    let text: String = lines.iter().flat_map(|line| [line, ending]).collect();
    with_file(call, "write", |file| {
        // What was read ahead is given back, so that the text goes where the script has read up to.
        if !file.buffer().is_empty() {
            let position = file.stream_position()?;
            file.seek(SeekFrom::Start(position))?;
        }
        file.get_mut().write_all(text.as_bytes()).map(|()| lines.len().into())
    })
}
