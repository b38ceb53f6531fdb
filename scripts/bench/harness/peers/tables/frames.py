"""Loading, for Polars and for the peers that take their arrays and lists from it."""

import polars as pl

from . import CODED


def frame(name: str) -> pl.DataFrame:
    plain = pl.read_parquet(f"{name}.parquet")
    coded = [column for column, kind in plain.schema.items() if column in CODED and kind == pl.String]
    return plain.cast(dict.fromkeys(coded, pl.Categorical)).rechunk()
