//! The state store: numbered states whose changes since the last commit can be taken back.
//!
//! A change journals only what it overwrites, so a step costs no more for the state being large.

use std::ops::Deref;

use ahash::AHashMap;

use crate::error::Result;

/// State that a step changes, and whose changes are kept or undone as a whole.
pub trait Transactional {
    fn commit(&mut self);

    fn rollback(&mut self);

    /// Commits if the step succeeded, and rolls back if it failed.
    #[inline]
    fn end_step<T>(&mut self, outcome: &Result<T>)
    where
        Self: Sized,
    {
        if outcome.is_ok() { self.commit() } else { self.rollback() }
    }
}

/// A journal longer than this is freed at the commit, and not kept for the next step.
const KEPT_ENTRIES: usize = 1 << 17;

/// A state `T` for each key. `R` records what one change overwrites, which for a small state is all
/// of it.
pub struct Store<T, R = T> {
    states: Vec<T>,
    /// How many states there were at the last commit.
    committed: usize,
    /// Changes to the states before this one are journaled. The others are new, or in `copy`.
    journaled: usize,
    journal: Vec<(u32, R)>,
    /// The states that were replaced whole, each with its key and the journal's length then.
    replaced: Vec<(u32, usize, T)>,
    /// The committed states from `journaled` on, as they were when a step began to change them
    /// wholesale.
    copy: Vec<T>,
}

impl<T, R> From<Vec<T>> for Store<T, R> {
    fn from(states: Vec<T>) -> Self {
        let count = states.len();
        let (journal, replaced, copy) = Default::default();
        Store { states, committed: count, journaled: count, journal, replaced, copy }
    }
}

impl<T, R> FromIterator<T> for Store<T, R> {
    fn from_iter<I: IntoIterator<Item = T>>(states: I) -> Self {
        Vec::from_iter(states).into()
    }
}

impl<T, R> Default for Store<T, R> {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl<T, R> Deref for Store<T, R> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        &self.states
    }
}

impl<T: Clone, R> Store<T, R> {
    /// Makes sure that there are `count` states.
    #[inline]
    pub fn grow(&mut self, count: usize, new: impl FnMut() -> T) {
        if self.states.len() < count {
            self.states.resize_with(count, new);
        }
    }

    /// A state to change in the way that `record` describes.
    #[inline(always)]
    pub fn change(&mut self, key: usize, record: impl FnOnce(&T) -> R) -> &mut T {
        self.changes().change(key, record);
        &mut self.states[key]
    }

    /// For a loop of many [`change`](Self::change)s, which can keep this in registers.
    #[inline(always)]
    pub fn changes(&mut self) -> Changes<'_, T, R> {
        Changes { states: &mut self.states, journaled: self.journaled, journal: &mut self.journal }
    }

    /// All states, to change only those that are new or that can be put back whole already.
    #[inline(always)]
    pub fn all_again(&mut self) -> &mut [T] {
        &mut self.states
    }

    /// All states, for a step that changes so many that a copy costs less than the journal would.
    #[inline]
    pub fn change_all(&mut self) -> &mut [T] {
        self.change_from(0)
    }

    /// As [`change_all`](Self::change_all), where the states before `first` will stay as they are.
    #[inline]
    fn change_from(&mut self, first: usize) -> &mut [T] {
        if first < self.journaled {
            let later = self.copy.len();
            self.copy.extend_from_slice(&self.states[first..self.journaled]);
            self.copy.rotate_left(later);
            self.journaled = first;
        }
        &mut self.states
    }

    pub fn replace(&mut self, key: usize, state: T) {
        let old = std::mem::replace(&mut self.states[key], state);
        if key < self.journaled {
            self.replaced.push((key as u32, self.journal.len(), old));
        }
    }

    #[inline]
    pub fn keep_changes(&mut self) {
        if self.journal.len() > KEPT_ENTRIES {
            self.journal = Vec::new();
        }
        self.journal.clear();
        if !self.replaced.is_empty() {
            self.replaced = Vec::new();
        }
        self.copy.clear();
        self.committed = self.states.len();
        self.journaled = self.committed;
    }

    /// Goes back to the last commit. `undo` is given each changed state once, with its records in
    /// the order that they were made.
    pub fn undo_changes(&mut self, mut undo: impl FnMut(&mut T, Vec<R>)) {
        self.states.truncate(self.journaled);
        self.states.append(&mut self.copy);
        // Whatever followed a key's first replacement happened to a state that is now dropped.
        let mut ends = AHashMap::new();
        for (key, end, old) in std::mem::take(&mut self.replaced).into_iter().rev() {
            self.states[key as usize] = old;
            ends.insert(key, end);
        }
        let entries = std::mem::take(&mut self.journal).into_iter().enumerate();
        let mut journal: Vec<(u32, R)> = entries
            .filter(|(position, (key, _))| ends.get(key).is_none_or(|end| position < end))
            .map(|(_, entry)| entry)
            .collect();
        journal.sort_by_key(|(key, _)| *key);
        let mut entries = journal.into_iter().peekable();
        while let Some(&(key, _)) = entries.peek() {
            let own = std::iter::from_fn(|| entries.next_if(|(own, _)| *own == key));
            undo(&mut self.states[key as usize], own.map(|(_, record)| record).collect());
        }
        self.keep_changes();
    }

    /// The bytes that the states take, not counting what they point to.
    pub fn byte_size(&self) -> usize {
        size_of_val(&self.states[..])
    }
}

/// A [`Store`] while its states are changed one by one.
pub struct Changes<'a, T, R> {
    states: &'a mut [T],
    journaled: usize,
    journal: &'a mut Vec<(u32, R)>,
}

impl<T, R> Changes<'_, T, R> {
    #[inline(always)]
    pub fn states(&self) -> &[T] {
        self.states
    }

    #[inline(always)]
    pub fn change(&mut self, key: usize, record: impl FnOnce(&T) -> R) -> &mut T {
        let state = &mut self.states[key];
        if key < self.journaled {
            self.journal.push((key as u32, record(state)));
        }
        state
    }
}

impl<T: Clone> Store<T> {
    #[inline(always)]
    pub fn get_mut(&mut self, key: usize) -> &mut T {
        self.change(key, T::clone)
    }

    /// All states, for a loop that changes only those of some keys. A key out of range is ignored.
    pub fn change_some(&mut self, keys: &[u32]) -> &mut [T] {
        // Copying a state with its neighbours is several times cheaper than finding it.
        let reach = self.journaled.saturating_sub(4 * keys.len());
        if reach == 0 {
            return self.change_all();
        }
        // Often only the newest states change.
        let first = keys.iter().copied().fold(u32::MAX, u32::min) as usize;
        if first >= reach {
            return self.change_from(first);
        }
        let journaled = &self.states[..self.journaled];
        let entry = |&key: &u32| Some((key, journaled.get(key as usize)?.clone()));
        self.journal.extend(keys.iter().filter_map(entry));
        &mut self.states
    }
}

/// Undoes changes whose records are copies of the state.
pub fn restore_first<T>(state: &mut T, mut records: Vec<T>) {
    *state = records.swap_remove(0);
}

impl<T: Clone> Transactional for Store<T> {
    #[inline]
    fn commit(&mut self) {
        self.keep_changes();
    }

    fn rollback(&mut self) {
        self.undo_changes(restore_first);
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;

    #[test]
    fn a_rollback_gives_the_states_of_the_last_commit() {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
        // Each state is a list, and a change records only its length.
        let mut store = Store::<Vec<u32>, usize>::default();
        let (mut model, mut committed) = (Vec::<Vec<u32>>::new(), Vec::new());
        for step in 0..5000 {
            let key = random.random_range(0..=model.len().min(6));
            store.grow(key + 1, Vec::new);
            model.resize(store.len(), Vec::new());
            match random.random_range(0..12) {
                0 => {
                    store.keep_changes();
                    committed.clone_from(&model);
                }
                1 => {
                    store.undo_changes(|list, lengths| list.truncate(lengths[0]));
                    model.clone_from(&committed);
                }
                2 | 3 => {
                    store.replace(key, vec![step]);
                    model[key] = vec![step];
                }
                4 => {
                    store.change_from(random.random_range(0..=key))[key].reverse();
                    model[key].reverse();
                }
                _ => {
                    store.change(key, Vec::len).push(step);
                    model[key].push(step);
                }
            }
            assert_eq!(store[..], model[..], "step {step}");
        }
    }

    #[test]
    fn changes_to_few_or_many_states_at_once_are_undone() {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(2);
        let mut store: Store<u32> = (0..200).collect();
        for _ in 0..500 {
            for _ in 0..random.random_range(1..4) {
                let (first, count) = (random.random_range(0..200), random.random_range(0..60));
                let keys: Vec<u32> = (0..count).map(|_| random.random_range(first..210)).collect();
                let states = store.change_some(&keys);
                for &key in keys.iter().filter(|&&key| key < 200) {
                    states[key as usize] += 1;
                }
            }
            store.rollback();
            assert!(store.iter().copied().eq(0..200));
        }
    }
}
