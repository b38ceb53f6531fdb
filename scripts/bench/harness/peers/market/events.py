"""Row-at-a-time input and output for the peers that handle one event per call."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from . import KEYS

# (is_trade, time, sym, price, bid, ask); the other side's fields are NaN.
Event = tuple[bool, int, str, float, float, float]
# (time, sym, price, bid, ask, spread)
Joined = tuple[int, str, float, float, float, float]

NO_QUOTE = (float("nan"), float("nan"))


def whole_key(table: pa.Table) -> pa.ChunkedArray:
    """A key of any number of columns as one text."""
    return pc.binary_join_element_wise(*(table[name] for name in KEYS), ".")


def load() -> list[Event]:
    table = pq.read_table("events.parquet")
    names = whole_key(table).combine_chunks().dictionary_encode()
    interned = np.array(names.dictionary.to_pylist(), dtype=object)[names.indices.to_numpy()]
    columns = [table["isTrade"], table["time"].cast(pa.int64()), interned]
    columns += [table["price"], table["bid"], table["ask"]]
    return list(zip(*(np.asarray(column).tolist() for column in columns), strict=True))


def key_columns(whole_keys: Any) -> list[pa.Array]:
    """Undoes `whole_key`."""
    parts = pc.split_pattern(whole_keys, ".")
    return [pc.list_element(parts, at) for at in range(len(KEYS))]


def answer(rows: list[Joined]) -> list[Any]:
    time, sym, *prices = zip(*rows, strict=True)
    return [np.array(time), *key_columns(pa.array(sym)), *map(np.array, prices)]
