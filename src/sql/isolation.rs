//! Makes a statement act as if it ran alone. A query reads snapshots, and a change holds turns.

use parking_lot::Mutex;

use super::Scope;
use crate::error::Result;
use crate::function::Host;
use crate::ir::query::{Query, Source};
use crate::ir::{Expr, ExprKind, Mention, Mentions};
use crate::value::{Held, Snapshot, Table, Turn, Value};

/// The tables that one statement has read, so that a self-join or a subquery finds the same rows.
#[derive(Default)]
pub struct Snapshots(Mutex<Vec<(Table, Snapshot)>>);

impl std::fmt::Debug for Snapshots {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Snapshots")
    }
}

impl Scope {
    /// The table as this statement first saw it. An engine's metrics are no statement, and see it
    /// as it is now.
    pub(super) fn snapshot(&self, table: &Table) -> Result<Snapshot> {
        let Some(snapshots) = &self.snapshots else { return table.snapshot() };
        let mut snapshots = snapshots.0.lock();
        if let Some((_, snapshot)) = snapshots.iter().find(|(known, _)| known.is(table)) {
            return Ok(snapshot.clone());
        }
        let snapshot = table.snapshot()?;
        snapshots.push((table.clone(), snapshot.clone()));
        Ok(snapshot)
    }

    /// Whether some rows of a table may be read with no snapshot, since nothing else in the
    /// statement has to agree with them.
    pub(super) fn may_read_part(&self, table: &Table) -> bool {
        let has_read = |read: &Snapshots| read.0.lock().iter().any(|(known, _)| known.is(table));
        !self.has_several_sources && !self.snapshots.as_deref().is_some_and(has_read)
    }

    /// Lets go of the snapshot of a table that the statement changes.
    pub(super) fn forget(&self, table: &Table) {
        if let Some(snapshots) = &self.snapshots {
            snapshots.0.lock().retain(|(known, _)| !known.is(table));
        }
    }
}

/// The scope to run a statement in, and the turns to keep until it ends.
pub fn isolate(host: &mut dyn Host, query: &Query) -> Result<(Scope, Held)> {
    // A row of names and constants reads no table, and is the statement of tick-by-tick loops.
    let is_plain = |code: &Expr| matches!(code.kind, ExprKind::Const(_) | ExprKind::Name { .. });
    if matches!(query, Query::Insert { rows, .. } if rows.iter().flatten().all(is_plain)) {
        return Ok(Default::default());
    }
    let mut mentions = Mentions::default();
    mentions.add_query(host, query);
    let scope = Scope { has_several_sources: mentions.sources > 1, ..Scope::of_statement() };
    if !mentions.objects.is_empty() && depends_on_shared_target(host, query, &mentions) {
        // An engine waits for its output table's turn while it is locked, so it is read before the
        // turn is taken.
        mentions.engines.iter().try_for_each(|engine| scope.snapshot(engine).map(drop))?;
        let (mut held, target) =
            (Ok(Held::default()), rewritten(query).and_then(|own| own.object(host)));
        let mut take = || held = Turn::take(host, mentions.turns());
        match target {
            Some(Value::Table(table)) => table.admit_change(&mut take),
            _ => take(),
        }
        return Ok((scope, held?));
    }
    let as_table = |mention: &Mention| match &mention.object {
        Value::Table(table) => Some((table.clone(), mention.turn.clone())),
        _ => None,
    };
    let tables: Vec<_> = mentions.objects.iter().filter_map(as_table).collect();
    // Within another statement, waiting could deadlock where reading cannot.
    if tables.len() > 1 && !Turn::is_any_held() {
        let _at_one_moment = Turn::take(host, tables.iter().map(|(_, turn)| turn))?;
        // The query reports a table that cannot be read, if it does read it.
        tables.iter().for_each(|(table, _)| drop(scope.snapshot(table)));
    }
    Ok((scope, Held::default()))
}

/// The table of an `update` or a `delete`.
fn rewritten(query: &Query) -> Option<&Expr> {
    match query {
        Query::Update(update) => Some(&update.table),
        Query::Delete { from: Source::Table { table, .. }, .. } => Some(table),
        _ => None,
    }
}

/// Whether the statement writes to a shared table something that it works out from that table.
fn depends_on_shared_target(host: &mut dyn Host, query: &Query, mentions: &Mentions) -> bool {
    let may_be_shared = |host: &mut dyn Host, table: &Expr| match table.object(host) {
        Some(table @ Value::Table(_)) => table.shared_turn().is_some(),
        _ => true,
    };
    match query {
        _ if let Some(table) = rewritten(query) => may_be_shared(host, table),
        Query::Delete { .. } => true,
        // Jobs that insert what they compute from other tables must not queue for the time that
        // takes.
        Query::Insert { table, .. } => {
            Mention::of(host, table).is_some_and(|target| mentions.has(&target.turn))
        }
        _ => false,
    }
}
