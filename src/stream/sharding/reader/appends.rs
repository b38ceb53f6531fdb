//! The appends of a handler: where each goes, and which of its columns are the message's own.

use super::known::Known;
use super::{Culprit, KEEPS_STATE, NOT_FOLLOWED, Reader, Sending, mixed, refusal};
use crate::column::same_name;
use crate::error::Result;
use crate::function::Intrinsic;
use crate::ir::Name;
use crate::stream::engines;
use crate::stream::operator::{Handle, LEFT, RIGHT};
use crate::value::{Table, Value};

fn source(value: &Known) -> Option<usize> {
    if let Known::Column(cells) = value { cells.source } else { None }
}

impl Reader<'_> {
    /// A call of one of the built-ins that append.
    pub(super) fn append_call(
        &mut self,
        function: Intrinsic,
        args: &[Known],
        culprit: Culprit,
    ) -> Result<Known> {
        let [Known::Fixed(target), rest @ ..] = args else {
            return Err(culprit.refusal(KEEPS_STATE));
        };
        let table = match (function, target) {
            (_, Value::Table(table)) => table.clone(),
            (Intrinsic::AppendForJoin, _) if let Some(name) = target.as_str() => {
                engines::named(self.host, name)?.table()
            }
            (Intrinsic::TableInsert, _)
                if let Some(Value::Table(table)) =
                    target.as_str().and_then(|own| self.shared(own)) =>
            {
                table
            }
            _ => return Err(culprit.refusal(KEEPS_STATE)),
        };
        match (function, rest, Handle::behind(&table)) {
            (Intrinsic::AppendForJoin, [Known::Fixed(is_left), values @ ..], Some((engine, _)))
                if engine.is_join() =>
            {
                let side = if is_left.is_true()? { LEFT } else { RIGHT };
                self.append(engine.input_table(Some(side)), &[], values, culprit)?;
            }
            // The id goes only into the engine's own snapshots.
            (Intrinsic::AppendMsg, [values @ .., _], _)
            | (Intrinsic::Append | Intrinsic::TableInsert, values, _) => {
                self.append(table, &[], values, culprit)?;
            }
            _ => return Err(culprit.refusal(NOT_FOLLOWED)),
        }
        Ok(match function {
            Intrinsic::Append => Known::Fixed(target.clone()),
            _ => mixed(&[], culprit),
        })
    }

    /// Notes an append of a table, a tuple or a value for each column. `names` are the columns that
    /// those are for, unless they are for all.
    pub(super) fn append(
        &mut self,
        target: Table,
        names: &[Name],
        values: &[Known],
        culprit: Culprit,
    ) -> Result<()> {
        if Known::all_fixed(values).is_some() {
            return Err(culprit.refusal("appends the same rows for every message"));
        }
        let is_per_row = |part: &Known| part.is_scalar() || part.selection().is_some();
        let rows = Known::common_selection(values)
            .filter(|_| values.iter().flat_map(Known::parts).all(is_per_row))
            .ok_or_else(|| refusal(values, culprit))?;
        if !self.guards.iter().all(|guard| rows.is_within(guard)) {
            return Err(culprit.refusal("runs or not according to the message's other rows"));
        }
        let schema = target.input_schema();
        let mut sources: Vec<_> = match values {
            [Known::Table(rows)] => rows.sources(),
            [Known::Record(row)] if names.is_empty() => {
                schema.names().iter().map(|name| row.column(None, name)?.source).collect()
            }
            [Known::Tuple(items)] if schema.width() > 1 => items.iter().map(source).collect(),
            // A tuple that is given for one column has an item for each row.
            _ if !rows.is_one_row
                && values
                    .iter()
                    .any(|own| matches!(own, Known::Tuple(items) if items.len() > 1)) =>
            {
                return Err(refusal(&[], culprit));
            }
            _ => values.iter().map(source).collect(),
        };
        if !names.is_empty() {
            let given = |name: &String| names.iter().position(|own| same_name(own, name));
            sources = schema.names().iter().map(|name| *sources.get(given(name)?)?).collect();
        }
        self.sendings.push(Sending { target, sources });
        Ok(())
    }
}
