//! The shared tables and dictionaries that code names, found without running it, so that their
//! turns can be taken first.

use super::query::{Query, Source};
use super::{Expr, ExprKind, Notation};
use crate::column::Scalar;
use crate::function::{Class, Function, Host, Intrinsic};
use crate::value::{Table, Turn, Value};

/// A shared table, a database table or a `syncDict`.
pub struct Mention {
    pub object: Value,
    pub turn: Turn,
}

/// A task's copy of a shared object never changes, so a statement that reads it needs no turn.
fn turn_to_take(object: &Value) -> Option<Turn> {
    object.shared_turn().filter(|turn| !turn.is_of_copy())
}

impl Mention {
    /// What the code stands for, if it is a name or a constant.
    pub fn of(host: &mut dyn Host, code: &Expr) -> Option<Mention> {
        let object = code.object(host)?;
        turn_to_take(&object).map(|turn| Mention { object, turn })
    }
}

/// The shared objects that some code names.
#[derive(Default)]
pub struct Mentions {
    /// Each object once.
    pub objects: Vec<Mention>,
    /// Each use of an object, with its key if it is only of one entry of a dictionary.
    uses: Vec<(Turn, Option<Scalar>)>,
    /// The engines that the code names as tables.
    pub engines: Vec<Table>,
    /// Whether the code has a script function in it, or a built-in that may wait.
    pub may_run_long: bool,
    /// How many tables the queries in it have after `from` or `update`.
    pub sources: usize,
}

impl Mentions {
    pub fn has(&self, turn: &Turn) -> bool {
        self.objects.iter().any(|mention| mention.turn.is(turn))
    }

    pub fn may_read(&self, turn: &Turn, key: &Scalar) -> bool {
        self.uses
            .iter()
            .any(|(used, entry)| used.is(turn) && entry.as_ref().is_none_or(|entry| entry == key))
    }

    pub fn turns(&self) -> impl Iterator<Item = &Turn> {
        self.objects.iter().map(|mention| &mention.turn)
    }

    fn note(&mut self, object: Value, key: Option<Scalar>) {
        match (turn_to_take(&object), object) {
            (Some(turn), object) => {
                self.uses.push((turn.clone(), key));
                if !self.has(&turn) {
                    self.objects.push(Mention { object, turn });
                }
            }
            (None, Value::Table(table)) if table.engine_address().is_some() => {
                self.engines.push(table)
            }
            (None, Value::Function(function)) => {
                let may_wait = matches!(function.class(), Class::Volatile | Class::Effect);
                self.may_run_long |= may_wait || !matches!(function, Function::Builtin(_));
            }
            _ => {}
        }
    }

    pub fn add<'a>(&mut self, host: &mut dyn Host, codes: impl IntoIterator<Item = &'a Expr>) {
        for code in codes {
            if let Some(key) = code.key(host)
                && let Some(dict) = code.container().and_then(|container| container.object(host))
            {
                self.note(dict, Some(key));
                continue;
            }
            if let Some(object) = code.object(host) {
                self.note(object, None);
                continue;
            }
            match &code.kind {
                ExprKind::Call { callee, args, .. } | ExprKind::Partial { callee, args } => {
                    self.add(host, args.iter().chain([&**callee]))
                }
                ExprKind::Member { base: part, .. }
                | ExprKind::Alias { value: part, .. }
                | ExprKind::Keyword { value: part, .. } => self.add(host, [&**part]),
                ExprKind::Vector(parts) | ExprKind::Tuple(parts) => self.add(host, parts),
                ExprKind::Conditional(parts) => self.add(host, &**parts),
                ExprKind::Query(query) => self.add_query(host, query),
                ExprKind::Const(_)
                | ExprKind::Name { .. }
                | ExprKind::Star(_)
                | ExprKind::Quote(_) => {}
            }
        }
    }

    pub fn add_query(&mut self, host: &mut dyn Host, query: &Query) {
        match query {
            Query::Select(select) => {
                if let Some(from) = &select.from {
                    self.add_source(host, from);
                }
                self.add(host, select.items.iter().chain(&select.filters).chain(&select.having));
            }
            Query::Union { left, right, .. } | Query::Quantified { left, values: right, .. } => {
                self.add(host, [left, right])
            }
            Query::With { tables, body } => {
                self.add(host, tables.iter().map(|table| &table.query).chain([body]))
            }
            Query::Update(update) => {
                match &update.from {
                    Some(from) => self.add_source(host, from),
                    None => self.sources += 1,
                }
                self.add(host, update.assignments.iter().map(|(_, value)| value));
                self.add(host, update.filters.iter().chain(&update.having).chain([&update.table]));
            }
            Query::Delete { from, filters, .. } => {
                self.add_source(host, from);
                self.add(host, filters);
            }
            Query::Insert { rows, .. } => self.add(host, rows.iter().flatten()),
            Query::Case { operand, branches, otherwise } => self.add(
                host,
                branches
                    .iter()
                    .flat_map(|(when, then)| [when, then])
                    .chain(operand)
                    .chain(otherwise),
            ),
            Query::Exists(query) => self.add(host, [query]),
            Query::Over(over) => self.add(host, &over.args),
        }
    }

    fn add_source(&mut self, host: &mut dyn Host, source: &Source) {
        match source {
            Source::Table { table, .. } => {
                self.sources += 1;
                self.add(host, [table])
            }
            Source::Join { left, right, on, .. } => {
                self.add_source(host, left);
                self.add_source(host, right);
                self.add(host, on);
            }
        }
    }
}

impl Expr {
    /// The `x` of `x[i]` or `x.name`.
    #[inline]
    pub fn container(&self) -> Option<&Expr> {
        match &self.kind {
            ExprKind::Member { base, .. } => Some(base),
            ExprKind::Call { args, notation: Notation::INDEX, .. } => args.first(),
            _ => None,
        }
    }

    /// The key of `d[k]` or `d.name`, if `d` is a dictionary and finding both is only a look-up.
    pub fn key(&self, host: &mut dyn Host) -> Option<Scalar> {
        let Value::Dict(dict) = self.container()?.object(host)? else { return None };
        let key = match &self.kind {
            ExprKind::Member { name, .. } => Value::from(&**name),
            ExprKind::Call { args, .. } if args.len() == 2 => args[1].object(host)?,
            _ => return None,
        };
        dict.read().key(key.as_scalar()?).ok()
    }

    /// The value, if finding it is only a look-up.
    pub fn object(&self, host: &mut dyn Host) -> Option<Value> {
        match (&self.kind, self.as_builtin_call()) {
            (ExprKind::Const(value), _) => Some(value.clone()),
            (ExprKind::Name { name, slot }, _) => host.object(name, slot),
            (_, Some((builtin, [name])))
                if matches!(
                    builtin.intrinsic,
                    Some(Intrinsic::ObjByName | Intrinsic::GetStreamEngine)
                ) && name.object(host).is_some() =>
            {
                host.evaluate(self).ok()
            }
            _ => None,
        }
    }
}
