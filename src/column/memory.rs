//! The memory limit. A size that comes from a script must give an error, where Rust's default is to
//! abort.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicIsize, AtomicUsize};

use super::symbols;
use crate::error::{Error, ErrorKind, Result, bail, error};

/// Row numbers are `u32` in kernels and INT in scripts.
pub const MAX_ROWS: usize = i32::MAX as usize;

pub(super) static IN_USE: AtomicIsize = AtomicIsize::new(0);
/// Zero until it is set or first needed.
static LIMIT: AtomicUsize = AtomicUsize::new(0);

/// Sets the limit for the whole process.
pub fn set_limit(bytes: usize) {
    LIMIT.store(bytes.max(1), Relaxed);
}

pub fn limit() -> usize {
    if LIMIT.load(Relaxed) == 0 {
        set_limit(default_limit());
    }
    LIMIT.load(Relaxed)
}

/// Bytes on the heap, to within a few pages for each thread. Zero in a program with another global
/// allocator.
pub fn in_use() -> usize {
    IN_USE.load(Relaxed).max(0) as usize
}

/// How many more bytes may be used.
pub fn spare() -> usize {
    limit().saturating_sub(in_use())
}

/// Fails if `bytes` more would pass the limit. `check(0)` is cheap enough to call in every loop.
#[inline]
pub fn check(bytes: usize) -> Result<()> {
    let needed = in_use().saturating_add(bytes);
    if needed > limit() {
        return Err(exhausted(needed));
    }
    Ok(())
}

#[cold]
fn exhausted(needed: usize) -> Error {
    let mut cause = format!(
        "out of memory: this needs {} MiB, and the limit is {} MiB",
        needed >> 20,
        limit() >> 20
    );
    if symbols::bytes() >= limit() / 4 {
        let (megabytes, count) = (symbols::bytes() >> 20, symbols::count() - 1);
        cause = format!(
            "{cause}, of which {megabytes} MiB hold {count} distinct SYMBOL values, which are \
             never freed"
        );
    }
    Error::of_kind(ErrorKind::OutOfMemory, cause)
}

/// Fails if a vector of `rows` elements of `width` bytes may not be made.
#[inline]
pub fn check_rows(rows: usize, width: usize) -> Result<()> {
    if rows > MAX_ROWS {
        bail!("a size of {rows} is too large: the limit is {MAX_ROWS} elements");
    }
    check(rows.saturating_mul(width))
}

/// How many rows to make room for when a script declares a capacity. Scripts are written for large
/// servers and ask for more than they use, so no declaration takes over an eighth of what is spare.
pub fn room_for(capacity: usize, columns: usize) -> usize {
    const WIDEST_CELL: usize = 16;
    capacity.min(spare() / 8 / WIDEST_CELL / columns.max(1)).min(i32::MAX as usize)
}

/// An empty `Vec` with room for `capacity` elements, for sizes that a script chooses.
pub fn try_vec<T>(capacity: usize) -> Result<Vec<T>> {
    check_rows(capacity, size_of::<T>())?;
    let mut values = Vec::new();
    values
        .try_reserve_exact(capacity)
        .map_err(|_| error!("out of memory: cannot allocate {capacity} elements"))?;
    Ok(values)
}

/// Most allocations are the size of an input and go unchecked, so the limit leaves room for them.
#[cfg(unix)]
#[allow(unsafe_code)]
fn default_limit() -> usize {
    let mut address_space =
        libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: `getrlimit` writes one `rlimit` through a valid pointer, and `sysconf` only reads.
    let (pages, page_size) = unsafe {
        libc::getrlimit(libc::RLIMIT_AS, &mut address_space);
        (libc::sysconf(libc::_SC_PHYS_PAGES), libc::sysconf(libc::_SC_PAGESIZE))
    };
    let physical = usize::try_from(pages.saturating_mul(page_size)).unwrap_or(usize::MAX);
    (physical / 3 * 2).min(usize::try_from(address_space.rlim_cur / 3).unwrap_or(usize::MAX))
}

#[cfg(not(unix))]
fn default_limit() -> usize {
    usize::MAX
}
