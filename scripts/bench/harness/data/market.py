"""A day of trades and quotes, in the shape that `shape.json` describes.

Prices are whole cents and a pure function of (key, time). Rows that tie on both
therefore carry equal prices, and no answer depends on how an engine breaks ties.
"""

from typing import TypeAlias

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from ..shape import Shape

Ints: TypeAlias = NDArray[np.int64]

SEED = 20240102
OPEN_MS = int(np.datetime64("2024-01-02T09:30:00", "ms").astype(np.int64))
DAY_MS = 390 * 60_000
BURST_ROWS = 3
BATCH_ROWS = 1_000
VENUES = ("XA", "XB", "XC", "XD")
# When a row reaches the engine. The files are in this order, and do not hold the column.
ARRIVAL = "arrival"


class Market:
    """A universe of keys with Zipf-distributed activity."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.rng = np.random.default_rng(SEED)
        key = np.arange(shape.keys)
        if shape.key_columns == 1:
            self.keys = pa.table({"sym": self._names(shape.keys)})
        else:
            names = self._names(-(-shape.keys // len(VENUES)))
            self.keys = pa.table(
                {"sym": names.take(key // len(VENUES)), "venue": pa.array(VENUES).take(key % len(VENUES))}
            )
        weights = 1.0 / (key + 1)
        self.weights = weights / weights.sum()
        self.base_cents = self.rng.integers(500, 50_000, shape.keys)
        self.phase = self.rng.uniform(0, 2 * np.pi, shape.keys)

    def trades(self, rows: int, span_ms: int) -> tuple[pa.Table, Ints]:
        """Trades, and the keys that have any."""
        time, key = self._events(rows, span_ms)
        cents = self._mid_cents(time, key) + self._noise(time, key, 1, 9) - 4
        qty = (100 * self.rng.geometric(0.3, rows)).astype(np.int32)
        return self._table(time, key, span_ms, price=cents / 100, qty=qty), np.flatnonzero(np.bincount(key))

    def trades_and_quotes(self, trade_rows: int, quote_rows: int, span_ms: int) -> tuple[pa.Table, pa.Table]:
        """Each traded key's last quote is later than every trade."""
        trades, traded = self.trades(trade_rows, span_ms)
        time, key = self._events(max(quote_rows - len(traded), 1), span_ms)
        time = np.concatenate([time, np.full(len(traded), span_ms)])
        key = np.concatenate([key, traded])
        mid = self._mid_cents(time, key)
        bid = mid - 1 - self._noise(time, key, 2, 4)
        ask = mid + 1 + self._noise(time, key, 3, 4)
        return trades, self._table(time, key, span_ms, bid=bid / 100, ask=ask / 100)

    def _names(self, count: int) -> pa.Array:
        letters = next(width for width in range(4, 14) if 26**width >= count)
        codes = self.rng.choice(26**letters, count, replace=False).tolist()
        return pa.array(["".join(chr(65 + code // 26**i % 26) for i in range(letters)) for code in codes])

    def _events(self, rows: int, span_ms: int) -> tuple[Ints, Ints]:
        bursts = self.rng.integers(0, span_ms, max(rows // BURST_ROWS, 1))
        time = np.sort(self.rng.choice(bursts, rows))
        return time, self.rng.choice(self.shape.keys, rows, p=self.weights)

    def _mid_cents(self, time: Ints, key: Ints) -> Ints:
        drift = 1 + 0.02 * np.sin(time / 1_500_000 + self.phase[key])
        return np.rint(self.base_cents[key] * drift).astype(np.int64)

    def _noise(self, time: Ints, key: Ints, salt: int, levels: int) -> Ints:
        """A hash of (time, key, salt) in the range [0, levels)."""
        mixed = ((time * self.shape.keys + key) * 4 + salt).astype(np.uint64)
        for _ in range(2):
            mixed *= np.uint64(0x9E3779B97F4A7C15)
            mixed ^= mixed >> np.uint64(32)
        return (mixed % np.uint64(levels)).astype(np.int64)

    def _lags(self, span_ms: int) -> Ints:
        """How long after its time each key's row arrives; the same for trades and quotes."""
        rng = np.random.default_rng(SEED + 1)
        if self.shape.order == "grouped":
            return rng.permutation(self.shape.keys) * (span_ms + 1)
        return rng.integers(0, span_ms // 100 + 1 if self.shape.order == "lagged" else 1, self.shape.keys)

    def _table(self, time: Ints, key: Ints, span_ms: int, **values: NDArray[np.generic]) -> pa.Table:
        arrival = time + self._lags(span_ms)[key]
        order = np.argsort(arrival, kind="stable")
        keys = self.keys.take(key[order])
        return pa.table(
            {
                "time": pa.array(time[order] + OPEN_MS, pa.timestamp("ms")),
                **{name: keys[name] for name in keys.column_names},
                **{name: column[order] for name, column in values.items()},
                ARRIVAL: arrival[order],
            }
        )


def micro_batches(trades: pa.Table, quotes: pa.Table) -> pa.Table:
    """Row offsets that cut both tables at the same instants, about BATCH_ROWS apart."""
    arrivals = [table[ARRIVAL].to_numpy() for table in (trades, quotes)]
    merged = np.sort(np.concatenate(arrivals), kind="stable")
    cuts = np.unique(merged[BATCH_ROWS::BATCH_ROWS])
    cuts = cuts[cuts <= arrivals[0][-1]]
    columns = {}
    for side, arrival in zip(("trade", "quote"), arrivals, strict=True):
        edges = np.concatenate([[0], np.searchsorted(arrival, cuts), [len(arrival)]])
        columns[f"{side}Start"] = edges[:-1].astype(np.int32)
        columns[f"{side}End"] = edges[1:].astype(np.int32)
    return pa.table(columns)


def interleave(trades: pa.Table, quotes: pa.Table) -> pa.Table:
    """One feed, in which quotes precede trades of the same instant."""
    sides = [
        quotes.append_column("isTrade", pa.repeat(False, len(quotes))),
        trades.append_column("isTrade", pa.repeat(True, len(trades))),
    ]
    return pa.concat_tables(sides, promote_options="default").sort_by(ARRIVAL)


def write(name: str, table: pa.Table) -> None:
    kept = table.select([column for column in table.column_names if column != ARRIVAL])
    pq.write_table(kept, f"{name}.parquet", compression="snappy")


def generate(shape: Shape) -> None:
    def scaled(count: int) -> int:
        return max(round(count * shape.scale), 1)

    market = Market(shape)
    day = scaled(DAY_MS)
    trades, quotes = market.trades_and_quotes(scaled(2_000_000), scaled(10_000_000), day)
    write("trades", trades)
    write("quotes", quotes)
    write("batches", micro_batches(trades, quotes))
    pl.DataFrame(trades).drop(ARRIVAL).write_csv(
        "trades.csv", datetime_format="%Y-%m-%dT%H:%M:%S%.3f", float_precision=2
    )
    del trades, quotes

    write("ticks", market.trades(scaled(10_000_000), day)[0])
    write("keys", market.keys)
    write("events", interleave(*market.trades_and_quotes(scaled(50_000), scaled(250_000), scaled(DAY_MS // 40))))

    depth = max(30 + round(float(np.log(shape.scale) / np.log(1.618))), 2)
    loop = {"iterations": [scaled(5_000_000)], "depth": [depth]}
    write("loop", pa.table({name: pa.array(value, pa.int32()) for name, value in loop.items()}))


if __name__ == "__main__":
    generate(Shape.read())
