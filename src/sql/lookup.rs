//! Finding the rows of a keyed table by its index, where the conditions give their keys.

use super::Relation;
use crate::column::{Column, Frame, Type};
use crate::error::Result;
use crate::expr::BoundExpr;
use crate::function::{Host, Intrinsic};
use crate::value::{MemoryTable, Table, Value};

/// So many keys are looked up however few rows the table has.
const FEW_KEYS: usize = 64;

/// Some rows of the table, in its order, among which are all that pass some conditions on `schema`.
/// They come from `read` if the statement has read the table. `None` if it must be scanned.
pub fn candidates(
    host: &mut dyn Host,
    table: &Table,
    schema: &Relation,
    conditions: &[BoundExpr],
    read: Option<&Frame>,
) -> Result<Option<Frame>> {
    let keys = table.keys();
    let Some(store) =
        table.store::<MemoryTable>().filter(|_| !keys.is_empty() && !conditions.is_empty())
    else {
        return Ok(None);
    };
    let values_of = |&key: &usize| {
        let ty = schema.fields.get(key)?.column().ty();
        conditions.iter().find_map(|condition| allowed_values(host, condition, key, ty))
    };
    let mut values: Vec<Column> = keys.iter().map_while(values_of).collect();
    let count = values.iter().map(Column::len).fold(1, usize::saturating_mul);
    if values.len() < keys.len() || count > table.rows()?.max(FEW_KEYS) {
        values.truncate(1);
    }
    let rows = store.look_up(&combinations(&values), false, read)?;
    // Another thread may have moved the columns meanwhile.
    let has_names = |rows: &Frame| {
        rows.names().iter().zip(&schema.fields).all(|(name, field)| **name == *field.name)
    };
    Ok(rows.filter(|rows| has_names(rows) && table.keys() == keys))
}

/// Values among which a column's must be for a condition to hold, if it lists them.
fn allowed_values(
    host: &mut dyn Host,
    condition: &BoundExpr,
    column: usize,
    ty: Type,
) -> Option<Column> {
    let is_column = |side: &BoundExpr| matches!(side, BoundExpr::Column(own) if *own == column);
    let test = condition.intrinsic()?;
    let given = match (test, condition.operands()) {
        (Intrinsic::And, sides) => {
            return sides.iter().find_map(|side| allowed_values(host, side, column, ty));
        }
        (Intrinsic::Eq | Intrinsic::In, [tested, given]) if is_column(tested) => given,
        (Intrinsic::Eq, [given, tested]) if is_column(tested) => given,
        _ => return None,
    };
    let is_constant = given.is_pure() && given.columns().is_empty();
    let values = match (test, is_constant.then(|| given.evaluate(host, &Vec::new()))?.ok()?) {
        (Intrinsic::Eq, value @ Value::Scalar(_)) => value.to_column().ok()?,
        (Intrinsic::In, list @ (Value::Vector(_) | Value::Set(_))) => list.to_column().ok()?,
        _ => return None,
    };
    // Between other types, a value may equal a key that it does not convert to.
    let is_text = |ty: Type| matches!(ty, Type::Symbol | Type::String);
    match values.ty() {
        _ if !values.is_flat() => None,
        own if own == ty || is_text(own) && is_text(ty) => Some(values),
        own if own.is_integral() && ty.is_integral() => values.cast(ty).ok(),
        _ => None,
    }
}

/// Every way to take one value from each column, as rows.
fn combinations(values: &[Column]) -> Vec<Column> {
    let count: usize = values.iter().map(Column::len).product();
    let mut run = count;
    let spread = |column: &Column| {
        run /= column.len().max(1);
        column.take(&(0..count).map(|row| (row / run % column.len()) as u32).collect::<Vec<_>>())
    };
    values.iter().map(spread).collect()
}
