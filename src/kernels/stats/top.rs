//! A statistic of only those rows that come first by a sort key.

use std::cmp::Ordering;
use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::accumulator::{Accumulator, Recomputed, Retractable, Sliding};
use super::compute_type::{ComputeType, Row};
use super::sorted::SortedList;

/// How many rows a `TopN` function takes.
#[derive(Clone, Copy)]
pub enum Quota {
    Rows(usize),
    /// A share of the rows in the frame, but at least one.
    Share(f64),
}

/// Which rows with equal keys are taken when there is no room for all.
#[derive(Clone, Copy, PartialEq)]
pub enum Admit {
    Oldest,
    Latest,
    All,
}

/// Which rows of a frame a `TopN` function takes.
#[derive(Clone, Copy)]
pub struct Selection {
    pub quota: Quota,
    pub ascending: bool,
    pub admit: Admit,
}

/// A row's sort key and its number.
type Place = (i64, i64);

impl Selection {
    fn order(self, a: Place, b: Place) -> Ordering {
        let by_key = if self.ascending { a.0.cmp(&b.0) } else { b.0.cmp(&a.0) };
        by_key.then(if self.admit == Admit::Latest { b.1.cmp(&a.1) } else { a.1.cmp(&b.1) })
    }
}

/// The rows of a frame that have a sort key, best first.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Candidates<T> {
    ranked: SortedList<(Place, T)>,
    start: i64,
    end: i64,
    #[serde(skip)]
    scratch: Vec<T>,
}

impl<T: Clone> Candidates<T> {
    pub fn add(&mut self, selection: Selection, key: i64, row: &T) {
        if !key.is_null() {
            self.ranked.insert(((key, self.end), row.clone()), |a, b| selection.order(a.0, b.0));
        }
        self.end += 1;
    }

    /// Forgets the oldest row, whose sort key is `key`.
    pub fn remove(&mut self, selection: Selection, key: i64) {
        let place = (key, self.start);
        if !key.is_null() {
            self.ranked.remove(|other| selection.order(other.0, place).is_lt());
        }
        self.start += 1;
    }

    pub fn chosen(&mut self, selection: Selection) -> &[T] {
        let quota = match selection.quota {
            Quota::Rows(rows) => rows,
            Quota::Share(share) => (((self.end - self.start) as f64 * share) as usize).max(1),
        };
        self.scratch.clear();
        let mut last_key = 0;
        for ((key, _), row) in self.ranked.iter() {
            if self.scratch.len() >= quota && !(selection.admit == Admit::All && *key == last_key) {
                break;
            }
            last_key = *key;
            self.scratch.push(row.clone());
        }
        &self.scratch
    }
}

/// A statistic of the rows that a [`Selection`] takes.
#[derive(Clone)]
pub struct TopRows<T, O> {
    pub selection: Selection,
    pub statistic: Recomputed<T, O>,
    /// In a frame that only grows, a row that has been passed over is never wanted again.
    pub grows_only: bool,
}

impl<T: Row, O: ComputeType> Accumulator for TopRows<T, O> {
    type In = (T, i64);
    type Out = O;
    type State = Candidates<T>;

    fn add(&self, state: &mut Candidates<T>, (row, key): &(T, i64)) {
        state.add(self.selection, *key, row);
    }

    fn report(&self, state: &mut Candidates<T>) -> O {
        let chosen = state.chosen(self.selection);
        let (value, kept) = (self.statistic.0(chosen), chosen.len());
        while self.grows_only && state.ranked.len() > kept {
            state.ranked.pop();
        }
        value
    }
}

impl<T: Row, O: ComputeType> Sliding for TopRows<T, O> {
    fn remove(&self, state: &mut Candidates<T>, rows: &VecDeque<(T, i64)>) {
        state.remove(self.selection, rows[0].1);
    }
}

/// A frame that only grows keeps just the rows that each report reads, so a copy costs no more.
impl<T: Row, O: ComputeType> Retractable for TopRows<T, O> {
    type Overwritten = Candidates<T>;

    fn overwritten(&self, state: &Candidates<T>, _: &(T, i64)) -> Candidates<T> {
        Candidates { ranked: state.ranked.clone(), scratch: Vec::new(), ..*state }
    }

    fn retract(&self, state: &mut Candidates<T>, before: Candidates<T>) {
        *state = before;
    }

    fn held(&self, _: &Candidates<T>) -> usize {
        0
    }
}
