"""A real cluster of two executor processes on loopback, and the data and the script that its tests share.

As a program, it runs the streaming query in a folder until it is killed.
"""

import os
import pathlib
import sys

import numpy as np
import pyarrow as pa
import pyspark
from pyspark.sql import SparkSession

import vaquita.spark

# The long form has a hundred times the rows.
SCALE = 100 if os.environ.get("VAQUITA_SPARK_LONG") else 1
# Short runs end before the optimising compiler would pay.
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xshare:auto -XX:-UsePerfData"

SCRIPT = """
    share streamTable(1:0, `time`sym`price, [TIMESTAMP, SYMBOL, DOUBLE]) as trades
    share streamTable(1:0, `time`sym`bid, [TIMESTAMP, SYMBOL, DOUBLE]) as quotes
    share streamTable(1:0, `time`sym`price`bid`paid, [TIMESTAMP, SYMBOL, DOUBLE, DOUBLE, DOUBLE]) as priced
    engine = createAsofJoinEngine(`pricing, trades, quotes, priced, <[price, bid, cumsum(price)]>, `sym, `time)
    subscribeTable(, `trades, `left, 0, appendForJoin{engine, true}, true)
    subscribeTable(, `quotes, `right, 0, appendForJoin{engine, false}, true)
"""
VALUES = {"trades": "price", "quotes": "bid"}


def start(folder):
    os.environ.update(
        SPARK_LOCAL_IP="127.0.0.1",
        SPARK_LOCAL_HOSTNAME="127.0.0.1",
        SPARK_SCALA_VERSION="2.13",
        SPARK_HOME=os.path.dirname(pyspark.__file__),
        PYSPARK_PYTHON=sys.executable,
    )
    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": QUICK_JVM,
        "spark.executor.extraJavaOptions": QUICK_JVM,
        "spark.local.dir": str(folder / "spark"),
        "spark.scheduler.minRegisteredResourcesRatio": "1",
        "spark.cores.max": "2",
        "spark.locality.wait": "0",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.session.timeZone": "America/New_York",
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
    }
    return SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings).getOrCreate()


def ticks(minute):
    """One minute of each input, in which many times repeat."""
    random, rows = np.random.default_rng(minute), 2000 * SCALE

    def side(value):
        times = np.datetime64("2024-03-04T09:30", "ms") + minute * 60_000 + np.sort(random.integers(0, 6000, rows)) * 10
        syms = np.char.add("S", random.integers(0, 20, rows).astype(str))
        return pa.table({"time": times.astype("M8[us]"), "sym": syms, value: random.integers(1, 999, rows) / 8})

    return {name: side(value) for name, value in VALUES.items()}


def stream(spark, folder):
    """The query from a folder's input files to its output files, a file of each input at a time."""
    inputs = {
        name: spark.readStream.schema(f"time timestamp_ntz, sym string, {value} double")
        .option("maxFilesPerTrigger", 1)
        .parquet(str(folder / name))
        for name, value in VALUES.items()
    }
    priced = vaquita.spark.pipeline(SCRIPT, inputs, output="priced", key="sym", order=["time"], shards=4)
    return priced.writeStream.format("parquet").options(
        path=str(folder / "out"), checkpointLocation=str(folder / "state")
    )


if __name__ == "__main__":
    own = pathlib.Path(sys.argv[1])
    stream(start(own), own).start().awaitTermination()
