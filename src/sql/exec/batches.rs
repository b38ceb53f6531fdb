//! Rows that come in batches, and reading those on every core within the memory limit.
//!
//! The batches depend on the data alone, and their results are taken in order, so nothing depends
//! on the number of threads.

use std::ops::Range;
use std::sync::Arc;

use crate::column::{MORSEL_ROWS, PARALLEL_ROWS, Scalar, memory};
use crate::error::Result;
use crate::expr::Input;
use crate::function::{Host, Progress, parallel};
use crate::sql::{Relation, rules};

/// How much memory a step may fill with rows that it must then work on, given what it holds.
pub fn allowance(held: usize) -> usize {
    if rules::holds_in_memory() { (memory::spare() + held) / 5 } else { 1 << 10 }
}

/// More batches than fill this gain nothing from being read at once.
const WAVE_BYTES: usize = 256 << 20;

/// What a step gives.
#[derive(Clone)]
pub enum Rows<'a> {
    Whole(Relation),
    Batches(Batches<'a>),
}

/// What works out some rows.
pub type Read<'a> = Arc<dyn Fn(&mut dyn Host) -> Result<Relation> + Send + Sync + 'a>;

/// Some consecutive rows, which are worked out each time that they are read. Without rows, they may
/// have no columns either.
#[derive(Clone)]
pub struct Batch<'a> {
    pub read: Read<'a>,
    pub size: Size,
    /// The key of the partition that it comes from.
    pub partition: Option<Arc<[Scalar]>>,
    /// Memory that reading it takes besides, which then serves the batches that follow it.
    pub shared_bytes: usize,
    /// Whether it uses what the batch before it has readied.
    pub follows: bool,
}

/// About how large some rows are, before any filter.
#[derive(Clone, Copy, Default)]
pub struct Size {
    pub rows: usize,
    pub bytes: usize,
}

impl Size {
    fn of(rows: &Relation) -> Size {
        Size { rows: rows.rows(), bytes: rows.byte_size() }
    }
}

impl std::iter::Sum for Size {
    fn sum<I: Iterator<Item = Size>>(sizes: I) -> Size {
        sizes.fold(Size::default(), |a, b| Size { rows: a.rows + b.rows, bytes: a.bytes + b.bytes })
    }
}

impl<'a> Batch<'a> {
    pub fn new(
        size: Size,
        read: impl Fn(&mut dyn Host) -> Result<Relation> + Send + Sync + 'a,
    ) -> Batch<'a> {
        Batch { read: Arc::new(read), size, partition: None, shared_bytes: 0, follows: false }
    }

    pub fn of_rows(rows: Relation) -> Batch<'a> {
        Batch::new(Size::of(&rows), move |_| Ok(rows.clone()))
    }
}

/// The rows of a step, in order.
#[derive(Clone)]
pub struct Batches<'a> {
    pub list: Vec<Batch<'a>>,
    /// Gives the columns with no rows.
    pub empty: Read<'a>,
    /// Whether reading has effects, and so must be done in order by the session itself.
    pub is_serial: bool,
}

/// What is done with each batch that has rows, given its position.
pub type Work<'w, T> = dyn Fn(&mut dyn Host, usize, Relation) -> Result<T> + Sync + 'w;

/// What takes the results of a wave, and tells whether to go on.
type TakeWave<'t, T> = dyn FnMut(&mut dyn Host, Vec<T>) -> Result<bool> + 't;

impl<'a> Batches<'a> {
    pub fn new(list: Vec<Batch<'a>>, empty: Relation) -> Batches<'a> {
        Batches { list, empty: Arc::new(move |_| Ok(empty.clone())), is_serial: false }
    }

    /// Others of the same columns.
    pub fn with_list(&self, list: Vec<Batch<'a>>) -> Batches<'a> {
        Batches { list, empty: self.empty.clone(), is_serial: self.is_serial }
    }

    pub fn size(&self) -> Size {
        self.list.iter().map(|batch| batch.size).sum()
    }

    /// With a change made to each as it is read.
    pub fn map(
        self,
        change: impl Fn(&mut dyn Host, Relation) -> Result<Relation> + Send + Sync + 'a,
    ) -> Batches<'a> {
        self.map_numbered(move |host, _, rows| change(host, rows))
    }

    /// As [`map`](Self::map), given each one's position too.
    pub fn map_numbered(
        mut self,
        change: impl Fn(&mut dyn Host, usize, Relation) -> Result<Relation> + Send + Sync + 'a,
    ) -> Batches<'a> {
        let change = Arc::new(change);
        for (position, batch) in self.list.iter_mut().enumerate() {
            let (read, change) = (batch.read.clone(), change.clone());
            batch.read = Arc::new(move |host| {
                let rows = read(host)?;
                if rows.rows() == 0 { Ok(rows) } else { change(host, position, rows) }
            });
        }
        let empty = self.empty;
        self.empty = Arc::new(move |host| empty(host).and_then(|rows| change(host, 0, rows)));
        self
    }

    /// The batches from `start` on that may be read at once, in runs that each go to one thread.
    fn wave(&self, start: usize, most: usize) -> Vec<Range<usize>> {
        let (mut runs, mut room): (Vec<Range<usize>>, _) =
            (Vec::new(), WAVE_BYTES.min(memory::spare() / 4));
        let mut has_leader = false;
        for (position, batch) in self.list.iter().enumerate().skip(start).take(most) {
            match room.checked_sub(batch.size.bytes + batch.shared_bytes) {
                Some(left) => room = left,
                None if position == start => room = 0,
                None => break,
            }
            has_leader |= !batch.follows;
            match runs.last_mut() {
                Some(run) if batch.follows && has_leader => run.end += 1,
                _ => runs.push(position..position + 1),
            }
        }
        // Alone, the first has every core to ready what the others need, and they can then share
        // the cores.
        if let [only] = &mut runs[..] {
            only.end = start + 1;
        }
        runs
    }

    /// Works on the batches of one wave. Gives the results, and where the next starts.
    fn run_wave<T: Send>(
        &self,
        host: &mut dyn Host,
        start: usize,
        most: usize,
        work: &Work<T>,
    ) -> Result<(Vec<T>, usize)> {
        let runs = self.wave(start, if self.is_serial { 1 } else { most });
        let of_run = |host: &mut dyn Host, run: usize| {
            let mut results = Vec::new();
            for position in runs[run].clone() {
                host.poll()?;
                let rows = (self.list[position].read)(host)?;
                if rows.rows() > 0 {
                    results.push(work(host, position, rows)?);
                }
            }
            Ok(results)
        };
        let end = runs.last().map_or(start, |last| last.end);
        let bytes: usize =
            self.list[start..end].iter().map(|batch| batch.size.bytes + batch.shared_bytes).sum();
        let results: Vec<Vec<T>> = if bytes < 16 * MORSEL_ROWS {
            (0..runs.len()).map(|run| of_run(host, run)).collect::<Result<_>>()?
        } else {
            parallel::map(host, runs.len(), &of_run)?
        };
        Ok((results.into_iter().flatten().collect(), end))
    }

    /// Works on waves of batches, the first of at most `first_wave`, until `take` gives false for
    /// the results of one. Gives how many batches that was.
    fn run<T: Send>(
        &self,
        host: &mut dyn Host,
        first_wave: usize,
        work: &Work<T>,
        take: &mut TakeWave<T>,
    ) -> Result<usize> {
        let (progress, mut start, mut most) = (Progress::new("querying"), 0, first_wave);
        while start < self.list.len() {
            let (results, end) = self.run_wave(host, start, most, work)?;
            (start, most) = (end, most.saturating_mul(4));
            if !take(host, results)? {
                break;
            }
            progress.set(start, self.list.len());
        }
        Ok(start)
    }

    /// Works on each batch on some thread, and gives the results to `take` in order.
    pub fn for_each<T: Send>(
        &self,
        host: &mut dyn Host,
        work: &Work<T>,
        take: &mut dyn FnMut(&mut dyn Host, T) -> Result<()>,
    ) -> Result<()> {
        let mut take_all = |host: &mut dyn Host, results: Vec<T>| {
            results.into_iter().try_for_each(|result| take(host, result)).map(|()| true)
        };
        self.run(host, usize::MAX, work, &mut take_all).map(drop)
    }

    /// Reads batches while their size passes a test. Gives their rows, and how many they were.
    fn read_while(
        &self,
        host: &mut dyn Host,
        first_wave: usize,
        goes_on: &dyn Fn(Size) -> bool,
    ) -> Result<(Vec<Relation>, usize)> {
        let (mut parts, mut size) = (Vec::new(), Size::default());
        let count = self.run(host, first_wave, &|_, _, rows| rows.gathered(), &mut |_, more| {
            for rows in more {
                size = Size { rows: size.rows + rows.rows(), bytes: size.bytes + rows.byte_size() };
                parts.push(rows);
            }
            Ok(goes_on(size))
        })?;
        Ok((parts, count))
    }

    fn joined(&self, host: &mut dyn Host, parts: Vec<Relation>) -> Result<Relation> {
        if parts.is_empty() { (self.empty)(host) } else { Relation::concat(parts) }
    }

    /// The rows of each batch that has any.
    pub fn parts(&self, host: &mut dyn Host) -> Result<Vec<Relation>> {
        Ok(self.read_while(host, usize::MAX, &|_| true)?.0)
    }

    pub fn whole(&self, host: &mut dyn Host) -> Result<Relation> {
        let parts = self.parts(host)?;
        self.joined(host, parts)
    }
}

impl<'a> Rows<'a> {
    /// With a change that goes by each row alone, or by whole batches.
    pub fn map(
        self,
        host: &mut dyn Host,
        change: impl Fn(&mut dyn Host, Relation) -> Result<Relation> + Send + Sync + 'a,
    ) -> Result<Rows<'a>> {
        match self {
            Rows::Whole(rows) => change(host, rows).map(Rows::Whole),
            Rows::Batches(batches) => Ok(Rows::Batches(batches.map(change))),
        }
    }

    pub fn whole(self, host: &mut dyn Host) -> Result<Relation> {
        match self {
            Rows::Whole(rows) => Ok(rows),
            Rows::Batches(batches) => batches.whole(host),
        }
    }

    /// At least so many of the first rows, if there are that many.
    pub fn first(self, host: &mut dyn Host, count: usize) -> Result<Relation> {
        let Rows::Batches(batches) = self else { return self.whole(host) };
        let (parts, _) = batches.read_while(host, 1, &|size| size.rows < count)?;
        batches.joined(host, parts)
    }

    /// Whole if they fit the [`allowance`], and otherwise still in batches.
    pub fn held(self, host: &mut dyn Host) -> Result<Rows<'a>> {
        let Rows::Batches(batches) = self else { return Ok(self) };
        let fits =
            |size: Size| size.bytes <= allowance(size.bytes) && size.rows <= memory::MAX_ROWS;
        let (parts, count) = batches.read_while(host, usize::MAX, &fits)?;
        let size = parts.iter().map(Size::of).sum();
        if count == batches.list.len() && fits(size) {
            return batches.joined(host, parts).map(Rows::Whole);
        }
        if !batches.is_serial {
            // Reading them again costs less than doing without the memory.
            return Ok(Rows::Batches(batches));
        }
        let list =
            parts.into_iter().map(Batch::of_rows).chain(batches.list[count..].iter().cloned());
        Ok(Rows::Batches(batches.with_list(list.collect())))
    }

    pub fn into_batches(self) -> Batches<'a> {
        match self {
            Rows::Batches(batches) => batches,
            Rows::Whole(rows) => {
                let part = |start: usize| {
                    Batch::of_rows(rows.slice(start..rows.rows().min(start + PARALLEL_ROWS - 1)))
                };
                Batches::new(
                    (0..rows.rows()).step_by(PARALLEL_ROWS - 1).map(part).collect(),
                    rows.schema(),
                )
            }
        }
    }
}
