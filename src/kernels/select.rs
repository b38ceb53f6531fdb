//! Choosing between values row by row, and moving or filling them along a column.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::compare::{Comparison, truths};
use super::elementwise::{as_type, merged_type, paired_len, paired_row, stored, zip, zip_three};
use crate::column::{
    Column, Data, NO_ROW, Native, Offsets, Type, map, symbols, vectorised, with_native,
};
use crate::error::Result;

/// Whether each row is null, or with `wanted` false is not.
pub fn are_null(column: &Column, wanted: bool) -> Column {
    with_native!(column.data(),
        values => Column::new(Type::Bool, map(values, |value| i8::from(value.is_null() == wanted))),
        _ => Column::from_bools((0..column.len()).map(|row| column.is_null(row) == wanted)),
    )
}

vectorised! {
    pub fn count_nulls<T: Native>(values: &[T]) -> usize {
        let mut count = 0;
        for value in values {
            count += usize::from(value.is_null());
        }
        count
    }
}

vectorised! {
    /// How far from zero the values reach. A null counts as zero.
    pub fn greatest_magnitude(values: &[i64]) -> u64 {
        let mut greatest = 0;
        for value in values {
            // That of a null wraps around to the least value.
            greatest = value.wrapping_abs().max(greatest);
        }
        greatest as u64
    }
}

pub fn has_null(column: &Column) -> bool {
    with_native!(column.data(), values => values.chunks(4096).any(|part| count_nulls(part) > 0),
        _ => (0..column.len()).any(|row| column.is_null(row)),
    )
}

/// `yes` where the condition is true, `no` where it is false, and null where it is null.
pub fn choose(condition: &Column, yes: &Column, no: &Column) -> Result<Column> {
    fn each<T: Copy>(condition: &[i8], yes: &[T], no: &[T], null: T) -> Vec<T> {
        let pick = move |truth: i8, yes: T, no: T| {
            select_unpredictable(truth > 0, yes, select_unpredictable(truth == 0, no, null))
        };
        match (yes, no) {
            (_, &[no]) => zip(condition, yes, |truth, yes| pick(truth, yes, no)),
            (&[yes], _) => zip(condition, no, |truth, no| pick(truth, yes, no)),
            _ => zip_three(condition, yes, no, pick),
        }
    }
    let (len, ty) = (paired_len(&[condition, yes, no])?, merged_type(yes, no)?);
    let mut condition = truths(condition)?;
    if condition.len() != len {
        condition = std::borrow::Cow::Owned(condition.repeat_row(0, len)?);
    }
    let (condition, yes, no) = (stored::<i8>(&condition), as_type(yes, ty)?, as_type(no, ty)?);
    if yes.is_flat() && no.is_flat() {
        with_native!(yes.data(),
            yes => return Ok(Column::new(ty, each(condition, yes, stored(&no), Native::NULL))),
            Data::Symbol(yes) => if let Data::Symbol(no) = no.data() {
                return Ok(Column::from_codes(each(condition, yes, no, symbols::NULL)));
            },
            _ => (),
        );
    }
    let source = |(row, truth): (usize, &i8)| match truth {
        1.. => paired_row(&yes, row) as u32,
        0 => (yes.len() + paired_row(&no, row)) as u32,
        _ => NO_ROW,
    };
    let rows: Vec<u32> = condition.iter().enumerate().map(source).collect();
    Ok(Column::concat(&[yes.into_owned(), no.into_owned()])?.take(&rows))
}

/// Null where the condition is true.
pub fn mask(values: &Column, condition: &Column) -> Result<Column> {
    let is_true = Comparison::Gt.columns(&*truths(condition)?, &Column::from_bools([false]))?;
    choose(&is_true, &Column::nulls(values.column_type(), 1)?, values)
}

/// Replaces nulls. The result keeps the type of `values`, unless they have none.
pub fn fill_nulls(values: &Column, filling: &Column) -> Result<Column> {
    let filling = match values.ty() {
        Type::Void => filling.clone(),
        ty if ty.is_text() => filling.cast(ty)?,
        _ => filling.coerce(values.column_type())?,
    };
    choose(&are_null(values, true), &filling, values)
}

/// The greater or lesser of each pair. Null is the lowest value, unless `ignore_nulls`.
pub fn extreme(a: &Column, b: &Column, greatest: bool, ignore_nulls: bool) -> Result<Column> {
    let beats = if greatest { Comparison::Ge } else { Comparison::Le };
    let result = choose(&beats.columns(a, b)?, a, b)?;
    if ignore_nulls && !greatest {
        fill_nulls(&result, &extreme(a, b, true, true)?)
    } else {
        Ok(result)
    }
}

/// Moves rows later, or earlier if `steps` is negative, leaving nulls behind.
pub fn shift(column: &Column, steps: i64) -> Result<Column> {
    shift_within(column, &Offsets::regular(1, column.len()), steps)
}

/// As [`shift`], within each series.
pub fn shift_within(column: &Column, series: &Offsets, steps: i64) -> Result<Column> {
    let morsel = |rows| Ok(shifted_rows(column, series, steps, rows));
    Column::from_morsels(column.column_type(), column.len(), &morsel)
}

/// Some rows of what [`shift_within`] gives.
pub fn shifted_rows(column: &Column, series: &Offsets, steps: i64, rows: Range<usize>) -> Column {
    fn copied<T: Copy, I: Iterator<Item = T>>(
        moves: impl Iterator<Item = (usize, Range<usize>)>,
        len: usize,
        null: T,
        values: impl Fn(Range<usize>) -> I,
    ) -> Vec<T> {
        let mut moved = Vec::with_capacity(len);
        for (place, sources) in moves {
            moved.resize(place, null);
            moved.extend(values(sources));
        }
        moved.resize(len, null);
        moved
    }
    let steps = steps.clamp(-(column.len() as i64), column.len() as i64) as isize;
    // For each series, the rows that stay inside it and among those wanted, and where they go.
    let moves = (series.containing(rows.start)..series.len())
        .map(|index| series.range(index))
        .take_while(|own| own.start < rows.end)
        .filter_map(|own| {
            let start = own.start.saturating_add_signed(steps).max(own.start).max(rows.start);
            let end = own.end.saturating_add_signed(steps).min(own.end).min(rows.end);
            let source = |place: usize| place.saturating_add_signed(-steps);
            (start < end).then(|| (start - rows.start, source(start)..source(end)))
        });
    with_native!(column.data(),
        values => {
            let source = |from: Range<usize>| values[from].iter().copied();
            Column::new(column.ty(), copied(moves, rows.len(), Native::NULL, source))
        },
        _ => column.take(&copied(moves, rows.len(), NO_ROW, |from| from.map(|row| row as u32))),
    )
}

pub fn reversed(column: &Column) -> Column {
    column.take(&(0..column.len() as u32).rev().collect::<Vec<_>>())
}

/// Replaces up to `limit` nulls in a row with the row before them.
pub fn fill_forward(column: &Column, limit: usize) -> Column {
    let mut last_valid = None;
    let source = |row: usize| {
        if !column.is_null(row) {
            last_valid = Some(row);
        }
        last_valid.filter(|valid| row - valid <= limit).unwrap_or(row) as u32
    };
    column.take(&(0..column.len()).map(source).collect::<Vec<_>>())
}
