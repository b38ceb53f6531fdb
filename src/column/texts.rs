//! Storage for STRING and BLOB: a 16-byte view for each value, so that gathering and overwriting
//! move no text.

use std::fmt::{self, Write};
use std::ops::Range;

use super::buf::as_utf8;
use super::{Buf, Column, Type, from_parts, gather, memory};
use crate::error::{Result, bail};

const INLINE: usize = 12;

/// Short values live in the view itself. Longer ones have their position in the heap there instead.
#[derive(Debug, Clone, Copy, Default)]
struct View {
    len: u32,
    bytes: [u8; INLINE],
}

impl View {
    /// Of a value that is at `start` in the heap, unless it is short.
    #[inline]
    fn new(value: &[u8], start: usize) -> Result<View> {
        let Ok(len) = u32::try_from(value.len()) else { bail!("a string may hold at most 4 GiB") };
        let word = if value.len() <= INLINE { short_word(value) } else { start as u128 };
        Ok(View::of_word(len, word))
    }

    #[inline]
    fn of_word(len: u32, word: u128) -> View {
        View { len, bytes: bytemuck::pod_read_unaligned(&word.to_le_bytes()[..INLINE]) }
    }

    /// Where a long value is in the heap.
    #[inline]
    fn start(self) -> usize {
        u64::from_le_bytes(bytemuck::pod_read_unaligned(&self.bytes[..8])) as usize
    }

    /// The view of the same value in a heap that has so many more bytes before it.
    #[inline]
    fn moved(mut self, by: usize) -> View {
        if self.len as usize > INLINE {
            let start = (self.start() + by) as u64;
            self.bytes[..8].copy_from_slice(&start.to_le_bytes());
        }
        self
    }

    #[inline]
    fn key(self) -> Option<i128> {
        let mut key = [0; 16];
        key[..INLINE].copy_from_slice(&self.bytes);
        key[INLINE..].copy_from_slice(&self.len.to_le_bytes());
        (self.len as usize <= INLINE).then(|| i128::from_le_bytes(key))
    }
}

/// Up to sixteen bytes as a little-endian number. Two loads that overlap spare a call of `memcpy`.
#[inline]
fn short_word(bytes: &[u8]) -> u128 {
    let len = bytes.len();
    if let (Some(&first), Some(&last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        let [first, last] = [first, last].map(|part| u128::from(u64::from_le_bytes(part)));
        first | last << (8 * (len - 8))
    } else if let (Some(&first), Some(&last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        let [first, last] = [first, last].map(|part| u64::from(u32::from_le_bytes(part)));
        (first | last << (8 * (len - 4))).into()
    } else {
        bytes.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte)).into()
    }
}

/// A number that stands for a short text, and is quicker to hash and compare.
#[inline]
pub fn short_key(text: &[u8]) -> Option<i128> {
    View::new(text, 0).ok()?.key()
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
    /// The values that lie at `ranges` in `bytes`, which are shared if long values fill half of
    /// them.
    pub fn within(
        bytes: Buf<u8>,
        ranges: impl ExactSizeIterator<Item = Range<usize>>,
    ) -> Result<Texts> {
        let mut views = Buf::default();
        views.reserve(ranges.len())?;
        for range in ranges {
            views.push(View::new(&bytes[range.clone()], range.start)?)?;
        }
        let mut texts = Texts { views, heap: bytes, garbage: 0 };
        let used = texts.long_bytes();
        if used == 0 {
            texts.heap = Buf::default();
        } else if used < texts.heap.len() / 2 {
            texts.compact()?;
        } else {
            texts.garbage = texts.heap.len().saturating_sub(used);
        }
        Ok(texts)
    }

    /// The same values, with no others in their heap.
    pub(super) fn with_own_heap(mut self) -> Result<Texts> {
        if self.garbage > 0 {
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

    #[inline]
    pub fn bytes(&self, row: usize) -> &[u8] {
        let view = &self.views[row];
        let len = view.len as usize;
        if len <= INLINE {
            return &view.bytes[..len];
        }
        &self.heap[view.start()..][..len]
    }

    /// The text of a row. A BLOB that is not UTF-8 reads as empty.
    #[inline]
    pub fn text(&self, row: usize) -> &str {
        as_utf8(self.bytes(row)).unwrap_or("")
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
        self.views.iter().map(|view| view.len as usize).filter(|&len| len > INLINE).sum()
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
        let old = std::mem::replace(&mut self.views.make_mut()[row], view).len as usize;
        self.garbage += if old > INLINE { old } else { 0 };
        Ok(())
    }

    pub(super) fn append(&mut self, other: &Texts) -> Result<()> {
        if other.heap.is_empty() {
            return self.views.extend_from_slice(&other.views);
        }
        self.reserve(other.len(), other.long_bytes())?;
        if other.garbage == 0 {
            let by = self.heap.len();
            self.heap.extend_from_slice(&other.heap)?;
            return self.views.extend(other.views.iter().map(|view| view.moved(by)));
        }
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
        self.garbage += self.views.iter().skip(len).map(|view| view.len as usize).sum::<usize>();
        self.views.truncate(len);
    }
}

/// Makes a column of text, whose values are written straight into its heap.
#[derive(Default)]
pub struct TextWriter {
    views: Vec<View>,
    heap: String,
    /// The heap's capacity when it was last set against the memory limit.
    checked: usize,
}

impl TextWriter {
    pub fn with_rows(rows: usize) -> Result<TextWriter> {
        Ok(TextWriter { views: memory::try_vec(rows)?, ..TextWriter::default() })
    }

    #[inline(always)]
    pub fn push(&mut self, text: &str) -> Result<()> {
        if text.len() > INLINE {
            return self.write(|heap| heap.write_str(text));
        }
        self.views.push(View::new(text.as_bytes(), 0)?);
        Ok(())
    }

    /// Adds two texts end to end.
    #[inline(always)]
    pub fn join(&mut self, [first, second]: [&str; 2]) -> Result<()> {
        let len = first.len() + second.len();
        if len > INLINE {
            memory::check(len)?;
            return self.write(|heap| heap.write_str(first).and(heap.write_str(second)));
        }
        let word =
            short_word(first.as_bytes()) | short_word(second.as_bytes()) << (8 * first.len());
        self.views.push(View::of_word(len as u32, word));
        Ok(())
    }

    /// Adds the value that `write` appends to a string, which cannot fail.
    #[inline(always)]
    pub fn write(&mut self, write: impl FnOnce(&mut String) -> fmt::Result) -> Result<()> {
        let start = self.heap.len();
        write(&mut self.heap).ok();
        let value = &self.heap.as_bytes()[start..];
        self.views.push(View::new(value, start)?);
        if value.len() <= INLINE {
            self.heap.truncate(start);
        } else if self.heap.capacity() != self.checked {
            self.checked = self.heap.capacity();
            memory::check(0)?;
        }
        Ok(())
    }

    /// The values as a column of a type of text.
    pub fn finish(self, ty: Type) -> Result<Column> {
        let heap = if self.heap.is_empty() { Vec::new() } else { self.heap.into_bytes() };
        let texts = Texts { views: self.views.into(), heap: heap.into(), garbage: 0 };
        Column::from_texts(if ty == Type::Blob { ty } else { Type::String }, texts).cast(ty)
    }
}
