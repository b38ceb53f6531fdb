//! Temporary files for the results of older jobs, which DolphinDB keeps on disk too. They end with
//! the process.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::column::memory;
use crate::error::{Result, error};
use crate::io::data::Data;
use crate::value::Value;

/// A file is closed at this size, and goes once the jobs of all its results are forgotten.
const FILE_BYTES: u64 = 256 << 20;

/// The temporary file that results are being moved to.
#[derive(Default)]
pub struct Shelf {
    file: Option<Arc<Mutex<File>>>,
    end: u64,
}

/// The place of one job's result in a temporary file.
#[derive(Clone)]
pub struct Shelved {
    file: Arc<Mutex<File>>,
    start: u64,
    len: usize,
}

impl Shelf {
    /// `None` if the value holds more than data, or cannot be written.
    pub fn put(&mut self, value: &Value) -> Option<Shelved> {
        let bytes = postcard::to_stdvec(&Data::of(value)?).ok()?;
        if self.file.is_none() || self.end >= FILE_BYTES {
            self.file = Some(Arc::new(tempfile::tempfile().ok()?.into()));
            self.end = 0;
        }
        let shelved = Shelved { file: self.file.clone()?, start: self.end, len: bytes.len() };
        let mut file = shelved.file.lock();
        file.seek(SeekFrom::Start(shelved.start)).and_then(|_| file.write_all(&bytes)).ok()?;
        drop(file);
        self.end += bytes.len() as u64;
        Some(shelved)
    }
}

impl Shelved {
    pub fn get(&self) -> Result<Value> {
        let unreadable =
            |cause: &dyn std::fmt::Display| error!("cannot read the job's result back: {cause}");
        memory::check(2 * self.len)?;
        let (mut bytes, mut file) = (vec![0; self.len], self.file.lock());
        let read = file.seek(SeekFrom::Start(self.start)).and_then(|_| file.read_exact(&mut bytes));
        drop(file);
        read.map_err(|cause| unreadable(&cause))?;
        postcard::from_bytes::<Data>(&bytes).map_err(|cause| unreadable(&cause))?.into_value()
    }
}

/// Roughly the memory that shelving a value would free.
pub fn weight(value: &Value) -> usize {
    Data::of(value).map_or(0, |data| data.weight())
}
