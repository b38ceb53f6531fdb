//! Which rows a keyed stream table lets in.

use crate::column::Frame;
use crate::error::Result;
use crate::kernels::keys::KeyIndex;
use crate::kernels::store::{Store, Transactional};

/// How a keyed stream table treats a row whose key it already has.
pub struct Duplicates {
    pub(super) keys: Vec<usize>,
    /// Without a time column such a row is dropped. With one, it is kept if it is later than any
    /// before it.
    time: Vec<usize>,
    index: KeyIndex,
    /// For each key, the time of its latest row, or `None` if no row of it is in the table.
    latest: Store<Option<[i64; 2]>>,
}

impl Duplicates {
    pub fn new(schema: &Frame, keys: Vec<usize>, time: Vec<usize>) -> Duplicates {
        Duplicates {
            index: KeyIndex::like(&schema.columns_at(&keys)),
            keys,
            time,
            latest: Store::default(),
        }
    }

    /// The same rule, knowing the keys of these rows alone.
    pub(super) fn of_only(&self, rows: &Frame) -> Result<Duplicates> {
        let mut new = Duplicates::new(rows, self.keys.clone(), self.time.clone());
        new.admit(rows, |_| Ok(()))?;
        Ok(new)
    }

    /// Gives `write` the rows that are new, and remembers them if it succeeds.
    pub(super) fn admit(
        &mut self,
        rows: &Frame,
        write: impl FnOnce(&Frame) -> Result<()>,
    ) -> Result<usize> {
        let ids = self.index.insert(&rows.columns_at(&self.keys))?;
        let times = self
            .time
            .iter()
            .map(|&time| rows.columns()[time].to_i64s())
            .collect::<Result<Vec<_>, _>>()?;
        self.latest.grow(self.index.count(), || None);
        let mut kept = Vec::new();
        for (row, &id) in ids.iter().enumerate() {
            let time = Some([0, 1].map(|part| times.get(part).map_or(0, |times| times[row])));
            if time > self.latest[id as usize] {
                *self.latest.get_mut(id as usize) = time;
                kept.push(row as u32);
            }
        }
        let written = write(&rows.take(&kept));
        self.latest.end_step(&written);
        written.map(|()| kept.len())
    }
}
