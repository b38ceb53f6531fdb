//! A file's bytes as text.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use rayon::prelude::*;

use super::records::line_number;
use crate::column::{bail, memory};
use crate::io::failure;
use crate::value::{Error, Result};

/// Copying from the system's cache is as slow as parsing, so threads share it in parts of this size.
const PART_BYTES: usize = 8 << 20;

pub fn read_text(path: &Path) -> Result<String> {
    let size = std::fs::metadata(path).map_err(failure("read", path))?.len() as usize;
    memory::check(size)?;
    let bytes = if size <= PART_BYTES { std::fs::read(path) } else { read_in_parts(path, size) };
    decode(path, bytes.map_err(failure("read", path))?)
}

fn read_in_parts(path: &Path, size: usize) -> std::io::Result<Vec<u8>> {
    let mut bytes = vec![0; size];
    bytes.par_chunks_mut(PART_BYTES).enumerate().try_for_each(|(index, part)| {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start((index * PART_BYTES) as u64))?;
        file.read_exact(part)
    })?;
    Ok(bytes)
}

fn decode(path: &Path, bytes: Vec<u8>) -> Result<String> {
    if let Some((utf16, mark)) = encoding_rs::Encoding::for_bom(&bytes).filter(|found| found.0 != encoding_rs::UTF_8) {
        let text = utf16.decode_without_bom_handling_and_without_replacement(&bytes[mark..]);
        return text.map(String::from).ok_or_else(|| Error::new(format!("{} is damaged UTF-16 text", path.display())));
    }
    if memchr::memchr(0, &bytes[..bytes.len().min(4096)]).is_some() {
        bail!("{} is not UTF-8 text: it has zero bytes, as binary files and UTF-16 do", path.display());
    }
    String::from_utf8(bytes).map_err(|bad| {
        let line = line_number(bad.as_bytes(), bad.utf8_error().valid_up_to());
        Error::new(format!("{}, line {line}: the text is not UTF-8; it may be in the GBK or Windows-1252 encoding, so save it as UTF-8", path.display()))
    })
}
