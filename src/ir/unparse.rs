//! Code and functions as text.

use std::fmt::{self, Display, Formatter};

use super::query::{Bound, JoinKind, Over, Query, Select, SortKey, Source, Update};
use super::{Expr, ExprKind, Notation, Operator};
use crate::function::Function;
use crate::value::Value;

/// Items with a separator between them.
struct List<'a, T>(&'a [T], &'static str);

impl<T: Display> Display for List<'_, T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut items = self.0.iter();
        if let Some(first) = items.next() {
            first.fmt(f)?;
        }
        items.try_for_each(|item| write!(f, "{}{item}", self.1))
    }
}

fn clause<T: Display>(f: &mut Formatter<'_>, words: &str, items: &[T]) -> fmt::Result {
    if items.is_empty() { Ok(()) } else { write!(f, " {words} {}", List(items, ",")) }
}

/// An operand, in parentheses if it binds looser than this level.
struct Operand<'a>(&'a Expr, u8);

impl Display for Operand<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let level = match &self.0.kind {
            ExprKind::Call { notation: Notation::Operator(_), args, .. } if args.len() == 1 => {
                Operator::UNARY
            }
            ExprKind::Call { notation: Notation::Operator(symbol), .. } if *symbol != "[]" => {
                level(symbol)
            }
            ExprKind::Query(_) | ExprKind::Alias { .. } | ExprKind::Conditional(_) => 0,
            _ => u8::MAX,
        };
        if level < self.1 { write!(f, "({})", self.0) } else { self.0.fmt(f) }
    }
}

fn level(symbol: &str) -> u8 {
    match Operator::by_symbol(symbol) {
        Some(operator) => operator.level,
        None => Operator::level_of(symbol),
    }
}

impl Display for Expr {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let tight = |expr| Operand(expr, u8::MAX);
        match &self.kind {
            ExprKind::Const(Value::Nothing) => Ok(()),
            ExprKind::Const(Value::Table(table)) => {
                f.write_str(table.shared_name().as_deref().unwrap_or("table"))
            }
            ExprKind::Const(value) => f.write_str(&value.literal()),
            ExprKind::Name { name, .. } => f.write_str(name),
            ExprKind::Member { base, name } => write!(f, "{}.{name}", tight(base)),
            ExprKind::Call { callee, args, notation } => match (*notation, &args[..]) {
                (Notation::INDEX, [base, indices @ ..]) => {
                    write!(f, "{}[{}]", tight(base), List(indices, ", "))
                }
                (Notation::Operator(symbol), [only]) => {
                    write!(f, "{symbol} {}", Operand(only, Operator::UNARY))
                }
                (Notation::Operator(symbol), [left, right]) => {
                    let level = level(symbol);
                    let left = Operand(left, level + u8::from(level == Operator::COMPARISON));
                    write!(f, "{left} {symbol} {}", Operand(right, level + 1))
                }
                _ => write!(f, "{}({})", tight(callee), List(args, ", ")),
            },
            ExprKind::Alias { value, names } => match &names[..] {
                [name] => write!(f, "{value} as {name}"),
                _ => write!(f, "{value} as `{}", List(names, "`")),
            },
            ExprKind::Vector(items) => write!(f, "[{}]", List(items, ", ")),
            ExprKind::Tuple(items) => write!(f, "({})", List(items, ", ")),
            ExprKind::Star(None) => f.write_str("*"),
            ExprKind::Star(Some(table)) => write!(f, "{table}.*"),
            ExprKind::Query(query) => query.fmt(f),
            ExprKind::Conditional(parts) => {
                write!(f, "{} ? {} : {}", tight(&parts[0]), tight(&parts[1]), tight(&parts[2]))
            }
            ExprKind::Partial { callee, args } => {
                write!(f, "{}{{{}}}", tight(callee), List(args, ", "))
            }
            ExprKind::Keyword { name, value } => write!(f, "{name}={value}"),
            ExprKind::Quote(code) => write!(f, "< {code} >"),
        }
    }
}

impl Display for Function {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Function::Script(lambda) if lambda.name.is_empty() => {
                write!(f, "{{{}}}", lambda.span.text())
            }
            Function::Partial(partial) => {
                let shown = |arg: &Value| match arg {
                    Value::Nothing | Value::Scalar(_) | Value::Vector(_) | Value::Pair(_) => {
                        Expr::constant(arg.clone()).to_string()
                    }
                    Value::Function(function) if !function.name().is_empty() => {
                        function.name().to_owned()
                    }
                    _ => arg.describe(),
                };
                write!(
                    f,
                    "{}{{{}}}",
                    partial.function,
                    List(&partial.args.iter().map(shown).collect::<Vec<_>>(), ", ")
                )
            }
            _ => f.write_str(self.name()),
        }
    }
}

impl Display for Query {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Query::Select(select) => select.fmt(f),
            Query::Union { left, right, all } => {
                write!(f, "({left}) union {}({right})", if *all { "all " } else { "" })
            }
            Query::With { tables, body } => {
                for (position, table) in tables.iter().enumerate() {
                    write!(f, "{} {}", if position == 0 { "with" } else { "," }, table.name)?;
                    column_list(f, &table.columns)?;
                    write!(f, " as ({})", table.query)?;
                }
                write!(f, " {body}")
            }
            Query::Update(update) => update.fmt(f),
            Query::Delete { target, from, filters } => {
                write!(
                    f,
                    "delete {}from {from}",
                    target.as_ref().map_or(String::new(), |name| format!("{name} "))
                )?;
                clause(f, "where", filters)
            }
            Query::Insert { table, columns, rows } => {
                write!(f, "insert into {table}")?;
                column_list(f, columns)?;
                clause(
                    f,
                    "values",
                    &rows.iter().map(|row| format!("({})", List(row, ", "))).collect::<Vec<_>>(),
                )
            }
            Query::Case { operand, branches, otherwise } => {
                write!(
                    f,
                    "case{}",
                    operand.as_ref().map_or(String::new(), |operand| format!(" {operand}"))
                )?;
                branches
                    .iter()
                    .try_for_each(|(when, then)| write!(f, " when {when} then {then}"))?;
                clause(f, "else", otherwise.as_slice())?;
                f.write_str(" end")
            }
            Query::Exists(query) => write!(f, "exists({query})"),
            Query::Quantified { left, compare, all, values } => {
                let name = compare.to_string();
                let symbol =
                    Operator::by_function(&name).map_or(&*name, |operator| operator.symbol);
                write!(f, "{left} {symbol} {}({values})", if *all { "all" } else { "any" })
            }
            Query::Over(over) => over.fmt(f),
        }
    }
}

fn column_list<T: Display>(f: &mut Formatter<'_>, columns: &[T]) -> fmt::Result {
    if columns.is_empty() { Ok(()) } else { write!(f, "({})", List(columns, ", ")) }
}

impl Display for Select {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}{}",
            if self.exec { "exec" } else { "select" },
            if self.distinct { " distinct" } else { "" }
        )?;
        clause(f, "top", self.top.as_slice())?;
        write!(f, " {}", List(&self.items, ","))?;
        clause(f, "from", self.from.as_slice())?;
        clause(f, "where", &self.filters)?;
        clause(f, "group by", &self.group_by)?;
        clause(f, "cgroup by", &self.cgroup_by)?;
        clause(f, "context by", &self.context_by)?;
        clause(f, "csort", &self.csort)?;
        clause(f, "pivot by", &self.pivot_by)?;
        clause(f, "having", self.having.as_slice())?;
        clause(f, "order by", &self.order_by)?;
        let limit: Vec<_> =
            self.limit.iter().flat_map(|limit| limit.offset.iter().chain([&limit.count])).collect();
        clause(f, "limit", &limit)
    }
}

impl Display for Update {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "update {}", self.table)?;
        let changes: Vec<_> =
            self.assignments.iter().map(|(column, value)| format!("{column} = {value}")).collect();
        clause(f, "set", &changes)?;
        clause(f, "from", self.from.as_slice())?;
        clause(f, "where", &self.filters)?;
        clause(f, "context by", &self.context_by)?;
        clause(f, "csort", &self.csort)?;
        clause(f, "having", self.having.as_slice())
    }
}

impl Display for Over {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}({}) over (", self.function, List(&self.args, ", "))?;
        clause(f, "partition by", &self.partition_by)?;
        clause(f, "order by", &self.order_by)?;
        if let Some(frame) = &self.frame {
            write!(
                f,
                " {} between {} and {}",
                if frame.by_rows { "rows" } else { "range" },
                frame.start,
                frame.end
            )?;
        }
        f.write_str(" )")
    }
}

impl Display for Bound {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Bound::UnboundedPreceding => f.write_str("unbounded preceding"),
            Bound::Preceding(distance) => write!(f, "{distance} preceding"),
            Bound::CurrentRow => f.write_str("current row"),
            Bound::Following(distance) => write!(f, "{distance} following"),
            Bound::UnboundedFollowing => f.write_str("unbounded following"),
        }
    }
}

impl Display for SortKey {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.key, if self.descending { "desc" } else { "asc" })?;
        clause(
            f,
            "nulls",
            self.nulls_first.map(|first| if first { "first" } else { "last" }).as_slice(),
        )
    }
}

impl Display for Source {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Source::Table { table, alias } => {
                Operand(table, 1).fmt(f)?;
                clause(f, "as", alias.as_slice())
            }
            Source::Join { kind, left, right, on } => {
                let words = match kind {
                    JoinKind::Inner => "inner join",
                    JoinKind::Left => "left join",
                    JoinKind::LeftSemi => "left semijoin",
                    JoinKind::Right => "right join",
                    JoinKind::Full => "full join",
                    JoinKind::Cross => "cross join",
                };
                write!(f, "{left} {words} {right}")?;
                clause(f, "on", on.as_slice())
            }
        }
    }
}
