//! Each key's panes, and which of them to merge for a window.
//!
//! Positions are cut into blocks as long as a window, so a window is the end of one block and the
//! start of the next. Each pane is merged once into its block's prefixes and once into its
//! suffixes, however many windows have it. The cuts depend on positions alone, and so does
//! rounding.

use super::{KeyId, KeyedRows, Pace, RowId, unnamed};
use crate::column::{Column, Frame, NO_ROW, prefetch};
use crate::error::{Result, bail};
use crate::kernels::marks::Marks;
use crate::kernels::stats::panes::{Operation, Plan};
use crate::kernels::store::{Store, Transactional};

/// The positions from `first` to `last`, where a block starts at `split`.
#[derive(Debug, Clone, Copy)]
pub struct Span {
    pub first: i64,
    pub split: i64,
    pub last: i64,
}

impl Span {
    /// One of the windows that are `length` long, or shorter if a block starts them.
    pub fn sliding(first: i64, last: i64, length: i64) -> Span {
        Span { first, split: first.max(last.saturating_sub(last.rem_euclid(length))), last }
    }

    /// A window that overlaps no other.
    pub fn alone(first: i64, last: i64) -> Span {
        Span { first, split: first, last }
    }
}

/// What a pane's partial summary is of.
#[derive(Clone, Copy, PartialEq)]
enum Partial {
    Nothing,
    /// The panes from this position up to it.
    From(i64),
    /// It, and the panes after it that are before this position.
    Until(i64),
}

#[derive(Clone, Copy)]
struct Cursor {
    /// The pane before the key's last window.
    before: RowId,
    /// No partial summary of the key reaches past this position.
    merged_to: Option<i64>,
}

const NEW: Cursor = Cursor { before: RowId::NONE, merged_to: None };

/// The pane that a key's last row went to, or `RowId::NONE`.
#[derive(Clone, Copy)]
struct Current {
    position: i64,
    pane: RowId,
}

impl Current {
    const NONE: Current = Current { position: i64::MIN, pane: RowId::NONE };

    #[inline(always)]
    fn is_at(self, position: i64) -> bool {
        (self.position == position) & (self.pane != RowId::NONE)
    }
}

/// The panes of all keys, and what the present step does to them.
pub struct Panes {
    /// A row of no columns for each pane, whose time is its position.
    index: KeyedRows,
    /// How many rows each pane has.
    sizes: Store<u32>,
    partials: Vec<Partial>,
    cursors: Vec<Cursor>,
    /// Apart from the cursors, since every row reads it.
    current: Vec<Current>,
    pub plan: Plan,
    /// How many of the plan's rows its operations have fed so far.
    fed: u32,
    path: Vec<RowId>,
}

impl Default for Panes {
    fn default() -> Panes {
        let index = KeyedRows::new(Frame::default());
        let (sizes, partials, cursors, current, plan, fed, path) = Default::default();
        Panes { index, sizes, partials, cursors, current, plan, fed, path }
    }
}

impl Panes {
    /// Gives the step's next row to a key's pane.
    #[inline(always)]
    pub fn add_row(&mut self, key: KeyId, position: i64) -> Result<()> {
        let pane = self.pane(key, position)?;
        self.plan.targets.push(pane.into());
        Ok(())
    }

    /// As [`add_row`](Self::add_row), for rows that share a position.
    pub fn add_rows(&mut self, keys: &[KeyId], position: i64) -> Result<()> {
        for keys in keys.chunks(Marks::ROWS) {
            let first = self.plan.targets.len();
            self.plan.targets.resize(first + keys.len(), NO_ROW);
            for row in look_up(&self.current, keys, position, &mut self.plan.targets[first..]) {
                self.plan.targets[first + row] = self.pane(keys[row], position)?.into();
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn pane(&mut self, key: KeyId, position: i64) -> Result<RowId> {
        match self.current.get(key.index()) {
            Some(own) if own.is_at(position) => Ok(own.pane),
            _ => self.find_or_make(key, position),
        }
    }

    /// Asks for the memory that reporting a key's last pane and making its next will need.
    #[inline]
    pub fn prefetch(&self, key: KeyId) {
        prefetch(&self.cursors, key.index());
        self.index.prefetch_last(key);
    }

    /// Leaves the step's next row out.
    pub fn skip_row(&mut self) {
        self.plan.targets.push(NO_ROW);
    }

    fn cursor(&mut self, key: KeyId) -> &mut Cursor {
        if self.cursors.len() <= key.index() {
            self.cursors.resize(key.index() + 1, NEW);
            self.current.resize(key.index() + 1, Current::NONE);
        }
        &mut self.cursors[key.index()]
    }

    #[inline(never)]
    fn find_or_make(&mut self, key: KeyId, position: i64) -> Result<RowId> {
        if Some(position) <= self.cursor(key).merged_to {
            for pane in self.index.of(key) {
                self.partials[pane.index()] = Partial::Nothing;
            }
            self.cursor(key).merged_to = None;
        }
        let mut pane = self.index.as_of(key, position);
        if pane == RowId::NONE || self.index.time(pane) != position {
            pane = self.index.insert(key, position)?;
            self.partials.push(Partial::Nothing);
            self.plan.panes = self.partials.len();
        }
        self.current[key.index()] = Current { position, pane };
        Ok(pane)
    }

    #[inline]
    pub fn has_rows(&mut self, key: KeyId, span: Span) -> bool {
        let last = self.index.as_of(key, span.last);
        last != RowId::NONE && self.index.time(last) >= span.first
    }

    /// Plans to report a window. If rows may still join it, it is reported as it is after the
    /// step's rows so far, and then so must all the step's windows be.
    #[inline]
    pub fn report(&mut self, key: KeyId, span: Span, may_grow: bool) {
        let end = if may_grow { self.plan.targets.len() as u32 } else { u32::MAX };
        if self.fed < end {
            self.fed = end;
            self.plan.operations.push(Operation::Feed { end });
        }
        let newest = self.index.as_of(key, span.last);
        let last = self.not_before(newest, span.split);
        // The last pane may still grow, so no partial summary has it.
        let prefix = match last {
            last if last == RowId::NONE || span.split == span.last => RowId::NONE,
            last => self.not_before(self.index.previous(last), span.split),
        };
        if prefix != RowId::NONE {
            self.merge_prefix(key, prefix, span.split);
        }
        let suffix =
            if span.first < span.split { self.merge_suffix(key, span) } else { RowId::NONE };
        let [suffix, prefix, last] = [suffix, prefix, last].map(u32::from);
        self.plan.operations.push(Operation::Report { suffix, prefix, last });
    }

    fn not_before(&self, pane: RowId, position: i64) -> RowId {
        if pane != RowId::NONE && self.index.time(pane) >= position { pane } else { RowId::NONE }
    }

    fn merge_prefix(&mut self, key: KeyId, last: RowId, start: i64) {
        let mut before = last;
        while before != RowId::NONE && self.partials[before.index()] != Partial::From(start) {
            self.path.push(before);
            before = self.not_before(self.index.previous(before), start);
        }
        if !self.path.is_empty() {
            self.note_merged(key, self.index.time(last));
        }
        while let Some(pane) = self.path.pop() {
            self.partials[pane.index()] = Partial::From(start);
            self.plan
                .operations
                .push(Operation::Prefix { pane: pane.into(), before: before.into() });
            before = pane;
        }
    }

    /// Gives the window's first pane, if that is before the split.
    fn merge_suffix(&mut self, key: KeyId, Span { first, split, .. }: Span) -> RowId {
        let from = self.cursor(key).before;
        let (before, start) = self.index.around(key, from, first);
        self.cursor(key).before = before;
        let within = |index: &KeyedRows, pane: RowId| {
            if pane != RowId::NONE && index.time(pane) < split { pane } else { RowId::NONE }
        };
        let start = within(&self.index, start);
        let mut after = start;
        while after != RowId::NONE && self.partials[after.index()] != Partial::Until(split) {
            self.path.push(after);
            after = within(&self.index, self.index.next(after));
        }
        if !self.path.is_empty() {
            self.note_merged(key, split - 1);
        }
        while let Some(pane) = self.path.pop() {
            self.partials[pane.index()] = Partial::Until(split);
            self.plan.operations.push(Operation::Suffix { pane: pane.into(), after: after.into() });
            after = pane;
        }
        start
    }

    fn note_merged(&mut self, key: KeyId, position: i64) {
        let cursor = self.cursor(key);
        cursor.merged_to = cursor.merged_to.max(Some(position));
        if self.current[key.index()].position <= position {
            self.current[key.index()] = Current::NONE;
        }
    }

    /// Counts the plan's rows in their panes.
    pub fn count_rows(&mut self) {
        self.sizes.grow(self.plan.panes, || 0);
        let sizes = self.sizes.change_some(&self.plan.targets);
        for &pane in &self.plan.targets {
            if let Some(size) = sizes.get_mut(pane as usize) {
                *size = size.saturating_add(1);
            }
        }
    }

    /// The plan so far. The step goes on with a new one.
    pub fn take_plan(&mut self) -> Plan {
        self.fed = 0;
        let new = Plan { panes: self.plan.panes, ..Plan::default() };
        std::mem::replace(&mut self.plan, new)
    }

    /// The position of a key's last pane.
    #[inline]
    pub fn last_position(&self, key: KeyId) -> Option<i64> {
        Some(self.index.last(key))
            .filter(|&pane| pane != RowId::NONE)
            .map(|pane| self.index.time(pane))
    }

    /// The position of a key's first pane after this one.
    pub fn next_position(&mut self, key: KeyId, position: i64) -> Option<i64> {
        self.index.next_time(key, position)
    }

    /// How many rows a key has from a position on, this step's among them.
    pub fn rows_from(&self, key: KeyId, position: i64) -> usize {
        let panes: Vec<RowId> =
            self.index.of(key).filter(|&pane| self.index.time(pane) >= position).collect();
        let before: usize = panes
            .iter()
            .flat_map(|pane| self.sizes.get(pane.index()))
            .map(|&size| size as usize)
            .sum();
        before + self.plan.targets.iter().filter(|&&pane| panes.contains(&pane.into())).count()
    }

    pub fn rows(&self) -> usize {
        self.sizes.iter().map(|&size| size as usize).sum()
    }

    pub fn is_crowded(&self) -> bool {
        self.index.is_crowded()
    }

    /// Frees each key's panes before its first needed position, and gives those that are left. Call
    /// it between steps.
    pub fn retain(&mut self, first_needed: &[Option<i64>]) -> Vec<u32> {
        let is_needed = |index: &KeyedRows, pane: RowId| {
            first_needed[index.key(pane).index()].is_some_and(|first| index.time(pane) >= first)
        };
        let kept = RowId::into_numbers(self.index.retain(is_needed));
        self.sizes = kept.iter().map(|&pane| self.sizes[pane as usize]).collect::<Vec<_>>().into();
        self.start_afresh();
        kept
    }

    /// Gives the panes of old key `i` the key `ids[i]`. A key without one must have no panes.
    pub fn renumber(&mut self, ids: &[Option<KeyId>]) {
        self.index.renumber(ids);
        self.start_afresh();
    }

    /// Forgets the partial summaries and the cursors, which can be worked out again.
    fn start_afresh(&mut self) {
        self.partials.clear();
        self.partials.resize(self.sizes.len(), Partial::Nothing);
        self.plan.panes = self.sizes.len();
        self.cursors.clear();
        self.current.clear();
    }

    #[inline]
    pub fn clear_plan(&mut self) {
        const KEPT: usize = 1 << 17;
        self.plan.targets.clear();
        self.plan.operations.clear();
        if self.plan.targets.capacity().max(self.plan.operations.capacity()) > KEPT {
            self.plan = Plan { panes: self.plan.panes, ..Plan::default() };
        }
        self.fed = 0;
    }

    pub fn byte_size(&self) -> usize {
        self.index.byte_size() + self.sizes.byte_size() + size_of_val(&self.partials[..])
    }

    pub fn save(&self) -> Result<Frame> {
        let sizes =
            Column::from(self.sizes.iter().map(|&size| i64::from(size)).collect::<Vec<_>>());
        unnamed([self.index.save()?.into_columns(), vec![sizes]].concat())
    }

    pub fn restore(&mut self, saved: Frame, key_count: usize) -> Result<()> {
        let [keys, positions, sizes] = saved.columns() else { bail!("its windows cannot be read") };
        self.index.restore(unnamed(vec![keys.clone(), positions.clone()])?, key_count)?;
        self.sizes = sizes.to_i64s()?.iter().map(|&size| size as u32).collect::<Vec<_>>().into();
        self.start_afresh();
        Ok(())
    }

    pub fn pace(&self) -> Pace {
        self.index.pace()
    }

    pub fn resume(&mut self, pace: Pace, key_count: usize) {
        self.index.resume(pace, key_count);
    }
}

/// Gives each row its key's current pane, and marks the rows for which that is not at `position`.
#[inline(never)]
fn look_up(current: &[Current], keys: &[KeyId], position: i64, targets: &mut [u32]) -> Marks {
    let mut others = Marks::default();
    for (row, (target, key)) in targets.iter_mut().zip(keys).enumerate() {
        match current.get(key.index()) {
            Some(own) => {
                *target = own.pane.into();
                others.mark_if(row, !own.is_at(position));
            }
            None => others.mark_if(row, true),
        }
    }
    others
}

impl Transactional for Panes {
    #[inline]
    fn commit(&mut self) {
        self.index.commit();
        self.sizes.commit();
    }

    fn rollback(&mut self) {
        self.index.rollback();
        self.sizes.rollback();
        self.start_afresh();
    }
}
