//! Storage for STRING and BLOB: a 16-byte view for each value, so that gathering and overwriting
//! move no text.

mod lending;
mod view;
mod writer;

use std::ops::Range;

use rayon::prelude::*;

use self::view::{HEAD, INLINE, View};
pub use self::writer::TextWriter;
use super::buf::as_utf8;
use super::{Buf, Column, PARALLEL_ROWS, Type, foreign, from_parts, gather, map};
use crate::error::Result;

/// A number that stands for a short text, and is quicker to hash and compare.
#[inline]
pub fn short_key(text: &[u8]) -> Option<i128> {
    View::new(text, 0).ok()?.key()
}

fn long_bytes(views: &[View]) -> usize {
    let of_part = |part: &[View]| part.iter().map(View::len).filter(|&len| len > INLINE).sum();
    if views.len() < PARALLEL_ROWS {
        return of_part(views);
    }
    views.par_chunks(PARALLEL_ROWS).map(of_part).sum()
}

/// The values of a STRING or BLOB column.
#[derive(Debug, Clone, Default)]
pub struct Texts {
    views: Buf<View>,
    heap: Buf<u8>,
    /// Heap bytes that overwriting has orphaned.
    garbage: usize,
}

impl Texts {
    /// As [`foreign::may_be_in`], for any value. Most are ruled out by their views alone.
    pub fn may_hold_foreign(&self) -> bool {
        let mut others = self.views.iter().filter(|view| !view.is_short_ascii());
        others.any(|view| foreign::may_be_in(view.bytes(&self.heap)))
    }

    /// Whether copying the heap whole costs no more than copying each value. Views may share bytes.
    fn fills_heap(&self) -> bool {
        self.garbage == 0 || self.heap.len() <= self.long_bytes()
    }

    /// The same values, in a heap that they fill.
    pub(super) fn with_own_heap(mut self) -> Result<Texts> {
        if !self.fills_heap() {
            self.compact()?;
        }
        Ok(self)
    }

    /// Several columns end to end, copied on every core. `None` if there is no memory for that.
    pub(super) fn concat(parts: &[Texts]) -> Option<Texts> {
        let sizes: Vec<usize> = parts.iter().map(Texts::heap_bytes).collect();
        let starts: Vec<usize> =
            sizes.iter().scan(0, |end, size| Some(std::mem::replace(end, *end + size))).collect();
        let views = from_parts(&parts.iter().map(Texts::len).collect::<Vec<_>>(), &|part| {
            let (views, by) = (&parts[part].views, starts[part]);
            let moved = || views.iter().map(|view| view.moved(by)).collect();
            Some(if sizes[part] == 0 { views.clone() } else { moved() })
        })?;
        let heap = from_parts(&sizes, &|part| Some(parts[part].heap.clone()))?;
        Some(Texts { views: views.into(), heap: heap.into(), garbage: 0 })
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.views.len()
    }

    #[inline(always)]
    pub fn bytes(&self, row: usize) -> &[u8] {
        self.views[row].bytes(&self.heap)
    }

    /// The text of a row. A BLOB that is not UTF-8 reads as empty.
    #[inline(always)]
    pub fn text(&self, row: usize) -> &str {
        let view = &self.views[row];
        // All of a short value's view is checked in one step.
        let text = if view.is_short() {
            as_utf8(&view.0).and_then(|all| all.get(HEAD..HEAD + view.len()))
        } else {
            as_utf8(view.bytes(&self.heap))
        };
        text.unwrap_or("")
    }

    /// The values with each byte changed. Zero must stay zero, and text must stay UTF-8.
    pub fn with_bytes_changed(&self, change: impl Fn(u8) -> u8 + Copy) -> Result<Texts> {
        let own = self.clone().with_own_heap()?;
        let changed = |view: View| {
            let mut new = View(view.0.map(change));
            new.0[..HEAD].copy_from_slice(&view.0[..HEAD]);
            if view.is_short() { new } else { view }
        };
        Ok(Texts {
            views: map(&own.views, changed).into(),
            heap: map(&own.heap, change).into(),
            garbage: 0,
        })
    }

    /// As a column of any type of text.
    pub fn into_column(self, ty: Type) -> Result<Column> {
        Column::from_texts(if ty == Type::Blob { ty } else { Type::String }, self).cast(ty)
    }

    /// What [`short_key`] gives for a row, without the copy.
    #[inline]
    pub fn short_key(&self, row: usize) -> Option<i128> {
        self.views[row].key()
    }

    pub(super) fn larger_allocation(&self) -> Option<usize> {
        if self.garbage > 0 {
            Some(self.heap.as_ptr().addr())
        } else {
            self.views.larger_allocation()
        }
    }

    pub(super) fn address(&self) -> usize {
        self.views.as_ptr().addr()
    }

    pub fn heap_bytes(&self) -> usize {
        self.heap.len()
    }

    /// Makes room, so that pushing `rows` values of `bytes` bytes in all cannot fail.
    pub fn reserve(&mut self, rows: usize, bytes: usize) -> Result<()> {
        self.reserve_heap(bytes)?;
        self.views.reserve(rows)
    }

    /// The bytes that these values would add to another column's heap.
    pub(super) fn long_bytes(&self) -> usize {
        long_bytes(&self.views)
    }

    fn reserve_heap(&mut self, bytes: usize) -> Result<()> {
        // A slice of a large column shares its whole heap, and must copy only what it uses.
        let wasteful = self.garbage > self.heap.len() / 2 + self.len() || !self.heap.owns_tail();
        if bytes > 0 && wasteful && self.long_bytes() < self.heap.len() {
            self.compact()?;
        }
        self.heap.reserve(bytes)
    }

    /// Moves the values to a heap of their own.
    fn compact(&mut self) -> Result<()> {
        let mut compact = Texts::default();
        compact.views.reserve(self.views.capacity())?;
        compact.append(self)?;
        *self = compact;
        Ok(())
    }

    /// Makes room in the heap for one value.
    #[inline]
    pub(super) fn reserve_for(&mut self, value: &[u8]) -> Result<()> {
        if value.len() > INLINE && self.heap.capacity() - self.heap.len() < value.len() {
            self.reserve_heap(value.len())?;
        }
        Ok(())
    }

    #[inline]
    fn store(&mut self, value: &[u8]) -> Result<View> {
        if value.len() <= INLINE {
            return View::new(value, 0);
        }
        self.reserve_for(value)?;
        let view = View::new(value, self.heap.len())?;
        self.heap.extend_from_slice(value)?;
        Ok(view)
    }

    #[inline]
    pub fn push(&mut self, value: impl AsRef<[u8]>) -> Result<()> {
        let view = self.store(value.as_ref())?;
        self.views.push(view)
    }

    pub fn set(&mut self, row: usize, value: &[u8]) -> Result<()> {
        let view = self.store(value)?;
        let old = std::mem::replace(&mut self.views.make_mut()[row], view).len();
        self.garbage += if old > INLINE { old } else { 0 };
        Ok(())
    }

    pub(super) fn append(&mut self, other: &Texts) -> Result<()> {
        if other.heap.is_empty() {
            return self.views.extend_from_slice(&other.views);
        }
        if other.fills_heap() {
            self.reserve(other.len(), other.heap.len())?;
            let by = self.heap.len();
            self.heap.extend_from_slice(&other.heap)?;
            return self.views.extend(other.views.iter().map(|view| view.moved(by)));
        }
        self.reserve(other.len(), other.long_bytes())?;
        (0..other.len()).try_for_each(|row| self.push(other.bytes(row)))
    }

    pub(super) fn slice(&self, range: Range<usize>) -> Texts {
        Texts { views: self.views.slice(range), heap: self.heap.clone(), garbage: self.heap.len() }
    }

    pub(super) fn take(&self, rows: &[u32]) -> Texts {
        let views = gather(&self.views, rows, View::default()).into();
        Texts { views, heap: self.heap.clone(), garbage: self.heap.len() }
    }

    pub(super) fn truncate(&mut self, len: usize) {
        self.garbage += self.views.iter().skip(len).map(View::len).sum::<usize>();
        self.views.truncate(len);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn texts_of_every_length_are_written_joined_and_recased_whole() {
        let letters = "abcdefghijklmnopqrstuvwxyz0123456789";
        let (mut writer, mut expected) = (TextWriter::default(), Vec::new());
        for (len, cut) in (0..letters.len()).flat_map(|len| (0..=len).map(move |cut| (len, cut))) {
            let (first, second) = letters[..len].split_at(cut);
            writer.push(first).unwrap();
            writer.join([first, second]).unwrap();
            writer
                .write(|own| std::fmt::Write::write_fmt(own, format_args!("{first}é{second}")))
                .unwrap();
            expected.extend([
                first.to_owned(),
                format!("{first}{second}"),
                format!("{first}é{second}"),
            ]);
        }
        let column = writer.finish(Type::String).unwrap();
        assert!(column.texts().eq(&expected));
        let part = column.slice(100..900).to_texts().unwrap().into_owned();
        let upper = part.with_bytes_changed(|byte| byte.to_ascii_uppercase()).unwrap();
        let both = Texts::concat(&[upper, part.with_own_heap().unwrap()]).unwrap();
        let wanted = expected[100..900].iter().map(|own| own.to_ascii_uppercase());
        assert!((0..1600).map(|row| both.text(row)).eq(wanted.chain(expected[100..900].to_vec())));
    }

    #[test]
    fn a_byte_that_is_not_utf8_is_noticed_anywhere() {
        for (len, at) in (1..40).flat_map(|len| (0..len).map(move |at| (len, at))) {
            let (mut bytes, mut texts) = (vec![b'a'; len], Texts::default());
            bytes[at] = 0xc3;
            texts.push(&bytes).unwrap();
            assert_eq!((texts.text(0), texts.bytes(0)), ("", &bytes[..]));
        }
    }
}
