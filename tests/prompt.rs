//! The prompt, through a pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;
use std::process::{Child, Command};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use libtest_mimic::{Failed, Trial};
use nix::pty::{Winsize, openpty};

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(30);
/// The line editor turns on bracketed paste when it is ready for keys.
const READY: &str = "\x1b[?2004h";

pub fn trials() -> Vec<Trial> {
    vec![
        Trial::test("prompt::assists", assists),
        Trial::test("prompt::history_and_no_color", history_and_no_color),
    ]
}

struct Prompt {
    child: Child,
    keyboard: File,
    screen: Receiver<Vec<u8>>,
    unread: String,
}

impl Prompt {
    fn start(home: &Path, no_color: &str) -> Result<Prompt, Failed> {
        let pty = openpty(&Winsize { ws_row: 30, ws_col: 100, ws_xpixel: 0, ws_ypixel: 0 }, None)?;
        let mut command = Command::new(env!("CARGO_BIN_EXE_vaquita"));
        command
            .env("HOME", home)
            .env("VAQUITA_HOME", home)
            .env("TERM", "xterm")
            .env("NO_COLOR", no_color);
        let child = command
            .stdin(pty.slave.try_clone()?)
            .stdout(pty.slave.try_clone()?)
            .stderr(pty.slave)
            .spawn()?;
        let (mut output, (sender, screen)) = (File::from(pty.master.try_clone()?), channel());
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(count @ 1..) = output.read(&mut bytes) {
                let _ = sender.send(bytes[..count].to_vec());
            }
        });
        let mut prompt =
            Prompt { child, keyboard: pty.master.into(), screen, unread: String::new() };
        prompt.press("", READY)?;
        Ok(prompt)
    }

    /// Types keys, and gives what appears up to the awaited text.
    fn press(&mut self, keys: &str, awaited: &str) -> Result<String, Failed> {
        self.keyboard.write_all(keys.as_bytes())?;
        loop {
            if let Some(start) = self.unread.find(awaited) {
                return Ok(self.unread.drain(..start + awaited.len()).collect());
            }
            let bytes = self.screen.recv_timeout(PATIENCE);
            self.unread += &String::from_utf8_lossy(
                &bytes.map_err(|_| format!("no {awaited:?} in {:?}", self.unread))?,
            );
        }
    }

    fn enter(&mut self, keys: &str, expected: &str) -> Result<String, Failed> {
        let shown = self.press(&format!("{keys}\r"), READY)?;
        assert!(shown.contains(expected), "no {expected:?} in {shown:?}");
        Ok(shown)
    }
}

impl Drop for Prompt {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn assists() -> Result<(), Failed> {
    let home = tempfile::tempdir()?;
    let mut prompt = Prompt::start(home.path(), "")?;
    prompt.enter("trades = table(1..500 as quantity)", "\x1b[36mtable\x1b[0m")?;
    prompt.enter("sum(trad\t.qu\t)", "125250")?;
    prompt.enter("exec max(quan\t) * 3 from trades", "1500")?;
    prompt.enter("sort(1 3 2, asce\tfalse)", "[3,2,1]")?;
    prompt.enter("rever\t(1 2)", "[2,1]")?;
    prompt.press("strRepl\t(`abc, ", "strReplace(..., pattern, replacement)")?;
    prompt.press("\x03", READY)?;
    prompt.enter("help(eqObj)", "same form, type and values")?;
    assert!(prompt.enter("trades", "...")?.lines().count() <= 30);
    prompt.enter("nope", "not defined")?;
    prompt.press("\x04", "")?;
    assert!(prompt.child.wait()?.success());
    Ok(())
}

fn history_and_no_color() -> Result<(), Failed> {
    let home = tempfile::tempdir()?;
    Prompt::start(home.path(), "")?.enter("abs(-6) * 707", "4242")?;
    let shown = Prompt::start(home.path(), "1")?.enter("\x1b[A + nope", "abs(-6) * 707 + nope")?;
    assert!(!shown.contains("\x1b[0m"), "{shown:?}");
    Ok(())
}
