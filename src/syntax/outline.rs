//! A script's tree as text, for tests that compare two ways of writing it.

use std::ops::Range;

use super::ast::{Body, Statement, StatementKind};

/// The tree without its positions, or `None` if the text is not a script.
pub fn shape(text: &str) -> Option<String> {
    let tree = format!("{:?}", super::parse(text).ok()?);
    let pieces = tree
        .split("Span { start: ")
        .map(|piece| piece.trim_start_matches(|c: char| c.is_ascii_digit()));
    Some(
        pieces
            .map(|piece| piece.trim_start_matches(", end: ").trim_start_matches(char::is_numeric))
            .collect(),
    )
}

/// Where each statement is, with those inside a statement after it.
pub fn statements(text: &str) -> Option<Vec<Range<usize>>> {
    let mut places = Vec::new();
    add_places(&super::parse(text).ok()?, &mut places);
    Some(places)
}

fn add_places(block: &[Statement], places: &mut Vec<Range<usize>>) {
    for statement in block {
        places.push(statement.span.start as usize..statement.span.end as usize);
        match &statement.kind {
            StatementKind::Block(body)
            | StatementKind::For { body, .. }
            | StatementKind::DoWhile { body, .. }
            | StatementKind::Timer { body, .. } => add_places(body, places),
            StatementKind::If { arms, otherwise } => {
                for (_, body) in arms {
                    add_places(body, places);
                }
                add_places(otherwise, places);
            }
            StatementKind::Try { body, handler, .. } => {
                add_places(body, places);
                add_places(handler, places);
            }
            StatementKind::Definition(function) if let Body::Block(body) = &function.body => {
                add_places(body, places)
            }
            StatementKind::Class(class) => {
                for method in &class.methods {
                    if let Body::Block(body) = &method.body {
                        add_places(body, places);
                    }
                }
            }
            _ => {}
        }
    }
}
