//! `create`, `alter` and `drop`, each as calls of the built-ins that do the same.

use super::Lowerer;
use super::catalog::word;
use super::term::{Kind, Term};
use crate::builtins;
use crate::column::{ColumnType, Scalar, Type};
use crate::error::Result;
use crate::function::Function;
use crate::ir::{Expr, ExprKind, Name, Notation, Stmt, StmtKind};
use crate::syntax::ast::{self, ColumnDefinition, Ddl, Item, ItemKind, TableOptions};
use crate::value::{Dict, Value};

impl Lowerer<'_> {
    pub(super) fn ddl(&mut self, ddl: &Ddl, span: ast::Span) -> Result<StmtKind> {
        let text = |name: &ast::Name| Expr::constant(&*name.text);
        let (function, args) = match ddl {
            Ddl::CreateDatabase { path, options } => {
                return Ok(StmtKind::Unpack {
                    targets: Vec::new(),
                    value: self.create_database(path, options, span)?,
                });
            }
            Ddl::CreateTable { path, columns, options } => {
                return self.create_table(path, columns, options, span);
            }
            Ddl::AddColumn { table, column } => (
                "addColumn",
                vec![self.expression(table)?, text(&column.name), self.column_type(column)?],
            ),
            Ddl::DropColumn { table, column } => {
                ("dropColumns!", vec![self.expression(table)?, text(column)])
            }
            Ddl::RenameColumn { table, from, to } => {
                ("rename!", vec![self.expression(table)?, text(from), text(to)])
            }
            Ddl::Drop { database, if_exists, path } => {
                return self.drop(*database, *if_exists, path, span);
            }
        };
        // The statement has no value to show, unlike the call.
        Ok(StmtKind::Unpack { targets: Vec::new(), value: self.plain_call(function, args, span) })
    }

    fn plain_call(&self, function: &str, args: Vec<Expr>, span: ast::Span) -> Expr {
        self.builtin_call(function, args, Notation::Function, span)
    }

    /// A call with the statement's settings, but for a comment, as keyword arguments.
    fn call_with(
        &mut self,
        function: &str,
        args: Vec<Expr>,
        keyword: Option<(&str, Expr)>,
        options: &TableOptions,
        span: ast::Span,
    ) -> Result<Expr> {
        let mut args: Vec<_> = args.into_iter().map(|arg| (None, arg)).collect();
        args.extend(keyword.map(|(name, value)| (Some(name.into()), value)));
        for (name, value) in options.settings.iter().filter(|(name, _)| &*name.text != "comment") {
            args.push((Some(Name::from(&*name.text)), self.expression(value)?));
        }
        self.apply(Term::new(self.builtin(function, span), Kind::Function), args, false, span)
    }

    /// A database's path, and for a `length` of two a table's name.
    fn path(
        &mut self,
        path: &[Item],
        length: usize,
        must_exist: bool,
        span: ast::Span,
    ) -> Result<Vec<Expr>> {
        let Some((database, table)) = path
            .split_at_checked((path.len() + 1).saturating_sub(length))
            .filter(|(database, _)| matches!(database.len(), 1 | 2))
        else {
            let expected = if length == 1 { "" } else { ", and then a table's name" };
            return Err(self
                .error(format!("expected a database's path or [catalog.]schema{expected}"), span));
        };
        let Some([catalog, schema]) = self.schema_named(database) else {
            return Ok(path.iter().map(|part| self.part(part)).collect());
        };
        // As in a query, the table's name is not that of a variable.
        let table = table.iter().map(|name| Expr::constant(word(name).unwrap_or_default()));
        Ok(std::iter::once(self.schema_url(catalog, schema, must_exist, span))
            .chain(table)
            .collect())
    }

    /// The catalog and the schema that stand for a database, unless a path or a variable does.
    fn schema_named<'a>(&mut self, database: &'a [Item]) -> Option<[&'a str; 2]> {
        match database {
            [catalog, schema] => Some([word(catalog)?, word(schema)?]),
            [Item { kind: ItemKind::Name(name), .. }] if self.variable(name).is_none() => {
                Some(["", name])
            }
            _ => None,
        }
    }

    fn part(&mut self, part: &Item) -> Expr {
        match &part.kind {
            ItemKind::Name(name) if self.variable(name).is_some() => self.name(name, part.span),
            _ => Expr::constant(word(part).unwrap_or_default()),
        }
    }

    fn column_type(&self, column: &ColumnDefinition) -> Result<Expr> {
        let ty = ColumnType::from_name(&column.type_name.text)
            .map_err(|cause| self.error(cause.to_string(), column.type_name.span))?;
        Ok(Expr::constant(ty.code() as i32))
    }

    fn create_database(
        &mut self,
        path: &[Item],
        options: &TableOptions,
        span: ast::Span,
    ) -> Result<Expr> {
        let mut levels = Vec::new();
        for level in &options.partitioned_by {
            let [kind, Item { kind: ItemKind::Parens(scheme), .. }] = &level.items[..] else {
                return Err(self.error(
                    "expected a kind of partition and its scheme, as in VALUE(1..10)",
                    level.span,
                ));
            };
            let mut scheme = self.expressions(scheme)?;
            let scheme =
                if scheme.len() == 1 { scheme.remove(0) } else { ExprKind::Vector(scheme).into() };
            levels.push(vec![self.whole(std::slice::from_ref(kind), kind.span)?, scheme]);
        }
        let mut args = self.path(path, 1, false, span)?;
        if levels.len() > 1 {
            let database = |level| {
                self.plain_call("database", [vec![Expr::constant("")], level].concat(), span)
            };
            let parts = ExprKind::Vector(levels.into_iter().map(database).collect()).into();
            args.extend([self.named("COMPO", span)?.expr, parts]);
        } else {
            args.extend(levels.pop().unwrap_or_default());
        }
        let database = self.call_with("database", args, None, options, span)?;
        Ok(match self.schema_named(path) {
            Some([catalog, schema]) => {
                let args = vec![Expr::constant(catalog), database, Expr::constant(schema)];
                let callee = Expr::constant(Function::Builtin(&builtins::ADOPT_DATABASE)).into();
                self.expr(ExprKind::Call { callee, args, notation: Notation::Function }, span)
            }
            None => database,
        })
    }

    fn create_table(
        &mut self,
        path: &[Item],
        columns: &[ColumnDefinition],
        options: &TableOptions,
        span: ast::Span,
    ) -> Result<StmtKind> {
        let names = Value::strings(columns.iter().map(|column| &column.name.text))?;
        let types = columns.iter().map(|column| self.column_type(column)).collect::<Result<_>>()?;
        let size = Value::pair(&1.into(), &0.into())?;
        let mut table = self.plain_call(
            "table",
            vec![Expr::constant(size), Expr::constant(names), ExprKind::Vector(types).into()],
            span,
        );
        if let Some(name) = memory_table(path) {
            if !options.partitioned_by.is_empty() || !options.settings.is_empty() {
                return Err(self.error("a table in memory takes no partitions or settings", span));
            }
            return Ok(StmtKind::Assign {
                target: self.target_variable(name, span)?,
                value: table,
            });
        }
        let mut parts = self.path(path, 2, true, span)?;
        let (name, database) = (parts.remove(1), self.plain_call("database", parts, span));
        let mut args = vec![database, table, name];
        let partitions: Vec<_> = options
            .partitioned_by
            .iter()
            .map(|run| match &run.items[..] {
                [Item { kind: ItemKind::QuotedName(name), .. }] => name.to_string(),
                [Item { kind: ItemKind::Literals(text), .. }] => text[0].text.to_string(),
                _ => self.span(run.span).text().to_owned(),
            })
            .collect();
        args.extend(
            (!partitions.is_empty())
                .then(|| Value::strings(&partitions))
                .transpose()?
                .map(Expr::constant),
        );
        let has_indexes = options.settings.iter().any(|(name, _)| &*name.text == "indexes");
        let indexes = by_column(columns, "indexes").filter(|_| !has_indexes);
        table = self.call_with(
            if partitions.is_empty() { "createTable" } else { "createPartitionedTable" },
            args,
            indexes.map(|indexes| ("indexes", indexes)),
            options,
            span,
        )?;
        let mut notes = Vec::new();
        if let Some(comments) = by_column(columns, "comment") {
            notes.push(("setColumnComment", comments));
        }
        if let Some((_, comment)) =
            options.settings.iter().find(|(name, _)| &*name.text == "comment")
        {
            notes.push(("setTableComment", self.expression(comment)?));
        }
        let stored = self.path(path, 2, true, span)?;
        let stored = self.plain_call("loadTable", stored, span);
        let calls = notes
            .into_iter()
            .map(|(function, note)| self.plain_call(function, vec![stored.clone(), note], span));
        let value = ExprKind::Tuple(std::iter::once(table).chain(calls).collect()).into();
        Ok(StmtKind::Unpack { targets: Vec::new(), value })
    }

    fn drop(
        &mut self,
        database: bool,
        if_exists: bool,
        path: &[Item],
        span: ast::Span,
    ) -> Result<StmtKind> {
        let (test, drop) = match memory_table(path).filter(|_| !database) {
            Some(name) => {
                let name = vec![Expr::constant(name)];
                (
                    self.plain_call("defined", name.clone(), span),
                    self.plain_call("undef", name, span),
                )
            }
            None if database => {
                let parts = self.path(path, 1, !if_exists, span)?;
                (
                    self.plain_call("existsDatabase", parts.clone(), span),
                    self.plain_call("dropDatabase", parts, span),
                )
            }
            None => {
                let parts = self.path(path, 2, !if_exists, span)?;
                let args =
                    vec![self.plain_call("database", parts[..1].to_vec(), span), parts[1].clone()];
                (
                    self.plain_call("existsTable", parts, span),
                    self.plain_call("dropTable", args, span),
                )
            }
        };
        let drop = Stmt { kind: StmtKind::Expr(drop), span: self.span(span) };
        Ok(if if_exists {
            StmtKind::If { arms: vec![(test, vec![drop])], otherwise: Vec::new() }
        } else {
            drop.kind
        })
    }
}

/// A dictionary of what the columns give for one of their options, if any do.
fn by_column(columns: &[ColumnDefinition], option: &str) -> Option<Expr> {
    let given = |column: &ColumnDefinition| {
        let (_, text) = column.options.iter().find(|(name, _)| &*name.text == option)?;
        Some((Scalar::from(&*column.name.text), Value::from(&**text)))
    };
    let mut dict = Dict::new(Type::String, Type::String);
    dict.entries.extend(columns.iter().filter_map(given));
    (!dict.entries.is_empty()).then(|| Expr::constant(dict))
}

/// A path of one part names a table in memory.
fn memory_table(path: &[Item]) -> Option<&str> {
    match path {
        [Item { kind: ItemKind::Name(name), .. }] => Some(name),
        [Item { kind: ItemKind::Literals(text), .. }] => Some(&text[0].text),
        _ => None,
    }
}
