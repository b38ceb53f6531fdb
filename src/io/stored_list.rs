//! A short list in one file of the home folder, which each change replaces in one step.

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::checksummed::{self, Format};
use super::{Home, disk, failure};
use crate::error::Result;

/// The name and format of such a file. Its body is the items in postcard's encoding.
pub struct StoredList {
    pub file: &'static str,
    pub format: Format,
}

impl StoredList {
    pub fn read<T: DeserializeOwned>(&self, home: &Home) -> Result<Vec<T>> {
        let path = home.folder().join(self.file);
        if !path.exists() {
            return Ok(Vec::new());
        }
        postcard::from_bytes(&checksummed::read(&path, &self.format)?)
            .map_err(failure("read", &path))
    }

    /// Changes the list, and once that is stored calls `then`, before any other change can begin.
    pub fn change<T: Serialize + DeserializeOwned, R>(
        &self,
        home: &Home,
        change: impl FnOnce(&mut Vec<T>) -> Result<R>,
        then: impl FnOnce(&R),
    ) -> Result<R> {
        static CHANGING: Mutex<()> = Mutex::new(());
        home.claim(&home.folder())?;
        let (_alone, path) = (CHANGING.lock(), home.folder().join(self.file));
        let mut items = self.read(home)?;
        let outcome = change(&mut items)?;
        let body = postcard::to_stdvec(&items).map_err(failure("write", &path))?;
        disk::remove_drafts(&path);
        checksummed::write(&path, &self.format, &body)?;
        then(&outcome);
        Ok(outcome)
    }
}
