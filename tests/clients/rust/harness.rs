//! A server for each test, and short ways to talk to it.

use std::io::{BufRead, BufReader};
use std::net::{Ipv4Addr, SocketAddr};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{env, panic, thread};

use dolphindb::client::{Client, ClientBuilder};
use dolphindb::error::Result;
use dolphindb::types::{Bool, ConstantImpl, DolphinString, Int};

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// A server's process, which is ended even if the test fails.
struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Runs `test` with the address of a new server.
///
/// The test has a thread of its own because the client blocks when a writer or a subscriber is
/// dropped, where a timer of its runtime could not interrupt it.
pub fn serve(password: Option<&str>, test: impl AsyncFnOnce(SocketAddr) + Send + 'static) {
    let home = tempfile::tempdir().unwrap();
    let mut command = Command::new(env::var_os("VAQUITA_BIN").expect("VAQUITA_BIN is not set"));
    command.args(["serve", "--port=0", "--home"]).arg(home.path()).stdout(Stdio::piped());
    match password {
        Some(password) => command.env("VAQUITA_PASSWORD", password),
        None => command.env_remove("VAQUITA_PASSWORD"),
    };
    let mut server = Server(command.spawn().expect("the server did not start"));
    let mut output = BufReader::new(server.0.stdout.take().unwrap());

    let (finish, finished) = mpsc::channel();
    let worker = thread::spawn(move || {
        let mut line = String::new();
        output.read_line(&mut line).unwrap();
        let (_, port) = line.trim().rsplit_once(':').expect("the server named no port");
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port.parse().unwrap()));
        tokio::runtime::Runtime::new().unwrap().block_on(test(address));
        let _ = finish.send(());
    });
    if finished.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
        panic!("the test is still waiting after {PATIENCE:?}");
    }
    if let Err(failure) = worker.join() {
        panic::resume_unwind(failure);
    }
    assert_eq!(server.0.try_wait().unwrap(), None, "the server has stopped");
}

/// Runs `test` with a client that has logged in to a new server.
pub fn session(test: impl AsyncFnOnce(Client) + Send + 'static) {
    serve(None, async |address| test(admin(address).await).await);
}

pub async fn log_in(address: SocketAddr, password: &str) -> Result<Client> {
    let mut builder = ClientBuilder::new(address);
    builder.with_auth(("admin", password));
    builder.connect().await
}

pub async fn admin(address: SocketAddr) -> Client {
    log_in(address, "123456").await.unwrap()
}

/// Runs a script that must succeed.
pub async fn run(client: &mut Client, script: &str) -> Option<ConstantImpl> {
    client.run_script(script).await.unwrap_or_else(|error| panic!("{script}: {error}"))
}

/// Asserts that a script gives `true`.
pub async fn assert_holds(client: &mut Client, script: &str) {
    assert_eq!(run(client, script).await, Some(Bool::new(true).into()), "{script}");
}

/// Asserts that a request failed with an error that contains `words`.
#[track_caller]
pub fn assert_refused<T>(result: Result<T>, words: &str) {
    let error = result.err().expect("the request succeeded").to_string();
    assert!(error.contains(words), "{error}");
}

pub fn int(value: i32) -> ConstantImpl {
    Int::new(value).into()
}

pub fn text(value: &str) -> ConstantImpl {
    DolphinString::new(value.into()).into()
}
