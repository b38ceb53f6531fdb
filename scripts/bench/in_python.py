"""Measures the installed Python package: the as-of join beside Polars' own, a trivial call, and the import.

Install an optimised wheel first, with Polars and NumPy.
"""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import numpy as np
import polars as pl

import vaquita

JOIN = "select time, sym, price, qty, bid, ask from aj(t, q, `sym`time)"
DAY_NANOS = 23_400 * 10**9


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def ticks(rows: int, keys: pl.Series, unit: str, columns: list[str], random: np.random.Generator) -> pl.DataFrame:
    times = pl.Series(np.sort(random.integers(0, DAY_NANOS, rows)).astype("M8[ns]").astype(f"M8[{unit}]"))
    syms = keys.gather(random.integers(0, len(keys), rows))
    return pl.DataFrame({"time": times, "sym": syms, **{name: random.random(rows) for name in columns}})


def compare_joins(trades: pl.DataFrame, quotes: pl.DataFrame, passes: int) -> tuple[float, float]:
    """Vaquita's best time and Polars'."""

    def own() -> pl.DataFrame:
        with vaquita.Session() as session:
            session.upload({"t": trades, "q": quotes})
            return pl.DataFrame(session.arrow(JOIN))

    def peer() -> pl.DataFrame:
        return trades.join_asof(quotes, on="time", by="sym", check_sortedness=False)

    expected = peer()
    if not own().cast(expected.schema).equals(expected):
        raise SystemExit("failed: the joins differ")
    times = [(seconds(own), seconds(peer)) for _ in range(passes)]
    return min(pair[0] for pair in times), min(pair[1] for pair in times)


def call_micros(pause: float, calls: int) -> float:
    with vaquita.Session() as session:
        times = []
        for _ in range(calls):
            if pause:
                time.sleep(pause)
            times.append(seconds(lambda: session.run("1 + 1")))
    return statistics.median(times) * 1e6


def import_millis() -> float:
    program = "import time; start = time.perf_counter(); import vaquita; print(time.perf_counter() - start)"
    return statistics.median(float(subprocess.check_output([sys.executable, "-c", program])) for _ in range(21)) * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trades", type=int, default=2_000_000, help="there are five times as many quotes")
    parser.add_argument("--symbols", type=int, default=3000)
    parser.add_argument("--passes", type=int, default=7)
    options = parser.parse_args()
    names = [f"S{number:05}" for number in range(options.symbols)]
    shapes = {
        "Categorical, ns": (pl.Series(names, dtype=pl.Categorical), "ns"),
        "Enum, ns": (pl.Series(names, dtype=pl.Enum(names)), "ns"),
        "String, ns": (pl.Series(names), "ns"),
        "String, us": (pl.Series(names), "us"),
        "String of 21 bytes, ns": (pl.Series([f"{name}241220C00150000" for name in names]), "ns"),
    }
    for shape, (keys, unit) in shapes.items():
        random = np.random.default_rng(1)
        trades = ticks(options.trades, keys, unit, ["price", "qty"], random)
        quotes = ticks(5 * options.trades, keys, unit, ["bid", "ask"], random)
        own, peer = compare_joins(trades, quotes, options.passes)
        print(f"as-of join, {shape}: {own * 1e3:.0f} ms, Polars {peer * 1e3:.0f} ms, {peer / own:.1f}x")
    print(f"run: {call_micros(0, 100_000):.1f} us, after a pause of 1 ms {call_micros(0.001, 2000):.1f} us")
    print(f"import: {import_millis():.1f} ms")


if __name__ == "__main__":
    main()
