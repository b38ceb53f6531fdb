//! The rows of each window, as an array vector.

use super::TypedCall;
use crate::column::{Arrays, Column, ColumnType, NO_ROW, Type, memory};
use crate::error::{Result, bail};
use crate::function::lift::matrices::all_rows;
use crate::function::{Call, Intrinsic, builtins};
use crate::kernels::search::positions;
use crate::kernels::select::has_null;
use crate::kernels::sort::{is_sorted, order_keys};
use crate::kernels::stats::scan::Length;
use crate::kernels::stats::top::Candidates;
use crate::value::Value;

builtins! {
    /// The elements of each window. With `fixed`, the first windows are padded with nulls.
    /// > movingWindowData(3 1 4, 2)
    /// [[3],[3,1],[1,4]]
    "movingWindowData(X, window: integer, [fixed: bool = false]) -> any", Window,
        |call| counted(call)?.of(&call.column(0)?), intrinsic = Intrinsic::MovingWindowData,
        result_type = windows_type;
    /// The positions of the elements of each window.
    /// > movingWindowIndex(3 1 4, 2)
    /// [[0],[0,1],[1,2]]
    "movingWindowIndex(X, window: integer, [fixed: bool = false]) -> INT[]", Window,
        |call| counted(call)?.of(&numbers(call)?);
    /// The elements of each window of time.
    /// > tmovingWindowData(1 2 5, 3 1 4, 2)
    /// [[3],[3,1],[4]]
    "tmovingWindowData(T: vector, X, window: integer|duration, [leftClosed: bool = false]) -> any",
        Window, |call| timed(call)?.of(&call.column(1)?),
        intrinsic = Intrinsic::TimeMovingWindowData, result_type = windows_type;
    /// The positions of the `top` least, or greatest, values of each window, in order.
    /// > movingTopNIndex(3 1 4 8, 3, 2)
    /// [[0],[1,0],[1,0],[1,2]]
    "movingTopNIndex(X: vector, window: integer, top: integer, [ascending: bool = true], \
        [fixed: bool = false], [tiesMethod: string = 'oldest']) -> INT[]", Window,
        |call| best(call)?.of(&numbers(call)?);
}

/// The rows of all windows, end to end.
#[derive(Default)]
struct Windows {
    rows: Vec<u32>,
    ends: Vec<u32>,
}

impl Windows {
    /// Adds a window, padded in front to at least `width` rows.
    fn push(&mut self, rows: impl ExactSizeIterator<Item = u32>, width: usize) -> Result<()> {
        memory::check_rows(self.rows.len().saturating_add(width.max(rows.len())), 16)?;
        self.rows.extend(
            std::iter::repeat_n(NO_ROW, width.max(1).saturating_sub(rows.len())).chain(rows),
        );
        self.ends.push(self.rows.len() as u32);
        Ok(())
    }

    fn of(self, column: &Column) -> Result<Value> {
        let values = column.take(&self.rows);
        if values.is_flat() && !values.ty().is_text() && values.ty() != Type::Void {
            return Ok(Column::from_arrays(Arrays::new(self.ends, values)?).into());
        }
        let starts = std::iter::once(&0).chain(&self.ends);
        Ok(Value::tuple(
            starts
                .zip(&self.ends)
                .map(|(&start, &end)| values.slice(start as usize..end as usize).into())
                .collect(),
        ))
    }
}

/// An array vector cannot hold text or arrays, so their windows make a tuple.
fn windows_type(call: &Call) -> Result<ColumnType> {
    let ColumnType { element, array } = call.type_of("X")?;
    let makes_tuple = array || element.is_text() || element == Type::Void;
    Ok(if makes_tuple { Type::Any.into() } else { ColumnType { element, array: true } })
}

fn numbers(call: &Call) -> Result<Column> {
    Ok(positions(all_rows(call.column(0)?.len())))
}

fn counted(call: &Call) -> Result<Windows> {
    let (len, window, mut windows) = (call.column(0)?.len(), call.positive(1)?, Windows::default());
    let width = if call.flag("fixed")? { window } else { 0 };
    memory::check_rows(len.saturating_mul(window.min(len / 2).max(width)), 16)?;
    for end in 1..=len {
        windows.push(end.saturating_sub(window) as u32..end as u32, width)?;
    }
    Ok(windows)
}

fn timed(call: &Call) -> Result<Windows> {
    let (times, left_closed) = (call.vector(0)?, call.flag("leftClosed")?);
    let typed = TypedCall { call, ty: Type::Void, array: false, clock: Some(times.ty()) };
    let Length::Time(span) = typed.length("window")? else {
        return Err(call.wrong(2, "a length of time"));
    };
    if has_null(times) || !is_sorted(times, true)? || times.len() != call.column(1)?.len() {
        bail!("T must be as long as X, must not fall, and must have no nulls");
    }
    let (times, mut windows) = (times.to_i64s()?, Windows::default());
    for (row, &time) in times.iter().enumerate() {
        let edge = span.before(time);
        let start =
            times[..row].partition_point(|&other| other < edge || other == edge && !left_closed);
        windows.push(start as u32..row as u32 + 1, 0)?;
    }
    Ok(windows)
}

fn best(call: &Call) -> Result<Windows> {
    let (keys, window, selection) = (
        order_keys(call.vector(0)?)?,
        call.positive(1)?,
        TypedCall::new(call, Type::Void).selection()?,
    );
    let width = if call.flag("fixed")? { call.positive(2)? } else { 0 };
    let (mut candidates, mut windows) = (Candidates::default(), Windows::default());
    for (row, &key) in keys.iter().enumerate() {
        if row >= window {
            candidates.remove(selection, keys[row - window]);
        }
        candidates.add(selection, key, &(row as u32));
        let mut chosen = candidates.chosen(selection).to_vec();
        for tied in chosen.chunk_by_mut(|&a, &b| keys[a as usize] == keys[b as usize]) {
            tied.sort_unstable();
        }
        windows.push(chosen.into_iter(), width)?;
    }
    Ok(windows)
}
