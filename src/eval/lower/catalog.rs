//! Tables that are named through a catalog, as `catalog.schema.table` or `schema.table`.

use super::Lowerer;
use super::expression::Items;
use crate::error::Result;
use crate::io::database::catalogs;
use crate::ir::{Expr, Notation};
use crate::syntax::ast::{self, Item, ItemKind, LiteralKind};

/// A table's catalog, which is empty for the session's, its schema and its name.
pub(super) struct TablePath<'a>([&'a str; 3]);

impl TablePath<'_> {
    pub fn table(&self) -> &str {
        self.0[2]
    }

    /// How many items it was written with.
    pub fn length(&self) -> usize {
        if self.0[0].is_empty() { 3 } else { 5 }
    }
}

/// A name, plain or in quotes.
pub(super) fn word(item: &Item) -> Option<&str> {
    match &item.kind {
        ItemKind::Name(name) | ItemKind::QuotedName(name) => Some(name),
        ItemKind::Literals(list) if let [only] = &list[..] => {
            (only.kind == LiteralKind::String).then_some(&*only.text)
        }
        _ => None,
    }
}

impl Lowerer<'_> {
    /// The path that the items start with, if its first name is now that of a catalog, or of a
    /// schema in the session's. A variable or a shared object of that name comes first.
    pub(super) fn table_path<'a>(&mut self, items: &'a [Item]) -> Result<Option<TablePath<'a>>> {
        let kind = |position: usize| items.get(position).map(|item| &item.kind);
        let after_dot = |position: usize| {
            let is_method =
                matches!(kind(position + 1), Some(ItemKind::Parens(_) | ItemKind::Braces(_)));
            let is_part = matches!(kind(position - 1), Some(ItemKind::Dot)) && !is_method;
            items.get(position).filter(|_| is_part).and_then(word)
        };
        let (Some(ItemKind::Name(first)), Some(second)) = (kind(0), after_dot(2)) else {
            return Ok(None);
        };
        if self.variable(first).is_some()
            || self.session.runtime.shared.read().contains_key(&**first)
        {
            return Ok(None);
        }
        let own = match &*self.session.catalog {
            "" => None,
            own => catalogs::find(self.session, own)?,
        };
        let is_schema = own.is_some_and(|own| own.schema(first).is_ok());
        let is_in = |catalog: catalogs::Catalog| !is_schema || catalog.schema(second).is_ok();
        Ok(match after_dot(4) {
            Some(third) if catalogs::find(self.session, first)?.is_some_and(is_in) => {
                Some(TablePath([first, second, third]))
            }
            _ => is_schema.then_some(TablePath(["", first, second])),
        })
    }

    /// Takes a table's path from the items. Among the columns of a query `a.b` is no path, and of
    /// `catalog.schema.table.column` the last two names are left to be read.
    pub(super) fn catalog_table(&mut self, items: &mut Items) -> Result<Option<Expr>> {
        let start = items.here().start;
        if self.mode.sql && !self.mode.tables {
            if matches!(items.peek(5), Some(ItemKind::Dot))
                && self.table_path(items.rest)?.is_some_and(|path| path.length() == 5)
            {
                items.skip(4);
            }
            return Ok(None);
        }
        let Some(path) = self.table_path(items.rest)? else { return Ok(None) };
        items.skip(path.length());
        let (TablePath([catalog, schema, table]), span) = (path, items.since(start));
        let args = vec![self.schema_url(catalog, schema, true, span), Expr::constant(table)];
        Ok(Some(self.builtin_call("loadTable", args, Notation::Function, span)))
    }

    pub(super) fn schema_url(
        &self,
        catalog: &str,
        schema: &str,
        must_exist: bool,
        span: ast::Span,
    ) -> Expr {
        let args =
            vec![Expr::constant(catalog), Expr::constant(schema), Expr::constant(must_exist)];
        self.builtin_call("vaquita::schemaUrl", args, Notation::Function, span)
    }
}
