"""Exact, order-independent (rows, checksum) pairs; the `.dos` scripts use the same formulas.

Each function takes anything indexable by column name. Nulls count as zero.
"""

from typing import Any

import numpy as np


def _total(column: Any, factor: int = 1) -> int:
    values = np.asarray(column, dtype=np.float64) * factor
    return int(np.rint(np.nan_to_num(values, copy=False), out=values).sum(dtype=np.int64))


def _clock(column: Any) -> int:
    return int((np.asarray(column).astype("datetime64[ms]").view(np.int64) % 1009).sum())


def asof(table: Any) -> tuple[int, int]:
    prices = sum(_total(table[name], 100) for name in ("price", "bid", "ask"))
    return len(table["time"]), _clock(table["time"]) + prices + _total(table["spread"], 200)


def bars(table: Any) -> tuple[int, int]:
    weights = {"open": 100, "high": 200, "low": 300, "close": 400, "volume": 1}
    values = sum(_total(table[name], weight) for name, weight in weights.items())
    return len(table["time"]), _clock(table["time"]) + values


def moving_average(table: Any) -> tuple[int, int]:
    return len(table["time"]), _clock(table["time"]) + _total(table["average"], 2000)


def running(table: Any) -> tuple[int, int]:
    rows, checksum = moving_average(table)
    return rows, checksum + _total(np.asarray(table["volume"]) % 1009)


def notional(table: Any) -> tuple[int, int]:
    return len(table["time"]), _clock(table["time"]) + _total(table["notional"], 100)


def trades(table: Any) -> tuple[int, int]:
    values = _total(table["price"], 100) + _total(table["qty"])
    return len(table["time"]), _clock(table["time"]) + values
