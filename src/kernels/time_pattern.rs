//! Patterns such as `yyyy-MM-dd HH:mm:ss.SSS`, for reading and writing dates and times.

use std::fmt;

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

/// What to read next.
#[derive(Clone, Copy)]
enum Step {
    /// A byte of a separator.
    Byte(u8),
    /// A field of digits. Only a separator can tell where one ends that is not `fixed` in width.
    Number {
        field: Field,
        width: usize,
        fixed: bool,
    },
    MonthName,
    HalfOfDay,
}

#[derive(Clone, Copy)]
enum Field {
    Year,
    Month,
    Day,
    Hour,
    Minute,
    Second,
    Fraction,
}

/// A pattern of fields and separators that has been checked.
pub struct TimePattern {
    pieces: Vec<Piece>,
    steps: Vec<Step>,
}

fn steps(pieces: &[Piece]) -> Vec<Step> {
    let mut steps = Vec::new();
    for (position, &Piece { letter, width }) in pieces.iter().enumerate() {
        let after_field = position > 0 && pieces[position - 1].is_field();
        let fixed = width > 1 && pieces.get(position + 1).map_or(after_field, |own| own.is_field());
        let number = |field| Step::Number { field, width, fixed };
        match letter {
            'y' => steps.push(number(Field::Year)),
            'M' if width == 3 => steps.push(Step::MonthName),
            'M' => steps.push(number(Field::Month)),
            'd' => steps.push(number(Field::Day)),
            'H' | 'h' => steps.push(number(Field::Hour)),
            'm' => steps.push(number(Field::Minute)),
            's' => steps.push(number(Field::Second)),
            'S' | 'n' => steps.push(number(Field::Fraction)),
            'a' => steps.push(Step::HalfOfDay),
            _ => steps.extend(letter.encode_utf8(&mut [0; 4]).bytes().map(Step::Byte)),
        }
    }
    steps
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
        Ok(Self { steps: steps(&pieces), pieces })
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
        self.instant(text).map_or(NULL_I64, |(days, nanos)| calendar::compose(ty, days, nanos))
    }

    /// Days since 1970 and nanoseconds since midnight.
    fn instant(&self, mut text: &[u8]) -> Option<(i64, i64)> {
        let (mut fields, mut afternoon) = ([1970, 1, 1, 0, 0, 0, 0], None);
        for &step in &self.steps {
            match step {
                Step::Byte(byte) => text = text.strip_prefix(&[byte])?,
                Step::Number { field, width, fixed } => {
                    let (number, length) = take_number(&mut text, fixed.then_some(width))?;
                    fields[field as usize] = match (field, length) {
                        (Field::Year, 4) => number,
                        (Field::Year, 2) => number + if number < 40 { 2000 } else { 1900 },
                        (Field::Fraction, _) if length == width => {
                            number * [1_000_000, 1000, 1][width / 3 - 1]
                        }
                        (Field::Year | Field::Fraction, _) => return None,
                        _ => number,
                    };
                }
                Step::MonthName => {
                    fields[Field::Month as usize] = take_word(&mut text, &MONTHS)? as u32 + 1;
                }
                Step::HalfOfDay => afternoon = Some(take_word(&mut text, &["AM", "PM"])? == 1),
            }
        }
        let [year, month, day, mut hour, minute, second, nanos] = fields;
        if let Some(afternoon) = afternoon.filter(|_| hour <= 12) {
            hour = hour % 12 + if afternoon { 12 } else { 0 };
        }
        if !text.is_empty() || hour >= 24 || minute >= 60 || second >= 60 {
            return None;
        }
        let seconds = i64::from((hour * 60 + minute) * 60 + second);
        let days = Date::new(year as i32, month, day)?.days();
        Some((days, seconds * NANOS_PER_SECOND + i64::from(nanos)))
    }

    /// Writes an instant, or nothing if it is beyond the calendar's range.
    pub fn format(&self, text: &mut String, days: i64, nanos: i64) -> fmt::Result {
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
                        'M' => text.push_str(MONTHS[date.month as usize - 1]),
                        'a' => text.push_str(if seconds < 12 * 3600 { "AM" } else { "PM" }),
                        _ => text.push(letter),
                    }
                    continue;
                }
            };
            show::padded(text, number, width)?;
        }
        Ok(())
    }
}

/// Consumes so many digits, or all that there are, and gives their value and how many they were.
#[inline(always)]
fn take_number(text: &mut &[u8], width: Option<usize>) -> Option<(u32, usize)> {
    let (mut number, mut length) = (0_u32, 0);
    while Some(length) != width
        && let Some(digit @ b'0'..=b'9') = text.get(length)
    {
        number = number.checked_mul(10)?.checked_add(u32::from(digit - b'0'))?;
        length += 1;
    }
    *text = &text[length..];
    (length >= width.unwrap_or(1)).then_some((number, length))
}

/// Consumes one of `words`, in any case, and tells which.
fn take_word(text: &mut &[u8], words: &[&str]) -> Option<usize> {
    let word = text.split_off(..words[0].len())?;
    words.iter().position(|known| known.as_bytes().eq_ignore_ascii_case(word))
}
