//! A server in a process of its own, and a client on a bare socket.

use std::fs;
use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use libtest_mimic::Failed;
use tempfile::TempDir;
use tungstenite::WebSocket;
use tungstenite::client::IntoClientRequest;

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(120);
pub const PASSWORD: &str = "a password of my own";
/// The type and form bytes that start an object.
pub const INT_VECTOR: &[u8] = &[4, 1];
pub const TUPLE: &[u8] = &[25, 1];

pub type Outcome<T = ()> = Result<T, Failed>;

/// A server that runs in a folder of its own, with its home in `home` there.
pub struct Server {
    pub child: Child,
    pub address: SocketAddr,
    pub folder: TempDir,
}

pub fn command(folder: &Path, args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_vaquita"));
    command
        .args(["serve", "--port=0", "--home=home"])
        .args(args)
        .current_dir(folder)
        .env_remove("VAQUITA_PASSWORD");
    command
}

impl Server {
    pub fn start(args: &[&str]) -> Outcome<Server> {
        Server::start_in(tempfile::tempdir()?, args)
    }

    pub fn with_password() -> Outcome<Server> {
        let folder = tempfile::tempdir()?;
        fs::write(folder.path().join("password"), format!("{PASSWORD}\r\n"))?;
        Server::start_in(folder, &["--password-file=password"])
    }

    pub fn start_in(folder: TempDir, args: &[&str]) -> Outcome<Server> {
        let log = fs::File::create(folder.path().join("log"))?;
        let mut child = command(folder.path(), args).stdout(Stdio::piped()).stderr(log).spawn()?;
        let mut line = String::new();
        BufReader::new(child.stdout.take().ok_or("no output")?).read_line(&mut line)?;
        let address = line
            .trim_end()
            .strip_prefix("listening on ")
            .ok_or("the server did not start")?
            .parse()?;
        Ok(Server { child, address, folder })
    }

    pub fn socket(&self) -> Outcome<TcpStream> {
        let socket = TcpStream::connect(self.address)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        Ok(socket)
    }

    pub fn connect(&self) -> Outcome<Client> {
        let mut client = Client(BufReader::new(self.socket()?));
        client.ask("connect\n", &[]).map(|_| client)
    }

    pub fn websocket(&self, origin: Option<&str>) -> Outcome<WebSocket<TcpStream>> {
        let mut request = format!("ws://{}/", self.address).into_client_request()?;
        if let Some(origin) = origin {
            request.headers_mut().insert("Origin", origin.parse()?);
        }
        Ok(tungstenite::client(request, self.socket()?)?.0)
    }

    /// Returns once the schema has come.
    pub fn subscribe(&self, table: &str) -> Outcome<Client> {
        let mut client = self.connect()?;
        let arguments = [string("localhost"), int(0), string(table), string("test"), int(0)];
        client.call("publishTable", &arguments)?;
        client.next_rows().map(|_| client)
    }

    pub fn log(&self) -> Outcome<String> {
        Ok(fs::read_to_string(self.folder.path().join("log"))?)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

pub fn request(body: &str, objects: &[u8]) -> Vec<u8> {
    request_with("0_1_4_64", body, objects)
}

pub fn request_with(options: &str, body: &str, objects: &[u8]) -> Vec<u8> {
    [format!("API2 0 {} / {options}\n{body}", body.len()).as_bytes(), objects].concat()
}

/// A request that uploads `x`.
pub fn upload(parts: &[&[u8]]) -> Vec<u8> {
    request("variable\nx\n1\n1", &parts.concat())
}

pub fn string(text: &str) -> Vec<u8> {
    [&[18, 0], text.as_bytes(), &[0]].concat()
}

pub fn int(value: i32) -> Vec<u8> {
    [&[4, 0][..], &value.to_le_bytes()].concat()
}

/// The rows and columns of a vector.
pub fn shape(rows: i32) -> Vec<u8> {
    [rows.to_le_bytes(), 1_i32.to_le_bytes()].concat()
}

/// It reads only the types that these tests ask for, and gives each value as a list of texts.
pub struct Client(pub BufReader<TcpStream>);

impl Client {
    pub fn send(&mut self, bytes: &[u8]) -> Outcome {
        Ok(self.0.get_mut().write_all(bytes)?)
    }

    pub fn bytes<const N: usize>(&mut self) -> Outcome<[u8; N]> {
        let mut bytes = [0; N];
        self.0.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    pub fn until(&mut self, end: u8) -> Outcome<String> {
        let mut text = Vec::new();
        self.0.read_until(end, &mut text)?;
        text.pop().ok_or("the connection is closed")?;
        Ok(String::from_utf8(text)?)
    }

    pub fn object(&mut self) -> Outcome<Vec<String>> {
        let ([ty, form], mut values) = (self.bytes()?, Vec::new());
        let shape =
            if form == 0 { [1, 1] } else { [self.bytes()?, self.bytes()?].map(i32::from_le_bytes) };
        if form == 6 {
            (0..=shape[1]).try_for_each(|_| self.until(0).map(drop))?;
        }
        for _ in 0..shape[usize::from(form == 6)] {
            match ty {
                _ if form == 6 || ty == 25 => values.extend(self.object()?),
                0 | 1 => values.push(self.bytes::<1>()?[0].to_string()),
                4 => values.push(i32::from_le_bytes(self.bytes()?).to_string()),
                5 => values.push(i64::from_le_bytes(self.bytes()?).to_string()),
                17 | 18 => values.push(self.until(0)?),
                _ => return Err(format!("unexpected type {ty}").into()),
            }
        }
        Ok(values)
    }

    pub fn reply(&mut self) -> Outcome<String> {
        let (head, status) = (self.until(b'\n')?, self.until(b'\n')?);
        if status != "OK" {
            return Err(status.into());
        }
        Ok(if head.ends_with(" 1 1") { self.object()?.join(",") } else { String::new() })
    }

    pub fn ask(&mut self, body: &str, objects: &[u8]) -> Outcome<String> {
        self.send(&request(body, objects)).and_then(|()| self.reply())
    }

    pub fn run(&mut self, script: &str) -> Outcome<String> {
        self.ask(&format!("script\n{script}"), &[])
    }

    pub fn call(&mut self, callee: &str, arguments: &[Vec<u8>]) -> Outcome<String> {
        self.ask(&format!("function\n{callee}\n{}\n1", arguments.len()), &arguments.concat())
    }

    pub fn log_in(&mut self, user: &str, password: &str) -> Outcome<String> {
        self.call("login", &[string(user), string(password)])
    }

    /// Returns once a condition, in script, holds.
    pub fn wait_for(&mut self, condition: &str) -> Outcome {
        self.run(&format!("do {{ sleep(5) }} while (!({condition}))")).map(drop)
    }

    /// The next message of a subscription.
    pub fn next_rows(&mut self) -> Outcome<Vec<String>> {
        self.bytes::<17>()?;
        self.until(0).and_then(|_| self.object())
    }

    pub fn is_closed(&mut self) -> bool {
        match self.0.fill_buf() {
            Ok(bytes) => bytes.is_empty(),
            Err(cause) => cause.kind() == ErrorKind::ConnectionReset,
        }
    }
}

#[track_caller]
pub fn assert_fails<T>(outcome: Outcome<T>, cause: &str) {
    let Err(failure) = outcome else { panic!("it succeeded, and should fail with: {cause}") };
    assert!(
        failure.message().is_some_and(|message| message.contains(cause)),
        "'{cause}' is not in {failure:?}"
    );
}
