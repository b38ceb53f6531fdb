//! Rows that an engine holds: one table in order of arrival, with each key's rows chained through
//! it in time order.
//!
//! A row costs a few stores next to the row before it, where a queue for each key would scatter
//! them over memory.

use super::{KeyId, RowId, unnamed};
use crate::column::{Buf, Column, Frame, Scalar, gather, prefetch};
use crate::error::{Result, bail};
use crate::kernels::join::asof;

/// The ends of one key's chain.
#[derive(Debug, Clone, Copy)]
pub struct Chain {
    pub first: RowId,
    pub last: RowId,
}

impl Default for Chain {
    fn default() -> Chain {
        Chain { first: RowId::NONE, last: RowId::NONE }
    }
}

#[derive(Debug, Clone, Copy)]
struct Link {
    previous: RowId,
    next: RowId,
}

/// Held rows in order of arrival, each with its key, its time and its place in a [`Chain`].
#[derive(Debug, Clone)]
pub struct Timeline {
    pub rows: Frame,
    pub keys: Buf<KeyId>,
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
        asof::Timeline { keys: KeyId::numbers(&self.keys), times: &self.times }
    }

    /// Adds rows without chaining them. A large batch that comes first is shared, not copied.
    pub fn append(&mut self, rows: Frame, keys: Buf<KeyId>, times: Buf<i64>) -> Result<()> {
        if self.keys.capacity() == 0 {
            self.rows = rows;
            self.keys = keys;
            self.times = times;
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
    pub fn push(
        &mut self,
        row: &[Scalar],
        positions: &[usize],
        key: KeyId,
        time: i64,
    ) -> Result<()> {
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
    pub fn take(&self, rows: &[RowId]) -> Timeline {
        let rows = RowId::numbers(rows);
        let keys = gather(&self.keys, rows, KeyId::FIRST).into();
        let times = gather(&self.times, rows, 0).into();
        Timeline { rows: self.rows.take(rows), keys, times, links: Vec::new() }
    }

    /// Keeps only the given rows, none of them chained. A small timeline keeps its memory for the
    /// rows to come.
    pub fn retain(&mut self, rows: &[RowId]) {
        const SMALL: usize = 1 << 19;
        let kept = self.take(rows);
        if self.len() <= SMALL && self.rows.width() == 0 {
            self.truncate(0);
            if self.append(kept.rows.clone(), kept.keys.clone(), kept.times.clone()).is_ok() {
                return;
            }
        }
        *self = kept;
    }

    /// Gives every row an empty link, so that rows can be chained in any order.
    pub fn make_links(&mut self) {
        self.links.resize(self.len(), Link { previous: RowId::NONE, next: RowId::NONE });
    }

    #[inline]
    pub fn next(&self, row: RowId) -> RowId {
        self.links[row.index()].next
    }

    #[inline]
    pub fn previous(&self, row: RowId) -> RowId {
        self.links[row.index()].previous
    }

    #[inline]
    pub fn time(&self, row: RowId) -> i64 {
        self.times[row.index()]
    }

    /// Asks for the memory of a row's time and link.
    #[inline]
    pub fn prefetch(&self, row: RowId) {
        prefetch(&self.times, row.index());
        prefetch(&self.links, row.index());
    }

    pub fn walk(&self, from: RowId) -> impl Iterator<Item = RowId> {
        let present = |row: RowId| (row != RowId::NONE).then_some(row);
        std::iter::successors(present(from), move |&row| present(self.next(row)))
    }

    /// Puts a row into a chain after every row that is not later. A late row costs a step for each
    /// row that it is late by.
    #[inline(always)]
    pub fn link(&mut self, chain: &mut Chain, row: RowId) {
        let time = self.time(row);
        let mut previous = chain.last;
        if previous != RowId::NONE && self.time(previous) > time {
            previous = if self.time(chain.first) > time {
                RowId::NONE
            } else {
                self.seek(*chain, previous, time)
            };
        }
        self.link_after(chain, previous, row);
    }

    /// Puts a row into a chain after `previous`, or first for `RowId::NONE`.
    #[inline]
    pub fn link_after(&mut self, chain: &mut Chain, previous: RowId, row: RowId) {
        let next = std::mem::replace(
            self.links.get_mut(previous.index()).map_or(&mut chain.first, |link| &mut link.next),
            row,
        );
        *self.links.get_mut(next.index()).map_or(&mut chain.last, |link| &mut link.previous) = row;
        let link = Link { previous, next };
        match self.links.get_mut(row.index()) {
            Some(old) => *old = link,
            None => self.links.push(link),
        }
    }

    /// Takes a row out of its chain.
    #[inline]
    pub fn unlink(&mut self, chain: &mut Chain, row: RowId) {
        let Link { previous, next } = self.links[row.index()];
        *self.links.get_mut(previous.index()).map_or(&mut chain.first, |link| &mut link.next) =
            next;
        *self.links.get_mut(next.index()).map_or(&mut chain.last, |link| &mut link.previous) =
            previous;
    }

    /// Takes the first row out of a chain, and gives the time of the next, or `i64::MAX`.
    #[inline(always)]
    pub fn unlink_first(&mut self, chain: &mut Chain) -> i64 {
        chain.first = self.next(chain.first);
        let Some(link) = self.links.get_mut(chain.first.index()) else {
            chain.last = RowId::NONE;
            return i64::MAX;
        };
        link.previous = RowId::NONE;
        self.time(chain.first)
    }

    /// Chains every row afresh, in the chain of its key.
    pub fn link_all(&mut self, chains: &mut [Chain]) {
        if !self.link_in_order(chains, RowId::range(0..self.len())) {
            let mut order: Vec<RowId> = RowId::range(0..self.len()).collect();
            order.sort_by_key(|&row| self.time(row));
            self.link_in_order(chains, order);
        }
    }

    /// Gives up, with `false`, at a row that is earlier than the one before it in its chain.
    fn link_in_order(
        &mut self,
        chains: &mut [Chain],
        rows: impl IntoIterator<Item = RowId>,
    ) -> bool {
        chains.fill(Chain::default());
        self.links = vec![Link { previous: RowId::NONE, next: RowId::NONE }; self.len()];
        self.link_until_late(chains, &mut rows.into_iter()).is_none()
    }

    /// As [`link`](Self::link) for each row, in the chain of its key. They must have empty links.
    pub fn link_each(&mut self, chains: &mut [Chain], mut rows: impl Iterator<Item = RowId>) {
        while let Some(late) = self.link_until_late(chains, &mut rows) {
            self.link(&mut chains[self.keys[late.index()].index()], late);
        }
    }

    /// Puts rows at the ends of their chains, and gives the first that does not belong there.
    fn link_until_late(
        &mut self,
        chains: &mut [Chain],
        rows: &mut impl Iterator<Item = RowId>,
    ) -> Option<RowId> {
        let (keys, times, links) = (&self.keys[..], &self.times[..], &mut self.links[..]);
        for row in rows {
            let chain = &mut chains[keys[row.index()].index()];
            match times.get(chain.last.index()) {
                Some(&latest) if latest > times[row.index()] => return Some(row),
                Some(_) => links[chain.last.index()].next = row,
                None => chain.first = row,
            }
            links[row.index()].previous = std::mem::replace(&mut chain.last, row);
        }
        None
    }

    /// The last row of a chain that is not after `time`, or `RowId::NONE`, searching from a row of
    /// it (or `RowId::NONE`).
    pub fn seek(&self, chain: Chain, from: RowId, time: i64) -> RowId {
        // Start from the end if that is nearer in time.
        let distance = |row: RowId| {
            self.times.get(row.index()).map_or(u64::MAX, |&known| known.abs_diff(time))
        };
        let start = if from == RowId::NONE { chain.first } else { from };
        let mut row = if distance(chain.last) < distance(start) { chain.last } else { from };
        while row != RowId::NONE && self.time(row) > time {
            row = self.previous(row);
        }
        loop {
            let next = if row == RowId::NONE { chain.first } else { self.next(row) };
            if next == RowId::NONE || self.time(next) > time {
                return row;
            }
            row = next;
        }
    }

    pub fn byte_size(&self) -> usize {
        self.rows.byte_size()
            + self.len() * (size_of::<KeyId>() + size_of::<i64>() + size_of::<Link>())
    }

    pub fn save(&self) -> Result<Frame> {
        let keys = Column::from(self.keys.iter().map(|key| key.index() as i32).collect::<Vec<_>>());
        unnamed([&[keys, self.times.to_vec().into()], self.rows.columns()].concat())
    }

    /// Replaces the rows by saved ones, none of them chained. The engine has `key_count` keys.
    pub fn restore(&mut self, saved: Frame, key_count: usize) -> Result<()> {
        let [keys, times, columns @ ..] = saved.columns() else { bail!("its rows cannot be read") };
        let (rows, keys) = (self.rows.conform(columns.to_vec())?, keys.to_i64s()?);
        if keys.iter().any(|&key| !usize::try_from(key).is_ok_and(|key| key < key_count)) {
            bail!("it has a row of an unknown key");
        }
        let keys = keys.iter().map(|&key| KeyId::new(key as usize)).collect();
        *self = Timeline { rows, keys, times: times.to_i64_buf()?, links: Vec::new() };
        Ok(())
    }
}
