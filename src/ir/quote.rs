//! Walking and rewriting metacode, through queries too.

use super::query::{Bound, Query, SortKey, Source};
use super::{Expr, ExprKind, Name};
use crate::error::{Result, bail};
use crate::value::{MAX_DEPTH, Value};

/// The names that a macro variable stands for, given its name without `_$` or `_$$`.
type Macros<'a> = &'a dyn Fn(&str) -> Result<Value>;

impl Expr {
    /// Every expression directly inside this one.
    pub fn parts_mut(&mut self) -> Vec<&mut Expr> {
        match self.kind {
            ExprKind::Query(ref mut query) => query.parts_mut(),
            _ => self.operands_mut(),
        }
    }

    /// Calls `visit` on every part, inner ones first.
    pub fn rewrite(&mut self, visit: &mut dyn FnMut(&mut Expr) -> Result<()>) -> Result<()> {
        self.parts_mut().into_iter().try_for_each(|part| part.rewrite(visit))?;
        visit(self)
    }

    /// Fails if the tree is too deep for the passes that recurse over it.
    pub fn check_depth(&mut self) -> Result<()> {
        let mut level = vec![self];
        for _ in 0..MAX_DEPTH {
            level = level.into_iter().flat_map(Expr::parts_mut).collect();
            if level.is_empty() {
                return Ok(());
            }
        }
        bail!("the expression is too deep: the depth limit is {MAX_DEPTH} operators and calls")
    }

    /// Replaces `_$name` by the column that the variable names, and `_$$names` by a tuple of
    /// columns.
    pub fn expand_macros(&mut self, macros: Macros) -> Result<()> {
        self.rewrite(&mut |part| {
            match &mut part.kind {
                ExprKind::Name { name, .. } if name.starts_with("_$") => {
                    let mut columns: Vec<Expr> =
                        macro_names(name, macros)?.iter().map(|n| Expr::name(n)).collect();
                    part.kind = if name.starts_with("_$$") {
                        ExprKind::Tuple(columns)
                    } else {
                        columns.remove(0).kind
                    };
                }
                ExprKind::Member { name, .. } if name.starts_with("_$") => {
                    *name = macro_names(name, macros)?.remove(0)
                }
                ExprKind::Alias { names, .. } if names[0].starts_with("_$") => {
                    *names = macro_names(&names[0], macros)?
                }
                ExprKind::Query(query) => {
                    if let Query::Select(select) = &mut **query {
                        let select = &mut **select;
                        for list in [
                            &mut select.items,
                            &mut select.group_by,
                            &mut select.context_by,
                            &mut select.pivot_by,
                        ] {
                            *list = spread(std::mem::take(list));
                        }
                    }
                }
                _ => {}
            }
            Ok(())
        })
    }
}

fn macro_names(written: &str, macros: Macros) -> Result<Vec<Name>> {
    let value = macros(written.trim_start_matches("_$").trim_start_matches('$'))?;
    let names: Option<Vec<Name>> =
        value.items().iter().map(|item| item.as_str().map(Name::from)).collect();
    match names {
        Some(names) if names.len() == 1 || written.starts_with("_$$") && !names.is_empty() => {
            Ok(names)
        }
        _ if written.starts_with("_$$") => {
            bail!("{written} needs the names of columns, not {}", value.describe())
        }
        _ => bail!("{written} needs the name of one column, not {}", value.describe()),
    }
}

/// Gives each column of `a1...a9` or `_$$names` its own place in a list of columns.
pub fn spread(list: Vec<Expr>) -> Vec<Expr> {
    let columns = |expr: &Expr| match &expr.kind {
        ExprKind::Tuple(items)
            if items.iter().all(|item| matches!(item.kind, ExprKind::Name { .. })) =>
        {
            Some(items.clone())
        }
        _ => None,
    };
    let renamed = |(value, name): (Expr, &Name)| {
        ExprKind::Alias { value: Box::new(value), names: vec![name.clone()] }.into()
    };
    let spread_one = |expr: Expr| match &expr.kind {
        ExprKind::Alias { value, names } => match columns(value) {
            Some(items) if items.len() == names.len() => {
                items.into_iter().zip(names).map(renamed).collect()
            }
            _ => vec![expr],
        },
        _ => columns(&expr).unwrap_or_else(|| vec![expr]),
    };
    list.into_iter().flat_map(spread_one).collect()
}

impl Query {
    fn parts_mut(&mut self) -> Vec<&mut Expr> {
        fn keys(list: &mut [SortKey]) -> impl Iterator<Item = &mut Expr> {
            list.iter_mut().map(|key| &mut key.key)
        }
        let mut parts = Vec::new();
        match self {
            Query::Select(select) => {
                let select = &mut **select;
                parts.extend(
                    select.items.iter_mut().chain(&mut select.filters).chain(&mut select.group_by),
                );
                parts.extend(
                    select
                        .cgroup_by
                        .iter_mut()
                        .chain(&mut select.context_by)
                        .chain(&mut select.pivot_by),
                );
                parts.extend(keys(&mut select.csort).chain(keys(&mut select.order_by)));
                parts.extend(select.having.iter_mut().chain(&mut select.top));
                parts.extend(
                    select
                        .limit
                        .iter_mut()
                        .flat_map(|limit| limit.offset.iter_mut().chain([&mut limit.count])),
                );
                parts.extend(select.from.iter_mut().flat_map(Source::parts_mut));
            }
            Query::Union { left, right, .. } | Query::Quantified { left, values: right, .. } => {
                parts.extend([left, right])
            }
            Query::With { tables, body } => {
                parts.extend(tables.iter_mut().map(|table| &mut table.query).chain([body]))
            }
            Query::Update(update) => {
                let update = &mut **update;
                parts.extend(
                    update.assignments.iter_mut().flat_map(|(column, value)| [column, value]),
                );
                parts.extend(
                    update
                        .filters
                        .iter_mut()
                        .chain(&mut update.context_by)
                        .chain(&mut update.having),
                );
                parts.extend(keys(&mut update.csort).chain([&mut update.table]));
                parts.extend(update.from.iter_mut().flat_map(Source::parts_mut));
            }
            Query::Delete { from, filters, .. } => {
                parts.extend(from.parts_mut().into_iter().chain(filters))
            }
            Query::Insert { table, rows, .. } => {
                parts.extend(rows.iter_mut().flatten().chain([table]))
            }
            Query::Case { operand, branches, otherwise } => {
                parts.extend(
                    branches
                        .iter_mut()
                        .flat_map(|(when, then)| [when, then])
                        .chain(operand)
                        .chain(otherwise),
                );
            }
            Query::Exists(query) => parts.push(query),
            Query::Over(over) => {
                let over = &mut **over;
                parts.extend(
                    over.args
                        .iter_mut()
                        .chain(&mut over.partition_by)
                        .chain(keys(&mut over.order_by)),
                );
                for bound in
                    over.frame.iter_mut().flat_map(|frame| [&mut frame.start, &mut frame.end])
                {
                    if let Bound::Preceding(distance) | Bound::Following(distance) = bound {
                        parts.push(distance);
                    }
                }
            }
        }
        parts
    }
}

impl Source {
    fn parts_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            Source::Table { table, .. } => vec![table],
            Source::Join { left, right, on, .. } => {
                left.parts_mut().into_iter().chain(right.parts_mut()).chain(on).collect()
            }
        }
    }
}
