//! `Session::snapshot` and `restore`: a pipeline that goes back or is moved gives the rows of one
//! that never stopped. `SEED=n` tries other moments, rows and damage.

use std::time::{Duration, Instant};

use libtest_mimic::{Failed, Trial};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Random;
use vaquita::Session;
use vaquita::arrow::array::{AsArray, RecordBatch};
use vaquita::arrow::datatypes::Int64Type;

type Outcome<T = ()> = Result<T, Failed>;

const SMALL: &str = include_str!("fixtures/session.dos");
const SMALL_OUTPUTS: [&str; 3] = ["states", "bars", "pairs"];
const STORED: &str = "tests/fixtures/v1/session.snapshot";
/// The magic, the version and the checksum.
const HEADER_BYTES: usize = 12;

pub fn trials() -> Vec<Trial> {
    crate::named![
        every_engine_goes_back_and_moves,
        garbage_goes_at_the_same_moments,
        version_1_goes_on,
        damage_is_refused,
        wrong_contents_are_taken_back,
        other_pipelines_are_refused,
        variables_count_as_they_were,
        no_engines,
        held_rows_are_delivered_at_the_close,
        message_ids_go_back,
        one_moment_beside_a_job,
        real_timers_go_on
    ]
}

fn seed() -> u64 {
    std::env::var("SEED").map_or(0, |seed| seed.parse().expect("SEED is a number"))
}

fn start(script: &str) -> Outcome<Session> {
    let mut session = Session::builder().virtual_clock().on_log(|_| {}).start()?;
    session.run(script).map_err(|error| error.report().to_owned())?;
    Ok(session)
}

fn integers(session: &mut Session, expression: &str) -> Outcome<Vec<i64>> {
    let rows = session.get(&format!("long({expression})"))?;
    Ok(rows["value"].as_primitive::<Int64Type>().values().to_vec())
}

fn tables(session: &mut Session, names: &[impl AsRef<str>]) -> Outcome<Vec<RecordBatch>> {
    names.iter().map(|name| Ok(session.get(name.as_ref())?)).collect()
}

/// Each table without the rows that it had before.
fn since(before: &[RecordBatch], after: &[RecordBatch]) -> Vec<RecordBatch> {
    let rest = |(old, new): (&RecordBatch, &RecordBatch)| {
        new.slice(old.num_rows(), new.num_rows() - old.num_rows())
    };
    before.iter().zip(after).map(rest).collect()
}

#[track_caller]
fn assert_same(names: &[impl AsRef<str>], found: &[RecordBatch], expected: &[RecordBatch]) {
    let differing = names.iter().zip(found.iter().zip(expected)).filter(|(_, (a, b))| a != b);
    let differing: Vec<&str> = differing.map(|(name, _)| name.as_ref()).collect();
    assert!(differing.is_empty(), "other rows in {differing:?}");
}

/// A script that makes every engine, each with its output in the dictionary `outs`.
fn every_engine() -> String {
    let stored = include_str!("fixtures/engines.dos");
    let (functions, _) = stored.split_once("\nleft = ").expect("the functions come first");
    let mut script = [functions, include_str!("snapshots.dos")].join("\n");
    for engine in crate::stored_formats::engines() {
        let list = if engine.creation.contains("JoinEngine(") { "joins" } else { "singles" };
        script += &format!(
            "name = '{}'; out = output(outs, name, [{}]); {list}.append!({})\n",
            engine.name, engine.output_types, engine.creation
        );
    }
    script
}

fn every_engine_goes_back_and_moves() -> Outcome {
    const END: &str = "sleep(70000); for (list in [joins, singles]) for (engine in list) \
        try { vaquita::flush(engine) } catch (notAnEngine) {}";
    let random = &mut Random::seed_from_u64(seed());
    let (script, cut) = (every_engine(), random.random_range(0..6));
    let feeding = |batches: std::ops::Range<u32>, is_detour: bool| {
        let Some(last) = batches.clone().last() else { return String::new() };
        format!("for (batch in {}..{last}) feed(singles, joins, batch, {is_detour})", batches.start)
    };
    let mut steady = start(&script)?;
    let names = steady.get("outs.keys()")?;
    let names = vaquita::arrow::compute::cast(&names["value"], &"Utf8".parse()?)?;
    let names: Vec<String> =
        names.as_string::<i32>().iter().flatten().map(|name| format!("outs['{name}']")).collect();
    steady.run(&feeding(0..cut, false))?;
    let at_cut = tables(&mut steady, &names)?;
    steady.run(&feeding(cut..8, false))?;
    steady.run(END)?;
    let expected = since(&at_cut, &tables(&mut steady, &names)?);
    assert!(expected.iter().all(|rows| rows.num_rows() > 0));

    let mut returning = start(&script)?;
    returning.run(&feeding(0..cut, false))?;
    let snapshot = returning.snapshot()?;
    returning.run(&feeding(cut..cut + random.random_range(1..4), true))?;
    returning.restore(&snapshot)?;
    let at_return = tables(&mut returning, &names)?;
    returning.run(&feeding(cut..8, false))?;
    returning.run(END)?;
    assert_same(&names, &since(&at_return, &tables(&mut returning, &names)?), &expected);

    let (mut moved, second_cut) = (start(&script)?, random.random_range(cut + 1..8));
    let at_start = tables(&mut moved, &names)?;
    moved.restore(&snapshot)?;
    moved.run(&feeding(cut..second_cut, false))?;
    let snapshot = moved.snapshot()?;
    moved.restore(&snapshot)?;
    moved.run(&feeding(second_cut..8, false))?;
    moved.run(END)?;
    let found = since(&at_start, &tables(&mut moved, &names)?);
    assert_same(&names, &found, &expected);
    Ok(())
}

/// What a late row meets depends on when garbage was last collected.
fn garbage_goes_at_the_same_moments() -> Outcome {
    let script = format!(
        "rows = 0..2999
        key = (rows * rows / 7 + {}) % 5
        lag = iif(rows % 13 == 0, rows * 17 % 900, 0)
        lefts = table(timestamp(rows - lag) as time, key, rows as x)
        rights = table(timestamp(rows) as time, key[rows / 2 * 2] as key, rows as y)
        def output(): table(1:0, `time`key`y, [TIMESTAMP, LONG, LONG])
        asof, equi, span = output(), output(), output()
        engines = [
            createAsofJoinEngine(`asof, lefts, rights, asof, <y>, `key, `time, garbageSize=3),
            createEquiJoinEngine(`equi, lefts, rights, equi, <y>, `key, `time, 10, 20),
            createWindowJoinEngine(`span, lefts, rights, span, -20:0, <sum(y)>, `key, `time)]",
        seed()
    );
    let names = ["asof", "equi", "span"];
    let (mut steady, mut restored) = (start(&script)?, start(&script)?);
    for first in (0..3000).step_by(150) {
        let step = format!(
            "for (engine in engines) {{
                appendForJoin(engine, false, rights[{first}:{end}])
                appendForJoin(engine, true, lefts[{first}:{end}])
            }}",
            end = first + 150
        );
        steady.run(&step)?;
        restored.run(&step)?;
        let snapshot = restored.snapshot()?;
        restored.restore(&snapshot)?;
    }
    assert_same(&names, &tables(&mut restored, &names)?, &tables(&mut steady, &names)?);
    Ok(())
}

/// The small pipeline at the moment of the stored snapshot.
fn half_fed() -> Outcome<Session> {
    start(&format!("{SMALL}\nfeed(0..19)"))
}

/// What the small pipeline outputs from that moment on.
fn later_rows(mut session: Session) -> Outcome<Vec<RecordBatch>> {
    let before = tables(&mut session, &SMALL_OUTPUTS)?;
    session.run("feed(20..39); sleep(10000)")?;
    Ok(since(&before, &tables(&mut session, &SMALL_OUTPUTS)?))
}

#[track_caller]
fn assert_goes_on(session: Session) -> Outcome {
    assert_same(&SMALL_OUTPUTS, &later_rows(session)?, &later_rows(half_fed()?)?);
    Ok(())
}

fn version_1_goes_on() -> Outcome {
    // An existing sample is never made again.
    if crate::blessing() && !std::fs::exists(STORED)? {
        std::fs::write(STORED, half_fed()?.snapshot()?)?;
    }
    // The keys get other codes than in the process that stored them.
    let mut session = start(&format!("symbol('other' + string(1..50))\n{SMALL}"))?;
    session.restore(&std::fs::read(STORED)?)?;
    assert_goes_on(session)
}

/// A snapshot of the small pipeline at another moment than [`half_fed`].
fn other_snapshot() -> Outcome<Vec<u8>> {
    Ok(start(&format!("{SMALL}\nfeed(3..32)"))?.snapshot()?)
}

fn damage_is_refused() -> Outcome {
    let random = &mut Random::seed_from_u64(seed());
    let (mut session, snapshot) = (half_fed()?, other_snapshot()?);
    let anywhere = (0..100).map(|_| random.random_range(0..snapshot.len()));
    for place in (0..HEADER_BYTES + 8).chain(anywhere) {
        assert!(session.restore(&snapshot[..place]).is_err(), "cut at {place}");
        for bit in [1, 64] {
            let mut flipped = snapshot.clone();
            flipped[place] ^= bit;
            assert!(session.restore(&flipped).is_err(), "flipped at {place}");
        }
    }
    assert!(session.restore(&[&snapshot[..], &[0]].concat()).is_err());
    assert_goes_on(session)
}

fn wrong_contents_are_taken_back() -> Outcome {
    let random = &mut Random::seed_from_u64(seed());
    let (mut session, snapshot) = (half_fed()?, other_snapshot()?);
    // A key that has no state yet is loaded with a new one, which is saved as other bytes.
    let first = session.snapshot()?;
    session.restore(&first)?;
    let (own, mut failed_in_engines) = (session.snapshot()?, 0);
    for _ in 0..120 {
        let mut wrong = snapshot.clone();
        wrong[random.random_range(HEADER_BYTES..snapshot.len())] ^= random.random_range(1..=255);
        let checksum = crc32fast::hash(&wrong[HEADER_BYTES..]);
        wrong[HEADER_BYTES - 4..HEADER_BYTES].copy_from_slice(&checksum.to_le_bytes());
        match session.restore(&wrong) {
            // Some bytes are padding, and others are values that could have been so.
            Ok(()) => session.restore(&own)?,
            Err(error) => {
                failed_in_engines += usize::from(error.to_string().contains("engine '"));
                assert!(session.snapshot()? == own, "the state has changed after: {error}");
            }
        }
    }
    assert!(failed_in_engines > 0);
    assert_goes_on(session)
}

fn other_pipelines_are_refused() -> Outcome {
    let last = "getLeftStream(asof), true)";
    let extra = format!(
        "{last}; createReactiveStateEngine('more', <qty>, trades, table(1:0, [`q], [INT]))"
    );
    let lacking = format!("{last}; unsubscribeTable(, 'trades', 'asof'); dropStreamEngine('asof')");
    let edits = [
        (last, &*extra, "engine 'more' is in the snapshot, and not in the session"),
        (last, &*lacking, "engine 'asof' is in the session, and not in the snapshot"),
        ("med(qty)", "avg(qty)", "engine 'series': it differs in the argument metrics"),
        ("1000, 500", "1500, 500", "windowSize: 1500 in the snapshot, and 1000 here"),
        ("SYMBOL, INT]", "SYMBOL, LONG]", "engine 'narrow': it differs in its input types"),
        ("x * 2 + 1", "x * 2 + 2", "engine 'narrow': the function weighed has changed"),
        ("weight = 3", "weight = 4", "engine 'narrow': the variable weight has changed"),
        ("cummax", "cummin", "engine 'narrow': it differs in its added metrics"),
        ("\"series\", ,", "\"bars\", ,", "subscription 'bars' on 'trades' has rows in the"),
    ];
    let mut session = half_fed()?;
    for (old, new, reason) in edits {
        let snapshot = start(&format!("{}\nfeed(0..3)", SMALL.replace(old, new)))?.snapshot()?;
        let error = session.restore(&snapshot).expect_err(reason).to_string();
        assert!(error.contains(reason), "{reason:?} is not in: {error}");
    }
    assert_goes_on(session)?;

    let mut session = start(
        "t = table(1 as qty); out = table(1:0, `qty`broken, [INT, INT])
        createRuleEngine('rules', dict([''], [[<qty > 5>]]), t, `qty, out)",
    )?;
    let snapshot = session.snapshot()?;
    session.run("updateRule('rules', NULL, [<qty > 6>])")?;
    assert!(session.restore(&snapshot).unwrap_err().to_string().contains("differs in its rules"));
    Ok(())
}

/// Their digests are made at the first snapshot, when a script may have changed them in place.
fn variables_count_as_they_were() -> Outcome {
    let script = "weights = 1.0 2 3; t = table(1:0, [`x], [DOUBLE])
        createReactiveStateEngine('e', <mavg(x, weights)>, t, t)";
    let snapshot = start(&format!("{script}; weights[0] = 9"))?.snapshot()?;
    start(script)?.restore(&snapshot)?;
    assert!(start(&script.replace("1.0", "9.0"))?.restore(&snapshot).is_err());
    Ok(())
}

fn no_engines() -> Outcome {
    let snapshot = Session::new()?.snapshot()?;
    Session::new()?.restore(&snapshot)?;
    assert!(half_fed()?.restore(&snapshot).is_err());
    Ok(())
}

fn held_rows_are_delivered_at_the_close() -> Outcome {
    let script = "share streamTable(1:0, [`x], [LONG]) as source
        share streamTable(1:0, [`x], [LONG]) as sums
        engine = createReactiveStateEngine('e', <cumsum(x)>, source, sums)
        subscribeTable(, 'source', 'e', , engine, true, batchSize=100, throttle=60)";
    let snapshot = start(&format!("{script}; tableInsert(source, 1 2)"))?.snapshot()?;
    let mut session = start(&format!("{script}; tableInsert(source, 50)"))?;
    let sums = session.subscribe("sums")?;
    session.restore(&snapshot)?;
    session.close()?;
    let sums: Vec<_> = sums.iter().collect();
    assert_eq!(sums.len(), 1);
    assert_eq!(sums[0]["x"].as_primitive::<Int64Type>().values(), &[1, 3]);
    Ok(())
}

fn message_ids_go_back() -> Outcome {
    let home = tempfile::tempdir()?;
    let mut session = Session::builder().home(home.path()).start()?;
    session.run(
        "out = table(1:0, [`x], [LONG])
        engine = createReactiveStateEngine('e', <cumsum(x)>, out, out, snapshotDir=getHomeDir(),
            snapshotIntervalInMsgCount=1)
        tableInsert(engine, 1 2)",
    )?;
    let snapshot = session.snapshot()?;
    session.run("tableInsert(engine, 10 20 30)")?;
    session.restore(&snapshot)?;
    assert_eq!(integers(&mut session, "getSnapshotMsgId(engine)")?, [4]);
    session.run("tableInsert(engine, 4)")?;
    assert_eq!(integers(&mut session, "[getSnapshotMsgId(engine), last(out.x)]")?, [2, 7]);
    Ok(())
}

/// Every row reaches three counters by different ways, so they agree at any one moment.
fn one_moment_beside_a_job() -> Outcome {
    let script = "share streamTable(1:0, [`x], [LONG]) as middle
        counts = loop(i -> table(1:0, [`x], [LONG]), 0..2)
        def counter(name, out): createReactiveStateEngine(name, <cumsum(x)>, out, out)
        entry = createStreamBroadcastEngine('entry', middle, [counter('a', counts[0]), middle])
        subscribeTable(, 'middle', 'b', , counter('b', counts[1]), true)
        subscribeTable(, 'middle', 'c', , counter('c', counts[2]), true, 7, 0.001)";
    let (mut busy, mut checking) = (Session::new()?, start(script)?);
    busy.run(script)?;
    busy.run(
        "def pump(mutable engine) { do { tableInsert(engine, 1l) } while (true) }
        submitJob('pump', '', pump, entry)
        do { sleep(1) } while (size(middle) == 0)",
    )?;
    for _ in 0..10 {
        checking.restore(&busy.snapshot()?)?;
        checking.run("tableInsert(entry, 0l); sleep(1000)")?;
        let counts = integers(&mut checking, "each(out -> last(out.x), counts)")?;
        assert!(counts[0] > 0 && counts == [counts[0]; 3], "{counts:?}");
    }
    Ok(())
}

fn real_timers_go_on() -> Outcome {
    let script = "t = table(1:0, [`x], [INT])
        share streamTable(1:0, `time`total, [TIMESTAMP, LONG]) as out
        engine = createSessionWindowEngine('e', 100, <sum(x)>, t, out, useSystemTime=true)";
    let (mut first, mut second) = (Session::new()?, Session::new()?);
    first.run(script)?;
    second.run(script)?;
    let rows = second.subscribe("out")?;
    // On a slow machine, the session may be over before it is saved.
    let (snapshot, started) = (first.snapshot()?, Instant::now());
    let open = loop {
        first.restore(&snapshot)?;
        first.run("before = size(out); tableInsert(engine, 3 4)")?;
        let open = first.snapshot()?;
        if integers(&mut first, "size(out) - before")? == [0] {
            break open;
        }
        assert!(started.elapsed() < Duration::from_secs(60));
    };
    second.restore(&open)?;
    let rows = rows.recv_timeout(Duration::from_secs(60))?;
    assert_eq!(rows["total"].as_primitive::<Int64Type>().values(), &[7]);
    Ok(())
}
