//! Sorting. Every type is first mapped to integers of the same order, so there is one sort.

pub mod leaders;
mod radix;
pub mod ranks;
mod texts;

use std::borrow::Cow;
use std::cmp::Ordering;

use super::elementwise::stored;
use super::groups::Groups;
use super::keys::is_mostly_distinct;
use super::stats::compute_type::stored_i64s;
use crate::column::{
    Column, Data, NULL_F64, NULL_I64, PARALLEL_ROWS, gather, map, map_indexed, vectorised,
    with_native,
};
use crate::error::{Result, bail};

/// Integers that order as the column's values do, with `NULL_I64` for null. For types of up to
/// eight bytes other than SYMBOL a key depends on its value alone; otherwise it is a rank within
/// this column.
pub fn order_keys(column: &Column) -> Result<Cow<'_, [i64]>> {
    let real_key = |value: f64| {
        let bits = if value.is_nan() { i64::MAX } else { (value + 0.0).to_bits() as i64 };
        if value == NULL_F64 { NULL_I64 } else { flip_negative(bits) }
    };
    match column.data() {
        Data::F32(_) | Data::F64(_) => Ok(map(&column.to_f64s()?, real_key).into()),
        Data::I128(_) | Data::Symbol(_) | Data::Text(_) => dense_ranks(column).map(Cow::Owned),
        Data::Array(_) | Data::Any(_) => {
            bail!("values of type {} have no order", column.column_type())
        }
        _ => stored_i64s(column),
    }
}

/// The bits of a negative double count the wrong way. This puts that right, and undoes itself.
fn flip_negative(bits: i64) -> i64 {
    bits ^ (bits >> 63 & i64::MAX)
}

fn dense_ranks(column: &Column) -> Result<Vec<i64>> {
    let Groups { ids, firsts } = Groups::sorted(std::slice::from_ref(column))?;
    let mut ranks: Vec<i64> = (0..firsts.len() as i64).collect();
    if firsts.first().is_some_and(|&lowest| column.is_null(lowest as usize)) {
        ranks[0] = NULL_I64;
    }
    Ok(gather(&ranks, &ids, NULL_I64))
}

pub(super) fn sort_in_place<T: Ord + Send>(items: &mut [T]) {
    fn on_threads<T: Ord + Send>(items: &mut [T], threads: usize) {
        if threads < 2 || items.len() < PARALLEL_ROWS {
            return items.sort_unstable();
        }
        let (low, _, high) = items.select_nth_unstable(items.len() / threads * (threads / 2));
        rayon::join(|| on_threads(low, threads / 2), || on_threads(high, threads.div_ceil(2)));
    }
    if items.len() < PARALLEL_ROWS {
        items.sort_unstable();
    } else if !items.is_sorted() {
        on_threads(items, rayon::current_num_threads());
    }
}

/// The rows in a stable order, by the method that suits values which seldom repeat.
pub(super) fn sort_distinct(column: &Column, ascending: bool) -> Result<Vec<u32>> {
    Ok(match column.data() {
        Data::Symbol(_) | Data::Text(_) => texts::sorted_positions(column, ascending),
        Data::I128(values) => {
            let place = |&value: &i128| if ascending { value } else { !value };
            let mut items: Vec<(i128, u32)> = values.iter().map(place).zip(0..).collect();
            sort_in_place(&mut items);
            items.into_iter().map(|(_, row)| row).collect()
        }
        _ => sorted_positions(&order_keys(column)?, ascending),
    })
}

fn sort_column(column: &Column, ascending: bool) -> Result<Vec<u32>> {
    let is_ranked = matches!(column.data(), Data::Text(_) | Data::I128(_));
    if is_ranked && is_mostly_distinct(column)? {
        return sort_distinct(column, ascending);
    }
    Ok(sorted_positions(&order_keys(column)?, ascending))
}

vectorised! {
    /// The least and the greatest key that is not null.
    fn bounds(keys: &[i64]) -> (i64, i64) {
        // Null is the least integer, so one less than it is the greatest.
        let (mut below_low, mut high) = (i64::MAX - 1, NULL_I64);
        for &key in keys {
            (below_low, high) = (below_low.min(key.wrapping_sub(1)), high.max(key));
        }
        (below_low + 1, high)
    }
}

/// The positions of `keys` in a stable order.
fn sorted_positions(keys: &[i64], ascending: bool) -> Vec<u32> {
    let (low, high) = bounds(keys);
    // Null gets the place just below the lowest key.
    let floor = low.min(high).saturating_sub(1);
    let range = high.abs_diff(floor);
    let place = |key: i64| {
        if ascending { key.max(floor).abs_diff(floor) } else { high.abs_diff(key.max(floor)) }
    };
    if keys.is_sorted_by_key(|&key| place(key)) {
        return (0..keys.len() as u32).collect();
    }
    if range < (keys.len() as u64).min(1 << 20) {
        let mut starts = vec![0_u32; range as usize + 1];
        for &key in keys {
            starts[place(key) as usize] += 1;
        }
        let mut next = 0;
        for start in &mut starts {
            (*start, next) = (next, next + *start);
        }
        let mut positions = vec![0; keys.len()];
        for (&key, position) in keys.iter().zip(0..) {
            let start = &mut starts[place(key) as usize];
            positions[*start as usize] = position;
            *start += 1;
        }
        return positions;
    }
    let position_bits = usize::BITS - keys.len().leading_zeros();
    // One word sorts faster than two, so a wide key gives up its last bits to the position.
    let (key_bits, by_radix) = (u64::BITS - range.leading_zeros(), radix::suits(keys.len()));
    let kept = if by_radix { radix::BITS } else { u64::BITS - position_bits };
    let dropped = key_bits.saturating_sub(kept);
    let pack = |at: usize, key: i64| place(key) >> dropped << position_bits | at as u64;
    let position = |item: &u64| (item & ((1 << position_bits) - 1)) as u32;
    let mut packed = map_indexed(keys, pack);
    if by_radix {
        radix::sort(&mut packed, position_bits);
    } else {
        sort_in_place(&mut packed);
    }
    if dropped > 0 {
        let runs = packed.chunk_by_mut(|a, b| (a ^ b) >> position_bits == 0);
        for run in runs.filter(|run| run.len() > 1) {
            // These agree in all but the dropped bits, which now take the place of the others.
            for item in run.iter_mut() {
                let at = position(item);
                let last_bits = place(keys[at as usize]) & ((1 << dropped) - 1);
                *item = last_bits << position_bits | u64::from(at);
            }
            sort_in_place(run);
        }
    }
    packed.iter().map(position).collect()
}

/// The rows in a stable order by several keys, each with whether it ascends. Null is lowest.
pub fn sort_rows(keys: &[(Column, bool)]) -> Result<Vec<u32>> {
    let mut rows: Option<Vec<u32>> = None;
    for (column, ascending) in keys.iter().rev() {
        rows = Some(match rows {
            None => sort_column(column, *ascending)?,
            Some(rows) if rows.len() != column.len() => {
                bail!("the sort keys must have the same length")
            }
            Some(rows) => gather(&rows, &sort_column(&column.take(&rows), *ascending)?, 0),
        });
    }
    Ok(rows.unwrap_or_default())
}

/// The order of two rows of columns that have one type, or are both text.
pub fn compare_rows(a: &Column, i: usize, b: &Column, j: usize) -> Ordering {
    with_native!(a.data(),
        values => values[i].partial_cmp(&stored(b)[j]).unwrap_or(Ordering::Equal),
        _ => a.bytes(i).cmp(b.bytes(j)),
    )
}

pub fn sorted(column: &Column, ascending: bool) -> Result<Column> {
    if !column.ty().is_floating() {
        return Ok(column.take(&sort_column(column, ascending)?));
    }
    // A double can be read back from its key, which spares sorting positions as well.
    let mut keys = order_keys(column)?.into_owned();
    sort_in_place(&mut keys);
    if !ascending {
        keys.reverse();
    }
    let value = |key: i64| {
        if key == NULL_I64 { NULL_F64 } else { f64::from_bits(flip_negative(key) as u64) }
    };
    Column::from(keys.into_iter().map(value).collect::<Vec<_>>()).cast(column.ty())
}

/// Whether values never fall, or with `ascending` false never rise.
pub fn is_sorted(column: &Column, ascending: bool) -> Result<bool> {
    Ok(order_keys(column)?.is_sorted_by(|a, b| if ascending { a <= b } else { a >= b }))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    type Keys = (Option<i64>, Option<i64>);

    fn small_key() -> impl Strategy<Value = Option<i64>> {
        prop::option::of(-3_i64..4)
    }

    #[test]
    fn wide_keys_that_differ_only_in_their_last_bits_are_sorted_stably() {
        let near = |row: i64| [i64::MAX - 9, NULL_I64, -1 << 62][row as usize % 3] + row * 7 % 5;
        let keys: Vec<i64> = (0..100).map(near).collect();
        let mut expected: Vec<u32> = (0..100).collect();
        expected.sort_by_key(|&row| keys[row as usize]);
        assert_eq!(sorted_positions(&keys, true), expected);
        expected.sort_by_key(|&row| std::cmp::Reverse(keys[row as usize]));
        assert_eq!(sorted_positions(&keys, false), expected);
    }

    #[test]
    fn a_cross_section_is_sorted_stably_whatever_its_range() {
        let scattered = |row: i64| row * 7919 % 1009 - 500;
        for (rows, shift) in [(300, 0), (300, 12), (4000, 25), (4000, 53)] {
            let key =
                |row| if row % 50 == 0 { NULL_I64 } else { (scattered(row) << shift) + row % 3 };
            let keys: Vec<i64> = (0..rows).map(key).collect();
            let mut expected: Vec<u32> = (0..rows as u32).collect();
            expected.sort_by_key(|&row| keys[row as usize]);
            assert_eq!(sorted_positions(&keys, true), expected);
            expected.sort_by_key(|&row| std::cmp::Reverse(keys[row as usize]));
            assert_eq!(sorted_positions(&keys, false), expected);
        }
    }

    proptest! {
        /// The shift spreads the keys so that each of the three sorts is used.
        #[test]
        fn rows_sort_as_a_plain_stable_sort_does(
            keys in prop::collection::vec((small_key(), small_key()), 0..60),
            shift in prop::sample::select(vec![0, 20, 61]),
            ascending: bool,
        ) {
            let column = |key: fn(&Keys) -> Option<i64>| {
                let spread = |row| key(row).map_or(NULL_I64, |key| key << shift);
                Column::from(keys.iter().map(spread).collect::<Vec<_>>())
            };
            let mut expected: Vec<u32> = (0..keys.len() as u32).collect();
            expected.sort_by(|&a, &b| {
                let (a, b) = (keys[a as usize], keys[b as usize]);
                if ascending { a.0.cmp(&b.0) } else { b.0.cmp(&a.0) }.then(a.1.cmp(&b.1))
            });
            let reals = column(|row| row.1).cast(crate::column::Type::Double).unwrap();
            let rows = sort_rows(&[(column(|row| row.0), ascending), (reals, true)]).unwrap();
            prop_assert_eq!(rows, expected);
        }
    }
}
