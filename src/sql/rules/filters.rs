//! Testing conditions as early as they can be.
//!
//! Only a condition that goes by its row alone may move, and not past one that looks at other rows.
//! One that can fail on some values stays where it is, since it might meet those further down, and
//! a tentative copy goes instead.

use crate::column::Type;
use crate::expr::BoundExpr;
use crate::function::{Intrinsic, Property};
use crate::ir::query::JoinKind;
use crate::sql::Relation;
use crate::sql::filter::Condition;
use crate::sql::join::{Join, Method};
use crate::sql::plan::{Node, Step};

pub fn push_filters(plan: &mut Node) -> bool {
    plan.visit(&mut |node| match &mut node.step {
        Step::Filter(conditions) if conditions[0].is_per_row() => {
            let mut conditions = std::mem::take(conditions).into_iter().peekable();
            *node = Node { needed: node.needed.clone(), ..node.inputs.remove(0) };
            while let Some(condition) = conditions.next_if(Condition::is_per_row) {
                condition.conjuncts().into_iter().for_each(|part| place(node, part));
            }
            conditions.for_each(|condition| node.filter(condition));
            true
        }
        // What `on` says of one side of an inner join is a filter like any other.
        Step::Join(join) if join.is_inner() && join.is_per_row() && !join.filters.is_empty() => {
            std::mem::take(&mut join.filters).into_iter().for_each(|filter| place(node, filter));
            true
        }
        _ => false,
    })
}

/// Has a node's rows pass a condition that goes by its row alone.
pub fn place(node: &mut Node, condition: Condition) {
    let columns = condition.formula.columns();
    match &mut node.step {
        Step::Scan(scan)
            if columns.iter().all(|column| column + scan.computed.len() < node.schema.width()) =>
        {
            scan.conditions.push(condition)
        }
        Step::Project(project) if project.is_per_row() => {
            place(&mut node.inputs[0], condition.substituted(&|column| project.output(column)))
        }
        _ => {
            let may_move = condition.is_tentative || cannot_fail(&condition.formula, &node.schema);
            let early = Condition {
                is_tentative: condition.is_tentative || !may_move,
                ..condition.clone()
            };
            if !(place_in_inputs(node, early, &columns) && may_move) {
                node.filter(condition);
            }
        }
    }
}

/// False if the step could give other rows, or other values, for having fewer.
fn place_in_inputs(node: &mut Node, condition: Condition, columns: &[usize]) -> bool {
    let through = |source: &dyn Fn(usize) -> Option<BoundExpr>| {
        // Values that are equal as keys must be the same to the condition, which 0 and -0 are not.
        let is_key = |&column: &usize| {
            source(column).is_some()
                && node.schema.column(column).ty() != Type::Void
                && !node.schema.column(column).ty().is_floating()
        };
        let substitute = |column| source(column).unwrap_or(BoundExpr::Column(column));
        columns.iter().all(is_key).then(|| condition.clone().substituted(&substitute))
    };
    let moved = match &node.step {
        Step::Filter(own) if own.iter().all(Condition::is_per_row) => Some(condition),
        Step::Sort { keys, kept: None } if keys.iter().all(|key| key.is_per_row()) => {
            Some(condition)
        }
        Step::Distinct => through(&|column| Some(BoundExpr::Column(column))),
        Step::Group(grouping) if grouping.has_independent_groups() => {
            through(&|column| grouping.key_at(column).cloned())
        }
        Step::Context(context) if context.has_independent_groups() => {
            through(&|column| context.key_at(column).cloned())
        }
        Step::Join(join) if join.is_per_row() => {
            return place_in_join(join, &mut node.inputs, condition, columns);
        }
        _ => None,
    };
    moved.map(|condition| place(&mut node.inputs[0], condition)).is_some()
}

fn place_in_join(join: &Join, sides: &mut [Node], condition: Condition, columns: &[usize]) -> bool {
    let Some(side) = join.side_of(columns) else { return false };
    let condition =
        condition.substituted(&|column| BoundExpr::Column(column - side * join.widths[0]));
    let mirrored = mirrored(join, [&sides[0].schema, &sides[1].schema], side, &condition);
    // A row of the other kind of side decides whether one of this kind has a match, and which.
    let is_driving = match (&join.method, side) {
        (Method::Equal(JoinKind::Inner | JoinKind::Cross) | Method::Prefix, _) => true,
        (Method::Equal(JoinKind::Left | JoinKind::LeftSemi) | Method::AsOf(..), 0) => true,
        (Method::Equal(JoinKind::Right), 1) => true,
        (Method::Window(window), 0) => {
            window.is_pure() && (!window.starts_at_previous_row || mirrored.is_some())
        }
        _ => false,
    };
    if is_driving {
        if let Some(mirrored) = mirrored {
            place(&mut sides[1 - side], mirrored);
        }
        place(&mut sides[side], condition);
    }
    is_driving
}

/// A condition on keys alone as one on the other side's keys, whose rows match none that pass
/// unless they pass too.
fn mirrored(
    join: &Join,
    schemas: [&Relation; 2],
    side: usize,
    condition: &Condition,
) -> Option<Condition> {
    let partner = |column: usize| {
        let mut keys = join.exact_keys().iter().filter_map(|key| key.like_columns(schemas));
        keys.find(|columns| columns[side] == column).map(|columns| columns[1 - side])
    };
    condition.formula.columns().into_iter().all(|column| partner(column).is_some()).then(|| {
        let mirrored = condition
            .clone()
            .substituted(&|column| BoundExpr::Column(partner(column).unwrap_or(column)));
        Condition { is_tentative: true, ..mirrored }
    })
}

/// Whether a formula that works for some values of its columns works for all.
pub(super) fn cannot_fail(formula: &BoundExpr, schema: &Relation) -> bool {
    use Intrinsic::{And, Between, In, IsValid, Not, NotIn, Or};
    let is_plain = |operand: &BoundExpr| match operand {
        BoundExpr::Column(column) => {
            let (column, ty) = (schema.column(*column), schema.column(*column).ty());
            column.is_flat() && (ty.is_integral() || ty.is_floating() || ty.is_temporal())
        }
        BoundExpr::Const(value) => value.as_scalar().is_some_and(|own| !own.ty().is_decimal()),
        _ => true,
    };
    let may_fail = |part: &BoundExpr| match (part.builtin(), part.intrinsic()) {
        (None, _) => part.function().is_some(),
        (_, Some(And | Or | Not | In | NotIn | Between | IsValid)) => false,
        (_, Some(test)) if test.comparison().is_some() => false,
        (Some(builtin), test) => {
            let is_total =
                builtin.has(Property::Monotonic) || test.is_some_and(Intrinsic::is_operator);
            !is_total || !part.operands().iter().all(is_plain)
        }
    };
    formula.find(&may_fail).is_none()
}
