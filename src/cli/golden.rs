//! Golden tests: a script `NAME.dos` beside what it should show, `NAME.out`.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::Mutex;
use similar::TextDiff;

use super::{diagnostic, finish, on_script_stack, settle, terminal};
use crate::eval::{Console, Echo, Node, Session};
use crate::io::Home;
use crate::value::{Clock, Error, Fit, Result, Value, World};

/// Keeps output, warnings and errors in the order they came.
#[derive(Default)]
struct Transcript(Mutex<String>);

impl Console for Transcript {
    fn print(&self, text: &str) -> Result<()> {
        self.0.lock().extend([text, "\n"]);
        Ok(())
    }

    fn show(&self, value: &Value) -> Result<()> {
        self.print(&terminal::shown(value, Fit::ALL)?)
    }

    fn log(&self, line: &str) {
        self.0.lock().extend([line, "\n"]);
    }

    fn report(&self, error: &Error) {
        self.0.lock().extend([&diagnostic::render(error, false), "\n"]);
    }
}

fn record(run: impl FnOnce(&mut Session) -> Result<Value> + Send) -> String {
    let transcript = Arc::new(Transcript::default());
    let started = on_script_stack(|| {
        let mut session = Session::new(Node::new(World::new(Clock::virtual_start()), Vec::new()), transcript.clone());
        let outcome = run(&mut session);
        settle(&session, outcome);
        finish(&mut session);
    });
    started.map_or_else(|cause| format!("error: {cause}\n"), |()| std::mem::take(&mut transcript.0.lock()))
}

/// Runs a script in a fresh node on the virtual clock, and gives all that it shows, errors included.
pub fn transcript(script: &str) -> String {
    record(|session| session.submit("<script>", script.as_bytes(), Echo::Values))
}

/// Runs a script that nobody has read, as a fuzzer does: it reaches only the files in `folder`, and is interrupted
/// after `patience`.
pub fn confined_transcript(script: &[u8], folder: &Path, patience: Duration) -> String {
    let (done, watched) = mpsc::channel::<()>();
    let shown = record(|session| {
        let node = session.node.clone();
        let home = node.world.service::<Home>();
        home.set_folder(folder);
        home.confine(&[]);
        std::thread::spawn(move || {
            let _ = watched.recv_timeout(patience);
            node.interrupt.store(true, Relaxed);
        });
        session.submit("<script>", script, Echo::Values)
    });
    drop(done);
    shown
}

/// The scripts under a folder, in order. Those in a folder named `modules` are not tests.
pub fn find(folder: &Path) -> Vec<PathBuf> {
    let mut entries: Vec<PathBuf> =
        folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    entries.sort();
    let within = |path: PathBuf| match path.extension() {
        _ if path.is_dir() && !path.ends_with("modules") => find(&path),
        Some(extension) if extension == "dos" => vec![path],
        _ => Vec::new(),
    };
    entries.into_iter().flat_map(within).collect()
}

/// Compares what a script shows with its `.out` file, or with `bless`, writes that file.
///
/// # Errors
/// The difference, or why a file could not be read or written.
pub fn check(script: &Path, bless: bool) -> Result<(), String> {
    let shown = record(|session| session.run_file(script, Echo::Values));
    let expected_path = script.with_extension("out");
    let expected = std::fs::read_to_string(&expected_path).map(|text| text.replace("\r\n", "\n"));
    match expected {
        Ok(expected) if expected == shown => Ok(()),
        _ if bless => std::fs::write(&expected_path, shown)
            .map_err(|cause| format!("cannot write {}: {cause}", expected_path.display())),
        Ok(expected) => {
            Err(TextDiff::from_lines(&expected, &shown).unified_diff().header("expected", "actual").to_string())
        }
        Err(cause) => Err(format!("cannot read {}: {cause}\nthe script shows:\n{shown}", expected_path.display())),
    }
}
