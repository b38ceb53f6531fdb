//! Queries on a database three times larger than the memory limit.

use std::path::Path;
use std::process::{Command, Output};

use libtest_mimic::{Failed, Trial};

/// About 75 MB.
const WRITE: &str = r#"
setRandomSeed(2)
days = 2024.01.01 + 0..11
db = database("dfs://market", VALUE, days)
def rows(day, n) {
    return table(take(day, n) as day, symbol("S" + string(rand(300, n))) as sym,
        timestamp(day) + sort(rand(9000000, n)) as time, rand(100.0, n) as price, rand(99, n) as qty)
}
trades = db.createPartitionedTable(rows(days[0], 1), `trades, `day)
quotes = db.createPartitionedTable(rows(days[0], 1).rename!(`price`qty, `bid`depth), `quotes, `day)
for (day in days) {
    trades.append!(rows(day, 25000))
    quotes.append!(rows(day, 200000))
}
"#;

const LIMIT: [&str; 2] = ["--max-memory", "24M"];

/// Rows that are divided on disk are added up in another order, so those sums are of integers.
const QUERIES: [&str; 8] = [
    "select avg(price - bid), sum(depth) from aj(trades, quotes, `day`sym`time) group by sym",
    "select avg(price - bid) from aj(trades, quotes, `sym`time) group by day",
    "select sum(s) from wj(trades, quotes, -9000:0, <sum(depth) as s>, `day`sym`time) group by sym",
    "select count(*), sum(qty * depth) from ej(trades, quotes, `time)",
    "select med(bid), nunique(depth) from quotes group by sym",
    "select sum(m) from (select sym, msum(depth, 9) as m from quotes context by sym) group by sym",
    "select first(time), last(time) from (select sym, time from quotes order by bid) group by sym",
    "select count(*) from (select distinct sym, second(time) from quotes)",
];

fn run(
    home: &Path,
    spill: &Path,
    threads: &str,
    options: &[&str],
    script: &str,
) -> Result<Output, Failed> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_vaquita"));
    command.env("VAQUITA_HOME", home).env("TMPDIR", spill).env("RAYON_NUM_THREADS", threads);
    Ok(command.args(options).args(["--quiet", "--eval", script]).output()?)
}

fn neither_the_limit_nor_the_threads_change_an_answer() -> Result<(), Failed> {
    let (home, spill) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let (home, spill) = (home.path(), spill.path());
    assert!(run(home, spill, "2", &[], WRITE)?.status.success());
    let tables =
        "trades = loadTable('dfs://market', `trades); quotes = loadTable('dfs://market', `quotes)";
    let script = format!(
        "{tables}\n{}",
        QUERIES.map(|query| format!("print(toStdJson({query}))")).join("\n")
    );
    let answers = |threads: &str, options: &[&str]| -> Result<String, Failed> {
        let ended = run(home, spill, threads, options, &script)?;
        assert!(ended.status.success(), "{}", String::from_utf8_lossy(&ended.stderr));
        Ok(String::from_utf8(ended.stdout)?)
    };
    let expected = answers("2", &[])?;
    assert_eq!(expected.lines().count(), QUERIES.len());
    for (threads, options) in [("5", &[][..]), ("1", &LIMIT), ("3", &LIMIT)] {
        for ((query, expected), answer) in
            QUERIES.iter().zip(expected.lines()).zip(answers(threads, options)?.lines())
        {
            assert!(answer == expected, "{threads} threads, {options:?}: {query}");
        }
    }
    assert_eq!(std::fs::read_dir(spill)?.count(), 0);

    let refused =
        run(home, &spill.join("missing"), "2", &LIMIT, &format!("{tables}\n{}", QUERIES[4]))?;
    let message = String::from_utf8(refused.stderr)?;
    assert!(message.contains("cannot keep its rows in") && message.contains("TMPDIR"), "{message}");
    Ok(())
}

pub fn trials() -> Vec<Trial> {
    crate::named![neither_the_limit_nor_the_threads_change_an_answer]
}
