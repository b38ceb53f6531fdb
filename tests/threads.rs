//! Long columns take other paths than short ones, on every core. Neither that nor the number of
//! threads may show.

use std::process::Command;

use libtest_mimic::{Failed, Trial};

const SCRIPT: &str = r#"
setRandomSeed(11)
n = 280000
names = symbol("K" + string(0..39))
quotes = table(timestamp(cumsum(rand(3, n))) as time, rand(names, n) as sym,
    rand(100.0, n) as bid, rand(9, n) as size)
trades = table(timestamp(cumsum(rand(5, n / 2))) as time, rand(names, n / 2) as sym,
    rand(100.0, n / 2) as price)
same = def (a, b) { return size(a) == size(b) && all(each(eqObj, a.values(), b.values())) }
byKey = def (query, t, names) {
    return unionAll(loop(query, loop(def (t, name) { return t[t.sym == name] }{t}, names)), false)
}
ordered = sort(names)

filter = def (t) {
    return select time, sym, abs(bid - 50) * size as value from t where size >= 2, bid > 30
}
assert "filter", same(filter(quotes), unionAll(loop(filter,
    [quotes[0:100000], quotes[100000:200000], quotes[200000:n]]), false))

bars = def (t) {
    return select first(bid), last(bid), max(bid), sum(size) from t
        group by sym, bar(time, 500) as start order by sym, start
}
assert "group by", same(bars(quotes), byKey(bars, quotes, ordered))
busy = def (t) { return select sum(size) as s from t group by sym, bar(time, 500) having s > 50 }
assert "group by with having", same(busy(quotes), byKey(busy, quotes, ordered))
sizes = def (t) { return select count(*) from t group by sym, size order by sym, size }
assert "group by values in no order", same(sizes(quotes), byKey(sizes, quotes, ordered))

means = def (t) { return select sym, mavg(bid, 7) from t context by sym }
assert "context by", same(means(quotes), byKey(means, quotes, ordered))

joined = def (quotes, trades) {
    return select time, sym, price, bid, price - bid as cost
        from aj(trades, quotes, `sym`time) order by sym
}
expected = byKey(def (query, quotes, trades) {
    return query(quotes[quotes.sym == trades.sym[0]], trades)
}{joined, quotes}, trades, ordered)
shuffled = trades[shuffle(0..(n / 2 - 1))]
byPrice = def (t) { return select * from t order by price }
assert "aj of shuffled rows", same(byPrice(joined(quotes, shuffled)), byPrice(expected))
groupedQuotes = select * from quotes context by sym
for (right in [quotes, groupedQuotes]) {
    assert "aj", same(joined(right, trades), expected)
    out = table(1:0, expected.colNames(), [TIMESTAMP, SYMBOL, DOUBLE, DOUBLE, DOUBLE])
    engine = createAsofJoinEngine("long", trades, quotes, out,
        <[price, bid, price - bid]>, `sym, `time)
    appendForJoin(engine, true, trades)
    appendForJoin(engine, false, right)
    vaquita::flush(engine)
    dropStreamEngine("long")
    assert "engine", same(expected, select * from out order by sym)
}
panel = reshape(quotes.bid + 1e9, 280:1000)
factor = rowRank(mcorr(panel, mrank(panel, true, 9), 10) - rowAvg(panel), percent=true)
factor *= mstd(panel, 20)
print(gmd5(flatten(factor)), gmd5(wma(quotes.bid, 30)))
print(toStdJson(select sum(bid), std(bid), sum(size) from quotes group by sym))
"#;

fn check() -> Result<(), Failed> {
    let mut outputs = Vec::new();
    for threads in ["1", "2", "5"] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_vaquita"));
        let run = command
            .args(["--quiet", "--eval", SCRIPT])
            .env("RAYON_NUM_THREADS", threads)
            .output()?;
        if !run.status.success() || run.stdout.is_empty() {
            return Err(format!(
                "with {threads} threads: {}",
                String::from_utf8_lossy(&run.stderr)
            )
            .into());
        }
        outputs.push(run.stdout);
    }
    if outputs.iter().all(|output| *output == outputs[0]) {
        Ok(())
    } else {
        Err("the sums differ".into())
    }
}

pub fn trials() -> Vec<Trial> {
    vec![Trial::test("threads::long_columns_give_the_same_results", check)]
}
