"""SQL on tables in memory: the H2O db-benchmark's questions, and the queries of market data."""

from typing import Any

from ..model import Workload
from .kinds import BOTH_POLARS, query

# The right table, the key and the kind of each H2O join. The peers read this too.
JOINS = {
    "join-q1": ("small", "id1", "inner"),
    "join-q2": ("medium", "id2", "inner"),
    "join-q3": ("medium", "id2", "left"),
    "join-q4": ("medium", "id5", "inner"),
    "join-q5": ("big", "id3", "inner"),
}


def join_text(right: str, key: str, how: str) -> str:
    others = {"small": "id1 id4", "medium": "id1 id2 id4 id5", "big": "id1 id2 id3 id4 id5 id6"}[right].split()
    items = ", ".join(f"{right}.{name} as r{name}" for name in others if name != key)
    return f"select x.*, {items}, v2 from x {how} join {right} on x.{key} = {right}.{key}"


def on_ticks(name: str, sql: str) -> Workload:
    return Workload(name, "market", "ticks", f"result = {sql}", ("polars", "duckdb"))


def group(number: int, keys: str, items: str) -> Workload:
    return query(f"group-q{number}", "groups", f"select {keys}, {items} from groups group by {keys}")


def context(name: str, item: str, **more: Any) -> Workload:
    return query(f"context-{name}", "trades", f"select time, {item} as v from trades context by sym", **more)


WORKLOADS = [
    on_ticks(
        "sql-group",
        "select first(price) as open, max(price) as high, min(price) as low, last(price) as close, sum(qty) as volume "
        "from ticks group by $keys, bar(time, 60000) as barStart",
    ),
    on_ticks("sql-context", "select time, $keys, mavg(price, 20) as average from ticks context by $keys"),
    # The filter keeps about a fifth of the rows.
    on_ticks("sql-filter", "select time, sym, price * qty as notional from ticks where qty >= 500, price > 100"),
    group(1, "id1", "sum(v1)"),
    group(2, "id1, id2", "sum(v1)"),
    group(3, "id3", "sum(v1), avg(v3)"),
    group(4, "id4", "avg(v1), avg(v2), avg(v3)"),
    group(5, "id6", "sum(v1), sum(v2), sum(v3)"),
    group(6, "id4, id5", "med(v3), std(v3)"),
    group(7, "id3", "max(v1) - min(v2) as spread"),
    query("group-q8", "groups", "select id6, v3 from groups context by id6 csort v3 desc limit 2"),
    group(9, "id2, id4", "pow(corr(v1, v2), 2) as r2"),
    group(10, "id1, id2, id3, id4, id5, id6", "sum(v3), count(*)"),
    *(query(name, f"x {right}", join_text(right, key, how)) for name, (right, key, how) in JOINS.items()),
    query("sort-keys", "trades", "select * from trades order by sym, price desc, time", is_ordered=True),
    query("sort-text", "orders", "select ref from orders order by ref", is_ordered=True),
    query("sort-limit", "groups", "select v3 from groups order by v3 desc limit 100", is_ordered=True),
    query("distinct", "trades", "select distinct sym, qty from trades"),
    query("latest-by-key", "trades", "select sym, time, price from trades context by sym limit -1"),
    query(
        "pivot",
        "trades",
        "select avg(price) from trades pivot by bar(time, 60000), sym",
        ("polars+pandas",),
        is_ordered=True,
    ),
    query(
        "window-join",
        "trades quotes",
        "select time, a, b from wj(trades, quotes, -300000:0, <[avg(bid) as a, max(ask) as b]>, `sym`time)",
        BOTH_POLARS,
    ),
    context("rank", "rank(price)"),
    context("cumsum", "cumsum(qty)", peers=BOTH_POLARS),
    context("mcorr", "mcorr(price, qty, 20)", peers=BOTH_POLARS),
    context(
        "user",
        "sharpe(price)",
        peers=BOTH_POLARS,
        setup="def sharpe(p) { change = p / prev(p) - 1; return mavg(change, 20, 20) / mstd(change, 20, 20) }",
    ),
]
