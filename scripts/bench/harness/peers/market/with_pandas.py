"""pandas, with one categorical symbol type shared by both tables."""

import pandas as pd

from .. import Job, Jobs
from . import KEYS, SHAPE


def asof() -> Job:
    keys = pd.read_parquet("keys.parquet")
    encoded = KEYS if SHAPE.encoded else []

    def load(name: str, *values: str) -> pd.DataFrame:
        table = pd.read_parquet(f"{name}.parquet", columns=["time", *KEYS, *values], read_dictionary=encoded)
        return table.assign(**{key: table[key].cat.set_categories(keys[key].unique()) for key in encoded})

    def by_time(table: pd.DataFrame) -> pd.DataFrame:
        """`merge_asof` refuses rows that are in order only within their keys."""
        return table if SHAPE.order == "time" else table.sort_values("time", kind="stable")

    trades, quotes = load("trades", "price"), load("quotes", "bid", "ask")

    def work() -> pd.DataFrame:
        joined = pd.merge_asof(by_time(trades), by_time(quotes), on="time", by=KEYS)
        joined["spread"] = (joined["price"] - (joined["bid"] + joined["ask"]) / 2).abs()
        return joined

    return Job(work)


JOBS: Jobs = {"asof-bulk": asof}
