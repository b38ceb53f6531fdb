"""Measures vaquita on a local Spark cluster: rows a second, the cost of a task, and the as-of pipeline beside pandas.

Install an optimised wheel first, with its extra `spark`. Run it once for each number of executors.
"""

import argparse
import os
import pathlib
import sys
import tempfile
import time
from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyspark
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

import vaquita.spark

PIPELINE = """
    share streamTable(1:0, `time`sym`price`qty, [TIMESTAMP, SYMBOL, DOUBLE, DOUBLE]) as trades
    share streamTable(1:0, `time`sym`bid`ask, [TIMESTAMP, SYMBOL, DOUBLE, DOUBLE]) as quotes
    share streamTable(1:0, `time`sym`price`qty`bid`ask, [TIMESTAMP, SYMBOL, DOUBLE, DOUBLE, DOUBLE, DOUBLE]) as priced
    engine = createAsofJoinEngine(`pricing, trades, quotes, priced, <[price, qty, bid, ask]>, `sym, `time)
    subscribeTable(, `trades, `left, 0, appendForJoin{engine, true}, true)
    subscribeTable(, `quotes, `right, 0, appendForJoin{engine, false}, true)
"""
PRICED = "time timestamp_ntz, sym string, price double, qty double, bid double, ask double"
STORE = """
    def store(name, mutable rows) {
        db = database("dfs://ticks", VALUE, [2024.03.04])
        replaceColumn!(rows, `sym, symbol(rows.sym))
        if (!existsTable("dfs://ticks", name)) db.createPartitionedTable(rows, name, `time)
        loadTable(db, name).append!(rows)
    }
"""
BY_DAY = """
    def costOf(trades) {
        day = date(trades.time[0])
        quotes = select * from loadTable("dfs://ticks", `quotes) where date(time) = day
        return exec sum(abs(price - (bid + ask) / 2) * qty) from aj(trades, quotes, `sym`time)
    }
    mr(sqlDS(<select * from loadTable("dfs://ticks", `trades)>), costOf, add)
"""
COLUMNS = {"trades": ["price", "qty"], "quotes": ["bid", "ask"]}
DAY_MILLIS = 23_400_000


def best_seconds(work: Callable[[], object], passes: int) -> float:
    """The first pass, which warms the JVM, is not counted."""
    times = []
    for _ in range(passes + 1):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times[1:])


def write_ticks(folder: pathlib.Path, days: int, rows: dict[str, int], keys: int) -> None:
    """Each day as a Parquet file for Spark, and as a partition of a database."""
    random, names = np.random.default_rng(1), pa.array([f"S{key:05}" for key in range(keys)])
    with vaquita.Session(home=folder / "home") as session:
        session.run(STORE)
        for name, columns in COLUMNS.items():
            (folder / name).mkdir()
            for day in range(days):
                # Quotes of one time would leave the peer free to take either.
                times = np.sort(random.choice(DAY_MILLIS, rows[name], replace=False))
                table = pa.table(
                    {
                        "time": np.datetime64("2024-03-04T09:30", "ms") + day * 86_400_000 + times,
                        "sym": names.take(random.integers(0, keys, rows[name])),
                        **{column: random.integers(1, 9999, rows[name]) / 8 for column in columns},
                    }
                )
                pq.write_table(table, folder / name / f"{day}.parquet", coerce_timestamps="us")
                session.run("store", name, table)


def start(executors: int, folder: pathlib.Path) -> SparkSession:
    os.environ.update(
        SPARK_LOCAL_IP="127.0.0.1",
        SPARK_LOCAL_HOSTNAME="127.0.0.1",
        SPARK_SCALA_VERSION="2.13",
        SPARK_HOME=os.path.dirname(pyspark.__file__),
        PYSPARK_PYTHON=sys.executable,
    )
    builder = SparkSession.builder.master(f"local-cluster[{executors},1,4096]")
    for name, value in {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.executor.memory": "4g",
        "spark.local.dir": str(folder / "spark"),
        "spark.scheduler.minRegisteredResourcesRatio": "1",
        "spark.cores.max": str(executors),
        "spark.sql.shuffle.partitions": "4",
    }.items():
        builder = builder.config(name, value)
    return builder.getOrCreate()


def with_pandas(inputs: dict[str, DataFrame], buckets: int | None) -> DataFrame:
    """A group for each key, or for each bucket of keys."""

    def join(trades: pd.DataFrame, quotes: pd.DataFrame) -> pd.DataFrame:
        trades, quotes = trades.sort_values("time"), quotes.sort_values("time")
        if buckets is None:
            joined = pd.merge_asof(trades, quotes.drop(columns="sym"), on="time")
        else:
            joined = pd.merge_asof(trades, quotes, on="time", by="sym")
        # Spark cannot take back text that pandas holds in several pieces.
        return joined.astype({"sym": object})

    key = F.col("sym") if buckets is None else F.pmod(F.hash("sym"), buckets)
    return inputs["trades"].groupBy(key).cogroup(inputs["quotes"].groupBy(key)).applyInPandas(join, PRICED)


def compare_joins(spark: SparkSession, folder: pathlib.Path, passes: int) -> dict[str, float]:
    inputs = {name: spark.read.parquet(str(folder / name)) for name in COLUMNS}
    joins: dict[str, Callable[[], DataFrame]] = {
        "applyInPandas, by key": lambda: with_pandas(inputs, None),
        "applyInPandas, 32 buckets": lambda: with_pandas(inputs, 32),
        # Last, so that the peers have the session's own settings.
        "pipeline": lambda: vaquita.spark.pipeline(PIPELINE, inputs, "priced", "sym", "time"),
    }
    digests, times = set(), {}
    for name, make in joins.items():
        joined = make()
        digests.add(joined.agg(F.count("*"), F.bit_xor(F.xxhash64("*"))).first())
        times[name] = best_seconds(joined.write.format("noop").mode("append").save, passes)
    if len(digests) > 1:
        raise SystemExit("failed: the joins differ")
    return times


def stream_seconds(spark: SparkSession, folder: pathlib.Path) -> float:
    """The quickest micro-batch, each of which has one day."""
    inputs = {
        name: spark.readStream.schema(spark.read.parquet(str(folder / name)).schema)
        .option("maxFilesPerTrigger", 1)
        .parquet(str(folder / name))
        for name in COLUMNS
    }
    sink = vaquita.spark.pipeline(PIPELINE, inputs, "priced", "sym", "time").writeStream.format("noop")
    query = sink.option("checkpointLocation", str(folder / "state")).trigger(availableNow=True).start()
    query.awaitTermination()
    return (
        float(min(batch.durationMs["triggerExecution"] for batch in query.recentProgress if batch.numInputRows)) / 1000
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--executors", type=int, default=2)
    parser.add_argument("--days", type=int, default=4)
    parser.add_argument("--trades", type=int, default=500_000, help="rows a day")
    parser.add_argument("--quotes", type=int, default=2_000_000, help="rows a day")
    parser.add_argument("--keys", type=int, default=1000)
    parser.add_argument("--passes", type=int, default=2)
    options = parser.parse_args()
    rows, passes = options.days * (options.trades + options.quotes), options.passes

    def show(name: str, seconds: float, rows: int = rows) -> None:
        print(f"{name:28} {seconds:7.2f} s {rows / seconds / 1e6:7.2f} M rows/s", flush=True)

    with tempfile.TemporaryDirectory() as temporary:
        folder = pathlib.Path(temporary)
        write_ticks(folder, options.days, {"trades": options.trades, "quotes": options.quotes}, options.keys)
        with vaquita.Session(home=folder / "home") as alone:
            expected = alone.run(BY_DAY)
            show("mr, one process", best_seconds(lambda: alone.run(BY_DAY), passes))
        spark = start(options.executors, folder)
        with vaquita.spark.Session(spark, home=folder / "home") as session:
            if session.run(BY_DAY) != expected:
                raise SystemExit("failed: mr differs")
            one, many = (best_seconds(lambda n=n: session.run(f"ploop(abs, 1..{n})"), 10) for n in (1, 32))  # type: ignore[misc]
            print(f"a call of one task {one * 1000:.0f} ms; each task {many / 32 * options.executors * 1000:.0f} ms")
            show("mr", best_seconds(lambda: session.run(BY_DAY), passes))
        for name, seconds in compare_joins(spark, folder, passes).items():
            show(name, seconds)
        show("streaming pipeline, a day", stream_seconds(spark, folder), rows // options.days)
        spark.sparkContext.setLogLevel("OFF")
        spark.stop()


if __name__ == "__main__":
    main()
