//! The memory limit. A size that comes from a script must give an error, where Rust's default is to
//! abort.

use std::cell::Cell;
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

/// A limit of one session's own, within the process's. It needs the allocator
/// [`Budgeting`](super::allocator::Budgeting).
pub struct Budget {
    limit: usize,
    pub(super) in_use: AtomicIsize,
}

thread_local! {
    /// What this thread's allocations are charged to.
    pub(super) static BUDGET: Cell<Option<&'static Budget>> = const { Cell::new(None) };
}

impl Budget {
    /// It is never freed, because blocks that point to it may outlive their session.
    pub fn new(limit: usize) -> &'static Budget {
        Box::leak(Box::new(Budget { limit, in_use: AtomicIsize::new(0) }))
    }

    pub fn current() -> Option<&'static Budget> {
        BUDGET.get()
    }

    /// Charges what `work` allocates on this thread to a budget.
    pub fn charge<T>(budget: Option<&'static Budget>, work: impl FnOnce() -> T) -> T {
        let before = BUDGET.replace(budget);
        let result = work();
        BUDGET.set(before);
        result
    }

    fn in_use(&self) -> usize {
        self.in_use.load(Relaxed).max(0) as usize
    }
}

/// Makes work for another thread count against this thread's budget.
pub fn on_same_budget<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    let budget = Budget::current();
    move || Budget::charge(budget, work)
}

pub fn process_limit() -> usize {
    if LIMIT.load(Relaxed) == 0 {
        set_limit(default_limit());
    }
    LIMIT.load(Relaxed)
}

fn process_in_use() -> usize {
    IN_USE.load(Relaxed).max(0) as usize
}

pub fn limit() -> usize {
    Budget::current().map_or(usize::MAX, |budget| budget.limit).min(process_limit())
}

/// Bytes on the heap, to within a few pages for each thread. Zero in a program with another global
/// allocator.
pub fn in_use() -> usize {
    Budget::current().map_or_else(process_in_use, Budget::in_use)
}

/// How many more bytes may be used.
pub fn spare() -> usize {
    limit().saturating_sub(in_use()).min(process_limit().saturating_sub(process_in_use()))
}

/// Fails if `bytes` more would pass the limit. `check(0)` is cheap enough to call in every loop.
#[inline]
pub fn check(bytes: usize) -> Result<()> {
    let within = |in_use: usize, limit: usize| match in_use.saturating_add(bytes) {
        needed if needed > limit => Err(exhausted(needed, limit)),
        _ => Ok(()),
    };
    if let Some(budget) = Budget::current() {
        within(budget.in_use(), budget.limit)?;
    }
    within(process_in_use(), process_limit())
}

#[cold]
fn exhausted(needed: usize, limit: usize) -> Error {
    let mut cause = format!(
        "out of memory: this needs {} MiB, and the limit is {} MiB",
        needed >> 20,
        limit >> 20
    );
    if symbols::bytes() >= process_limit() / 4 {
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

/// Reads a size such as `512M` or `4GiB`.
pub fn parse_size(text: &str) -> Result<usize, String> {
    let (number, unit) =
        text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len()));
    let power = ["", "K", "M", "G", "T"].iter().position(|known| {
        *known == unit.to_uppercase().trim_end_matches('B').trim_end_matches('I')
    });
    match (number.trim().parse::<f64>(), power) {
        (Ok(number), Some(power)) if number > 0.0 => {
            Ok((number * 1024_f64.powi(power as i32)) as usize)
        }
        _ => Err("expected a positive size, such as 512M or 4G".into()),
    }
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
