//! Rules for joins.

use super::filters::cannot_fail;
use super::reads_partitions;
use crate::expr::BoundExpr;
use crate::ir::query::JoinKind;
use crate::sql::filter::Condition;
use crate::sql::join::{Key, Method, Pairing};
use crate::sql::plan::{Node, Step};
use crate::value::Placement;

/// `from a, b where a.k = b.k` matches keys, and makes no cross product.
pub fn join_on_equalities(plan: &mut Node) -> bool {
    plan.visit(&mut |node| {
        let (Step::Filter(conditions), [input]) = (&mut node.step, &mut node.inputs[..]) else {
            return false;
        };
        if !matches!(input.step, Step::Join(_)) {
            return false;
        }
        let leading = conditions.iter().take_while(|condition| condition.is_per_row());
        let parts: Vec<Condition> = leading.cloned().flat_map(Condition::conjuncts).collect();
        // The conditions stay, so the keys need only match whatever they would pass.
        let is_safe = |(position, part): &(usize, &Condition)| {
            *position == 0 || cannot_fail(&part.formula, &input.schema)
        };
        let parts: Vec<_> = parts.iter().enumerate().filter(is_safe).collect();
        parts.into_iter().filter(|(_, part)| adopt(input, &part.formula)).count() > 0
    })
}

/// Makes an equality a key of the inner join that has one of its sides on each.
fn adopt(node: &mut Node, equality: &BoundExpr) -> bool {
    let (Step::Join(join), [left, right]) = (&mut node.step, &mut node.inputs[..]) else {
        return false;
    };
    if !join.is_inner() || !join.is_per_row() {
        return false;
    }
    if let Some(side) = join.side_of(&equality.columns()) {
        let mut equality = equality.clone();
        equality.move_columns(&|column| column - side * join.widths[0]);
        return adopt([left, right][side], &equality);
    }
    let Some(key) = Key::of_equality(equality, [&left.schema, &right.schema]) else { return false };
    join.method = Method::Equal(JoinKind::Inner);
    join.keys.push(Key { is_from_where: true, ..key });
    true
}

/// Where both tables are partitioned alike by some keys, a partition meets only its like.
pub fn join_like_partitions(plan: &mut Node) -> bool {
    let level = |side: &Node, key: &BoundExpr| {
        let BoundExpr::Column(column) = key else { return None };
        let (scan, column) = side.origin(*column)?;
        let partitions = scan.partitions()?;
        let level = partitions.partition_columns.iter().position(|&own| own == column)?;
        Some((level, partitions.index.placement(level)?))
    };
    plan.visit(&mut |node| {
        let (Step::Join(join), [left, right]) = (&mut node.step, &node.inputs[..]) else {
            return false;
        };
        let pairing = |(key, own): (usize, &Key)| {
            let ((ours, placement), (theirs, other)) =
                (level(left, &own.sides[0])?, level(right, &own.sides[1])?);
            let settles_key = matches!(placement, Placement::ByValue(_));
            (placement == other).then_some(Pairing { key, levels: [ours, theirs], settles_key })
        };
        join.pairings = join.exact_keys().iter().enumerate().filter_map(pairing).collect();
        !join.pairings.is_empty()
    })
}

/// A side in memory is read first, and its keys become a condition on a partitioned or keyed table
/// on the other.
pub fn narrow_by_join_keys(plan: &mut Node) -> bool {
    plan.visit(&mut |node| {
        let Step::Join(join) = &mut node.step else { return false };
        let has_index = |side: usize| {
            let origin = |key: &Key| match key.sides[side] {
                BoundExpr::Column(column) => node.inputs[side].origin(column),
                _ => None,
            };
            let origins: Vec<_> = join.exact_keys().iter().filter_map(origin).collect();
            origins.first().is_some_and(|(scan, _)| {
                let (keys, is_given) =
                    (scan.table.keys(), |key: &usize| origins.iter().any(|own| own.1 == *key));
                scan.partitions().is_some() || !keys.is_empty() && keys.iter().all(is_given)
            })
        };
        let may_narrow = |&side: &usize| {
            !join.keeps_unmatched(side)
                && !reads_partitions(&node.inputs[1 - side])
                && has_index(side)
        };
        join.narrowed = [1, 0].into_iter().find(may_narrow).filter(|_| join.is_per_row());
        join.narrowed.is_some()
    })
}
