//! With `--checkpoint`, a pipeline that is killed and started again ends as one that never was.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use libtest_mimic::{Failed, Trial};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::storage::{Home, Running};
use crate::stored_formats::{Engine, engines};

type Outcome<T = ()> = Result<T, Failed>;

/// How many pipelines the engines are dealt into.
const PIPELINES: usize = 8;

/// No checkpoint comes but those that the script brings about.
const RARELY: &str = "--checkpoint 1h";
const WAIT: &str = "print 'ready'; sleep(60000)";

pub fn trials() -> Vec<Trial> {
    let mut trials = crate::named![
        rows_from_outside_are_kept,
        a_changed_pipeline_is_refused,
        a_failed_handler_stops,
        work_half_done_is_taken_back,
        a_finished_script_repeats_nothing,
        a_late_stage_gets_the_rows_in_memory,
        keys_keep_their_turns,
        unpersisted_input_is_warned_of_and_kept,
        timers_wait_for_the_whole_pipeline,
        a_table_is_changed_while_rows_pour_in,
        a_server_survives_kills,
        a_damaged_checkpoint_is_refused,
        the_option_is_refused_where_idle
    ];
    for seed in 0..PIPELINES {
        trials.push(Trial::test(format!("checkpoints::every_engine::{seed}"), move || {
            engines_survive_kills(seed)
        }));
    }
    trials
}

/// Even seeds use only persisted tables, which lets checkpoints come from the very start.
fn pipeline(seed: usize) -> String {
    let chosen: Vec<Engine> = engines().into_iter().skip(seed).step_by(PIPELINES).collect();
    let list =
        |each: &dyn Fn(&Engine) -> String| chosen.iter().map(each).collect::<Vec<_>>().join(", ");
    let routes = ["`stored`direct", "`memory`batched`stored"][seed % 2];
    let (definitions, _) = include_str!("fixtures/engines.dos").split_once("\nleft = ").unwrap();
    format!(
        "{definitions}\nnames = [{}]; types = ({}); creations = [{}]
        routes = take({routes}, size(names)); batches = 12\n{}",
        list(&|engine| format!("'{}'", engine.name)),
        list(&|engine| format!("[{}]", engine.output_types)),
        list(&|engine| format!("'{}'", engine.creation)),
        include_str!("checkpoints.dos")
    )
}

/// The virtual clock stands still, so no result depends on when the kills come.
fn engines_survive_kills(seed: usize) -> Outcome {
    let (script, mut random) = (pipeline(seed), Xoshiro256PlusPlus::seed_from_u64(seed as u64));
    let (broken, unbroken) = (Home::new()?, Home::new()?);
    for round in 0..6 {
        let interval = ["1ms", "10ms", "1h"][random.random_range(0..3)];
        let home = broken.with(&format!("--clock virtual --checkpoint {interval}"));
        let (running, mut lines) = home.start(&script, 1)?;
        // Each engine prints a line as it is made, and so does each batch.
        lines.nth(random.random_range(if round == 0 { 0..6 } else { 5..11 }));
        std::thread::sleep(Duration::from_micros(random.random_range(0..20_000)));
        drop(running);
    }
    let ending = format!("{script}\nfor (engine in engines) vaquita::flush(engine)");
    broken.with("--clock virtual --checkpoint 10ms").shown(&ending)?;
    unbroken.with("--clock virtual").shown(&ending)?;
    let report = format!("{script}\nfor (rows in results) print(toStdJson(select * from rows))");
    let [found, expected] =
        [broken, unbroken].map(|home| home.with("--clock virtual").shown(&report));
    let (found, expected) = (found?, expected?);
    assert_eq!(found.lines().count(), expected.lines().count());
    for (position, (found, expected)) in found.lines().zip(expected.lines()).enumerate() {
        assert!(found == expected, "line {position}:\n{found}\n{expected}");
        assert_ne!(expected, "[]", "line {position}");
    }
    Ok(())
}

/// Totals of `ticks` go to the stream table `sums` and to the database table `stored`.
const SUMS: &str = "for (name in `ticks`sums) {
        enableTableShareAndPersistence(streamTable(1:0, [`n], [LONG]), name, asynWrite=false)
    }
    go
    db = database('dfs://db', HASH, [LONG, 2])
    if (!existsTable('dfs://db', `t)) db.createDimensionTable(table(1:0, [`n], [LONG]), `t)
    stored = loadTable(db, `t)
    def scaled(n): n * 1
    fork = streamFilter(`fork, sums, [dict([`handler], [sums]), dict([`handler], [stored])])
    summing = createReactiveStateEngine(`summing, <cumsum(scaled(n))>, ticks, fork)
    subscribeTable(, `ticks, `sum, -1, summing)";
const SHOW: &str = "print(sort(sums.n)); print(sort(exec n from stored))";
const CHECKPOINT: &str = "delete from stored where n == 0";

fn kill(home: &Home, script: &str) -> Outcome {
    home.start(&format!("{script}; {WAIT}"), 1).map(drop)
}

fn rows_from_outside_are_kept() -> Outcome {
    let home = Home::new()?.with(RARELY);
    let mixed = |n: i32| {
        format!(
            "ticks.tableInsert({n}); sums.tableInsert(-{n}); insert into stored values (-{n})
            ticks.tableInsert({n}); flushOLAPCache()"
        )
    };
    kill(&home, &format!("{SUMS}; {}", mixed(1)))?;
    kill(&home, &format!("{SUMS}; {CHECKPOINT}; {}", mixed(10)))?;
    // A run without the option sees the provisional rows, and may add to a stream table.
    let plain = "enableTableShareAndPersistence(streamTable(1:0, [`n], [LONG]), `sums); go
        sums.tableInsert(-5); print(size(sums))";
    assert_eq!(home.with("").shown(plain)?, "7");
    let shown = home.shown(&format!("{SUMS}; {SHOW}"))?;
    assert_eq!(shown, "[-10,-5,-1,1,2,12,22]\n[-10,-1,1,2,12,22]");
    Ok(())
}

fn a_changed_pipeline_is_refused() -> Outcome {
    let home = Home::new()?.with(RARELY);
    kill(&home, &format!("{SUMS}; ticks.tableInsert(1 2); {CHECKPOINT}; ticks.tableInsert(3)"))?;
    let changes = [
        ("cumsum", "cummax", "engine 'summing': it had other"),
        ("n * 1", "n * 2", "engine 'summing': the function scaled has changed"),
        ("ticks, fork)", "ticks, sums)", "went to engine 'fork', not to table 'sums'"),
        ("-1, summing", "-1, fork", "subscription 'sum' on 'ticks': its rows went to"),
        ("`sum, -1", "`add, -1", "has not made subscription 'sum' on 'ticks'"),
        ("summing = create", "return; summing = create", "has not made engine 'summing'"),
    ];
    for (old, new, cause) in changes {
        let ran = home.run(&SUMS.replace(old, new))?;
        assert!(!ran.succeeded && ran.complaints.contains(cause), "{new}: {}", ran.complaints);
        assert!(ran.complaints.contains("checkpoint to start afresh"), "{}", ran.complaints);
    }
    assert_eq!(home.shown(&format!("{SUMS}; {SHOW}"))?, "[1,3,6]\n[1,3,6]");
    let emptied = home.run(&format!("dropStreamTable(`ticks); {SUMS}"))?.complaints;
    assert!(emptied.contains("had reached row 3"), "{emptied}");
    std::fs::remove_file(home.path("checkpoint"))?;
    let afresh = format!("{}; ticks.tableInsert(9 8); {SHOW}", SUMS.replace("cumsum", "cummax"));
    assert_eq!(home.shown(&afresh)?, "[1,3,6,9,9]\n[1,3,6,9,9]");
    Ok(())
}

/// Beside `SUMS`, a handler that copies `ticks` to `copies`.
fn copying(body: &str) -> String {
    format!(
        "{SUMS}
        enableTableShareAndPersistence(streamTable(1:0, [`n], [LONG]), `copies, asynWrite=false)
        def copyRows(rows) {{ {body} }}
        subscribeTable(, `ticks, `copy, -1, copyRows, true)"
    )
}

const COPY: &str = "objByName(`copies).append!(rows)";
const FAIL: &str = "if (2 in rows.n) throw 'no twos'";

fn a_failed_handler_stops() -> Outcome {
    let home = Home::new()?.with(RARELY);
    let feed = format!("for (n in 1..3) ticks.tableInsert(n); {CHECKPOINT}; print(copies.n)");
    let ran = home.run(&format!("{}; {feed}", copying(&format!("{FAIL}; {COPY}"))))?;
    assert_eq!((ran.succeeded, &*ran.output), (false, "[1]"), "{}", ran.complaints);
    assert!(ran.complaints.contains("'copy' on 'ticks' has stopped. "), "{}", ran.complaints);
    let cured = home.shown(&format!("{}; print(copies.n); {SHOW}", copying(COPY)))?;
    assert_eq!(cured, "[1,2,3]\n[1,3,6]\n[1,3,6]");
    Ok(())
}

fn work_half_done_is_taken_back() -> Outcome {
    let home = Home::new()?.with(RARELY);
    let feed = format!("for (n in 1..3) ticks.tableInsert(n); {CHECKPOINT}");
    let ran = home.run(&format!("{}; {feed}", copying(&format!("{COPY}; {FAIL}"))))?;
    for told in ["no more checkpoints are taken", "needs a checkpoint before any other change"] {
        assert!(ran.complaints.contains(told), "{}", ran.complaints);
    }
    let cured = home.shown(&format!("{}; print(copies.n); {SHOW}", copying(COPY)))?;
    assert_eq!(cured, "[1,2,3]\n[1,3,6]\n[1,3,6]");
    Ok(())
}

fn a_finished_script_repeats_nothing() -> Outcome {
    let home = Home::new()?.with(RARELY);
    let script = SUMS.replace("-1, summing", "0, summing").replace(
        "subscribeTable",
        "warmupStreamEngine(summing, table([100] as n)); subscribeTable",
    );
    let ending = "unsubscribeTable(, `ticks, `sum); dropStreamEngine(`summing)";
    for expected in ["[101]", "[101,102]", "[101,102,103]"] {
        let shown = home.shown(&format!("{script}; ticks.tableInsert(1); {ending}; {SHOW}"))?;
        assert_eq!(shown, format!("{expected}\n{expected}"));
    }
    Ok(())
}

/// The first stage has caught up, and the second has not been made, when the kill comes.
fn a_late_stage_gets_the_rows_in_memory() -> Outcome {
    let home = Home::new()?.with(RARELY);
    let first = "for (name in `ticks`out) {
            enableTableShareAndPersistence(streamTable(1:0, [`n], [LONG]), name)
        }
        share streamTable(1:0, [`n], [LONG]) as middle; go
        if (size(ticks) == 0) ticks.tableInsert(1 2 3)
        subscribeTable(, `ticks, `a, 0, createReactiveStateEngine(`e, <cumsum(n)>, ticks, middle))";
    kill(&home, first)?;
    let whole = format!("{first}; subscribeTable(, `middle, `b, 0, out)");
    kill(&home, &whole)?;
    assert_eq!(home.shown(&format!("{whole}; print(out.n)"))?, "[1,3,6]");
    Ok(())
}

/// The engines that pass rows on, of which a uniform dispatch has state.
fn keys_keep_their_turns() -> Outcome {
    let home = Home::new()?.with(RARELY);
    let script = "for (name in `ticks`a`b`all) {
            enableTableShareAndPersistence(streamTable(1:0, [`n], [LONG]), name, asynWrite=false)
        }
        enableTableShareAndPersistence(streamTable(1:0, `n`broken, [LONG, INT]), `checked); go
        turns = createStreamDispatchEngine(`turns, ticks, `n, [a, b], 'uniform')
        rules = createRuleEngine(`rules, dict([''], [[<n < 8>]]), ticks, `n, checked)
        fan = createStreamBroadcastEngine(`fan, ticks, [turns, rules, objByName(`all)])
        subscribeTable(, `ticks, `fan, -1, fan)";
    home.shown(&format!("{script}; ticks.tableInsert(7 8 9)"))?;
    kill(&home, &format!("{script}; ticks.tableInsert(6 8)"))?;
    let ending = "ticks.tableInsert(5 6 7); print(a.n, b.n, size(objByName(`all)), checked.broken)";
    let shown = home.shown(&format!("{script}; {ending}"))?;
    assert_eq!(shown, "[7,9,5,7]\n[8,6,8,6]\n8\n[,0,0,,0,,,]");
    Ok(())
}

fn unpersisted_input_is_warned_of_and_kept() -> Outcome {
    let home = Home::new()?.with(RARELY);
    let script = format!(
        "{SUMS}; share streamTable(1:0, [`n], [LONG]) as loose; go
        subscribeTable(, `loose, `keep, -1, stored)"
    );
    kill(&home, &format!("{script}; loose.tableInsert(7)"))?;
    let ran = home.run(&format!("{script}; loose.tableInsert(8); print(exec n from stored)"))?;
    assert_eq!(ran.output, "[7,8]");
    assert!(ran.complaints.contains("table 'loose' is given rows"), "{}", ran.complaints);
    Ok(())
}

fn timers_wait_for_the_whole_pipeline() -> Outcome {
    let home = Home::new()?.with("--checkpoint 1h --clock virtual");
    let script = "for (name in `ticks`out) {
            enableTableShareAndPersistence(streamTable(1:0, `time`n, [TIMESTAMP, LONG]), name)
        }
        share streamTable(1:0, `time`n, [TIMESTAMP, LONG]) as middle; go
        e = createTimeSeriesEngine(`e, 1000, 1000, <sum(n)>, ticks, middle, useSystemTime=true)
        subscribeTable(, `ticks, `a, -1, e)
        if (size(ticks) > 0) sleep(5000)
        subscribeTable(, `middle, `b, -1, out)";
    home.shown(&format!("{script}; ticks.tableInsert(now() + 0 1, 3 4)"))?;
    assert_eq!(home.shown(&format!("{script}; sleep(5000); print(out.n)"))?, "[7]");
    Ok(())
}

fn a_table_is_changed_while_rows_pour_in() -> Outcome {
    let script = format!(
        "{SUMS}
        def pour() {{ for (i in 0:1500) objByName(`ticks).tableInsert(1) }}
        job = submitJob(`pour, '', pour)
        for (i in 0:5) {{
            update stored set n = n where n < 0
            delete from loadTable('dfs://db', `t) where n < 0
        }}
        getJobReturn(job, true); print(eqObj(exec n from stored, long(1..1500)))"
    );
    assert_eq!(Home::new()?.with("--checkpoint 20ms").shown(&script)?, "true");
    Ok(())
}

fn a_server_survives_kills() -> Outcome {
    let (home, mut random) = (Home::new()?, Xoshiro256PlusPlus::seed_from_u64(1));
    let pour = "def pour() { do { objByName(`ticks).tableInsert(1); sleep(1) } while (true) }
        submitJob(`pour, '', pour); sleep(10)";
    std::fs::write(home.path("init.dos"), format!("{SUMS}; {pour}"))?;
    for _ in 0..5 {
        let mut command = Command::new(env!("CARGO_BIN_EXE_vaquita"));
        command.current_dir(home.path("")).stdout(Stdio::piped());
        command.args("serve --port 0 --home . --init init.dos --checkpoint 10ms".split(' '));
        let mut server = Running(command.spawn()?);
        let mut lines = BufReader::new(server.0.stdout.take().ok_or("no output")?).lines();
        assert!(lines.any(|line| line.is_ok_and(|line| line.starts_with("listening"))));
        std::thread::sleep(Duration::from_millis(random.random_range(0..80)));
    }
    let check = "whole = long(1..size(ticks))
        print([size(ticks) >= 5, eqObj(sums.n, whole), eqObj(exec n from stored, whole)])";
    assert_eq!(home.with(RARELY).shown(&format!("{SUMS}; {check}"))?, "[true,true,true]");
    Ok(())
}

fn a_damaged_checkpoint_is_refused() -> Outcome {
    let home = Home::new()?.with(RARELY);
    home.shown(&format!("{SUMS}; ticks.tableInsert(1)"))?;
    let whole = std::fs::read(home.path("checkpoint"))?;
    let edited = |position: usize| {
        let mut bytes = whole.clone();
        bytes[position] += 1;
        bytes
    };
    let cut = whole[..whole.len() - 1].to_vec();
    for (bytes, cause) in [(edited(40), "damaged"), (cut, "cut short"), (edited(4), "version 2")] {
        std::fs::write(home.path("checkpoint"), &bytes)?;
        let ran = home.run("print 1")?;
        assert!(ran.output.is_empty() && ran.complaints.contains(cause), "{}", ran.complaints);
        assert_eq!(std::fs::read(home.path("checkpoint"))?, bytes);
    }
    Ok(())
}

fn the_option_is_refused_where_idle() -> Outcome {
    let home = Home::new()?;
    for (args, cause) in [
        ("--checkpoint 1s", "needs a script"),
        ("test . --checkpoint 1s", "cannot be used with `test`"),
        ("check . --checkpoint 1s", "cannot be used with `check`"),
        ("-e 1 --checkpoint 5", "such as 100ms"),
        ("-e 1 --checkpoint 0s", "at least 1ms"),
    ] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_vaquita"));
        command.current_dir(home.path("")).env("VAQUITA_HOME", ".").stdin(Stdio::null());
        let ended = command.args(args.split(' ')).output()?;
        let complaints = String::from_utf8(ended.stderr)?;
        assert!(!ended.status.success() && complaints.contains(cause), "{args}: {complaints}");
    }
    Ok(())
}
