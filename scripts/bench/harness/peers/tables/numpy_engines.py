"""Incremental NumPy code in place of engines fed by batches.

It has an easier job than the engines: keys are numbers, and a batch has each key exactly once.
"""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray
from polars import col

from ...shape import SYMBOLS
from .. import Job
from .frames import frame

Array: TypeAlias = NDArray[Any]
Batch = tuple[Array, ...]


def by_batch(step: Callable[[list[Batch]], Iterator[Batch]]) -> Job:
    snapshots = frame("snapshots").with_columns(
        col("time").to_physical(), col("sym").cast(pl.String).str.slice(1).cast(pl.Int64)
    )
    batches = list(zip(*(column.to_numpy().reshape(-1, SYMBOLS) for column in snapshots), strict=True))
    return Job(lambda: [np.concatenate(parts) for parts in zip(*step(batches), strict=True)])


def signal_batches(batches: list[Batch]) -> Iterator[Batch]:
    values, amounts = np.zeros((20, SYMBOLS)), np.zeros((20, SYMBOLS))
    value, amount, fast, before = np.zeros((4, SYMBOLS))
    for step, (_, sym, prices, qtys) in enumerate(batches):
        price, qty, slot = np.empty(SYMBOLS), np.empty(SYMBOLS), step % 20
        price[sym], qty[sym] = prices, qtys
        traded = price * qty
        value, amount = value + traded - values[slot], amount + qty - amounts[slot]
        values[slot], amounts[slot] = traded, qty
        fast = 0.8 * fast + 0.2 * price if step else price
        gap = fast - value / amount if step >= 19 else np.full(SYMBOLS, np.nan)
        yield prices, np.where(price > before, gap, -gap)[sym]
        before = price


def sliding_bars(batches: list[Batch]) -> Iterator[Batch]:
    """Five-minute windows each minute, from one-minute panes."""
    panes: deque[Array] = deque(maxlen=5)
    minute = None
    for time, sym, price, qty in batches:
        if time[0] // 60_000 != minute:
            if panes:
                held = np.stack(panes)
                yield held[:, 0].max(axis=0), held[:, 1].sum(axis=0) / held[:, 2].sum(axis=0), held[:, 2].sum(axis=0)
            minute = time[0] // 60_000
            panes.append(np.zeros((3, SYMBOLS)))
        high, value, amount = panes[-1]
        np.maximum.at(high, sym, price)
        value += np.bincount(sym, price * qty)
        amount += np.bincount(sym, qty)


def cross_section(batches: list[Batch]) -> Iterator[Batch]:
    latest, places = np.zeros(SYMBOLS), np.arange(SYMBOLS)
    for _, sym, price, _ in batches:
        latest[sym] = price
        ranks = np.empty_like(places)
        ranks[latest.argsort()] = places
        yield ranks, (latest - latest.mean()) / latest.std(ddof=1) + 10


def upsert_batches(batches: list[Batch]) -> Iterator[Batch]:
    times, prices, qtys = np.zeros(SYMBOLS, np.int64), np.zeros(SYMBOLS), np.zeros(SYMBOLS, np.int32)
    for time, sym, price, qty in batches:
        times[sym], prices[sym], qtys[sym] = time, price, qty
    yield prices, qtys
