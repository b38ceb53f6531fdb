//! Rules that let a scan use its conditions to read less. A join may add conditions as it runs.

use crate::column::{Column, Type};
use crate::expr::BoundExpr;
use crate::sql::plan::{Node, Scan, Step, explain};

/// Turns something on for the scans that `apply` is true of, and tells whether any has a use for it
/// yet.
fn each_scan(plan: &mut Node, apply: fn(&mut Scan) -> bool) -> bool {
    plan.visit(&mut |node| match &mut node.step {
        Step::Scan(scan) => apply(scan) && !scan.conditions.is_empty(),
        _ => false,
    })
}

/// Partitions are found through the tree of their values and keys.
pub fn find_partitions(plan: &mut Node) -> bool {
    each_scan(plan, |scan| {
        scan.finds_partitions = scan.partitions().is_some();
        scan.finds_partitions
    })
}

/// A row group is not read if its lowest and highest values show that no row passes.
pub fn skip_row_groups(plan: &mut Node) -> bool {
    each_scan(plan, |scan| {
        scan.skips_row_groups = scan.is_on_disk();
        scan.skips_row_groups
    })
}

/// A keyed table's index finds the rows whose keys the conditions give.
pub fn look_up_keys(plan: &mut Node) -> bool {
    each_scan(plan, |scan| {
        scan.looks_up_keys = !scan.table.keys().is_empty();
        scan.looks_up_keys
    })
}

/// A formula of the columns that a scan tests is worked out while those are still in the cache.
pub fn compute_while_filtering(plan: &mut Node) -> bool {
    plan.visit(&mut |node| {
        let (Step::Project(project), [input]) = (&mut node.step, &mut node.inputs[..]) else {
            return false;
        };
        let Step::Scan(scan) = &mut input.step else { return false };
        let tested: Vec<usize> =
            scan.conditions.iter().flat_map(|own| own.formula.columns()).collect();
        if tested.is_empty() || !project.is_per_row() || node.needed.is_empty() {
            return false;
        }
        for item in project.items.iter_mut().filter(|item| item.formula.function().is_some()) {
            if item.formula.columns().iter().any(|column| tested.contains(column)) {
                let (name, position) =
                    (explain::text(&item.formula, &input.schema), input.schema.width());
                scan.computed
                    .push(std::mem::replace(&mut item.formula, BoundExpr::Column(position)));
                input.schema.push(&[].into(), name.into(), false, Column::empty(Type::Void));
                input.needed.push(true);
            }
        }
        !scan.computed.is_empty()
    })
}
