//! A radix sort by the leading bits of keys, for as many as a cross-section of a market has. The
//! counts and the items stay in the cache, and no branch depends on the data.

const DIGIT_BITS: u32 = 11;
const DIGITS: usize = 1 << DIGIT_BITS;

/// How many bits it sorts by.
pub const BITS: u32 = 2 * DIGIT_BITS;

/// Fewer items would not repay clearing the counts, and of more, too many would share their bits.
pub fn suits(len: usize) -> bool {
    (256..=1 << 16).contains(&len)
}

/// Sorts stably by the [`BITS`] bits above the lowest `skipped`.
pub fn sort(items: &mut [u64], skipped: u32) {
    let low = |item: u64| (item >> skipped) as usize % DIGITS;
    let high = |item: u64| (item >> (skipped + DIGIT_BITS)) as usize % DIGITS;
    let (mut low_starts, mut high_starts) = ([0_u32; DIGITS], [0_u32; DIGITS]);
    for &item in &*items {
        low_starts[low(item)] += 1;
        high_starts[high(item)] += 1;
    }
    let mut next = (0, 0);
    for (low, high) in low_starts.iter_mut().zip(&mut high_starts) {
        ((*low, *high), next) = (next, (next.0 + *low, next.1 + *high));
    }
    let mut halfway = vec![0; items.len()];
    distribute(items, &mut halfway, &mut low_starts, low);
    distribute(&halfway, items, &mut high_starts, high);
}

#[inline]
fn distribute(
    from: &[u64],
    to: &mut [u64],
    starts: &mut [u32; DIGITS],
    digit: impl Fn(u64) -> usize,
) {
    for &item in from {
        let start = &mut starts[digit(item)];
        to[*start as usize] = item;
        *start += 1;
    }
}
