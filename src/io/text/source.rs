//! A file's bytes, a range at a time, as text. It is UTF-8 unless a byte order mark says UTF-16.

use std::borrow::Cow;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use encoding_rs::{Encoding, GB18030, UTF_8, UTF_16BE};
use rayon::prelude::*;

use super::records::line_ends;
use crate::column::{foreign, memory};
use crate::error::{Error, Result};
use crate::io::failure;

/// Copying from the system's cache is as slow as parsing, so threads share it in parts of this
/// size.
const PART_BYTES: usize = 8 << 20;
/// A file of up to this size is read once and kept. So is a pipe, which has no size and cannot be
/// read again.
const KEPT_BYTES: usize = 256 << 10;

/// A text file's bytes and their encoding.
pub struct Source {
    pub path: PathBuf,
    /// The bytes after the byte order mark and before the last line ends.
    pub content: Range<usize>,
    encoding: &'static Encoding,
    kept: Option<Vec<u8>>,
    /// The first line read so far that is not UTF-8, or `usize::MAX`.
    foreign_line: AtomicUsize,
}

impl Source {
    pub fn open(path: &Path) -> Result<Source> {
        let size = std::fs::metadata(path).map_err(failure("read", path))?.len() as usize;
        let kept = (size <= KEPT_BYTES)
            .then(|| std::fs::read(path))
            .transpose()
            .map_err(failure("read", path))?;
        let size = kept.as_ref().map_or(size, Vec::len);
        let mut source = Source {
            path: path.to_owned(),
            content: 0..size,
            encoding: UTF_8,
            kept,
            foreign_line: usize::MAX.into(),
        };
        (source.encoding, source.content.start) =
            Encoding::for_bom(&source.bytes(0..size.min(3))?).unwrap_or((UTF_8, 0));
        source.trim_end()?;
        Ok(source)
    }

    /// Leaves out blank last lines, and the Ctrl-Z with which DOS ended a file.
    fn trim_end(&mut self) -> Result<()> {
        while !self.content.is_empty() && self.content.len().is_multiple_of(self.unit_bytes()) {
            let start = self.content.end - self.content.len().min(4096);
            let last = self
                .units(&self.bytes(start..self.content.end)?)
                .rposition(|unit| !matches!(unit, 10 | 13 | 26));
            self.content.end = start + last.map_or(0, |last| (last + 1) * self.unit_bytes());
            if last.is_some() {
                break;
            }
        }
        Ok(())
    }

    fn unit_bytes(&self) -> usize {
        if self.encoding == UTF_8 { 1 } else { 2 }
    }

    /// The code units of some bytes.
    fn units(&self, bytes: &[u8]) -> impl DoubleEndedIterator<Item = u16> + ExactSizeIterator {
        bytes.chunks_exact(self.unit_bytes()).map(|unit| match *unit {
            [high, low] if self.encoding == UTF_16BE => u16::from_be_bytes([high, low]),
            [low, high] => u16::from_le_bytes([low, high]),
            _ => unit[0].into(),
        })
    }

    pub fn bytes(&self, range: Range<usize>) -> Result<Cow<'_, [u8]>> {
        if let Some(kept) = &self.kept {
            return Ok(kept[range].into());
        }
        memory::check(range.len())?;
        let read = |(index, part): (usize, &mut [u8])| {
            let mut file = File::open(&self.path)?;
            file.seek(SeekFrom::Start((range.start + index * PART_BYTES) as u64))?;
            file.read_exact(part)
        };
        let mut bytes = vec![0; range.len()];
        let outcome = match bytes.len() {
            ..=PART_BYTES => read((0, &mut bytes)),
            _ => bytes.par_chunks_mut(PART_BYTES).enumerate().try_for_each(read),
        };
        match outcome {
            Err(cause) if cause.kind() == std::io::ErrorKind::UnexpectedEof => Err(self.changed()),
            outcome => outcome.map(|()| bytes.into()).map_err(failure("read", &self.path)),
        }
    }

    /// The whole lines that lie within `size` bytes from `start`. There may be none.
    pub fn lines(&self, start: usize, size: usize) -> Result<Vec<u8>> {
        let size = size.next_multiple_of(self.unit_bytes());
        let end = self.content.end.min(start.saturating_add(size));
        let mut bytes = self.bytes(start..end)?.into_owned();
        if end < self.content.end {
            // A CR at the very end may be half of a CRLF.
            let ends_line = |&(index, unit): &(usize, u16)| {
                unit == 10 || unit == 13 && index + 1 < size / self.unit_bytes()
            };
            let last = self.units(&bytes).enumerate().rfind(ends_line);
            bytes.truncate(last.map_or(0, |(index, _)| (index + 1) * self.unit_bytes()));
        }
        Ok(bytes)
    }

    /// Bytes that start at line `first_line`, as text.
    pub fn decode<'a>(&self, bytes: &'a [u8], first_line: usize) -> Result<Cow<'a, str>> {
        if self.encoding == UTF_8 {
            let text = foreign::from_bytes(bytes);
            if let Cow::Owned(text) = &text
                && let Some(at) = text.find(foreign::is_held)
            {
                self.foreign_line.fetch_min(first_line + line_ends(&text[..at]), Ordering::Relaxed);
            }
            return Ok(text);
        }
        let (text, is_malformed) = self.encoding.decode_without_bom_handling(bytes);
        if !is_malformed {
            return Ok(text);
        }
        let good = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
        Err(self.error(first_line + line_ends(good), "the UTF-16 text is damaged"))
    }

    /// Fails if bytes that start at line `first_line` are GBK, and splitting them at the delimiter
    /// would cut a character in two.
    pub fn check_delimiter(&self, bytes: &[u8], first_line: usize, delimiter: &str) -> Result<()> {
        // A character's second byte is `@` or above.
        if delimiter < "@" || self.foreign_line.load(Ordering::Relaxed) == usize::MAX {
            return Ok(());
        }
        let mut is_second = false;
        let cut = (0..bytes.len()).find(|&at| {
            let cuts = is_second && bytes[at..].starts_with(delimiter.as_bytes());
            is_second = !is_second && !bytes[at].is_ascii();
            cuts
        });
        let is_gbk = || {
            str::from_utf8(bytes).is_err()
                && GB18030.decode_without_bom_handling_and_without_replacement(bytes).is_some()
        };
        let Some(at) = cut.filter(|_| is_gbk()) else { return Ok(()) };
        let cause = format!(
            "the text is not UTF-8, and as GBK it has a character whose second byte is the \
             delimiter '{delimiter}': convert the file to UTF-8 before loading it"
        );
        Err(self.error(first_line + line_ends(&foreign::from_bytes(&bytes[..at])), cause))
    }

    /// A line, and what to tell the user about it.
    pub fn warning(&self) -> Option<(usize, String)> {
        let advice = "the text is not UTF-8, so its bytes are kept as they are: if it is GBK, \
                      convert it with toUTF8(text, \"gbk\")";
        let line = self.foreign_line.load(Ordering::Relaxed);
        (line < usize::MAX).then(|| (line, advice.into()))
    }

    /// How many of the file's bytes some of its text takes.
    pub fn encoded_len(&self, text: &str) -> usize {
        if self.encoding == UTF_8 {
            foreign::to_bytes(text).len()
        } else {
            2 * text.encode_utf16().count()
        }
    }

    pub fn error(&self, line: usize, cause: impl std::fmt::Display) -> Error {
        Error::new(format!("{}, line {line}: {cause}", self.path.display()))
    }

    pub fn changed(&self) -> Error {
        Error::new(format!("{} has changed since it was opened", self.path.display()))
    }
}
