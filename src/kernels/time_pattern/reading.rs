//! Reading text by a pattern of a date or a time.

use std::ops::Range;

use super::{MONTHS, Piece};
use crate::column::calendar::{Date, NANOS_PER_SECOND};

/// A pattern, made ready to read many texts.
pub struct Reader {
    steps: Vec<Step>,
    layout: Option<Layout>,
}

impl Reader {
    pub fn new(pieces: &[Piece]) -> Reader {
        let steps = steps(pieces);
        Reader { layout: Layout::of(&steps), steps }
    }

    /// Days since 1970 and nanoseconds since midnight.
    #[inline]
    pub fn instant(&self, text: &[u8]) -> Option<(i64, i64)> {
        let laid_out = self.layout.as_ref().and_then(|layout| layout.read(text));
        let [year, month, day, hour, minute, second, nanos] =
            laid_out.or_else(|| self.read(text))?;
        if hour >= 24 || minute >= 60 || second >= 60 {
            return None;
        }
        let seconds = i64::from((hour * 60 + minute) * 60 + second);
        let days = Date::new(year as i32, month, day)?.days();
        Some((days, seconds * NANOS_PER_SECOND + i64::from(nanos)))
    }

    fn read(&self, mut text: &[u8]) -> Option<Fields> {
        let (mut fields, mut afternoon) = (NO_FIELDS, None);
        for &step in &self.steps {
            match step {
                Step::Byte(byte) => text = text.strip_prefix(&[byte])?,
                Step::Number { field, width, fixed } => {
                    let (number, length) = take_number(&mut text, fixed.then_some(width))?;
                    fields[field as usize] = field.value(number, length, width)?;
                }
                Step::MonthName => {
                    fields[Field::Month as usize] = take_word(&mut text, &MONTHS)? as u32 + 1;
                }
                Step::HalfOfDay => afternoon = Some(take_word(&mut text, &["AM", "PM"])? == 1),
            }
        }
        let hour = &mut fields[Field::Hour as usize];
        if let Some(afternoon) = afternoon.filter(|_| *hour <= 12) {
            *hour = *hour % 12 + if afternoon { 12 } else { 0 };
        }
        text.is_empty().then_some(fields)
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

/// The year, month, day, hour, minute, second and nanosecond.
type Fields = [u32; 7];

const NO_FIELDS: Fields = [1970, 1, 1, 0, 0, 0, 0];

impl Field {
    /// Its value, given a number of so many digits where the pattern has `width` letters.
    #[inline(always)]
    fn value(self, number: u32, length: usize, width: usize) -> Option<u32> {
        Some(match (self, length) {
            (Field::Year, 4) => number,
            (Field::Year, 2) => number + if number < 40 { 2000 } else { 1900 },
            (Field::Fraction, _) if length == width => number * [1_000_000, 1000, 1][width / 3 - 1],
            (Field::Year | Field::Fraction, _) => return None,
            _ => number,
        })
    }
}

/// Where everything is in a text whose numbers have just the pattern's widths, as most do.
#[derive(Default)]
struct Layout {
    /// The least byte that each place may have, and by how much it may be greater.
    least: Vec<u8>,
    leeway: Vec<u8>,
    numbers: Vec<(Field, Range<usize>)>,
}

impl Layout {
    /// `None` if the steps might read such a text in another way.
    fn of(steps: &[Step]) -> Option<Layout> {
        let mut layout = Layout::default();
        for &step in steps {
            let start = layout.least.len();
            let (least, leeway, width) = match step {
                Step::Byte(byte) if !byte.is_ascii_digit() => (byte, 0, 1),
                Step::Number { field, width: width @ 2.., .. } => {
                    layout.numbers.push((field, start..start + width));
                    (b'0', 9, width)
                }
                _ => return None,
            };
            layout.least.resize(start + width, least);
            layout.leeway.resize(start + width, leeway);
        }
        Some(layout)
    }

    #[inline]
    fn read(&self, text: &[u8]) -> Option<Fields> {
        let places = text.iter().zip(&self.least).zip(&self.leeway);
        let fit = |all, ((byte, &least), &leeway): ((&u8, &u8), &u8)| {
            all & (byte.wrapping_sub(least) <= leeway)
        };
        if text.len() != self.least.len() || !places.fold(true, fit) {
            return None;
        }
        let (mut fields, digit) = (NO_FIELDS, |byte: &u8| u32::from(byte & 15));
        for (field, place) in &self.numbers {
            let number = match &text[place.clone()] {
                [tens, ones] => 10 * digit(tens) + digit(ones),
                digits => digits.iter().fold(0, |number, byte| 10 * number + digit(byte)),
            };
            fields[*field as usize] = field.value(number, place.len(), place.len())?;
        }
        Some(fields)
    }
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

#[cfg(test)]
mod tests {
    use super::super::TimePattern;

    /// Each byte of a text that fits is replaced by each of some others.
    #[test]
    fn a_layout_reads_only_what_the_steps_read() {
        let cases = [
            ("yyyy-MM-dd HH:mm:ss.SSS", "2024-02-29 23:59:07.250"),
            ("yyMMddHH", "69123100"),
            ("dd日nnnnnn", "07日000001"),
        ];
        for (pattern, text) in cases {
            let reader = TimePattern::new(pattern).unwrap().reader;
            let layout = reader.layout.as_ref().unwrap();
            assert!(layout.read(text.as_bytes()).is_some(), "{pattern}");
            for (at, byte) in (0..text.len()).flat_map(|at| b"09/:- +a".map(|byte| (at, byte))) {
                let mut text = text.as_bytes().to_vec();
                text[at] = byte;
                let quick = layout.read(&text);
                assert!(quick.is_none() || quick == reader.read(&text), "{pattern}, {text:?}");
            }
        }
    }
}
