//! The append buffer under every column.
//!
//! A table must take appends in constant time while queries and subscribers hold its earlier rows.
//! So one `Buf` owns the unused tail of an allocation and writes there; clones and slices are
//! frozen views that never see that memory.
#![allow(unsafe_code)]

use std::fmt;
use std::mem::ManuallyDrop;
use std::ops::{Deref, Range};
use std::ptr::NonNull;
use std::sync::Arc;

use rayon::prelude::*;

use super::{MORSEL_ROWS, memory};
use crate::error::{Result, error};

/// A count with no weak part, so that the last view can tell that it is with a plain read.
type Shared<T> = triomphe::Arc<T>;

/// The memory that views share. It keeps no length: elements are `Copy`, so none needs dropping.
struct Allocation<T> {
    base: NonNull<T>,
    capacity: usize,
    /// Whose memory it is, unless it was a `Vec<T>`'s. Lent memory is never written.
    lender: Option<Arc<dyn Send + Sync>>,
}

impl<T> Drop for Allocation<T> {
    fn drop(&mut self) {
        if self.lender.is_none() {
            // SAFETY: `base` and `capacity` were taken from a `Vec<T>` that was not dropped.
            drop(unsafe { Vec::from_raw_parts(self.base.as_ptr(), 0, self.capacity) });
        }
    }
}

/// A growable view of shared elements.
///
/// Invariants: `start..start + len` is initialised, and is not written while the allocation is
/// shared or lent. The `spare` elements after it lie inside the allocation, and no other `Buf` can
/// read or write them.
pub struct Buf<T> {
    allocation: Option<Shared<Allocation<T>>>,
    start: NonNull<T>,
    len: usize,
    spare: usize,
}

// SAFETY: shared memory is only read; writes need `&mut Buf` and go to memory that no other `Buf`
// sees.
unsafe impl<T: Send + Sync> Send for Allocation<T> {}
unsafe impl<T: Send + Sync> Sync for Allocation<T> {}
unsafe impl<T: Send + Sync> Send for Buf<T> {}
unsafe impl<T: Send + Sync> Sync for Buf<T> {}

impl<T: Copy> Buf<T> {
    /// A view of elements that `lender` owns, which it keeps alive. A write copies them first.
    /// `held` is how many elements would fit all the memory that the lender keeps.
    pub fn lent(lender: impl AsRef<[T]> + Send + Sync + 'static, held: usize) -> Buf<T> {
        // The `Arc` keeps the lender in one place and gives no mutable access, so the slice stays
        // valid and unchanged for as long as the allocation lives.
        let lender = Arc::new(lender);
        let values: &[T] = (*lender).as_ref();
        let (base, len) = (NonNull::from(values).cast(), values.len());
        if len == 0 {
            return Buf::default();
        }
        let allocation = Allocation { base, capacity: held, lender: Some(lender) };
        Buf { allocation: Some(Shared::new(allocation)), start: base, len, spare: 0 }
    }

    /// A view of some elements. Panics if the range is out of bounds.
    #[inline]
    pub fn slice(&self, range: Range<usize>) -> Buf<T> {
        let len = self[range.clone()].len();
        if len == 0 {
            return Buf::default();
        }
        // SAFETY: the indexing above proved that the range lies inside this view.
        Buf {
            allocation: self.allocation.clone(),
            start: unsafe { self.start.add(range.start) },
            len,
            spare: 0,
        }
    }

    pub fn capacity(&self) -> usize {
        self.len + self.spare
    }

    /// The address of the allocation, if holding this view keeps much more memory than the view
    /// shows.
    pub(super) fn larger_allocation(&self) -> Option<usize> {
        let allocation = self.allocation.as_ref()?;
        (allocation.capacity / 2 > self.len).then(|| allocation.base.addr().get())
    }

    /// Makes room, so that appending `additional` elements cannot fail.
    #[inline]
    pub fn reserve(&mut self, additional: usize) -> Result<()> {
        if additional <= self.spare { Ok(()) } else { self.grow(additional) }
    }

    #[cold]
    fn grow(&mut self, additional: usize) -> Result<()> {
        self.reclaim_tail();
        if additional <= self.spare {
            return Ok(());
        }
        let needed = self.len.saturating_add(additional);
        memory::check(needed.saturating_mul(size_of::<T>()))?;
        let doubled = needed.max(self.len * 2).max(4);
        let capacity = if memory::check(doubled * size_of::<T>()).is_ok() {
            doubled
        } else {
            needed + self.len / 16
        };
        let mut values = Vec::new();
        values
            .try_reserve_exact(capacity)
            .map_err(|_| error!("out of memory: cannot allocate {capacity} elements"))?;
        values.extend_from_slice(self);
        *self = values.into();
        Ok(())
    }

    /// The last view of an allocation that is not lent may write anywhere after its end.
    fn reclaim_tail(&mut self) {
        if let Some(allocation) = self.allocation.as_mut().and_then(Shared::get_mut)
            && allocation.lender.is_none()
        {
            // SAFETY: `start` points into the allocation that begins at `base`.
            let offset = unsafe { self.start.offset_from_unsigned(allocation.base) };
            self.spare = allocation.capacity - offset - self.len;
        }
    }

    /// Whether an append would keep the present allocation, or at least not copy one that others
    /// still use.
    pub fn owns_tail(&mut self) -> bool {
        self.spare > 0 || self.is_unique()
    }

    /// Whether the memory is this view's alone.
    fn is_unique(&mut self) -> bool {
        self.allocation.as_mut().is_none_or(|allocation| {
            Shared::get_mut(allocation).is_some_and(|own| own.lender.is_none())
        })
    }

    #[inline]
    pub fn push(&mut self, value: T) -> Result<()> {
        self.extend_from_slice(&[value])
    }

    #[inline]
    pub fn extend_from_slice(&mut self, values: &[T]) -> Result<()> {
        self.reserve(values.len())?;
        // SAFETY: `reserve` left that many spare elements, which nothing else can borrow.
        unsafe {
            std::ptr::copy_nonoverlapping(
                values.as_ptr(),
                self.start.add(self.len).as_ptr(),
                values.len(),
            )
        };
        self.len += values.len();
        self.spare -= values.len();
        Ok(())
    }

    /// Appends without an intermediate `Vec`.
    #[inline]
    pub fn extend(&mut self, values: impl ExactSizeIterator<Item = T>) -> Result<()> {
        let count = values.len();
        self.reserve(count)?;
        let mut written = 0;
        for value in values.take(count) {
            // SAFETY: `written < count <= spare`.
            unsafe { self.start.add(self.len + written).write(value) };
            written += 1;
        }
        self.len += written;
        self.spare -= written;
        Ok(())
    }

    /// Drops the first elements and keeps the tail. Panics if there are fewer.
    pub fn drop_front(&mut self, count: usize) {
        self.len = self[count..].len();
        // SAFETY: the indexing above proved that `count` elements lie inside this view.
        self.start = unsafe { self.start.add(count) };
    }

    pub fn truncate(&mut self, len: usize) {
        if len < self.len {
            // Other views may still read the elements that were cut off.
            (self.len, self.spare) = (len, 0);
            self.reclaim_tail();
        }
    }

    /// The elements for overwriting, copied first if another view shares them.
    #[inline]
    pub fn make_mut(&mut self) -> &mut [T] {
        if !self.is_unique() {
            *self = self.to_vec().into();
        }
        // SAFETY: the elements are initialised, and no other view of the allocation exists.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

/// As `collect`, but the loop is always inlined, so that it is compiled for the caller's registers.
#[inline(always)]
pub fn collect_inline<T>(mut items: impl ExactSizeIterator<Item = T>) -> Vec<T> {
    let (mut values, mut len) = (Vec::with_capacity(items.len()), 0);
    for place in &mut values.spare_capacity_mut()[..items.len()] {
        let Some(item) = items.next() else { break };
        place.write(item);
        len += 1;
    }
    // SAFETY: the first `len` elements have been written.
    unsafe { values.set_len(len) };
    values
}

/// As `str::from_utf8`, whose call costs more than the check of a short ASCII text.
#[inline(always)]
pub(super) fn as_utf8(bytes: &[u8]) -> Option<&str> {
    let word = |at: usize| bytemuck::pod_read_unaligned::<u64>(&bytes[at..at + 8]);
    // Four words that may overlap cover the usual lengths, with no loop to mispredict.
    let is_ascii = match bytes.len() {
        len @ 8..=32 => {
            let last = len - 8;
            (word(0) | word(last.min(8)) | word(last.min(16)) | word(last)) & 0x8080_8080_8080_8080
                == 0
        }
        _ => bytes.is_ascii(),
    };
    if is_ascii {
        // SAFETY: ASCII is UTF-8.
        return Some(unsafe { std::str::from_utf8_unchecked(bytes) });
    }
    std::str::from_utf8(bytes).ok()
}

/// Asks for the memory of `values[index]` ahead of its use. The index may be out of range.
#[inline(always)]
pub fn prefetch<T>(values: &[T], index: usize) {
    let address = values.as_ptr().wrapping_add(index);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is only a hint and never faults, and every x86-64 processor has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    let _ = address;
}

/// Parts of the given lengths, made on every core and laid end to end. `None` if any fails or
/// has another length.
pub fn from_parts<T: Copy + Send + Sync>(
    lens: &[usize],
    part: &(dyn Fn(usize) -> Option<Buf<T>> + Sync),
) -> Option<Vec<T>> {
    let len = lens.iter().sum();
    let mut values = memory::try_vec(len).ok()?;
    let mut rest = values.spare_capacity_mut();
    let places: Vec<_> =
        lens.iter().map(|&len| rest.split_off_mut(..len)).collect::<Option<_>>()?;
    places.into_par_iter().enumerate().try_for_each(|(index, place)| {
        let part = part(index).filter(|part| part.len() == place.len())?;
        place.write_copy_of_slice(&part);
        Some(())
    })?;
    // SAFETY: the places cover the first `len` elements, and each has been written whole.
    unsafe { values.set_len(len) };
    Some(values)
}

/// `each` of every item and its index, on every core. Unlike a parallel `collect`, the loop checks
/// nothing for each item.
pub(super) fn map_in_morsels<A: Sync, T: Copy + Send>(
    items: &[A],
    each: impl Fn(usize, &A) -> T + Copy + Sync,
) -> Vec<T> {
    let mut values = Vec::with_capacity(items.len());
    let places = values.spare_capacity_mut()[..items.len()].par_chunks_mut(MORSEL_ROWS);
    places.zip(items.par_chunks(MORSEL_ROWS)).enumerate().for_each(|(morsel, (places, items))| {
        // A copy of what it captures can stay in registers.
        let (own, first) = (each, morsel * MORSEL_ROWS);
        for (offset, (place, item)) in places.iter_mut().zip(items).enumerate() {
            place.write(own(first + offset, item));
        }
    });
    // SAFETY: each item has had its place written.
    unsafe { values.set_len(items.len()) };
    values
}

impl<T> Default for Buf<T> {
    fn default() -> Buf<T> {
        Buf { allocation: None, start: NonNull::dangling(), len: 0, spare: 0 }
    }
}

impl<T: Copy> From<Vec<T>> for Buf<T> {
    fn from(values: Vec<T>) -> Buf<T> {
        let mut values = ManuallyDrop::new(values);
        let (len, capacity) = (values.len(), values.capacity());
        match NonNull::new(values.as_mut_ptr()) {
            Some(base) if capacity > 0 => Buf {
                allocation: Some(Shared::new(Allocation { base, capacity, lender: None })),
                start: base,
                len,
                spare: capacity - len,
            },
            _ => Buf::default(),
        }
    }
}

impl<T: Copy> FromIterator<T> for Buf<T> {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Buf<T> {
        Vec::from_iter(values).into()
    }
}

impl<T: Copy> Clone for Buf<T> {
    #[inline]
    fn clone(&self) -> Buf<T> {
        self.slice(0..self.len)
    }
}

impl<T> Deref for Buf<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: by the invariants, these elements are initialised and nothing writes them.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl<T: fmt::Debug> fmt::Debug for Buf<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self[..].fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;

    #[test]
    fn views_behave_like_independent_vectors() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
        let mut live: Vec<(Buf<u32>, Vec<u32>)> = vec![Default::default()];
        for step in 0..20_000 {
            let chosen = rng.random_range(0..live.len());
            let crowded = live.len() > 5;
            let (buf, model) = &mut live[chosen];
            let at = rng.random_range(0..=model.len());
            match rng.random_range(0..7) {
                0 | 1 => {
                    buf.push(step).unwrap();
                    model.push(step);
                }
                2 => {
                    buf.extend(step..step + 3).unwrap();
                    model.extend(step..step + 3);
                }
                3 => {
                    buf.truncate(at);
                    model.truncate(at);
                }
                4 if at < model.len() => (buf.make_mut()[at], model[at]) = (step, step),
                _ if crowded => drop(live.swap_remove(chosen)),
                _ => {
                    let range = rng.random_range(0..=at)..at;
                    let view = (buf.slice(range.clone()), model[range].to_vec());
                    live.push(view);
                }
            }
            assert!(live.iter().all(|(buf, model)| buf[..] == model[..]), "step {step}");
        }
    }

    #[test]
    fn lent_memory_is_read_in_place_and_never_written() {
        let owner: Arc<[u32]> = Arc::new([1, 2, 3]);
        let lent = || Buf::lent(owner.clone(), 100);
        assert_eq!(lent().as_ptr(), owner.as_ptr());
        let (mut changed, mut extended, mut cut) = (lent(), lent(), lent());
        changed.make_mut()[0] = 9;
        extended.push(4).unwrap();
        cut.truncate(1);
        cut.push(7).unwrap();
        assert_eq!(
            (&changed[..], &extended[..], &cut[..]),
            (&[9, 2, 3][..], &[1, 2, 3, 4][..], &[1, 7][..])
        );
        assert_eq!((&owner[..], Arc::strong_count(&owner)), (&[1, 2, 3][..], 1));
    }

    #[test]
    fn an_append_beside_a_reader_does_not_copy() {
        let mut buf = Buf::from(vec![1, 2]);
        buf.reserve(8).unwrap();
        let reader = buf.clone();
        buf.push(3).unwrap();
        assert_eq!((buf.as_ptr(), &reader[..]), (reader.as_ptr(), &[1, 2][..]));
    }
}
