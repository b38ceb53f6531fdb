//! Joins, written as functions or in ANSI syntax. A join chooses pairs of rows; no column moves
//! until it is used.

pub use super::source::table_names;
use super::{Binder, Relation, Scope, asof_join, window_join};
use crate::column::{Column, NO_ROW, Type};
use crate::error::{Result, bail, error};
use crate::expr::{BoundExpr, Input, true_rows};
use crate::function::{Builtin, Call, Host, Intrinsic};
use crate::ir::query::JoinKind;
use crate::ir::{Expr, ExprKind};
use crate::kernels::groups::Groups;
use crate::kernels::join::equal::Pairs;
use crate::kernels::keys::{SharedKeys, shared_key_type};
use crate::kernels::sort::sort_rows;
use crate::value::Value;

/// A join that is written as a function, such as `ej` or `aj`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JoinCall {
    Equal(JoinKind),
    SortedEqual,
    Prefix,
    AsOf,
    Window { prevailing: bool },
}

/// Positions of the matching columns on the left and on the right.
pub type KeyPositions = Vec<(usize, usize)>;

impl JoinCall {
    pub fn of(builtin: &Builtin) -> Option<JoinCall> {
        Some(match builtin.intrinsic? {
            Intrinsic::EqualJoin => JoinCall::Equal(JoinKind::Inner),
            Intrinsic::LeftJoin => JoinCall::Equal(JoinKind::Left),
            Intrinsic::LeftSemiJoin => JoinCall::Equal(JoinKind::LeftSemi),
            Intrinsic::FullJoin => JoinCall::Equal(JoinKind::Full),
            Intrinsic::CrossJoin => JoinCall::Equal(JoinKind::Cross),
            Intrinsic::SortedEqualJoin => JoinCall::SortedEqual,
            Intrinsic::PrefixJoin => JoinCall::Prefix,
            Intrinsic::AsOfJoin | Intrinsic::AsOfJoinWithOptions => JoinCall::AsOf,
            Intrinsic::WindowJoin => JoinCall::Window { prevailing: false },
            Intrinsic::PrevailingWindowJoin => JoinCall::Window { prevailing: true },
            _ => return None,
        })
    }

    /// Whether the arguments after the matching columns are conditions.
    pub fn takes_filters(self) -> bool {
        !matches!(self, JoinCall::Window { .. } | JoinCall::AsOf)
    }

    /// `rest` is the arguments after the two tables. The filters among them are conditions, not
    /// values.
    pub fn run(
        self,
        host: &mut dyn Host,
        scope: &Scope,
        builtin: &'static Builtin,
        left: Relation,
        right: Relation,
        rest: &[Expr],
    ) -> Result<Relation> {
        let (rest, filters) =
            rest.split_at(if self.takes_filters() { rest.len().min(2) } else { rest.len() });
        let mut args = vec![Value::Nothing; 2];
        for code in rest {
            args.push(super::evaluate(host, scope, code)?);
        }
        let mut call = Call { host, builtin, args: &mut args, written: &[] };
        let keys = match self {
            JoinCall::Equal(JoinKind::Cross) => Vec::new(),
            JoinCall::Window { .. } => key_positions(&call, 4, &left, &right)?,
            _ => key_positions(&call, 2, &left, &right)?,
        };
        match self {
            JoinCall::Window { prevailing } => {
                window_join::run(&mut call, scope, left, &right, &keys, prevailing)
            }
            JoinCall::AsOf => asof_join::run(&call, left, right, &keys),
            JoinCall::Prefix => {
                let [(left_key, right_key)] = keys[..] else {
                    bail!("there must be exactly one matching column")
                };
                if !left.column(left_key).ty().is_text() || !right.column(right_key).ty().is_text()
                {
                    bail!("the matching column must be STRING or SYMBOL");
                }
                let pairs = Pairs::prefixed(left.column(left_key), right.column(right_key))?;
                Ok(left.take(pairs.left).beside(right.take(pairs.right)))
            }
            JoinCall::Equal(kind) => equal(host, scope, kind, [left, right], &keys, filters),
            JoinCall::SortedEqual => {
                let joined = equal(host, scope, JoinKind::Inner, [left, right], &keys, filters)?;
                Ok(joined.take(sort_rows(
                    &keys
                        .iter()
                        .map(|key| (joined.column(key.0).clone(), true))
                        .collect::<Vec<_>>(),
                )?))
            }
        }
    }
}

fn key_positions(
    call: &Call,
    index: usize,
    left: &Relation,
    right: &Relation,
) -> Result<KeyPositions> {
    let left_names = call.strings(index)?;
    let right_names =
        call.optional(index + 1, Call::strings)?.unwrap_or_else(|| left_names.clone());
    if left_names.len() != right_names.len() || left_names.is_empty() {
        bail!(
            "matchingCols and rightMatchingCols must name the same number of columns, \
             and at least one"
        );
    }
    let find = |rows: &Relation, name: &str, side: &str| {
        rows.find(name).map_err(|cause| error!("in the {side} table, {cause}"))
    };
    left_names
        .iter()
        .zip(&right_names)
        .map(|(a, b)| Ok((find(left, a, "left")?, find(right, b, "right")?)))
        .collect()
}

/// The matching columns of both sides, each pair converted to one type.
pub fn key_columns(
    left: &Relation,
    right: &Relation,
    keys: &[(usize, usize)],
) -> Result<(Vec<Column>, Vec<Column>)> {
    let pair = |&(a, b): &(usize, usize)| {
        let (a_column, b_column) = (left.column(a), right.column(b));
        match shared_key_type(a_column.ty(), b_column.ty()) {
            // The key index reads both kinds of text, so neither needs converting.
            Some(Type::String) => Ok((a_column.clone(), b_column.clone())),
            Some(ty) => Ok((a_column.cast(ty)?, b_column.cast(ty)?)),
            None => bail!(
                "the matching columns '{}' ({}) and '{}' ({}) have types that cannot be compared",
                left.fields[a].name,
                a_column.ty(),
                right.fields[b].name,
                b_column.ty()
            ),
        }
    };
    keys.iter().map(pair).collect()
}

pub fn ansi(
    host: &mut dyn Host,
    scope: &Scope,
    kind: JoinKind,
    left: Relation,
    right: Relation,
    on: Option<&Expr>,
) -> Result<Relation> {
    let schema = left.take(Vec::new()).beside(right.take(Vec::new()));
    let (mut keys, mut others) = (Vec::new(), Vec::new());
    let mut conditions: Vec<&Expr> = on.into_iter().collect();
    let [mut left, mut right] = [left, right];
    let widths = (left.fields.len(), right.fields.len());
    while let Some(condition) = conditions.pop() {
        match condition.as_builtin_call() {
            Some((builtin, [a, b])) if builtin.is(Intrinsic::And) => conditions.extend([b, a]),
            Some((builtin, [a, b])) if builtin.is(Intrinsic::Eq) => {
                let mut binder = Binder::new(host, scope, &schema);
                let side = |formula: BoundExpr| {
                    let mut sides =
                        formula.columns().into_iter().map(|position| position >= widths.0);
                    sides.next().filter(|&first| sides.all(|side| side == first))
                };
                let (a, b) = match (side(binder.bind(a)?), side(binder.bind(b)?)) {
                    (Some(false), Some(true)) => (a, b),
                    (Some(true), Some(false)) => (b, a),
                    (Some(false), Some(false))
                        if is_bare(a) && is_bare(b) && a.label() == b.label() =>
                    {
                        bail!(
                            "the column '{}' is ambiguous: both tables have it, so write \
                             table.column",
                            super::naming::automatic(a)
                        )
                    }
                    _ => {
                        others.push(condition.clone());
                        continue;
                    }
                };
                keys.push((
                    key_field(host, scope, &mut left, a)?,
                    key_field(host, scope, &mut right, b)?,
                ));
            }
            _ => others.push(condition.clone()),
        }
    }
    equal(host, scope, kind, [left, right], &keys, &others)
}

fn is_bare(code: &Expr) -> bool {
    matches!(code.kind, ExprKind::Name { .. })
}

/// The position of a key, which is added as a hidden column if it is an expression.
fn key_field(
    host: &mut dyn Host,
    scope: &Scope,
    rows: &mut Relation,
    code: &Expr,
) -> Result<usize> {
    let formula = Binder::new(host, scope, rows).bind(code)?;
    if let BoundExpr::Column(position) = formula {
        return Ok(position);
    }
    let column = formula.column(host, rows)?;
    rows.push(&[].into(), code.to_string().into(), false, column);
    Ok(rows.fields.len() - 1)
}

/// A join on equal keys, where pairs must also pass `filters`. A null key matches nothing.
fn equal(
    host: &mut dyn Host,
    scope: &Scope,
    kind: JoinKind,
    sides: [Relation; 2],
    keys: &[(usize, usize)],
    filters: &[Expr],
) -> Result<Relation> {
    let [mut left, mut right] = sides;
    let filters: Vec<Expr> = filters
        .iter()
        .filter(|code| !matches!(code.kind, ExprKind::Const(Value::Nothing)))
        .cloned()
        .collect();
    let (left_keys, right_keys) = key_columns(&left, &right, keys)?;
    let mut shared = SharedKeys::new(&left_keys, &right_keys, (left.rows(), right.rows()))?;
    for key in &left_keys {
        (0..key.len())
            .filter(|&row| key.is_null(row))
            .for_each(|row| shared.left.make_mut()[row] = NO_ROW);
    }
    let mut pairs = match keys {
        [] => Pairs::cross(left.rows(), right.rows())?,
        _ => Pairs::equal(&shared, kind == JoinKind::LeftSemi && filters.is_empty())?,
    };
    for filter in &filters {
        let candidates = left.take(pairs.left.clone()).beside(right.take(pairs.right.clone()));
        let kept = true_rows(&Binder::new(host, scope, &candidates).column(filter)?)?;
        let pick = |rows: &[u32]| crate::column::gather(rows, &kept, NO_ROW);
        pairs = Pairs { left: pick(&pairs.left), right: pick(&pairs.right) };
    }
    let pairs = match kind {
        JoinKind::Inner | JoinKind::Cross => pairs,
        JoinKind::Left | JoinKind::LeftSemi => {
            pairs.keeping_left(left.rows(), kind == JoinKind::LeftSemi)
        }
        JoinKind::Full => pairs.keeping_left(left.rows(), false).keeping_right(right.rows()),
        JoinKind::Right => {
            let pairs = pairs.keeping_right(right.rows());
            let order = crate::kernels::groups::Members::new(&pairs.right, right.rows()).rows;
            let pick = |rows: &[u32]| crate::column::gather(rows, &order, NO_ROW);
            Pairs { left: pick(&pairs.left), right: pick(&pairs.right) }
        }
    };
    for &(left_key, right_key) in keys {
        match kind {
            JoinKind::Full => {}
            JoinKind::Right if right.fields[right_key].shown_as.is_some() => {
                left.fields[left_key].shown_as = None
            }
            _ if left.fields[left_key].shown_as.is_some() => {
                right.fields[right_key].shown_as = None
            }
            _ => {}
        }
    }
    Ok(left.take(pairs.left).beside(right.take(pairs.right)))
}

/// The last matching column of each side, as integers that order as its values do.
pub fn time_columns(left: &Column, right: &Column) -> Result<(Column, Column)> {
    if left.ty().is_temporal() || left.ty().is_integral() {
        return Ok((left.clone(), right.clone()));
    }
    let ranks: Vec<i64> = Groups::sorted(&[Column::concat(&[left.clone(), right.clone()])?])?
        .ids
        .into_iter()
        .map(i64::from)
        .collect();
    let ranks = Column::from(ranks);
    Ok((ranks.slice(0..left.len()), ranks.slice(left.len()..ranks.len())))
}
