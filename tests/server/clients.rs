//! The requests that the Java, JDBC, Go and Rust clients send, and those of a health check.

use std::io::{Read, Write};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use libtest_mimic::Trial;
use rsa::PublicKey;
use rsa::pkcs8::DecodePublicKey;

use super::harness::{
    Client, Outcome, PASSWORD, Server, TUPLE, assert_fails, int, request, request_with, shape,
    string,
};

const TRUE: &[u8] = &[1, 0, 1];
const HOST: &str = "127.0.0.1";
const SUBSCRIBERS: &str = "size(getStreamingStat().pubTables)";
const SHOP: &str =
    "rows = table(1 2 3 as id, 10 20 30 as qty); db = database('dfs://shop', VALUE, 1 2 3)
    createPartitionedTable(db, rows, `sales, `id).append!(rows)
    createDimensionTable(db, rows, `names).append!(rows); 0";

pub fn trials() -> Vec<Trial> {
    trials![
        java_logs_in_encrypted,
        bad_ciphertext_is_a_wrong_password,
        go_logs_in_with_a_script,
        rust_logs_in_as_it_connects,
        clients_unsubscribe_on_another_connection,
        guests_end_only_their_own_subscriptions,
        pools_find_this_node,
        java_writer_learns_of_a_timestamp_column,
        jdbc_runs_prepared_statements,
        jdbc_browses_databases,
        jdbc_cancels_a_query,
        handles_travel_as_columns,
        charts_go_to_clients_that_read_them,
        health_checks_are_answered,
    ]
}

/// As Java writes it, with CRLF after every 76 characters.
fn mime(bytes: &[u8]) -> Vec<u8> {
    let text = BASE64_STANDARD.encode(bytes);
    let lines: Vec<_> = text.as_bytes().chunks(76).map(String::from_utf8_lossy).collect();
    string(&lines.join("\r\n"))
}

fn sealed(client: &mut Client, text: &str) -> Outcome<Vec<u8>> {
    let key = PublicKey::from_public_key_pem(&client.call("getDynamicPublicKey", &[])?)?;
    Ok(mime(&key.pkcs1v15_encrypt(text.as_bytes())?))
}

fn java_logs_in_encrypted() -> Outcome {
    let server = Server::with_password()?;
    let mut client = server.connect()?;
    assert_fails(client.call("scramClientFirst", &[string("admin"), string("nonce")]), "SCRAM");
    let arguments = [sealed(&mut client, "admin")?, sealed(&mut client, PASSWORD)?, TRUE.into()];
    assert_fails(client.run("1"), "log in first");
    assert_eq!(client.call("login", &arguments)?, "1");
    assert_eq!(client.run("getCurrentSessionAndUser()[1]")?, "admin");
    assert_eq!(server.log()?, "");
    Ok(())
}

fn bad_ciphertext_is_a_wrong_password() -> Outcome {
    let server = Server::with_password()?;
    let mut client = server.connect()?;
    let (user, wrong) = (sealed(&mut client, "admin")?, sealed(&mut client, "guess")?);
    // Bad padding, a number above the modulus, the wrong length, and the password in the clear.
    for password in [wrong, mime(&[1; 256]), mime(&[0xff; 256]), mime(&[1; 20]), string(PASSWORD)] {
        let started = Instant::now();
        let failure = client.call("login", &[user.clone(), password, TRUE.into()]).unwrap_err();
        assert_eq!(failure.message(), Some("login: the user name or password is incorrect"));
        // A lower bound, which a slow machine cannot break.
        assert!(started.elapsed() >= Duration::from_secs(1));
    }
    assert_fails(client.run("1"), "log in first");
    Ok(())
}

fn go_logs_in_with_a_script() -> Outcome {
    let server = Server::with_password()?;
    let mut client = server.connect()?;
    for more in ["login('admin','@'); mkdir('made')", "login('admin',string(mkdir('made')))"] {
        assert_fails(client.run(&more.replace('@', PASSWORD)), "log in first");
    }
    assert_fails(client.run("login('admin','guess')"), "incorrect");
    client.run(&format!("login('admin','{PASSWORD}')"))?;
    assert_eq!(client.run("exists('made')")?, "0");
    client.call("activeClosePublishConnection", &[string(HOST), int(0), TRUE.into()]).map(drop)
}

fn rust_logs_in_as_it_connects() -> Outcome {
    let server = Server::with_password()?;
    let mut client = server.connect()?;
    client.send(&request(&format!("connect\nlogin\nadmin\n{PASSWORD}\nfalse"), &[]))?;
    assert!(client.until(b'\n')?.ends_with(" 0 1"), "the reply must hold no object");
    assert_eq!((&*client.until(b'\n')?, &*client.run("6 * 7")?), ("OK", "42"));
    Ok(())
}

/// The arguments by which a client names its subscription to `t`.
fn naming(host: &str, port: i32, action: &str) -> Vec<Vec<u8>> {
    vec![string(host), int(port), string("t"), string(action)]
}

/// With the flag that asks for rows on the same connection.
fn subscribed(mut client: Client, arguments: &[Vec<u8>]) -> Outcome<Client> {
    let body = "function\npublishTable\n4\n1";
    client.send(&request_with("131072_1_4_64", body, &arguments.concat()))?;
    client.reply().and_then(|_| client.next_rows()).map(|_| client)
}

fn clients_unsubscribe_on_another_connection() -> Outcome {
    let server = Server::start(&[])?;
    let mut observer = server.connect()?;
    observer.run("share streamTable(1:0, [`x], [INT]) as t")?;
    let mut bystander = subscribed(server.connect()?, &naming(HOST, 0, "other"))?;
    // Java and Go, then the same behind a tunnel, and Rust.
    for (host, port, later_port) in [(HOST, 0, 0), ("feed host", 0, 0), (HOST, 40001, 40002)] {
        let mut subscriber = subscribed(server.connect()?, &naming(host, port, "feed"))?;
        server.connect()?.call("stopPublishTable", &naming(host, later_port, "feed"))?;
        assert_eq!(observer.run(&format!("t.tableInsert(7); {SUBSCRIBERS}"))?, "1");
        assert!(subscriber.is_closed());
        assert_eq!(bystander.next_rows()?, ["7"]);
    }
    assert_fails(observer.call("stopPublishTable", &naming(HOST, 0, "feed")), "no client");
    assert_fails(observer.call("stopPublishTable", &naming(HOST, 1, "other")), "no client");

    // Of two that look alike, neither is ended in place of the other.
    let twin = subscribed(server.connect()?, &naming(HOST, 0, "other"))?;
    assert_fails(observer.call("stopPublishTable", &naming(HOST, 0, "other")), "2 clients");
    let port = twin.0.get_ref().local_addr()?.port();
    observer.call("stopPublishTable", &naming(HOST, port.into(), "other"))?;
    assert_eq!(observer.run(&format!("t.tableInsert(8); {SUBSCRIBERS}"))?, "1");
    assert_eq!(bystander.next_rows()?, ["8"]);
    Ok(())
}

fn guests_end_only_their_own_subscriptions() -> Outcome {
    let server = Server::start(&[])?;
    let (mut guest, mut admin, mut owner) =
        (server.connect()?, server.connect()?, server.connect()?);
    admin.log_in("admin", "123456").and(owner.log_in("admin", "123456"))?;
    admin.run("share streamTable(1:0, [`x], [INT]) as t")?;
    let owner = subscribed(owner, &naming(HOST, 0, "feed"))?;
    for port in [0, owner.0.get_ref().local_addr()?.port()] {
        let stop = format!("stopPublishTable{{'{HOST}', {port}, \"t\", 'feed'}}");
        for way in ["@()", "rpc(getNodeAlias(), @)", "getJobReturn(submitJob(`stop, '', @), true)"]
        {
            assert_fails(guest.run(&way.replace('@', &stop)), "another client's");
        }
    }
    // Each finds its own among two, and the account may end anyone's.
    let mut second = subscribed(server.connect()?, &naming(HOST, 0, "feed"))?;
    guest.call("stopPublishTable", &naming(HOST, 0, "feed"))?;
    assert!(second.is_closed());
    let _third = subscribed(server.connect()?, &naming(HOST, 0, "feed"))?;
    for left in ["1", "0"] {
        admin.call("stopPublishTable", &naming(HOST, 0, "feed"))?;
        assert_eq!(admin.run(SUBSCRIBERS)?, left);
    }
    Ok(())
}

fn pools_find_this_node() -> Outcome {
    let server = Server::start(&[])?;
    let (mut client, address) = (server.connect()?, server.address.to_string());
    assert_eq!(client.run("rpc(getControllerAlias(), getClusterLiveDataNodes{false})")?, address);
    client.run("node = rpc(getControllerAlias(),getClusterPerf)")?;
    assert_eq!(client.run("node.host + ':' + string(node.port)")?, address);
    let types = "each(name -> typestr(node[name][0]), \
        `mode`connectionNum`maxConnections`workerNum`executorNum`memoryUsed`maxMemSize`avgLoad)";
    assert_eq!(client.run(types)?, "INT,INT,INT,INT,INT,LONG,DOUBLE,DOUBLE");
    assert_eq!(client.run("node.connectionNum == 1 && node.avgLoad >= 0")?, "1");
    Ok(())
}

fn java_writer_learns_of_a_timestamp_column() -> Outcome {
    let server = Server::start(&[])?;
    let mut client = server.connect()?;
    client.run("share streamTable(1:0, `x`seen, [INT, TIMESTAMP]) as t")?;
    assert_eq!(
        client.run("typestr(getStreamTableTimestamp(t)) + getStreamTableTimestamp(t)")?,
        "STRING"
    );
    assert_eq!(
        client.run("setStreamTableTimestamp(t, `seen); getStreamTableTimestamp(t)")?,
        "seen"
    );
    Ok(())
}

/// `runSQL` with a dictionary from `arg1`, `arg2`... to some numbers.
fn prepared(client: &mut Client, sql: &str, values: &[i32]) -> Outcome<String> {
    let count = shape(values.len() as i32);
    let names: String = (1..=values.len()).map(|number| format!("arg{number}\0")).collect();
    let values: Vec<u8> = values.iter().flat_map(|&value| int(value)).collect();
    let dictionary =
        [&[25, 5, 18, 1], &count[..], names.as_bytes(), TUPLE, &count, &values].concat();
    client.call("runSQL", &[string(sql), string("ddb"), dictionary])
}

fn jdbc_runs_prepared_statements() -> Outcome {
    let server = Server::start(&[])?;
    let client = &mut server.connect()?;
    client.run(&format!("{SHOP}; sales = loadTable(db, `sales); arg1 = `mine"))?;
    for table in ["rows", "sales"] {
        let mut run = |sql: &str, values| prepared(client, &sql.replace('@', table), values);
        assert_eq!(run("update @ set qty = arg1 where id >= arg2", &[5, 2])?, "2");
        assert_eq!(run("delete from @ where id = arg1;matchedRowCount()", &[3])?, "1");
        assert_eq!(run("select qty from @ where id < arg1", &[9])?, "10,5");
        assert_fails(run("select nothing from @ where id = arg1", &[1]), "nothing");
    }
    assert_eq!(client.run("(arg1, defined(`arg2))")?, "mine,0");

    // With a fetch size, JDBC also asks for the request's variables to be cleared.
    client.send(&request_with(
        "16_1_4_64__8192",
        "script\npassing = 1; select qty from sales",
        &[],
    ))?;
    assert_eq!(client.reply()?, "10,5");
    assert_eq!(client.run("defined(`sales`passing)")?, "1,0");
    Ok(())
}

fn jdbc_browses_databases() -> Outcome {
    let server = Server::start(&[])?;
    let mut client = server.connect()?;
    client.run(SHOP)?;
    assert_eq!(client.run("(getAllCatalogs(), existsCatalog(\"vaquita\"))")?, "vaquita,1");
    assert_eq!(client.run("getSchemaByCatalog(\"vaquita\");")?, "shop,dfs://shop");
    assert_eq!(client.run("select s.qty from vaquita.shop.sales s where s.id = 2")?, "20");
    client.run("use CATALOG vaquita;")?;
    assert_eq!(client.run("select sales.qty from shop.sales")?, "10,20,30");
    assert_fails(server.connect()?.run("select * from shop.sales"), "shop");
    Ok(())
}

fn jdbc_cancels_a_query() -> Outcome {
    let server = Server::start(&[])?;
    let (mut busy, mut other) = (server.connect()?, server.connect()?);
    let session = busy.run("getCurrentSessionAndUser()[0]")?;
    let jobs = format!("exec rootJobId from getConsoleJobs() where sessionId = {session}");
    busy.send(&request("script\ndo {} while (true)", &[]))?;
    other.wait_for("any(getConsoleJobs().desc == 'do {} while (true)')")?;
    let id = other.run(&jobs)?;
    other.call("cancelConsoleJob", &[[&[18, 1], &shape(1)[..], id.as_bytes(), &[0]].concat()])?;
    assert_fails(busy.reply(), "cancelled");
    Ok(())
}

fn handles_travel_as_columns() -> Outcome {
    let server = Server::start(&[])?;
    let mut client = server.connect()?;
    client.run(SHOP)?;
    client.run(
        "held = database('', VALUE, 1 2 3).createPartitionedTable(rows, `held, `id).append!(rows)",
    )?;
    for handle in ["loadTable(db, `sales)", "loadTable(db, `names)", "held"] {
        assert_eq!(client.run(&format!("{handle};"))?, "");
        assert_eq!(client.run(&format!("(7, {handle})"))?, "7");
        client.send(&request_with("0_1_4_64__8192", &format!("script\n{handle}"), &[]))?;
        assert_eq!(client.reply()?, "");
        assert_eq!(client.run(&format!("select * from {handle}"))?, "1,2,3,10,20,30");
    }
    Ok(())
}

fn charts_go_to_clients_that_read_them() -> Outcome {
    const CHART: [u8; 2] = [25, 7];
    const TEXT: [u8; 2] = [18, 0];
    let server = Server::start(&[])?;
    for (options, expected) in [("0_1_4_64", CHART), ("32_1_4_64", TEXT)] {
        let mut client = server.connect()?;
        client.send(&request_with(options, "script\nplot(1 2)", &[]))?;
        client.until(b'\n').and_then(|_| client.until(b'\n'))?;
        assert_eq!(client.bytes()?, expected);
    }
    Ok(())
}

fn health_checks_are_answered() -> Outcome {
    let server = Server::with_password()?;
    let answer = |request: &str| -> Outcome<String> {
        let (mut socket, mut answer) = (server.socket()?, String::new());
        socket.write_all(request.as_bytes())?;
        Ok(socket.read_to_string(&mut answer).map(|_| answer)?)
    };
    for request in [
        "GET / HTTP/1.1\r\nHost: a\r\n\r\n",
        "GET /health HTTP/1.0\n\n",
        "OPTIONS / HTTP/1.0\r\n\r\n",
    ] {
        let answer = answer(request)?;
        assert!(
            answer.starts_with("HTTP/1.1 200 ") && answer.ends_with("\r\n\r\nvaquita is running\n")
        );
    }
    assert!(answer("HEAD / HTTP/1.1\r\n\r\n")?.ends_with("\r\n\r\n"));
    assert_eq!(server.log()?, "");
    let endless = format!("GET / HTTP/1.1\r\nPadding: {}", "x".repeat(20_000));
    for request in ["GET\r\n\r\n", "GET / HTTP/1.1\r\nUpgrade: websocket\r\n\r\n", &endless] {
        assert!(answer(request)?.starts_with("HTTP/1.1 400 "), "{request}");
    }
    Ok(())
}
