//! The shared tables and dictionaries that code names, found without running it, so that their turns can be taken first.

use super::query::{Query, Source};
use super::{Expr, ExprKind, Host, Turn, Value};

/// A shared table, a database table or a `syncDict`.
pub struct Mention {
    pub object: Value,
    pub turn: Turn,
}

impl Mention {
    /// What the code stands for, if it is a name or a constant.
    pub fn of(host: &mut dyn Host, code: &Expr) -> Option<Mention> {
        let object = code.object(host)?;
        object.shared_turn().map(|turn| Mention { object, turn })
    }
}

/// Each object once.
#[derive(Default)]
pub struct Mentions(pub Vec<Mention>);

impl Mentions {
    pub fn has(&self, turn: &Turn) -> bool {
        self.0.iter().any(|mention| mention.turn.is(turn))
    }

    pub fn turns(&self) -> impl Iterator<Item = &Turn> {
        self.0.iter().map(|mention| &mention.turn)
    }

    pub fn add<'a>(&mut self, host: &mut dyn Host, codes: impl IntoIterator<Item = &'a Expr>) {
        for code in codes {
            if let Some(mention) = Mention::of(host, code).filter(|mention| !self.has(&mention.turn)) {
                self.0.push(mention);
            }
            match &code.kind {
                ExprKind::Member { base: part, .. }
                | ExprKind::Alias { value: part, .. }
                | ExprKind::Keyword { value: part, .. } => self.add(host, [&**part]),
                ExprKind::Call { args: parts, .. }
                | ExprKind::Partial { args: parts, .. }
                | ExprKind::Vector(parts)
                | ExprKind::Tuple(parts) => self.add(host, parts),
                ExprKind::Conditional(parts) => self.add(host, &**parts),
                ExprKind::Query(query) => self.add_query(host, query),
                ExprKind::Const(_) | ExprKind::Name { .. } | ExprKind::Star(_) | ExprKind::Quote(_) => {}
            }
        }
    }

    pub fn add_query(&mut self, host: &mut dyn Host, query: &Query) {
        match query {
            Query::Select(select) => {
                select.from.iter().for_each(|from| self.add_source(host, from));
                self.add(host, select.items.iter().chain(&select.filters).chain(&select.having));
            }
            Query::Union { left, right, .. } | Query::Quantified { left, values: right, .. } => {
                self.add(host, [left, right])
            }
            Query::With { tables, body } => self.add(host, tables.iter().map(|table| &table.query).chain([body])),
            Query::Update(update) => {
                update.from.iter().for_each(|from| self.add_source(host, from));
                self.add(host, update.assignments.iter().map(|(_, value)| value));
                self.add(host, update.filters.iter().chain(&update.having).chain([&update.table]));
            }
            Query::Delete { from, filters, .. } => {
                self.add_source(host, from);
                self.add(host, filters);
            }
            Query::Insert { rows, .. } => self.add(host, rows.iter().flatten()),
            Query::Case { operand, branches, otherwise } => {
                self.add(host, branches.iter().flat_map(|(when, then)| [when, then]).chain(operand).chain(otherwise))
            }
            Query::Exists(query) => self.add(host, [query]),
            Query::Over(over) => self.add(host, &over.args),
        }
    }

    fn add_source(&mut self, host: &mut dyn Host, source: &Source) {
        match source {
            Source::Table { table, .. } => self.add(host, [table]),
            Source::Join { left, right, on, .. } => {
                self.add_source(host, left);
                self.add_source(host, right);
                self.add(host, on);
            }
        }
    }
}

impl Expr {
    /// The value, if finding it is only a look-up.
    pub fn object(&self, host: &mut dyn Host) -> Option<Value> {
        match (&self.kind, self.as_builtin_call()) {
            (ExprKind::Const(value), _) => Some(value.clone()),
            (ExprKind::Name { name, slot }, _) => host.object(name, slot),
            (_, Some((builtin, [name]))) if builtin.name() == "objByName" && name.object(host).is_some() => {
                host.evaluate(self).ok()
            }
            _ => None,
        }
    }
}
