"""DuckDB: in-memory tables with ENUM symbols, results materialised as Arrow."""

from functools import partial

import duckdb

from .. import Job, Jobs, files
from . import KEYS, SHAPE, TRADE_COLUMNS

KEY = ", ".join(KEYS)
SAME_KEY = " and ".join(f"t.{name} = q.{name}" for name in KEYS)
ASOF = f"""
    select t.time, {", ".join(f"t.{name}" for name in KEYS)}, price, bid, ask, abs(price - (bid + ask) / 2) as spread
    from trades t asof left join quotes q on {SAME_KEY} and t.time >= q.time
"""
BARS = f"""
    select {KEY}, time_bucket(interval 1 minute, ticks.time) as time,
           arg_min(price, ticks.time) as open, max(price) as high, min(price) as low,
           arg_max(price, ticks.time) as close, sum(qty)::bigint as volume
    from ticks group by all
"""
MOVING_AVERAGE = f"""
    select time, {KEY}, case when row_number() over w >= 20 then avg(price) over w end as average
    from ticks window w as (partition by {KEY} order by time rows 19 preceding)
"""
NOTIONAL = "select time, sym, price * qty as notional from ticks where qty >= 500 and price > 100"
CSV_COLUMNS = {"time": "timestamp", **dict.fromkeys(KEYS, "varchar"), "price": "double", "qty": "integer"}
CSV_LOAD = f"from read_csv('trades.csv', header = true, auto_detect = false, columns = {CSV_COLUMNS})"


def connect(*tables: str) -> duckdb.DuckDBPyConnection:
    db = duckdb.connect()
    db.execute("set enable_progress_bar = false")
    for key in KEYS:
        values = f"enum (select distinct {key} from 'keys.parquet')" if SHAPE.encoded else "varchar"
        db.execute(f"create type {key}_type as {values}")
    casts = ", ".join(f"{key}::{key}_type as {key}" for key in KEYS)
    for name in tables:
        source = f"select * replace ({casts}) from '{name}.parquet'"
        db.execute(f"create table {name} as {source}")
    db.execute("set preserve_insertion_order = false")
    return db


def query(sql: str, *tables: str) -> Job:
    db = connect(*tables)
    return Job(lambda: db.execute(sql).to_arrow_table())


def db_write() -> Job:
    db = connect("trades")
    db.execute("create table parted as select *, hour(time) as part from trades")
    return files.synced_partitions(
        lambda folder: db.execute(f"copy parted to '{folder}' (format parquet, partition_by (part))"), TRADE_COLUMNS
    )


JOBS: Jobs = {
    "asof-bulk": partial(query, ASOF, "trades", "quotes"),
    "sql-aj": partial(query, ASOF, "trades", "quotes"),
    "sql-group": partial(query, BARS, "ticks"),
    "sql-context": partial(query, MOVING_AVERAGE, "ticks"),
    "sql-filter": partial(query, NOTIONAL, "ticks"),
    "csv-load": partial(query, CSV_LOAD),
    "db-write": db_write,
}
