//! What is stored survives a killed writer and a new release, and what is damaged is refused and
//! left alone.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use libtest_mimic::{Failed, Trial};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use tempfile::TempDir;

type Outcome<T = ()> = Result<T, Failed>;

/// A temporary home folder that scripts are run in, and the options that they are run with.
pub struct Home(Arc<TempDir>, Vec<String>);

/// A process that is killed when this is dropped.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

/// How a process ended, and what it wrote.
pub struct Ran {
    pub succeeded: bool,
    pub output: String,
    pub complaints: String,
}

pub fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

impl Home {
    pub fn new() -> Outcome<Home> {
        Ok(Home(tempfile::tempdir()?.into(), Vec::new()))
    }

    /// A home with a copy of the files under `source`.
    pub fn copy_of(source: &str) -> Outcome<Home> {
        let (home, source) = (Home::new()?, Path::new(source));
        for file in files(source) {
            let copy = home.0.path().join(file.strip_prefix(source)?);
            fs::create_dir_all(copy.parent().ok_or("no folder")?)?;
            fs::copy(file, copy)?;
        }
        Ok(home)
    }

    /// The same folder, for runs with other options.
    pub fn with(&self, options: &str) -> Home {
        Home(self.0.clone(), options.split_whitespace().map(String::from).collect())
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    fn command(&self, script: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_vaquita"));
        command.current_dir(self.0.path()).args(["--quiet", "--home", ".", "--eval", script]);
        command.args(&self.1);
        command
    }

    pub fn run(&self, script: &str) -> Outcome<Ran> {
        let ended = self.command(script).output()?;
        let (output, complaints) =
            (String::from_utf8(ended.stdout)?, String::from_utf8(ended.stderr)?);
        Ok(Ran { succeeded: ended.status.success(), output: output.trim().into(), complaints })
    }

    pub fn shown(&self, script: &str) -> Outcome<String> {
        let ran = self.run(script)?;
        if ran.succeeded { Ok(ran.output) } else { Err(ran.complaints.into()) }
    }

    /// Starts a script and waits for it to print some lines.
    pub fn start(
        &self,
        script: &str,
        lines: usize,
    ) -> Outcome<(Running, impl Iterator<Item = String> + use<>)> {
        let mut running =
            Running(self.command(script).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?);
        let mut output = BufReader::new(running.0.stdout.take().ok_or("no output")?)
            .lines()
            .map_while(Result::ok);
        let seen: Vec<_> = output.by_ref().take(lines).collect();
        assert_eq!(seen.len(), lines, "the writer ended early");
        Ok((running, seen.into_iter().chain(output)))
    }

    /// Kills a writer at several random moments. After each, `check` is given the last number that
    /// it printed.
    pub fn kill_repeatedly(&self, writer: &str, check: impl Fn(u64) -> Outcome) -> Outcome {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(6);
        for _ in 0..6 {
            let (running, output) = self.start(writer, random.random_range(1..12))?;
            std::thread::sleep(Duration::from_micros(random.random_range(0..20_000)));
            drop(running);
            check(output.last().ok_or("no output")?.parse()?)?;
        }
        Ok(())
    }
}

/// `open` makes or finds the table `t`. Each batch has seven rows, which carry on the count in
/// `id`.
pub fn survives_kills(open: &str, now_and_then: &str) -> Outcome {
    let home = Home::new()?;
    let writer = format!(
        "{open}; for (i in 0:100000) {{ t.append!(table(size(t) + 0..6 as id, 0..6 as part)); \
         print size(t); if (i % 4 == 3) {{ {now_and_then} }} }}"
    );
    home.kill_repeatedly(&writer, |acknowledged| {
        let ids =
            home.shown(&format!("{open}; print concat(string(sort(exec id from t)), ' ')"))?;
        let ids = ids.split(' ').map(str::parse).collect::<Result<Vec<u64>, _>>()?;
        assert!(
            ids.len() as u64 >= acknowledged && ids.len() % 7 == 0,
            "{} rows of {acknowledged}",
            ids.len()
        );
        assert!(ids.iter().copied().eq(0..ids.len() as u64));
        Ok(())
    })
}

const OPEN_TABLE: &str = "if (!existsTable('dfs://db', `pt)) database('dfs://db', HASH, [INT, \
    3]).createPartitionedTable(table(1:0, `id`part, [INT, INT]), `pt, `part); \
    t = loadTable('dfs://db', `pt)";

fn table_survives_kills() -> Outcome {
    survives_kills(OPEN_TABLE, "flushOLAPCache()")
}

fn stream_survives_kills() -> Outcome {
    survives_kills(
        "enableTableShareAndPersistence(streamTable(1:0, `id`part, [INT, INT]), `t, \
         asynWrite=false)",
        "",
    )
}

fn idle_asynchronous_stream_reaches_the_disk() -> Outcome {
    let (home, open) =
        (Home::new()?, "enableTableShareAndPersistence(streamTable(1:0, [`id], [INT]), `t)");
    let _writer =
        home.start(&format!("{open}; insert into t values (7); print 'ready'; sleep(60000)"), 1)?;
    let log = home.path("streams/t/00000000000000000000.log");
    let is_written = |_| {
        std::thread::sleep(Duration::from_millis(20));
        log.metadata().is_ok_and(|file| file.len() > 8)
    };
    assert!((0..1500).any(is_written));
    Ok(())
}

/// Rows written between a snapshot and a kill are written again, so the output table drops repeated
/// keys.
fn engine_survives_kills() -> Outcome {
    let feed = |end: u64| {
        format!(
            "enableTableShareAndPersistence(keyedStreamTable(`time, 1:0, `time`sym`x, [TIME, \
             SYMBOL, INT]), `out, asynWrite=false)
            side = table(1:0, `time`sym`v, [TIME, SYMBOL, INT])
            quotes = table(1:0, `time`sym`w, [TIME, SYMBOL, INT])
            engine = createAsofJoinEngine(`join, side, quotes, out, <v * 1000 + w>, `sym, `time, \
                snapshotDir='.', snapshotIntervalInMsgCount=3)
            i = getSnapshotMsgId(engine) + 1
            do {{ appendForJoin(engine, i % 3 == 0, table(time(i) as time, `a`b[i % 2] as sym, \
                int(i) as v)); print i; i += 1 }} while (i < {end})"
        )
    };
    let (broken, unbroken, reached) = (Home::new()?, Home::new()?, std::cell::Cell::new(0));
    broken.kill_repeatedly(&feed(1_000_000), |fed| {
        reached.set(fed.max(reached.get()));
        Ok(())
    })?;
    let finish = format!("{}; print concat(string(out.x), ' ')", feed(reached.get() + 20));
    let (resumed, expected) = (broken.shown(&finish)?, unbroken.shown(&finish)?);
    assert!(expected.lines().last().is_some_and(|results| results.contains(' ')));
    assert_eq!(resumed.lines().last(), expected.lines().last());
    Ok(())
}

/// Each start takes up both inputs where the snapshot left them, though one is far ahead.
fn join_resumes_each_side() -> Outcome {
    let home = Home::new()?;
    let start = "for (name in `l`r) enableTableShareAndPersistence(streamTable(1:0, `time`sym`v, \
            [SECOND, SYMBOL, INT]), name)
        enableTableShareAndPersistence(streamTable(1:0, `time`sym`x, [SECOND, SYMBOL, INT]), `out)
        go
        e = createAsofJoinEngine(`e, l, r, out, <l.v * 10 + r.v>, `sym, `time, snapshotDir='.', \
            snapshotIntervalInMsgCount=1)
        ids = getSnapshotMsgId(e)
        subscribeTable(, `l, `a, ids + 1, appendForJoin{e, true}, handlerNeedMsgId=true)
        subscribeTable(, `r, `a, getSnapshotMsgId(getRightStream(e)) + 1, getRightStream(e), \
            handlerNeedMsgId=true)";
    // The tables are asynchronous, so only the snapshot can have had them written by the kill.
    let feed = "l.tableInsert(second(2 9), `a`a, 1 2); for (i in 1..4) r.tableInsert(second(i), \
        `a, i); print 'ready'; sleep(60000)";
    drop(home.start(&format!("{start}; {feed}"), 1)?);
    let more = "r.tableInsert(second(10), `a, 5); print ids; print out.x";
    assert_eq!(home.shown(&format!("{start}; {more}"))?, "[1,3]\n[12,24]");
    Ok(())
}

fn nothing_saved_passes_a_failed_handler() -> Outcome {
    let home = Home::new()?;
    let ran = home.run(
        "enableTableShareAndPersistence(streamTable(1:0, [`n], [INT]), `t); go
        out = table(1:0, [`n], [LONG])
        e = createReactiveStateEngine(`e, <cumsum(n)>, t, out, snapshotDir='.', \
            snapshotIntervalInMsgCount=1)
        def feed(e, rows, id) { if (id == 2) throw 'no'; appendMsg(e, rows, id) }
        topic = subscribeTable(, `t, `a, 0, feed{e}, persistOffset=true, handlerNeedMsgId=true)
        for (n in 1..5) t.tableInsert(n)
        print out.n; print [getSnapshotMsgId(e), getTopicProcessedOffset(topic)]",
    )?;
    assert_eq!((ran.succeeded, &*ran.output), (false, "[1,3,7,12]\n[1,1]"));
    assert_eq!(ran.complaints.matches("before the rows that failed").count(), 2);
    Ok(())
}

fn second_writer_is_refused() -> Outcome {
    let (home, write) =
        (Home::new()?, format!("{OPEN_TABLE}; insert into t values (1, 1); print size(t)"));
    let first = home.start(&format!("{write}; sleep(60000)"), 1)?;
    assert!(home.run(&write)?.complaints.contains("another vaquita process is writing"));
    assert_eq!(home.shown("print size(loadTable('dfs://db', `pt))")?, "1");
    drop(first);
    assert_eq!(home.shown(&write)?, "2");
    Ok(())
}

fn small_appends_leave_one_file_a_partition() -> Outcome {
    let home = Home::new()?;
    for _ in 0..2 {
        home.shown(&format!("{OPEN_TABLE}; for (i in 0:200) insert into t values (i, i)"))?;
    }
    home.shown(&format!("{OPEN_TABLE}; held = sqlDS(<select * from t>); update t set id = id"))?;
    let stored = files(&home.path("databases/db/pt"));
    assert_eq!(
        stored.iter().filter(|file| file.extension().is_some_and(|end| end == "parquet")).count(),
        3
    );
    assert_eq!(stored.len(), 4, "beside those there is only the manifest");
    assert_eq!(home.shown(&format!("{OPEN_TABLE}; print exec sum(id) from t"))?, "39800");
    Ok(())
}

/// With a limit on the size of files, which fails a write part of the way through as a full disk
/// does.
#[cfg(unix)]
fn full_disk_keeps_what_was_there() -> Outcome {
    let home = Home::new()?;
    let script = format!(
        "{OPEN_TABLE}; insert into t values (1, 1); try {{ t.append!(table(1..100000 as id, \
         1..100000 as part)) }} catch (e) {{ print 'refused' }}; insert into t values (2, 2)"
    );
    let mut limited = Command::new("sh");
    limited.args(["-c", "ulimit -f 64; exec \"$0\" \"$@\"", env!("CARGO_BIN_EXE_vaquita")]);
    let ended =
        limited.args(home.command(&script).get_args()).current_dir(home.path("")).output()?;
    assert_eq!(String::from_utf8(ended.stdout)?, "refused\n");
    assert_eq!(home.shown(&format!("{OPEN_TABLE}; print exec id from t"))?, "[1,2]");
    Ok(())
}

const FIXTURE: &str = "tests/fixtures/v1/basic";
const READ_FIXTURE: &str = include_str!("fixtures/basic_read.dos");
const STREAM_LOG: &str = "streams/st/00000000000000000000.log";
const TABLE_LOG: &str = "databases/old/pt/00000004.log";

fn first_version_opens() -> Outcome {
    assert_eq!(Home::copy_of(FIXTURE)?.shown(READ_FIXTURE)?, "[1.5,3.5,2.5]\n[1.5,2.5,4]\n[15.5]");
    Ok(())
}

fn torn_tails_are_cut() -> Outcome {
    let home = Home::copy_of(FIXTURE)?;
    for log in [STREAM_LOG, TABLE_LOG] {
        let bytes = fs::read(home.path(log))?;
        fs::write(home.path(log), &bytes[..bytes.len() - 5])?;
    }
    let script =
        format!("{READ_FIXTURE}\ntableInsert(loadTable('dfs://old', `pt), 2024.03.01, `a, 7.0)");
    let (first, second) = (home.run(&script)?, home.run(&script)?);
    assert!(first.output.starts_with("[1.5,2.5]\n[1.5,2.5]\n"), "{}", first.output);
    assert_eq!(first.complaints.matches("cut short").count(), 2);
    assert!(second.output.starts_with("[1.5,7,2.5]\n[1.5,2.5,10]\n"), "{}", second.output);
    assert_eq!(second.complaints, "");
    Ok(())
}

/// Each file in turn has one byte changed.
fn refuses_each_file(byte: fn(&Path, usize) -> Option<usize>, cause: &str) -> Outcome {
    let source = Path::new(FIXTURE);
    for file in files(source) {
        let (home, mut bytes) = (Home::copy_of(FIXTURE)?, fs::read(&file)?);
        let (Some(at), copy) =
            (byte(&file, bytes.len()), home.0.path().join(file.strip_prefix(source)?))
        else {
            continue;
        };
        bytes[at] ^= 0x40;
        fs::write(&copy, &bytes)?;
        let (ran, name) =
            (home.run(READ_FIXTURE)?, file.file_name().ok_or("no name")?.to_string_lossy());
        assert!(
            !ran.succeeded && ran.complaints.contains(cause) && ran.complaints.contains(&*name),
            "{name}: {}",
            ran.complaints
        );
        assert_eq!(fs::read(copy)?, bytes);
    }
    Ok(())
}

fn damage_is_refused() -> Outcome {
    refuses_each_file(|_, len| Some(len / 2), "damaged")
}

fn newer_versions_are_refused() -> Outcome {
    refuses_each_file(
        |file, _| file.extension().is_none_or(|end| end != "parquet").then_some(4),
        "use a newer vaquita",
    )
}

pub fn trials() -> Vec<Trial> {
    crate::named![
        table_survives_kills,
        stream_survives_kills,
        idle_asynchronous_stream_reaches_the_disk,
        engine_survives_kills,
        join_resumes_each_side,
        nothing_saved_passes_a_failed_handler,
        second_writer_is_refused,
        small_appends_leave_one_file_a_partition,
        #[cfg(unix)]
        full_disk_keeps_what_was_there,
        first_version_opens,
        torn_tails_are_cut,
        damage_is_refused,
        newer_versions_are_refused
    ]
}
