//! Reading and carrying only the columns that a later step uses.

use crate::expr::BoundExpr;
use crate::sql::plan::{Node, Step};

pub fn push_columns(node: &mut Node) -> bool {
    let (mut any, needed) = (false, needed_inputs(node));
    for (input, needed) in node.inputs.iter_mut().zip(needed) {
        any |= needed.contains(&false);
        input.needed = needed;
        any |= push_columns(input);
    }
    any
}

/// For each input, whether each of its columns is needed.
fn needed_inputs(node: &Node) -> Vec<Vec<bool>> {
    let mut needed: Vec<_> =
        node.inputs.iter().map(|input| vec![false; input.schema.width()]).collect();
    // A formula of groups may also name keys and results, which come after the input's columns.
    let mut mark = |side: usize, columns: &[usize]| {
        let needed = &mut needed[side];
        columns
            .iter()
            .for_each(|&column| needed.get_mut(column).into_iter().for_each(|own| *own = true));
    };
    let kept: Vec<usize> =
        (0..node.schema.width()).filter(|&column| node.is_needed(column)).collect();
    match &node.step {
        Step::Scan(_) | Step::Rows { .. } => {}
        Step::Filter(conditions) => {
            mark(0, &kept);
            mark(0, &columns(conditions.iter().map(|condition| &condition.formula)));
        }
        Step::Sort { keys, .. } => {
            mark(0, &kept);
            mark(0, &columns(keys.iter().map(|key| &key.formula)));
        }
        Step::Limit(_) => mark(0, &kept),
        Step::Distinct => mark(0, &Vec::from_iter(0..node.schema.width())),
        Step::Project(project) if project.is_per_row() => {
            kept.iter().for_each(|&column| mark(0, &project.output(column).columns()))
        }
        Step::Project(project) => {
            mark(0, &columns(project.items.iter().map(|item| &item.formula)));
            mark(0, &project.carried);
        }
        Step::Group(grouping) => mark(0, &columns(grouping.formulas())),
        Step::Context(context) => {
            mark(0, &columns(context.formulas()));
            mark(0, &context.carried);
        }
        Step::Join(join) => {
            for (side, columns) in join.input_columns(&kept).iter().enumerate() {
                mark(side, columns);
            }
        }
    }
    needed
}

fn columns<'a>(formulas: impl Iterator<Item = &'a BoundExpr>) -> Vec<usize> {
    formulas.flat_map(BoundExpr::columns).collect()
}
