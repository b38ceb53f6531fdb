//! Vaquita's own small files: four bytes that name the format, a version, a CRC-32 of the rest, and
//! the rest.

use std::io::Write;
use std::path::Path;

use super::{columnar, failure, replace_file};
use crate::column::Frame;
use crate::error::{Result, bail};

/// A kind of checksummed file: its first four bytes, its version, and its name in messages.
pub struct Format {
    pub magic: [u8; 4],
    /// The version that this release writes. It reads this one and those before.
    pub version: u32,
    pub name: &'static str,
}

impl Format {
    pub const HEADER_BYTES: usize = 8;

    pub fn header(&self) -> Vec<u8> {
        [self.magic, self.version.to_le_bytes()].concat()
    }

    /// Whether a file is of this format, in a version that this release cannot read.
    pub fn is_newer(&self, bytes: &[u8]) -> bool {
        let version = bytes.strip_prefix(&self.magic).and_then(<[u8]>::first_chunk);
        version.is_some_and(|version| u32::from_le_bytes(*version) > self.version)
    }

    /// What follows the header, if the header is this format's.
    pub fn body<'a>(&self, path: &Path, bytes: &'a [u8]) -> Result<&'a [u8]> {
        let Some((version, body)) =
            bytes.strip_prefix(&self.magic).and_then(<[u8]>::split_first_chunk)
        else {
            bail!(
                "{} is damaged: it does not start as a vaquita {} does",
                path.display(),
                self.name
            )
        };
        match u32::from_le_bytes(*version) {
            version if version > self.version => bail!(
                "{} is in version {version} of the {} format, and this vaquita reads up to version \
                 {}: use a newer vaquita",
                path.display(),
                self.name,
                self.version
            ),
            _ => Ok(body),
        }
    }
}

pub fn write(path: &Path, format: &Format, body: &[u8]) -> Result<()> {
    let parts = [&format.header()[..], &crc32fast::hash(body).to_le_bytes(), body];
    replace_file(path, |file| {
        parts.iter().try_for_each(|part| file.write_all(part)).map_err(failure("write", path))
    })
}

pub fn read(path: &Path, format: &Format) -> Result<Vec<u8>> {
    unseal(path, format, &std::fs::read(path).map_err(failure("read", path))?)
}

/// What [`write`] would put in a file.
pub fn seal(format: &Format, body: &[u8]) -> Vec<u8> {
    [&format.header()[..], &crc32fast::hash(body).to_le_bytes(), body].concat()
}

/// The body of such bytes. Messages call them `path`.
pub fn unseal(path: &Path, format: &Format, bytes: &[u8]) -> Result<Vec<u8>> {
    match format.body(path, bytes)?.split_first_chunk() {
        Some((checksum, body)) if u32::from_le_bytes(*checksum) == crc32fast::hash(body) => {
            Ok(body.to_vec())
        }
        _ => bail!(
            "the {} {} is damaged or cut short: its checksum does not match",
            format.name,
            path.display()
        ),
    }
}

pub fn write_json(path: &Path, format: &Format, value: &impl serde::Serialize) -> Result<()> {
    write(path, format, &serde_json::to_vec(value).map_err(failure("write", path))?)
}

pub fn read_json<T: serde::de::DeserializeOwned>(path: &Path, format: &Format) -> Result<T> {
    parse_json(path, format, &std::fs::read(path).map_err(failure("read", path))?)
}

/// As [`read_json`], for a file that has been read.
pub fn parse_json<T: serde::de::DeserializeOwned>(
    path: &Path,
    format: &Format,
    bytes: &[u8],
) -> Result<T> {
    serde_json::from_slice(&unseal(path, format, bytes)?).map_err(failure("read", path))
}

/// Each frame is its length in eight bytes and then an Arrow IPC stream.
pub fn encode_frames(frames: &[Frame], body: &mut Vec<u8>) -> Result<()> {
    for frame in frames {
        let bytes = columnar::encode(frame)?;
        body.extend((bytes.len() as u64).to_le_bytes());
        body.extend(bytes);
    }
    Ok(())
}

pub fn decode_frames(path: &Path, format: &Format, mut rest: &[u8]) -> Result<Vec<Frame>> {
    let mut frames = Vec::new();
    while let Some((len, after)) = rest.split_first_chunk() {
        let Some((bytes, after)) = after.split_at_checked(u64::from_le_bytes(*len) as usize) else {
            bail!("the {} {} is damaged", format.name, path.display())
        };
        frames.push(columnar::decode(bytes).map_err(failure("read", path))?);
        rest = after;
    }
    Ok(frames)
}

pub fn write_frames(path: &Path, format: &Format, frames: &[Frame]) -> Result<()> {
    let mut body = Vec::new();
    encode_frames(frames, &mut body)?;
    write(path, format, &body)
}

pub fn read_frames(path: &Path, format: &Format) -> Result<Vec<Frame>> {
    decode_frames(path, format, &read(path, format)?)
}
