//! Rows that an engine holds: one table in order of arrival, with each key's rows chained through
//! it in time order.
//!
//! A row costs a few stores next to the row before it, where a queue for each key would scatter
//! them over memory.

use super::unnamed;
use crate::column::{Buf, Column, Frame, NO_ROW, Scalar, gather};
use crate::error::Result;
use crate::kernels::join::asof;

/// The ends of one key's chain.
#[derive(Debug, Clone, Copy)]
pub struct Chain {
    pub first: u32,
    pub last: u32,
}

impl Default for Chain {
    fn default() -> Chain {
        Chain { first: NO_ROW, last: NO_ROW }
    }
}

#[derive(Debug, Clone, Copy)]
struct Link {
    previous: u32,
    next: u32,
}

#[derive(Debug, Clone)]
pub struct Timeline {
    pub rows: Frame,
    pub keys: Buf<u32>,
    pub times: Buf<i64>,
    /// For the rows that have been chained, which are the first so many.
    links: Vec<Link>,
}

impl Timeline {
    pub fn new(schema: Frame) -> Timeline {
        Timeline { rows: schema, keys: Buf::default(), times: Buf::default(), links: Vec::new() }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn view(&self) -> asof::Timeline<'_> {
        asof::Timeline { keys: &self.keys, times: &self.times }
    }

    /// Adds rows without chaining them. A large batch that comes first is shared, not copied.
    pub fn append(&mut self, rows: Frame, keys: Vec<u32>, times: Buf<i64>) -> Result<()> {
        if self.keys.capacity() == 0 {
            (self.rows, self.keys, self.times) = (rows, keys.into(), times);
            return Ok(());
        }
        crate::column::memory::check_rows(self.len() + keys.len(), 0)?;
        self.keys.reserve(keys.len())?;
        self.times.reserve(keys.len())?;
        self.rows.append(&rows)?;
        self.keys.extend_from_slice(&keys)?;
        self.times.extend_from_slice(&times)
    }

    /// Adds the columns of a row at `positions`, without chaining it.
    #[inline]
    pub fn push(&mut self, row: &[Scalar], positions: &[usize], key: u32, time: i64) -> Result<()> {
        self.keys.reserve(1)?;
        self.times.reserve(1)?;
        self.rows.push_scalars(positions.iter().map(|&position| &row[position]))?;
        self.keys.push(key)?;
        self.times.push(time)
    }

    /// Forgets the rows from `len` on. Chains that they were in must be made afresh.
    pub fn truncate(&mut self, len: usize) {
        self.rows.truncate(len);
        self.keys.truncate(len);
        self.times.truncate(len);
        self.links.truncate(len);
    }

    /// Only the given rows, none of them chained.
    pub fn take(&self, rows: &[u32]) -> Timeline {
        let (keys, times) =
            (gather(&self.keys, rows, 0).into(), gather(&self.times, rows, 0).into());
        Timeline { rows: self.rows.take(rows), keys, times, links: Vec::new() }
    }

    /// The same rows without a copy, none of them chained.
    pub fn shared(&self) -> Timeline {
        Timeline {
            rows: self.rows.clone(),
            keys: self.keys.clone(),
            times: self.times.clone(),
            links: Vec::new(),
        }
    }

    /// Keeps only the given rows, none of them chained. A small timeline keeps its memory for the
    /// rows to come.
    pub fn retain(&mut self, rows: &[u32]) {
        const SMALL: usize = 1 << 19;
        let kept = self.take(rows);
        if self.len() <= SMALL
            && self.rows.columns().iter().all(|column| column.ty().width() <= 8 && column.is_flat())
        {
            self.truncate(0);
            if self.append(kept.rows.clone(), kept.keys.to_vec(), kept.times.clone()).is_ok() {
                return;
            }
        }
        *self = kept;
    }

    /// Lets the rows be chained in any order.
    pub fn make_links(&mut self) {
        self.links.resize(self.len(), Link { previous: NO_ROW, next: NO_ROW });
    }

    #[inline]
    pub fn next(&self, row: u32) -> u32 {
        self.links[row as usize].next
    }

    #[inline]
    pub fn previous(&self, row: u32) -> u32 {
        self.links[row as usize].previous
    }

    #[inline]
    pub fn time(&self, row: u32) -> i64 {
        self.times[row as usize]
    }

    pub fn walk(&self, from: u32) -> impl Iterator<Item = u32> {
        let present = |row: u32| (row != NO_ROW).then_some(row);
        std::iter::successors(present(from), move |&row| present(self.next(row)))
    }

    /// Puts a row into a chain after every row that is not later. A late row costs a step for each
    /// row that it is late by.
    #[inline(always)]
    pub fn link(&mut self, chain: &mut Chain, row: u32) {
        let time = self.time(row);
        let mut previous = chain.last;
        if previous != NO_ROW && self.time(previous) > time {
            previous = if self.time(chain.first) > time {
                NO_ROW
            } else {
                self.seek(*chain, previous, time)
            };
        }
        self.link_after(chain, previous, row);
    }

    /// Puts a row into a chain after `previous`, or first for `NO_ROW`.
    #[inline]
    pub fn link_after(&mut self, chain: &mut Chain, previous: u32, row: u32) {
        let next = std::mem::replace(
            self.links.get_mut(previous as usize).map_or(&mut chain.first, |link| &mut link.next),
            row,
        );
        *self.links.get_mut(next as usize).map_or(&mut chain.last, |link| &mut link.previous) = row;
        let link = Link { previous, next };
        match self.links.get_mut(row as usize) {
            Some(old) => *old = link,
            None => self.links.push(link),
        }
    }

    /// Takes a row out of its chain.
    #[inline]
    pub fn unlink(&mut self, chain: &mut Chain, row: u32) {
        let Link { previous, next } = self.links[row as usize];
        *self.links.get_mut(previous as usize).map_or(&mut chain.first, |link| &mut link.next) =
            next;
        *self.links.get_mut(next as usize).map_or(&mut chain.last, |link| &mut link.previous) =
            previous;
    }

    /// Chains every row afresh, in the chain that `chain_of` picks for its key.
    pub fn link_all(&mut self, chains: &mut [Chain], chain_of: impl Fn(u32) -> usize) {
        if self.link_in_order(chains, &chain_of, 0..self.len() as u32).is_none() {
            let mut order: Vec<u32> = (0..self.len() as u32).collect();
            order.sort_by_key(|&row| self.time(row));
            self.link_in_order(chains, &chain_of, order);
        }
    }

    /// Gives up at a row that is earlier than the one before it in its chain.
    fn link_in_order(
        &mut self,
        chains: &mut [Chain],
        chain_of: impl Fn(u32) -> usize,
        rows: impl IntoIterator<Item = u32>,
    ) -> Option<()> {
        chains.fill(Chain::default());
        self.links = vec![Link { previous: NO_ROW, next: NO_ROW }; self.len()];
        rows.into_iter().try_for_each(|row| {
            let chain = &mut chains[chain_of(self.keys[row as usize])];
            let is_in_order = chain.last == NO_ROW || self.time(chain.last) <= self.time(row);
            is_in_order.then(|| self.link_after(chain, chain.last, row))
        })
    }

    /// The last row of a chain that is not after `time`, or `NO_ROW`, searching from a row of it
    /// (or `NO_ROW`).
    pub fn seek(&self, chain: Chain, from: u32, time: i64) -> u32 {
        // Start from the end if that is nearer in time.
        let distance =
            |row: u32| self.times.get(row as usize).map_or(u64::MAX, |&known| known.abs_diff(time));
        let start = if from == NO_ROW { chain.first } else { from };
        let mut row = if distance(chain.last) < distance(start) { chain.last } else { from };
        while row != NO_ROW && self.time(row) > time {
            row = self.previous(row);
        }
        loop {
            let next = if row == NO_ROW { chain.first } else { self.next(row) };
            if next == NO_ROW || self.time(next) > time {
                return row;
            }
            row = next;
        }
    }

    pub fn byte_size(&self) -> usize {
        self.rows.byte_size()
            + self.len() * (size_of::<u32>() + size_of::<i64>() + size_of::<Link>())
    }

    pub fn save(&self) -> Result<Frame> {
        let keys = Column::from(self.keys.iter().map(|&key| key as i32).collect::<Vec<_>>());
        unnamed([&[keys, self.times.to_vec().into()], self.rows.columns()].concat())
    }

    pub fn restore(&mut self, saved: Frame) -> Result<()> {
        let mut columns = saved.into_columns();
        let rows = self.rows.conform(columns.split_off(2.min(columns.len())))?;
        let keys = columns[0].to_i64s()?.iter().map(|&key| key as u32).collect();
        self.append(rows, keys, columns[1].to_i64_buf()?)
    }
}
