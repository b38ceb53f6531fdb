//! Statements on shared state, from several jobs at once. Their history must be one that they could
//! have made by running alone, in an order that agrees with when each started and ended.

mod history;

use history::{Operation, Rows, is_linearizable};
use libtest_mimic::{Failed, Trial};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::storage::Home;

const JOBS: usize = 4;
const STATEMENTS: usize = 40;
const SEEDS: u64 = 3;

/// `slow` widens the gap between a statement's reading and its writing. `shown` is how
/// [`history::show`] prints rows.
const FUNCTIONS: &str = "
def slow(x) { sleep(1); return x }
def shown(ids, ns) { return concat(sort(string(ids) + ':' + string(ns)), ' ') }
def rowsOf(t) { return shown(t.id, t.n) }
share streamTable(1:0, `job`result, [INT, STRING]) as history
go
";

/// Script that sets `result`, and what it means.
type Statement = (String, Operation);

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Plain,
    Keyed,
    Database,
}

fn table_statement(random: &mut Xoshiro256PlusPlus, kind: Kind) -> Statement {
    let (id, other, n) =
        (random.random_range(1..5), random.random_range(1..5), random.random_range(1..100));
    let counted = |statement: String| format!("{statement}; result = string(matchedRowCount())");
    let row = format!("table([{id}] as id, [{n}] as n)");
    let add = Operation::Add { ids: vec![id], n };
    match (random.random_range(0..12), kind) {
        (0 | 1, _) => (counted(format!("update t set n = slow(n) + {n} where id = {id}")), add),
        (2, _) => (counted(format!("update!(t, `n, <n + {n}>, <slow(id) == {id}>)")), add),
        (3, _) => (counted(format!("delete from t where slow(id) == {id}")), Operation::Delete(id)),
        (4, _) => (
            counted(format!("update t set n = n + {n} where id in [{id}, {other}]")),
            Operation::Add { ids: vec![id, other], n },
        ),
        (5, Kind::Keyed) => (format!("t.append!({row})"), Operation::Set { id, n }),
        (5, _) => (format!("t.append!({row})"), Operation::Insert { id, n }),
        (6, Kind::Plain) => {
            (format!("insert into t values ({id}, {n})"), Operation::Insert { id, n })
        }
        (6, Kind::Keyed) => {
            (format!("upsert!(t, {row}, ignoreNull=true)"), Operation::Set { id, n })
        }
        (6, Kind::Database) | (7, Kind::Database) => {
            ("flushOLAPCache()".into(), Operation::Nothing)
        }
        (7, _) => ("sortBy!(t, <slow(n)>)".into(), Operation::Nothing),
        (8, _) => (
            format!(
                "insert into t values (slow(int(nullFill((exec max(id) from t), 0))) + 1, {n})"
            ),
            Operation::InsertNext(n),
        ),
        (9, _) => {
            let query = "exec count(*) from t where slow(id) > 0, n = (exec max(n) from t)";
            (format!("result = string({query})"), Operation::CountGreatest)
        }
        _ => ("result = rowsOf(select * from t)".into(), Operation::Read),
    }
}

fn dict_statement(random: &mut Xoshiro256PlusPlus) -> Statement {
    let (id, other, n) =
        (random.random_range(1..4), random.random_range(1..4), random.random_range(1..100));
    match random.random_range(0..8) {
        0 | 1 => (
            format!(
                "dictUpdate!(t, {{old, more -> slow(old) + more}}, [{id}, {other}], [{n}, {n}])"
            ),
            Operation::AddOrInsert { ids: vec![id, other], n },
        ),
        2 => (
            format!("t[{id}] = slow(nullFill(t[{id}], 0)) + {n}"),
            Operation::AddOrInsert { ids: vec![id], n },
        ),
        3 => (format!("t[{id}] = {n}"), Operation::Set { id, n }),
        4 => (format!("t.erase!({id}); result = '?'"), Operation::Delete(id)),
        _ => ("own = copy(t); result = shown(own.keys(), own.values())".into(), Operation::Read),
    }
}

/// `share` makes the object `object`, with the rows 1:0, 2:0 and 3:0.
fn check_history(
    share: &str,
    statement: impl Fn(&mut Xoshiro256PlusPlus) -> Statement,
) -> Result<(), Failed> {
    for seed in 0..SEEDS {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let jobs: Vec<Vec<_>> =
            (0..JOBS).map(|_| (0..STATEMENTS).map(|_| statement(&mut random)).collect()).collect();
        let mut script = format!("rows = table(1 2 3 as id, 0 0 0 as n)\n{share}\n{FUNCTIONS}");
        for (job, statements) in jobs.iter().enumerate() {
            script += &format!("def job{job}() {{ t = objByName(`object)\n");
            for (text, _) in statements {
                // The order of this table is the order in time of all starts and ends.
                let note = format!("tableInsert(objByName(`history), {job}, result)");
                script += &format!("result = ''; {note}; {text}; {note}\n");
            }
            script += "}\n";
        }
        let functions = (0..JOBS).map(|job| format!("job{job}")).collect::<Vec<_>>().join(", ");
        script += &format!(
            "for (id in each(submitJob{{'job', ''}}, ({functions}))) getJobReturn(id, true)\n"
        );
        script += "for (event in history) print(string(event.job) + '=' + event.result)";
        let home = Home::new()?;
        std::fs::write(home.path("jobs.dos"), script)?;
        let printed = home.shown("run('jobs.dos')")?;
        let events = printed.lines().filter_map(|line| line.split_once('='));
        let events = events
            .map(|(job, result)| Ok((job.parse()?, result)))
            .collect::<Result<Vec<_>, Failed>>()?;
        assert_eq!(events.len(), 2 * JOBS * STATEMENTS);
        let operations: Vec<Vec<_>> = jobs
            .iter()
            .map(|job| job.iter().map(|(_, meaning)| meaning.clone()).collect())
            .collect();
        if !is_linearizable(Rows::from([(1, 0), (2, 0), (3, 0)]), &operations, &events) {
            return Err(format!(
                "seed {seed}: no serial order explains this history:\n{printed}\n{jobs:#?}"
            )
            .into());
        }
    }
    Ok(())
}

fn checker_rejects_a_lost_update_and_a_stale_read() -> Result<(), Failed> {
    let add = Operation::Add { ids: vec![1], n: 1 };
    let jobs = [vec![add.clone(), Operation::Read], vec![add]];
    let holds = |events: &[_]| is_linearizable(vec![(1, 0)], &jobs, events);
    let both_add_then_read = |read| [(0, ""), (1, ""), (0, "1"), (1, "1"), (0, ""), (0, read)];
    assert!(holds(&both_add_then_read("1:2")) && !holds(&both_add_then_read("1:1")));
    assert!(holds(&[(0, ""), (1, ""), (0, "1"), (0, ""), (0, "1:1"), (1, "1")]));
    Ok(())
}

/// Each script asserts for itself, on both clocks. A deadlock would hang it.
fn scripts() -> Vec<Trial> {
    let mut trials = Vec::new();
    for file in vaquita::internal::golden::find("tests/isolation".as_ref()) {
        for clock in ["real", "virtual"] {
            let file = file.clone();
            trials.push(Trial::test(
                format!("{} on the {clock} clock", file.display()),
                move || {
                    let home = Home::new()?;
                    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_vaquita"));
                    let ended = command
                        .args(["run", "--quiet", "--clock", clock, "--home"])
                        .arg(home.path(""))
                        .arg(file)
                        .output()?;
                    if ended.status.success() {
                        Ok(())
                    } else {
                        Err(String::from_utf8(ended.stderr)?.into())
                    }
                },
            ));
        }
    }
    trials
}

pub fn trials() -> Vec<Trial> {
    let partitioned = |url| {
        format!(
            "share database('{url}', HASH, [INT, 2]).createPartitionedTable(rows, `t, \
             `id).append!(rows) as object"
        )
    };
    let tables = [
        ("shared_table", "share rows as object".to_owned(), Kind::Plain),
        ("keyed_table", "share keyedTable(`id, rows) as object".to_owned(), Kind::Keyed),
        ("database_table", partitioned("dfs://db"), Kind::Database),
        ("partitioned_table_in_memory", partitioned(""), Kind::Database),
    ];
    let table_trial = |(name, share, kind): (&str, String, Kind)| {
        Trial::test(format!("isolation::{name}"), move || {
            check_history(&share, |random| table_statement(random, kind))
        })
    };
    let dict_trial = |(name, ty)| {
        let share = format!("d = syncDict(INT, {ty}, `object); d[rows.id] = rows.n");
        Trial::test(format!("isolation::{name}"), move || check_history(&share, dict_statement))
    };
    let mut trials = Vec::from(tables.map(table_trial));
    trials.extend([("sync_dict", "INT"), ("sync_dict_of_any", "ANY")].map(dict_trial));
    trials.push(Trial::test(
        "isolation::checker_rejects_bad_histories",
        checker_rejects_a_lost_update_and_a_stale_read,
    ));
    trials.extend(scripts());
    trials
}
