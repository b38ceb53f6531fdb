//! Making a column of text, whose values are written straight into its heap.

use std::fmt;

use super::Texts;
use super::view::{INLINE, View};
use crate::column::{Column, Type, memory};
use crate::error::Result;

/// The values so far. As a [`fmt::Write`], it takes the next one in pieces.
#[derive(Default)]
pub struct TextWriter {
    views: Vec<View>,
    heap: Vec<u8>,
    /// The heap's capacity when it was last set against the memory limit.
    checked: usize,
}

impl TextWriter {
    pub fn with_rows(rows: usize) -> Result<TextWriter> {
        Ok(TextWriter { views: memory::try_vec(rows)?, ..TextWriter::default() })
    }

    #[inline(always)]
    pub fn push(&mut self, text: impl AsRef<[u8]>) -> Result<()> {
        let (text, start) = (text.as_ref(), self.heap.len());
        self.views.push(View::new(text, start)?);
        if text.len() > INLINE {
            self.heap.extend_from_slice(text);
            self.check_growth()?;
        }
        Ok(())
    }

    /// Adds two texts end to end.
    #[inline(always)]
    pub fn join(&mut self, parts: [impl AsRef<[u8]>; 2]) -> Result<()> {
        let [first, second] = [parts[0].as_ref(), parts[1].as_ref()];
        if let Some(view) = View::joined(first, second) {
            self.views.push(view);
            return Ok(());
        }
        memory::check(first.len() + second.len())?;
        self.write(|own| {
            own.heap.extend_from_slice(first);
            own.heap.extend_from_slice(second);
            Ok(())
        })
    }

    /// Adds the value that `write` writes, which cannot fail.
    #[inline(always)]
    pub fn write(&mut self, write: impl FnOnce(&mut TextWriter) -> fmt::Result) -> Result<()> {
        let start = self.heap.len();
        write(self).ok();
        let view = View::new(&self.heap[start..], start)?;
        self.views.push(view);
        if view.is_short() {
            self.heap.truncate(start);
        }
        self.check_growth()
    }

    #[inline(always)]
    fn check_growth(&mut self) -> Result<()> {
        if self.heap.capacity() == self.checked {
            return Ok(());
        }
        self.checked = self.heap.capacity();
        memory::check(0)
    }

    /// The values as a column of a type of text.
    pub fn finish(self, ty: Type) -> Result<Column> {
        let heap = if self.heap.is_empty() { Vec::new() } else { self.heap };
        Texts { views: self.views.into(), heap: heap.into(), garbage: 0 }.into_column(ty)
    }
}

impl fmt::Write for TextWriter {
    #[inline(always)]
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.heap.extend_from_slice(text.as_bytes());
        Ok(())
    }

    #[inline(always)]
    fn write_char(&mut self, letter: char) -> fmt::Result {
        if !letter.is_ascii() {
            return self.write_str(letter.encode_utf8(&mut [0; 4]));
        }
        self.heap.push(letter as u8);
        Ok(())
    }
}
