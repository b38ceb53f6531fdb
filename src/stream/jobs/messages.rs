//! What a job has printed, and the files in which that and its result outlive the process.

use std::io::Write;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::shelf::{Shelf, Shelved};
use crate::column::memory;
use crate::error::Result;
use crate::io::checksummed::{self, Format};
use crate::io::data::Data;
use crate::io::{Home, disk, failure, file_name};
use crate::value::Value;

const FOLDER: &str = "batchJobs";
const RESULT: Format = Format { magic: *b"VQJR", version: 1, name: "job result" };
/// Longer messages leave memory when their job ends.
const SHORT_BYTES: usize = 1 << 10;

/// The lines of one job.
#[derive(Default)]
pub struct Messages {
    text: Mutex<Text>,
    /// A copy for later processes. Another process's job may have the same id, so this one never
    /// reads it back.
    file: Option<PathBuf>,
}

#[derive(Default)]
struct Text {
    lines: String,
    is_full: bool,
    shelved: Option<Shelved>,
}

pub fn message_file(home: &Home, id: &str) -> PathBuf {
    home.folder().join(FOLDER).join(file_name(id)).with_added_extension("msg")
}

fn result_file(message_file: &Path) -> PathBuf {
    message_file.with_extension("object")
}

impl Messages {
    /// Replaces the files of any earlier job with this id.
    pub fn stored(home: &Home, id: &str) -> Result<Messages> {
        let file = message_file(home, id);
        disk::create_folder(&home.folder().join(FOLDER))?;
        disk::remove_file(&result_file(&file)).ok();
        disk::Writer::create(&file).map_err(failure("write", &file))?;
        Ok(Messages { text: Mutex::default(), file: Some(file) })
    }

    /// Adds what the job has printed, unless it has printed too much.
    pub fn print(&self, local_nanos: i64, line: &str) {
        let mut text = self.text.lock();
        if text.is_full {
            return;
        }
        text.is_full = text.lines.len() + line.len() > (64 << 20).min(memory::limit() / 64);
        let line = if text.is_full { "Later output is left out." } else { line };
        drop(text);
        self.add(local_nanos, line);
    }

    pub fn add(&self, local_nanos: i64, line: &str) {
        let time = chrono::DateTime::from_timestamp_nanos(local_nanos).format("%F %T%.6f");
        let line = format!("{time} {line}\n");
        self.text.lock().lines.push_str(&line);
        if let Some(file) = &self.file {
            // A full disk is no reason for the job to fail.
            disk::append_to_file(file, |file| file.write_all(line.as_bytes())).ok();
        }
    }

    pub fn shelve(&self, shelf: &mut Shelf) {
        let mut text = self.text.lock();
        if text.lines.len() > SHORT_BYTES
            && let Some(shelved) = shelf.put(&text.lines.as_str().into())
        {
            (text.lines, text.shelved) = (String::new(), Some(shelved));
        }
    }

    pub fn text(&self) -> Result<String> {
        let text = self.text.lock();
        match &text.shelved {
            Some(shelved) => Ok(shelved.get()?.as_str().unwrap_or_default().to_owned()),
            None => Ok(text.lines.clone()),
        }
    }

    /// Stores the job's result beside its messages, if that is data.
    pub fn store_result(&self, result: &Value) -> Result<()> {
        let body = Data::of(result).and_then(|data| postcard::to_stdvec(&data).ok());
        match (&self.file, body) {
            (Some(file), Some(body)) => checksummed::write(&result_file(file), &RESULT, &body),
            _ => Ok(()),
        }
    }

    pub fn delete_file(&self) {
        self.file.iter().for_each(|file| drop(disk::remove_file(file)));
    }
}

/// The messages of a job that another process ran.
pub fn stored_text(home: &Home, id: &str) -> Option<Result<String>> {
    let file = Some(message_file(home, id)).filter(|file| file.is_file())?;
    let bytes = std::fs::read(&file).map_err(failure("read", &file));
    Some(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
}

/// The result of a scheduled job that another process ran.
pub fn stored_result(home: &Home, id: &str) -> Option<Result<Value>> {
    let file = Some(result_file(&message_file(home, id))).filter(|file| file.is_file())?;
    Some(checksummed::read(&file, &RESULT).and_then(|body| {
        postcard::from_bytes::<Data>(&body).map_err(failure("read", &file))?.into_value()
    }))
}
