//! The command's allocator: mimalloc, with a count of the bytes in use.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;

use mimalloc::MiMalloc;

use super::memory::IN_USE;

/// The allocator that the memory limit depends on.
pub struct Counting;

/// Threads publish their count in steps, so that small allocations touch no shared cache line.
const STEP: isize = 32 << 10;

/// Added to a thread's count before its first allocation and after its end, so that each of those
/// publishes.
const UNBUFFERED: isize = isize::MIN / 2;

thread_local! {
    static UNPUBLISHED: Cell<isize> = const { Cell::new(UNBUFFERED) };
    static END: PublishAtEnd = const { PublishAtEnd };
}

/// Without it, a server's count would drift with each connection.
struct PublishAtEnd;

impl Drop for PublishAtEnd {
    fn drop(&mut self) {
        publish(UNPUBLISHED.get());
    }
}

#[inline]
fn count(change: isize) {
    let total = UNPUBLISHED.get().wrapping_add(change);
    if -STEP < total && total < STEP {
        UNPUBLISHED.set(total);
    } else {
        publish(total);
    }
}

#[cold]
fn publish(change: isize) {
    let next = END.try_with(|_| 0).unwrap_or(UNBUFFERED);
    let change = if UNPUBLISHED.replace(next) == UNBUFFERED {
        change.wrapping_sub(UNBUFFERED)
    } else {
        change
    };
    tune(IN_USE.fetch_add(change, Relaxed).wrapping_add(change));
}

/// Clearing a few huge pages would take as long as all the rest of a small script, so they wait
/// until the heap is large.
#[cfg(target_os = "linux")]
fn tune(in_use: isize) {
    use std::sync::atomic::AtomicU8;

    const LARGE: isize = 4 << 20;
    const UNTOUCHED: u8 = 0;
    const HELD_BACK: u8 = 1;
    const SETTLED: u8 = 2;
    static STATE: AtomicU8 = AtomicU8::new(UNTOUCHED);
    // SAFETY: these options of `prctl` take only numbers.
    let prctl = |option, value: libc::c_ulong| unsafe {
        libc::prctl(option, value, 0_usize, 0_usize, 0_usize)
    };
    match STATE.load(Relaxed) {
        UNTOUCHED => {
            // If whoever started the process has turned them off, they stay off.
            let is_held =
                prctl(libc::PR_GET_THP_DISABLE, 0) == 0 && prctl(libc::PR_SET_THP_DISABLE, 1) == 0;
            STATE.store(if is_held { HELD_BACK } else { SETTLED }, Relaxed);
        }
        HELD_BACK if in_use > LARGE => {
            prctl(libc::PR_SET_THP_DISABLE, 0);
            STATE.store(SETTLED, Relaxed);
        }
        _ => {}
    }
}

#[cfg(not(target_os = "linux"))]
fn tune(_in_use: isize) {}

impl Counting {
    /// Keeps freed memory for ten seconds instead of one: a page from the system costs many times
    /// one that is reused.
    pub fn keep_freed_memory() {
        mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 10_000);
    }
}

#[inline]
fn counted(change: isize, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
    count(change);
    let block = allocate();
    if block.is_null() {
        count(-change);
    }
    block
}

// SAFETY: every method hands its arguments unchanged to mimalloc, which has the same contract.
unsafe impl GlobalAlloc for Counting {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        counted(layout.size() as isize, || unsafe { MiMalloc.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        counted(layout.size() as isize, || unsafe { MiMalloc.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        counted(size as isize - layout.size() as isize, || unsafe {
            MiMalloc.realloc(block, layout, size)
        })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        unsafe { MiMalloc.dealloc(block, layout) }
    }
}
