//! Patterns such as `yyyy-MM-dd HH:mm:ss.SSS`, for reading and writing dates and times.

mod reading;

use std::fmt::{self, Write};

use self::reading::Reader;
use crate::column::calendar::{self, Date, NANOS_PER_SECOND};
use crate::column::{NULL_I64, Type, show};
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
    reader: Reader,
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
        Ok(Self { reader: Reader::new(&pieces), pieces })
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

    /// The stored value of a temporal type, which is null if the text does not fit the pattern.
    #[inline]
    pub fn parse(&self, text: &[u8], ty: Type) -> i64 {
        self.reader
            .instant(text)
            .map_or(NULL_I64, |(days, nanos)| calendar::compose(ty, days, nanos))
    }

    /// Writes an instant, or nothing if it is beyond the calendar's range.
    pub fn format(&self, text: &mut impl Write, days: i64, nanos: i64) -> fmt::Result {
        let Some(date) = Date::from_days(days) else { return Ok(()) };
        let (seconds, nanos) = (nanos / NANOS_PER_SECOND, nanos % NANOS_PER_SECOND);
        for &Piece { letter, width } in &self.pieces {
            let number = match (letter, width) {
                ('y', 2) => date.year.rem_euclid(100).into(),
                ('y', _) => date.year.into(),
                ('M', 1 | 2) => date.month.into(),
                ('d', _) => date.day.into(),
                ('H', _) => seconds / 3600,
                ('h', _) => seconds / 3600 % 12,
                ('m', _) => seconds / 60 % 60,
                ('s', _) => seconds % 60,
                ('S' | 'n', _) => nanos / 10_i64.pow(9 - width as u32),
                _ => {
                    match letter {
                        'M' => text.write_str(MONTHS[date.month as usize - 1])?,
                        'a' => text.write_str(if seconds < 12 * 3600 { "AM" } else { "PM" })?,
                        _ => text.write_char(letter)?,
                    }
                    continue;
                }
            };
            show::padded(text, number, width)?;
        }
        Ok(())
    }
}
