"""The queries on tables in memory that both of Polars' engines run."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import polars as pl
from polars import col

from ...workloads import WORKLOADS
from ...workloads.sql import JOINS
from .. import Job, Jobs
from .frames import frame

# It gets the workload's tables.
Query = Callable[..., pl.LazyFrame]

price, ref, time = col("price"), col("ref"), col("time")
returns = price / price.shift() - 1


def group(keys: str, *aggregates: pl.Expr) -> Query:
    return lambda t: t.group_by(keys.split()).agg(*aggregates)


def join(key: str, how: Any) -> Query:
    return lambda x, other: x.join(other, on=key, how=how)


def context(expression: pl.Expr) -> Query:
    return lambda t: t.select("time", v=expression.over("sym"))


def window_join(trades: pl.LazyFrame, quotes: pl.LazyFrame) -> pl.LazyFrame:
    """Polars has no window join, so the trades go among the quotes as rows without prices."""
    nothing = pl.lit(None, pl.Float64)
    rows = trades.select("time", "sym", bid=nothing, ask=nothing).merge_sorted(quotes, "time")
    window: dict[str, Any] = {"by": "time", "window_size": "5m", "closed": "both"}
    return (
        rows.with_columns(
            a=col("bid").rolling_mean_by(**window).over("sym"), b=col("ask").rolling_max_by(**window).over("sym")
        )
        .filter(col("bid").is_null())
        .select("time", "a", "b")
    )


QUERIES: dict[str, Query] = {
    "group-q1": group("id1", pl.sum("v1")),
    "group-q2": group("id1 id2", pl.sum("v1")),
    "group-q3": group("id3", pl.sum("v1"), pl.mean("v3")),
    "group-q4": group("id4", pl.mean("v1", "v2", "v3")),
    "group-q5": group("id6", pl.sum("v1", "v2", "v3")),
    "group-q6": group("id4 id5", pl.median("v3"), pl.std("v3").alias("s")),
    "group-q7": group("id3", pl.max("v1") - pl.min("v2")),
    "group-q8": lambda t: t.group_by("id6").agg(col("v3").top_k(2)).explode("v3"),
    "group-q9": group("id2 id4", pl.corr("v1", "v2") ** 2),
    "group-q10": group("id1 id2 id3 id4 id5 id6", pl.sum("v3"), pl.len()),
    **{name: join(key, how) for name, (_, key, how) in JOINS.items()},
    "sort-keys": lambda t: t.sort("sym", "price", "time", descending=[False, True, False]),
    "sort-text": lambda t: t.select(ref.sort()),
    "sort-limit": lambda t: t.select("v3").sort("v3", descending=True).head(100),
    "distinct": lambda t: t.select("sym", "qty").unique(),
    "latest-by-key": group("sym", time.last(), price.last()),
    "window-join": window_join,
    "context-rank": context(price.rank("min") - 1),
    "context-cumsum": context(col("qty").cast(pl.Int64).cum_sum()),
    "context-mcorr": context(pl.rolling_corr(price, col("qty").cast(pl.Float64), window_size=20)),
    "context-user": context(returns.rolling_mean(20) / returns.rolling_std(20)),
    "text-like": lambda t: t.select(ref).filter(ref.str.contains("xnys/acct1", literal=True)),
    "text-functions": lambda t: t.select(
        a=ref.str.slice(13, 4).str.to_uppercase() + ":" + ref.str.head(3),
        b=ref.str.replace_all("acct", "a", literal=True).str.len_bytes(),
    ),
    "time-fields": lambda t: t.select(
        y=time.dt.year(),
        m=time.dt.month(),
        h=time.dt.hour(),
        w=time.dt.weekday() % 7,
        b=time.dt.date().dt.truncate("1mo"),
    ),
    "time-parse": lambda t: t.select(
        col("stamp").str.to_datetime("%Y-%m-%d %H:%M:%S%.3f", time_unit="ms", cache=False)
    ),
    "script-aggregate": group("id6", (1 - col("v3") / col("v3").cum_max()).max()),
}


def jobs(engine: Literal["in-memory", "streaming"]) -> Jobs:
    def job(name: str) -> Job:
        frames = [frame(table).lazy() for table in WORKLOADS[name].tables.split()]
        return Job(lambda: QUERIES[name](*frames).collect(engine=engine))

    return {name: partial(job, name) for name in QUERIES}
