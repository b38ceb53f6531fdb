//! Days of the Gregorian calendar, in integer arithmetic with no tables and no division by a
//! variable. The method is that of Neri and Schneider, "Euclidean affine functions and their
//! application to calendar algorithms" (2022).

use std::ops::RangeInclusive;

/// The years that `chrono` has too.
const YEARS: RangeInclusive<i64> = -262_143..=262_142;
const DAYS: RangeInclusive<i64> = -96_465_292..=95_026_236;

/// The arithmetic counts from the 1st of March of a year before all those, and a whole number of
/// 400-year cycles before the year 0. A leap day then ends its year.
const SHIFTED_YEARS: i32 = 400 * 656;
const SHIFTED_DAYS: i64 = 146_097 * 656 + 719_468;

/// A valid date.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Date {
    pub year: i32,
    /// From 1.
    pub month: u32,
    /// From 1.
    pub day: u32,
}

impl Date {
    #[inline]
    pub fn new(year: i32, month: u32, day: u32) -> Option<Date> {
        let date = Date { year, month, day };
        let is_month = YEARS.contains(&year.into()) && (1..=12).contains(&month);
        (is_month && (1..=date.days_in_month()).contains(&day)).then_some(date)
    }

    /// The date so many days from 1970.01.01.
    #[inline]
    pub fn from_days(days: i64) -> Option<Date> {
        if !DAYS.contains(&days) {
            return None;
        }
        let quarters = 4 * (days + SHIFTED_DAYS) as u32 + 3;
        let (century, in_century) = (quarters / 146_097, (quarters % 146_097) | 3);
        let (year, in_year) = (100 * century + in_century / 1461, in_century % 1461 / 4);
        let scaled = 2141 * in_year + 197_913;
        let is_next_year = u32::from(in_year >= 306);
        Some(Date {
            year: (year + is_next_year) as i32 - SHIFTED_YEARS,
            month: (scaled >> 16) - 12 * is_next_year,
            day: (scaled & 0xffff) / 2141 + 1,
        })
    }

    /// The days from 1970.01.01.
    #[inline]
    pub fn days(self) -> i64 {
        let is_early = u32::from(self.month <= 2);
        let year = (self.year + SHIFTED_YEARS) as u32 - is_early;
        let before_year = 1461 * year / 4 - year / 100 + year / 400;
        let before_month = (979 * (self.month + 12 * is_early) - 2919) / 32;
        i64::from(before_year + before_month + self.day - 1) - SHIFTED_DAYS
    }

    /// The first day of a MONTH.
    #[inline]
    pub fn first_of_month(number: i64) -> Option<Date> {
        let (year, month) = (number.div_euclid(12), number.rem_euclid(12) as u32 + 1);
        YEARS.contains(&year).then_some(Date { year: year as i32, month, day: 1 })
    }

    /// Its MONTH.
    #[inline]
    pub fn month_number(self) -> i64 {
        i64::from(self.year) * 12 + i64::from(self.month) - 1
    }

    /// The same day of a later month, or the last day if the month has no such day.
    #[inline]
    pub fn plus_months(self, months: i64) -> Option<Date> {
        let first = Date::first_of_month(self.month_number().checked_add(months)?)?;
        Some(Date { day: self.day.min(first.days_in_month()), ..first })
    }

    #[inline]
    pub fn is_leap_year(self) -> bool {
        self.year & if self.year % 25 == 0 { 15 } else { 3 } == 0
    }

    #[inline]
    pub fn days_in_month(self) -> u32 {
        match self.month {
            2 => 28 + u32::from(self.is_leap_year()),
            // The long months are the odd ones until July, and then the even ones.
            month => 30 + ((month ^ month >> 3) & 1),
        }
    }

    /// From 1.
    #[inline]
    pub fn day_of_year(self) -> i64 {
        self.days() - Date { month: 1, day: 1, ..self }.days() + 1
    }
}

#[cfg(test)]
mod tests {
    use chrono::{Datelike, Months, NaiveDate};

    use super::*;

    #[test]
    fn dates_agree_with_chrono() {
        let (first, last) = (*DAYS.start(), *DAYS.end());
        let ends = (first - 2..first + 800).chain(last - 800..last + 3);
        for days in (-150_000..150_000).chain(DAYS.step_by(9973)).chain(ends) {
            let expected = NaiveDate::from_epoch_days(days as i32);
            let parts = |own: NaiveDate| Date::new(own.year(), own.month(), own.day()).unwrap();
            assert_eq!(Date::from_days(days), expected.map(parts), "{days}");
            let Some(expected) = expected else { continue };
            let date = parts(expected);
            assert_eq!((date.days(), date.day_of_year()), (days, expected.ordinal().into()));
            assert_eq!(date.days_in_month(), u32::from(expected.num_days_in_month()));
            assert_eq!(date.is_leap_year(), expected.leap_year());
            assert_eq!(
                date.plus_months(13),
                expected.checked_add_months(Months::new(13)).map(parts)
            );
            assert_eq!(
                date.plus_months(-1),
                expected.checked_sub_months(Months::new(1)).map(parts)
            );
        }
        assert_eq!([(2, 29), (13, 1), (4, 0)].map(|(m, d)| Date::new(2100, m, d)), [None; 3]);
    }
}
