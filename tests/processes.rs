//! A process that reads a database while others write it, and writers that are told to stop.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use libtest_mimic::{Failed, Trial};

use crate::storage::Home;

type Outcome<T = ()> = Result<T, Failed>;

const MAKE: &str = "rows = table(0..5 as id, take(1, 6) as n)
    t = database('dfs://db', HASH, [INT, 3]).createPartitionedTable(rows, `t, `id).append!(rows)";
const LOAD: &str = "t = loadTable('dfs://db', `t)";

/// A process that runs statements as they are sent.
struct Piped {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Piped {
    fn start(home: &Home) -> Outcome<Piped> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_vaquita"));
        command
            .args(["--quiet", "--home"])
            .arg(home.path(""))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut child = command.spawn()?;
        let output = BufReader::new(child.stdout.take().ok_or("no output")?);
        Ok(Piped { child, output })
    }

    /// Runs statements, and gives the first line that they print, or their error.
    fn ask(&mut self, statements: &str) -> Outcome<String> {
        writeln!(
            self.child.stdin.as_ref().ok_or("no input")?,
            "try {{ {statements} }} catch (ex) {{ print(ex[1]) }}"
        )?;
        let mut line = String::new();
        self.output.read_line(&mut line)?;
        Ok(line.trim().into())
    }
}

impl Drop for Piped {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

/// How many files of the table have each of some endings.
fn count_files<const N: usize>(home: &Home, endings: [&str; N]) -> Outcome<[usize; N]> {
    let files: Vec<_> =
        home.path("databases/db/t").read_dir()?.flatten().map(|entry| entry.path()).collect();
    Ok(endings.map(|ending| {
        files.iter().filter(|file| file.extension().is_some_and(|own| own == ending)).count()
    }))
}

fn a_query_keeps_its_files_through_several_writers() -> Outcome {
    let home = Home::new()?;
    home.shown(MAKE)?;
    let mut reader = Piped::start(&home)?;
    assert_eq!(
        reader.ask(&format!("{LOAD}; held = sqlDS(<select n from t>); print(size(held))"))?,
        "3"
    );
    for _ in 0..2 {
        home.shown(&format!("{LOAD}; update t set n = n + 1; update t set n = n + 1"))?;
    }
    assert_eq!(
        count_files(&home, ["parquet", "replaced"])?,
        [3, 3],
        "other tools must see each row once"
    );
    assert_eq!(
        reader.ask("print([mr(held, rows -> sum(rows.n), +), (exec sum(n) from t)])")?,
        "[6,30]"
    );
    drop(reader);
    home.shown(&format!("{LOAD}; insert into t values (0, 0)"))?;
    assert_eq!(count_files(&home, ["parquet", "replaced", "manifest", "log"])?, [3, 0, 0, 0]);
    Ok(())
}

/// Each append adds a row to every partition, so a query that misses a file or the log finds a
/// wrong count.
fn queries_see_whole_appends_while_the_writer_merges() -> Outcome {
    let home = Home::new()?;
    let mut writer = Piped::start(&home)?;
    let feed = "for (i in 1:100) { t.append!(rows); if (i % 2 == 0) flushOLAPCache() }";
    assert_eq!(
        writer.ask(&format!("{}; print('ready'); {feed}", MAKE.replace('\n', ";")))?,
        "ready"
    );
    let ran = home.run(&format!(
        "{LOAD}; seen = 0
        for (i in 0:1000000) {{ now = exec sum(n) from t; assert now % 6 == 0 && now >= seen; \
            seen = now; if (seen == 600) break }}
        print(seen)"
    ))?;
    assert_eq!((&*ran.output, &*ran.complaints), ("600", ""));
    Ok(())
}

fn a_failed_rename_leaves_handles_working() -> Outcome {
    let script = format!(
        "{MAKE}; mkdir('databases/db/u/other'); try {{ renameTable('dfs://db', `t, \
         `u) }} catch (ex) {{ print('refused') }}
        insert into t values (9, 4); print(exec sum(n) from t)"
    );
    assert_eq!(Home::new()?.shown(&script)?, "refused\n10");
    Ok(())
}

const OPEN_STREAM: &str = "enableTableShareAndPersistence(streamTable(1:0, [`n], [INT]), `s)";

fn a_busy_handler_does_not_delay_persistence() -> Outcome {
    let home = Home::new()?;
    let mut writer = Piped::start(&home)?;
    writer
        .ask(&format!("{OPEN_STREAM}; share streamTable(1:0, [`n], [INT]) as other; print(1)"))?;
    writer.ask("def stall(rows) { print('busy'); sleep(600000) }; print(1)")?;
    let subscribe = "subscribeTable(, `other, `stall, -1, stall, batchSize=9, throttle=0.001)";
    assert_eq!(writer.ask(&format!("{subscribe}; insert into other values (1)"))?, "busy");
    writer.ask("insert into s values (1 2); print(1)")?;
    let is_written = |_| {
        std::thread::sleep(std::time::Duration::from_millis(20));
        home.path("streams/s/00000000000000000000.log").metadata().is_ok_and(|file| file.len() > 8)
    };
    assert!((0..1500).any(is_written));
    Ok(())
}

/// The script never waits, so only the signal's own saving can write its last rows.
#[cfg(unix)]
fn signals_save_streams_and_databases() -> Outcome {
    use std::os::unix::process::ExitStatusExt;
    for (name, number) in [("-INT", 2), ("-TERM", 15)] {
        let home = Home::new()?;
        let script = format!(
            "{MAKE}; {OPEN_STREAM}; go; for (i in 1..100000000) {{ insert into s values (i); \
             print(i) }}"
        );
        std::fs::write(home.path("feed.dos"), script)?;
        let mut command = Command::new(env!("CARGO_BIN_EXE_vaquita"));
        command
            .current_dir(home.path(""))
            .args(["run", "--quiet", "--home", ".", "feed.dos"])
            .stdout(Stdio::piped());
        let mut child = command.spawn()?;
        let mut lines =
            BufReader::new(child.stdout.take().ok_or("no output")?).lines().map_while(Result::ok);
        lines.nth(100);
        Command::new("sh").args(["-c", &format!("kill {name} {}", child.id())]).status()?;
        let acknowledged: usize = lines.last().ok_or("no output")?.parse()?;
        assert_eq!(child.wait()?.signal(), Some(number));
        assert_eq!(count_files(&home, ["parquet", "log"])?, [3, 0]);
        let kept: usize = home.shown(&format!("{OPEN_STREAM}; go; print(size(s))"))?.parse()?;
        assert!(kept >= acknowledged, "{name}: {kept} of {acknowledged} rows");
    }
    Ok(())
}

#[cfg(unix)]
fn saving_over_a_file_keeps_its_mode() -> Outcome {
    use std::os::unix::fs::PermissionsExt;
    let (home, files) =
        (Home::new()?, [("a.csv", 0o600), ("a.parquet", 0o640), ("a.feather", 0o664)]);
    for (name, mode) in files {
        std::fs::File::create(home.path(name))?.set_permissions(PermissionsExt::from_mode(mode))?;
    }
    home.shown(
        "t = table(1 2 as n); saveText(t, 'a.csv'); parquet::saveParquet(t, 'a.parquet'); \
         feather::save(t, 'a.feather')",
    )?;
    for (name, mode) in files {
        let saved = home.path(name).metadata()?;
        assert!(saved.len() > 0 && saved.permissions().mode() & 0o777 == mode, "{name}");
    }
    Ok(())
}

pub fn trials() -> Vec<Trial> {
    crate::named![
        a_query_keeps_its_files_through_several_writers,
        queries_see_whole_appends_while_the_writer_merges,
        a_failed_rename_leaves_handles_working,
        a_busy_handler_does_not_delay_persistence,
        #[cfg(unix)]
        signals_save_streams_and_databases,
        #[cfg(unix)]
        saving_over_a_file_keeps_its_mode
    ]
}
