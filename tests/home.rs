//! What the home folder holds beside databases and streams: it reaches later processes, survives a
//! killed writer and a new release, and is refused when it is damaged.

use std::fs;
use std::path::Path;
use std::process::Command;

use libtest_mimic::{Failed, Trial};

use crate::storage::{Home, files, survives_kills};

type Outcome<T = ()> = Result<T, Failed>;

const VIRTUAL: &str = "--clock virtual";
const FIXTURE: &str = "tests/fixtures/v1/home";
/// Reads every file of the fixture, which `fixtures/home.dos` wrote.
const READ_FIXTURE: &str = "use fees
    print flat(3)
    print getFunctionViews().name[0] + ' ' + string(charge(1))
    print loadMvccTable('mvcc', 'limits').lots
    restoreDB('saved', 'dfs://shop')
    print exec lots from loadTable('dfs://shop', `trades)
    share table([1] as x) as everyone
    vaquita::startScheduledJobs()
    sleep(3600 * 1000)
    old, new = getJobReturn('report'), getJobReturn('report20240102')
    print concat(each(string, old[0][0:6]), ' ')
    print each(typestr, old[0][6:]) == each(typestr, new[0][6:])
    print new[0][9].lots[0] + new[0][11].k
    print new[1:]
    print split(getJobMessage('report'), \"\\n\")[1]";

fn first_version_opens() -> Outcome {
    let shown = Home::copy_of(FIXTURE)?.with(VIRTUAL).shown(READ_FIXTURE)?;
    let expected = [
        "6",
        "charge 3",
        "[3,5]",
        "[3,5]",
        "describing",
        "report20240102 told",
        "1 2.5 x y e1671797c52e15f763380b45e841ec32 ",
        "[true,true,true,true,true,true]",
        "10",
        "(1,[\"trades\"],2,5,11,4)",
        "2024-01-02 10:00:00.000000 describing",
    ];
    assert_eq!(shown.lines().collect::<Vec<_>>(), expected);
    Ok(())
}

/// Each file in turn has one byte changed: in its middle, then in its version.
fn damage_and_newer_versions_are_refused() -> Outcome {
    for file in files(Path::new(FIXTURE)) {
        let (name, bytes) = (file.strip_prefix(FIXTURE)?, fs::read(&file)?);
        let changes: &[_] = match name.extension().and_then(|ending| ending.to_str()) {
            Some("msg") => &[],
            Some("parquet") => &[(bytes.len() / 2, "damaged")],
            _ => &[(bytes.len() / 2, "damaged"), (4, "use a newer vaquita")],
        };
        for &(at, cause) in changes {
            let (home, mut bytes) = (Home::copy_of(FIXTURE)?.with(VIRTUAL), bytes.clone());
            let copy = home.path("").join(name);
            bytes[at] ^= 0x40;
            fs::write(&copy, &bytes)?;
            let ran = home.run(READ_FIXTURE)?;
            assert!(
                !ran.succeeded && ran.complaints.contains(cause),
                "{name:?}: {}",
                ran.complaints
            );
            assert_eq!(fs::read(copy)?, bytes);
        }
    }
    Ok(())
}

fn damaged_views_stop_no_other_script() -> Outcome {
    let home = Home::new()?;
    fs::write(home.path("function.views"), "rubbish")?;
    let ran = home.run("print 1")?;
    assert!(ran.succeeded && ran.complaints.contains("function.views is damaged"));
    assert!(!home.run("def f(): 1; addFunctionView(f)")?.succeeded);
    Ok(())
}

fn views_keep_the_functions_that_they_called() -> Outcome {
    let home = Home::new()?;
    fs::create_dir_all(home.path("modules/desk"))?;
    let module = "module desk::fees\ndef sum(x): ::sum(x) + 100\ndef flat(x): sum(x) * 2";
    fs::write(home.path("modules/desk/fees.dos"), module)?;
    home.shown(
        "def plain(x): sum(x)
        use desk::fees
        def flat(x): 7
        def all3(x): [plain(x), flat(x), fees::flat(x),
            (exec desk::fees::sum(v) from table(x as v))]
        addFunctionView(all3); addFunctionView(all3); addFunctionView('desk::fees')",
    )?;
    fs::remove_dir_all(home.path("modules"))?;
    let script = "def plain(x): 0; print all3(1 2); print desk::fees::flat(1); use desk::fees; \
        print flat(2); print defined(`plain`all3, DEF)";
    assert_eq!(home.shown(script)?, "[3,7,206,103]\n202\n204\n[true,true]");
    let changed = home.run("def all3(x): 0; addFunctionView(all3)")?;
    assert!(changed.complaints.contains("already exists"), "{}", changed.complaints);
    home.shown("dropFunctionView('desk::fees', true)")?;
    assert_eq!(home.shown("print getFunctionViews().name")?, "[\"all3\"]");
    Ok(())
}

fn stored_jobs_run_only_when_asked() -> Outcome {
    let home = Home::new()?.with(VIRTUAL);
    home.shown("scheduleJob(`j, '', print{'ran'}, 10:00m, 2024.01.01, 9999.12.31, 'D')")?;
    let wait = "sleep(3600 * 1000); print size(getScheduledJobs())";
    assert_eq!(home.shown(wait)?, "1");
    assert_eq!(home.shown(&format!("vaquita::startScheduledJobs(); {wait}"))?, "ran\n1");
    // Neither a stored job nor a new one keeps a script waiting on the real clock.
    let real = "scheduleJob(`k, '', now, minute(now()) + 600, today(), 9999.12.31, 'D')";
    assert_eq!(home.with("").shown(&format!("{real}; print vaquita::startScheduledJobs()"))?, "2");
    Ok(())
}

fn messages_outlive_their_process() -> Outcome {
    let home = Home::new()?.with(VIRTUAL);
    let long = "def f() { for (i in 0:9000) print i }; submitJob('../long', '', f); \
        print typestr(getJobMessage('../long'))";
    assert!(home.shown(long)?.ends_with("BLOB"));
    assert!(!home.run("def f() { throw 'no rows' }; submitJob(`bad, 'fails', f)")?.succeeded);
    let time = "2024-01-02 09:30:00.000000";
    let expected = format!("{time} Start the job [bad]: fails\n{time} no rows");
    assert_eq!(home.shown("print getJobMessage(`bad)")?, expected);
    assert_eq!(home.shown("print getJobMessage('../long')")?.lines().count(), 9002);
    assert_eq!(home.path("batchJobs").read_dir()?.count(), 2);
    Ok(())
}

fn calendars_are_read_as_people_save_them() -> Outcome {
    let utf16 = "\u{feff}holidayDate\r\n2024.05.01\r\n2024.05.02".encode_utf16();
    let forms: [Vec<u8>; 6] = [
        "holidayDate\n2024.05.01\n2024.05.02\n".into(),
        "closed\n2024-05-01 00:00:00\n2024-05-02 00:00:00\n".into(),
        "\u{feff}\"col0\"\r\n\"2024-05-02\"\r\n\r\n2024-05-01,\r\n".into(),
        "2024/5/1\n20240502".into(),
        "TradingDate\n2024.04.30\n2024.05.03".into(),
        utf16.flat_map(u16::to_le_bytes).collect(),
    ];
    let (home, next) = (Home::new()?, "print temporalAdd(2024.04.30, 1, 'CFFEX')");
    fs::create_dir(home.path("marketHoliday"))?;
    for form in forms {
        fs::write(home.path("marketHoliday/CFFEX.csv"), form)?;
        assert_eq!(home.shown(next)?, "2024.05.03");
    }
    fs::write(home.path("marketHoliday/CFFEX.csv"), "holidayDate\n01/05/2024")?;
    assert!(home.run(next)?.complaints.contains("CFFEX.csv, line 2"));
    fs::write(home.path("marketHoliday/CFFEX.csv"), "May 1 2024\n2024.05.02")?;
    assert!(home.run(next)?.complaints.contains("CFFEX.csv, line 1"));
    fs::write(home.path("marketHoliday/CFFEX.csv"), "Trading Date\n2024.04.30")?;
    assert!(home.run(next)?.complaints.contains("write tradingDate or holidayDate"));
    home.shown("deleteMarketHoliday('CFFEX'); deleteMarketHoliday('XNYS')")?;
    assert_eq!(home.shown("print `CFFEX`XNYS`SSE in listAllMarkets()")?, "[false,false,true]");
    home.shown("addMarketHoliday('XNYS', [2024.05.01])")?;
    assert_eq!(home.shown("print 2024.04.30 + 1XNYS")?, "2024.05.02");
    Ok(())
}

fn test_and_check_take_a_home() -> Outcome {
    let home = Home::new()?;
    fs::create_dir(home.path("modules"))?;
    fs::write(home.path("modules/fees.dos"), "module fees\ndef flat(x): 2 * x")?;
    home.shown("addFunctionView('fees'); def one(): 1; addFunctionView(one)")?;
    let scripts = tempfile::tempdir()?;
    for name in ["a", "b", "c"] {
        let script =
            format!("use fees\nassert flat(one()) == 2\ndatabase('dfs://{name}', VALUE, 1 2)");
        fs::write(scripts.path().join(name).with_extension("dos"), script)?;
    }
    let passes = |args: &[&str], is_named: bool| -> Outcome<bool> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_vaquita"));
        command.args(args).arg(scripts.path());
        match is_named {
            true => command.arg("--home").arg(home.path("")),
            false => command.env("VAQUITA_HOME", home.path("")),
        };
        Ok(command.output()?.status.success())
    };
    assert!(passes(&["check", "--strict"], true)? && !passes(&["test"], false)?);
    assert!(!home.path("databases").exists() && passes(&["test"], true)?);
    Ok(())
}

const OPEN_MVCC: &str = "if (exists('m/t.tbl')) t = loadMvccTable('m', `t) \
    else t = mvccTable(1:0, `id`part, [INT, INT], 'm', `t)";

fn mvcc_table_survives_kills() -> Outcome {
    survives_kills(OPEN_MVCC, "update t set part = part + 1")
}

fn mvcc_table_has_one_writer() -> Outcome {
    let (home, insert) = (Home::new()?, format!("{OPEN_MVCC}; insert into t values (1, 2)"));
    let _writer = home.start(&format!("{insert}; print 'ready'; sleep(60000)"), 1)?;
    assert_eq!(home.shown(&format!("{OPEN_MVCC}; print t.id"))?, "[1]");
    assert!(home.run(&insert)?.complaints.contains("another vaquita process"));
    Ok(())
}

fn views_and_jobs_survive_kills() -> Outcome {
    let home = Home::new()?;
    let writer = "do {
            n = string(size(getFunctionViews()))
            runScript('def f' + n + '(): ' + n + '; addFunctionView(f' + n + ')')
            scheduleJob('j', '', funcByName('f' + n), 10:00m, 2020.01.01, 2020.01.01, 'D')
            print min(size(getFunctionViews()), size(getScheduledJobs()))
        } while (true)";
    home.kill_repeatedly(writer, |acknowledged| {
        let count = "n = size(getFunctionViews()); \
            assert each(i -> call(funcByName('f' + string(i))), til(n)) == til(n); \
            print min(n, size(getScheduledJobs()))";
        assert!(home.shown(count)?.parse::<u64>()? >= acknowledged);
        Ok(())
    })
}

/// Every partition has the same number, which each round raises.
fn backups_and_restores_survive_kills() -> Outcome {
    let home = Home::new()?;
    home.shown(
        "rows = table(0..5 as id, take(0, 6) as n)
        createPartitionedTable(database('dfs://db', VALUE, 0..5), rows, `t, `id).append!(rows)
        backupDB('saved', 'dfs://db'); restoreDB('saved', 'dfs://db', 'dfs://copy')",
    )?;
    let writer = "t = loadTable('dfs://db', `t)
        do {
            update t set n = n + 1
            backupDB('saved', 'dfs://db'); restoreDB('saved', 'dfs://db', 'dfs://copy')
            print exec max(n) from t
        } while (true)";
    home.kill_repeatedly(writer, |acknowledged| {
        let numbers = "print exec distinct n from loadTable('dfs://copy', `t)";
        let again = format!("{numbers}; restoreDB('saved', 'dfs://db', 'dfs://copy'); {numbers}");
        for only in home.shown(&again)?.lines() {
            assert!(only.trim_matches(['[', ']']).parse::<u64>()? >= acknowledged);
        }
        Ok(())
    })
}

pub fn trials() -> Vec<Trial> {
    crate::named![
        first_version_opens,
        damage_and_newer_versions_are_refused,
        damaged_views_stop_no_other_script,
        views_keep_the_functions_that_they_called,
        stored_jobs_run_only_when_asked,
        messages_outlive_their_process,
        calendars_are_read_as_people_save_them,
        test_and_check_take_a_home,
        mvcc_table_survives_kills,
        mvcc_table_has_one_writer,
        views_and_jobs_survive_kills,
        backups_and_restores_survive_kills
    ]
}
