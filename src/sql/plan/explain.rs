//! `[HINT_EXPLAIN]`: a plan that has run, as JSON.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde_json::json;

use super::{Node, Scan, Step};
use crate::expr::{BoundExpr, Input};
use crate::ir::Operator;
use crate::sql::filter::Condition;
use crate::sql::join::{Join, Method};
use crate::sql::order::OrderKey;
use crate::sql::{Item, Relation};
use crate::value::Value;

/// `measurement`, `map`, `rows` and `cost` are DolphinDB's. `rules` and `plan` are our own.
pub fn report(node: &Node, rules: &[&str], rows: usize, cost: Duration) -> String {
    let (mut lines, mut partitions) = (Vec::new(), None);
    describe(node, 0, &mut lines, &mut partitions);
    let mut explain = json!({ "plan": lines, "rules": rules });
    if let Some(local) = partitions {
        explain["map"] = json!({ "partitions": { "local": local, "remote": 0 } });
    }
    explain["rows"] = rows.into();
    explain["cost"] = (cost.as_micros() as u64).into();
    format!("{:#}", json!({ "measurement": "microsecond", "explain": explain }))
}

fn describe(node: &Node, depth: usize, lines: &mut Vec<String>, partitions: &mut Option<usize>) {
    lines.push(format!("{}{}", "  ".repeat(depth), line(node)));
    match &node.step {
        Step::Scan(scan) if scan.partitions().is_some() => {
            *partitions.get_or_insert(0) += scan.counts.partitions
        }
        Step::Rows { source: Some(source), .. } => describe(source, depth + 1, lines, partitions),
        _ => node.inputs.iter().for_each(|input| describe(input, depth + 1, lines, partitions)),
    }
}

fn line(node: &Node) -> String {
    let input = node.inputs.first().map_or(&node.schema, |input| &input.schema);
    let names = |items: &[Item]| list(items.iter().flat_map(|item| item.names.clone()));
    match &node.step {
        Step::Scan(scan) => scan_line(scan, node),
        Step::Rows { rows, label, .. } => format!("{label}: {} rows", rows.rows()),
        Step::Filter(conditions) => format!("Filter {}", conditions_text(conditions, input)),
        Step::Join(join) => join_line(join, node),
        Step::Project(project) => format!("Project {}", names(&project.items)),
        Step::Group(grouping) => format!("Group by {}", names(&grouping.keys)),
        Step::Context(context) => {
            let keys = list(context.by.keys.iter().map(|key| text(key, input)));
            let cut = context.count.filter(|_| context.cuts_first);
            format!("Context by {keys}{}", clause("top", cut.map(|count| count.to_string())))
        }
        Step::Distinct => "Distinct".into(),
        Step::Sort { keys, kept } => {
            let key = |key: &OrderKey| {
                text(&key.formula, input) + if key.descending { " desc" } else { "" }
            };
            format!(
                "Sort {}{}",
                list(keys.iter().map(key)),
                clause("top", kept.map(|kept| kept.to_string()))
            )
        }
        Step::Limit(rows) => format!("Limit {}:{}", rows.start, rows.end),
    }
}

fn scan_line(scan: &Scan, node: &Node) -> String {
    let fields = || node.schema.fields.iter().zip(&node.needed);
    let table = fields().find_map(|(field, _)| field.tables.first()).map_or("table", |name| name);
    let columns =
        list(fields().filter(|(_, needed)| **needed).map(|(field, _)| field.name.to_string()));
    let tested =
        (!scan.conditions.is_empty()).then(|| conditions_text(&scan.conditions, &node.schema));
    let how = match scan.partitions() {
        Some(partitions) => format!(
            "; {} of {} partitions, {} row groups read and {} skipped",
            scan.counts.partitions,
            partitions.index.count(),
            scan.counts.row_groups_read.load(Relaxed),
            scan.counts.row_groups_skipped.load(Relaxed)
        ),
        None if scan.counts.used_index => "; by key".into(),
        None => String::new(),
    };
    format!("Scan {table} [{columns}]{}{how}", clause("where", tested))
}

fn join_line(join: &Join, node: &Node) -> String {
    let kind = match &join.method {
        Method::Equal(kind) => format!("{kind:?}"),
        Method::Prefix => "Prefix".into(),
        Method::AsOf(..) => "As-of".into(),
        Method::Window(_) => "Window".into(),
    };
    let keys = join.keys.iter().map(|key| key.names.join(" = "));
    let keys = (!join.keys.is_empty()).then(|| list(keys));
    let tested = (!join.filters.is_empty()).then(|| conditions_text(&join.filters, &node.schema));
    let how = join.strategy.get().map_or(String::new(), |strategy| format!("; {strategy}"));
    format!("{kind} join{}{}{how}", clause("on", keys), clause("where", tested))
}

fn clause(word: &str, text: Option<String>) -> String {
    text.map_or(String::new(), |text| format!(" {word} {text}"))
}

fn list(texts: impl Iterator<Item = String>) -> String {
    texts.collect::<Vec<_>>().join(", ")
}

fn conditions_text(conditions: &[Condition], schema: &Relation) -> String {
    list(conditions.iter().map(|condition| text(&condition.formula, schema)))
}

/// A formula much as it would be written.
pub fn text(formula: &BoundExpr, schema: &Relation) -> String {
    let as_operator = |formula: &BoundExpr| {
        Operator::by_function(formula.builtin()?.name()).filter(|_| formula.operands().len() == 2)
    };
    let operand = |operand: &BoundExpr| match as_operator(operand) {
        Some(_) => format!("({})", text(operand, schema)),
        None => text(operand, schema),
    };
    match formula {
        BoundExpr::Column(position) => schema.fields[*position].name.to_string(),
        BoundExpr::Const(value @ (Value::Scalar(_) | Value::Pair(_) | Value::Nothing)) => {
            value.literal()
        }
        BoundExpr::Const(Value::Vector(values)) => format!("({} values)", values.len()),
        BoundExpr::Const(value) => format!("({})", value.describe()),
        BoundExpr::EveryRow => "*".into(),
        BoundExpr::Call { args, .. } if let Some(operator) = as_operator(formula) => {
            format!("{} {} {}", operand(&args[0]), operator.symbol, operand(&args[1]))
        }
        BoundExpr::Call { function, args, .. } => {
            format!("{}({})", function.name(), list(args.iter().map(|arg| text(arg, schema))))
        }
        BoundExpr::Form { template, .. } => template.span.text().into(),
        BoundExpr::Subquery(_) => "(subquery)".into(),
    }
}
