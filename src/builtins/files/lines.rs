//! Reading and writing a file a line at a time.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::PathBuf;

use parking_lot::Mutex;

use crate::error::{Result, bail};
use crate::function::{Call, builtins};
use crate::io::{failure, resolve};
use crate::value::{Object, Value};

builtins! {
    /// Opens a file for `readLine` and `writeLine`. The mode is `r`, `w` or `a`, with `+` to both read and write.
    /// `isLittleEndian` has no effect.
    "file(name, [mode='r'], [isLittleEndian])", Volatile, open;
    /// Closes a file.
    "close(X)", Effect, |call| handle(call).map(|open| open.file.lock().take()).map(|_| Value::Nothing);
    /// The next line without its ending, or NULL at the end of the file.
    "readLine(handle)", Volatile, |call| Ok(read(call, 1)?.pop().map_or(Value::NULL, Value::from));
    /// The next lines, or as many as are left.
    "readLines(handle, [length=1024])", Volatile, |call| Value::strings(read(call, call.optional(1, Call::count)?.unwrap_or(1024))?);
    /// Writes a line and its ending, and returns 1.
    "writeLine(handle, string, [windowsLineEnding])", Effect, |call| write(call, &[call.string(1)?]);
    /// Writes `length` strings of a vector as lines, from `offset` on, and returns how many.
    "writeLines(handle, object, [offset=0], [length], [windowsLineEnding])", Effect, |call| {
        let (lines, start) = (call.strings(1)?, call.optional(2, Call::count)?.unwrap_or(0));
        let end = call.optional(3, Call::count)?.map_or(lines.len(), |length| start.saturating_add(length));
        let Some(lines) = lines.get(start..end) else { bail!("offset and length must be within the {} lines", lines.len()) };
        write(call, lines)
    };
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
    let (mode, path) = (
        if call.has(1) { call.choice(1, &modes)? } else { "r" },
        resolve(call.host, &call.string(0)?)?,
    );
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
    // The byte order mark of a UTF-8 file is no part of its first line, nor of a later one where files were joined.
    let unmarked = |line: String| line.strip_prefix('\u{feff}').map(String::from).unwrap_or(line);
    Ok(with_file(call, "read", lines)?.into_iter().map(unmarked).collect())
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
