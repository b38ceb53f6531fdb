//! No rule of the planner changes a result, and nor does where a table's rows are kept.

use std::process::Command;

use libtest_mimic::{Failed, Trial};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Rng;

const RULES: [&str; 12] = [
    "join_on_equalities",
    "push_filters",
    "top_n",
    "top_n_in_groups",
    "join_like_partitions",
    "narrow_by_join_keys",
    "find_partitions",
    "skip_row_groups",
    "look_up_keys",
    "compute_while_filtering",
    "push_columns",
    "aggregate_in_batches",
];

const QUERIES: usize = 400;

/// `a` and `b` are partitioned by `SCHEME`, or copies of such tables. `d` is keyed. Prices are
/// quarters, so that sums are exact in any order.
const TABLES: &str = r#"
setRandomSeed(5)
def holes(x) { return iif(rand(9, size(x)) == 0, NULL, x) }
def rows(n) {
    day = 2024.01.01 + sort(rand(4, n))
    return table(day, symbol(holes(rand(`p`q`r`s`t, n))) as sym,
        holes(timestamp(day) + rand(40, n)) as time, holes(rand(8, n)) as k,
        holes(rand(40, n) \ 4) as x, rand(["ab", "a long text of no meaning", "b", "12"], n) as note)
}
def stored(name, t) {
    byDay = database("", VALUE, 2024.01.01..2024.01.04)
    bySym = database("", HASH, [SYMBOL, 2])
    SCHEME
    result = db.createPartitionedTable(t, name, columns).append!(t[0:(size(t) / 2)])
    flushOLAPCache()
    return result.append!(t[(size(t) / 2):size(t)])
}
left = rows(90)
right = rows(120).rename!(`x`note, `y`remark)
a = stored(`a, left)
b = stored(`b, right)
d = keyedTable(`k, (0..199) - 2 as k, take(1 2 3, 200) as w)
few = table(`q`s`z as sym, 1 5 3 as k, 10 20 30 as u)
def odd(v) { return v % 2 == 1 }
def span(v) { return max(v) - min(v) }
def middle(v) { if (size(v) < 3) return -1.0; return double(sort(v)[size(v) / 2]) }
"#;

const SCHEMES: [&str; 3] = [
    r#"db = database("dfs://" + name, VALUE, 2024.01.01..2024.01.04); columns = `day"#,
    r#"db = database("dfs://" + name, COMPO, [byDay, bySym]); columns = `day`sym"#,
    r#"db = database("", HASH, [SYMBOL, 3]); columns = `sym"#,
];

/// Each has the columns `day`, `sym`, `time`, `k`, `x` and `note`, and then perhaps one of numbers.
const SOURCES: &[(&str, &str)] = &[
    ("a", "k"),
    ("a", "x"),
    ("ej(a, b, `day`sym`k)", "y"),
    ("ej(a, b, `sym`k)", "y"),
    ("lj(a, b, `day`k)", "y"),
    ("lj(a, b, `day`sym, , k > 2, y < 5)", "y"),
    ("lsj(a, b, `day`sym)", "y"),
    ("sej(a, b, `day`time)", "y"),
    ("fj(a, b, `day`time)", "y"),
    ("aj(a, b, `day`sym`time)", "y"),
    ("aj(a, b, `sym`time)", "y"),
    ("aj(a, b, `time)", "y"),
    ("aj(a, b, `day`x, `day`y)", "b.k"),
    ("vaquita::aj(a, b, `day`sym`time, direction='nearest', tolerance=4)", "y"),
    ("aj(a, (select * from b where y > 3), `day`sym`time)", "y"),
    ("aj((select * from a where k < 6 order by x), b, `sym`time)", "y"),
    ("wj(a, b, -9:3, <[sum(y) as y, count(k) as seen]>, `day`sym`time)", "y"),
    ("pwj(a, b, -4:0, <max(y) - x as y>, `sym`time)", "y"),
    ("wj(a, b, 0:0, <sum(y) as y>, `day`sym`time)", "y"),
    ("a right join b on a.day = b.day and a.time = b.time", "y"),
    ("a left join b on a.day = b.day and a.k = b.k and y > x", "y"),
    ("a inner join b on a.sym = b.sym and a.k + 1 = b.k and y > 6", "y"),
    ("lj(a, d, `k)", "w"),
    ("ej(a, few, `sym)", "u"),
    ("ej(few, a, `sym`k)", "u"),
    ("lj(ej(few, a, `sym`k), d, `k)", "w"),
    ("ej(lj(few, d, `k), a, `sym)", "w"),
    ("lj(aj(a, b, `day`sym`time), d, `k)", "w + y"),
    ("(select *, x * 2 as y from a where k != 3)", "y"),
    ("(select *, cumsum(k) as y from a)", "y"),
    ("(select *, cumsum(x) as y from a context by sym csort time)", "y"),
    ("(select * from a context by day, sym csort x desc limit 2)", "k"),
    ("(select top 40 * from a order by x desc)", "k"),
    ("(select distinct day, sym, time, k, x, note from a)", "k"),
    (
        "(select first(time) as time, max(k) as k, sum(x) as x, last(note) as note from a group by day, sym)",
        "k",
    ),
];

/// Joins that `where` makes, and what it must say.
const COMMA_JOINS: &[(&str, &str)] = &[
    ("a, b", "a.day = b.day, a.time = b.time"),
    ("a, b, few", "b.sym = few.sym and a.k = b.k and y > 7"),
];

const CONDITIONS: &[&str] = &[
    "day = 2024.01.02",
    "day >= 2024.01.03",
    "day in 2024.01.01 2024.01.04",
    "sym = `q",
    "sym in `p`s",
    "sym != `r and k < 6",
    "k = 3",
    "k < 4",
    "isNull(k) or x > 5",
    "x between 2.0:7.5",
    "time < 2024.01.02T00:00:00.020",
    "date(time) = 2024.01.03",
    "time in 2024.01.02 2024.01.03",
    "x in 0 10",
    "note like 'a%'",
    "odd(k)",
    "# < 4",
    "# > 2",
    "isNull(#)",
    "x + # > 8",
    "x > avg(x)",
    "deltas(k) > 0",
    "rowNo(k) < 30",
    "k in (select k from few)",
    // The second fails on any row that the first leaves out.
    "note = '12', decimal32(note, 0) > k",
];

/// A select list, and the clauses after `where`.
const SHAPES: &[(&str, &str)] = &[
    ("day, sym, #  as v, note", ""),
    ("x * 2 + k as v, sym", "limit 3, 9"),
    ("time, x, # as v", "order by v desc, time limit 4"),
    ("sym, k", "order by x nulls last, note desc"),
    ("top 2 note, k", "order by note desc, k"),
    ("distinct sym, k", ""),
    ("distinct # as v", "order by v desc"),
    ("count(*), sum(#) as s, min(note), first(x), med(x), nunique(k)", ""),
    ("sum(x) \\ count(#) as v, span(k)", ""),
    ("middle(x), max(#) as m", ""),
    ("sum(#) as s, last(note), round(std(x), 6) as dev", "group by sym"),
    ("count(*) as n, percentile(x, 30), nunique(#) as d", "group by k, sym having n > 1"),
    ("middle(#) as m, span(x) + k as v", "group by k order by max(x) desc, k"),
    ("wavg(x, k), mode(k), first(time)", "group by day, odd(k) as isOdd"),
    ("sum(x)", "cgroup by day order by day"),
    ("sym, time, cumsum(#) as v, x - avg(x) as gap", "context by sym"),
    ("sym, day, mmax(x, 3) as v", "context by day, sym csort time desc having k > 2"),
    ("sym, time, # as v", "context by sym limit -2"),
    ("k, x, note", "context by odd(k) csort x desc, time limit 2"),
    ("k, x", "context by day csort k desc nulls first limit -1"),
    (
        "k, sum(#) over (partition by sym order by time rows between 3 preceding and 1 following) as v",
        "",
    ),
    ("max(#) as v", "pivot by day, k"),
];

fn query(rng: &mut Rng) -> String {
    let (&(mut source, mut other), mut conditions) = (SOURCES.choose(rng).unwrap(), Vec::new());
    if rng.random_ratio(1, 12) {
        let (tables, condition) = *COMMA_JOINS.choose(rng).unwrap();
        (source, other) = (tables, "y");
        conditions.push(condition);
    }
    conditions.extend((0..rng.random_range(0..3)).map(|_| *CONDITIONS.choose(rng).unwrap()));
    let filter = if conditions.is_empty() {
        String::new()
    } else {
        format!("where {}", conditions.join(", "))
    };
    let (list, clauses) = SHAPES.choose(rng).unwrap();
    format!("select {list} from {source} {filter} {clauses}").replace('#', &format!("({other})"))
}

fn queries(seed: u64) -> Vec<String> {
    let mut rng = Rng::seed_from_u64(seed);
    (0..QUERIES).map(|_| query(&mut rng)).collect()
}

/// One line for each query.
fn run(
    scheme: &str,
    then: &str,
    queries: &[String],
    rules_off: &str,
) -> Result<Vec<String>, Failed> {
    let home = tempfile::tempdir()?;
    let lines: Vec<String> =
        queries.iter().map(|query| format!("print(toStdJson({query}))")).collect();
    let script = home.path().join("queries.dos");
    std::fs::write(
        &script,
        format!("{}{then}\n{}", TABLES.replace("SCHEME", scheme), lines.join("\n")),
    )?;
    let mut command = Command::new(env!("CARGO_BIN_EXE_vaquita"));
    let ended = command
        .arg("run")
        .arg("--home")
        .args([home.path(), &script])
        .env("VAQUITA_RULES_OFF", rules_off)
        .output()?;
    if !ended.status.success() {
        return Err(
            format!("without '{rules_off}': {}", String::from_utf8_lossy(&ended.stderr)).into()
        );
    }
    Ok(String::from_utf8(ended.stdout)?.lines().map(String::from).collect())
}

/// The reference is the clauses one by one, on copies of the tables in memory.
fn agree(scheme: usize) -> Result<(), Failed> {
    let (queries, all) = (queries(scheme as u64), RULES.join(","));
    let expected =
        run(SCHEMES[scheme], "a = select * from a; b = select * from b", &queries, &all)?;
    let with_rows = expected.iter().filter(|line| line.len() > 20).count();
    assert!(
        expected.len() == QUERIES && with_rows > QUERIES / 2,
        "only {with_rows} queries have rows"
    );
    let own_rules = RULES.into_iter().skip(scheme).step_by(SCHEMES.len());
    let runs = ["", &all, "hold_in_memory"].into_iter().chain(own_rules).map(|off| ("", off));
    for (then, off) in
        runs.chain([("a = select * from a", ""), ("b = select * from b", "hold_in_memory")])
    {
        let results = run(SCHEMES[scheme], then, &queries, off)?;
        if let Some(at) = (0..QUERIES).find(|&at| results.get(at) != expected.get(at)) {
            let (query, got) = (&queries[at], results.get(at));
            return Err(format!(
                "{then}\nwithout '{off}': {query}\ngave {got:?}\nnot {:?}",
                expected[at]
            )
            .into());
        }
    }
    Ok(())
}

fn partitions_by_day_give_the_same_results() -> Result<(), Failed> {
    agree(0)
}

fn partitions_by_day_and_symbol_give_the_same_results() -> Result<(), Failed> {
    agree(1)
}

fn partitions_in_memory_give_the_same_results() -> Result<(), Failed> {
    agree(2)
}

fn the_queries_use_every_rule_and_way_of_joining() -> Result<(), Failed> {
    let mut queries = queries(0);
    queries.push("select w from d where k = 3".into());
    for query in &mut queries {
        *query = query.replacen("select", "select [HINT_EXPLAIN]", 1);
    }
    let plans =
        [run(SCHEMES[0], "", &queries, "")?, run(SCHEMES[0], "", &queries, "hold_in_memory")?];
    let plans = plans.concat().concat();
    let ways = ["pairwise", "one side held", "read in parts", "buckets on disk"];
    match RULES.iter().chain(&ways).find(|name| !plans.contains(**name)) {
        Some(name) => Err(format!("no query uses {name}").into()),
        None => Ok(()),
    }
}

pub fn trials() -> Vec<Trial> {
    crate::named![
        partitions_by_day_give_the_same_results,
        partitions_by_day_and_symbol_give_the_same_results,
        partitions_in_memory_give_the_same_results,
        the_queries_use_every_rule_and_way_of_joining
    ]
}
