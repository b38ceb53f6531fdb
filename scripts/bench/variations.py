#!/usr/bin/env python3
"""Times vaquita against itself: what a small change to a script costs, and queries under a limit on memory."""

import argparse
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

FACTOR = "result = rowRank(mcorr(m, mrank(m, true, 9), 10) - mstd(m, 20), percent=true)"
PANELS = {
    "DOUBLE": "rand(100.0, 250:4000)",
    "FLOAT": "float(rand(100.0, 250:4000))",
    "INT": "rand(10000, 250:4000)",
    "A tenth null": "iif(rand(10, 1000000) == 0, NULL, rand(100.0, 1000000)) $ 250:4000",
    "10,000 days by 100 stocks": "rand(100.0, 10000:100)",
    "Ten times the stocks": "rand(100.0, 250:40000)",
}

LOOP = """
    def clip(x) {{ if (x > 500) return 500; return x }}
    def work(v, m, t, d, f, half) {{
        s = 0.0
        for (i in 0:1000000) s += {} * half + 1
        return s
    }}
    v = rand(1000, 1000); m = matrix(v); t = table(v as x); d = dict(0..999, v); half = {}
"""
TERMS = {
    "A read of a vector": "v[i % 1000]",
    "`sqrt`": "sqrt(i % 1000)",
    "`max`": "max(i % 1000, 5)",
    "`size`": "(i % size(v))",
    "A read of a matrix": "m[i % 1000, 0]",
    "A read of a table": "t.x[i % 1000]",
    "A call of a script function with a branch": "clip(i % 1000)",
    "A read of a dictionary": "d[i % 1000]",
    "A call of a function in a variable": "f(i % 1000)",
}
OPERANDS = {"A FLOAT operand": "0.5f", "A SHORT operand": "2h", "A DECIMAL operand": "decimal64(0.5, 2)"}
RECURSION = "def fib(n, v) {{ if (n < 2) return {}; return fib(n - 1, v) + fib(n - 2, v) }}; v = 0 1"

TICKS = """
    def ticks(rows, keys) {{
        syms = symbol("S" + string(1..keys))
        time = 2024.03.01T09:30:00.000 + 0..(rows - 1)
        return table(time, rand(syms, rows) as sym, rand(100.0, rows) as price, rand(100, rows) as qty)
    }}
    def cutUp(rows, size): loop(at -> rows[at:(at + size)], size * 0..(rows.rows() / size - 1))
    def feed(mutable target, batches) {{ for (batch in batches) target.append!(batch) }}
    def gap(price): price - mavg(price, 20)
    def signalEngine(source, output, metric) {{
        return createReactiveStateEngine("signals", [<time>, metric, <cumsum(qty)>], source, output, `sym)
    }}
    def barEngine(source, output) {{
        return createTimeSeriesEngine("bars", 60000, 60000, <[avg(gap), last(total)]>, source, output, `time, , `sym)
    }}
    rows = ticks({}, {})
    trades = streamTable(1:0, `time`sym`price`qty, [TIMESTAMP, SYMBOL, DOUBLE, INT])
    signals = table(1:0, `sym`time`gap`total, [SYMBOL, TIMESTAMP, DOUBLE, LONG])
    bars = streamTable(1:0, `time`sym`gap`total, [TIMESTAMP, SYMBOL, DOUBLE, LONG])
    metric = <price - mavg(price, 20)>
"""
SIGNALS = "engine = signalEngine(trades, signals, metric)\n"
CHAIN = "engine = signalEngine(trades, barEngine(signals, bars), metric)\n"
APART = """
    feed(signalEngine(trades, signals, metric), batches); dropStreamEngine("signals")
    middle = cutUp(signals, 1000); second = barEngine(signals, bars)
    engine = signalEngine(trades, signals[0:0], metric)
"""
PERSISTED = """
    enableTableShareAndPersistence(trades, `input, cacheSize=1000000)
    enableTableShareAndPersistence(bars, `output, cacheSize=1000000)
"""
SINGLE_ROWS = """
    def feedRows(left, right, rows) {
        time, sym, price, qty = rows.values()
        for (i in 0:size(time)) tableInsert((i % 5 == 0) ? left : right, time[i], sym[i], price[i], qty[i])
    }
    share trades as input
    share streamTable(rows[0:0]) as quotes
"""
AS_OF = """
    priced = table(1:0, `time`sym`price`bid, [TIMESTAMP, SYMBOL, DOUBLE, DOUBLE])
    engine = createAsofJoinEngine("pricing", input, quotes, priced, <[input.price, quotes.price]>, `sym, `time)
    left, right = getLeftStream(engine), getRightStream(engine)
"""

DATABASE = """
    db = database("dfs://ticks", VALUE, [2024.03.01])
    syms = symbol("S" + string(1..3000))
    def day(date, syms, rows) {
        time = 09:30:00.000 + sort(rand(23400000, rows))
        return table(take(date, rows) as date, date.concatDateTime(time) as time, rand(syms, rows) as sym)
    }
    for (date in 2024.03.01 + 0..21) {
        trades = day(date, syms, 900000) join table(rand(100.0, 900000) as price, rand(100, 900000) as qty)
        quotes = day(date, syms, 3600000) join table(rand(100.0, 3600000) as bid, rand(100.0, 3600000) as ask)
        for (name in `trades`quotes) {
            if (!existsTable("dfs://ticks", name)) db.createPartitionedTable(objByName(name), name, `date)
            loadTable(db, name).append!(objByName(name))
        }
    }
"""
STORED = 'trades = loadTable("dfs://ticks", `trades); quotes = loadTable("dfs://ticks", `quotes)'
# Each gives one row, rounded, since sums by buckets are added in another order.
QUERIES = {
    "`aj` on date, symbol and time": "select round(avg(price - bid), 6) from aj(trades, quotes, `date`sym`time)",
    "`aj` on symbol and time": "select round(avg(price - bid), 6) from aj(trades, quotes, `sym`time)",
    "`wj` of a minute, on date, symbol and time": (
        "select round(avg(low), 6) from wj(trades, quotes, -60000:0, <min(bid) as low>, `date`sym`time)"
    ),
    "`med` for each symbol": "select round(avg(m), 6) from (select med(bid) as m from quotes group by sym)",
    "`mavg` with `context by`": "select round(avg(m), 6) from (select mavg(bid, 20) as m from quotes context by sym)",
    "`order by` a price": "select round(avg(ask), 6) from (select sym, bid, ask from quotes order by bid)",
}


class Run(NamedTuple):
    output: str
    ms: float
    peak_mib: int


class Timer:
    def __init__(self, binary: str) -> None:
        self.binary = binary

    def run(self, home: str, setup: str, work: str, *options: str, passes: int = 1) -> Run:
        """Does the work several times in one process, and keeps the best time."""
        timed = f"started = now(true)\n{work}\ntimes.append!(now(true) - started)\n"
        script = Path(home, "timed.dos")
        script.write_text(f"setRandomSeed(1)\n{setup}\ntimes = array(LONG)\n{timed * passes}print(min(times))\n")
        command = [self.binary, "run", "--quiet", "--home", home, *options, str(script)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            assert process.stdout
            output, _, nanos = process.stdout.read().rstrip().rpartition("\n")
            _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            raise SystemExit(f"this failed: {work}")
        return Run(output, int(nanos) / 1e6, usage.ru_maxrss // 1024)

    def ms(self, setup: str, work: str, *options: str, passes: int = 1, processes: int = 1) -> float:
        times = []
        for _ in range(processes):
            with tempfile.TemporaryDirectory() as home:
                times.append(self.run(home, setup, work, *options, passes=passes).ms)
        return min(times)


def factor(timer: Timer) -> Iterator[str]:
    for title, panel in PANELS.items():
        yield f"{title} | {timer.ms(f'm = {panel}', FACTOR, passes=3):.0f} ms"


def code(timer: Timer) -> Iterator[str]:
    def loop(term: str = "(i % 1000)", operand: str = "0.5") -> float:
        return timer.ms(LOOP.format(term, operand), "work(v, m, t, d, abs, half)", passes=20)

    def recursion(leaf: str) -> float:
        return timer.ms(RECURSION.format(leaf), "fib(30, v)", passes=20)

    turn, whole = loop(), recursion("n")
    yield f"Operators only | {turn:.0f} ns a turn, and {whole:.0f} ms for the recursion"
    for title, term in TERMS.items():
        yield f"{title} | {loop(term) / turn:.1f}x"
    for title, operand in OPERANDS.items():
        yield f"{title} | {loop(operand=operand) / turn:.1f}x"
    for leaf in ["v[n]", "abs(n)"]:
        yield f"`{leaf}` in the recursion | {recursion(leaf) / whole:.1f}x"


def pipelines(timer: Timer) -> Iterator[str]:
    def batches(setup: str, work: str = "feed(engine, batches)") -> float:
        return timer.ms(f"{TICKS.format(2_000_000, 1000)}batches = cutUp(rows, 1000)\n{setup}", work, processes=5)

    def rows(setup: str, left: str, right: str) -> float:
        setup = TICKS.format(300_000, 1000) + SINGLE_ROWS + setup
        return timer.ms(setup, f"feedRows({left}, {right}, rows)", processes=5)

    def subscribe(table: str, handler: str) -> str:
        return f"subscribeTable(tableName=`{table}, actionName=`feed, handler={handler}, msgAsTable=true)\n"

    yield f"A plain `def` | {batches(f'metric = <gap(price)>; {SIGNALS}') / batches(SIGNALS):.2f}x"
    apart = batches(APART, "feed(engine, batches); feed(second, middle)")
    yield f"A time-series engine downstream | {batches(CHAIN) / apart:.2f}x"
    through = rows(SIGNALS + subscribe("input", "engine"), "input", "input")
    yield f"A stream table | {through / rows(SIGNALS, 'engine', 'engine'):.2f}x"
    through = rows(AS_OF + subscribe("input", "left") + subscribe("quotes", "right"), "input", "quotes")
    yield f"Stream tables before an as-of engine | {through / rows(AS_OF, 'left', 'right'):.2f}x"
    for keys in [1000, 100_000]:
        setup = f"{TICKS.format(20_000_000, keys)}batches = cutUp(rows, 1000){PERSISTED}{CHAIN}"
        setup += subscribe("input", "engine")
        plain, kept = (
            timer.ms(setup, "feed(input, batches)", *options, processes=3) for options in [[], ["--checkpoint=1s"]]
        )
        yield f"`--checkpoint 1s`, with {keys:,} keys | {kept / plain:.2f}x"


def memory(timer: Timer) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as home:
        timer.run(home, DATABASE, "")
        for title, query in QUERIES.items():
            free, held = (
                timer.run(home, STORED, f"print({query})", *options) for options in [[], ["--max-memory=300M"]]
            )
            if free.output != held.output:
                raise SystemExit(f"{title} differs with the limit:\n{free.output}\n{held.output}")
            yield f"{title} | {free.ms / 1000:.1f} s | {held.ms / 1000:.1f} s | {free.peak_mib:,} | {held.peak_mib:,}"


def main() -> None:
    groups = {group.__name__: group for group in [factor, code, pipelines, memory]}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", required=True, help="the vaquita to time")
    parser.add_argument("--only", choices=groups, help="one group")
    options = parser.parse_args()
    for name in [options.only] if options.only else groups:
        print(f"\n{name}")
        for row in groups[name](Timer(options.bin)):
            print(f"| {row} |", flush=True)


if __name__ == "__main__":
    main()
