"""Times the reactive state and time-series engines beside Polars' batch answer to the same question."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

PASSES = 5
SESSION_MILLISECONDS = 4 * 3600 * 1000


class Pass(NamedTuple):
    seconds: float
    rows: int
    checksum: int


def make_ticks(rows: int, keys: int) -> pl.DataFrame:
    """Seeded ticks in time order, with a few busy symbols and many quiet ones."""
    random = np.random.default_rng(1)
    activity = 1 / np.arange(1, keys + 1)
    names = pl.Series([f"S{key}" for key in range(keys)], dtype=pl.Categorical)
    return pl.DataFrame(
        {
            "time": pl.Series(np.sort(random.integers(0, SESSION_MILLISECONDS, rows))).cast(pl.Datetime("ms")),
            "sym": names.gather(random.choice(keys, rows, p=activity / activity.sum())),
            "price": random.integers(5_000, 15_000, rows) / 100,
            "qty": random.integers(1, 1_000, rows),
        }
    )


def reactive_state(ticks: pl.DataFrame) -> pl.DataFrame:
    average, volume = pl.col("price").rolling_mean(20), pl.col("qty").cum_sum()
    return ticks.select("sym", "time", price=average.over("sym"), volume=volume.over("sym"))


def time_series(ticks: pl.DataFrame) -> pl.DataFrame:
    price = pl.col("price")
    bars = ticks.lazy().group_by("sym", pl.col("time").dt.truncate("1m"))
    return bars.agg(
        open=price.first(), high=price.max(), low=price.min(), price=price.last(), volume=pl.col("qty").sum()
    ).collect()


def run_polars(query: Callable[[pl.DataFrame], pl.DataFrame], ticks: pl.DataFrame) -> Pass:
    start = time.perf_counter()
    result = query(ticks)
    seconds = time.perf_counter() - start
    checksum = int(result["volume"].sum()) + int((result["price"] * 2000).round().cast(pl.Int64).sum())
    return Pass(seconds, result.height, checksum)


def run_vaquita(binary: Path, workload: str, folder: str) -> Pass:
    script = Path(__file__).resolve().parent / "scripts" / f"{workload}.dos"
    command = [str(binary.resolve()), "run", str(script)]
    output = subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout
    fields = ([field.partition("=")[2] for field in line.split()] for line in output.splitlines())
    return min(Pass(float(seconds), int(rows), int(checksum)) for seconds, rows, checksum in fields)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, default=Path("target/release/vaquita"))
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--keys", type=int, default=3_000)
    options = parser.parse_args()
    ticks = make_ticks(options.rows, options.keys)
    with tempfile.TemporaryDirectory() as folder:
        ticks.write_parquet(Path(folder) / "ticks.parquet")
        for workload, query in {"reactive-state": reactive_state, "time-series": time_series}.items():
            peer = min(run_polars(query, ticks) for _ in range(PASSES))
            ours = run_vaquita(options.bin, workload, folder)
            if ours[1:] != peer[1:]:
                sys.exit(f"{workload}: the answers differ: vaquita {ours}, Polars {peer}")
            ratio = peer.seconds / ours.seconds
            print(f"{workload}: vaquita {ours.seconds:.3f} s, Polars {peer.seconds:.3f} s, speed {ratio:.2f}x")


if __name__ == "__main__":
    main()
