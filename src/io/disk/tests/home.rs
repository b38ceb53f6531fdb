//! The same, for what the home folder holds beside databases and streams.

use super::{Case, Process, check, faults, new_home, table_case};

#[test]
fn function_views() {
    let case = |action, after| Case {
        setup: "addFunctionView(f)",
        open: "def f(): 1; def g(): 2",
        action,
        data: "'views:' + concat(getFunctionViews().name)",
        before: "views:f",
        after,
    };
    check(case("addFunctionView(g)", "views:fg"));
    check(case("dropFunctionView(`f)", "views:"));
}

#[test]
fn scheduled_jobs() {
    let case = |action, after| Case {
        setup: "add(`a)",
        open: "def add(id): scheduleJob(id, '', now, 10:00m, 2020.01.01, 2020.01.01, 'D')",
        action,
        data: "'jobs:' + concat(getScheduledJobs().jobId)",
        before: "jobs:a",
        after,
    };
    check(case("add(`b)", "jobs:ab"));
    check(case("deleteScheduledJob(`a)", "jobs:"));
}

#[test]
fn mvcc_tables() {
    let case = |action, after| Case {
        setup: "t = mvccTable(1:0, [`n], [INT], home, `t).append!(table(1 2 as n))",
        open: "if (exists(home + '/t.tbl')) t = loadMvccTable(home, `t)",
        action,
        data: "exists(home + '/t.tbl') ? loadMvccTable(home, `t).n : 'none'",
        before: "[1,2]",
        after,
    };
    check(case("insert into t values (3)", "[1,2,3]"));
    check(case("update t set n = n + 1", "[2,3]"));
    check(Case {
        setup: "",
        before: "none",
        ..case("mvccTable(1:1, [`n], [INT], home, `t)", "[0]")
    });
}

#[test]
fn calendars() {
    let case = |action, after| Case {
        setup: "updateMarketHoliday(`XNYS, [2024.05.01])",
        open: "",
        action,
        data: "(`XNYS in listAllMarkets()) ? 2024.04.30 + 1XNYS : 'none'",
        before: "2024.05.02",
        after,
    };
    check(case("updateMarketHoliday(`XNYS, 2024.05.01 2024.05.02)", "2024.05.03"));
    check(case("deleteMarketHoliday(`XNYS)", "none"));
}

#[test]
fn saved_modules() {
    check(Case {
        setup: "mkdir(home + '/modules'); write(1); saveModule(`m); write(2)",
        open: "def write(n) {
                out = file(getHomeDir() + '/modules/m.dos', 'w')
                out.writeLine('module m; def f(): ' + string(n)); out.close()
            }
            def saved() { loadModule(`m); return call(funcByName('m::f')) }",
        action: "saveModule(`m, , true)",
        data: "saved()",
        before: "1",
        after: "2",
    });
}

const BACKED_UP: &str = "rows = table(1 2 as id, 10 20 as n)
    db = database('dfs://db', RANGE, 0 2 9)
    t = db.createPartitionedTable(rows, `t, `id).append!(rows)
    backupDB(home + '/saved', 'dfs://db')
    update t set n = n + 1";

#[test]
fn backups() {
    check(Case {
        setup: BACKED_UP,
        open: "def saved(part): loadBackup(getHomeDir() + '/saved', 'dfs://db', part, `t).n[0]",
        action: "backupDB(home + '/saved', 'dfs://db')",
        data: "each(saved, ['/0_2', '/2_9'])",
        before: "[10,20]",
        after: "[11,21]",
    });
}

#[test]
fn restores() {
    let restore = table_case("restoreDB(home + '/saved', 'dfs://db')", "3 t2:10,20");
    check(Case { setup: BACKED_UP, before: "3 t2:11,21", ..restore });
}

/// A job goes on when its files cannot be written, and a result that is stored is whole.
#[test]
fn results_of_jobs() {
    for operation in 0.. {
        let (_folder, home) = new_home();
        let builder = crate::Session::builder().home(&home).virtual_clock();
        let mut session = builder.on_log(|_| {}).start().unwrap();
        session.run("scheduleJob(`j, '', seq{1, 3}, 10:00m, today(), today(), 'D')").unwrap();
        faults::plan(&home, operation, usize::MAX);
        session.run("sleep(3600 * 1000); assert getJobReturn(`j) == 1..3").unwrap();
        drop(session);
        let has_failed = faults::heal(&home);
        let mut later =
            Process::start(&home, "try { r = getJobReturn(`j) } catch (e) { r = e[1] }");
        let found = later.show("r");
        assert!(found == "[1,2,3]" || has_failed && found.contains("there is no job"), "{found}");
        if !has_failed {
            break;
        }
    }
}
