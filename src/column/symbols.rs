//! The process's one dictionary of SYMBOL texts.
//!
//! Equal text has an equal code in every column, so appends, joins and groups never translate between dictionaries.
//! The price is that a text, once a symbol, stays in memory. Codes follow arrival, so order always compares the text.

use std::sync::LazyLock;

use ahash::AHashMap;
use parking_lot::Mutex;

/// The code of the empty text, which is the null.
pub const NULL: u32 = 0;

static TEXTS: LazyLock<boxcar::Vec<&'static str>> = LazyLock::new(|| boxcar::vec![""]);
static CODES: LazyLock<Mutex<AHashMap<&'static str, u32>>> = LazyLock::new(|| Mutex::new([("", NULL)].into()));

#[inline]
pub fn text(code: u32) -> &'static str {
    TEXTS.get(code as usize).copied().unwrap_or("")
}

/// One more than the greatest code.
pub fn count() -> usize {
    TEXTS.count()
}

pub fn intern(text: &str) -> u32 {
    let mut codes = CODES.lock();
    if let Some(&code) = codes.get(text) {
        return code;
    }
    let text: &'static str = Box::leak(text.into());
    let code = TEXTS.push(text) as u32;
    codes.insert(text, code);
    code
}

/// The code of a text that is already a symbol.
pub fn find(text: &str) -> Option<u32> {
    CODES.lock().get(text).copied()
}

/// The codes of texts that one reader has met, so that it seldom locks the dictionary.
#[derive(Default)]
pub struct Recent {
    /// Most symbols are short enough to be compared as one number.
    short: AHashMap<u64, u32>,
    long: AHashMap<&'static [u8], u32>,
}

impl Recent {
    /// The code of the first `len` bytes, which must be UTF-8. Those after them let a short text be loaded in one go.
    #[inline(always)]
    pub fn intern_start(&mut self, bytes: &[u8], len: usize) -> u32 {
        let new = || intern(&String::from_utf8_lossy(&bytes[..len]));
        if len < 8 {
            let word =
                bytes.first_chunk().copied().unwrap_or_else(|| std::array::from_fn(|at| *bytes.get(at).unwrap_or(&0)));
            let key = u64::from_le_bytes(word) & ((1 << (8 * len)) - 1) | (len as u64) << 56;
            return self.short.get(&key).copied().unwrap_or_else(|| *self.short.entry(key).or_insert_with(new));
        }
        self.long.get(&bytes[..len]).copied().unwrap_or_else(|| {
            let code = new();
            self.long.insert(text(code).as_bytes(), code);
            code
        })
    }
}
