//! The days on which an exchange is open, as a numbered sequence.

use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use super::span::{business_day, business_day_number};
use crate::column::{Scalar, Type};
use crate::error::{Result, bail};

/// How many calendars of the process have had to guess.
static GUESSERS: AtomicUsize = AtomicUsize::new(0);

/// What a calendar's dates are.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Listed {
    /// The weekdays on which it is closed.
    Holidays,
    TradingDays,
}

impl Listed {
    pub const NAMES: [(&str, Listed); 2] =
        [("holidayDate", Listed::Holidays), ("tradingDate", Listed::TradingDays)];

    pub fn name(self) -> &'static str {
        Listed::NAMES[self as usize].0
    }
}

/// A trading calendar. Beyond the days that it covers it goes on with Monday to Friday, and notes
/// that it has guessed, so that the session can say so.
pub struct Calendar {
    pub name: String,
    pub listed: Listed,
    pub covered: RangeInclusive<i64>,
    /// The covered days on which it is open, which are numbered from 0.
    open: Vec<i32>,
    has_guessed: AtomicBool,
}

pub fn is_weekday(day: i64) -> bool {
    business_day(business_day_number(day)) == day
}

/// A count that grows whenever a calendar first guesses.
pub fn guessers() -> usize {
    GUESSERS.load(Acquire)
}

impl Calendar {
    pub fn new(
        name: &str,
        listed: Listed,
        covered: RangeInclusive<i64>,
        is_open: impl Fn(i64) -> bool,
    ) -> Calendar {
        let open = covered.clone().filter(|&day| is_open(day)).map(|day| day as i32).collect();
        Calendar { name: name.into(), listed, covered, open, has_guessed: false.into() }
    }

    pub fn has_guessed(&self) -> bool {
        self.has_guessed.load(Relaxed)
    }

    fn note_guess(&self) {
        if !self.has_guessed() && !self.has_guessed.swap(true, Relaxed) {
            GUESSERS.fetch_add(1, Release);
        }
    }

    /// The numbers, as business days, of the guessed days next to the covered ones.
    fn neighbours(&self) -> (i64, i64) {
        let (first, last) = (*self.covered.start(), *self.covered.end());
        (business_day_number(first - 1), business_day_number(last) + 1)
    }

    /// The number of the last trading day on or before a day.
    pub fn number(&self, day: i64) -> i64 {
        if self.covered.contains(&day) {
            return self.open.partition_point(|&open| i64::from(open) <= day) as i64 - 1;
        }
        self.note_guess();
        let (before, after) = self.neighbours();
        if day < *self.covered.start() {
            business_day_number(day) - before - 1
        } else {
            business_day_number(day) - after + self.open.len() as i64
        }
    }

    /// The trading day with a number.
    pub fn day(&self, number: i64) -> i64 {
        if let Some(&day) = usize::try_from(number).ok().and_then(|at| self.open.get(at)) {
            return day.into();
        }
        self.note_guess();
        let (before, after) = self.neighbours();
        business_day(if number < 0 {
            before + 1 + number
        } else {
            after + number - self.open.len() as i64
        })
    }

    /// The number of the first trading day on or after a day.
    pub fn next_number(&self, day: i64) -> i64 {
        let is_open = if self.covered.contains(&day) {
            self.open.binary_search(&(day as i32)).is_ok()
        } else {
            is_weekday(day)
        };
        self.number(day) + i64::from(!is_open)
    }

    /// From a day on which it is closed, one step either way leads to the nearest trading day.
    fn moved_number(&self, day: i64, count: i64) -> i64 {
        count + if count < 0 { self.next_number(day) } else { self.number(day) }
    }

    pub fn add(&self, day: i64, count: i64) -> i64 {
        self.day(self.moved_number(day, count))
    }

    /// As [`add`](Self::add), but a list of trading days refuses to guess.
    pub fn checked_add(&self, day: i64, count: i64) -> Result<i64> {
        self.check(day)?;
        let number = self.moved_number(day, count);
        if self.listed == Listed::TradingDays && !(0..self.open.len() as i64).contains(&number) {
            bail!("{}, so it has no day {count} trading days from {}", self.extent(), shown(day));
        }
        Ok(self.day(number))
    }

    /// Fails for a day outside a list of trading days, which says nothing of how weeks go on.
    pub fn check(&self, day: i64) -> Result<()> {
        if self.listed == Listed::TradingDays && !self.covered.contains(&day) {
            bail!("{}, and not {}", self.extent(), shown(day));
        }
        Ok(())
    }

    /// Says which days it covers.
    pub fn extent(&self) -> String {
        let (first, last) = (shown(*self.covered.start()), shown(*self.covered.end()));
        format!("the trading calendar {} covers {first} to {last}", self.name)
    }
}

fn shown(day: i64) -> Scalar {
    Scalar::Int(Type::Date, day)
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;

    #[test]
    fn adding_agrees_with_walking_from_day_to_day() {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
        for _ in 0..200 {
            let first = random.random_range(-20..20);
            let covered = first..=first + random.random_range(0..30);
            let flags: Vec<bool> = covered.clone().map(|_| random.random_bool(0.6)).collect();
            let is_open = |day: i64| match covered.contains(&day) {
                true => flags[(day - first) as usize],
                // Day 2 is a Saturday.
                false => (day - 2).rem_euclid(7) > 1,
            };
            let calendar = Calendar::new("TEST", Listed::Holidays, covered.clone(), is_open);
            for (day, count) in (-40..70).flat_map(|day| (-6..=6).map(move |count| (day, count))) {
                let mut later = (day + 1..).filter(|&day| is_open(day));
                let mut earlier = (-200..day).rev().filter(|&day| is_open(day));
                let expected = match count {
                    0 if is_open(day) => Some(day),
                    0 => earlier.next(),
                    1.. => later.nth(count as usize - 1),
                    _ => earlier.nth(-count as usize - 1),
                };
                assert_eq!(Some(calendar.add(day, count)), expected, "{day} {count} {covered:?}");
            }
        }
    }

    #[test]
    fn only_days_outside_are_guesses() {
        let calendar = Calendar::new("TEST", Listed::Holidays, 0..=13, is_weekday);
        assert_eq!((calendar.add(0, 9), calendar.has_guessed()), (13, false));
        assert_eq!((calendar.add(0, 10), calendar.has_guessed()), (14, true));
    }
}
