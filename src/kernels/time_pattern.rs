//! Patterns such as `yyyy-MM-dd HH:mm:ss.SSS`, for reading and writing dates and times.

use std::fmt::Write;

use chrono::{Datelike, NaiveTime, Timelike};

use crate::column::calendar::{self, NANOS_PER_SECOND};
use crate::column::{NULL_I64, Scalar, Type};
use crate::error::{Result, bail};

const MONTHS: [&str; 12] =
    ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"];
const FIELD_LETTERS: &str = "yMdHhmsaSn";

/// A run of one letter, which is a field, or one separator.
#[derive(Clone, Copy)]
struct Piece {
    letter: char,
    width: usize,
}

impl Piece {
    fn is_field(self) -> bool {
        FIELD_LETTERS.contains(self.letter)
    }
}

/// A pattern of fields and separators that has been checked.
pub struct TimePattern {
    pieces: Vec<Piece>,
}

impl TimePattern {
    pub fn new(pattern: &str) -> Result<Self> {
        let mut pieces: Vec<Piece> = Vec::new();
        for letter in pattern.chars() {
            match pieces.last_mut() {
                Some(last) if last.letter == letter && last.is_field() => last.width += 1,
                _ => pieces.push(Piece { letter, width: 1 }),
            }
        }
        for piece in &pieces {
            let rule = match (piece.letter, piece.width) {
                ('S', 3) | ('n', 6 | 9) | ('y', 1 | 2 | 4) | ('M', 1..=3) => continue,
                ('S', _) => "milliseconds are written SSS",
                ('n', _) => "fractions of a second take six or nine letters n",
                ('y', _) => "the year is written y, yy or yyyy",
                ('M', _) => "the month is written M, MM or MMM",
                (_, 1 | 2) => continue,
                _ => "d, H, h, m, s and a come once or twice",
            };
            bail!("'{pattern}' is not a valid temporal format: {rule}");
        }
        Ok(Self { pieces })
    }

    fn has(&self, letters: &str) -> bool {
        self.pieces.iter().any(|piece| letters.contains(piece.letter))
    }

    fn has_date(&self) -> bool {
        self.has("yMd")
    }

    /// The coarsest type that holds every field, if the pattern has any.
    pub fn natural_type(&self) -> Option<Type> {
        // From the finest field: the letters, the type with a date, and the type without.
        const TYPES: [(&str, Type, Type); 7] = [
            ("n", Type::NanoTimestamp, Type::NanoTime),
            ("S", Type::Timestamp, Type::Time),
            ("s", Type::DateTime, Type::Second),
            ("m", Type::DateTime, Type::Minute),
            ("Hh", Type::DateHour, Type::Minute),
            ("d", Type::Date, Type::Date),
            ("yM", Type::Month, Type::Month),
        ];
        let &(_, dated, undated) = TYPES.iter().find(|(letters, ..)| self.has(letters))?;
        Some(if self.has_date() { dated } else { undated })
    }

    /// A value of a temporal type, which is null if the text does not fit the pattern.
    pub fn parse(&self, text: &str, ty: Type) -> Scalar {
        Scalar::Int(
            ty,
            self.instant(text).map_or(NULL_I64, |(days, nanos)| calendar::compose(ty, days, nanos)),
        )
    }

    /// Days since 1970 and nanoseconds since midnight.
    fn instant(&self, mut text: &str) -> Option<(i64, i64)> {
        let (mut year, mut month, mut day, mut hour, mut minute, mut second, mut nanos) =
            (1970, 1, 1, 0, 0, 0, 0);
        let mut afternoon = None;
        for (position, piece) in self.pieces.iter().enumerate() {
            match (piece.letter, piece.width) {
                _ if !piece.is_field() => text = text.strip_prefix(piece.letter)?,
                ('M', 3) => month = take_word(&mut text, &MONTHS)? as u32 + 1,
                ('a', _) => afternoon = Some(take_word(&mut text, &["AM", "PM"])? == 1),
                (letter, width) => {
                    // Only a separator can tell where a field of free width ends.
                    let next = self.pieces.get(position + 1);
                    let after_field = position > 0 && self.pieces[position - 1].is_field();
                    let fixed = width > 1 && next.map_or(after_field, |next| next.is_field());
                    let length = if fixed {
                        width
                    } else {
                        text.bytes().take_while(u8::is_ascii_digit).count()
                    };
                    let (digits, rest) = text.split_at_checked(length)?;
                    let number: u32 = digits.parse().ok().filter(|_| !digits.starts_with('+'))?;
                    text = rest;
                    match letter {
                        'y' if length == 2 => year = number + if number < 40 { 2000 } else { 1900 },
                        'y' if length == 4 => year = number,
                        'M' => month = number,
                        'd' => day = number,
                        'H' | 'h' => hour = number,
                        'm' => minute = number,
                        's' => second = number,
                        'S' | 'n' if length == width => {
                            nanos = number * 10u32.pow(9 - width as u32)
                        }
                        _ => return None,
                    }
                }
            }
        }
        if let Some(afternoon) = afternoon.filter(|_| hour <= 12) {
            hour = hour % 12 + if afternoon { 12 } else { 0 };
        }
        let seconds = NaiveTime::from_hms_opt(hour, minute, second)?.num_seconds_from_midnight();
        let days = calendar::days_from_ymd(year as i32, month, day)?;
        text.is_empty().then(|| (days, i64::from(seconds) * NANOS_PER_SECOND + i64::from(nanos)))
    }

    /// Writes an instant. One beyond the calendar's range gives the empty string.
    pub fn format(&self, days: i64, nanos: i64) -> String {
        let mut text = String::new();
        let time =
            NaiveTime::from_num_seconds_from_midnight_opt((nanos / NANOS_PER_SECOND) as u32, 0);
        let Some(moment) =
            calendar::date_from_days(days).zip(time).map(|(date, time)| date.and_time(time))
        else {
            return text;
        };
        let nanos = (nanos % NANOS_PER_SECOND) as i32;
        for &Piece { letter, width } in &self.pieces {
            let number = match (letter, width) {
                ('y', 2) => moment.year().rem_euclid(100),
                ('y', _) => moment.year(),
                ('M', 1 | 2) => moment.month() as i32,
                ('d', _) => moment.day() as i32,
                ('H', _) => moment.hour() as i32,
                ('h', _) => moment.hour() as i32 % 12,
                ('m', _) => moment.minute() as i32,
                ('s', _) => moment.second() as i32,
                ('S' | 'n', _) => nanos / 10i32.pow(9 - width as u32),
                _ => {
                    match letter {
                        'M' => text.push_str(MONTHS[moment.month0() as usize]),
                        'a' => text.push_str(if moment.hour() < 12 { "AM" } else { "PM" }),
                        _ => text.push(letter),
                    }
                    continue;
                }
            };
            let _ = write!(text, "{number:0width$}");
        }
        text
    }
}

/// Consumes one of `words`, in any case, and tells which.
fn take_word(text: &mut &str, words: &[&str]) -> Option<usize> {
    let (word, rest) = text.split_at_checked(words[0].len())?;
    *text = rest;
    words.iter().position(|known| known.eq_ignore_ascii_case(word))
}
