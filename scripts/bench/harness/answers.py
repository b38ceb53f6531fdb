"""Compare a workload's answers cell by cell: `python -m harness.answers WORKLOAD FILE...`.

Prints JSON: for each file, its rows and how it differs from the first file, or null.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from .model import Leeway, Workload
from .workloads import WORKLOADS

# Tools sum in different orders, and some keep running sums over millions of rows.
RELATIVE_ERROR, ABSOLUTE_ERROR = 1e-9, 1e-7


def read(path: Path) -> pl.DataFrame:
    """Tools name and type their columns differently, so each becomes numbers, named by its position."""
    frame = pl.DataFrame([path.read_text().splitlines()]) if path.suffix == ".txt" else pl.read_ipc(path)
    return pl.DataFrame({str(at): _numbers(column) for at, column in enumerate(frame, 1)})


def _numbers(column: pl.Series) -> pl.Series:
    if column.dtype.is_float():
        return column.cast(pl.Float64).fill_nan(None)
    if column.dtype.is_temporal():
        return column.cast(pl.Datetime("ms")).to_physical()
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        return column.cast(pl.Int64)
    return column.cast(pl.String).hash()


def difference(expected: pl.DataFrame, found: pl.DataFrame, leeway: Leeway) -> str | None:
    if expected.shape != found.shape:
        return f"{found.height} rows of {found.width} columns against {expected.height} of {expected.width}"
    for wanted, got in zip(expected, found, strict=True):
        wrong = wanted.ne_missing(got).to_numpy()
        if not wrong.any():
            continue
        a, b = (column.filter(wrong).cast(pl.Float64).to_numpy() for column in (wanted, got))
        if wanted.dtype.is_float() or got.dtype.is_float():
            beyond = ~np.isclose(a, b, RELATIVE_ERROR, ABSOLUTE_ERROR)
            a, b = a[beyond], b[beyond]
        if len(a) > leeway.share * len(wanted) or not (abs(a - b) <= leeway.distance).all():
            # A null against a number is NaN, which argmax takes for the greatest.
            worst = abs(a - b).argmax()
            return f"{len(a)} of {len(wanted)} cells of column {wanted.name}, at worst {b[worst]} against {a[worst]}"
    return None


def verdicts(workload: Workload, paths: list[Path]) -> Iterator[tuple[int, str | None]]:
    expected = read(paths[0])
    yield expected.height, None
    # Exact columns lead the sort, so that rounding seldom decides the order.
    order = sorted(expected.columns, key=lambda name: expected[name].dtype.is_float())
    in_order = None
    for path in paths[1:]:
        found = read(path)
        problem = difference(expected, found, workload.leeway)
        if problem and not workload.is_ordered and found.shape == expected.shape:
            in_order = expected.sort(order) if in_order is None else in_order
            problem = difference(in_order, found.sort(order), workload.leeway)
        yield found.height, problem


if __name__ == "__main__":
    print(json.dumps(list(verdicts(WORKLOADS[sys.argv[1]], [Path(name) for name in sys.argv[2:]]))))
