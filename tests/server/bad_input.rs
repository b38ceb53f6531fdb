//! Requests that are malformed or over a limit.

use std::io::{BufReader, Write};
use std::net::Shutdown;

use libtest_mimic::Trial;

use super::harness::{
    Client, INT_VECTOR, Outcome, PASSWORD, Server, TUPLE, assert_fails, int, request, shape, upload,
};

pub fn trials() -> Vec<Trial> {
    trials![
        bad_frames_end_only_their_connection,
        bad_requests_end_only_their_connection,
        refused_values_leave_the_session_open,
        declared_lengths_take_no_memory,
        connections_are_limited
    ]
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
