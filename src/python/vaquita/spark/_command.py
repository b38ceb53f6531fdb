"""The Spark session behind `vaquita --spark MASTER`."""

import os
import shutil
import sys

from pyspark import SparkContext
from pyspark.find_spark_home import _find_spark_home
from pyspark.sql import SparkSession

from .. import _native
from .._error import Error
from . import _rounds

ON_LOOPBACK = {
    "spark.ui.enabled": "false",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
}


def start(master: str, rounds: _native.Rounds) -> None:
    """Other settings come from Spark's own `spark-defaults.conf`."""
    if "JAVA_HOME" not in os.environ and shutil.which("java") is None:
        raise Error("Spark needs Java 17 or later: install it, or set JAVA_HOME")
    settings = {"spark.ui.showConsoleProgress": "false", "spark.log.level": "ERROR"}
    # A real cluster's workers have their own Python, and need an address that they can reach.
    if master.startswith("local"):
        settings |= ON_LOOPBACK
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        os.environ.setdefault("SPARK_LOCAL_HOSTNAME", "127.0.0.1")
        os.environ.setdefault("SPARK_HOME", _find_spark_home())
        os.environ.setdefault("SPARK_SCALA_VERSION", "2.13")
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    try:
        spark = SparkSession.builder.master(master).appName("vaquita").config(map=dict(settings)).getOrCreate()
    except Exception as failure:
        java = getattr(failure, "java_exception", None)
        raise Error(f"Spark cannot start on '{master}': {java.getMessage() if java else failure}") from None
    _rounds.serve(spark.sparkContext, rounds, lambda: True)


def stop() -> None:
    """Left to end with this process, a local cluster would try to replace its executors, and complain."""
    if context := SparkContext._active_spark_context:
        context.setLogLevel("OFF")
        context.stop()
