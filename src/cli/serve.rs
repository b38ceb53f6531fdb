//! `vaquita serve`

use std::io::Write;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};

use clap::Args;

use super::terminal::Terminal;
use super::{ClockKind, Options, signals};
use crate::error::{Result, bail, error};
use crate::eval::Console;
use crate::io::failure;
use crate::server::{Server, Settings};

const PASSWORD_VARIABLE: &str = "VAQUITA_PASSWORD";

/// The arguments of `vaquita serve`.
#[derive(Args)]
pub struct Serve {
    /// The port for both plain and WebSocket clients; 0 takes a free one
    #[arg(long, default_value_t = 8848)]
    port: u16,
    /// The address to listen on; any but a loopback address needs a password
    #[arg(long, value_name = "ADDRESS", default_value_t = Ipv4Addr::LOCALHOST.into())]
    bind: IpAddr,
    /// A script to run before the first client; every session has the functions that it defines
    #[arg(long, value_name = "FILE")]
    init: Option<PathBuf>,
    /// A file whose first line is the password of `admin` [default: the variable VAQUITA_PASSWORD]
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// A folder that scripts may read and write, beside the home folder; may be repeated
    #[arg(long, value_name = "DIR")]
    allow_path: Vec<PathBuf>,
    /// A web origin whose pages may connect, such as https://example.com; may be repeated
    #[arg(long, value_name = "ORIGIN")]
    allow_origin: Vec<String>,
}

impl Serve {
    /// Serves until a signal comes, and tells whether all went well.
    pub fn run(self, options: &Options) -> bool {
        let terminal = Arc::new(Terminal::default());
        self.serve(options, terminal.clone()).inspect_err(|error| terminal.report(error)).is_ok()
    }

    fn serve(self, options: &Options, terminal: Arc<Terminal>) -> Result<()> {
        let is_virtual = options.clock == Some(ClockKind::Virtual);
        if is_virtual || options.shuffle.is_some() || options.explain || options.format.is_some() {
            bail!("a server does not support --clock virtual, --shuffle, --explain or --format");
        }
        let (runtime, password) = (options.runtime(), self.password()?);
        let (signal, signalled) = mpsc::channel();
        // While it serves, one signal stops it in good order. At any other time a signal interrupts
        // what is running.
        let (is_serving, interrupted) = (Arc::new(AtomicBool::new(false)), runtime.clone());
        let was_serving = is_serving.clone();
        let on_signal = move |_| {
            interrupted.interrupt.fetch_or(!was_serving.swap(false, Relaxed), Relaxed);
            signal.send(()).ok();
            true
        };
        signals::save_on_signals(&runtime, true, on_signal)?;
        let settings = Settings {
            address: SocketAddr::new(self.bind, self.port),
            password,
            init: self.init,
            checkpoint: options.checkpoint,
            folders: self.allow_path,
            origins: self.allow_origin,
        };
        let server = Server::start(runtime, terminal, settings)?;
        is_serving.store(true, Relaxed);
        writeln!(std::io::stdout(), "listening on {}", server.address).ok();
        signalled.recv().ok();
        server.stop()
    }

    fn password(&self) -> Result<Option<String>> {
        let text = match (&self.password_file, std::env::var_os(PASSWORD_VARIABLE)) {
            (Some(file), _) => {
                std::fs::read_to_string(file).map_err(failure("read the password file", file))?
            }
            (_, Some(text)) => {
                text.into_string().map_err(|_| error!("{PASSWORD_VARIABLE} is not UTF-8"))?
            }
            _ => return Ok(None),
        };
        match text.trim_start_matches('\u{feff}').lines().next() {
            None | Some("") => bail!("the password is empty"),
            Some(password) => Ok(Some(password.to_owned())),
        }
    }
}
