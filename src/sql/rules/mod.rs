//! The rules that rewrite a plan. None changes a result, so each can be turned off.

mod columns;
pub mod filters;
mod joins;
mod scans;
mod top;

use std::sync::LazyLock;

use super::plan::{Node, Step};
use crate::error::{Result, bail};

/// A rule's name, and what applies it to a whole plan and tells whether that changed.
type Rule = (&'static str, fn(&mut Node) -> bool);

/// In the order that they are applied.
const RULES: [Rule; 12] = [
    ("join_on_equalities", joins::join_on_equalities),
    ("push_filters", filters::push_filters),
    ("top_n", top::top_n),
    ("top_n_in_groups", top::top_n_in_groups),
    ("join_like_partitions", joins::join_like_partitions),
    ("narrow_by_join_keys", joins::narrow_by_join_keys),
    ("find_partitions", scans::find_partitions),
    ("skip_row_groups", scans::skip_row_groups),
    ("look_up_keys", scans::look_up_keys),
    ("compute_while_filtering", scans::compute_while_filtering),
    ("push_columns", columns::push_columns),
    ("aggregate_in_batches", aggregate_in_batches),
];

/// Not a rewrite, but turned off in the same way: every step that can spill then does.
const HOLD_IN_MEMORY: &str = "hold_in_memory";

const VARIABLE: &str = "VAQUITA_RULES_OFF";

static OFF: LazyLock<Vec<String>> = LazyLock::new(|| {
    let names = std::env::var(VARIABLE).unwrap_or_default();
    names.split(',').map(str::trim).filter(|name| !name.is_empty()).map(String::from).collect()
});

fn is_on(rule: &str) -> bool {
    OFF.iter().all(|name| name != rule)
}

pub fn holds_in_memory() -> bool {
    is_on(HOLD_IN_MEMORY)
}

/// Gives the names of those that changed the plan.
pub fn apply(plan: &mut Node) -> Result<Vec<&'static str>> {
    let names = || RULES.iter().map(|rule| rule.0).chain([HOLD_IN_MEMORY]);
    if let Some(unknown) = OFF.iter().find(|name| names().all(|own| own != *name)) {
        bail!(
            "{VARIABLE} names '{unknown}', but the rules are {}",
            names().collect::<Vec<_>>().join(", ")
        );
    }
    Ok(RULES.iter().filter(|(name, rule)| is_on(name) && rule(plan)).map(|rule| rule.0).collect())
}

fn reads_partitions(node: &Node) -> bool {
    matches!(&node.step, Step::Scan(scan) if scan.partitions().is_some())
        || node.inputs.iter().any(reads_partitions)
}

/// Aggregates take each batch of a partitioned table as it comes, and do not wait for all rows.
fn aggregate_in_batches(plan: &mut Node) -> bool {
    plan.visit(&mut |node| {
        let has_batches = node.inputs.iter().any(reads_partitions);
        match &mut node.step {
            Step::Group(grouping) if has_batches && grouping.has_plain_keys() => {
                grouping.takes_batches = true;
                true
            }
            Step::Project(project) if has_batches && project.has_aggregate() => {
                project.takes_batches = true;
                true
            }
            _ => false,
        }
    })
}
