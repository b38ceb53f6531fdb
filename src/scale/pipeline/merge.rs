//! Puts a shard's rows in order, however many there are: sorted runs wait on disk, and are merged a
//! block at a time.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Arc;

use super::Plan;
use crate::column::{Column, Frame, memory};
use crate::error::{Error, Result, error};
use crate::kernels::sort::{compare_rows, sort_rows};
use crate::scale::wire;

/// The most that is sorted at once.
const RUN_BYTES: usize = 128 << 20;
/// The merge holds a block of each run, so it can take this many full runs in the memory of one.
const BLOCKS_PER_RUN: usize = 256;

enum Block {
    InMemory(Frame),
    OnDisk(Range<u64>),
}

/// Sorted rows of one input.
struct Run {
    input: usize,
    /// What is left of the present block, and its order columns.
    rows: Frame,
    keys: Vec<Column>,
    later: VecDeque<Block>,
}

/// The next rows of all the inputs.
pub struct Stretch {
    /// For each input, in order.
    pub rows: Vec<Frame>,
    /// Whose each row is, in the order of them all.
    pub inputs: Vec<u32>,
}

/// Rows with equal order columns stay in the order of their inputs, and then of their arrival.
pub struct Merge {
    plan: Arc<Plan>,
    /// For each input, the rows that are in no run yet.
    unsorted: Vec<Vec<Frame>>,
    unsorted_bytes: usize,
    run_bytes: usize,
    /// By input, then from the oldest.
    runs: Vec<Run>,
    file: Option<File>,
}

fn failure(cause: std::io::Error) -> Error {
    let folder = std::env::temp_dir();
    error!("a shard cannot keep its rows in {}: {cause}", folder.display())
}

fn compare(a: &[Column], i: usize, b: &[Column], j: usize) -> Ordering {
    a.iter()
        .zip(b)
        .map(|(a, b)| compare_rows(a, i, b, j))
        .find(|own| own.is_ne())
        .unwrap_or(Ordering::Equal)
}

fn ascending(keys: Vec<Column>) -> Result<Vec<u32>> {
    sort_rows(&keys.into_iter().map(|key| (key, true)).collect::<Vec<_>>())
}

impl Plan {
    fn order_columns(&self, input: usize, rows: &Frame) -> Result<Vec<Column>> {
        let columns = rows.columns_at(&self.inputs[input].order);
        columns.iter().zip(&self.order_types).map(|(column, &ty)| column.cast(ty)).collect()
    }
}

impl Run {
    /// Takes the first rows of the present block, with their order columns.
    fn take(&mut self, count: usize) -> (Frame, Vec<Column>) {
        let end = self.rows.rows();
        let part = |rows: Range<usize>| {
            (
                self.rows.slice(rows.clone()),
                self.keys.iter().map(|key| key.slice(rows.clone())).collect(),
            )
        };
        let taken = part(0..count);
        (self.rows, self.keys) = part(count..end);
        taken
    }

    fn last_row(&self) -> usize {
        self.rows.rows() - 1
    }
}

impl Merge {
    pub fn new(plan: Arc<Plan>) -> Merge {
        let (unsorted, run_bytes) =
            (vec![Vec::new(); plan.inputs.len()], RUN_BYTES.min(memory::limit() / 8));
        Merge { plan, unsorted, unsorted_bytes: 0, run_bytes, runs: Vec::new(), file: None }
    }

    /// All rows must be added before the first is taken.
    pub fn add(&mut self, input: usize, rows: Frame) -> Result<()> {
        self.unsorted_bytes += rows.byte_size();
        self.unsorted[input].push(rows);
        if self.unsorted_bytes > self.run_bytes { self.make_runs(true) } else { Ok(()) }
    }

    fn make_runs(&mut self, spills: bool) -> Result<()> {
        self.unsorted_bytes = 0;
        for input in 0..self.unsorted.len() {
            if self.unsorted[input].is_empty() {
                continue;
            }
            let rows = Frame::concat(&std::mem::take(&mut self.unsorted[input]))?;
            let order = ascending(self.plan.order_columns(input, &rows)?)?;
            let row_bytes = rows.byte_size().div_ceil(rows.rows().max(1)).max(1);
            let mut later = VecDeque::new();
            for block in order.chunks((self.run_bytes / BLOCKS_PER_RUN / row_bytes).max(1)) {
                let block = rows.take(block);
                later.push_back(if spills { self.spill(&block)? } else { Block::InMemory(block) });
            }
            let place = self.runs.partition_point(|run| run.input <= input);
            self.runs.insert(place, Run { input, rows: rows.schema(), keys: Vec::new(), later });
        }
        Ok(())
    }

    fn spill(&mut self, rows: &Frame) -> Result<Block> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile().map_err(failure)?),
        };
        let (start, mut bytes) = (file.seek(SeekFrom::End(0)).map_err(failure)?, Vec::new());
        wire::append_plain(&mut bytes, rows)?;
        file.write_all(&bytes).map_err(failure)?;
        Ok(Block::OnDisk(start..start + bytes.len() as u64))
    }

    /// Gives each run a block with rows, or drops it.
    fn refill(&mut self) -> Result<()> {
        for run in self.runs.iter_mut().filter(|run| run.rows.rows() == 0) {
            run.rows = match (run.later.pop_front(), &mut self.file) {
                (Some(Block::InMemory(rows)), _) => rows,
                (Some(Block::OnDisk(place)), Some(file)) => {
                    let mut bytes = vec![0; (place.end - place.start) as usize];
                    file.seek(SeekFrom::Start(place.start))
                        .and_then(|_| file.read_exact(&mut bytes))
                        .map_err(failure)?;
                    wire::split_plain(&bytes)?.0
                }
                _ => continue,
            };
            run.keys = self.plan.order_columns(run.input, &run.rows)?;
        }
        self.runs.retain(|run| run.rows.rows() > 0);
        Ok(())
    }

    /// How many rows of each run's block come before all that are in later blocks.
    fn ready_rows(&self) -> Vec<usize> {
        let unfinished = self.runs.iter().enumerate().filter(|(_, run)| !run.later.is_empty());
        let first_to_end = unfinished
            .min_by(|(_, a), (_, b)| compare(&a.keys, a.last_row(), &b.keys, b.last_row()));
        let ready = |(place, run): (usize, &Run)| {
            let Some((bound_place, bound)) = first_to_end else { return run.rows.rows() };
            let (mut low, mut high) = (0, run.rows.rows());
            while low < high {
                let middle = low.midpoint(high);
                let order = compare(&run.keys, middle, &bound.keys, bound.last_row());
                if order.then(place.cmp(&bound_place)).is_le() {
                    low = middle + 1
                } else {
                    high = middle
                }
            }
            low
        };
        self.runs.iter().enumerate().map(ready).collect()
    }

    pub fn next(&mut self) -> Result<Option<Stretch>> {
        self.make_runs(false)?;
        self.refill()?;
        if self.runs.is_empty() {
            return Ok(None);
        }
        let mut rows: Vec<Frame> =
            self.plan.inputs.iter().map(|input| input.schema.clone()).collect();
        let mut keys: Vec<Column> =
            self.plan.order_types.iter().map(|&ty| Column::empty(ty)).collect();
        // For each row, its input and its place among that input's rows.
        let mut origins: Vec<(u32, u32)> = Vec::new();
        for (count, run) in
            self.ready_rows().into_iter().zip(&mut self.runs).filter(|(count, _)| *count > 0)
        {
            let ((more, more_keys), all) = (run.take(count), &mut rows[run.input]);
            origins
                .extend((all.rows()..all.rows() + count).map(|row| (run.input as u32, row as u32)));
            all.append(&more)?;
            keys.iter_mut().zip(&more_keys).try_for_each(|(all, more)| all.append(more))?;
        }
        let (mut inputs, mut orders) =
            (Vec::with_capacity(origins.len()), vec![Vec::new(); rows.len()]);
        for (input, row) in ascending(keys)?.into_iter().map(|place| origins[place as usize]) {
            inputs.push(input);
            orders[input as usize].push(row);
        }
        let rows = rows.iter().zip(&orders).map(|(rows, order)| rows.take(order)).collect();
        Ok(Some(Stretch { rows, inputs }))
    }
}
