//! Rules that keep the first few rows without sorting the rest.

use crate::sql::is_per_row;
use crate::sql::plan::{Node, Step};

/// `order by ... limit n`.
pub fn top_n(plan: &mut Node) -> bool {
    plan.visit(&mut |node| match (&node.step, &mut node.inputs[..]) {
        (Step::Limit(rows), [Node { step: Step::Sort { keys, kept }, .. }])
            if keys.iter().all(|key| key.is_per_row()) =>
        {
            *kept = Some(rows.end);
            true
        }
        _ => false,
    })
}

/// `context by ... limit n`, where nothing looks at the rows that are cut.
pub fn top_n_in_groups(plan: &mut Node) -> bool {
    plan.visit(&mut |node| {
        let Step::Context(context) = &mut node.step else { return false };
        context.cuts_first = context.count.is_some_and(|count| count != 0)
            && context.by.having.is_none()
            && context.formulas().all(is_per_row);
        context.cuts_first
    })
}
