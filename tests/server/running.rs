//! Slow clients, long queries, stopping and resuming.

use std::process::Command;

use libtest_mimic::Trial;
use tungstenite::Message;

use super::harness::{Outcome, Server, assert_fails, int, request};

pub fn trials() -> Vec<Trial> {
    trials![
        a_stalled_subscriber_holds_up_nothing,
        a_long_query_holds_up_nothing,
        a_long_query_still_answers_pings,
        sigterm_flushes_and_exits,
        a_clients_pipeline_resumes
    ]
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

fn a_long_query_still_answers_pings() -> Outcome {
    let server = Server::start(&[])?;
    let mut socket = server.websocket(None)?;
    let query = "script\ndo { sleep(1) } while (!defined(`released, SHARED)); 1";
    socket.send(Message::binary(request(query, &[])))?;
    socket.send(Message::Ping("there?".into()))?;
    socket.send(Message::binary(request("script\n2", &[])))?;
    assert_eq!(socket.read()?, Message::Pong("there?".into()));
    server.connect()?.run("share table([1] as x) as released")?;
    assert!(socket.read()?.into_data().ends_with(&int(1)));
    assert!(socket.read()?.into_data().ends_with(&int(2)));
    Ok(())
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
