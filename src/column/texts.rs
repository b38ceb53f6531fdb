//! Storage for STRING and BLOB: a 16-byte view for each value, so that gathering and overwriting
//! move no text.

use std::ops::Range;

use super::{Buf, gather};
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
        let mut bytes = [0; INLINE];
        if value.len() <= INLINE {
            bytes[..value.len()].copy_from_slice(value);
        } else {
            bytes[..8].copy_from_slice(&(start as u64).to_ne_bytes());
        }
        Ok(View { len, bytes })
    }
    #[inline]
    fn key(self) -> Option<i128> {
        let mut key = [0; 16];
        key[..INLINE].copy_from_slice(&self.bytes);
        key[INLINE..].copy_from_slice(&self.len.to_le_bytes());
        (self.len as usize <= INLINE).then(|| i128::from_le_bytes(key))
    }
}

/// A number that stands for a short text, and is quicker to hash and compare.
#[inline]
pub fn short_key(text: &[u8]) -> Option<i128> {
    let mut bytes = [0; INLINE];
    bytes.get_mut(..text.len())?.copy_from_slice(text);
    View { len: text.len() as u32, bytes }.key()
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
        let start = bytemuck::pod_read_unaligned::<u64>(&view.bytes[..8]) as usize;
        &self.heap[start..start + len]
    }

    /// The text of a row. A BLOB that is not UTF-8 reads as empty.
    #[inline]
    pub fn text(&self, row: usize) -> &str {
        std::str::from_utf8(self.bytes(row)).unwrap_or("")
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
