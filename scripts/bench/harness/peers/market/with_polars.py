"""Polars: Enum symbols, sorted flags, and whichever engine is faster for the query."""

import polars as pl

from .. import Job, Jobs, files
from . import KEYS, SHAPE, TRADE_COLUMNS

PRICE = pl.col("price")
QTY = pl.col("qty")
AVERAGE = PRICE.rolling_mean(20).over(KEYS)


def _load(name: str) -> pl.LazyFrame:
    scan = pl.scan_parquet(f"{name}.parquet")
    if SHAPE.encoded:
        keys = pl.read_parquet("keys.parquet")
        scan = scan.cast({key: pl.Enum(keys[key].unique(maintain_order=True)) for key in KEYS})
    table = scan.collect().rechunk()
    return (table.set_sorted("time") if SHAPE.order == "time" else table).lazy()


def asof() -> Job:
    spread = (PRICE - (pl.col("bid") + pl.col("ask")) / 2).abs()
    query = (
        _load("trades")
        .join_asof(_load("quotes"), on="time", by=KEYS, check_sortedness=False)
        .select("time", *KEYS, "price", "bid", "ask", spread=spread)
    )
    return Job(lambda: query.collect(engine="in-memory"))


def bars() -> Job:
    query = (
        _load("ticks")
        .group_by(*KEYS, pl.col("time").dt.truncate("1m"))
        .agg(
            open=PRICE.first(),
            high=PRICE.max(),
            low=PRICE.min(),
            close=PRICE.last(),
            volume=QTY.sum(),
        )
    )
    return Job(lambda: query.collect(engine="streaming"))


def moving_average() -> Job:
    query = _load("ticks").select("time", *KEYS, average=AVERAGE)
    return Job(lambda: query.collect(engine="streaming"))


def running() -> Job:
    query = _load("ticks").select("time", *KEYS, average=AVERAGE, volume=QTY.cast(pl.Int64).cum_sum().over(KEYS))
    return Job(lambda: query.collect(engine="streaming"))


def notional() -> Job:
    query = _load("ticks").filter(QTY >= 500, PRICE > 100).select("time", "sym", notional=PRICE * QTY)
    return Job(lambda: query.collect(engine="streaming"))


def csv_load() -> Job:
    schema = pl.Schema({"time": pl.String, **dict.fromkeys(KEYS, pl.String), "price": pl.Float64, "qty": pl.Int32})
    # A fixed-width format (`.%3f`, not `%.3f`) is several times faster than the reader's parser.
    time = pl.col("time").str.to_datetime("%Y-%m-%dT%H:%M:%S.%3f", time_unit="ms")
    query = pl.scan_csv("trades.csv", schema=schema).with_columns(time)
    return Job(lambda: query.collect(engine="streaming"))


def db_write() -> Job:
    trades = _load("trades").with_columns(part=pl.col("time").dt.hour()).collect()
    return files.synced_partitions(
        lambda folder: trades.write_parquet(folder, partition_by="part", compression="snappy"), TRADE_COLUMNS
    )


JOBS: Jobs = {
    "asof-bulk": asof,
    "asof-stream": asof,
    "reactive-state": running,
    "time-series": bars,
    "sql-aj": asof,
    "sql-group": bars,
    "sql-context": moving_average,
    "sql-filter": notional,
    "csv-load": csv_load,
    "db-write": db_write,
}
