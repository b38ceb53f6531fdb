//! Finding values in a column, by hashing or by bisection.

use std::borrow::Cow;
use std::hash::Hash;

use ahash::AHashMap;
use indexmap::IndexMap;

use super::compare::comparable;
use super::elementwise::stored;
use super::sort::order_keys;
use crate::column::{Column, Data, Fallible, NO_ROW, Type, bail, gather, symbols, with_native};

/// Up to this many values are quicker to scan, or to scan for, than to hash.
const FEW: usize = 4;

fn find_keys<K: Hash + Eq + Copy>(haystack: &[K], needles: &[K]) -> Vec<u32> {
    if haystack.len().min(needles.len()) <= FEW {
        let scan = |needle| haystack.iter().position(|key| key == needle).map_or(NO_ROW, |row| row as u32);
        return needles.iter().map(scan).collect();
    }
    let mut rows = AHashMap::new();
    let firsts = haystack.iter().zip(0..).map(|(&key, row)| *rows.entry(key).or_insert(row));
    if std::ptr::eq(haystack, needles) {
        return firsts.collect();
    }
    firsts.for_each(drop);
    needles.iter().map(|needle| rows.get(needle).copied().unwrap_or(NO_ROW)).collect()
}

fn all_bytes(column: &Column) -> Vec<&[u8]> {
    (0..column.len()).map(|row| column.bytes(row)).collect()
}

/// The first row of `haystack` that equals each needle, or `NO_ROW`.
pub fn find(haystack: &Column, needles: &Column) -> Fallible<Vec<u32>> {
    let (haystack, needles) = comparable(haystack, needles)?;
    Ok(match (haystack.data(), needles.data()) {
        (_, Data::Symbol(codes)) if codes.len() >= symbols::count() / 8 && haystack.ty() != Type::Blob => {
            let mut rows = vec![NO_ROW; symbols::count()];
            for row in (0..haystack.len()).rev() {
                let code = if let Data::Symbol(own) = haystack.data() {
                    Some(own[row])
                } else {
                    symbols::find(haystack.text(row))
                };
                if let Some(slot) = code.and_then(|code| rows.get_mut(code as usize)) {
                    *slot = row as u32;
                }
            }
            gather(&rows, codes, NO_ROW)
        }
        (Data::Symbol(haystack), Data::Symbol(needles)) => find_keys(haystack, needles),
        (Data::Symbol(_) | Data::Text(_), _) => find_keys(&all_bytes(&haystack), &all_bytes(&needles)),
        (Data::I32(haystack), Data::I32(needles)) => find_keys(haystack, needles),
        (Data::I128(haystack), Data::I128(needles)) => find_keys(haystack, needles),
        _ => find_keys::<i64>(&order_keys(&haystack)?, &order_keys(&needles)?),
    })
}

/// For each row, the first row that has the same values in all the columns.
pub fn first_rows(columns: &[Column]) -> Fallible<Vec<u32>> {
    find_rows(columns, columns)
}

/// As [`find`], for rows of several columns.
pub fn find_rows(haystack: &[Column], needles: &[Column]) -> Fallible<Vec<u32>> {
    let is_ragged = |columns: &[Column]| columns.iter().any(|column| column.len() != columns[0].len());
    if haystack.len() != needles.len() || is_ragged(haystack) || is_ragged(needles) {
        bail!("expected {} vectors of the same length", haystack.len());
    }
    let Some(((last, earlier), (last_needles, earlier_needles))) = haystack.split_last().zip(needles.split_last())
    else {
        return Ok(Vec::new());
    };
    if earlier.is_empty() {
        return find(last, last_needles);
    }
    let keys = |earlier_rows: &[Column], last_rows: &Column| -> Fallible<Vec<i64>> {
        let pairs = find_rows(earlier, earlier_rows)?.into_iter().zip(find(last, last_rows)?);
        Ok(pairs.map(|(high, low)| i64::from(high) << 32 | i64::from(low)).collect())
    };
    let sought = keys(earlier_needles, last_needles)?;
    let held = if std::ptr::eq(haystack, needles) { Cow::Borrowed(&sought) } else { Cow::Owned(keys(earlier, last)?) };
    Ok(find_keys(&held, &sought))
}

/// The rows that repeat no earlier one.
pub fn distinct_rows(columns: &[Column]) -> Fallible<Vec<u32>> {
    Ok(first_rows(columns)?.into_iter().zip(0..).filter(|(first, row)| first == row).map(|(_, row)| row).collect())
}

/// The rows of each distinct value, in the order that the values first occur.
pub fn rows_by_value(columns: &[Column]) -> Fallible<Vec<Vec<u32>>> {
    let mut groups = IndexMap::<u32, Vec<u32>, ahash::RandomState>::default();
    first_rows(columns)?.into_iter().zip(0..).for_each(|(first, row)| groups.entry(first).or_default().push(row));
    Ok(groups.into_values().collect())
}

/// For each needle, how many values of an ascending column are below it, or with `inclusive` not above it.
pub fn count_below(ascending: &Column, needles: &Column, inclusive: bool) -> Fallible<Vec<u32>> {
    fn each<T: PartialOrd>(values: &[T], needles: &[T], inclusive: bool) -> Vec<u32> {
        let count = |needle| values.partition_point(|value| if inclusive { value <= needle } else { value < needle });
        needles.iter().map(|needle| count(needle) as u32).collect()
    }
    let (ascending, needles) = comparable(ascending, needles)?;
    Ok(with_native!(ascending.data(), values => each(values, stored(&needles), inclusive),
        _ => each(&all_bytes(&ascending), &all_bytes(&needles), inclusive),
    ))
}

/// Row numbers as a script sees them: INT, with -1 for `NO_ROW`.
pub fn positions(rows: Vec<u32>) -> Column {
    rows.into_iter().map(|row| row as i32).collect::<Vec<_>>().into()
}
