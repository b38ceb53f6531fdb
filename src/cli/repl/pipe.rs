//! Statements from a pipe. They are cut where the parser ends them, so any script that `run` takes
//! can be piped, and each is run as soon as it is known to be whole.

use std::io::Read;
use std::sync::mpsc::{RecvTimeoutError, SyncSender, sync_channel};
use std::time::Duration;

use encoding_rs::{Decoder, UTF_8};

use super::{is_farewell, is_whole, submit};
use crate::eval::{Echo, Session};
use crate::syntax;
use crate::syntax::ast::{Body, ItemKind, Query, Statement, StatementKind};

/// After this long without input, the last statement is taken to be whole if it can be.
const QUIET: Duration = Duration::from_millis(20);
/// So much text is run without waiting for the pipe to go quiet.
const BACKLOG: usize = 1 << 20;

/// Why the text so far is looked at.
#[derive(Clone, Copy, PartialEq)]
enum Pause {
    /// More is coming, and may carry on the last statement, as `where` or `else` do.
    Backlog,
    Quiet,
    End,
}

/// The text that has not run yet.
struct Pipe {
    echo: Echo,
    decoder: Decoder,
    text: String,
    /// The start of a line whose end has not come.
    partial_line: String,
    first_line: usize,
    has_quit: bool,
}

pub fn run(session: &mut Session, echo: Echo) {
    let (sender, chunks) = sync_channel(16);
    std::thread::spawn(move || read_chunks(&sender));
    let (text, partial_line) = Default::default();
    let decoder = UTF_8.new_decoder();
    let mut pipe = Pipe { echo, decoder, text, partial_line, first_line: 1, has_quit: false };
    // A long statement is checked for its end less and less often, which keeps reading it linear.
    let (mut look_at, mut has_news) = (BACKLOG, false);
    while !pipe.has_quit {
        let chunk = match has_news {
            true => chunks.recv_timeout(QUIET),
            false => chunks.recv().map_err(RecvTimeoutError::from),
        };
        has_news = chunk.is_ok();
        match chunk {
            Ok(bytes) => pipe.add(&bytes, false),
            Err(RecvTimeoutError::Timeout) => pipe.run_text(session, Pause::Quiet),
            Err(RecvTimeoutError::Disconnected) => {
                pipe.add(&[], true);
                return pipe.run_text(session, Pause::End);
            }
        }
        if pipe.text.len() >= look_at {
            pipe.run_text(session, Pause::Backlog);
            look_at = BACKLOG.max(2 * pipe.text.len());
        }
    }
}

fn read_chunks(sender: &SyncSender<Vec<u8>>) {
    let mut buffer = vec![0; 1 << 16];
    while let Ok(count @ 1..) = std::io::stdin().read(&mut buffer)
        && sender.send(buffer[..count].to_vec()).is_ok()
    {}
}

/// Where each line of a text starts.
fn line_starts(text: &str) -> impl DoubleEndedIterator<Item = usize> {
    std::iter::once(0).chain(text.match_indices('\n').map(|(end, _)| end + 1))
}

/// Where the statements start that have a line to themselves.
fn statement_starts(text: &str, statements: &[Statement]) -> Vec<usize> {
    let before = |own: &Statement| text[..own.span.start as usize].trim_end_matches([' ', '\t']);
    let starts = statements.iter().skip(1).map(before).filter(|before| before.ends_with('\n'));
    starts.map(str::len).collect()
}

/// Whether the last statement shows nothing, and would do harm if it ran without the rest of it.
fn awaits_more(text: &str, statements: &[Statement]) -> bool {
    let Some(last) = statements.last() else { return false };
    let is_open = match &last.kind {
        StatementKind::Definition(function) => matches!(function.body, Body::Missing),
        StatementKind::Expression(runs) => runs.iter().flat_map(|run| &run.items).any(|item| {
            matches!(&item.kind, ItemKind::Query(query) if matches!(**query, Query::Update { .. } | Query::Delete { .. }))
        }),
        _ => false,
    };
    is_open && !text[last.span.end as usize..].contains(';')
}

/// The start and end of the lines to give up for a syntax error, so that the rest can run.
fn faulty_lines(text: &str, error: usize) -> (usize, usize) {
    const MOST_TRIES: usize = 200;
    let may_start =
        |&start: &usize| !syntax::continues(text[start..].lines().next().unwrap_or_default());
    let mut earlier = line_starts(&text[..error]).rev().filter(may_start).take(MOST_TRIES);
    let start =
        earlier.find(|&start| is_whole(&text[..start]) && syntax::parse(&text[..start]).is_ok());
    let end = line_starts(&text[error..]).skip(1).map(|start| error + start).find(may_start);
    (start.unwrap_or(0), end.unwrap_or(text.len()))
}

impl Pipe {
    fn add(&mut self, bytes: &[u8], is_last: bool) {
        let line = &mut self.partial_line;
        let known = line.len();
        line.reserve(self.decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
        let _ = self.decoder.decode_to_string(bytes, line, is_last);
        let end = match line[known..].rfind('\n') {
            _ if is_last => line.len(),
            Some(end) => known + end + 1,
            None => return,
        };
        self.text += &syntax::with_plain_line_ends(line.drain(..end).as_str());
    }

    /// Runs the statements that are whole, and reports those that cannot be parsed.
    fn run_text(&mut self, session: &mut Session, pause: Pause) {
        let text = std::mem::take(&mut self.text);
        let mut rest = &text[..];
        while !rest.is_empty() && !self.has_quit {
            let error = match syntax::parse(rest) {
                Ok(statements) => {
                    let runs_last = match pause {
                        Pause::Backlog => false,
                        Pause::Quiet => {
                            self.partial_line.is_empty()
                                && is_whole(rest)
                                && !awaits_more(rest, &statements)
                        }
                        Pause::End => true,
                    };
                    rest = self.run_statements(session, rest, &statements, runs_last);
                    break;
                }
                Err(error) if error.incomplete && pause != Pause::End => break,
                Err(error) => error,
            };
            let at = rest.floor_char_boundary(error.span.start as usize);
            let (start, end) = faulty_lines(rest, at);
            let statements = syntax::parse(&rest[..start]).unwrap_or_default();
            // The faulty line may be a `where` that is misspelt.
            let runs_last = !awaits_more(&rest[..start], &statements);
            let start =
                start - self.run_statements(session, &rest[..start], &statements, runs_last).len();
            let end = if error.incomplete { rest.len() } else { end };
            self.submit(session, &rest[start..end]);
            rest = &rest[end..];
        }
        self.text = rest.to_owned();
    }

    /// Gives the text that it has not run.
    fn run_statements<'a>(
        &mut self,
        session: &mut Session,
        text: &'a str,
        statements: &[Statement],
        runs_last: bool,
    ) -> &'a str {
        session.expect_methods(statements);
        let mut start = 0;
        for end in
            statement_starts(text, statements).into_iter().chain(runs_last.then_some(text.len()))
        {
            self.submit(session, &text[start..end]);
            start = end;
        }
        &text[start..]
    }

    fn submit(&mut self, session: &mut Session, text: &str) {
        self.has_quit |= is_farewell(session, text.lines().next().unwrap_or_default());
        if !self.has_quit && !text.is_empty() {
            let numbered = format!("line://{}\n{text}", self.first_line);
            submit(session, "<stdin>", &numbered, self.echo);
            self.first_line += text.matches('\n').count();
        }
    }
}
