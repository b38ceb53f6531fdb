//! A hash table from numbers to ids. A table of millions of keys misses the cache at each one, and
//! the standard map cannot be told which keys are coming.

use std::hash::Hash;

use ahash::RandomState;

use crate::column::{NO_ROW, prefetch};

/// So many rows ahead, a key is [`expect`](IdTable::expect)ed.
pub const AHEAD: usize = 16;

const CACHED_SLOTS: usize = 1 << 14;

/// Free if its id is `NO_ROW`.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Slot<K: Copy> {
    key: K,
    id: u32,
}

/// How many keys a table of so many slots may have. While it fits the cache, a second probe costs
/// more than empty slots do, since its branch cannot be predicted.
#[inline]
fn room(slots: usize) -> usize {
    if slots <= CACHED_SLOTS { slots / 4 } else { slots / 8 * 5 }
}

/// Open addressing, with [`room`] to spare.
#[derive(Clone, Default)]
pub struct IdTable<K: Copy> {
    /// None, or a power of two.
    slots: Vec<Slot<K>>,
    len: usize,
    hasher: RandomState,
}

impl<K: Copy> std::fmt::Debug for IdTable<K> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{} keys", self.len)
    }
}

impl<K: Copy + Default + Eq + Hash> IdTable<K> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether it has outgrown a core's own cache.
    #[inline]
    pub fn is_large(&self) -> bool {
        self.len > CACHED_SLOTS / 2
    }

    /// Going by the high bits of the hash, a table that grows is written in order.
    #[inline(always)]
    fn home(&self, key: K) -> usize {
        ((u128::from(self.hasher.hash_one(key)) * self.slots.len() as u128) >> 64) as usize
    }

    /// Starts to load the place of a key that will soon be asked for.
    #[inline]
    pub fn expect(&self, key: K) {
        prefetch(&self.slots, self.home(key));
    }

    /// The slot that has a key, or the free one that would. There must be slots.
    #[inline(always)]
    fn place(&self, key: K) -> usize {
        let mut place = self.home(key);
        loop {
            let Slot { key: own, id } = self.slots[place];
            if own == key || id == NO_ROW {
                return place;
            }
            place = (place + 1) & (self.slots.len() - 1);
        }
    }

    /// `NO_ROW` for a key that it lacks.
    #[inline(always)]
    pub fn find(&self, key: K) -> u32 {
        if self.is_empty() { NO_ROW } else { self.slots[self.place(key)].id }
    }

    /// The id of a key, which becomes `id` if it has none.
    #[inline]
    pub fn insert(&mut self, key: K, id: u32) -> u32 {
        if self.len >= room(self.slots.len()) {
            self.reserve(self.len + 1);
        }
        let place = self.place(key);
        let slot = &mut self.slots[place];
        if slot.id == NO_ROW {
            *slot = Slot { key, id };
            self.len += 1;
        }
        slot.id
    }

    /// Makes room for so many keys in all.
    #[cold]
    pub fn reserve(&mut self, keys: usize) {
        let mut size = 16;
        while room(size) < keys {
            size *= 2;
        }
        if size > self.slots.len() {
            let free = Slot { key: K::default(), id: NO_ROW };
            let old = std::mem::replace(&mut self.slots, vec![free; size]);
            for slot in old.into_iter().filter(|slot| slot.id != NO_ROW) {
                let place = self.place(slot.key);
                self.slots[place] = slot;
            }
        }
    }

    /// Each key with its id.
    pub fn entries(&self) -> impl Iterator<Item = (K, u32)> {
        self.slots.iter().filter(|slot| slot.id != NO_ROW).map(|slot| (slot.key, slot.id))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_key_keeps_its_first_id(keys in prop::collection::vec(-300_i64..300, 0..500)) {
            let (mut table, mut model) = (IdTable::default(), BTreeMap::new());
            for (&key, id) in keys.iter().zip(0..) {
                prop_assert_eq!(table.find(key), model.get(&key).copied().unwrap_or(NO_ROW));
                prop_assert_eq!(table.insert(key, id), *model.entry(key).or_insert(id));
            }
            prop_assert_eq!(table.len(), model.len());
            prop_assert_eq!(table.entries().collect::<BTreeMap<_, _>>(), model);
        }
    }
}
