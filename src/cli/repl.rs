//! Statements from a terminal or a pipe.

mod pipe;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;

use rustyline::error::ReadlineError;
use rustyline::history::DefaultHistory;
use rustyline::{ColorMode, CompletionType, Config, Editor};

use super::editor::Assistant;
use super::{settle, terminal};
use crate::eval::{Echo, Session};
use crate::function::SessionControl;
use crate::syntax;

pub const PROMPT: &str = "> ";
const MORE: &str = ". ";
const HISTORY_LINES: usize = 10_000;

pub fn is_interactive() -> bool {
    std::io::stdin().is_terminal()
}

pub fn run(session: &mut Session, echo: Echo) {
    match is_interactive().then(editor) {
        Some(Ok(editor)) => prompt(session, editor, echo),
        _ => pipe::run(session, echo),
    }
}

fn editor() -> rustyline::Result<Editor<Assistant, DefaultHistory>> {
    let colour = if terminal::has_colour(&std::io::stdout()) {
        ColorMode::Enabled
    } else {
        ColorMode::Disabled
    };
    let config = Config::builder().completion_type(CompletionType::List).color_mode(colour);
    Editor::with_config(config.max_history_size(HISTORY_LINES)?.build())
}

fn prompt(session: &mut Session, mut editor: Editor<Assistant, DefaultHistory>, echo: Echo) {
    let keys = "Tab completes, help(f) explains, Ctrl-C stops, Ctrl-D leaves.";
    session.console.log(&format!("vaquita {}. {keys}", env!("CARGO_PKG_VERSION")));
    let history = std::env::home_dir().map(|home: PathBuf| home.join(".vaquita_history"));
    // History is a convenience: a missing or read-only file must not stop the session.
    let _ = history.as_ref().map(|path| editor.load_history(path));
    let mut text = String::new();
    loop {
        editor.set_helper(Some(Assistant::new(session, text.clone())));
        let line = match editor.readline(if text.is_empty() { PROMPT } else { MORE }) {
            Ok(line) => line,
            Err(ReadlineError::Interrupted) => {
                text.clear();
                continue;
            }
            Err(_) => break,
        };
        let _ = editor.add_history_entry(&line);
        let _ = history.as_ref().map(|path| editor.append_history(path));
        if text.is_empty() && is_farewell(session, &line) {
            break;
        }
        text += if text.is_empty() && line.trim() == "help" { "help()" } else { &line };
        text.push('\n');
        if is_whole(&text) {
            submit(session, "<prompt>", &std::mem::take(&mut text), echo);
        }
    }
    submit(session, "<prompt>", &text, echo);
    // An error that the user has seen and gone on from does not fail the run.
    session.runtime.failed.store(false, Relaxed);
}

fn is_farewell(session: &Session, line: &str) -> bool {
    matches!(line.trim(), "quit" | "exit") && session.variable(line.trim()).is_none()
}

/// Whether more lines are not needed to make statements of the text.
fn is_whole(text: &str) -> bool {
    // By itself, a decorator would parse as the name of a setting.
    let last_line = text.trim_end().lines().next_back().unwrap_or_default().trim_start();
    let awaits_function =
        last_line.strip_prefix('@').is_some_and(|name| syntax::DECORATORS.contains(&name));
    !awaits_function && !syntax::parse(text).is_err_and(|error| error.incomplete)
}

fn submit(session: &mut Session, name: &str, text: &str, echo: Echo) {
    session.runtime.interrupt.store(false, Relaxed);
    let outcome = session.submit(name, text.as_bytes(), echo);
    session.runtime.interrupt.store(false, Relaxed);
    settle(session, outcome);
}
