//! The sixteen bytes that stand for one value of a column of text.

use crate::error::{Result, bail};

/// A value of up to so many bytes lives in its view.
pub const INLINE: usize = 12;

/// The bytes before the value, which hold its length.
pub const HEAD: usize = 4;

/// The length. Then a short value and zeros, as in Arrow's string views, or else the position of a
/// long one in the heap.
#[derive(Debug, Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct View(pub [u8; 16]);

impl View {
    /// Of a value that is at `start` in the heap, unless it is short.
    #[inline(always)]
    pub fn new(value: &[u8], start: usize) -> Result<View> {
        let Ok(len) = u32::try_from(value.len()) else { bail!("a string may hold at most 4 GiB") };
        Ok(View::of_word(if value.len() <= INLINE { word(value) } else { start as u128 }, len))
    }

    /// Of two values end to end, if that is short.
    #[inline(always)]
    pub fn joined(first: &[u8], second: &[u8]) -> Option<View> {
        let len = first.len() + second.len();
        let word = || word(first) | word(second) << (8 * first.len());
        (len <= INLINE).then(|| View::of_word(word(), len as u32))
    }

    #[inline(always)]
    fn of_word(word: u128, len: u32) -> View {
        View((word << (8 * HEAD) | u128::from(len)).to_le_bytes())
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        u32::from_le_bytes(bytemuck::pod_read_unaligned(&self.0[..HEAD])) as usize
    }

    #[inline(always)]
    pub fn is_short(&self) -> bool {
        self.len() <= INLINE
    }

    /// Whether bytes from elsewhere are the view of a short value, zeros included.
    #[inline(always)]
    pub fn is_well_formed_short(&self) -> bool {
        let value = u128::from_le_bytes(self.0) >> (8 * HEAD);
        self.is_short() && value >> (8 * self.len()) == 0
    }

    #[inline(always)]
    pub fn is_short_ascii(&self) -> bool {
        const HIGH_BITS: u128 = u128::from_le_bytes([0x80; 16]);
        self.is_short() && u128::from_le_bytes(self.0) & HIGH_BITS == 0
    }

    #[inline(always)]
    fn start(&self) -> usize {
        u64::from_le_bytes(bytemuck::pod_read_unaligned(&self.0[HEAD..][..8])) as usize
    }

    #[inline(always)]
    pub fn bytes<'a>(&'a self, heap: &'a [u8]) -> &'a [u8] {
        if self.is_short() {
            &self.0[HEAD..][..self.len()]
        } else {
            &heap[self.start()..][..self.len()]
        }
    }

    /// The view of the same value in a heap that has so many more bytes before it.
    #[inline]
    pub fn moved(self, by: usize) -> View {
        if self.is_short() {
            self
        } else {
            View::of_word((self.start() + by) as u128, self.len() as u32)
        }
    }

    #[inline]
    pub fn key(self) -> Option<i128> {
        self.is_short().then(|| i128::from_le_bytes(self.0).rotate_right(8 * HEAD as u32))
    }
}

/// A short value as a little-endian number. Two loads that overlap spare a call of `memcpy`.
#[inline(always)]
fn word(bytes: &[u8]) -> u128 {
    let len = bytes.len();
    let load =
        |at: usize| u64::from(u32::from_le_bytes(bytemuck::pod_read_unaligned(&bytes[at..at + 4])));
    let byte = |at: usize| u64::from(bytes[at]) << (8 * at);
    let (low, high) = match len {
        0 => (0, 0),
        1..4 => (byte(0) | byte(len / 2) | byte(len - 1), 0),
        4..8 => (load(0) | load(len - 4) << (8 * (len - 4)), 0),
        _ => (load(0) | load(4) << 32, load(len - 4) >> (8 * (INLINE - len))),
    };
    u128::from(low) | u128::from(high) << 64
}
