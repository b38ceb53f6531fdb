"""A session whose `mr`, `imr`, `ploop` and `peach` run as Spark tasks."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Literal

from pyspark.sql import SparkSession

from .. import _process, _session
from .._error import Error
from .._session import StrPath
from . import _rounds


class Session(_session.Session):
    """A `vaquita.Session` that is the driver of its own tasks. Every worker must see `home` at the same path."""

    __module__ = "vaquita.spark"

    def __init__(
        self,
        spark: SparkSession,
        *,
        clock: Literal["real", "virtual"] = "real",
        home: StrPath | None = None,
        modules: StrPath | Iterable[StrPath] = (),
        max_memory: int | str | None = None,
    ) -> None:
        if type(spark).__module__.startswith("pyspark.sql.connect"):
            raise Error("Spark Connect is not supported: the session must run on Spark's driver")
        if not isinstance(spark, SparkSession):
            raise TypeError(f"spark must be a SparkSession, not {type(spark).__name__}")
        if getattr(spark.sparkContext, "_jsc", None) is None:
            raise Error("the Spark session has been stopped")
        super().__init__(clock=clock, home=home, modules=modules, max_memory=max_memory)
        # The thread must not keep the session alive.
        is_open = functools.partial(_process.is_running, self._interpreter)
        _rounds.serve(spark.sparkContext, self._interpreter.fan_out(), is_open)
