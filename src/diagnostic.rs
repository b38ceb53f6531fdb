//! Errors as the user sees them: the cause, the line with a caret, and the calls that led there.

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::error::{Error, Span};

/// More calls than this show as the innermost and the outermost.
const SHOWN_CALLS: usize = 8;
/// A message that quotes a huge value is cut to this many characters.
const MESSAGE_LENGTH: usize = 2000;

pub fn render(error: &Error, colour: bool) -> String {
    render_as(Level::ERROR, error, colour)
}

pub fn render_warning(warning: &Error, colour: bool) -> String {
    render_as(Level::WARNING, warning, colour)
}

fn render_as(level: Level, error: &Error, colour: bool) -> String {
    let mut message: String = error.message.chars().take(MESSAGE_LENGTH).collect();
    message.push_str(if message.len() < error.message.len() { "..." } else { "" });
    let mut group = Group::with_title(level.primary_title(message));
    if let Some(source) = &error.span.source {
        // Only the line on which the span starts is shown.
        let (start, text) = (error.span.bytes.start as usize, &source.text);
        let line_start = text[..start].rfind('\n').map_or(0, |newline| newline + 1);
        let line_end = text[start..].find('\n').map_or(text.len(), |length| start + length);
        let marked = start - line_start..line_end.min(error.span.bytes.end as usize) - line_start;
        let line = Snippet::source(&text[line_start..line_end])
            .line_start(source.line_at(start))
            .path(&source.name);
        group = group.element(line.annotation(AnnotationKind::Primary.span(marked)));
    }
    let mut calls: Vec<String> =
        error.trace.iter().map(|(function, place)| call(function, place)).collect();
    calls.dedup();
    if calls.len() > SHOWN_CALLS {
        calls.splice(SHOWN_CALLS / 2..calls.len() - SHOWN_CALLS / 2, ["...".to_owned()]);
    }
    group = group.elements(calls.into_iter().map(|call| Level::NOTE.message(call)));
    group = group.elements(error.help.iter().map(|help| Level::HELP.message(help)));
    if colour { Renderer::styled() } else { Renderer::plain() }.render(&[group])
}

fn call(function: &str, place: &Span) -> String {
    let function = if function.is_empty() { "a lambda" } else { function };
    match &place.source {
        Some(source) => {
            format!(
                "in {function}, called at {}:{}",
                source.name,
                source.line_at(place.bytes.start as usize)
            )
        }
        None => format!("in {function}"),
    }
}
