//! Windows that slide along each key's rows, for a statistic that cannot be merged from panes or a
//! window that panes do not fit.

use std::collections::VecDeque;

use super::accumulator::Sliding;
use super::compute_type::{ComputeType, Row};
use super::measure::{Preparation, with_last_prepared};
use crate::column::{Column, Type};
use crate::error::Result;

/// How a key's window gets from where it was to where it is reported.
#[derive(Debug, Clone, Copy)]
pub struct Move {
    pub key: u32,
    /// Whether it is emptied first.
    pub restarts: bool,
    /// How many of the new rows it takes in, and then how many of its oldest it drops.
    pub added: usize,
    pub dropped: usize,
}

/// One statistic of each key's window. Its state follows from the rows, so it is never saved or
/// undone: a window restarts instead.
pub trait Slider: Send {
    fn result_type(&self) -> Type;

    /// Has the last argument changed before it is taken in.
    fn prepare_with(&mut self, prepare: Preparation);

    /// The statistic after each move. `columns` have the rows that the moves add, end to end.
    fn run(&mut self, moves: &[Move], columns: &[Column]) -> Result<Column>;

    /// Frees a key's window.
    fn forget(&mut self, key: u32);

    fn byte_size(&self) -> usize;
}

struct Windows<A: Sliding> {
    statistic: A,
    result: Type,
    prepare: Option<Preparation>,
    windows: Vec<(VecDeque<A::In>, A::State)>,
}

pub fn of<A: Sliding>(statistic: &A, result: Type) -> Box<dyn Slider> {
    Box::new(Windows { statistic: statistic.clone(), result, prepare: None, windows: Vec::new() })
}

impl<A: Sliding> Slider for Windows<A> {
    fn result_type(&self) -> Type {
        self.result
    }

    fn prepare_with(&mut self, prepare: Preparation) {
        self.prepare = Some(prepare);
    }

    fn run(&mut self, moves: &[Move], columns: &[Column]) -> Result<Column> {
        let prepared = self.prepare.as_ref().map(|prepare| with_last_prepared(columns, prepare));
        let prepared = prepared.transpose()?;
        let new = A::In::read(prepared.as_deref().unwrap_or(columns))?;
        let (mut new, mut results) = (new.iter(), Vec::with_capacity(moves.len()));
        for &Move { key, restarts, added, dropped } in moves {
            if self.windows.len() <= key as usize {
                self.windows.resize_with(key as usize + 1, Default::default);
            }
            let (rows, state) = &mut self.windows[key as usize];
            if restarts {
                rows.clear();
                *state = A::State::default();
            }
            for row in new.by_ref().take(added) {
                rows.push_back(row.clone());
                self.statistic.add(state, row);
            }
            for _ in 0..dropped {
                self.statistic.remove(state, rows);
                rows.pop_front();
            }
            results.push(self.statistic.report(state));
        }
        A::Out::write(self.result, results)
    }

    fn forget(&mut self, key: u32) {
        if let Some(window) = self.windows.get_mut(key as usize) {
            *window = Default::default();
        }
    }

    fn byte_size(&self) -> usize {
        let rows: usize = self.windows.iter().map(|(rows, _)| rows.len()).sum();
        size_of_val(&self.windows[..]) + 2 * rows * size_of::<A::In>()
    }
}
