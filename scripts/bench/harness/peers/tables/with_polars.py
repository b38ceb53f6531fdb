"""Polars: its in-memory engine for tables in memory, and its own choice for files."""

from collections.abc import Callable
from datetime import date
from functools import partial
from pathlib import Path

import polars as pl

from .. import Job, Jobs, files
from .frames import frame
from .polars_queries import Query, jobs

DAY = date(2024, 1, 5)


def stored(tables: str, query: Query) -> Job:
    folders = [f"{name}-by-day" for name in tables.split()]
    return Job(lambda: query(*(pl.scan_parquet(folder, hive_partitioning=True) for folder in folders)).collect())


def as_of(trades: pl.LazyFrame, quotes: pl.LazyFrame) -> pl.LazyFrame:
    return trades.join_asof(quotes, on="time", by=["day", "sym"], check_sortedness=False).select("time", "price", "bid")


def save(write: Callable[[pl.DataFrame, Path], object], read: Callable[[Path], pl.DataFrame]) -> Job:
    trades = frame("trades")
    return files.writer(lambda folder: write(trades, folder / "out"), lambda folder: read(folder / "out"))


JOBS: Jobs = {
    **jobs("in-memory"),
    "db-pruned": lambda: stored("trades", lambda t: t.filter(day=DAY, sym="S0042").select("time", "price")),
    "db-aggregate": lambda: stored("trades", lambda t: t.group_by("sym").agg(pl.sum("qty"), pl.mean("price"))),
    "db-aj": lambda: stored("trades quotes", as_of),
    "db-aj-day": lambda: stored("trades quotes", lambda t, q: as_of(t.filter(day=DAY), q.filter(day=DAY))),
    "parquet-load": lambda: Job(lambda: pl.read_parquet("trades.parquet")),
    "parquet-save": lambda: save(lambda t, path: t.write_parquet(path, compression="snappy"), pl.read_parquet),
    "csv-save": lambda: save(pl.DataFrame.write_csv, partial(pl.read_csv, try_parse_dates=True)),
}
