//! What makes a batch quicker than its rows one by one, with the same results.

use std::ops::RangeInclusive;

use super::{Closed, TimeSeries};
use crate::column::{Frame, MORSEL_ROWS, NULL_I64};
use crate::error::Result;
use crate::kernels::marks::Marks;
use crate::stream::operator::{KeyId, Place, Rows, Step};

impl TimeSeries {
    /// With `updateTime` or the system's time, a batch is not the same as its parts in turn.
    pub(super) fn may_divide(&self, batch: &Frame) -> bool {
        batch.rows() > MORSEL_ROWS && self.update_time.is_none() && !self.input.stamps_arrival()
    }

    /// Takes a batch as one step, a morsel at a time.
    pub(super) fn take_in_morsels(&mut self, step: &mut Step, batch: &Frame) -> Result<()> {
        let size = batch.rows().div_ceil(batch.rows().div_ceil(MORSEL_ROWS));
        let morsel = |start: usize| batch.slice(start..batch.rows().min(start + size));
        let morsels: Vec<Frame> = (0..batch.rows()).step_by(size).map(morsel).collect();
        self.step(step, morsels.last().map(Rows::Batch), |engine, step, closed| {
            engine.take_rows(step, closed, Rows::Batch(&morsels[0]))?;
            let mut pairs = morsels.iter().zip(&morsels[1..]);
            pairs.try_for_each(|(earlier, next)| engine.fold_and_take(step, closed, earlier, next))
        })
    }

    /// Finds the panes of the `next` rows, while another core folds the `earlier` ones into theirs.
    fn fold_and_take(
        &mut self,
        step: &mut Step,
        closed: &mut Closed,
        earlier: &Frame,
        next: &Frame,
    ) -> Result<()> {
        let mut folds = Vec::new();
        let lent = self.groups.iter_mut().try_for_each(|group| {
            group.metrics.aggregates.lend_fold(step.host, earlier).map(|fold| folds.push(fold))
        });
        let mut outcome = lent.and_then(|()| {
            rayon::in_place_scope(|scope| {
                for fold in &mut folds {
                    scope.spawn(|_| fold.run());
                }
                self.take_rows(step, closed, Rows::Batch(next))
            })
        });
        for (group, fold) in self.groups.iter_mut().zip(folds) {
            outcome = group.metrics.aggregates.take_back(fold).and(outcome);
        }
        outcome
    }

    /// Whether rows at this place only add to the newest windows.
    pub(super) fn is_current(&self, place: Place) -> bool {
        let step = Some(place.step);
        place.counts
            && !place.completes
            && step == self.progress.reached
            && step >= self.progress.closed_before.max(self.furthest_open)
    }

    /// Takes the commonest rows, which are in the current step and in their keys' order, up to the
    /// first that is not such a row. `stretch` is the times of that step.
    #[inline(never)]
    pub(super) fn take_run(
        &mut self,
        closed: &mut Closed,
        keys: &[KeyId],
        times: &[i64],
        step: i64,
        stretch: &RangeInclusive<i64>,
    ) -> Result<usize> {
        let mut taken = 0;
        for (keys, times) in keys.chunks(Marks::ROWS).zip(times.chunks(Marks::ROWS)) {
            let (rows, entering) = note_times(self.latest.all_again(), keys, times, stretch);
            for row in entering {
                self.states.prefetch(keys[row]);
                self.groups[0].metrics.aggregates.panes().prefetch(keys[row]);
            }
            for key in entering.into_iter().map(|row| keys[row]) {
                match self.states.get(key).open {
                    Some(open) if open < step => self.close(closed, key, step)?,
                    Some(_) => {}
                    None => self.open(key, step),
                }
            }
            for group in &mut self.groups {
                group.metrics.aggregates.add_rows(&keys[..rows], step)?;
            }
            taken += rows;
            if rows < keys.len() {
                break;
            }
        }
        Ok(taken)
    }
}

/// Makes each row its key's latest, up to one that is outside `stretch` or out of its key's order.
/// Gives their number, and those that are their keys' first in the stretch.
#[inline(never)]
fn note_times(
    latest: &mut [i64],
    keys: &[KeyId],
    times: &[i64],
    stretch: &RangeInclusive<i64>,
) -> (usize, Marks) {
    let (start, end) = ((*stretch.start()).max(NULL_I64 + 1), *stretch.end());
    let mut entering = Marks::default();
    for (row, (key, &time)) in keys.iter().zip(times).enumerate() {
        let latest = &mut latest[key.index()];
        if time < *latest || !(start..=end).contains(&time) {
            return (row, entering);
        }
        entering.mark_if(row, *latest < start);
        *latest = time;
    }
    (keys.len(), entering)
}
