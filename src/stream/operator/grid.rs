//! How time is cut into the steps that windows are made of. Steps are numbered, and later ones have
//! greater numbers.

use serde::{Deserialize, Serialize};

use super::Span;
use crate::column::Type;
use crate::column::calendar::{NANOS_PER_MILLI, NANOS_PER_SECOND};
use crate::kernels::windows::WindowAssigner;

/// The multiple of time that the first window is aligned to, from the tables in DolphinDB's manual.
pub fn alignment(ty: Type, step: i64, round_time: bool) -> i64 {
    const SIXTIETHS: [i64; 8] = [2, 3, 5, 10, 15, 20, 30, 60];
    const THOUSANDTHS: [i64; 11] = [2, 5, 10, 20, 25, 50, 100, 200, 250, 500, 1000];
    let scaled =
        |sizes: &[i64], unit: i64| sizes.iter().map(|size| size * unit).collect::<Vec<_>>();
    let (usual, rounded) = match ty {
        Type::Month => return 12,
        Type::Minute | Type::Second | Type::DateTime => {
            (SIXTIETHS.to_vec(), scaled(&SIXTIETHS, 60))
        }
        Type::Time | Type::Timestamp => (
            [&THOUSANDTHS[..], &scaled(&SIXTIETHS, 1000)].concat(),
            scaled(&[2, 5, 10, 15, 20, 30, 60], 60_000),
        ),
        Type::NanoTime | Type::NanoTimestamp => (
            THOUSANDTHS.to_vec(),
            [scaled(&[1, 10, 100, 1000], NANOS_PER_MILLI), scaled(&SIXTIETHS, NANOS_PER_SECOND)]
                .concat(),
        ),
        _ => return 1,
    };
    let sizes = if round_time { [usual, rounded].concat() } else { usual };
    sizes.iter().copied().find(|&size| size >= step).unwrap_or(sizes[sizes.len() - 1])
}

/// Where a time falls.
#[derive(Debug, Clone, Copy, Default)]
pub struct Place {
    /// The first step that is not over.
    pub step: i64,
    /// Whether a row at this time belongs to that step.
    pub counts: bool,
    /// Whether no later row can.
    pub completes: bool,
}

/// Steps of one length, without end.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Uniform {
    pub length: i64,
    pub alignment: i64,
    /// Where step zero starts, which the first row decides.
    pub origin: Option<i64>,
    pub closed_right: bool,
    /// The part of each step whose rows count, if not all of it.
    pub part: Option<(i64, i64)>,
}

/// A step of a day. Times count from the midnight before the day's first step.
#[derive(Debug, Clone, Copy)]
pub struct DayStep {
    pub start: i64,
    pub end: i64,
    /// The first and last times whose rows it takes, which may reach beyond its own.
    pub takes: (i64, i64),
    /// The time from which it is known to be complete, if that is before a row of a later step
    /// comes.
    pub complete_at: Option<i64>,
    /// Its place in its session.
    pub ordinal: i64,
    /// When its session ends, if it is the session's last.
    pub session_end: Option<i64>,
}

/// A division of time into numbered steps.
#[derive(Debug, Clone)]
pub enum Grid {
    Uniform(Uniform),
    /// The same steps every day. A day begins `offset` after midnight.
    Daily {
        steps: Vec<DayStep>,
        day: i64,
        offset: i64,
    },
}

impl Uniform {
    /// Fixes the origin by the first time seen.
    #[inline]
    pub fn start_at(&mut self, time: i64) {
        self.origin.get_or_insert_with(|| WindowAssigner::new(0, self.alignment).start_of(time));
    }

    /// Whether the steps have the same edges whichever row comes first.
    pub fn has_fixed_edges(&self) -> bool {
        self.alignment % self.length == 0
    }

    #[inline]
    fn steps(&self) -> WindowAssigner {
        let Uniform { origin, length, closed_right, .. } = *self;
        WindowAssigner { origin: origin.unwrap_or(0), length, closed_right }
    }

    #[inline]
    pub fn place(&self, time: i64) -> Place {
        let (step, within) = (self.steps().number(time), self.steps().offset(time));
        match self.part {
            Some((from, to)) => Place {
                step: step.saturating_add((within >= to).into()),
                counts: (from..to).contains(&within),
                completes: false,
            },
            None => Place { step, counts: true, completes: false },
        }
    }

    pub fn start(&self, step: i64) -> i64 {
        self.steps().start(step)
    }
}

impl Grid {
    #[inline]
    pub fn place(&self, time: i64) -> Place {
        match self {
            Grid::Uniform(uniform) => uniform.place(time),
            Grid::Daily { steps, day, offset } => {
                let number = WindowAssigner::new(*offset, *day).number(time);
                let within = time.saturating_sub(number.saturating_mul(*day));
                let index = steps.partition_point(|step| step.takes.1 < within);
                let counts = steps.get(index).is_some_and(|step| step.takes.0 <= within);
                let completes = steps
                    .get(index)
                    .and_then(|step| step.complete_at)
                    .is_some_and(|at| within >= at);
                Place { step: number * steps.len() as i64 + index as i64, counts, completes }
            }
        }
    }

    /// The place of a time, and times around it that have that same place.
    pub fn stretch(&self, time: i64) -> (Place, std::ops::RangeInclusive<i64>) {
        let place = self.place(time);
        match self {
            Grid::Uniform(uniform) if uniform.part.is_none() && time != i64::MIN => {
                let start = uniform.start(place.step).saturating_add(uniform.closed_right.into());
                let end = uniform.start(place.step.saturating_add(1));
                let end = end.saturating_sub((!uniform.closed_right).into());
                (place, start.clamp(i64::MIN + 1, time)..=end.max(time))
            }
            Grid::Daily { day, offset, .. }
                if place.counts
                    && let Some((number, step)) = self.day_step(place.step)
                    && step.complete_at.is_none() =>
            {
                let before = self.day_step(place.step - 1).filter(|&(own, _)| own == number);
                let start = before.map_or(*offset, |(_, before)| before.takes.1 + 1);
                let [start, end] =
                    [start.max(step.takes.0).max(*offset), step.takes.1.min(day + offset - 1)]
                        .map(|within| number.saturating_mul(*day).saturating_add(within));
                (place, start.min(time)..=end.max(time))
            }
            _ => (place, time..=time),
        }
    }

    /// A daily step with the number of its day.
    pub fn day_step(&self, step: i64) -> Option<(i64, &DayStep)> {
        let Grid::Daily { steps, .. } = self else { return None };
        Some((
            step.div_euclid(steps.len() as i64),
            &steps[step.rem_euclid(steps.len() as i64) as usize],
        ))
    }

    /// The window that is `steps` long and ends with `last`. A window stays within its session.
    #[inline]
    pub fn span(&self, last: i64, steps: i64) -> Span {
        match self.day_step(last) {
            _ if steps == 1 => Span::alone(last, last),
            Some((_, step)) => Span {
                first: last.saturating_sub(step.ordinal.min(steps - 1)),
                split: last.saturating_sub(step.ordinal % steps),
                last,
            },
            None => Span::sliding(last.saturating_sub(steps - 1), last, steps),
        }
    }

    /// The first step after `step` whose window, `steps` long, does not have it.
    pub fn first_without(&self, step: i64, steps: i64) -> i64 {
        let end = step.saturating_add(steps);
        let starts_session = |&later: &i64| self.span(later, steps).first == later;
        match self {
            Grid::Uniform(_) => end,
            Grid::Daily { .. } => (step + 1..end).find(starts_session).unwrap_or(end),
        }
    }

    /// The start and end of a step, as the output labels it.
    pub fn bounds(&self, step: i64) -> (i64, i64) {
        match (self, self.day_step(step)) {
            (Grid::Uniform(uniform), _) => {
                let (from, to) = uniform.part.unwrap_or((0, uniform.length));
                (uniform.start(step).saturating_add(from), uniform.start(step).saturating_add(to))
            }
            (Grid::Daily { day, .. }, found) => found.map_or((0, 0), |(number, step)| {
                (number * day + step.start, number * day + step.end)
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_time_of_a_stretch_has_its_place() {
        let uniform = |closed_right| {
            Grid::Uniform(Uniform {
                length: 7,
                alignment: 1,
                origin: Some(3),
                closed_right,
                part: None,
            })
        };
        // The third step's times overlap the second's, and the last reaches past the day's end.
        let steps = [(4, 9), (10, 14), (13, 20), (24, 40)].map(|takes| DayStep {
            start: takes.0,
            end: takes.1,
            takes,
            complete_at: None,
            ordinal: 0,
            session_end: None,
        });
        let daily = Grid::Daily { steps: steps.to_vec(), day: 30, offset: 5 };
        for grid in [uniform(false), uniform(true), daily] {
            let place = |time| (grid.place(time).step, grid.place(time).counts);
            for time in -70..70 {
                let stretch = grid.stretch(time).1;
                let same: Vec<i64> =
                    (-99..99).filter(|&other| place(other) == place(time)).collect();
                let expected = if place(time).1 { same } else { vec![time] };
                assert_eq!(stretch.collect::<Vec<_>>(), expected, "{grid:?} at {time}");
            }
        }
    }
}
