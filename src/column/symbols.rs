//! The process's one dictionary of SYMBOL texts.
//!
//! Equal text has an equal code in every column, so appends, joins and groups never translate between dictionaries.
//! The price is that a text, once a symbol, stays in memory. Codes follow arrival, so order always compares the text.

use std::sync::LazyLock;

use ahash::AHashMap;
use parking_lot::{Mutex, MutexGuard};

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
    Interner::lock().intern(text)
}

/// The code of a text that is already a symbol.
pub fn find(text: &str) -> Option<u32> {
    CODES.lock().get(text).copied()
}

/// The dictionary, locked once for a whole column. Do not call [`intern`] or [`find`] while holding one.
pub struct Interner(MutexGuard<'static, AHashMap<&'static str, u32>>);

impl Interner {
    pub fn lock() -> Interner {
        Interner(CODES.lock())
    }

    pub fn intern(&mut self, text: &str) -> u32 {
        if let Some(&code) = self.0.get(text) {
            return code;
        }
        let text: &'static str = Box::leak(text.into());
        let code = TEXTS.push(text) as u32;
        self.0.insert(text, code);
        code
    }
}
