//! Splitting text into records and fields. LF, CRLF and CR all end a line.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

/// The delimiters and padding that a file uses.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Dialect {
    pub delimiter: String,
    pub array_delimiter: String,
    /// What encloses a row of an array vector, besides quotes.
    pub array_marker: Option<(u8, u8)>,
    /// Whether spaces before a field are no part of it.
    pub is_padded: bool,
}

/// A fault in the text, at a byte.
#[derive(Debug)]
pub struct Malformed {
    pub at: usize,
    pub cause: String,
    /// Whether more text could mend it.
    pub is_unfinished: bool,
}

impl Malformed {
    pub fn new(at: usize, cause: impl Into<String>) -> Malformed {
        Malformed { at, cause: cause.into(), is_unfinished: false }
    }
}

/// A cursor over the records and fields of a text.
pub struct Records<'a> {
    text: &'a str,
    pub at: usize,
    dialect: Dialect,
    /// The bytes at which an unquoted field may end.
    stops: [bool; 256],
    delimiter_start: u8,
    is_plain: bool,
}

impl<'a> Records<'a> {
    /// Reads `text` from a byte to its end.
    pub fn new(text: &'a str, at: usize, dialect: &Dialect) -> Records<'a> {
        let mut stops = [false; 256];
        let delimiter_start = dialect.delimiter.as_bytes()[0];
        for byte in [b'\n', b'\r', delimiter_start] {
            stops[usize::from(byte)] = true;
        }
        let is_plain = [",", ";", "\t", "|"].contains(&&*dialect.delimiter)
            && dialect.array_marker.is_none()
            && !dialect.is_padded;
        Records { text, at, dialect: dialect.clone(), stops, delimiter_start, is_plain }
    }

    #[inline]
    pub fn is_done(&self) -> bool {
        self.at >= self.text.len()
    }

    /// Steps over a line that holds only spaces, if the next is one.
    #[inline]
    pub fn skip_blank_line(&mut self) -> bool {
        let rest = &self.text.as_bytes()[self.at..];
        if rest.first().is_some_and(|&byte| byte > b' ') {
            return false;
        }
        let spaces =
            rest.iter().take_while(|&&byte| byte == b' ' && !self.stops[usize::from(byte)]).count();
        let is_blank = !rest.is_empty() && matches!(rest.get(spaces), None | Some(b'\n' | b'\r'));
        if is_blank {
            self.end_line(self.at + spaces);
        }
        is_blank
    }

    pub fn skip_line(&mut self) {
        self.end_line(
            memchr::memchr2(b'\n', b'\r', &self.text.as_bytes()[self.at..])
                .map_or(self.text.len(), |end| self.at + end),
        );
    }

    #[inline]
    fn end_line(&mut self, end: usize) {
        self.at = (end + if self.text.as_bytes()[end..].starts_with(b"\r\n") { 2 } else { 1 })
            .min(self.text.len());
    }

    #[inline]
    fn is_field_end(&self, at: usize) -> bool {
        let (bytes, delimiter) = (self.text.as_bytes(), self.dialect.delimiter.as_bytes());
        bytes.get(at).is_none_or(|&byte| {
            matches!(byte, b'\n' | b'\r')
                || byte == delimiter[0]
                    && (delimiter.len() == 1 || bytes[at..].starts_with(delimiter))
        })
    }

    /// The text from the next field on, if a field that is not quoted ends at the first delimiter
    /// or line end, and if no number or time can hold that delimiter.
    #[inline(always)]
    pub fn plain_rest(&self) -> Option<&'a [u8]> {
        Some(&self.text.as_bytes()[self.at..])
            .filter(|rest| self.is_plain && rest.first() != Some(&b'"'))
    }

    /// The length of a field that [`plain_rest`](Self::plain_rest) starts with.
    #[inline(always)]
    pub fn plain_len(&self) -> usize {
        let rest = &self.text.as_bytes()[self.at..];
        rest.iter().position(|&byte| self.stops[usize::from(byte)]).unwrap_or(rest.len())
    }

    /// Steps over a field of `len` bytes, if what follows it is a delimiter, or for the last field
    /// a line end.
    #[inline(always)]
    pub fn pass_plain(&mut self, len: usize, is_last: bool) -> bool {
        let end = self.at + len;
        match self.text.as_bytes().get(end) {
            Some(b'\n') if is_last => self.at = end + 1,
            Some(b'\r') if is_last => self.end_line(end),
            Some(&byte) if !is_last && byte == self.delimiter_start => self.at = end + 1,
            _ => return false,
        }
        true
    }

    /// The next field, and whether its record has more.
    #[inline]
    pub fn field(&mut self) -> Result<(Cow<'a, str>, bool), Malformed> {
        while self.dialect.is_padded && self.text.as_bytes().get(self.at) == Some(&b' ') {
            self.at += 1;
        }
        let (bytes, start) = (self.text.as_bytes(), self.at);
        let (field, end) = match (bytes.get(start), self.dialect.array_marker) {
            (Some(b'"'), _) => self.quoted()?,
            (Some(&first), Some((open, close)))
                if first == open
                    && let Some(len) = memchr::memchr(close, &bytes[start + 1..])
                    && self.is_field_end(start + len + 2) =>
            {
                (self.text[start + 1..=start + len].into(), start + len + 2)
            }
            _ => {
                let mut end = start;
                loop {
                    end += bytes[end..]
                        .iter()
                        .position(|&byte| self.stops[usize::from(byte)])
                        .unwrap_or(bytes.len() - end);
                    if self.is_field_end(end) {
                        break (self.text[start..end].into(), end);
                    }
                    end += 1;
                }
            }
        };
        let has_more = !matches!(bytes.get(end), None | Some(b'\n' | b'\r'));
        if has_more {
            self.at = end + self.dialect.delimiter.len()
        } else {
            self.end_line(end)
        }
        Ok((field, has_more))
    }

    fn quoted(&self) -> Result<(Cow<'a, str>, usize), Malformed> {
        let (bytes, mut close, mut doubled) = (self.text.as_bytes(), self.at + 1, false);
        loop {
            let Some(len) = memchr::memchr(b'"', &bytes[close..]) else {
                return Err(Malformed {
                    is_unfinished: true,
                    ..Malformed::new(self.at, "a quote opens here and is never closed")
                });
            };
            close += len;
            if bytes.get(close + 1) != Some(&b'"') {
                break;
            }
            close += 2;
            doubled = true;
        }
        let Some(end) = (close + 1..)
            .take_while(|&at| at == close + 1 || bytes[at - 1] == b' ')
            .find(|&at| self.is_field_end(at))
        else {
            let hint = if matches!(bytes[close + 1], b';' | b'\t' | b'|' | b',') {
                "the delimiter may be wrong"
            } else {
                "a quote may be unpaired"
            };
            return Err(Malformed::new(
                self.at,
                format!("a quoted field has more text after its closing quote: {hint}"),
            ));
        };
        let inside = &self.text[self.at + 1..close];
        Ok((if doubled { inside.replace("\"\"", "\"").into() } else { inside.into() }, end))
    }

    pub fn skip_record(&mut self) -> Result<(), Malformed> {
        while self.field()?.1 {}
        Ok(())
    }

    pub fn record(&mut self) -> Result<Vec<Cow<'a, str>>, Malformed> {
        let mut fields = Vec::new();
        loop {
            let (field, has_more) = self.field()?;
            fields.push(field);
            if !has_more {
                return Ok(fields);
            }
        }
    }
}

/// How many lines end in some text.
pub fn line_ends(text: &str) -> usize {
    let bytes = text.as_bytes();
    let lone_returns =
        memchr::memchr_iter(b'\r', bytes).filter(|&at| bytes.get(at + 1) != Some(&b'\n'));
    memchr::memchr_iter(b'\n', bytes).count() + lone_returns.count()
}

/// A counter of the line numbers of ascending places in a text, which it reads once.
pub struct Lines<'a> {
    text: &'a str,
    counted: usize,
    line: usize,
}

impl<'a> Lines<'a> {
    pub fn new(text: &'a str, first_line: usize) -> Lines<'a> {
        Lines { text, counted: 0, line: first_line }
    }

    pub fn at(&mut self, place: usize) -> usize {
        self.line += line_ends(&self.text[self.counted..place]);
        self.counted = place;
        self.line
    }
}
