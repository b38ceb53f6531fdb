//! Statements from a terminal or a pipe.
//!
//! A thread of its own reads the lines, so that the session can tell when a pipe has gone quiet.

use std::io::{BufRead, IsTerminal};
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::Duration;

use rustyline::error::ReadlineError;
use rustyline::history::DefaultHistory;
use rustyline::{ColorMode, CompletionType, Config, Editor};

use super::editor::Assistant;
use super::{settle, terminal};
use crate::eval::{Echo, Session};
use crate::syntax;

pub const PROMPT: &str = "> ";
const MORE: &str = ". ";
const HISTORY_LINES: usize = 10_000;
const SHORT_STATEMENT: usize = 16 << 10;

enum Input {
    Line(Vec<u8>),
    /// Ctrl-C at the prompt.
    Cancel,
    End,
}

pub fn is_interactive() -> bool {
    std::io::stdin().is_terminal()
}

pub fn run(session: &mut Session, echo: Echo) {
    let interactive = is_interactive();
    let (prompts, wanted) = channel();
    let (typed, lines) = channel();
    std::thread::spawn(move || {
        if interactive { read_terminal(&wanted, &typed) } else { read_pipe(&typed) }
    });
    if interactive {
        let keys = "Tab completes, help(f) explains, Ctrl-C stops, Ctrl-D leaves.";
        session.console.log(&format!("vaquita {}. {keys}", env!("CARGO_PKG_VERSION")));
    }
    let mut pending = Pending { interactive, echo, text: Vec::new(), first_line: 1, retry_at: 0 };
    loop {
        if interactive {
            let _ = prompts
                .send(Assistant::new(session, String::from_utf8_lossy(&pending.text).into_owned()));
        }
        match wait(session, &lines, &mut pending) {
            Input::Line(line)
                if pending.text.is_empty() && matches!(line.trim_ascii(), b"quit" | b"exit") =>
            {
                break;
            }
            Input::Line(line)
                if interactive && pending.text.is_empty() && line.trim_ascii() == b"help" =>
            {
                pending.add(session, b"help()")
            }
            Input::Line(line) => pending.add(session, &line),
            Input::Cancel => pending.text.clear(),
            Input::End => break,
        }
    }
    pending.submit(session);
    if interactive {
        // An error that the user has seen and gone on from does not fail the run.
        session.runtime.failed.store(false, Relaxed);
    }
}

/// Lines that do not make a submission yet.
struct Pending {
    interactive: bool,
    echo: Echo,
    text: Vec<u8>,
    first_line: usize,
    /// A long statement is checked for its end less and less often, which keeps reading it linear.
    retry_at: usize,
}

impl Pending {
    fn add(&mut self, session: &mut Session, line: &[u8]) {
        // In a pipe, the next line may carry on a statement that looks complete, as `where` or
        // `else` do.
        if !self.interactive && !syntax::continues(line) && self.text.len() >= self.retry_at {
            if self.is_complete() {
                self.submit(session);
            } else if self.text.len() > SHORT_STATEMENT {
                self.retry_at = self.text.len() * 5 / 4;
            }
        }
        self.text.extend(line.iter().chain(b"\n"));
        if self.interactive && self.is_complete() {
            self.submit(session);
        }
    }

    fn is_complete(&self) -> bool {
        let text = syntax::decode(&self.text).text;
        // By itself, a decorator would parse as the name of a setting.
        let last_line = text.trim_end().lines().next_back().unwrap_or_default().trim_start();
        let awaits_function =
            last_line.strip_prefix('@').is_some_and(|name| syntax::DECORATORS.contains(&name));
        !awaits_function && !syntax::parse(&text).is_err_and(|error| error.incomplete)
    }

    fn submit(&mut self, session: &mut Session) {
        let text = std::mem::take(&mut self.text);
        self.retry_at = 0;
        let decoded = syntax::decode(&text).text;
        let numbered = format!("line://{}\n{decoded}", self.first_line);
        self.first_line += if self.interactive { 0 } else { decoded.lines().count() };
        session.runtime.interrupt.store(false, Relaxed);
        let outcome = session.submit(
            if self.interactive { "<prompt>" } else { "<stdin>" },
            numbered.as_bytes(),
            self.echo,
        );
        session.runtime.interrupt.store(false, Relaxed);
        settle(session, outcome);
    }
}

/// The next input. Meanwhile a complete statement from a pipe that has gone quiet is run.
fn wait(session: &mut Session, lines: &Receiver<Input>, pending: &mut Pending) -> Input {
    if !pending.interactive && !pending.text.is_empty() {
        match lines.recv_timeout(Duration::from_millis(20)) {
            Ok(input) => return input,
            Err(RecvTimeoutError::Timeout) if pending.is_complete() => pending.submit(session),
            Err(_) => {}
        }
    }
    lines.recv().unwrap_or(Input::End)
}

fn read_pipe(typed: &Sender<Input>) {
    let _ = std::io::stdin()
        .lock()
        .split(b'\n')
        .map_while(Result::ok)
        .try_for_each(|line| typed.send(Input::Line(line)));
}

fn read_terminal(prompts: &Receiver<Assistant>, typed: &Sender<Input>) {
    let colour = if terminal::has_colour(&std::io::stdout()) {
        ColorMode::Enabled
    } else {
        ColorMode::Disabled
    };
    let config = Config::builder().completion_type(CompletionType::List).color_mode(colour);
    let editor = config
        .max_history_size(HISTORY_LINES)
        .and_then(|config| Editor::<_, DefaultHistory>::with_config(config.build()));
    let Ok(mut editor) = editor else { return read_pipe(typed) };
    let history = std::env::home_dir().map(|home: PathBuf| home.join(".vaquita_history"));
    // History is a convenience: a missing or read-only file must not stop the session.
    let _ = history.as_ref().map(|path| editor.load_history(path));
    for assistant in prompts {
        let prompt = if assistant.earlier.is_empty() { PROMPT } else { MORE };
        editor.set_helper(Some(assistant));
        let input = match editor.readline(prompt) {
            Ok(line) => {
                let _ = editor.add_history_entry(&line);
                let _ = history.as_ref().map(|path| editor.append_history(path));
                Input::Line(line.into_bytes())
            }
            Err(ReadlineError::Interrupted) => Input::Cancel,
            Err(_) => Input::End,
        };
        if typed.send(input).is_err() {
            break;
        }
    }
}
