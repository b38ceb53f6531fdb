"""Tables of many kinds: for grouping, joins, ten days of a market, text, order books and daily prices.

They draw on one stream of random numbers, so a new table belongs at the end.
"""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..shape import BOOK_LEVELS, DAYS, STOCKS, SYMBOLS, Shape

Array: TypeAlias = NDArray[Any]

ROWS = 2_000_000
# The workloads that feed single rows take 100,000 snapshots.
FEWEST_ROWS = 200_000
SESSIONS, SESSION_MS, DAY_MS = 10, 4 * 3_600_000, 86_400_000
FIRST_OPEN = int(np.datetime64("2024-01-01T09:30", "ms").astype(np.int64))


def _labels(prefix: str, numbers: Array, width: int = 0) -> pl.Series:
    return prefix + pl.Series(numbers).cast(pl.String).str.zfill(width)


def _times(milliseconds: Array) -> pl.Series:
    return pl.Series(milliseconds).cast(pl.Datetime("ms"))


def tables(rows: int) -> Iterator[tuple[str, dict[str, Any]]]:
    random = np.random.default_rng(1)

    def ints(high: int, count: int = rows) -> Array:
        return random.integers(1, high + 1, count, dtype=np.int32)

    def reals(count: int = rows) -> Array:
        return (random.random(count) * 100).round(6)

    # The layouts of the H2O db-benchmark, with K = 100 and no nulls.
    many = rows // 100
    yield (
        "groups",
        {
            "id1": _labels("id", ints(100), 3),
            "id2": _labels("id", ints(100), 3),
            "id3": _labels("id", ints(many), 10),
            "id4": ints(100),
            "id5": ints(100),
            "id6": ints(many),
            "v1": ints(5),
            "v2": ints(15),
            "v3": reals(),
        },
    )
    sizes = [10, rows // 1000, rows]
    pools = [random.permutation(size + size // 10).astype(np.int32) + 1 for size in sizes]

    def join_side(levels: int, is_left: bool) -> dict[str, Any]:
        """Each side has a tenth of its keys to itself. The last key is unique."""
        count = sizes[levels - 1]
        own = [pool[:size] if is_left else pool[-size:] for pool, size in zip(pools, sizes, strict=True)]
        keys = [random.choice(values, count, replace=len(values) < count) for values in own[:levels]]
        numbers = {f"id{at + 1}": key for at, key in enumerate(keys)}
        texts = {f"id{at + 4}": _labels("id", key) for at, key in enumerate(keys)}
        return {**numbers, **texts, "v1" if is_left else "v2": reals(count)}

    yield "x", join_side(3, True)
    for levels, name in enumerate(["small", "medium", "big"], 1):
        yield name, join_side(levels, False)

    def market(count: int, parity: int) -> tuple[dict[str, Any], Array]:
        """Trades have odd times and quotes even ones, and none repeats, so no answer depends on ties."""
        offsets = np.sort(random.choice(SESSIONS * SESSION_MS // 2, count, replace=False)) * 2 + parity
        weights = 1 / np.arange(10, SYMBOLS + 10)
        syms = random.choice(SYMBOLS, count, p=weights / weights.sum())
        times = _times(FIRST_OPEN + offsets // SESSION_MS * DAY_MS + offsets % SESSION_MS)
        return {"time": times, "sym": _labels("S", syms, 4)}, (20 + syms % 80 + random.normal(0, 1, count)).round(2)

    keys, prices = market(rows, 1)
    yield "trades", {**keys, "price": prices, "qty": ints(1000)}
    keys, prices = market(2 * rows, 0)
    yield "quotes", {**keys, "bid": prices, "ask": prices + 0.02}

    # Every symbol once in each step of three seconds, in a new order each time.
    steps = rows // 2 // SYMBOLS
    syms = random.permuted(np.tile(np.arange(SYMBOLS), (steps, 1)), axis=1).ravel()
    yield (
        "snapshots",
        {
            "time": _times(FIRST_OPEN + np.arange(steps).repeat(SYMBOLS) * 3000),
            "sym": _labels("S", syms, 4),
            "price": 20 + syms % 80 + random.normal(0, 1, len(syms)),
            "qty": ints(1000, len(syms)),
        },
    )

    venues = pl.Series(["xshg", "xshe", "xnys", "xnas", "xlon"]).gather(ints(5) - 1)
    stamps = _times(FIRST_OPEN + random.integers(0, 1000 * DAY_MS, rows))
    yield (
        "orders",
        {
            "ref": _labels("ord-", ints(10**8), 8) + "." + venues + _labels("/acct", ints(5000)),
            "time": stamps,
            "stamp": stamps.dt.strftime("%Y-%m-%d %H:%M:%S%.3f"),
        },
    )

    depth, middle = np.arange(1, BOOK_LEVELS + 1) / 100, reals(rows // 4)[:, None] + 10
    amounts = ints(1000, 2 * BOOK_LEVELS * len(middle)).reshape(2, -1, BOOK_LEVELS)
    book = {"bid": middle - depth, "ask": middle + depth, "bidQty": amounts[0], "askQty": amounts[1]}
    yield "book", {name: pl.Series(values).arr.to_list() for name, values in book.items()}

    def noise() -> Array:
        return random.normal(0, 0.02, (STOCKS, DAYS))

    close = 50 * np.exp(noise().cumsum(axis=1))
    opening = close * np.exp(noise())
    high, low = np.maximum(opening, close) * (1 + abs(noise())), np.minimum(opening, close) * (1 - abs(noise()))
    daily = {"open": opening, "high": high, "low": low, "close": close, "vol": 1e6 * np.exp(30 * noise())}
    yield "daily", {name: values.ravel() for name, values in daily.items()}


def generate(shape: Shape) -> None:
    for name, columns in tables(max(round(ROWS * shape.scale), FEWEST_ROWS)):
        frame = pl.DataFrame(columns)
        frame.write_parquet(f"{name}.parquet", compression="snappy")
        if name in ("trades", "quotes"):
            # What the peers read where vaquita reads a database.
            by_day = frame.cast({"sym": pl.Categorical}).with_columns(day=pl.col("time").dt.date())
            by_day.write_parquet(f"{name}-by-day", partition_by="day", compression="snappy")


if __name__ == "__main__":
    generate(Shape.read())
