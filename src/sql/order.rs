//! `order by` and `csort`.

use super::{Binder, Relation, is_per_row};
use crate::column::Column;
use crate::error::Result;
use crate::expr::{BoundExpr, Input};
use crate::function::Host;
use crate::function::parallel::interruptibly;
use crate::ir::query::SortKey;
use crate::kernels::groups::Groups;
use crate::kernels::select::are_null;
use crate::kernels::sort::leaders::{Key, leaders};
use crate::kernels::sort::sort_rows;

/// One key of a sort, with its direction.
#[derive(Debug, Clone)]
pub struct OrderKey {
    pub formula: BoundExpr,
    pub descending: bool,
    /// Left out, null is the lowest value.
    pub nulls_first: Option<bool>,
}

impl OrderKey {
    pub fn ascending(formula: BoundExpr) -> OrderKey {
        OrderKey { formula, descending: false, nulls_first: None }
    }

    pub fn like(key: &SortKey, formula: BoundExpr) -> OrderKey {
        OrderKey { formula, descending: key.descending, nulls_first: key.nulls_first }
    }

    pub fn bind(binder: &mut Binder, key: &SortKey) -> Result<OrderKey> {
        Ok(OrderKey::like(key, binder.bind(&key.key)?))
    }

    pub fn bind_all(binder: &mut Binder, keys: &[SortKey]) -> Result<Vec<OrderKey>> {
        keys.iter().map(|key| OrderKey::bind(binder, key)).collect()
    }

    pub fn is_per_row(&self) -> bool {
        is_per_row(&self.formula)
    }

    pub fn values(host: &mut dyn Host, keys: &[OrderKey], rows: &Relation) -> Result<Vec<Column>> {
        keys.iter().map(|key| key.formula.column(host, rows)).collect()
    }

    /// Ascending rows among which are the first `count` by this key, or the last, of each group or
    /// of all. `None` if that would rule out few.
    pub fn candidates(
        &self,
        host: &mut dyn Host,
        rows: &Relation,
        groups: Option<&Groups>,
        count: i64,
    ) -> Result<Option<Vec<u32>>> {
        let (last, count) = (count < 0, count.unsigned_abs().max(1) as usize);
        if count.saturating_mul(groups.map_or(1, Groups::count)) > rows.rows() / 8 {
            return Ok(None);
        }
        let values = &self.formula.column(host, rows)?;
        let nulls_first = self.nulls_first.map(|first| first != last);
        leaders(&Key { values, descending: self.descending != last, nulls_first }, groups, count)
            .map(Some)
    }
}

/// The rows in the order of some keys, given their values.
pub fn order(host: &mut dyn Host, keys: &[OrderKey], values: Vec<Column>) -> Result<Vec<u32>> {
    let (rows, mut columns) = (values.first().map_or(0, Column::len), Vec::new());
    for (key, column) in keys.iter().zip(values) {
        if let Some(nulls_first) = key.nulls_first {
            columns.push((are_null(&column, true), !nulls_first));
        }
        columns.push((column, !key.descending));
    }
    interruptibly(host, rows, move || sort_rows(&columns))
}

/// The rows in order, or only so many of the first.
pub fn sort(
    host: &mut dyn Host,
    mut rows: Relation,
    keys: &[OrderKey],
    kept: Option<usize>,
) -> Result<Relation> {
    if let Some(kept) = kept.and_then(|kept| i64::try_from(kept).ok())
        && let Some(candidates) = keys[0].candidates(host, &rows, None, kept)?
    {
        rows = rows.take(candidates);
    }
    let values = OrderKey::values(host, keys, &rows)?;
    let mut order = order(host, keys, values)?;
    order.truncate(kept.unwrap_or(usize::MAX));
    Ok(rows.take(order))
}
