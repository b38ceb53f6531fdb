"""DuckDB: in-memory tables with ENUM keys, results left in a temporary table."""

from functools import partial

import duckdb

from ...workloads import WORKLOADS
from .. import Job, Jobs, files
from . import CODED

TRADES, QUOTES = (f"read_parquet('{name}-by-day/*/*.parquet', hive_partitioning=true)" for name in ("trades", "quotes"))
AS_OF = f"select time, price, bid from {TRADES} t asof left join {QUOTES} q using (day, sym, time)"
ON_FILES = {
    "db-pruned": f"select time, price from {TRADES} where day = '2024-01-05' and sym = 'S0042'",
    "db-aggregate": f"select sym, sum(qty), avg(price) from {TRADES} group by sym",
    "db-aj": AS_OF,
    "db-aj-day": f"{AS_OF} where day = '2024-01-05'",
    "parquet-load": "from 'trades.parquet'",
}
# Every other query has the same text as vaquita's.
TRANSLATED = {
    "group-q6": "select id4, id5, median(v3), stddev(v3) from groups group by id4, id5",
    "group-q8": "select id6, unnest(max(v3, 2)) from groups group by id6",
    "latest-by-key": "select sym, max(time), arg_max(price, time) from trades group by sym",
    "context-rank": "select time, rank() over (partition by sym order by price) - 1 from trades",
    "text-functions": (
        "select upper(substr(ref, 14, 4)) || ':' || left(ref, 3), strlen(replace(ref, 'acct', 'a')) from orders"
    ),
    "time-fields": "select year(time), month(time), hour(time), dayofweek(time), date_trunc('month', time) from orders",
    "time-parse": "select stamp::timestamp from orders",
}


def connect(*tables: str) -> duckdb.DuckDBPyConnection:
    """Coded columns of one name share an ENUM."""
    db = duckdb.connect(config={"autoinstall_known_extensions": False})
    db.execute("set enable_progress_bar = false")
    schemas = {name: db.execute(f"describe from '{name}.parquet'").fetchall() for name in tables}
    coded = {name: [c for c, kind, *_ in schemas[name] if c in CODED and kind == "VARCHAR"] for name in tables}
    for column in set[str]().union(*coded.values()):
        values = " union ".join(f"select {column} from '{name}.parquet'" for name in tables if column in coded[name])
        db.execute(f"create type {column}_t as enum (select distinct * from ({values}) order by 1)")
    for name in tables:
        casts = ", ".join(f"{column}::{column}_t as {column}" for column in coded[name])
        db.execute(f"create table {name} as select * {casts and f'replace ({casts})'} from '{name}.parquet'")
    return db


def query(sql: str, *tables: str) -> Job:
    db = connect(*tables)
    return Job(lambda: db.execute(f"create or replace temp table answer as {sql}"), lambda _: db.sql("from answer"))


def save(kind: str) -> Job:
    db = connect("trades")
    return files.writer(
        lambda folder: db.execute(f"copy (from trades) to '{folder}/out.{kind}' (format {kind})"),
        lambda folder: db.sql(f"from '{folder}/out.{kind}'"),
    )


JOBS: Jobs = {
    **{
        name: partial(query, TRANSLATED.get(name, workload.timed.removeprefix("result = ")), *workload.tables.split())
        for name, workload in WORKLOADS.items()
        if workload.data == "tables" and "duckdb" in workload.peers
    },
    **{name: partial(query, sql) for name, sql in ON_FILES.items()},
    "parquet-save": partial(save, "parquet"),
    "csv-save": partial(save, "csv"),
}
