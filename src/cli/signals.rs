//! Ending early, on a signal or because the output was closed, without losing what has been
//! appended.

use std::io::Write;
use std::sync::{Arc, OnceLock};

use crate::error::{Result, error};
use crate::runtime::Runtime;
use crate::stream;

static RUNTIME: OnceLock<Arc<Runtime>> = OnceLock::new();

/// A request from outside that the process stop what it is doing.
#[derive(Clone, Copy, PartialEq)]
pub enum Signal {
    /// Ctrl-C.
    Interrupt,
    Terminate,
}

/// Makes SIGINT and SIGTERM save a runtime's streams and databases, and then end the process as
/// they otherwise would. A signal for which `is_handled` gives true does neither. Taking SIGHUP
/// too, with `on_hangup`, overrides `nohup`.
pub fn save_on_signals(
    runtime: &Arc<Runtime>,
    on_hangup: bool,
    is_handled: impl Fn(Signal) -> bool + Send + 'static,
) -> Result<()> {
    RUNTIME.get_or_init(|| runtime.clone());
    listen(on_hangup, is_handled).map_err(|cause| error!("cannot handle signals: {cause}"))
}

/// Saves while scripts go on running, since one may be in a long step that cannot be interrupted.
pub fn save() {
    if let Some(Err(error)) = RUNTIME.get().map(|runtime| stream::save_before_exit(runtime)) {
        writeln!(std::io::stderr(), "error: {error}").ok();
    }
    super::spark::stop_early();
}

#[cfg(unix)]
fn listen(
    on_hangup: bool,
    is_handled: impl Fn(Signal) -> bool + Send + 'static,
) -> std::io::Result<()> {
    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
    // A write past `ulimit -f` then fails as on a full disk, instead of ending the process.
    signal_hook::flag::register(SIGXFSZ, Arc::default())?;
    let mut signals = signal_hook::iterator::Signals::new(
        [SIGINT, SIGTERM].into_iter().chain(on_hangup.then_some(SIGHUP)),
    )?;
    let listen = move || {
        let is_final = |&number: &i32| {
            !is_handled(if number == SIGINT { Signal::Interrupt } else { Signal::Terminate })
        };
        let Some(number) = signals.forever().find(is_final) else { return };
        // Another signal ends the process at once.
        for number in [SIGINT, SIGTERM] {
            signal_hook::flag::register_conditional_default(number, Arc::new(true.into())).ok();
        }
        save();
        signal_hook::low_level::emulate_default_handler(number).ok();
    };
    std::thread::Builder::new().name("signals".into()).spawn(listen).map(drop)
}

#[cfg(not(unix))]
fn listen(
    _on_hangup: bool,
    is_handled: impl Fn(Signal) -> bool + Send + 'static,
) -> Result<(), ctrlc::Error> {
    ctrlc::set_handler(move || {
        if !is_handled(Signal::Interrupt) {
            save();
            std::process::exit(130);
        }
    })
}
