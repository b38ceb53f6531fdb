//! The `from` clause.

use super::join::{self, JoinCall};
use super::{Relation, Scope};
use crate::column::{Column, Frame};
use crate::error::{Result, bail};
use crate::function::Host;
use crate::ir::query::Source;
use crate::ir::{Expr, ExprKind, Name};
use crate::value::{Table, Value};

pub fn open(host: &mut dyn Host, scope: &Scope, source: &Source) -> Result<Relation> {
    open_with(host, scope, source, &mut |_, table, names| {
        Ok(Relation::new(&scope.snapshot(table)?.read()?, names))
    })
}

/// The table and its names, if the clause is one table and not a join.
pub fn single_table(
    host: &mut dyn Host,
    scope: &Scope,
    source: &Source,
) -> Result<Option<(Table, Vec<Name>)>> {
    let Source::Table { table: code, alias } = source else { return Ok(None) };
    let (code, alias) = match &code.kind {
        ExprKind::Alias { value, names } => (&**value, names.first()),
        _ => (code, alias.as_ref()),
    };
    if code.as_builtin_call().is_some_and(|(builtin, _)| JoinCall::of(builtin).is_some()) {
        return Ok(None);
    }
    let table = table_of(host, scope, code)?;
    let names = table_names(&table, alias.or(code.label()));
    Ok(Some((table, names)))
}

/// A function that turns each table of a `from` clause, with its names, into rows.
pub type Reader<'a> = dyn FnMut(&mut dyn Host, &Table, &[Name]) -> Result<Relation> + 'a;

pub fn open_with(
    host: &mut dyn Host,
    scope: &Scope,
    source: &Source,
    read: &mut Reader,
) -> Result<Relation> {
    match source {
        Source::Table { table, alias } => open_table(host, scope, table, alias.as_ref(), read),
        Source::Join { kind, left, right, on } => {
            let (left, right) =
                (open_with(host, scope, left, read)?, open_with(host, scope, right, read)?);
            join::ansi(host, scope, *kind, left, right, on.as_ref())
        }
    }
}

/// A join written as a call is opened here too, so that its columns keep the names of their tables.
fn open_table(
    host: &mut dyn Host,
    scope: &Scope,
    code: &Expr,
    alias: Option<&Name>,
    read: &mut Reader,
) -> Result<Relation> {
    if let ExprKind::Alias { value, names } = &code.kind {
        return open_table(host, scope, value, names.first(), read);
    }
    if let Some((builtin, [left, right, rest @ ..])) = code.as_builtin_call()
        && let Some(kind) = JoinCall::of(builtin)
    {
        let (left, right) = (
            open_table(host, scope, left, None, read)?,
            open_table(host, scope, right, None, read)?,
        );
        let joined = kind
            .run(host, scope, builtin, left, right, rest)
            .map_err(|error| error.context(builtin.name()).at(&code.span))?;
        return Ok(match alias {
            Some(alias) => Relation::new(&joined.to_frame()?, std::slice::from_ref(alias)),
            None => joined,
        });
    }
    let table = table_of(host, scope, code)?;
    read(host, &table, &table_names(&table, alias.or(code.label())))
}

pub fn table_of(host: &mut dyn Host, scope: &Scope, code: &Expr) -> Result<Table> {
    match &super::evaluate(host, scope, code)? {
        Value::Table(table) => Ok(table.clone()),
        Value::Scalar(name) if let Some(name) = name.as_str() => {
            table_of(host, scope, &Expr::name(name))
        }
        Value::Code(inner) => table_of(host, scope, inner),
        Value::Vector(column) if code.label().is_some() => Ok(Frame::from_pairs(
            code.label().map(|name| (name.to_string(), Column::clone(column))),
        )?
        .into()),
        other => bail!(
            "expected a table, but {} is {}",
            code.label().map_or("this", |name| name),
            other.describe()
        ),
    }
}

/// What a table's columns may be qualified with: the name it was written as, and its shared name.
pub fn table_names(table: &Table, written: Option<&Name>) -> Vec<Name> {
    written.cloned().into_iter().chain(table.shared_name()).collect()
}
