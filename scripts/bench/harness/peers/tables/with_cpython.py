"""Plain CPython: the code of scripts/loops.dos, and incremental code in place of engines fed by rows."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import polars as pl
from polars import col

from .. import Job, Jobs
from .frames import frame

Row = tuple[Any, ...]


def on_lists(function: Callable[..., Any], table: str, *names: str) -> Job:
    """The function gets the first quarter of each column, as a list."""
    rows = frame(table)
    columns = [rows[name].head(rows.height // 4).to_list() for name in names]
    return Job(lambda: function(*columns))


def positions(syms: list[str], qtys: list[int]) -> list[list[Any]]:
    held: dict[str, int] = {}
    for sym, qty in zip(syms, qtys, strict=True):
        held[sym] = held[sym] + qty if sym in held else qty
    return [list(held), list(held.values())]


def accounts(refs: list[str]) -> list[list[str]]:
    found = []
    for ref in refs:
        parts = ref.split("/")
        if parts[0].endswith("xnys"):
            found.append(parts[1].upper() + "-" + parts[0][4:12])
    return [found]


def fees(prices: list[float], qtys: list[int]) -> list[list[float]]:
    def fee(price: float, qty: int) -> float:
        if qty < 100:
            return 5.0
        return max(price * qty * 0.0003, 5.0)

    return [list(map(fee, prices, qtys))]


def by_row(step: Callable[[list[Row]], Iterable[Row]], rows: pl.DataFrame) -> Job:
    events = rows.with_columns(col("time").to_physical()).rows()
    return Job(lambda: list(step(events)), lambda output: pl.DataFrame(output, orient="row", infer_schema_length=None))


def first_snapshots() -> pl.DataFrame:
    return frame("snapshots").head(100_000)


def first_day() -> pl.DataFrame:
    trades, quotes = (
        frame("trades").select("time", "sym", "price"),
        frame("quotes").select("time", "sym", "bid"),
    )
    return pl.concat([trades, quotes], how="diagonal").filter(col("time").dt.day() == 1).sort("time")


def signal_rows(rows: list[Row]) -> Iterator[Row]:
    states: dict[str, list[Any]] = {}
    for _, sym, price, qty in rows:
        state = states.get(sym) or states.setdefault(sym, [deque(), 0.0, 0, price, 0.0])
        window, value, amount, fast, before = state
        window.append((price * qty, qty))
        old_value, old_qty = window.popleft() if len(window) > 20 else (0.0, 0)
        value, amount, fast = value + price * qty - old_value, amount + qty - old_qty, 0.8 * fast + 0.2 * price
        state[1:] = value, amount, fast, price
        gap = fast - value / amount
        yield price, None if len(window) < 20 else gap if price > before else -gap


def window_join(rows: list[Row]) -> Iterator[Row]:
    windows: defaultdict[str, deque[Row]] = defaultdict(deque)
    sums: defaultdict[str, float] = defaultdict(float)
    for time, sym, price, bid in rows:
        window = windows[sym]
        if price is None:
            window.append((time, bid))
            sums[sym] += bid
            continue
        while window and window[0][0] < time - 300_000:
            sums[sym] -= window.popleft()[1]
        yield price, sums[sym] / len(window) if window else None


def upsert_rows(rows: list[Row]) -> Iterator[Row]:
    latest = {}
    for time, sym, price, qty in rows:
        latest[sym] = time, price, qty
    return (row[1:] for row in latest.values())


JOBS: Jobs = {
    "script-dict": lambda: on_lists(positions, "trades", "sym", "qty"),
    "script-text": lambda: on_lists(accounts, "orders", "ref"),
    "script-each": lambda: on_lists(fees, "trades", "price", "qty"),
    "stream-state-1": lambda: by_row(signal_rows, first_snapshots()),
    "stream-wj": lambda: by_row(window_join, first_day()),
    "upsert-1": lambda: by_row(upsert_rows, first_snapshots()),
}
