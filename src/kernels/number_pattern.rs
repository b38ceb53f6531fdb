//! Patterns such as `#,##0.00` and `0.0#E00;(0.0#E00)`, for writing numbers.

use crate::error::{Result, error};

/// One pattern for positive numbers, and perhaps another for negative ones.
pub struct NumberPattern {
    positive: Section,
    negative: Option<Section>,
}

#[derive(Default)]
struct Section {
    prefix: String,
    suffix: String,
    whole_digits: usize,
    group: Option<usize>,
    least_decimals: usize,
    most_decimals: usize,
    exponent_digits: Option<usize>,
}

impl NumberPattern {
    pub fn new(pattern: &str) -> Result<Self> {
        let section = |text| {
            Section::new(text).map_err(|rule| error!("'{pattern}' is not a valid format: {rule}"))
        };
        Ok(match pattern.split_once(';') {
            Some((positive, negative)) => {
                Self { positive: section(positive)?, negative: Some(section(negative)?) }
            }
            None => Self { positive: section(pattern)?, negative: None },
        })
    }

    /// Formats a number given in plain decimal digits, so that rounding sees what the user sees.
    pub fn format(&self, number: &str) -> String {
        match (number.strip_prefix('-'), &self.negative) {
            (None, _) => self.positive.format(number),
            (Some(magnitude), Some(negative)) => negative.format(magnitude),
            (Some(magnitude), None) => format!("-{}", self.positive.format(magnitude)),
        }
    }
}

impl Section {
    fn new(text: &str) -> Result<Self, &'static str> {
        let is_digit_mark = |c: char| "0#.,".contains(c);
        let (prefix, rest) = text.split_at(text.find(is_digit_mark).ok_or("it needs a 0 or a #")?);
        let (number, mut suffix) =
            rest.split_at(rest.find(|c| !is_digit_mark(c)).unwrap_or(rest.len()));
        let mut exponent_digits = None;
        if let Some(exponent) = suffix.strip_prefix('E') {
            suffix = exponent.trim_start_matches('0');
            exponent_digits = Some(exponent.len() - suffix.len());
        }
        let (whole, decimals) = number.split_once('.').unwrap_or((number, ""));
        let optional_decimals = decimals.trim_start_matches('0');
        let group = whole.rsplit_once(',').map(|(_, group)| group.len());
        if optional_decimals.contains(|c| c != '#') {
            return Err("after the point, every 0 must come before every #");
        }
        if whole.matches(',').count() > 1 || group == Some(0) {
            return Err("it takes one comma, followed by digits");
        }
        if exponent_digits == Some(0) {
            return Err("E must be followed by 0");
        }
        if exponent_digits.is_some() && suffix.contains('%') {
            return Err("it cannot have both E and %");
        }
        Ok(Self {
            prefix: prefix.to_owned(),
            suffix: suffix.to_owned(),
            whole_digits: whole.matches('0').count().max(usize::from(!whole.is_empty())),
            group,
            least_decimals: decimals.len() - optional_decimals.len(),
            most_decimals: decimals.len(),
            exponent_digits,
        })
    }

    fn format(&self, magnitude: &str) -> String {
        let mut number = Digits::new(magnitude);
        if self.suffix.contains('%') {
            number.point += 2;
        }
        let mut exponent = 0;
        if self.exponent_digits.is_some() && !number.digits.is_empty() {
            let whole = self.whole_digits.max(1) as isize;
            number.round(whole + self.most_decimals as isize);
            exponent = number.point - whole;
            number.point = whole;
        }
        number.round(number.point + self.most_decimals as isize);

        let mut text = self.prefix.clone();
        let significant = if number.digits.is_empty() { 0 } else { number.point };
        for place in (0..significant.max(self.whole_digits as isize)).rev() {
            text.push(number.at(number.point - 1 - place));
            if place > 0 && self.group.is_some_and(|group| place % group as isize == 0) {
                text.push(',');
            }
        }
        let decimals: String =
            (0..self.most_decimals).map(|place| number.at(number.point + place as isize)).collect();
        let kept = decimals.trim_end_matches('0').len().max(self.least_decimals);
        if kept > 0 {
            text.push('.');
            text.push_str(&decimals[..kept]);
        } else if text.len() == self.prefix.len() {
            text.push('0');
        }
        if let Some(width) = self.exponent_digits {
            text.push_str(&format!(
                "E{}{:0width$}",
                if exponent < 0 { "-" } else { "" },
                exponent.unsigned_abs()
            ));
        }
        text + &self.suffix
    }
}

/// Decimal digits without leading zeros, and how many of them stand before the point.
struct Digits {
    digits: Vec<u8>,
    point: isize,
}

impl Digits {
    fn new(magnitude: &str) -> Self {
        let all = magnitude.bytes().filter(u8::is_ascii_digit);
        let zeros = all.clone().take_while(|&digit| digit == b'0').count();
        let point = magnitude.find('.').unwrap_or(magnitude.len()) as isize - zeros as isize;
        Self { digits: all.skip(zeros).collect(), point }
    }

    fn at(&self, position: isize) -> char {
        usize::try_from(position)
            .ok()
            .and_then(|at| self.digits.get(at))
            .map_or('0', |&digit| digit as char)
    }

    /// Keeps the first `count` digits, rounding half up.
    fn round(&mut self, count: isize) {
        let carry = self.at(count) >= '5';
        self.digits.truncate(count.max(0) as usize);
        if carry {
            while self.digits.pop_if(|digit| *digit == b'9').is_some() {}
            match self.digits.last_mut() {
                Some(last) => *last += 1,
                None => {
                    self.digits.push(b'1');
                    self.point += 1;
                }
            }
        }
    }
}
