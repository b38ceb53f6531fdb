//! Searching for the partners of left rows that did not wait for the right row after them.

use super::side::Side;
use crate::column::{NO_ROW, gather};
use crate::kernels::join::asof::Sweep;
use crate::kernels::join::rule::{Rule, distance};
use crate::stream::operator::{Chain, LEFT, RIGHT, RowId};

/// The search for each left row's partner. While both inputs are in time order over all keys, one
/// sweep moves along them. Otherwise each key's right rows are chained. Either catches up only when
/// it is asked, and starts again after the right rows are renumbered.
#[derive(Default)]
pub struct Matcher {
    sweep: Sweep,
    /// The time of the last left row swept. A right row that comes at or before it makes the sweep
    /// wrong.
    swept_to: Option<i64>,
    right_rows: usize,
    chains: Vec<Chain>,
    /// For each key, the right row that its last left row met, where the next search starts.
    cursors: Vec<RowId>,
    /// How many right rows are in the chains.
    chained: usize,
}

impl Matcher {
    /// Replaces `partners` with the right row, or `RowId::NONE`, of each of `rows`.
    #[inline]
    pub fn find(
        &mut self,
        sides: &mut [Side; 2],
        key_count: usize,
        rule: Rule,
        rows: &[RowId],
        partners: &mut Vec<RowId>,
    ) {
        partners.clear();
        if rule.takes_current_row() && self.chains.is_empty() && self.can_sweep(sides) {
            let left = sides[LEFT].index.view();
            let end = rows.iter().max().map_or(0, |row| row.index() + 1);
            self.sweep.advance(left, end, sides[RIGHT].index.view(), key_count);
            self.swept_to = self.swept_to.max(left.times[..end].last().copied());
            self.right_rows = sides[RIGHT].len();
            partners.extend(rows.iter().map(|&row| RowId::from(self.sweep.matches[row.index()])));
            return;
        }
        let [left, right] = sides.each_mut().map(|side| &mut side.index);
        self.chains.resize(key_count, Chain::default());
        self.cursors.resize(key_count, RowId::NONE);
        if right.len() - self.chained > self.chained.max(key_count)
            || self.chained == 0 && right.len() > 0
        {
            right.link_all(&mut self.chains);
        } else {
            right.make_links();
            for row in self.chained..right.len() {
                right.link(&mut self.chains[right.keys[row].index()], RowId::new(row));
            }
        }
        self.chained = right.len();
        partners.extend(rows.iter().map(|&row| {
            let (key, time) = (left.keys[row.index()].index(), left.time(row));
            let (chain, cursor) = (self.chains[key], &mut self.cursors[key]);
            let around = |time: Option<i64>| {
                *cursor = time.map_or(RowId::NONE, |time| right.seek(chain, *cursor, time));
                let next = if *cursor == RowId::NONE { chain.first } else { right.next(*cursor) };
                [*cursor, next].map(|row| (row != RowId::NONE).then_some(row))
            };
            rule.choose(time, around, |other| distance(time, right.time(other)))
                .unwrap_or(RowId::NONE)
        }));
    }

    #[inline]
    fn can_sweep(&self, [left, right]: &[Side; 2]) -> bool {
        let first = |side: &Side, from: usize| side.index.times.get(from).copied();
        // A left row that did not wait for a later right row may have been swept past some that
        // were still to come.
        left.is_ordered
            && right.is_ordered
            && first(right, self.right_rows).is_none_or(|time| Some(time) > self.swept_to)
            && first(left, self.sweep.matches.len()).is_none_or(|time| Some(time) >= self.swept_to)
    }

    /// Follows the left rows when only these are kept.
    pub fn retain_left(&mut self, rows: &[RowId]) {
        let swept = rows.partition_point(|&row| row.index() < self.sweep.matches.len());
        self.sweep.matches = gather(&self.sweep.matches, RowId::numbers(&rows[..swept]), NO_ROW);
    }
}
