//! Cutting time into windows of one length. Bars, resampling, `interval`, `roll` and the engines
//! all do it here.

use std::ops::Range;

use crate::column::calendar::NANOS_PER_DAY;
use crate::column::{NULL_I64, Scalar, Type, vectorised};

/// Numbered windows that follow one another without end.
#[derive(Debug, Clone, Copy)]
pub struct WindowAssigner {
    /// Where window zero starts.
    pub origin: i64,
    pub length: i64,
    /// Whether a time on an edge belongs to the window that ends there.
    pub closed_right: bool,
}

impl WindowAssigner {
    /// Windows that have their start and not their end.
    #[inline]
    pub fn new(origin: i64, length: i64) -> WindowAssigner {
        WindowAssigner { origin, length, closed_right: false }
    }

    #[inline]
    fn since_origin(self, time: i64) -> i64 {
        time.saturating_sub(self.origin).saturating_sub(self.closed_right.into())
    }

    /// The number of the window that holds a time.
    #[inline]
    pub fn number(self, time: i64) -> i64 {
        self.since_origin(time).div_euclid(self.length)
    }

    /// How many of its window's times come before a time.
    #[inline]
    pub fn offset(self, time: i64) -> i64 {
        self.since_origin(time).rem_euclid(self.length)
    }

    /// The edge before the window with some number.
    #[inline]
    pub fn start(self, number: i64) -> i64 {
        number.saturating_mul(self.length).saturating_add(self.origin)
    }

    /// The edge before the window that holds a time.
    #[inline]
    pub fn start_of(self, time: i64) -> i64 {
        time.saturating_sub(self.closed_right.into()).saturating_sub(self.offset(time))
    }

    /// The edge that belongs to the window that holds a time, or null if that is out of range.
    #[inline]
    pub fn closed_edge(self, time: i64) -> i64 {
        if self.closed_right {
            time.checked_add(self.length - 1 - self.offset(time)).unwrap_or(NULL_I64)
        } else {
            self.start_of(time)
        }
    }

    /// The [`closed_edge`](Self::closed_edge) of each time that is not null.
    pub fn closed_edges(self, times: &[i64]) -> Vec<i64> {
        vectorised! {
            fn are_within(times: &[i64], first: i64, last: i64) -> bool {
                let mut outside = 0;
                for &time in times {
                    outside |= i64::from(time < first) | i64::from(time > last);
                }
                outside == 0
            }
        }
        // Times come in runs, so most are in the window of the one before, and need no division.
        let (mut edges, mut edge, mut first, mut last) = (Vec::with_capacity(times.len()), 0, 1, 0);
        for times in times.chunks(64) {
            if are_within(times, first, last) {
                edges.resize(edges.len() + times.len(), edge);
                continue;
            }
            edges.extend(times.iter().map(|&time| {
                if time == NULL_I64 {
                    return time;
                }
                if !(first..=last).contains(&time) {
                    first = time.saturating_sub(self.offset(time)).max(NULL_I64 + 1);
                    last = time.saturating_add(self.length - 1 - self.offset(time));
                    edge = self.closed_edge(time);
                }
                edge
            }));
        }
        edges
    }
}

/// Where windows are counted from, given the times that they are to hold.
#[derive(Debug, Clone, Copy)]
pub enum Origin {
    Epoch,
    Start,
    StartDay,
    End,
    EndDay,
}

impl Origin {
    pub const NAMES: [(&str, Origin); 5] = [
        ("epoch", Origin::Epoch),
        ("start", Origin::Start),
        ("start_day", Origin::StartDay),
        ("end", Origin::End),
        ("end_day", Origin::EndDay),
    ];

    /// `extent` is the first and last time. For a type that has no days, they are one step long.
    pub fn time(self, ty: Type, (first, last): (i64, i64)) -> i64 {
        let days = WindowAssigner::new(0, ticks_per_day(ty));
        match self {
            Origin::Epoch => 0,
            Origin::Start => first,
            Origin::StartDay => days.start_of(first),
            Origin::End => last,
            Origin::EndDay => days.start_of(last).saturating_add(days.length),
        }
    }
}

fn ticks_per_day(ty: Type) -> i64 {
    NANOS_PER_DAY / ty.tick_nanos().unwrap_or(NANOS_PER_DAY)
}

/// What stands in for one result of a window without rows.
#[derive(Debug, Clone, PartialEq)]
pub enum Fill {
    Null,
    Previous,
    Next,
    Linear,
    Value(Scalar),
}

/// The periods of each day that do not count as time.
pub struct Pauses {
    /// The ticks in a day.
    day: i64,
    within_day: Vec<Range<i64>>,
}

impl Pauses {
    /// The periods are in ticks of the type, and must ascend.
    pub fn new(ty: Type, within_day: Vec<Range<i64>>) -> Pauses {
        Pauses { day: ticks_per_day(ty), within_day }
    }

    pub fn is_empty(&self) -> bool {
        self.within_day.is_empty()
    }

    pub fn holds(&self, time: i64) -> bool {
        self.within_day.iter().any(|pause| pause.contains(&time.rem_euclid(self.day)))
    }

    fn before(&self, time_of_day: i64) -> i64 {
        let passed = |pause: &Range<i64>| time_of_day.clamp(pause.start, pause.end) - pause.start;
        self.within_day.iter().map(passed).sum()
    }

    /// A time on a clock that stops during the pauses.
    pub fn remove(&self, time: i64) -> i64 {
        time - time.div_euclid(self.day) * self.before(self.day)
            - self.before(time.rem_euclid(self.day))
    }

    pub fn restore(&self, place: i64) -> i64 {
        let running = (self.day - self.before(self.day)).max(1);
        let skip = |time: i64, pause: &Range<i64>| {
            if time >= pause.start { time + pause.end - pause.start } else { time }
        };
        place.div_euclid(running).saturating_mul(self.day)
            + self.within_day.iter().fold(place.rem_euclid(running), skip)
    }
}
