//! Ranks and quantiles in short windows. Comparing a value with all the others, several to a
//! register, takes less time than keeping them in order for a search.

use super::compute_type::{ComputeType, Row};
use super::moments::null_if;
use super::order::{Quantile, Ranking};
use crate::column::vectorised;
use crate::kernels::elementwise::zip;

/// Plain comparisons misplace NaN, and would count the nulls above minus infinity.
pub fn suits<T: ComputeType>(rows: &[T], length: usize) -> bool {
    T::FITS && length <= 256 && rows.iter().fold(true, |all, row| all & (*row >= T::null()))
}

/// The rank of each row among the last `length`.
pub fn ranks<T: ComputeType>(rows: &[T], length: usize, ranking: Ranking) -> Vec<f64> {
    let is_ignored = move |row: &T| ranking.ignore_nulls & row.is_null();
    // How many rows each is ranked among, or 0 if it has no rank.
    let mut totals: Vec<i32> = vec![0; rows.len()];
    let mut total = 0;
    for (at, (row, place)) in rows.iter().zip(&mut totals).enumerate() {
        total += i32::from(!is_ignored(row))
            - i32::from(at >= length && !is_ignored(&rows[at - length]));
        *place = if is_ignored(row) { 0 } else { total };
    }
    let mut counts = vec![0; rows.len()];
    count_rivals(rows, length, &mut counts);
    zip(&counts, &totals, move |count, total| {
        let (above, tied) = (f64::from(count as i32), f64::from((count >> 32) as i32) + 1.0);
        null_if(total == 0, ranking.of_newest(f64::from(total) - above - tied, tied, total.into()))
    })
}

vectorised! {
    /// Of the `length - 1` rows before each: in the low half of its count how many are greater, and
    /// in the high half how many are equal.
    fn count_rivals<T: ComputeType>(rows: &[T], length: usize, counts: &mut [u64]) {
        const CACHED: usize = 1024;
        for start in (0..rows.len()).step_by(CACHED) {
            let end = rows.len().min(start + CACHED);
            for back in 1..length.min(end) {
                let first = start.max(back);
                let pairs = rows[first..end].iter().zip(&rows[first - back..]);
                for (count, (row, rival)) in counts[first..end].iter_mut().zip(pairs) {
                    *count += u64::from(rival > row) | u64::from(rival == row) << 32;
                }
            }
        }
    }
}

vectorised! {
    /// A quantile of each row and the `length - 1` before it.
    pub fn quantiles(rows: &[f64], length: usize, quantile: Quantile) -> Vec<f64> {
        let (mut sorted, mut results) = (Vec::<f64>::new(), Vec::with_capacity(rows.len()));
        for (at, &new) in rows.iter().enumerate() {
            let old = at.checked_sub(length).map_or(f64::null(), |gone| rows[gone]);
            let (mut old_place, mut new_place) = (0, 0);
            for &value in &sorted {
                old_place += usize::from(value < old);
                new_place += usize::from(value <= new);
            }
            if !new.is_null() {
                sorted.insert(new_place, new);
            }
            if !old.is_null() {
                sorted.remove(old_place + usize::from(!new.is_null() & (new < old)));
            }
            results.push(quantile.pick(sorted.len(), |rank| sorted[rank]));
        }
        results
    }
}
