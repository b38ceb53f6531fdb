"""Polars' frames and series, as inputs."""

from __future__ import annotations

import polars as pl

from ._native import Input

# Polars renumbers a Categorical's codes for Arrow, which takes longer than most queries. From so many rows, it is
# quicker to take them as they are, with all of the categories.
MANY_ROWS = 100_000


def describe(value: pl.DataFrame | pl.Series) -> Input:
    if isinstance(value, pl.Series):
        return _column(value)
    if value.height < MANY_ROWS:
        return Input.arrow(value)
    return Input.table(value.columns, [_column(series) for series in value])


def _column(series: pl.Series) -> Input:
    # Before version 1.32, a Categorical's type has no categories.
    if series.dtype == pl.Categorical and len(series) >= MANY_ROWS and hasattr(series.dtype, "categories"):
        categories = series.dtype.categories.to_series()
        # Every Categorical in the process may have added to them, and a symbol is never freed.
        if len(categories) <= MANY_ROWS:
            codes = series.to_physical().cast(pl.UInt32).reinterpret(signed=True)
            return _column(categories).declared("SYMBOL").take(_column(codes))
    return Input.arrow(series.to_frame()).first_column()
