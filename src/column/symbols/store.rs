//! Texts by number. They are never freed, so each takes as little as it can: its bytes, a byte of
//! length, and a pointer.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicPtr, Ordering};

const PAGE_TEXTS: usize = 1024;
const CHUNK_BYTES: usize = 32 << 10;
/// In place of a length: the length is too great for a byte, and follows as a `usize`.
const LONG: u8 = u8::MAX;

type Page = [AtomicPtr<u8>; PAGE_TEXTS];

/// The text of every symbol, by its code. Invariant: a pointer is null, or leads to a length and
/// that many bytes of UTF-8, which are never written again.
pub struct Store(boxcar::Vec<Box<Page>>);

impl Store {
    pub const fn new() -> Store {
        Store(boxcar::Vec::new())
    }

    /// Empty for a number that has no text.
    #[inline]
    pub fn get(&self, number: usize) -> &'static str {
        let start = self
            .0
            .get(number / PAGE_TEXTS)
            .map(|page| page[number % PAGE_TEXTS].load(Ordering::Acquire));
        let Some(start) = start.filter(|start| !start.is_null()) else { return "" };
        // SAFETY: by the invariant. The load above is ordered after the writing of the bytes.
        unsafe {
            let (len, text) = match *start {
                LONG => (
                    start.add(1).cast::<usize>().read_unaligned(),
                    start.add(1 + size_of::<usize>()),
                ),
                len => (usize::from(len), start.add(1)),
            };
            std::str::from_utf8_unchecked(std::slice::from_raw_parts(text, len))
        }
    }
}

/// The writing side of a [`Store`].
#[derive(Default)]
pub struct Appender {
    /// The unused end of the last chunk.
    spare: &'static mut [u8],
    pub bytes: usize,
}

impl Appender {
    pub fn set(&mut self, store: &Store, number: usize, text: &str) {
        let entry = match u8::try_from(text.len()) {
            Ok(len) if len < LONG => {
                let entry = self.take(1 + text.len());
                entry[0] = len;
                entry[1..].copy_from_slice(text.as_bytes());
                entry
            }
            _ => {
                self.bytes += text.len();
                [&[LONG][..], &text.len().to_ne_bytes(), text.as_bytes()].concat().leak()
            }
        };
        while store.0.count() <= number / PAGE_TEXTS {
            store.0.push(Box::new(std::array::from_fn(|_| AtomicPtr::default())));
            self.bytes += size_of::<Page>();
        }
        store.0[number / PAGE_TEXTS][number % PAGE_TEXTS]
            .store(entry.as_mut_ptr(), Ordering::Release);
    }

    fn take(&mut self, len: usize) -> &'static mut [u8] {
        if self.spare.len() < len {
            self.spare = vec![0; CHUNK_BYTES].leak();
            self.bytes += CHUNK_BYTES;
        }
        let (taken, rest) = std::mem::take(&mut self.spare).split_at_mut(len);
        self.spare = rest;
        taken
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn texts_of_every_length_come_back() {
        let (store, mut appender) = (Store::new(), Appender::default());
        let text = |number: usize| "é".repeat(number % 300 / 2) + &"x".repeat(number % 2);
        (0..3000).for_each(|number| appender.set(&store, number, &text(number)));
        assert!((0..3000).all(|number| store.get(number) == text(number)));
        assert_eq!([store.get(3001), store.get(1 << 20)], ["", ""]);
    }
}
