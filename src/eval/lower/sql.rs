//! SQL text to the query structures.

use super::expression::Items;
use super::{Lowerer, Mode};
use crate::error::Result;
use crate::ir::query::{
    Analytic, Bound, JoinKind, Limit, NamedQuery, Over, Query, Select, SortKey, Source, Update,
    WindowFrame,
};
use crate::ir::{Expr, ExprKind, Name, Notation, Operator, spread};
use crate::syntax::ast::{self, Item, ItemKind, Rows};
use crate::value::{MAX_DEPTH, Value};

/// Hints that steer the plan of a cluster and cannot change a result.
const IDLE_HINTS: [&str; 6] =
    ["HINT_LOCAL", "HINT_HASH", "HINT_SEQ", "HINT_PRELOAD", "HINT_NOMERGE", "HINT_VECTORIZED"];
const KEEP_ORDER: &str = "HINT_KEEPORDER";
const EXPLAIN: &str = "HINT_EXPLAIN";

fn name(name: &ast::Name) -> Name {
    Name::from(&*name.text)
}

fn is_query(run: &ast::Run) -> bool {
    matches!(run.items.first(), Some(Item { kind: ItemKind::Query(_), .. }))
}

impl Lowerer<'_> {
    pub(super) fn query(&mut self, query: &ast::Query, span: ast::Span) -> Result<ExprKind> {
        Ok(ExprKind::Query(Box::new(match query {
            ast::Query::Select(select) => Query::Select(Box::new(self.select(select, span)?)),
            ast::Query::With { tables, body } => {
                let mut named = Vec::new();
                for table in tables {
                    let columns = table.columns.iter().map(name).collect();
                    named.push(NamedQuery {
                        name: name(&table.name),
                        columns,
                        query: self.expression(&table.query)?,
                    });
                }
                Query::With { tables: named, body: self.expression(body)? }
            }
            ast::Query::Update { table, changes, from, clauses } => {
                self.only_clauses("update", clauses, true, span)?;
                let from = match from {
                    Some(from) => Some(self.tables(from)?),
                    None => table.alias.as_ref().map(|_| self.table(table)).transpose()?,
                };
                Query::Update(Box::new(Update {
                    table: self.table_named(&table.table.items, table.table.span)?,
                    assignments: changes
                        .iter()
                        .map(|change| self.change(change))
                        .collect::<Result<_>>()?,
                    from,
                    filters: self.expressions(&clauses.filter)?,
                    context_by: self.columns(&clauses.context_by)?,
                    csort: self.sort_keys(&clauses.csort)?,
                    having: self.conjunction(&clauses.having)?,
                }))
            }
            ast::Query::Delete { table, from, clauses } => {
                self.only_clauses("delete", clauses, false, span)?;
                Query::Delete {
                    target: table.as_ref().map(|table| self.span(table.span).text().into()),
                    from: self.tables(from)?,
                    filters: self.expressions(&clauses.filter)?,
                }
            }
            ast::Query::Insert { table, rows } => self.insert(table, rows)?,
        })))
    }

    fn select(&mut self, select: &ast::Select, span: ast::Span) -> Result<Select> {
        if let Some(hint) = select.hints.iter().find(|hint| {
            !IDLE_HINTS.contains(&&*hint.text) && ![KEEP_ORDER, EXPLAIN].contains(&&*hint.text)
        }) {
            return Err(
                self.unsupported(format!("the hint {} is not supported", hint.text), hint.span)
            );
        }
        let clauses = &select.clauses;
        let mut top = Vec::new();
        for count in &select.top {
            let count: i32 = count
                .text
                .parse()
                .map_err(|_| self.error("this count is too large", count.span))?;
            top.push(Expr::constant(count));
        }
        let mut limit = self.expressions(&clauses.limit)?;
        Ok(Select {
            keeps_order: select.hints.iter().any(|hint| &*hint.text == KEEP_ORDER),
            explains: select.hints.iter().any(|hint| &*hint.text == EXPLAIN),
            tests_existence: false,
            exec: select.exec,
            distinct: select.distinct,
            items: self.columns(&select.columns)?,
            from: select.from.as_ref().map(|from| self.tables(from)).transpose()?,
            filters: self.expressions(&clauses.filter)?,
            group_by: self.columns(&clauses.group_by)?,
            cgroup_by: self.columns(&clauses.cgroup_by)?,
            context_by: self.columns(&clauses.context_by)?,
            csort: self.sort_keys(&clauses.csort)?,
            pivot_by: self.columns(&clauses.pivot_by)?,
            having: self.conjunction(&clauses.having)?,
            order_by: self.sort_keys(&clauses.order_by)?,
            top: if top.len() == 2 {
                Some(self.builtin_call("pair", top, Notation::Operator(":"), span))
            } else {
                top.pop()
            },
            limit: limit.pop().map(|count| Limit { offset: limit.pop(), count }),
        })
    }

    /// Refuses the clauses that only `select` takes.
    fn only_clauses(
        &self,
        statement: &str,
        clauses: &ast::Clauses,
        contexts: bool,
        span: ast::Span,
    ) -> Result<()> {
        let present = [
            ("group by", !clauses.group_by.is_empty()),
            ("cgroup by", !clauses.cgroup_by.is_empty()),
            ("pivot by", !clauses.pivot_by.is_empty()),
            ("order by", !clauses.order_by.is_empty()),
            ("limit", !clauses.limit.is_empty()),
            ("context by", !contexts && !clauses.context_by.is_empty()),
            ("csort", !contexts && !clauses.csort.is_empty()),
            ("having", !contexts && !clauses.having.is_empty()),
        ];
        match present.iter().find(|(_, present)| *present) {
            Some((clause, _)) => {
                Err(self.error(format!("`{statement}` cannot have the clause `{clause}`"), span))
            }
            None => Ok(()),
        }
    }

    fn columns(&mut self, runs: &[ast::Run]) -> Result<Vec<Expr>> {
        let column = |run: &ast::Run| match &run.items[..] {
            [Item { kind: ItemKind::Operator("*"), span }] => {
                Ok(self.expr(ExprKind::Star(None), *span))
            }
            _ => self.expression(run),
        };
        Ok(spread(runs.iter().map(column).collect::<Result<_>>()?))
    }

    fn conjunction(&mut self, runs: &[ast::Run]) -> Result<Option<Expr>> {
        self.check_length(runs.len(), runs.first())?;
        let conditions = self.expressions(runs)?.into_iter();
        Ok(conditions.reduce(|a, b| {
            self.builtin_call("and", vec![a, b], Notation::Operator("&&"), runs[0].span)
        }))
    }

    /// For lists that become a chain, one level deeper for each item.
    fn check_length(&self, length: usize, first: Option<&ast::Run>) -> Result<()> {
        match first {
            Some(first) if length > MAX_DEPTH => {
                Err(self.error(format!("this list has more than {MAX_DEPTH} items"), first.span))
            }
            _ => Ok(()),
        }
    }

    fn sort_keys(&mut self, keys: &[ast::SortKey]) -> Result<Vec<SortKey>> {
        let lower = |key: &ast::SortKey| {
            Ok(SortKey {
                key: self.expression(&key.key)?,
                descending: key.descending,
                nulls_first: key.nulls_first,
            })
        };
        keys.iter().map(lower).collect()
    }

    fn table(&mut self, source: &ast::Source) -> Result<Source> {
        let ast::Run { items, span } = &source.table;
        // A table in a catalog goes by its last name.
        let path = self.table_path(items)?.filter(|path| path.length() == items.len());
        Ok(Source::Table {
            table: self.table_named(items, *span)?,
            alias: source.alias.as_ref().map(name).or(path.map(|path| path.table().into())),
        })
    }

    fn table_named(&mut self, items: &[Item], span: ast::Span) -> Result<Expr> {
        self.in_mode(Mode { tables: true, ..self.mode }, |this| this.whole(items, span))
    }

    fn tables(&mut self, from: &ast::From) -> Result<Source> {
        self.check_length(from.joins.len(), Some(&from.first.table))?;
        let mut source = self.table(&from.first)?;
        for join in &from.joins {
            source = Source::Join {
                kind: match join.kind {
                    ast::JoinKind::Inner => JoinKind::Inner,
                    ast::JoinKind::Left => JoinKind::Left,
                    ast::JoinKind::LeftSemi => JoinKind::LeftSemi,
                    ast::JoinKind::Right => JoinKind::Right,
                    ast::JoinKind::Full => JoinKind::Full,
                    ast::JoinKind::Cross => JoinKind::Cross,
                },
                left: Box::new(source),
                right: Box::new(self.table(&join.source)?),
                on: join.on.as_ref().map(|on| self.expression(on)).transpose()?,
            };
        }
        Ok(source)
    }

    fn column_name(&mut self, items: &[Item], span: ast::Span) -> Result<Name> {
        let column = self.whole(items, span)?;
        let quoted =
            column.as_constant().and_then(Value::as_scalar).map(|name| name.to_string().into());
        quoted
            .or_else(|| column.label().cloned())
            .ok_or_else(|| self.error("expected the name of a column", span))
    }

    fn change(&mut self, change: &ast::Change) -> Result<(Expr, Expr)> {
        let span = change.column.span;
        let name = self.column_name(&change.column.items[..1], span)?;
        let column = self.expr(Expr::name(&name).kind, span);
        let mut value = self.expression(&change.value)?;
        if let Some(operator) = change.operator.and_then(Operator::by_symbol) {
            let operands = vec![self.expression(&change.column)?, value];
            value = self.builtin_call(
                operator.function,
                operands,
                Notation::Operator(operator.symbol),
                span,
            );
        }
        if let Some(Item { kind: ItemKind::Brackets(index), .. }) = change.column.items.get(1) {
            let args =
                [column.clone(), value].into_iter().chain(self.expressions(index)?).collect();
            value = self.builtin_call("vaquita::withColumns", args, Notation::Function, span);
        }
        Ok((column, value))
    }

    fn insert(&mut self, table: &ast::Run, rows: &Rows) -> Result<Query> {
        let (items, listed) = match &table.items[..] {
            // `t(a, b)` lists columns, but `objByName("t")` gives the table.
            [Item { kind: ItemKind::Name(name), .. }, _]
                if self.variable(name).is_none() && self.is_table_function(name)? =>
            {
                (&table.items[..], &[][..])
            }
            [table @ .., Item { kind: ItemKind::Parens(columns), .. }]
                if !table.is_empty() && !columns.is_empty() =>
            {
                (table, &columns[..])
            }
            all => (all, &[][..]),
        };
        let columns = listed
            .iter()
            .map(|column| self.column_name(&column.items, column.span))
            .collect::<Result<_>>()?;
        let plain = Mode { sql: self.mode.quoted, ..self.mode };
        let rows = match rows {
            Rows::Values(rows) => self.in_mode(plain, |this| {
                rows.iter().map(|row| this.expressions(row)).collect::<Result<_>>()
            })?,
            Rows::Table(source) => vec![vec![self.expression(source)?]],
        };
        Ok(Query::Insert { table: self.table_named(items, table.span)?, columns, rows })
    }

    fn is_table_function(&self, name: &str) -> Result<bool> {
        Ok(self.function(name)?.is_some() && !self.session.runtime.shared.read().contains_key(name))
    }

    pub(super) fn case(&mut self, case: &ast::Case) -> Result<ExprKind> {
        let operand = case.subject.as_ref().map(|subject| self.expression(subject)).transpose()?;
        let branch = |(when, then): &(ast::Run, ast::Run)| {
            Ok((self.expression(when)?, self.expression(then)?))
        };
        let branches = case.arms.iter().map(branch).collect::<Result<_>>()?;
        let otherwise =
            case.otherwise.as_ref().map(|otherwise| self.expression(otherwise)).transpose()?;
        Ok(ExprKind::Query(Box::new(Query::Case { operand, branches, otherwise })))
    }

    /// The forms that start with a name and are not calls: `a1...a9`, `exists(query)` and `f(x)
    /// over (...)`.
    pub(super) fn sql_form(&mut self, items: &mut Items) -> Result<Option<Expr>> {
        let (Some(ItemKind::Name(first)), start) = (items.peek(0), items.here()) else {
            return Ok(None);
        };
        let (length, kind) = match (items.peek(1), items.peek(2)) {
            (Some(ItemKind::Operator("...")), Some(ItemKind::Name(last))) => {
                let names = self.name_sequence(first, last, start)?;
                (3, ExprKind::Tuple(names.iter().map(|name| self.name(name, start)).collect()))
            }
            (Some(ItemKind::Parens(args)), Some(ItemKind::Over(over))) => {
                (3, ExprKind::Query(Box::new(Query::Over(Box::new(self.over(first, args, over)?)))))
            }
            (Some(ItemKind::Parens(args)), _)
                if items.is_word(0, "exists") && self.mode.sql && args.iter().any(is_query) =>
            {
                let subquery = self.expression(&args[0])?;
                (2, self.exists(subquery, start).kind)
            }
            _ => return Ok(None),
        };
        items.skip(length);
        Ok(Some(self.expr(kind, items.since(start.start))))
    }

    fn exists(&self, mut subquery: Expr, span: ast::Span) -> Expr {
        if let ExprKind::Query(query) = &mut subquery.kind {
            match &mut **query {
                Query::Select(select) => {
                    select.tests_existence = true;
                    // Only `cgroup by` needs an order to have rows at all.
                    if select.cgroup_by.is_empty() {
                        select.order_by.clear();
                    }
                }
                Query::Union { left, right, .. } => {
                    let sides = [left, right].map(|side| self.exists(side.clone(), span));
                    return self.builtin_call("or", sides.into(), Notation::Function, span);
                }
                _ => {}
            }
        }
        self.expr(ExprKind::Query(Box::new(Query::Exists(subquery))), span)
    }

    fn over(&mut self, function: &str, args: &[ast::Run], over: &ast::Over) -> Result<Over> {
        let frame = |frame: &ast::Frame| {
            Ok::<_, crate::error::Error>(WindowFrame {
                by_rows: !frame.range,
                start: self.bound(&frame.start)?,
                end: self.bound(&frame.end)?,
            })
        };
        Ok(Over {
            analytic: Analytic::named(function),
            function: function.into(),
            frame: over.frame.as_ref().map(frame).transpose()?,
            args: self.columns(args)?,
            partition_by: self.columns(&over.partition_by)?,
            order_by: self.sort_keys(&over.order_by)?,
        })
    }

    fn bound(&self, bound: &ast::Bound) -> Result<Bound> {
        Ok(match bound {
            ast::Bound::Preceding(None) => Bound::UnboundedPreceding,
            ast::Bound::Preceding(Some(distance)) => {
                Bound::Preceding(Expr::constant(self.scalar(distance)?))
            }
            ast::Bound::Current => Bound::CurrentRow,
            ast::Bound::Following(Some(distance)) => {
                Bound::Following(Expr::constant(self.scalar(distance)?))
            }
            ast::Bound::Following(None) => Bound::UnboundedFollowing,
        })
    }

    /// Whether a comparison is followed by `any(...)` or `all(...)`.
    pub(super) fn is_quantifier(&self, items: &Items) -> bool {
        let has_values = matches!(items.peek(1), Some(ItemKind::Parens(args)) if args.len() == 1);
        self.mode.sql && has_values && (items.is_word(0, "any") || items.is_word(0, "all"))
    }

    pub(super) fn quantified(
        &mut self,
        items: &mut Items,
        left: Expr,
        operator: Operator,
        start: u32,
    ) -> Result<Expr> {
        let (all, compare) =
            (items.is_word(0, "all"), self.builtin(operator.function, items.here()));
        items.skip(1);
        let values = self.term(items)?.expr;
        Ok(self.expr(
            ExprKind::Query(Box::new(Query::Quantified { left, compare, all, values })),
            items.since(start),
        ))
    }
}
