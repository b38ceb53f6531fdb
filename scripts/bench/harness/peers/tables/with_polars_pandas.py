"""Polars groups and pandas unstacks, since Polars' own pivot is slow with a thousand columns."""

from typing import Any

import polars as pl
from polars import col

from .. import Job, Jobs
from .frames import frame


def pivot() -> Job:
    trades = frame("trades")

    def run() -> Any:
        cells = trades.group_by(col("time").dt.truncate("1m"), "sym").agg(col("price").mean())
        return cells.to_pandas().set_index(["time", "sym"])["price"].unstack()

    return Job(run, lambda wide: pl.from_pandas(wide[sorted(wide.columns)].rename(columns=str).reset_index()))


JOBS: Jobs = {"pivot": pivot}
