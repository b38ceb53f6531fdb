//! Finding values in a column, by hashing or by bisection.

use super::compare::{Comparison, comparable};
use super::elementwise::stored;
use super::groups::Groups;
use super::keys::KeyIndex;
use crate::column::{Column, Data, NO_ROW, Native, Scalar, Type, gather, with_native};
use crate::error::{Result, bail};

fn all_bytes(column: &Column) -> Vec<&[u8]> {
    (0..column.len()).map(|row| column.bytes(row)).collect()
}

/// The first row of `haystack` that equals each needle, or `NO_ROW`.
pub fn find(haystack: &Column, needles: &Column) -> Result<Vec<u32>> {
    if needles.len() == 1 && !needles.ty().is_floating() {
        let matches = Comparison::Eq.columns(haystack, needles)?;
        return Ok(vec![
            stored::<i8>(&matches)
                .iter()
                .position(|&equal| equal == 1)
                .map_or(NO_ROW, |row| row as u32),
        ]);
    }
    find_rows(std::slice::from_ref(haystack), std::slice::from_ref(needles))
}

/// Whether a column has a value, if the two can be compared as they are stored.
pub fn contains(column: &Column, value: &Scalar) -> Option<bool> {
    if !column.is_flat() {
        return None;
    }
    match (column.data(), value) {
        (Data::Symbol(codes), Scalar::Symbol(code)) => Some(codes.contains(code)),
        (Data::Symbol(_) | Data::Text(_), _) => {
            let text = value.as_bytes()?;
            Some((0..column.len()).any(|row| column.bytes(row) == text))
        }
        (data, &Scalar::Int(ty, value))
            if ty == column.ty() || ty.is_integral() && column.ty().is_integral() =>
        {
            with_native!(data,
                values => Some(values.iter().any(|own| own.to_i64() == value)),
                _ => None,
            )
        }
        _ => None,
    }
}

fn check_lengths(columns: &[Column], count: usize) -> Result<()> {
    if columns.len() != count || columns.iter().any(|column| column.len() != columns[0].len()) {
        bail!("expected {count} vectors of the same length");
    }
    Ok(())
}

/// As [`find`], for rows of several columns.
pub fn find_rows(haystack: &[Column], needles: &[Column]) -> Result<Vec<u32>> {
    check_lengths(haystack, haystack.len())?;
    check_lengths(needles, haystack.len())?;
    let (mut held, mut sought) = (Vec::new(), Vec::new());
    for (haystack, needles) in haystack.iter().zip(needles) {
        let (haystack, needles) = comparable(haystack, needles)?;
        // Matching codes spares hashing the text of every needle.
        let as_symbols = needles.ty() == Type::Symbol
            && haystack.ty() == Type::String
            && haystack.len() < needles.len();
        held.push(if as_symbols { haystack.cast(Type::Symbol)? } else { haystack.into_owned() });
        sought.push(needles.into_owned());
    }
    let rows = held.iter().chain(&sought).map(Column::len).sum();
    let mut index = KeyIndex::like(&held).sized_for(rows);
    let groups = Groups::from_ids(index.insert(&held)?);
    Ok(gather(&groups.firsts, &index.find(&sought)?, NO_ROW))
}

fn grouped(columns: &[Column]) -> Result<Groups> {
    check_lengths(columns, columns.len())?;
    Groups::of(columns)
}

/// For each row, the first row that has the same values in all the columns.
pub fn first_rows(columns: &[Column]) -> Result<Vec<u32>> {
    grouped(columns).map(|groups| gather(&groups.firsts, &groups.ids, NO_ROW))
}

/// The rows that repeat no earlier one.
pub fn distinct_rows(columns: &[Column]) -> Result<Vec<u32>> {
    Ok(grouped(columns)?.firsts)
}

/// The rows of each distinct value, in the order that the values first occur.
pub fn rows_by_value(columns: &[Column]) -> Result<Vec<Vec<u32>>> {
    let groups = grouped(columns)?;
    let members = groups.members();
    Ok((0..groups.count() as u32).map(|group| members.of(group).to_vec()).collect())
}

/// For each needle, how many values of an ascending column are below it, or with `inclusive` not
/// above it.
pub fn count_below(ascending: &Column, needles: &Column, inclusive: bool) -> Result<Vec<u32>> {
    fn each<T: PartialOrd>(values: &[T], needles: &[T], inclusive: bool) -> Vec<u32> {
        let count = |needle| {
            values.partition_point(|value| if inclusive { value <= needle } else { value < needle })
        };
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
