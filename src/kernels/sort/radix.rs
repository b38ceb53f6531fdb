//! A radix sort by the leading bits of keys, for as many as a cross-section of a market has. The
//! counts and the items stay in the cache, and no branch depends on the data.

const DIGIT_BITS: u32 = 9;
const DIGITS: usize = 1 << DIGIT_BITS;
const PASSES: usize = 3;

/// How many bits it sorts by. For doubles of either sign, those are fifteen after the exponent.
pub const BITS: u32 = PASSES as u32 * DIGIT_BITS;

/// Fewer items would not repay clearing the counts, and of more, too many would share their bits.
pub fn suits(len: usize) -> bool {
    (256..=1 << 16).contains(&len)
}

/// Sorts stably by the [`BITS`] bits above the lowest `skipped`.
pub fn sort(items: &mut Vec<u64>, skipped: u32) {
    let digit =
        |item: u64, pass: usize| (item >> (skipped + pass as u32 * DIGIT_BITS)) as usize % DIGITS;
    let mut counts = [[0_u32; DIGITS]; PASSES];
    for &item in &*items {
        for (pass, counts) in counts.iter_mut().enumerate() {
            counts[digit(item, pass)] += 1;
        }
    }
    let mut moved = vec![0; items.len()];
    for (pass, starts) in counts.iter_mut().enumerate() {
        let mut next = 0;
        for start in &mut *starts {
            (*start, next) = (next, next + *start);
        }
        for &item in &*items {
            let start = &mut starts[digit(item, pass)];
            moved[*start as usize] = item;
            *start += 1;
        }
        std::mem::swap(items, &mut moved);
    }
}
