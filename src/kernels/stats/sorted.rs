//! A sorted multiset with access by rank.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

/// Sorted runs of about the square root of the length, which bounds both the shifting and the
/// counting.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SortedList<T> {
    runs: Vec<Vec<T>>,
    len: usize,
}

impl<T> SortedList<T> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.runs.iter().flatten()
    }

    pub fn get(&self, mut rank: usize) -> Option<&T> {
        for run in &self.runs {
            match run.get(rank) {
                None => rank -= run.len(),
                found => return found,
            }
        }
        None
    }

    /// The run and offset of the first item for which `is_before` fails, or of the end of the last
    /// run.
    fn locate(&self, is_before: impl Fn(&T) -> bool) -> (usize, usize) {
        let earlier_runs = &self.runs[..self.runs.len().saturating_sub(1)];
        let run = earlier_runs.partition_point(|run| run.last().is_some_and(&is_before));
        (run, self.runs.get(run).map_or(0, |run| run.partition_point(is_before)))
    }

    /// How many leading items satisfy `is_before`.
    pub fn count_while(&self, is_before: impl Fn(&T) -> bool) -> usize {
        let (run, offset) = self.locate(is_before);
        self.runs[..run].iter().map(Vec::len).sum::<usize>() + offset
    }

    pub fn insert(&mut self, item: T, order: impl Fn(&T, &T) -> Ordering) {
        let (index, offset) = self.locate(|other| order(other, &item).is_le());
        self.len += 1;
        let Some(run) = self.runs.get_mut(index) else { return self.runs.push(vec![item]) };
        run.insert(offset, item);
        if run.len() > 128 && run.len() * run.len() > 8 * self.len {
            let upper = run.split_off(run.len() / 2);
            self.runs.insert(index + 1, upper);
        }
    }

    /// Removes the first item for which `is_before` fails.
    pub fn remove(&mut self, is_before: impl Fn(&T) -> bool) {
        let (index, offset) = self.locate(is_before);
        self.remove_at(index, offset);
    }

    pub fn pop(&mut self) {
        if let Some(run) = self.runs.last() {
            self.remove_at(self.runs.len() - 1, run.len().saturating_sub(1));
        }
    }

    fn remove_at(&mut self, index: usize, offset: usize) {
        let Some(run) = self.runs.get_mut(index).filter(|run| offset < run.len()) else { return };
        run.remove(offset);
        self.len -= 1;
        if run.is_empty() {
            self.runs.remove(index);
        }
    }
}
