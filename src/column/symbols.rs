//! The process's one dictionary of SYMBOL texts.
//!
//! Equal text has an equal code in every column, so appends, joins and groups never translate
//! between dictionaries. The price is that a text, once a symbol, stays in memory: codes are plain
//! numbers in columns, keys and scalars, and counting their uses would slow all of those. Codes
//! follow arrival, so order always compares the text.

mod store;

use std::sync::LazyLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use ahash::{AHashMap, RandomState};
use hashbrown::HashTable;
use parking_lot::Mutex;
use store::{Appender, Store};

use super::memory::{self, Budget};
use crate::error::{Result, bail};

/// The code of the empty text, which is the null.
pub const NULL: u32 = 0;

static TEXTS: Store = Store::new();
static COUNT: AtomicUsize = AtomicUsize::new(1);
static BYTES: AtomicUsize = AtomicUsize::new(0);
static DICTIONARY: LazyLock<Mutex<Dictionary>> = LazyLock::new(Mutex::default);

#[derive(Default)]
struct Dictionary {
    codes: HashTable<u32>,
    hasher: RandomState,
    appender: Appender,
}

#[inline]
pub fn text(code: u32) -> &'static str {
    TEXTS.get(code as usize)
}

/// One more than the greatest code.
pub fn count() -> usize {
    COUNT.load(Relaxed)
}

/// The memory that the dictionary takes.
pub fn bytes() -> usize {
    BYTES.load(Relaxed)
}

/// The most that it may take. The rest of the memory limit lets the process go on after a refusal.
pub fn limit() -> usize {
    memory::process_limit() / 10 * 9
}

pub fn intern(text: &str) -> Result<u32> {
    let mut dictionary = DICTIONARY.lock();
    let hash = dictionary.hasher.hash_one(text);
    // The dictionary is the process's, so no session's budget pays for its growth.
    dictionary
        .find(hash, text)
        .map_or_else(|| Budget::charge(None, || dictionary.add(hash, text)), Ok)
}

/// The code of a text that is already a symbol.
pub fn find(text: &str) -> Option<u32> {
    let dictionary = DICTIONARY.lock();
    dictionary.find(dictionary.hasher.hash_one(text), text)
}

impl Dictionary {
    fn find(&self, hash: u64, wanted: &str) -> Option<u32> {
        if wanted.is_empty() {
            Some(NULL)
        } else {
            self.codes.find(hash, |&code| text(code) == wanted).copied()
        }
    }

    fn add(&mut self, hash: u64, new: &str) -> Result<u32> {
        let Dictionary { codes, hasher, appender } = self;
        let (code, growth) = (
            count(),
            if codes.len() == codes.capacity() { 2 * codes.allocation_size() } else { 0 },
        );
        if bytes() + growth + new.len() > limit() || code > memory::MAX_ROWS {
            bail!(
                "too many distinct SYMBOL values: {} of them fill the {} MiB that they may take, \
                 and they are never freed; use STRING for values that seldom repeat",
                code - 1,
                limit() >> 20
            );
        }
        appender.set(&TEXTS, code, new);
        codes.insert_unique(hash, code as u32, |&code| hasher.hash_one(text(code)));
        COUNT.store(code + 1, Relaxed);
        BYTES.store(appender.bytes + codes.allocation_size(), Relaxed);
        Ok(code as u32)
    }
}

/// The codes of texts that one reader has met, so that it seldom locks the dictionary.
#[derive(Default)]
pub struct Recent {
    /// Most symbols are short enough to be compared as one number.
    short: AHashMap<u64, u32>,
    long: AHashMap<&'static [u8], u32>,
}

impl Recent {
    /// The code of the first `len` bytes, which must be UTF-8. Those after them let a short text be
    /// loaded in one go.
    #[inline(always)]
    pub fn intern_start(&mut self, bytes: &[u8], len: usize) -> Result<u32> {
        let new = || intern(&String::from_utf8_lossy(&bytes[..len]));
        if len < 8 {
            let word = bytes
                .first_chunk()
                .copied()
                .unwrap_or_else(|| std::array::from_fn(|at| *bytes.get(at).unwrap_or(&0)));
            let key = u64::from_le_bytes(word) & ((1 << (8 * len)) - 1) | (len as u64) << 56;
            if let Some(&code) = self.short.get(&key) {
                return Ok(code);
            }
            let code = new()?;
            self.short.insert(key, code);
            return Ok(code);
        }
        if let Some(&code) = self.long.get(&bytes[..len]) {
            return Ok(code);
        }
        let code = new()?;
        self.long.insert(text(code).as_bytes(), code);
        Ok(code)
    }
}
