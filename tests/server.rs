//! `vaquita serve` through bare sockets: who gets in, bad input, limits and stopping.
//! `tests/clients` has the real clients.

use std::fs;
use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use libtest_mimic::{Failed, Trial};
use tempfile::TempDir;
use tungstenite::client::IntoClientRequest;
use tungstenite::{Message, WebSocket};

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(120);
const PASSWORD: &str = "a password of my own";
/// The type and form bytes that start an object.
const INT_VECTOR: &[u8] = &[4, 1];
const TUPLE: &[u8] = &[25, 1];

type Outcome<T = ()> = Result<T, Failed>;

pub fn trials() -> Vec<Trial> {
    macro_rules! trials {
        ($($test:ident),* $(,)?) => {
        vec![$(Trial::test(concat!("server::", stringify!($test)), $test)),*]
    };
    }
    trials![
        bad_settings_are_refused,
        loopback_needs_no_login,
        nothing_runs_before_login,
        failed_logins_take_turns,
        sessions_share_only_what_is_shared,
        unknown_origins_are_refused,
        bad_frames_end_only_their_connection,
        files_stay_in_allowed_folders,
        it_never_dials_out,
        bad_requests_end_only_their_connection,
        refused_values_leave_the_session_open,
        declared_lengths_take_no_memory,
        connections_are_limited,
        a_stalled_subscriber_holds_up_nothing,
        a_long_query_holds_up_nothing,
        sigterm_flushes_and_exits,
        a_clients_pipeline_resumes,
    ]
}

/// A server that runs in a folder of its own, with its home in `home` there.
struct Server {
    child: Child,
    address: SocketAddr,
    folder: TempDir,
}

fn command(folder: &Path, args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_vaquita"));
    command
        .args(["serve", "--port=0", "--home=home"])
        .args(args)
        .current_dir(folder)
        .env_remove("VAQUITA_PASSWORD");
    command
}

impl Server {
    fn start(args: &[&str]) -> Outcome<Server> {
        Server::start_in(tempfile::tempdir()?, args)
    }

    fn with_password() -> Outcome<Server> {
        let folder = tempfile::tempdir()?;
        fs::write(folder.path().join("password"), format!("{PASSWORD}\r\n"))?;
        Server::start_in(folder, &["--password-file=password"])
    }

    fn start_in(folder: TempDir, args: &[&str]) -> Outcome<Server> {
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

    fn socket(&self) -> Outcome<TcpStream> {
        let socket = TcpStream::connect(self.address)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        Ok(socket)
    }

    fn connect(&self) -> Outcome<Client> {
        let mut client = Client(BufReader::new(self.socket()?));
        client.ask("connect\n", &[]).map(|_| client)
    }

    fn websocket(&self, origin: Option<&str>) -> Outcome<WebSocket<TcpStream>> {
        let mut request = format!("ws://{}/", self.address).into_client_request()?;
        if let Some(origin) = origin {
            request.headers_mut().insert("Origin", origin.parse()?);
        }
        Ok(tungstenite::client(request, self.socket()?)?.0)
    }

    /// Returns once the schema has come.
    fn subscribe(&self, table: &str) -> Outcome<Client> {
        let mut client = self.connect()?;
        let arguments = [string("localhost"), int(0), string(table), string("test"), int(0)];
        client.call("publishTable", &arguments)?;
        client.next_rows().map(|_| client)
    }

    fn log(&self) -> Outcome<String> {
        Ok(fs::read_to_string(self.folder.path().join("log"))?)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

fn request(body: &str, objects: &[u8]) -> Vec<u8> {
    [format!("API2 0 {} / 0_1_4_64\n{body}", body.len()).as_bytes(), objects].concat()
}

/// A request that uploads `x`.
fn upload(parts: &[&[u8]]) -> Vec<u8> {
    request("variable\nx\n1\n1", &parts.concat())
}

fn string(text: &str) -> Vec<u8> {
    [&[18, 0], text.as_bytes(), &[0]].concat()
}

fn int(value: i32) -> Vec<u8> {
    [&[4, 0][..], &value.to_le_bytes()].concat()
}

/// The rows and columns of a vector.
fn shape(rows: i32) -> Vec<u8> {
    [rows.to_le_bytes(), 1_i32.to_le_bytes()].concat()
}

/// It reads only the types that these tests ask for, and gives each value as a list of texts.
struct Client(BufReader<TcpStream>);

impl Client {
    fn send(&mut self, bytes: &[u8]) -> Outcome {
        Ok(self.0.get_mut().write_all(bytes)?)
    }

    fn bytes<const N: usize>(&mut self) -> Outcome<[u8; N]> {
        let mut bytes = [0; N];
        self.0.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    fn until(&mut self, end: u8) -> Outcome<String> {
        let mut text = Vec::new();
        self.0.read_until(end, &mut text)?;
        text.pop().ok_or("the connection is closed")?;
        Ok(String::from_utf8(text)?)
    }

    fn object(&mut self) -> Outcome<Vec<String>> {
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
                18 => values.push(self.until(0)?),
                _ => return Err(format!("unexpected type {ty}").into()),
            }
        }
        Ok(values)
    }

    fn reply(&mut self) -> Outcome<String> {
        let (head, status) = (self.until(b'\n')?, self.until(b'\n')?);
        if status != "OK" {
            return Err(status.into());
        }
        Ok(if head.ends_with(" 1 1") { self.object()?.join(",") } else { String::new() })
    }

    fn ask(&mut self, body: &str, objects: &[u8]) -> Outcome<String> {
        self.send(&request(body, objects)).and_then(|()| self.reply())
    }

    fn run(&mut self, script: &str) -> Outcome<String> {
        self.ask(&format!("script\n{script}"), &[])
    }

    fn call(&mut self, callee: &str, arguments: &[Vec<u8>]) -> Outcome<String> {
        self.ask(&format!("function\n{callee}\n{}\n1", arguments.len()), &arguments.concat())
    }

    fn log_in(&mut self, user: &str, password: &str) -> Outcome<String> {
        self.call("login", &[string(user), string(password)])
    }

    /// Returns once a condition, in script, holds.
    fn wait_for(&mut self, condition: &str) -> Outcome {
        self.run(&format!("do {{ sleep(5) }} while (!({condition}))")).map(drop)
    }

    /// The next message of a subscription.
    fn next_rows(&mut self) -> Outcome<Vec<String>> {
        self.bytes::<17>()?;
        self.until(0).and_then(|_| self.object())
    }

    fn is_closed(&mut self) -> bool {
        match self.0.fill_buf() {
            Ok(bytes) => bytes.is_empty(),
            Err(cause) => cause.kind() == ErrorKind::ConnectionReset,
        }
    }
}

#[track_caller]
fn assert_fails<T>(outcome: Outcome<T>, cause: &str) {
    let Err(failure) = outcome else { panic!("it succeeded, and should fail with: {cause}") };
    assert!(
        failure.message().is_some_and(|message| message.contains(cause)),
        "'{cause}' is not in {failure:?}"
    );
}

fn bad_settings_are_refused() -> Outcome {
    // An address that is reserved for documentation, so no machine can listen on it.
    const PUBLIC: &str = "--bind=192.0.2.1";
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("bad.dos"), "x = nope")?;
    let cases = [
        (PUBLIC, None, "needs a password of your own"),
        (PUBLIC, Some("123456"), "needs a password of your own"),
        (PUBLIC, Some(""), "the password is empty"),
        (PUBLIC, Some(PASSWORD), "cannot listen on 192.0.2.1"),
        ("--password-file=missing", None, "cannot read the password file"),
        ("--allow-path=missing", None, "is not a folder"),
        ("--init=bad.dos", None, "bad.dos:1"),
        ("--clock=virtual", None, "does not support"),
    ];
    for (option, password, cause) in cases {
        let done = command(folder.path(), &[option])
            .envs(password.map(|own| ("VAQUITA_PASSWORD", own)))
            .output()?;
        let errors = String::from_utf8(done.stderr)?;
        assert!(
            done.status.code() == Some(1) && done.stdout.is_empty() && errors.contains(cause),
            "{errors}"
        );
    }
    Ok(())
}

fn loopback_needs_no_login() -> Outcome {
    let server = Server::start(&[])?;
    assert!(server.address.ip().is_loopback());
    let mut client = server.connect()?;
    assert_eq!(client.run("getCurrentSessionAndUser()[1]")?, "guest");
    assert_fails(client.log_in("admin", "654321"), "incorrect");
    client.ask("connect\nlogin\nadmin\n123456\nfalse", &[])?;
    assert_eq!(client.run("getCurrentSessionAndUser()[1]")?, "admin");
    Ok(())
}

fn nothing_runs_before_login() -> Outcome {
    let server = Server::with_password()?;
    let mut client = server.connect()?;
    assert!(client.call("version", &[])?.starts_with("3.00"));
    assert_fails(client.run("mkdir('made')"), "log in first");
    assert_fails(client.call("mkdir", &[string("made")]), "log in first");
    assert_fails(client.call("login{mkdir('made')}", &[]), "log in first");
    assert_fails(
        client.call("login", &[b"\x16\0mkdir('made')\0".to_vec(), string("")]),
        "no function or metacode",
    );
    assert_fails(client.ask("variable\nx\n1\n1", &int(1)), "log in first");
    assert_fails(client.call("publishTable", &[string(""), int(0), string("t")]), "log in first");
    assert_fails(client.log_in("admin", "123456"), "incorrect");
    assert_fails(client.log_in("root", PASSWORD), "incorrect");
    assert_fails(client.run("1"), "log in first");
    client.log_in("admin", PASSWORD)?;
    assert_eq!(client.run("exists('made')")?, "0");
    assert_fails(server.connect()?.run("1"), "log in first");
    client.run("logout()")?;
    assert_fails(client.run("1"), "log in first");

    assert_fails(server.connect()?.run(&" ".repeat(5000)), "the limit is 4096 bytes");
    assert_fails(
        server.connect()?.call("login", &[[INT_VECTOR, &shape(0)].concat()]),
        "anything but scalars",
    );
    let log = server.log()?;
    assert!(log.matches("failed login").count() == 2 && !log.contains(PASSWORD), "{log}");
    Ok(())
}

fn failed_logins_take_turns() -> Outcome {
    let server = Server::with_password()?;
    let (mut clients, started) =
        ([server.connect()?, server.connect()?, server.connect()?], Instant::now());
    clients
        .iter_mut()
        .try_for_each(|client| client.send(&request("connect\nlogin\nadmin\nguess", &[])))?;
    clients.iter_mut().for_each(|client| assert_fails(client.reply(), "incorrect"));
    // A lower bound, which a slow machine cannot break.
    assert!(started.elapsed() >= Duration::from_secs(3));
    Ok(())
}

fn sessions_share_only_what_is_shared() -> Outcome {
    let folder = tempfile::tempdir()?;
    fs::write(
        folder.path().join("init.dos"),
        "def twice(x) { return 2 * x }\nown = 1\nshare table([7] as x) as t",
    )?;
    let server = Server::start_in(folder, &["--init=init.dos"])?;
    let (mut one, mut other) = (server.connect()?, server.connect()?);
    one.run("mine = 1; def twice(x) { return 0 }; insert into t values (8)")?;
    assert_eq!(other.run("twice(exec x from t)")?, "14,16");
    assert_fails(other.run("mine"), "mine");
    assert_fails(other.run("own"), "own");
    Ok(())
}

fn unknown_origins_are_refused() -> Outcome {
    let server = Server::start(&["--allow-origin=https://desk.example"])?;
    for origin in
        ["https://other.example", "https://desk.example.other.example", "http://localhost", "null"]
    {
        assert_fails(server.websocket(Some(origin)), "403");
    }
    for origin in [None, Some("https://desk.example")] {
        let mut socket = server.websocket(origin)?;
        socket.send(Message::Ping("there?".into()))?;
        socket.send(Message::binary(request("script\n6 * 7", &[])))?;
        assert_eq!(socket.read()?, Message::Pong("there?".into()));
        assert!(socket.read()?.into_data().ends_with(&int(42)));
    }
    Ok(())
}

fn bad_frames_end_only_their_connection() -> Outcome {
    let server = Server::start(&[])?;
    let mut bystander = server.connect()?;
    let frame = |first: u8, payload: &[u8]| {
        [&[first, 0x80 | payload.len() as u8, 0, 0, 0, 0], payload].concat()
    };
    let valid = request("script\n1", &[]);
    let cases = [
        (frame(0x81, &valid), "must be a binary message"),
        ([&[0x82, valid.len() as u8], &valid[..]].concat(), "must be masked"),
        (frame(0x82, &valid[..valid.len() - 1]), "cut short"),
        (frame(0x82, &valid.repeat(2)), "one request and nothing more"),
        ([&[0x89, 0xff], &(1_u64 << 62).to_be_bytes()[..], &[0; 4]].concat(), "short and whole"),
    ];
    for (bytes, cause) in cases {
        let mut socket = server.websocket(None)?;
        socket.get_mut().write_all(&bytes)?;
        let reply = socket.read()?.into_text()?;
        assert!(reply.contains(cause) && socket.read()?.is_close(), "{reply}");
    }
    let mut socket = server.websocket(None)?;
    socket.get_mut().write_all(&[frame(0x02, &valid[..7]), frame(0x80, &valid[7..])].concat())?;
    assert!(socket.read()?.into_data().ends_with(&int(1)), "a message may come in several frames");
    bystander.run("1").map(drop)
}

fn files_stay_in_allowed_folders() -> Outcome {
    let folder = tempfile::tempdir()?;
    let outside = folder.path().join("outside");
    ["home", "data", "outside"]
        .iter()
        .try_for_each(|name| fs::create_dir(folder.path().join(name)))?;
    fs::write(outside.join("a.dos"), "x\n1\n")?;
    std::os::unix::fs::symlink(&outside, folder.path().join("home/link"))?;
    let ways = ["../outside", "new/../../outside", "link", &outside.to_string_lossy()];
    let server = Server::start_in(folder, &["--allow-path=data"])?;
    let mut client = server.connect()?;
    client.run(
        "t = table(1 2 as x, 09:30:00 09:30:01 as time); saveText(t, 'a.csv'); \
         saveText(t, '../data/a.csv')",
    )?;
    assert_eq!(client.run("size(loadText('a.csv')) + size(loadText('../data/a.csv'))")?, "4");
    let scripts = [
        "loadText('@/a.dos')",
        "extractTextSchema('@/a.dos')",
        "textChunkDS('@/a.dos', 1)",
        "saveText(t, '@/b.csv')",
        "parquet::saveParquet(t, '@/b.parquet')",
        "feather::load('@/a.dos')",
        "file('@/a.dos', 'w')",
        "files('@')",
        "exists('@/a.dos')",
        "mkdir('@/b')",
        "rm('@/a.dos')",
        "rmdir('@', true)",
        "run('@/a.dos')",
        "test('@/a.dos')",
        "#include \"@/a.dos\"",
        "database('@/db', VALUE, 1 2)",
        "dropDatabase('@')",
        "backupDB('@', 'dfs://db')",
        "migrate('@')",
        "getBackupList('@', 'dfs://db', `t)",
        "mvccTable(1:0, [`x], [INT], '@', `t)",
        "loadMvccTable('@', `t)",
        "loadModule(`a, '@')",
        "saveModule(`a, '@')",
        "vaquita::savePlot(plot(1 2), '@/b.svg')",
        "createReactiveStateEngine(`e, <cumsum(x)>, t, table(1:0, `time`y, [SECOND, LONG]), `time, \
         , '@', 1)",
    ];
    for (way, script) in ways.iter().flat_map(|way| scripts.map(|script| (way, script))) {
        let script = script.replace('@', way);
        assert_fails(client.run(&script), "outside the folders");
    }
    // The folder that a script names is allowed, and a link within it leads out.
    client.run("createDimensionTable(database('dfs://db', VALUE, 1 2), t, `t).append!(t)")?;
    let backups = ["backupDB('@', 'dfs://db')", "restoreDB('@', 'dfs://db')", "migrate('@')"];
    let tables = ["loadMvccTable('@', `t)", "mvccTable(1:0, [`x], [INT], '@', `t)"];
    let links: [(&str, &str, &[&str]); 5] = [
        ("db", "", &backups),
        ("db/t", "", &backups[..1]),
        ("db/t/backup.meta", "a.dos", &backups),
        ("t.tbl", "a.dos", &tables),
        ("t", "", &tables),
    ];
    for (number, (link, target, scripts)) in links.into_iter().enumerate() {
        let root = outside.with_file_name("data").join(number.to_string());
        fs::create_dir_all(root.join(link).parent().unwrap_or(&root))?;
        std::os::unix::fs::symlink(outside.join(target), root.join(link))?;
        for script in scripts {
            let script = script.replace('@', &root.to_string_lossy());
            assert_fails(client.run(&script), "outside the folders");
        }
    }
    // This is either refused or a name inside the home folder.
    client.run("database('dfs://../../outside/db', VALUE, 1 2)").ok();
    assert_eq!(
        (outside.read_dir()?.count(), &*fs::read_to_string(outside.join("a.dos"))?),
        (1, "x\n1\n")
    );
    Ok(())
}

fn it_never_dials_out() -> Outcome {
    let (server, listener) = (Server::start(&[])?, TcpListener::bind("127.0.0.1:0")?);
    let mut client = server.connect()?;
    client.run("share streamTable([1] as x) as t")?;
    let arguments = [string("127.0.0.1"), int(listener.local_addr()?.port().into()), string("t")];
    assert_fails(client.call("publishTable", &arguments), "never dials out");
    listener.set_nonblocking(true)?;
    assert!(listener.accept().is_err());
    Ok(())
}

fn bad_requests_end_only_their_connection() -> Outcome {
    let server = Server::start(&[])?;
    let mut bystander = server.connect()?;
    bystander.run("share table(1:0, [`x], [INT]) as t")?;
    let nested = |levels| upload(&[&[TUPLE, &shape(1)].concat().repeat(levels), &int(1)]);
    let cases = [
        (b"POST / HTTP/1.1\r\n\r\n".to_vec(), "not a request"),
        (b"API2 0 many\n".to_vec(), "header is malformed"),
        ([b"API".as_slice(), &[b' '; 2000]].concat(), "the limit is 1024 bytes"),
        (b"API2 0 67108865\n".to_vec(), "the script is too large"),
        (b"API2 0 20\nscript\n1".to_vec(), "cut short"),
        (request("dance\n", &[]), "the command must be"),
        (request("function\nf\n65537\n1", &[]), "too many arguments"),
        (
            request(
                "function\ntableInsert{t}\n1\n1",
                &[INT_VECTOR, &shape(2), &[1, 0, 0, 0]].concat(),
            ),
            "cut short",
        ),
        (upload(&[&[60, 0, 0]]), "type 60 is not supported"),
        (upload(&[&[4, 9]]), "form 9 is not supported"),
        (upload(&[INT_VECTOR, &shape(-1)]), "cannot be -1"),
        (upload(&[INT_VECTOR, &shape(i32::MAX)]), "the request is too large"),
        (nested(101), "the limit is 100 levels"),
    ];
    for (bytes, cause) in cases {
        let mut client = server.connect()?;
        client.send(&bytes)?;
        client.0.get_ref().shutdown(Shutdown::Write)?;
        assert_fails(client.reply(), cause);
        assert!(client.is_closed(), "after: {cause}");
    }
    bystander.send(&nested(100)).and_then(|()| bystander.reply())?;
    assert_eq!(bystander.run("size(t)")?, "0");
    Ok(())
}

fn refused_values_leave_the_session_open() -> Outcome {
    let server = Server::start(&[])?;
    let mut client = server.connect()?;
    client.run("x = 5")?;
    // A string need not be UTF-8.
    client.ask("variable\ny\n1\n1", b"\x12\0\xff\0")?;
    client.run("assert base64Encode(y) == \"/w==\"")?;
    assert_fails(
        client.ask("variable\nx,not a name\n2\n1", &int(6).repeat(2)),
        "cannot be the name",
    );
    assert_fails(
        client.run("y = (1, `a); for (i in 0:100) { y = (y, `a) }; y"),
        "nested too deeply to send",
    );
    assert_fails(client.run("def f(n) { return f(n) }; f(1)"), "too deep");
    assert_fails(client.run("throw '<NotLeader>elsewhere\\nOK'"), "error: <NotLeader>elsewhere OK");
    assert_eq!(client.run("x")?, "5");
    Ok(())
}

fn declared_lengths_take_no_memory() -> Outcome {
    const USED: &str = "getClusterPerf().memoryUsed[0]";
    let server = Server::start(&[])?;
    let mut observer = server.connect()?;
    let before: i64 = observer.run(USED)?.parse()?;
    let promises = [
        b"API2 0 60000000\nscript\n".to_vec(),
        upload(&[INT_VECTOR, &shape(200_000_000)]),
        upload(&[&[18, 1], &shape(i32::MAX)]),
        upload(&[TUPLE, &shape(i32::MAX)]),
        upload(&[&[32, 0], &1_000_000_000_i32.to_le_bytes()]),
        upload(&[&[0, 6], &shape(1)[..4], &i32::MAX.to_le_bytes(), b"t\0"]),
    ];
    let mut waiting = Vec::new();
    for promise in promises {
        // The reply to the first request shows that the server has gone on to the second.
        let mut client = server.connect()?;
        client
            .send(&[request("script\nsleep(20)", &[]), promise].concat())
            .and_then(|()| client.reply())?;
        waiting.push(client);
    }
    let after: i64 = observer.run(USED)?.parse()?;
    assert!(after - before < 4 << 20, "{before} bytes grew to {after}");
    Ok(())
}

fn connections_are_limited() -> Outcome {
    for (server, limit) in [(Server::start(&[])?, 512), (Server::with_password()?, 64)] {
        let mut clients = (0..limit).map(|_| server.connect()).collect::<Outcome<Vec<_>>>()?;
        assert_fails(
            Client(BufReader::new(server.socket()?)).reply(),
            &format!("the limit is {limit}"),
        );
        clients[0].log_in("admin", if limit == 64 { PASSWORD } else { "123456" })?;
        clients.pop();
        clients[0].wait_for(&format!("getClusterPerf().connectionNum[0] < {limit}"))?;
        server.connect()?;
    }
    Ok(())
}

fn a_stalled_subscriber_holds_up_nothing() -> Outcome {
    const SUBSCRIBERS: &str = "size(getStreamingStat().pubTables)";
    let server = Server::start(&[])?;
    let mut publisher = server.connect()?;
    publisher.run("share streamTable(1:0, [`x], [LONG]) as t; enableTableCachePurge(t, 100000)")?;
    let (mut stalled, vanished) = (server.subscribe("t")?, server.subscribe("t")?);
    publisher.run("for (i in 0:4) { tableInsert(t, (0..999999) + i * 1000000) }")?;
    drop(vanished);
    publisher.wait_for(&format!("{SUBSCRIBERS} == 1"))?;
    publisher.run("for (i in 4:16) { tableInsert(t, (0..999999) + i * 1000000) }")?;
    assert_eq!(
        publisher.run("size(t) < 10000000")?,
        "1",
        "the table must let go of the subscriber's rows"
    );

    // It gets rows in order until the first that is gone, and then an error rather than a gap.
    let mut values = std::iter::from_fn(|| stalled.next_rows().ok()).flatten().zip(0_u64..);
    let (odd, _) = values.find(|(value, row)| value.parse() != Ok(*row)).ok_or("no error came")?;
    assert!(odd.contains("no longer kept") && stalled.is_closed(), "{odd}");
    publisher.wait_for(&format!("{SUBSCRIBERS} == 0"))
}

fn a_long_query_holds_up_nothing() -> Outcome {
    const IS_RUNNING: &str = "any(startsWith(getConsoleJobs().desc, 'def forever'))";
    let server = Server::start(&[])?;
    let (mut busy, mut other) = (server.connect()?, server.connect()?);
    other.run(
        "share streamTable(2024.01.02T09:30:00.000 + 0 0 as time, 1 2 as x) as ticks
         share streamTable(1:0, `time`total, [TIMESTAMP, LONG]) as totals
         engine = createTimeSeriesEngine(`summing, 20, 20, <sum(x)>, ticks, totals, \
             useSystemTime=true)
         subscribeTable(, `ticks, `feed, -1, engine, true)",
    )?;
    let query = "def forever(x) { do { sleep(1) } while (true) }\nselect forever(x) from ticks";
    busy.send(&request(&format!("script\n{query}"), &[]))?;
    other.wait_for(IS_RUNNING)?;
    other.run("insert into ticks values (now(), 5)")?;
    // Only the engine's timer can close this window.
    other.wait_for("sum(totals.total) == 5")?;
    other.run(
        "cancelConsoleJob(exec rootJobId from getConsoleJobs() where startsWith(desc, 'def'))",
    )?;
    assert_fails(busy.reply(), "cancelled");

    busy.send(&request("script\ndef forever() { do {} while (true) }\nforever()", &[]))?;
    other.wait_for(IS_RUNNING)?;
    drop(busy);
    other.wait_for(&format!("!{IS_RUNNING}"))
}

fn sigterm_flushes_and_exits() -> Outcome {
    const TABLES: &str = "
        enableTableShareAndPersistence(streamTable(1:0, [`x], [INT]), `source, true, true, 1000)
        enableTableShareAndPersistence(streamTable(1:0, [`x], [INT]), `copies, true, true, 1000)";
    let mut server = Server::start(&[])?;
    let (mut client, mut busy) = (server.connect()?, server.connect()?);
    client.run(TABLES)?;
    client.run("subscribeTable(, `source, `held, -1, copies, true, 1000, 3600)")?;
    let mut subscriber = server.subscribe("copies")?;
    busy.send(&request("script\ndo {} while (true)", &[]))?;
    client.wait_for("size(getConsoleJobs()) == 2")?;
    client.run("tableInsert(source, 1 2 3)")?;

    Command::new("sh").args(["-c", &format!("kill -TERM {}", server.child.id())]).status()?;
    assert_fails(busy.reply(), "cancelled");
    assert_eq!(subscriber.next_rows()?, ["1", "2", "3"]);
    assert_eq!((server.child.wait()?.code(), &*server.log()?), (Some(0), ""));

    let again = Server::start_in(std::mem::replace(&mut server.folder, tempfile::tempdir()?), &[])?;
    assert_eq!(again.connect()?.run(&format!("{TABLES}\nsource.x.join(copies.x)"))?, "1,2,3,1,2,3");
    Ok(())
}

/// Only the client can make its pipeline again, and what it has ended is not waited for.
fn a_clients_pipeline_resumes() -> Outcome {
    const FIRST_STAGE: &str = "for (name in `source`sums) {
            enableTableShareAndPersistence(streamTable(1:0, [`x], [LONG]), name, asynWrite=false)
        }
        share streamTable(1:0, [`x], [LONG]) as middle; go
        e = createReactiveStateEngine(`e, <cumsum(x)>, source, middle)
        subscribeTable(, `source, `a, -1, e)";
    const SECOND_STAGE: &str = "subscribeTable(, `middle, `b, -1, sums)";
    let mut server = Server::start(&["--checkpoint=1h"])?;
    let mut client = server.connect()?;
    client.run(&format!("{FIRST_STAGE}; {SECOND_STAGE}; source.tableInsert(1 2)"))?;
    client.wait_for("size(sums) == 2")?;
    client.run("subscribeTable(, `source, `look, -1, size); unsubscribeTable(, `source, `look)")?;
    client.run("source.tableInsert(3)")?;
    client.wait_for("size(sums) == 3")?;
    server.child.kill().and_then(|()| server.child.wait())?;

    let folder = std::mem::replace(&mut server.folder, tempfile::tempdir()?);
    let again = Server::start_in(folder, &["--checkpoint=1h"])?;
    let log = again.log()?;
    assert!(log.contains("subscription 'b' on 'middle'") && !log.contains("look"), "{log}");
    let mut client = again.connect()?;
    assert_eq!(client.run(&format!("{FIRST_STAGE}; source.tableInsert(4); sums.x"))?, "1,3");
    client.run(SECOND_STAGE)?;
    client.wait_for("size(sums) >= 4")?;
    assert_eq!(client.run("sums.x")?, "1,3,6,10");
    Ok(())
}
