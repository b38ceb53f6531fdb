//! Who gets in, and what they can reach.

use std::fs;
use std::net::TcpListener;
use std::time::{Duration, Instant};

use libtest_mimic::Trial;
use tungstenite::Message;

use super::harness::{
    INT_VECTOR, Outcome, PASSWORD, Server, assert_fails, command, int, request, shape, string,
};

pub fn trials() -> Vec<Trial> {
    trials![
        bad_settings_are_refused,
        loopback_needs_no_login,
        nothing_runs_before_login,
        failed_logins_take_turns,
        sessions_share_only_what_is_shared,
        unknown_origins_are_refused,
        files_stay_in_allowed_folders,
        it_never_dials_out
    ]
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
