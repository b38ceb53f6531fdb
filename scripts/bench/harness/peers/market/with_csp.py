"""csp, replaying in simulation mode.

One node keyed by symbol beats a sub-graph of built-in nodes per symbol, and for
micro-batches a NumPy kernel inside that node beats ticking row by row.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import csp
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from .. import Job, Jobs
from . import events

Columns = tuple[NDArray[Any], ...]

START = datetime(2024, 1, 1)
# A key and a time share one integer, which leaves room for four million keys.
TIME_BITS = 41


class BatchJoin:
    """Joins micro-batches, carrying each symbol's last quote from one to the next."""

    def __init__(self, symbols: int) -> None:
        self.bid = np.full(symbols, np.nan)
        self.ask = np.full(symbols, np.nan)

    def step(self, trades: Columns, quotes: Columns) -> Columns:
        time, sym, price = trades
        quote_time, quote_sym, quote_bid, quote_ask = quotes
        bid, ask = self.bid.take(sym), self.ask.take(sym)
        if len(quote_time):
            order = quote_sym.argsort(kind="stable")
            keys = ((quote_sym.astype(np.int64) << TIME_BITS) | quote_time).take(order)
            at = keys.searchsorted((sym.astype(np.int64) << TIME_BITS) | time, "right") - 1
            row = order.take(at)
            matched = (quote_sym.take(row) == sym) & (at >= 0)
            np.putmask(bid, matched, quote_bid.take(row))
            np.putmask(ask, matched, quote_ask.take(row))
            self.bid.put(quote_sym, quote_bid)
            self.ask.put(quote_sym, quote_ask)
        return time, sym, price, bid, ask, np.abs(price - (bid + ask) / 2)


@csp.node  # type: ignore[untyped-decorator, unused-ignore]
def join_batches(batch: csp.ts[object], joiner: object) -> csp.ts[object]:
    return joiner.step(*batch)  # type: ignore[attr-defined]


@csp.node  # type: ignore[untyped-decorator, unused-ignore]
def join_events(event: csp.ts[object], latest: object) -> csp.ts[object]:
    is_trade, time, sym, price, bid, ask = event
    if is_trade:
        bid, ask = latest.get(sym, events.NO_QUOTE)  # type: ignore[attr-defined]
        return time, sym, price, bid, ask, abs(price - (bid + ask) / 2)
    latest[sym] = bid, ask  # type: ignore[index]


def _curve(messages: Sequence[object]) -> Columns:
    """Messages in the form that csp's native replay adapter reads, one per engine cycle."""
    times = np.datetime64(START, "ns") + np.arange(len(messages))
    return times, np.fromiter(messages, dtype=object, count=len(messages))


def _replay(node: Any, curve: Columns, state: object) -> NDArray[Any]:
    def graph() -> None:
        csp.add_graph_output("joined", node(csp.curve(object, curve), state))

    outputs = csp.run(graph, starttime=START, endtime=timedelta(days=1), output_numpy=True)
    values: NDArray[Any] = outputs["joined"][1]
    return values


def _columns(name: str, symbols: pa.ChunkedArray, *values: str) -> Columns:
    table = pq.read_table(f"{name}.parquet")
    sym = pc.index_in(events.whole_key(table), symbols).cast(pa.uint16() if len(symbols) <= 2**16 else pa.uint32())
    columns = [table["time"].cast(pa.int64()), sym, *(table[value] for value in values)]
    return tuple(column.to_numpy() for column in columns)


def asof_stream() -> Job:
    symbols = events.whole_key(pq.read_table("keys.parquet"))
    trades = _columns("trades", symbols, "price")
    quotes = _columns("quotes", symbols, "bid", "ask")
    batches = [
        (
            tuple(column[cut["tradeStart"] : cut["tradeEnd"]] for column in trades),
            tuple(column[cut["quoteStart"] : cut["quoteEnd"]] for column in quotes),
        )
        for cut in pq.read_table("batches.parquet").to_pylist()
    ]
    curve = _curve(batches)

    def answer(parts: Sequence[Columns]) -> list[Any]:
        time, sym, *prices = map(np.concatenate, zip(*parts, strict=True))
        return [time, *events.key_columns(symbols.take(sym)), *prices]

    return Job(lambda: _replay(join_batches, curve, BatchJoin(len(symbols))), answer)


def asof_tick() -> Job:
    curve = _curve(events.load())
    return Job(lambda: _replay(join_events, curve, {}), events.answer)


JOBS: Jobs = {"asof-stream": asof_stream, "asof-tick": asof_tick}
