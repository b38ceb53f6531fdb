//! Joins on equal keys, where pairs must also pass any filters, and on prefixes.

use super::Relation;
use super::join::{Gives, Index, Join, Joined, Pass};
use crate::column::{Buf, Column, NO_ROW, gather};
use crate::error::Result;
use crate::expr::Input;
use crate::function::Host;
use crate::kernels::groups::Members;
use crate::kernels::join::equal::Pairs;
use crate::kernels::join::keys::JoinKeys;
use crate::kernels::select::has_null;

/// The held side, with the rows of each key.
pub struct Held<'a> {
    join: &'a Join,
    side: usize,
    gives: Gives,
    rows: Relation,
    by_key: RowsByKey,
}

enum RowsByKey {
    /// The only row that matters of each key, or `NO_ROW`.
    One(Vec<u32>),
    Several(Members),
}

impl<'a> Held<'a> {
    /// A row with a null in one of the `strict` keys matches nothing.
    pub fn new(
        join: &'a Join,
        pass: &Pass,
        rows: Relation,
        keys: &JoinKeys,
        strict: &[&Column],
    ) -> Held<'a> {
        let mut ids = keys.ids.clone();
        for key in strict.iter().filter(|key| has_null(key)) {
            let ids = ids.make_mut();
            (0..key.len()).filter(|&row| key.is_null(row)).for_each(|row| ids[row] = NO_ROW);
        }
        let (mut firsts, mut repeats) = (vec![NO_ROW; keys.count], false);
        for (row, &id) in ids.iter().enumerate().rev() {
            if let Some(first) = firsts.get_mut(id as usize) {
                repeats |= std::mem::replace(first, row as u32) != NO_ROW;
            }
        }
        let first_decides =
            matches!(pass.gives, Gives::FirstMatches | Gives::Unmatched) && join.filters.is_empty();
        let by_key = if repeats && !first_decides {
            RowsByKey::Several(Members::new(&ids, keys.count))
        } else {
            RowsByKey::One(firsts)
        };
        Held { join, side: pass.held, gives: pass.gives, rows, by_key }
    }

    /// The pairs of a probing row and a held one that pass the filters.
    fn filtered(&self, host: &mut dyn Host, probing: &Relation, mut pairs: Pairs) -> Result<Pairs> {
        for filter in &self.join.filters {
            let (mut both, held) =
                (probing.take(pairs.left.clone()), self.rows.take(pairs.right.clone()));
            let at = if self.side == 1 { self.join.widths[0] } else { 0 };
            both.fields.splice(at..at, held.fields);
            let passed = filter.formula.true_rows(host, &both);
            let passed = passed.map_err(|error| error.at(&filter.span))?;
            pairs = Pairs {
                left: gather(&pairs.left, &passed, NO_ROW),
                right: gather(&pairs.right, &passed, NO_ROW),
            };
        }
        Ok(pairs)
    }
}

impl Index for Held<'_> {
    fn probe(
        &self,
        host: &mut dyn Host,
        rows: &Relation,
        keys: &Buf<u32>,
        _: Option<Column>,
    ) -> Result<Joined> {
        let pairs = match &self.by_key {
            RowsByKey::Several(members) => Pairs::equal(keys, members)?,
            RowsByKey::One(firsts) => {
                let found = gather(firsts, keys, NO_ROW);
                let keeps_all = match self.gives {
                    Gives::AllProbing | Gives::FirstMatches => true,
                    Gives::Matches => !found.contains(&NO_ROW),
                    Gives::AllRows | Gives::Unmatched => false,
                };
                if keeps_all && self.join.filters.is_empty() {
                    return Ok(Joined { probing: None, held: self.rows.take(found) });
                }
                Pairs::of_found(&found)
            }
        };
        let pairs = self.filtered(host, rows, pairs)?;
        let pairs = match self.gives {
            Gives::Matches => pairs,
            Gives::AllProbing => pairs.keeping_left(rows.rows(), false),
            Gives::FirstMatches => pairs.keeping_left(rows.rows(), true),
            Gives::AllRows => {
                pairs.keeping_left(rows.rows(), false).keeping_right(self.rows.rows())
            }
            Gives::Unmatched => {
                let Pairs { mut left, right } = pairs.keeping_left(rows.rows(), true);
                left.retain(|&row| right[row as usize] == NO_ROW);
                Pairs { right: vec![NO_ROW; left.len()], left }
            }
        };
        Ok(Joined { probing: Some(pairs.left), held: self.rows.take(pairs.right) })
    }
}

/// The right side of `pj`.
pub struct Prefixes {
    pub rows: Relation,
    pub prefixes: Column,
}

impl Index for Prefixes {
    fn probe(
        &self,
        _: &mut dyn Host,
        _: &Relation,
        _: &Buf<u32>,
        texts: Option<Column>,
    ) -> Result<Joined> {
        let pairs = texts.map_or_else(
            || Ok(Pairs::default()),
            |texts| Pairs::prefixed(&texts, &self.prefixes),
        )?;
        Ok(Joined { probing: Some(pairs.left), held: self.rows.take(pairs.right) })
    }
}
